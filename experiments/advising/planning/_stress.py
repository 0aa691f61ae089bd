"""Whether the choice holds if the load grows otherwise than was stated."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from batchcast.experiments.advising.planning.appraisals import Appraisal, Appraiser
from batchcast.experiments.advising.planning.catalogue import Mix
from batchcast.experiments.advising.planning.decision import Decision
from batchcast.experiments.advising.planning.futures import Future
from batchcast.experiments.advising.planning.keys import PlanTable
from batchcast.experiments.advising.planning.search import as_mixes
from batchcast.experiments.comparing.capacity import over_capacity_in_most

EXPECTED_RUNS = 30

_SHIFT = 0.35  # the share of the money that a rival moves to one lot
_JOBS_FOR_ONE_DRAW = 30_000  # a larger log has less luck, and takes longer


@dataclass(frozen=True)
class Case:
    """The choice under another load."""

    name: str
    choice: Appraisal  # up to the first year over capacity
    rivals: int = 0  # the other purchases that were replayed in that year, or else in the last
    better: Appraisal | None = None  # the best of those, if it beats the choice
    cheaper: Appraisal | None = None  # the cheapest that the choice doesn't beat, if that saves much


def stress(appraiser: Appraiser, decision: Decision, plan: PlanTable, jobs: int) -> list[Case]:
    """Replay the choice with half and double the growth, more work once waits fall, and no outages."""
    loads: dict[str, dict[str, Any]] = {}
    if max(plan.rates) > 0:
        loads |= {"Growth is half as fast": {"pace": 0.5}, "Growth is twice as fast": {"pace": 2.0}}
    if plan.rebound and decision.choice.price:
        loads[f"Users submit {plan.rebound:.0%} more once waits fall"] = {"rebound": plan.rebound}
    if appraiser.trials.scenario.events.outages:
        loads["The log's outages don't recur"] = {"has_outages": False}
    draws = plan.draws if jobs < _JOBS_FOR_ONE_DRAW else 1
    mix = decision.choice.mix
    futures = _until_over_capacity(appraiser, mix, loads, draws)
    rivals = _rivals(appraiser, decision) if plan.target is None else []
    appraiser.replay(product(rivals, [future for each in futures.values() for future in each[-draws:]]))

    cases = []
    for name, each in futures.items():
        (choice,) = appraiser.appraise([mix], each, baseline=mix)
        at_last, *others = appraiser.appraise([mix, *rivals], each[-draws:], baseline=mix)
        better = min((rival for rival in others if rival.beats(at_last)), key=lambda x: x.rank, default=None)
        cheaper = [
            rival for rival in others if rival.price <= 0.8 * choice.price and not at_last.beats(rival)
        ]
        cases.append(
            Case(name, choice, len(others), better, min(cheaper, key=lambda x: x.price, default=None))
        )
    return cases


def _until_over_capacity(
    appraiser: Appraiser, mix: Mix, loads: dict[str, dict[str, Any]], draws: int
) -> dict[str, list[Future]]:
    """Replay each load year by year. The years after one over capacity are slow, and tell nothing new."""
    futures: dict[str, list[Future]] = {name: [] for name in loads}
    going_on = list(loads)
    for year in range(1, appraiser.outlook.years + 1):
        for name in going_on:
            futures[name] += [Future(year, draw, **loads[name]) for draw in range(draws)]
        appraiser.replay(product([mix], [future for name in going_on for future in futures[name]]))
        going_on = [
            name
            for name in going_on
            if not over_capacity_in_most(appraiser.samples(mix, futures[name][-draws:]))
        ]
    return futures


def _rivals(appraiser: Appraiser, decision: Decision) -> list[Mix]:
    """Mixes that move some of the money to each lot in turn, and the best one for about half of it."""
    catalogue = appraiser.catalogue
    choice = decision.choice
    shares = catalogue.prices * choice.mix / (choice.price or 1)
    shifted = (1 - _SHIFT) * shares + _SHIFT * np.eye(len(shares))
    mixes = catalogue.fullest(shifted / shifted.sum(axis=1, keepdims=True), decision.budget)
    rivals = as_mixes(mixes[catalogue.allows(mixes, decision.budget)])
    rivals += [each.mix for each in decision.options if 0 < each.price <= 0.6 * choice.price][:1]
    return [mix for mix in dict.fromkeys(rivals) if mix != choice.mix]
