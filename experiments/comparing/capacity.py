"""Whether a queue grows without bound. Its mean wait then only tells how long the log is.

A backlog at the end of a log is no proof, since a burst leaves one too. The queue is over capacity if, all
the while that it has a backlog, it starts less work than the log brings on average. Replaying the log again
and again would then never clear it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.noise import Interval, Sample
from batchcast.sim.spec import NodeGroup

ALL_JOBS = "all jobs"

_Pool = tuple[
    str, np.ndarray, Sequence[NodeGroup]
]  # its name, its jobs, and no fewer nodes than they can use

_SLICES = 48
_LEAST_SLICES = 12  # with a backlog up to the end; a shorter stretch may be an outage or a burst
_LEAST_BACKLOG = 0.04  # as a share of all the work that is submitted
_CLEARED = 0.1  # a backlog counts as gone at this share of the last one
_LEAST_SHORTFALL = 0.02
_FEWEST_WAITING = 10  # jobs


def over_capacity(jobs: pd.DataFrame, window: Interval, groups: Sequence[NodeGroup]) -> list[str]:
    """The jobs whose queue grows without bound, in words, such as "the partition gpu"."""
    submit = jobs["submit"].to_numpy()
    start = jobs["start"].to_numpy()
    # A job that waits for its user or its predecessor is not yet in the queue.
    queued = start - jobs["wait"].to_numpy()
    length = jobs["end"].to_numpy() - start
    work = jobs["cores"].to_numpy() * length
    measured = (submit <= window[1]) & ~np.isnan(start)
    if np.count_nonzero(measured & (start > window[1])) < _FEWEST_WAITING:
        return []

    def grows(chosen: np.ndarray, nodes: Sequence[NodeGroup]) -> bool:
        rows = np.flatnonzero(chosen & measured)
        cores = sum(group.count * group.cores for group in nodes or groups)
        return _grows(queued[rows], start[rows], length[rows], work[rows], window, cores)

    found = [name for name, chosen, nodes in _pools(jobs, groups) if grows(chosen, nodes)]
    if not found and grows(measured, groups):
        return [ALL_JOBS]
    return found


def over_capacity_in_most(runs: Sequence[Sample]) -> list[str]:
    """The same for the draws of one workload, if over half of them have any such jobs."""
    if 2 * sum(bool(run.over_capacity) for run in runs) <= len(runs):
        return []
    return list(dict.fromkeys(name for run in runs for name in run.over_capacity))


def _pools(jobs: pd.DataFrame, groups: Sequence[NodeGroup]) -> Iterator[_Pool]:
    """The sets of jobs that may have nodes of their own, and so may be over capacity while the rest isn't."""
    if any(group.partitions for group in groups):
        codes = jobs["partition"].array.codes
        for code, name in enumerate(jobs["partition"].cat.categories):
            nodes = [group for group in groups if set(group.partitions) & set(name.split(","))]
            yield f"the partition {name}", codes == code, nodes
        return
    if len(groups) == 1:
        return
    has_gpus = jobs["gpus"].to_numpy(float, na_value=0) > 0
    yield "jobs with GPUs", has_gpus, groups
    if least_memory := min((group.memory for group in groups if group.memory), default=None):
        by_cores = np.ceil(jobs["cores"] / max(group.cores for group in groups))
        node_memory = jobs["memory_requested_mib"] / jobs["nodes"].astype(float).fillna(by_cores)
        yield "jobs with much memory", (node_memory > least_memory).to_numpy(), groups


def _grows(
    queued: np.ndarray, start: np.ndarray, length: np.ndarray, work: np.ndarray, window: Interval, cores: int
) -> bool:
    begin, end = window
    if np.count_nonzero((queued <= end) & (start > end)) < _FEWEST_WAITING:
        return False

    def by_slice(times: np.ndarray) -> np.ndarray:
        """The work before the window, and then in each of its slices."""
        slices = np.floor((times - begin) / (end - begin) * _SLICES).clip(-1, _SLICES).astype(np.int64)
        return np.bincount(slices + 1, work, _SLICES + 2)[:-1]

    submitted = by_slice(queued)
    started = by_slice(start)
    backlog = np.cumsum(submitted - started)
    offered = submitted[1:].mean()
    if offered * _SLICES * (1 - _LEAST_SHORTFALL) > cores * (end - begin):
        return True  # no schedule at all could keep up
    # In a short log, one round of long jobs may be all the backlog there is.
    one_round = offered * _SLICES * np.average(length, weights=work) / (end - begin)
    if backlog[-1] - backlog[0] < max(_LEAST_BACKLOG * offered * _SLICES, one_round):
        return False
    last_cleared = np.flatnonzero(backlog <= _CLEARED * backlog[-1]).max(initial=0)
    saturated = started[last_cleared + 1 :]
    return len(saturated) >= _LEAST_SLICES and saturated.mean() < (1 - _LEAST_SHORTFALL) * offered
