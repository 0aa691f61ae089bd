"""How often the interval of a change in waits is wrong: python -m batchcast.experiments.studies.noise

It cuts public logs into pieces of a week to four months. On each piece it compares pairs of runs in which
nothing real changed, and then the cluster with one that has a quarter more cores.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import pandas as pd

from batchcast.experiments.comparing import noise
from batchcast.experiments.runs.runner import run
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.scenario import Scenario, load_scenario
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import DAY, HOUR, MINUTE

LOGS = ("kth-sp2", "hpc2n", "lanl-cm5", "nasa-ipsc", "llnl-atlas", "unilu-gaia", "ricc", "cea-curie")
DAYS = (7, 14, 30, 60, 120)
MAX_JOBS = 30_000  # a piece with more is halved
_QUEUED_S = (
    5 * MINUTE
)  # a piece with a shorter mean wait gets fewer nodes, or there would be no noise to test
_BUSY_S = HOUR  # a piece with this mean wait is busy
_REPEATS = 5
METRICS = ("wait_mean_s", "wait_p95_s", "bounded_slowdown_mean")


def pieces() -> Iterator[tuple[str, Scenario, Workload]]:
    """Each piece's name, its cluster and its jobs."""
    for name in LOGS:
        scenario = load_scenario(LOG_SCENARIOS / f"{name}.toml")
        log = read_workload(scenario)
        span = log.period[1] - log.period[0]
        for number, days in enumerate(DAYS):
            since = span * (0.77 - 0.16 * number)
            for length in (days * DAY / 2**halvings for halvings in itertools.count()):
                piece = Transforms(since=since, until=since + length).apply(log)
                if len(piece.jobs) <= MAX_JOBS:
                    break
            yield f"{name}, {(piece.period[1] - piece.period[0]) / DAY:.0f} d", scenario, piece


def resized(scenario: Scenario, factor: float) -> Scenario:
    """The scenario with this multiple of each kind of node."""
    counts = {
        f"cluster.nodes.{number}.count": round(group.count * factor)
        for number, group in enumerate(scenario.cluster.nodes)
    }
    return scenario.with_settings(counts)


def fitting(piece: Workload, scenario: Scenario) -> Workload:
    """Without the jobs that are wider than the cluster, and that a larger one would add to the load."""
    cores = sum(group.count * group.cores for group in scenario.cluster.nodes)
    return replace(piece, jobs=piece.jobs[piece.jobs["cores"] <= cores].reset_index(drop=True))


def mean_wait(runs: list[noise.Sample]) -> float:
    return fmean(each.metrics["wait_mean_s"] for each in runs)


def compare(name: str, scenario: Scenario, piece: Workload) -> Iterator[dict[str, Any]]:
    """A row for each comparison on one piece, with whether each metric is claimed to differ."""

    def sample(cluster: Scenario, settings: dict[str, Any] | None = None) -> list[noise.Sample]:
        return [noise.Sample.of_result(run(cluster, trace=piece, settings=settings))]

    def repeats(cluster: Scenario, first_seed: int) -> list[noise.Sample]:
        seeds = range(first_seed, first_seed + _REPEATS)
        return [sample(cluster, {"workload.jitter": MINUTE, "seed": seed})[0] for seed in seeds]

    def row(kind: str, ours: list[noise.Sample], theirs: list[noise.Sample]) -> dict[str, Any]:
        # `estimate` is not told that two runs differ only in their seed, as `interval` would be.
        claims = {metric: noise.is_clear(noise.estimate(metric, ours, theirs)) for metric in METRICS}
        change = mean_wait(ours) / max(mean_wait(theirs), 1) - 1
        return {"piece": name, "kind": kind, "change": change} | claims

    piece = fitting(piece, scenario)
    baseline = sample(scenario)
    while mean_wait(baseline) < _QUEUED_S:
        scenario = resized(scenario, 0.8)
        piece = fitting(piece, scenario)
        baseline = sample(scenario)

    nodes = sum(group.count for group in scenario.cluster.nodes)
    yield row("null: none against jitter of 5 s", sample(scenario, {"workload.jitter": 5}), baseline)
    luck: dict[str, dict[str, Any]] = {
        "null: two seeds, jitter of 1 min": {"workload.jitter": MINUTE},
        "null: two seeds, jitter of 10 min": {"workload.jitter": 10 * MINUTE},
        "null: two seeds, a node fails each week": {"events.failures.mtbf": 7 * DAY * nodes},
        "null: two seeds, power saving and jitter": {"workload.jitter": MINUTE, "power.policy": "timeout"},
    }
    for kind, settings in luck.items():
        yield row(kind, sample(scenario, settings | {"seed": 4}), sample(scenario, settings | {"seed": 3}))

    state = "busy" if mean_wait(baseline) >= _BUSY_S else "not busy"
    yield row(f"real: a quarter more cores, {state}", sample(resized(scenario, 1.25)), baseline)
    repeated = repeats(scenario, 0)
    yield row(f"null, {_REPEATS} repeats: other seeds", repeats(scenario, _REPEATS), repeated)
    yield row(
        f"real, {_REPEATS} repeats: a quarter more cores, {state}",
        repeats(resized(scenario, 1.25), 0),
        repeated,
    )

    # Under a backlog that only grows, more cores cut waits by far less.
    if piece.period[1] - piece.period[0] <= 14 * DAY:
        scenario = resized(scenario, 0.3)
        piece = fitting(piece, scenario)
        baseline = sample(scenario)
        if mean_wait(baseline) >= _BUSY_S:
            yield row("real: a quarter more cores, overloaded", sample(resized(scenario, 1.25)), baseline)


def main() -> None:
    rows = pd.DataFrame(row for piece in pieces() for row in compare(*piece))
    kinds = rows.groupby("kind")
    table = kinds[list(METRICS)].sum()
    table.insert(0, "comparisons", kinds.size())
    table["median change"] = kinds["change"].agg(lambda changes: changes.abs().median()).round(3)
    table["largest change"] = kinds["change"].agg(lambda changes: changes.abs().max()).round(3)
    print(table.to_string())
    wrong = rows["kind"].str.startswith("null") == rows["wait_mean_s"]
    print("\nWrong about the mean wait:", rows[wrong].to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
