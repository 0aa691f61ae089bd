"""Conservative backfilling, and the same from Python with bookings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from replays import check_result, job, random_cluster, random_jobs, replay, starts

CONSERVATIVE = {"policy": "conservative"}
BOTH_WAYS = pytest.mark.parametrize("kept", [0, 200])


@dataclass
class Booker:
    """Works out every booking, where the built-in works out only those that matter."""

    anew: bool = False
    order: object = None

    def schedule(self, cluster):
        if self.anew:
            cluster.cancel_bookings()
        for waiting in sorted(cluster.queue, key=self.order or (lambda job: 0)):
            cluster.book(waiting)


def same_attempts(jobs, nodes, first, second, **sections):
    results = [replay(jobs, nodes, scheduler=keys, **sections) for keys in (first, second)]
    pd.testing.assert_frame_equal(results[0].attempts, results[1].attempts)
    return results[0]


def flat_jobs(rng, count):
    """Wrong limits, arrays of like jobs, and more work than the cluster can do."""
    jobs = []
    while len(jobs) < count:
        cores, limit = int(rng.integers(1, 25)), int(rng.integers(1, 60)) * 10
        submit = 10 * len(jobs)
        size = rng.choice([1, 1, 1, 9])
        jobs += [job(submit, int(rng.integers(1, limit * 1.1)), cores, limit) for _ in range(size)]
    return jobs


@pytest.mark.parametrize("seed", range(6))
def test_bookings_in_python_give_the_built_in_schedule(seed):
    rng = np.random.default_rng(seed)
    events = {"maintenance": [{"from": "1h", "to": "90min", "nodes": 1}], "failures": {"mtbf": "1d"}}
    jobs, nodes = random_jobs(rng, gap=100), random_cluster(rng)
    check_result(same_attempts(jobs, nodes, CONSERVATIVE, {"policy": Booker()}, events=events))


@pytest.mark.parametrize("seed", range(6))
def test_a_partial_plan_starts_the_same_jobs_as_a_full_one(seed):
    jobs = flat_jobs(np.random.default_rng(seed), 500)
    order, key = [("submission", None), ("shortest", lambda job: job.estimate)][seed % 2]
    built_in = CONSERVATIVE | {"kept_bookings": 0, "order": order}
    same_attempts(jobs, {"count": 16}, built_in, {"policy": Booker(anew=True, order=key)})


@pytest.mark.parametrize("depth", [3, 40])
def test_the_kept_list_of_first_jobs_is_the_one_made_anew(depth):
    jobs = flat_jobs(np.random.default_rng(depth), 500)
    plain = CONSERVATIVE | {"depth": depth, "kept_bookings": 0}
    same_attempts(
        jobs, {"count": 16}, plain, plain | {"max_jobs": 1_000}, events={"failures": {"mtbf": "1d"}}
    )


def test_book_gives_each_job_a_time_and_backfilling_respects_them_all():
    answers = []

    class TwoBookings:
        def schedule(self, cluster):
            waiting = list(cluster.queue)
            answers.append([cluster.book(each) for each in waiting[:3]])
            answers[-1] += [cluster.try_backfill(each) for each in waiting[3:]]

    jobs = [job(0, 100, 2), job(0, 100, 3), job(0, 100, 4), job(0, 999, 1), job(0, 200, 1)]
    assert starts(replay(jobs, {}, scheduler={"policy": TwoBookings()})) == [0, 100, 200, 300, 0]
    assert answers[0] == [None, 100, 200, False, True]


@BOTH_WAYS
def test_overlapping_maintenance_closes_each_node_once(kept):
    windows = [{"from": 100, "to": 1_000, "nodes": [0, 1]}, {"from": 200, "to": 2_000, "nodes": [1, 2]}]
    events = {
        "count_from": "first_submission",
        "maintenance": [{**w, "from": f"{w['from']}s", "to": f"{w['to']}s"} for w in windows],
    }
    jobs = [job(0, 500, 16), job(0, 500, 8), job(0, 1_200, 4), job(0, 1_000, 4), job(3_000, 1, 1)]
    result = replay(jobs, {"count": 4}, scheduler=CONSERVATIVE | {"kept_bookings": kept}, events=events)
    assert starts(result)[:4] == [2_000, 1_000, 2_500, 0]


@BOTH_WAYS
def test_a_job_on_a_drained_node_takes_no_room_from_the_others(kept):
    events = {"count_from": "first_submission", "outages": [{"from": "10s", "to": "5000s", "nodes": [0]}]}
    jobs = [job(0, 900, 4), job(0, 100, 4), job(20, 100, 8), job(20, 50, 4), job(6_000, 1, 1)]
    result = replay(jobs, {"count": 3}, scheduler=CONSERVATIVE | {"kept_bookings": kept}, events=events)
    assert starts(result)[:4] == [0, 0, 100, 20]


SITES = {
    "plain": {},
    "drain": {"events": {"outages": [{"from": "10min", "to": "1h", "nodes": 2}]}},
    "maintenance": {
        "events": {"maintenance": [{"from": "20min", "to": "30min", "nodes": 3, "every": "40min"}]}
    },
    "reserved": {"events": {"reservations": [{"from": "20min", "to": "1h", "nodes": 3, "users": ["x"]}]}},
    "power cap": {"cluster": {"power_cap_kw": 2.3}},
}


@BOTH_WAYS
@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("order", ["submission", "shortest"])
def test_a_wide_job_does_not_starve(kept, site, order):
    rng = np.random.default_rng(0)
    partitions = ["a", "b", "a,b"]
    stream = [
        job(25 * n, int(rng.integers(300, 700)), 1, limit=600, partition=partitions[n % 3])
        for n in range(2_000)
    ]
    jobs = [*stream[:40], job(1_000, 700, 28), *stream[40:]]
    groups = [{"name": name, "count": 4, "partitions": [name]} for name in "ab"]
    scheduler = CONSERVATIVE | {"kept_bookings": kept, "order": order, "max_age": "10min"}
    result = replay(jobs, groups, scheduler=scheduler, **SITES[site])
    assert result.jobs["wait"][40] <= 2 * 3_600


class QuickEasy:
    def schedule(self, cluster):
        for waiting in cluster.queue:
            if not cluster.try_start(waiting):
                cluster.reserve(waiting)
                for candidate in cluster.backfill_candidates():
                    cluster.try_backfill(candidate)
                return


@pytest.mark.parametrize("seed", range(8))
def test_the_backfill_candidates_give_easys_schedule(seed):
    rng = np.random.default_rng(seed)
    events = {"maintenance": [{"from": "1h", "to": "90min", "nodes": 1}], "failures": {"mtbf": "1d"}}
    jobs, nodes = random_jobs(rng, 300, gap=60), random_cluster(rng)
    same_attempts(jobs, nodes, {}, {"policy": QuickEasy()}, events=events, power={"policy": "timeout"})


@pytest.mark.parametrize("depth", [1_000, 150])
def test_no_job_starts_later_than_it_was_first_booked_however_long_the_queue(depth):
    rng = np.random.default_rng(3)
    runtimes = rng.integers(300, 3_000, 350)
    jobs = [
        job(number, runtime, int(rng.choice([1, 2, 4])), runtime * int(rng.choice([1, 2, 5])))
        for number, runtime in enumerate(runtimes)
    ]
    promised = {}

    class Promiser:
        def schedule(self, cluster):
            booked = 0
            for waiting in cluster.queue:
                if booked < depth:
                    start = cluster.book(waiting)
                    promised.setdefault(waiting.index, cluster.now if start is None else start)
                    booked += start is not None

    result = same_attempts(jobs, {}, CONSERVATIVE | {"depth": depth}, {"policy": Promiser()})
    assert all(start <= promised[row] for row, start in enumerate(starts(result)))


def test_a_run_says_when_the_queue_outgrew_the_plan():
    notes = replay([job(0, 10, 4)] * 1_200, {}, scheduler=CONSERVATIVE).summary["notes"]
    assert any("Up to 1,200 jobs waited, and only the first 1,000" in note for note in notes)
