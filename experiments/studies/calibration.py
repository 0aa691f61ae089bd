"""How near does calibration bring a replay, and are its what-ifs then right?

python -m batchcast.experiments.studies.calibration [PART]... [--out DIR]

The parts are `logs`, `slurm` and `sites`; by default, all.
BATCHCAST_DATA names the folder of public logs.
"""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import pandas as pd
import typer

from batchcast.experiments import run, sweep
from batchcast.experiments.calibration import Calibration, calibrate
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.studies.made_up import Site, make_site
from batchcast.workloads.readers import read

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
_NODES = {"more": 1.25, "fewer": 0.9}  # the what-ifs, as multiples of a site's nodes
_EVENTS = {"maintenance", "outage"}  # the causes that are true events
_NEAR = 0.15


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
    for seed in seeds:
        yield {"seed": seed} | try_site(make_site(seed), folder / f"site-{seed}", workers)


def try_site(site: Site, folder: Path, workers: int | None = 1, effort: float = 1) -> Row:
    """Calibrate to a made-up site's log and sweep its nodes, as its admin would, beside the truth."""
    folder.mkdir(parents=True)
    site.log.to_csv(folder / "jobs.csv", index=False)
    stated = site.scenario | {"workload": {"trace": str(folder / "jobs.csv")}}
    calibration = calibrate(stated, out=folder / "site.toml", workers=workers, effort=effort)
    variants = {name: {"cluster.nodes.0.count": round(site.nodes * times)} for name, times in _NODES.items()}
    settings = {"sweep.variants": variants}
    means = sweep(folder / "site.toml", settings=settings, out=folder / "sweep", workers=workers).means()
    uncalibrated = run(stated).metrics[WAIT]
    row: Row = {"causes": ", ".join(site.causes), "has_events": bool(_EVENTS & set(site.causes))}
    for name, times in _NODES.items():
        row[f"{name}_true"] = site.mean_wait(times) / site.mean_wait()
        row[f"{name}_uncalibrated"] = run(stated, settings=variants[name]).metrics[WAIT] / uncalibrated
        row |= {f"{name}{end}": means.at[name, f"wait_ratio{end}"] for end in ("", "_low", "_high")}
    return row | _figures(calibration)


def _score_sites(sites: pd.DataFrame) -> str:
    """For each what-if, how near the answers are, beside the best that one guess for all sites does."""
    scores = {}
    for name in _NODES:
        true = sites[f"{name}_true"]
        answers = {
            "": sites[name],
            "uncalibrated ": sites[f"{name}_uncalibrated"],
            "constant ": true.median(),
        }
        score = {f"{label}near": (abs(each - true) <= _NEAR).sum() for label, each in answers.items()}
        score |= {f"{label}median error": abs(each - true).median() for label, each in answers.items()}
        low, high = sites[f"{name}_low"], sites[f"{name}_high"]
        scores[name] = score | {
            "in range": true.between(low, high).sum(),
            "median width": (high - low).median(),
        }
    invented = sites["dated"][~sites["has_events"]].tolist()
    return f"{pd.DataFrame(scores).round(3).to_string()}\nDated events at sites without any: {invented}"


def main(
    parts: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path = Path("results/calibration"),
    snapshots: Path = Path("tests/experiments/studies/slurm-snapshots.tar.xz"),
    sites: int = 30,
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
            if part == "sites":
                print(_score_sites(table))


if __name__ == "__main__":
    typer.run(main)
