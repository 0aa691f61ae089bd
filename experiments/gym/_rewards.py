"""What an episode has cost so far. A step's reward is minus what it adds to that.

A cost counts only what has already happened, so it tells nothing of how long a job will run.
"""

from typing import Literal

import numpy as np

from batchcast.experiments.runs.runner import Replay
from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.kernels import State
from batchcast.sim.results.metrics import SLOWDOWN_BOUND_S
from batchcast.workloads.units import HOUR

Reward = Literal["queue_hours", "wait_mean_s", "bounded_slowdown_mean"]


class QueueHours:
    """The hours that all jobs have spent in the queue, measured or not."""

    def __init__(self, replay: Replay) -> None:
        self._state = replay.simulation.state
        self._waited_s = 0.0
        self._waiting = 0
        self._since = 0.0

    def note_queue(self) -> None:
        """Add the waiting so far. It is called whenever the queue has changed."""
        now = self._state.now
        self._waited_s += self._waiting * (now - self._since)
        self._waiting = self._state.queue.waiting
        self._since = now

    def so_far(self) -> float:
        """The cost until now."""
        return self._waited_s / HOUR

    final = so_far


class _Account:
    """What has become of one job."""

    measured: bool
    follows: bool  # it is eligible only once its predecessors have ended
    arrived: bool
    waits: bool  # it has arrived, and neither runs nor has its outcome
    ran: bool  # it has ended an attempt, which the next three fields describe
    attempt: int
    ran_s: float
    end: float
    saved_s: float  # by its attempts before that one
    eligible: float


@struct
class _Ledger(Struct):
    """Sums over the measured jobs."""

    accounts: Array[_Account]  # by row
    logged: int  # the rows from this one on are submitted during the replay
    window_start: float
    window_end: float
    delay: float  # from when a job is eligible until it enters the queue

    jobs: int  # all that are measured, less those rejected so far
    waiting: int
    waited_s: float
    updated: float
    slowdowns: float  # of those that are done


class MeasuredMean:
    """The measured jobs' mean wait or mean bounded slowdown, with 0 for all that is yet to come."""

    def __init__(self, replay: Replay, metric: Reward) -> None:
        self._replay = replay
        self._metric = metric
        simulation = replay.simulation
        state = simulation.state
        start, end = simulation.window
        log = simulation.workload.jobs
        submit = log["submit"].to_numpy()
        measured = (submit >= start) & (submit <= end)
        ledger = _Ledger(
            logged=len(log),
            window_start=start,
            window_end=end,
            delay=simulation.engine.rules.delay,
            jobs=np.count_nonzero(measured),
        )
        simulation.engine.watch_size(lambda jobs: ledger.resize(accounts=jobs))
        ledger.accounts["measured"][: len(log)] = measured
        ledger.accounts["follows"][: len(log)] = log["eligible_lag"].notna()
        state.queue.on_enqueue.add(_note_arrival, state, ledger)
        state.on_begin.add(_note_begin, state, ledger)
        state.on_stop.add(_note_stop, state, ledger)
        state.on_done.add(_note_outcome, state, ledger)
        self.so_far = bind(_mean_wait if metric == "wait_mean_s" else _mean_slowdown, state, ledger)

    def note_queue(self) -> None:
        """Nothing is needed, since the engine's hooks tell of every change."""

    def final(self) -> float:
        """The result's own metric, so that rounding leaves nothing over. It is 0 if no measured job ran."""
        return self._replay.metrics(self._replay.simulation.window)[self._metric] or 0.0


def new_cost(replay: Replay, reward: Reward) -> QueueHours | MeasuredMean:
    """The cost behind a reward, for a replay that has yet to begin."""
    return QueueHours(replay) if reward == "queue_hours" else MeasuredMean(replay, reward)


@kernel
def _mean_wait(state: State, ledger: _Ledger) -> float:
    _catch_up(state, ledger)
    return ledger.waited_s / max(ledger.jobs, 1)


@kernel
def _mean_slowdown(state: State, ledger: _Ledger) -> float:
    return ledger.slowdowns / max(ledger.jobs, 1)


@inlined
def _catch_up(state: State, ledger: _Ledger) -> None:
    ledger.waited_s += ledger.waiting * (state.now - ledger.updated)
    ledger.updated = state.now


@inlined
def _set_waiting(state: State, ledger: _Ledger, account: _Account, waits: bool) -> None:
    if account.measured and account.waits != waits:
        _catch_up(state, ledger)
        account.waits = waits
        ledger.waiting += 1 if waits else -1


@kernel
def _note_arrival(state: State, ledger: _Ledger, handle: int) -> int:
    job = state.queue.jobs[handle]
    account = ledger.accounts[job.row]
    if account.arrived:
        return 0
    account.arrived = True
    # Any other job's wait counts from its own time, even if a predecessor has kept it out since.
    due = job.arrival if account.follows else state.future.arrivals[job.row]
    account.eligible = due - ledger.delay
    if job.row >= ledger.logged and ledger.window_start <= account.eligible <= ledger.window_end:
        account.measured = True
        ledger.jobs += 1
    if account.measured:
        ledger.waited_s += state.now - account.eligible
    _set_waiting(state, ledger, account, True)
    return 0


@kernel
def _note_begin(state: State, ledger: _Ledger, handle: int) -> int:
    _set_waiting(state, ledger, ledger.accounts[state.queue.jobs[handle].row], False)
    return 0


@kernel
def _note_stop(state: State, ledger: _Ledger, handle: int) -> int:
    job = state.queue.jobs[handle]
    account = ledger.accounts[job.row]
    if account.ran:
        account.saved_s += state.history.saved_s[account.attempt]
    account.ran = True
    account.attempt = job.attempt
    account.ran_s = state.now - job.start
    account.end = state.now
    _set_waiting(state, ledger, account, True)  # unless its outcome follows at once
    return 0


@kernel
def _note_outcome(state: State, ledger: _Ledger, row: int) -> int:
    """Count a job's slowdown. As in the metrics, a wait that led to no attempt counts for nothing."""
    account = ledger.accounts[row]
    if not account.measured:
        return 0
    _set_waiting(state, ledger, account, False)
    if account.ran:
        ledger.waited_s -= state.now - account.end
        kept_s = max(account.ran_s + account.saved_s, SLOWDOWN_BOUND_S)
        ledger.slowdowns += max((account.end - account.eligible) / kept_s, 1.0)
    else:
        ledger.jobs -= 1
        if account.arrived:
            ledger.waited_s -= state.now - account.eligible
    return 0
