"""What `advise` says where rates vary, and where jobs' power is metered."""

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.advising import runner
from batchcast.experiments.advising.questions import deferral, power_cap, sleep

HOUR = 3_600
DAY = 24 * HOUR
NIGHTLY = {"submit": 0, "runtime": 2 * HOUR, "time_limit": 2 * HOUR, "cores": 4}


@pytest.fixture
def ask(quick_advise, monkeypatch, tmp_path):
    """Advice for these jobs of each day, on four cores whose power is cleanest from 10:00 to 12:00."""
    (tmp_path / "rates.csv").write_text("time,gCO2/kWh\n00:00,400\n10:00,100\n12:00,400\n")

    def asked(daily, questions=(), rate=str(tmp_path / "rates.csv"), nodes=1):
        rows = [job | {"submit": day * DAY + job["submit"]} for day in range(30) for job in daily]
        pd.DataFrame(rows).to_csv(tmp_path / "log.csv", index=False)
        monkeypatch.setattr(runner, "_QUESTIONS", questions)
        site = {
            "workload": {"trace": str(tmp_path / "log.csv")},
            "cluster": {"nodes": [{"count": nodes, "cores": 4}], "idle_watts": 100, "peak_watts": 1_100},
            "energy": {"co2_kg_per_kwh": rate},
            "measure": {"to": "30d"},
        }
        return quick_advise(site)

    return asked


def test_the_mildest_delay_that_reaches_the_clean_hours_is_an_unsure_finding(ask):
    advice = ask([NIGHTLY])
    (finding,) = advice.findings
    # A day emits 0.9 kg for idling and 0.8 kg for the job, which falls to 0.2 kg.
    assert finding.title == "Hold jobs that ask for 2 to 12 h for up to 12 h, to save 35% of the CO₂"
    assert finding.figures["saved_co2_kg_per_year"] == pytest.approx(0.6 * 365)
    assert "30 jobs, 100% of all, and their mean wait rises from 0 s to 10 h" in finding.cost
    assert not finding.clear and "can't tell whose jobs could really wait" in finding.sureness
    assert "Slurm has no single setting" in " ".join(finding.slurm.lines)
    replay = run(advice.folder / finding.scenario, settings=finding.settings)
    assert replay.metrics["co2_kg"] == pytest.approx(30 * 1.1)


def test_work_that_is_held_past_the_end_does_not_rule_a_delay_out(ask):
    """The last evening's job, a thirtieth of the work, runs after the window. Its CO2 still counts."""
    (finding,) = ask([NIGHTLY | {"submit": 20 * HOUR}, NIGHTLY | {"runtime": 1, "time_limit": 1}]).findings
    assert finding.figures["saved_co2_kg_per_year"] == pytest.approx(0.6 * 365 * 29 / 30, rel=1e-3)


def test_a_delay_that_holds_up_the_other_jobs_is_not_advised(ask):
    urgent = {"submit": 10.5 * HOUR, "runtime": 60, "time_limit": 600, "cores": 1}
    advice = ask([NIGHTLY, urgent])
    answer = advice.answers[deferral.QUESTION]
    assert not advice.findings and answer.sentences[0].startswith("No delay saves 2%")
    (table,) = answer.tables.values()
    assert "the other jobs' mean wait is" in table.rows[-1][0].detail


def test_it_is_asked_only_of_a_series_and_of_jobs_that_could_wait(ask):
    assert deferral.QUESTION not in ask([NIGHTLY], rate=0.3).answers
    answer = ask([NIGHTLY | {"time_limit": 3 * DAY}]).answers[deferral.QUESTION]
    assert answer.sentences[0].startswith("No job has a time limit of")


def test_a_cap_on_metered_jobs_is_not_said_to_hold(ask):
    """Two jobs look alike, but one draws far more."""
    jobs = [NIGHTLY | {"power_w": watts} for watts in (1_100, 3_000)]
    answer = ask(jobs, [power_cap], rate=0.3, nodes=2).answers[power_cap.QUESTION]
    text = " ".join(answer.sentences)
    assert "is passed for" in text and "can't guarantee a cap" in text
    (table,) = answer.tables.values()
    assert table.head[-1] == "Time over the cap" and "is expected to" in table.note


@pytest.mark.parametrize(("measure", "is_unsure"), [({}, True), ({"from": "72h"}, False)])
def test_a_saving_from_a_cluster_that_only_looks_empty_at_first_is_unsure(
    quick_advise, monkeypatch, tmp_path, measure, is_unsure
):
    """Of 10 nodes, 2, 4, 6 and then 8 are busy a day. That is 12 idle node-days more than the usual 60."""
    submit = pd.Series(range(31)).repeat(2) * DAY
    log = pd.DataFrame({"submit": submit, "start": submit, "runtime": 4 * DAY, "cores": 4})
    log.to_csv(tmp_path / "log.csv", index=False)
    monkeypatch.setattr(runner, "_QUESTIONS", [sleep])
    site = {
        "workload": {"trace": str(tmp_path / "log.csv")},
        "cluster": {"nodes": [{"count": 10, "cores": 4}]},
        "measure": measure | {"to": "30d"},
    }
    (finding,) = quick_advise(site).answers[sleep.QUESTION].findings
    assert finding.clear != is_unsure
    assert ("17% of the idle time may not have been" in finding.sureness) == is_unsure


def test_on_kestrel_sleep_is_unsure_though_the_replay_begins_full(quick_advise, monkeypatch, data):
    monkeypatch.setattr(runner, "_QUESTIONS", [sleep])
    advice = quick_advise({"workload": {"trace": str(data / "logs/parquet/kestrel-power.parquet")}})
    (finding,) = advice.answers[sleep.QUESTION].findings
    assert not finding.clear and "already running are missing" in finding.sureness
