import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pytest

from batchcast.experiments import Result, run
from batchcast.experiments.cli import sweep as sweep_command
from batchcast.experiments.sweeps import runner
from batchcast.experiments.sweeps.runner import sweep
from batchcast.workloads.errors import InputError
from batchcast.workloads.synthetic import generate

BIN = Path(sys.executable).parent
PLUGIN = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Mine:
    diary: str
    minutes: int = 5
    trouble: str = ""

    def setup(self, cluster):
        with open(self.diary, "a") as diary:
            diary.write(f"{self.minutes} {os.getpid()}\\n")
        once = Path(self.diary).with_name(f"had-{self.trouble}")
        if self.trouble == "raise":
            raise ValueError("my own mistake")
        if self.trouble == "crash" or (self.trouble and not once.exists()):
            once.touch()
            time.sleep(60) if self.trouble == "hang" else os.kill(os.getpid(), signal.SIGKILL)
        cluster.start_power_saving()
        cluster.save_power(60 * self.minutes)
"""
SCENARIO = """
workload = { trace = "jobs.csv", jitter = "10min" }
cluster.preset = "9000-core"
energy.price_per_kwh = "prices.csv"

[sweep]
repeats = 2

[sweep.variants.mine]
power = { policy = "mine.py:Mine", diary = "DIARY" }
grid.power.minutes = [5, 60]
"""


@pytest.fixture
def scenario(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    generate(days=1).jobs[["job_id", "submit", "runtime", "cores"]].to_csv(folder / "jobs.csv", index=False)
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "prices.csv").write_text("0,0.1\n12h,0.3\n30d,0.3\n")
    (folder / "sweep.toml").write_text(SCENARIO.replace("DIARY", str(tmp_path / "diary")))
    return folder / "sweep.toml"


def troubled(scenario, trouble):
    """The scenario with a last variant whose plug-in misbehaves."""
    file = scenario.parents[1] / "diary"
    keys = f'policy = "mine.py:Mine", diary = "{file}", minutes = 1, trouble = "{trouble}"'
    scenario.write_text(f"{scenario.read_text()}\n[sweep.variants.{trouble}]\npower = {{ {keys} }}\n")
    return scenario


def diary(tmp_path):
    """The minutes and the process of each run that the plug-in began."""
    return [tuple(map(int, line.split())) for line in (tmp_path / "diary").read_text().splitlines()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def dask_cluster(folder):
    """A scheduler and two workers on loopback, each in an empty folder."""
    from distributed import Client

    file, processes = folder / "scheduler.json", []
    common = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        file,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    try:
        for number, command in enumerate([["scheduler", "--port", "0"], worker, worker]):
            (cwd := folder / f"dask{number}").mkdir()
            processes.append(
                subprocess.Popen([BIN / "dask", *command, *common], cwd=cwd, stderr=subprocess.DEVNULL)
            )
        wait_for(file.exists)
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_one_worker_two_and_dask_give_one_table_though_a_worker_is_killed(scenario, tmp_path):
    pytest.importorskip("distributed")
    troubled(scenario, "die")
    (tmp_path / "had-die").touch()
    one = sweep(scenario, out=tmp_path / "one", workers=1)
    assert one.failures.empty and len(one.runs) == 8

    (tmp_path / "had-die").unlink()
    pd.testing.assert_frame_equal(
        sweep(scenario, out=tmp_path / "two", workers=2).runs, one.runs, check_exact=True
    )

    def hide_the_files(done, total):
        with suppress(FileNotFoundError):
            scenario.parent.rename(tmp_path / "hidden")

    (tmp_path / "had-die").unlink()
    with dask_cluster(tmp_path) as address:
        remote = sweep(scenario, out=tmp_path / "dask", dask=address, progress=hide_the_files)
    pd.testing.assert_frame_equal(remote.runs, one.runs, check_exact=True)
    assert (tmp_path / "had-die").exists()
    assert (
        Result.load(remote.results["die"]).summary["inputs"]
        == Result.load(one.results["die"]).summary["inputs"]
    )


def test_it_resumes_after_kill_9_and_widens_without_redoing_runs(scenario, tmp_path):
    psutil = pytest.importorskip("psutil")
    out = tmp_path / "out"
    command = [BIN / "batchcast", "sweep", troubled(scenario, "hang"), "--out", out, "--workers", "1"]
    with subprocess.Popen(command) as process:
        wait_for(
            lambda: (
                (tmp_path / "had-hang").exists() and (out / "finished.jsonl").read_text().count('"key"') == 6
            )
        )
        process.kill()
    worker = diary(tmp_path)[-1][1]
    wait_for(lambda: not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie")
    with (out / "finished.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sho')

    result = sweep(
        scenario, out=out, workers=1, settings={"sweep.variants.mine.grid.power.minutes": [5, 30, 60]}
    )
    assert [minutes for minutes, _ in diary(tmp_path)] == [5, 5, 60, 60, 1, 30, 30, 1, 1]
    assert result.failures.empty and result.notes == ["6 of 10 runs were finished already."]


def test_failed_runs_are_reported_and_the_others_finish(scenario, batchcast, tmp_path):
    done = batchcast(
        "sweep", troubled(troubled(scenario, "raise"), "crash"), "--out", "out", "--set", "sweep.repeats=1"
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    errors = pd.read_parquet(tmp_path / "out" / "runs.parquet").set_index("variant")["error"].dropna()
    assert list(errors.index) == ["raise", "crash"]
    assert (
        "my own mistake" in errors["raise"] and errors["raise"] in done.stderr and "died" in errors["crash"]
    )
    assert "mine minutes=60" in done.stdout


def test_a_long_sweep_with_advice_agrees_with_single_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_WHOLE_RESULTS", 2)
    keys = {"workload": {"days": 2}, "seed": 7, "advice": {}}
    result = sweep(keys, out=tmp_path / "out", workers=1)
    assert result.best == result.advice.variant == result.advice.best_timeout
    assert result.results.keys() == {"baseline", result.best}
    row = result.runs.set_index("variant").loc[result.best]
    settings = {key: row[key] for key in result.keys}
    alone = run(keys, settings=settings)
    assert Result.load(result.results[result.best]).metrics == alone.metrics
    assert row["energy_kwh_diff"] == alone.metrics["energy_kwh"] - run(keys).metrics["energy_kwh"]

    halves = (
        pd.DataFrame(result.advice.evidence).query("variant == @result.best").groupby("metric")["value"].sum()
    )
    totals = ["energy_kwh", "jobs_finished", "work_core_h"]
    assert halves[totals].tolist() == pytest.approx([alone.metrics[metric] for metric in totals])

    with pytest.raises(InputError, match="did you mean 'wait_p95_s'"):
        sweep(keys, out=tmp_path / "out", settings={"advice.limits.wait_p95.max": 1})


def test_a_folder_of_other_files_is_refused(scenario):
    with pytest.raises(InputError, match="not known to be part of a batchcast result"):
        sweep(scenario, out=scenario.parent)
    assert len(list(scenario.parent.iterdir())) == 4


def test_the_terminal_compares_schedulers_by_waits_and_slowdown_with_intervals(batchcast, tmp_path):
    (tmp_path / "order.toml").write_text(
        "workload = { days = 2, load = 2 }\nsweep.repeats = 2\nsweep.variants.fcfs.scheduler.policy = 'fcfs'"
    )
    done = batchcast("sweep", "order.toml", "--workers", "1")
    lines = done.stdout.splitlines()
    assert "slowdown" in done.stdout and done.stdout.isascii()
    under_fcfs = lines[[line[:4] for line in lines].index("fcfs") + 1]
    assert under_fcfs.count("+-") >= 2
    assert re.search(r"\+\d+% to \+\d+%", done.stdout)  # the mean wait has its range instead


def test_a_table_too_wide_for_the_terminal_loses_no_figure(capsys):
    columns = {f"metric {number}": [f"{number}.123456789 MWh"] for number in range(30)}
    sweep_command._print_columns(["baseline"], columns)
    printed = capsys.readouterr().out
    assert printed.count("baseline") > 1
    assert all(figure in printed for (figure,) in columns.values())


def test_a_resumed_sweep_reruns_what_a_plugins_import_or_data_changed(tmp_path):
    (tmp_path / "mine.py").write_text(f"""
import sys
sys.path.insert(0, "{tmp_path}")

class Mine:
    def setup(self, cluster):
        from helper import MINUTES
        with open("{tmp_path}/factor") as factor:
            cluster.start_power_saving()
            cluster.save_power(60 * MINUTES * int(factor.read()))
""")
    keys = {
        "workload": {"days": 1},
        "sweep": {"variants": {"mine": {"power.policy": f"{tmp_path}/mine.py:Mine"}}},
    }
    energies = []
    for changes in (
        {"helper.py": "MINUTES = 1", "factor": "1"},
        {"helper.py": "MINUTES = 10"},
        {"factor": "9"},
        {},
    ):
        for name, text in changes.items():
            (tmp_path / name).write_text(text)
        result = sweep(keys, out=tmp_path / "out", workers=1)
        energies.append(result.means().at["mine", "energy_kwh"])
    assert energies[0] < energies[1] < energies[2] == energies[3]
    assert result.notes == ["2 of 2 runs were finished already."]
