"""Type a log's own columns, each once for all its files. What is no number, flag or date stays text."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.tables._spelling import plain_numbers, present
from batchcast.workloads.readers.text.times import EARLIEST_UNIX_TIME, TimeReader, unix_seconds
from batchcast.workloads.readers.text.values import numbers
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.records.own_values import OWN, are_moments, names_a_moment, since_1970, typed
from batchcast.workloads.table.own_columns import title_words

_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DATE = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}([T ,]|$)|.*\b[A-Za-z]{3,9}\b.* \d{4}\b"
_VERSION = r"\d+\.\d+\.\d\d?"  # such as 3.11.12, which could also be a date
_UNIX_TIME = r"1\d{9}[\d.]*$"
_WHOLE = r"-?\d+"
_CODE = r"-?0\d.*|-?\d{16,}|\+\d+|\d+[eE]\d+"  # as a number, it would lose its zeros, digits, plus or letter
_TITLE_OF_A_CODE = re.compile(r"\b(version|ver|release|revision|rev|commit|hash|sha|tag|id|code|country)$")
_FIGURES = "[-+0-9.,eE' \u00a0\u202f]+"
_MAY_HAVE_A_TYPE = f"(?:{_FIGURES}$|{_DATE}|(?i:{'|'.join(_FLAGS)})$)"
_SAMPLE = 20  # so few cells show most columns of text for what they are


def type_own_columns(records: pd.DataFrame, options: ReadOptions, facts: Facts) -> None:
    """Give the gathered columns their types. Moments are in seconds, on the clock of `submit`."""
    for column in records.columns[records.columns.str.startswith(OWN)]:
        name = column.removeprefix(OWN)
        cells = records[column]
        if cells.dtype == "category":
            records[column] = _from_text(name, cells, records["submit"], options, facts)
        elif cells.dtype.kind == "M" and facts.epoch is not None:
            facts.time_columns.add(name)
            records[column] = since_1970(cells, options.timezone or "UTC") - facts.epoch
        elif (seconds := _moments(name, cells, records["submit"], facts)) is not None:
            facts.time_columns.add(name)
            records[column] = seconds
        else:
            records[column] = typed(cells)


def _from_text(
    name: str, cells: pd.Series, submit: pd.Series, options: ReadOptions, facts: Facts
) -> pd.Series:
    """Moments, flags or numbers if all the cells are such, and otherwise the text as it stands."""
    spellings = pd.Series(cells.cat.categories, dtype="str")  # each is read once, however many cells have it
    if not present(spellings[:_SAMPLE]).dropna().str.match(_MAY_HAVE_A_TYPE).all():
        return cells
    texts = present(spellings).dropna()
    plain = _plain(texts, facts)
    if plain is None:
        seconds = _dates(name, texts, options, facts)
        if seconds is None:
            return _flags(name, texts, cells)
        facts.time_columns.add(name)
        return _spread(seconds, cells)
    figures = numbers(plain)
    seconds = _moments(name, _spread(figures, cells), submit, facts)
    if seconds is not None:
        facts.time_columns.add(name)
        return seconds
    if not figures.is_unique or plain.str.fullmatch(_CODE).any():
        return cells
    if plain.str.fullmatch(_WHOLE).all():
        return _spread(figures.astype("Int64"), cells)
    if _names_a_code(name) or _are_versions(plain):
        return cells
    return _spread(figures, cells)


def _spread(values: pd.Series, cells: pd.Series) -> pd.Series:
    """For each cell, the value that its text has."""
    return values.reindex(cells.cat.codes).set_axis(cells.index)


def _plain(texts: pd.Series, facts: Facts) -> pd.Series | None:
    """The texts without marks between thousands, if they are all numbers."""

    def refuse(wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            raise ValueError(cause)

    if len(texts) and texts.str.fullmatch(_FIGURES).all():
        with suppress(ValueError):
            plain = plain_numbers(texts, all(style.commas for style in facts.styles), False, refuse)
            return plain if numbers(plain).notna().all() else None
    return None


def _names_a_code(title: str) -> bool:
    return bool(_TITLE_OF_A_CODE.search(" ".join(title_words(title))))


def _are_versions(plain: pd.Series) -> bool:
    """Amounts that are padded, such as 1.50, all have as many decimals. Versions 1.9 and 1.10 don't."""
    if not plain.str.contains(r"\.\d+0(?:[eE]|$)").any():
        return False
    decimals = plain.str.replace(r"^[^.]*|[eE].*", "", regex=True)
    return decimals[decimals != ""].str.len().nunique() > 1


def _flags(name: str, texts: pd.Series, cells: pd.Series) -> pd.Series:
    """The cells as true and false, if they are such and no two spellings would merge."""
    if len(texts) not in (1, 2) or _names_a_code(name):
        return cells
    flags = texts.str.lower().map(_FLAGS)
    if flags.hasnans or not flags.is_unique:
        return cells
    return _spread(flags.astype("boolean"), cells)


def _moments(name: str, figures: pd.Series, submit: pd.Series, facts: Facts) -> pd.Series | None:
    """Plain numbers as moments, if they are such."""
    units = {style.unit for style in facts.styles} or {1}
    if figures.dtype.kind not in "if" or len(units) > 1:
        return None
    seconds = figures.astype(float) * units.pop()
    seconds = seconds.where(seconds > 0)  # 0 and -1 stand for none
    if facts.epoch is not None:
        seconds = seconds.mask(seconds > EARLIEST_UNIX_TIME, unix_seconds(seconds) - facts.epoch)
    return seconds if are_moments(name, seconds, submit) else None


def _dates(name: str, texts: pd.Series, options: ReadOptions, facts: Facts) -> pd.Series | None:
    """Dates as moments, if every one of them can be read."""
    if facts.epoch is None:
        return None  # a log without dates has no clock to put them on
    texts = texts[~texts.isin(["0", "-1"])]
    if texts.empty or not texts.str.match(f"(?:{_DATE}|{_UNIX_TIME})").all():
        return None
    if texts.str.fullmatch(_VERSION).any() and not names_a_moment(name):
        return None
    orders = {style.day_first for style in facts.styles} - {None}
    if len(orders) > 1 and texts.str.match(r"\d\d?[-/.]\d").any():
        return None  # the files differ on whether the day comes first
    seconds = pd.Series(np.nan, texts.index)
    for layout in dict.fromkeys([options.date_format, None]):
        # With facts of its own, so that this column has no bearing on what is said of the log's times.
        reader = TimeReader(options.model_copy(update={"date_format": layout}), Facts())
        reader.day_first = next(iter(orders), None)
        with suppress(InputError):
            seconds = seconds.fillna(reader.read({"own": texts[seconds.isna()]})["own"])
    return None if seconds.hasnans else seconds - facts.epoch
