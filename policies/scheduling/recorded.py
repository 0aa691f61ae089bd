"""Replay the site's own schedule, for what-ifs that shouldn't depend on our scheduler."""

from dataclasses import dataclass
from typing import ClassVar

from batchcast.policies.scheduling import _backfill
from batchcast.policies.scheduling._order import new_order
from batchcast.sim import Cluster
from batchcast.sim.kernels import engine_of, schedule_with


@dataclass
class Recorded:
    """Start each job at its logged time, or as soon after as it fits."""

    follows_log: ClassVar[bool] = True  # jobs enter the queue at their recorded starts

    def setup(self, cluster: Cluster) -> None:
        engine = engine_of(cluster)
        context = _backfill.new_backfill(engine, new_order(engine), _backfill.FIRST_FIT)
        self._pass = schedule_with(cluster, Recorded.schedule, _backfill.schedule, context)

    def schedule(self, cluster: Cluster) -> None:
        self._pass()
