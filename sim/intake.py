"""Turn a job table into the arrays of a new simulation."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from batchcast.sim.spec import NodeGroup, Rules
from batchcast.sim.state import State
from batchcast.sim.truth import RETRY_RULES, Truth
from batchcast.workloads.units import DAY

DEFAULT_ESTIMATE_S = DAY  # for a job with neither a time limit nor a prediction
NO_LIMIT = 2**62


def take_jobs(state: State, jobs: pd.DataFrame, arrival: np.ndarray, rules: Rules) -> Truth:
    """Give the state what a scheduler may know of each job, and return the rest."""
    order = np.argsort(arrival, kind="stable")
    state.resize(jobs=len(jobs))
    known, limit = state.jobs, _numbers(jobs["time_limit"], math.inf)
    known["index"], known["arrival"], known["outcome"] = np.arange(len(jobs)), arrival, -1
    known["place"][order] = np.arange(len(jobs))
    known["cores"] = jobs["cores"].clip(upper=2**31 - 1)
    known["time_limit"], known["estimate"] = limit, np.where(limit < math.inf, limit, DEFAULT_ESTIMATE_S)
    known["requested_mib"] = _numbers(jobs["memory_requested_mib"], math.nan)
    known["user"] = jobs["user"].cat.codes.to_numpy(np.int32) + 1

    # The first stands for jobs without a user, and the last for everyone.
    state.resize(users=len(jobs["user"].cat.categories) + 2)
    state.users["max_jobs"] = state.users["max_cores"] = NO_LIMIT
    state.users["max_jobs"][1:] = rules.max_jobs_per_user or NO_LIMIT
    state.users["max_cores"][1:] = rules.max_cores_per_user or NO_LIMIT

    truth = Truth(arrivals=order, next_arrival=arrival.min(initial=math.inf), unfinished=len(jobs))
    truth.kill_at, truth.retry, truth.checkpoint = (
        rules.kill_at,
        RETRY_RULES.index(rules.retry),
        rules.checkpoint or 0,
    )
    truth.enforce_limits, truth.requeue_failed = rules.enforce_limits, rules.failures.requeue
    truth.resize(jobs=len(jobs))
    truth.jobs["runtime"], truth.jobs["peak_mib"] = (
        jobs["runtime"],
        _numbers(jobs["memory_peak_mib"], math.nan),
    )
    return truth


def _numbers(column: pd.Series, missing: float) -> np.ndarray:
    values = column.to_numpy(float, na_value=math.nan)
    return np.where(values > 0, values, missing)


def lay_out_lanes(state: State, jobs: pd.DataFrame, groups: Sequence[NodeGroup], by: set[str]) -> int:
    """Sort the jobs into lanes by shape, and `by` user or partition too.

    Return how many jobs lose a node count that they can't divide over evenly.
    """
    shapes = {
        "cores": state.jobs["cores"],
        "nodes": jobs["nodes"].to_numpy(np.int64, na_value=0),
        "gpus": jobs["gpus"].to_numpy(np.int64, na_value=0),
        "partition": _partitions(state, jobs["partition"], groups),
        "user": state.jobs["user"] * ("user" in by),
        "named_partition": jobs["partition"].cat.codes.to_numpy() * ("partition" in by),
    }
    lane = np.zeros(len(jobs), np.int64)
    for column in shapes.values():
        if column.any():
            codes, values = pd.factorize(column)
            lane = pd.factorize(lane * len(values) + codes)[0]
    sizes = np.bincount(lane)
    members = np.empty(len(jobs), np.int64)
    members[state.jobs["place"]] = np.arange(len(jobs))
    state.members = members[np.argsort(lane[members].astype(np.min_scalar_type(len(sizes))), kind="stable")]

    state.resize(lanes=len(sizes), active_lanes=len(sizes), refusals=len(jobs) + len(sizes))
    lanes, widths = state.lanes, 2 ** np.ceil(np.log2(sizes)).astype(np.int64)
    lanes["first_member"], lanes["width"], lanes["root"] = (
        sizes.cumsum() - sizes,
        widths,
        2 * (widths.cumsum() - widths),
    )
    state.resize(bounds=2 * widths.sum())
    state.bounds["estimate"] = state.bounds["core_memory"] = math.inf
    state.jobs["lane"] = lane
    state.jobs["slot"][state.members[:]] = np.arange(len(jobs)) - np.repeat(lanes["first_member"], sizes)

    examples = state.members[lanes["first_member"]]
    shape = {name: column[examples].astype(np.int64) for name, column in shapes.items()}
    allowed = state.partitions[:].reshape(-1, len(groups))[shape["partition"]]
    nodes, uneven = _node_counts(state, shape, allowed)
    lanes["cores"], lanes["nodes"], lanes["partition"], lanes["user"] = (
        shape["cores"],
        nodes,
        shape["partition"],
        shape["user"],
    )
    lanes["least_cores"], lanes["odd_cores"] = np.divmod(
        shape["cores"], np.where(nodes, nodes, shape["cores"])
    )
    lanes["least_gpus"], lanes["odd_gpus"] = np.divmod(shape["gpus"], nodes.clip(min=1))
    lanes["need"] = np.where(nodes, nodes, shape["cores"])
    lanes["big_need"] = np.maximum(lanes["odd_cores"], lanes["odd_gpus"])
    lanes["plain"] = (nodes == 0) & allowed.all(axis=1)
    return int(sizes[uneven].sum())


def _partitions(state: State, column: pd.Series, groups: Sequence[NodeGroup]) -> np.ndarray:
    """Each job's row in the table of allowed groups. A partition that no group names may use them all."""
    named = [[str(name) in group.partitions for group in groups] for name in column.cat.categories]
    rows = [[True] * len(groups), *(row if any(row) else [True] * len(groups) for row in named)]
    distinct, row_of = np.unique(rows, axis=0, return_inverse=True)
    state.partitions = distinct.ravel()
    return row_of.ravel()[column.cat.codes.to_numpy(np.int64) + 1]


def _node_counts(
    state: State, shape: dict[str, np.ndarray], allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that each shape divides over (0 for any), and which only fit unevenly and so may spread."""
    cores, gpus, groups = shape["cores"], shape["gpus"], state.groups
    nodes = np.minimum(shape["nodes"], cores)
    counts = allowed * groups["count"]

    # GPUs are divided like cores, so a job with GPUs and no node count gets the fewest nodes that hold it.
    for lane in np.flatnonzero((gpus > 0) & (nodes == 0)):
        kinds = groups[(counts[lane] > 0) & (groups["gpus"] > 0)]
        fewest = np.maximum(-(-gpus[lane] // kinds["gpus"]), -(-cores[lane] // kinds["cores"]))
        nodes[lane] = fewest.min(initial=cores[lane])

    uneven = np.zeros(len(cores), bool)
    if len(set(groups["cores"])) > 1:
        largest = np.argsort(-groups["cores"])
        counts, sizes, wanted = counts[:, largest], groups["cores"][largest], nodes[:, None]
        taken = np.clip(wanted - (counts.cumsum(axis=1) - counts), 0, counts)
        even = taken @ sizes >= cores
        possible = even & (taken.sum(axis=1) == nodes)
        even &= (taken * np.minimum(sizes, -(-cores // nodes.clip(min=1))[:, None])).sum(axis=1) >= cores
        even &= ~((taken > 0) & (sizes < (cores // nodes.clip(min=1))[:, None])).any(axis=1)
        uneven = possible & ~even & (gpus == 0)
    return np.where(uneven | ((cores == 1) & (gpus == 0)), 0, nodes), uneven
