"""What a sweep says of time limits, speeds, checkpoints, power caps and deferral."""

import html
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import Result, run
from batchcast.experiments.cli.sweep import _show
from batchcast.experiments.comparing.noise import Sample
from batchcast.experiments.comparing.ratio import wait_ratio
from batchcast.experiments.comparing.work_done import cuts_jobs_short
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words.amounts import plain
from batchcast.experiments.reporting.words.answer import sentences
from batchcast.experiments.reporting.words.cautions import cautions
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.reporting.words.tables import cell
from batchcast.workloads.synthetic import generate

HOUR = 3_600
DAY = 24 * HOUR
FAILURES = {"events": {"failures": {"mtbf": "20d"}}}
WAITS = {"minimise": "wait_mean_s"}


def limit(time, over_limit="split"):
    return {"workload.route": [{"max_time_limit": time, "over_limit": over_limit}]}


LIMITS = {"split": limit("2h"), "fail": limit("2h", "fail")}


@pytest.fixture
def sweep(quick_sweep, tmp_path):
    """On one core, each day has a job of 6 h, and ten of 30 min that are submitted an hour later.

    A limit of 2 h lets the ten start 4 h sooner, and the long job then ends after 11 h.
    """
    rows = []
    for day in range(24):
        rows.append({"submit": day * DAY, "runtime": 6 * HOUR, "user": f"long{day % 12}"})
        rows += [{"submit": day * DAY + HOUR, "runtime": HOUR / 2, "user": "short"}] * 10
    log = pd.DataFrame(rows)
    power = np.where(log["user"] == "short", 150, 400)
    log.assign(cores=1, time_limit=log["runtime"], power_w=power).to_csv(tmp_path / "log.csv", index=False)
    site = {
        "workload": {"trace": str(tmp_path / "log.csv")},
        "cluster": {"nodes": [{"count": 1, "cores": 1}], "idle_watts": 100, "peak_watts": 200},
        "measure": {"to": "24d"},
    }

    def swept(variants, **tables):
        return quick_sweep(site | {"sweep": {"variants": variants}} | tables, out=tmp_path / "out")

    return swept


def said(result):
    return plain(" ".join(result.advice.sentences))


def title(result):
    return plain(headline(gather(result)))


HIT = "sets too short a time limit for 24 jobs of 12 users, with 144 core-h in the log."
LATER = "For the 24 split jobs, the mean time from submission to end rises by 5 h, from 6 h to 11 h."


def test_the_terminal_and_the_page_say_who_is_hit_without_advice(sweep, capsys):
    result = sweep(LIMITS)
    _show(result)
    shown = capsys.readouterr()
    for text in (shown.out + shown.err, html.unescape((result.folder / "report.html").read_text())):
        assert f"{HIT} {LATER}" in text and f"{HIT} At the limit, 24 jobs would fail" in text
    assert title(result).endswith("but it splits 24 jobs, with a delay of 5 h each")
    assert "but 24 jobs would fail at the time limit" in " ".join(sentences(gather(result)))
    folders = [result.results[name] for name in ("baseline", "split")]
    assert LATER in cautions(gather(folders))[0]


def test_split_jobs_are_a_group_that_can_starve(sweep):
    """No user has enough long jobs to be a group."""
    result = sweep(LIMITS, advice=WAITS)
    assert result.advice.variant == "baseline"
    assert "it starves the jobs that are split, from 0 s to 5 h" in said(result)
    assert f'"split" {HIT} {LATER}' in said(result)


def test_a_pick_says_what_it_costs_the_split_jobs(sweep):
    result = sweep(LIMITS, advice=WAITS | {"limits": {"starved_groups": {"max": 9}}})
    assert (result.advice.variant, result.advice.confirmed) == ("split", True)
    assert f"But it {HIT} {LATER}" in said(result)


def test_failed_jobs_are_no_gain_even_where_the_limits_allow_them(sweep):
    allowed = {metric: {"min": 0} for metric in ("jobs_finished", "work_core_h")}
    for goal in ("wait_mean_s", "turnaround_mean_s"):
        result = sweep({"fail": LIMITS["fail"]}, advice={"minimise": goal, "limits": allowed})
        assert result.means().at["fail", f"{goal}_diff_high"] < 0
        assert result.advice.variant == "baseline" and "the waiting that this spares is no gain" in said(
            result
        )


def test_split_jobs_waste_no_more_memory(quick_sweep, tmp_path):
    jobs = pd.DataFrame({"submit": [0, DAY], "runtime": 6 * HOUR, "cores": 1, "time_limit": DAY})
    jobs.assign(memory_requested_mib=4_096, memory_peak_mib=3_072).to_csv(tmp_path / "log.csv", index=False)
    keys = {"workload": {"trace": str(tmp_path / "log.csv")}, "measure": {"to": "2d"}}
    means = quick_sweep(
        keys | {"sweep": {"variants": {"split": LIMITS["split"]}}}, out=tmp_path / "out"
    ).means()
    assert means["memory_waste_gib_h"].tolist() == pytest.approx([12, 12])


def test_faster_nodes_do_the_same_work_and_end_jobs_sooner(sweep):
    variants = {"fast": {"cluster.speed": 2}}
    result = sweep(variants, advice={"minimise": "turnaround_mean_s"})
    means = result.means()
    assert means["work_core_h"].tolist() == pytest.approx([264, 132])
    assert means["logged_work_core_h"].tolist() == pytest.approx([264, 264])
    fast = means.loc["fast"]
    assert (
        fast["turnaround_mean_s_diff_low"]
        < fast["turnaround_mean_s_diff"]
        < fast["turnaround_mean_s_diff_high"]
        < 0
    )
    assert (result.advice.variant, result.advice.confirmed) == ("fast", True)
    comparison = gather(replace(result, advice=None))
    assert plain(headline(comparison)).endswith('less time from submission to end than "baseline"')
    (caution,) = cautions(comparison)
    assert "but not their watts" in caution


def test_a_sweep_of_checkpoints_leads_with_the_core_time_lost(sweep):
    variants = {interval: {"checkpoints.interval": interval} for interval in ("30min", "2h")}
    result = sweep(variants, checkpoints={"interval": "1h", "write_time": "1min"})
    assert title(result) == '"2h" loses 60.0% less core-time than "baseline"'


def test_a_cap_that_is_passed_says_so(sweep):
    result = sweep({"cap": {"cluster.power_cap_kw": 0.3}})
    assert result.means().at["cap", "over_cap_share"] > 0
    assert any("draws more than its power cap for" in line for line in cautions(gather(result)))


def test_energy_that_is_held_past_the_window_is_no_saving(sweep, tmp_path, capsys):
    (tmp_path / "rates.csv").write_text("time,gCO2/kWh\n00:00,400\n13:00,100\n")
    result = sweep(
        {"held": {"deferral.max_delay": "20h"}},
        energy={"co2_kg_per_kwh": str(tmp_path / "rates.csv"), "price_per_kwh": 0.2},
        measure={"to": "36h"},
    )
    assert "emits" in title(result) and "is no saving" in " ".join(cautions(gather(result)))
    _show(result)
    lines = capsys.readouterr().out.splitlines()
    head = next(row for row, line in enumerate(lines) if line.startswith("variant"))
    assert {"CO2", "cost"} <= set(lines[head].split())
    assert all(len(line) <= 100 for line in lines if line.startswith(("variant", "baseline", "held", " ")))


def test_a_limit_that_the_baseline_has_too_is_not_the_variants_doing(sweep, tmp_path):
    (tmp_path / "rates.csv").write_text("time,gCO2/kWh\n00:00,400\n13:00,100\n")
    routes = limit("2h", "fail")["workload.route"]
    flexible = [*routes, {"match": {"user": "short"}, "qos": "flex"}]
    result = sweep(
        {"held": {"workload.route": flexible, "deferral": {"match": {"qos": "flex"}}}},
        workload={"trace": str(tmp_path / "log.csv"), "route": routes},
        energy={"co2_kg_per_kwh": str(tmp_path / "rates.csv")},
        advice={"minimise": "co2_kg"},
    )
    assert set(result.means()["jobs_over_limit"]) == {24}
    comparison = gather(replace(result, advice=None))
    assert "time limit" not in " ".join([said(result), headline(comparison), *cautions(comparison)])
    assert not cuts_jobs_short(25, 24, False) and cuts_jobs_short(1, 0, False)


def test_a_sweep_warns_of_jobs_that_are_slowed_past_their_limits(sweep):
    result = sweep({"slow": {"cluster.speed": 0.9}}, advice=WAITS)
    assert "264 jobs took longer than in the log, and so ran past" in " ".join(cautions(gather(result)))


def test_both_counts_of_jobs_over_the_limit_are_explained(sweep):
    result = sweep({"split": LIMITS["split"]}, measure={"from": "12h", "to": "24d"})
    (note,) = (note for note in Result.load(result.results["split"]).summary["notes"] if "reached" in note)
    assert note.startswith("23 jobs") and note.endswith("outside the measured window, 24 reached it.")


def test_no_interval_in_the_table_reaches_below_zero(quick_sweep, tmp_path):
    keys = {"workload": {"days": 3}, "checkpoints": {"interval": "8h"}} | FAILURES
    variants = {"repeats": 2, "variants": {"often": {"checkpoints.interval": "15min"}}}
    comparison = gather(quick_sweep(keys | {"sweep": variants}, out=tmp_path / "out"))
    assert cell(comparison.variants[1], "lost_core_h", comparison).detail.startswith("0 core-h to ")


def test_one_draw_of_failures_gives_a_range_that_holds_for_the_others():
    jobs = generate(days=14, seed=0)

    def samples(interval):
        checkpoints = {"interval": interval, "write_time": "2min", "restart_time": "5min"}
        keys = {"cluster": {"preset": "9000-core"}, "checkpoints": checkpoints} | FAILURES
        return [Sample.of_result(run(keys | {"seed": seed}, trace=jobs)) for seed in range(8)]

    ours, theirs = samples("4h"), samples("8h")
    over_all = wait_ratio(ours, theirs).value
    ranges = [wait_ratio([our], [their]) for our, their in zip(ours, theirs, strict=True)]
    assert sum(each.low <= over_all <= each.high for each in ranges) >= 7


def test_a_limit_of_two_days_on_mason(quick_sweep, data, tmp_path):
    keys = {
        "workload": {"trace": str(data / "logs/torque/mason")},
        "cluster": {"nodes": [{"count": 18, "cores": 32, "memory": "512GiB"}]},
        "sweep": {"variants": {"split": limit("2d"), "fail": limit("2d", "fail")}},
        "advice": WAITS,
    }
    result = quick_sweep(keys, out=tmp_path / "out")
    baseline = Result.load(result.results["baseline"])
    jobs = baseline.jobs
    is_too_long = (jobs["runtime"] > 2 * DAY) & (jobs["time_limit"] >= 2 * DAY)
    long = jobs[is_too_long & jobs["submit"].between(*baseline.summary["window"])]
    comparison = gather(result)
    turnaround = comparison.variants[1].split_turnaround(comparison.baseline)
    assert turnaround.before == pytest.approx((long["end"] - long["submit"]).mean())
    assert said(result).count("225 jobs of 36 users, with 279 k core-h") == 2
    summary = comparison.variants[1].result.summary
    assert f"{is_too_long.sum()} of them ran longer" in " ".join(summary["assumptions"])
    assert f"outside the measured window, {is_too_long.sum()} reached it" in " ".join(summary["notes"])
    assert result.advice.variant == "baseline"
