"""The cluster's power saving, like Slurm's. It acts on three knobs of each group, which policies turn."""

import math

from batchcast.sim.compiled.hooks import call
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.blocks import _block_from, _placement_key, _refile, next_free
from batchcast.sim.machine.power import _book_slot, _next_slot, _shut_down, _wake
from batchcast.sim.machine.records import (
    ASLEEP,
    COMING_IDLE,
    COMING_IN_USE,
    FAILED,
    FALLING_ASLEEP,
    IDLING,
    LINES,
    ON_IDLE,
    ON_IN_USE,
    RESUME,
    SUSPEND,
    TIERS,
    Machine,
)


def set_rates(machine: Machine, suspend_rate: int, resume_rate: int) -> None:
    """Limit how many nodes a minute are switched off and on. 0 is no limit."""
    machine.rates["limit"][[SUSPEND, RESUME]] = suspend_rate, resume_rate


@kernel
def set_knobs(machine: Machine, group: int, idle_time: float, spare_nodes: int, min_nodes: int) -> None:
    """Have a group's nodes switched off after so long idle, but for so many idle ones and so many in all."""
    machine.groups[group].idle_time = idle_time
    machine.groups[group].spare_nodes = spare_nodes
    machine.groups[group].min_nodes = min_nodes


@inlined
def keep_on(machine: Machine, group: int, kept_on: bool) -> None:
    """Keep all of a group's nodes on whatever its knobs say, or no longer."""
    machine.groups[group].kept_on = kept_on


@kernel
def save_power(machine: Machine) -> float:
    """Switch nodes off and on as the knobs say. Return when a transition or a timeout is next due."""
    due = math.inf
    for group in range(len(machine.groups)):
        due = min(due, _switch_off_idle(machine, group))
        _wake_missing(machine, group)
        for phase in range(IDLING):
            first = machine.lines[group * LINES + phase].first
            if first >= 0:
                due = min(due, machine.blocks[first].due)
    return due


@kernel
def nodes_in_use(machine: Machine, group: int) -> int:
    """How many of a group's nodes hold a job, those that boot for one included."""
    return machine.census[group * TIERS + ON_IN_USE] + machine.census[group * TIERS + COMING_IN_USE]


@inlined
def nodes_awake(machine: Machine, group: int) -> int:
    """How many of a group's nodes hold no job, and are on or booting."""
    return machine.census[group * TIERS + ON_IDLE] + machine.census[group * TIERS + COMING_IDLE]


@inlined
def nodes_down(machine: Machine, group: int) -> int:
    """How many of a group's nodes are out of service."""
    return machine.census[group * TIERS + FAILED]


@kernel
def _wanted_idle(machine: Machine, index: int) -> int:
    """How many idle nodes a group must keep on."""
    group = machine.groups[index]
    if group.kept_on:
        return group.count
    return max(group.spare_nodes, group.min_nodes - nodes_in_use(machine, index))


@kernel
def _switch_off_idle(machine: Machine, group: int) -> float:
    """Switch off a group's surplus nodes that have timed out. Return when the next one will."""
    line = machine.lines[group * LINES + IDLING]
    rate = machine.rates[SUSPEND]
    surplus = machine.census[group * TIERS + ON_IDLE] - _wanted_idle(machine, group)
    while surplus > 0 and line.first >= 0:
        oldest = machine.blocks[line.first]
        due = max(oldest.due + machine.groups[group].idle_time, _next_slot(rate, machine.now, 0))
        if due > machine.now:
            return due
        _, count = _book_slot(rate, machine.now, min(surplus, oldest.count))
        first = oldest.first
        if oldest.backwards:
            first += oldest.count - count
        _shut_down(machine, _block_from(machine, first, first + count))
        surplus -= count
    return math.inf


@kernel
def _wake_missing(machine: Machine, index: int) -> None:
    group = machine.groups[index]
    census = index * TIERS
    sleeping = machine.census[census + ASLEEP] + machine.census[census + FALLING_ASLEEP]
    missing = min(_wanted_idle(machine, index) - nodes_awake(machine, index), sleeping)
    while missing > 0:
        tier = ASLEEP if machine.census[census + ASLEEP] else FALLING_ASLEEP
        key = _placement_key(machine, index, tier, group.cores)
        first = next_free(machine, key + group.first_node) - key
        missing -= call(machine.keeps_asleep, machine, first, missing)
        if missing == 0:
            return
        block = _block_from(machine, first, first + missing)
        _wake(machine, block)
        _refile(machine, block)
        missing -= block.count


@kernel
def allow_sleep(machine: Machine, node: int, end: int, sleeps: bool) -> None:
    """Let power saving switch off the nodes from `node` up to `end`, or exclude them from it."""
    machine.switches = True
    while node < end:
        block = _block_from(machine, node, end)
        block.sleeps = sleeps
        _refile(machine, block)
        node += block.count


@kernel
def switch(machine: Machine, node: int, on: bool) -> None:
    """Switch on a node that is off or shutting down, or switch off one that is on and idle."""
    block = _block_from(machine, node, node + 1)
    if on and (block.tier == ASLEEP or block.tier == FALLING_ASLEEP):
        _wake(machine, block)
        _refile(machine, block)
    elif not on and block.tier == ON_IDLE:
        _shut_down(machine, block)
