"""Replay the site's own schedule, for what-ifs that shouldn't depend on our scheduler."""

from dataclasses import dataclass

import pandas as pd

from batchcast.policies.scheduling.backfill import FIRST_FIT, scheduler
from batchcast.policies.scheduling.order import Order
from batchcast.sim import Cluster
from batchcast.workloads.errors import InputError
from batchcast.workloads.table import Workload


@dataclass
class Recorded:
    """Start each job at its logged time, or as soon after as it fits."""

    def arrivals(self, workload: Workload) -> pd.Series:
        """Hold each job back until its recorded start. One that has none goes when it is eligible."""
        jobs = workload.jobs
        if jobs["start"].isna().all():
            raise InputError(f"scheduler.policy: {workload.name} has no recorded starts to follow")
        return jobs[["start", "eligible"]].max(axis=1)

    def setup(self, cluster: Cluster) -> None:
        self._pass = scheduler(cluster.state, Order(), FIRST_FIT)

    def schedule(self, cluster: Cluster) -> None:
        self._pass()
