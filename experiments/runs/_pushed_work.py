"""The work that holds moved across the ends of a window. Its energy is put off, and not saved.

A hold also moves the job's successors, and the jobs that queue behind it or take its room. Only a second
replay, without holds, can tell all that.
"""

from copy import copy

import numpy as np

from batchcast.sim.machine.records import BUSY, METERS
from batchcast.sim.results.tables import JOULES_PER_KWH, Tables
from batchcast.workloads.table.intervals import overlap

_Window = tuple[float, float]


def moved_back(tables: Tables) -> Tables:
    """In place of that replay: the same attempts, each earlier by as long as its job was held."""
    assert tables.engine.holds
    rows, begins, ends = tables.engine.holds.periods()
    held_s = np.bincount(rows, ends - begins, len(tables.log))[tables.rows]
    moved = copy(tables)
    moved.starts = tables.starts - held_s
    moved.ends = tables.ends - held_s
    return moved


class PushedWork:
    """For each job that crosses an end of the window in either replay, the kWh by which its part differs."""

    def __init__(self, held: Tables, unheld: Tables, window: _Window) -> None:
        self._held = held
        self._unheld = unheld
        self._window = window
        self._count = max(len(held.log), len(unheld.log))  # policies may have submitted jobs
        self._core_watts = _watts_saved_by_core(held, window)
        edges = np.array(window)
        self._kwh_held = self._by_job(held, edges, np.ones(1))
        self._kwh_unheld = self._by_job(unheld, edges, np.ones(1))
        # A job that stays inside may still use other energy, as on other nodes. That change is real.
        stays_inside = self._is_inside(held) & self._is_inside(unheld)
        self._kwh = np.where(stays_inside, 0.0, self._kwh_unheld - self._kwh_held)

    @property
    def kwh(self) -> float:
        """The energy that left the window, less that which came into it."""
        return float(self._kwh.sum())

    def at_rates(self, edges: np.ndarray, values: np.ndarray) -> float:
        """The same, times the mean rate that each job met in the replay that has more of it in the window."""
        left = self._kwh > 0
        came = self._kwh < 0
        rates_unheld = self._by_job(self._unheld, edges, values)[left] / self._kwh_unheld[left]
        rates_held = self._by_job(self._held, edges, values)[came] / self._kwh_held[came]
        return float(self._kwh[left] @ rates_unheld + self._kwh[came] @ rates_held)

    def _by_job(self, tables: Tables, edges: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What each job adds to the window's kWh, times a rate that changes at these edges."""
        sums = np.append(0, (np.diff(edges) * values).cumsum())
        weighted_s = np.interp(tables.ends, edges, sums) - np.interp(tables.starts, edges, sums)
        watts = (tables.watts + tables.cores * self._core_watts).clip(min=0)
        return np.bincount(tables.rows, watts * weighted_s, self._count) / JOULES_PER_KWH

    def _is_inside(self, tables: Tables) -> np.ndarray:
        outside = (tables.starts < self._window[0]) | (tables.ends > self._window[1])
        has_run = np.bincount(tables.rows, minlength=self._count) > 0
        return has_run & (np.bincount(tables.rows[outside], minlength=self._count) == 0)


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
