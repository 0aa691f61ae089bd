"""Cells as people and spreadsheets write them: words for "no value", and marks in numbers."""

from collections.abc import Callable

import pandas as pd

from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.table.stored import NEEDS_APOSTROPHE

Refuse = Callable[[pd.Series, str], None]  # raises for the first of the cells that are marked, with a cause

_MISSING = ["", "-", "na", "n/a", "#n/a", "n/e", "nan", "nat", "<na>", "null", "none", "unknown", "\\n"]
_NO_LIMIT = ["unlimited", "infinite", "partition_limit", "inf"]
_SPACE = "[ '\u00a0\u202f]"  # between thousands
_GROUPED = r"-?[1-9]\d{0,2}(?:%s\d{3})+(?:%s\d+)?"  # with a mark between thousands, and one before decimals


def present(values: pd.Series) -> pd.Series:
    """The cells without blanks around them, and null where they say that there is no value."""
    if values.dtype.kind != "O":
        return values
    texts = values.astype("str").str.strip()
    return texts.mask(texts.str.lower().isin(_MISSING + _NO_LIMIT))


def as_text(values: pd.Series) -> pd.Series:
    """The cells as text, less the apostrophe that keeps a spreadsheet from running one. Empty is null."""
    if values.dtype.kind == "f" and (values.dropna() % 1 == 0).all() and not values.abs().max() > 2**53:
        values = values.astype("Int64")
    texts = values.astype("str").str.strip()
    if not texts.str.startswith("'").any():
        return texts.where(texts != "")
    return extract(texts, rf"(?s)^'(?P<guarded>{NEEDS_APOSTROPHE}.*)").fillna(texts.where(texts != ""))


def plain_numbers(texts: pd.Series, commas: bool, are_counts: bool, refuse: Refuse) -> pd.Series:
    """Numbers without marks between their thousands, and with a decimal point.

    "1,234" could mean two things, so the column's other numbers decide. In a table with `commas` between
    its cells, a point is a decimal point unless they show otherwise.
    """
    if not texts.str.contains(f"{_SPACE}|," if commas else f"{_SPACE}|[,.]").any():
        return texts
    spaced = texts.str.fullmatch(_GROUPED % (_SPACE, "[.,]"))
    texts = texts.mask(spaced, texts.str.replace(_SPACE, "", regex=True))
    either = texts.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
    english = texts.str.fullmatch(_GROUPED % (",", r"\.") + r"|-?\d*\.\d+") & ~either
    european = texts.str.fullmatch(_GROUPED % (r"\.", ",") + r"|-?\d*,\d+") & ~either
    if are_counts and (either & ~texts.str.endswith("000")).any():
        return texts.mask(either, texts.str.replace("[.,]", "", regex=True))
    if european.any() and not english.any():
        return texts.mask(european | either, texts.str.replace(".", "").str.replace(",", "."))
    if not english.any():
        refuse(
            either & (texts.str.contains(",") | (not commas)),
            "may have thousands or decimals; save plain numbers",
        )
    return texts.mask(english | either, texts.str.replace(",", ""))
