"""Tell Python policies of ended attempts, and ask them about arriving jobs."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from batchcast.sim.admission import admit
from batchcast.sim.policy import PolicyError
from batchcast.sim.state import FINISHED, OUTCOMES, RUNNING, WAITING, State
from batchcast.sim.struct import kernel
from batchcast.sim.truth import Truth
from batchcast.sim.views import Attempt, Job, set_estimate, set_memory_mib
from batchcast.workloads.limits import MAX_SPAN_S

if TYPE_CHECKING:
    from batchcast.sim.simulation import Simulation


class Hooks:
    def __init__(self, simulation: "Simulation") -> None:
        self._simulation, self._policies = simulation, simulation.policies
        self._state, self._truth, self._jobs = simulation.state, simulation.truth, simulation.jobs
        self._listeners = self._policies.methods("attempt_ended")
        self._reserve = getattr(self._policies.memory, "reserve", None)
        self._estimate = getattr(self._policies.estimator, "estimate", None)
        self._told = 0
        self._truth.admits = not (self._reserve or self._estimate)
        self.needed = bool(self._listeners) or not self._truth.admits

    def run(self, now: float) -> None:
        """Do both for this instant."""
        truth, cluster = self._truth, self._simulation.cluster
        while self._told < truth.ended_count and self._listeners:
            attempt = self.attempt(truth.ended.item(self._told))
            self._told += 1
            for listener in self._listeners:
                listener(attempt, cluster)
        while truth.next_arrival <= now:
            job = self._jobs.next()
            if self._estimate and (seconds := self._estimate(job, cluster)) is not None:
                set_estimate(job, _checked(seconds, job, self._policies.estimator, "s", MAX_SPAN_S))
            if self._reserve and (mib := self._reserve(job, cluster)) is not None:
                set_memory_mib(job, _checked(mib, job, self._policies.memory, "MiB", 2**40))
            self._admit(job.estimate, job.memory_mib or math.nan)

    def attempt(self, index: int) -> Attempt:
        row, number, start, boot_wait, expected_end, reserved, estimate, end, outcome, peak = self._describe(
            index
        )
        job, reserved = self._jobs[row], reserved or None
        if outcome < 0:
            set_estimate(job, estimate)
            set_memory_mib(job, reserved)
            return Attempt(job, number, start, boot_wait, expected_end, reserved)
        logged = self._logged_states[row] if outcome == FINISHED else None
        return Attempt(
            job,
            number,
            start,
            boot_wait,
            expected_end,
            reserved,
            end,
            OUTCOMES[outcome],
            peak or None,
            logged,
        )

    def forget_done(self) -> None:
        """Let go of the Python objects of jobs that are done. Call it between instants."""
        if len(self._jobs) > 2 * (self._state.waiting + self._state.running_count) + 10_000:
            status = self._state.jobs["status"].item
            for index in [index for index in self._jobs if status(index) not in (WAITING, RUNNING)]:
                del self._jobs[index]

    @cached_property
    def _admit(self) -> Callable[[float, float], None]:
        return self._state.bind(admit, self._truth, float, float)

    @cached_property
    def _describe(self) -> Callable[[int], tuple]:
        return self._state.bind(_describe, self._truth, int)

    @cached_property
    def _logged_states(self) -> list[str | None]:
        return self._simulation.workload.jobs["state"].to_numpy(object, na_value=None).tolist()


@kernel
def _describe(state: State, truth: Truth, index: int) -> tuple:
    """What a policy may know of an attempt, with 0 for no reservation or no known peak."""
    attempt = state.attempts[index]
    peak = truth.jobs[attempt.job].peak_mib
    return (
        attempt.job,
        attempt.number,
        attempt.start,
        attempt.start - attempt.allocated,
        attempt.expected_end,
        attempt.reserved_mib if attempt.reserved_mib > 0 else 0.0,
        state.jobs[attempt.job].estimate,
        attempt.end,
        attempt.outcome,
        peak if attempt.outcome == FINISHED and peak > 0 else 0.0,
    )


def _checked(value: Any, job: Job, policy: Any, unit: str, most: float) -> float:
    try:
        if 0 < value < math.inf:
            return float(value if value < most else most)
    except (TypeError, ValueError):
        pass
    raise PolicyError(f"gave job {job.job_id} {value!r} {unit}; it must be a positive number or None", policy)
