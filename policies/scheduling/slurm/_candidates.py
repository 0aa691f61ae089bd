"""The lanes in which some job might yet start in a backfill pass."""

from batchcast.policies.scheduling.slurm._plan import bar_booked
from batchcast.policies.scheduling.slurm._queue import cursor_job, cursor_lane
from batchcast.policies.scheduling.slurm._records import Controller
from batchcast.policies.scheduling.slurm._starting import bar_foreign, bar_needed
from batchcast.policies.scheduling.slurm._will_run import fits_now
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import READY, Job, Lane, State
from batchcast.sim.kernels.nodes import clear
from batchcast.sim.kernels.queue import limit_reached


@kernel
def find_candidate(state: State, controller: Controller) -> int:
    """A lane with a cursor in which some job might yet start in this pass, or -1."""
    for position in range(controller.cursors.count):
        job = cursor_job(state, controller.cursors, position)
        lane = cursor_lane(state, controller.cursors, position)
        if is_ruled_out(controller, job, lane):
            continue
        if _any_might_start(state, controller, state.queue.lanes[job.lane], lane):
            return lane.index
        if job.lane == lane.index:
            controller.lanes[lane.index].ruled_out_in = controller.passes
    return -1


@inlined
def is_ruled_out(controller: Controller, job: Job, lane: Lane) -> bool:
    """Whether this is a job's own lane, and none of its jobs can start in this pass."""
    return job.lane == lane.index and controller.lanes[lane.index].ruled_out_in == controller.passes


@inlined
def _any_might_start(state: State, controller: Controller, own_lane: Lane, lane: Lane) -> bool:
    """Whether a job as short and as light as any in a lane would find nodes."""
    if own_lane.root < 0 or (lane.cores > state.machine.free_cores and not lane.preempts):
        return False
    if limit_reached(state.queue, lane) != READY:
        return False
    least = state.queue.jobs[own_lane.root]
    return lane.preempts or finds_room(state, controller, lane, least.least_estimate, least.least_memory)


@kernel
def finds_room(state: State, controller: Controller, lane: Lane, seconds: float, core_memory: int) -> bool:
    """Whether there is room now on nodes that nobody needs, even for watts, within so many seconds."""
    barred = controller.barred
    clear(barred)
    bar_foreign(state, controller, lane, barred)
    bar_booked(controller.plan, state.now, state.now + seconds, barred)
    bar_needed(state, controller, state.now + seconds, barred)
    return fits_now(state, controller.releases, state.machine.shapes[lane.index], core_memory, barred)
