"""Lay out the nodes and meters of a new simulation."""

import math
from collections.abc import Sequence

import numpy as np

from batchcast.sim import bitset
from batchcast.sim.nodes import refresh
from batchcast.sim.spec import Maintenance, NodeGroup
from batchcast.sim.state import BUSY, LINES, METERS, MIB, ON, ON_IN_USE, TIERS, UNLIMITED_MEMORY, State
from batchcast.sim.struct import kernel
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.limits import MAX_CORES, MAX_NODES
from batchcast.workloads.units import DAY, HOUR, MINUTE

MAX_TIMELINE_ROWS = 20_000
TIMELINE_STEPS_S = (1, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)
SAMPLED_NODES, SAMPLED_TIMES = 128, 400


def lay_out_nodes(state: State, groups: Sequence[NodeGroup]) -> None:
    """Every node starts on and idle."""
    counts = np.array([group.count for group in groups], np.int64)
    cores = np.array([group.cores for group in groups], np.int64)
    _check_size(groups, counts, cores)
    state.resize(
        groups=len(groups), nodes=counts.sum(), census=len(groups) * TIERS, lines=len(groups) * LINES
    )
    state.resize(meters=len(METERS), rates=2, picks=len(state.nodes) + 1)
    state.total_cores = state.free_cores = int(counts @ cores)

    for name in ("count", "cores", "gpus", "boot_time", "shutdown_time", "exclusive"):
        state.groups[name] = [getattr(group, name) for group in groups]
    state.groups["memory"] = [
        round(group.memory * MIB) if group.memory else UNLIMITED_MEMORY for group in groups
    ]
    state.groups["first_node"] = counts.cumsum() - counts
    state.groups["free_cores"] = counts * cores
    state.groups["idle_time"] = math.inf
    state.light_memory = int((state.groups["memory"] // cores).min())
    state.flat = not state.groups["exclusive"].any()
    _lay_out_levels(state, groups)

    state.node_bits, state.tier_width = len(state.nodes).bit_length(), int(cores.max()) + 1
    state.free_nodes, state.free_levels = bitset.empty(TIERS * state.tier_width << state.node_bits)
    state.lines["first"] = state.lines["last"] = -1
    state.rates["minute"] = -math.inf

    # Nodes are counted as in use at first, so that `refresh` files them like any that falls idle.
    group_of = np.repeat(np.arange(len(groups)), counts)
    state.nodes["index"], state.nodes["group"] = np.arange(len(group_of)), group_of
    for name in ("cores", "memory", "gpus"):
        state.nodes[f"free_{name}"] = state.groups[name][group_of]
    state.nodes["key"] = state.nodes["line"] = state.nodes["newest_share"] = -1
    state.census[ON_IN_USE::TIERS] = counts
    state.meters["nodes"][ON] = counts.sum()
    state.meters["nanowatts"][ON] = counts.sum() * state.levels["nanowatts"][0]
    _refresh_all(state)


def _check_size(groups: Sequence[NodeGroup], counts: np.ndarray, cores: np.ndarray) -> None:
    if not 0 < counts.sum() <= MAX_NODES:
        raise InputError(f"cluster.nodes: {counts.sum():,} nodes in all; a cluster has 1 to {MAX_NODES:,}")
    if counts.sum() * cores.max() > 20 * MAX_CORES or counts @ cores > MAX_CORES:
        raise InputError(f"cluster.nodes: too large; the limit is {MAX_CORES:,} cores")
    if sum(group.count * max(*group.stated_watts.values(), *group.running_watts()) for group in groups) > 5e9:
        raise InputError("cluster.nodes: the nodes draw over 5 GW in all; watts are for one node")


def _lay_out_levels(state: State, groups: Sequence[NodeGroup]) -> None:
    watts, meters = [], []
    for group in groups:
        running = group.running_watts()
        watts.append(
            np.r_[running[0], [group.watts(name) for name in ("shutdown", "off", "boot", "off")], running[1:]]
        )
        meters.append(np.arange(len(watts[-1])).clip(max=BUSY))
    state.groups["first_level"] = np.cumsum([0, *map(len, watts[:-1])])
    state.resize(levels=sum(map(len, watts)))
    state.levels["meter"] = np.concatenate(meters)
    state.levels["nanowatts"] = (np.concatenate(watts) * 1e9).round()


@kernel
def _refresh_all(state: State) -> None:
    for index in range(len(state.nodes)):
        refresh(state, state.nodes[index])


def lay_out_timeline(state: State, window: tuple[float, float]) -> None:
    """Cut the measured window into rows, and choose the nodes and rows at which each node is sampled."""
    span = window[1] - window[0]
    step = next((step for step in TIMELINE_STEPS_S if span / step <= MAX_TIMELINE_ROWS), DAY)
    marks = window[0] + step * np.arange(math.ceil(span / step))
    state.marks = np.append(marks[marks < window[1]], window[1])
    state.sampled_nodes = np.linspace(0, len(state.nodes) - 1, min(len(state.nodes), SAMPLED_NODES)).round()
    state.marks_per_sample = math.ceil(len(state.marks) / SAMPLED_TIMES)
    state.resize(readings=len(state.marks) * len(METERS), samples=SAMPLED_TIMES * len(state.sampled_nodes))


def lay_out_maintenance(state: State, groups: Sequence[NodeGroup], windows: Sequence[Maintenance]) -> None:
    names = [group.name for group in groups]
    for name in {name for window in windows for name in window.groups} - set(names):
        raise InputError(f"events.maintenance: no group of nodes is named {name!r}; {suggest(name, names)}")
    merged: list[tuple[int, float, float]] = []
    for index, name in enumerate(names):
        for start, end in sorted(
            (each.start, each.end) for each in windows if name in (each.groups or names)
        ):
            if merged and merged[-1][0] == index and start <= merged[-1][2]:
                _, start, earlier_end = merged.pop()
                end = max(end, earlier_end)
            merged.append((index, start, end))
    state.windows = merged
    state.flat = state.flat and not windows
