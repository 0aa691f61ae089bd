"""Sets of nodes, one bit each."""

import numpy as np

from batchcast.sim.compiled.intrinsics import count_bits
from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.compiled.masks import Mask, next_number
from batchcast.sim.compiled.struct import Struct, struct


@struct
class NodeSet(Struct):
    """Some nodes. On most sites most sets stay empty, and then no operation looks at their words."""

    words: Mask
    used: bool  # something was added since it was last cleared


@inlined
def clear(nodes: NodeSet) -> None:
    """Remove every node."""
    if nodes.used:
        nodes.used = False
        for word in range(len(nodes.words)):
            nodes.words[word] = 0


@inlined
def add_bits(nodes: NodeSet, word: int, bits: np.uint64) -> None:
    """Add some of the 64 nodes of one word."""
    nodes.used = True
    nodes.words[word] |= bits


@inlined
def range_bits(first: int, count: int) -> np.uint64:
    """The word for some consecutive nodes that lie within one."""
    return (~np.uint64(0) >> np.uint64(64 - count)) << np.uint64(first & 63)


@inlined
def add_range(nodes: NodeSet, first: int, end: int) -> None:
    """Add the nodes from `first` up to `end`."""
    while first < end:
        stop = min(end, (first | 63) + 1)
        add_bits(nodes, first >> 6, range_bits(first, stop - first))
        first = stop


@inlined
def remove_range(nodes: NodeSet, first: int, end: int) -> None:
    """Remove the nodes from `first` up to `end`."""
    while first < end:
        stop = min(end, (first | 63) + 1)
        nodes.words[first >> 6] &= ~range_bits(first, stop - first)
        first = stop


@inlined
def add_mask(nodes: NodeSet, masks: Mask, offset: int) -> None:
    """Add the nodes of the mask that begins at this word of a table of masks."""
    nodes.used = True
    for word in range(len(nodes.words)):
        nodes.words[word] |= masks[offset + word]


@inlined
def add_all_but(nodes: NodeSet, masks: Mask, offset: int) -> None:
    """Add every node that such a mask lacks."""
    nodes.used = True
    for word in range(len(nodes.words)):
        nodes.words[word] |= ~masks[offset + word]


@inlined
def add_set(nodes: NodeSet, other: NodeSet) -> None:
    """Add the nodes of another set."""
    if other.used:
        add_mask(nodes, other.words, 0)


@inlined
def copy_set(nodes: NodeSet, other: NodeSet) -> None:
    """Make a set the same as another."""
    clear(nodes)
    add_set(nodes, other)


@inlined
def next_inside(nodes: NodeSet, node: int, end: int) -> int:
    """The first node from this one on that is in a set. It is at most `end`."""
    if nodes.used:
        return next_number(nodes.words, True, node, end)
    return end


@inlined
def next_outside(nodes: NodeSet, node: int, end: int) -> int:
    """The first node from this one on that is not in a set. It is at most `end`."""
    if nodes.used:
        return next_number(nodes.words, False, node, end)
    return node


@inlined
def count_outside(nodes: NodeSet, first: int, end: int) -> int:
    """How many of the nodes from `first` up to `end` are not in a set."""
    if not nodes.used or first >= end:
        return end - first
    last = end - 1
    inside = 0
    for word in range(first >> 6, last >> 6):
        inside += count_bits(nodes.words[word])
    inside += count_bits(nodes.words[last >> 6] & range_bits(0, (last & 63) + 1))
    inside -= count_bits(nodes.words[first >> 6] & ~(~np.uint64(0) << np.uint64(first & 63)))
    return end - first - inside


@inlined
def contains(nodes: NodeSet, part: NodeSet) -> bool:
    """Whether a set has all the nodes of another."""
    if not part.used:
        return True
    lacking = np.uint64(0)
    for word in range(len(nodes.words)):
        lacking |= part.words[word] & ~nodes.words[word]
    return not lacking


@inlined
def differ(one: NodeSet, other: NodeSet) -> bool:
    """Whether either of two sets has a node that the other lacks."""
    return not (contains(one, other) and contains(other, one))


@inlined
def overlap(one: NodeSet, other: NodeSet) -> bool:
    """Whether two sets have a node in common."""
    common = np.uint64(0)
    for word in range(len(one.words)):
        common |= one.words[word] & other.words[word]
    return bool(common)
