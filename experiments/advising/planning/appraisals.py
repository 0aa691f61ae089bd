"""Replay purchases in the years ahead, and get the judge's verdict on each against buying nothing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, product
from statistics import fmean
from typing import Any

import numpy as np

from batchcast.experiments.advising._trials import Trials
from batchcast.experiments.advising.planning.catalogue import Catalogue, Mix
from batchcast.experiments.advising.planning.futures import Future, Outlook
from batchcast.experiments.comparing.capacity import over_capacity_in_most
from batchcast.experiments.comparing.groups import GroupChange
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.sweeps.work import Task
from batchcast.workloads.errors import InputError

Years = dict[int, list[Sample]]  # the runs of each year, by draw


@dataclass(eq=False)
class Appraisal(Verdict):
    """The verdict on a purchase over some years. Each of its runs is the mean of one draw over those."""

    mix: Mix
    price: float
    years: Years
    baseline_years: Years | None  # only if the purchase takes away some of the baseline's nodes

    @cached_property
    def groups(self) -> list[GroupChange]:
        """How each group fares over all the years. Only taking nodes away is held to starve any."""
        if self.baseline_years is None:
            return []
        ours, theirs = (list(chain(*years.values())) for years in (self.years, self.baseline_years))
        return Verdict(self.name, ours, theirs, self.rules).groups

    @property
    def value(self) -> float:
        """The aim's mean over the years. Once a queue is over capacity, it only serves to rank."""
        return fmean(map(self.value_in, self.years))

    @property
    def worst_value(self) -> float:
        """The aim in its worst year, which is the one to hold against a target."""
        return max(map(self.value_in, self.years), key=self.as_loss)

    def value_in(self, year: int, metric: str | None = None) -> float:
        """The aim, or another metric, as the mean of a year's draws."""
        values = [run.metrics.get(metric or self.rules.goal) for run in self.years[year]]
        return fmean(math.nan if value is None else value for value in values)

    def as_loss(self, value: float) -> float:
        """A value of the aim, with the sign that makes less better."""
        return -value if self.rules.maximise else value

    @property
    def loss(self) -> float:
        return self.as_loss(self.value)

    def over_capacity(self, year: int) -> list[str]:
        """The jobs whose queue grows without bound in a year."""
        return over_capacity_in_most(self.years[year])

    @property
    def over_capacity_from(self) -> int | None:
        """The first year in which any does."""
        return next((year for year in self.years if self.over_capacity(year)), None)

    @property
    def years_within_capacity(self) -> list[int]:
        """Those before that."""
        return [year for year in self.years if year < (self.over_capacity_from or math.inf)]

    @property
    def faults(self) -> tuple[bool, int]:
        """What goes before the aim: whether it breaks a limit, and its years over capacity."""
        return bool(self.breaches()), len(self.years) - len(self.years_within_capacity)

    @property
    def rank(self) -> tuple[tuple[bool, int], float, float]:
        """The least is the best."""
        return self.faults, self.loss, self.price

    def misses_from(self, target: float) -> int | None:
        """The first year in which the aim is not kept at a target."""
        within = self.years_within_capacity
        for year in self.years:
            if year not in within or self.as_loss(self.value_in(year)) > self.as_loss(target):
                return year
        return None

    def keeps(self, target: float) -> bool:
        """Whether it keeps the limits, and the aim at a target in every year."""
        return self.misses_from(target) is None and not self.breaches()

    def against(self, other: "Appraisal", years: Iterable[int] | None = None) -> Verdict:
        """The verdict on it against another purchase, over all or some of the years."""
        years = list(years or self.years)
        ours, theirs = (_pooled({year: each.years[year] for year in years}) for each in (self, other))
        return Verdict(self.name, ours, theirs, self.rules)

    def beats(self, other: "Appraisal") -> bool:
        """Whether it has fewer faults, or gains notably more than luck would give."""
        if self.faults != other.faults:
            return self.faults < other.faults
        effect = self.against(other).effect(self.rules.goal)
        is_notable = other.loss - self.loss >= max(self.rules.notable_gain.of(other.value), math.ulp(0))
        return is_notable and effect.exceeds_luck


@dataclass
class Appraiser:
    """Replays the mixes of one catalogue. It remembers each run."""

    trials: Trials
    catalogue: Catalogue
    outlook: Outlook
    rules: AdviceTable
    _tasks: dict[tuple[Mix, Future], Task] = field(default_factory=dict)

    def appraise(
        self, mixes: Iterable[Mix], futures: Sequence[Future], baseline: Mix | None = None
    ) -> list[Appraisal]:
        """Each mix against a `baseline` or else nothing, in futures that have as many draws for each year."""
        mixes = list(dict.fromkeys(mixes))
        baseline = baseline or self.catalogue.nothing
        self.replay(product([baseline, *mixes], futures))
        their_years = self._years(baseline, futures)
        theirs = _pooled(their_years)
        appraisals = []
        for mix in mixes:
            years = self._years(mix, futures)
            ours = theirs if mix == baseline else _pooled(years)
            price = self.catalogue.price(mix)
            baseline_years = their_years if self.catalogue.takes_nodes(mix, baseline) else None
            appraisals.append(
                Appraisal(str(mix), ours, theirs, self.rules, mix, price, years, baseline_years)
            )
        return appraisals

    def replay(self, wanted: Iterable[tuple[Mix, Future]]) -> None:
        """Make the runs that are still to do, all at once. The slowest go first."""
        new = [each for each in dict.fromkeys(wanted) if each not in self._tasks]
        new.sort(key=lambda each: -each[1].year)
        tasks = [self._task(*each) for each in new]
        for (_, future), outcome in zip(new, self.trials.outcomes(tasks), strict=True):
            if outcome.error:
                raise InputError(f"plan: year {future.year} can't be replayed: {outcome.error}")
        self._tasks.update(zip(new, tasks, strict=True))

    def samples(self, mix: Mix, futures: Iterable[Future]) -> list[Sample]:
        """The runs that `replay` has made."""
        return [self.trials.runs.outcome(self._tasks[mix, future]).sample for future in futures]

    def explained(self, appraisals: Sequence[Appraisal]) -> list[Appraisal]:
        """The same, with the waits under each other explanation of the log, which a full range takes."""
        explanations, _ = self.trials.explained
        firsts = {
            (appraisal.mix, year): self._tasks[appraisal.mix, Future(year, 0)]
            for appraisal in appraisals
            for year in appraisal.years
        }
        further = {key: explanations.tasks(task.scenario) for key, task in firsts.items()}
        self.trials.outcomes(list(chain(*further.values())))

        def years_of(appraisal: Appraisal) -> Years:
            years = {}
            for year, (_, *others) in appraisal.years.items():
                outcome = self.trials.runs.outcome(firsts[appraisal.mix, year])
                years[year] = [explanations.sample(outcome, further[appraisal.mix, year]), *others]
            return years

        return [replace(appraisal, years=years_of(appraisal)) for appraisal in appraisals]

    def _task(self, mix: Mix, future: Future) -> Task:
        today = self.trials.scenario
        settings = self.catalogue.settings(mix) | self.outlook.settings(today, future)
        return self.trials.task(today.with_settings(settings))

    def _years(self, mix: Mix, futures: Sequence[Future]) -> Years:
        years = sorted({future.year for future in futures})
        return {year: self.samples(mix, [each for each in futures if each.year == year]) for year in years}


def _pooled(years: Years) -> list[Sample]:
    """For each draw, the mean of its years as one run. Years differ by design, so they are no repeats."""
    return [_mean_run(runs) for runs in zip(*years.values(), strict=True)]


def _mean_run(runs: Sequence[Sample]) -> Sample:
    last = runs[-1]
    if len(runs) == 1:
        return replace(last, groups={})
    parts = {
        name: np.mean([run.profile.parts[name] for run in runs], axis=0).tolist()
        for name in last.profile.parts
    }
    return Sample(
        _mean_metrics([run.metrics for run in runs]),
        Profile(parts, fmean(run.profile.share_outside_backlog for run in runs)),
        last.scenario,
        halves={half: _mean_metrics([run.halves[half] for run in runs]) for half in last.halves},
        unexplained_share=last.unexplained_share,
        waits_if_explained=tuple(map(fmean, zip(*(run.waits_if_explained for run in runs), strict=False))),
    )


def _mean_metrics(tables: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """A metric is unknown if any of the runs lacks it."""
    means: dict[str, float | None] = {}
    for name in tables[0]:
        values: list[Any] = [table.get(name) for table in tables]
        means[name] = fmean(values) if all(isinstance(value, int | float) for value in values) else None
    return means
