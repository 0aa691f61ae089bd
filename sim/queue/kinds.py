"""Kinds of job. Jobs are of one kind if no rule of the site and no queue order tells them apart.

Each kind gets a lane, and the fewer there are, the quicker a scheduling pass is. So a value that makes no
difference, such as a user whom no limit names, is blanked out before jobs are compared.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.spec import Audience

Kinds = dict[str, np.ndarray]  # columns with a row for each kind; what is unknown is None, or 0 for a number

_TEXTS = (
    "user",
    "account",
    "qos",
    "partition",
    "gpu_type",
    "features",
    "reservation",
    "het_job",
    "array_job",
)
_NUMBERS = {
    "cores": np.int64,
    "nodes": np.int64,
    "gpus": np.int64,
    "exclusive": np.int64,
    "memory_per_core": np.int64,
    "array_throttle": np.int64,
    "nice": np.int64,
    "time_limit": np.float64,
    "memory_requested_mib": np.float64,
}


@dataclass
class _Distinctions:
    """What tells jobs apart, besides their cores, nodes and GPUs."""

    columns: set[str] = field(default_factory=set)  # in which every value does
    names: dict[str, set[str]] = field(default_factory=dict)  # by column: the only values that do
    time_limits: set[float] = field(default_factory=set)  # at which a rule changes

    def add_names(self, column: str, names: Collection[str]) -> None:
        """Tell the jobs with one of these names in a column from all others."""
        self.names.setdefault(column, set()).update(names)

    def sort(self, jobs: pd.DataFrame) -> tuple[np.ndarray, Kinds]:
        """Each job's kind, numbered in order of appearance, and the kinds."""
        numbers = self._blank_numbers(lambda name: _numbers(jobs[name], _NUMBERS[name]))
        texts = {name: self._codes(name, jobs[name]) for name in _TEXTS if self._looks_at(name)}
        if "array_job" in texts:
            codes, names = texts["array_job"]
            texts["array_job"] = (codes * (numbers.get("array_throttle", 0) > 0), names)
        columns = [*numbers.values(), *(codes for codes, _ in texts.values())]
        if "het_job" in texts and texts["het_job"][0].any():
            columns.append(np.arange(1, len(jobs) + 1) * (texts["het_job"][0] > 0))  # a lane for each part
        kind = number_rows(columns)
        example = np.empty(kind.max(initial=-1) + 1, np.int64)
        example[kind] = np.arange(len(kind))
        kinds = _blank_kinds(len(example))
        kinds |= {name: column[example] for name, column in numbers.items()}
        kinds |= {name: names[codes[example]] for name, (codes, names) in texts.items()}
        return kind, kinds

    def kind_of(self, job: Mapping[str, Any]) -> Kinds:
        """The kind of one job, which is given by its columns."""
        kinds = _blank_kinds(1)
        kinds |= self._blank_numbers(lambda name: np.array([job.get(name) or 0], _NUMBERS[name]))
        for name in _TEXTS:
            if self._keeps(name, job.get(name)):
                kinds[name][0] = job.get(name)
        return kinds

    def _looks_at(self, column: str) -> bool:
        return column in self.columns or bool(self.names.get(column))

    def _keeps(self, column: str, name: str | None) -> bool:
        named = self.names.get(column, ())
        return column in self.columns or any(part in named for part in (name, *str(name).split(",")))

    def _codes(self, name: str, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """A text column as numbers, with 0 for what is blank, and the text behind each number."""
        names = np.array([None, *map(str, column.cat.categories)], object)
        kept = np.array([text is not None and self._keeps(name, text) for text in names])
        if not kept.any():
            return np.broadcast_to(0, len(column)), names
        return (np.arange(len(names)) * kept)[column.array.codes.astype(np.int32) + 1], names

    def _blank_numbers(self, read: Any) -> Kinds:
        """The numeric columns, with what makes no difference as 0. Those that are all null are left out."""
        wanted = ["cores", "nodes", "gpus", "exclusive", "array_throttle"]
        wanted += [name for name in _NUMBERS if name in self.columns]
        numbers = {name: values for name in wanted if (values := read(name)) is not None}
        cores = numbers["cores"]
        nodes = np.minimum(numbers["nodes"], cores) if "nodes" in numbers else 0
        if "nodes" in numbers:
            numbers["nodes"] = nodes
            if (per_core := read("memory_per_core")) is not None:
                numbers["memory_per_core"] = per_core * (cores % np.maximum(nodes, 1) > 0)
        # Memory decides how many nodes a job with GPUs and no node count gets.
        uncounted = "gpus" in numbers and "memory_requested_mib" not in numbers
        if uncounted and (memory := read("memory_requested_mib")) is not None:
            numbers["memory_requested_mib"] = memory * ((numbers["gpus"] > 0) & (nodes == 0))
        if self.time_limits and "time_limit" not in numbers and (limits := read("time_limit")) is not None:
            edges = np.array(sorted({0.0, *self.time_limits}))
            below = edges[np.searchsorted(edges, limits, "right") - 1]
            numbers["time_limit"] = np.where(limits > below, np.nextafter(below, np.inf), below)
        return numbers


def _numbers(column: pd.Series, kind: type) -> np.ndarray | None:
    """A column with 0 for null, or None if it is null throughout."""
    if column.dtype == np.int64:
        return column.to_numpy()
    return None if column.isna().all() else column.to_numpy(kind, na_value=0)


def _blank_kinds(count: int) -> Kinds:
    numbers = {name: np.zeros(count, kind) for name, kind in _NUMBERS.items()}
    return numbers | {name: np.full(count, None, object) for name in _TEXTS}


def number_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each distinct row of these columns, from 0 in order of appearance."""
    rows = np.zeros(len(columns[0]), np.int64)
    size = 1
    for column in columns:
        if column.dtype.kind in "iub" and (not column.strides[0] or not column.any()):
            continue
        if column.dtype.kind not in "iu" or column.min() < 0 or column.max() >= 2**31:
            column = pd.factorize(column)[0] + 1
        if size >= 2**31:
            rows, values = pd.factorize(rows)
            size = len(values)
        rows = column.astype(np.int64, copy=False) * size + rows if size > 1 else column
        size *= int(column.max(initial=0)) + 1
    return pd.factorize(rows, size_hint=1_024)[0]


def distinct(kinds: Kinds, columns: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Each combination of values in these columns, with the kinds that have it."""
    numbers = number_rows([kinds[name] for name in columns])
    order = np.argsort(numbers, kind="stable")
    for members in np.split(order, np.bincount(numbers).cumsum()[:-1]):
        yield tuple(kinds[name].item(members[0]) for name in columns), members


def matches(audience: Audience, kinds: Kinds) -> np.ndarray:
    """For each condition that an audience states, a row that says which kinds meet it."""
    names = {
        "user": audience.users,
        "account": audience.accounts,
        "partition": audience.partitions,
        "reservation": audience.reservations,
    }
    tests = [_is_among(kinds, column, chosen) for column, chosen in names.items() if chosen]
    if audience.min_cores:
        tests.append(kinds["cores"] >= audience.min_cores)
    if audience.min_time:
        tests.append((kinds["time_limit"] >= audience.min_time) | (kinds["time_limit"] == 0))
    return np.array(tests, bool).reshape(len(tests), len(kinds["cores"]))


def _is_among(kinds: Kinds, column: str, names: Collection[str]) -> np.ndarray:
    """Which kinds have one of these names in a column.

    Where the site doesn't tell a job's partitions apart, its kind still lists them, and it is in them all.
    """
    codes, values = pd.factorize(kinds[column])
    lists = [value.split(",") if column == "partition" else [value] for value in values]
    return np.array([*(any(name in names for name in each) for each in lists), False])[codes]
