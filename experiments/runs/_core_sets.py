"""Number the cores on which each job ran. The simulator counts them, but Batsim's tools want their names."""

from collections.abc import Sequence
from heapq import heappop, heappush

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.table.workload import NodeShape


def core_sets(jobs: pd.DataFrame, placements: pd.DataFrame | None, machine: Sequence[NodeShape]) -> pd.Series:
    """The cores of each job's last attempt, like "0-3 8". Cores are numbered node by node.

    A job takes the lowest free cores of its own nodes or, without placements, of the whole cluster.
    """
    sizes = np.repeat([shape.cores for shape in machine], [shape.count for shape in machine])
    if placements is None:
        row = np.arange(len(jobs))
        cores = jobs["cores"].to_numpy()
        sizes = sizes.sum(keepdims=True)
        node = np.zeros_like(row)
    else:
        row = pc.index_in(pa.array(placements["job_id"]), pa.array(jobs["job_id"])).to_numpy()
        last = placements["attempt"].to_numpy() == jobs["attempts"].to_numpy()[row]
        row = row[last]
        node = placements["node"].to_numpy()[last]
        cores = placements["cores"].to_numpy()[last]
    start = jobs["start"].to_numpy()[row]
    end = jobs["end"].to_numpy()[row]
    edges = np.r_[0, sizes.cumsum()]

    whole, part = ((start < end) & fills for fills in (cores == sizes[node], cores < sizes[node]))
    order = np.flatnonzero(part)[np.lexsort((start[part], node[part]))]
    shared = _share_out(
        edges.tolist(), *(column[order].tolist() for column in (row, node, cores, start, end))
    )
    ranges = np.c_[[row[whole], edges[node[whole]], edges[node[whole] + 1]], np.reshape(shared, (-1, 3)).T]
    return pd.Series(_as_text(ranges.astype(np.int64), len(jobs)), jobs.index, "str")


def _share_out(edges: list[int], *shares: list) -> list[int]:
    """A job's row, first core and stop for each range, from shares in order of node and start."""
    ranges: list[int] = []
    free: list[tuple[int, int]] = []
    busy: list[tuple[float, int, int]] = []
    current = -1
    for row, node, cores, start, end in zip(*shares, strict=True):
        if node != current:
            current = node
            free = [(edges[node], edges[node + 1])]
            busy = []
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1:])
        while cores:
            first, stop = heappop(free)
            while free and free[0][0] == stop:
                stop = heappop(free)[1]
            if stop > first + cores:
                heappush(free, (first + cores, stop))
                stop = first + cores
            heappush(busy, (end, first, stop))
            ranges += row, first, stop
            cores -= stop - first
    return ranges


def _as_text(ranges: np.ndarray, jobs: int) -> pa.Array:
    """Each job's ranges in order, with neighbours joined."""
    row, first, stop = ranges[:, np.lexsort(ranges[1::-1])]
    opens = np.ones(len(row), bool)
    opens[1:] = (row[1:] != row[:-1]) | (first[1:] != stop[:-1])
    row = row[opens]
    first = first[opens]
    last = stop[np.roll(opens, -1)] - 1
    low, high = (pa.array(cores).cast(pa.large_string()) for cores in (first, last))
    dash, space = (pa.scalar(text, pa.large_string()) for text in "- ")
    texts = pc.if_else(first == last, low, pc.binary_join_element_wise(low, high, dash))
    return pc.binary_join(pa.LargeListArray.from_arrays(row.searchsorted(np.arange(jobs + 1)), texts), space)
