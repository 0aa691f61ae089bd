"""Closures keep jobs off some nodes for a time: maintenance, reservations for others, and drains.

A job may not be expected to run into a closure that was announced. One that was not bars its nodes only
once it has begun, and the scheduler doesn't know when it will end.
"""

import math

import numpy as np

from batchcast.sim.compiled import masks
from batchcast.sim.compiled.intrinsics import move
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.allocations import Allocation, note_longest
from batchcast.sim.machine.node_sets import NodeSet, add_mask, clear, count_outside
from batchcast.sim.machine.records import Block, Machine, Shape
from batchcast.sim.spec import Audience, Closure, Rules


def set_closures(machine: Machine, rules: Rules) -> None:
    """Give the machine the site's closures."""
    audiences = {audience: index for index, audience in enumerate(rules.audiences())}
    words = len(machine.block_starts)
    records = []
    for index, closure in enumerate(rules.closures):
        audience = audiences[closure.audience]
        for_nobody = closure.audience == Audience()
        fields = (index * words, audience, for_nobody, closure.announced, closure.known_from)
        records += [(*period, *fields) for period in closure.periods]
    machine.closures = sorted(records)
    machine.closure_masks = np.concatenate([node_mask(machine, closure) for closure in rules.closures])
    machine.clear_until = machine.closures["start"].min(initial=math.inf)


def set_welcome(machine: Machine, welcome: np.ndarray) -> None:
    """Say for each shape and audience whether such jobs may use the nodes that are kept for the audience."""
    machine.welcome = welcome.ravel()
    machine.audiences = welcome.shape[1]


def node_mask(machine: Machine, closure: Closure) -> np.ndarray:
    """A closure's nodes."""
    flags = np.zeros(len(machine.blocks), bool)
    for nodes in closure.nodes:
        flags[nodes.start : nodes.stop] = True
    return masks.from_flags(flags)


@inlined
def bar_closed(machine: Machine, shape: Shape, start: float, end: float, barred: NodeSet) -> float:
    """Add the nodes that are closed to a job with this start and end to a set.

    Return when the first of the announced closures among them ends.
    """
    reopens, _ = _find_closed(machine, shape, start, end, barred)
    return reopens


@inlined
def avoid_closed(machine: Machine, shape: Shape, start: float, end: float, allocation: Allocation) -> float:
    """The same for an allocation's terms. It also notes how short a job would meet fewer closures."""
    reopens, longest = _find_closed(machine, shape, start, end, allocation.terms.barred)
    note_longest(allocation, longest)
    return reopens


@kernel
def _find_closed(
    machine: Machine, shape: Shape, start: float, end: float, barred: NodeSet
) -> tuple[float, float]:
    reopens = math.inf
    longest = -1.0
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start >= end and closure.start > machine.now:
            break
        if closure.known_from > machine.now:
            continue
        applies = closure.end > start if closure.announced else closure.start <= machine.now
        if not applies or machine.welcome[shape.index * machine.audiences + closure.audience]:
            continue
        add_mask(barred, machine.closure_masks, closure.mask)
        if closure.announced:
            reopens = min(reopens, closure.end)
            longest = max(longest, closure.start - start)
    return reopens, longest


@kernel
def drop_ended(machine: Machine) -> None:
    """Move the closures that have ended out of the way."""
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start > machine.now:
            return
        if closure.end <= machine.now:
            first = machine.closures_over
            move(machine.closures, first + 1, first, index - first)
            machine.closures_over += 1


@kernel
def find_drained(machine: Machine) -> None:
    """Note the drains that are under way, after a closure has ended or one of them has begun."""
    clear(machine.drained)
    machine.clear_until = math.inf
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        has_begun = closure.start <= machine.now
        if has_begun and closure.for_nobody and not closure.announced:
            add_mask(machine.drained, machine.closure_masks, closure.mask)
        elif has_begun or closure.announced:
            machine.clear_until = min(machine.clear_until, closure.start)
    machine.drained_cores = 0
    node = 0
    while node < len(machine.blocks):
        block = machine.blocks[node]
        _count_drained(machine, block, block.free_cores)
        node += block.count


@inlined
def _count_drained(machine: Machine, block: Block, cores: int) -> None:
    """Note that each node of a block has so many more free cores, if it is drained."""
    if machine.drained.used:
        others = count_outside(machine.drained, block.first, block.first + block.count)
        machine.drained_cores += cores * (block.count - others)


@inlined
def open_cores(machine: Machine) -> int:
    """The free cores that are not drained."""
    return machine.free_cores - machine.drained_cores
