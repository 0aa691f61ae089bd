"""What really happened in a lab, read from its snapshot. Nothing here is simulated."""

from pathlib import Path

import pandas as pd

from batchcast.experiments import load_scenario
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.studies.slurm.loop.site import Site
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.table.intervals import overlap


def started_jobs(snapshot: Path) -> pd.DataFrame:
    """By their place in the site's workload. Times count from the first day's midnight, as they do there."""
    workload = read_workload(load_scenario(None, {"workload.trace": snapshot}))
    assert workload.origin is not None
    jobs = workload.jobs.set_index(workload.jobs["job_id"].astype(int) - 1)
    shift = workload.origin - Snapshot(snapshot).since
    return jobs.assign(submit=jobs["submit"] + shift, start=jobs["start"] + shift)


def mean_waits(*snapshots: Path) -> list[float]:
    """In each run, over the jobs that started in all."""
    waits = [jobs["start"] - jobs["submit"] for jobs in map(started_jobs, snapshots)]
    return pd.concat(waits, axis="columns", join="inner").mean().tolist()


def delays(snapshot: Path, site: Site) -> pd.DataFrame:
    """The seconds by which each finished job was submitted later, and ran longer, than was planned."""
    jobs = started_jobs(snapshot)
    finished = jobs.loc[jobs["state"] == "completed", ["submit", "runtime"]]
    return finished - pd.DataFrame(site.jobs()).loc[finished.index, finished.columns]


def times_off(snapshot: Path) -> pd.DataFrame:
    """The `start` and `end` of each time that Slurm kept a node powered down."""
    taken = Snapshot(snapshot)
    events = pd.DataFrame(taken.table("events"))
    times = events.loc[events["state"].str.endswith("~"), ["start", "end"]]
    return times.replace("Unknown", str(taken.until)).astype(int) - taken.since


def energy_kwh(snapshot: Path, nodes: NodeGroup, window: tuple[float, float]) -> float:
    """That of these nodes, had they drawn batchcast's assumed watts. One that boots counts as idle."""
    jobs = started_jobs(snapshot)
    off = times_off(snapshot)
    core_s = (jobs["cores"] * overlap(jobs["start"], jobs["start"] + jobs["runtime"], window)).sum()
    off_s = overlap(off["start"], off["end"], window).sum()
    on_s = nodes.count * (window[1] - window[0]) - off_s
    core_watts = (nodes.watts("peak") - nodes.watts("idle")) / nodes.cores
    return float(on_s * nodes.watts("idle") + off_s * nodes.watts("off") + core_s * core_watts) / 3.6e6
