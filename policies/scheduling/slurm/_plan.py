"""The plan of one backfill pass: which nodes are booked for waiting jobs, and when."""

import math

from batchcast.policies.scheduling.slurm._records import Plan
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.kernels.nodes import NodeSet, add_bits


@kernel
def bar_booked(plan: Plan, start: float, end: float, barred: NodeSet) -> float:
    """Bar the nodes that are booked at any time from `start` to `end`, and return when the first is free."""
    first_end = math.inf
    for index in range(plan.count):
        booking = plan.bookings[index]
        if booking.start <= end and booking.end > start:
            first_end = min(first_end, booking.end)
            for position in range(booking.first_word, booking.last_word):
                word = plan.words[position]
                add_bits(barred, word.position, word.bits)
    return first_end


@kernel
def book(plan: Plan, start: float, end: float, nodes: NodeSet) -> None:
    """Keep these nodes from other jobs for a time."""
    booking = plan.bookings[plan.count]
    plan.count += 1
    booking.start = start
    booking.end = end
    booking.first_word = plan.word_count
    for position in range(len(nodes.words)):
        if nodes.words[position]:
            plan.words[plan.word_count].position = position
            plan.words[plan.word_count].bits = nodes.words[position]
            plan.word_count += 1
    booking.last_word = plan.word_count


@inlined
def is_full(plan: Plan, words: int) -> bool:
    """Whether a further booking, from a mask of so many words, might not fit. That ends the pass."""
    return plan.count == len(plan.bookings) or plan.word_count + words > len(plan.words)
