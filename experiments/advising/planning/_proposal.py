"""All that a plan has found, for its page and for plan.json."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from batchcast.experiments.advising._findings import SCENARIO
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising.planning._stress import Case
from batchcast.experiments.advising.planning.appraisals import Appraisal
from batchcast.experiments.advising.planning.catalogue import Catalogue
from batchcast.experiments.advising.planning.decision import Decision
from batchcast.experiments.advising.planning.keys import PlanTable
from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.ratio import projected_wait
from batchcast.experiments.comparing.thresholds import SHORTEST_LOG


@dataclass(frozen=True)
class Proposal:
    """A decision with its evidence."""

    study: Study
    table: PlanTable
    catalogue: Catalogue
    decision: Decision
    choice: Appraisal  # this one and the next have all that a full range takes
    nothing: Appraisal
    cases: list[Case]
    left_out: list[str]  # a sentence for each offer that is

    @property
    def goal(self) -> str:
        return self.table.goal

    @property
    def buys(self) -> bool:
        return any(self.choice.mix)

    @property
    def value_today(self) -> float | None:
        """The aim in the log's replay, or None if that is over capacity."""
        if self.study.trials.baseline.over_capacity:
            return None
        return self.study.result.metrics[self.goal]

    @property
    def horizon(self) -> list[int]:
        """The years over which purchases are set side by side: those that the choice copes with."""
        return self.choice.years_within_capacity

    def mean_value(self, option: Appraisal) -> float | None:
        """The aim over the horizon, or None if the option is over capacity within it."""
        if not self.horizon or self.horizon[-1] not in option.years_within_capacity:
            return None
        return fmean(map(option.value_in, self.horizon))

    @cached_property
    def shared_years(self) -> list[int]:
        """The years that the cluster copes with, whether or not it buys."""
        return [year for year in self.horizon if year in self.nothing.years_within_capacity]

    @cached_property
    def gain(self) -> Effect | None:
        """What the choice does to the aim in those years."""
        if not (self.buys and self.shared_years):
            return None
        effect = self.choice.against(self.nothing, self.shared_years).effect(self.goal)
        # No log records the years ahead, but the range has what today's leaves unexplained.
        return replace(effect, recorded=effect.before) if self.study.is_checked else effect

    def year_range(self, option: Appraisal, year: int) -> tuple[float, float] | None:
        """The range of a year's mean wait, if that is the aim."""
        if self.goal != WAIT or year not in option.years_within_capacity:
            return None
        _, today = self.study.trials.explained
        return projected_wait(option.years[year], today)

    def is_tied(self, option: Appraisal) -> bool:
        """Whether the evidence can't tell another option from the choice."""
        choice = self.decision.choice
        if option is choice or not any(option.mix) or choice.beats(option) or option.beats(choice):
            return False
        return self.table.target is None or option.keeps(self.table.target) == choice.keeps(self.table.target)

    @property
    def is_sound(self) -> bool:
        """Whether the replay can stand for the site."""
        study = self.study
        doubts = (study.doubt_about_waits, study.doubt_about_demand, study.doubt_about_nodes)
        return not any(doubts) and study.span >= SHORTEST_LOG

    @property
    def gain_is_clear(self) -> bool:
        """Whether the purchase does good over the whole range of its effect."""
        effect = self.choice.against(self.nothing).effect(self.goal)
        return not self.buys or not effect.is_unsure

    @property
    def is_clear(self) -> bool:
        return self.is_sound and self.gain_is_clear

    def as_json(self) -> list[dict[str, Any]]:
        """The entries of plan.json."""
        first, *others = map(self._entry, self.decision.options)
        return [first | {"clear": self.is_clear}, *others]

    def _entry(self, option: Appraisal) -> dict[str, Any]:
        bought = {lot.name: count for lot, count in zip(self.catalogue.lots, option.mix, strict=True)}
        within = option.years_within_capacity
        entry = {
            "buy": {name: bought.get(name, 0) for name in self.table.offers},
            "price": round(option.price, 6),
            "settings": self.catalogue.settings(option.mix),
            "scenario": SCENARIO,
            "metric": self.goal,
            "by_year": [round(option.value_in(year), 4) if year in within else None for year in option.years],
            "over_capacity_from": option.over_capacity_from,
            "full_kw": round(self.catalogue.full_kw(option.mix), 3),
            "keeps_limits": not option.breaches(),
            "tied": self.is_tied(option),
        }
        if self.table.target is not None:
            entry["misses_target_from"] = option.misses_from(self.table.target)
        return entry
