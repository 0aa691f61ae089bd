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


SCHEDULING = "batchcast.experiments.gym:batchcast/Scheduling-v0"


@pytest.mark.parametrize(
    ("name", "action"),
    [(ID, each) for each in ([10**6, 0], [-1, 0], [0.5, 0], [1], 3, "on", None)]
    + [(SCHEDULING, each) for each in (33, -1, 0.5, [0], 10**30, None)],
)
def test_an_action_outside_the_space_is_refused(name, action):
    with gymnasium.make(name, scenario=DAYS) as env:
        env.reset(seed=0)
        with pytest.raises(gymnasium.error.InvalidAction, match="outside the action space"):
            env.unwrapped.step(action)


@pytest.mark.filterwarnings("error")
def test_check_env_passes_for_scheduling():
    with gymnasium.make(SCHEDULING, scenario=DAYS) as env:
        check_env(env.unwrapped)


def test_scheduling_worked_out_on_paper():
    jobs = pd.DataFrame({"submit": 0, "runtime": [3_600, 7_200, 1_800], "cores": [2, 1, 1]})
    with gymnasium.make(
        SCHEDULING, scenario={"cluster": {"nodes": [{"cores": 2}]}}, trace=jobs, slots=3
    ) as env:
        steps = [(0, False, env.reset()[1])] + [env.step(action)[1:] for action in (2, 3, 0, 0)]
        assert [step[-1]["action_mask"].tolist() for step in steps] == [
            [1, 1, 1, 0],
            [0, 1, 0, 1],
            [1, 1, 0, 0],
            [1, 0, 0, 0],
            [0, 0, 0, 1],
        ]
        assert [step[0] for step in steps] == [0, 0, -1, -1, 0]
        assert [step[1] for step in steps] == [False] * 4 + [True]
        assert env.unwrapped.result().jobs["start"].tolist() == [1_800, 5_400, 0]


def test_an_agent_is_offered_a_job_only_once_its_predecessor_has_ended():
    jobs = pd.DataFrame({"submit": 0, "runtime": [600, 60], "cores": 1, "depends_on": [None, "1"]})
    with gymnasium.make(
        SCHEDULING, scenario={"cluster": {"nodes": [{"cores": 2}]}}, trace=jobs, slots=2
    ) as env:
        assert env.reset()[1]["action_mask"].tolist() == [1, 0, 0]
        assert [env.step(0)[2] for _ in range(2)] == [False, True]
        assert env.unwrapped.result().jobs["start"].tolist() == [0, 600]


def test_any_agent_ends_its_episode_and_is_rewarded_by_the_waits():
    scenario = {"workload": {"days": 1, "jobs": 300}, "cluster": {"nodes": [{"count": 40}]}}
    with gymnasium.make(SCHEDULING, scenario=scenario, slots=4) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        total, over = 0, False
        while not over:
            observation, reward, over, _, _ = env.step(env.action_space.sample())
            assert observation in env.observation_space
            total += reward
        assert total == pytest.approx(-env.unwrapped.result().jobs["wait"].sum() / 3_600)


@pytest.mark.parametrize(
    "holding",
    [
        {"scheduler": {"max_jobs_per_user": 1}},
        {"users": {"ann": {"max_cores": 1}}},
        {"events": {"pauses": [{"from": 0, "to": "5h", "users": ["bob"]}]}},
    ],
)
def test_jobs_that_are_held_take_no_slot(holding):
    jobs = pd.DataFrame(
        {"submit": [0] * 10 + [1], "user": ["ann"] * 10 + ["bob"], "runtime": 3_600, "cores": 1}
    )
    scenario = {"cluster": {"nodes": [{"cores": 16}]}, "measure": {"to": "1d"}} | holding
    with gymnasium.make(SCHEDULING, scenario=scenario, trace=jobs, slots=3) as env:
        _, info = env.reset()
        over = False
        while not over:
            _, _, over, _, info = env.step(info["action_mask"].argmax())
        starts = env.unwrapped.result().jobs["start"].tolist()
    assert starts[-1] == 1
    assert starts == run(scenario, trace=jobs).jobs["start"].tolist()
