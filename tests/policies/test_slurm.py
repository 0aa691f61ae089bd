"""The `slurm` policy, on schedules worked out on paper from Slurm's rules."""

import numpy as np
import pandas as pd
import pytest
from replays import check_result, job, nodes_of, random_cluster, random_jobs, replay, starts

from batchcast.experiments import check_policy

FOUR_NODES = {"count": 4}
HALVES = [
    {"name": "left", "count": 2, "partitions": ["left", "all"]},
    {"name": "right", "count": 2, "partitions": ["right", "all"]},
]
# On four nodes of four cores: the second job waits for all of them until 3,600.
BLOCKED = [job(0, 3_600, 12), job(5, 600, 16)]


def slurm(jobs, nodes=FOUR_NODES, sections=None, **keys):
    return replay(jobs, nodes, scheduler={"policy": "slurm", **keys}, **sections or {})


def test_the_main_scheduler_runs_at_most_every_batch_sched_delay():
    jobs = [job(submit, 100, 1) for submit in (0, 1, 2, 4, 20)]
    assert starts(slurm(jobs)) == [0, 3, 3, 6, 20]
    assert starts(slurm(jobs, batch_sched_delay=0)) == [0, 1, 2, 4, 20]


def test_without_backfill_a_waiting_job_blocks_only_its_partition():
    jobs = [job(0, 900, 4, partition="left"), job(10, 100, 8, partition="left")]
    jobs += [job(20, 100, 4, partition="left"), job(30, 100, 4, partition="right")]
    assert starts(slurm(jobs, HALVES, backfill=False)) == [0, 900, 1_000, 30]


def test_a_blocked_partition_keeps_its_nodes_from_one_that_overlaps():
    jobs = [job(0, 900, 4, partition="left"), job(10, 100, 8, partition="left")]
    jobs += [job(20, 100, 8, partition="all"), job(30, 100, 4, partition="all")]
    result = slurm(jobs, HALVES, backfill=False)
    assert starts(result) == [0, 900, 20, 120]
    assert set(nodes_of(result, 3)) == {2, 3}


def test_a_job_in_two_partitions_starts_in_the_one_that_is_not_blocked():
    jobs = [job(0, 900, 4, partition="left"), job(10, 100, 8, partition="left")]
    result = slurm([*jobs, job(20, 100, 4, partition="left,right")], HALVES, backfill=False)
    assert starts(result) == [0, 900, 20]
    assert set(nodes_of(result, 3)) == {2}


@pytest.mark.parametrize(
    "others", [[], [job(20_000, 10, 1, het_job="h")] * 2], ids=["plain", "with het jobs"]
)
def test_a_job_takes_the_smallest_run_of_neighbours_not_the_fullest_node(others):
    # By 500 the nodes have 2, 4, 0 and 3 cores free.
    earlier = [(9_000, 2), (100, 2), (100, 4), (9_000, 4), (9_000, 1), (100, 3)]
    jobs = [
        *(job(0, runtime, cores, nodes=1) for runtime, cores in earlier),
        job(500, 10, 2, nodes=1),
        *others,
    ]
    assert nodes_of(slurm(jobs), 7) == {3: 2}
    assert nodes_of(replay(jobs, FOUR_NODES), 7) == {0: 2}


def test_nodes_that_are_on_come_before_a_smaller_run_that_is_off():
    jobs = [job(0, 10, 4), job(0, 1_000, 8), job(0, 2_000, 4), job(1_010, 10, 4)]
    result = slurm(jobs, sections={"power": {"policy": "timeout", "idle_time": 100}})
    assert result.jobs["boot_wait"].tolist() == [0] * 4


def test_lanes_beyond_bf_max_job_test_get_their_turn_as_the_queue_shortens():
    jobs = [job(0, 3_600, 12), *[job(5, 600, 16)] * 2, *[job(6, 9_000, 4)] * 2, job(100, 60, 1)]
    assert starts(slurm(jobs, bf_max_job_test=5))[-1] == 120
    assert starts(slurm(jobs, bf_max_job_test=4))[-1] == 4_800


def test_the_jobs_that_a_start_puts_at_a_limit_do_not_count_towards_bf_max_job_test():
    array = [job(10, 20, 4, user="array")] * 30
    jobs = [job(0, 3_000, 8, user="running"), job(10, 100, 16, user="wide"), *array, job(10, 500, 4)]
    assert starts(slurm(jobs, bf_max_job_test=10, max_jobs_per_user=1))[-1] == 30


def test_jobs_whose_nodes_are_booked_throughout_the_window_do_not_count_towards_bf_max_job_test():
    jobs = [job(0, 3_600, 12), job(5, 90_000, 16), *[job(6, 9_000, 12)] * 5, job(100, 60, 1)]
    assert starts(slurm(jobs, bf_max_job_test=2))[-1] == 120


def test_a_higher_tier_goes_first():
    jobs = [job(0, 100, 16), job(10, 100, 16, partition="low"), job(20, 100, 16, partition="high")]
    assert starts(slurm(jobs, sections={"partitions": {"high": {"tier": 2}}})) == [0, 200, 100]


@pytest.mark.parametrize(
    ("keys", "start"), [({}, 120), ({"bf_interval": 25}, 100), ({"backfill": False}, 4_200)]
)
def test_a_short_job_passes_at_the_next_backfill(keys, start):
    assert starts(slurm([*BLOCKED, job(100, 600, 4)], **keys)) == [0, 3_600, start]


def test_a_job_that_would_delay_a_booking_waits():
    assert starts(slurm([*BLOCKED, job(100, 3_500, 4)])) == [0, 3_600, 4_200]


def test_a_job_beyond_the_window_books_nothing():
    assert starts(slurm([*BLOCKED, job(100, 7_200, 4)], bf_window="30min")) == [0, 7_320, 120]


def test_bookings_are_of_whole_nodes():
    jobs = [job(0, 3_600, 12), job(5, 600, 4, nodes=4), job(100, 7_200, 1)]
    assert starts(slurm(jobs)) == [0, 3_600, 3_600]
    assert starts(replay(jobs, FOUR_NODES)) == [0, 3_600, 100]


def test_bookings_begin_at_a_multiple_of_the_resolution():
    jobs = [*BLOCKED, job(100, 3_000, 4)]
    assert starts(slurm(jobs))[2] == 120
    assert starts(slurm(jobs, bf_resolution=1_000))[2] == 4_200


def test_running_jobs_are_freed_in_batches_when_a_start_is_planned():
    # The first batch is reckoned from 630. The ends at 3,000 and 4,000 both fall in the one up to 4,470.
    running = [job(0, 600, 4), job(0, 3_000, 4), job(0, 4_000, 4)]
    assert starts(slurm([*running, job(5, 600, 12), job(100, 3_500, 4)]))[3:] == [3_620, 120]


@pytest.mark.parametrize(
    ("keys", "passes"),
    [
        ({}, True),
        ({"bf_max_job_test": 1}, False),
        ({"bf_max_job_test": 2}, True),
        ({"bf_max_job_user": 1}, False),
        ({"bf_max_job_part": 1}, True),
        ({"bf_max_job_user_part": 1}, True),
        ({"bf_max_job_assoc": 1}, False),
    ],
    ids=str,
)
def test_backfill_looks_at_no_more_jobs_than_its_limits_allow(keys, passes):
    jobs = [
        BLOCKED[0],
        BLOCKED[1] | {"user": "ada", "partition": "a"},
        job(100, 60, 4, user="ada", partition="b"),
    ]
    assert (starts(slurm(jobs, **keys))[2] == 120) == passes


def test_bf_max_job_start_leaves_the_rest_to_later_passes():
    assert starts(slurm([*BLOCKED, *[job(100, 600, 1)] * 3], bf_max_job_start=2))[2:] == [120, 120, 150]


@pytest.mark.parametrize(
    "keys", [{"bf_min_age_reserve": 200}, {"order": "multifactor", "bf_min_prio_reserve": 50_000}], ids=str
)
def test_a_job_that_is_too_young_or_too_low_keeps_nothing_from_others(keys):
    assert starts(slurm([*BLOCKED, job(100, 7_200, 4)], **keys)) == [0, 7_300, 100]


def test_jobs_beyond_the_queue_depth_wait_for_the_pass_over_the_whole_queue():
    jobs = [job(0, 900, 8, partition="left"), *[job(5, 10, 8, partition="left")] * 5]
    jobs.append(job(10, 10, 4, partition="right"))
    assert starts(slurm(jobs, HALVES, backfill=False))[-1] == 10
    assert starts(slurm(jobs, HALVES, backfill=False, default_queue_depth=2))[-1] == 60
    assert starts(slurm(jobs, HALVES, backfill=False, default_queue_depth=2, partition_job_depth=1))[-1] == 10


@pytest.mark.parametrize(("limit", "start"), [({"max_jobs": 1}, 20), ({"max_cores": 12}, 900)])
def test_a_job_over_a_limit_blocks_only_if_the_limit_is_on_resources_and_it_has_no_nodes(limit, start):
    jobs = [job(0, 900, 12, user="ada"), job(10, 100, 8, user="ada"), job(20, 100, 4, user="ben")]
    assert starts(slurm(jobs, sections={"users": {"ada": limit}}, backfill=False)) == [0, 900, start]


def test_a_job_that_waits_for_maintenance_blocks_nobody():
    events = {"maintenance": [{"from": 1_000, "to": 2_000}]}
    jobs = [job(0, 1_500, 4), job(10, 100, 4), job(3_000, 10, 1)]
    assert starts(slurm(jobs, sections={"events": events}, backfill=False))[:2] == [2_000, 10]


def test_a_job_that_names_a_reservation_runs_in_it():
    events = {"reservations": [{"name": "class", "from": 500, "to": 2_000, "nodes": [3]}]}
    jobs = [*[job(0, 100, 4, reservation="class")] * 2, job(10, 100, 4), job(3_000, 10, 1)]
    result = slurm(jobs, sections={"events": events})
    assert starts(result)[:3] == [500, 600, 10]
    assert set(nodes_of(result, 2)) == {3}


def test_only_backfill_starts_a_heterogeneous_job():
    jobs = [job(0, 10, 1), job(5, 100, 4, het_job="h"), job(5, 100, 8, het_job="h")]
    assert starts(slurm(jobs)) == [0, 30, 30]


def test_a_job_that_preempts_starts_in_the_next_pass():
    qos = {"urgent": {"preempt": ["spare"]}, "spare": {}}
    jobs = [job(0, 1_000, 16, qos="spare"), job(100, 50, 16, qos="urgent")]
    assert starts(slurm(jobs, sections={"qos": qos}, backfill=False)) == [153, 103]


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {
            "cluster": {
                "nodes": [{"count": 8, "cores": 4, "idle_watts": 0, "peak_watts": 400}],
                "power_cap_kw": 1.6,
            }
        },
    ],
)
def test_a_stream_of_small_jobs_does_not_starve_a_wide_one(sections):
    small = [job(submit, 600, 4) for submit in range(0, 20_000, 200)]
    jobs = slurm([*small, job(1_010, 600, 16)], sections=sections).jobs
    assert jobs.query("cores == 16")["start"].item() == 1_600


def test_a_new_order_brings_a_pass_though_no_job_comes_or_goes():
    # Ada's running job costs her the lead at the first tick, and Ben's job then has the free node.
    jobs = [job(0, 9_000, 12, user="ada"), job(5, 100, 16, user="ada"), job(10, 20_000, 4, user="ben")]
    assert starts(slurm(jobs, order="multifactor"))[2] == 300


@pytest.mark.parametrize("seed", range(12))
def test_any_replay_obeys_the_model_and_hides_the_future(seed):
    rng = np.random.default_rng(seed)
    cluster = random_cluster(rng)
    jobs = random_jobs(rng, gap=150)
    keys = {
        "order": ["submission", "multifactor"][seed % 2],
        "backfill": seed % 4 > 0,
        "max_cores_per_user": 30,
    }
    sections = {"power": {"policy": "timeout", "idle_time": 40}} if seed % 3 else {}
    if seed >= 6:
        maintenance = [{"from": 9_000, "to": 12_000, "groups": ["group0"]}]
        sections["events"] = {"failures": {"mtbf": 20_000, "repair_time": 900}, "maintenance": maintenance}
    result = slurm(jobs, cluster, sections, **keys)
    check_result(result)

    cut = jobs[120]["submit"]
    earlier = slurm([row for row in jobs if row["submit"] <= cut], cluster, sections, **keys)
    before, after = (each.attempts.query(f"start < {cut}")[["job_id", "start"]] for each in (result, earlier))
    pd.testing.assert_frame_equal(before, after)


def test_it_conforms():
    assert (check_policy("slurm")["verdict"] == "passed").all()
