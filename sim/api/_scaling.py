"""Start a job at another width or frequency: the model's factors, the lane, and the compiled entry."""

import math
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import pandas as pd

from batchcast.sim.api import _operations
from batchcast.sim.api._looking import Looking
from batchcast.sim.api._loops import Calls
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Job
from batchcast.sim.compiled.kernel import bind, inlined, kernel
from batchcast.sim.queue import records
from batchcast.sim.queue.admission import change_width, choose_lane, move_to_lane
from batchcast.sim.reasons import READY
from batchcast.sim.running.attempts import start
from batchcast.sim.running.checks import check, fits
from batchcast.sim.running.instants import MANAGE
from batchcast.sim.running.passes import pass_again
from batchcast.sim.running.scaling import as_asked, set_scaling
from batchcast.sim.running.starting import backfill, may_backfill
from batchcast.sim.running.state import State
from batchcast.workloads.limits import MAX_CORES

_FREQUENCIES = (0.01, 2.0)  # as shares of the nominal one
_MOST_FACTOR = 1e6


class Scaling(Looking):
    """What another width or frequency does to a job."""

    def scale(
        self, job: Job, cores: int | None = None, frequency: float | None = None
    ) -> tuple[float, float]:
        """The factors on a job's run time and on its cores' draw, by the scenario's `[scaling]` model."""
        self._row(job, changes=False)
        cores = job.cores if cores is None else cores
        frequency = 1.0 if frequency is None else frequency
        if isinstance(cores, bool) or not (isinstance(cores, Integral) and 0 < int(cores) <= MAX_CORES):
            raise PolicyError(f"gave job {job.job_id} {cores!r:.40} cores; give a positive whole number")
        if not (isinstance(frequency, Real) and _FREQUENCIES[0] <= float(frequency) <= _FREQUENCIES[1]):
            raise PolicyError(
                f"gave job {job.job_id} the frequency {frequency!r:.40}; give a share of the nominal one, "
                f"from {_FREQUENCIES[0]:g} to {_FREQUENCIES[1]:g}"
            )
        model = self._session.policies.scaling
        assert model is not None
        factors = model.scale(job, int(cores), float(frequency))
        if not _are_factors(factors):
            raise PolicyError(
                f"gave job {job.job_id} {factors!r:.40} in place of positive factors on its time and draw",
                model,
            )
        return float(factors[0]), float(factors[1])

    def _operate_scaled(self, job: Job, operation: int, cores: int | None, frequency: float | None) -> float:
        """An operation's answer, as `_operations.operate` gives it."""
        factors = self.scale(job, cores, frequency)
        row = self._row(job)
        own_lane = self._state.future.lanes.item(row)
        is_part = self._state.queue.lanes["next_part"].item(own_lane) != own_lane
        if is_part and (cores not in (None, job.cores) or frequency not in (None, 1)):
            raise PolicyError(f"scaled job {job.job_id}, which is only one part of a heterogeneous job")
        lane = -1 if cores in (None, job.cores) else self._lane_at(row, int(cores or 0))
        return self._call_scaled(row, operation, lane, float(frequency or 1), *factors)

    def _lane_at(self, row: int, cores: int) -> int:
        """The lane of a job at another width. Its nodes and GPUs grow with its cores."""
        engine = self._session.engine
        key = (engine.state.future.lanes.item(row), cores)
        if key not in self._lanes_by_width:
            job = self._columns(row)
            for name in ("nodes", "gpus"):
                job[name] = math.ceil((job.get(name) or 0) * cores / job["cores"])
            self._lanes_by_width[key] = engine.lane_of(job | {"cores": cores})
        return self._lanes_by_width[key]

    def _columns(self, row: int) -> dict[str, Any]:
        log = self._session.log.jobs
        if row >= len(log):
            return dict(self._session.submissions.rows[row - len(log)])
        return {name: value for name, value in log.iloc[row].items() if pd.notna(value)}

    @cached_property
    def _lanes_by_width(self) -> dict[tuple[int, int], int]:
        return {}

    @cached_property
    def _call_scaled(self) -> Any:
        return bind(_operate_scaled, self._state, self._loops.calls, int, int, int, float, float, float)


def _are_factors(factors: Any) -> bool:
    if not (isinstance(factors, tuple | list) and len(factors) == 2):
        return False
    return all(isinstance(each, Real) and 1 / _MOST_FACTOR <= float(each) <= _MOST_FACTOR for each in factors)


@kernel
def _operate_scaled(
    state: State,
    calls: Calls,
    row: int,
    operation: int,
    lane: int,
    frequency: float,
    time_factor: float,
    power_factor: float,
) -> float:
    """Start, backfill or fit a job in the lane of another width, or with -1 in its own. It preempts none."""
    fault = _operations.count_call(state, calls, row)
    if fault:
        return fault
    if operation == _operations.BACKFILL and state.reservation.made_at != state.now:
        return _operations.NO_RESERVATION
    job = state.queue.jobs[state.queue.handles[row] - 1]
    own_lane = job.lane
    set_scaling(job, frequency, time_factor, power_factor)
    passes = (lane < 0 or _move_to_width(state, job, lane)) and _passes(state, calls, job, operation)
    move_to_lane(job, own_lane)

    if not passes or operation == _operations.FIT:
        as_asked(state, job)
    elif operation == _operations.BACKFILL:
        backfill(state, job, calls.allocation)
    else:
        start(state, job, calls.allocation)
        if state.step != MANAGE:
            pass_again(state)
    return _operations.PLACEMENT_FAILED if state.interrupted else passes


@inlined
def _move_to_width(state: State, job: records.Job, lane: int) -> bool:
    """Say whether a job could ever run at that width, with all its memory and within the limits."""
    move_to_lane(job, lane)
    if not choose_lane(state.machine, state.queue, job, job.reserved_mib):
        return False
    change_width(state.machine, state.queue, job, job.lane)
    return True


@inlined
def _passes(state: State, calls: Calls, job: records.Job, operation: int) -> bool:
    if operation == _operations.BACKFILL:
        return may_backfill(state, job, calls.allocation)
    if operation == _operations.START_ON_NAMED:
        return check(state, job, calls.named, calls.allocation) == READY
    return fits(state, job, calls.allocation)
