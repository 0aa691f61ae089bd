"""Conservative backfilling: every waiting job has a planned start, which no later job may delay.

Plans are made on sums over the nodes. A job whose time has come may still lack the right nodes; the first
such job gets EASY's reservation, so that it can't starve.
"""

import math

import numpy as np

from batchcast.policies.scheduling.backfill import start_from_head
from batchcast.policies.scheduling.order import SHORTEST, SUBMISSION, Order, rank
from batchcast.policies.scheduling.profile import Profile, book, clear, earliest, want_job
from batchcast.sim import Cluster
from batchcast.sim.attempts import fits, try_backfill, try_start
from batchcast.sim.heap import Entry, pop, push
from batchcast.sim.lanes import front, hide, show
from batchcast.sim.running import reserve
from batchcast.sim.state import Job, Lane, State
from batchcast.sim.struct import Array, Struct, kernel, struct
from batchcast.sim.users import within_limits


@struct
class Plan(Struct):
    starts: Array[float]  # by job; infinite if it has none
    jobs: Array[int]  # the first so many of the queue
    count: int
    fronts: Array[Entry]
    front_count: int
    promised: bool  # the last pass planned for every waiting job, in order of arrival
    guarding: bool  # a job holds the node-by-node reservation
    ended: int  # how many attempts had, at the last pass


class Planner:
    """Plans for the first `depth` jobs of the queue."""

    def __init__(self, cluster: Cluster, order: Order, depth: int) -> None:
        state, self._cluster, self._timer = cluster.state, cluster, math.inf
        depth, partitions = min(depth, len(state.jobs)), len(state.partitions) // len(state.groups)
        plan, profile = Plan(starts=np.full(len(state.jobs), math.inf)), Profile(partitions=partitions)
        plan.resize(jobs=depth, fronts=len(state.lanes) + 2)
        steps = len(state.running) + 6 * depth + 2 * len(state.windows) + 2
        profile.resize(times=steps, free=steps * (partitions + 2), demand=partitions + 2)
        self._pass = state.bind(_schedule, order, plan, profile)

    def schedule(self, _: Cluster | None = None) -> None:
        due = self._pass()
        if self._cluster.now < due < math.inf and due != self._timer:
            self._timer = due
            self._cluster.call_at(due, self.schedule)


@kernel
def _schedule(state: State, order: Order, plan: Plan, profile: Profile) -> float:
    """Make one pass. Return the next planned start, unless a job is expected to end by then."""
    while order.kind != SUBMISSION or state.waiting > len(plan.jobs):
        plan.promised = False
        if not _plan_anew(state, order, plan, profile):
            return math.inf
    due = _keep_promises(state, order, plan, profile)
    ends_first = state.running_count > 0 and state.running[0].expected_end <= due
    return math.inf if ends_first else due


@kernel
def _keep_promises(state: State, order: Order, plan: Plan, profile: Profile) -> float:
    """Plan for new jobs and, after an end, move the others earlier. Return the next planned start."""
    _begin(state, order, plan, profile)
    if not (plan.promised and _book_plans(state, plan, profile)):
        clear(state, profile)
        _forget_plans(plan)
    ended, due = state.attempt_count - state.running_count, math.inf
    for position in range(plan.count):
        job = state.jobs[plan.jobs[position]]
        # The head is always looked at, since it may need the node-by-node reservation.
        if ended > plan.ended or position == 0 or not state.now < plan.starts[job.index] < math.inf:
            _plan_job(state, plan, profile, job)
        due = min(due, plan.starts[job.index])
    plan.promised, plan.ended = True, ended
    return due


@kernel
def _plan_anew(state: State, order: Order, plan: Plan, profile: Profile) -> bool:
    """Plan as Slurm does, for a queue that priorities reorder or that is deeper than the plans.

    It goes only as far as it takes to know what starts now, and returns whether more jobs came into reach.
    """
    if start_from_head(state, order) < 0:
        return False
    _begin(state, order, plan, profile)
    _forget_plans(plan)
    before, hopeful = state.waiting, 0
    for position in range(plan.count):
        hopeful = _next_hopeful(state, plan, profile, max(hopeful, position))
        if hopeful == plan.count:
            break
        _plan_job(state, plan, profile, state.jobs[plan.jobs[position]])
    return before > max(state.waiting, len(plan.jobs))


@kernel
def _begin(state: State, order: Order, plan: Plan, profile: Profile) -> None:
    _take_first(state, order, plan)
    clear(state, profile)
    plan.guarding = False


@kernel
def _forget_plans(plan: Plan) -> None:
    for position in range(plan.count):
        plan.starts[plan.jobs[position]] = math.inf


@kernel
def _next_hopeful(state: State, plan: Plan, profile: Profile, position: int) -> int:
    """From this position on, the first job that the plans so far would let start now."""
    while position < plan.count:
        job = state.jobs[plan.jobs[position]]
        if fits(state, job):
            want_job(state, profile, job)
            if earliest(profile, state.now, job.estimate, state.now) == state.now:
                break
        position += 1
    return position


@kernel
def _take_first(state: State, order: Order, plan: Plan) -> None:
    """Merge the lanes into the first jobs of the queue."""
    plan.count = plan.front_count = 0
    for position in range(state.active_count):
        lane = state.lanes[state.active_lanes[position]]
        if within_limits(state, lane.user, lane.cores):
            _push_front(state, order, plan, lane)
    while plan.front_count and plan.count < len(plan.jobs):
        job = state.jobs[plan.fronts[0].item]
        plan.front_count = pop(plan.fronts, plan.front_count)
        plan.jobs[plan.count] = job.index
        plan.count += 1
        hide(state, job)
        _push_front(state, order, plan, state.lanes[job.lane])
    for position in range(plan.count):
        show(state, state.jobs[plan.jobs[position]])


@kernel
def _push_front(state: State, order: Order, plan: Plan, lane: Lane) -> None:
    index = front(state, lane, order.kind == SHORTEST)
    if index >= 0:
        job = state.jobs[index]
        plan.front_count = push(plan.fronts, plan.front_count, rank(state, order, job), job.place, index)


@kernel
def _book_plans(state: State, plan: Plan, profile: Profile) -> bool:
    """Book the last pass's plans, and return whether they hold. Overruns, boots and failures break them."""
    for position in range(plan.count):
        job = state.jobs[plan.jobs[position]]
        start = plan.starts[job.index]
        if start < math.inf:
            want_job(state, profile, job)
            if start < state.now or not book(profile, start, start + job.estimate, 1):
                return False
    return True


@kernel
def _plan_job(state: State, plan: Plan, profile: Profile, job: Job) -> None:
    """Move a job to its earliest time beside all other plans, and start it if that is now."""
    want_job(state, profile, job)
    start, plan.starts[job.index] = plan.starts[job.index], math.inf
    if start < math.inf:
        book(profile, start, start + job.estimate, -1)
    start = earliest(profile, state.now, job.estimate, math.inf)
    due = start == state.now
    if due and (try_backfill(state, job) if plan.guarding else try_start(state, job)):
        book(profile, start, state.attempts[state.attempt_count - 1].expected_end, 1)
        return
    if due or (job.index == plan.jobs[0] and not state.flat):
        start = earliest(profile, max(start, _not_before(state, plan, job)), job.estimate, math.inf)
    if start < math.inf:
        plan.starts[job.index] = start
        book(profile, start, start + job.estimate, 1)


@kernel
def _not_before(state: State, plan: Plan, job: Job) -> float:
    """When a job might first have the right nodes."""
    if not within_limits(state, job.user, job.cores):
        return math.inf
    if plan.guarding:
        return state.running[0].expected_end if state.running_count else math.inf
    plan.guarding = True
    return reserve(state, job)
