"""Seeded synthetic workloads for clusters of 9,000 cores.

Users start applications, rerun them in bursts for a while, and move on. A profile says what those
applications need. Times and sizes are rounded to whole seconds and MiB, so a CPU's last bit of floating point
doesn't reach the table.
"""

import numpy as np

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.limits import MAX_JOBS, MAX_SPAN_S
from batchcast.workloads.synthetic._jobs import draw_bursts, draw_jobs
from batchcast.workloads.synthetic._memory_bound import MEMORY_BOUND
from batchcast.workloads.synthetic._mixed import COMPUTE, LARGE, MIXED
from batchcast.workloads.table.workload import Workload, job_table
from batchcast.workloads.units import DAY

__all__ = ["COMPUTE", "LARGE", "generate"]

_PROFILES = {"mixed": MIXED, "memory-bound": MEMORY_BOUND}

_ORIGIN = 1_704_067_200  # Monday, 1 January 2024, 00:00 UTC
_JOBS_PER_APPLICATION = 45
_MOST_DAYS_FOR_JOBS = 3_650


def generate(
    days: float | None = None, jobs: int | None = None, seed: int = 0, profile: str = "mixed"
) -> Workload:
    """Make up a workload, with the nodes that it was made for.

    Args:
        days: How long it lasts. Given only `jobs`, as long as those need, up to ten years.
        jobs: How many jobs it has. Given `days` too, run times stretch or shrink to keep the load.
        seed: The same seed gives the same jobs.
        profile: "mixed" has 670 jobs a day for 42 days, which book two thirds of the cores. "memory-bound"
            has 1,200 a day for 28 days, whose requests book 75% of the memory.

    Examples:
        >>> len(generate(days=2).jobs)
        1340
    """
    if profile not in _PROFILES:
        raise InputError(f"profile: unknown profile {profile!r}; {suggest(profile, _PROFILES)}")
    site = _PROFILES[profile]
    if days is None and jobs is not None:
        days = min(max(jobs / site.jobs_per_day, 1), _MOST_DAYS_FOR_JOBS)
    elif days is None:
        days = site.days
    if not 0 < days * DAY <= MAX_SPAN_S:
        raise InputError(f"days: must be above 0 and at most {MAX_SPAN_S // DAY:,}, not {days:g}")
    if jobs is None:
        jobs = max(round(days * site.jobs_per_day), 2)
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs: must be from 1 to {MAX_JOBS:,}, not {jobs:,}")

    rng = np.random.default_rng(seed)
    applications = site.applications(rng, jobs // _JOBS_PER_APPLICATION + 10)
    bursts = draw_bursts(rng, applications, jobs, days * DAY)
    table = draw_jobs(rng, site, bursts, days * DAY)
    first = table["submit"].iloc[0]
    table["submit"] = table["eligible"] = table["submit"] - first
    return Workload(
        jobs=job_table(table),
        period=(0.0, float(days * DAY - first)),
        name="synthetic",
        origin=float(_ORIGIN + first),
        synthetic=True,
        machine=site.machine,
        assumptions=(f"The workload is synthetic (seed {seed}), not a real site's.",),
    )
