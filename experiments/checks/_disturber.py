"""A policy that changes the cluster behind another's back, as a researcher's own processes may."""

from collections.abc import Generator
from typing import Any

from batchcast.sim import Cluster, Job
from batchcast.workloads.units import HOUR

_ROUNDS = 40
_INTERVAL_S = 5 * HOUR + 1


class Disturber:
    """Now and then stops an attempt, fails a node and submits a job. It is a power or memory policy."""

    def setup(self, cluster: Cluster) -> None:
        """Start its process."""
        cluster.process(self._disturb(cluster))

    def reserve(self, job: Job, cluster: Cluster) -> None:
        """Leave each job its request."""

    def _disturb(self, cluster: Cluster) -> Generator[Any, Any, None]:
        for number in range(_ROUNDS):
            yield cluster.env.timeout(_INTERVAL_S)
            for attempt in cluster.running[:1]:
                cluster.stop(attempt, requeue=number % 4 > 0)
            cluster.fail(number % len(cluster.nodes), HOUR)
            cluster.submit(
                cores=1 + number % 7,
                runtime=HOUR,
                time_limit=2 * HOUR,
                memory_requested_mib=1_024,
                memory_peak_mib=512,
                user=f"newcomer-{number % 3}",
            )
