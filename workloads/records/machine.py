"""The cluster that a log suggests: from its header, its host lists, or else its peak load."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_CORES, MAX_NODES
from batchcast.workloads.records._hosts import machine_from_hosts
from batchcast.workloads.table.load import peak_load, recorded_starts
from batchcast.workloads.table.workload import NodeShape
from batchcast.workloads.units import counted, format_size

NodeShapes = tuple[NodeShape, ...]

MEMORY_NOTE = "Cluster: node memory"  # how the note on it begins

# Where nothing tells a node's size, nodes grow until there are at most this many.
_MOST_GUESSED_NODES = 4_096


class StatedSize(NamedTuple):
    """The size of the machine, as a log's header gives it."""

    cores: int
    nodes: int | None = None


def _infer_machine(
    jobs: pd.DataFrame, hosts: pd.Series | None = None, stated: StatedSize | None = None
) -> tuple[NodeShapes, list[str]]:
    """A cluster for these jobs, and sentences that say what was assumed."""
    notes = []
    if stated:
        wider = int((jobs["cores"] > stated.cores).sum())
        if wider <= max(5, len(jobs) / 1_000):
            return _from_header(jobs, stated, wider)
        notes.append(f"Cluster: the log's header says {stated.cores:,} cores, but {wider:,} jobs used more.")
    if hosts is not None and hosts.notna().mean() >= 0.9:
        machine, memory_note = machine_from_hosts(jobs, hosts)
        if machine:
            # Memory has a note of its own, which a scenario that states it leaves out.
            nodes = describe(tuple(replace(shape, memory_mib=None) for shape in machine))
            return machine, [
                f"Cluster: {nodes}, by the most that the log's hosts were seen to hold.",
                f"{MEMORY_NOTE} {memory_note}",
            ]
    machine = _from_peak(jobs)
    load = "recorded peak load" if jobs["start"].notna().any() else "peak load if no job waited"
    return machine, [*notes, f"Cluster: {describe(machine)}, enough for the log's {load}."]


def describe(machine: NodeShapes) -> str:
    """A machine in words, such as "18 nodes of 32 cores"."""
    counts: Counter[str] = Counter()
    for shape in machine:
        size = counted(shape.cores, "core")
        if shape.gpus:
            size += f" and {counted(shape.gpus, 'GPU')}"
        if shape.memory_mib:
            size += f" with {format_size(shape.memory_mib)}"
        counts[size] += shape.count
    return ", ".join(f"{counted(count, 'node')} of {size}" for size, count in counts.items())


def _from_header(jobs: pd.DataFrame, stated: StatedSize, wider: int) -> tuple[NodeShapes, list[str]]:
    nodes = min(stated.nodes or math.ceil(stated.cores / _guess_node_size(jobs, stated.cores)), stated.cores)
    _check_size(stated.cores, nodes)
    cores, larger = divmod(stated.cores, nodes)
    shapes = (NodeShape("nodes", nodes - larger, cores), NodeShape("larger", larger, cores + 1))
    machine = tuple(shape for shape in shapes if shape.count)
    source = "from the log's header" if stated.nodes else "from the log's header, which gives no node count"
    notes = [f"Cluster: {describe(machine)}, {source}."]
    if wider:
        notes.append(f"Cluster: too small for {counted(wider, 'job')} of the log, which a run rejects.")
    return machine, notes


def _from_peak(jobs: pd.DataFrame) -> NodeShapes:
    """Nodes of the size that nearly all the work fits, and larger ones for the jobs that need them."""
    starts = recorded_starts(jobs)
    runtimes = jobs["runtime"].to_numpy()
    cores = jobs["cores"].to_numpy()
    peak = peak_load(starts, runtimes, cores)
    nodes = jobs["nodes"].to_numpy(float, na_value=np.nan)
    known = ~np.isnan(nodes)
    per_node = np.ceil(cores / nodes)
    if known.any():
        size = int(
            np.quantile(per_node[known], 0.95, weights=(cores * runtimes)[known], method="inverted_cdf")
        )
    else:
        size = _guess_node_size(jobs, peak)

    larger = int(nodes[per_node > size].max(initial=0))  # how many nodes must be larger
    largest = int(per_node[known].max(initial=size))
    for_the_peak = math.ceil((peak - larger * largest) / size)
    for_the_widest = int(nodes[known].max(initial=0)) - larger
    count = max(for_the_peak, for_the_widest, 1)
    _check_size(size * count + largest * larger, count + larger)

    gpus = jobs["gpus"].fillna(0).to_numpy(np.int64)
    each = 0
    if gpus.any():
        fewest_nodes = np.where(known, nodes, np.ceil(cores / largest))
        each_at_peak = peak_load(starts, runtimes, gpus) / (count + larger)
        each = math.ceil(max((gpus / fewest_nodes).max(), each_at_peak))
    shapes = (NodeShape("nodes", count, size, gpus=each), NodeShape("larger", larger, largest, gpus=each))
    return tuple(shape for shape in shapes if shape.count)


def _guess_node_size(jobs: pd.DataFrame, cores: int) -> int:
    """The unit that every job's size is a multiple of."""
    size = math.gcd(int(np.gcd.reduce(jobs["cores"].to_numpy())), cores)
    while cores / size > _MOST_GUESSED_NODES:
        size *= 2
    return size


def _check_size(cores: int, nodes: int) -> None:
    for count, most, noun in ((cores, MAX_CORES, "cores"), (nodes, MAX_NODES, "nodes")):
        if count > most:
            raise InputError(f"the log suggests a cluster of {count:,} {noun}; the limit is {most:,}")
