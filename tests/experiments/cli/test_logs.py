import json
from pathlib import Path

from batchcast.workloads.readers import read, slurm

FIXTURES = Path(__file__).parents[2] / "workloads/readers/fixtures"
DUMP = FIXTURES / "slurm-22.05.txt"


def test_inspect_as_json(batchcast):
    found = json.loads(batchcast("inspect", DUMP, "--json", "--set", "workload.timezone=Asia/Tokyo").stdout)
    assert (found["jobs"], found["core_seconds"], found["from"]) == (17, 297, "2027-01-01T15:19:16+09:00")
    assert (found["dropped"], found["states"]["running"]) == ({}, 1)
    assert found["what_ifs"]["load forecasts"] == {"supported": False, "needs": ["14 days of jobs"]}


def test_inspect_keeps_text_from_driving_the_terminal(batchcast, tmp_path):
    (tmp_path / "a.csv").write_text("submit,runtime,width,queue\n0,60,4,[red]\x1b[2J\n")
    shown = batchcast("inspect", "a.csv", "--set", "columns.cores=width").stdout
    assert "[red]\\x1b[2J 1" in shown
    assert "100% of the cores" in shown


def test_a_dump_that_lacks_columns_gets_the_command(batchcast):
    done = batchcast("inspect", FIXTURES / "slurm-22.05-default.txt")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert slurm.COMMAND in done.stderr


def test_convert_anonymises_and_never_replaces_its_input(batchcast, tmp_path):
    assert batchcast("convert", DUMP, "--out", "a.csv", "--anonymise").returncode == 0
    text = (tmp_path / "a.csv").read_text()
    assert "root" not in text
    assert read(tmp_path / "a.csv").jobs["runtime"].equals(read(DUMP).jobs["runtime"])
    assert batchcast("convert", ".", "--out", "a.csv").returncode == 2
    assert (tmp_path / "a.csv").read_text() == text


def test_convert_replaces_only_its_own_unchanged_file(batchcast, tmp_path):
    assert batchcast("convert", DUMP, "--out", "a.csv").returncode == 0
    assert batchcast("convert", DUMP, "--out", "a.csv").returncode == 0
    (tmp_path / "a.csv").write_text("my notes")
    assert batchcast("convert", DUMP, "--out", "a.csv").returncode == 2
    assert (tmp_path / "a.csv").read_text() == "my notes"
