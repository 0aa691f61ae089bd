"""What training a scheduler needs: backfilling, rewards that add up to a metric, and random windows."""

import numpy as np
import pandas as pd
import pytest
from replays import random_cluster, random_jobs

from batchcast.experiments import run
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read
from batchcast.workloads.records import from_frame
from batchcast.workloads.units import DAY, HOUR

gymnasium = pytest.importorskip("gymnasium")
check_env = pytest.importorskip("gymnasium.utils.env_checker").check_env

METRICS = ["wait_mean_s", "bounded_slowdown_mean"]
FOUR_CORES = {"cluster": {"nodes": [{"cores": 4}]}}
FAILURES = {"events.failures": {"mtbf": "6h", "repair_time": "20min"}}
CHECKPOINTS = {"checkpoints": {"interval": 100, "write_time": 5, "restart_time": 10}}
SPLIT = {"workload.route": [{"max_time_limit": 300}], "cluster.speed": 1.5}


def make(scenario=None, **arguments):
    name = "batchcast.experiments.gym:batchcast/Scheduling-v0"
    return gymnasium.make(name, scenario=scenario, **arguments).unwrapped


def play(env, seed=0, options=None, at_random=False):
    """Each step of an episode in which the agent chooses slot 0, or else any action."""
    observation, info = env.reset(seed=seed, options=options)
    env.action_space.seed(seed)
    steps = [info | {"observation": observation, "reward": 0.0}]
    over = False
    while not over:
        observation, reward, over, _, info = env.step(env.action_space.sample() if at_random else 0)
        steps.append(info | {"observation": observation, "reward": reward})
    return pd.DataFrame(steps)


def random_site(seed):
    rng = np.random.default_rng(seed)
    return {"cluster": {"nodes": random_cluster(rng)}}, pd.DataFrame(random_jobs(rng, gap=30))


def steady_log(days=10):
    """A job every two hours, which nearly fill four cores."""
    rng = np.random.default_rng(0)
    count = days * 12
    runtime = rng.integers(600, 5 * HOUR, count)
    columns = {"runtime": runtime, "time_limit": 2 * runtime, "cores": rng.integers(1, 5, count)}
    return pd.DataFrame({"submit": np.arange(count) * 2 * HOUR, **columns})


def test_backfilling_worked_out_on_paper():
    """The wide job is reserved for. Of the two behind it, which have no slot, only the short one starts."""
    limits = [100, 100, 500, 50]
    jobs = pd.DataFrame({"submit": 0, "runtime": limits, "time_limit": limits, "cores": [3, 4, 1, 1]})
    with make(FOUR_CORES, trace=jobs, slots=1, backfill=True) as env:
        steps = play(env)
        assert steps["action_mask"][1].tolist() == [1, 1]
        assert steps["observation"][1][0] == 0  # it can be chosen, but doesn't fit
        assert env.result().jobs["start"].tolist() == [0, 100, 200, 0]


def test_the_reservation_goes_to_the_job_that_is_chosen():
    limits = [100, 100, 100, 500]
    jobs = pd.DataFrame({"submit": 0, "runtime": limits, "time_limit": limits, "cores": [3, 4, 2, 1]})
    with make(FOUR_CORES, trace=jobs, backfill=True) as env:
        env.reset()
        env.step(0)
        env.step(1)  # two cores, which leave room for the long job
        assert env.result().jobs["start"].tolist() == [0, 500, 100, 0]


@pytest.mark.parametrize(
    "settings", [{}, FAILURES, SPLIT, {"power.policy": "timeout", "runtime.predictor": "last-two"}]
)
@pytest.mark.parametrize("seed", range(4))
def test_the_first_slot_gives_easys_schedule_however_deep_the_queue(seed, settings):
    scenario, jobs = random_site(seed)
    with make(scenario, trace=jobs, settings=settings, slots=2, backfill=True) as env:
        steps = play(env, seed)
        result = env.result()
    assert max(observation[-5] for observation in steps["observation"]) > 0.8  # over 8 jobs wait
    expected = run(scenario, trace=jobs, settings=settings | {"seed": seed})
    pd.testing.assert_frame_equal(result.attempts, expected.attempts)


@pytest.mark.parametrize("name", ["kth", "gaia"])
def test_the_first_slot_gives_the_reference_schedule(data, name):
    workload = read(data / "schedules" / f"{name}.swf.gz")
    cores = sum(group.count * group.cores for group in workload.machine)
    with make({"cluster": {"nodes": [{"cores": cores}]}}, trace=workload, slots=4, backfill=True) as env:
        play(env)
        jobs = env.result().jobs
    reference = pd.read_csv(data / "schedules" / f"{name}.easy.csv.gz", dtype={"job_id": str})
    starts = jobs["job_id"].map(reference.set_index("job_id")["start"])
    assert (jobs["start"] == starts - starts.min()).all()


class Submitter:
    def setup(self, cluster):
        cluster.process(self.submit(cluster))

    def submit(self, cluster):
        for _ in range(8):
            yield cluster.env.timeout(400)
            cluster.submit(cores=1, runtime=300)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scheduler.delay": 30, "power.policy": "timeout", "power.idle_time": 10},
        {"scheduler.enforce_limits": True, "scheduler.max_jobs_per_user": 2},
        FAILURES | CHECKPOINTS | {"scheduler.requeue_delay": 60},
        SPLIT | CHECKPOINTS,
        {"submissions.policy": "think-time"},
        {"power.policy": Submitter},
    ],
)
def test_rewards_add_up_to_the_metric_as_they_go(metric, settings):
    scenario, jobs = random_site(1)
    # The last job ends long after the others, so the last step has nothing to make up for.
    jobs.loc[len(jobs)] = {"submit": 20 * DAY, "eligible": 20 * DAY, "runtime": 60, "cores": 1}
    settings = settings | {"measure.from": 500, "measure.to": 2_000}
    if "submissions.policy" in settings:
        settings["submissions.max_think_time"] = "1h"
    with make(scenario, trace=jobs, settings=settings, slots=4, backfill=True, reward=metric) as env:
        rewards = play(env, at_random=True)["reward"]
        metrics = env.result().metrics
    assert metrics["jobs_rejected"]
    assert metrics["jobs_outside_window"]
    assert metrics[metric] > 1
    assert rewards.sum() == pytest.approx(-metrics[metric])
    assert rewards.iloc[-1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "expected"), [("wait_mean_s", [0, -50, 0]), ("bounded_slowdown_mean", [0, -0.5, -1.5])]
)
def test_rewards_worked_out_on_paper(metric, expected):
    jobs = pd.DataFrame({"submit": 0, "runtime": [100, 50], "cores": 4})
    with make(FOUR_CORES, trace=jobs, reward=metric) as env:
        assert play(env)["reward"].tolist() == expected


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("lag", [None, 5])
def test_rewards_add_up_with_dependencies(metric, lag):
    """With a lag, a wait counts from the predecessor's end, and without one from the submission."""
    jobs = steady_log(2)
    jobs["depends_on"] = [None, None, *map(str, range(1, len(jobs) - 2)), None]
    jobs.loc[len(jobs) - 1, "submit"] = 20 * DAY
    jobs["eligible_lag"] = lag
    with make(FOUR_CORES, trace=jobs, settings={"measure.to": "2d"}, reward=metric) as env:
        rewards = play(env, at_random=True)["reward"]
        assert rewards.sum() == pytest.approx(-env.result().metrics[metric])
    assert rewards.iloc[-1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("reward", ["queue_hours", *METRICS])
@pytest.mark.parametrize("window", [None, "4d"])
def test_nothing_tells_of_a_run_time_before_the_job_ends(reward, window):
    """Every job that has not ended by some time runs longer in a second log. Until then, all is the same."""
    jobs = steady_log().assign(submit=lambda jobs: jobs["submit"] * 0.7)
    arguments = {"settings": {"measure.to": "6d"}, "backfill": True, "reward": reward, "window": window}
    with make(FOUR_CORES, trace=jobs, **arguments) as env:
        steps = play(env, at_random=True)
        ends = env.result().jobs.set_index("job_id")["end"]
    half = len(steps) // 2
    ended = from_frame(jobs).jobs["job_id"].map(ends) <= steps["time"][half]
    longer = jobs.assign(runtime=jobs["runtime"].where(ended, jobs["runtime"] + HOUR))
    with make(FOUR_CORES, trace=longer, **arguments) as env:
        others = play(env, at_random=True)
    assert steps["reward"][:half].any()
    pd.testing.assert_frame_equal(steps[: half + 1], others[: half + 1], check_exact=True)
    assert steps["reward"].sum() != others["reward"].sum()


def test_a_seed_decides_the_windows_and_the_log_is_read_once(tmp_path):
    log = tmp_path / "jobs.csv"
    steady_log().to_csv(log, index=False)

    def windows(env, seed):
        found = []
        for each in (seed, None, None):
            env.reset(seed=each)
            found.append(tuple(env.result().summary["window"]))
        return found

    with make(FOUR_CORES, trace=log, window="1d", warm_up="1d") as env:
        log.unlink()
        first = windows(env, 1)
        assert windows(env, 1) == first
        assert len({*first, *windows(env, 2)}) == 6
    assert {end - start for start, end in first} == {DAY}


def test_training_and_test_periods_stay_apart():
    def jobs_of(settings):
        with make(FOUR_CORES, trace=steady_log(), settings=settings, window="3d", warm_up="1d") as env:
            for seed in range(5):
                env.reset(seed=seed)
                result = env.result()
                assert result.summary["workload"]["dropped"] == {
                    "outside the episode's window and warm-up": 120 - len(result.jobs)
                }
                yield result.jobs["submit"], result.summary["window"][0]

    assert all(submit.max() < 5 * DAY for submit, _ in jobs_of({"measure.to": "5d"}))
    for submit, start in jobs_of({"measure.from": "5d"}):
        assert start >= 5 * DAY
        assert start - DAY <= submit.min() < start


def test_a_window_begins_as_easy_left_it_with_events_on_their_dates():
    jobs = steady_log()
    events = {"maintenance": [{"from": "100h", "to": "110h"}, {"from": "9d", "to": "220h"}]}
    scenario = FOUR_CORES | {"events": events, "workload": {"jitter": "10min"}}
    with make(scenario, trace=jobs, window="2d", backfill=True) as env:
        steps = play(env, options={"start": "4d"})
        result = env.result()
    assert steps["time"][0] >= 4 * DAY
    assert result.summary["window"] == [4 * DAY, 6 * DAY]
    assert not result.jobs["start"].between(100 * HOUR, 110 * HOUR, "left").any()
    whole = run(scenario, trace=jobs).jobs
    before_end = whole[whole["start"] < 6 * DAY]
    pd.testing.assert_series_equal(result.jobs["start"][before_end.index], before_end["start"])


def test_a_predecessor_in_the_warm_up_holds_its_successor_and_an_earlier_one_has_ended():
    jobs = pd.DataFrame(
        {
            "submit": [0, 900, 1_000, 1_000, 2_000],
            "runtime": [5_000, 500, 10, 10, 10],
            "cores": 1,
            "depends_on": [None, None, "1", "2", None],
        }
    )
    with make(FOUR_CORES, trace=jobs, window=500, warm_up=200) as env:
        play(env, options={"start": 1_000})
        assert env.result().jobs["start"].tolist() == [900, 1_000, 1_400]


def test_a_window_without_jobs_is_never_drawn():
    jobs = pd.DataFrame({"submit": [0, 10 * DAY, 20 * DAY], "runtime": 60, "cores": 1})
    with make(FOUR_CORES, trace=jobs, window="1d") as env:
        for seed in range(3):
            env.reset(seed=seed)
            assert env.result().metrics["jobs"] == 1


def test_regression_figures():
    """A regression scenario can't hold an agent, so these stand in for one."""
    arguments = {"window": "12h", "warm_up": "1d", "backfill": True, "reward": "bounded_slowdown_mean"}
    with make({"workload": {"days": 4}}, **arguments) as env:
        steps = play(env, seed=1)
        result = env.result()
    assert (result.summary["window"], result.metrics["jobs"], len(steps)) == ([142_573, 185_773], 222, 422)
    assert steps["reward"].sum() == pytest.approx(-12.406506)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reward", METRICS)
def test_check_env_passes_with_every_option(reward):
    with make(FOUR_CORES, trace=steady_log(), window="2d", warm_up="1d", backfill=True, reward=reward) as env:
        check_env(env)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"reward": "wait"}, None, "reward: .*'wait_mean_s'"),
        ({"backfill": "easy"}, None, "backfill: .*boolean"),
        ({"window": 0}, None, "window: must be at least 1 s"),
        ({"window": "soon"}, None, "window: .*soon"),
        ({"window": float("nan")}, None, "window: "),
        ({"window": float("inf")}, None, "window: "),
        ({"window": "30d"}, None, "window: 30 ?d.* is longer than"),
        ({"window": "1d", "warm_up": -1}, None, "warm_up: "),
        ({"warm_up": "1d"}, None, "warm_up: needs a window"),
        ({"window": 1, "settings": {"measure.from": 10, "measure.to": 90}}, None, "window: no job"),
        ({}, {"start": "1d"}, "start: needs a window"),
        ({"window": "1d"}, {"begin": "1d"}, "options: the only one"),
        ({"window": "1d"}, {"start": "noon"}, "start: 'noon' is neither"),
        ({"window": "1d"}, {"start": "2024-03-01"}, "start: .* has no dates"),
        ({"window": "2d"}, {"start": "9d"}, "start: '9d' puts the window outside"),
        ({"window": 60}, {"start": 10}, "start: no job was submitted"),
    ],
)
def test_a_bad_value_is_named(arguments, options, message):
    with pytest.raises(InputError, match=message):
        make(FOUR_CORES, trace=steady_log(), **arguments).reset(options=options)


def test_a_speed_for_jobs_that_a_window_lacks_is_no_mistake():
    jobs = pd.DataFrame(
        {"submit": np.arange(10) * DAY, "runtime": 100, "cores": 1, "name": ["md"] + ["x"] * 9}
    )

    def episode(name):
        settings = {"cluster.speeds": [{"match": {"name": name}, "speed": 2}]}
        env = make(FOUR_CORES, trace=jobs, settings=settings, window="2d", warm_up=0)
        return play(env, options={"start": 5 * DAY})

    assert len(episode("md")) > 1
    with pytest.raises(InputError, match="no job matches on name"):
        episode("mdd")
