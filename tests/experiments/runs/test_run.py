import errno
import json
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from replays import job, replay

from batchcast.experiments import Result, run
from batchcast.experiments.files.output import output_folder, place
from batchcast.experiments.runs.runner import prepare
from batchcast.workloads.errors import InputError, RunError

SWF = "; MaxProcs: 4\n; MaxNodes: 2\n" + "".join(
    f"{n} {n * 10} 0 60 2 -1 -1 2 99 -1 1 1 1 -1 1 -1 -1 -1\n" for n in range(4)
)


@pytest.fixture(scope="module")
def result():
    return run(settings={"workload.days": 1}, detail=True)


def test_run_prints_figures_and_writes_the_folder(batchcast, tmp_path):
    (tmp_path / "log.swf").write_text(SWF)
    done = batchcast(
        "run", "--trace", "log.swf", "--set", "scheduler.policy=fcfs", "--out", "out", "--detail"
    )
    assert done.returncode == 0
    assert "4 finished" in done.stdout
    assert done.stderr.count("\n") <= 4 and "--notes" in done.stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["format"], summary["window"], summary["metrics"]["wait_mean_s"]) == (3, [0, 90], 20)
    assert pd.read_parquet(tmp_path / "out/jobs.parquet")["start"].tolist() == [0, 10, 60, 70]
    assert (tmp_path / "out/node_states.parquet").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--trace", "missing.swf"], "missing.swf"),
        (["--trace", "empty.swf"], "empty"),
        (["--trace", "cut.swf"], "line 6"),
        (["missing.toml"], "missing.toml"),
        (["cut.swf"], "--trace"),
        (["--set", "power.polcy=timeout"], "did you mean 'policy'"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--out", "."], "not known to be part of a batchcast result"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(batchcast, tmp_path, arguments, cause):
    (tmp_path / "empty.swf").touch()
    (tmp_path / "cut.swf").write_text(SWF[:-20])
    done = batchcast("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.swf", "empty.swf"]


def test_a_result_comes_back_whole(result, tmp_path):
    result.save(tmp_path / "out")
    loaded = Result.load(tmp_path / "out")
    assert loaded.summary == result.summary
    for name in ("jobs", "attempts", "timeline", "placements", "node_states", "node_samples"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_categorical=False)


def test_a_stored_result_of_format_1_opens_whole():
    stored = Result.load(Path(__file__).parent / "fixtures" / "result-format-1")
    assert (stored.summary["format"], stored.metrics["jobs"], stored.metrics["boots"]) == (1, 3, 1)
    assert stored.jobs[["job_id", "start", "end", "outcome"]].to_numpy().tolist() == [
        ["1", 0, 400, "finished"],
        ["2", 60, 160, "finished"],
        ["3", 1_060, 1_100, "finished"],
    ]
    assert stored.attempts["outcome"].tolist() == ["finished", "out_of_memory", "finished", "finished"]
    assert stored.timeline["power_watts"] @ stored.timeline["duration"] == pytest.approx(
        stored.metrics["energy_kwh"] * 3.6e6
    )
    assert all(len(table) for name, table in vars(stored).items() if name != "wait_causes")
    assert "3 finished" in repr(stored)


def test_a_result_is_replaced_but_not_once_a_user_has_put_a_file_in_it(result, tmp_path):
    result.save(tmp_path / "out")
    result.save(tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        result.save(tmp_path / "out")
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), RunError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_write_that_fails_leaves_the_earlier_result(result, tmp_path, fault, raised):
    result.save(tmp_path / "out")
    with pytest.raises(raised), output_folder(tmp_path / "out", "run") as folder:
        (folder / "jobs.parquet").write_text("half")
        raise fault
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert Result.load(tmp_path / "out").summary == result.summary


def test_runs_that_save_into_one_folder_at_once_leave_one_of_them_whole(tmp_path):
    results = [replay([job(0, 10, 1)] * count, {}) for count in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda result: result.save(tmp_path / "out"), results * 8))
    kept = Result.load(tmp_path / "out")
    assert kept.metrics["jobs"] == len(kept.jobs) == len(kept.attempts)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(tmp_path, stop):
    policy = "import time\nclass Slow:\n  def schedule(self, _): print(flush=True); time.sleep(60)"
    (tmp_path / "slow.py").write_text(policy)
    command = [Path(sys.executable).with_name("batchcast"), "run", "--set", "scheduler.policy=slow.py:Slow"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["slow.py"]


def test_cost_and_co2_follow_a_constant_or_a_series(tmp_path):
    (tmp_path / "price.csv").write_text("Prices\ntime;price\n0;0,10\n\n30min;0,30\n")
    energy = {"pue": 2, "price_per_kwh": str(tmp_path / "price.csv"), "co2_kg_per_kwh": 0.5}
    metrics = replay([job(0, 1_800, 4)], {}, energy=energy, measure={"to": "1h"}).metrics
    assert metrics["facility_energy_kwh"] == pytest.approx(2 * (0.15 + 0.05))
    assert (metrics["cost"], metrics["co2_kg"]) == pytest.approx((2 * (0.15 * 0.1 + 0.05 * 0.3), 0.2))


def test_the_replay_is_set_beside_the_log():
    jobs = [job(0, 100, 1, start=0, partition="a"), job(0, 100, 3, start=3_600, partition="b")]
    result = replay(jobs, {})
    table = result.replay.set_index(["by", "group"])
    assert table.loc[("all", "all"), ["recorded_wait_mean_s", "simulated_wait_mean_s"]].tolist() == [1_800, 0]
    assert table.loc[("cores", "2-4"), "recorded_utilisation"] == pytest.approx(300 / (4 * 3_700))
    assert table.loc[("partition", "b"), "recorded_wait_mean_s"] == 3_600
    assert "far from the log" in result.summary["notes"][-1]
    assert "near the log" in replay(jobs, {}, scheduler={"policy": "recorded"}).summary["notes"][-1]


def test_a_tariff_by_time_of_day_comes_every_day(tmp_path):
    (tmp_path / "price.csv").write_text("06:00,0.4\n18:00,0.2\n")
    energy = {"price_per_kwh": str(tmp_path / "price.csv")}
    metrics = replay([job(0, 3 * 86_400, 4)], {}, energy=energy, measure={"to": "3d"}).metrics
    assert metrics["cost"] == pytest.approx(0.3 * metrics["energy_kwh"])


def test_rejected_jobs_count_in_the_logs_utilisation_and_are_explained():
    result = replay([job(0, 100, 1, start=0), job(0, 100, 3, start=0, request=2_048)], {"memory": 512})
    assert (result.metrics["recorded_utilisation"], result.metrics["core_utilisation"]) == (1, 0.25)
    note = result.summary["notes"][0]
    assert "Job 2 needs 3 cores, 2 GiB. The nodes are 1 x 4 cores and 512 MiB" in note
    assert "far from the log" in result.summary["notes"][1]


def test_runs_without_a_place_each_get_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with place(None, "a log") as first, place(None, "a log") as second:
        assert (str(first), str(second)) == ("results/a-log", "results/a-log-2")
    assert not list(tmp_path.iterdir())


def test_a_folder_of_links_is_not_ours(result, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="holds link"):
        result.save(tmp_path / "out")


def test_one_command_does_not_replace_the_output_of_another(result, tmp_path):
    with output_folder(tmp_path / "out", "score load") as folder:
        (folder / "scores.csv").touch()
    with pytest.raises(InputError, match="holds the output of `score load`"):
        result.save(tmp_path / "out")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scheduler.policy": "conservative"},
        {"scheduler.policy": "slurm", "scheduler.placement": "spread"},
        {"scheduler.max_nodes_per_user": 100, "cluster.power_cap_kw": 1_000},
        {"power.policy": "forecast", "memory.policy": "predicted"},
    ],
)
def test_a_finished_run_lets_go_of_its_arrays_at_once(settings):
    prepared = prepare(settings={"workload.days": 1, **settings})
    with prepared.simulation as simulation:
        simulation.run()
    jobs = weakref.ref(simulation.state.queue.jobs)
    del prepared, simulation
    assert jobs() is None
