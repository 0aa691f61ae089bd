"""The power cap, the peak, and the watts of GPUs. A node draws 100 W idle and 50 W more for each core."""

import numpy as np
import pandas as pd
import pytest
from replays import NODE, job, starts

from batchcast.experiments import run
from batchcast.workloads.records import from_frame


def capped(jobs, kilowatts, nodes=None, **sections):
    cluster = {"nodes": [NODE | (nodes or {"count": 4})], "power_cap_kw": kilowatts}
    return run(
        {"cluster": cluster, "measure": {"to": 5_000}, **sections}, trace=from_frame(pd.DataFrame(jobs))
    )


def test_no_job_starts_that_would_break_the_cap():
    result = capped([job(0, 100, 4)] * 3, 0.8)
    assert (starts(result), result.metrics["peak_kw"]) == ([0, 0, 100], 0.8)
    assert result.wait_causes[["cause", "wait_s"]].to_numpy().tolist() == [["power_cap", 100]]


def test_a_cap_may_change_over_time():
    assert starts(capped([job(0, 1_000, 4)] * 3, [[0, 0.6], [300, 1.0]])) == [0, 300, 300]


def test_a_job_that_the_cap_never_allows_is_rejected_and_blocks_nobody():
    result = capped([job(0, 100, 16), job(1, 100, 4)], 0.8)
    assert (result.jobs["outcome"][0], starts(result)[1]) == ("rejected", 1)


def test_small_jobs_do_not_keep_a_wide_one_under_the_cap():
    stream = [job(50 * number, 120, 2) for number in range(60)]
    result = capped([*stream[:3], job(101, 100, 8), *stream[3:]], 0.8)
    assert starts(result)[3] == 220


def test_sleeping_nodes_leave_power_for_others():
    result = capped([job(0, 10, 1), job(20, 100, 8)], 0.7, power={"policy": "timeout", "idle_time": 100})
    assert result.jobs["outcome"].tolist() == ["finished", "finished"]
    assert result.metrics["peak_kw"] <= 0.7


def test_gpus_draw_watts_of_their_own():
    node = {"gpus": 4, "gpu_idle_watts": 20, "gpu_busy_watts": 320}
    result = capped([job(0, 1_000, 2, gpus=3)], None, node)
    assert result.metrics["peak_kw"] == pytest.approx(0.2 + 0.02 + 0.96)
    assert result.metrics["energy_kwh"] * 3.6e6 == pytest.approx(5_000 * 180 + 1_000 * (100 + 900))


@pytest.mark.parametrize("policy", ["fcfs", "easy"])
def test_a_job_whose_gpus_alone_break_the_cap_blocks_nobody(policy):
    nodes = {"count": 2, "gpus": 4, "gpu_busy_watts": 300}
    jobs = [job(0, 1_000, 1), job(1, 100, 1, gpus=4), job(2, 2_000, 1)]
    result = capped(jobs, 1.0, nodes, scheduler={"policy": policy})
    assert (result.jobs["outcome"][1], starts(result)[2]) == ("rejected", 2)


@pytest.mark.parametrize("submit", [1, 400])
def test_a_job_blocks_nobody_once_the_cap_has_fallen_for_good(submit):
    jobs = [job(0, 1_000, 1), job(submit, 100, 16), job(401, 100, 1)]
    result = capped(jobs, [[0, 2.0], [300, 0.8]], scheduler={"policy": "fcfs"})
    assert (result.jobs["outcome"][1], starts(result)[2]) == ("rejected", 401)


def test_a_backfilled_job_leaves_the_head_its_watts():
    """At 100 s the head leaves 6 cores free, but the cap has watts for only 2 of them."""
    jobs = [job(0, 100, 7), job(1, 100, 10), job(2, 1_000, 3), job(3, 1_000, 2)]
    assert starts(capped(jobs, 1.0)) == [0, 100, 200, 3]


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_a_job_that_needs_the_higher_cap_of_the_night_gets_the_first_night(policy):
    caps = [[time, 1.2 if time % 2_000 else 0.8] for time in range(0, 40_000, 1_000)]
    stream = [job(400 * number, 1_100, 1) for number in range(80)]
    result = capped([stream[0], job(1, 100, 16), *stream[1:]], caps, scheduler={"policy": policy})
    assert starts(result)[1] == 1_100


@pytest.mark.parametrize("seed", range(8))
def test_refusing_a_job_by_its_cores_gives_what_a_search_of_the_nodes_does(seed):
    """Beside another rule, here a limit that never binds, the cap looks at the nodes of every job."""
    rng = np.random.default_rng(seed)
    sizes = zip(rng.integers(0, 5_000, 45), rng.integers(10, 900, 45), rng.integers(1, 14, 45), strict=True)
    jobs = pd.DataFrame([job(*map(int, each), user="ann") for each in sorted(sizes)])
    nodes = [{"count": 4, "cores": 4, "idle_watts": 100, "peak_watts": peak} for peak in (260, 300)]
    site = {"cluster": {"nodes": nodes, "power_cap_kw": 1.6}}
    by_cores, by_nodes = (
        run(site | more, trace=jobs) for more in ({}, {"scheduler": {"max_nodes_per_user": 8}})
    )
    assert starts(by_cores) == starts(by_nodes)
    assert "power_cap" in set(by_cores.wait_causes["cause"])
    pd.testing.assert_frame_equal(by_cores.wait_causes, by_nodes.wait_causes, check_categorical=False)
