"""The work that holds pushed past the end of a window. Its energy is put off, and not saved."""

from typing import NamedTuple

import numpy as np

from batchcast.sim.machine.records import BUSY, METERS
from batchcast.sim.results.tables import JOULES_PER_KWH, Tables
from batchcast.workloads.table.intervals import overlap

_Window = tuple[float, float]


class PushedWork(NamedTuple):
    """When parts of attempts would have run within the window, and what each would have added to its draw."""

    starts: np.ndarray
    ends: np.ndarray
    watts: np.ndarray


def pushed_work(tables: Tables, window: _Window) -> PushedWork:
    """The parts of attempts that ran after the window, and would have run in it but for holds."""
    late = np.flatnonzero(tables.ends > window[1])
    delays = _delays(tables)[tables.rows[late]]
    starts = (tables.starts[late].clip(min=window[1]) - delays).clip(*window)
    ends = (tables.ends[late] - delays).clip(*window)
    pushed = late[ends > starts]
    if not len(pushed):
        return PushedWork(np.zeros(0), np.zeros(0), np.zeros(0))
    watts = tables.watts[pushed] + tables.cores[pushed] * _watts_saved_by_core(tables, window)
    return PushedWork(starts[ends > starts], ends[ends > starts], watts.clip(min=0))


def _delays(tables: Tables) -> np.ndarray:
    """For each job, the seconds by which its own holds and those of its predecessors put it off."""
    engine = tables.engine
    assert engine.holds is not None
    count = len(tables.log)
    rows, starts, ends = engine.holds.periods()
    delays = np.bincount(rows, ends - starts, count)
    if engine.successors is None:
        return delays

    # The predecessor that let a job go is the one that ended at that very time.
    released = engine.successors.released(count)
    waited = engine.successors.due(count) - engine.state.future.arrivals[:count]
    job_ends = tables.job_columns["end"]
    delay_by_end: dict[float, float] = {}
    affected = np.flatnonzero(((delays > 0) | (released > 0)) & (job_ends > 0))
    for row in affected[np.argsort(job_ends[affected], kind="stable")].tolist():
        delays[row] += min(delay_by_end.get(released[row], 0.0), max(waited[row], 0.0))
        delay_by_end[job_ends[row]] = max(delays[row], delay_by_end.get(job_ends[row], 0.0))
    return delays


def _watts_saved_by_core(tables: Tables, window: _Window) -> float:
    """By how much the window's meters fell for each core of a job that left it, beyond the job's own draw.

    It is negative as far as the core's node stayed on. If the node could sleep, the cores that stood idle
    beside the job's are saved too. Both are means over the window.
    """
    meters = tables.meter_columns
    rows = (meters["time"] >= window[0]) & (meters["time"] < window[1])
    node_s = {name: meters[f"nodes_{name}"][rows] @ meters["duration"][rows] for name in METERS}
    busy_node_s = node_s.pop(METERS[BUSY])
    unused_joules = sum(meters[f"energy_{name}_kwh"][rows].sum() for name in node_s) * JOULES_PER_KWH

    groups = tables.engine.groups
    nodes = sum(group.count for group in groups)
    node_cores = tables.machine.total_cores / nodes
    idle_watts = sum(group.count * group.watts("idle") for group in groups) / nodes
    unused_watts = unused_joules / sum(node_s.values()) if any(node_s.values()) else idle_watts

    core_s = tables.cores @ overlap(tables.starts, tables.ends, window)
    cores_beside = max(busy_node_s * node_cores / core_s - 1, 0) if core_s else 0.0
    return float(cores_beside * (idle_watts - unused_watts) - unused_watts) / node_cores
