"""Nodes' power states: shutting down, booting, failing and being repaired."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.blocks import _block_from, _refile, _split
from batchcast.sim.machine.closures import _count_drained
from batchcast.sim.machine.kept_room import _recount
from batchcast.sim.machine.records import (
    BOOTING,
    DOWN,
    IDLING,
    LINES,
    OFF,
    ON,
    RESUME,
    SHUTTING_DOWN,
    STARTING,
    STOPPING,
    Block,
    Machine,
    Rate,
)


@kernel
def _shut_down(machine: Machine, block: Block) -> None:
    """Start to switch off a block that is on and idle."""
    _set_power(machine, block, SHUTTING_DOWN)
    block.due = machine.now + machine.groups[block.group].shutdown_time
    machine.switches = True
    _refile(machine, block)


@kernel
def _wake(machine: Machine, block: Block) -> None:
    """Boot a block that is off or shutting down, as soon as it may. Then `_refile` it.

    The block is cut down to the nodes that the resume rate lets boot together.
    """
    slot, count = _book_slot(machine.rates[RESUME], machine.now, block.count)
    if count < block.count:
        _split(machine, block, count)
    block.wanted = True
    block.boot_at = max(slot, block.due)
    if block.power == OFF:
        block.backwards = False
        _boot_if_due(machine, block)


@kernel
def finish_transitions(machine: Machine) -> None:
    """Apply the shutdowns and boots that are due."""
    for group in range(len(machine.groups)):
        for phase in range(IDLING):
            line = machine.lines[group * LINES + phase]
            while line.first >= 0 and machine.blocks[line.first].due <= machine.now:
                block = machine.blocks[line.first]
                if phase == STOPPING:
                    _set_power(machine, block, OFF)
                if phase == STARTING:
                    _set_power(machine, block, ON)
                    block.wanted = False
                elif block.wanted:
                    _boot_if_due(machine, block)
                _refile(machine, block)


@kernel
def set_down(machine: Machine, node: int, down: bool) -> None:
    """Take a node that no job holds out of service, or put it back, on and idle."""
    block = _block_from(machine, node, node + 1)
    group = machine.groups[block.group]
    if down != (block.power == DOWN):
        sign = 1 if down else -1
        block.free_cores -= sign * group.cores
        group.free_cores -= sign * group.cores
        machine.free_cores -= sign * group.cores
        _count_drained(machine, block, -sign * group.cores)
        machine.down_nodes += sign
        block.wanted = False
        block.due = machine.now
        _set_power(machine, block, DOWN if down else ON)
    _refile(machine, block)
    _recount(machine, block)


@inlined
def set_presence(machine: Machine, group: int, absent: bool, retired: bool) -> None:
    """Note that a group is added, not there yet, or retired. Then `set_down` its nodes."""
    machine.groups[group].absent = absent
    machine.groups[group].retired = retired


@inlined
def note_outage(machine: Machine) -> None:
    """Note that nodes fail or are drained now."""
    machine.last_outage = machine.now


@kernel
def _next_slot(rate: Rate, now: float, ahead: int) -> float:
    """When a rate allows one more node, after `ahead` others."""
    if rate.limit == 0:
        return now
    if now >= rate.minute + 60:
        return now + 60 * (ahead // rate.limit)
    return max(now, rate.minute + 60 * ((rate.booked + ahead) // rate.limit))


@kernel
def _book_slot(rate: Rate, now: float, nodes: int) -> tuple[float, int]:
    """Book a rate's next slot for up to so many nodes. Return its time, and how many it has room for."""
    if rate.limit == 0:
        return now, nodes
    slot = _next_slot(rate, now, 0)
    if slot >= rate.minute + 60:
        rate.minute = slot
        rate.booked = 0
    nodes = min(nodes, max(rate.limit - rate.booked, 1))
    rate.booked += nodes
    return slot, nodes


@kernel
def _boot_if_due(machine: Machine, block: Block) -> None:
    block.due = block.boot_at
    if block.boot_at <= machine.now:
        _set_power(machine, block, BOOTING)
        block.due += machine.groups[block.group].boot_time
        machine.meters[BOOTING].boots += block.count


@kernel
def _set_power(machine: Machine, block: Block, power: int) -> None:
    block.power = power
    machine.version += 1
    if machine.detail:
        change = machine.power_changes[machine.power_change_count]
        change.time = machine.now
        change.first = block.first
        change.count = block.count
        change.power = power
        machine.power_change_count += 1
