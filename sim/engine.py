"""Build the compiled state of a replay from its jobs, nodes and rules, and keep its arrays long enough."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.compiled.allowance import allowance
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.machine.allocations import new_request
from batchcast.sim.machine.closures import set_closures
from batchcast.sim.machine.node_arrays import build_machine
from batchcast.sim.machine.records import MIB
from batchcast.sim.queue.admission import RETRY_RULES
from batchcast.sim.queue.lane_table import LaneTable
from batchcast.sim.queue.limits.charges import limits_nodes
from batchcast.sim.queue.records import RECENT_CHANGES, Queue
from batchcast.sim.rules import (
    changes,
    closures,
    heterogeneous,
    node_limits,
    node_memory,
    placement,
    power_cap,
    preemption,
    shut_out,
)
from batchcast.sim.rules.dependencies import Successors
from batchcast.sim.rules.holds import Holds
from batchcast.sim.running.bookings import Bookings, fit_jobs, fit_lanes, lay_out_bookings
from batchcast.sim.running.instants import LOG_CHUNK, needs_longer_history
from batchcast.sim.running.reservation import new_reservation
from batchcast.sim.running.state import FAILS, RUNS_ON, SPLITS, Future, Running, Settings, State
from batchcast.sim.spec import NodeGroup, Rules
from batchcast.sim.time_limits import check_limits, over_limits
from batchcast.workloads.table.dependencies import earliest_ends
from batchcast.workloads.table.needs import replayed_peaks
from batchcast.workloads.units import DAY, MINUTE

_FAILURE_REQUEUES = 20
_FAILURES_GO_ON_S = 30 * DAY  # after the last job would have ended without waiting
_UNCOMPILED_JOB_S = 5e-4
_UNCOMPILED_STEP_S = 1e-6

# The arrays of Future that are columns of the job table.
_COLUMNS = {
    "runtimes": "runtime",
    "time_limits": "time_limit",
    "requests_mib": "memory_requested_mib",
    "peaks_mib": "memory_peak_mib",
    "powers_w": "power_w",
    "metered_nodes": "metered_nodes",
}
_BY_ATTEMPT = (
    *("rows", "numbers", "allocated", "starts", "ends", "outcomes", "endings"),
    *("reserved_mib", "cores", "gpus", "frequencies", "watts", "metered_watts", "saved_s", "checkpoint_s"),
)


class Engine:
    """The compiled side of a replay: its `state`, and the table of its `lanes`.

    Arrays are as long as the worst case needs, but the system gives memory only to the parts that are used.
    The job table's columns are read where they are.
    """

    def __init__(
        self,
        jobs: pd.DataFrame,
        arrivals: np.ndarray,
        groups: Sequence[NodeGroup],
        rules: Rules,
        *,
        window: tuple[float, float],
        lanes_by: Collection[str],
        seed: int,
        detail: bool,
    ) -> None:
        self.groups = groups
        self.rules = rules
        self.job_count = len(jobs)
        self.placements: list[np.ndarray] = []
        self.power_changes: list[np.ndarray] = []
        self._watchers: list[Callable[[int], None]] = []
        self._user_names = jobs["user"].cat.categories
        self._column_types = jobs.dtypes
        self._user_codes: dict[str, int] = {}
        self._memory: node_memory.NodeMemory | None = None
        self.successors: Successors | None = None
        self.holds: Holds | None = None
        self.power_cap: power_cap.PowerCap | None = None

        check_limits(jobs, rules)
        allowance.expect(_uncompiled_seconds(arrivals, groups))
        machine = build_machine(groups, window, detail)
        future = _future(jobs, arrivals, rules)
        self.state = State(
            machine=machine,
            queue=Queue(spare_job=-1, recent=np.zeros(RECENT_CHANGES)),
            running=Running(spare_share=-1),
            reservation=new_reservation(machine),
            future=future,
            settings=_settings(rules, splits=(future.over_limits[:] == SPLITS).any()),
            any_nodes=new_request(machine),
            next_pass=math.inf,
        )
        self.lanes = LaneTable(machine, self.state.queue, groups, rules, lanes_by)
        self.state.future.lanes = self.lanes.sort(jobs)
        self._fit_to(len(jobs))

        last_end = earliest_ends(jobs, arrivals).max() if rules.failures.mtbf else 0.0
        self.failures_end = max(window[1], last_end) + _FAILURES_GO_ON_S
        self.changes = changes.install(self.state, rules, self.failures_end, seed)
        self._watch_peaks(slice(None))

    def install_rules(self, ask_placement: Callable[[int], int] | None) -> None:
        """Put the site's rules behind `check`, with a placement plug-in's hook if there is one."""
        state = self.state
        if self.rules.closures:
            set_closures(state.machine, self.rules)
            closures.install(state)  # first, since `check` may leave it to select the nodes
        if self.rules.walls:
            shut_out.install(state, self.lanes)
        if ask_placement:
            self.placement = placement.install(state, ask_placement)
        if ask_placement and self.rules.closures:
            closures.install(state)  # its nodes may need a longer boot
        if self.rules.site.preempts():
            preemption.install(state, self.lanes, self.watch_size)
        if any(self.lanes.kinds["het_job"]):
            heterogeneous.install(state, self.lanes)
        if limits_nodes(self.rules):
            node_limits.install(state, self.lanes)
        if self.rules.power_caps:
            self.power_cap = power_cap.install(state, self.rules, self.watch_size)

    def heed_dependencies(self) -> Successors:
        """The rule that keeps jobs behind their predecessors. It is installed when the first has one."""
        if self.successors is None:
            self.successors = Successors(self.state, self.rules.delay)
            self.watch_size(self.successors.fit_to)
        return self.successors

    def new_bookings(self, most: float = math.inf) -> Bookings:
        """Room for so many bookings at once, which grows as jobs are submitted."""
        bookings = lay_out_bookings(self.state, by_nodes=any(group.exclusive for group in self.groups))
        self.lanes.watch(partial(fit_lanes, self.state, bookings, most))
        self.watch_size(partial(fit_jobs, self.state, bookings, most))
        return bookings

    def watch_size(self, watcher: Callable[[int], None]) -> None:
        """Call a function with the most jobs that there can be, now and whenever that grows."""
        self._watchers.append(watcher)
        watcher(len(self.state.queue.jobs))

    def add_job(self, job: Mapping[str, Any]) -> int:
        """Add a row to the columns, for a job that is submitted now. Return the row."""
        future = self.state.future
        row = self.job_count
        self.job_count += 1
        if row == len(future.lanes):
            length = 2 * row + 64
            future.resize(**dict.fromkeys([*_COLUMNS, "lanes", "users"], length))
            self._fit_to(length)
        for name, column in _COLUMNS.items():
            getattr(future, name)[row] = job.get(column) or math.nan
        future.lanes[row] = self.lane_of(job)
        if self.rules.speeds:
            self._add_speeds(row, job)
        future.users[row] = self._user_code(job.get("user"))
        future.unfinished += 1
        self._watch_peaks(slice(row, row + 1))
        self.tidy_up()
        return row

    def lane_of(self, job: Mapping[str, Any]) -> int:
        """The lane for a job with these columns. It is made if there is none yet."""
        lane = self.lanes.lane_of(job)
        self._fit_refusals()
        return lane

    def tidy_up(self) -> None:
        """Lengthen the history if it could overflow, and take the logs of detail."""
        state = self.state
        history = state.history
        if needs_longer_history.__wrapped__(state):  # type: ignore[attr-defined]
            self._fit_history(2 * len(history.rows))
        if history.placement_count:
            self.placements.append(history.placements[: history.placement_count].copy())
            history.placement_count = 0
        if state.machine.power_change_count:
            self.power_changes.append(state.machine.power_changes[: state.machine.power_change_count].copy())
            state.machine.power_change_count = 0

    def close(self) -> None:
        """Let go of the watchers, once no job can be submitted any more."""
        self._watchers.clear()
        self.lanes.close()

    def let_go(self) -> None:
        """After the run, free the arrays by job that no table needs."""
        state = self.state
        state.future.order = state.future.users = state.queue.handles = state.history.allocated = ()

    def _fit_to(self, jobs: int) -> None:
        state = self.state
        machine = state.machine
        nodes = len(machine.blocks)
        shares = min(machine.total_cores, jobs * nodes)
        state.queue.resize(jobs=jobs, handles=jobs)
        state.running.resize(holders=min(jobs, machine.total_cores) + 1, shares=shares)
        state.history.resize(job_outcomes=jobs, rejected_for=jobs)
        self._fit_history(3 * jobs + 1_024)
        if machine.detail:
            state.history.resize(placements=LOG_CHUNK + 2 * shares)
            machine.resize(power_changes=LOG_CHUNK + 16 * nodes + 2 * len(self.rules.outages) * nodes)
        self._fit_refusals()
        for watcher in self._watchers:
            watcher(jobs)

    def _fit_refusals(self) -> None:
        queue = self.state.queue
        queue.resize(refusals=len(queue.jobs) + 2 * len(queue.lanes))

    def _fit_history(self, attempts: int) -> None:
        self.state.history.resize(**dict.fromkeys(_BY_ATTEMPT, attempts))
        self.state.future.resize(events=5 * attempts)

    def _add_speeds(self, row: int, job: Mapping[str, Any]) -> None:
        """A new job shares the row of an earlier one with the same speeds."""
        assert self.rules.speeds
        future = self.state.future
        kinds = self._column_types.astype(str)
        given = {name: pd.Series([job.get(name)], dtype=kind) for name, kind in kinds.items()}
        _, speeds = self.rules.speeds(pd.DataFrame(given))
        known = future.speeds[:].reshape(-1, len(self.groups))
        same = np.flatnonzero((known == speeds).all(axis=1))
        if not len(same):
            future.speeds = np.append(known, speeds)
        future.resize(speed_rows=len(future.lanes))
        future.speed_rows[row] = same[0] if len(same) else len(known)

    def _user_code(self, name: str | None) -> int:
        if name is None:
            return -1
        if not self._user_codes:
            self._user_codes = {name: code for code, name in enumerate(self._user_names)}
        code = self._user_codes.setdefault(name, len(self._user_codes))
        self.state.future.resize(user_numbers=code + 1)
        return code

    def _watch_peaks(self, rows: slice) -> None:
        """Count peaks on the nodes from now on, if one of these jobs could help to fill a node's memory."""
        state = self.state
        peaks_mib = state.future.peaks_mib[rows]
        light_mib = state.machine.light_memory / MIB
        if self._memory or not np.fmax.reduce(peaks_mib) > light_mib:
            return
        cores = state.machine.shapes["memory_cores"][state.future.lanes[rows]]
        if (peaks_mib > light_mib * cores).any():
            memory = self._memory = node_memory.install(state)
            self.watch_size(lambda jobs: memory.resize(uses=jobs))
            for handle in state.running.holders["job"][: state.running.count].tolist():
                if state.queue.jobs["begun"][handle]:
                    bind(node_memory.count_peak, state, memory, int)(handle)


def _uncompiled_seconds(arrivals: np.ndarray, groups: Sequence[NodeGroup]) -> float:
    """A guess at how long a replay would take as plain Python.

    No instant can switch to machine code midway. So the largest burst of jobs counts as if each of them
    looked at all the others and at every node.
    """
    seconds = len(arrivals) * _UNCOMPILED_JOB_S
    if seconds > MINUTE:
        return math.inf
    in_order = np.sort(arrivals, kind="stable")  # one pass, since most logs are in order
    firsts = np.flatnonzero(in_order[1:] != in_order[:-1]) + 1
    burst = int(np.diff(firsts, prepend=0, append=len(arrivals)).max())
    return seconds + burst * (burst + sum(group.count for group in groups)) * _UNCOMPILED_STEP_S


def _future(jobs: pd.DataFrame, arrivals: np.ndarray, rules: Rules) -> Future:
    in_order = (arrivals[:-1] <= arrivals[1:]).all()
    order = np.arange(len(jobs), dtype=np.int32) if in_order else np.argsort(arrivals, kind="stable")
    columns = {name: jobs[column].to_numpy() for name, column in _COLUMNS.items()}
    columns["peaks_mib"] = replayed_peaks(jobs)
    future = Future(
        arrivals=arrivals,
        users=jobs["user"].array.codes,
        order=order,
        next_arrival=arrivals[order[0]],
        unfinished=len(jobs),
        power_due=math.inf,
        change_due=math.inf,
        over_limits=over_limits(jobs, rules),
        **columns,
    )
    future.resize(user_numbers=len(jobs["user"].cat.categories))
    if rules.speeds:
        future.speed_rows, speeds = rules.speeds(jobs)
        future.speeds = speeds.ravel()
    return future


def _settings(rules: Rules, splits: bool) -> Settings:
    checkpoints = rules.checkpoints
    return Settings(
        over_limit=FAILS if rules.enforce_limits else RUNS_ON,
        kill_at=rules.kill_at,
        retry=RETRY_RULES.index(rules.retry),
        saves_work=bool(splits or checkpoints.interval),
        checkpoint_interval=checkpoints.interval or math.inf,
        write_time=checkpoints.write_time,
        restart_time=checkpoints.restart_time,
        requeue_delay=rules.requeue_delay,
        last_sure_start=rules.repeats_end - rules.longest_repeat,
        failure_requeues=_FAILURE_REQUEUES if rules.failures.requeue else 0,
    )
