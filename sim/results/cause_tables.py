"""The causes of waiting as a table, and as columns of the timeline.

The engine's clocks cover the time in the queue. The rest of a job's wait is read off its attempts: the time
behind its predecessors and before it entered the queue, the boots, and the delays before a requeue. Holds
have a record of their own.
"""

import numpy as np
import pandas as pd

from batchcast.sim.reasons import LIMIT, REASONS, SCHEDULER
from batchcast.sim.results.tables import Tables
from batchcast.sim.results.wait_causes import WaitCauses
from batchcast.sim.running.state import OUT_OF_MEMORY
from batchcast.workloads.table.intervals import means

_OUT_OF_QUEUE = ("booting", "requeue", "dependency", "hold")
_CAUSES = (*REASONS[1:], *_OUT_OF_QUEUE)


def cause_table(causes: WaitCauses, tables: Tables) -> pd.DataFrame:
    """The waiting of the measured jobs, by cause, user and partition."""
    clocks = causes.clocks
    jobs = tables.job_columns
    owners = clocks.owners[: len(tables.log)]
    counted = (jobs["attempts"] > 0) & (owners >= 0)

    def by_owner(seconds: np.ndarray) -> np.ndarray:
        chosen = counted & (seconds > 0)
        return np.bincount(owners[chosen], seconds[chosen], len(causes.owners))

    totals = clocks.totals[:].reshape(-1, clocks.width).copy()
    eligible, released, entered = _steps_to_queue(tables)
    totals[:, SCHEDULER] += by_owner(entered - released)
    booting = by_owner(jobs["boot_wait"])
    delayed, delay = _requeue_delays(tables)
    requeue = by_owner(np.bincount(tables.rows[delayed], minlength=len(owners)) * delay)
    rows, starts, ends = _holds(tables)
    held = by_owner(np.bincount(rows, ends - starts, len(owners)))
    totals = np.column_stack([totals, booting, requeue, by_owner(released - eligible), held])

    names = np.array([*REASONS[:LIMIT], *["limit"] * len(causes.limits), *_OUT_OF_QUEUE])
    limits = np.array([*[None] * LIMIT, *causes.limits, *[None] * len(_OUT_OF_QUEUE)], object)
    users, partitions = np.array(list(causes.owners), object).T
    owner, cause = np.nonzero(totals > 1e-6)
    columns = {
        "cause": pd.Categorical(names[cause], _CAUSES),
        "limit": pd.array(limits[cause], "str"),
        "user": pd.array(users[owner], "str"),
        "partition": pd.array(partitions[owner], "str"),
        "wait_s": totals[owner, cause],
    }
    return pd.DataFrame(columns)


def cause_columns(causes: WaitCauses, tables: Tables) -> dict[str, np.ndarray]:
    """For each cause, the mean number of jobs that wait for it in each row of the timeline."""
    edges = tables.machine.marks[:]
    jobs = causes.clocks.timeline[:].reshape(len(edges), -1)[:-1] / np.diff(edges)[:, None]
    columns = dict(zip(REASONS[1:LIMIT], jobs.T[1:LIMIT], strict=True))
    columns["limit"] = jobs[:, LIMIT:].sum(axis=1)

    def during(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        chosen = ends > starts
        return means(edges, starts[chosen], ends[chosen], 1)[0]

    eligible, released, entered = _steps_to_queue(tables)
    columns["scheduler"] = columns["scheduler"] + during(released, entered)
    booted = tables.boot_waits > 0
    columns["booting"] = during(tables.starts[booted] - tables.boot_waits[booted], tables.starts[booted])
    delayed, delay = _requeue_delays(tables)
    columns["requeue"] = during(tables.ends[delayed], tables.ends[delayed] + delay)
    columns["dependency"] = during(eligible, released)
    columns["hold"] = during(*_holds(tables)[1:])
    return {f"waiting_{name}": values for name, values in columns.items()}


def _holds(tables: Tables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, start and end of each hold that is part of a wait, since its job ran afterwards."""
    if tables.engine.holds is None:
        return np.zeros(0, int), np.zeros(0), np.zeros(0)
    rows, starts, ends = tables.engine.holds.periods()
    ran_later = ends <= tables.job_columns["start"][rows]
    return rows[ran_later], starts[ran_later], ends[ran_later]


def _requeue_delays(tables: Tables) -> tuple[np.ndarray, float]:
    """The attempts after which a job is kept out of the queue, and for how long."""
    requeued = tables.requeued
    delayed = requeued[tables.outcomes[requeued] != OUT_OF_MEMORY]
    return delayed, tables.engine.state.settings.requeue_delay


def _steps_to_queue(tables: Tables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """When each job was eligible, when it was free of its predecessors too, and when it entered the queue."""
    eligible = tables.log["eligible"].to_numpy()
    count = len(eligible)
    arrivals = tables.engine.state.future.arrivals[:count]
    successors = tables.engine.successors
    if successors is None:
        return eligible, eligible, arrivals
    return (
        eligible,
        np.maximum(eligible, successors.released(count)),
        np.maximum(arrivals, successors.due(count)),
    )
