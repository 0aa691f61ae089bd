"""Cut an episode out of a log: a window of submissions, and the warm-up before it.

The log's clock and period stay as they are, so events, prices and the time of day keep their dates.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from batchcast.experiments.runs.runner import Replay, Trace, given_workload, prepare
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.speeds import applies
from batchcast.policies.parameters import validated
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.moments import Moment, moment_seconds
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import LOST_RUNS, Transforms
from batchcast.workloads.units import format_duration

_DRAWS = 1_000  # of which the first that holds a job is taken
_LEFT_OUT = "outside the episode's window and warm-up"


class Windows:
    """The episodes of one length that a scenario's measured window holds."""

    def __init__(self, scenario: Scenario, trace: Trace, length_s: float, warm_up_s: float) -> None:
        self._scenario = scenario
        self._trace = trace
        self._length_s = length_s
        self._warm_up_s = warm_up_s
        self._follows_seed = trace is None or scenario.workload.random
        self._workload = self._transformed(scenario.seed)
        self._starts()  # refuses a window that is too long

        # The transforms need the whole log, and mustn't be applied to a window again.
        no_joins: dict[str, Any] = {key: False for key, _ in LOST_RUNS.values()}
        no_transforms = Transforms(**no_joins)
        self._untransformed = scenario.with_settings({f"workload.{key}": off for key, off in no_transforms})

    def prepare(self, seed: int, rng: np.random.Generator, start: object = None) -> Replay:
        """The replay of the window that begins at the moment `start`, or else of a random one."""
        if self._follows_seed:
            self._workload = self._transformed(seed)
        begin = self._draw(rng) if start is None else self._given(start)
        end = begin + self._length_s
        settings: dict[str, Any] = {"seed": seed, "measure.from": begin, "measure.to": end}
        episode = self._cut(begin, end)
        if speeds := self._scenario.cluster.speeds:
            # One for jobs that only this window lacks is no mistake, unlike one for none of the log's.
            settings["cluster.speeds"] = [
                entry.model_dump()
                for number, entry in enumerate(speeds)
                if applies(entry, episode, number) or not applies(entry, self._workload, number)
            ]
        return prepare(self._untransformed, trace=episode, settings=settings)

    def _transformed(self, seed: int) -> Workload:
        scenario = self._scenario.with_settings({"seed": seed})
        return assembly.transform(scenario, given_workload(scenario, self._trace))

    def _starts(self) -> tuple[float, float]:
        """The earliest and the latest time at which a window may begin."""
        first, last = assembly.measured_window(self._scenario, self._workload)
        if self._length_s > last - first:
            raise InputError(
                f"window: {format_duration(self._length_s)} is longer than the "
                f"{format_duration(last - first)} that are measured of {self._workload.name}"
            )
        return first, last - self._length_s

    def _draw(self, rng: np.random.Generator) -> float:
        earliest, latest = self._starts()
        starts = earliest + rng.integers(int(latest - earliest) + 1, size=_DRAWS)
        starts = starts[self._rows_before(starts + self._length_s) > self._rows_before(starts)]
        if not len(starts):
            raise InputError(
                f"window: no job was submitted in any of {_DRAWS:,} random windows of "
                f"{format_duration(self._length_s)}; choose a longer one, or another measure.from and to"
            )
        return float(starts[0])

    def _given(self, start: object) -> float:
        begin = moment_seconds(self._workload, validated("start", Moment, start), "start")
        earliest, latest = self._starts()
        if not earliest <= begin <= latest:
            raise InputError(
                f"start: {start!r} puts the window outside the measured one; it may be from "
                f"{earliest:,.0f} s to {latest:,.0f} s after the first submission"
            )
        if self._rows_before(begin + self._length_s) == self._rows_before(begin):
            raise InputError(f"start: no job was submitted in the window from {start!r}")
        return begin

    def _rows_before(self, times: np.ndarray | float) -> np.ndarray:
        """How many jobs were submitted before each time. The period's very end takes in the jobs at it."""
        times = np.where(times == self._workload.period[1], np.nextafter(times, np.inf), times)
        return np.searchsorted(self._workload.jobs["submit"].to_numpy(), times)

    def _cut(self, begin: float, end: float) -> Workload:
        """Choose jobs by their submission alone, since a choice by their ends would tell of run times."""
        workload = self._workload
        first, last = self._rows_before(np.array([begin - self._warm_up_s, end]))
        jobs = workload.jobs.iloc[first:last].reset_index(drop=True)
        left_out = len(workload.jobs) - len(jobs)
        dropped = workload.dropped | {_LEFT_OUT: left_out} if left_out else workload.dropped
        return replace(workload, jobs=jobs, dropped=dropped)
