"""The Python side of a replay: it calls the policies when the compiled loop asks, and holds what they see."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batchcast.sim.api import _operations
from batchcast.sim.api._admission import Admission
from batchcast.sim.api._loops import LoopDetector
from batchcast.sim.api._outcomes import Outcomes
from batchcast.sim.api._placing import node_numbers
from batchcast.sim.api._processes import SharedClock
from batchcast.sim.api._submissions import Submissions
from batchcast.sim.api.policy import Policies, PolicyError, Report
from batchcast.sim.api.queue_tables import waiting_records
from batchcast.sim.api.rates import _Tariffs
from batchcast.sim.api.views import Attempt, Job, Jobs, set_cores, set_memory_mib
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.engine import Engine
from batchcast.sim.machine.allocations import name_nodes
from batchcast.sim.queue.records import ON_HOLD
from batchcast.sim.results.wait_causes import WaitCauses
from batchcast.sim.rules.holds import Holds
from batchcast.sim.running.passes import forget_endings, interrupt, involve_python
from batchcast.sim.running.state import FINISHED, OUTCOMES
from batchcast.workloads.table.submission import SUBMISSION_COLUMNS
from batchcast.workloads.table.workload import Workload


class Session:
    """What the Cluster and the simulation share."""

    def __init__(self, engine: Engine, log: Workload, policies: Policies, causes: WaitCauses | None) -> None:
        self.engine = engine
        self.state = engine.state
        self.log = log
        self.policies = policies
        self.loops = LoopDetector(self.state)
        self.env = SharedClock(self.loops)
        self.jobs = Jobs(log.jobs, engine)
        self.submissions = Submissions(log, engine)
        self.tariffs = _Tariffs()
        self.paused = False
        self.last_holder: Any = None  # the policy to name if a job stays on hold
        self.last_repair = 0.0  # of the nodes that policies have failed
        self.failure: BaseException | None = None  # what the placement plug-in raised inside compiled code
        self.schedule = policies.scheduler.schedule
        self.manage: Any = getattr(policies.power, "manage", None)
        self._causes = causes
        self._listeners = policies.methods("attempt_ended")
        self._outcomes = None if policies.users is None else Outcomes(engine)
        self.admission = Admission(self, self._outcomes)
        self._history = self.state.history
        involve_python(
            self.state,
            admits=self.admission.asks_policies,
            manages=bool(self.manage),
            hears_endings=bool(self._listeners or self._outcomes),
        )

    def attach(self, cluster: "weakref.ref[Any]") -> None:
        """Finish the engine's rules, now that there is a cluster to show a placement plug-in."""
        session = weakref.proxy(self)
        placement = self.policies.placement
        asks = placement is not None
        self.engine.install_rules((lambda handle: session._place(handle, cluster())) if asks else None)

    @cached_property
    def holds(self) -> Holds:
        """The rule that keeps jobs on hold. It is installed when the first is."""
        self.loops.refuse_while_placing()  # no hook may be added under running machine code
        holds = self.engine.holds = Holds(self.state, self.log.jobs)
        self.engine.watch_size(holds.fit_to)
        if self._causes:
            self._causes.heed_holds()
        return holds

    def hold_back(self) -> None:
        """Let the model of users take the jobs that it will submit itself out of the log's arrivals."""
        users = self.policies.users
        if users is not None:
            jobs = users.hold(replace(self.log, jobs=self.log.jobs.copy(deep=False)))
            self.submissions.hold(jobs, users)

    def stalled(self) -> PolicyError:
        """The error for a run in which jobs are left, but nothing is left to happen."""
        if self.state.queue.on_hold:
            return self._held_for_ever()
        if not self.state.queue.waiting:
            return self.submissions.never_submitted(self.policies.users)
        job = self.jobs[int(waiting_records(self.state)["row"][0])]
        others = self.state.queue.waiting - 1
        cause = f"never started job {job.job_id} and {others:,} more, and nothing is left to happen"
        declined = self.state.queue.lanes["declined"].any()
        return PolicyError(cause, self.policies.placement if declined else self.policies.scheduler)

    def _held_for_ever(self) -> PolicyError:
        queue = self.state.queue
        job = self.jobs[int(queue.jobs["row"][queue.jobs["status"] == ON_HOLD].min())]
        return PolicyError(
            f"held job {job.job_id} and {queue.on_hold - 1:,} more for ever, as nothing is left to happen; "
            "give each hold a time, or call cluster.release(job)",
            self.last_holder,
        )

    def report(self) -> Report:
        """A note on what the end of the run cut short."""
        count = self.env.unfinished_processes
        if not count:
            return Report()
        subject = "A process was" if count == 1 else f"{count:,} processes were"
        return Report(
            notes=[
                f"{subject} still waiting when the last job had ended, at {self.state.now:,.0f} s. "
                "The run ended there; a later measure.to makes it go on."
            ]
        )

    def close(self) -> None:
        """Let go of the policies. One that holds the cluster would keep the arrays alive, in a circle."""
        self.env.close()
        self.engine.close()
        self._listeners = []
        for name in ("policies", "schedule", "manage", "failure", "last_holder", "admission"):
            setattr(self, name, None)

    def notify(self, cluster: Any) -> None:
        """Tell policies of the attempts that ended, and then ask them about the jobs that arrive."""
        history = self._history
        told = 0
        while told < history.ending_count:
            attempt = self._ended_attempt(told)
            told += 1
            if self._outcomes:
                self._outcomes.note(attempt.job, arrives=False)
            for listener in self._listeners:
                listener(attempt, cluster)
        if told:
            forget_endings(self.state)
        admission = self.admission
        while admission.asks_policies and (row := admission.take_arrival(-1)) >= 0:
            admission.admit(self.jobs[row], cluster)
        if self._outcomes:
            self.tell_users(cluster)

    @property
    def has_news_for_users(self) -> bool:
        """Whether the model of users has yet to hear of a job that is done."""
        return self._outcomes is not None and self._outcomes.any_new

    def tell_users(self, cluster: Any) -> None:
        """Tell the model of users of the jobs that are done."""
        for job in self._outcomes.take():  # type: ignore[union-attr]
            self.policies.users.job_done(job, cluster)  # type: ignore[union-attr]

    def submit(self, columns: dict[str, Any]) -> tuple[Job, float]:
        """Add a job now. Return it, and when it is to enter the queue."""
        row, checked = self.submissions.add(columns)
        if self._causes and row >= len(self.log.jobs):
            self._causes.add_job(row, checked)
        fields = {name: checked.get(name) for name in SUBMISSION_COLUMNS}
        job = self.jobs.add(**fields, columns=self.submissions.shown_columns(checked), index=row)
        return job, float(self.state.future.arrivals[row])

    def let_in(self, job: Job, cluster: Any) -> None:
        """Let a submitted job arrive, unless it must wait for its predecessors."""
        if self.admission.take_arrival(job.index) < 0:
            self.jobs.put_off(job)
        else:
            self.admission.admit(job, cluster)

    def _ended_attempt(self, index: int) -> Attempt:
        row, number, *times, reserved, end, outcome, peak, cores, saved_s, watts = self._describe(index)
        start, boot_wait, expected_end = times
        logged = self._logged_state(row) if outcome == FINISHED else None
        known = (end, OUTCOMES[outcome], peak or None, logged, saved_s, watts if watts > 0 else None)
        return Attempt(
            self.jobs[row], number, start, boot_wait, expected_end, reserved or None, cores, *known
        )

    def _logged_state(self, row: int) -> str | None:
        states = self._logged_states
        return states[row] if row < len(states) else self.submissions.rows[row - len(states)].get("state")

    def _place(self, handle: int, cluster: Any) -> int:
        """The hook that asks the placement plug-in. It can't raise, so an error is kept for later."""
        numbers = np.empty(0, int)
        try:
            if not self.failure:
                numbers = self._ask_for_nodes(handle, cluster)
        except BaseException as error:
            if isinstance(error, PolicyError):
                error.policy = self.policies.placement
            self.failure = error
            interrupt(self.state)
        self.loops.calls.placing = False
        name_nodes(self.engine.placement.shown.terms, numbers)
        return 0

    def _ask_for_nodes(self, handle: int, cluster: Any) -> np.ndarray:
        record: Any = self.state.queue.jobs[handle]
        job = self.jobs[int(record["row"])]
        set_memory_mib(job, float(record["reserved_mib"]))
        self.env.skip_to(self.state.now)
        self.loops.calls.placing = True
        asked = job.cores
        set_cores(job, int(record["cores"]))  # a scheduler may be trying another width
        try:
            nodes = self.policies.placement.place(job, cluster)  # type: ignore[union-attr]
        finally:
            set_cores(job, asked)
        return node_numbers(() if nodes is None else nodes, self.state.machine)

    @cached_property
    def _describe(self) -> Callable[[int], tuple]:
        return bind(_operations.describe_ending, self.state, int)

    @cached_property
    def _logged_states(self) -> list[str | None]:
        return self.log.jobs["state"].to_numpy(object, na_value=None).tolist()
