"""`verify` on logs that the engine made under a known setting, from Python and as a command."""

import json

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run, verify
from batchcast.workloads.errors import InputError

HOUR = 3_600
DAY = 24 * HOUR
MARCH = pd.Timestamp("2026-03-02")  # a Monday
SITE = {"cluster": {"nodes": [{"count": 8, "cores": 4}]}}
SITE_TOML = "[[cluster.nodes]]\ncount = 8\ncores = 4\n"
MORE_NODES = {"cluster.nodes.0.count": 10}
SHORTEST_FIRST = {"scheduler.order": "shortest"}
SLEEP = {"power.policy": "timeout", "power.idle_time": "10min"}
LIMIT = {"scheduler.max_jobs_per_user": 2}


def logged(settings=None, seed=0, count=1_100, begins=MARCH):
    """Twelve days of jobs, with the starts that they had under these settings."""
    rng = np.random.default_rng(seed)
    jobs = pd.DataFrame(
        {
            "job_id": [f"{seed}-{number}" for number in range(count)],
            "submit": np.sort(np.append(0, rng.integers(0, 12 * DAY, count - 1))),
            "runtime": rng.integers(600, 3 * HOUR, count),
            "cores": rng.choice([1, 2, 4, 8], count),
            "user": rng.choice(["ann", "bo", "cy", "<b>di</b>", "eve"], count),
        }
    )
    jobs["time_limit"] = jobs["runtime"] + 600
    jobs["start"] = run(SITE, trace=jobs, settings=settings).jobs["start"]
    return jobs.assign(**{key: begins + pd.to_timedelta(jobs[key], unit="s") for key in ("submit", "start")})


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("was_made", [True, False])
@pytest.mark.parametrize(
    "change", [MORE_NODES, SHORTEST_FIRST, SLEEP, LIMIT], ids=lambda keys: next(iter(keys))
)
def test_it_says_which_replay_the_site_resembles(change, was_made):
    side = "with" if was_made else "without"
    found = verify(SITE, trace=logged(change if was_made else None), change=change)
    assert found.resembles == found.resemblance.answer == side
    wait = found.metrics["wait_mean_s"]
    assert wait["recorded"] == pytest.approx(wait[side])
    assert found.metrics["work_core_h"]["recorded"] == pytest.approx(found.metrics["work_core_h"][side])
    assert found.wait_ratio.low <= found.wait_ratio.value <= found.wait_ratio.high
    assert found.wait_ratio.value == pytest.approx(wait["with"] / wait["without"])


def test_a_site_that_did_something_else_resembles_neither():
    found = verify(SITE, trace=logged({"scheduler.delay": "5h"}), change=SHORTEST_FIRST)
    assert found.resembles == "neither"
    assert "resembles neither" in found.report.read_text()


def test_a_change_that_moves_no_job_is_undecided():
    found = verify(SITE, trace=logged(count=60), change=MORE_NODES)
    assert (found.resembles, found.was_made) == ("undecided", None)
    assert "moves no job" in found.report.read_text()


def test_the_schedule_itself_shows_more_nodes_and_a_limit_that_was_raised_or_not_set():
    assert verify(SITE, trace=logged(MORE_NODES), change=MORE_NODES).was_made is True
    assert verify(SITE, trace=logged(), change=LIMIT).was_made is False
    limited = SITE | {"scheduler": {"max_jobs_per_user": 2}}
    raised = {"scheduler.max_jobs_per_user": 3}
    found = verify(limited, trace=logged(raised), change=raised)
    assert found.was_made is True
    assert "The log reaches 3 for scheduler.max_jobs_per_user" in found.evidence[0].text


def test_a_change_that_was_made_need_not_have_worked():
    found = verify(SITE, trace=logged(MORE_NODES | {"scheduler.delay": "5h"}), change=MORE_NODES)
    assert (found.was_made, found.resembles) == (True, "neither")


def test_replays_that_follow_the_recorded_starts_show_nothing_by_their_waits():
    found = verify(SITE | {"scheduler": {"policy": "recorded"}}, trace=logged(SLEEP), change=SLEEP)
    assert found.resembles == "undecided"


def test_both_replays_begin_with_the_backlog_that_the_site_had():
    # Until the change, a limit leaves a long queue. Had it never held, the last job would start at once.
    starts = [0, 100, 200, 200, 300]
    jobs = pd.DataFrame(
        {"submit": [0, 0, 0, 0, 250], "start": starts, "runtime": 100, "cores": 1, "user": "a"}
    )
    site = {"cluster": {"nodes": [{"cores": 2}]}, "scheduler": {"max_jobs": 1}}
    found = verify(site, trace=jobs, change={"scheduler.max_jobs": 2}, since=200)
    assert found.metrics["wait_mean_s"] == {"without": 150, "with": 50, "recorded": 50}


def test_a_change_from_before_the_log_holds_in_all_of_it():
    found = verify(SITE, trace=logged(count=60), change=MORE_NODES, since="2026-02-01")
    assert len(found.waits) == 60
    assert "is before" in found.notes[0]


def test_a_tighter_change_builds_no_backlog_before_it_is_made():
    submits = [*np.repeat(np.arange(0, 1_000, 100), 2), 1_000, 1_100]
    jobs = pd.DataFrame({"submit": submits, "start": submits, "runtime": 100, "cores": 1})
    site = {"cluster": {"nodes": [{"cores": 2}]}}
    found = verify(site, trace=jobs, change={"scheduler.max_jobs": 1}, since=1_000)
    assert found.metrics["wait_mean_s"]["with"] == 0
    assert "could not keep up" in found.notes[0]


def test_jobs_that_one_replay_rejects_are_counted_and_left_out_of_all_waits():
    log = logged()
    narrow = SITE | {"scheduler": {"max_cores_per_job": 4}}
    found = verify(narrow, trace=log, change={"scheduler.max_cores_per_job": 8})
    wide = (log["cores"] > 4).sum()
    assert f"without the change rejects {wide} of the 1,100 jobs" in found.warnings[0]
    assert found.metrics["jobs_rejected"] == {"without": wide, "with": 0, "recorded": None}
    assert len(found.waits) == len(log) - wide
    assert found.resembles == "with"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": {}}, "say what was changed"),
        ({"change": {"cluster.nodes.0.count": 8}}, "has these values already"),
        ({"change": {"power.idle_time": "1h"}}, "power.idle_time has no effect here"),
        ({"change": {"power.polcy": "timeout"}}, "did you mean 'policy'"),
        ({"change": {"workload.load": 2}}, "no part of the site"),
        ({"change": {"events.outages": [{"from": "1d", "to": "2d"}]}}, "needs dates within it"),
        ({"change": {"scheduler.max_time": 1}}, "no job is left to compare"),
        ({"since": "2027-01-01"}, "that is after .*, which covers 2026-03-02 00:00 to 2026-03-1"),
        ({"since": "soon"}, "--since: 'soon' is neither"),
        ({"trace": None}, "name the log"),
        ({"trace": pd.DataFrame({"submit": [0], "runtime": [1], "cores": [1]})}, "records no start times"),
    ],
)
def test_bad_input_is_named(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        verify(SITE, **{"trace": logged(count=60), "change": MORE_NODES} | options)
    assert not list(tmp_path.iterdir())


def test_the_log_that_was_calibrated_on_is_refused_or_passed_over(tmp_path):
    earlier = logged()
    earlier.to_csv("earlier.csv", index=False)
    earlier.to_csv("copy.csv", index=False)
    calibrated = SITE | {"workload": {"trace": "earlier.csv"}, "inferred": {"held_out_error": 0.1}}
    for name in ("earlier.csv", "copy.csv"):
        with pytest.raises(InputError, match="calibrated to these very jobs"):
            verify(calibrated, trace=name, change=MORE_NODES)

    later = logged(MORE_NODES, seed=1, begins=MARCH + pd.Timedelta(days=13))
    found = verify(calibrated, trace=pd.concat([earlier, later]), change=MORE_NODES)
    assert (len(found.waits), found.resembles) == (len(later), "with")
    # The same jobs on the same dates, as on a test system, are another log if they waited otherwise.
    assert verify(calibrated, trace=logged(MORE_NODES), change=MORE_NODES).resembles == "with"


def test_the_command_takes_changes_either_way_and_replaces_nothing_of_the_users(batchcast, tmp_path):
    (tmp_path / "site.toml").write_text(SITE_TOML)
    logged(SLEEP).to_csv("later.csv", index=False)
    start = ("verify", "site.toml", "--trace", "later.csv", "--since", "2026-03-04", "--out", "out")
    answers = []
    for between in ([], ["--change"]):
        done = batchcast(*start, "--change", "power.policy=timeout", *between, "power.idle_time=10min")
        assert done.stdout.startswith("The site resembles the replay with the change."), done.stderr
        answers.append(json.loads((tmp_path / "out/verify.json").read_text()))
    assert answers[0] == answers[1]
    energy = answers[0]["energy_kwh"]
    assert energy["with"] < energy["without"] and energy["recorded"] is None
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;di" in page and "<b>di" not in page

    refused = batchcast(*start, "--change", "power.policy=timeout", "other.csv")
    assert (refused.returncode, "other.csv: write a change as KEY=VALUE" in refused.stderr) == (2, True)
    (tmp_path / "out/mine.txt").write_text("mine")
    assert batchcast(*start, "--change", "power.policy=timeout").returncode == 2
    assert (tmp_path / "out/mine.txt").exists()
