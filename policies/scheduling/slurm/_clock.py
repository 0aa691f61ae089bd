"""When the two schedulers run.

A change to jobs or nodes brings on the main scheduler, but no sooner than `batch_sched_delay` after its last
pass. It goes through the whole queue every `sched_interval`, and backfill runs every `bf_interval`. Those
periodic passes are made only when something has changed since the last, and some waiting job is small enough.
"""

import math

from batchcast.policies.scheduling.priority.multifactor import next_renewal
from batchcast.policies.scheduling.slurm._backfill import backfill
from batchcast.policies.scheduling.slurm._main import schedule_in_order
from batchcast.policies.scheduling.slurm._records import Clock, Controller
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import State, pass_at


@kernel
def notice_change(state: State, clock: Clock, handle: int) -> int:
    """A hook: set the passes that follow a change."""
    # The engine asks for no pass while the queue is empty, where Slurm makes one that finds nothing.
    if clock.main_due < state.now:
        clock.main_ran = clock.main_due
    if clock.backfill_due < state.now:
        clock.backfill_ran = clock.backfill_due
        clock.backfill_idle = True
    clock.main_due = max(state.now, clock.main_ran + clock.batch_sched_delay)
    clock.backfill_due = _next_backfill(clock, state.now)
    return 0


@kernel
def run_schedulers(state: State, controller: Controller, handle: int) -> int:
    """The scheduler's hook: make the passes that are due, and ask for the next."""
    clock = controller.clock
    if state.now != clock.wake or state.now >= clock.next_change:
        notice_change(state, clock, handle)
    if state.now >= clock.next_change:
        clock.next_change = math.inf
    whole_queue = clock.full_due <= state.now
    if whole_queue or clock.main_due <= state.now:
        _run_main(state, controller, whole_queue)
    if clock.backfill_due <= state.now:
        _run_backfill(state, controller)
    if controller.multifactor and _some_job_may_fit(state):
        renewal = next_renewal(state, controller.priorities)
        clock.full_due = min(clock.full_due, _on_grid(renewal, 0.0, clock.sched_interval))
        clock.backfill_due = min(clock.backfill_due, _next_backfill(clock, renewal))
    clock.wake = min(clock.main_due, clock.full_due, clock.backfill_due, clock.next_change)
    pass_at(state, clock.wake)
    return 0


@inlined
def _run_main(state: State, controller: Controller, whole_queue: bool) -> None:
    clock = controller.clock
    clock.main_ran = state.now
    clock.main_due = math.inf
    if whole_queue:
        clock.full_due = math.inf
    if _some_job_may_fit(state) and schedule_in_order(state, controller, whole_queue):
        clock.full_due = min(clock.full_due, (state.now // clock.sched_interval + 1) * clock.sched_interval)


@inlined
def _run_backfill(state: State, controller: Controller) -> None:
    clock = controller.clock
    clock.backfill_ran = state.now
    clock.backfill_due = math.inf
    clock.backfill_idle = state.queue.waiting == 0
    if _some_job_may_fit(state) and backfill(state, controller):
        clock.backfill_due = state.now + clock.bf_interval


@kernel
def _some_job_may_fit(state: State) -> bool:
    for position in range(state.queue.active_count):
        active = state.queue.active[position]
        if active.cores <= state.machine.free_cores or state.queue.lanes[active.lane].preempts:
            return True
    return False


@kernel
def _next_backfill(clock: Clock, time: float) -> float:
    """Backfill keeps its beat while jobs wait. With nothing to do, it looks for changes every second."""
    earliest = max(time, clock.backfill_ran + clock.bf_interval)
    if clock.backfill_idle or earliest == math.inf:
        return earliest
    return _on_grid(earliest, clock.backfill_ran, clock.bf_interval)


@inlined
def _on_grid(time: float, origin: float, step: float) -> float:
    """The first of `origin` plus a multiple of `step` that is at `time` or later."""
    return max(time, origin + math.ceil((time - origin) / step - 1e-9) * step)
