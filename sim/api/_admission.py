"""Ask the Python policies about each job that arrives, and put it in the queue.

This runs for every job, so it makes few calls.
"""

import math
import weakref
from typing import Any

import numpy as np

from batchcast.sim.api import _operations
from batchcast.sim.api._outcomes import Outcomes
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Job, set_estimate, set_memory_mib
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.rules.power_cap import expect_watts
from batchcast.workloads.limits import MAX_SPAN_S

_MOST_WATTS = 1e8  # of one job; more could overflow a sum of nanowatts

_PLAIN = frozenset({float, int, bool})  # far quicker to test for than any base class
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_FLAGS = (bool, np.bool_)


class Admission:
    """The way from a job's arrival into the queue, past the policies that size, rank and hold it."""

    def __init__(self, session: Any, outcomes: Outcomes | None) -> None:
        policies = self._policies = session.policies
        self._session: Any = weakref.proxy(session)
        self._outcomes = outcomes
        self._reserve = getattr(policies.memory, "reserve", None)
        self._estimate = getattr(policies.estimator, "estimate", None)
        self._watts = getattr(policies.job_power, "watts", None)
        self._sizes = bool(self._reserve or self._estimate or self._watts)
        self._rank = getattr(policies.queue, "rank", None)
        self._holders = [each for each in (policies.queue, policies.deferral) if hasattr(each, "hold_until")]
        self._has_parts = any(session.engine.lanes.kinds["het_job"])
        self._enqueue = bind(_operations.admit_sized, session.state, int, float, float, float)
        self.take_arrival = bind(_operations.take_arrival, session.state, int)
        self.asks_policies = bool(self._sizes or self._rank or self._holders or outcomes)
        if self._rank:
            session.engine.lanes.heed_ranks()

    def admit(self, job: Job, cluster: Any) -> None:
        """Queue a job that has just arrived, and hold it for as long as any policy asks."""
        if self._sizes:
            self._size(job, cluster)
        rank = 0.0
        if ask := self._rank:
            rank = _checked_rank(ask(job, cluster), job, self._policies.queue)
        waits = self._enqueue(job.index, job.estimate, job.memory_mib or math.nan, rank)
        if waits and self._holders:
            until = 0.0
            for policy in self._holders:
                if (time := policy.hold_until(job, cluster)) is not None:
                    until = max(until, _checked_release(time, job, policy))
                    if time == math.inf:
                        self._session.last_holder = policy
            if until or self._has_parts:
                self._hold(job, until)
        if self._outcomes:
            self._outcomes.note(job, arrives=True)

    def _size(self, job: Job, cluster: Any) -> None:
        policies = self._policies
        if self._estimate and (seconds := self._estimate(job, cluster)) is not None:
            set_estimate(job, _positive(seconds, job, policies.estimator, "s", MAX_SPAN_S))
        if self._reserve and (mib := self._reserve(job, cluster)) is not None:
            set_memory_mib(job, _positive(mib, job, policies.memory, "MiB", 2**40))
        if self._watts and (watts := self._watts(job, cluster)) is not None:
            watts = _positive(watts, job, policies.job_power, "W", _MOST_WATTS)
            expect_watts(self._session.engine.power_cap, job.index, watts)

    def _hold(self, job: Job, until: float) -> None:
        session = self._session
        if self._has_parts and session.engine.holds:
            until = max(until, session.holds.parts_held_until(job.index))
        if until > session.state.now:
            session.holds.hold(job.index, until)


def _checked_rank(value: Any, job: Job, policy: Any) -> float:
    """A policy's rank for a job, which must be a number."""
    if (type(value) in _PLAIN or isinstance(value, _NUMBERS)) and value == value:
        return float(value)
    raise PolicyError(f"gave job {job.job_id} the rank {value!r:.40}; it must be a number", policy)


def _checked_release(value: Any, job: Job, policy: Any) -> float:
    """The time until which a policy holds a job. True and False are no times, though Python adds them up."""
    is_number = type(value) is float or (isinstance(value, _NUMBERS) and not isinstance(value, _FLAGS))
    if is_number and (value <= 2 * MAX_SPAN_S or value == math.inf):
        return float(value)
    raise PolicyError(
        f"held job {job.job_id} until {value!r:.40}; give a time of the run in seconds, or math.inf", policy
    )


def _positive(value: Any, job: Job, policy: Any, unit: str, most: float) -> float:
    """A policy's figure for a job, which must be a positive number, cut to `most`."""
    try:
        if 0 < value < math.inf:
            return float(min(value, most))
    except (TypeError, ValueError):
        pass
    raise PolicyError(f"gave job {job.job_id} {value!r} {unit}; it must be a positive number or None", policy)
