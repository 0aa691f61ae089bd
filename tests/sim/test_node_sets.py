"""Sets of nodes agree with Python's own."""

from types import SimpleNamespace

import numpy as np
import pytest

from batchcast.sim.machine import node_sets
from batchcast.sim.machine.allocations import new_node_set

NODES = 200


def random_set(rng, ranges):
    nodes = new_node_set(SimpleNamespace(block_starts=range(NODES // 64 + 1)))
    members = set()
    for _ in range(ranges):
        first, end = sorted(rng.integers(0, NODES + 1, 2).tolist())
        node_sets.add_range(nodes, first, end)
        members.update(range(first, end))
    return nodes, members


@pytest.mark.parametrize("seed", range(12))
def test_operations_agree_with_sets(seed):
    rng = np.random.default_rng(seed)
    (one, mine), (other, theirs) = random_set(rng, seed % 3), random_set(rng, seed % 4)
    for first in range(0, NODES, 13):
        rest = set(range(first, NODES))
        assert node_sets.count_outside(one, first, NODES) == len(rest - mine)
        for end in range(first, NODES, 17):
            assert node_sets.count_outside(one, first, end) == len(set(range(first, end)) - mine)
        assert node_sets.next_inside(one, first, NODES) == min(rest & mine, default=NODES)
        assert node_sets.next_outside(one, first, NODES) == min(rest - mine, default=NODES)
    assert node_sets.contains(one, other) == (mine >= theirs)
    assert node_sets.overlap(one, other) == bool(mine & theirs)
    assert node_sets.differ(one, other) == (mine != theirs)
    node_sets.copy_set(one, other)
    assert not node_sets.differ(one, other)
    first, end = sorted(rng.integers(0, NODES + 1, 2).tolist())
    node_sets.remove_range(one, first, end)
    left = {node for node in range(NODES) if not node_sets.count_outside(one, node, node + 1)}
    assert left == theirs - set(range(first, end))
