"""Jobs that wait for others to end: schedules worked out on paper, and what holds under every scheduler."""

import numpy as np
import pandas as pd
import pytest
from replays import check_result, job, random_cluster, random_jobs, replay, starts

from batchcast.experiments.runs.fidelity import recorded_waits
from batchcast.sim import PolicyError
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.dependencies import Dependencies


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


def test_only_a_predecessors_final_end_counts():
    jobs = [job(0, 100, 1), job(0, 10, 1, depends_on="1")]
    outage = {"from": 40, "to": 60, "kill": True}
    result = replay(jobs, {}, events={"outages": [outage], "count_from": "first_submission"})
    assert starts(result) == [60, 160]


def test_a_job_runs_after_a_predecessor_that_is_rejected_fails_or_is_unknown():
    jobs = [job(0, 10, 1, depends_on="2"), job(20, 10, 99), job(20, 500, 1, limit=100)]
    jobs += [job(30, 10, 1, depends_on="3"), job(40, 10, 1, depends_on="77")]
    result = replay(jobs, {}, scheduler={"enforce_limits": True})
    assert starts(result) == pytest.approx([20, np.nan, 20, 120, 40], nan_ok=True)
    notes = " ".join(result.summary["assumptions"])
    assert "rejected or failed in the replay: 2." in notes
    assert notes.count("left out: 1, the first job 5, which names '77'.") == 1


def test_an_arrays_id_stands_for_all_its_tasks():
    tasks = [job(0, runtime, 1, array_job="a") for runtime in (10, 30, 20)]
    assert starts(replay([*tasks, *[job(0, 5, 1, depends_on="a")] * 2], {})) == [0, 0, 0, 30, 30]


def test_the_parts_of_a_heterogeneous_job_wait_together():
    parts = [job(0, 50, 1, het_job="h", depends_on="1"), job(0, 70, 1, het_job="h")]
    assert starts(replay([job(0, 100, 1), *parts, job(0, 5, 1, depends_on="h")], {})) == [0, 100, 100, 170]


def test_the_schedulers_delay_runs_while_a_job_waits_for_its_predecessor():
    result = replay([job(0, 100, 1), job(0, 10, 1, depends_on="1")], {}, scheduler={"delay": 30})
    assert starts(result) == [30, 130]
    assert causes(result) == {"scheduler": 30, "dependency": 130}


def test_a_job_does_not_age_behind_its_predecessor():
    jobs = [job(0, 1_000, 4), job(1, 10, 4, depends_on="1", user="ann"), job(500, 10, 4, user="bob")]
    result = replay(jobs, {}, scheduler={"order": "multifactor", "fair_share_weight": 0, "max_age": "1h"})
    assert starts(result) == [0, 1_010, 1_000]


def logged_pipeline():
    """Job 2 waited 1,000 s for room. Job 3 became eligible 5 s after job 2 ended, and then waited 15 s."""
    successor = job(0, 10, 4, depends_on="2", eligible=1_105, start=1_120)
    return [job(0, 1_000, 4, start=0), job(0, 100, 4, start=1_000), successor]


@pytest.mark.parametrize(
    ("settings", "count", "eligible", "wait"),
    [
        ({}, 1, 1_105, 0),
        ({}, 2, 105, 0),
        ({"scheduler": {"delay": 200}}, 1, 1_305, 200),
        ({"scheduler": {"policy": "recorded"}}, 2, 1_105, 15),
        ({"scheduler": {"policy": InOrder}}, 2, 105, 0),
        ({"workload": {"drop": {"job_id": "2"}}}, 2, 1_105, 0),
    ],
)
def test_an_eligible_time_that_a_predecessor_set_moves_with_it(settings, count, eligible, wait):
    result = replay(logged_pipeline(), {"count": count}, **settings)
    last = result.jobs.iloc[-1]
    assert last[["eligible", "wait", "recorded_eligible"]].tolist() == [eligible, wait, 1_105]
    assert recorded_waits(result.jobs).iloc[-1] == 15
    assert "dependency" not in causes(result)
    check_result(result)


def test_a_policy_may_submit_a_job_that_depends_on_others():
    class Pipeline(InOrder):
        def setup(self, cluster):
            cluster.call_at(50, self.submit)

        def submit(self, cluster):
            first = cluster.submit(cores=1, runtime=20, depends_on="1, 2")
            cluster.submit(cores=1, runtime=5, depends_on=[first.job_id])
            with pytest.raises(PolicyError, match="depends on '9', which is no job's id"):
                cluster.submit(cores=1, runtime=5, depends_on="9")

    result = replay([job(0, 10, 1), job(0, 100, 1)], {}, scheduler={"policy": Pipeline})
    assert starts(result) == [0, 0, 100, 120]
    assert causes(result) == {"dependency": 50 + 70}


def test_users_who_react_never_wait_for_a_job_that_waits_for_them():
    jobs = [job(0, 10, 1, depends_on="2"), job(50, 100, 1), job(170, 10, 1), job(171, 5, 1, depends_on="3")]
    result = replay([each | {"user": "ann"} for each in jobs], {}, submissions={"policy": "think-time"})
    assert starts(result) == [150, 50, 170, 180]


def test_an_array_may_follow_another_without_a_link_for_each_pair():
    size = 20_000
    jobs = pd.DataFrame(
        {"array_job": np.repeat(["a", "b"], size), "depends_on": np.repeat([None, "a"], size)}
    )
    workload = from_frame(jobs.assign(submit=0, runtime=10, cores=1))
    assert len(Dependencies(workload.jobs).links.before) == 2 * size + 1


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
