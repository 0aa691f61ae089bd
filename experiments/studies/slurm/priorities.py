"""Set batchcast's priorities and fair-share factors beside those that sprio and sshare showed in a lab."""

import io
import json
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from batchcast.experiments import init, load_scenario, run
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.studies.slurm.lab import SAMPLES
from batchcast.policies.scheduling.priority.fair_share import ALGORITHMS, renew_factors
from batchcast.policies.scheduling.priority.install import install_priorities
from batchcast.policies.scheduling.priority.multifactor import Priorities, whole_priority
from batchcast.policies.scheduling.priority.tree import Associations
from batchcast.policies.scheduling.slurm.policy import Slurm
from batchcast.sim import Cluster, Report
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.kernels import State, engine_of
from batchcast.sim.site import Account, Site
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.units import parse_duration


def fair_share_factors(snapshot: Path) -> pd.DataFrame:
    """Each user's factor in sshare at the end of a run, and in batchcast from the usage that sshare shows."""
    scenario = tomllib.loads(init(snapshot))
    keys = scenario["scheduler"]
    users = [row for row in Snapshot(snapshot).table("shares") if row["user"]]
    for row in users:
        scenario["accounts"][row["account"].strip()]["users"][row["user"]]["usage"] = float(row["rawusage"])
    site = Site(accounts={name: Account(**account) for name, account in scenario["accounts"].items()})
    associations = Associations(site, half_life=0, period=1)
    algorithm = ALGORITHMS.index(keys.get("fair_share", "tree"))
    renew_factors(associations.tree, algorithm, float(keys.get("dampening", 1)), 0.0)
    indices = associations.indices((row["account"].strip(), row["user"]) for row in users)
    factors = associations.tree.associations["factor"][indices]
    return pd.DataFrame({"slurm": [float(row["fairshare"]) for row in users], "batchcast": factors})


def job_priorities(snapshot: Path) -> pd.DataFrame:
    """Each waiting job's priority and fair-share points at each sample, in sprio and in batchcast.

    Slurm's own schedule is replayed, so batchcast counts the usage itself. Of sprio's figures it is given
    only the moment within `calc_period` at which Slurm renews priorities.
    """
    scenario = tomllib.loads(init(snapshot))
    workload = read_workload(load_scenario(scenario))
    shown = _samples(snapshot)
    shown["row"] = pd.Index(workload.jobs["job_id"]).get_indexer(shown["JOBID"].astype(str))
    shown["time"] -= workload.origin
    shift = _time_to_tick(shown, workload.jobs, scenario["scheduler"])
    jobs = workload.jobs.copy()
    jobs[["submit", "eligible", "start"]] += shift
    nodes = _nodes_by_job(snapshot)
    found = []

    def look(sample: pd.DataFrame, priorities: Priorities, cluster: Cluster) -> None:
        waiting = {job.index for job in cluster.queue}
        for job in sample[sample["row"].isin(waiting)].to_dict("records"):
            priority, fair_share = _priority_of(engine_of(cluster).state, priorities, job["row"])
            found.append((job["PRIORITY"], priority, job["FAIRSHARE"], fair_share))

    def start(row: int, cluster: Cluster) -> None:
        (job,) = [job for job in cluster.queue if job.index == row]
        if not cluster.try_start(job, nodes=nodes[job.job_id]):
            raise RuntimeError(f"job {job.job_id} doesn't fit where Slurm ran it")

    class AsRecorded(Slurm):
        def setup(self, cluster: Cluster) -> None:
            priorities = install_priorities(self, cluster)
            for row, time in enumerate(jobs["start"]):
                cluster.call_at(time, partial(start, row))
            for time, sample in shown.groupby(shown["time"] + shift):
                cluster.call_at(time, partial(look, sample, priorities))

        def schedule(self, cluster: Cluster) -> None:
            """Timers start the jobs."""

        def report(self) -> Report:
            return Report()

    run(scenario, trace=replace(workload, jobs=jobs), settings={"scheduler.policy": AsRecorded})
    return pd.DataFrame(found, columns=["slurm", "batchcast", "slurm_fair_share", "batchcast_fair_share"])


@kernel
def _priority_of(state: State, priorities: Priorities, row: int) -> tuple[float, float]:
    job = state.queue.jobs[state.queue.handles[row] - 1]
    priority = whole_priority(state, priorities, job, job.lane)
    association = priorities.tree.associations[priorities.lanes[job.lane].association]
    return priority, priorities.fair_share_weight * association.factor


def _samples(snapshot: Path) -> pd.DataFrame:
    samples = map(json.loads, (snapshot / SAMPLES).read_text().splitlines())
    tables = [pd.read_csv(io.StringIO(each["sprio"]), sep="|").assign(time=each["time"]) for each in samples]
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _time_to_tick(shown: pd.DataFrame, jobs: pd.DataFrame, keys: dict) -> float:
    """By how much to delay a log for Slurm's renewals to fall on batchcast's. The age factors tell."""
    young = shown[shown["AGE"].between(1, keys["age_weight"] - 1)]
    ages = young["AGE"] / keys["age_weight"] * parse_duration(keys["max_age"])
    ticks = (jobs["eligible"].to_numpy()[young["row"]] + ages).round()
    return (-ticks % parse_duration(keys["calc_period"])).mode()[0]


def _nodes_by_job(snapshot: Path) -> dict[str, list[int]]:
    read = partial(pd.read_csv, sep=r"\^\|\^", engine="python", dtype=str)
    days = map(read, Snapshot(snapshot).job_files)
    hosts = pd.concat(days).set_index("JobID")["NodeList"]
    return {job: [int(host[1:]) - 1 for host in expand(text)] for job, text in hosts.items()}
