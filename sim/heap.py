"""A binary heap in an array of records. The caller keeps its size."""

from batchcast.sim.struct import Array, kernel


class Entry:
    """Entries are ordered by these fields in turn."""

    key: float
    tie: int
    item: int


@kernel
def push(heap: Array[Entry], size: int, key: float, tie: int, item: int) -> int:
    """Add an entry, and return the new size. The array needs one place to spare."""
    new, hole = heap[size + 1], size
    new.key, new.tie, new.item = key, tie, item
    while hole > 0 and _before(new, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = new
    return size + 1


@kernel
def pop(heap: Array[Entry], size: int) -> int:
    """Remove heap[0], the least entry, and return the new size."""
    size -= 1
    last, hole, child = heap[size], 0, 1
    while child < size:
        if child + 1 < size and _before(heap[child + 1], heap[child]):
            child += 1
        if _before(last, heap[child]):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = last
    return size


@kernel
def _before(one: Entry, other: Entry) -> bool:
    if one.key == other.key and one.tie == other.tie:
        return one.item < other.item
    return precedes(one.key, one.tie, other.key, other.tie)


@kernel
def precedes(key: float, tie: int, other_key: float, other_tie: int) -> bool:
    return key < other_key or (key == other_key and tie < other_tie)
