"""A job runs at another width or frequency than it asked for. That lasts for one attempt.

It stays in its own lane, and runs in the lane of the other width, as it would in another of its partitions.
"""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.admission import change_width, per_core
from batchcast.sim.queue.records import Job
from batchcast.sim.running.state import State


@inlined
def set_scaling(job: Job, frequency: float, time_factor: float, power_factor: float) -> None:
    """Give a job's next attempt a frequency, and the factors on its run time and on its cores' draw."""
    job.frequency = frequency
    job.time_factor = time_factor
    job.power_factor = power_factor


@inlined
def as_asked(state: State, job: Job) -> None:
    """Let a job's next attempt be as its user asked."""
    set_scaling(job, 1.0, 1.0, 1.0)
    if _has_other_width(state, job):
        _restore_width(state, job)


@kernel
def _restore_width(state: State, job: Job) -> None:
    change_width(state.machine, state.queue, job, job.lane)


@inlined
def _has_other_width(state: State, job: Job) -> bool:
    return job.cores != state.queue.lanes[job.lane].cores


@inlined
def _asked_core_memory(state: State, job: Job) -> int:
    """The memory that a job has for each of the cores that it asked for."""
    if _has_other_width(state, job):
        return per_core(state.machine, state.machine.shapes[job.lane], job.reserved_mib)
    return job.core_memory
