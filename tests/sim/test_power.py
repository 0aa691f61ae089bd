"""Nodes of 4 cores: 100 W idle, 300 W at peak, 10 W off. Boots: 60 s at 150 W. Shutdowns: 20 s at 120 W."""

import pytest
from replays import job, nodes_of, replay, starts

TIMEOUT = {"policy": "timeout", "idle_time": 100}


def states(result, node):
    changes = result.node_states[result.node_states["node"] == node]
    return list(zip(changes["time"], changes["state"], strict=True))


def test_a_node_sleeps_and_boots_for_the_next_job():
    result = replay([job(0, 50, 2), job(1_000, 40, 4)], {}, power=TIMEOUT, measure={"to": 1_100})
    assert states(result, 0) == [
        (0, "on"),
        (150, "shutting_down"),
        (170, "off"),
        (1_000, "booting"),
        (1_060, "on"),
    ]
    assert result.attempts[["start", "boot_wait"]].to_numpy().tolist() == [[0, 0], [1_060, 60]]
    joules = {
        "busy": 50 * 200 + 40 * 300,
        "idle": 100 * 100,
        "shutting_down": 20 * 120,
        "off": 830 * 10,
        "booting": 60 * 150,
    }
    for name, expected in joules.items():
        assert result.metrics[f"energy_{name}_kwh"] == pytest.approx(expected / 3.6e6)
    assert result.metrics["energy_kwh"] == pytest.approx(sum(joules.values()) / 3.6e6)
    assert (result.metrics["boots"], result.metrics["boot_wait_mean_s"], result.metrics["wait_mean_s"]) == (
        1,
        30,
        30,
    )


def test_a_job_that_arrives_during_a_shutdown_waits_for_it_and_the_boot():
    assert starts(replay([job(0, 50, 1), job(155, 10, 1)], {}, power=TIMEOUT)) == [0, 230]


def test_a_job_that_arrives_as_the_timeout_falls_due_finds_the_node_on():
    assert starts(replay([job(0, 50, 1), job(150, 10, 1)], {}, power=TIMEOUT)) == [0, 150]


def test_placement_prefers_on_then_booting_then_off():
    result = replay([job(0, 900, 3), job(500, 99, 2, nodes=1), job(510, 99, 4)], {"count": 3}, power=TIMEOUT)
    assert nodes_of(result, 3) == {0: 1, 1: 2, 2: 1}
    assert starts(result) == [0, 560, 570]


def test_a_boot_counts_in_the_estimated_end_of_a_backfilled_job():
    def third(limit):
        jobs = [job(0, 1_000, 4), job(500, 10, 8), job(500, 10, 4, limit=limit)]
        return starts(replay(jobs, {"count": 2}, power=TIMEOUT))[2]

    assert (third(440), third(441)) == (560, 1_070)


def test_spare_nodes_stay_on_and_are_replaced():
    result = replay(
        [job(0, 1, 1), job(500, 999, 4), job(560, 9, 4)], {"count": 3}, power=TIMEOUT | {"spare_nodes": 1}
    )
    assert starts(result) == [0, 500, 560]
    assert result.metrics["boots"] == 2


def test_excluded_groups_and_nodes_stay_on():
    result = replay(
        [job(0, 999, 1)], [{"count": 3}, {"name": "login"}], power=TIMEOUT | {"exclude": ["login", 1]}
    )
    assert [states(result, node)[-1][1] for node in range(4)] == ["on", "on", "off", "on"]


def test_a_floor_on_powered_nodes_counts_the_busy_ones():
    result = replay([job(0, 999, 1)], {"count": 4}, power=TIMEOUT | {"min_nodes": 2})
    assert [states(result, node)[-1][1] for node in range(4)] == ["on", "off", "off", "on"]


def test_rates_spread_shutdowns_and_boots_over_minutes():
    power = TIMEOUT | {"suspend_rate": 2, "resume_rate": 1}
    result = replay([job(0, 1, 1), job(1_000, 10, 12)], {"count": 3}, power=power, measure={"to": 2_000})
    assert [states(result, node)[1][0] for node in range(3)] == [160, 100, 100]
    assert [states(result, node)[3][0] for node in range(3)] == [1_000, 1_060, 1_120]
    assert starts(result) == [0, 1_180]


def test_power_follows_a_measured_curve():
    node = {"idle_watts": None, "peak_watts": None, "power_curve": [[0, 100], [0.5, 250], [1, 300]]}
    result = replay([job(0, 100, 1), job(100, 100, 3)], node)
    assert result.metrics["energy_kwh"] == pytest.approx((175 + 275) * 100 / 3.6e6)


def test_only_the_window_is_measured():
    result = replay([job(0, 200, 4), job(150, 100, 2), job(400, 10, 1)], {}, measure={"from": 100, "to": 250})
    metrics = result.metrics
    assert (metrics["jobs"], metrics["jobs_outside_window"], metrics["wait_mean_s"]) == (1, 2, 50)
    assert metrics["energy_kwh"] == pytest.approx((100 * 300 + 50 * 200) / 3.6e6)
    assert metrics["core_utilisation"] == pytest.approx(500 / 600)
    assert metrics["work_after_window_core_h"] == pytest.approx(110 / 3_600)
    timeline = result.timeline
    assert (
        timeline["busy_cores"] @ timeline["duration"],
        timeline["queued_cores"] @ timeline["duration"],
    ) == (500, 100)


def test_a_policy_can_count_the_nodes_in_each_state():
    class Counting:
        def setup(self, cluster):
            cluster.switch_off(cluster.nodes[2])
            cluster.call_at(30, lambda cluster: seen.update(cluster.nodes_by_power()))

    seen = {}
    replay([job(0, 99, 1)], {"count": 3}, power={"policy": Counting})
    assert seen == {"on": 2, "shutting_down": 0, "off": 1, "booting": 0, "down": 0}


def test_a_policy_sees_since_when_each_node_is_idle():
    class Watching:
        def setup(self, cluster):
            cluster.call_at(70, lambda cluster: seen.extend(node.idle_since for node in cluster.nodes))

    seen = []
    replay([job(0, 99, 4), job(0, 50, 4)], {"count": 3}, power={"policy": Watching})
    assert seen == [None, 50, 0]
