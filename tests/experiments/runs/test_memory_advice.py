import numpy as np
import pandas as pd
import pytest
from replays import job, replay

from batchcast.experiments import advise as advise_site
from batchcast.experiments import run
from batchcast.experiments.runs import memory_advice as module
from batchcast.experiments.runs.memory_advice import _memory_advice


def advise(jobs, **memory):
    result = replay(jobs, {"count": 8, "memory": 100_000}, memory=memory)
    return _memory_advice(result.jobs, result.attempts)


def test_advice_worked_out_by_hand():
    jobs = [
        job(0, 3_600, 1, None, 10_240, peak, name=f"run{peak}", user="ann") for peak in [1_024] * 18 + [2_048]
    ]
    jobs += [job(0, 3_600, 1, None, 10_240, 10_240, name="run1", user="ann")]  # one in 20 may be left out
    jobs += [job(0, 3_600, 1, None, 2_048, 1_024), job(0, 3_600, 1, None, 2_048, None, user="bob")]
    ann, nobody = advise(jobs).to_dict("records")
    assert ann == {
        "user": "ann",
        "application": "run#",
        "cores": 1,
        "nodes": None,
        "jobs": 20,
        "requested_gib_h": 200,
        "unused_gib_h": 170,
        "median_request_mib": 10_240,
        "largest_peak_mib": 10_240,
        "suggested_request_mib": 2_816,  # 2 GiB x (1.2 + 3 / 19), rounded up
        "freed_gib_h": 19 * 7.25,
        "jobs_over_suggestion": 1,
        "oom_kills": 0,
        "lost_core_h": 0,
        "suggested_option": "--mem=2816M",
        "user_unused_gib_h": 170,
    }
    assert nobody["unused_gib_h"] == 1 and np.isnan(nobody["suggested_request_mib"])


def test_advice_names_who_was_killed():
    jobs = [
        job(index * 9_000, 3_600, 2, None, 8_192, peak, user="ann") for index, peak in enumerate([512, 4_096])
    ]
    jobs.append(job(20_000, 60, 1, None, 100, 10, user="bob"))
    advice = advise(jobs, policy="predicted", predictor="recent-max", rule="paper").set_index("user")
    assert advice[["oom_kills", "lost_core_h"]].T.to_dict("list") == {"ann": [1, 1], "bob": [0, 0]}


def test_there_is_no_advice_without_peaks():
    assert advise([job(0, 60, 1, None, 100)]) is None


def test_users_come_in_the_order_of_their_totals_and_widths_are_not_mixed(monkeypatch):
    jobs = [job(0, 3_600, 1, None, 9_000, 1_000, name="big", user="bob")]
    for name in "abcd":
        jobs += [job(0, 3_600, 1, None, 4_000, 1_000, name=name, user="ann")] * 5
    jobs += [job(0, 3_600, 4, None, 16_384, 3_400, name="a", user="ann")] * 5
    advice = advise(jobs)
    assert advice["user"].tolist() == ["ann"] * 5 + ["bob"]
    by_width = advice[advice["application"] == "a"].set_index("cores")["suggested_option"]
    assert by_width.to_dict() == {4: "--mem=6G", 1: "--mem=1408M"}

    monkeypatch.setattr(module, "_BATCH", 2)
    pd.testing.assert_frame_equal(advise(jobs), advice)


def suggestion(*frames):
    """The option for jobs that differ from these usual ones."""
    usual = {"submit": 0, "runtime": 3_600, "cores": 2, "nodes": 1, "user": "ann", "state": "completed"}
    usual |= {"memory_requested_mib": 40_960, "memory_peak_mib": 4_096}
    jobs = pd.DataFrame([usual | changes for count, changes in frames for _ in range(count)])
    return run(trace=jobs).memory_advice["suggested_option"].fillna("none").item()


@pytest.mark.parametrize(
    ("frames", "option"),
    [
        ([(6, {})], "--mem=7G"),
        ([(6, {"nodes": 2, "memory_needed_mib": 6_144})], "--mem=5632M"),
        ([(6, {"nodes": 2})], "--mem=7G"),  # all of it may have been on one node
        ([(4, {}), (9, {"state": "failed"})], "none"),
        ([(9, {"memory_requested_mib": None})], "none"),
        ([(9, {"state": "running"})], "none"),
        ([(9, {"state": None, "runtime": 9})], "none"),
        ([(6, {}), (300, {"state": "failed", "memory_peak_mib": 10})], "--mem=7G"),
        ([(6, {}), (1, {"state": "cancelled", "memory_peak_mib": 4_608})], "--mem=8G"),
        ([(6, {}), (1, {"state": "cancelled", "memory_peak_mib": 8_192})], "none"),
        ([(9, {}), (1, {"state": "out_of_memory", "runtime": 9})], "none"),
    ],
)
def test_a_suggestion_rests_on_the_busiest_node_of_runs_that_completed(frames, option):
    assert suggestion(*frames) == option


def wide_jobs(**columns):
    usual = {"submit": np.arange(6) * 9_000, "runtime": 3_600, "cores": 8, "nodes": 4, "user": "ann"}
    return pd.DataFrame(usual | {"memory_requested_mib": 65_536, "memory_peak_mib": 4_096} | columns)


def test_a_job_of_unknown_nodes_is_advised_as_if_one_held_it_all():
    result = run({"cluster": {"nodes": [{"count": 4, "cores": 2}]}}, trace=wide_jobs(nodes=None))
    assert result.memory_advice["suggested_option"].item() == "--mem-per-cpu=3584M"


def test_a_replay_kills_a_job_by_its_busiest_node():
    class TheSum:
        def reserve(self, job, cluster):
            return 5_000

    uneven = wide_jobs(memory_needed_mib=12_288)
    assert run(trace=uneven, settings={"memory.policy": TheSum()}).metrics["oom_kills"] == 6
    unknown = run(trace=wide_jobs(), settings={"memory.policy": TheSum()})
    assert unknown.metrics["oom_kills"] == 0
    assert any("more trimmed jobs would be killed" in line for line in unknown.summary["assumptions"])
    oracle = run(trace=uneven, settings={"memory.policy": "predicted", "memory.predictor": "oracle"})
    assert oracle.attempts["memory_reserved_mib"].tolist() == [12_288] * 6


def test_a_suggestion_covers_the_same_cores_on_other_nodes():
    jobs = pd.concat([wide_jobs(memory_needed_mib=4_096), wide_jobs(nodes=1, memory_peak_mib=8_192)])
    jobs["memory_requested_mib"] = 262_144
    assert run(trace=jobs).memory_advice["suggested_option"].tolist() == ["--mem=14G"] * 2


def test_a_run_and_advise_suggest_the_same(tmp_path):
    sizes = {
        "memory_requested_mib": np.repeat([40_960, 20_480], 6),
        "memory_peak_mib": np.repeat([4_096, 1_024], 6),
    }
    jobs = pd.DataFrame({"submit": np.arange(12), "runtime": 3_600, "cores": 1, "user": "ann"} | sizes)
    assert run(trace=jobs).memory_advice["suggested_option"].tolist() == ["--mem=7G", "--mem=1792M"]
    message = (advise_site(trace=jobs, out=tmp_path / "out").folder / "messages" / "ann.txt").read_text()
    assert "--mem=40G, please try --mem=7G" in message and "--mem=20G, please try --mem=1792M" in message
