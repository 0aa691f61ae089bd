"""A scenario file without keys is a slip, and never stands for the defaults."""

import pytest

from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.workloads.errors import InputError


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (b" \t\r\n\r\n", "is empty"),
        (b'# [workload]\n\n  # trace = "jobs.csv"', "has only comments"),
    ],
)
def test_a_file_without_keys_is_refused(tmp_path, content, cause):
    (tmp_path / "site.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"site\.toml: the scenario {cause}"):
        load_scenario(tmp_path / "site.toml", {"workload.days": 1})


@pytest.mark.parametrize("command", ["run", "sweep", "advise", "calibrate", "check"])
def test_every_command_refuses_it_and_writes_nothing(batchcast, tmp_path, command):
    (tmp_path / "site.toml").write_text("# to do\n")
    done = batchcast(command, "site.toml", *(["--update"] if command == "check" else ["--out", "out"]))
    assert done.returncode != 0
    assert "site.toml: the scenario has only comments" in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["site.toml"]
