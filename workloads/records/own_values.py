"""The types of a log's own columns: float64, Int64, boolean, or category for text."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from batchcast.workloads.units import YEAR

OWN = "own:"  # before such a column's name in a record, so that it can't be taken for one of ours

_YEARS_WITH_ZONES = (pd.Timestamp("1900-01-01"), pd.Timestamp("2250-01-01"))
_LARGEST_WHOLE = 2**63 - 1
_TITLE_OF_A_MOMENT = re.compile(
    r"(?i)deadline|(^|[^a-z])(due|not.?(before|after))([^a-z]|$)|[_ ](at|date)$"
    r"|(start|begin|run|end|finish|complete|done|ready|needed|required)[_ ]by$"  # but `owned_by` has ids
)


def is_plain(kind: pa.DataType) -> bool:
    """Whether such a column can be kept. Lists and bytes can't."""
    if pa.types.is_dictionary(kind):
        return is_plain(kind.value_type)
    return not (pa.types.is_nested(kind) or "binary" in str(kind))


def holds_plain(values: pd.Series) -> bool:
    """The same for a DataFrame's column."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return is_plain(values.dtype.pyarrow_dtype)
    cells = values.cat.categories if values.dtype == "category" else values
    several = (bytes, bytearray, list, tuple, set, dict, np.ndarray)
    return cells.dtype != object or not any(issubclass(kind, several) for kind in set(map(type, cells)))


def from_arrow(array: pa.Array) -> pd.Series:
    """A column in which whole numbers and flags stay such beside nulls, and days are datetimes."""
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return array.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
    return array.to_pandas()


def with_datetimes(values: pd.Series) -> pd.Series:
    """A DataFrame's column, as datetimes if it holds Python's or Arrow's dates."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return from_arrow(pa.array(values))
    if values.dtype == object and pd.api.types.infer_dtype(values) in ("date", "datetime"):
        are_zoned = all(getattr(value, "tzinfo", None) for value in values.dropna())
        with suppress(ValueError):  # only some have a zone
            return pd.to_datetime(values, utc=are_zoned)
    return values


def since_1970(dates: pd.Series, timezone: str) -> pd.Series:
    """Unix times. In the hour that repeats in autumn, a date without a zone is taken for the earlier."""
    dates = dates.dt.as_unit("us")
    if dates.dt.tz is None:
        near = dates.clip(*_YEARS_WITH_ZONES)  # 9999-12-31, for "never", would overflow
        zoned = near.dt.tz_localize(timezone, np.ones(len(dates), bool), "shift_forward")
        dates = zoned.dt.tz_convert("UTC") + (dates - near)
    return (dates.dt.tz_convert(None) - pd.Timestamp(0, unit="s")).dt.total_seconds()


def typed(values: pd.Series) -> pd.Series:
    """A DataFrame's or Parquet file's column in one of those types. Durations become seconds."""
    if values.dtype == object:
        values = values.convert_dtypes()
    kind = values.dtype.kind
    if kind == "m":
        return values.dt.total_seconds()
    if kind == "b":
        return values.astype("boolean")
    if kind == "i" or (kind == "u" and not (values > _LARGEST_WHOLE).any()):
        return values.astype("Int64")
    if kind == "f":
        return values.astype(float).replace([np.inf, -np.inf], np.nan)
    texts = values.astype("str")
    return texts.mask(texts == "").astype("category")


def names_a_moment(title: str) -> bool:
    """Whether a title is like `deadline` or `due_at`."""
    return bool(_TITLE_OF_A_MOMENT.search(title))


def are_moments(title: str, seconds: pd.Series, submit: pd.Series) -> bool:
    """Whether plain numbers are on the clock of `submit`. A deadline before it is rather a duration."""
    if not names_a_moment(title):
        return False
    ahead = (seconds.where(seconds > 0) - submit).dropna()
    return bool((ahead >= 0).mean() >= 0.9 and ahead.min() > -10 * YEAR)  # no duration among Unix times
