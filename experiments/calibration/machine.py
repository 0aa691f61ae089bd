"""What the schedule says of the nodes: how many, whether jobs share them, and whether memory bounds them."""

import math
from collections.abc import Sequence

import numpy as np

from batchcast.experiments.calibration._schedule import MACHINE, Schedule
from batchcast.experiments.calibration.rules import Rule, _percent
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.records.machine import peak_load
from batchcast.workloads.units import GIB, format_size

_SLIP = 0.002  # the share of the time for which a log may show more in use than there is


def node_tables(nodes: Sequence[NodeGroup], cores: float | None = None) -> list[Tables]:
    """The nodes as [[cluster.nodes]]. With `cores`, the largest group grows or shrinks to give that many."""
    tables = [group.model_dump(exclude_unset=True, exclude_none=True) for group in nodes]
    if cores is not None:
        largest = max(range(len(nodes)), key=lambda number: nodes[number].count * nodes[number].cores)
        missing = cores - sum(group.count * group.cores for group in nodes)
        tables[largest]["count"] = max(nodes[largest].count + math.ceil(missing / nodes[largest].cores), 1)
    return [{key: value for key, value in table.items() if not _says_nothing(key, value)} for table in tables]


def _says_nothing(key: str, value: object) -> bool:
    """Whether a value is empty by default too. A GPU's 0 W is not: without it, its watts would be assumed."""
    return value in ((), 0) and value == NodeGroup.model_fields[key].default


def _most_in_use(schedule: Schedule, measure: str) -> float:
    return float(schedule.load(MACHINE, measure).levels.max())


def _share_above(schedule: Schedule, cores: float) -> float:
    """The share of the time for which more than so many cores were in use."""
    load = schedule.load(MACHINE, "cores")
    return float(np.average(load.levels[1:-1] > cores, weights=np.diff(load.places[1:]) + 1e-9))


def _overfull_notes(schedule: Schedule) -> list[str]:
    """A caution, if the log has more running than the nodes can hold."""
    share = _share_above(schedule, schedule.capacity)
    note = (
        f"For {_percent(share)} of the time, the log has more than the nodes' {schedule.capacity:,} cores in "
        "use. Jobs shared cores or were suspended, which no replay does, or else state the real nodes."
    )
    return [note] if share > _SLIP else []


def _sizes(schedule: Schedule) -> list[Rule]:
    """Another size for a cluster that was only inferred, if the cores in use contradict it."""
    largest_job = (schedule.amounts["cores"] * schedule.ran).max()
    peak = max(_most_in_use(schedule, "cores"), largest_job)
    logged_peak = peak_load(schedule.start, schedule.runtime, schedule.amounts["cores"])
    if peak < 0.9 * schedule.capacity <= logged_peak:
        evidence = f"At most {peak:,.0f} cores were in use. Only jobs that took no time suggest more."
    # A peak that the use hardly ever came near is one of jobs that shared cores, and no size.
    elif _share_above(schedule, max(schedule.capacity, 0.9 * peak)) > _SLIP:
        evidence = f"The log suggests {schedule.capacity:,} cores, but up to {peak:,.0f} were in use."
    else:
        return []
    return [Rule(evidence, {"cluster": {"nodes": node_tables(schedule.nodes, peak)}})]


def _whole_nodes(schedule: Schedule) -> list[Rule]:
    """One job to a node, if the jobs left cores unused and never needed more nodes than there are."""
    if any("exclusive" in group.model_fields_set or schedule.is_exclusive(group) for group in schedule.nodes):
        return []
    count = sum(group.count for group in schedule.nodes)
    nodes, cores = schedule.amounts["whole_nodes"], schedule.amounts["cores"]
    unused = 1 - cores @ schedule.runtime / (schedule.node_cores * nodes @ schedule.runtime)
    if unused < 0.01 or (most := _most_in_use(schedule, "whole_nodes")) > count:
        return []
    evidence = (
        f"With each job on nodes of its own, at most {most:,.0f} of the "
        f"{count:,} nodes were in use. That leaves {unused:.0%} of their cores unused."
    )
    return [Rule(evidence, {"cluster": {"exclusive": True}})]


def _node_memory(schedule: Schedule) -> list[Rule]:
    """The least memory that nodes can have had, if they don't state any and the jobs asked for some."""
    memory = schedule.amounts["memory"]
    if any(group.memory for group in schedule.nodes) or np.mean(memory > 0) < 0.5:
        return []
    count = sum(group.count for group in schedule.nodes)
    largest_request = (memory / schedule.amounts["whole_nodes"]).max()
    least = max(_most_in_use(schedule, "memory") / count, largest_request)
    evidence = f"Running jobs asked for up to {format_size(least)} a node, and replays fit best with a bound."
    # Jobs never pack perfectly, so the nodes had somewhat more.
    sizes = dict.fromkeys(math.ceil(least * slack / GIB) for slack in (1, 1.15, 1.35))
    return [Rule(evidence, {"cluster": {"memory": f"{size}GiB"}}) for size in sizes]
