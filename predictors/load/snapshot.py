"""What a scheduler can see at one instant, which is all that load forecasts are made from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from batchcast.workloads.table.workload import Workload

JOB = np.dtype(
    [
        ("index", "i8"),  # the row in the job table
        ("user", "i8"),
        ("cores", "f8"),
        ("time_limit", "f8"),  # infinite if there is none
        ("eligible", "f8"),
        ("start", "f8"),  # when it got its cores; infinite while it waits
        ("end", "f8"),  # infinite until it has ended
    ]
)


class Snapshot(NamedTuple):
    """The cluster at the end of a slot. The jobs are arrays of `JOB`."""

    time: float
    running: np.ndarray
    waiting: np.ndarray  # in order of arrival
    ended: np.ndarray  # since the snapshot before


def job_records(workload: "Workload") -> np.ndarray:
    """The workload's jobs as an array of `JOB`, at their recorded starts."""
    jobs = workload.jobs
    records = np.empty(len(jobs), JOB)
    records["index"] = np.arange(len(jobs))
    records["cores"] = jobs["cores"]
    records["time_limit"] = jobs["time_limit"].fillna(np.inf)
    records["start"] = jobs["start"].fillna(jobs["eligible"])
    records["eligible"] = np.minimum(jobs["eligible"], records["start"])
    records["end"] = records["start"] + jobs["runtime"]
    records["user"] = user_numbers(jobs, records["eligible"])
    return records


def user_numbers(jobs: pd.DataFrame, arrivals: np.ndarray) -> np.ndarray:
    """Each job's user, numbered from 1 as they first appear. An unknown user is 0.

    A category's codes won't do: they follow the alphabet, so they depend on who appears later in the log.
    A user's later copies of a job count as other users', or a predictor would know them by heart.
    """
    order = np.argsort(arrivals, kind="stable")
    codes = jobs["user"].cat.codes.to_numpy(int)[order] + 1
    twins = pd.DataFrame({"user": codes, "twin": jobs["twin"].array.take(order)})
    copy = twins.groupby(["user", "twin"]).cumcount().fillna(0).to_numpy(int)
    numbers = np.empty(len(jobs), int)
    numbers[order] = pd.factorize(np.append(0, codes + (copy << 32)))[0][1:]
    return numbers


def snapshots(jobs: np.ndarray, times: np.ndarray) -> Iterator[Snapshot]:
    """What could be seen of a finished schedule at each of the times."""
    jobs = jobs[np.argsort(jobs["eligible"], kind="stable")]
    arrived = np.searchsorted(jobs["eligible"], times, side="right")
    starts = jobs["start"].copy()
    ends = jobs["end"].copy()
    present = np.empty(0, int)
    for time, first, last in zip(times.tolist(), [0, *arrived], arrived, strict=False):
        present = np.concatenate([present, np.arange(first, last)])
        over = ends[present] <= time
        ended = present[over]
        present = present[~over]
        begun = starts[present] <= time
        running = jobs.take(present[begun])
        waiting = jobs.take(present[~begun])
        running["end"] = waiting["start"] = waiting["end"] = np.inf
        yield Snapshot(time, running, waiting, jobs.take(ended[np.argsort(ends[ended], kind="stable")]))
