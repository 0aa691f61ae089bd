"""Try changes on a scenario, and get the judge's verdict on each. The runs are a sweep's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from batchcast.experiments.comparing import cohorts
from batchcast.experiments.comparing.capacity import over_capacity_in_most
from batchcast.experiments.comparing.noise import WAIT, Sample
from batchcast.experiments.comparing.rules import AdviceTable, MetricLimit
from batchcast.experiments.comparing.thresholds import HOPELESS_RISE
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.runs.result import Result
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES, Scenario
from batchcast.experiments.sweeps.explanations import Explanations
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.work import Outcome, Task
from batchcast.workloads.errors import InputError


@dataclass(frozen=True)
class Change:
    """Something to try."""

    label: str
    settings: dict[str, Any]  # dotted keys, with values that JSON and TOML can hold
    size: float = 0.0  # its place on the axis of a plot, such as a number of nodes


@dataclass(eq=False)
class Trial(Verdict):
    """The verdict on a change."""

    change: Change

    @property
    def over_capacity(self) -> list[str]:
        """The jobs whose queue grows without bound. The mean wait then only tells how long the log is."""
        return over_capacity_in_most(self.runs)


GoesOn = Callable[[Trial], bool]  # whether a ladder's next step is worth a replay


def _is_bearable(trial: Trial) -> bool:
    return not trial.over_capacity or trial.wait_rises_at_most(HOPELESS_RISE)


@dataclass
class Trials:
    """Tries changes on one scenario."""

    scenario: Scenario
    file: str  # the scenario's name in the output folder
    runs: Runs
    rules: AdviceTable
    on_run: Callable[[bool], None]  # told after each run whether it was finished already
    failures: list[str] = field(default_factory=list)
    _asked: set[str] = field(default_factory=set)  # the keys of the runs that `on_run` was told of
    _replays: dict[str, Task] = field(default_factory=dict)  # by the settings of a change
    _further: dict[str, list[Task]] = field(default_factory=dict)  # by the key of its own replay

    @cached_property
    def baseline(self) -> Outcome:
        """The run of the scenario as it stands. It keeps its result folder."""
        (outcome,) = self.outcomes([self.task(self.scenario, whole=True)])
        if outcome.error:
            raise InputError(outcome.error)
        return outcome

    @cached_property
    def result(self) -> Result:
        """The baseline's tables."""
        return Result.load(self.runs.journal.result_folder(self.baseline.key))

    @cached_property
    def explained(self) -> tuple[Explanations, Sample]:
        """The other explanations of the log's waiting, and the baseline with its waits under those."""
        baseline = self.baseline  # before the fit, which would make the same run without keeping its result
        scenario = self.task(self.scenario).scenario
        explanations = Explanations.fit(scenario, self.runs)
        further = explanations.tasks(scenario)
        self.runs.complete(further)
        return explanations, explanations.sample(baseline, further)

    def run(
        self, changes: Iterable[Change], goal: str = WAIT, limits: Mapping[str, MetricLimit] | None = None
    ) -> list[Trial]:
        """A trial of each change, in order, for less of `goal`. One that can't run goes in `failures`.

        `limits` hold where the scenario states none on those metrics.
        """
        explanations, today = self.explained
        started = []
        for change in changes:
            try:
                started.append((change, self._start_replay(change)))
            except InputError as error:
                self._fail(change, error)
        replays = [(change, [task, *self._start_further(change, task)]) for change, task in started]
        rules = self.rules.minimising(goal, limits)
        trials = []
        for change, tasks in replays:
            outcome, *_ = self.outcomes(tasks)
            if outcome.error:
                self._fail(change, outcome.error)
            else:
                sample = explanations.sample(outcome, tasks[1:])
                if outcome.selections:
                    sample = replace(sample, cohorts=cohorts.pair(outcome.selections, self.result))
                trials.append(Trial(change.label, [sample], [today], rules, change))
        return trials

    def climb(self, ladders: Sequence[Sequence[Change]], goes_on: GoesOn) -> list[list[Trial]]:
        """Try each ladder's changes in turn while `goes_on` holds, since overload is slow to replay."""
        return [self.run(steps) for steps in self.start_climbing(ladders, goes_on)]

    def start_climbing(self, ladders: Sequence[Sequence[Change]], goes_on: GoesOn) -> list[list[Change]]:
        """The changes that `climb` gets to. The further replays for their ranges are left under way.

        So `goes_on` must go by a change's own replay, and not by its range.
        """
        reached: list[list[Change]] = [[] for _ in ladders]
        climbing = list(zip(ladders, reached, strict=True))
        while climbing := [(ladder, steps) for ladder, steps in climbing if len(steps) < len(ladder)]:
            started = []
            for ladder, steps in climbing:
                steps.append(ladder[len(steps)])
                with suppress(InputError):  # the ladder ends here, and `run` says why
                    started.append((ladder, steps, self._start_replay(steps[-1])))
            for _, steps, task in started:
                self._start_further(steps[-1], task)
            climbing = [
                (ladder, steps) for ladder, steps, task in started if self._passes(steps[-1], task, goes_on)
            ]
        return reached

    def _passes(self, change: Change, task: Task, goes_on: GoesOn) -> bool:
        (outcome,) = self.outcomes([task])
        if outcome.error:
            return False
        rules = self.rules.minimising(WAIT)
        return goes_on(Trial(change.label, [outcome.sample], [self.baseline.sample], rules, change))

    def _start_replay(self, change: Change) -> Task:
        """Its task is kept, as a Python object gets a new key each time. So are the further ones."""
        settings = repr(change.settings)
        if settings not in self._replays:
            self._replays[settings] = self.task(self.scenario.with_settings(change.settings))
        self._start([self._replays[settings]])
        return self._replays[settings]

    def _start_further(self, change: Change, task: Task) -> list[Task]:
        """Wait for a change's own replay, and start those for its range.

        One that swamps the cluster is shown without a range, and its replays would be the slowest of all.
        """
        if not self._passes(change, task, _is_bearable):
            return []
        if task.key not in self._further:
            explanations, _ = self.explained
            self._further[task.key] = explanations.tasks(task.scenario)
        self._start(self._further[task.key])
        return self._further[task.key]

    def task(self, scenario: Scenario, whole: bool = False) -> Task:
        """The run of a scenario."""
        self.runs.inputs.add(scenario)
        scenario = scenario.without(*COMMAND_TABLES)  # they change the judgement of a run, but not the run
        return Task(f"{self.runs.inputs.key(scenario)}-0", scenario, whole)

    def outcomes(self, tasks: list[Task]) -> list[Outcome]:
        """Those of these runs, in order. The ones that aren't finished yet are made now."""
        self._start(tasks)
        self.runs.complete(tasks)
        return [self.runs.outcome(task) for task in tasks]

    def _start(self, tasks: list[Task]) -> None:
        new = self.runs.lacking(tasks)
        keys = {task.key for task in tasks}
        for _ in keys - self._asked - {task.key for task in new}:
            self.on_run(True)
        self._asked |= keys
        self.runs.start(new, lambda outcome: self.on_run(False))

    def _fail(self, change: Change, cause: object) -> None:
        self.failures.append(f'"{change.label}" could not be tried: {cause}')
