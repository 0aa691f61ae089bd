"""Which jobs wait for which: the column `depends_on`, as a graph.

An id may stand for many jobs, such as an array's tasks, and many jobs may have the same list of ids. So ids
and lists are nodes too. An array that follows another then needs a link a task, not one for each pair.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.errors import InputError

UNKNOWN_IDS = "Jobs that don't wait for a predecessor, as its id is unknown or that job is left out"
_MOST_NAMED = 6


def has_dependencies(jobs: pd.DataFrame) -> bool:
    """Whether any job names a predecessor."""
    return bool(jobs["depends_on"].count())


def as_list_of_ids(value: Any) -> Any:
    """A Python list of ids as `depends_on` has it. Any other value stays as it is."""
    return ",".join(map(str, value)) if pd.api.types.is_list_like(value) else value


def split_ids(lists: pd.Index) -> pd.Series:
    """Each id in some values of `depends_on`, indexed by the position of its list."""
    split = pc.split_pattern(pa.array(pd.Series(lists, dtype="str")), ",")
    ids = pd.Series(pc.utf8_trim_whitespace(pc.list_flatten(split)), dtype="str")
    ids.index = np.asarray(pc.list_parent_indices(split))
    return ids[ids != ""]


def join_ids(ids: pd.Series, length: int) -> pd.Series:
    """So many values of `depends_on`, from ids that are indexed by position. A list of none is null."""
    pairs = pd.DataFrame({"at": ids.index, "id": ids.astype("str").array}).dropna().drop_duplicates()
    pairs = pairs.sort_values("at", kind="stable")
    offsets = np.searchsorted(pairs["at"], np.arange(length + 1))
    values = pa.chunked_array(pa.array(pairs["id"], pa.large_string())).combine_chunks()
    lists = pc.binary_join(pa.LargeListArray.from_arrays(offsets, values), pa.scalar(",", pa.large_string()))
    texts = pd.Series(lists, dtype="str")
    return texts.where(texts != "")


class NamedIds:
    """The ids in the column `depends_on`, to change them. Jobs that agree in it and in the keys share a list.

    Attributes:
        ids: Indexed by the number of their list.
        rows: For each of them, a job that has that list.
    """

    def __init__(self, column: pd.Series, *keys: np.ndarray) -> None:
        self._index = column.index
        codes = column.array.codes
        rows = np.flatnonzero(codes >= 0)
        table = pd.DataFrame(dict(enumerate(key[rows] for key in (codes, *keys))))
        self._lists = np.full(len(codes), -1)
        self._lists[rows] = table.groupby(list(table), sort=False, dropna=False).ngroup()
        examples = rows[~table.duplicated()]
        self._count = len(examples)
        self.ids = split_ids(column.cat.categories[codes[examples]])
        self.rows = examples[self.ids.index]

    def column(self, ids: pd.Series) -> pd.Series:
        """The column, with these ids in its lists."""
        texts = pd.Categorical(join_ids(ids, self._count))
        return pd.Series(texts.take(self._lists, allow_fill=True), self._index)


@dataclass(frozen=True)
class Links:
    """Links from one kind of node to the next. Each node is numbered within its kind."""

    before: np.ndarray
    after: np.ndarray

    def latest(self, times: np.ndarray, length: int) -> np.ndarray:
        """For each node after, the latest of the times of those before it: NaN if one is, -inf for none."""
        latest = np.full(length, -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(latest, self.after, times[self.before])
        return latest


class Dependencies:
    """A job table's dependencies. Jobs lead to the ids that stand for them, ids to lists, and lists to jobs.

    Attributes:
        ids: Each id that `depends_on` names.
        to_ids, to_lists, to_jobs: The links. An id that stands for no job has none.
        incomplete: The rows of the jobs that name such an id, or whose other parts do.
    """

    def __init__(self, jobs: pd.DataFrame) -> None:
        self._job_ids = jobs["job_id"]
        self.job_count = len(jobs)
        lists = jobs["depends_on"].astype("category").cat.remove_unused_categories().array
        named = split_ids(lists.categories)
        id_numbers, self.ids = pd.factorize(named)
        list_numbers = named.index.to_numpy()
        self._list_count = len(lists.categories)

        self.to_ids = members(jobs, self.ids)
        known = np.isin(id_numbers, self.to_ids.after)
        self.to_lists = Links(id_numbers[known], list_numbers[known])
        self.to_jobs = _to_jobs(jobs, lists.codes, list_numbers[known])
        self._to_incomplete = _to_jobs(jobs, lists.codes, list_numbers[~known])
        self.incomplete = np.unique(self._to_incomplete.after)
        self._unknown = named[~known]

    @property
    def first_job(self) -> int:
        """The node of the first job. The ids come first, and then the lists."""
        return len(self.ids) + self._list_count

    @cached_property
    def links(self) -> Links:
        """All the links, with the nodes of all kinds numbered as one."""
        first_list = len(self.ids)
        first_job = self.first_job
        before = [self.to_ids.before + first_job, self.to_lists.before, self.to_jobs.before + first_list]
        after = [self.to_ids.after, self.to_lists.after + first_list, self.to_jobs.after + first_job]
        return Links(np.concatenate(before), np.concatenate(after))

    def latest(self, times: np.ndarray) -> np.ndarray:
        """For each job, the latest of its predecessors' times: NaN if one of them is, and -inf for none."""
        of_ids = self.to_ids.latest(times, len(self.ids))
        of_lists = self.to_lists.latest(of_ids, self._list_count)
        return self.to_jobs.latest(of_lists, len(times))

    def notes(self) -> list[str]:
        """What the user should know of the ids that stand for no job."""
        if not len(self.incomplete):
            return []
        first = self._to_incomplete.after.argmin()
        job_id = self._job_ids.iloc[self._to_incomplete.after[first]]
        unknown = self._unknown[self._unknown.index == self._to_incomplete.before[first]].iloc[0]
        count = len(self.incomplete)
        return [f"{UNKNOWN_IDS}: {count:,}, the first job {job_id}, which names {unknown[:40]!r}."]

    def last_predecessors(self, ends: np.ndarray) -> np.ndarray:
        """For each job, the row of the predecessor that ends last, or -1."""
        order = np.argsort(ends, kind="stable")
        ranks = self.latest(np.argsort(order).astype(float))
        return np.where(ranks >= 0, order[ranks.clip(min=0).astype(np.int64)], -1)

    def earliest_starts(self, starts: np.ndarray, runtimes: np.ndarray) -> np.ndarray:
        """These starts, each put off until the job's predecessors have ended."""
        links = self.links
        size = self.first_job + self.job_count
        times = [-math.inf] * self.first_job + starts.tolist()
        lengths = [0.0] * self.first_job + runtimes.tolist()
        leads_to = np.bincount(links.before, minlength=size)
        counts = np.bincount(links.after, minlength=size)
        free = np.flatnonzero((counts == 0) & (leads_to > 0)).tolist()
        # Views give plain numbers as lists do, without an object for each.
        bounds = np.append(0, leads_to.cumsum()).data
        followers = links.after[np.argsort(links.before)].data
        waits_for = counts.data
        for node in free:  # which grows
            end = times[node] + lengths[node]
            for follower in followers[bounds[node] : bounds[node + 1]]:
                if end > times[follower]:
                    times[follower] = end
                waits_for[follower] -= 1
                if not waits_for[follower]:
                    free.append(follower)
        return np.array(times[self.first_job :])

    def refuse_cycle(self, name: str) -> None:
        """Raise an InputError about the log of this name, if a job waits for itself or for a successor."""
        rows = np.arange(self.job_count, dtype=float)
        if (self.latest(rows) < rows).all():  # the usual case, in which all links lead down the table
            return
        cycle = [node - self.first_job for node in self._a_cycle() if node >= self.first_job]
        if not cycle:
            return
        first = cycle.index(min(cycle))
        ids = self._job_ids.iloc[cycle[first:] + cycle[:first]].tolist()
        if len(ids) == 1:
            raise InputError(f"{name}: depends_on has a cycle: job {ids[0]} waits for itself")
        chain = ", which waits for ".join(ids[1:_MOST_NAMED])
        rest = "which waits for" if len(ids) <= _MOST_NAMED else f"and so on through {len(ids):,} jobs to"
        raise InputError(f"{name}: depends_on has a cycle: job {ids[0]} waits for {chain}, {rest} {ids[0]}")

    def _a_cycle(self) -> list[int]:
        """Nodes of which each waits for the next, and the last for the first. Empty if there are none."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = self.links
        size = self.first_job + self.job_count
        matrix = coo_array((np.ones(len(links.before)), (links.before, links.after)), (size, size))
        _, components = connected_components(matrix, connection="strong")
        in_cycle = components[links.before] == components[links.after]
        if not in_cycle.any():
            return []
        waits_for = dict(zip(links.after[in_cycle].tolist(), links.before[in_cycle].tolist(), strict=True))
        steps: dict[int, int] = {}
        node = min(waits_for)
        while node not in steps:
            steps[node] = len(steps)
            node = waits_for[node]
        return list(steps)[steps[node] :]


def earliest_ends(jobs: pd.DataFrame, starts: np.ndarray) -> np.ndarray:
    """When each job ends, if it starts at its time or as soon after as its predecessors have ended."""
    runtimes = jobs["runtime"].to_numpy()
    if has_dependencies(jobs):
        starts = Dependencies(jobs).earliest_starts(starts, runtimes)
    return starts + runtimes


def latest_by_id(jobs: pd.DataFrame, ids: pd.Series, times: np.ndarray) -> np.ndarray:
    """For each id, the latest time of the jobs that it stands for: NaN if one is, and -inf for none."""
    numbers, distinct = pd.factorize(ids)
    return members(jobs, distinct).latest(times, len(distinct))[numbers]


def members(jobs: pd.DataFrame, ids: pd.Index) -> Links:
    """From each job to the ids that stand for it: its own, its array's and its heterogeneous job's."""
    own = _positions(jobs["job_id"], ids)
    numbers = [own]
    for column in ("array_job", "het_job"):
        groups = jobs[column].array
        if not len(groups.categories):
            continue
        of_group = np.append(_positions(pd.Series(groups.categories), ids), -1)[groups.codes]
        outsiders = own[own != of_group]  # a job outside the group has the first right to its own id
        numbers.append(np.where(np.isin(of_group, outsiders) | (of_group == own), -1, of_group))
    rows = [np.flatnonzero(each >= 0) for each in numbers]
    return Links(np.concatenate(rows), np.concatenate([each[each >= 0] for each in numbers]))


def _positions(texts: pd.Series, among: pd.Index) -> np.ndarray:
    """Where each text is among some others, or -1."""
    wanted = pa.array(pd.Series(among, dtype="str"))
    return np.asarray(pc.index_in(pa.array(texts.astype("str")), wanted).fill_null(-1), np.int64)


def _to_jobs(jobs: pd.DataFrame, lists_of_jobs: np.ndarray, chosen: np.ndarray) -> Links:
    """From some lists to their jobs. A heterogeneous job's parts start together, so they share them."""
    naming = np.flatnonzero(np.isin(lists_of_jobs, chosen))
    to_jobs = Links(lists_of_jobs[naming].astype(np.int64), naming)
    het_jobs = jobs["het_job"].array.codes
    is_part = het_jobs[to_jobs.after] >= 0
    if not is_part.any():
        return to_jobs
    lists = pd.DataFrame({"list": to_jobs.before[is_part], "het_job": het_jobs[to_jobs.after[is_part]]})
    rows = np.flatnonzero(het_jobs >= 0)
    shared = lists.drop_duplicates().merge(pd.DataFrame({"row": rows, "het_job": het_jobs[rows]}))
    before = np.concatenate([to_jobs.before[~is_part], shared["list"]])
    return Links(before, np.concatenate([to_jobs.after[~is_part], shared["row"]]))
