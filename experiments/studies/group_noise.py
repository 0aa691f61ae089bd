"""How often a group of jobs is wrongly said to lose: python -m batchcast.experiments.studies.group_noise

It cuts three public logs into pieces. On each it compares runs in which nothing real changed, and runs in
which a known group is harmed, and counts the comparisons that name a loser.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from batchcast.experiments.comparing.groups import GroupChange, group_waits
from batchcast.experiments.comparing.noise import Profile, Sample, is_clear
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.scenario import Scenario, load_scenario
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import DAY, HOUR, MINUTE

Settings = dict[str, Any]
Row = dict[str, Any]

# Each piece's days, and where it starts, as a share of the room that the log leaves for it.
_PIECES = ((7, 0.2), (7, 0.7), (30, 0.25), (30, 0.85), (60, 0.1), (90, 0.9))
_MULTIFACTOR = {"scheduler.order": "multifactor", "scheduler.age_weight": 1_000}
_ORDERS: tuple[Settings, ...] = (
    {},
    {"scheduler.order": "shortest"},
    _MULTIFACTOR | {"scheduler.fair_share_weight": 1_000},
)
_LARGEST_FIRST = _MULTIFACTOR | {"scheduler.size_weight": 10**9, "scheduler.fair_share_weight": 0}
# Pairs that differ only by luck. Jitter moves a job by fewer whole seconds than it says, so 2 is the least.
_PLACEBOS: dict[str, tuple[Settings, Settings]] = {
    "none against a second of jitter": ({}, {"workload.jitter": 2, "seed": 11}),
    "a timeout of 29 against 30 min": (
        {"power.policy": "timeout", "power.idle_time": "29min"},
        {"power.policy": "timeout", "power.idle_time": "30min"},
    ),
    "two seeds, jitter of 1 min": (
        {"workload.jitter": MINUTE, "seed": 12},
        {"workload.jitter": MINUTE, "seed": 13},
    ),
}
_LIMITED_USERS = 3  # those with the most jobs
_LEAST_HARM = HOUR  # a smaller rise in a group's mean wait is not counted as a harm to be found


def sites() -> dict[str, Scenario]:
    lonestar = {
        "workload": {"trace": "${BATCHCAST_DATA}/logs/csv/lonestar6-a100.csv.gz"},
        "cluster": {"nodes": [{"count": 80, "cores": 1}]},
    }
    return {
        "Mason": load_scenario(LOG_SCENARIOS / "mason.toml", {"scheduler.max_jobs_per_user": 10}),
        "KTH-SP2": load_scenario(LOG_SCENARIOS / "kth-sp2.toml"),
        "Lonestar6": load_scenario(lonestar),
    }


def pieces(log: Workload) -> Iterator[Workload]:
    span = log.period[1] - log.period[0]
    for days, place in _PIECES:
        since = place * (span - days * DAY)
        yield Transforms(since=since, until=since + days * DAY).apply(log)


def sample(scenario: Scenario, piece: Workload, settings: Settings) -> Sample:
    """A run, with only the waiting of its groups."""
    replay = prepare(scenario.with_settings(settings), trace=piece, causes=False, workers=1)
    replay.simulate()
    return Sample({}, Profile({}, 1), {}, group_waits(replay.tables.jobs(), replay.simulation.window))


def changes(ours: Sample, theirs: Sample) -> list[GroupChange]:
    return Verdict("", [ours], [theirs], AdviceTable()).groups


def outcome(kind: str, groups: list[GroupChange]) -> Row:
    """Whether any of these groups is named as a loser, and as starved."""
    named = any(group.is_clear and group.rise > 0 for group in groups)
    return {
        "kind": kind,
        "comparisons": 1,
        "named": named,
        "starved": any(group.is_starved for group in groups),
        "groups": len(groups),
        "intervals without zero": sum(is_clear(group.interval) for group in groups),
    }


def placebos(scenario: Scenario, piece: Workload) -> Iterator[Row]:
    """Each pair under each order of the queue, and each way round."""
    for order in _ORDERS:
        for kind, pair in _PLACEBOS.items():
            first, second = (sample(scenario, piece, order | settings) for settings in pair)
            yield outcome(f"placebo: {kind}", changes(first, second))
            yield outcome(f"placebo: {kind}", changes(second, first))


def harms(scenario: Scenario, piece: Workload) -> Iterator[Row]:
    """Changes with a known loser, where that loser's waits do rise."""
    baseline = sample(scenario, piece, {})

    def harm(kind: str, settings: Settings, by: str, name: str) -> Iterator[Row]:
        for group in changes(sample(scenario, piece, settings), baseline):
            if (group.by, group.group) == (by, name) and group.rise >= _LEAST_HARM:
                yield outcome(f"harm: {kind}", [group])

    for user in map(str, piece.jobs["user"].value_counts().index[:_LIMITED_USERS]):
        yield from harm("one job at a time for a user", {"users": {user: {"max_jobs": 1}}}, "user", user)
    yield from harm("largest first, to 1-core jobs", _LARGEST_FIRST, "size", "1 core")
    strictly = _LARGEST_FIRST | {"scheduler.backfill": "none"}
    yield from harm("largest first and no backfilling, to 1-core jobs", strictly, "size", "1 core")


def main() -> None:
    rows = pd.DataFrame(
        {"log": name} | row
        for name, scenario in sites().items()
        for piece in pieces(read_workload(scenario))
        for row in (*placebos(scenario, piece), *harms(scenario, piece))
    )
    print(rows.drop(columns="log").groupby("kind").sum().to_string(), end="\n\n")
    print(rows.groupby(["kind", "log"]).sum().to_string())


if __name__ == "__main__":
    main()
