"""Split a row of sacct's output whose free text, such as a job's name, holds the delimiter.

Slurm neither quotes nor escapes. So every way to share the surplus delimiters among the free-text columns
is tried, and kept if the other columns then hold what they should.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

import pandas as pd

from batchcast.workloads.readers import slurm

FREE_TEXT = re.compile(r"jobname|constraints|submitline|workdir|extra|\w*comment|std(in|out|err)")
_TIME = re.compile(r"(?=.*\d:\d\d).*|\d{9,10}|Unknown|None")
_NUMBERS = ("ncpus", "alloccpus", "nnodes", "elapsed", "elapsedraw", "jobid", "jobidraw")
_RECURRING = ("user", "account", "partition", "qos", "cluster", "reservation", "jobname", "constraints")
_UNREADABLE = ["?"]
_MOST_READINGS = 500
_MOST_SURPLUS = 200


def fits(name: str, value: str) -> bool:
    """Whether a value can belong in a column."""
    if name == "state":
        return slurm.state(value) is not None
    if name in ("submit", "eligible", "start", "end"):
        return len(value) < 40 and bool(_TIME.fullmatch(value))
    return name not in _NUMBERS or value[:1].isdigit()


class Splitter:
    """Splits the odd rows of a block. Its regular rows show which names are usual in each column."""

    def __init__(self, names: list[str], delimiter: str, regular: pd.Series) -> None:
        self.names = names
        self.delimiter = delimiter
        self.regular = regular
        self.free = [at for at, name in enumerate(names) if FREE_TEXT.fullmatch(name)]

    def split(self, text: str) -> list[str]:
        """A row's fields, or a single one if it is unclear which they are."""
        if len(self.delimiter) == 1 and '"' in text:  # a spreadsheet may have saved the dump
            with suppress(csv.Error, ValueError):
                reader = csv.reader([text], delimiter=self.delimiter, skipinitialspace=True, strict=True)
                if len(quoted := next(reader)) == len(self.names):
                    return quoted
        fields = text.split(self.delimiter)
        surplus = len(fields) - len(self.names)
        if surplus == 0:
            return fields
        if surplus < 0 or not self.free or (surplus > _MOST_SURPLUS and len(self.free) > 1):
            return _UNREADABLE
        readings = list(islice(self._readings(fields, 0, 0, set()), _MOST_READINGS))
        if len(readings) > 1:
            scores = [self._likelihood(row) for row in readings]
            readings = [row for row, score in zip(readings, scores, strict=True) if score == max(scores)]
        fixed = {tuple(value for at, value in enumerate(row) if at not in self.free) for row in readings}
        return readings[0] if len(fixed) == 1 else _UNREADABLE

    def _readings(
        self, fields: list[str], column: int, used: int, dead_ends: set[tuple[int, int]]
    ) -> Iterator[list[str]]:
        """Each way to fill the columns from this one on, after so many fields have been used."""
        free = next((at for at in self.free if at >= column), len(self.names))
        fixed = fields[used : used + free - column]
        is_checked = len(self.free) > 1
        if (column, used) in dead_ends or (is_checked and not all(map(fits, self.names[column:], fixed))):
            return
        if free == len(self.names):
            yield fixed
            return
        first = used + len(fixed)
        last_end = len(fields) - (len(self.names) - free - 1)
        is_dead_end = True
        for end in [last_end] if free == self.free[-1] else range(first + 1, last_end + 1):
            for rest in self._readings(fields, free + 1, end, dead_ends):
                is_dead_end = False
                yield [*fixed, self.delimiter.join(fields[first:end]), *rest]
        if is_dead_end:
            dead_ends.add((column, used))

    def _likelihood(self, row: list[str]) -> tuple[int, bool, bool]:
        """Usual names count most. Then a constraint with alternatives, which is where bars mostly are."""
        usual = sum(row[at] in seen for at, seen in self._usual.items())
        values = dict(zip(self.names, row, strict=True))
        alternatives = values.get("constraints", "").split("|")
        is_a_choice = len(alternatives) > 1 and all(re.fullmatch(r"\S+", name) for name in alternatives)
        was_typed = is_a_choice and values["constraints"] in values.get("submitline", "")
        return usual + was_typed, was_typed, is_a_choice

    @cached_property
    def _usual(self) -> dict[int, set[str]]:
        rows = [line.split(self.delimiter) for line in self.regular.iloc[:5_000]]
        return {at: {row[at] for row in rows} for at, name in enumerate(self.names) if name in _RECURRING}
