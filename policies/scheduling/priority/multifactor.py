"""Each waiting job's priority during a replay. Hooks on the engine keep up the usage behind fair share."""

import math

from batchcast.policies.scheduling.priority._usage import ShareTree, charge_end, charge_start, last_tick
from batchcast.policies.scheduling.priority.fair_share import renew_factors
from batchcast.sim.compiled.hooks import Hooks, call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import Job, State
from batchcast.sim.kernels.queue import OUT_OF_MEMORY, send_to_back


class _LanePriority:
    """What the jobs of one lane have in common."""

    points: float
    association: int
    # What a second of running is billed as: by the cores and the MiB that it holds, and for the rest.
    core_billing: float
    memory_billing: float
    gpu_billing: float
    node_billing: float


@struct
class Priorities(Struct):
    """Multifactor priority, as compiled code needs it."""

    lanes: Array[_LanePriority]
    age_weight: float
    max_age: float
    submits: Array[float]  # by row, with accrue_always: age then counts from these, not from being eligible
    lowest: float

    fair_share_weight: float
    algorithm: int
    dampening: float
    bills_largest: bool  # max_tres
    adds_gpus: bool  # max_tres_gres: GPUs come on top of the largest of the rest
    tree: ShareTree
    factors_expire: float
    renewal: Hooks  # a hook, so that the other queue orders needn't compile fair share


@inlined
def priority(state: State, priorities: Priorities, job: Job, lane: int, time: float) -> float:
    """A waiting job's priority in the partition of a lane, with the age that it has at a time."""
    own = priorities.lanes[lane]
    from_submission = job.row < len(priorities.submits) and job.attempts == 0
    age = max(time - (priorities.submits[job.row] if from_submission else job.arrival), 0.0)
    points = own.points + priorities.age_weight * min(age / priorities.max_age, 1.0)
    if priorities.fair_share_weight:
        if priorities.factors_expire <= state.now:
            call(priorities.renewal, state, 0)
        points += priorities.fair_share_weight * priorities.tree.associations[own.association].factor
    return points


@inlined
def whole_priority(state: State, priorities: Priorities, job: Job, lane: int) -> float:
    """The priority as Slurm holds it: a whole number, worked out at submission and at each tick since."""
    tick = last_tick(priorities.tree, state.now) * priorities.tree.period
    return max(math.floor(priority(state, priorities, job, lane, tick)), priorities.lowest)


@inlined
def next_renewal(state: State, priorities: Priorities) -> float:
    """The time of the next tick."""
    return (last_tick(priorities.tree, state.now) + 1) * priorities.tree.period


@kernel
def _renew(state: State, priorities: Priorities, handle: int) -> int:
    """A hook: work out the fair-share factors, which hold until the next tick."""
    renew_factors(priorities.tree, priorities.algorithm, priorities.dampening, state.now)
    priorities.factors_expire = next_renewal(state, priorities)
    return 0


@kernel
def _note_submission(state: State, priorities: Priorities, handle: int) -> int:
    """A hook: a job's association, and those above it, now have a place in the tree.

    A job that was preempted or lost a node counts as submitted anew, as in Slurm.
    """
    job = state.queue.jobs[handle]
    if job.attempts and state.history.outcomes[job.attempt] != OUT_OF_MEMORY:
        send_to_back(state.queue, job, state.now)
    index = priorities.lanes[job.lane].association
    while index >= 0 and not priorities.tree.associations[index].present:
        priorities.tree.associations[index].present = True
        priorities.factors_expire = -math.inf
        index = priorities.tree.associations[index].parent
    return 0


@kernel
def _note_start(state: State, priorities: Priorities, handle: int) -> int:
    """A hook: bill a job from now on."""
    job = state.queue.jobs[handle]
    user = priorities.tree.associations[priorities.lanes[job.running_lane].association]
    charge_start(priorities.tree, user, _billing(priorities, job), state.now)
    return 0


@kernel
def _note_stop(state: State, priorities: Priorities, handle: int) -> int:
    """A hook: bill a job no longer."""
    job = state.queue.jobs[handle]
    user = priorities.tree.associations[priorities.lanes[job.running_lane].association]
    charge_end(priorities.tree, user, _billing(priorities, job), job.allocated, state.now)
    return 0


@inlined
def _billing(priorities: Priorities, job: Job) -> float:
    lane = priorities.lanes[job.running_lane]
    cores = lane.core_billing * job.held_cores
    memory = lane.memory_billing * job.requested_mib if job.requested_mib > 0 else 0.0
    if priorities.adds_gpus:
        return max(cores, memory, lane.node_billing) + lane.gpu_billing
    if priorities.bills_largest:
        return max(cores, memory, lane.gpu_billing, lane.node_billing)
    return cores + memory + lane.gpu_billing + lane.node_billing
