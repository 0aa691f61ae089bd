"""Random sites that mix all the rules and schedulers, audited from the tables alone.

Every rule holds, nobody starves, and no nodes are kept empty for a job that doesn't then get them.
"""

import numpy as np
import pandas as pd
import pytest
from replays import NODE, check_result, job, random_cluster, random_jobs

from batchcast.experiments import run
from batchcast.experiments.runs.runner import prepare
from batchcast.workloads.records import from_frame

SCHEDULERS = {
    "fcfs": {"policy": "fcfs"},
    "easy": {},
    "conservative": {"policy": "conservative"},
    "slurm": {"policy": "slurm"},
    "by age": {"order": "multifactor", "fair_share_weight": 0, "size_weight": 0, "backfill": "conservative"},
    "shortest": {"order": "shortest", "backfill": "shortest", "max_age": 2_000},
}
RESERVED = (8_000, 12_000)
PAUSED = (20_000, 22_000)
MAX_CORES = 14
MAX_JOBS_PER_USER = 2
MAX_NODES_PER_USER = 3
MAX_NODES_PER_JOB = 4
LONGEST = 2_400  # of the time limits that random_jobs gives


def random_site(seed, scheduler):
    rng = np.random.default_rng(seed)
    groups = [NODE | group | {"weight": int(rng.integers(3))} for group in random_cluster(rng)]
    jobs = pd.DataFrame(random_jobs(rng, gap=250)).assign(
        qos=lambda jobs: rng.choice(["urgent", "normal", "spare"], len(jobs)),
        account=lambda jobs: rng.choice(["physics", "biology", "arts"], len(jobs)),
        exclusive=lambda jobs: rng.random(len(jobs)) < 0.1,
        memory_per_core=lambda jobs: rng.random(len(jobs)) < 0.5,
    )
    jobs.loc[rng.random(len(jobs)) < 0.2, "partition"] = "b,a"
    for first in range(10, len(jobs), 20):
        parts = slice(first, first + int(rng.integers(1, 3)))
        jobs.loc[parts, "het_job"] = f"h{first}"
        jobs.loc[parts, ["qos", "account", "user"]] = jobs.loc[first, ["qos", "account", "user"]].tolist()
        jobs.loc[parts, "eligible"] = jobs.loc[parts, "eligible"].max()
    scenario = {
        "seed": seed,
        "cluster": {"nodes": groups, "power_cap_kw": 0.26 * sum(group["count"] for group in groups)},
        "scheduler": SCHEDULERS[scheduler] | {"requeue_delay": int(rng.choice([0, 50]))},
        "qos": {
            "urgent": {"preempt": ["spare"], "max_jobs_per_user": MAX_JOBS_PER_USER},
            "normal": {"max_nodes_per_user": MAX_NODES_PER_USER},
            "spare": {
                "grace_time": int(rng.choice([0, 30, 300])),
                "preempt_mode": ["requeue", "cancel"][seed % 2],
                "max_nodes_per_job": MAX_NODES_PER_JOB,
            },
        },
        "accounts": {
            "science": {"max_cores": MAX_CORES},
            "physics": {"parent": "science"},
            "biology": {"parent": "science"},
        },
        "partitions": {"a": {"tier": 2}, "c": {"preempt_mode": "requeue"}},
        "power": {"policy": "timeout", "idle_time": 200, "resume_rate": seed % 3, "spare_nodes": seed % 2},
        "events": {
            "maintenance": [{"from": 5_000, "to": 5_500, "every": 7_000, "nodes": int(rng.integers(1, 4))}],
            "reservations": [{"from": RESERVED[0], "to": RESERVED[1], "nodes": [0, 1], "users": ["u0"]}],
            "outages": [{"from": 3_000, "to": 4_000, "every": 9_000, "nodes": 1, "kill": bool(seed % 4)}],
            "pauses": [{"from": PAUSED[0], "to": PAUSED[1]}],
            "failures": {"mtbf": "2d", "repair_time": 900},
            "count_from": "first_submission",
        },
    }
    return scenario, jobs


def most_at_once(attempts, amounts):
    return (_holding(attempts) @ np.broadcast_to(amounts, len(attempts))).max(initial=0)


def most_nodes_at_once(placed):
    on_node = pd.get_dummies(placed["node"]).to_numpy()
    return (_holding(placed) @ on_node).sum(axis=1).max(initial=0)


def _holding(attempts):
    times = attempts["allocated"].to_numpy()[:, None]
    return (attempts["allocated"].to_numpy() <= times) & (times < attempts["end"].to_numpy())


def described(result):
    """The attempts, and each of their nodes, with what is known of their jobs."""
    about = result.jobs[["job_id", "user", "account", "qos", "time_limit", "exclusive"]]
    attempts = result.attempts.merge(about)
    attempts["allocated"] = (attempts["start"] - attempts["boot_wait"]).round(6)
    return attempts, result.placements[["job_id", "attempt", "node"]].merge(attempts)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("seed", [*range(9), 32, 35, 89])
def test_every_rule_holds_beside_all_the_others(seed, scheduler):
    scenario, jobs = random_site(seed, scheduler)
    result = run(scenario, trace=from_frame(jobs), detail=True)
    check_result(result)
    assert result.metrics["peak_kw"] <= scenario["cluster"]["power_cap_kw"] + 1e-9
    assert not any("stop repeating" in line for line in result.summary["assumptions"])

    attempts, placed = described(result)
    science = attempts[attempts["account"] != "arts"]
    assert most_at_once(science, science["cores"].to_numpy()) <= MAX_CORES
    for _, own in attempts[attempts["qos"] == "urgent"].groupby("user", observed=True):
        assert most_at_once(own, 1) <= MAX_JOBS_PER_USER
    for _, own in placed[placed["qos"] == "normal"].groupby("user", observed=True):
        assert most_nodes_at_once(own) <= MAX_NODES_PER_USER
    assert (placed[placed["qos"] == "spare"].groupby(["job_id", "attempt"]).size() <= MAX_NODES_PER_JOB).all()
    assert not attempts["allocated"].between(*PAUSED, inclusive="left").any()

    planned_end = placed["start"] + placed["time_limit"]
    intrudes = (placed["allocated"] < RESERVED[1]) & (planned_end > RESERVED[0]) & (placed["node"] < 2)
    assert (placed.loc[intrudes, "user"] == "u0").all()
    for _, on_node in placed.groupby("node"):
        for alone in on_node[on_node["exclusive"] & (on_node["end"] > on_node["allocated"])].itertuples():
            beside = on_node["end"].clip(upper=alone.end) > on_node["allocated"].clip(lower=alone.allocated)
            assert beside.sum() == 1


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("seed", range(8))
def test_nobody_starves(seed, scheduler):
    """Behind a few jobs of every kind, small ones keep coming that would fill any room."""
    scenario, jobs = random_site(seed, scheduler)
    early = jobs[:35].assign(time_limit=lambda jobs: jobs["time_limit"].fillna(LONGEST))
    stream_end = 200_000
    cores = sum(group["count"] * group["cores"] for group in scenario["cluster"]["nodes"])
    rng = np.random.default_rng(seed)
    stream = [
        job(submit, int(rng.integers(1_000, LONGEST)), 1, LONGEST, partition="bc"[number % 2], user="small")
        for number, submit in enumerate(np.linspace(0, stream_end, stream_end * cores // 1_700).round())
    ]
    scenario["partitions"] = {}  # a higher tier may keep a lower one waiting for as long as it likes
    everything = pd.concat(
        [early, pd.DataFrame(stream).assign(qos="normal", eligible=lambda jobs: jobs["submit"])]
    )
    everything.loc[everything["user"] == "small", "qos"] = "other"
    everything["job_id"] = [str(number) for number in range(len(everything))]
    attempts = run(scenario, trace=from_frame(everything.reset_index(drop=True))).attempts
    first_starts = attempts.groupby("job_id")["start"].min()
    assert first_starts[first_starts.index.astype(int) < len(early)].max() < stream_end / 2


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("needs", ["parts", "watts", "a gap"])
@pytest.mark.parametrize("seed", range(3))
def test_nobody_starves_where_no_pause_or_outage_ever_empties_the_nodes(seed, needs, scheduler):
    """Small jobs always overlap, so a job gets its room only if the scheduler keeps it."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 5))
    groups = [NODE | {"name": name, "count": count, "partitions": [name]} for name in "pq"]
    submits = np.cumsum(rng.integers(550, 700, 100)) - 550
    jobs = [job(submit, 1_000, 4, partition="q", user=f"u{rng.integers(3)}") for submit in submits]
    scenario = {
        "cluster": {"nodes": groups},
        "scheduler": SCHEDULERS[scheduler] | {"max_jobs_per_user": 4},
        "events": {"count_from": "first_submission"},
    }
    submit = int(rng.integers(1_000, 2_000))
    if needs == "parts":
        jobs += [job(submit, 300, 4 * count, partition=name, user="big", het_job="h") for name in "pq"]
    elif needs == "watts":
        jobs.append(job(submit, 300, 4 * count, partition="p", user="big"))
        scenario["cluster"]["power_cap_kw"] = 0.4 * count  # for one group at its peak and one idle
    else:
        jobs.append(job(submit, 3_000, 4 * count, partition="q", user="big"))
        window = {"from": 3_000, "to": 3_500, "every": 4_000, "groups": ["q"], "nodes": 1}
        scenario["events"]["maintenance"] = [window]
    result = run(scenario, trace=from_frame(pd.DataFrame(jobs)))
    assert (result.jobs.query("user == 'big'")["wait"] < 8_000).all()


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("seed", range(10))
def test_no_nodes_are_kept_empty_for_a_job_that_does_not_get_them(seed, scheduler):
    """Some users have long backlogs at a limit. A job without one then waits for some nodes, or for all."""
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(4, 9))
    limits = [{"max_jobs": 1}, {"max_cores": 4}, {"max_nodes": 1}]
    users = {name: limits[rng.integers(3)] for name in ("ann", "bo")[: rng.integers(1, 3)]}
    qos = str(rng.choice(["normal", "normal", "urgent"]))
    partition = str(rng.choice(["all", "all", "owner"]))
    jobs = [
        job(0, int(rng.integers(1_000, LONGEST)), 4, LONGEST, user=name, qos=qos, partition=partition)
        for name in list(users) * 40
    ]
    for submit in range(10, 40_000, 10_000):
        wide = 4 * (nodes - int(rng.integers(2)))
        parts = [(wide, None)] if rng.random() < 0.6 else [(4, f"h{submit}"), (wide - 4, f"h{submit}")]
        jobs += [job(submit, 500, cores, user="wide", qos="spare", het_job=name) for cores, name in parts]
    jobs += [job(20, LONGEST + 600, 4, user="small")] * (30 * nodes)
    scenario = {
        "cluster": {"nodes": [NODE | {"count": nodes}]},
        "scheduler": SCHEDULERS[scheduler],
        "users": users,
        "qos": {"urgent": {"preempt": ["spare"]}, "spare": {"grace_time": int(rng.choice([0, 60]))}},
        "partitions": {"owner": {"tier": 2}},
        "power": {"policy": "timeout", "idle_time": 200} if seed % 2 else {},
    }
    result = run(scenario, trace=from_frame(pd.DataFrame(jobs)), detail=True)
    attempts, placed = described(result)
    while_small_jobs_wait = placed[
        placed["allocated"] <= attempts.query("user == 'small'")["allocated"].max()
    ]
    by_node = while_small_jobs_wait.sort_values("allocated").groupby("node")
    empty_s = by_node["allocated"].shift(-1) - while_small_jobs_wait["end"]
    longest_empty_s = max(empty_s.max(), by_node["allocated"].min().max())
    says_jam = any("A limit jammed the queue" in note for note in result.summary["notes"])
    assert longest_empty_s < 3 * LONGEST or (scheduler == "slurm" and says_jam)


@pytest.mark.parametrize("seed", range(4))
def test_counting_the_causes_changes_no_start(seed):
    scenario, jobs = random_site(seed, "easy")
    replays = [prepare(scenario, trace=from_frame(jobs), causes=causes) for causes in (True, False)]
    for replay in replays:
        replay.simulate()
    assert np.array_equal(replays[0].starts(), replays[1].starts(), equal_nan=True)
