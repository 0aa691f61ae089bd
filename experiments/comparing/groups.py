"""Who gains and who loses: the waits of each user, account, partition, QOS and size of job, in two runs.

A mean over all jobs can fall while a few users' waits grow tenfold. So each run keeps the waiting of its
main groups, by stretch of time. But one jam can move a group's mean by hours, and among a hundred groups some
always have bad luck. So each group's change is tested as `noise` tests the whole's, and the tests are
corrected for their number. docs/results/noise.md measures both kinds of error.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.noise import CONFIDENCE, Interval, Sample
from batchcast.experiments.comparing.thresholds import NOTABLE_WAIT, STARVING, Threshold
from batchcast.experiments.runs.fidelity import size_classes

# By kind of group and by name, the numbers of a `_Waits`. They are text, since a sweep holds every run's in
# memory, and lists would take ten times the room.
GroupWaits = dict[str, dict[str, str]]
_Key = tuple[str, str]  # a kind of group, and a name
_Kind = tuple[str, np.ndarray, Sequence[str]]  # a way to group jobs, with every job's code and their names

COHORT = "cohort"  # the kind of group whose jobs a variant singles out
ROUTE = "route"  # likewise, for the jobs that one of its routes changes
ROUTED_KINDS = ("partition", "qos")  # a route can change which jobs such a group has
_EVERYONE = "all"
_NAMED_KINDS = ("user", "account", "partition", "qos")
_STRETCHES = 48
FEWEST_JOBS = 10  # to judge a group by, unless a variant singles it out
MOST_GROUPS = 30  # of each kind by jobs, and as many by core-time
_MOST_LUCK = 0.5  # as a share of a group's waiting in a stretch, on top of the mean wait of all jobs
_INTERVAL_REACH = 2.36  # standard errors, as in `noise`: more than 1.96, since luck is only estimated


@dataclass(frozen=True)
class GroupChange:
    """One group's mean wait, in seconds, in the baseline and in a variant."""

    by: str  # "user", "account", "partition", "qos", "size", "route" or "cohort"
    group: str  # such as "alice" or "17-64 cores"
    jobs: int  # that ran in the baseline
    before: float
    after: float
    interval: Interval  # of `after - before` at 95%, for this group looked at alone
    is_clear: bool  # it is large enough to notice, and more than luck gives any of so many groups
    is_starved: bool
    more_lost: float  # the rise in the mean time that its jobs lose in killed attempts
    jobs_after: int  # another number under another load, or if the variant rejects some

    @property
    def rise(self) -> float:
        """How much longer its jobs are held up, by waiting or by being killed."""
        return self.after - self.before + self.more_lost


class _Waits(NamedTuple):
    """A group's waiting. To their user, time lost in killed attempts holds jobs up as much as a wait."""

    jobs: np.ndarray  # that ran, by stretch
    held_up: np.ndarray  # the seconds that they waited or lost, by stretch
    lost: float  # the seconds that they lost
    squares: float  # the sum of each job's seconds held up, squared

    @property
    def total_jobs(self) -> float:
        return max(float(self.jobs.sum()), 1)

    @property
    def mean(self) -> float:
        """How long a job is held up."""
        return float(self.held_up.sum()) / self.total_jobs

    @property
    def mean_lost(self) -> float:
        return self.lost / self.total_jobs

    @property
    def mean_wait(self) -> float:
        return self.mean - self.mean_lost


def group_waits(jobs: pd.DataFrame, window: tuple[float, float]) -> GroupWaits:
    """The waiting of the main groups, from a result's table of jobs."""
    return _waits_by_kind(jobs, window, _kinds(jobs))


def waits_as_one_group(jobs: pd.DataFrame, window: tuple[float, float]) -> str:
    """The waiting of these jobs together, however few they are."""
    return _waits_by_kind(jobs, window, [_everyone(jobs)])[_EVERYONE][_EVERYONE]


def means_and_margin(before: str, after: str, usual_wait: float) -> tuple[float, float, float]:
    """A group's mean wait in two runs, and how far the 95% interval of its change reaches each way."""
    old = _parsed([before])
    new = _parsed([after])
    margin = _INTERVAL_REACH * _luck(old, new, max(usual_wait, NOTABLE_WAIT.amount))
    return old.mean_wait, new.mean_wait, margin


def _waits_by_kind(jobs: pd.DataFrame, window: tuple[float, float], kinds: Iterable[_Kind]) -> GroupWaits:
    begin, end = window
    submit = jobs["submit"].to_numpy()
    measured = (submit >= begin) & (submit <= end)
    position = (submit[measured] - begin) / (end - begin)
    stretch = np.minimum(position * _STRETCHES, _STRETCHES - 1).astype(np.int64)
    wait = jobs["wait"].to_numpy()[measured]
    ran = ~np.isnan(wait)
    wait = np.where(ran, wait, 0)
    lost = jobs["lost_s"].to_numpy()[measured]
    held_up = wait + lost
    core_time = (jobs["cores"].to_numpy() * jobs["runtime"].to_numpy())[measured]

    waits: GroupWaits = {}
    for kind, codes, names in kinds:
        slots = codes[measured].astype(np.int64) + 1  # the first slot is for jobs without a name
        cells = slots * _STRETCHES + stretch
        shape = (len(names) + 1, _STRETCHES)
        counts = np.bincount(cells, ran, shape[0] * _STRETCHES).reshape(shape)[1:]
        totals = np.bincount(cells, held_up, shape[0] * _STRETCHES).reshape(shape)[1:]
        losses = np.bincount(slots, lost, shape[0])[1:]
        squares = np.bincount(slots, held_up**2, shape[0])[1:]
        numbers = np.column_stack([counts, totals, losses, squares]).round()
        sizes = (np.bincount(slots, weights, shape[0])[1:] for weights in (None, core_time))
        largest = {int(code) for size in sizes for code in np.argsort(-size, kind="stable")[:MOST_GROUPS]}
        waits[kind] = {
            str(names[code]): " ".join(str(int(number)) for number in numbers[code].tolist())
            for code in sorted(largest)
            if counts[code].any()
        }
    return waits


def _everyone(jobs: pd.DataFrame) -> _Kind:
    return _EVERYONE, np.zeros(len(jobs), int), [_EVERYONE]


def _kinds(jobs: pd.DataFrame) -> Iterator[_Kind]:
    yield _everyone(jobs)
    size = size_classes(jobs["cores"].to_numpy())
    ranges = (f"{4 ** (n - 1) + 1:,}-{4**n:,} cores" for n in range(1, size.max() + 1))
    yield "size", size, ["1 core", *ranges]
    for kind in _NAMED_KINDS:
        column = jobs[kind].cat
        if len(column.categories):
            yield kind, column.codes.to_numpy(), column.categories


def cohort_name(kind: str, group: str) -> str:
    """The name under which a run singles out the jobs of a route, a partition or a QOS."""
    return f"{kind}={group}"


def _key(cohort: str) -> _Key:
    kind, has_kind, group = cohort.partition("=")
    return (kind, group) if has_kind else (COHORT, cohort)


def mean_waits(runs: Sequence[Sample], singled_out: Mapping[str, str]) -> dict[_Key, tuple[int, float]]:
    """The jobs and the mean wait of each of a variant's groups, be there anything to compare with or not."""
    waits = {_key(name): _parsed([text]) for name, text in singled_out.items()} | _averaged(runs)
    waits.pop((_EVERYONE, _EVERYONE), None)
    return {key: (round(each.total_jobs), each.mean_wait) for key, each in waits.items()}


def _routes(run: Sample) -> list[dict]:
    return run.scenario.get("workload", {}).get("route", [])


def _regrouped_kinds(ours: Sample, theirs: Sample) -> list[str]:
    """The kinds of group in which one name may stand for other jobs in the two runs."""
    kinds = []
    if _routes(ours) != _routes(theirs):
        routes = _routes(ours) + _routes(theirs)
        kinds += [kind for kind in ROUTED_KINDS if any(route.get(kind) for route in routes)]
    our_cores, their_cores = (run.scenario.get("workload", {}).get("fit_cores") for run in (ours, theirs))
    if our_cores != their_cores:
        kinds.append("size")
    return kinds


def every_change(ours: Sequence[Sample], theirs: Sequence[Sample]) -> list[GroupChange]:
    """How each group fares in our runs against theirs, even if it is small or is another group again."""
    return [change for change, _ in _judged(ours, theirs)]


def _group_changes(ours: Sequence[Sample], theirs: Sequence[Sample]) -> list[GroupChange]:
    """Likewise for the groups that are worth naming. The worst rise comes first."""
    changes = [change for change, is_tested in _judged(ours, theirs) if is_tested]
    return sorted(changes, key=lambda change: -change.rise)


def _paired(
    ours: Sequence[Sample], theirs: Sequence[Sample]
) -> tuple[dict[_Key, _Waits], dict[_Key, _Waits]]:
    """The waiting of the groups that both sides have, in their runs and in ours."""
    before: dict[_Key, _Waits] = {}
    after: dict[_Key, _Waits] = {}
    regrouped = _regrouped_kinds(ours[0], theirs[0])
    for name, cohort in ours[0].cohorts.items():
        key = _key(name)
        if key[0] in (COHORT, ROUTE, *regrouped):
            before[key], after[key] = (_parsed([waits]) for waits in cohort.waits)
    our_groups = _averaged(ours)
    for key, waits in _averaged(theirs).items():
        if key in our_groups and key[0] not in regrouped:
            before[key] = waits
            after[key] = our_groups[key]
    return before, after


def _judged(ours: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[tuple[GroupChange, bool]]:
    """Each group's change, and whether it is among the tests that are corrected for their number."""
    if not ours:
        return
    before, after = _paired(ours, theirs)
    everyone = (_EVERYONE, _EVERYONE)
    if everyone not in before:
        return
    # Routes that the baseline has too are not the variant's doing.
    singled_out = (COHORT,) if _routes(ours[0]) == _routes(theirs[0]) else (COHORT, ROUTE)
    first_names = _first_names(before, after, singled_out)
    mean_before = before.pop(everyone).mean
    mean_after = after.pop(everyone).mean
    # On a smaller or busier cluster all jobs wait longer. That is for the limits on waits to judge.
    common_rise = max(mean_after - mean_before, 0)
    common_growth = common_rise / max(mean_before, STARVING.amount)
    starving = Threshold(STARVING.share + common_growth * (1 + STARVING.share), STARVING.amount + common_rise)

    usual_wait = max(min(mean_before, mean_after), NOTABLE_WAIT.amount)
    lucks = {key: _luck(before[key], after[key], usual_wait) for key in before}
    rises = {key: after[key].mean - before[key].mean for key in before}
    tested = [key for key in before if first_names[key] == key and _is_tested(key, before[key], singled_out)]
    scores = np.array([rises[key] / lucks[key] if lucks[key] else 0.0 for key in tested])
    # Losers are corrected apart from winners, or many real gains would let a chance loss through.
    standing_out = set(compress(tested, _stand_out(scores) | _stand_out(-scores)))

    for key, old in before.items():
        new = after[key]
        rise = rises[key]
        margin = _INTERVAL_REACH * lucks[key]
        stands_out = first_names[key] in standing_out
        # These are the question itself, and were not picked from among many.
        is_asked_about = first_names[key][0] in (ROUTE, _EVERYONE)
        exceeds_luck = stands_out or (is_asked_about and abs(rise) > margin)
        change = GroupChange(
            *key,
            jobs=round(old.total_jobs),
            before=old.mean_wait,
            after=new.mean_wait,
            interval=(max(new.mean_wait - margin, 0) - old.mean_wait, new.mean_wait + margin - old.mean_wait),
            is_clear=exceeds_luck and abs(rise) > NOTABLE_WAIT.of(min(old.mean, new.mean)),
            is_starved=stands_out and rise > starving.of(old.mean),
            more_lost=new.mean_lost - old.mean_lost,
            jobs_after=round(new.total_jobs),
        )
        yield change, key in tested


def _is_tested(key: _Key, waits: _Waits, singled_out: Sequence[str]) -> bool:
    return key[0] in singled_out or (key[0] != ROUTE and waits.total_jobs >= FEWEST_JOBS)


def _averaged(runs: Sequence[Sample]) -> dict[_Key, _Waits]:
    """Each group's waiting, as a mean over the repeats that have the group."""
    found: dict[_Key, list[str]] = {}
    for run in runs:
        for kind, groups in run.groups.items():
            for name, text in groups.items():
                found.setdefault((kind, name), []).append(text)
    return {key: _parsed(repeats) for key, repeats in found.items()}


def _parsed(repeats: Sequence[str]) -> _Waits:
    numbers = np.mean([np.array(text.split(), float) for text in repeats], axis=0)
    jobs, held_up, (lost, squares) = np.split(numbers, [_STRETCHES, 2 * _STRETCHES])
    return _Waits(jobs, held_up, float(lost), float(squares))


def _first_names(
    before: dict[_Key, _Waits], after: dict[_Key, _Waits], singled_out: Sequence[str]
) -> dict[_Key, _Key]:
    """The first name that each group comes under. An account that has one user is that user again."""
    firsts: dict[bytes, _Key] = {}
    names = {}
    for key in sorted(before, key=lambda key: (key[0] not in (*singled_out, _EVERYONE), key[0] == ROUTE)):
        numbers = np.hstack([*before[key], *after[key]]).tobytes()
        first = firsts.setdefault(numbers, key)
        is_its_own = key[0] in (first[0], *singled_out) or (key[0], first[0]) == ("size", _EVERYONE)
        names[key] = key if is_its_own else first
    return names


def _luck(old: _Waits, new: _Waits, usual_wait: float) -> float:
    """The standard error of the change in a group's mean, in seconds."""
    # What each stretch adds to the mean.
    old_parts = old.held_up / old.total_jobs
    new_parts = new.held_up / new.total_jobs
    most = _MOST_LUCK * (old_parts + new_parts) / 2 + usual_wait * old.jobs / old.total_jobs
    by_stretch = np.linalg.norm(np.abs(new_parts - old_parts).clip(max=most))
    # However long two jobs wait, they are only two. This holds a rise in n jobs to a score of the root of n.
    by_job = np.sqrt(abs(new.squares / new.total_jobs**2 - old.squares / old.total_jobs**2))
    return float(max(by_stretch, by_job))


def _stand_out(scores: np.ndarray) -> np.ndarray:
    """Which standard scores are too high for luck, corrected for their number (Benjamini-Hochberg)."""
    from scipy.stats import false_discovery_control, norm

    return false_discovery_control(norm.sf(scores)) < (1 - CONFIDENCE) / 2
