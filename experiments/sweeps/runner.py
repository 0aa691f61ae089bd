"""Run a scenario's sweep, from its plan to its folder."""

import os
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.comparing import cohorts, noise
from batchcast.experiments.comparing.bounds import read_table
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.short_logs import too_short
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs import doubts, fidelity
from batchcast.experiments.runs.result import Result
from batchcast.experiments.runs.runner import Progress
from batchcast.experiments.runs.sweep_result import Advice, SweepResult
from batchcast.experiments.scenarios.assembly import default_joins
from batchcast.experiments.scenarios.named import sees_the_future
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.experiments.sweeps import _folder, _table
from batchcast.experiments.sweeps._advice import advise
from batchcast.experiments.sweeps._plan import Plan, plan
from batchcast.experiments.sweeps.explanations import Explanations
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.work import Outcome, Task
from batchcast.experiments.sweeps.workers import open_workers

# Up to this many variants all keep a result folder. Past it, only the baseline and the best do.
MAX_WHOLE_RESULTS = 20

_AS_LOGGED = {"workload.jitter": 0, "workload.resample": False}
_AS_RECORDED = _AS_LOGGED | {"scheduler": {"policy": "recorded"}, "sweep.repeats": 1}


def sweep(
    scenario: str | os.PathLike[str] | Settings | Scenario,
    *,
    out: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    workers: int | None = None,
    dask: Any = None,
    progress: Progress | None = None,
) -> SweepResult:
    """Run a scenario's variants, compare each with the baseline, and write the table and the report.

    Args:
        scenario: A TOML file, or its tables as a dictionary. It needs `[sweep]` or `[advice]`.
        out: The folder, by default results/NAME-sweep. The runs that it holds already are not made again.
        settings: Dotted keys, which change the scenario before the variants do.
        workers: The number of local processes, by default one a core.
        dask: A Dask scheduler's address or a cluster, to use in their place.
        progress: Called with the runs that are done, and their total.

    Returns:
        The table of runs, and the advice if the scenario has `[advice]`.

    Examples:
        >>> variants = {"timeout": {"power.policy": "timeout"}}
        >>> result = sweep({"workload": {"days": 1}, "sweep": {"variants": variants}}, out="day", workers=1)
        >>> float(result.means().at["timeout", "energy_kwh_diff"]) < 0
        True
    """
    scenario = load_scenario(scenario, settings)
    given_out = None if out is None else Path(out)
    if given_out:
        check_replaceable(given_out, "sweep")
    rules = read_table(scenario, "advice", AdviceTable) if "advice" in scenario.model_fields_set else None
    with_timeouts = rules is not None and rules.saves_energy
    planned = plan(scenario, with_timeouts)
    if joins := _shared_joins(planned):
        scenario = scenario.with_settings(joins)
        planned = plan(scenario, with_timeouts)
    inputs = Inputs()
    with open_workers(inputs, workers, dask, at_most=len(planned.variants) * planned.repeats) as pool:
        for variant in planned.variants:
            inputs.add(variant.scenario)
        log = inputs.log(planned.baseline.scenario)
        name = scenario.file.stem if scenario.file else "scenario"
        journal = Journal(_folder.choose(given_out, name, log.inputs if log else {}).resolve())
        runs = Runs(inputs, journal, pool)

        # Jitter and resampling blur the comparison with the log, so that takes a replay without them.
        plain = None
        if log is not None and log.jobs["start"].notna().any():
            as_logged = planned.baseline.scenario.with_settings(_AS_LOGGED)
            plain = Task(f"{inputs.key(as_logged)}-0", as_logged, whole=True)
        follows_log = bool(planned.recorded_if_far and plain and _is_far(plain, runs))
        if follows_log:
            planned = plan(scenario.with_settings(_AS_RECORDED), with_timeouts)
        result = _Sweep(scenario, planned, rules, runs, plain).run(progress or (lambda done, total: None))
    return _folder.publish(replace(result, follows_log=follows_log), journal)


def _shared_joins(planned: Plan) -> Settings:
    """If only some variants would join the log's runs, the settings that give them all the same jobs."""
    joins = [default_joins(variant.scenario) for variant in planned.variants]
    keys = {key for each in joins for key in each}
    return {f"workload.{key}": True for key in sorted(keys) if not all(key in each for each in joins)}


def _is_far(plain: Task, runs: Runs) -> bool:
    runs.complete([plain])
    if not runs.journal.has(plain.key, whole=True):
        return False
    result = Result.load(runs.journal.result_folder(plain.key))
    return result.replay is not None and fidelity.is_far(result.replay, result.metrics)


class _Sweep:
    """Turns a plan into tasks, and their outcomes into a result."""

    def __init__(
        self, scenario: Scenario, planned: Plan, rules: AdviceTable | None, runs: Runs, plain: Task | None
    ) -> None:
        self.scenario = scenario
        self.plan = planned
        self.rules = rules
        self.runs = runs
        self.plain = plain
        self.baseline = planned.baseline.name
        self.oracles = {variant.name for variant in planned.variants if sees_the_future(variant.scenario)}
        self.explanations = Explanations(runs)
        self.further: dict[str, list[Task]] = {}  # each variant's replays under those
        self.tasks: dict[tuple[str, int], Task] = {}  # by variant and repeat
        for variant in planned.variants:
            key = runs.inputs.key(variant.scenario)
            keeps_result = len(planned.variants) <= MAX_WHOLE_RESULTS or variant is planned.baseline
            for repeat in range(planned.repeats):
                seeded = variant.scenario.model_copy(
                    update={"seed": (variant.scenario.seed + repeat) % 2**32}
                )
                whole = keeps_result and repeat == 0
                self.tasks[variant.name, repeat] = Task(f"{key}-{repeat}", seeded, whole)

    def run(self, progress: Progress) -> SweepResult:
        was_finished = set(self.runs.journal.outcomes)
        # It comes first, since the fit would make the same run without keeping its result.
        self.runs.complete([self.plain] if self.plain else [])
        self.explanations = Explanations.fit(self.plan.baseline.scenario, self.runs)
        self.further = {each.name: self.explanations.tasks(each.scenario) for each in self.plan.variants}
        tasks = [*self.tasks.values(), *chain(*self.further.values())]
        keys = {task.key for task in tasks}
        new = self.runs.lacking(tasks)
        reused = len(keys & was_finished - {task.key for task in new})
        first = self.tasks[self.baseline, 0].key
        if first not in {task.key for task in new}:
            self._check_rules()
        done = count(len(keys) - len(new))
        progress(next(done), len(keys))

        def on_outcome(outcome: Outcome) -> None:
            if outcome.key == first:
                self._check_rules()  # so that a typo stops the sweep early
            progress(next(done), len(keys))

        self.runs.complete(new, on_outcome)
        return self._result([f"{reused:,} of {len(keys):,} runs were finished already."] if reused else [])

    def _check_rules(self) -> None:
        outcome = self.runs.outcome(self.tasks[self.baseline, 0])
        if self.rules and outcome.error is None:
            self.rules.check_metrics(self.scenario, outcome.halves)

    def _result(self, notes: list[str]) -> SweepResult:
        index = pd.MultiIndex.from_tuples(list(self.tasks), names=["variant", "repeat"])
        outcomes = {run: self.runs.outcome(task) for run, task in self.tasks.items()}
        rows = [variant.labels for variant in self.plan.variants for _ in range(self.plan.repeats)]
        labels = pd.DataFrame(rows, index, dtype="str").drop(columns="seed", errors="ignore")
        about = labels.assign(error=pd.array([outcome.error for outcome in outcomes.values()], dtype="str"))
        about.insert(0, "seed", [task.scenario.seed for task in self.tasks.values()])
        metrics = _table.metric_table((outcome.metrics for outcome in outcomes.values()), index)
        samples: _table.Samples = {variant.name: {} for variant in self.plan.variants}
        for (variant, repeat), outcome in outcomes.items():
            if outcome.profile:
                samples[variant][repeat] = self.explanations.sample(outcome, self.further[variant])
        selections = {name: outcomes[name, 0].selections for name in samples}
        self._add_cohorts(samples, selections)

        # Only a variant whose runs all finished can be the best.
        sound = about["error"].isna().groupby(level="variant", sort=False).transform("all")
        advice = self._advice(samples) if self.rules and sound[self.baseline].all() else None
        if self.rules and not advice:
            notes.append("There is no advice, because a run of the baseline failed.")
        are_alike = all(noise.are_alike(list(runs.values())) for runs in samples.values())
        if self.plan.repeats > 1 and sound.any() and are_alike:
            notes.append("The repeats are all alike, so they add nothing; set workload.jitter or resample.")
        best = (advice and advice.variant) or _least_energy(metrics[sound], self.oracles)
        self._keep_results(best)
        journal = self.runs.journal
        first_keys = {variant.name: self.tasks[variant.name, 0].key for variant in self.plan.variants}
        has_plain = self.plain and journal.has(self.plain.key, whole=True)
        return SweepResult(
            runs=_table.runs_table(about, metrics, self.baseline, samples),
            groups=_table.groups_table(self.baseline, samples, selections),
            baseline=self.baseline,
            keys=list(labels),
            metrics=list(metrics),
            best=best,
            advice=advice,
            scenario=self.scenario.model_dump(exclude_unset=True),
            scenario_file=str(self.scenario.file) if self.scenario.file else None,
            notes=notes,
            results={
                name: journal.result_folder(key)
                for name, key in first_keys.items()
                if journal.has(key, whole=True)
            },
            plain_replay=journal.result_folder(self.plain.key) if self.plain and has_plain else None,
            oracles=sorted(self.oracles),
            plain_timeouts=self.plan.plain_timeouts,
            folder=journal.folder,
        )

    def _add_cohorts(
        self, samples: _table.Samples, selections: dict[str, dict[str, cohorts.Selection]]
    ) -> None:
        """Set the jobs that variants single out against the baseline. Only first repeats keep jobs."""
        if 0 not in samples[self.baseline] or not any(selections.values()):
            return
        baseline = Result.load(self.runs.journal.result_folder(self.tasks[self.baseline, 0].key))
        for name, runs in samples.items():
            if selections[name]:
                runs[0] = replace(runs[0], cohorts=cohorts.pair(selections[name], baseline))

    def _advice(self, samples: _table.Samples) -> Advice:
        assert self.rules
        self._check_rules()
        baseline = Result.load(self.runs.journal.result_folder(self.tasks[self.baseline, 0].key))
        # No site can run an oracle, so none is advised.
        candidates = {
            name: list(runs.values())
            for name, runs in samples.items()
            if len(runs) == self.plan.repeats and (name == self.baseline or name not in self.oracles)
        }
        verdicts = [
            Verdict(name, runs, candidates[self.baseline], self.rules) for name, runs in candidates.items()
        ]
        is_far = bool(self.plain and _is_far(self.plain, self.runs))
        return advise(
            verdicts, self.plan.plain_timeouts, doubts.excerpt(baseline), too_short(baseline), is_far
        )

    def _keep_results(self, best: str | None) -> None:
        """Make the runs that the page draws: the best, if it kept only metrics, and the plain replay."""
        needed = [replace(self.tasks[best, 0], whole=True)] if best else []
        self.runs.complete([*needed, self.plain] if self.plain else needed)


def _least_energy(metrics: pd.DataFrame, oracles: set[str]) -> str | None:
    if metrics.empty:
        return None
    energy = metrics["energy_kwh"].groupby(level="variant", sort=False).mean()
    return min((name for name in energy.index if name not in oracles), key=energy.__getitem__, default=None)
