"""Time spent running is never waiting, and what killed attempts cost is still shown and judged."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from replays import job, replay

from batchcast.experiments import Result, export, run, sweep
from batchcast.experiments.comparing.noise import Profile
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words.answer import sentences
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.runs.export import _batsim_jobs, _simulated_log

HOUR = 3_600
DAY = 86_400
FORMAT_2 = Path(__file__).parent / "fixtures" / "result-format-2"


def interrupted(**sections):
    """A ten-hour job whose node is down for a minute after nine hours."""
    events = {"outages": [{"from": 9 * HOUR, "to": 9 * HOUR + 60, "kill": True}]}
    return replay([job(0, 10 * HOUR, 4)], {}, events=events, measure={"to": "2d"}, **sections)


@pytest.mark.parametrize(("checkpoint", "saved"), [(None, 0), ("1h", 9 * HOUR), ("4h", 8 * HOUR)])
def test_a_killed_attempt_is_saved_or_lost_but_is_no_wait(checkpoint, saved):
    result = interrupted(checkpoints={"interval": checkpoint})
    lost = 9 * HOUR - saved
    slowdown = pytest.approx(1 + (60 + lost) / (10 * HOUR))
    assert result.jobs[["wait", "saved_s", "lost_s"]].to_numpy().tolist() == [[60, saved, lost]]
    assert (result.metrics["wait_mean_s"], result.metrics["lost_time_mean_s"]) == (60, lost)
    assert result.metrics["bounded_slowdown_mean"] == slowdown
    assert result.wait_causes[["cause", "wait_s"]].to_numpy().tolist() == [["outage", 60]]

    for metric, parts in Profile.of_jobs(result.jobs, result.summary["window"]).parts.items():
        assert sum(parts) == pytest.approx(result.metrics[metric])
    assert _batsim_jobs(result)["stretch"].tolist() == [slowdown]
    assert _simulated_log(result).jobs[["start", "runtime"]].to_numpy().tolist() == [[60, 10 * HOUR]]


def test_the_delay_of_a_requeue_is_waiting():
    result = interrupted(scheduler={"requeue_delay": 45})
    assert result.wait_causes.set_index("cause")["wait_s"].to_dict() == {"outage": 15, "requeue": 45}
    timeline = result.timeline
    assert timeline["waiting_requeue"] @ timeline["duration"] == pytest.approx(45)
    assert np.allclose(timeline.filter(like="waiting_").sum(axis=1), timeline["queued_jobs"])


def test_a_result_of_format_2_opens_whole_but_its_waits_are_not_set_against_new_ones(tmp_path):
    stored = Result.load(FORMAT_2)
    assert stored.jobs["wait"].tolist() == [760, 1_060]
    assert stored.wait_causes["wait_s"].sum() == 2 * stored.metrics["wait_mean_s"]
    assert "1 requeue" in repr(stored)
    assert stored.summary["scenario"]["checkpoints"] == {"interval": 300}
    assert all(export(stored, format, tmp_path / format) for format in ("csv", "batsim", "swf"))
    assert not gather([stored, Result.load(FORMAT_2)]).variants[1].mismatch

    jobs = pd.DataFrame({"submit": [0, 100], "runtime": [1_000, 50], "cores": 1})
    again = run(stored.summary["scenario"], trace=jobs)
    again.summary["inputs"] = stored.summary["inputs"]
    assert again.jobs["wait"].tolist() == [60, 1_060]
    variant = gather([stored, again]).variants[1]
    assert variant.mismatch.startswith("is from another release")
    assert variant.settings == {}

    timeouts = [run({"power": {"policy": "timeout", "spare_nodes": count}}, trace=jobs) for count in (0, 1)]
    assert gather([*timeouts, stored]).variants[1].settings == {"power.spare_nodes": "1"}


def preempting_site(tmp_path, urgent_after, others=0):
    """Each day ann's four-hour job is under way when bob's short one comes, which may preempt it."""
    day = [("ann", "low", 0, 4 * HOUR), ("bob", "high", urgent_after, 60)]
    day += [("cy", "low", 12 * HOUR + 10 * number, 1) for number in range(others)]
    rows = [(user, qos, start + at, time) for start in np.arange(20) * DAY for user, qos, at, time in day]
    jobs = pd.DataFrame(rows, columns=["user", "qos", "submit", "runtime"])
    jobs.assign(cores=1, time_limit=jobs["runtime"]).to_csv(tmp_path / "log.csv", index=False)
    return {
        "workload": {"trace": str(tmp_path / "log.csv")},
        "cluster": {"nodes": [{"cores": 1, "idle_watts": 100, "peak_watts": 100}]},
        "measure": {"to": "20d"},
        "qos": {"low": {}, "high": {}},
    }


def advice(tmp_path, site, **limits):
    variants = {"preempt": {"qos.high.preempt": ["low"]}}
    keys = {"sweep": {"variants": variants}, "advice": {"minimise": "wait_mean_s", "limits": limits}}
    return sweep(site | keys, out=tmp_path / "out", workers=1).advice


ANY_LOSS = {"lost_work_share": {"max": 10}, "starved_groups": {"max": 10}}


def test_a_cut_in_waits_that_kills_outweigh_is_not_advised_and_a_report_names_the_cost(tmp_path):
    site = preempting_site(tmp_path, urgent_after=3 * HOUR)
    assert advice(tmp_path, site, **ANY_LOSS).variant == "baseline"
    comparison = gather({"now": run(site), "preempt": run(site, settings={"qos.high.preempt": ["low"]})})
    assert "more in killed attempts" in headline(comparison)
    assert "run again, as a mean over all jobs, rises from 0 s" in sentences(comparison)[0]


def test_lost_time_has_a_limit_and_advice_that_may_pass_it_says_who_pays(tmp_path):
    site = preempting_site(tmp_path, urgent_after=HOUR)
    assert advice(tmp_path, site, starved_groups={"max": 10}).variant == "baseline"
    allowed = advice(tmp_path, site, **ANY_LOSS)
    assert allowed.variant == "preempt"
    text = " ".join(allowed.sentences)
    assert "rerun time per job rises from 0 s to" in text
    assert "user ann, from 0 s to 60 s, with 60 min more lost in killed attempts" in text


def test_a_user_whose_jobs_are_killed_is_starved_though_the_mean_hides_it(tmp_path):
    site = preempting_site(tmp_path, urgent_after=HOUR, others=30)
    assert advice(tmp_path, site).variant == "baseline"
    assert advice(tmp_path, site, starved_groups={"max": 10}).variant == "preempt"
