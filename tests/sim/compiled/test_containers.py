"""The heap, bit sets, masks and machine operations, each against Python's own."""

import heapq
import math

import numpy as np
import pytest

from batchcast.sim.compiled import bitset, masks
from batchcast.sim.compiled.heap import Entry, pop, push
from batchcast.sim.compiled.intrinsics import count_bits, leading_zeros, lowest_bit, move, two_to_the
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import dtype
from batchcast.workloads.compiled import UNCOMPILED


def test_a_heap_gives_entries_by_key_and_then_by_tie():
    rng = np.random.default_rng(0)
    heap = np.zeros(300, dtype(Entry))
    size = 0
    expected = []
    for item, tie in enumerate(rng.permutation(len(heap)).tolist()):
        key = float(rng.integers(10))
        size = push(heap, size, key, tie, item)
        heapq.heappush(expected, (key, tie, item))
        while expected and (rng.random() < 0.3 or item == len(heap) - 1):
            assert heap[0].tolist() == heapq.heappop(expected)
            size = pop(heap, size)
    assert size == 0


@pytest.mark.parametrize("size", [1, 63, 64, 65, 4_095, 4_096, 300_000])
def test_a_bit_set_finds_the_following_member(size):
    rng = np.random.default_rng(size)
    words, levels = bitset.empty(size)
    members = set()
    numbers = [0, size - 1, size, *rng.integers(size, size=20).tolist()]
    for number in [*numbers, *rng.permutation(numbers).tolist()]:
        bitset.toggle(words, levels, number)
        members ^= {number}
        for start in numbers:
            expected = min((member for member in members if member >= start), default=-1)
            assert bitset.following(words, levels, start) == expected
    assert not words.any()


@pytest.mark.parametrize("size", [1, 63, 64, 65, 200])
@pytest.mark.parametrize("density", [0, 0.03, 0.5, 1])
def test_a_mask_answers_as_its_flags_do(size, density):
    flags = np.random.default_rng(size).random(size) < density
    mask = masks.from_flags(flags)
    assert len(mask) == masks._words_for(size)
    for number in range(size):
        assert masks.has(mask, number) is bool(flags[number])
        for member in (True, False):
            expected = next((each for each in range(number, size) if flags[each] == member), size)
            assert masks.next_number(mask, member, number, size) == expected
        if flags[: number + 1].any():
            assert masks.at_or_before(mask, number) == flags[: number + 1].nonzero()[0][-1]
    for number in range(size):
        masks.flip(mask, number)
    assert mask.tolist() == masks.from_flags(~flags).tolist()


@kernel
def describe_word(word: np.uint64) -> tuple[int, int, int]:
    return lowest_bit(word), leading_zeros(word), count_bits(word)


@pytest.mark.parametrize(
    ("word", "expected"),
    [(1, (0, 63, 1)), (0b101100, (2, 58, 3)), (2**63, (63, 0, 1)), (2**64 - 1, (0, 0, 64))],
)
def test_the_bits_of_a_word(word, expected):
    assert describe_word(np.uint64(word)) == expected


@kernel
def move_items(array: np.ndarray, target: int, source: int, count: int) -> None:
    move(array, target, source, count)


@pytest.mark.parametrize(
    ("target", "source", "count", "expected"),
    [(1, 0, 3, [0, 0, 1, 2]), (0, 1, 3, [1, 2, 3, 3]), (4, 3, 0, [0, 1, 2, 3])],
)
def test_items_move_whole_where_the_stretches_overlap(target, source, count, expected):
    entries = np.array([(number, number, number) for number in range(4)], dtype(Entry))
    move_items(entries, target, source, count)
    assert entries.tolist() == [(number, number, number) for number in expected]


@pytest.mark.skipif(not UNCOMPILED, reason="compiled code doesn't check")
@pytest.mark.parametrize("stretches", [(2, 0, 3), (0, 2, 3), (-1, 0, 1), (0, 0, -1)])
def test_a_move_out_of_bounds_is_an_error(stretches):
    with pytest.raises(IndexError, match="in an array of 4"):
        move_items(np.zeros(4), *stretches)


@kernel
def power_of_two(exponent: float) -> float:
    return two_to_the(exponent)


def test_a_power_of_two_is_the_same_to_the_last_bit_in_both_forms():
    exponents = (-30 * np.random.default_rng(0).random(20_000)).tolist()
    assert list(map(power_of_two, exponents)) == list(map(math.exp2, exponents))
