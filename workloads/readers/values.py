"""Numbers, sizes and durations as logs spell them. What can't be read becomes NaN."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.readers.fields import arrow
from batchcast.workloads.units import DAY, HOUR, MINUTE, parse_duration

# MiB in each unit. Sizes are binary.
UNITS = {letter: 1024.0 ** (power - 2) for power, letter in enumerate("BKMGTP")}

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SIZE = re.compile(rf"({NUMBER})\s*([KMGTP]?)I?([BW]?)")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)", re.ASCII)


def numbers(texts: pd.Series) -> pd.Series:
    """A column of text as finite floats."""
    array = arrow(texts)
    try:
        # A cast that fails is slow, so try a few values first.
        array[:32].cast(pa.float64())
        floats = array.cast(pa.float64())
    except pa.ArrowInvalid:
        array = pc.ascii_trim_whitespace(array)
        floats = pc.if_else(pc.match_substring_regex(array, f"^{NUMBER}$"), array, None).cast(pa.float64())
    values = floats.to_numpy(zero_copy_only=False)
    return pd.Series(np.where(np.isfinite(values), values, np.nan), texts.index)


def each(texts: pd.Series, parse: Callable[[Any], Any], dtype: Any = float) -> pd.Series:
    """Parse each distinct value once. Nulls stay null."""
    codes, distinct = texts.factorize()
    parsed = pd.Series([*map(parse, distinct.tolist()), None], dtype=dtype)
    return pd.Series(parsed.array.take(codes), texts.index)


def size_mib(text: str, unit: str = "B") -> float:
    """MiB from "1.5G", "300kb" or "2mw" (words of 8 bytes). A bare number is in `unit`."""
    size = _SIZE.fullmatch(text.strip().upper())
    if not size:
        return math.nan
    return float(size[1]) * UNITS[size[2] or ("B" if size[3] else unit[0])] * (8 if size[3] == "W" else 1)


def sizes(texts: pd.Series, unit: str = "B") -> pd.Series:
    """Sizes in MiB. Zero means that nothing was asked or measured."""
    mib = each(texts, lambda text: size_mib(text, unit))
    return mib.where(mib > 0)


def duration_s(text: str) -> float:
    """Seconds from "2-03:00:00", "100:00:00", "12:30.500" (minutes and seconds) or "2h"."""
    if clock := _CLOCK.fullmatch(text.strip()):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        if clock[1] and not clock[2]:
            hours, minutes, seconds = minutes, seconds, 0
        return days * DAY + hours * HOUR + minutes * MINUTE + seconds
    try:
        return float(parse_duration(text[:40]))  # type: ignore[arg-type]
    except ValueError:
        return math.nan


def durations(texts: pd.Series, unit_s: float = 1) -> pd.Series:
    """Durations in seconds. A bare number is in units of `unit_s`."""
    bare = numbers(texts) * unit_s
    return bare.fillna(each(texts.where(bare.isna()), duration_s))


def label(cases: Mapping[str, Any], default: str | None = None) -> pd.Categorical:
    """For each record, the name of the first case that is true of it."""
    names = list(dict.fromkeys([*cases, *([default] if default else [])]))
    tests = [np.asarray(test, bool) for test in cases.values()]
    codes = np.select(tests, list(range(len(cases))), names.index(default) if default else -1)
    return pd.Categorical.from_codes(codes, pd.Index(names, "str"))


def whole_job(mib: pd.Series, scope: str, cores: pd.Series, nodes: pd.Series) -> pd.Series:
    """A job's total, from a figure for the "job", each "node" or each "core"."""
    return mib * {"job": 1, "node": nodes.where(nodes > 0).fillna(1), "core": cores}[scope]
