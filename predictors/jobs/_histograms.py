"""Forests whose leaves hold a histogram of the jobs that fall in them, and so predict a distribution."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from batchcast.predictors.jobs.features import RECENT, REQUEST
from batchcast.predictors.jobs.forest import _find_leaf, _flatten
from batchcast.predictors.jobs.learner import Examples
from batchcast.workloads.compiled import compiled

BUCKETS_PER_DOUBLING = 16
BUCKETS = 28 * BUCKETS_PER_DOUBLING
BUCKET_TOPS = 2 ** (np.arange(BUCKETS) / BUCKETS_PER_DOUBLING)  # from 1 MiB or 1 s, in steps of 4.4%
BUCKET_TOPS.flags.writeable = False  # every prediction shares it

# Part of a leaf's jobs: those so many buckets above the tree's anchor, and their run time over their limit.
_BAR = np.dtype([("offset", "i4"), ("chance", "f4"), ("length", "f4")])
# A leaf's bars, and the feature from which their offsets count.
_LEAF = np.dtype([("first", "i4"), ("end", "i4"), ("anchor", "i4")])
_LEFT_OUT = BUCKETS  # the offset of jobs that another forest sizes
_OFFSETS = 2 * BUCKETS + 1

Forest = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # nodes, roots, leaves and bars


def bucket_of(value: float) -> int:
    """The lowest bucket whose top is at least this value, within the range."""
    return min(math.ceil(math.log2(max(value, 1)) * BUCKETS_PER_DOUBLING), BUCKETS - 1)


class _Tree(NamedTuple):
    """A grown tree, and the histograms of its leaves."""

    splits: Any  # scikit-learn's tree
    anchor: int
    sizes: np.ndarray  # how many bars each node has
    bars: np.ndarray


class HistogramForest:
    """Keeps the latest `size` trees. `arrays` holds them as `add_forest` takes them.

    Every other tree measures a job against similar jobs, which suits reruns; the rest, against its request.
    """

    def __init__(self, size: int) -> None:
        self._trees: deque[_Tree] = deque(maxlen=size)
        self._anchors = cycle((RECENT, REQUEST))

    def __len__(self) -> int:
        return len(self._trees)

    def renew(self, trees: Sequence[Any], examples: Examples, left_out: np.ndarray) -> None:
        """Put these trees in place of the oldest. Every example counts, whether or not they grew on it."""
        buckets = np.ceil(np.log2(examples.values) * BUCKETS_PER_DOUBLING)
        offsets = {}
        for anchor in (RECENT, REQUEST):
            above = buckets - np.ceil(examples.rows[:, anchor] * BUCKETS_PER_DOUBLING)
            offsets[anchor] = np.where(left_out, _LEFT_OUT, above.clip(-BUCKETS, BUCKETS - 1)).astype(int)
        lengths = examples.runtimes / examples.limits
        for tree, anchor in zip(trees, self._anchors, strict=False):
            self._trees.append(_Tree(tree, anchor, *_bars(tree, examples.rows, offsets[anchor], lengths)))
        self.arrays = self._flattened()

    def _flattened(self) -> Forest:
        nodes, roots = _flatten([tree.splits for tree in self._trees])
        sizes = np.concatenate([np.empty(0, int), *(tree.sizes for tree in self._trees)])
        leaves = np.empty(len(nodes), _LEAF)
        leaves["end"] = sizes.cumsum()
        leaves["first"] = leaves["end"] - sizes
        leaves["anchor"] = np.repeat([tree.anchor for tree in self._trees], np.diff(roots, append=len(nodes)))
        bars = np.concatenate([np.empty(0, _BAR), *(tree.bars for tree in self._trees)])
        return nodes, roots, leaves, bars


def _bars(
    tree: Any, rows: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many bars each of a tree's nodes has, and those bars in order."""
    leaf = tree.tree_.apply(rows)
    keys, bar_of, counts = np.unique(
        leaf * _OFFSETS + offsets + BUCKETS, return_inverse=True, return_counts=True
    )
    bars, bar_leaf = np.empty(len(keys), _BAR), keys // _OFFSETS
    jobs = np.bincount(leaf)[bar_leaf]
    bars["offset"] = keys % _OFFSETS - BUCKETS
    bars["chance"], bars["length"] = counts / jobs, np.bincount(bar_of, lengths) / jobs
    return np.bincount(bar_leaf, minlength=tree.tree_.node_count), bars


@compiled
def add_forest(
    forest: Forest,
    row: np.ndarray,
    chances: np.ndarray,
    lengths: np.ndarray,
    lowest: int,
    highest: int,
) -> tuple[float, float]:
    """Add the mean of a row's histograms to the buckets in a range. Return the sums of what is left out."""
    nodes, roots, leaves, bars = forest
    share = 1 / len(roots)
    chance_left = length_left = 0.0
    for root in roots:
        leaf = leaves[_find_leaf(nodes, root, row)]
        anchor = math.ceil(row[leaf.anchor] * BUCKETS_PER_DOUBLING)
        for index in range(leaf.first, leaf.end):
            bar = bars[index]
            if bar.offset == _LEFT_OUT:
                chance_left += share * bar.chance
                length_left += share * bar.length
            else:
                bucket = min(max(anchor + bar.offset, lowest), highest)
                chances[bucket] += share * bar.chance
                lengths[bucket] += share * bar.length
    return chance_left, length_left
