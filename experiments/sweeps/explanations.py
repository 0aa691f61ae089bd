"""Other explanations of a log's waiting than its scenario's. They are no facts, and only widen ranges.

One is that the cluster got less done than its size suggests, as through idle gaps, cleanup or nodes that are
kept apart. Making every job run longer stands for all of those. Another is that a partition's inferred share
of the cluster is really a limit, which new nodes don't raise.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from batchcast.experiments.comparing.noise import WAIT, Sample
from batchcast.experiments.comparing.ratio import WAIT_SLOPE
from batchcast.experiments.runs.fidelity import follows_log
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.dotted import with_value
from batchcast.experiments.scenarios.events import partitions_with_shares
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.sweeps.runs import Runs
from batchcast.experiments.sweeps.work import Outcome, Task
from batchcast.workloads.errors import InputError

_NEAR = 0.1  # in the logarithm of the mean wait; no other explanation is needed for less
_MOST_TRIES = 5
_STRETCHES = (0.5, 2.0)  # the least and the most
_WHOLE = 0.02  # shares that add up to the cluster within this are its pools of nodes, and no limits


@dataclass(frozen=True)
class _Explanation:
    """What is laid over the baseline and each variant alike."""

    stretch: float = 1.0
    settings: dict[str, Any] = field(default_factory=dict)  # limits on partitions

    def task(self, scenario: Scenario, runs: Runs) -> Task:
        if self.settings:
            limited = scenario.with_settings(self.settings)
            if not _has_same_limits(scenario, limited, runs):  # or else the scenario's own run serves
                scenario = limited
        if self.stretch != 1:
            speeds = [entry.model_dump() for entry in scenario.cluster.speeds]
            scenario = scenario.with_settings({"cluster.speeds": [*speeds, {"speed": 1 / self.stretch}]})
        return Task(f"{runs.inputs.key(scenario)}-0", scenario, False)


@dataclass(frozen=True)
class Explanations:
    """Those that fit one baseline's log, and the least share of its waiting that any leaves unexplained."""

    runs: Runs
    fitting: tuple[_Explanation, ...] = ()
    unexplained_share: float | None = None

    @classmethod
    def fit(cls, baseline: Scenario, runs: Runs) -> Self:
        """Find them, by a few replays. There are none for a log without recorded starts."""
        log = runs.inputs.log(baseline)
        if log is None or log.jobs["start"].isna().all():
            return cls(runs)
        what_ifs = baseline.workload.as_logged
        as_logged = baseline.with_settings({f"workload.{key}": value for key, value in what_ifs.items()})
        shares = {
            stretch: outcome.unexplained_share
            for stretch, outcome in _stretched(as_logged, runs).items()
            if outcome.unexplained_share is not None
        }
        if not shares:
            return cls(runs)
        best = min(shares, key=shares.__getitem__)
        fitting = [_Explanation(best)] if best != 1 else []
        if limits := _shares_as_limits(as_logged, runs):
            fitting.append(_Explanation(settings=limits))
        return cls(runs, tuple(fitting), shares[best])

    def tasks(self, scenario: Scenario) -> list[Task]:
        """The further replays of a scenario. Keep them: one with a Python object gets a new key each time."""
        return [explanation.task(scenario, self.runs) for explanation in self.fitting]

    def sample(self, outcome: Outcome, tasks: list[Task]) -> Sample:
        """A finished run, with the mean wait of each of its further replays."""
        waits = [self.runs.outcome(task).metrics.get(WAIT) for task in tasks]
        known = tuple(wait for wait in waits if wait is not None)
        known = known if len(known) == len(waits) else ()
        return replace(outcome.sample, unexplained_share=self.unexplained_share, waits_if_explained=known)


def _stretched(scenario: Scenario, runs: Runs) -> dict[float, Outcome]:
    """Replays with ever better factors on the run times, until the mean wait is the recorded one."""
    outcomes: dict[float, Outcome] = {}
    gaps: dict[float, float] = {}  # by how much the logarithm of the mean wait falls short
    stretch = 1.0
    while stretch not in outcomes and len(outcomes) <= _MOST_TRIES:
        task = _Explanation(stretch).task(scenario, runs)
        runs.complete([task])
        metrics = outcomes.setdefault(stretch, runs.outcome(task)).metrics
        recorded = metrics.get("recorded_wait_mean_s")
        if not recorded or follows_log(outcomes[stretch].resolved):
            break
        gaps[stretch] = math.log((recorded + 1) / ((metrics[WAIT] or 0) + 1))
        if abs(gaps[stretch]) < _NEAR:
            break
        # With more work than the cluster can do, the queue only grows.
        fullest = 1 / max(outcomes[1.0].metrics["core_utilisation"] or 0, 1 / _STRETCHES[1])
        stretch = round(min(max(_next_stretch(gaps), _STRETCHES[0]), fullest), 3)
    return outcomes


def _next_stretch(gaps: dict[float, float]) -> float:
    """By the secant through the two nearest tries, where waits rise along it."""
    nearest, *others = sorted(gaps, key=lambda stretch: abs(gaps[stretch]))
    slope = float(WAIT_SLOPE)
    if others:
        slope = max((gaps[nearest] - gaps[others[0]]) / math.log(others[0] / nearest), 1)
    return nearest * math.exp(gaps[nearest] / slope)


def _shares_as_limits(scenario: Scenario, runs: Runs) -> dict[str, Any]:
    """The settings that keep the inferred shares at their present size, unless they make up the cluster."""
    shares = scenario.cluster.partition_shares
    is_inferred = any(key.startswith("cluster.partition_shares") for key in scenario.inferred.keys)
    log = runs.inputs.log(scenario)
    if not (shares and is_inferred and log) or abs(sum(shares.values()) - 1) <= _WHOLE:
        return {}
    limited = partitions_with_shares(scenario, log, assembly.node_groups(scenario, log))
    tables = scenario.model_dump(exclude_unset=True).get("partitions", {})
    settings: dict[str, Any] = {}
    for name, partition in limited.items():
        for key in {"max_cores", "max_nodes"} & partition.stated_limits().keys():
            tables = with_value(tables, (name, key), getattr(partition, key))
            settings[f"partitions.{name}.{key}"] = getattr(partition, key)
    # A name with a dot can't be part of a dotted key.
    return {"partitions": tables} if any("." in name for name in limited) else settings


def _has_same_limits(scenario: Scenario, limited: Scenario, runs: Runs) -> bool:
    """Whether the shares keep each partition within the limits that `limited` adds, as on no more nodes.

    A share follows the nodes and the partition's widest job, so it is False if transforms may change those.
    """
    section = scenario.workload
    log = runs.inputs.log(scenario)
    reroutes = any(route.partition for route in section.route)
    if log is None or reroutes or section.fit_cores or section.fill_cores:
        return False
    try:
        groups = assembly.node_groups(scenario, log, fitted=False)
    except InputError:  # the run itself reports it
        return False
    ours, theirs = (
        {**each.partitions, **partitions_with_shares(each, log, groups)} for each in (scenario, limited)
    )
    return ours == theirs
