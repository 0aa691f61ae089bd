"""Keys and values as TOML, for scenarios that are laid out with comments, and for --set."""

import re
from datetime import date
from numbers import Real
from typing import Any

from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE


def toml_key(*path: str) -> str:
    """A key, or the parts of a dotted one."""
    return ".".join(name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name) for name in path)


def toml_value(value: Any) -> str:
    """A value on one line. A table leaves out its keys that are None."""
    if isinstance(value, dict):
        pairs = [f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items() if item is not None]
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Real):
        return str(value).lower()
    # What is left is a plug-in that was given as a class or an object.
    kind = value if isinstance(value, type) else type(value)
    return _quoted(f"{kind.__module__}:{kind.__qualname__}")


def exact_duration(seconds: float) -> str:
    """A duration as a scenario spells it, to the second, such as "2d 6h"."""
    left = round(seconds)
    terms = []
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1, "s")):
        count, left = divmod(left, unit)
        if count:
            terms.append(f"{count}{name}")
    return " ".join(terms) or "0s"


def exact_size(mib: float) -> str:
    """A size for a scenario."""
    return f"{mib / GIB:.0f}GiB" if mib % GIB == 0 else f"{mib:.10g}MiB"


def _quoted(text: str) -> str:
    """Unlike TOML's writers, this escapes all that isn't printable, so that no name can drive a terminal."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped) + '"'
