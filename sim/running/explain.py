"""Say more exactly than `check` why a job waits, by trying it with one need after another left out."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import Allocation, Request, set_terms
from batchcast.sim.machine.closures import bar_closed, open_cores
from batchcast.sim.machine.placement import fits_without_gpus, select_nodes
from batchcast.sim.machine.power_saving import nodes_down
from batchcast.sim.machine.records import Machine, Shape
from batchcast.sim.machine.room import may_use
from batchcast.sim.queue.records import Job
from batchcast.sim.reasons import CORES, FRAGMENTATION, GPUS, MEMORY, OUTAGE, RESERVATION
from batchcast.sim.running.checks import check
from batchcast.sim.running.state import State

_AFTER_EVERYTHING = 1e300  # no announced closure is in the way of a job that starts then


@kernel
def explain(state: State, job: Job, request: Request, allocation: Allocation) -> int:
    """The reason why a job can't start now, or READY."""
    reason = check(state, job, request, allocation)
    if reason != CORES and reason != FRAGMENTATION and reason != RESERVATION:
        return reason
    machine = state.machine
    shape = machine.shapes[job.lane]
    set_terms(machine, allocation, job.lane, request)
    if reason == RESERVATION:
        bar_closed(machine, shape, _AFTER_EVERYTHING, state.now, allocation.terms.barred)
        if not allocation.terms.barred.used:
            return RESERVATION
        if job.cores > open_cores(machine):
            return OUTAGE
        return RESERVATION if select_nodes(machine, shape, job.core_memory, allocation) else OUTAGE
    free, down = _cores(machine, shape)
    if free < shape.cores:
        return OUTAGE if free + down >= shape.cores else CORES
    if job.core_memory and select_nodes(machine, shape, 0, allocation):
        return FRAGMENTATION if select_nodes(machine, shape, job.core_memory, allocation) else MEMORY
    if shape.least_gpus + shape.extra_gpus and fits_without_gpus(machine, shape, allocation):
        return GPUS
    return FRAGMENTATION


@inlined
def _cores(machine: Machine, shape: Shape) -> tuple[int, int]:
    """The free cores that a job may use, and those on such nodes that are down."""
    free = 0
    down = 0
    for index in range(len(machine.groups)):
        group = machine.groups[index]
        if may_use(machine, shape, index) and not group.absent:
            free += group.free_cores
            down += nodes_down(machine, index) * group.cores
    return free, down
