"""Operations on whole masks of nodes."""

import numpy as np

from batchcast.sim.kernels import Mask, count_bits, inlined


@inlined
def clear(mask: Mask) -> None:
    """Empty a mask."""
    for word in range(len(mask)):
        mask[word] = 0


@inlined
def add_all(mask: Mask, source: Mask, offset: int) -> None:
    """Add the nodes of another mask, which begins at this word of `source`."""
    for word in range(len(mask)):
        mask[word] |= source[offset + word]


@inlined
def range_bits(first: int, count: int) -> np.uint64:
    """The word for some consecutive nodes that lie within one."""
    return (~np.uint64(0) >> np.uint64(64 - count)) << np.uint64(first & 63)


@inlined
def add_range(mask: Mask, first: int, end: int) -> None:
    """Add the nodes from `first` up to `end`."""
    while first < end:
        stop = min(end, (first | 63) + 1)
        mask[first >> 6] |= range_bits(first, stop - first)
        first = stop


@inlined
def count_in_range(mask: Mask, first: int, end: int) -> int:
    """How many of the nodes from `first` up to `end` are in a mask."""
    count = 0
    while first < end:
        stop = min(end, (first | 63) + 1)
        count += count_bits(mask[first >> 6] & range_bits(first, stop - first))
        first = stop
    return count


@inlined
def contains(mask: Mask, part: Mask) -> bool:
    """Whether a mask has all the nodes of another."""
    lacking = np.uint64(0)
    for word in range(len(mask)):
        lacking |= part[word] & ~mask[word]
    return lacking == 0


@inlined
def overlap(one: Mask, other: Mask) -> bool:
    """Whether two masks have a node in common."""
    common = np.uint64(0)
    for word in range(len(one)):
        common |= one[word] & other[word]
    return common != 0
