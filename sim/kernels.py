# ruff: noqa: F401
"""All that a compiled policy imports from the engine.

A Python policy needs none of this. Nothing here checks its arguments, and any of it may change in a release.
A compiled policy gets its `Engine` in `setup`, from `engine_of(cluster)`, and adds its kernels to the hooks
of `engine.state`. It must not read `state.future`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from batchcast.sim.api.booking_arrays import new_bookings
from batchcast.sim.api.cluster import Cluster
from batchcast.sim.api.placing import leaves_choice, select_placed
from batchcast.sim.compiled.bitset import following
from batchcast.sim.compiled.heap import Entry, pop, precedes, push
from batchcast.sim.compiled.hooks import Hooks, call
from batchcast.sim.compiled.intrinsics import count_bits, move
from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.masks import Mask, count_absent, flip, from_flags, next_number
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct
from batchcast.sim.engine import Engine
from batchcast.sim.machine.blocks import block_at, block_of
from batchcast.sim.machine.closures import bar_closed
from batchcast.sim.machine.node_arrays import new_allocation
from batchcast.sim.machine.placement import select_nodes
from batchcast.sim.machine.power_saving import nodes_in_use, save_power
from batchcast.sim.machine.records import (
    ASLEEP,
    BOOTING,
    BUSY,
    COMING_IDLE,
    DOWN,
    FAILED,
    ON,
    ON_IDLE,
    SHUTTING_DOWN,
    TIERS,
    Allocation,
    Block,
    Shape,
)
from batchcast.sim.machine.room import may_use, room
from batchcast.sim.queue.kinds import Kinds, distinct
from batchcast.sim.queue.lanes import behind, front, hide, offer, refuse, search, show
from batchcast.sim.queue.limits.counting import limit_reached, within_limits
from batchcast.sim.queue.records import RUNNING, WAITING, Job, Lane
from batchcast.sim.reasons import CORES, FRAGMENTATION, LIMIT, POWER_CAP, READY, SCHEDULER
from batchcast.sim.rules.heterogeneous import plan_parts
from batchcast.sim.running.attempts import start, stop
from batchcast.sim.running.bookings import (
    Bookings,
    book,
    cancel_all,
    catch_up,
    not_before,
    note_shape,
    start_due,
)
from batchcast.sim.running.checks import check, select_for
from batchcast.sim.running.profile import copies_free, earliest, free_until, take
from batchcast.sim.running.reservation import is_in_line, note_head, reserve, reserved_job, spare_cores
from batchcast.sim.running.starting import try_backfill, try_start
from batchcast.sim.running.state import OUT_OF_MEMORY, State
from batchcast.sim.running.supply import want


def engine_of(cluster: Cluster) -> Engine:
    """The compiled side of a cluster."""
    return cluster._session.engine


def job_table(cluster: Cluster) -> Any:
    """The log's jobs, and those submitted so far. A policy may look only at those that have arrived."""
    return cluster._session.submissions.workload().jobs


def schedule_with(cluster: Cluster, method: Any, function: Any, context: Struct) -> Callable[[], int]:
    """Have the compiled loop call `function(state, context, 0)` itself, in place of a scheduler's `method`.

    Return the same call for that method to make. It is needed if the scheduler in charge has another
    `schedule`, as a subclass or a wrapper may.
    """
    state = engine_of(cluster).state
    if getattr(cluster._session.policies.scheduler.schedule, "__func__", None) is method:
        state.scheduler.add(function, state, context)
    return partial(bind(function, state, context, int), 0)


def place_with(cluster: Cluster, method: Any, function: Any, context: Struct) -> Callable[[Any], Any]:
    """Have `check` call `function(state, context, handle)` itself, in place of a placement's `method`.

    Return a function from a job to the nodes that it names, for that method to call.
    """
    state = engine_of(cluster).state
    if getattr(cluster._session.policies.placement.place, "__func__", None) is method:  # type: ignore[union-attr]
        hooks = state.rules.hooks[:]
        (position,) = (hooks["context"] == 0).nonzero()  # only the hook into Python has none
        state.rules.add(function, state, context)
        hooks[position] = state.rules.hooks[len(hooks)]
        state.rules.hooks = hooks
    choose = bind(function, state, context, int)

    def nodes_for(job: Any) -> Any:
        found = choose(state.queue.handles[job.index] - 1) == READY
        return state.allocation.candidates[: state.allocation.candidate_count].copy() if found else None

    return nodes_for
