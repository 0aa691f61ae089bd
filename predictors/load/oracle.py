"""The upper bound: a predictor that is shown the whole log."""

import heapq
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from batchcast.predictors.load.baselines import Untrained
from batchcast.predictors.load.demand.features import HORIZON
from batchcast.predictors.load.series.history import History
from batchcast.workloads.table.load import slot_loads

if TYPE_CHECKING:
    from batchcast.workloads.table.workload import Workload

DEPTH = 200  # waiting jobs that the look ahead considers
ENDS = -1  # in place of a job's row, for an event that frees cores


@dataclass
class Oracle(Untrained):
    """Knows every arrival and run time, and plans two slots ahead on cores alone."""

    min_days = 0  # of history before its first forecast

    def reveal(self, workload: "Workload") -> None:
        self._eligible = workload.jobs["eligible"].to_numpy(float)
        self._runtime = workload.jobs["runtime"].to_numpy(float)
        self._cores = workload.jobs["cores"].to_numpy(float)
        self._by_arrival = np.argsort(self._eligible, kind="stable")
        self._arrivals = self._eligible[self._by_arrival]

    def follow(self, cluster: Any) -> None:
        """Take the cluster whose running and waiting jobs each plan starts from."""
        self._cluster = cluster

    def close(self) -> None:
        self._cluster = None

    def predict(self, history: History) -> float:
        edges = np.array([history.time, history.time + HORIZON * history.slot_s])
        running = self._cluster.running_jobs()
        waiting = np.array([job.index for job in self._cluster.queue[:DEPTH]], int)
        # A job that a policy submitted during the run is not in the log, so its run time is unknown.
        waiting = waiting[waiting < len(self._runtime)]
        logged = running["index"] < len(self._runtime)
        ends = np.full(len(running), np.inf)
        ends[logged] = running["start"][logged] + self._runtime[running["index"][logged]]

        arriving = self._by_arrival[slice(*np.searchsorted(self._arrivals, edges, side="right"))]
        later = np.concatenate([waiting, arriving])
        plan = self._plan(history, ends.clip(min=history.time + 1), running["cores"], later, edges[1])
        _, peak = slot_loads(plan[0], plan[1], plan[2], history.cores, edges)
        # Jobs may hold more cores than they asked for, so only the plan's rise is taken.
        return history.after(peak.item() - running["cores"].sum() / history.cores)

    def _plan(
        self, history: History, ends: np.ndarray, cores: np.ndarray, later: np.ndarray, until: float
    ) -> np.ndarray:
        """The starts, ends and cores of a first-fit schedule of the running jobs and the `later` ones.

        A job that is waiting now was passed over by the real scheduler, so it needs an end to get its turn.
        """
        now = history.time
        free = history.cores - cores.sum()
        soon = ends < until
        schedule = [(now, until, cores[~soon].sum())]
        schedule += [(now, end, size) for end, size in zip(ends[soon], cores[soon], strict=True)]
        events = [(end, ENDS, size) for _, end, size in schedule[1:]]
        jobs = list(zip(later.tolist(), self._eligible[later], self._cores[later], strict=True))
        events += [(eligible, index, size) for index, eligible, size in jobs if eligible > now]
        queue = [(index, size) for index, eligible, size in jobs if eligible <= now]
        heapq.heapify(events)
        while events and events[0][0] < until:
            time, index, size = heapq.heappop(events)
            if index == ENDS:
                free = free + size
                tried = queue[:DEPTH]
                queue = []
            else:
                tried = [(index, size)]
            for index, size in tried:
                if size <= free:
                    free -= size
                    schedule.append((time, time + self._runtime[index], size))
                    heapq.heappush(events, (time + self._runtime[index], ENDS, size))
                else:
                    queue.append((index, size))
        return np.array(schedule).T
