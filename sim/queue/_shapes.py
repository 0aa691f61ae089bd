"""Work out which groups of nodes each kind of job may use, and how it divides over nodes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchcast.sim.compiled.struct import dtype
from batchcast.sim.machine.node_arrays import set_shapes
from batchcast.sim.machine.records import MIB, Machine, Shape
from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.site import Site
from batchcast.sim.spec import NodeGroup


def give_shapes(machine: Machine, kinds: Kinds, groups: Sequence[NodeGroup], site: Site) -> None:
    """Give the machine a shape for each kind of job.

    The kinds gain the columns `node_cores` (of the largest node that they may use), `whole_nodes`, and
    `uneven` (whether they lose a node count that they can't divide over evenly).
    """
    allowed, kinds["groups"] = _allowed_groups(kinds, groups)
    exclusive = kinds["exclusive"] > 0
    for name in (name for name, partition in site.partitions.items() if partition.exclusive):
        exclusive |= kinds["partition"] == name
    nodes = _node_counts(machine, kinds, allowed)
    kinds["uneven"] = (nodes == 0) & (kinds["nodes"] > 1)
    kinds["node_cores"] = (allowed * machine.groups["cores"]).max(axis=1).clip(min=1)[kinds["groups"]]
    kinds["whole_nodes"] = exclusive | (machine.groups["exclusive"] | ~allowed).all(axis=1)[kinds["groups"]]
    nodes[(kinds["cores"] == 1) & (kinds["gpus"] == 0)] = 0  # the same thing, and quicker

    cores = kinds["cores"].clip(max=2**31 - 1)
    need = np.where(nodes, nodes, cores)
    shapes = np.zeros(len(cores), dtype(Shape))
    shapes["index"] = np.arange(len(cores))
    shapes["groups"] = kinds["groups"]
    shapes["cores"] = cores
    shapes["nodes"] = nodes
    shapes["need"] = need
    shapes["least_cores"], shapes["extra_cores"] = np.divmod(cores, need)
    shapes["least_gpus"], shapes["extra_gpus"] = np.divmod(kinds["gpus"].clip(max=2**31 - 1), need)
    shapes["extra_need"] = np.maximum(shapes["extra_cores"], shapes["extra_gpus"])
    per_node = (kinds["nodes"] > 0) & (kinds["memory_per_core"] == 0)
    shapes["memory_cores"] = cores - shapes["extra_cores"] * per_node
    shapes["extra_core_has_memory"] = (shapes["extra_cores"] > 0) & ~per_node
    shapes["exclusive"] = exclusive
    shapes["plain"] = (nodes == 0) & ~exclusive & allowed[kinds["groups"]].all(axis=1)
    set_shapes(machine, shapes, allowed)


def _allowed_groups(kinds: Kinds, groups: Sequence[NodeGroup]) -> tuple[np.ndarray, np.ndarray]:
    """A table of the groups that jobs may use, and each kind's row in it.

    A partition, type of GPU or feature that no group names rules nothing out.
    """
    features = {feature for group in groups for feature in group.features}
    gpu_types = [group.gpu_types for group in groups]
    rows = {(True,) * len(groups): 0}
    row_of = np.zeros(len(kinds["cores"]), np.int64)
    for (partition, gpu_type, constraint), members in distinct(kinds, ("partition", "gpu_type", "features")):
        in_partition = [partition in group.partitions for group in groups]
        has_type = [(gpu_type or "").lower() in types for types in gpu_types]
        row = tuple(
            (in_partition[index] or not any(in_partition))
            and (has_type[index] or not any(has_type))
            and _satisfies(_words(constraint or ""), features.difference(group.features))
            for index, group in enumerate(groups)
        )
        row_of[members] = rows.setdefault(row, len(rows))
    return np.array(list(rows)), row_of


def _words(constraint: str) -> Iterator[str]:
    return iter(re.findall(r"[&|,()\[\]]|[^&|,()\[\]\s]+", constraint)[:200])


def _satisfies(words: Iterator[str], lacking: set[str]) -> bool:
    """Whether nodes that lack these features meet a Slurm constraint, which is read from left to right.

    A feature with a count, as in "gpu*2", is asked of some of the job's nodes only, so any node will do.
    """
    met = True
    either = False
    for word in words:
        if word in ")]":
            break
        if word in "&,|":
            either = word == "|"
            continue
        holds = _satisfies(words, lacking) if word in "([" else word not in lacking
        met = (met or holds) if either else (met and holds)
    return met


def _node_counts(machine: Machine, kinds: Kinds, allowed: np.ndarray) -> np.ndarray:
    """The nodes that each kind divides over, or 0 for any number."""
    nodes = kinds["nodes"].copy()
    uncounted = (kinds["gpus"] > 0) & (nodes == 0)
    unlike_nodes = len(set(machine.groups["cores"])) > 1
    doubtful = np.flatnonzero(uncounted | ((nodes > 1) & (kinds["gpus"] == 0) & unlike_nodes))
    if len(doubtful) == 0:
        return nodes
    chosen = {name: kinds[name][doubtful] for name in ("cores", "nodes", "gpus", "groups")}
    # Memory only matters to a job that needs more a core than some node has.
    core_memory = kinds["memory_requested_mib"][doubtful] * MIB / chosen["cores"]
    chosen["core_memory"] = core_memory * (uncounted[doubtful] & (core_memory > machine.light_memory))
    for (cores, count, gpus, row, memory), members in distinct(chosen, list(chosen)):
        groups = machine.groups[allowed[row]]
        if count:
            nodes[doubtful[members]] = _count_or_spread(groups, count, cores)
        else:
            nodes[doubtful[members]] = _fewest_nodes(groups, cores, gpus, memory)
    return nodes


def _fewest_nodes(groups: Any, cores: int, gpus: int, core_memory: float) -> int:
    """For a job with GPUs and no node count. If there are none, any count has it rejected."""
    counts = np.arange(1, max(min(cores, groups["count"].sum()), 1) + 1)
    return counts[_divides(groups, counts, cores, gpus, core_memory).argmax()]


def _count_or_spread(groups: Any, nodes: int, cores: int) -> int:
    """A job's node count, or 0 if so many nodes hold it only unevenly."""
    if _divides(groups, np.array([nodes]), cores, 0, 0)[0]:
        return nodes
    largest = np.sort(groups["cores"].repeat(groups["count"].clip(max=nodes)))[::-1][:nodes]
    return 0 if len(largest) == nodes and largest.sum() >= cores else nodes


def _divides(groups: Any, counts: np.ndarray, cores: int, gpus: int, core_memory: float) -> np.ndarray:
    """For each node count, whether these groups hold a job that is divided evenly over so many."""
    usable = np.minimum(groups["cores"], groups["memory"] // max(int(min(core_memory, 2**62)), 1))

    def holding(node_cores: np.ndarray, node_gpus: np.ndarray) -> np.ndarray:
        return ((usable >= node_cores[:, None]) & (groups["gpus"] >= node_gpus[:, None])) @ groups["count"]

    basic = holding(cores // counts, gpus // counts)
    extra = holding(-(-cores // counts), -(-gpus // counts))
    return (basic >= counts) & (extra >= np.maximum(cores % counts, gpus % counts))
