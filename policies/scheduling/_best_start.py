"""For `[deferral]`: when a job meets the lowest rates, among the times that have room for it."""

import math

import numpy as np

from batchcast.sim import Job, Rates
from batchcast.workloads.compiled import compiled, inner
from batchcast.workloads.units import MINUTE

_SLOT_S = 15 * MINUTE  # the steps in which it plans
_ROUNDING = 1e-9  # as a share of the highest rate, or of the cores


class Plan:
    """The cores that the matching jobs are expected to use in each slot, so that they don't all pick one."""

    def __init__(self) -> None:
        self._cores = np.zeros(0)  # the mean over each slot since time 0

    def add(self, job: Job, rates: Rates, latest: float, most_cores: float) -> float:
        """Count on a job from its best start on, and return that. It may always start now."""
        slots = math.ceil((latest + job.estimate) / _SLOT_S)
        if slots > len(self._cores):
            self._cores = np.append(self._cores, np.zeros(2 * slots - len(self._cores)))
        return _add(self._cores, float(job.cores), float(job.estimate), *rates, latest, most_cores)


@compiled
def _add(
    planned: np.ndarray,
    cores: float,
    duration: float,
    times: np.ndarray,
    values: np.ndarray,
    until: float,
    latest: float,
    most_cores: float,
) -> float:
    start = times[0]
    if latest > start and len(values) > 1:
        edges = np.empty(len(times) + 1)
        for index in range(len(times)):
            edges[index] = times[index]
        edges[-1] = until
        starts = np.empty(2 * len(edges) + int((latest - start) / _SLOT_S) + 2)
        count = _list_starts(starts, edges, duration, latest)
        count = _keep_with_room(starts[:count], planned, cores, duration, most_cores)
        start = _best(starts[:count], np.empty(count), duration, edges, values)
    end = start + duration
    for slot in range(int(start // _SLOT_S), math.ceil(end / _SLOT_S)):
        planned[slot] += cores * (min((slot + 1) * _SLOT_S, end) - max(slot * _SLOT_S, start)) / _SLOT_S
    return start


@inner
def _list_starts(starts: np.ndarray, edges: np.ndarray, duration: float, latest: float) -> int:
    """In order: now, the latest, those that begin or end with a change of rate, and the plan's steps."""
    start = starts[0] = edges[0]
    count = 1
    step = (start // _SLOT_S) * _SLOT_S
    begins = ends = 0  # the next edge with which the job could
    while start < latest:
        if step <= start:
            step += _SLOT_S
        while begins < len(edges) and edges[begins] <= start:
            begins += 1
        while ends < len(edges) and edges[ends] - duration <= start:
            ends += 1
        start = min(step, latest)
        if begins < len(edges):
            start = min(start, edges[begins])
        if ends < len(edges):
            start = min(start, edges[ends] - duration)
        starts[count] = start
        count += 1
    return count


@inner
def _keep_with_room(
    starts: np.ndarray, planned: np.ndarray, cores: float, duration: float, most_cores: float
) -> int:
    """Keep the first start, and those at which the job stays within so many cores. One alone always does."""
    needed = cores * min(duration / _SLOT_S, 1)
    count = 1
    slot = 0  # from the start in hand up to this one, all have room
    for start in starts[1:]:
        slot = max(slot, int(start / _SLOT_S))
        end = math.ceil((start + duration) / _SLOT_S)
        while slot < end and (planned[slot] == 0 or planned[slot] + needed <= most_cores * (1 + _ROUNDING)):
            slot += 1
        if slot == end:
            starts[count] = start
            count += 1
    return count


@inner
def _best(
    starts: np.ndarray, means: np.ndarray, duration: float, edges: np.ndarray, values: np.ndarray
) -> float:
    """The start with the lowest mean rate over the job. Beyond the known rates, their mean is assumed."""
    overall = highest = 0.0
    for index in range(len(values)):
        overall += values[index] * (edges[index + 1] - edges[index]) / (edges[-1] - edges[0])
        highest = max(highest, abs(values[index]))
    lowest = math.inf
    first, before = 0, 0.0
    last, through = 0, 0.0
    for index, start in enumerate(starts):
        first, before, at_start = _sum_until(start, edges, values, overall, first, before)
        last, through, at_end = _sum_until(start + duration, edges, values, overall, last, through)
        means[index] = (at_end - at_start) / duration
        lowest = min(lowest, means[index])

    good_enough = lowest + _ROUNDING * highest
    best = starts[0]
    if means[0] <= good_enough:
        return best
    # Most jobs end long before their estimates, so of equals the one that begins best is the best.
    best_value = math.inf
    edge = 0
    for index, start in enumerate(starts):
        while edge + 1 < len(values) and edges[edge + 1] <= start:
            edge += 1
        if means[index] <= good_enough and values[edge] < best_value:
            best, best_value = start, values[edge]
    return best


@inner
def _sum_until(
    time: float, edges: np.ndarray, values: np.ndarray, overall: float, edge: int, total: float
) -> tuple[int, float, float]:
    """Go on from an edge and the sum until it. Return the last such pair by a time, and the sum until then.

    Rates count from their overall mean, so that the sum stays as it is after the last edge.
    """
    while edge < len(values) and edges[edge + 1] <= time:
        total += (values[edge] - overall) * (edges[edge + 1] - edges[edge])
        edge += 1
    if edge == len(values):
        return edge, total, total
    return edge, total, total + (values[edge] - overall) * (time - edges[edge])
