"""Exact integrals and peaks of things that hold for an interval, such as a job's cores."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_CHUNK = 2**17  # intervals at a time, so that millions need little memory


def overlap(starts: ArrayLike, ends: ArrayLike, window: tuple[float, float]) -> np.ndarray:
    """The seconds of each interval that fall in the window."""
    return np.clip(ends, *window) - np.clip(starts, *window)


def most_at_once(groups: ArrayLike, starts: ArrayLike, ends: ArrayLike, **amounts: ArrayLike) -> pd.DataFrame:
    """For each group, a row with the largest sum of each amount that its intervals held at one moment.

    Amounts are whole numbers, so that the running sum is exactly zero again after each group.
    """
    groups = np.tile(groups, 2)
    order = np.lexsort((np.concatenate([ends, starts]), groups))  # at one moment, ends come first
    names, firsts = np.unique(groups[order], return_index=True)
    most = {}
    for name, values in amounts.items():
        changes = np.concatenate([np.negative(values), values])[order]
        most[name] = np.maximum.reduceat(changes.cumsum(), firsts)
    return pd.DataFrame(most, names)


def means(edges: np.ndarray, starts: ArrayLike, ends: ArrayLike, *weights: ArrayLike) -> list[np.ndarray]:
    """For each array of weights, or single weight, their mean sum over each span between two edges."""
    widths = np.diff(edges)
    totals = [np.zeros(len(widths)) for _ in weights]
    counted = [(total, weight) for total, weight in zip(totals, weights, strict=True) if np.any(weight)]
    for sign, times in ((1, np.asarray(starts)), (-1, np.asarray(ends))):
        for first in range(0, len(times), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            inside = np.clip(times[chunk], edges[0], edges[-1])
            span = np.searchsorted(edges[1:-1], inside, side="right")
            before = (inside - edges[span]) / widths[span]
            for total, weight in counted:
                values = np.broadcast_to(weight, times.shape)[chunk].astype(float)
                steps = np.bincount(span, values, len(widths)).cumsum()
                total += sign * (steps - np.bincount(span, values * before, len(widths)))
    return [total.round(6).clip(min=0) for total in totals]
