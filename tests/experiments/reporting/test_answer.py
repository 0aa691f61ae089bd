"""What a report says, on runs whose energy is worked out in conftest.py."""

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.reporting.page._tiles import tiles
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words import amounts, answer, fidelity
from batchcast.experiments.reporting.words.cautions import cautions
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.reporting.words.ranges import wait_range
from batchcast.experiments.reporting.words.tables import cell, variants_table

FORECAST = {"power": {"policy": "forecast"}}


def said(*results):
    comparison = gather(results)
    return " ".join([headline(comparison), *answer.sentences(comparison), *cautions(comparison)])


def tile_values(*results):
    return {tile.label: tile.value.replace(amounts.MINUS, "-") for tile in tiles(gather(results))}


def test_a_run_is_described_by_its_own_figures(always_on):
    assert "The cluster is 50% used, and jobs wait 20 min on average" in said(always_on)
    assert "idle draw 33.3% of the energy" in said(always_on)
    values = tile_values(always_on)
    assert (values["Energy"], values["Cost"], values[amounts.CO2]) == ("3.00 kWh", "1.50 EUR", "0.750 kg")


def test_assumed_watts_lead_with_a_percentage(replay):
    values = tile_values(replay("guessed", {"cluster.nodes": [{"count": 2, "cores": 32}]}))
    assert "Energy" not in values
    assert values["Energy spent idle"].endswith("%")


def test_a_saving_is_given_in_energy_money_and_co2(always_on, timeout):
    text = said(always_on, timeout(1))
    assert "“1h” uses 26.7% less energy than “on”" in text
    assert "saves 0.800 kWh, 0.400 EUR and 0.200 kg" in text
    assert tile_values(always_on, timeout(1))["Cost"] == "-26.7%"


def test_a_policy_that_loses_to_the_best_timeout_is_said_to(always_on, timeout, altered):
    clever = altered(timeout(1), "clever", FORECAST, energy_kwh=2.31)
    text = said(always_on, timeout(2), clever, timeout(1))
    assert text.startswith("“clever” uses 23.0% less energy than “on”, but a plain timeout saves more")
    assert "The best plain timeout, “1h”, uses 26.7% less energy" in text
    assert "“clever” loses to it on energy by 5.0%" in text


def test_a_policy_that_beats_the_timeout_is_said_to(always_on, timeout, altered):
    text = said(always_on, timeout(1), altered(timeout(1), "clever", FORECAST, energy_kwh=2.09))
    assert "“clever” beats it on energy by 5.0%" in text
    assert "saves more" not in text


def test_a_memory_variant_neither_hides_a_timeout_nor_loses_to_it(always_on, timeout, altered):
    on = altered(always_on, "on", memory_waste_gib_h=100)
    lean = altered(on, "lean", {"memory": {"policy": "predicted"}}, energy_kwh=3.009, memory_waste_gib_h=60)
    text = said(on, timeout(1), lean)
    assert text.startswith("“1h” uses 26.7% less energy than “on”")
    assert "“lean” wastes 40.0% less memory and uses 0.3% more energy than “on”" in text
    assert "loses" not in text


def test_a_variant_is_not_blamed_for_the_baselines_failures(always_on, timeout, altered):
    failures = {"oom_kills": 2, "jobs_failed": 1, "lost_work_share": 0.001}
    on, same = altered(always_on, "on", **failures), altered(timeout(1), "same", **failures)
    assert "kill" not in said(on, same) and "fail" not in said(on, same)
    assert "It takes memory kills from 2 to 9." in said(on, altered(same, "worse", oom_kills=9))
    lost = "the core-time that is lost is 0.10% as much as the useful work"
    assert f"With 2 memory kills, {lost}, and 1 job fails." in said(always_on, same)


def test_a_cost_without_a_currency_has_its_own_sentence(replay):
    bare = {"energy.currency": ""}
    text = said(replay("on", bare), replay("1h", bare | {"power.policy": "timeout", "power.idle_time": "1h"}))
    assert "saves 0.800 kWh and 0.200 kg" in text
    assert "The cost falls from 1.50 to 1.10." in text


def test_the_table_has_a_column_for_what_moved(always_on, altered):
    other = altered(always_on, "other", bounded_slowdown_mean=2, lost_work_share=0.01)
    head = set(variants_table(gather([always_on, other])).head)
    assert {"Bounded slowdown", "Work lost per work done"} <= head
    assert not {"Boots", "Core utilisation"} & head


def test_a_replay_far_from_the_log_says_so(jobs, replay):
    far = gather(replay("late", trace=jobs.assign(start=20_000)))
    assert "far from the log" in fidelity.statement(far) and "wait" not in headline(far)
    assert fidelity.remedy(far).startswith("batchcast calibrate")
    near = gather(replay("true", trace=jobs.assign(start=[0, 0, 18_000])))
    assert "near the log" in fidelity.statement(near) and not fidelity.remedy(near)
    assert "can't be checked" in fidelity.statement(gather(replay("no starts")))


def test_a_far_baseline_gets_no_sure_headline_about_waits(jobs, replay, altered):
    far = replay("late", trace=jobs.assign(start=20_000))
    text = headline(gather([far, altered(far, "quick", wait_mean_s=60)]))
    assert text.startswith("Unsure: “quick” has 95.0% less waiting") and "at the real site, between" in text
    other = replay("other", trace=jobs.assign(submit=[0, 0, 15_000], start=20_000))
    assert headline(gather([far, other])).startswith("The baseline is too far")


@pytest.fixture
def with_ratio(monkeypatch, jobs, replay, altered):
    """Two results on a log that the first fits. The second has 40% less waiting, and the given range."""

    def compare(low, high, **inferred):
        ratio = WaitRatio(0.6, low, high)
        monkeypatch.setattr("batchcast.experiments.reporting.comparison.wait_ratio", lambda *_: ratio)
        today = replay("today", {"inferred": inferred}, jobs.assign(start=[0, 0, 18_000]))
        return today, altered(today, "new", wait_mean_s=720)

    return compare


def test_a_change_in_waits_has_its_range_and_no_narrower_interval(with_ratio):
    results = with_ratio(0.45, 0.85)
    ends = "(at the real site, between 15% and 55% less)"
    assert headline(gather(results)) == f"“new” has 40.0% less waiting than “today” {ends}"
    assert f"The mean wait falls by 40%, from 20 min to 12 min {ends}." in said(*results)
    assert "interval" not in said(*results)
    comparison = gather(results)
    assert amounts.plain(cell(comparison.subject, "wait_mean_s", comparison).detail) == "-40.0%\n-55% to -15%"


@pytest.mark.parametrize(
    ("before", "low", "high", "text"),
    [
        (3_600, 1.2, 1.5, "between 20% and 50% more"),
        (3_600, 5, 22, "between 400% more and 22 times as much"),
        (3_600, 0.5, 0.5, "50% less too"),
        (2, 5, 22, "between 10 s and 44 s"),
    ],
)
def test_a_range_in_words(before, low, high, text):
    effect = Effect("wait_mean_s", before, before * low, ratio=WaitRatio(low, low, high))
    assert wait_range(effect) == f"allowing for luck, {text}"


def test_a_range_that_holds_a_loss_is_no_gain(with_ratio):
    text = headline(gather(with_ratio(0.45, 1.1)))
    assert text.startswith("There is no clear difference") and "between 55% less and 10% more" in text


@pytest.mark.parametrize(
    ("error", "uncalibrated", "near", "sure"),
    [(0.2, 0.9, True, True), (0.2, None, True, True), (0.8, 0.9, False, True), (0.3, 0.1, False, False)],
)
def test_the_held_out_error_comes_first_and_decides_what_is_near(with_ratio, error, uncalibrated, near, sure):
    errors = {"held_out_error": error, "held_out_error_uncalibrated": uncalibrated}
    results = with_ratio(0.45, 0.85, **errors, held_out_error_as_before=0.7)
    comparison = gather(results)
    text = fidelity.statement(comparison)
    assert text.startswith(f"The baseline's replay is {error:.0%} off") and '70% for "the same as' in text
    assert ("uncalibrated" in text) == (uncalibrated is not None)
    assert ("near the log" in text) == near != fidelity.is_warning(comparison)
    assert ("near the log" in " ".join(results[0].summary["notes"])) == near
    assert headline(comparison).startswith("Unsure") != sure


def test_a_calibrated_replay_is_not_told_to_calibrate(jobs, replay):
    far = gather(replay("late", {"inferred.held_out_error": 0.9}, jobs.assign(start=20_000)))
    assert "far from the log" in fidelity.statement(far) and not fidelity.remedy(far)


def test_another_seed_is_no_finding(always_on, altered):
    text = said(always_on, altered(always_on, "lucky", {"seed": 1}, wait_mean_s=600, energy_kwh=2))
    assert text.startswith("These runs differ only in their seed, so there is no clear difference")
    assert "The mean wait shows no clear difference" in text and "saves" not in text


def test_a_change_in_one_jobs_wait_is_no_clear_difference(always_on, jobs, replay):
    other = replay("other", trace=jobs.assign(submit=[0, 0, 15_000]))
    assert said(always_on, other).startswith("There is no clear difference in waiting")
    assert "no clear difference" in [
        cell.detail for cell in variants_table(gather([always_on, other])).rows[1]
    ]


def test_a_cost_with_a_pue_shows_the_energy_behind_it(replay):
    pue = {"energy.pue": 1.5}
    results = [replay("on", pue), replay("1h", pue | {"power.policy": "timeout", "power.idle_time": "1h"})]
    assert "energy with the PUE, which falls from 4.50 kWh to 3.30 kWh" in said(*results)
    (cost,) = (tile for tile in tiles(gather(results)) if tile.label == "Cost")
    assert "for 3.30 kWh, with a PUE of 1.5" in cost.details
    assert "Energy with PUE" in variants_table(gather(results)).head


def test_a_missing_timeout_is_pointed_out(always_on, timeout, altered):
    assert "No plain timeout is among" in said(always_on, altered(timeout(1), "clever", FORECAST))


@pytest.mark.parametrize("extra", [{"power.spare_nodes": 1}, {"scheduler.policy": "fcfs"}])
def test_a_timeout_with_more_to_it_is_no_yardstick(always_on, replay, extra):
    assert gather([always_on, replay("more", {"power.policy": "timeout"} | extra)]).timeout is None


def test_an_oracle_is_not_the_answer(always_on, timeout, altered):
    real = altered(timeout(1), "real", FORECAST, energy_kwh=2.1)
    oracle = altered(real, "bound", {"power": {"policy": "forecast", "predictor": "oracle"}}, energy_kwh=2)
    assert gather([always_on, oracle, real]).subject.name == "real"


def test_without_a_change_in_energy_the_answer_is_about_waits(always_on, altered):
    slow, quick = (altered(always_on, str(wait), wait_mean_s=wait) for wait in (1_500, 600))
    text = said(always_on, slow, quick)
    assert text.startswith("“600” has 50.0% less waiting than “on”")
    assert "“1500” uses the same energy as “on”, with a mean wait of 25 min." in text


def test_no_saving_is_claimed_over_another_window(always_on, replay):
    short = replay("short", {"measure.to": "5h"})
    text = said(always_on, short)
    assert "“short” is measured over a different window (0 s to 5 h, not 0 s to 10 h)" in text
    assert "less energy" not in text
    assert variants_table(gather([always_on, short])).rows[1][1].text == "2.00 kWh"


@pytest.mark.parametrize(("before", "detail"), [(200, "±30"), (100, "0 to 40")])
def test_a_lopsided_interval_shows_its_longer_side_unless_that_passes_zero(
    always_on, replay, monkeypatch, before, detail
):
    comparison = gather([always_on, replay("other", {"scheduler.policy": "fcfs"})])
    lopsided = Effect("jobs_finished", before, before - 90, interval=(-100, -60))
    monkeypatch.setattr(type(comparison), "effect", lambda *_: lopsided)
    assert cell(comparison.variants[1], "jobs_finished", comparison).detail == detail


def test_logs_are_told_apart_by_content_and_not_by_path(tmp_path, jobs, replay):
    for name, table in (("a", jobs), ("copy", jobs), ("b", jobs.assign(runtime=60))):
        (tmp_path / name).mkdir()
        table.to_csv(tmp_path / name / "log.csv", index=False)
    a, copy, b = (replay(name, trace=tmp_path / name / "log.csv") for name in ("a", "copy", "b"))
    assert "different log" not in said(a, copy)
    assert "“b” replays a different log" in said(a, b)
    assert "no saving can be given" in said(a, b)


def test_synthetic_workloads_differ_by_seed():
    first, second = (run(settings={"workload.days": 1, "seed": seed}) for seed in (0, 1))
    assert "different log" in said(first, second)


def test_a_saving_from_rejecting_work_is_exposed(jobs, replay):
    wide = pd.DataFrame({"job_id": ["wide"], "submit": 21_600, "runtime": 9_000, "cores": 2})
    log = pd.concat([jobs, wide])
    text = said(replay("two", trace=log), replay("one", {"cluster.nodes.0.count": 1}, log))
    assert text.startswith("“one” uses 42.9% less energy than “two”, but does 33.3% less work")
    assert "“one” rejected 1 job" in text
    # 2 kWh for 10 core-hours, against 3.5 kWh for 15.
    assert "“one” did 33.3% less work in the window" in text
    assert "For each core-hour of work it uses 14.3% less energy" in text


def test_results_of_one_name_are_named_by_what_differs(replay):
    comparison = gather([replay("same"), replay("same", {"power.policy": "timeout"})])
    assert [variant.name for variant in comparison.variants] == ["always-on", "timeout"]
    assert comparison.variants[1].settings == {"power.policy": "timeout"}


@pytest.mark.parametrize(
    ("metric", "value", "text"),
    [
        ("energy_kwh", 78_349, "78.3 MWh"),
        ("energy_kwh", 0, "0 kWh"),
        ("co2_kg", 999, "999 kg"),
        ("cost", 1_234_567, "1,230,000"),
        ("lost_work_share", 0.00001, "<0.01%"),
        ("lost_work_share", 0.0103, "1.03%"),
        ("oom_kills", 12_345_678, "12,345,678"),
        ("oom_kills", 2 / 3, "0.7"),
    ],
)
def test_amounts(metric, value, text):
    assert amounts.amount(metric, value) == text
