"""Calibrate, choose a purchase, and write the plan."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchcast.experiments.advising import folder
from batchcast.experiments.advising._opening import Counter, open_study, output_path, read_inputs
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising.planning import _page, _stress, _words, decision, offers
from batchcast.experiments.advising.planning._proposal import Proposal
from batchcast.experiments.advising.planning.appraisals import Appraiser
from batchcast.experiments.advising.planning.catalogue import Catalogue, Machine
from batchcast.experiments.advising.planning.futures import Outlook
from batchcast.experiments.advising.planning.keys import PlanTable
from batchcast.experiments.calibration.site import given_scenario
from batchcast.experiments.comparing.bounds import read_table
from batchcast.experiments.comparing.rules import metric_hint
from batchcast.experiments.files.output import check_replaceable
from batchcast.experiments.runs.runner import Progress, Source, Trace
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario, Settings
from batchcast.experiments.sweeps.journal import Journal
from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_JOBS
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms.filters import some_matching

KIND = "plan"
PLAN = "plan.json"


@dataclass(frozen=True)
class PlanResult:
    """What `plan` found, and where it wrote it."""

    headline: str  # the recommended purchase
    sentences: list[str]  # what it does, and how sure that is
    options: list[dict[str, Any]]  # as in plan.json, the best first
    notes: list[str]  # on the offers that were left out
    runs: int
    reused_runs: int  # those that were finished already
    folder: Path

    @property
    def report(self) -> Path:
        """The page."""
        return self.folder / folder.REPORT


def plan(
    scenario: Source = None,
    *,
    trace: Trace = None,
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    dask: Any = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] = lambda step: None,
) -> PlanResult:
    """Say what to buy, from a scenario's `[plan]`, and write that as report.html and plan.json.

    Args:
        scenario: A TOML file, its tables as a dictionary, or a snapshot from `collect`.
        trace: A log, in place of the scenario's: a path, a DataFrame or a Workload.
        settings: Dotted keys that change the scenario, such as `plan.budget`.
        out: The folder, by default results/NAME-plan. A second call reuses the runs that it holds.
        workers: The number of local processes.
        dask: A Dask scheduler's address or a cluster, to use in their place.
        progress: Called with the replays that are done, and the number expected.
        announce: Called with the name of each step.

    Returns:
        The options, the best first, and the recommendation in words.

    Examples:
        >>> offers = {"compute": {"price": 90_000, "count": 10}}
        >>> table = {"budget": 400_000, "growth": "80%", "years": 1, "draws": 1, "offers": offers}
        >>> result = plan({"workload": {"days": 3}, "plan": table}, out="plan", workers=1)  # or pass trace=
        >>> result.options[0]["price"] <= 400_000
        True
    """
    if out is not None:
        check_replaceable(Path(out), KIND)
    given, _ = given_scenario(scenario, trace, settings)
    given = given.without("sweep", "expect")
    table = read_table(given, "plan", PlanTable)
    inputs = read_inputs(given, trace, announce)
    workload = assembly.transform(given, inputs.log(given) or assembly.read_workload(given))
    jobs = len(workload.jobs)
    _check_growth(table, given, workload)
    left_out = _offers_left_out(table, given, workload)
    outlook = Outlook(table.years, table.draws, table.growth, table.growth_of)
    expected = (
        decision.expected_runs(len(table.offers) - len(left_out), outlook, jobs) + _stress.EXPECTED_RUNS
    )
    counter = Counter(progress, expected)
    journal = Journal(output_path(given, inputs, out, KIND), KIND)

    announce("Calibrating")
    with open_study(given, inputs, journal, workers, dask, counter) as study:
        _check_study(study, table, given)
        machine = Machine(study.site.scenario, workload, study.site.states_nodes)
        catalogue = offers.without(offers.catalogue_of(table, machine, given), list(left_out))
        _check_room(catalogue, table, given)
        appraiser = Appraiser(study.trials, catalogue, outlook, table.rules(study.trials.rules))
        announce("Searching the mixes of the offers")
        if table.target is None:
            assert table.budget
            decided = decision.best_for(appraiser, table.budget, jobs)
        else:
            decided = decision.cheapest_for(appraiser, table.target, table.budget)
        announce("Checking the choice under other loads")
        cases = _stress.stress(appraiser, decided, table, jobs)
        choice, nothing = appraiser.explained([decided.choice, decided.nothing])

    proposal = Proposal(study, table, catalogue, decided, choice, nothing, cases, list(left_out.values()))
    options = proposal.as_json()
    folder.publish(study, {folder.REPORT: _page.page(proposal), PLAN: json.dumps(options, indent=2) + "\n"})
    sentences = [*_words.summary(proposal), *_words.cautions(proposal)]
    return PlanResult(
        _words.headline(proposal),
        sentences,
        options,
        proposal.left_out,
        counter.runs,
        counter.reused,
        journal.folder,
    )


def _check_growth(table: PlanTable, given: Scenario, workload: Workload) -> None:
    if table.growth_of and given.workload.loads:
        raise given.error("plan.growth_of can't go with workload.loads, since their jobs may overlap")
    rates = np.full(len(workload.jobs), table.growth)
    try:
        for entry in reversed(table.growth_of):  # the first that matches counts
            rates[some_matching(workload, entry.match, "plan.growth_of")] = entry.growth
    except InputError as error:
        raise given.error(error) from None
    factor = np.mean((1 + rates) ** table.years)
    if factor * len(workload.jobs) > MAX_JOBS:
        raise given.error(
            f"plan: the last year has {factor:,.0f} times the load, which is over {MAX_JOBS:,} jobs"
        )


def _offers_left_out(table: PlanTable, given: Scenario, workload: Workload) -> dict[str, str]:
    """Why some offers are. This comes before the calibration, so that a mistake costs no time."""
    catalogue = offers.catalogue_of(table, Machine(given, workload, is_stated=False), given)
    reasons = offers.reasons_to_leave_out(catalogue, table.budget)
    if len(reasons) == len(table.offers):
        raise given.error(f"plan: there is nothing to buy. {' '.join(reasons.values())}")
    return reasons


def _check_room(catalogue: Catalogue, table: PlanTable, given: Scenario) -> None:
    """Calibration may have found more nodes than the log suggested."""
    if not catalogue.mixes(table.budget or catalogue.ample_budget).any():
        today = catalogue.full_kw(catalogue.nothing)
        raise given.error(f"plan: there is nothing to buy, since the nodes draw {today:,.0f} kW already")


def _check_study(study: Study, table: PlanTable, given: Scenario) -> None:
    if study.obstacle:
        reason, missing = study.obstacle
        raise given.error(f"no purchase can be planned from this log. {reason} What is missing: {missing}")
    known = study.trials.baseline.halves["earlier"]
    key = "plan.maximise" if table.maximise else "plan.minimise"
    if table.goal not in known:
        raise given.error(f"{key}: there is no metric {table.goal!r}; {metric_hint(table.goal, known)}")
    if study.result.metrics[table.goal] is None:
        raise given.error(f"{key}: this log or cluster can't give {table.goal}")
