"""Make the parts of a run from a scenario: its workload, nodes and window."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from batchcast.experiments.scenarios.events import _covered
from batchcast.experiments.scenarios.inferred import infers_nodes
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import PRESETS
from batchcast.experiments.scenarios.watts import PowerEvidence
from batchcast.policies.parameters import explain
from batchcast.sim.spec import NodeGroup, NodeTraits
from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_SPAN_S
from batchcast.workloads.readers import read
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.records.machine import MEMORY_NOTE
from batchcast.workloads.synthetic import generate
from batchcast.workloads.table.moments import moment_seconds
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms

# The transforms up to `chains`, each with the value that turns it off.
_NO_SELECTION: dict[str, Any] = {
    "join_preempted": False,
    "join_node_failed": False,
    "since": None,
    "until": None,
    "keep": {},
    "drop": {},
    "chains": None,
}


def read_workload(scenario: Scenario) -> Workload:
    """The scenario's log or synthetic workload, before any transform."""
    section = scenario.workload
    if not section.trace:
        return generate(
            days=section.days, jobs=section.jobs, seed=scenario.seed, profile=section.profile or "mixed"
        )
    given = section.model_fields_set & ReadOptions.model_fields.keys()
    return read(section.trace, **{name: getattr(section, name) for name in given})


def default_joins(scenario: Scenario) -> dict[str, bool]:
    """The keys under [workload] that the scenario turns on, because it loses runs as the log did.

    The log's lost work would otherwise come on top of the replay's.
    """
    by_qos = any(qos.preempt for qos in scenario.qos.values())
    by_tier = any(partition.preempt_mode != "off" for partition in scenario.partitions.values())
    follows_log = str(scenario.scheduler.policy).lower() == "recorded"  # which preempts nothing
    events = scenario.events
    needed = {
        "join_preempted": (by_qos or by_tier) and not follows_log,
        "join_node_failed": events.failures.mtbf or any(outage.kill for outage in events.outages),
    }
    return {key: True for key in needed if needed[key] and getattr(scenario.workload, key) is None}


class Selector:
    """Applies the transforms up to `chains`, for many replays. The log must not be edited between them.

    Finding chains takes as long as a replay, and variants seldom differ in them, so the last are kept.
    """

    _last: tuple[tuple[Workload, Transforms], Workload] | None = None

    def select(self, scenario: Scenario, log: Workload) -> Workload:
        """The scenario's jobs as they ran, before any what-if."""
        keys = {key: getattr(scenario.workload, key) for key in _NO_SELECTION} | default_joins(scenario)
        transforms = Transforms().model_copy(update=keys)
        if not transforms.chains:
            return transforms.apply(log)
        last = self._last  # read once, since a Dask worker's threads share it
        if last is None or last[0] != (log, transforms):
            last = self._last = (log, transforms), transforms.apply(log)
        return last[1]

    def __getstate__(self) -> None:
        """A worker starts with nothing kept, so that it isn't sent the log twice."""


def what_ifs(scenario: Scenario) -> Transforms:
    """The transforms that follow a `Selector`'s."""
    return scenario.workload.model_copy(update=_NO_SELECTION)


def transform(scenario: Scenario, workload: Workload, selector: Selector | None = None) -> Workload:
    """The workload as it is replayed."""
    log = workload.untransformed or workload
    selected = (selector or Selector()).select(scenario, workload)
    workload = replace(what_ifs(scenario).apply(selected, scenario.seed), untransformed=log)
    if not _has_suggested_nodes(scenario, workload):
        overridden = "Cluster:"
    elif not _has_suggested_memory(scenario, workload):
        overridden = MEMORY_NOTE
    else:
        return workload
    assumptions = (line for line in workload.assumptions if not line.startswith(overridden))
    return replace(workload, assumptions=tuple(assumptions))


def _has_suggested_nodes(scenario: Scenario, workload: Workload) -> bool:
    """Whether the nodes are the very ones that the log's notes on its cluster describe."""
    written = [(group.count, group.cores) for group in scenario.cluster.nodes]
    suggested = [(shape.count, shape.cores) for shape in workload.machine]
    return infers_nodes(scenario) and written in ([], suggested)


def _has_suggested_memory(scenario: Scenario, workload: Workload) -> bool:
    """Whether the suggested nodes also have the memory that the log's note describes."""
    written = [group.memory for group in scenario.cluster.nodes]
    suggested = [shape.memory_mib for shape in workload.machine]
    return "memory" not in scenario.cluster.model_fields_set and written in ([], suggested)


def node_groups(scenario: Scenario, workload: Workload, fitted: bool = True) -> list[NodeGroup]:
    """The scenario's nodes, its preset's, or else the log's, with what the log shows of their watts.

    Nodes to write into a scenario should not be `fitted`: the watts would stay when a variant changes them.
    """
    cluster = scenario.cluster
    traits = cluster.model_dump(include=cluster.model_fields_set & NodeTraits.model_fields.keys())
    if cluster.nodes:
        groups = [group.model_dump(exclude_unset=True) for group in cluster.groups()]
    else:
        shapes = PRESETS[cluster.preset] if cluster.preset else workload.machine
        keys = [{key.removesuffix("_mib"): value for key, value in vars(each).items()} for each in shapes]
        groups = [group | traits for group in keys]
    try:
        nodes = [NodeGroup(**group) for group in groups if group.get("count", 1)]
    except ValidationError as error:
        raise InputError(f"cluster: {explain(error)}") from None
    evidence = PowerEvidence.of(workload)
    if not fitted:
        evidence = replace(evidence, metered=evidence.metered[:0])
    return evidence.completed(nodes, infers_nodes(scenario))


def measured_window(scenario: Scenario, workload: Workload) -> tuple[float, float]:
    """The start and end of the time that the metrics cover."""
    start, end = map(float, workload.period)
    if scenario.measure.start is not None:
        start = moment_seconds(workload, scenario.measure.start, "measure.from")
    if scenario.measure.end is not None:
        end = moment_seconds(workload, scenario.measure.end, "measure.to")
    if start < workload.period[0]:
        if start > 0 and scenario.events.count_from == "period":
            raise InputError(f"measure.from: is before the start of {_covered(workload)}")
        start = workload.period[0]
    if not start < end <= workload.period[1] + MAX_SPAN_S:
        raise InputError(f"measure: `from` must be before `to`, within {_covered(workload)}")
    return start, end
