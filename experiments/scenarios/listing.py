"""Describe the plug-ins and their parameters."""

import inspect
import json
import math
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pandas as pd

from batchcast.experiments.files.toml_text import exact_duration, exact_size
from batchcast.policies import plugins
from batchcast.policies.parameters import parameters
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.units import GIB, MINUTE, parse_duration, parse_size

_COLUMNS = ["kind", "name", "summary", "parameter", "default", "type"]
_NOUNS: dict[Any, str] = {
    **{bool: "true or false", int: "integer", float: "number", str: "text", Any: "any value"},
    **{list: "list", tuple: "list", dict: "table", parse_duration: "duration", parse_size: "size"},
}
_BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "to"}


def list_plugins(name: str | None = None) -> pd.DataFrame:
    """List the plug-ins that a scenario can name, with their parameters.

    Args:
        name: A plug-in's name, or "file.py:Class". Without it, all built-in and installed ones are listed.

    Returns:
        A row for each parameter, with the columns kind, name, summary, parameter, default and type. A
        plug-in without parameters has one row. Defaults are written as in a scenario.

    Examples:
        >>> "idle_time" in list_plugins("timeout")["parameter"].tolist()
        True
    """
    if name is None:
        chosen = [(kind, each) for kind in plugins.KINDS for each in plugins.available(kind)]
    else:
        chosen = [(kind, name) for kind in kinds_of(name)]
    return pd.DataFrame([row for kind, each in chosen for row in _rows(kind, each)], columns=_COLUMNS)


def kinds_of(plugin: Any) -> list[str]:
    """The kinds that a name, class or object can serve as."""
    if isinstance(plugin, str) and not set(plugin) & set(":."):
        names = {kind: plugins.available(kind) for kind in plugins.KINDS}
        if kinds := [kind for kind in names if names[kind].keys() & {plugin, plugin.lower()}]:
            return kinds
        known = dict.fromkeys(name for table in names.values() for name in table)
        raise InputError(f"no plug-in is named {plugin!r}; {suggest(plugin, known)}")
    found = plugins.find("scheduler", plugin) if isinstance(plugin, str) else plugin
    cls = found if isinstance(found, type) else type(found)
    path = f"{cls.__module__}:{cls.__name__}"
    if hasattr(cls, "__sklearn_tags__"):
        return [kind for kind in plugins.KINDS if kind.endswith("predictor")]
    if kinds := [kind for kind in plugins.KINDS if path in plugins.built_in(kind).values()]:
        return kinds
    kinds = [kind for kind, names in plugins.METHODS.items() if all(hasattr(found, name) for name in names)]
    if "queue_policy" not in kinds and (hasattr(found, "rank") or hasattr(found, "hold_until")):
        kinds.append("queue_policy")
    if kinds:
        return kinds
    if hasattr(found, "setup"):
        return ["power_policy"]
    if hasattr(found, "predict_demand"):
        return ["load_predictor"]
    raise InputError(
        f"{cls.__name__} is no plug-in: a policy has a method schedule, rank, hold_until, place, hold, "
        "manage, setup or reserve, a scaling model has scale, and a predictor has predict with fit or observe"
    )


def _rows(kind: str, name: str) -> Iterator[tuple[str | None, ...]]:
    try:
        cls = plugins.find(kind, name)
    except InputError as error:
        yield kind, name, str(error), None, None, None
        return
    # A dataclass without a docstring is given its signature as one.
    paragraph = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
    summary = "" if paragraph.startswith(f"{cls.__name__}(") else " ".join(paragraph.split())
    known = parameters(cls)
    for key, (hint, default) in known.items():
        noun = "a predictor's name" if key == "predictor" else _describe(hint)
        yield kind, name, summary, key, default_as_toml(default, hint), noun
    if not known:
        yield kind, name, summary, None, None, None


def _describe(hint: Any) -> str:
    """A type in plain words."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " | ".join(map(str, arguments))
    if origin in (Union, UnionType):
        return " or ".join(_describe(option) for option in arguments if option is not NoneType)
    if origin is not Annotated:
        return _NOUNS.get(origin or hint) or getattr(hint, "__name__", str(hint))
    rules = [rule for note in arguments[1:] for rule in getattr(note, "metadata", [note])]
    for rule in rules:
        if noun := _NOUNS.get(getattr(rule, "func", None)):
            return noun
    bounds = (
        f"{word} {getattr(r, key):g}" for r in rules for key, word in _BOUNDS.items() if hasattr(r, key)
    )
    return " ".join([_describe(arguments[0]), *bounds])


def default_as_toml(default: Any, hint: Any) -> str:
    """A default as a scenario would write it, such as "5min"."""
    if default is ...:
        return "(required)"
    if default is None:
        return "(none)"
    if isinstance(default, int | float) and not math.isfinite(default):
        return str(default)
    if isinstance(default, int | float) and default:
        noun = _describe(hint)
        if noun == "duration" and default % MINUTE == 0:
            default = exact_duration(default)
        elif noun == "size" and default % GIB == 0:
            default = exact_size(default)
    return json.dumps(default, default=repr)
