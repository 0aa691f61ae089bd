"""Work out how each job divides over nodes, and sort the jobs into lanes by shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.spec import NodeGroup
from batchcast.sim.state import MIB, State


def lay_out_lanes(state: State, jobs: pd.DataFrame, groups: Sequence[NodeGroup], by: set[str]) -> int:
    """Make a lane for each shape, and `by` user or partition too.

    Return how many jobs lose a node count that they can't divide over evenly.
    """
    nodes, gpus = (jobs[name].to_numpy(np.int64, na_value=0) for name in ("nodes", "gpus"))
    shapes = {
        "cores": state.jobs["cores"],
        "nodes": np.minimum(nodes, state.jobs["cores"]),
        "gpus": gpus,
        "partition": _partitions(state, jobs["partition"], groups),
    }
    uneven = _settle_node_counts(state, shapes)
    shapes["user"] = state.jobs["user"] * ("user" in by)
    lane = _kinds(*shapes.values(), jobs["partition"].cat.codes.to_numpy() * ("partition" in by))
    _lay_out_trees(state, lane)

    lanes = state.lanes
    shape = {name: column[state.members[lanes["first_member"]]] for name, column in shapes.items()}
    for name in ("cores", "nodes", "partition", "user"):
        lanes[name] = shape[name]
    lanes["need"] = np.where(shape["nodes"], shape["nodes"], shape["cores"])
    lanes["least_cores"], lanes["odd_cores"] = np.divmod(shape["cores"], lanes["need"])
    lanes["least_gpus"], lanes["odd_gpus"] = np.divmod(shape["gpus"], lanes["need"])
    lanes["big_need"] = np.maximum(lanes["odd_cores"], lanes["odd_gpus"])
    lanes["plain"] = (shape["nodes"] == 0) & _allowed(state)[shape["partition"]].all(axis=1)
    return uneven


def _kinds(*columns: np.ndarray) -> np.ndarray:
    """A number for each distinct row of these columns, from 0 in order of appearance."""
    kinds = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.any():
            codes, values = pd.factorize(column)
            kinds = pd.factorize(kinds * len(values) + codes)[0]
    return kinds


def _lay_out_trees(state: State, lane: np.ndarray) -> None:
    sizes = np.bincount(lane)
    widths = 2 ** np.ceil(np.log2(sizes)).astype(np.int64)
    state.resize(lanes=len(sizes), active_lanes=len(sizes), bounds=2 * widths.sum())
    state.resize(refusals=len(lane) + len(sizes))
    state.lanes["first_member"] = sizes.cumsum() - sizes
    state.lanes["width"] = widths
    state.lanes["root"] = 2 * (widths.cumsum() - widths)
    state.bounds["estimate"] = state.bounds["core_memory"] = math.inf

    arrivals = np.empty(len(lane), np.int64)
    arrivals[state.jobs["place"]] = np.arange(len(lane))
    state.members = arrivals[np.argsort(lane[arrivals].astype(np.min_scalar_type(len(sizes))), kind="stable")]
    state.jobs["lane"] = lane
    state.jobs["slot"][state.members[:]] = np.arange(len(lane)) - state.lanes["first_member"].repeat(sizes)


def _partitions(state: State, column: pd.Series, groups: Sequence[NodeGroup]) -> np.ndarray:
    """Each job's row in the table of allowed groups. A partition that no group names may use them all."""
    named = [[str(name) in group.partitions for group in groups] for name in column.cat.categories]
    rows = [[True] * len(groups), *(row if any(row) else [True] * len(groups) for row in named)]
    distinct, row_of = np.unique(rows, axis=0, return_inverse=True)
    state.partitions = distinct.ravel()
    return row_of.ravel()[column.cat.codes.to_numpy(np.int64) + 1]


def _allowed(state: State) -> np.ndarray:
    return state.partitions.reshape(-1, len(state.groups))


def _settle_node_counts(state: State, shapes: dict[str, np.ndarray]) -> int:
    """Set `shapes["nodes"]` to the nodes that each job divides over, or 0 for any. Count the uneven jobs."""
    cores, nodes, gpus, partition = shapes.values()
    uncounted = (gpus > 0) & (nodes == 0)
    unlike_nodes = len(set(state.groups["cores"])) > 1
    rows = np.flatnonzero(uncounted | ((nodes > 1) & (gpus == 0) & unlike_nodes))
    # Memory only matters to a job that needs more a core than some node has.
    core_memory = np.nan_to_num(state.jobs["requested_mib"][rows]) * MIB / cores[rows]
    core_memory *= uncounted[rows] & (core_memory > state.light_memory)
    kinds = _kinds(cores[rows], nodes[rows], gpus[rows], partition[rows], core_memory)
    counts = []
    for first in np.unique(kinds, return_index=True)[1]:
        row = rows[first]
        groups, shape = (
            state.groups[_allowed(state)[partition[row]]],
            (cores[row], gpus[row], core_memory[first]),
        )
        counts.append(
            _fewest_nodes(groups, *shape)
            if uncounted[row]
            else _count_or_spread(groups, nodes[row], cores[row])
        )
    nodes[rows] = np.array(counts, np.int64)[kinds]
    uneven = np.count_nonzero(nodes[rows] == 0)
    nodes[(cores == 1) & (gpus == 0)] = 0  # the same thing, and quicker
    return int(uneven)


def _fewest_nodes(groups: Any, cores: int, gpus: int, core_memory: float) -> int:
    """For a job with GPUs and no node count. If there are none, any count has it rejected."""
    counts = np.arange(1, min(cores, groups["count"].sum()) + 1)
    return counts[_divides(groups, counts, cores, gpus, core_memory).argmax()]


def _count_or_spread(groups: Any, nodes: int, cores: int) -> int:
    """A job's node count, or 0 if so many nodes hold it only unevenly."""
    if _divides(groups, np.array([nodes]), cores, 0, 0)[0]:
        return nodes
    largest = np.sort(groups["cores"].repeat(groups["count"].clip(max=nodes)))[::-1][:nodes]
    return 0 if len(largest) == nodes and largest.sum() >= cores else nodes


def _divides(groups: Any, counts: np.ndarray, cores: int, gpus: int, core_memory: float) -> np.ndarray:
    """For each node count, whether these groups hold a job that is divided evenly over so many."""
    usable = np.minimum(groups["cores"], groups["memory"] // max(int(core_memory), 1))

    def holding(node_cores: np.ndarray, node_gpus: np.ndarray) -> np.ndarray:
        return ((usable >= node_cores[:, None]) & (groups["gpus"] >= node_gpus[:, None])) @ groups["count"]

    small, big = holding(cores // counts, gpus // counts), holding(-(-cores // counts), -(-gpus // counts))
    return (small >= counts) & (big >= np.maximum(cores % counts, gpus % counts))
