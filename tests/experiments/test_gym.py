"""The Gymnasium environment steps the same engine as a run."""

import pandas as pd
import pytest

from batchcast.experiments import run

gymnasium = pytest.importorskip("gymnasium")
check_env = pytest.importorskip("gymnasium.utils.env_checker").check_env

ID = "batchcast.experiments.gym:batchcast/Power-v0"
DAYS = {"workload": {"days": 2}}


def episode(env, action, seed=0):
    env.reset(seed=seed)
    steps, over = [], False
    while not over:
        observation, reward, _, over, info = env.step(action)
        assert observation in env.observation_space
        steps.append(info | {"reward": reward})
    return pd.DataFrame(steps)


@pytest.mark.filterwarnings("error")
def test_check_env_passes():
    with gymnasium.make(ID, scenario=DAYS) as env:
        check_env(env.unwrapped)


def test_rewards_worked_out_on_paper():
    node = {"cores": 1, "idle_watts": 100, "peak_watts": 200, "off_watts": 0, "shutdown_time": 0}
    scenario = {"cluster": {"nodes": [node | {"boot_watts": 600}]}, "measure": {"to": "2h"}}
    jobs = pd.DataFrame({"submit": [0, 4_000], "runtime": [1_800, 900], "cores": 1})
    with gymnasium.make(ID, scenario=scenario, trace=jobs, step="1h", wait_kwh=12) as env:
        assert episode(env, [1])["reward"].tolist() == pytest.approx([-0.05, -0.075])
        # Five minutes of booting cost 0.05 kWh, and the wait counts as 1 kWh.
        assert episode(env, [0])["reward"].tolist() == pytest.approx([0, -1.05])


def test_keeping_every_node_on_gives_the_result_of_always_on():
    with gymnasium.make(ID, scenario=DAYS, step="1h") as env:
        steps = episode(env, env.action_space.nvec - 1, seed=3)
        result, expected = env.unwrapped.result(), run(DAYS, settings={"seed": 3})
    pd.testing.assert_frame_equal(result.jobs, expected.jobs)
    assert steps["energy_kwh"].sum() == pytest.approx(expected.metrics["energy_kwh"])


def test_a_log_is_replayed_within_its_window_whatever_power_policy_it_names(tmp_path):
    log = tmp_path / "jobs.csv"
    log.write_text("submit,runtime,cores\n" + "".join(f"{hour * 3600},600,4\n" for hour in range(30)))
    settings = {
        "power.policy": "timeout",
        "power.idle_time": 60,
        "measure.from": "90min",
        "measure.to": "12h",
    }
    with gymnasium.make(ID, trace=log, settings=settings) as env:
        log.unlink()
        steps = episode(env, env.action_space.nvec * 0)
        metrics = env.unwrapped.result().metrics
    assert len(steps) == 10.5 * 12
    assert steps["energy_kwh"].sum() == pytest.approx(metrics["energy_kwh"])
    assert steps["boot_wait_s"].sum() == 11 * 300
