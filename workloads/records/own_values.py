"""The types of a log's own columns: float64, Int64, boolean, or category for text."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from batchcast.workloads.units import some

OWN = "own:"  # before such a column's name in a record, so that it can't be taken for one of ours
KEPT_NOTE = "Other columns kept"  # how the note on them begins

_MOST_LISTED = 60
_LARGEST_WHOLE = 2**63 - 1
_TITLE_OF_A_MOMENT = re.compile(
    r"(?i)deadline|(^|[^a-z])(due|not.?(before|after))([^a-z]|$)|[_ ](at|by|date)$"
)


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
        return values.astype(float)
    return _as_category(values)


def _as_category(values: pd.Series) -> pd.Series:
    texts = values.astype("str")
    return texts.mask(texts == "").astype("category")


def are_moments(title: str, seconds: pd.Series, submit: pd.Series) -> bool:
    """Whether plain numbers are on the clock of `submit`. A deadline before it is rather a duration."""
    known = (seconds > 0) & submit.notna()
    return bool(_TITLE_OF_A_MOMENT.search(title) and known.any() and (seconds >= submit)[known].mean() >= 0.9)


def joined(pieces: dict[int, pd.Series], count: int) -> pd.Series:
    """One column from typed pieces that start at these rows. If their types disagree, it is text."""
    placed = [piece.set_axis(range(first, first + len(piece))) for first, piece in pieces.items()]
    known = [piece for piece in placed if piece.count()] or placed[:1]
    types = {str(piece.dtype) for piece in known}
    if types == {"Int64", "float64"}:
        known = [piece.astype(float) for piece in known]
    elif len(types) > 1 or types == {"category"}:
        return _as_category(pd.concat([piece.astype("str") for piece in known]).reindex(range(count)))
    column = pd.concat(known).reindex(range(count))
    return column.where(np.isfinite(column)) if column.dtype == float else column


def describe_own(columns: pd.DataFrame, time_columns: Collection[str]) -> str:
    """A sentence that says which were kept, and as what."""
    kinds = {"category": "text", "boolean": "true or false"}
    listed = [
        f"{name[:40]} ({'times' if name in time_columns else kinds.get(str(values.dtype), 'numbers')})"
        for name, values in columns.items()
    ]
    return f"{KEPT_NOTE}: {some(listed, _MOST_LISTED)}."
