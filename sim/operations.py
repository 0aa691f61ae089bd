"""The one compiled entry behind the Cluster's operations on a job. It checks what a policy may get wrong."""

from batchcast.sim.attempts import fits, start_picked, try_backfill
from batchcast.sim.fit import most_core_memory
from batchcast.sim.running import reserve
from batchcast.sim.state import WAITING, State
from batchcast.sim.struct import kernel

START, FIT, RESERVE, BACKFILL, MOST_MEMORY = range(5)


@kernel
def operate(state: State, index: int, operation: int) -> float:
    """The operation's answer, or -1 if it needs a waiting job and this one isn't."""
    job = state.jobs[index]
    if operation == MOST_MEMORY:
        return most_core_memory(state, job) if job.cores <= state.users[job.user].max_cores else 0
    if job.status != WAITING:
        return -1
    if operation == RESERVE:
        return reserve(state, job)
    if operation == BACKFILL:
        return try_backfill(state, job)
    if not fits(state, job):
        return False
    if operation == START:
        start_picked(state, job)
    return True
