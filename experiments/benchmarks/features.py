"""What each feature costs over plain EASY, and how that grows with ten times the jobs at the same load."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from batchcast.experiments import run
from batchcast.experiments.benchmarks.timing import Row, least_time, process, row
from batchcast.sim import Cluster
from batchcast.workloads.synthetic import generate
from batchcast.workloads.units import HOUR

_USUAL = [
    "job_id",
    "submit",
    "start",
    "runtime",
    "cores",
    "time_limit",
    "memory_requested_mib",
    "user",
    "name",
]
_OWN = [f"own_{letter}" for letter in "abcdefghij"]
_USERS = [f"user{number:03}" for number in range(10)]
_NODES = [
    {"name": "old", "count": 180, "cores": 24, "memory": "96GiB", "hosts": "n[1-180]"},
    {"name": "new", "count": 180, "cores": 24, "memory": "96GiB", "hosts": "n[181-360]"},
    {"name": "large", "count": 15, "cores": 24, "memory": "768GiB", "hosts": "n[361-375]"},
]
_SITE = {"cluster": {"nodes": _NODES}}
_DAILY = {"from": "8h", "to": "18h", "every": "1d"}


class Moldable:
    """Starts jobs in order, at half their width if need be."""

    def schedule(self, cluster: Cluster) -> None:
        for job in cluster.queue:
            if not (cluster.try_start(job) or cluster.try_start(job, cores=max(job.cores // 2, 1))):
                break


def _features(rates: str) -> dict[str, tuple[list[str], dict[str, Any]]]:
    """The columns that each needs beside the usual ones, and its settings."""
    speeds = [{"speed": 1.2, "match": {"application": f"*{letter}*"}} for letter in "acdegilmnr"]
    unlike = [group | {"speed": 1 + number / 10} for number, group in enumerate(_NODES)]
    routes = [{"match": {"user": f"*{digit}"}, "max_time_limit": "12h"} for digit in range(10)]
    checkpoints = {"interval": "2h", "write_time": "1min"}
    cap = {"cluster.power_cap_kw": 88, "job_power.predictor": "recent-power"}
    co2 = {"energy.co2_kg_per_kwh": rates}
    return {
        "ten speeds by application": ([], {"cluster.speeds": speeds}),
        "speeds by the log's hosts": (["hosts"], {"cluster.nodes": unlike}),
        "checkpoints, with failures": ([], {"checkpoints": checkpoints, "events.failures.mtbf": "100d"}),
        "ten routes that split jobs": ([], {"workload.route": routes}),
        "other widths, by a scheduler in Python": ([], {"scheduler.policy": Moldable}),
        "metered power, with its fit": (["power_w"], {}),
        "a power cap with `recent-power`": (["power_w"], cap),
        "hourly CO2 rates": ([], co2),
        "`[deferral]` by them": ([], co2 | {"deferral.match": {"time_limit": {"max": "12h"}}}),
        "ten own columns": (_OWN, {}),
        "`depends_on`, in chains of three": (["depends_on"], {}),
        "`[workload.chains]`": ([], {"workload.chains.users": _USERS}),
        "`[[workload.loads]]`": ([], {"workload.loads": [{"match": {"user": _USERS}, "load": 1.2}]}),
        "a limit for each day": ([], {"events.limits": [_DAILY | {"max_cores_per_user": 2_000}]}),
        "maintenance every 8 days": ([], {"events.maintenance": [_DAILY | {"every": "8d"}]}),
    }


_QUESTIONS = {
    "sweep": {"variants": {"split": {"workload": {"route": [{"max_time_limit": "12h"}]}}}},
    "plan": {
        "budget": 400,
        "years": 2,
        "offers": {name: {"price": 100, "count": 8} for name in ("old", "large")},
    },
}
_COMMANDS = {
    "run": ["site.toml", "--out=result"],
    "report": ["result"],
    "verify": ["site.toml", "--trace=log.parquet", "--change=scheduler.max_jobs_per_user=60"],
    "sweep": ["sweep.toml"],
    "calibrate": ["site.toml", "--out=calibrated"],
    "plan": ["plan.toml"],
}


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from _replays(Path(scratch, "rates.csv"))
        yield from _commands(Path(scratch))


def _replays(rates: Path) -> Iterator[Row]:
    """CPU time of `run`, from a DataFrame to the result."""
    logs = [_log(20_000), _log(200_000)]
    hours = np.arange(logs[1]["submit"].max() // HOUR + 24, dtype=int)
    grams = 300 + 120 * np.sin(hours * 2 * np.pi / 24)
    pd.DataFrame({"time": [f"{hour}h" for hour in hours], "gCO2/kWh": grams}).to_csv(rates, index=False)

    def seconds(columns: list[str], settings: dict[str, Any]) -> np.ndarray:
        """The sizes take turns, so that no run finds its rates read already."""
        runs = [partial(run, _SITE, trace=log[_USUAL + columns], settings=settings) for log in logs]
        return np.min([[least_time(each, 1) for each in runs] for _ in range(2)], axis=0)

    easy = seconds([], {})
    yield from _rows("plain EASY", easy, easy, "plain EASY")
    for name, feature in _features(str(rates)).items():
        yield from _rows(name, seconds(*feature), easy, "plain EASY")


def _commands(scratch: Path) -> Iterator[Row]:
    """Wall time of whole processes."""
    site = _SITE | {"workload": {"trace": "log.parquet"}}
    folders = [scratch / "few", scratch / "many"]
    for folder, count in zip(folders, (3_000, 30_000), strict=True):
        folder.mkdir()
        _log(count)[_USUAL].to_parquet(folder / "log.parquet")
        (folder / "site.toml").write_text(tomlkit.dumps(site))
        for name, table in _QUESTIONS.items():
            (folder / f"{name}.toml").write_text(tomlkit.dumps(site | {name: table}))
    seconds = {}
    for name, arguments in _COMMANDS.items():
        seconds[name] = np.array([process(name, *arguments, repeats=1, cwd=each)[0] for each in folders])
        yield from _rows(f"`{name}`", seconds[name], seconds["run"], "`run`")


def _rows(name: str, seconds: np.ndarray, plain: np.ndarray, plain_name: str) -> Iterator[Row]:
    few, many = seconds
    if seconds is not plain:
        yield row(f"{name}, against {plain_name}", many / plain[1], "x")
    yield row(f"{name} ({many:.2g} s), against a tenth of the jobs", many / few, "x", "at most 12")


def _log(count: int) -> pd.DataFrame:
    """Synthetic jobs with the starts of a replay, and with every column that a feature needs."""
    workload = generate(jobs=count, seed=24)
    jobs = workload.jobs
    rng = np.random.default_rng(count)
    widths = -(-jobs["cores"] // 24)
    first_hosts = pd.Series(rng.integers(1, 377 - widths))
    by_user = jobs.groupby("user", observed=True)
    return jobs.assign(
        start=run(_SITE, trace=workload, settings={"scheduler.max_jobs_per_user": 60}).jobs["start"],
        hosts="n[" + first_hosts.astype(str) + "-" + (first_hosts + widths - 1).astype(str) + "]",
        power_w=jobs["cores"] * rng.uniform(8, 12, count),
        depends_on=by_user["job_id"].shift().where(by_user.cumcount() % 3 > 0),
        **{name: rng.random(count) for name in _OWN},
    )
