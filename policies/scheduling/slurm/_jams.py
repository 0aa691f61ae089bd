"""Notice when a limit jams the queue, as it does in Slurm, so that the run can say so.

Slurm keeps nodes empty for the first job that waits for them. A job ahead of it that a limit holds is no part
of that plan, and starts as soon as the limit lets it. If more such jobs follow, the nodes stay empty in vain.
"""

import math

from batchcast.policies.scheduling.slurm._records import Controller, Jam
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import WAITING, Job, Lane, State, reserve
from batchcast.sim.kernels.queue import within_limits

_IDLE_SHARE = 0.1  # of a group's cores; with less of it idle, there is no jam to speak of


@inlined
def note_blocker(jam: Jam, job: Job) -> None:
    """Note the first job that blocks a group of nodes."""
    if jam.row != job.row or jam.handle != job.handle:
        jam.row = job.row
        jam.handle = job.handle
        jam.since = -1.0


@kernel
def blocker_start(state: State, controller: Controller, job: Job, lane: Lane, group: int) -> float:
    """Before a job starts in a group: when its blocker is expected to, or infinity if no jam can follow."""
    jam = controller.jams[group]
    has_limits = lane.last_charge > lane.first_charge
    if jam.row < 0 or jam.row == job.row or not has_limits or state.queue.lanes[job.lane].waiting < 2:
        return math.inf
    nodes = state.machine.groups[group]
    if nodes.free_cores - job.cores < _IDLE_SHARE * nodes.count * nodes.cores:
        return math.inf
    blocker = state.queue.jobs[jam.handle]
    if blocker.row != jam.row or blocker.status != WAITING:
        return math.inf
    return reserve(state, blocker)


@kernel
def note_start(state: State, controller: Controller, job: Job, group: int, before: float) -> None:
    """Measure the jam if a job has put the blocker's start off, and a limit holds more jobs like it."""
    jam = controller.jams[group]
    blocker = state.queue.jobs[jam.handle]
    if within_limits(state.queue, state.queue.lanes[job.lane]) or blocker.status != WAITING:
        return
    if reserve(state, blocker) <= before:
        return
    if jam.since < 0:
        jam.since = state.now
    if state.now - jam.since > controller.longest_jam:
        controller.longest_jam = state.now - jam.since
        controller.jammed_row = blocker.row
        controller.jamming_row = job.row
