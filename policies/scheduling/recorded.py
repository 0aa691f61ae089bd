"""Replay the site's own schedule, for what-ifs that shouldn't depend on our scheduler."""

from dataclasses import dataclass
from typing import ClassVar

from batchcast.policies.scheduling.backfill import FIRST_FIT, scheduler
from batchcast.policies.scheduling.order import Order
from batchcast.sim import Cluster


@dataclass
class Recorded:
    """Start each job at its logged time, or as soon after as it fits."""

    follows_log: ClassVar[bool] = True  # jobs enter the queue at their recorded starts

    def setup(self, cluster: Cluster) -> None:
        self._pass = scheduler(cluster.state, Order(), FIRST_FIT)

    def schedule(self, cluster: Cluster) -> None:
        self._pass()
