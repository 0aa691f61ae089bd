"""The plan of one backfill pass: which nodes are booked for waiting jobs, and when."""

import math

from batchcast.policies.scheduling.slurm._records import Controller, Plan
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels import State
from batchcast.sim.kernels.nodes import NodeSet, add_bits


@kernel
def bar_booked(plan: Plan, start: float, end: float, barred: NodeSet) -> float:
    """Bar the nodes that are booked at any time from `start` to `end`, and return when the first is free."""
    first_end = math.inf
    for index in range(plan.count):
        booking = plan.bookings[index]
        if booking.start <= end and booking.end > start:
            first_end = min(first_end, booking.end)
            offset = index * len(barred.words)
            for position in range(offset, offset + booking.word_count):
                word = plan.used_words[position]
                add_bits(barred, word, plan.masks[offset + word])
    return first_end


@kernel
def book(plan: Plan, start: float, end: float, nodes: NodeSet) -> None:
    """Keep these nodes from other jobs for a time."""
    words = len(nodes.words)
    index = plan.count - 1
    while index >= 0 and (plan.bookings[index].start != start or plan.bookings[index].end != end):
        index -= 1
    if index < 0:
        index = _add_booking(plan, start, end, words)
    booking = plan.bookings[index]
    offset = index * words
    for word in range(words):
        if nodes.words[word]:
            if not plan.masks[offset + word]:
                plan.used_words[offset + booking.word_count] = word
                booking.word_count += 1
            plan.masks[offset + word] |= nodes.words[word]


@inlined
def _add_booking(plan: Plan, start: float, end: float, words: int) -> int:
    """Add a booking without nodes, and return its index."""
    index = plan.count
    plan.count += 1
    booking = plan.bookings[index]
    booking.start = start
    booking.end = end
    booking.word_count = 0
    for word in range(words):
        plan.masks[index * words + word] = 0
    return index


@inlined
def is_full(plan: Plan) -> bool:
    """Whether a further booking might not fit. That ends the pass."""
    return plan.count == len(plan.bookings)


@inlined
def round_down(controller: Controller, time: float) -> float:
    """Bookings begin and end at multiples of `bf_resolution`."""
    return math.floor(time / controller.bf_resolution) * controller.bf_resolution


@inlined
def window_end(state: State, controller: Controller) -> float:
    """No nodes are sought for a job from this time on."""
    return round_down(controller, state.now + controller.bf_window)
