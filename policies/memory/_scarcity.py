"""How scarce memory is, and so what it is worth to free some.

Memory is scarce when jobs wait for it. Where nodes can sleep, it is also scarce when it strands cores: a
node whose memory is all reserved stays awake for the few cores that are in use.
"""

from math import exp, inf
from typing import NamedTuple

import numpy as np

from batchcast.sim import Cluster, Job
from batchcast.workloads.units import DAY, HOUR, MINUTE

LOOK_EVERY = 15 * MINUTE

# Memory has its full worth of 1 when this share of the jobs wait for it, or of the cores are stranded.
_WAITING_AT_FULL_WORTH = 0.007
_STRANDED_AT_FULL_WORTH = 0.4
_MOST_WORTH = 3.0
_NEGLIGIBLE_WORTH = 0.05
# Memory goes from roomy to crowded as requests rise between these shares of what the cluster has for a core.
_CROWDED = (0.6, 0.9)

_WAITING_MEMORY = 14 * DAY  # how long a shortage counts as a sign of the next
_STRANDED_MEMORY = DAY
_STRANDED_EVERY = 3 * HOUR  # it takes a pass over all the nodes
_SAMPLE = 8  # waiting jobs that are asked why, however long the queue


class Worth(NamedTuple):
    """What a job's memory is worth, for each MiB up to its cores' share of a node and for each MiB above."""

    within_share: float
    above_share: float
    share_mib: float


FULL_WORTH = Worth(1.0, 1.0, 0.0)


class Scarcity:
    """Watches the queue and the nodes, and prices memory by what it sees now and has seen lately."""

    def __init__(self, cluster: Cluster) -> None:
        self._cores = np.array([group.cores for group in cluster.groups])
        self._mib_per_core = np.array([(group.memory or inf) / group.cores for group in cluster.groups])
        self._least_mib_per_core = self._mib_per_core.min().item()
        stated = [group for group in cluster.groups if group.memory]
        memory_mib = sum(group.count * (group.memory or 0) for group in stated)
        self._mean_mib_per_core = memory_mib / sum(group.count * group.cores for group in stated)
        self._waiting_lately = _FadingMean(_WAITING_MEMORY)
        self._stranded = _FadingMean(_STRANDED_MEMORY)
        self.nodes_sleep = False  # whether any has been seen off, or booting for a job
        self._stranded_due = 0.0
        self._crowding = 0.0
        self._within_share = 0.0
        self._above_share = 0.0

    def worth(self, job: Job, cluster: Cluster) -> Worth | None:
        """What it is worth to free memory of an arriving or waiting job. None if that is next to nothing."""
        share_mib = self._least_mib_per_core * job.cores
        above_share = 0.0
        if (job.memory_requested_mib or 0) > share_mib:
            above_share = self._above_share
            if above_share < 1 and cluster.why_waiting(job) == "memory":
                above_share = 1.0
        if above_share < _NEGLIGIBLE_WORTH and self._within_share < _NEGLIGIBLE_WORTH:
            return None
        return Worth(self._within_share, above_share, share_mib)

    def may_matter(self, job: Job) -> bool:
        """Whether a job's memory could come to be worth something while it waits."""
        return self._crowding > 0 or (job.memory_requested_mib or 0) > self._least_mib_per_core * job.cores

    def look_at_queue(self, cluster: Cluster, running: int) -> list[Job]:
        """Estimate the share of jobs that wait for memory, and return those of them that were sampled."""
        waiting = len(cluster.queue)
        size = min(waiting, _SAMPLE)
        sample = [cluster.queue[number * waiting // size] for number in range(size)]
        reasons = [cluster.why_waiting(job) for job in sample]
        blocked = [job for job, reason in zip(sample, reasons, strict=True) if reason == "memory"]
        held_back = 0
        if reasons[:1] == ["memory"]:  # those that fit must let the first job go first
            held_back = reasons.count(None)
        waiting_now = (len(blocked) + held_back) / max(size, 1) * waiting / (waiting + running + 1)

        # The policy doesn't look while the queue is empty, so this look stands for one interval at most.
        self._waiting_lately.add(0.0, cluster.now - LOOK_EVERY)
        self._waiting_lately.add(waiting_now, cluster.now)
        for_waits = (waiting_now + self._waiting_lately.mean) / 2 / _WAITING_AT_FULL_WORTH
        for_energy = self._stranded.mean / _STRANDED_AT_FULL_WORTH
        self._above_share = min(for_waits + for_energy, _MOST_WORTH)
        # Memory within a job's share strands no cores. It is of use only to jobs that exceed theirs, and
        # only where they find little to spare beside the others.
        self._within_share = self._above_share * min(self._above_share, 1.0) * self._crowding
        return blocked

    def look_at_nodes(self, cluster: Cluster, requested_mib_per_core: float) -> None:
        """Measure how crowded memory is and, where nodes sleep, how many cores it strands."""
        low, high = _CROWDED
        booked = requested_mib_per_core / self._mean_mib_per_core
        self._crowding = min(max((booked - low) / (high - low), 0.0), 1.0)

        self.nodes_sleep = self.nodes_sleep or cluster.nodes_by_power()["off"] > 0
        if not self.nodes_sleep or cluster.now < self._stranded_due:
            return
        self._stranded_due = cluster.now + _STRANDED_EVERY
        nodes = cluster.node_table()
        cores = self._cores[nodes["group"]]
        mib_per_core = self._mib_per_core[nodes["group"]]
        in_use = (nodes["free_cores"] < cores) & (mib_per_core < inf)
        cores_with_memory = nodes["free_memory_mib"][in_use] / mib_per_core[in_use]
        stranded = np.maximum(nodes["free_cores"][in_use] - cores_with_memory, 0).sum()
        self._stranded.add(float(stranded / max(cores[in_use].sum(), 1)), cluster.now)


class _FadingMean:
    """A mean over time, in which the past fades. Time before the run doesn't count."""

    def __init__(self, seconds: float) -> None:
        self.mean = 0.0
        self._seconds = seconds
        self._weight = 0.0
        self._time = 0.0

    def add(self, value: float, until: float) -> None:
        """Take a value as having held since the last one."""
        if until <= self._time:
            return
        fresh = 1 - exp((self._time - until) / self._seconds)
        self._weight += fresh * (1 - self._weight)
        if fresh:
            self.mean += (value - self.mean) * fresh / self._weight
        self._time = until
