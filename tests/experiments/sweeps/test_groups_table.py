"""A sweep's groups. Each day three jobs of an hour come to one core, and wait 0, 1 and 2 h, less a little."""

import pandas as pd
import pytest

from batchcast.experiments.cli.sweep import _show
from batchcast.experiments.reporting.page.render import page
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words import groups
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.runs.sweep_result import SweepResult

HOUR = 3_600
DAY = 86_400
DAYS = 20
TO_DEBUG = {"match": {"user": "cy"}, "qos": "debug"}
# Cy's job now goes before Bo's.
DEBUG = {
    "workload.route": [TO_DEBUG],
    "qos.debug.priority": 100,
    "scheduler.order": "multifactor",
    "scheduler.qos_weight": 1_000_000,
}


@pytest.fixture
def swept(quick_sweep, tmp_path):
    rows = [
        {"submit": day * DAY + order, "user": user, "account": account, "qos": "normal", "partition": "main"}
        for day in range(DAYS)
        for order, (user, account) in enumerate([("al", "x"), ("bo", "x"), ("cy", "<y>")])
    ]
    jobs = pd.DataFrame(rows).assign(runtime=HOUR, time_limit=HOUR, cores=1)
    jobs.assign(job_id=jobs.index).to_csv(tmp_path / "log.csv", index=False)

    def sweep(variants, **workload):
        site = {"workload": {"trace": str(tmp_path / "log.csv"), **workload}}
        site |= {"cluster": {"nodes": [{"cores": 1}]}, "sweep": {"variants": variants}}
        return quick_sweep(site, out=tmp_path / "out")

    return sweep


def rows_of(result, variant):
    return result.groups[result.groups["variant"] == variant].set_index(["by", "group"])


def figures(row):
    return row[["jobs", "baseline_jobs", "baseline_wait_mean_s", "wait_mean_s"]].tolist()


def test_every_group_is_set_against_the_same_jobs(swept):
    result = swept({"debug": DEBUG})
    rows = rows_of(result, "debug")
    for key in (("route", "QOS debug"), ("qos", "debug"), ("user", "cy"), ("account", "<y>")):
        row = rows.loc[key]
        assert figures(row) == [DAYS, DAYS, 2 * HOUR - 2, HOUR - 2]
        assert row["wait_mean_s_diff_low"] < -HOUR < row["wait_mean_s_diff_high"] < 0 and row["clear"]
    # Al and Bo alone, although the baseline's "normal" has Cy too.
    assert figures(rows.loc["qos", "normal"]) == [2 * DAYS, 2 * DAYS, (HOUR - 1) / 2, (2 * HOUR - 1) / 2]
    for key in (("partition", "main"), ("size", "1 core")):
        assert figures(rows.loc[key]) == [3 * DAYS, 3 * DAYS, HOUR - 1, HOUR - 1]
    assert not rows.loc[("user", "al"), "clear"]

    baseline = rows_of(result, "baseline")
    assert figures(baseline.loc["qos", "normal"]) == [3 * DAYS, 3 * DAYS, HOUR - 1, HOUR - 1]
    assert (baseline[["wait_mean_s_diff_low", "wait_mean_s_diff_high"]] == 0).all(axis=None)
    pd.testing.assert_frame_equal(pd.read_parquet(result.folder / "groups.parquet"), result.groups)


def test_the_headline_the_page_and_the_terminal_give_the_moved_jobs(swept, capsys):
    result = swept({"debug": DEBUG})
    figure = "the 20 jobs that get QOS debug wait 60 min, against 120 min before"
    assert headline(gather(result)).endswith(figure)
    _show(result)
    assert figure in capsys.readouterr().out
    text = (result.folder / "report.html").read_text()
    assert "user bo" in text and "user al" not in text and "account &lt;y&gt;" in text
    assert "Only the 30 users with the most jobs" in " ".join(text.split())


def test_one_moved_job_is_a_group_apart_from_the_baselines_route(swept):
    one = {"match": {"job_id": "1"}, "partition": "short"}
    result = swept({"one": {"workload.route": [TO_DEBUG, one]}}, route=[TO_DEBUG])
    comparison = gather(result)
    (moved,) = comparison.moved(comparison.subject)
    assert (moved.group, moved.jobs, moved.before, moved.is_clear) == ("partition short", 1, HOUR - 1, False)
    assert rows_of(result, "one").loc[("partition", "main"), "baseline_jobs"] == 3 * DAYS - 1


def test_a_name_that_stands_for_other_jobs_is_not_compared(swept):
    row = rows_of(swept({"none": {"workload.route": []}}, route=[TO_DEBUG]), "none").loc["qos", "normal"]
    assert (row["jobs"], row["wait_mean_s"]) == (3 * DAYS, HOUR - 1)
    assert pd.isna(row["baseline_jobs"]) and pd.isna(row["wait_mean_s_diff_low"])


def test_a_sweep_that_was_stored_without_groups_still_reports(swept):
    folder = swept({"debug": DEBUG}).folder
    (folder / "groups.parquet").unlink()
    stored = SweepResult.load(folder)
    assert stored.groups.empty and "Who gains" not in page(gather(stored))


def test_many_variants_with_long_names_fit_the_page_and_the_terminal(swept, capsys):
    rates = {"energy.price_per_kwh": 0.2, "energy.co2_kg_per_kwh": 0.3, "power.policy": "timeout"}
    variants = {f"{'long ' * 25}{n}": DEBUG | rates | {"power.idle_time": 60 * n} for n in range(1, 23)}
    result = swept(variants)
    section = groups.section(gather(result))
    assert (len(section.overview.rows), len(section.tables)) == (22, 12)
    _show(result)
    out = capsys.readouterr().out
    assert max(map(len, out[out.index("\nvariant") : out.index("\nTable")].splitlines())) <= 100


def test_a_user_with_many_of_the_moved_jobs_is_a_group_and_the_headline_names_its_variant(swept):
    both = DEBUG | {"workload.route": [{"match": {"user": ["al", "cy"]}, "qos": "debug"}]}
    result = swept({"both": both, "same": both | {"qos.debug.priority": 99}})
    row = rows_of(result, "both").loc["route", "QOS debug and belong to cy"]
    assert figures(row) == [DAYS, DAYS, 2 * HOUR - 2, HOUR - 2]
    assert "; with “both”, the 40 jobs that get QOS debug" in headline(gather(result))
