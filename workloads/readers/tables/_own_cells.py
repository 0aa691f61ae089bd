"""Read a table's other columns. Nothing in them is an error: what is no number, flag or date stays text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace

import pandas as pd

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.limits import MAX_OWN_COLUMNS
from batchcast.workloads.readers.tables._spelling import as_text, plain_numbers, present
from batchcast.workloads.readers.text.times import TimeReader, unix_seconds
from batchcast.workloads.readers.text.values import NUMBER, numbers
from batchcast.workloads.records.own_values import OWN, are_moments, typed
from batchcast.workloads.table.own_columns import own_names

_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DATE = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}([T ,]|$)|.*\b[A-Za-z]{3,9}\b.* \d{4}\b"
_CODE = r"0\d+|\d{16,}"  # as a number, it would lose its zeros or its last digits
_FIGURES = re.compile(r"[-+0-9.,eE' \u00a0\u202f]+")
_SAMPLE = 20
# Results copy the columns that are kept, and are passed on. A command line may hold a password.
_MAY_HOLD_SECRETS = re.compile(
    r"(?i)submit.?line|command|cmd|(?<![a-z])(job|batch)?script|environ|(?<![a-z])(env|args)(?![a-z])"
    r"|passw|secret|token(?!s)|api.?key|credential"
)


def choose_own(file: str, titles: Mapping[int, str], wanted: list[str] | None) -> dict[int, str]:
    """Of the columns with these positions and titles, those to keep, with their names in the job table."""
    names = own_names(titles)
    if wanted is None:
        harmless = [at for at, name in names.items() if not _MAY_HOLD_SECRETS.search(name)]
        return {position: names[position] for position in harmless[:MAX_OWN_COLUMNS]}
    choices = [titles[position] for position in names]
    for title in wanted:
        if title not in choices:
            raise InputError(
                f"{file}: other_columns: there is no other column {title!r}; {suggest(title, choices)}"
            )
    return {position: name for position, name in names.items() if titles[position] in wanted}


def _sample(cells: pd.Series) -> pd.Series:
    """A few of the first cells that have a value. They rule out most types at little cost."""
    return present(cells.dropna().iloc[:_SAMPLE]).dropna()


class OwnCells:
    """Reads the other columns of one table, a block of rows at a time."""

    def __init__(self, time_reader: TimeReader, commas: bool) -> None:
        self._time_reader = time_reader  # that of the table's submit times
        self._facts = time_reader.facts
        self._commas = commas
        self._is_time: dict[str, bool] = {}  # settled by the first block in which a column has values

    def records(self, columns: Mapping[str, pd.Series], submit: pd.Series) -> dict[str, pd.Series]:
        """The columns as records have them. Moments are in seconds, on the clock of `submit`."""
        return {OWN + name: self._column(name, cells, submit) for name, cells in columns.items()}

    def _column(self, name: str, cells: pd.Series, submit: pd.Series) -> pd.Series:
        values = self._from_text(cells) if cells.dtype == "str" else cells
        if name not in self._is_time and values.count():
            self._is_time[name] = self._holds_times(name, values, submit)
        if not self._is_time.get(name):
            return typed(values)
        self._facts.time_columns.add(name)
        seconds = self._seconds(values)
        if values.dtype.kind == "O" and (seconds.isna() & present(values).notna()).any():
            self._facts.assume(
                f"Some cells of {name[:40]} are not times, unlike its first, and count as empty."
            )
        return seconds

    def _from_text(self, cells: pd.Series) -> pd.Series:
        """Flags or numbers if all the cells are such, and otherwise the text as it stands."""
        texts = as_text(cells)
        sample = _sample(texts)
        if sample.str.lower().isin(_FLAGS).all():
            words = present(texts).str.lower()
            if words.dropna().isin(_FLAGS).all() and words.count():
                return words.map(_FLAGS).astype("boolean")
        if sample.map(_FIGURES.fullmatch).notna().all():
            with suppress(ValueError):
                return self._numbers(present(texts))
        return texts

    def _numbers(self, texts: pd.Series) -> pd.Series:
        def refuse(wrong: pd.Series, cause: str) -> None:
            if wrong.any():
                raise ValueError(cause)

        plain = plain_numbers(texts, self._commas, False, refuse)
        known = plain.dropna()
        refuse(~known.str.fullmatch(NUMBER) | known.str.fullmatch(_CODE), "is no number")
        figures = numbers(plain)
        return figures.astype("Int64") if known.str.fullmatch(r"[-+]?\d{1,15}").all() else figures

    def _holds_times(self, name: str, values: pd.Series, submit: pd.Series) -> bool:
        if values.dtype.kind in "iuf":
            return are_moments(name, self._seconds(values), submit)
        if self._facts.epoch is None or values.dtype.kind not in "MO":
            return False  # a log without dates has no clock to put them on
        if values.dtype.kind == "M":
            return True
        if not _sample(values).str.match(_DATE).all():
            return False
        known = present(values).dropna()
        return bool(len(known) and self._seconds(known).notna().all())

    def _seconds(self, values: pd.Series) -> pd.Series:
        epoch = self._facts.epoch
        if values.dtype.kind in "iuf":
            seconds = values.astype(float) * self._time_reader.units["submit"]
            seconds = seconds.where(seconds > 0)  # 0 and -1 stand for none
            return unix_seconds(seconds) if epoch == 0 else seconds
        # A copy, so that what this column shows has no bearing on how the log's own times are read.
        reader = copy(self._time_reader)
        reader.facts = replace(self._facts, assumptions=[])
        dates = values if values.dtype.kind == "M" else present(values.astype("str"))
        readings = []
        for layout in dict.fromkeys([reader.options.date_format, None]):
            reader.options = reader.options.model_copy(update={"date_format": layout})
            with suppress(InputError):
                readings.append(reader.read({"own": dates})["own"])
        nothing = pd.Series(float("nan"), values.index)
        return max(readings, key=pd.Series.count, default=nothing) - (epoch or 0)
