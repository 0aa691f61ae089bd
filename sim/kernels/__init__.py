# ruff: noqa: F401
"""What a compiled policy needs of the engine. A Python policy needs none of it.

A policy gets its `Engine` in `setup`, from `engine_of(cluster)`. It makes a request and an allocation of its
own, and hands a kernel to `schedule_with` or `place_with`. A scheduling pass is made of these steps:

    check(state, job, request, allocation)   why a job can't start now, or READY and its nodes
    fits(state, job, allocation)             the same for any nodes, as a yes or no
    start(state, job, allocation)            give it those nodes
    stop(state, job, outcome, requeue)       take them back
    try_start(state, job, allocation)        `check` and `start`, with preemption
    reserve(state, job)                      keep room for a job that has to wait, which leaves `spare_cores`
    try_backfill(state, job, allocation)     start another if it leaves that room
    pass_again(state), pass_at(state, time)  ask for a further pass

Three modules go further: `queue` finds jobs, `nodes` looks at nodes, and `planning` books them for later.
Kernels and structs themselves come from sim/compiled.

A policy writes no field of the engine's state, and doesn't read `state.future`. Nothing here checks its
arguments, and any of it may change in a release.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from batchcast.sim.api.cluster import Cluster
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.compiled.struct import Struct
from batchcast.sim.engine import Engine
from batchcast.sim.machine.allocations import Allocation, Request, new_allocation, new_request
from batchcast.sim.queue.records import WAITING, Job, Lane
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start, stop
from batchcast.sim.running.checks import check, fits
from batchcast.sim.running.passes import pass_again, pass_at
from batchcast.sim.running.reservation import reserve, spare_cores
from batchcast.sim.running.starting import try_backfill, try_start
from batchcast.sim.running.state import State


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


def place_with(cluster: Cluster, method: Any, function: Any, context: Struct) -> Callable[[], Any]:
    """Have `check` call `function(state, context, allocation)` itself, in place of a placement's `method`.

    The function names nodes in the allocation, selects among them, and returns 1 if that succeeded. Return a
    function for the method to call, which gives those nodes for the job that is being placed.
    """
    engine = engine_of(cluster)
    if getattr(cluster._session.policies.placement.place, "__func__", None) is method:  # type: ignore[union-attr]
        engine.placement.compiled.add(function, engine.state, context)
    terms = engine.placement.shown.terms
    choose = bind(function, engine.state, context, engine.placement.shown)
    return lambda: terms.named[: terms.named_count].copy() if choose() else None
