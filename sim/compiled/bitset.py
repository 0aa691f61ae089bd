"""An ordered set of whole numbers. Each level's bits tell which words of the level below aren't empty.

A word has 64 bits, so a number's word is `number >> 6`, and its bit there is `number & 63`.
"""

import numpy as np

from batchcast.sim.compiled.intrinsics import lowest_bit
from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.compiled.struct import Array

_ONE = np.uint64(1)


def empty(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The words of a set for numbers up to `size`, and where each level starts in them."""
    lengths = [size // 64 + 2]  # each level has a spare word, since a search looks one past the last
    while lengths[-1] > 2:
        lengths.append(lengths[-1] // 64 + 2)
    return np.zeros(sum(lengths), np.uint64), np.cumsum([0, *lengths[:-1]])


@inlined
def toggle(words: Array[np.uint64], levels: Array[int], number: int) -> None:
    """Add a number that is absent, or remove one that is present."""
    for level in range(len(levels)):
        position = levels[level] + (number >> 6)
        before = words[position]
        after = before ^ (_ONE << np.uint64(number & 63))
        words[position] = after
        if before and after:
            return
        number >>= 6


@inlined
def following(words: Array[np.uint64], levels: Array[int], number: int) -> int:
    """The least member that is at least `number`, or -1."""
    for level in range(len(levels)):
        word = words[levels[level] + (number >> 6)] >> np.uint64(number & 63)
        if word:
            number += lowest_bit(word)
            for below in range(level - 1, -1, -1):
                number = (number << 6) + lowest_bit(words[levels[below] + number])
            return number
        number = (number >> 6) + 1
    return -1
