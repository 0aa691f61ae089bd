"""Queue orders. The job with the least rank goes first, and equal ranks keep their order of arrival."""

import math

from batchcast.sim.heap import precedes
from batchcast.sim.lanes import front
from batchcast.sim.state import Job, State
from batchcast.sim.struct import Array, Struct, kernel, struct
from batchcast.sim.users import usage, within_limits

ORDERS = ("submission", "shortest", "smallest", "multifactor")
SUBMISSION, SHORTEST, SMALLEST, MULTIFACTOR = range(4)

FAIR_SHARE_PERIOD_S = 300  # as Slurm's PriorityCalcPeriod


class FairShare:
    factor: float
    valid_until: float


@struct
class Order(Struct):
    kind: int
    age_weight: float
    max_age: float
    size_weight: float
    fair_share_weight: float
    partition_priorities: Array[float]  # by lane
    fair_shares: Array[FairShare]  # by user


@kernel
def rank(state: State, order: Order, job: Job) -> float:
    if order.kind == SUBMISSION:
        return 0.0
    if order.kind == SHORTEST:
        return job.estimate
    if order.kind == SMALLEST:
        return job.cores
    return -(
        order.age_weight * min((state.now - job.arrival) / order.max_age, 1.0)
        + order.size_weight * job.cores / state.total_cores
        + order.fair_share_weight * _fair_share(state, order, job.user)
        + order.partition_priorities[job.lane]
    )


@kernel
def _fair_share(state: State, order: Order, user: int) -> float:
    """Slurm's classic factor, 2 ** (-usage / share), with equal shares for the users seen so far."""
    fair_share = order.fair_shares[user]
    if fair_share.valid_until <= state.now:
        total = usage(state, state.users[len(state.users) - 1])
        used = usage(state, state.users[user]) / total if total > 0 else 0.0
        fair_share.factor = 2.0 ** (-used * state.users_seen)
        fair_share.valid_until = (state.now // FAIR_SHARE_PERIOD_S + 1) * FAIR_SHARE_PERIOD_S
    return fair_share.factor


@kernel
def head(state: State, order: Order) -> int:
    """The first waiting job whose user is within the limits, or -1."""
    best, best_rank, best_place = -1, math.inf, 0
    for position in range(state.active_count):
        lane = state.lanes[state.active_lanes[position]]
        if within_limits(state, lane.user, lane.cores):
            job = state.jobs[front(state, lane, order.kind == SHORTEST)]
            job_rank = rank(state, order, job)
            if precedes(job_rank, job.place, best_rank, best_place):
                best, best_rank, best_place = job.index, job_rank, job.place
    return best
