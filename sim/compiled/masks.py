"""Masks: plain sets of small numbers, one bit each, in an array of 64-bit words.

A number's word is `number >> 6`, and its bit there is `number & 63`. That word ends at `number | 63`.
"""

import numpy as np

from batchcast.sim.compiled.intrinsics import leading_zeros, lowest_bit
from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array

Mask = Array[np.uint64]
_ONE = np.uint64(1)


def _words_for(size: int) -> int:
    """The length of a mask for the numbers below `size`."""
    return size // 64 + 1


def from_flags(flags: np.ndarray) -> np.ndarray:
    """The mask of the positions at which an array is true."""
    padded = np.zeros(64 * _words_for(len(flags)), bool)
    padded[: len(flags)] = flags
    return np.packbits(padded, bitorder="little").view("<u8")


@inlined
def flip(mask: Mask, number: int) -> None:
    """Add a number that is absent, or remove one that is present."""
    mask[number >> 6] ^= _ONE << np.uint64(number & 63)


@inlined
def has(mask: Mask, number: int) -> bool:
    """Whether a number is a member."""
    return bool((mask[number >> 6] >> np.uint64(number & 63)) & _ONE)


@inlined
def at_or_before(mask: Mask, number: int) -> int:
    """The greatest member that is at most `number`. There must be one."""
    word = mask[number >> 6] << np.uint64(63 - (number & 63))
    while word == 0:
        number = (number | 63) - 64
        word = mask[number >> 6]
    return number - leading_zeros(word)


@kernel
def next_number(mask: Mask, member: bool, number: int, end: int) -> int:
    """The first number from `number` on that is a member, or that isn't. It is at most `end`."""
    while number < end:
        word = mask[number >> 6]
        if not member:
            word = ~word
        word >>= np.uint64(number & 63)
        if word:
            return min(number + lowest_bit(word), end)
        number = (number | 63) + 1
    return end
