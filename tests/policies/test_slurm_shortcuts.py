"""The `slurm` policy's shortcuts change no schedule. Each test has a plain way to the same one."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from replays import job, nodes_of, replay


def wide_cluster(rng):
    """Its masks have several words, and runs of nodes cross from one group to the next."""
    return [
        {
            "name": f"group{index}",
            "count": int(rng.integers(20, 70)),
            "cores": int(rng.choice([2, 4])),
            "memory": 16_000,
            "weight": int(rng.choice([1, 1, 7])),
        }
        for index in range(3)
    ]


def bursts(rng, count=70):
    """Arrays of like jobs, which come faster than they can run."""
    jobs = []
    for submit in np.cumsum(rng.integers(0, 90, count)).tolist():
        cores = int(rng.choice([1, 1, 2, 3, 4, 9, 24, 100]))
        limit = int(rng.choice([300, 1_200, 5_000]))
        user = f"u{rng.integers(4)}"
        for _ in range(rng.choice([1, 4, 25]) if cores < 100 else 1):
            jobs.append(job(submit, int(rng.integers(limit // 3, limit)), cores, limit, user=user))
    return jobs


def slurm(jobs, cluster, **keys):
    return replay(jobs, cluster, scheduler={"policy": "slurm", **keys})


def assert_same_schedule(one, other):
    pd.testing.assert_series_equal(one.jobs["start"], other.jobs["start"])
    columns = ["job_id", "node", "cores"]
    pd.testing.assert_frame_equal(one.placements[columns], other.placements[columns])


@pytest.mark.parametrize("max_jobs", [5, 70])
@pytest.mark.parametrize("seed", range(8))
def test_looking_ahead_ends_no_pass_that_would_start_a_job(seed, max_jobs):
    """A pass doesn't look ahead under a quota, even one that is never reached."""
    rng = np.random.default_rng(seed)
    cluster, jobs = wide_cluster(rng), bursts(rng)
    keys = {
        "order": "multifactor",
        "bf_max_job_test": int(rng.choice([5, 20, 60])),
        "bf_window": int(rng.choice([600, 3_000, 86_400])),
        "max_jobs_per_user": max_jobs,
    }
    assert_same_schedule(slurm(jobs, cluster, **keys), slurm(jobs, cluster, **keys, bf_max_job_user=10_000))


@pytest.mark.parametrize("seed", range(8))
def test_a_job_that_is_planned_like_the_last_gets_the_nodes_that_it_would_alone(seed):
    """Nothing is kept for a job that needs other memory, even if every node has enough."""
    rng = np.random.default_rng(seed)
    cluster, jobs = wide_cluster(rng), bursts(rng)
    unlike = [row | {"memory_requested_mib": row["cores"] * (1 + number)} for number, row in enumerate(jobs)]
    assert_same_schedule(slurm(jobs, cluster), slurm(unlike, cluster))


def plain_choice(free, weights, need):
    """The nodes that select/cons_tres takes, from each node's free cores and weight."""
    alike = groupby(range(len(free)), lambda node: (free[node] > 0, weights[node]))
    runs = [list(nodes) for (has_room, _), nodes in alike if has_room]
    runs.sort(key=lambda run: (weights[run[0]], -free[run].sum()))
    chosen = []
    while free[runs[0]].sum() < need:
        need -= free[runs[0]].sum()
        chosen += runs.pop(0)
    enough = [run for run in runs if weights[run[0]] == weights[runs[0][0]] and free[run].sum() >= need]
    run = min(enough, key=lambda run: (free[run].sum(), run[0]))
    alone = [node for node in run if free[node] >= need]
    if alone:
        return {*chosen, min(alone, key=lambda node: free[node])}
    return {*chosen, *run[: np.searchsorted(np.cumsum(free[run]), need) + 1]}


@pytest.mark.parametrize("seed", range(4))
def test_nodes_are_chosen_as_if_one_by_one(seed):
    rng = np.random.default_rng(seed)
    cluster = wide_cluster(rng)

    sizes = rng.choice([1, 1, 2, 3, 5, 11, 40], 200).tolist()
    jobs = [job(10 * number, 2 * int(rng.integers(200)) + 1, cores) for number, cores in enumerate(sizes)]
    result = slurm(jobs, cluster, backfill=False, batch_sched_delay=0)
    counts = [group["count"] for group in cluster]
    cores, weights = (np.repeat([group[key] for group in cluster], counts) for key in ("cores", "weight"))
    held = result.placements.merge(result.jobs[["job_id", "start", "end"]]).astype({"job_id": int})
    for number, (start, need) in enumerate(zip(result.jobs["start"], sizes, strict=True), 1):
        running = held[(held["job_id"] < number) & (held["end"] > start)]
        free = cores - np.bincount(running["node"], running["cores"], len(cores))
        assert set(nodes_of(result, number)) == plain_choice(free, weights, need)
