"""Which jobs wait for which: the column `depends_on`, as a graph.

An id may stand for many jobs, such as an array's tasks, and many jobs may have the same list of ids. So ids
and lists are nodes too. An array that follows another then needs a link a task, not one for each pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.errors import InputError

_MOST_NAMED = 6


def has_dependencies(jobs: pd.DataFrame) -> bool:
    """Whether any job names a predecessor."""
    return bool(jobs["depends_on"].count())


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


def with_renamed_ids(lists: pd.Series, rename: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """The column `depends_on`, with what a function makes of the ids in it."""
    if not lists.count():
        return lists
    texts = lists.cat.categories
    renamed = join_ids(rename(split_ids(texts)), len(texts))
    return pd.Series(renamed.array.take(lists.array.codes, allow_fill=True), lists.index).astype("category")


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
        is_known: For each of them, whether it stands for any job. Only those have links.
        names_unknown: For each job, whether it names an id that doesn't.
    """

    def __init__(self, jobs: pd.DataFrame) -> None:
        self._job_ids = jobs["job_id"]
        lists = jobs["depends_on"].astype("category").cat.remove_unused_categories().array
        named = split_ids(lists.categories)
        id_numbers, self.ids = pd.factorize(named)
        list_numbers = named.index.to_numpy()
        self._list_count = len(lists.categories)

        self.to_ids = _members(jobs, self.ids)
        self.is_known = np.bincount(self.to_ids.after, minlength=len(self.ids)) > 0
        known = self.is_known[id_numbers]
        self.to_lists = Links(id_numbers[known], list_numbers[known])
        rows = np.flatnonzero(np.isin(lists.codes, list_numbers[known]))
        self.to_jobs = _with_other_parts(jobs, Links(lists.codes[rows].astype(np.int64), rows))
        self.names_unknown = np.isin(lists.codes, list_numbers[~known])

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

    def refuse_cycle(self, name: str) -> None:
        """Raise an InputError about the log of this name, if a job waits for itself or for a successor."""
        rows = np.arange(len(self._job_ids), dtype=float)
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
        size = self.first_job + len(self._job_ids)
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


def _members(jobs: pd.DataFrame, ids: pd.Index) -> Links:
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


def _with_other_parts(jobs: pd.DataFrame, to_jobs: Links) -> Links:
    """The parts of a heterogeneous job start together, so each waits for what any of them does."""
    het_jobs = jobs["het_job"].array.codes
    is_part = het_jobs[to_jobs.after] >= 0
    if not is_part.any():
        return to_jobs
    lists = pd.DataFrame({"list": to_jobs.before[is_part], "het_job": het_jobs[to_jobs.after[is_part]]})
    rows = np.flatnonzero(het_jobs >= 0)
    shared = lists.drop_duplicates().merge(pd.DataFrame({"row": rows, "het_job": het_jobs[rows]}))
    before = np.concatenate([to_jobs.before[~is_part], shared["list"]])
    return Links(before, np.concatenate([to_jobs.after[~is_part], shared["row"]]))
