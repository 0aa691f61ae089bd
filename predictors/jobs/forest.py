"""Fitted trees as flat arrays, which compiled code walks in microseconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchcast.workloads.compiled import compiled

# The children are positions in the same array. A leaf's feature is negative.
NODE = np.dtype([("threshold", "f8"), ("left", "i4"), ("right", "i4"), ("feature", "i4")], align=True)


def _flatten(trees: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of all the trees in one array, and the position of each tree's root."""
    sizes = [tree.tree_.node_count for tree in trees]
    roots = np.cumsum([0, *sizes])[:-1]
    nodes = np.empty(sum(sizes), NODE)
    for tree, root, size in zip(trees, roots, sizes, strict=True):
        part = nodes[root : root + size]
        part["threshold"], part["feature"] = tree.tree_.threshold, tree.tree_.feature
        part["left"], part["right"] = tree.tree_.children_left + root, tree.tree_.children_right + root
    return nodes, roots


@compiled
def _find_leaf(nodes: np.ndarray, position: int, row: np.ndarray) -> int:
    """Where a row ends up, starting from the node at `position`."""
    while nodes[position].feature >= 0:
        node = nodes[position]
        position = node.left if row[node.feature] <= node.threshold else node.right
    return position


class MeanForest:
    """The mean of what the trees predict or, for classifiers, of the chance that they give to True."""

    def __init__(self, trees: Sequence[Any]) -> None:
        self._nodes, self._roots = _flatten(trees)
        values = [tree.tree_.value[:, 0] @ np.array(getattr(tree, "classes_", [1]), float) for tree in trees]
        self._values = np.concatenate(values)

    def __call__(self, row: np.ndarray) -> float:
        return _mean_of_leaves(self._nodes, self._roots, self._values, row)


@compiled
def _mean_of_leaves(nodes: np.ndarray, roots: np.ndarray, values: np.ndarray, row: np.ndarray) -> float:
    total = 0.0
    for root in roots:
        total += values[_find_leaf(nodes, root, row)]
    return total / len(roots)
