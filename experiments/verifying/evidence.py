"""Direct evidence that a change was made, or was not. It rests on no replay's waits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.files.toml_text import exact_duration, exact_size
from batchcast.experiments.reporting.settings import flatten
from batchcast.experiments.scenarios.breaches import Breach, find_breaches
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.inferred import infers_nodes
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import AudienceSection
from batchcast.experiments.verifying._logs import Logs
from batchcast.experiments.verifying._replays import Side, resolved
from batchcast.experiments.verifying.resemblance import SIDES, WITH, WITHOUT
from batchcast.sim.queue.limits.scopes import resource_of
from batchcast.sim.site import Limits, Site
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.table.intervals import means
from batchcast.workloads.units import counted, some

_OTHER = {WITHOUT: WITH, WITH: WITHOUT}
_SLICES = 2_000  # of the measured window, in which the cores in use are averaged
_LEAST_TIME_BEYOND = (
    0.005  # logs show a little more in use than there is, as one job ends and the next starts
)
_INFERRED_LEEWAY = 0.25  # inferred nodes may be too few, by this share of the difference between the sides
_SETTINGS = ("scheduler", "power", "qos", "accounts", "partitions")  # the tables that a snapshot fills
_MOST_NAMED = 4


@dataclass(frozen=True)
class Evidence:
    """A fact that only one side allows."""

    side: str
    text: str


def find_evidence(sides: dict[str, Side], logs: Logs, since: float) -> list[Evidence]:
    """All that the recorded schedule, or the later snapshot, shows directly."""
    jobs = logs.later.jobs
    started = jobs[jobs["start"].notna()]
    window = (since, logs.later.period[1])
    return [
        *_beyond_limits(sides, started, since),
        *_beyond_nodes(sides, started, window),
        *_nodes_slept(sides, logs, window),
        *_in_settings(sides, logs),
    ]


def _beyond_limits(sides: dict[str, Side], jobs: pd.DataFrame, since: float) -> Iterator[Evidence]:
    """Limits of one side that the log breaks, where it keeps the other side's."""
    jobs = jobs[jobs["start"] + jobs["runtime"] > since]
    breaches = {side: _breaches(sides[side].scenario, jobs, since) for side in SIDES}
    for side in SIDES:
        for name, breach in breaches[side].items():
            if name not in breaches[_OTHER[side]]:
                spell = {"time": exact_duration, "memory": exact_size}.get(resource_of(breach.key))
                reached = spell(breach.reached) if spell else f"{breach.reached:,.10g}"
                text = f"The log reaches {reached} for {name}, which is over that limit {side} the change."
                yield Evidence(_OTHER[side], text)


def _breaches(scenario: Scenario, jobs: pd.DataFrame, since: float) -> dict[str, Breach]:
    """By the limit's dotted key. Limits for all jobs that hold for good count as the scheduler's."""
    limits = scenario.scheduler.stated_limits()
    for event in scenario.events.limits:
        if event.end is None and event.start == 0 and not _picks_jobs(event):
            limits |= {key: min(most, limits.get(key, most)) for key, most in event.stated_limits().items()}
    site = Site(
        limits=Limits(**limits),
        qos={**scenario.qos},
        accounts={**scenario.accounts},
        partitions={**scenario.partitions},
        users={**scenario.users},
    )
    return {
        ".".join([*breach.place, breach.key]): breach
        for breach in find_breaches(site, jobs)
        # Slurm counts only the time that a job has left, so a limit on core-hours may just seem broken.
        if breach.last >= since and resource_of(breach.key) != "core_hours"
    }


def _picks_jobs(event: AudienceSection) -> bool:
    return any([event.users, event.accounts, event.partitions, event.min_cores, event.min_time])


def _beyond_nodes(
    sides: dict[str, Side], jobs: pd.DataFrame, window: tuple[float, float]
) -> Iterator[Evidence]:
    """More cores or GPUs in use than one side has."""
    edges = np.linspace(*window, _SLICES + 1)
    for column, noun in (("cores", "cores"), ("gpus", "GPUs")):
        totals = {side: _total(sides[side].result.summary["scenario"], column) for side in SIDES}
        small, large = sorted(SIDES, key=totals.__getitem__)
        added = totals[large] - totals[small]
        leeway = _INFERRED_LEEWAY * added if infers_nodes(sides[WITHOUT].scenario) else 0
        held = jobs[column].to_numpy(float, na_value=0)
        (in_use,) = means(edges, jobs["start"], jobs["start"] + jobs["runtime"], held)
        if added and np.mean(in_use > totals[small] + leeway + 0.5) > _LEAST_TIME_BEYOND:
            share = np.mean(in_use > totals[small] + 0.5)
            yield Evidence(
                large,
                f"The cluster has {totals[small]:,} {noun} {small} the change. Jobs held more for "
                f"{share:.0%} of the time, and up to {in_use.max():,.0f}.",
            )


def _total(tables: Tables, column: str) -> int:
    return sum(group["count"] * group[column] for group in tables["cluster"]["nodes"])


def _nodes_slept(sides: dict[str, Side], logs: Logs, window: tuple[float, float]) -> Iterator[Evidence]:
    """Nodes that Slurm powered down, where only one side ever does. Older releases record none."""
    sleeping = [side for side in SIDES if str(sides[side].scenario.power.policy).lower() != "always-on"]
    if logs.snapshot is None or logs.later.origin is None or len(sleeping) != 1:
        return
    times = np.array(_power_downs(logs.snapshot)) - logs.later.origin
    if count := int(((times >= window[0]) & (times <= window[1])).sum()):
        yield Evidence(sleeping[0], f"Slurm powered a node down {counted(count, 'time')}.")


def _power_downs(snapshot: Snapshot) -> list[int]:
    """The Unix times of the node events whose state is marked as powered down, as in IDLE~."""
    clusters = (snapshot.about.get("cluster", "").lower(), "")
    return [
        int(row["start"])
        for row in snapshot.table("events")
        if row.get("state", "").endswith("~")
        and row.get("cluster", "").lower() in clusters
        and row.get("start", "").isdecimal()
    ]


def _in_settings(sides: dict[str, Side], logs: Logs) -> Iterator[Evidence]:
    """The later snapshot's settings, where they are those of one side in all that the change touches."""
    if logs.snapshot_site is None:
        return
    actual = _settings(resolved(logs.snapshot_site, logs.later))
    ours = {side: _settings(resolved(sides[side].scenario, logs.later)) for side in SIDES}
    keys = [key for key in actual if ours[WITH].get(key) != ours[WITHOUT].get(key)]
    for side in SIDES:
        if keys and all(actual[key] == ours[side].get(key) for key in keys):
            named = some(keys, _MOST_NAMED)
            yield Evidence(side, f"The later snapshot's settings are those {side} the change: {named}.")


def _settings(tables: Tables) -> dict[str, Any]:
    """By dotted key. Nodes count only in total, since a snapshot may group them in another way."""
    keys = flatten({name: tables[name] for name in _SETTINGS})
    present = {
        "cluster": {"nodes": [group for group in tables["cluster"]["nodes"] if "retired" not in group]}
    }
    return keys | {"number of cores": _total(present, "cores"), "number of GPUs": _total(present, "gpus")}
