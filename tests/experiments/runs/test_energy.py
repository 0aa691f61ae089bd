"""Whose the energy is, in the terminal and on the page."""

from pathlib import Path

import pandas as pd
import pytest

from batchcast.experiments import Result, report, run
from batchcast.experiments.reporting import plots
from batchcast.experiments.runs.energy import assumed_basis, energy_by, energy_shares
from batchcast.experiments.runs.summary import figures

# In the first hour, ann's job draws 500 Wh by its meter, bob's 300 Wh by the model, and a third node 100 Wh.
JOBS = pd.DataFrame(
    {
        "submit": 0,
        "runtime": [7_200, 3_600],
        "cores": 4,
        "gpus": [1, 0],
        "user": ["ann", "bob"],
        "account": "<b>lab",
        "power_w": [500, None],
    }
)
NODES = {"count": 3, "cores": 4, "gpus": 1, "idle_watts": 100, "peak_watts": 300}


def replay(jobs=JOBS, nodes=NODES):
    return run({"cluster": {"nodes": [nodes]}, "measure": {"to": "1h"}}, trace=jobs)


def test_only_the_window_counts():
    result = replay()
    assert energy_shares(result.metrics) == pytest.approx((5 / 9, 1 / 9))
    assert energy_by(result, "user").to_dict() == pytest.approx({"ann": 0.5, "bob": 0.3})


def test_nothing_is_metered_on_nodes_that_use_no_meters():
    result = replay(nodes=NODES | {"use_meters": False})
    assert energy_shares(result.metrics) == pytest.approx((0, 1 / 7))
    assert "use_meters" not in str(result.summary["assumptions"])
    assert "use_meters" in str(replay().summary["assumptions"])


@pytest.mark.parametrize(
    ("cap", "text"), [(0.8, "passed for 100.0% of the time, by up to 0.1 kW"), (2, "never passed")]
)
def test_the_terminal_says_whether_a_cap_held(cap, text):
    result = run(
        {"cluster": {"nodes": [NODES], "power_cap_kw": cap}, "measure": {"to": "1h"}},
        trace=JOBS[:1].assign(power_w=700),
    )
    assert dict(figures(result))["Power cap"] == text


def test_the_terminal_gives_the_shares_and_the_gpus():
    lines = dict(figures(replay()))
    assert lines["Jobs' energy"] == (
        "55.6% of the total is metered, and 33.3% goes by the nodes' watts; 11.1% belongs to no job"
    )
    assert "GPUs 33.3%" in lines["Utilisation"]


def test_the_page_gives_energy_by_user_and_account(tmp_path):
    report(replay(), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "energy, by user" in page and "energy, by account" in page
    assert "&lt;b&gt;lab" in page and "<b>lab" not in page


def test_the_bars_add_up_to_the_jobs_energy():
    users = [f"u{number}" for number in range(10)]
    jobs = pd.DataFrame({"submit": 0, "runtime": 3_600, "cores": 1, "user": users, "power_w": 100})
    axes = plots.energy_by(replay(jobs)).axes[0]
    assert axes.get_yticklabels()[-1].get_text() == "3 more"
    assert axes.containers[0].datavalues.sum() == pytest.approx(1)
    assert plots.energy_by(replay(jobs), "account") is None


@pytest.mark.parametrize("number", [1, 2])
def test_older_results_have_no_energy_by_job(number):
    result = Result.load(Path(__file__).parent / "fixtures" / f"result-format-{number}")
    assert "Jobs' energy" not in dict(figures(result))
    assert plots.energy_by(result) is None


def test_the_words_for_assumed_watts_cover_every_result():
    stated = {"watts_assumed": False, "assumed_watts": []}
    fitted = {"watts_assumed": True, "assumed_watts": ["idle"]}
    older = {"watts_assumed": True}
    assert assumed_basis([stated]) == ""
    assert assumed_basis([stated, fitted]) == "assumed idle watts"
    assert assumed_basis([fitted, older]) == "assumed watts"
