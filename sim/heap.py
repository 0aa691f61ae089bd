"""A binary heap in an array of records. The caller keeps its size."""

from batchcast.sim.struct import Array, kernel


class Entry:
    key: float
    tie: int  # decides between equal keys, and says what the entry stands for


@kernel
def push(heap: Array[Entry], size: int, key: float, tie: int) -> int:
    """Add an entry, and return the new size."""
    hole = size
    while hole > 0:
        parent = heap[(hole - 1) >> 1]
        if precedes(parent.key, parent.tie, key, tie):
            break
        heap[hole] = parent
        hole = (hole - 1) >> 1
    heap[hole].key, heap[hole].tie = key, tie
    return size + 1


@kernel
def pop(heap: Array[Entry], size: int) -> int:
    """Remove heap[0], the least entry, and return the new size."""
    size -= 1
    last, hole, child = heap[size], 0, 1
    while child < size:
        left, right = heap[child], heap[child + 1]
        if child + 1 < size and precedes(right.key, right.tie, left.key, left.tie):
            child += 1
        if precedes(last.key, last.tie, heap[child].key, heap[child].tie):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = last
    return size


@kernel
def precedes(key: float, tie: int, other_key: float, other_tie: int) -> bool:
    return key < other_key or (key == other_key and tie < other_tie)
