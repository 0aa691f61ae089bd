"""A site that has something to change, read from a file in sites/, and its weeks of jobs."""

import math
import random
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from batchcast.experiments.studies.slurm.lab import USERS
from batchcast.experiments.studies.slurm.site import LabSetup
from batchcast.workloads.units import DAY, HOUR, MINUTE

_FOLDER = Path(__file__).parent / "sites"
NAMES = sorted(path.stem for path in _FOLDER.glob("*.toml"))
RUNS = ("before", "after", "again")  # the snapshots of a site; the last is a second run without the change
FINDING = "finding.json"  # beside its snapshots: the entry of advice.json that was followed

_CORES_PER_NODE = 16
_SEED = 1
_LAST_HOUR = 17  # of the last day, when the queue is long
_BUSY_BY_HOUR = [1] * 8 + [5] * 10 + [2] * 6
_BUSY_BY_WEEKDAY = [3, 3, 3, 3, 3, 1, 1]
_BETWEEN_JOBS_S = 3 * MINUTE  # of one batch
_OVERESTIMATE = (1.2, 3.0)
_SPARE_TIME_S = HOUR  # so that no hiccup of the machine makes a job time out

# What takes the machine a millisecond takes seconds on slurmctld's clock, so it needs more patience.
_SLURM_CONF = """\
MessageTimeout=18000
TCPTimeout=18000
SlurmdTimeout=60000
BatchStartTimeout=18000
GroupUpdateTime=0
ReturnToService=2
SelectTypeParameters=CR_Core
"""
_SCHEDULER_PARAMETERS = "max_sched_time=600,bf_max_time=600,bf_yield_interval=10000000,bf_continue"


class Job(NamedTuple):
    """Its times are seconds on the site's clock, and `submit` counts from a Monday's midnight."""

    submit: float
    user: str
    cores: int
    runtime: float
    time_limit: int

    @property
    def nodes(self) -> int:
        return math.ceil(self.cores / _CORES_PER_NODE)


@dataclass
class Site:
    """The keys of a file in sites/."""

    finding: str  # the advice to follow is the first that changes a key which starts like this
    nodes: int
    # Each kind has a number of `batches`, the least and most jobs in a `batch`, and the least and most
    # `hours` that they run. A batch takes one of the `users` and one of the `cores`.
    kinds: list[dict[str, Any]]
    slurm_conf: str = ""
    scheduler_parameters: str = ""
    sacctmgr: tuple[str, ...] = ()
    days: int = 16
    speed: int = 2400  # seconds on its clock for each real one

    @classmethod
    def named(cls, name: str) -> "Site":
        """The site in sites/NAME.toml."""
        return cls(**tomllib.loads((_FOLDER / f"{name}.toml").read_text()))

    @property
    def setup(self) -> LabSetup:
        """The lab's settings, before any advice."""
        parameters = f"{_SCHEDULER_PARAMETERS},{self.scheduler_parameters}".rstrip(",")
        conf = f"{_SLURM_CONF}SchedulerParameters={parameters}\n{self.slurm_conf}{node_lines(self.nodes)}"
        accounts = ["add account science", f"add user {','.join(USERS)} account=science"]
        return LabSetup(self.nodes, conf, [*accounts, *self.sacctmgr], jobs=[])

    def jobs(self) -> list[Job]:
        """The same at each call, in order of submission. Most come in working hours."""
        generator = random.Random(_SEED)
        hours = range((self.days - 1) * 24 + _LAST_HOUR)
        busy = [_BUSY_BY_HOUR[hour % 24] * _BUSY_BY_WEEKDAY[hour * HOUR // DAY % 7] for hour in hours]
        jobs = []
        for kind in self.kinds:
            for hour in generator.choices(hours, busy, k=kind["batches"]):
                jobs += _batch(kind, (hour + generator.random()) * HOUR, generator)
        return sorted(jobs)


def node_lines(count: int) -> str:
    """The lines of slurm.conf for so many nodes, all in one partition."""
    return (
        f"NodeName=n[1-{count}] Port=[7001-{7000 + count}] CPUs={_CORES_PER_NODE} RealMemory=32000\n"
        f"PartitionName=main Nodes=n[1-{count}] Default=YES MaxTime=2-0\n"
    )


def _batch(kind: dict[str, Any], submit: float, generator: random.Random) -> list[Job]:
    user = generator.choice(kind.get("users", USERS))
    cores = generator.choice(kind["cores"])
    shortest, longest = kind["hours"]
    jobs = []
    for number in range(generator.randint(*kind.get("batch", (1, 1)))):
        runtime = shortest * (longest / shortest) ** generator.random() * HOUR
        limit = math.ceil((runtime * generator.uniform(*_OVERESTIMATE) + _SPARE_TIME_S) / HOUR) * HOUR
        jobs.append(Job(submit + number * _BETWEEN_JOBS_S, user, cores, runtime, limit))
    return jobs
