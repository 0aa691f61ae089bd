"""The recorded schedule, as arrays that say what ran and what waited at any moment."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.unexplained import week_length
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.table.moments import moment_seconds
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, HOUR

Scope = tuple[str, ...]  # the columns whose values put jobs in one group, such as ("user", "partition")
MACHINE: Scope = ()

INSTANT = 1e-3  # "just before" a moment
_HELD_OUT_EVERY = 3
_BRIEF_S = 2 * DAY  # in a log this short, seconds matter and any replay is quick
_MOST_OVERLAP_S = 30
_FEWEST_BURSTS = 500  # of one user; in a log with fewer hours, they are shorter


def cells(*codes: np.ndarray) -> np.ndarray:
    """A number for each combination of codes that occurs."""
    combined = np.ravel_multi_index(codes, [each.max(initial=0) + 1 for each in codes])
    return np.unique(combined, return_inverse=True)[1]


class Load:
    """The sum of what each group's jobs hold, as a step function of time."""

    def __init__(self, groups: np.ndarray, starts: np.ndarray, ends: np.ndarray, amounts: np.ndarray) -> None:
        # Each group gets a stretch of one axis. Its sum returns to zero there, so one cumsum serves all.
        self._last = float(ends.max()) + 1
        self._offsets = groups * (self._last + 2)
        places = np.concatenate([ends + self._offsets, starts + self._offsets])
        order = np.argsort(places, kind="stable")
        self.places = np.append(-np.inf, places[order])
        self.levels = np.append(0, np.concatenate([-amounts, amounts])[order].cumsum().round(6))
        self._ends = np.append(-np.inf, places[order[order < len(ends)]])

    def steps(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where in `levels` each job's group is, after all that happened at each time."""
        return np.searchsorted(self.places, np.clip(times, -1, self._last) + self._offsets[jobs], "right") - 1

    def at(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """What each job's group holds at each time."""
        return self.levels[self.steps(jobs, times)]

    def last_end(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """When a job of each job's group last ended, up to each time. Negative if none has."""
        offsets = self._offsets[jobs]
        return self._ends[np.searchsorted(self._ends, times + offsets, "right") - 1] - offsets


class Schedule:
    """The jobs that have a recorded start, in order of start, on the nodes that they are taken to have had.

    A job is named by its place in these arrays, and `rows` gives its row of the job table.
    """

    def __init__(
        self,
        workload: Workload,
        nodes: Sequence[NodeGroup],
        window: tuple[float, float],
        zero: float,
        exclusive_partitions: set[str],
    ) -> None:
        """`zero` is the time from which the scenario's events count durations."""
        self.workload = workload
        self.nodes = nodes
        self.window = window
        self._zero = zero
        self._exclusive_partitions = exclusive_partitions
        self._loads: dict[tuple[Scope, str], Load] = {}
        self._groups: dict[Scope, tuple[np.ndarray, list[tuple[str, ...]]]] = {}

        starts = workload.jobs["start"].to_numpy()
        self.rows = np.argsort(starts, kind="stable")[: np.count_nonzero(~np.isnan(starts))]
        self.table = workload.jobs.iloc[self.rows]
        self.jobs = np.arange(len(self.rows))
        self.submit = self._column("submit")
        self.eligible = self._column("eligible")
        self.start = np.maximum(self._column("start"), self.eligible)
        self.wait = self.start - self.eligible
        if "recorded_lost_s" in self.table:
            self.wait = np.maximum(self.wait - self._column("recorded_lost_s"), 0)
        self.runtime = self._column("runtime")
        self.time_limit = self._column("time_limit", DAY)
        self.measured = (self.submit >= window[0]) & (self.submit <= window[1])

        # Logs round times, and some count a job's cleanup, so a job can seem to overlap its successor.
        self.overlap = min(_MOST_OVERLAP_S, float(self.wait.mean()) / 500)
        self.end = self.start + self.runtime - np.minimum(self.overlap, self.runtime / 2)
        # A job of no length was often cancelled in the queue, so its "start" says nothing of the rules.
        self.ran = (self.runtime > 1) | (np.median(self.runtime) <= 10)

        self.capacity = sum(group.count * group.cores for group in nodes)
        self.main_group = max(nodes, key=lambda group: group.count * group.cores)
        self.node_cores = self.main_group.cores
        cores = self._column("cores")
        largest = max(group.cores for group in nodes)
        node_count = np.maximum(self._column("nodes"), np.ceil(cores / largest))
        whole = all(map(self.is_exclusive, nodes))
        self.amounts = {
            "jobs": np.ones(len(cores)),
            "cores": cores,
            "whole_nodes": node_count,
            # As limits count them: a job that shares its one node has a part of it.
            "nodes": np.where((node_count > 1) | whole, node_count, cores / largest),
            "gpus": self._column("gpus"),
            "memory": self._column("memory_requested_mib").round(),
            # The cores that nobody else can use while it runs.
            "taken": np.maximum(cores, node_count * min(group.cores for group in nodes)) if whole else cores,
        }

        self.is_brief = self.end.max() - self.start[0] <= _BRIEF_S
        self.burst_length = min(HOUR, (window[1] - window[0]) / _FEWEST_BURSTS)
        self.week_length = week_length(window)
        self.week = ((np.clip(self.submit, *window) - window[0]) // self.week_length).astype(int)
        self.held_out = self.measured & self.is_held_out(self.submit)
        self.fitted = self.measured & ~self.held_out

    def is_held_out(self, times: np.ndarray) -> np.ndarray:
        """Whether each time is in one of the weeks that no undated rule is fitted to."""
        return np.asarray((times - self.window[0]) // self.week_length % _HELD_OUT_EVERY == 1)

    def is_exclusive(self, group: NodeGroup) -> bool:
        """Whether a group's nodes take one job each, by their own key or by all of their partitions."""
        by_partitions = bool(group.partitions) and self._exclusive_partitions.issuperset(group.partitions)
        return group.exclusive or by_partitions

    def on(self, nodes: Sequence[NodeGroup]) -> "Schedule":
        """The same schedule, taken to have run on other nodes."""
        return Schedule(self.workload, nodes, self.window, self._zero, self._exclusive_partitions)

    def _column(self, name: str, missing: float = 0.0) -> np.ndarray:
        return np.nan_to_num(self.table[name].to_numpy(float, na_value=np.nan), nan=missing)

    def groups(self, scope: Scope) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Each job's group as a number, and each group's names. A job that lacks a name is in group 0."""
        if scope not in self._groups:
            codes = np.zeros(len(self.jobs), np.int64)
            named = np.ones(len(self.jobs), bool)
            for column in scope:
                values = self.table[column].cat
                codes = codes * len(values.categories) + values.codes.to_numpy(np.int64)
                named &= values.codes.to_numpy() >= 0
            _, firsts, inverse = np.unique(codes[named], return_index=True, return_inverse=True)
            numbers = np.zeros(len(self.jobs), np.int64)
            numbers[named] = inverse + 1
            examples = self.table.iloc[self.jobs[named][firsts]]
            names = list(zip(*(examples[column].astype(str) for column in scope), strict=True))
            self._groups[scope] = numbers, [(), *(names if scope else [()])]
        return self._groups[scope]

    def count_users(self, jobs: np.ndarray) -> int:
        """How many users these jobs have. In a log without users, each job counts as one."""
        users, names = self.groups(("user",))
        return len(np.unique(users[jobs] if len(names) > 1 else jobs))

    @cached_property
    def bursts(self) -> np.ndarray:
        """A number for each job. One user's jobs of one hour share it, since they tend to fare alike."""
        return cells(self.groups(("user",))[0], (self.eligible // self.burst_length).astype(int))

    def count_user_days(self, jobs: np.ndarray) -> int:
        """The days on which each user started one of these jobs, summed over the users."""
        days = (self.start[jobs] // DAY).astype(int)
        return len(np.unique(cells(self.groups(("user",))[0][jobs], days)))

    def count_bursts(self, jobs: np.ndarray) -> int:
        return len(np.unique(self.bursts[jobs]))

    def load(self, scope: Scope, measure: str) -> Load:
        """How much of a measure, such as "cores", each group has running."""
        if (scope, measure) in self._loads:
            return self._loads[scope, measure]
        load = Load(self.groups(scope)[0], self.start, self.end, self.amounts[measure] * self.ran)
        # Those that `fits` needs are kept. The others are many, large and used once.
        if scope == MACHINE or measure == "taken":
            self._loads[scope, measure] = load
        return load

    def idle(self, times: np.ndarray) -> np.ndarray:
        """The cores that no job has, at each time."""
        return self.capacity - self.load(MACHINE, "taken").at(np.zeros(len(times), int), times)

    def cores_started(self, times: np.ndarray) -> np.ndarray:
        """The cores that were given out at exactly each time."""
        first = np.searchsorted(self.start, times)
        last = np.searchsorted(self.start, times, "right")
        return self._cores_given_out[last] - self._cores_given_out[first]

    @cached_property
    def _cores_given_out(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.amounts["taken"] * self.ran))

    def fits(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each job fits what is idle at each time, going by sums and not by single nodes."""
        fits = self.idle(times) >= self.amounts["taken"][jobs]
        for scope, measure, capacity in self._other_capacities:
            needs = self.amounts[measure][jobs]
            fits &= (needs == 0) | (self.load(scope, measure).at(jobs, times) + needs <= capacity[jobs])
        return fits

    def is_within_peak(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each job fits below the log's highest use. The cores beyond that may never have been up."""
        in_use = self.load(MACHINE, "taken")
        return in_use.at(jobs, times) + self.amounts["taken"][jobs] <= in_use.levels.max()

    @cached_property
    def _other_capacities(self) -> list[tuple[Scope, str, np.ndarray]]:
        """What else bounds the running jobs: GPUs, memory and the nodes of partitions, for each job."""
        totals = {"gpus": float(sum(group.count * group.gpus for group in self.nodes))}
        if all(group.memory for group in self.nodes):
            totals["memory"] = sum(group.count * (group.memory or 0) for group in self.nodes)
        capacities = [
            (MACHINE, measure, np.full(len(self.jobs), total)) for measure, total in totals.items() if total
        ]
        if any(group.partitions for group in self.nodes):
            numbers, names = self.groups(("partition",))
            sizes = [
                sum(group.count * group.cores for group in self.nodes if set(name) & set(group.partitions))
                for name in names
            ]
            capacities.append((("partition",), "taken", np.where(sizes, sizes, self.capacity)[numbers]))
        return capacities

    @cached_property
    def delay(self) -> float:
        """The usual wait of a job that nothing stands in the way of."""
        queue = Load(np.zeros(len(self.jobs)), self.eligible, self.start, self.amounts["jobs"])
        before = self.eligible - INSTANT
        unhindered = self.ran & self.fits(self.jobs, before) & (queue.at(self.jobs, before) == 0)
        if unhindered.sum() < 5:
            return float(self.wait.min())
        return float(min(np.median(self.wait[unhindered]), np.quantile(self.wait, 0.25)))

    @cached_property
    def turnaround(self) -> float:
        """How soon the scheduler usually starts a waiting job, once another has made room for it."""
        last_end = self.load(MACHINE, "taken").last_end(self.jobs, self.start)
        made_room = (last_end > self.eligible + self.delay) & ~self.fits(self.jobs, last_end - INSTANT)
        lags = (self.start - last_end)[made_room & self.ran]
        usual = np.quantile(lags, 0.75) if len(lags) >= 5 else self.delay
        return float(max(usual, self.overlap)) + 0.5

    def clock(self, times: np.ndarray) -> np.ndarray:
        """Times as the site's clock counts them, on which a day is 24 hours even when summer time begins."""
        hours, shifts = self._clock_shifts
        return times + shifts[np.searchsorted(hours, times, "right") - 1]

    @cached_property
    def _clock_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The times at which the clock is changed, and how far ahead it then is of the window's start."""
        workload = self.workload
        if workload.origin is None:
            return np.zeros(1), np.zeros(1)
        hours = np.arange(-(workload.origin % HOUR), self.end.max() + HOUR, HOUR)
        dates = pd.to_datetime((workload.origin + hours).round(), unit="s", utc=True)
        shifts = (
            dates.tz_convert(workload.timezone).tz_localize(None) - dates.tz_localize(None)
        ).total_seconds()
        changes = np.flatnonzero(np.diff(shifts, prepend=np.inf))
        return hours[changes], shifts.to_numpy()[changes] - np.interp(self.window[0], hours, shifts)

    def moment(self, time: float) -> str:
        """A time as the scenario's events give it: a date if the log has dates, or else a duration."""
        workload = self.workload
        if workload.origin is None:
            return exact_duration(max(time - self._zero, 0))
        date = pd.Timestamp(round(workload.origin + time), unit="s", tz="UTC").tz_convert(workload.timezone)
        local = date.strftime("%Y-%m-%d %H:%M:%S")
        repeated_hour = abs(moment_seconds(workload, local, "events") - time) > 1  # when clocks go back
        return date.isoformat(" ") if repeated_hour else local.removesuffix(":00")

    def span(self, start: float, end: float) -> dict[str, str]:
        """The keys that date an event."""
        start = max(start, self._zero)
        return {"from": self.moment(start), "to": self.moment(max(end, start + 1.5))}
