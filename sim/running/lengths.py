"""How long an attempt takes, and what a later one keeps of it.

A job's *work* is counted in seconds of its recorded run. An attempt does `job.speed` of those in each second
that it computes. It also takes time to read the last checkpoint, and to write one after each interval.
"""

import math

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.queue.records import Job
from batchcast.sim.running.state import FINISHED, RUNS_ON, SPLITS, TIMED_OUT, Settings, State

_ROUNDING = 1e-9  # in intervals; a sum of floats must not add or lose a checkpoint


@inlined
def _set_speed(state: State, job: Job) -> None:
    """Work out how fast a job's new attempt computes."""
    job.speed = 1 / job.time_factor
    if len(state.future.speeds):
        job.speed *= _slowest_node(state, job)


@kernel
def _slowest_node(state: State, job: Job) -> float:
    first = state.future.speed_rows[job.row] * len(state.machine.groups)
    slowest = math.inf
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        slowest = min(slowest, state.future.speeds[first + state.machine.blocks[share.first].group])
        index = share.next
    return slowest


@inlined
def time_until(state: State, job: Job, share: float) -> float:
    """How long into its attempt a job has done this share of all its work."""
    work = max(share * state.future.runtimes[job.row] - job.saved_work, 0.0)
    seconds = work / job.speed
    if state.settings.saves_work:
        seconds += _restart_time(state.settings, job)
        seconds += _writes(state.settings, work / job.speed) * state.settings.write_time
    return seconds


@inlined
def _restart_time(settings: Settings, job: Job) -> float:
    return settings.restart_time if job.saved_work else 0.0


@inlined
def _writes(settings: Settings, computing: float) -> int:
    """The checkpoints within so many seconds of computing. None is written at their end."""
    return max(math.ceil(computing / settings.checkpoint_interval - _ROUNDING) - 1, 0)


@inlined
def over_limit(state: State, job: Job) -> int:
    """What becomes of a job that reaches its time limit: RUNS_ON, SPLITS or FAILS."""
    if job.row < len(state.future.over_limits):
        return state.future.over_limits[job.row]
    return state.settings.over_limit


@inlined
def ends_at_limit(state: State, job: Job) -> bool:
    """Whether no attempt of a job outlasts its time limit."""
    return over_limit(state, job) != RUNS_ON


@kernel
def is_split(state: State, job: Job) -> bool:
    """Whether a job whose attempt ends at its limit goes on. It can't if checkpoints take all its time."""
    return over_limit(state, job) == SPLITS and _computing_by_limit(state.settings, job) > 0


@kernel
def _computing_by_limit(settings: Settings, job: Job) -> float:
    """The seconds that a job computes, if it writes a last checkpoint just in time for its limit."""
    room = job.time_limit - _restart_time(settings, job) - settings.write_time
    if room <= settings.checkpoint_interval:
        return room
    cycles, rest = divmod(room, settings.checkpoint_interval + settings.write_time)
    return cycles * settings.checkpoint_interval + min(rest, settings.checkpoint_interval)


@kernel
def _keep_work(state: State, job: Job, outcome: int, requeue: bool) -> None:
    """Note what checkpoints took of an attempt that has ended, and what they saved for the next."""
    settings = state.settings
    history = state.history
    elapsed = state.now - job.start
    restart = _restart_time(settings, job)
    left = (state.future.runtimes[job.row] - job.saved_work) / job.speed
    if outcome == FINISHED:
        history.checkpoint_s[job.attempt] = restart + _writes(settings, left) * settings.write_time
        return
    if not requeue:
        return

    if outcome == TIMED_OUT:
        computed = _computing_by_limit(settings, job)
        saved_s = elapsed
    else:
        cycle = settings.checkpoint_interval + settings.write_time
        written = min(math.floor((elapsed - restart) / cycle + _ROUNDING), _writes(settings, left))
        if written <= 0:
            return
        computed = written * settings.checkpoint_interval
        saved_s = min(restart + written * cycle, elapsed)
    history.saved_s[job.attempt] = saved_s
    history.checkpoint_s[job.attempt] = max(saved_s - computed, 0.0)
    job.saved_work += computed * job.speed
    job.node_failures = 0  # a job that gets on is not one that fails for ever
