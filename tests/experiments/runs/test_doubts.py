import pandas as pd

from batchcast.experiments import report, run
from batchcast.experiments.cli.run import _show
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
