"""Durations and sizes as people type them in scenarios, and the field types that accept them.

Examples:
    >>> from pydantic import BaseModel
    >>> class Keys(BaseModel):
    ...     idle_time: Seconds
    ...     large: Mebibytes
    ...     budget: Share
    >>> Keys(idle_time="5min", large="2GiB", budget=0.1)
    Keys(idle_time=300.0, large=2048.0, budget=0.1)
"""

import re
from collections.abc import Sequence
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800
YEAR = 365 * DAY
GIB = 1_024  # in MiB, the unit of memory everywhere
MIB_IN = {letter: 1024.0 ** (power - 2) for power, letter in enumerate("BKMGTP")}  # a byte, a KiB and so on

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
        YEAR: "y year years",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"(\d+\.?\d*|\.\d+)"


def parse_duration(value: object) -> object:
    """Seconds from "90", "5min", "1h 30min" or "1-12:00:00". Anything but text passes through."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(f"{_NUMBER}|inf", text):
        return float(text)
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(n or 0) * unit for n, unit in zip(clock.groups(), (DAY, HOUR, MINUTE, 1), strict=True))
    term = rf"{_NUMBER}\s*([a-z]+)\s*"
    terms = re.findall(term, text)
    if not terms or re.sub(term, "", text) or any(unit not in _SECONDS for _, unit in terms):
        raise ValueError(f'{value!r} is not a duration; write it like "90s", "5min", "2h" or "7d"')
    return sum(float(number) * _SECONDS[unit] for number, unit in terms)


def parse_size(value: object) -> object:
    """MiB from "512", "96G" or "1.5 TiB". Sizes are binary, as in Slurm. Anything but text passes through."""
    if not isinstance(value, str):
        return value
    size = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgtp])(?:i?b)?)?", value.strip().lower())
    if not size:
        raise ValueError(f'{value!r} is not a size; write it like "512MiB" or "96GiB"')
    return float(size[1]) * MIB_IN[(size[2] or "m").upper()]


def _check_timezone(name: str) -> str:
    """The name of a time zone, or a ValueError that shows how to write one."""
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; write it like "Europe/Berlin"') from None


def format_duration(seconds: float) -> str:
    """A duration in the largest unit that keeps it readable."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if abs(seconds) >= 2 * unit:
            return f"{round(seconds / unit, 1):,g} {name}"
    return f"{seconds:.3g} s"


def format_size(mib: float) -> str:
    """A size in the largest unit that keeps it readable."""
    for unit, name in ((GIB**2, "TiB"), (GIB, "GiB")):
        if abs(mib) >= unit:
            return f"{mib / unit:.4g} {name}"
    return f"{mib:.4g} MiB"


def counted(number: int, noun: str) -> str:
    """Such as "1 job" or "1,200 jobs"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some(names: Sequence[str], most: int) -> str:
    """The first few names, as in "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"


Seconds = Annotated[float, Field(ge=0), BeforeValidator(parse_duration)]
"""A key that takes seconds, or a duration like "5min" or "1-12:00:00"."""
Mebibytes = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(parse_size)]
"""A key that takes MiB, or a size like "96GiB"."""
Share = Annotated[float, Field(ge=0, le=1)]
"""A key that takes a number from 0 to 1."""
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Names = Annotated[tuple[str, ...], OneOrMore]
