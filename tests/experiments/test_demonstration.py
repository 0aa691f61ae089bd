import signal
import sys
import time

import pytest

from batchcast.experiments import Result
from batchcast.experiments import demonstration as demo
from batchcast.experiments.cli import _interrupt_again


def test_the_demo_trains_both_predictors_and_reports_on_them(batchcast, tmp_path):
    done = batchcast("demo")
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "results" / "demo"
    on, timeout, predicted = (Result.load(folder / name) for name in list(demo.VARIANTS)[:3])
    assert predicted.timeline["forecast_cores"].notna().any()
    assert predicted.summary["scenario"]["power"]["workers"] == 2
    assert predicted.metrics["energy_kwh"] < timeout.metrics["energy_kwh"]
    assert predicted.metrics["wait_mean_s"] <= 0.8 * timeout.metrics["wait_mean_s"]
    assert predicted.metrics["lost_work_share"] <= 0.02
    assert predicted.metrics["jobs_finished"] == on.metrics["jobs"]
    saving = 1 - predicted.metrics["energy_kwh"] / on.metrics["energy_kwh"]
    page = (folder / "report.html").read_text("utf-8")
    for text in (done.stdout, page):
        assert f"uses {saving:.1%} less energy" in text
        assert "synthetic" in text
        assert "example" in text
        assert "The memory predictor by itself cuts" in text
    assert "Forecast against actual" in page
    assert done.stdout.isascii()


def test_the_demo_refuses_a_foreign_folder_before_it_starts(batchcast, tmp_path):
    (tmp_path / "thesis.tex").touch()
    done = batchcast("demo", "--out", ".")
    assert done.returncode == 2
    assert done.stderr.startswith("error: . holds thesis.tex")


def test_an_interrupted_demo_leaves_no_file_or_process(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    this_process = pytest.importorskip("psutil").Process()
    before = set(this_process.children())
    with pytest.raises(KeyboardInterrupt):
        demo.demo(tmp_path / "demo", interrupt)
    assert set(this_process.children()) <= before
    assert not list(tmp_path.iterdir())


def test_a_ctrl_c_inside_a_finaliser_is_not_lost(monkeypatch):
    class Unlucky:
        def __del__(self):
            raise KeyboardInterrupt

    monkeypatch.setattr(sys, "unraisablehook", _interrupt_again)
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Unlucky()
            for _ in range(1_000):
                time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_memory_policy_compiles_ahead_down_to_its_last_step():
    from batchcast.policies.memory import _least_cost, compiling

    compiling.compile_ahead()
    assert _least_cost.cheapest.signatures
