"""`scheduler.policy = "slurm"`: its keys, and setting it up for a replay."""

import math
import weakref
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from batchcast.policies.scheduling._order import replaced_order_notes
from batchcast.policies.scheduling.priority.install import install_priorities
from batchcast.policies.scheduling.priority.parameters import Interval, Multifactor, Period
from batchcast.policies.scheduling.slurm._backfill import book_parts
from batchcast.policies.scheduling.slurm._clock import notice_change, run_schedulers
from batchcast.policies.scheduling.slurm._layout import new_controller
from batchcast.policies.scheduling.slurm._records import NO_LIMIT, Clock
from batchcast.sim import Cluster, Report
from batchcast.sim.kernels import engine_of, job_table, schedule_with
from batchcast.workloads.units import DAY, HOUR, Seconds, format_duration

Count = Annotated[int, Field(ge=0, le=2**40)]
Delay = Annotated[Seconds, Field(allow_inf_nan=False)]

_JAM_WORTH_A_NOTE_S = HOUR

# The columns of the job table by which each limit counts jobs.
_QUOTAS = {
    "bf_max_job_user": ("user",),
    "bf_max_job_part": ("partition",),
    "bf_max_job_assoc": ("account", "user"),
    "bf_max_job_user_part": ("user", "partition"),
}


@dataclass(kw_only=True)
class Slurm(Multifactor):
    """Schedule as Slurm does: in order within each partition, with a backfill pass every `bf_interval`."""

    order: Literal["submission", "multifactor"] = "submission"
    backfill: bool = True
    # These are SchedulerParameters, with Slurm's defaults. A limit of 0 is none.
    batch_sched_delay: Delay = 3
    sched_interval: Interval = 60
    default_queue_depth: Count = 100
    partition_job_depth: Count = 0
    bf_interval: Interval = 30
    bf_window: Period = DAY
    bf_resolution: Interval = 60
    bf_max_job_test: Annotated[Count, Field(ge=1)] = 500
    bf_max_job_start: Count = 0
    bf_max_job_user: Count = 0
    bf_max_job_part: Count = 0
    bf_max_job_assoc: Count = 0
    bf_max_job_user_part: Count = 0
    bf_min_age_reserve: Delay = 0
    bf_min_prio_reserve: Count = 0

    @property
    def lanes_by(self) -> tuple[str, ...]:
        """The columns of the job table that set jobs apart for this scheduler."""
        columns = ["partition"]
        if self.order == "multifactor":
            columns += self.priority_columns()
        for key, holders in _QUOTAS.items():
            if getattr(self, key):
                columns += holders
        return tuple(columns)

    def setup(self, cluster: Cluster) -> None:
        """Lay out the compiled state, and add the hooks."""
        engine = engine_of(cluster)
        state = engine.state
        quotas = {holders: getattr(self, key) for key, holders in _QUOTAS.items() if getattr(self, key)}
        controller = new_controller(engine, self.bf_max_job_test, self.partition_job_depth, quotas)
        controller.default_queue_depth = self.default_queue_depth
        controller.bf_window = self.bf_window
        controller.bf_resolution = self.bf_resolution
        controller.bf_max_job_test = self.bf_max_job_test
        controller.bf_max_job_start = self.bf_max_job_start or NO_LIMIT
        controller.bf_min_age_reserve = self.bf_min_age_reserve
        controller.bf_min_prio_reserve = self.bf_min_prio_reserve
        controller.clock = self._clock()
        controller.multifactor = self.order == "multifactor" and not state.queue.ranked
        if controller.multifactor:
            controller.priorities = install_priorities(self, cluster)
        self._notes = self.priority_notes(self.order, engine.rules.site, engine.lanes.kinds["partition"])
        self._notes += replaced_order_notes(state, self.order)
        if any(engine.lanes.kinds["het_job"]):
            controller.plan_parts.add(book_parts, state, controller)
        self._controller = controller
        self._cluster = weakref.ref(cluster)
        for hooks in (state.queue.on_enqueue, state.queue.on_hold_begun, state.on_stop, state.on_change_due):
            hooks.add(notice_change, state, controller.clock)
        self._pass = schedule_with(cluster, Slurm.schedule, run_schedulers, controller)

    def schedule(self, cluster: Cluster) -> None:
        """Make the passes that are due."""
        self._pass()

    def report(self) -> Report:
        """Point out the settings that had no effect, and the worst jam."""
        return Report(notes=[*self._jam_notes(), *self._notes])

    def _jam_notes(self) -> list[str]:
        controller = self._controller
        cluster = self._cluster()
        if controller.longest_jam < _JAM_WORTH_A_NOTE_S or cluster is None:
            return []
        ids = job_table(cluster)["job_id"]
        return [
            f"A limit jammed the queue, as it would in Slurm. Nodes were kept empty for job "
            f"{ids.iloc[controller.jammed_row]} for {format_duration(controller.longest_jam)}, while jobs "
            f"such as {ids.iloc[controller.jamming_row]} started ahead of it each time that their limit let "
            "one go. Waits then say more about that limit than about the size of the cluster."
        ]

    def _clock(self) -> Clock:
        return Clock(
            batch_sched_delay=self.batch_sched_delay,
            sched_interval=self.sched_interval,
            bf_interval=self.bf_interval if self.backfill else math.inf,
            main_ran=-self.batch_sched_delay,
            main_due=math.inf,
            full_due=math.inf,
            backfill_ran=-self.bf_interval,
            backfill_due=math.inf,
            backfill_idle=True,
            next_change=math.inf,
            wake=math.inf,
        )
