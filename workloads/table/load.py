"""The load that a schedule puts on a machine."""

import numpy as np
import pandas as pd

from batchcast.workloads.table.dependencies import Dependencies, has_dependencies


def slot_loads(
    starts: np.ndarray, ends: np.ndarray, cores: np.ndarray, machine_cores: int, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the peak share of the machine in use between each pair of edges, capped at all of it."""
    times, where = np.unique(np.concatenate([starts, ends, edges]), return_inverse=True)
    changes = np.bincount(where, np.concatenate([cores, -cores, np.zeros(len(edges))]))
    bounds = np.searchsorted(times, edges)
    level = np.minimum(np.cumsum(changes[: bounds[-1]]) / machine_cores, 1)
    work = level * np.diff(times[: bounds[-1] + 1])
    return np.add.reduceat(work, bounds[:-1]) / np.diff(edges), np.maximum.reduceat(level, bounds[:-1])


def recorded_starts(jobs: pd.DataFrame) -> np.ndarray:
    """When each job started in the log, or first could have if the log doesn't say."""
    starts = jobs["start"].fillna(jobs["eligible"]).to_numpy()
    if has_dependencies(jobs) and jobs["start"].hasnans:
        earliest = Dependencies(jobs).earliest_starts(starts, jobs["runtime"].to_numpy())
        return np.where(jobs["start"].isna(), earliest, starts)
    return starts


def peak_load(starts: np.ndarray, runtimes: np.ndarray, amounts: np.ndarray) -> int:
    """The largest sum of amounts held at one moment.

    A job of no length has 1 s in the job table. Such jobs never really overlapped, so each counts alone.
    """
    lasting = np.where(runtimes > 1, amounts, 0)
    times = np.concatenate([starts + runtimes, starts])
    changes = np.concatenate([-lasting, lasting])[np.argsort(times, kind="stable")]
    return int(max(changes.cumsum().max(), amounts.max()))
