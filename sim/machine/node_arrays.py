"""Build the machine of a new simulation from its groups of nodes."""

import math
from collections.abc import Sequence

import numpy as np

from batchcast.sim.compiled import bitset, masks
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.machine.allocations import new_node_set
from batchcast.sim.machine.blocks import _refile
from batchcast.sim.machine.records import (
    ASLEEP,
    DOWN,
    LINES,
    METERS,
    MIB,
    NO_CAP,
    ON,
    ON_IN_USE,
    TIERS,
    UNLIMITED_MEMORY,
    Machine,
)
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_CORES, MAX_NODES
from batchcast.workloads.units import DAY, HOUR, MINUTE

_MAX_TIMELINE_ROWS = 20_000
_TIMELINE_STEPS_S = (1, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)
_SAMPLED_NODES = 128
_SAMPLED_TIMES = 400


def build_machine(groups: Sequence[NodeGroup], window: tuple[float, float], detail: bool) -> Machine:
    """A machine whose nodes are all on and idle, with meters for this measured window."""
    _check_size(groups)
    machine = Machine(detail=detail, last_outage=-math.inf, clear_until=math.inf, cap=NO_CAP)
    _add_groups(machine, groups)
    _add_levels(machine, groups)
    _order_placement(machine, groups)
    _add_blocks(machine)
    _add_timeline(machine, window)
    return machine


def set_shapes(machine: Machine, shapes: np.ndarray, allowed: np.ndarray) -> None:
    """Give the machine its records of `Shape`, and for each of their rows the groups that it may use."""
    machine.shapes = shapes
    machine.allowed = allowed.ravel()


def _check_size(groups: Sequence[NodeGroup]) -> None:
    nodes = sum(group.count for group in groups)
    if not 0 < nodes <= MAX_NODES:
        raise InputError(f"cluster.nodes: {nodes:,} nodes in all; a cluster has 1 to {MAX_NODES:,}")
    cores = sum(group.count * group.cores for group in groups)
    if cores > MAX_CORES or nodes * max(group.cores for group in groups) > 20 * MAX_CORES:
        raise InputError(f"cluster.nodes: too large; the limit is {MAX_CORES:,} cores")
    if sum(group.count * group.most_watts() for group in groups) > 5e9:
        raise InputError("cluster.nodes: the nodes draw over 5 GW in all; watts are for one node")


def _add_groups(machine: Machine, groups: Sequence[NodeGroup]) -> None:
    machine.resize(groups=len(groups), census=len(groups) * TIERS, lines=len(groups) * LINES, rates=2)
    records = machine.groups
    for name in ("count", "cores", "gpus", "boot_time", "shutdown_time", "exclusive", "use_meters"):
        records[name] = [getattr(group, name) for group in groups]
    records["memory"] = [round(group.memory * MIB) if group.memory else UNLIMITED_MEMORY for group in groups]
    records["first_node"] = records["count"].cumsum() - records["count"]
    records["free_cores"] = records["count"] * records["cores"]
    records["idle_time"] = math.inf
    machine.total_cores = int(records["free_cores"].sum())
    machine.free_cores = machine.total_cores
    machine.most_cores = int(records["cores"].max())
    machine.light_memory = int((records["memory"] // records["cores"]).min())
    machine.lines["first"] = -1
    machine.lines["last"] = -1
    machine.rates["minute"] = -math.inf


def _add_levels(machine: Machine, groups: Sequence[NodeGroup]) -> None:
    """Each group's draw: in the order of POWER_STATES, and then with one, two and more running cores."""
    levels = []
    for group in groups:
        running = group.running_watts()
        others = [group.watts(name) for name in ("shutdown", "off", "boot", "off")]
        levels.append(np.concatenate([running[:1], others, running[1:]]))
    machine.levels = (np.concatenate(levels) * 1e9).round()
    machine.groups["first_level"] = np.cumsum([0, *map(len, levels[:-1])])
    cores = machine.groups["cores"]
    idle = machine.levels[machine.groups["first_level"]]
    full = machine.levels[machine.groups["first_level"] + DOWN + cores]
    machine.groups["idle_core_nanowatts"] = idle / cores
    machine.groups["busy_core_nanowatts"] = (full - idle) / cores
    machine.groups["busy_gpu_nanowatts"] = [round(group.busy_gpu_watts() * 1e9) for group in groups]
    machine.groups["metered_idle_nanowatts"] = [round(group.idle_watts_in_log() * 1e9) for group in groups]
    machine.groups["gpus_per_core"] = [
        group.gpus / group.cores if group.gpus_follow_cores else 0 for group in groups
    ]


def _order_placement(machine: Machine, groups: Sequence[NodeGroup]) -> None:
    """Rank each group's tiers: by power state, then weight, then those in use before idle ones."""
    weights = sorted({group.weight for group in groups})
    weight = np.searchsorted(weights, [group.weight for group in groups])[:, None]
    tier = np.arange(TIERS)
    awake = (tier // 2 * len(weights) + weight) * 2 + tier % 2
    rank = np.where(tier < ASLEEP, awake, tier * len(weights) + weight)
    machine.node_bits = int(machine.groups["count"].sum()).bit_length()
    keys_per_rank = (machine.most_cores + 1) << machine.node_bits
    machine.first_keys = rank.ravel() * keys_per_rank
    machine.free_blocks, machine.free_levels = bitset.empty(TIERS * len(weights) * keys_per_rank)
    machine.resize(word_memory=len(machine.free_blocks))


def _add_blocks(machine: Machine) -> None:
    """One block for each group. It is counted as in use at first, so that `_refile` files it as idle."""
    groups = machine.groups
    nodes = int(groups["count"].sum())
    first = groups["first_node"]
    machine.resize(blocks=nodes, meters=len(METERS), spare_shape=1)
    blocks = machine.blocks
    blocks["first"][first] = first
    blocks["group"][first] = np.arange(len(groups))
    blocks["count"][first] = groups["count"]
    for name in ("cores", "memory", "gpus"):
        blocks[f"free_{name}"][first] = groups[name]
    blocks["key"][first] = -1
    blocks["line"][first] = -1
    machine.block_starts = masks.from_flags(np.bincount(first, minlength=nodes) > 0)
    machine.kept_room.barred = new_node_set(machine)
    machine.drained = new_node_set(machine)
    machine.census[ON_IN_USE::TIERS] = groups["count"]
    machine.meters["nodes"][ON] = nodes
    _file_groups(machine)


@kernel
def _file_groups(machine: Machine) -> None:
    for index in range(len(machine.groups)):
        _refile(machine, machine.blocks[machine.groups[index].first_node])


def _add_timeline(machine: Machine, window: tuple[float, float]) -> None:
    """Cut the measured window into rows, and choose the nodes and rows at which each node is sampled."""
    span = window[1] - window[0]
    step = next((step for step in _TIMELINE_STEPS_S if span / step <= _MAX_TIMELINE_ROWS), DAY)
    marks = window[0] + step * np.arange(math.ceil(span / step))
    machine.marks = np.append(marks[marks < window[1]], window[1])
    nodes = len(machine.blocks)
    machine.sampled_nodes = np.linspace(0, nodes - 1, min(nodes, _SAMPLED_NODES)).round()
    machine.marks_per_sample = math.ceil(len(machine.marks) / _SAMPLED_TIMES)
    rows = len(machine.marks)
    machine.resize(readings=rows * len(METERS), peaks=rows, over_cap_s=rows, over_cap_peaks=rows)
    machine.resize(samples=_SAMPLED_TIMES * len(machine.sampled_nodes))
