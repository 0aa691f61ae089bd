"""Measured jobs draw what was measured, on nodes of 4 cores that draw 100 W idle and 300 W busy."""

import numpy as np
import pytest
from replays import NODE, job, random_cluster, random_jobs, replay, starts

WATT_S = 1 / 3.6e6


def capped(jobs, kw, count=3, predictor="node-watts", **sections):
    cluster = {"nodes": [NODE | {"count": count}], "power_cap_kw": kw}
    return replay(jobs, [], cluster=cluster, job_power={"predictor": predictor}, **sections)


def test_a_measured_job_draws_that_and_another_what_the_model_says():
    jobs = [job(0, 100, 8, power_w=900), job(0, 50, 4), job(0, 100, 4, power_w=40)]
    result = replay(jobs, {"count": 5}, measure={"to": 200})
    assert result.jobs["energy_kwh"].tolist() == pytest.approx(np.array([90_000, 15_000, 4_000]) * WATT_S)
    assert result.metrics["peak_kw"] == pytest.approx(0.9 + 0.3 + 0.04 + 0.1)
    assert result.metrics["energy_busy_kwh"] == pytest.approx(109_000 * WATT_S)
    assert result.metrics["energy_jobs_kwh"] == pytest.approx(109_000 * WATT_S)
    assert result.metrics["energy_metered_kwh"] == pytest.approx(94_000 * WATT_S)
    assert result.metrics["energy_idle_kwh"] == pytest.approx(100 * (5 * 200 - 350) * WATT_S)


def test_a_job_on_a_shared_node_has_its_cores_part_of_the_idle_draw():
    result = replay([job(0, 100, 1), job(0, 100, 2)], {}, measure={"to": 100})
    assert result.jobs["energy_kwh"].tolist() == pytest.approx(np.array([7_500, 15_000]) * WATT_S)
    assert result.metrics["peak_kw"] == pytest.approx(0.075 + 0.15 + 0.025)


def test_a_meter_of_a_whole_node_covers_its_free_cores_too():
    jobs = [job(0, 200, 1), job(0, 100, 2, power_w=200, metered_nodes=1)]
    result = replay(jobs, {}, measure={"to": 300})
    assert result.metrics["peak_kw"] == pytest.approx(0.1 + 0.05 + 0.1)
    assert result.metrics["energy_kwh"] == pytest.approx((250 + 150 + 100) * 100 * WATT_S)


def test_a_jobs_own_reading_leaves_the_free_cores_their_idle_draw():
    assert replay([job(0, 100, 2, power_w=200)], {}).metrics["peak_kw"] == pytest.approx(0.2 + 0.05)


@pytest.mark.parametrize("exclusive", [True, False])
def test_packing_jobs_that_each_had_a_node_adds_no_energy(exclusive):
    """Each node drew 160 W, so a job adds 60 W to an idle one, whichever it is on."""
    jobs = [job(0, 100, 1, power_w=160, metered_nodes=1)] * 4
    result = replay(jobs, {"count": 4, "exclusive": exclusive}, measure={"to": 100})
    assert result.metrics["energy_kwh"] == pytest.approx(4 * 160 * 100 * WATT_S)


def test_jobs_that_shared_a_node_in_the_log_each_add_to_a_whole_idle_one():
    jobs = [job(0, 100, 1, power_w=85, metered_nodes=0.25)] * 4
    assert replay(jobs, {"count": 4, "exclusive": True}).metrics["peak_kw"] == pytest.approx(4 * 0.16)


@pytest.mark.parametrize(("cores", "watts"), [(4, 80), (1, 4 * 20)])
def test_a_reading_below_the_idle_draw_is_all_idle_draw(cores, watts):
    jobs = [job(0, 100, cores, power_w=80, metered_nodes=1)] * (4 // cores)
    assert replay(jobs, {}, measure={"to": 100}).metrics["peak_kw"] == pytest.approx(watts / 1_000)


def test_nodes_that_idle_on_less_than_the_logs_lower_a_metered_jobs_draw():
    jobs = [job(0, 100, 4, power_w=400, metered_nodes=1)]
    assert replay(jobs, {"metered_idle_watts": 150}).metrics["peak_kw"] == pytest.approx(0.35)


def test_a_cap_reads_packed_jobs_as_the_nodes_do():
    jobs = [job(time, 100, 1, power_w=160, metered_nodes=1) for time in range(4)]
    assert starts(capped(jobs, 0.35, count=1)) == [0, 1, 2, 3]


def test_a_group_can_draw_by_its_watts_whatever_was_measured():
    result = replay([job(0, 100, 8, power_w=1_000)], [{"name": "old"}, {"name": "new", "use_meters": False}])
    assert result.metrics["peak_kw"] == pytest.approx(0.5 + 0.3)


def test_a_job_draws_nothing_of_its_own_while_its_nodes_boot():
    jobs = [job(0, 10, 4), job(1_000, 100, 4, power_w=700)]
    power = {"policy": "timeout", "idle_time": 60}
    result = replay(jobs, {}, power=power, measure={"to": 2_000})
    assert starts(result) == [0, 1_060]
    assert result.metrics["energy_busy_kwh"] == pytest.approx(73_000 * WATT_S)


@pytest.mark.parametrize("seed", range(4))
def test_the_jobs_energies_add_up_to_that_of_the_nodes_that_they_hold_whole(seed):
    rng = np.random.default_rng(seed)
    gpus = {"exclusive": True, "gpu_idle_watts": 20, "gpu_busy_watts": 150}
    jobs = [each | {"power_w": rng.choice([np.nan, 50, 2_000])} for each in random_jobs(rng)]
    groups = [group | gpus for group in random_cluster(rng)]
    sections = {"power": {"policy": "timeout"}, "events": {"failures": {"mtbf": "1d"}}}
    result = replay(jobs, groups, measure={"to": "30d"}, **sections)
    assert result.jobs["energy_kwh"].sum() == pytest.approx(result.metrics["energy_busy_kwh"])
    assert result.attempts["energy_kwh"].sum() == pytest.approx(result.metrics["energy_busy_kwh"])


def test_gpu_utilisation_is_unknown_unless_the_log_counts_gpus():
    nodes, window = {"gpus": 4}, {"to": 200}
    assert replay([job(0, 100, 1, gpus=2)], nodes, measure=window).metrics["gpu_utilisation"] == 0.25
    assert replay([job(0, 100, 1)], nodes, measure=window).metrics["gpu_utilisation"] is None
    assert replay([job(0, 100, 1)], {}, measure=window).metrics["gpu_utilisation"] is None


def test_gpus_that_follow_the_cores_are_as_busy_as_those():
    nodes = [{"name": "gpu", "gpus": 3, "gpus_follow_cores": True}, {"name": "cpu", "count": 2}]
    result = replay([job(0, 100, 4), job(0, 200, 8)], nodes, measure={"to": 200})
    assert result.metrics["gpu_utilisation"] == 0.5


def test_a_cap_does_not_know_a_jobs_draw_and_says_how_long_it_was_passed():
    jobs = [job(0, 100, 4, power_w=450), job(0, 50, 4, power_w=450)]
    result = capped(jobs, 0.8, measure={"to": 200})
    assert starts(result) == [0, 0]
    assert (result.metrics["over_cap_share"], result.metrics["over_cap_kw"]) == pytest.approx((0.25, 0.2))


def test_a_cap_reads_the_meters_of_the_jobs_that_run():
    jobs = [job(0, 100, 4, power_w=550), job(1, 50, 4, power_w=450)]
    assert starts(capped(jobs, 0.8)) == [0, 100]
    jobs = [job(0, 100, 8, power_w=250), job(0, 50, 4, power_w=450), job(7, 500, 4)]
    assert starts(capped(jobs, 0.8)) == [0, 7, 57]


def test_power_that_a_meter_shows_to_be_left_over_is_used_at_its_next_reading():
    assert starts(capped([job(0, 10_000, 4, power_w=150)] * 3, 0.65)) == [0, 30, 60]


def test_a_cap_that_knows_each_draw_is_never_passed():
    jobs = [job(0, 100, 4, power_w=450), job(0, 50, 4, power_w=450), job(0, 40, 4, power_w=120)]
    result = capped(jobs, 0.8, predictor="oracle", measure={"to": 200})
    assert (starts(result), result.metrics["over_cap_share"]) == ([0, 100, 0], 0)


def test_a_cap_learns_from_the_jobs_that_have_ended():
    hungry = {"power_w": 450, "user": "ann"}
    jobs = [job(time, 100, 4, **hungry) for time in (0, 0, 500, 500)]
    result = capped(jobs, 0.8, predictor="recent-power", measure={"to": 1_000})
    assert starts(result) == [0, 0, 500, 600]
    assert (result.metrics["over_cap_share"], result.metrics["power_predictions"]) == (0.1, 2)


def test_no_job_is_lost_to_a_prediction():
    result = capped([job(0, 100, 4, power_w=5_000), job(0, 100, 4, power_w=5_000)], 0.8, predictor="oracle")
    assert starts(result) == [0, 100]


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
@pytest.mark.parametrize("seed", range(3))
def test_with_true_draws_a_cap_holds_under_every_scheduler(policy, seed):
    rng = np.random.default_rng(seed)
    jobs = [job(20 * number, int(rng.integers(20, 400)), int(rng.integers(1, 9))) for number in range(120)]
    jobs = [each | {"power_w": each["cores"] * rng.uniform(15, 120)} for each in jobs]
    result = capped(jobs, 1.6, 6, "oracle", scheduler={"policy": policy}, measure={"to": "1d"})
    assert set(result.jobs["outcome"]) == {"finished"}
    assert 1.5 < result.metrics["peak_kw"] <= 1.6 + 1e-6
    assert result.metrics["over_cap_share"] == 0


@pytest.mark.parametrize("runtime", [600, 5_000])
def test_a_shorter_job_that_is_predicted_to_draw_little_passes_a_like_one_without_a_prediction(runtime):
    jobs = [job(0, 1_000, 2), job(10, 100, 4, power_w=800), job(20, runtime, 1), job(20, 100, 1, power_w=110)]
    cluster = {"nodes": [NODE | {"count": 8, "cores": 1}], "power_cap_kw": 1.3}
    assert starts(replay(jobs, [], cluster=cluster, job_power={"predictor": "oracle"}))[-1] == 20


def test_a_predictor_without_a_cap_is_said_to_have_no_effect():
    result = replay([job(0, 10, 1)], {}, job_power={"predictor": "recent-power"})
    assert "job_power.predictor has no effect without cluster.power_cap_kw." in result.summary["notes"]
