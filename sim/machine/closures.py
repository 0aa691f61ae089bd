"""Closures keep jobs off some nodes for a time: maintenance, reservations for others, and drains.

A job may not be expected to run into a closure that was announced. One that was not bars its nodes only
once it has begun, and the scheduler doesn't know when it will end.
"""

import math

import numpy as np

from batchcast.sim.compiled.intrinsics import move
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.machine.records import Allocation, Machine, Shape


@kernel
def bar_closed(machine: Machine, shape: Shape, start: float, end: float, allocation: Allocation) -> float:
    """Add the nodes that are closed to a job with this start and end to those that the allocation bars.

    Return when the first of the announced closures among them ends.
    """
    reopens = math.inf
    for index in range(machine.closures_over, len(machine.closures)):
        closure = machine.closures[index]
        if closure.start >= end and closure.start > machine.now:
            break
        if closure.known_from > machine.now:
            continue
        applies = closure.end > start if closure.announced else closure.start <= machine.now
        if not applies or machine.welcome[shape.index * machine.audiences + closure.audience]:
            continue
        for word in range(len(allocation.barred)):
            earlier = allocation.barred[word] if allocation.bars else np.uint64(0)
            allocation.barred[word] = earlier | machine.closure_masks[closure.mask + word]
        allocation.bars = True
        if closure.announced:
            reopens = min(reopens, closure.end)
            allocation.longest = max(allocation.longest, closure.start - start)
    return reopens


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
