"""Test a policy or predictor: that it makes no mistake, repeats itself, and doesn't see the future."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.checks._disturber import Disturber
from batchcast.experiments.checks._molder import Molder
from batchcast.experiments.runs.runner import Replay, prepare
from batchcast.experiments.scenarios.listing import kinds_of
from batchcast.experiments.scenarios.scenario import Settings
from batchcast.sim.api.rates import RATE_KEYS, announce_rates
from batchcast.sim.results.tables import Tables
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.synthetic import generate
from batchcast.workloads.table.workload import COLUMNS, Workload
from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE

# The keys that put each kind of plug-in to work. It takes the place of None.
_SECTIONS: dict[str, tuple[str, dict[str, str | None]]] = {
    "scheduler": ("scheduler", {"policy": None}),
    "queue_policy": ("queue", {"policy": None}),
    "placement": ("scheduler", {"placement": None}),
    "user_model": ("submissions", {"policy": None}),
    "power_policy": ("power", {"policy": None}),
    "memory_policy": ("memory", {"policy": None}),
    "load_predictor": ("power", {"policy": "forecast", "predictor": None}),
    "memory_predictor": ("memory", {"policy": "predicted", "predictor": None}),
    "runtime_predictor": ("runtime", {"predictor": None}),
    "power_predictor": ("job_power", {"predictor": None}),
    "scaling_model": ("scaling", {"model": None}),
}
_DAYS = 10  # long enough for the built-in predictors to train
_JOBS = 700
_CORES = 96
_LOAD = 0.7
_CAP_KW = 2.0
_BURSTS = (2.5 * DAY, 7.5 * DAY, 9 * DAY)  # when many jobs arrive at once, and so have to queue
_JOBS_IN_A_BURST = 40
# Watts that were left to be fitted from the log's meters would change with its future.
_COMPUTE_WATTS = {"idle_watts": 30, "peak_watts": 170}
_LARGE_WATTS = {"idle_watts": 60, "peak_watts": 340, "gpu_idle_watts": 20, "gpu_busy_watts": 100}
_ORDINARY = {
    "cluster": {
        "nodes": [
            {"name": "compute", "count": 8, "cores": 8, "memory": "32GiB", **_COMPUTE_WATTS},
            {"name": "large", "count": 2, "cores": 16, "memory": "256GiB", "gpus": 2, **_LARGE_WATTS},
        ]
    }
}
_AWKWARD = _ORDINARY | {
    "power": {"policy": "timeout"},
    "events": {"maintenance": [{"from": "8d", "to": "8d 6h"}], "failures": {"mtbf": "5d"}},
}

# The plug-in may take the place of one of the two.
_DISTURBED = _ORDINARY | {"power": {"policy": Disturber}, "memory": {"policy": Disturber}}

_Start = Callable[[dict[str, Any], Workload], Replay]


class CheckError(AssertionError):
    """A plug-in failed a check. It is an AssertionError, so a test that calls the check fails with it.

    Examples:
        >>> class Faulty:
        ...     def schedule(self, cluster):
        ...         raise ValueError("not written yet")
        >>> try:
        ...     check_policy(Faulty)
        ... except CheckError as error:
        ...     print(error)
        Faulty as a scheduler, on ordinary jobs: ...not written yet...
    """


def check_policy(policy: Any, settings: Settings | None = None, *, kind: str | None = None) -> pd.DataFrame:
    """Test a policy on small workloads: it must make no mistake, repeat itself, and not see the future.

    Args:
        policy: A name, "file.py:Class", a class, or an object, which is copied.
        settings: Its parameters.
        kind: "scheduler", "queue_policy", "placement", "user_model", "power_policy", "memory_policy" or
            "scaling_model". By default, it is checked as each kind that it can be.

    Returns:
        A row for each check that was made.

    Raises:
        CheckError: At the policy's first fault.

    Examples:
        >>> check_policy("timeout", {"idle_time": "10min"})["verdict"].tolist()
        ['passed', 'passed', 'passed', 'passed']
    """
    return _check(policy, settings or {}, kind, predictor=False)


def check_predictor(
    predictor: Any, settings: Settings | None = None, *, kind: str | None = None
) -> pd.DataFrame:
    """Test a predictor as `check_policy` tests a policy, under the built-in policy that uses it.

    Args:
        predictor: A name, "file.py:Class", a class, or an object, which is copied.
        settings: Its parameters.
        kind: "load_predictor", "memory_predictor", "runtime_predictor" or "power_predictor". By default,
            it is checked as each kind that it can be.

    Returns:
        A row for each check that was made.

    Raises:
        CheckError: At the predictor's first fault.

    Examples:
        >>> check_predictor("recent-max", kind="memory_predictor")["verdict"].tolist()
        ['passed', 'passed', 'passed', 'passed']
    """
    return _check(predictor, settings or {}, kind, predictor=True)


def _check(plugin: Any, settings: Settings, kind: str | None, predictor: bool) -> pd.DataFrame:
    allowed = [each for each in _SECTIONS if each.endswith("predictor") == predictor]
    if kind and kind not in allowed:
        raise InputError(f"kind {kind!r} is none of {', '.join(allowed)}")
    kinds = [kind] if kind else [each for each in kinds_of(plugin) if each in allowed]
    name = plugin if isinstance(plugin, str) else getattr(plugin, "__name__", type(plugin).__name__)
    if not kinds:
        raise InputError(f"{name} is none of {', '.join(allowed)}")
    rows = []
    checks: dict[str, Callable[[_Start], str]] = {
        "ordinary jobs": partial(_repeats, _ORDINARY, _ordinary()),
        "awkward jobs and outages": partial(_repeats, _AWKWARD, _awkward()),
        "a changed future": _ignores_the_future,
        "stops, failures and new jobs": partial(_repeats, _DISTURBED, _ordinary()),
    }
    for each in kinds:
        for title, check in checks.items():
            try:
                rows.append((each, title, check(partial(_start, each, plugin, settings))))
            except (RunError, CheckError) as error:
                message = f"{name} as a {each.replace('_', ' ')}, on {title}: {error}"
                raise CheckError(message) from error.__cause__
    return pd.DataFrame(rows, columns=["kind", "check", "verdict"])


def _start(
    kind: str, plugin: Any, settings: Settings, scenario: dict[str, Any], workload: Workload
) -> Replay:
    section, keys = _SECTIONS[kind]
    chosen = {key: value or copy.deepcopy(plugin) for key, value in keys.items()}
    if kind == "power_predictor":
        scenario = scenario | {"cluster": scenario["cluster"] | {"power_cap_kw": _CAP_KW}}
    if kind == "scaling_model":
        scenario = scenario | {"scheduler": {"policy": Molder}}
    replay = prepare(scenario | {section: chosen | dict(settings)}, trace=workload, detail=True)
    hours = np.arange(0.0, 3 * _DAYS * DAY, HOUR)
    rates = (hours, 0.3 + 0.1 * np.cos(2 * np.pi * hours / DAY))  # lowest at noon
    announce_rates(replay.simulation.cluster, dict.fromkeys(RATE_KEYS, rates), DAY)
    return replay


def _repeats(scenario: dict[str, Any], workload: Workload, start: _Start) -> str:
    runs = []
    for _ in range(2):
        replay = start(scenario, workload)
        result = replay.run()
        runs.append({name: getattr(result, name) for name in ("attempts", "node_states", "timeline")})
    if difference := _difference(*runs):
        raise CheckError(
            f"two runs differ in {difference}. Draw random numbers from a `seed` field, "
            "keep state in the object and not in its class or module, and don't rely on the order of a set"
        )
    return "passed"


def _ignores_the_future(start: _Start) -> str:
    workload = _ordinary()
    policies = start(_ORDINARY, workload).simulation.policies
    if policies.methods("reveal"):
        return "skipped: reveal() makes it an oracle"
    if policies.users is not None:
        return "skipped: users know their own jobs"
    for now in (burst + 10 * MINUTE for burst in _BURSTS):
        before = _decisions(start(_ORDINARY, workload), now)
        after = _decisions(start(_ORDINARY, _other_future(workload, now, before["attempts"])), now)
        if difference := _difference(before, after):
            raise CheckError(f"what happens after {now:,.0f} s changed earlier decisions, in {difference}")
    return "passed"


def _decisions(replay: Replay, now: float) -> dict[str, pd.DataFrame]:
    """All that was decided by this time."""
    with replay.simulation as simulation:
        simulation.run(now)
        queue = [(job.job_id, job.estimate, job.memory_mib) for job in simulation.cluster.queue]
        held = [job.job_id for job in simulation.cluster.held]
        tables = Tables(simulation.engine, simulation.workload.jobs)
        return {
            "attempts": tables.attempts().drop(columns="memory_peak_mib"),
            "node_states": tables.node_states(),
            "queue": pd.DataFrame(queue, columns=["job_id", "estimate", "memory_mib"]),
            "held jobs": pd.DataFrame({"job_id": held}),
        }


def _difference(first: dict[str, pd.DataFrame], second: dict[str, pd.DataFrame]) -> str | None:
    """The first table that differs, and where."""
    for name, table in first.items():
        if not table.equals(second[name]):
            both = pd.concat([table, second[name]]).sort_index(kind="stable")
            row = both.iloc[both.duplicated(keep=False).argmin()]
            where = f"job {row['job_id']}" if "job_id" in row else f"{row['time']:,.0f} s"
            return f"{name}, from {where}"
    return None


def _other_future(workload: Workload, now: float, attempts: pd.DataFrame) -> Workload:
    """The same past, but other arrivals, and other run times and peaks for the jobs that haven't ended."""
    jobs = workload.jobs.copy()
    rng = np.random.default_rng(0)
    started = jobs["job_id"].isin(attempts["job_id"])
    running = started & ~jobs["job_id"].isin(attempts["job_id"][attempts["end"].notna()])
    jobs.loc[running, "runtime"] *= 3
    for column in ("runtime", "memory_peak_mib", "power_w"):
        jobs.loc[~started, column] = np.ceil(jobs[column] * 2 ** rng.uniform(-4, 2, len(jobs)))
    later = jobs["submit"] > now
    jobs.loc[later, ["submit", "eligible", "start"]] += 3 * HOUR
    jobs.loc[later, "cores"] = rng.integers(1, 9, later.sum())
    return replace(workload, jobs=jobs.iloc[: -later.sum() // 2])


@cache
def _ordinary() -> Workload:
    """Synthetic jobs, sized for the small cluster."""
    workload = generate(days=_DAYS, jobs=_JOBS)
    jobs = workload.jobs.assign(cores=lambda jobs: np.ceil(jobs["cores"] ** 0.5).clip(upper=32), nodes=None)
    jobs["runtime"] = jobs["runtime"].clip(upper=DAY)
    stretch = _LOAD * _CORES * _DAYS * DAY / (jobs["cores"] @ jobs["runtime"])
    jobs[["runtime", "time_limit"]] = np.ceil(jobs[["runtime", "time_limit"]] * stretch)
    memory = ["memory_requested_mib", "memory_peak_mib"]
    jobs[memory] = jobs[memory].mul(jobs["cores"] / workload.jobs["cores"], axis=0).clip(1, 128 * GIB)
    jobs["power_w"] = jobs["cores"] * np.random.default_rng(0).uniform(5, 30, len(jobs))
    for time in _BURSTS:
        first = jobs["submit"].searchsorted(time)
        jobs.loc[first : first + _JOBS_IN_A_BURST - 1, ["submit", "eligible"]] = time
    return replace(workload, jobs=jobs.assign(start=jobs["submit"] + 60).astype(COLUMNS))


@cache
def _awkward() -> Workload:
    """With what real logs bring: unknown values, overruns, GPUs, and jobs that barely or never fit."""
    workload = _ordinary()
    rng = np.random.default_rng(0)
    jobs = workload.jobs.copy()
    for column in (
        "time_limit",
        "memory_requested_mib",
        "memory_peak_mib",
        "user",
        "account",
        "name",
        "state",
    ):
        jobs.loc[rng.random(len(jobs)) < 0.15, column] = None
    jobs.loc[5::50, "time_limit"] = jobs.loc[7::50, "runtime"] = 1
    jobs.loc[9::50, ["cores", "nodes", "gpus"]] = 4, 1, 1
    jobs.loc[11::200, ["cores", "runtime"]] = _CORES, 600
    jobs.loc[13, "cores"] = _CORES + 1
    jobs.loc[15, "memory_peak_mib"] = jobs.loc[17, "memory_requested_mib"] = 4_096 * GIB
    return replace(workload, jobs=jobs)
