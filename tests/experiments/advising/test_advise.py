import json
import re
import shlex
import tomllib

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.advising._findings import _assignment
from batchcast.experiments.advising.questions import hardware, power_cap, requests, sleep, waiting
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError

HOUR = 3_600
DAY = 86_400


def findings(advice):
    return json.loads((advice.folder / "advice.json").read_text())


def titled(advice, opening):
    (found,) = (finding for finding in findings(advice) if finding["title"].startswith(opening))
    return found


def cells(table):
    return [[cell.text for cell in row] for row in table.rows]


def test_the_limit_that_binds_is_found_and_comes_with_its_command(advice):
    best = findings(advice)[0]
    assert best["settings"] == {"scheduler.max_jobs_per_user": 4} and best["clear"]
    assert (best["wait_mean_before_s"], best["wait_mean_s"]) == (5_400, 0)
    assert "sacctmgr modify qos where name=normal set MaxJobsPerUser=4" in best["slurm"]
    assert "saved_kwh_per_year" not in best
    assert best["wait_ratio_low"] <= best["wait_ratio"] == 0 < best["wait_ratio_high"] < 1
    assert best["verify_command"].endswith("--change scheduler.max_jobs_per_user=4")
    assert "100% for a limit" in advice.answers[waiting.QUESTION].sentences[0]


def test_simulated_waits_are_labelled_as_the_replays(advice):
    tables = advice.answers[waiting.QUESTION].tables
    assert "Mean wait in the replay" in tables["Who gains and who loses"].head
    assert "As it is, in the replay" in advice.report.read_text()


def test_every_finding_is_what_run_gives_with_its_settings(advice, site):
    assert 3 <= len(findings(advice)) <= 5
    for finding in findings(advice):
        _, _, file, *options = shlex.split(finding["command"])
        assert parse_settings(options[1::2]) == finding["settings"]
        for scenario in (advice.folder / file, site):
            before = run(scenario)
            after = run(scenario, settings=finding["settings"]).metrics
            begin, end = before.summary["window"]
            if "saved_kwh_per_year" in finding:
                saved = (before.metrics["energy_kwh"] - after["energy_kwh"]) * 365 * DAY / (end - begin)
                assert finding["saved_kwh_per_year"] == pytest.approx(saved, abs=0.01)
                assert finding["saved_cost_per_year"] == pytest.approx(saved / 4, abs=0.01)
            if "freed_share" in finding:
                freed = 1 - after["memory_reserved_gib_h"] / before.metrics["memory_reserved_gib_h"]
                assert finding["freed_share"] == pytest.approx(freed, abs=0.001)
            else:
                assert finding["wait_mean_s"] == pytest.approx(after["wait_mean_s"], abs=0.1)


@pytest.mark.parametrize(
    "value", ["1h", "4", "true", " a", "a\nb", 4, 0.5, True, {}, {"a.b": {"c": "'\""}}, [{"a": [1]}]]
)
def test_a_setting_is_spelled_as_set_reads_it(value):
    assert parse_settings([_assignment("key", value)]) == {"key": value}


def test_each_user_gets_a_message_under_a_safe_name(advice, users):
    files = list((advice.folder / "messages").iterdir())
    assert len(files) == len(users)
    assert all(re.fullmatch(r"\w[\w.+-]{,70}\.txt", file.name, re.ASCII) for file in files)
    for text in (file.read_text("utf-8") for file in files):
        assert "Instead of --mem=4G, please try --mem=1280M" in text
        assert "Instead of --time=1-00:00:00, please try --time=01:30:00" in text
        assert all(line.isprintable() for line in text.split("\n"))


def test_the_page_says_that_it_scaled_and_shows_money_only_with_a_price(advice, site, quick_advise):
    page = advice.report.read_text("utf-8")
    assert "scaled up" in page and "EUR" in page and "assumed watts" not in page
    bare = quick_advise(site, settings={"energy": {}, "cluster.idle_watts": None, "cluster.peak_watts": None})
    finding = titled(bare, "Switch idle nodes off")
    assert "assumed watts" in finding["gain"] and "saved_cost_per_year" not in finding
    assert "Money" not in bare.report.read_text("utf-8")


def test_a_second_call_reuses_the_runs_and_keeps_a_users_changes(site, quick_advise):
    steps = []
    first = quick_advise(site, progress=lambda done, total: steps.append((done, total)))
    assert steps == sorted(steps, key=lambda step: step[0]) and steps[-1] == (first.runs, first.runs)
    answer = findings(first)
    again = quick_advise(site)
    assert again.reused_runs == again.runs == first.runs and findings(again) == answer

    next((again.folder / "messages").iterdir()).write_text("Dear Ann")
    with pytest.raises(InputError, match="has changed since batchcast wrote it"):
        quick_advise(site)


def test_workers_give_the_same_advice(site, advice, quick_advise):
    assert findings(quick_advise(site, workers=2)) == findings(advice)


def test_dask_gives_the_same_advice(site, advice, quick_advise):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster:
        assert findings(quick_advise(site, dask=cluster.scheduler_address)) == findings(advice)


def test_a_limit_is_raised_where_it_is_set_whatever_its_name(site, quick_advise):
    jobs = pd.read_csv(site["workload"]["trace"]).assign(qos="a.b")
    keys = site | {"workload": {}, "scheduler": {}, "qos": {"a.b": {"max_jobs": 5}, "c": {"max_jobs": 1}}}
    best = findings(quick_advise(keys, trace=jobs))[0]
    assert best["settings"] == {"qos": {"a.b": {"max_jobs": 20}, "c": {"max_jobs": 1}}}
    assert "sacctmgr modify qos where name=a.b set GrpJobs=20" in best["slurm"]


def test_a_limit_on_the_root_account_is_found(site, quick_advise):
    jobs = pd.read_csv(site["workload"]["trace"]).assign(account="physics")
    keys = site | {"workload": {}, "scheduler": {}, "accounts": {"root": {"max_jobs": 5}, "physics": {}}}
    assert findings(quick_advise(keys, trace=jobs))[0]["settings"] == {"accounts.root.max_jobs": 20}


def test_limits_are_also_raised_together(site, quick_advise):
    jobs = pd.read_csv(site["workload"]["trace"])
    jobs = jobs.assign(qos=np.where(jobs["user"].str.startswith(("<", ".")), "a", "b"))
    keys = site | {"workload": {}, "scheduler": {}, "qos": {"a": {"max_jobs": 2}, "b": {"max_jobs": 3}}}
    best = titled(quick_advise(keys, trace=jobs), "Double the limit")
    assert best["settings"] == {"qos.a.max_jobs": 4, "qos.b.max_jobs": 6}


def test_a_saving_on_inferred_nodes_that_are_nearly_empty_is_unsure(quick_advise):
    jobs = pd.DataFrame({"submit": np.arange(40) * DAY, "runtime": 2 * HOUR, "cores": 4})
    (finding,) = findings(quick_advise(trace=jobs))
    assert not finding["clear"] and "may lack jobs" in finding["sureness"]


def test_a_busy_partition_gets_its_own_timeout(quick_advise):
    """The debug node has a job every 90 min, so under a shorter timeout it boots 16 times a day."""
    debug = pd.DataFrame({"submit": np.arange(0, 14 * DAY, 5_400), "runtime": 60, "partition": "debug"})
    batch = pd.DataFrame({"submit": np.arange(0, 14 * DAY, DAY), "runtime": HOUR, "partition": "batch"})
    jobs = pd.concat([debug.assign(cores=1), batch.assign(cores=80)], ignore_index=True)
    nodes = [
        {"name": "big", "count": 20, "cores": 4, "partitions": ["batch"]},
        {"name": "small", "count": 1, "cores": 4, "partitions": ["debug"]},
    ]
    advice = quick_advise({"cluster": {"nodes": nodes}}, trace=jobs)
    settings = titled(advice, "Switch idle nodes off")["settings"]
    assert (settings["power.idle_times.big"], settings["power.idle_times.small"]) == ("15min", "inf")
    rows = cells(advice.answers[sleep.QUESTION].tables["By partition"])
    assert [row[:2] for row in rows] == [["batch", "15 min"], ["debug", "stay on"]]


def test_a_purchase_has_the_cost_of_an_hour_saved(quick_advise):
    """Each day, 11 jobs of 11 h come to 10 nodes. One waits 11 h, and an eleventh node ends that."""
    jobs = pd.DataFrame({"submit": np.repeat(np.arange(29) * DAY, 11), "runtime": 11 * HOUR, "cores": 4})
    keys = {
        "cluster": {"nodes": [{"count": 10, "cores": 4}]},
        "measure": {"to": "29d"},
        "advice": {"node_price": 20_075, "hardware_life": "5y"},
    }
    advice = quick_advise(keys, trace=jobs)
    finding = titled(advice, "Add 1 node")
    assert finding["settings"] == {"cluster.nodes.0.count": 11}
    assert "restart slurmctld and every slurmd" in finding["slurm"][-1]
    assert "hours less a year (allowing for luck, between" in finding["gain"]
    assert (
        "Each hour saved costs 1.00 (allowing for luck, between" in finding["gain"]
    )  # 4,015 a year, for 365 x 11 h
    assert not any(finding["title"].startswith("Retire") for finding in findings(advice))
    assert advice.answers[power_cap.QUESTION].tables

    with pytest.raises(InputError, match="node_price: no group is named 'comptue'"):
        quick_advise(keys, trace=jobs, settings={"advice.node_price": {"comptue": 1}})


def test_nodes_that_no_job_needs_can_be_retired_unless_a_limit_keeps_them_idle(advice, site, quick_advise):
    assert not any(finding["title"].startswith("Retire") for finding in findings(advice))
    advice = quick_advise(site | {"scheduler": {}})
    assert titled(advice, "Retire")["settings"] == {"cluster.nodes.0.count": 6}
    assert "advice.node_price" in " ".join(advice.answers[hardware.QUESTION].missing)


@pytest.fixture
def advise_with_waiting(site, quick_advise, tmp_path):
    """Advice on a log of 420 jobs that ran, and some for the whole cluster that still wait."""

    def advise_with(count):
        ran = pd.read_csv(site["workload"]["trace"]).assign(state="COMPLETED")
        pending = ran.tail(count).assign(state="PENDING", runtime=None, cores=32)
        pd.concat([ran, pending]).to_csv(tmp_path / "queue.csv", index=False)
        return quick_advise(site | {"scheduler": {}}, trace=tmp_path / "queue.csv")

    return advise_with


def test_a_backlog_retires_no_node_and_leaves_no_finding_clear(advise_with_waiting):
    advice = advise_with_waiting(10)
    assert not any(finding.clear or "Retire" in finding.title for finding in advice.findings)
    assert "10 jobs that still waited" in titled(advice, "Switch idle nodes off")["sureness"]
    said = " ".join(advice.answers[hardware.QUESTION].sentences)
    assert "Retire nothing" in said and "10 jobs that still waited" in said and "more work" not in said


def test_a_few_waiting_jobs_are_no_backlog(advise_with_waiting):
    retirement = titled(advise_with_waiting(2), "Retire")
    assert retirement["clear"] and "2 jobs that still waited" in retirement["sureness"]


def test_no_finding_on_waits_is_clear_where_the_replay_stays_far_from_the_log(site, quick_advise, tmp_path):
    jobs = pd.read_csv(site["workload"]["trace"])
    held = np.random.default_rng(0).integers(0, 4, len(jobs)) * 3 * DAY
    jobs.assign(start=jobs["submit"] + held).to_csv(tmp_path / "held.csv", index=False)
    advice = quick_advise(site, trace=tmp_path / "held.csv")
    assert "far from the log" in advice.trust
    assert "wait" not in advice.headline
    assert not any(each.clear for each in advice.findings if "wait" in each.title)
    file = titled(advice, "Switch idle nodes off")["scenario"]
    assert tomllib.loads((advice.folder / file).read_text())["scheduler"] == {"policy": "recorded"}


def test_what_a_log_cannot_answer_says_what_is_missing(quick_advise):
    advice = quick_advise(trace=pd.DataFrame({"submit": [0, 60], "runtime": 100, "cores": 1}))
    assert findings(advice) == [] and "too little" in advice.trust
    assert all(answer.missing for answer in advice.answers.values())
    assert "MaxRSS" in " ".join(advice.answers[requests.QUESTION].missing)


def test_a_slip_in_the_nodes_gives_no_advice(site, quick_advise):
    advice = quick_advise(site, settings={"cluster.nodes.0.memory": 64})
    assert findings(advice) == [] and "can never run" in advice.trust


def test_the_command_prints_the_findings_and_refuses_a_folder_of_other_files(site, batchcast, tmp_path):
    options = ["--trace", site["workload"]["trace"], "--set", "cluster.nodes=[{count=8, cores=4}]"]
    done = batchcast("advise", *options)
    assert "1. Switch idle nodes off" in done.stdout and "results/log-advice/report.html" in done.stdout
    assert waiting.QUESTION in done.stderr
    refused = batchcast("advise", *options, "--out", tmp_path)
    assert refused.returncode == 2 and "choose another folder" in refused.stderr


def test_the_freed_share_is_of_all_requests_even_where_few_jobs_have_peaks(quick_advise):
    """Ann asks for half of all the memory. Only half of her jobs have a peak, and none of Bo's."""
    jobs = pd.DataFrame({"submit": np.arange(80) * 7_200, "user": ["ann", "bo"] * 40, "runtime": 3_600})
    jobs = jobs.assign(cores=1, memory_requested_mib=8_192, memory_peak_mib=[700, None, None, None] * 20)
    advice = quick_advise({"cluster": {"nodes": [{"cores": 4, "memory": "64G"}]}}, trace=jobs)
    (finding,) = (each for each in advice.findings if "freed_share" in each.figures)
    (route,) = finding.settings["workload.route"]
    assert finding.verify_command is None and finding.as_json()["verify_command"] is None
    assert finding.figures["freed_share"] == pytest.approx((1 - route["memory"] / 8_192) / 2, abs=0.001)
