"""The built-in schedulers: a queue order and a backfill rule, which combine freely."""

from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from batchcast.policies.scheduling import _backfill
from batchcast.policies.scheduling._order import MULTIFACTOR, ORDERS, new_order, replaced_order_notes
from batchcast.policies.scheduling.priority.install import install_priorities
from batchcast.policies.scheduling.priority.parameters import Multifactor
from batchcast.sim import Cluster, Report
from batchcast.sim.kernels import engine_of, schedule_with

BackfillRule = Literal["none", "easy", "shortest", "conservative"]

_RULES = {"none": _backfill.NONE, "easy": _backfill.IN_ORDER, "shortest": _backfill.SHORTEST_FIRST}


@dataclass
class Easy(Multifactor):
    """Start jobs in order, and let later ones jump ahead if they don't delay the first that waits."""

    order: Literal["submission", "shortest", "smallest", "multifactor"] = "submission"
    backfill: BackfillRule = "easy"
    depth: PositiveInt = 1_000  # the jobs that conservative backfilling plans for
    kept_bookings: NonNegativeInt | None = None  # plan a longer queue anew in each pass, which is far quicker

    @property
    def lanes_by(self) -> tuple[str, ...]:
        """The columns of the job table that set jobs apart in this order."""
        return self.priority_columns() if self.order == "multifactor" else ()

    def setup(self, cluster: Cluster) -> None:
        """Lay out the compiled order and backfill rule."""
        engine = engine_of(cluster)
        order = new_order(engine, ORDERS.index(self.order), self.max_age)
        if order.kind == MULTIFACTOR:
            order.priorities = install_priorities(self, cluster)
        self._notes = self.priority_notes(self.order, engine.rules.site, engine.lanes.kinds["partition"])
        self._notes += replaced_order_notes(engine.state, self.order)
        context = _backfill.new_backfill(engine, order, _RULES.get(self.backfill, _backfill.NONE))
        if self.backfill == "conservative":
            from batchcast.policies.scheduling import _conservative

            plan = _conservative.new_plan(engine, context, self.depth, self.kept_bookings)
            self._plan = plan
            self._pass = schedule_with(cluster, Easy.schedule, _conservative.schedule, plan)
        else:
            self._pass = schedule_with(cluster, Easy.schedule, _backfill.schedule, context)

    def schedule(self, cluster: Cluster) -> None:
        """Make one pass."""
        self._pass()

    def report(self) -> Report:
        """Point out the settings that had no effect, and a queue that outgrew the plan."""
        notes = list(self._notes)
        for key in ("kept_bookings", "depth"):
            if getattr(self, key) != getattr(Easy, key) and self.backfill != "conservative":
                notes.insert(0, f'scheduler.{key} has no effect without backfill = "conservative".')
        if self.backfill == "conservative" and self.depth == Easy.depth < self._plan.longest_queue:
            notes.append(
                f"Up to {self._plan.longest_queue:,} jobs waited, and only the first {self.depth:,} had a "
                "booking or could backfill. scheduler.depth sets that."
            )
        return Report(notes=notes)


@dataclass
class Fcfs(Easy):
    """Start jobs strictly in order."""

    backfill: BackfillRule = "none"


@dataclass
class Conservative(Easy):
    """Plan a start for every waiting job, and let a job jump ahead only if it delays none of them."""

    backfill: BackfillRule = "conservative"
