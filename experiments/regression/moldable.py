"""The scheduler of moldable.toml."""

from batchcast.sim import Cluster


class WideAndSlow:
    """Start each job on twice its cores, at half the clock."""

    def schedule(self, cluster: Cluster) -> None:
        for job in cluster.queue:
            cluster.try_start(job, cores=2 * job.cores, frequency=0.5)
