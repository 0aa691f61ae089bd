"""One replay of a workload, as a SimPy process.

The process lets the compiled loop run up to SimPy's next event, serves the loop's requests for Python
policies on the way, and then yields. So timers and users' own processes share its clock, and a replay that
has neither is a single call.
"""

import math
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import simpy

from batchcast.sim._clock import AFTER_OTHERS
from batchcast.sim.api.cluster import Cluster
from batchcast.sim.api.policy import Policies, PolicyError, Report
from batchcast.sim.api.policy_errors import traced
from batchcast.sim.api.session import Session
from batchcast.sim.compiled.kernel import bind, collect_after_compiling
from batchcast.sim.engine import Engine
from batchcast.sim.results.wait_causes import WaitCauses
from batchcast.sim.rules.dependencies import with_free_successors
from batchcast.sim.running import instants
from batchcast.sim.site import Partition, Site
from batchcast.sim.spec import NodeGroup, Rules
from batchcast.sim.time_limits import with_default_times
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.dependencies import Dependencies, has_dependencies
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY

# When jobs wait on an empty cluster and only policies' timers are left, they get this long to start one.
_PATIENCE_S = 30 * DAY
_PATIENCE_CALLS = 1_000_000


class Simulation:
    """Use it in a `with` block, which closes the policies, and call `run` once or step by step."""

    def __init__(
        self,
        workload: Workload,
        groups: Sequence[NodeGroup],
        policies: Policies,
        rules: Rules | None = None,
        *,
        window: tuple[float, float] | None = None,
        seed: int = 0,
        detail: bool = False,
        causes: bool = True,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.policies = policies
        self.rules = rules or Rules()
        self.groups = tuple(group for group in groups if group.count)
        self.window = window or workload.period
        self._progress = progress
        jobs = with_default_times(workload.jobs, self.rules.site)
        if getattr(policies.scheduler, "follows_log", False):  # no partition's limit cut the log's jobs short
            jobs = workload.jobs.assign(time_limit=jobs["time_limit"])
        self._log = replace(workload, jobs=jobs)
        self._truth = self._log  # for the oracles
        self.dependencies = Dependencies(workload.jobs) if has_dependencies(workload.jobs) else None
        if self.dependencies:
            self.dependencies.refuse_cycle(workload.name)
            self._log = replace(workload, jobs=with_free_successors(self._log.jobs, self.dependencies))
        arrivals, in_force = _arrivals(self._log, self.rules, policies)
        self.engine = Engine(
            self._log.jobs,
            arrivals,
            self.groups,
            in_force,
            window=self.window,
            lanes_by=getattr(policies.scheduler, "lanes_by", ()),
            seed=seed,
            detail=detail,
        )
        self.state = self.engine.state
        if self.dependencies:
            self.engine.heed_dependencies().add_log(self._log.jobs, self.dependencies)
        self.causes = WaitCauses(self.engine, self._log.jobs, self.window) if causes else None
        self._session = Session(self.engine, self._log, policies, self.causes)
        self.cluster = Cluster(self._session)
        self._session.attach(weakref.ref(self.cluster))  # no cycle, so the arrays are freed at once
        self._resume = bind(instants.resume, self.state, float)
        self._idle_since = 0.0
        self._idle_calls = 0

    def __enter__(self) -> "Simulation":
        try:
            with self._tracing():
                for reveal in self.policies.methods("reveal"):
                    reveal(replace(self._truth, jobs=self._truth.jobs.copy(deep=False)))
                self._session.hold_back()
                for setup in self.policies.methods("setup"):
                    setup(self.cluster)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._tracing(), ExitStack() as closing:
            closing.callback(collect_after_compiling)
            closing.callback(self._session.close)
            for close in self.policies.methods("close"):
                closing.callback(close)

    @property
    def workload(self) -> Workload:
        """The jobs, with any that were submitted during the run at the end."""
        return self._session.submissions.workload()

    def as_submitted(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """A result's jobs, with the submissions that a model of users made in place of the logged ones."""
        return self._session.submissions.as_submitted(jobs)

    @property
    def done(self) -> bool:
        """Whether every job has its outcome and the measured window is over."""
        return instants.is_over.__wrapped__(self.state)  # type: ignore[attr-defined]

    def run(self, until: float = math.inf) -> None:
        """Go on to the end, until everything at this time has happened, or until a `pause`."""
        env = self._session.env
        with self._tracing():
            env.drive(self._process(max(until, self.state.now)))
        self.engine.tidy_up()

    def pause(self) -> None:
        """Make `run` return as soon as the scheduler's `schedule` does, so that an agent can act."""
        self._session.paused = True

    def reports(self) -> list[Report]:
        """What the policies add to the result."""
        reports = [self._session.report()]
        with self._tracing():
            for method in self.policies.methods("report"):
                report = method()
                policy = getattr(method, "__self__", None)
                if not isinstance(report, Report):
                    raise PolicyError(f"report() returned {report!r:.40} in place of a Report", policy)
                report.check(policy)
                reports.append(report)
        return reports

    def _process(self, until: float) -> Generator[simpy.Event, Any, None]:
        state = self.state
        session = self._session
        env = session.env
        cluster = self.cluster
        resume = self._resume
        admit = session.admission.admit
        jobs = session.jobs
        session.paused = False
        while not session.paused:
            next_event = env.peek()
            request = resume(next_event if next_event < until else until)
            if session.failure:
                raise session.failure
            if request == instants.CAUGHT_UP and next_event > until:
                env.skip_to(state.now)
                return
            if request == instants.CAUGHT_UP:
                self._check_patience()
                yield env.at(next_event, priority=AFTER_OTHERS)
                continue
            env.skip_to(state.now)
            if request >= instants.ADMIT:
                admit(jobs[request - instants.ADMIT], cluster)
            elif request == instants.NOTIFY:
                session.notify(cluster)
            elif request == instants.RUN_SCHEDULER:
                session.schedule(cluster)
            elif request == instants.RUN_POWER_POLICY:
                session.manage(cluster)
            elif request == instants.TIDY_UP:
                self._tidy_up()
            elif session.has_news_for_users:
                session.tell_users(cluster)
            elif self.done:
                return
            else:
                raise self._session.stalled()

    def _tidy_up(self) -> None:
        self.engine.tidy_up()
        self._session.jobs.forget_done()
        if self._progress:
            self._progress(self.engine.job_count - self.state.future.unfinished, self.engine.job_count)

    def _check_patience(self) -> None:
        state = self.state
        if state.due < math.inf or not (state.queue.waiting or state.queue.on_hold):
            self._idle_since = state.now
            self._idle_calls = 0
            return
        self._idle_calls += 1
        stalled_since = max(self._idle_since, self._session.last_repair)
        if state.now > stalled_since + _PATIENCE_S or self._idle_calls > _PATIENCE_CALLS:
            raise self._session.stalled()

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            named = traced(error, self.policies, None if self.done else self.state.now)
            if named is error:
                raise
            raise named from error


def _arrivals(log: Workload, rules: Rules, policies: Policies) -> tuple[np.ndarray, Rules]:
    """When each job enters the queue, and the rules that are in force."""
    eligible = log.jobs["eligible"].to_numpy()
    if not getattr(policies.scheduler, "follows_log", False):
        return eligible + rules.delay if rules.delay else eligible, rules
    if policies.users is not None:
        raise InputError("submissions.policy: users can't react to a schedule that follows the log")
    if log.jobs["start"].isna().all():
        raise InputError(f"scheduler.policy: {log.name} has no recorded starts to follow")
    # The site's limits and preemptions are in its starts already. A pause is kept, as maintenance is.
    partitions = {name: Partition(exclusive=each.exclusive) for name, each in rules.site.partitions.items()}
    pauses = tuple(limit for limit in rules.timed_limits if limit.pauses)
    walls = tuple(wall for wall in rules.walls if not wall.audience.breaks)
    in_force = replace(rules, site=Site(partitions=partitions), timed_limits=pauses, walls=walls, delay=0.0)
    return np.fmax(eligible, log.jobs["start"].to_numpy()), in_force
