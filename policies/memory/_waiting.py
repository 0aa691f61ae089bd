"""The waiting jobs of each application, so that the end of one of its jobs can change the size of others."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence

from batchcast.sim import Job
from batchcast.workloads.table.applications import Application

# Each job, by its index, with the MiB that it was given.
_Jobs = defaultdict[Application, OrderedDict[int, tuple[Job, float]]]

_ROUNDING = 1.001  # the simulator keeps a reservation in whole bytes a core


class WaitingJobs:
    """Jobs with a request that have not ended, in order of arrival. Those that run are dropped when met."""

    def __init__(self, queue: Sequence[Job]) -> None:
        self._queue = queue
        self._whole: _Jobs = defaultdict(OrderedDict)
        self._trimmed: _Jobs = defaultdict(OrderedDict)

    def add(self, job: Job, kind: Application, trimmed_mib: float | None) -> None:
        """Take in a job of this application, with its trimmed size if it has one."""
        if trimmed_mib is not None:
            self._trimmed[kind][job.index] = job, trimmed_mib
        elif job.memory_requested_mib:
            self._whole[kind][job.index] = job, job.memory_requested_mib

    def remove(self, job: Job, kind: Application) -> None:
        """Let go of a job of this application."""
        for applications in (self._whole, self._trimmed):
            jobs = applications.get(kind)
            if jobs and jobs.pop(job.index, None) and not jobs:
                del applications[kind]

    def first_whole(self, kind: Application) -> Job | None:
        """The application's first job that waits with its whole request."""
        jobs = self._whole.get(kind)
        while jobs:
            job, mib = next(iter(jobs.values()))
            if self._waits_with(job, mib):
                return job
            self.remove(job, kind)
        return None

    def untrim(self, kind: Application) -> list[Job]:
        """Count the application's waiting trimmed jobs as whole again, and return them."""
        trimmed = self._trimmed.pop(kind, OrderedDict())
        waiting = [job for job, mib in trimmed.values() if self._waits_with(job, mib)]
        for job in reversed(waiting):
            self.add(job, kind, None)
            self._whole[kind].move_to_end(job.index, last=False)
        return waiting

    def _waits_with(self, job: Job, mib: float) -> bool:
        """Whether a job waits with the size that it was given.

        Of the jobs that are killed at one instant, all are back in the queue before the policy hears of the
        first. They have a larger size by then, which must stay.
        """
        if job not in self._queue:
            return False
        self._queue[0]  # reading the queue brings its jobs' sizes up to date
        return (job.memory_mib or 0) <= mib * _ROUNDING
