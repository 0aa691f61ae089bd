"""A scheduler that puts a scaling model to work, as no built-in one does."""

from batchcast.sim import Cluster


class Molder:
    """Tries each job wider, narrower or slower, and then as it asked."""

    def schedule(self, cluster: Cluster) -> None:
        """Start the jobs that fit."""
        for job in cluster.queue:
            widths = (2 * job.cores, (job.cores + 1) // 2, job.cores)
            frequency = 0.8 if job.index % 2 else 1.0
            if not cluster.try_start(job, cores=widths[job.index % 3], frequency=frequency):
                cluster.try_start(job)
