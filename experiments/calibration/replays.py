"""Replay trial scenarios, and score them against the recorded waits."""

from collections.abc import Callable, Sequence

import numpy as np

from batchcast.experiments.calibration._schedule import Schedule, cells
from batchcast.experiments.comparing.unexplained import misplaced_share
from batchcast.experiments.runs.fidelity import size_classes
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.assembly import Selector
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.sweeps.workers import Workers
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.table.workload import Workload

# The log's runs are joined already, as far as they are to be. Every trial must have the same rows.
_AS_GIVEN = {"join_preempted": False, "join_node_failed": False}


def replayed_jobs(
    workload: Workload, tables: Tables, selector: Selector | None = None
) -> dict[str, np.ndarray]:
    """Columns such as "start" and "wait", by row of the job table. They are NaN for a rejected job."""
    tables = tables | {"workload": tables.get("workload", {}) | _AS_GIVEN}
    replay = prepare(tables, trace=workload, workers=1, causes=False, selector=selector)
    replay.simulate()
    return replay.tables.job_columns


def _try_replay(shared: tuple[Workload, Selector], tables: Tables) -> np.ndarray | str:
    workload, selector = shared
    try:
        return replayed_jobs(workload, tables, selector)["wait"]
    except (InputError, RunError) as error:
        return str(error)


class _Replays:
    """Runs trials on the workers, each distinct one once."""

    def __init__(self, schedule: Schedule, pool: Workers, on_replay: Callable[[int], None]) -> None:
        self._schedule = schedule
        self._pool = pool
        self._on_replay = on_replay
        self._waits: dict[str, np.ndarray] = {}
        self._under_way: dict[int, str] = {}  # by ticket
        self._charged: set[str] = set()
        self.errors: list[str] = []
        self.spent = 0  # in plain replays

    def waits(self, trials: Sequence[Tables]) -> list[np.ndarray]:
        """For each trial, the wait of each job of the schedule: NaN if it is rejected or the replay fails."""
        keys = self.start(trials)
        while not all(key in self._waits for key in keys):
            for ticket, answer in self._pool.answers():
                self._store(self._under_way.pop(ticket), answer)
        self._on_replay(self.spent)
        return [self._waits[key] for key in keys]

    def start(self, trials: Sequence[Tables]) -> list[str]:
        """Queue the trials that are new, and return the keys of all.

        Each counts as spent from now on, even if it is withdrawn. Or the answer would depend on the workers.
        """
        keys = [repr(tables) for tables in trials]
        known = {*self._waits, *self._under_way.values()}
        new = {key: tables for key, tables in zip(keys, trials, strict=True) if key not in known}
        self.spent += sum(self._cost(tables) for key, tables in new.items() if key not in self._charged)
        self._charged.update(new)
        self._under_way.update(zip(self._pool.submit(_try_replay, list(new.values())), new, strict=True))
        return keys

    def withdraw(self) -> None:
        """Give up the trials that are still queued."""
        for ticket in self._pool.withdraw():
            del self._under_way[ticket]

    def _store(self, key: str, answer: np.ndarray | str | BaseException) -> None:
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, str):
            self.errors.append(answer)
            self._waits[key] = np.full(len(self._schedule.jobs), np.nan, np.float32)
        else:
            self._waits[key] = answer[self._schedule.rows].astype(np.float32)

    def _cost(self, tables: Tables) -> int:
        """Roughly how many plain replays a trial takes. A clock would make the answer vary."""
        scheduler = tables.get("scheduler", {})
        if self._schedule.is_brief:
            return 1
        if scheduler.get("policy") == "slurm" and scheduler.get("backfill", True):
            return 10
        return 3 if "conservative" in (scheduler.get("policy"), scheduler.get("backfill")) else 1


class _Distance:
    """How far replayed waits are from the recorded ones, over some of the jobs. 0 is exact, and 1 is no wait.

    The mean wait alone can be matched for the wrong reason, so the distance also asks who waited. It is the
    mean of four errors: job by job, by user and week, by kind of job, and by week.
    """

    def __init__(self, schedule: Schedule, among: np.ndarray) -> None:
        self._jobs = np.flatnonzero(among)
        self._recorded = schedule.wait[self._jobs]
        self._weeks = schedule.week[self._jobs]
        self._jobs_by_week = np.maximum(np.bincount(self._weeks), 1)
        self._user_weeks = cells(schedule.groups(("user",))[0][self._jobs], self._weeks)
        sizes = size_classes(schedule.amounts["cores"][self._jobs])
        lengths = np.searchsorted(np.quantile(schedule.time_limit, [0.25, 0.5, 0.75]), schedule.time_limit)
        self._kinds = cells(sizes, lengths[self._jobs], self._weeks // 6)

    def __call__(self, waits: np.ndarray) -> float:
        by_user = _relative_error(*self._sums(self._user_weeks, waits))
        by_kind = _relative_error(*self._sums(self._kinds, waits))
        return (self.by_job(waits) + by_user + by_kind + self.by_week(waits)) / 4

    def by_job(self, waits: np.ndarray) -> float:
        """Of square roots, so that a few very long waits don't decide it."""
        return _relative_error(np.sqrt(self._replayed(waits)), np.sqrt(self._recorded))

    def by_week(self, waits: np.ndarray) -> float:
        """The mean absolute error of the weeks' mean waits, over their mean."""
        replayed, recorded = self._sums(self._weeks, waits)
        return _relative_error(replayed / self._jobs_by_week, recorded / self._jobs_by_week)

    def as_before(self, schedule: Schedule) -> float:
        """The same for the guess that each week's mean wait is that of the two recorded weeks before it."""
        weeks = schedule.week[schedule.measured]
        sums = [np.bincount(weeks, values) for values in (schedule.wait[schedule.measured], None)]
        waited, jobs = (np.convolve(each, [0, 1, 1]) for each in sums)
        return self.by_week((waited / np.maximum(jobs, 1))[np.minimum(schedule.week, len(jobs) - 1)])

    def unexplained(self, waits: np.ndarray) -> float:
        """The share of the waiting that the log and the replay don't give to the same user and week."""
        return misplaced_share(self._user_weeks, self._recorded, self._replayed(waits))

    def _replayed(self, waits: np.ndarray) -> np.ndarray:
        return np.nan_to_num(waits[self._jobs].astype(float))

    def _sums(self, groups: np.ndarray, waits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(groups, self._replayed(waits)), np.bincount(groups, self._recorded)


def _relative_error(replayed: np.ndarray, recorded: np.ndarray) -> float:
    return float(np.abs(replayed - recorded).sum() / max(recorded.sum(), 1))


def _local_distance(recorded: np.ndarray, replayed: np.ndarray) -> float:
    """The seconds by which a few jobs' waits are off: in their sum, in their distribution and job by job.

    The last counts least, since chance decides which of many like jobs goes first.
    """
    replayed = np.nan_to_num(replayed)
    errors = replayed - recorded
    distribution = np.abs(np.sort(replayed) - np.sort(recorded)).sum()
    return float(0.4 * abs(errors.sum()) + 0.4 * distribution + 0.2 * np.abs(errors).sum())
