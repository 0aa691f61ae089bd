"""The claims that waiting jobs will make when running ones end."""

import math

import numpy as np

from batchcast.policies.power.pool import Pool
from batchcast.sim.fit import in_partition, room
from batchcast.sim.state import State
from batchcast.sim.struct import kernel

DEPTH = 32  # waiting jobs that are tried


@kernel
def plan_starts(state: State, pool: Pool, waiting: np.ndarray, guesses: np.ndarray) -> None:
    """Try the queue after each likely end by itself, and at the scheduler's planned start of its first job.

    `guesses` are the load model's, of how much of the slot a sample of the running jobs will run.
    """
    for band in pool.bands[:]:
        band.head = band.backfill = band.due = 0
    if len(waiting) == 0:
        return
    for guess in guesses:
        if guess.weight > 0:
            cores = state.jobs[guess.index].cores
            ends = min(2 * (1 - guess.share), 1.0) * guess.weight * state.total_cores / cores
            _start_after(state, pool, waiting, cores, ends, False)
    freed = 0
    for running in state.running[: state.running_count]:
        if running.expected_end > state.now + pool.slot_s:
            return
        freed += running.held_cores
        if waiting[0].cores <= state.free_cores + freed:
            _start_after(state, pool, waiting, freed, 1.0, True)
            return


@kernel
def _start_after(state: State, pool: Pool, waiting: np.ndarray, freed: int, chance: float, due: bool) -> None:
    """Count the claims of the jobs that could start if so many cores came free, and could use this group."""
    group, free = state.groups[pool.group], state.free_cores + freed
    head_starts = waiting[0].cores <= free
    for row in waiting[:DEPTH]:
        job = state.jobs[row.index]
        # One that fits already has been passed over, so it has to wait for the head.
        if job.cores > free or not (
            head_starts or (job.cores > state.free_cores and job.estimate <= state.shadow - state.now)
        ):
            continue
        free -= job.cores
        lane, nodes = state.lanes[job.lane], math.ceil((state.free_cores - free) / group.cores)
        suits = room(lane, job.core_memory, group.cores, group.memory, group.gpus)[0] > 0
        if nodes > 0 and suits and in_partition(state, lane, pool.group):
            band = pool.bands[pool.band_of[min(nodes, group.count - pool.in_use)]]
            band.due += chance * due
            band.head += chance * (head_starts and not due)
            band.backfill += chance * (not head_starts)
