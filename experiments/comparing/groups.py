"""Who gains and who loses: the waits of each user, account, partition, QOS and size of job, in two runs.

A mean over all jobs can fall while a few users' waits grow tenfold. So each run keeps the waiting of its
main groups, by stretch of time. One jam can move a small group's mean by luck, so a change counts only if it
holds without the stretch that adds the most to it, or if it is too large for luck.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.noise import Sample
from batchcast.experiments.comparing.thresholds import BEYOND_LUCK, NOTABLE_WAIT, STARVING, Threshold
from batchcast.experiments.runs.fidelity import size_classes

# By kind of group and by name, for each stretch: the jobs that ran, the seconds that they waited,
# and the seconds that they lost in killed attempts.
GroupWaits = dict[str, dict[str, list[list[int]]]]

_EVERYONE = "all"
_NAMED_KINDS = ("user", "account", "partition", "qos")
_STRETCHES = 6
_FEWEST_JOBS = 10
_MOST_GROUPS = 30  # of each kind by jobs, and as many by core-time


@dataclass(frozen=True)
class GroupChange:
    """One group's mean wait, in seconds, in the baseline and in a variant."""

    by: str  # "user", "account", "partition", "qos" or "size"
    group: str  # such as "alice" or "17-64 cores"
    jobs: int
    before: float
    after: float
    is_clear: bool  # it is large enough to notice, and not one stretch's doing
    is_starved: bool
    more_lost: float  # the rise in the mean time that its jobs lose in killed attempts

    @property
    def rise(self) -> float:
        """How much longer its jobs are held up, by waiting or by being killed."""
        return self.after - self.before + self.more_lost


def group_waits(jobs: pd.DataFrame, window: tuple[float, float]) -> GroupWaits:
    """The waiting of the main groups, from a result's table of jobs."""
    begin, end = window
    submit = jobs["submit"].to_numpy()
    measured = (submit >= begin) & (submit <= end)
    position = (submit[measured] - begin) / (end - begin)
    stretch = np.minimum(position * _STRETCHES, _STRETCHES - 1).astype(np.int64)
    wait = jobs["wait"].to_numpy()[measured]
    ran = ~np.isnan(wait)
    wait = np.where(ran, wait, 0)
    lost = jobs["lost_s"].to_numpy()[measured]
    core_time = (jobs["cores"].to_numpy() * jobs["runtime"].to_numpy())[measured]

    waits: GroupWaits = {}
    for kind, codes, names in _kinds(jobs):
        slots = codes[measured].astype(np.int64) + 1  # the first slot is for jobs without a name
        cells = slots * _STRETCHES + stretch
        shape = (len(names) + 1, _STRETCHES)
        counts = np.bincount(cells, ran, shape[0] * _STRETCHES).reshape(shape)[1:]
        totals = np.bincount(cells, wait, shape[0] * _STRETCHES).reshape(shape)[1:]
        losses = np.bincount(cells, lost, shape[0] * _STRETCHES).reshape(shape)[1:]
        sizes = (np.bincount(slots, weights, shape[0])[1:] for weights in (None, core_time))
        largest = {int(code) for size in sizes for code in np.argsort(-size, kind="stable")[:_MOST_GROUPS]}
        waits[kind] = {
            str(names[code]): np.array([counts[code], totals[code], losses[code]])
            .round()
            .astype(int)
            .tolist()
            for code in sorted(largest)
            if counts[code].sum() >= _FEWEST_JOBS
        }
    return waits


def _kinds(jobs: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, Sequence[str]]]:
    """Each way to group the jobs, with every job's code and the codes' names."""
    yield _EVERYONE, np.zeros(len(jobs), int), [_EVERYONE]
    size = size_classes(jobs["cores"].to_numpy())
    ranges = (f"{4 ** (n - 1) + 1:,}-{4**n:,} cores" for n in range(1, size.max() + 1))
    yield "size", size, ["1 core", *ranges]
    for kind in _NAMED_KINDS:
        column = jobs[kind].cat
        if len(column.categories) > 1:
            yield kind, column.codes.to_numpy(), column.categories


def _group_changes(ours: Sequence[Sample], theirs: Sequence[Sample]) -> list[GroupChange]:
    """How each group fares in our runs against theirs, over all repeats. The worst rise comes first."""
    after = _pooled(ours)
    before = _pooled(theirs)
    everyone = (_EVERYONE, _EVERYONE)
    if everyone not in after or everyone not in before:
        return []
    mean_before = _mean(before.pop(everyone))
    mean_after = _mean(after.pop(everyone))
    # On a smaller or busier cluster all jobs wait longer. That is for the limits on waits to judge.
    common_rise = max(mean_after - mean_before, 0)
    common_growth = common_rise / max(mean_before, STARVING.amount)
    starving = Threshold(STARVING.share + common_growth * (1 + STARVING.share), STARVING.amount + common_rise)

    changes = []
    kinds: dict[bytes, str] = {}
    for key in (key for key in before if key in after):
        old = before[key]
        new = after[key]
        # An account that has one user is that user again.
        if kinds.setdefault(old.tobytes() + new.tobytes(), key[0]) != key[0]:
            continue
        is_starved = _clearly_rises(old, new, starving)
        is_clear = _clearly_rises(old, new, NOTABLE_WAIT) or _clearly_rises(new, old, NOTABLE_WAIT)
        jobs = round(old[0].sum() / len(theirs))
        old_wait, old_lost = _wait_and_lost(old)
        new_wait, new_lost = _wait_and_lost(new)
        changes.append(GroupChange(*key, jobs, old_wait, new_wait, is_clear, is_starved, new_lost - old_lost))
    return sorted(changes, key=lambda change: -change.rise)


def _pooled(runs: Sequence[Sample]) -> dict[tuple[str, str], np.ndarray]:
    pooled: dict[tuple[str, str], np.ndarray] = {}
    for run in runs:
        for kind, groups in run.groups.items():
            for name, waits in groups.items():
                pooled[kind, name] = pooled.get((kind, name), 0) + np.array(waits, float)
    return pooled


def _wait_and_lost(waits: np.ndarray) -> tuple[float, float]:
    """A group's mean wait, and its mean time lost."""
    jobs, waited, lost = waits.sum(axis=1)
    return float(waited / max(jobs, 1)), float(lost / max(jobs, 1))


def _mean(waits: np.ndarray) -> float:
    """How long a group's jobs are held up. To their user, an attempt that is lost is as bad as a wait."""
    return sum(_wait_and_lost(waits))


def _clearly_rises(old: np.ndarray, new: np.ndarray, threshold: Threshold) -> bool:
    """Whether a group's mean wait rises by more than a threshold, and not by luck."""
    if not _rises(old, new, threshold):
        return False
    if _rises(
        old, new, Threshold(threshold.share + BEYOND_LUCK.share, threshold.amount + BEYOND_LUCK.amount)
    ):
        return True
    others = np.arange(_STRETCHES) != np.argmax((new - old)[1:].sum(axis=0))
    return _rises(old[:, others], new[:, others], threshold)


def _rises(old: np.ndarray, new: np.ndarray, threshold: Threshold) -> bool:
    return _mean(new) - _mean(old) > threshold.of(_mean(old))
