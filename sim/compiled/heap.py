"""A binary heap in an array of records. The caller keeps its size."""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array


class Entry:
    """An item, ordered by its key and then by its tie."""

    key: float
    tie: int
    item: int


@kernel
def push(heap: Array[Entry], size: int, key: float, tie: int, item: int) -> int:
    """Add an entry, and return the new size."""
    hole = size
    while hole > 0:
        parent = (hole - 1) >> 1
        if not precedes(key, tie, heap[parent].key, heap[parent].tie):
            break
        heap[hole] = heap[parent]
        hole = parent
    entry = heap[hole]
    entry.key = key
    entry.tie = tie
    entry.item = item
    return size + 1


@kernel
def pop(heap: Array[Entry], size: int) -> int:
    """Remove heap[0], the least entry, and return the new size."""
    size -= 1
    last = heap[size]
    hole = 0
    child = 1
    while child < size:
        # Past the end stands the last entry, which ends the descent if it is chosen.
        if precedes(heap[child + 1].key, heap[child + 1].tie, heap[child].key, heap[child].tie):
            child += 1
        if not precedes(heap[child].key, heap[child].tie, last.key, last.tie):
            break
        heap[hole] = heap[child]
        hole = child
        child = 2 * child + 1
    heap[hole] = last
    return size


@inlined
def precedes(key: float, tie: int, other_key: float, other_tie: int) -> bool:
    """Whether one key and tie come before another. It has no branch, which would often be mispredicted."""
    return (key < other_key) | ((key == other_key) & (tie < other_tie))


@inlined
def pair(first: int, second: int) -> int:
    """Two numbers below 2**31 as one, which sorts by the first and then by the second."""
    return (first << 32) + second


@inlined
def unpair(both: int) -> tuple[int, int]:
    """The two numbers of a `pair`."""
    return both >> 32, both & 0xFFFFFFFF
