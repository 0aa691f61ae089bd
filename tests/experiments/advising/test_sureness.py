"""Advice is no surer than its evidence, and never says two things that can't both hold."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.advising.questions import hardware, power_cap, waiting
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.comparing.verdict import Verdict

HOUR = 3_600
DAY = 86_400
NODES = {"cluster": {"nodes": [{"count": 10, "cores": 4}]}}

# No page may match both of a pair.
CONTRADICTIONS = [
    ("can be spared|room to spare|can take (about|at least)", "little room|The purchase that helps"),
    ("near the log", "far from the log|unproven|finding about waits is unsure"),
    ("no finding rests on its waits", "to cut the mean wait"),
    ("could cut the mean wait", "finding about waits is unsure"),
    ("no real site", "at the real site"),
    ("No purchase that was tried", "The purchase that helps|A purchase would cut"),
    ("too unsure to (buy or )?retire by|Retire nothing", "Retire [^.]+, to save"),
    ("No timeout saves", "sleep saves|Switch idle nodes off"),
    ("None of the \\d+ changes", "First try a free change"),
]


@pytest.fixture
def advised(quick_advise):
    """`advise`, whose page is checked for contradictions."""

    def call(*scenario, **options):
        advice = quick_advise(*scenario, **options)
        text = re.sub("<[^>]*>", "", advice.report.read_text("utf-8"))
        assert not [pair for pair in CONTRADICTIONS if all(re.search(each, text) for each in pair)]
        return advice

    return call


def daily(count, hours):
    """So many jobs of a node, at the start of each of 29 days."""
    submit = np.repeat(np.arange(29) * DAY, count)
    return pd.DataFrame({"submit": submit, "runtime": hours * HOUR, "time_limit": hours * HOUR, "cores": 4})


def titled(advice, opening):
    return [finding for finding in advice.findings if finding.title.startswith(opening)]


def said(advice, question):
    return " ".join(advice.answers[question.QUESTION].sentences)


@pytest.fixture
def calibrated(tmp_path):
    """A scenario file as `calibrate` writes it, for a log that it replays but for `unexplained` waits."""

    def write(jobs, tables, unexplained=0):
        log = tmp_path / "log.csv"
        file = tmp_path / "calibrated.toml"
        jobs.to_csv(log, index=False)
        site = f"[workload]\ntrace = '{log}'\n[[cluster.nodes]]\ncount = 10\ncores = 4\n"
        file.write_text(f"# Calibrated to log.\n{site}{tables}")
        jobs.assign(start=run(file).jobs["start"] + unexplained).to_csv(log, index=False)
        return file

    return write


@pytest.mark.parametrize(("uncalibrated", "clear"), [(0.9, True), (0.29, False)])
def test_a_purchase_is_unsure_if_the_rules_do_worse_than_none(advised, calibrated, uncalibrated, clear):
    errors = f"[inferred]\nheld_out_error = 0.5\nheld_out_error_uncalibrated = {uncalibrated}\n"
    advice = advised(calibrated(daily(11, 11), errors))
    assert [finding.clear for finding in titled(advice, "Add")] == [clear]
    assert advice.trust.startswith("The replay is 50% off") and "near the log" not in advice.trust


def test_a_far_replay_gives_its_gain_as_unsure(advised, calibrated):
    advice = advised(calibrated(daily(11, 11), "[inferred]\nheld_out_error = 0.5\n", unexplained=HOUR))
    (purchase,) = titled(advice, "Add")
    assert not purchase.clear and "far from the log" in purchase.sureness
    assert purchase.figures["wait_ratio_high"] < 1 and "at the real site, between" in purchase.gain


@pytest.mark.parametrize("inferred", [True, False])
def test_a_purchase_that_rests_on_inferred_outages_is_unsure(advised, calibrated, inferred):
    """With two nodes down, one of nine jobs waits. With them up, none does."""
    keys = ["events.outages"] if inferred else []
    tables = f"[inferred]\nkeys = {keys}\n[[events.outages]]\nfrom = '0s'\nto = '40d'\nnodes = 2\n"
    (purchase,) = titled(advised(calibrated(daily(9, 11), tables)), "Add")
    assert ("only inferred" in purchase.sureness) == inferred
    assert not (inferred and purchase.clear)


@pytest.mark.parametrize("inferred", [True, False])
def test_sleep_in_inferred_outages_is_no_sure_saving(advised, calibrated, inferred):
    keys = ["events.outages"] if inferred else []
    tables = f"[inferred]\nkeys = {keys}\n[[events.outages]]\nfrom = '0s'\nto = '40d'\nnodes = 2\n"
    (sleep,) = titled(advised(calibrated(daily(4, 11), tables)), "Switch")
    assert ("in outages that are inferred" in sleep.sureness) == inferred
    assert sleep.clear != inferred


def test_a_lower_weight_that_does_as_much_goes_before_a_purchase(advised):
    """Fair share puts ann's job for all ten nodes before bob's many short ones, which came first."""
    day = [("cy", 0, 60, 40), *[("bob", 1, 600, 1)] * 40, ("ann", 2, 2 * HOUR, 40)]
    rows = [(user, start + at, time, cores) for start in np.arange(29) * DAY for user, at, time, cores in day]
    jobs = pd.DataFrame(rows, columns=["user", "submit", "runtime", "cores"]).eval("time_limit = runtime")
    weights = {"order": "multifactor", "fair_share_weight": 10**6, "size_weight": 0}
    shares = {"users": {"ann": {"shares": 1_000}, "bob": {"shares": 1}}}
    advice = advised(NODES | shares | {"scheduler": weights}, trace=jobs)
    first = advice.findings[0]
    assert first.settings == {"scheduler.fair_share_weight": 0} and first.clear
    (purchase,) = titled(advice, "Add")
    assert not purchase.clear and "First try a free change" in purchase.sureness
    assert first.action in said(advice, hardware)


def test_weights_that_give_the_same_order_are_tried_once():
    today = run({"workload": {"jobs": 5}, "scheduler": {"order": "multifactor", "size_weight": 0}})
    labels = [change.label for change in waiting._priorities(today.summary["scenario"]["scheduler"])]
    assert {f"Give fair share {how} weight" for how in ("more", "less", "no")} <= set(labels)
    assert "Give waiting time more weight" not in labels and "Give waiting time no weight" in labels


def test_a_harm_whose_range_reaches_far_is_not_called_harmless(advised, monkeypatch):
    """Most nodes are never used, and one job a day waits for its user's limit."""
    jobs = daily(4, 0.5).assign(user="ann")
    site = NODES | {"scheduler": {"max_jobs_per_user": 3}}
    advice = advised(site, trace=jobs)
    assert titled(advice, "Retire") and "can take" in said(advice, hardware)
    monkeypatch.setattr(Verdict, "wait_ratio", WaitRatio(1, 1, 20))
    advice = advised(site, trace=jobs)
    assert not titled(advice, "Retire") and not any(finding.clear for finding in advice.findings)
    assert "can take" not in said(advice, hardware) and "keeps the bounds" not in said(advice, power_cap)


@pytest.mark.parametrize(("count", "hours"), list(itertools.product((4, 8, 11), (2, 20))))
def test_no_page_contradicts_itself(advised, count, hours):
    """With eight long jobs a day, two nodes are never used, and yet a little more work makes jobs wait."""
    advice = advised(NODES, trace=daily(count, hours).assign(user=np.arange(29 * count) % count))
    assert ("can be spared" in said(advice, hardware)) <= ("can take" in said(advice, hardware))
