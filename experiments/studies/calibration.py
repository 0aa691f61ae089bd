"""How near does calibration bring a replay, and are its what-ifs then right?

python -m batchcast.experiments.studies.calibration [PART]... [--out DIR]

The parts are `logs`, `slurm` and `sites`; by default, all.
BATCHCAST_DATA names the folder of public logs.
"""

import os
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from batchcast.experiments import load_scenario
from batchcast.experiments.calibration import Calibration, calibrate
from batchcast.experiments.calibration.replays import replayed_jobs
from batchcast.experiments.calibration.rules import merged
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.experiments.studies.hidden_sites import HiddenSite, make_site
from batchcast.workloads.readers import read
from batchcast.workloads.table.workload import Workload

Row = dict[str, Any]

# Every public log of a month or more that records waits. Each is calibrated from the log alone.
LOGS = {
    "KTH-SP2": "archive:KTH-SP2",
    "UniLu-Gaia": "archive:UniLu-Gaia",
    "HPC2N": "archive:HPC2N",
    "RICC": "archive:RICC",
    "LANL-CM5": "archive:LANL-CM5",
    "CEA-Curie": "archive:CEA-Curie",
    "Mason": "${BATCHCAST_DATA}/logs/torque/mason",
    "Lonestar6": "${BATCHCAST_DATA}/logs/csv/lonestar6-a100.csv.gz",
}
# The logs whose jobs the made-up sites run, in turn, with the cores of a node.
_SITE_LOGS = {"kth-sp2": 2, "llnl-atlas": 32, "hpc2n": 2, "lanl-cm5": 32, "unilu-gaia": 12, "nasa-ipsc": 2}
_GROWTH = 1.25


def _fit_logs(folder: Path, workers: int | None) -> Iterator[Row]:
    for name, trace in LOGS.items():
        workload = read(os.path.expandvars(trace))
        started = os.times()
        calibration = calibrate(trace=workload, out=folder / f"{name}.toml", workers=workers)
        ended = os.times()
        times = {"seconds": ended.elapsed - started.elapsed, "cpu_seconds": sum(ended[:4]) - sum(started[:4])}
        yield {"log": name, "jobs": len(workload.jobs)} | _figures(calibration) | times


def _fit_slurm_runs(folder: Path, snapshots: Path) -> Iterator[Row]:
    """From each run's jobs alone: a log that is already read brings none of its snapshot's configuration."""
    with TemporaryDirectory() as unpacked, tarfile.open(snapshots) as archive:
        archive.extractall(unpacked, filter="data")
        # The first two runs of each site served to develop the method.
        runs = {run.name: read(run) for run in sorted(Path(unpacked).glob("*-[34]"))}
    for name, workload in runs.items():
        calibration = calibrate(trace=workload, out=folder / f"{name}.toml")
        recorded = calibration.recorded_wait_mean_s
        errors = {
            "mean_error": abs(calibration.wait_mean_s / recorded - 1),
            "mean_error_before": abs(calibration.wait_mean_before_s / recorded - 1),
        }
        yield {"run": name} | errors | _figures(calibration)


def _figures(calibration: Calibration) -> Row:
    figures = {key: value for key, value in vars(calibration).items() if isinstance(value, float)}
    dated = sum(rule.dated for rule in calibration.rules)
    sizes = {
        "rules": len(calibration.rules) - dated,
        "dated": dated,
        "lines": calibration.text.count("\n"),
    }
    return figures | sizes


def _fit_sites(folder: Path, workers: int | None, seeds: range) -> Iterator[Row]:
    logs = {name: read_workload(load_scenario(LOG_SCENARIOS / f"{name}.toml")) for name in _SITE_LOGS}
    for seed in seeds:
        name = list(_SITE_LOGS)[seed % len(_SITE_LOGS)]
        site = make_site(logs[name], _SITE_LOGS[name], seed)
        calibration = calibrate(
            site.cluster, trace=site.workload, out=folder / f"site-{seed}.toml", workers=workers
        )
        yield {"seed": seed, "log": name} | _compare_what_ifs(site, calibration)


def _compare_what_ifs(site: HiddenSite, calibration: Calibration) -> Row:
    """The mean wait with a quarter more nodes over that without: true, calibrated and by default."""
    jobs = replace(site.workload, jobs=site.workload.jobs.assign(start=np.nan))
    true, calibrated, default = (
        _mean_wait(jobs, _grown(tables)) / _mean_wait(jobs, tables)
        for tables in (site.truth, merged(site.cluster, calibration.rules), site.cluster)
    )
    return {
        "hidden": ", ".join(rule.evidence for rule in site.hidden),
        "true_ratio": true,
        "ratio": calibrated,
        "ratio_before": default,
        "ratio_error": abs(calibrated - true),
        "ratio_error_before": abs(default - true),
    } | _figures(calibration)


def _grown(tables: Tables) -> Tables:
    nodes = [group | {"count": round(group["count"] * _GROWTH)} for group in tables["cluster"]["nodes"]]
    return tables | {"cluster": tables["cluster"] | {"nodes": nodes}}


def _mean_wait(workload: Workload, tables: Tables) -> float:
    starts = replayed_jobs(workload, tables)["start"]
    return float(np.nanmean(starts - workload.jobs["eligible"].to_numpy()))


def main(
    parts: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path = Path("results/calibration"),
    snapshots: Path = Path("tests/experiments/studies/slurm-snapshots.tar.xz"),
    sites: int = 18,
    first_seed: int = 1_000,
    workers: int | None = None,
) -> None:
    with output_folder(out, "studies.calibration") as folder:
        studies = {
            "logs": _fit_logs(folder, workers),
            "slurm": _fit_slurm_runs(folder, snapshots),
            "sites": _fit_sites(folder, workers, range(first_seed, first_seed + sites)),
        }
        for part in parts or studies:
            if part not in studies:
                raise typer.BadParameter(f"{part}: the parts are {', '.join(studies)}")
            rows = []
            for row in studies[part]:
                rows.append(row)
                print(
                    pd.DataFrame([row]).round(3).to_csv(index=False, header=len(rows) == 1),
                    end="",
                    flush=True,
                )
            table = pd.DataFrame(rows)
            table.to_csv(folder / f"{part}.csv", index=False)
            print(f"Medians:\n{table.filter(like='error').median().round(3).to_string()}\n")


if __name__ == "__main__":
    typer.run(main)
