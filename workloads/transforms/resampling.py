"""Make a like workload, or a lighter or heavier one, from whole weeks of each user's work.

Moving a user's week by whole weeks keeps bursts, reruns, and the day and week cycles. Moving it only a
little keeps the log's busy and quiet seasons. A week that moves is also put up to an hour early or late.
Otherwise the load would repeat itself to the second, and last week's would tell a predictor what comes next.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from pandas.api.extensions import ExtensionArray

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_JOBS
from batchcast.workloads.table.dependencies import NamedIds, has_dependencies, latest_by_id
from batchcast.workloads.table.workload import COLUMNS, Workload, job_table
from batchcast.workloads.units import DAY, HOUR, WEEK

_CHUNK = 2**20
_GROUPS = ("het_job", "array_job")  # their names are ids too
_MOVED_APART = "~moved"
_REACH = 2  # how many weeks a user's week may move


@dataclass
class _UserWeeks:
    """The jobs of each user in each week. A log under two weeks is cut into days, or else hours."""

    seconds: float
    whole: int  # weeks that the period covers in full
    week: np.ndarray  # of each block; -1 is the time before the period
    size: np.ndarray
    rows: np.ndarray  # of the job table, block after block
    since_begin: np.ndarray  # the seconds from the period's start to each block's first submission
    until_end: np.ndarray  # and from its last to the period's end

    @classmethod
    def of(cls, workload: Workload) -> "_UserWeeks":
        jobs = workload.jobs
        begin, end = workload.period
        seconds = next((length for length in (WEEK, DAY) if end - begin > 1.99 * length), HOUR)
        leader = first_parts(jobs)
        week = ((jobs["submit"].to_numpy()[leader] - begin) // seconds).clip(min=-1).astype(np.int64)
        user = jobs["user"].cat.codes.to_numpy(np.int64)
        user = np.where(user < 0, -1 - leader, user)  # a job of no known user stands alone
        key = user * (week.max() + 2) + week + 1
        _, first, size = np.unique(key, return_index=True, return_counts=True)
        rows = np.argsort(key, kind="stable")
        submit = jobs["submit"].to_numpy()
        last = rows[size.cumsum() - 1]
        whole = int((end - begin) // seconds)
        return cls(seconds, whole, week[first], size, rows, submit[first] - begin, end - submit[last])

    def jobs_of(self, blocks: np.ndarray) -> np.ndarray:
        """The rows of these blocks, one after another."""
        size = self.size[blocks]
        offset = (self.size.cumsum() - self.size)[blocks] - (size.cumsum() - size)
        return self.rows[np.repeat(offset, size) + np.arange(size.sum())]

    def shifts(self, rng: Generator, blocks: np.ndarray) -> np.ndarray:
        """Seconds by which each job of these blocks moves. Part weeks at either end stay where they are."""
        week = self.week[blocks]
        whole = max(self.whole, 1)
        target = (week + rng.integers(-_REACH, _REACH + 1, len(blocks))) % (2 * whole)
        target = np.minimum(target, 2 * whole - 1 - target)  # mirrored at the ends, so no week is favoured
        moves = np.where((week >= 0) & (week < self.whole), target - week, 0)
        shifts = moves * self.seconds + self._offsets(rng)[blocks, moves + _REACH]
        within_period = shifts.clip(-self.since_begin[blocks], self.until_end[blocks])
        return np.repeat(np.where(moves == 0, 0, within_period), self.size[blocks])

    def _offsets(self, rng: Generator) -> np.ndarray:
        """By block and move. Copies that land in one week share theirs, or one would announce the other."""
        most = int(min(HOUR, self.seconds / 24))
        (own_stream,) = rng.spawn(1)  # so that the offsets don't depend on how many copies are drawn
        return own_stream.integers(-most, most + 1, (len(self.size), 2 * _REACH + 1), np.int16)


def first_parts(jobs: pd.DataFrame) -> np.ndarray:
    """For each row, the first row of its heterogeneous job, whose parts must move together; or itself."""
    rows = np.arange(len(jobs))
    het_jobs = jobs["het_job"].cat.codes.to_numpy()
    parts = np.flatnonzero(het_jobs >= 0)
    _, first, job = np.unique(het_jobs[parts], return_index=True, return_inverse=True)
    rows[parts] = parts[first][job]
    return rows


def _resample(workload: Workload, rng: Generator) -> tuple[pd.DataFrame, int]:
    """Users' weeks drawn with replacement, and how many of the log's jobs were never drawn."""
    blocks = _UserWeeks.of(workload)
    drawn = rng.integers(len(blocks.size), size=len(blocks.size))
    rows = blocks.jobs_of(drawn)
    copy = pd.Series(rows).groupby(rows).cumcount().to_numpy(copy=True)
    return _assemble(workload, rows, copy, blocks.shifts(rng, drawn), new_users=False)


def scale_load(
    workload: Workload, factors: np.ndarray, rng: Generator, new_users: bool
) -> tuple[pd.DataFrame, int]:
    """The jobs, with each one's factor on the core-time of its kind, and how many that leaves out.

    Users' weeks are taken in a random order until they hold enough work. The first pass over the log stays
    in place, and later passes are moved copies, which belong to new users or to the same ones.
    """
    jobs = workload.jobs
    blocks = _UserWeeks.of(workload)
    if factors.sum() > MAX_JOBS:
        raise InputError(
            f"{factors.max():g} times the load of {workload.name} passes the limit of {MAX_JOBS:,} jobs"
        )
    order = rng.permutation(len(blocks.size))
    rows = blocks.jobs_of(order).astype(np.int32)
    work = (jobs["cores"] * jobs["runtime"]).to_numpy()[rows]
    times = _times_taken(work, factors[first_parts(jobs)][rows])
    passes = int(np.ceil(factors.max()))
    shifts = np.concatenate([np.zeros(len(jobs)), blocks.shifts(rng, np.tile(order, passes - 1))])
    copy = np.arange(passes, dtype=np.int32).repeat(len(jobs))
    taken = copy < np.tile(times, passes)
    return _assemble(workload, np.tile(rows, passes)[taken], copy[taken], shifts[taken], new_users)


def _times_taken(work: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """How often each job is submitted. Among those with one factor, the first get the fraction of it."""
    times = np.floor(factors).astype(np.int32)
    for factor in np.unique(factors):
        kind = factors == factor
        own = work[kind]
        before_middle = own.cumsum() - own / 2
        times[kind] += before_middle < factor % 1 * own.sum()
    return times


def _assemble(
    workload: Workload, rows: np.ndarray, copy: np.ndarray, shifts: np.ndarray, new_users: bool
) -> tuple[pd.DataFrame, int]:
    """These rows, moved and in order of submission, and how many jobs are not among them.

    `copy` is 0 where a row is first used. The second copy of job 7 is "7~2". The arrays are reordered in
    place, and each column is made once, since there may be tens of millions of rows.
    """
    jobs = workload.jobs
    others = jobs.columns.drop(list(COLUMNS))
    order = np.lexsort((rows, copy, jobs["submit"].to_numpy()[rows] + shifts))
    for array in (rows, copy, shifts):
        array[:] = array[order]
    del order
    suffixes = _suffixes(copy, jobs["job_id"], *(jobs[name].cat.categories for name in _GROUPS))
    columns = {
        "job_id": _copied_ids(jobs["job_id"], rows, copy, suffixes),
        "twin": _twins(jobs["twin"], rows),
    }
    for name in jobs.columns.drop([*columns, "start"]):
        if name in others or jobs[name].count():
            columns[name] = jobs[name].array.take(rows)
    for name in ("submit", "eligible", *workload.time_columns):
        columns[name] += shifts
    for name in columns.keys() & set(_GROUPS):
        columns[name] = _renamed(columns[name], copy, suffixes)
    if new_users and "user" in columns:
        columns["user"] = _renamed(columns["user"], copy, _suffixes(copy, columns["user"].categories))
    copies = pd.DataFrame(columns, copy=False)
    table = pd.concat([job_table(copies), copies[others]], axis=1)
    if has_dependencies(table):
        table["depends_on"] = _copied_dependencies(table, copy, shifts, suffixes)
    return table, len(jobs) - int((copy == 0).sum())


def _copied_dependencies(
    jobs: pd.DataFrame, copy: np.ndarray, shifts: np.ndarray, suffixes: list[str]
) -> pd.Series:
    """A copy waits for the same copy of its predecessor, if that has moved with it.

    One that has moved apart may now be weeks later. Its id gets a mark, so that it counts as left out.
    """
    named = NamedIds(jobs["depends_on"], copy, shifts)
    ids = named.ids + pd.array(suffixes, "str").take(copy[named.rows])
    latest = latest_by_id(jobs, ids, shifts)
    earliest = -latest_by_id(jobs, ids, -shifts)
    own = shifts[named.rows]
    is_apart = (latest > own) | (earliest < own)
    return named.column(ids + np.where(is_apart, _MOVED_APART, ""))


def _copied_ids(ids: pd.Series, rows: np.ndarray, copy: np.ndarray, endings: list[str]) -> ExtensionArray:
    originals = pa.array(ids, pa.large_string())
    suffixes = pa.array(endings, pa.large_string())
    nothing = pa.scalar("", pa.large_string())
    spans = (slice(first, first + _CHUNK) for first in range(0, max(len(rows), 1), _CHUNK))
    joined = [
        pc.binary_join_element_wise(originals.take(rows[span]), suffixes.take(copy[span]), nothing)
        for span in spans
    ]
    return pd.concat([pd.Series(chunk, dtype="str") for chunk in joined]).array


def _twins(twins: pd.Series, rows: np.ndarray) -> pd.arrays.IntegerArray:
    """A number for the rows that are copies of one job, made now or earlier. Null for the others."""
    first_unused = int(twins.max()) + 1 if twins.count() else 0
    numbers = np.where(twins.isna(), first_unused + np.arange(len(twins)), twins.fillna(0))
    is_single = twins.isna().to_numpy() & (np.bincount(rows, minlength=len(twins)) == 1)
    return pd.arrays.IntegerArray(numbers.astype(np.int64)[rows], is_single[rows])


def original_name(name: str) -> str:
    """The name that a copy's was made from: "ann" for "ann~2"."""
    return re.sub(r"(~+\d+)+$", "", name)


def _renamed(names: pd.Categorical, copy: np.ndarray, suffixes: list[str]) -> pd.Categorical:
    """The names, with new ones for each later copy."""
    originals = names.categories
    renamed = [f"{name}{suffix}" for suffix in suffixes for name in originals]
    codes = np.where(names.codes < 0, -1, names.codes + copy * len(originals))
    return pd.Categorical.from_codes(codes, pd.Index(renamed, dtype="str"))


def _suffixes(copy: np.ndarray, *names: pd.Series | pd.Index) -> list[str]:
    """An ending for each copy, with a mark that no name holds, so that names stay unique."""
    mark = "~"
    while any(each.astype("str").str.contains(mark, regex=False).any() for each in names):
        mark += "~"
    return ["", *(f"{mark}{number}" for number in range(2, copy.max(initial=0) + 2))]
