"""The queue policy of queue-policy.toml."""

from batchcast.sim import Cluster, Job


class Deadlines:
    """Earliest deadline first, and no job before the time that its user gave."""

    def rank(self, job: Job, cluster: Cluster) -> float:
        """Its deadline."""
        return job.columns["deadline"]

    def hold_until(self, job: Job, cluster: Cluster) -> float | None:
        """That time, if it has one."""
        return job.columns["not_before"]
