"""Replay snapshots of the labs with `init` and `run`, unedited, and set their waits beside Slurm's."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from batchcast.experiments import init, load_scenario, run
from batchcast.experiments.runs.fidelity import recorded_waits
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.policies.scheduling.priority.parameters import Multifactor
from batchcast.policies.scheduling.slurm.policy import Slurm

_TOLERANCE = 0.05
ALL_JOBS = "all"
_NUDGES = 10


def _mean_waits(snapshot: Path) -> pd.DataFrame:
    """The number of jobs, and their mean waits in Slurm and in the replay: for all jobs, and by QOS."""
    jobs = run(tomllib.loads(init(snapshot))).jobs
    if jobs["start"].isna().any():
        raise RuntimeError(f"{snapshot}: the replay rejected jobs that Slurm ran")
    waits = pd.DataFrame({"slurm": recorded_waits(jobs), "batchcast": jobs["wait"]})
    groups = [(ALL_JOBS, waits)]
    if jobs["qos"].nunique() > 1:
        groups += list(waits.groupby(jobs["qos"].astype(str)))
    return pd.DataFrame({name: {"jobs": len(group), **group.mean()} for name, group in groups}).T


def compare_runs(first: Path, second: Path) -> pd.DataFrame:
    """Two runs of one workload and their replays. Errors are shares of Slurm's mean over both runs."""
    one = _mean_waits(first)
    two = _mean_waits(second)
    table = one.merge(
        two.drop(columns="jobs"), "left", left_index=True, right_index=True, suffixes=("_1", "_2")
    )
    slurm = (one["slurm"] + two["slurm"]) / 2
    table["error"] = (one["batchcast"] + two["batchcast"]) / 2 / slurm - 1
    table["between_runs"] = (one["slurm"] - two["slurm"]).abs() / slurm
    table["near"] = table["error"].abs() <= table["between_runs"].clip(lower=_TOLERANCE)
    return table


def easy_error(first: Path, second: Path) -> float:
    """The error of the mean wait if EASY takes the place of the `slurm` policy, with all other rules kept."""
    simulated = 0.0
    recorded = 0.0
    for snapshot in (first, second):
        scenario = tomllib.loads(init(snapshot))
        only_slurms = vars(Slurm()).keys() - vars(Multifactor()).keys() - {"order"}
        keys = {key: value for key, value in scenario["scheduler"].items() if key not in only_slurms}
        jobs = run(scenario | {"scheduler": keys | {"policy": "easy"}}).jobs
        simulated += jobs["wait"].mean()
        recorded += recorded_waits(jobs).mean()
    return simulated / recorded - 1


def replay_noise(snapshot: Path) -> float:
    """The relative standard deviation of a replay's mean wait, when run times move by up to a second."""
    scenario = load_scenario(tomllib.loads(init(snapshot)))
    workload = read_workload(scenario)
    generator = np.random.default_rng(0)
    waits = []
    for _ in range(_NUDGES):
        runtimes = workload.jobs["runtime"] + generator.integers(-1, 2, len(workload.jobs))
        nudged = replace(workload, jobs=workload.jobs.assign(runtime=runtimes.clip(lower=1)))
        replay = prepare(scenario, trace=nudged, causes=False)
        replay.simulate()
        waits.append(replay.metrics()["wait_mean_s"])
    return float(np.std(waits, ddof=1) / np.mean(waits))
