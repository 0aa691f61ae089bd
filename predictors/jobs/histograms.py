"""Forests whose leaves hold a histogram of the jobs that fall in them, and so predict a distribution."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchcast.predictors.jobs.features import RECENT, REQUEST
from batchcast.predictors.jobs.forest import find_leaf, flatten
from batchcast.predictors.jobs.learner import Examples
from batchcast.workloads.compiled import compiled

BUCKETS_PER_DOUBLING = 16
BUCKETS = 28 * BUCKETS_PER_DOUBLING
BUCKET_TOPS = 2 ** (np.arange(BUCKETS) / BUCKETS_PER_DOUBLING)  # from 1 MiB or 1 s, in steps of 4.4%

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


def fill_leaves(trees: Sequence[Any], examples: Examples, left_out: np.ndarray) -> Forest:
    """The arrays that `add_forest` takes. Every example counts, whether or not a tree was grown on it.

    Half of the trees measure a job against its like jobs, which suits reruns, and half against its request.
    """
    nodes, roots = flatten(trees)
    leaves, bars = np.zeros(len(nodes), _LEAF), [np.empty(0, _BAR)]
    buckets = np.ceil(np.log2(examples.values) * BUCKETS_PER_DOUBLING)
    offsets = {}
    for anchor in (RECENT, REQUEST):
        above = buckets - np.ceil(examples.rows[:, anchor] * BUCKETS_PER_DOUBLING)
        offsets[anchor] = np.where(left_out, _LEFT_OUT, above.clip(-BUCKETS, BUCKETS - 1)).astype(int)
    lengths, filled = examples.runtimes / examples.limits, 0
    for index, (tree, root) in enumerate(zip(trees, roots, strict=True)):
        anchor = REQUEST if index % 2 else RECENT
        sizes, tree_bars = _bars(tree, examples.rows, offsets[anchor], lengths)
        part, ends = leaves[root : root + len(sizes)], filled + sizes.cumsum()
        part["first"], part["end"], part["anchor"] = ends - sizes, ends, anchor
        bars.append(tree_bars)
        filled += len(tree_bars)
    return nodes, roots, leaves, np.concatenate(bars)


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
    nodes: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
    bars: np.ndarray,
    row: np.ndarray,
    chances: np.ndarray,
    lengths: np.ndarray,
    lowest: int,
    highest: int,
) -> tuple[float, float]:
    """Add the mean of a row's histograms to the buckets in a range. Return the sums of what is left out."""
    share, chance_left, length_left = 1 / len(roots), 0.0, 0.0
    for root in roots:
        leaf = leaves[find_leaf(nodes, root, row)]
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
