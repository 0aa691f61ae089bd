"""Try changes on a scenario, and judge each against it. The runs, limits and intervals are a sweep's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.groups import GroupChange
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.sweeps import table
from batchcast.experiments.sweeps.goal import HALVES, AdviceTable, Evidence
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.work import Outcome, Task
from batchcast.workloads.errors import InputError

WAIT = "wait_mean_s"

_RISKY_RISE = 0.25
_BEFORE = "before"
_AFTER = "after"
# Shorter waits move work from the later half to the earlier, so it is judged over the whole log alone.
_ONLY_IN_ALL = "work_core_h"


@dataclass(frozen=True)
class Change:
    """Something to try."""

    label: str
    settings: dict[str, Any]  # dotted keys, with values that JSON and TOML can hold
    size: float = 0.0  # its place on the axis of a plot, such as a number of nodes


@dataclass(eq=False)
class Trial:
    """A change's run beside the baseline's."""

    change: Change
    outcome: Outcome
    baseline: Outcome
    rules: AdviceTable

    def before(self, metric: str) -> float:
        return self.baseline.metrics.get(metric) or 0.0

    def after(self, metric: str) -> float:
        return self.outcome.metrics.get(metric) or 0.0

    def rise(self, metric: str) -> float:
        """How much higher a metric is than in the baseline."""
        return self.after(metric) - self.before(metric)

    def cut(self, metric: str) -> float:
        """The share of the baseline's metric that the change takes off."""
        return -self.rise(metric) / self.before(metric) if self.before(metric) else 0.0

    def cuts_by_half(self, metric: str) -> list[float]:
        """That share in the earlier and the later half of the log."""
        means = [self._evidence.means[half][metric].fillna(0) for half in HALVES]
        return [1 - mean[_AFTER] / mean[_BEFORE] if mean[_BEFORE] else 0.0 for mean in means]

    def interval(self, metric: str = WAIT) -> noise.Interval | None:
        """The 95% interval of a wait's rise."""
        return self._evidence.interval(metric, _AFTER, _BEFORE)

    def is_clear(self, metric: str = WAIT) -> bool:
        """Whether the change in a wait stands out from luck."""
        return noise.is_clear(self.interval(metric))

    @property
    def groups(self) -> list[GroupChange]:
        """How each group of users or jobs fares, with the worst rise first."""
        return self._evidence.group_changes(_AFTER)

    @cached_property
    def broken(self) -> dict[str, tuple[float, float]]:
        """The value and the bound of each limit that it breaks, over the whole log or in either half."""
        broken: dict[str, tuple[float, float]] = {}
        for half in HALVES:
            broken |= self._evidence.broken(_AFTER, half)
        broken.pop(_ONLY_IN_ALL, None)
        in_all = self._evidence.broken(_AFTER, "whole")
        # A sweep takes an unclear rise for none. One this large is too risky to advise all the same.
        limit = self._evidence.limits.get(WAIT)
        if limit and self.cut(WAIT) < -_RISKY_RISE:
            _, most = limit.around(self.before(WAIT))
            in_all |= {WAIT: (self.after(WAIT), most)} if self.after(WAIT) > most else {}
        return in_all | {metric: pair for metric, pair in broken.items() if metric not in in_all}

    @cached_property
    def _evidence(self) -> Evidence:
        outcomes = {_BEFORE: self.baseline, _AFTER: self.outcome}
        index = pd.MultiIndex.from_product([outcomes, [0]], names=["variant", "repeat"])
        parts = {"whole": table.metric_table((each.metrics for each in outcomes.values()), index)}
        for half in HALVES:
            parts[half] = table.metric_table((each.halves[half] for each in outcomes.values()), index)
        samples = {name: {0: outcome.sample} for name, outcome in outcomes.items()}
        return Evidence(self.rules, parts, _BEFORE, samples)


@dataclass
class Trials:
    """Tries changes on one scenario."""

    scenario: Scenario
    file: str  # the scenario's name in the output folder
    runs: Runs
    rules: AdviceTable
    on_run: Callable[[bool], None]  # told after each run whether it was finished already
    failures: list[str] = field(default_factory=list)

    @cached_property
    def baseline(self) -> Outcome:
        """The run of the scenario as it stands. It keeps its result folder."""
        (outcome,) = self._outcomes([self._task(self.scenario, whole=True)])
        if outcome.error:
            raise InputError(outcome.error)
        return outcome

    def run(self, changes: Iterable[Change]) -> list[Trial]:
        """A trial of each change, in order. One that can't run is left out, and noted in `failures`."""
        tasks = []
        for change in changes:
            try:
                tasks.append((change, self._task(self.scenario.with_settings(change.settings))))
            except InputError as error:
                self._fail(change, error)
        outcomes = self._outcomes([task for _, task in tasks])
        trials = []
        for (change, _), outcome in zip(tasks, outcomes, strict=True):
            if outcome.error:
                self._fail(change, outcome.error)
            else:
                trials.append(Trial(change, outcome, self.baseline, self.rules))
        return trials

    def climb(
        self, ladders: Sequence[Sequence[Change]], goes_on: Callable[[Trial], bool]
    ) -> list[list[Trial]]:
        """Try each ladder's changes in turn while `goes_on` holds, since overload is slow to replay."""
        climbed: list[list[Trial]] = [[] for _ in ladders]
        for step in range(max(map(len, ladders), default=0)):
            next_steps = [
                (ladder[step], done)
                for ladder, done in zip(ladders, climbed, strict=True)
                if step < len(ladder) and len(done) == step and (not done or goes_on(done[-1]))
            ]
            for trial in self.run(change for change, _ in next_steps):
                next(done for change, done in next_steps if change is trial.change).append(trial)
        return climbed

    def _task(self, scenario: Scenario, whole: bool = False) -> Task:
        self.runs.inputs.add(scenario)
        # What [advice] says changes the judgement of a run, but not the run.
        scenario = scenario.with_settings({"advice": {}})
        return Task(f"{self.runs.inputs.key(scenario)}-0", scenario, whole)

    def _outcomes(self, tasks: list[Task]) -> list[Outcome]:
        new = self.runs.lacking(tasks)
        for _ in range(len(tasks) - len(new)):
            self.on_run(True)
        for _ in self.runs.perform(new):
            self.on_run(False)
        return [self.runs.outcome(task) for task in tasks]

    def _fail(self, change: Change, cause: object) -> None:
        self.failures.append(f'"{change.label}" could not be tried: {cause}')
