"""Numbers, sizes and durations as logs spell them. What can't be read becomes NaN."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.readers.text.fields import _groups, arrow
from batchcast.workloads.units import DAY, HOUR, MIB_IN, MINUTE, parse_duration

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SIZE = rf"^\s*(?P<number>{NUMBER})\s*(?P<suffix>(?i:[KMGTP]i?[BW]?|[BW]?))\s*$"
_BYTES_IN_A_WORD = 8
_CLOCK = r"^(?:(?P<d>\d+)(?:-| days?,? ))?(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d+(?:\.\d*)?)$"


def numbers(texts: pd.Series) -> pd.Series:
    """A column of text as finite floats."""
    array = arrow(texts)
    try:
        # A cast that fails is slow, so try a few values first.
        array[:: len(array) // 64 + 1].cast(pa.float64())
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


def sizes(texts: pd.Series, unit: str = "B") -> pd.Series:
    """MiB from "1.5G", "300kb" or "2mw" (words of 8 bytes). A bare number is in `unit`."""
    codes, distinct = texts.factorize()
    number, suffix = _groups(pd.Series(distinct, dtype="str"), _SIZE)
    mib = numbers(number) * each(suffix.str.upper(), lambda suffix: _unit_mib(suffix or unit))
    return pd.Series(np.append(mib, np.nan)[codes], texts.index)


def _unit_mib(suffix: str) -> float:
    mib = MIB_IN.get(suffix[0], MIB_IN["B"])
    if suffix.endswith("W"):
        return mib * _BYTES_IN_A_WORD
    return mib


def positive(values: pd.Series) -> pd.Series:
    """For figures where zero means that nothing was asked, measured or recorded."""
    return values.where(values > 0)


def flag(is_set: Any) -> np.ndarray:
    """A column of records that is 1 where the log shows something, and unknown elsewhere."""
    return np.where(is_set, 1, np.nan)


def durations(texts: pd.Series, unit_s: float = 1) -> pd.Series:
    """Seconds from "2-03:00:00", "100:00:00", "12:30.500" or "2h". A bare number is in units of `unit_s`."""
    codes, distinct = texts.factorize()
    distinct = pd.Series(distinct, dtype="str")
    days, hours, minutes, seconds = (numbers(part.where(part != "")) for part in _groups(distinct, _CLOCK))
    # Two parts are minutes and seconds, but after a number of days they are hours and minutes.
    clock = (minutes * MINUTE + seconds) * np.where(days.notna() & hours.isna(), 60, 1)
    total = (clock + hours.fillna(0) * HOUR + days.fillna(0) * DAY).fillna(numbers(distinct) * unit_s)
    total = total.fillna(each(distinct.where(total.isna()), _spelled_duration))
    return pd.Series(np.append(total, np.nan)[codes], texts.index)


def _spelled_duration(text: str) -> float:
    try:
        return float(parse_duration(text[:40]))  # type: ignore[arg-type]
    except ValueError:
        return math.nan


def label(cases: Mapping[str, Any]) -> pd.Categorical:
    """For each record, the name of the first case that is true of it, or null."""
    tests = [np.asarray(test, bool) for test in cases.values()]
    codes = np.select(tests, list(range(len(cases))), -1)
    return pd.Categorical.from_codes(codes, pd.Index(list(cases), "str"))


def whole_job(mib: pd.Series, scope: str, cores: pd.Series, nodes: pd.Series) -> pd.Series:
    """A job's total, from a figure for the "job", each "node" or each "core"."""
    return mib * {"job": 1, "node": nodes.where(nodes > 0).fillna(1), "core": cores}[scope]
