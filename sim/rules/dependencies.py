"""A job enters the queue only once its predecessors have their outcomes.

Until then no scheduler sees it, so it holds no reservation, blocks nobody and doesn't age. Each node of the
table's graph counts the nodes that it still waits for, so every link is followed once in a replay.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.running.arrivals import arrive_at
from batchcast.sim.running.state import State
from batchcast.workloads.table.dependencies import Dependencies


class _Node:
    """A job, an id or a list of ids."""

    waits_for: Int32  # so many nodes that are not done
    last_link: Int32  # to a node that waits for it. Links are numbered from 1, and 0 is none.
    next_done: Int32  # in a stack of the nodes whose links have yet to be followed


class _Link:
    """From a node to one that waits for it."""

    after: Int32
    previous: Int32  # link from the same node


@struct
class _Graph(Struct):
    """What each job still waits for. The last three arrays are by row."""

    nodes: Array[_Node]
    first_job: int  # the node of row 0
    links: Array[_Link]
    released: Array[float]  # when its last predecessor ended
    pauses: Array[float]  # from then until it may enter the queue
    overdue: Array[bool]  # its own time has come, so only its predecessors keep it out


def with_free_successors(jobs: pd.DataFrame, dependencies: Dependencies) -> pd.DataFrame:
    """The jobs, without the eligible times that their predecessors set. `recorded_eligible` keeps those.

    A predecessor that is not in the table may be the one that ended last, so its successor's time stays.
    """
    follows = jobs["eligible_lag"].notna().to_numpy()
    if not follows.any():
        return jobs
    has_all = np.zeros(len(jobs), bool)
    has_all[dependencies.to_jobs.after] = True
    has_all[dependencies.incomplete] = False
    is_free = follows & has_all
    return jobs.assign(
        eligible=jobs["eligible"].mask(is_free, jobs["submit"]), recorded_eligible=jobs["eligible"]
    )


class Successors:
    """Hooks the rule into a replay, and knows afterwards when each job was released."""

    def __init__(self, state: State, delay: float) -> None:
        self._state = state
        self._delay = delay
        self._graph = _Graph()
        self._link_count = 0
        self._lags = np.zeros(0)  # by row of the log; NaN where its eligible time is its own
        state.holds_back.add(_holds_back, state, self._graph)
        state.on_done.add(_release_successors, state, self._graph)

    def add_log(self, jobs: pd.DataFrame, dependencies: Dependencies) -> None:
        """Link the jobs of the log, before the replay begins."""
        graph = self._graph
        graph.first_job = dependencies.first_job
        self.fit_to(len(jobs))
        self._link(dependencies.links.before, dependencies.links.after)
        self._lags = np.full(len(jobs), np.nan)
        rows = dependencies.to_jobs.after
        self._lags[rows] = jobs["eligible_lag"].to_numpy()[rows]
        graph.pauses[: len(jobs)] = np.nan_to_num(self._lags + self._delay)

    def add_job(self, row: int, predecessors: Sequence[int]) -> None:
        """Let a job that is submitted now wait for the jobs in these rows."""
        handles = self._state.queue.handles
        before = np.array([each for each in predecessors if handles[each] >= 0], int)
        first_job = self._graph.first_job
        self._link(before + first_job, np.full(len(before), row + first_job))

    def fit_to(self, jobs: int) -> None:
        """Make room for so many jobs."""
        graph = self._graph
        graph.resize(nodes=graph.first_job + jobs, released=jobs, pauses=jobs, overdue=jobs)
        self._state.future.resize(put_off=jobs + 1)

    def released(self, count: int) -> np.ndarray:
        """When the last predecessor of each of so many jobs ended. 0 for a job that has none."""
        return self._graph.released[:count]

    def due(self, count: int) -> np.ndarray:
        """When their predecessors let them enter the queue."""
        return self.released(count) + self._graph.pauses[:count]

    def ready(self, row: int) -> float:
        """When one job's predecessors let it go, the scheduler's delay aside."""
        return self._graph.released.item(row) + max(self._graph.pauses.item(row) - self._delay, 0.0)

    def eligible(self, own: np.ndarray) -> np.ndarray:
        """Each job's eligible time in the replay, given the one that it has without predecessors."""
        logged = len(self._lags)
        eligible = own.copy()
        eligible[:logged] = np.fmax(own[:logged], self.released(logged) + self._lags)
        return eligible

    def _link(self, before: np.ndarray, after: np.ndarray) -> None:
        graph = self._graph
        order = np.argsort(before, kind="stable")
        before = before[order]
        numbers = self._link_count + 1 + np.arange(len(before))
        self._link_count += len(before)
        if self._link_count >= len(graph.links):
            graph.resize(links=max(self._link_count + 1, 2 * len(graph.links)))
        is_first = np.diff(before, prepend=-1) > 0
        graph.links["after"][numbers] = after[order]
        graph.links["previous"][numbers] = np.where(is_first, graph.nodes["last_link"][before], numbers - 1)
        np.maximum.at(graph.nodes["last_link"], before, numbers)
        np.add.at(graph.nodes["waits_for"], after, 1)


@kernel
def _holds_back(state: State, graph: _Graph, row: int) -> int:
    """A hook: keep a job whose own time has come from arriving, if its predecessors don't let it yet."""
    if graph.nodes[graph.first_job + row].waits_for:
        graph.overdue[row] = True
        return 1
    due = graph.released[row] + graph.pauses[row]
    if due > state.now:
        arrive_at(state, row, due)
        return 1
    return 0


@kernel
def _release_successors(state: State, graph: _Graph, row: int) -> int:
    """A hook: count a job as done, and so each id and list that waited only for it."""
    top = graph.first_job + row
    graph.nodes[top].next_done = -1
    while top >= 0:
        link = graph.nodes[top].last_link
        top = graph.nodes[top].next_done
        while link:
            after = graph.links[link].after
            link = graph.links[link].previous
            graph.nodes[after].waits_for -= 1
            if graph.nodes[after].waits_for:
                continue
            if after >= graph.first_job:
                _release(state, graph, after - graph.first_job)
            else:
                graph.nodes[after].next_done = top
                top = after
    return 0


@inlined
def _release(state: State, graph: _Graph, row: int) -> None:
    graph.released[row] = state.now
    if graph.overdue[row]:
        arrive_at(state, row, state.now + graph.pauses[row])
