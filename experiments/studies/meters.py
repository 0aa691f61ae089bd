"""Replays of the Kestrel log against its jobs' own meters, and what a constant wattage misses.

python -m batchcast.experiments.studies.meters [--out DIR]
"""

import math
import os
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from batchcast.experiments import Result, run
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.scenarios.watts import PowerEvidence
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.readers import read
from batchcast.workloads.units import HOUR

LOG = "logs/parquet/kestrel-power.parquet"

# The jobs' own sum has neither idle nodes nor unmeasured jobs, so here those draw nothing.
METERS_ONLY = {"cluster.idle_watts": 0, "cluster.peak_watts": 0}
_CAPS_KW = (1_100, 1_250, 1_400)
_NODE = NodeGroup(cores=1, core_is_node=True)


def raw_jobs(path: Path) -> pd.DataFrame:
    """The file's rows without batchcast's readers, with times in seconds from the first submission."""
    rows = pd.read_parquet(path)
    zero = rows["submit"].min()
    seconds = {name: (rows[name] - zero).dt.total_seconds().astype(int) for name in ("start", "end")}
    return pd.DataFrame(seconds | {"nodes": rows["nodes"], "node_watts": rows["avg_power_per_node"]})


def own_sum(jobs: pd.DataFrame, hours: range, node_watts: float | None = None) -> np.ndarray:
    """The watts of the metered jobs in each second of some hours: as measured, or at a constant a node."""
    jobs = jobs[jobs["node_watts"] > 0]
    watts = jobs["nodes"] * (node_watts or jobs["node_watts"])
    length = max(jobs["end"].max(), hours.stop) + 1
    changes = np.bincount(jobs["start"], watts, length) - np.bincount(jobs["end"], watts, length)
    return changes.cumsum()[hours.start : hours.stop]


def hours_of(jobs: pd.DataFrame, first: float) -> range:
    """The starts of the whole hours from a first second to the last end."""
    count = math.ceil((jobs["end"].max() - first) / HOUR)
    return range(int(first), int(first + count * HOUR), int(HOUR))


def replay(path: Path, hours: range, settings: dict[str, int]) -> Result:
    """The recorded starts on the nodes that the log suggests."""
    scenario = {"scheduler": {"policy": "recorded"}, "measure": {"from": hours.start, "to": hours.stop}}
    return run(scenario, trace=path, settings=settings)


def replay_errors(result: Result, measured: np.ndarray, hours: range) -> dict[str, float]:
    """A replay's errors against the measured watts of each second."""
    timeline = result.timeline
    ends = (timeline["time"] + timeline["duration"]).to_numpy()
    joules = (timeline["power_watts"] * timeline["duration"]).cumsum()
    edges = [*hours, hours.stop]
    hourly = np.diff(np.interp(edges, [timeline["time"].iloc[0], *ends], [0, *joules])) / HOUR
    return _errors(hourly, result.metrics["peak_kw"] * 1_000, measured)


def constant_errors(jobs: pd.DataFrame, hours: range, node_watts: float) -> dict[str, float]:
    """The errors of giving each node of each metered job the same watts."""
    modelled = own_sum(jobs, hours, node_watts)
    return _errors(_hourly(modelled), modelled.max(), own_sum(jobs, hours))


def _errors(hourly: np.ndarray, peak: float, measured: np.ndarray) -> dict[str, float]:
    true = _hourly(measured)
    return {
        "energy": hourly.sum() / true.sum() - 1,
        "peak": peak / measured.max() - 1,
        "hour to hour": np.abs(hourly - true).sum() / true.sum(),
    }


def _hourly(watts: np.ndarray) -> np.ndarray:
    return watts.reshape(-1, int(HOUR)).mean(axis=1)


def fitted_watts(path: Path, before: float = math.inf) -> float:
    """What batchcast fits from the jobs that started before this time."""
    log = read(path)
    fit = PowerEvidence.of(replace(log, jobs=log.jobs[log.jobs["start"] < before])).fit(_NODE)
    assert fit
    return fit.watts


def held_out_errors(path: Path, jobs: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The errors on the jobs of the later half of the days, of a fit to the earlier and of assumed watts."""
    middle = (jobs["start"].min() + jobs["start"].max()) / 2
    later = jobs[jobs["start"] >= middle]
    models = {"fitted to the earlier half": fitted_watts(path, middle), "assumed": _NODE.watts("peak")}
    return {
        f"later half: {name}, {watts:.0f} W": constant_errors(later, hours_of(later, middle), watts)
        | {"job by job": _job_error(later, watts)}
        for name, watts in models.items()
    }


def _job_error(jobs: pd.DataFrame, node_watts: float) -> float:
    """The absolute errors in the metered jobs' energies, summed, over their energy."""
    jobs = jobs[jobs["node_watts"] > 0]
    node_s = jobs["nodes"] * (jobs["end"] - jobs["start"])
    return (jobs["node_watts"] - node_watts).abs() @ node_s / (jobs["node_watts"] @ node_s)


def under_caps(path: Path) -> pd.DataFrame:
    """How well each predictor keeps to caps below the log's peak, under EASY."""
    log = read(path)
    rows = {}
    for kw, predictor in product(_CAPS_KW, ("node-watts", "recent-power", "oracle")):
        settings = {"cluster.power_cap_kw": kw, "job_power.predictor": predictor}
        metrics = run(trace=log, settings=settings).metrics
        rows[kw, predictor] = {name: metrics[name] for name in ("over_cap_share", "over_cap_kw")}
    return pd.DataFrame(rows).T


def main(out: Path = Path("results/meters")) -> None:
    """Write a row of errors for each way to get the watts."""
    path = Path(os.environ["BATCHCAST_DATA"]) / LOG
    jobs = raw_jobs(path)
    hours = hours_of(jobs, read(path).period[0])
    measured = own_sum(jobs, hours)
    with output_folder(out, "studies.meters") as folder:
        rows = {"replay with meters": replay_errors(replay(path, hours, METERS_ONLY), measured, hours)}
        for name, watts in {"fitted constant": fitted_watts(path), "assumed": _NODE.watts("peak")}.items():
            rows[f"{name}, {watts:.0f} W"] = constant_errors(jobs, hours, watts)
        # The same energy, spread over the unmeasured jobs too.
        spread = own_sum(jobs.assign(node_watts=1.0), hours)
        watts = measured.sum() / spread.sum()
        errors = _errors(_hourly(watts * spread), watts * spread.max(), measured)
        rows[f"constant over all jobs, {watts:.0f} W"] = errors
        table = pd.DataFrame(rows | held_out_errors(path, jobs)).T
        table.to_csv(folder / "errors.csv", index_label="watts")
        caps = under_caps(path)
        caps.to_csv(folder / "caps.csv", index_label=["cap_kw", "predictor"])
    print(f"The jobs' own sum: {measured.sum() / HOUR / 1e6:,.1f} MWh, peak {measured.max() / 1e3:,.0f} kW")
    node_s = jobs["nodes"] * (jobs["end"] - jobs["start"])
    unmeasured = jobs["node_watts"] == 0
    print(
        f"Unmeasured: {unmeasured.mean():.1%} of jobs, {node_s @ unmeasured / node_s.sum():.1%} of node-hours"
    )
    print(table.to_string(float_format="{:.4%}".format))
    print(caps.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    typer.run(main)
