"""Jobs that wait for others to end: schedules worked out on paper, and what holds under every scheduler."""

import numpy as np
import pandas as pd
import pytest
from replays import check_result, job, random_cluster, random_jobs, replay, starts

from batchcast.workloads.errors import InputError


class InOrder:
    def schedule(self, cluster):
        for waiting in list(cluster.queue):
            assert waiting.eligible <= cluster.now
            cluster.try_start(waiting)


SCHEDULERS = ["easy", "fcfs", "conservative", "slurm", "recorded", InOrder]


def causes(result):
    return result.wait_causes.groupby("cause", observed=True)["wait_s"].sum().to_dict()


def test_a_job_starts_when_its_last_predecessor_ends():
    jobs = [job(0, 100, 1), job(0, 300, 1), job(10, 50, 1, depends_on="1,2"), job(10, 5, 1, depends_on="3")]
    result = replay(jobs, {})
    assert starts(result) == [0, 0, 300, 350]
    assert result.jobs["wait"].tolist() == [0, 0, 290, 340]
    assert causes(result) == {"dependency": 630}
    check_result(result)


@pytest.mark.parametrize("policy", ["easy", "fcfs", "conservative"])
def test_it_holds_no_reservation_and_joins_the_back_of_the_queue(policy):
    jobs = [job(0, 100, 1), job(1, 50, 4, depends_on="1"), job(2, 500, 3), job(3, 20, 4)]
    result = replay(jobs, {}, scheduler={"policy": policy})
    assert starts(result) == [0, 522, 2, 502]
    assert causes(result)["dependency"] == 99


def test_a_predecessor_may_come_later_or_have_ended_already():
    jobs = [job(0, 10, 1, depends_on="2"), job(50, 100, 1), job(400, 10, 1, depends_on="1,2")]
    assert starts(replay(jobs, {})) == [150, 50, 400]


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        ([None, "2", None], "job 2 waits for itself"),
        (["3", "1", "2"], "job 1 waits for 3, which waits for 2, which waits for 1"),
        (["9", *"12345678"], "job 1 waits for 9, .* 5, and so on through 9 jobs to 1"),
    ],
)
def test_a_cycle_is_an_error(lists, words):
    with pytest.raises(InputError, match=f"jobs: depends_on has a cycle: {words}$"):
        replay([job(0, 10, 1, depends_on=ids) for ids in lists], {})


def with_dependencies(rng, jobs):
    """Links in a random order of the jobs, so that some lead up the table, and a few to no job."""
    order = rng.permutation(len(jobs))
    for position, row in enumerate(order[1:], start=1):
        if rng.random() < 0.5:
            ids = [*(rng.choice(order[:position], rng.integers(1, 4)) + 1), *[999] * (rng.random() < 0.1)]
            jobs[row] |= {"depends_on": ",".join(map(str, ids)), "eligible_lag": rng.choice([np.nan, 0, 30])}
    return jobs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("policy", SCHEDULERS)
def test_no_job_starts_before_its_predecessors_end(policy, seed):
    rng = np.random.default_rng(seed)
    settings = {
        "scheduler": {"policy": policy, "delay": 15 * (seed == 1), "enforce_limits": seed == 2},
        "memory": {"policy": "requested" if seed == 0 else "predicted"},
        "events": {"failures": {"mtbf": "1d", "repair_time": "10min"}} if seed == 2 else {},
    }
    result = replay(with_dependencies(rng, random_jobs(rng)), random_cluster(rng), **settings)
    check_result(result)
    ends = result.jobs.set_index("job_id")["end"]
    first_starts = result.attempts.groupby("job_id")["start"].min()
    named = result.jobs.set_index("job_id")["depends_on"].dropna().astype(str).str.split(",").explode()
    pairs = pd.DataFrame({"end": named.map(ends), "start": named.index.map(first_starts)}).dropna()
    assert len(pairs) > 10
    assert (pairs["start"] >= pairs["end"]).all()
