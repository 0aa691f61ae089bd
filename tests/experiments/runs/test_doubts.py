import pandas as pd
import pytest

from batchcast.experiments import report, run
from batchcast.experiments.cli.run import _show
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words import fidelity
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.runs import doubts

ONE_CORE = {"cluster": {"nodes": [{"count": 1, "cores": 1}]}}
BURST = pd.DataFrame({"submit": [0, 120, 240, 360], "runtime": 900, "cores": 1})


def test_a_burst_is_warned_of_before_any_figure(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("batchcast.experiments.reporting.page.pictures.SECTIONS", {})
    result = run(ONE_CORE, trace=BURST)
    _show(result)
    assert capsys.readouterr().err.startswith(
        "warning: 65% of the work falls after the measured window of 21 min"
    )
    page = report(result, tmp_path / "page.html").read_text()
    assert page.index("65% of the work falls after") < page.index("100% used")


def test_the_window_that_it_suggests_holds_all_the_work():
    assert 'measure.to = "1h"' in doubts.work_after_window(run(ONE_CORE, trace=BURST))
    assert not doubts.work_after_window(run(ONE_CORE | {"measure": {"to": "1h"}}, trace=BURST))


def test_jobs_submitted_after_the_window_are_no_reason_to_warn():
    steady = pd.DataFrame({"submit": range(0, 10_000, 100), "runtime": 50, "cores": 1})
    assert not doubts.work_after_window(run(ONE_CORE | {"measure": {"to": 1_000}}, trace=steady))


def test_a_group_that_no_job_used_is_flagged():
    groups = [{"name": name, "cores": 4, "partitions": [name]} for name in ("batch", "gpu")]
    result = run({"cluster": {"nodes": groups}}, trace=BURST.assign(partition="batch"))
    assert "No job ran on the node group gpu," in doubts.warnings(result)[0]


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"cluster.speed": 2}, "other speeds"),
        ({"cluster.speeds": [{"speed": 2}]}, "other speeds"),
        ({"deferral": {}, "energy.co2_kg_per_kwh": "rates.csv"}, "deferral"),
        ({"partitions.all.default_time": 300, "checkpoints.write_time": 60}, "shorter time limits and time"),
        ({"checkpoints": {"interval": 60, "write_time": 30}}, "time for checkpoints"),
    ],
)
def test_a_what_if_is_not_told_to_calibrate(settings, change, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rates.csv").write_text("time,gCO2/kWh\n00:00,400\n13:00,100\n")
    times = range(0, 20_000, 1_000)
    log = pd.DataFrame({"submit": times, "start": times, "runtime": 900, "cores": 1, "partition": "all"})
    result = run(ONE_CORE, trace=log, settings=settings)
    _show(result)
    comparison = gather(result)
    assert not fidelity.remedy(comparison)
    for text in (capsys.readouterr().err, fidelity.statement(comparison), headline(comparison)):
        assert f"a what-if with {change}" in text
        assert not any(words in text for words in ("far from", "calibrate", "0 s against 0 s"))


def test_speeds_that_the_log_ran_at_are_no_what_if():
    nodes = [{"cores": 1, "speed": 2, "recorded_speed": 2}]
    result = run({"cluster": {"nodes": nodes}}, trace=BURST.assign(start=BURST["submit"] + 9_000))
    assert "far from the log" in fidelity.statement(gather(result)) and fidelity.remedy(gather(result))
