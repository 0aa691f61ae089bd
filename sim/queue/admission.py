"""Let jobs into the queue with a memory reservation that can be placed: at first, and again after a kill."""

import math

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.records import MIB, UNLIMITED_MEMORY, Machine, Shape
from batchcast.sim.machine.room import could_fit, may_use, most_core_memory
from batchcast.sim.queue.records import DONE, HELD, Job, Lane, Queue
from batchcast.workloads.units import DAY

DEFAULT_ESTIMATE_S = float(DAY)  # for a job with neither a time limit nor a prediction
RETRY_RULES = ("request", "double", "node")
_RETRY_REQUEST, _RETRY_DOUBLE, _RETRY_NODE = range(3)


@inlined
def new_record(queue: Queue, row: int, lane: int, user: int, now: float) -> Job:
    """A record for a job that arrives now. Then `set_requests`."""
    handle = queue.spare_job
    if handle >= 0:
        queue.spare_job = queue.jobs[handle].parent
    else:
        handle = queue.job_count
        queue.job_count += 1
    queue.handles[row] = handle + 1
    job = queue.jobs[handle]
    job.handle = handle
    job.row = row
    job.rank = 0
    job.place = queue.arrived
    queue.arrived += 1
    job.status = HELD
    job.arrival = now
    job.lane = lane
    job.cores = queue.lanes[lane].cores
    job.user = user
    job.core_memory = 0
    job.scattered = False
    return job


@inlined
def set_requests(job: Job, time_limit: float, requested_mib: float) -> None:
    """Give a new record what its user asked for. Either may be missing."""
    if time_limit > 0:
        job.time_limit = time_limit
        job.estimate = time_limit
    else:
        job.time_limit = math.inf
        job.estimate = DEFAULT_ESTIMATE_S
    job.requested_mib = requested_mib if requested_mib > 0 else math.nan


@inlined
def set_estimate(job: Job, seconds: float) -> None:
    """Expect a job to run this long. One that is in the queue must get its own estimate back at once."""
    job.estimate = seconds


@inlined
def suppose_memory(job: Job, core_memory: int) -> None:
    """See how a job that is being admitted would fare with this memory a core. Then give it its own back."""
    job.core_memory = core_memory


@inlined
def move_to_lane(job: Job, lane: int) -> None:
    """Move a job that is being admitted on to another of its partitions."""
    job.lane = lane


@inlined
def close_lane(lane: Lane) -> None:
    """Reject a lane's jobs from now on."""
    lane.rejected = True


@inlined
def unlink_parts(queue: Queue, lane: Lane) -> None:
    """Make each part of a heterogeneous job a job of its own."""
    while lane.next_part != lane.index:
        following = queue.lanes[lane.next_part]
        lane.next_part = lane.index
        lane = following


@inlined
def free_record(machine: Machine, queue: Queue, job: Job) -> None:
    """Give up the record of a job that is done."""
    _count_if_heavy(machine, queue, job, -1)
    queue.handles[job.row] = -1
    job.status = DONE
    job.parent = queue.spare_job
    queue.spare_job = job.handle


@inlined
def choose_lane(machine: Machine, queue: Queue, job: Job, needed_mib: float) -> bool:
    """Move a job on to the first of its partitions in which it could ever run. Say whether there is one."""
    while True:
        lane = queue.lanes[job.lane]
        shape = machine.shapes[job.lane]
        if not lane.rejected and could_fit(machine, shape, per_core(machine, shape, needed_mib)):
            return True
        if lane.fallback < 0:
            return False
        job.lane = lane.fallback


@inlined
def set_reservation(machine: Machine, queue: Queue, job: Job, reserved_mib: float) -> None:
    """Give a job that is out of the queue this reservation, or the most that can be placed."""
    shape = machine.shapes[job.lane]
    _count_if_heavy(machine, queue, job, -1)
    job.reserved_mib = reserved_mib
    job.core_memory = per_core(machine, shape, reserved_mib)
    if job.core_memory > machine.light_memory and not could_fit(machine, shape, job.core_memory):
        job.core_memory = most_core_memory(machine, shape)
        # Whole KiB where that comes to the same, so that all of a node's memory is exactly that.
        most = (job.core_memory + 1) * shape.memory_cores - 1
        job.reserved_mib = max(job.core_memory * shape.memory_cores, most - most % 1_024) / MIB
    _count_if_heavy(machine, queue, job, 1)


@inlined
def change_width(machine: Machine, queue: Queue, job: Job, lane: int) -> None:
    """Give a job the cores of a lane, and spread its reservation over them."""
    _count_if_heavy(machine, queue, job, -1)
    job.cores = queue.lanes[lane].cores
    job.core_memory = per_core(machine, machine.shapes[lane], job.reserved_mib)
    _count_if_heavy(machine, queue, job, 1)


@inlined
def _count_if_heavy(machine: Machine, queue: Queue, job: Job, sign: int) -> None:
    if job.core_memory > machine.light_memory:
        queue.heavy_jobs += sign


@inlined
def per_core(machine: Machine, shape: Shape, mib: float) -> int:
    """A job's memory as whole bytes for each core, small enough for no sum over a node to overflow."""
    if mib > 0:
        return int(min(mib * MIB / shape.memory_cores, UNLIMITED_MEMORY / (machine.most_cores + 1)))
    return 0


@kernel
def retry_mib(machine: Machine, job: Job, rule: int) -> float:
    """The reservation with which a job is requeued after it ran out of memory."""
    shape = machine.shapes[job.lane]
    core_share = math.inf
    whole_nodes = math.inf
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        if may_use(machine, shape, index) and group.memory < UNLIMITED_MEMORY:
            nodes = shape.nodes if shape.nodes else math.ceil(job.cores / group.cores)
            core_share = min(core_share, group.memory / group.cores * job.cores / MIB)
            whole_nodes = min(whole_nodes, group.memory * nodes / MIB)
    more = 2 * job.reserved_mib if job.reserved_mib > 0 else core_share
    if rule == _RETRY_NODE and whole_nodes < math.inf:
        return more if whole_nodes <= job.reserved_mib else whole_nodes
    if rule != _RETRY_DOUBLE and job.requested_mib > job.reserved_mib:
        return job.requested_mib
    return more
