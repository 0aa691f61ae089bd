"""A power cap: no job starts that would take the nodes above it. Jobs that run already carry on."""

import math

from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.machine.blocks import block_of, ceiling
from batchcast.sim.machine.draw import floor_draw, least_draw, next_cap_for, share_draw
from batchcast.sim.machine.records import Machine
from batchcast.sim.reasons import OVER_CAP, POWER_CAP, READY
from batchcast.sim.running.attempts import give_up
from batchcast.sim.running.checks import check
from batchcast.sim.running.state import State
from batchcast.sim.running.watts import take_watts
from batchcast.sim.spec import Rules


def install(state: State, rules: Rules) -> None:
    """Have `check` keep to the cap, and reject the jobs that never could."""
    machine = state.machine
    caps = [(time, min(round(kilowatts * 1e12), 2**62)) for time, kilowatts in rules.power_caps]
    machine.caps = [(-math.inf, machine.cap), *caps]  # there is none before the first
    state.rules.add(_keep_to_cap, state, machine)
    state.admissible.add(_always_too_much, state, machine)
    state.on_start.add(_note_draw, state, machine)
    state.on_settled.add(_reject_stuck, state, machine)


@kernel
def _keep_to_cap(state: State, machine: Machine, handle: int) -> int:
    allocation = state.allocation
    total = machine.ceiling
    for index in range(allocation.count):
        share = allocation.shares[index]
        node = share.first
        while node < share.first + share.count:
            block = block_of(machine, node)
            count = min(block.first + block.count, share.first + share.count) - node
            more = ceiling(machine, block, share.cores, share.gpus) - block.ceiling
            if share.owner != handle:  # another part of the job may be on the same node
                more = max(more, share_draw(machine, machine.groups[block.group], share.cores, share.gpus))
            total += count * more
            node += count
    allocation.excess_nanowatts = total - machine.cap
    return POWER_CAP if total > machine.cap else READY


@kernel
def _note_draw(state: State, machine: Machine, handle: int) -> int:
    """Note about how much a job's end will save, so that a reservation can look ahead."""
    job = state.queue.jobs[handle]
    job.nanowatts = 0
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        group = machine.groups[machine.blocks[share.first].group]
        job.nanowatts += share.count * share_draw(machine, group, share.cores, share.gpus)
        index = share.next
    take_watts(state, job)
    return 0


@kernel
def _always_too_much(state: State, machine: Machine, handle: int) -> int:
    """OVER_CAP if a job would break every cap to come even alone, in each of its partitions."""
    lane = state.queue.jobs[handle].lane
    while lane >= 0:
        allowed_at, _ = next_cap_for(machine, floor_draw(machine) + least_draw(machine, machine.shapes[lane]))
        if allowed_at < math.inf:
            return 0
        lane = state.queue.lanes[lane].fallback
    return OVER_CAP


@kernel
def _reject_stuck(state: State, machine: Machine, _: int) -> int:
    """Reject a waiting job once no cap to come allows it: by the estimate, or on an empty cluster."""
    queue = state.queue
    at_rest = state.running.count == 0 and state.future.power_due == math.inf
    is_final = at_rest and machine.cap_index == len(machine.caps) - 1
    if not (is_final or machine.caps[machine.cap_index].time == state.now):
        return 0
    for position in range(queue.active_count):
        job = queue.jobs[queue.lanes[queue.active[position].lane].first]
        if _always_too_much(state, machine, job.handle) or (is_final and check(state, job) == POWER_CAP):
            give_up(state, job, OVER_CAP)
            return 0
    return 0
