"""`collect` on a full disk, against a slurmdbd that refuses, in a federation, and run again later."""

import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from batchcast.experiments.slurm.collecting import collect, collect_script
from batchcast.workloads.errors import RunError
from batchcast.workloads.readers import read

HOUR = 3_600
DAY = 24 * HOUR
PERIOD = """\
for word; do
    case ${option-} in -S) start=$(date -d "$word" +%s) ;; -E) end=$(date -d "$word" +%s) ;; esac
    option=$word
done
"""


def midnight(day):
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())


def calls(slurm, command):
    return re.findall(rf"^{command} .*", (slurm / "calls").read_text(), re.M)


def keep_jobs(slurm, jobs, refuse_if="false", message="Query result exceeds size limit"):
    """Let sacct answer for a period as Slurm does. A job is its start and its end, or None while it runs."""
    lines = [PERIOD, f"if {refuse_if}; then echo 'sacct: error: slurmdbd: {message}' >&2; exit 1; fi"]
    lines.append("echo 'JobID|Submit|Start|End|State|NCPUS'".replace("|", "^|^"))
    for number, (start, end) in enumerate(jobs, 1):
        row = "^|^".join(
            map(str, [number, start, start, end or "Unknown", "COMPLETED" if end else "RUNNING", 1])
        )
        lines.append(f"[ {start} -ge $end ] || [ {end or 2**40} -lt $start ] || echo '{row}'")
    (slurm / "sacct.sh").write_text("\n".join([*lines, "exit 0"]))


def hourly(since, hours=48):
    return [
        (start + 600, start + 660) for start in range(midnight(since), midnight(since) + hours * HOUR, HOUR)
    ]


def test_a_file_that_could_not_be_written_whole_is_fetched_again(slurm, since):
    nodes = "".join(f"NodeName=lynx{number} CPUTot=8 RealMemory=64000\n" for number in range(2_000))
    (slurm / "scontrol-nodes").write_text(nodes)
    (slurm / "scontrol-nodes.sh").write_text('cat "$SITE/$name" 2>/dev/null; exit 0')  # it checks no write
    script = collect_script("site", since)
    little_room = f"trap '' XFSZ; ulimit -f 40\n{script}"
    first = subprocess.run(["sh"], input=little_room, text=True, capture_output=True, check=False)
    assert (first.returncode, "cannot write into" in first.stderr) == (1, True)
    assert not Path("site").exists()
    subprocess.run(["sh"], input=script, text=True, check=True)
    assert Path("site/nodes.txt").read_text() == nodes


def test_what_a_killed_command_printed_is_not_kept(slurm, since):
    (slurm / "scontrol-nodes.sh").write_text("echo NodeName=lynx1 CPUTot=8; kill -9 $$")
    with pytest.raises(RunError, match="the nodes"):
        collect("site", since)
    (slurm / "scontrol-nodes.sh").unlink()
    assert len(collect("site", since).records("nodes")) == 3


def test_a_command_that_prints_nothing_is_named(slurm, since):
    (slurm / "scontrol-partitions").unlink()
    snapshot = collect("site", since)
    assert not snapshot.has("partitions")
    assert snapshot.left_out == ["Left out of the snapshot: the partitions (Slurm printed nothing)."]


@pytest.mark.parametrize("message", ["Too wide of a date range in query", "Socket timed out"])
def test_a_day_that_is_too_much_is_fetched_in_parts(slurm, since, message):
    keep_jobs(slurm, hourly(since), f"[ $((end - start)) -gt {7 * HOUR} ]", message)
    assert collect("site", since).left_out == []
    assert len(read("site").jobs) == 48


def test_an_hour_that_is_always_refused_is_named_and_the_rest_is_kept(slurm, since):
    burst = midnight(since) + 5 * HOUR + 630
    keep_jobs(slurm, hourly(since), f"[ $start -le {burst} ] && [ $end -gt {burst} ]")
    (sentence,) = collect("site", since).left_out
    assert re.search(f"jobs of the hour from {since}T05:.*size limit", sentence)
    assert len(read("site").jobs) >= 46


def test_another_error_stops_it_only_once(slurm, since):
    keep_jobs(slurm, hourly(since), f"[ $start -le {midnight(since)} ]", "Unspecified error")
    with pytest.raises(RunError, match=f"{since}.*Unspecified error"):
        collect("site", since)
    assert "Unspecified error" in collect("site", since).left_out[0]
    assert len(read("site").jobs) == 47


def test_a_later_run_refreshes_the_settings_and_the_jobs_that_had_not_ended(slurm, since):
    start = midnight(since) + HOUR
    keep_jobs(slurm, [(start, None)], f"[ $start -ge {midnight(since) + DAY} ]", "Connection refused")
    with pytest.raises(RunError):
        collect("site", since)
    keep_jobs(slurm, [(start, start + 2 * DAY - HOUR), (start + DAY, None)])
    (slurm / "scontrol-nodes").write_text("NodeName=lynx1 CPUTot=8\n")
    snapshot = collect("site", since)
    assert "RUNNING" not in snapshot.job_files[0].read_text()
    assert len(snapshot.records("nodes")) == 1
    assert list(read("site").jobs["state"]) == ["completed", "running"]


def test_no_query_reaches_the_siblings_in_a_federation(slurm, since):
    collect("site", since)
    for command in ("sacct", "sreport", "sprio", "scontrol"):
        queries = [call for call in calls(slurm, command) if "--helpformat" not in call]
        assert {call.split()[1] for call in queries} == {"--local"}


def test_usage_is_asked_for_in_whole_local_days(slurm, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    snapshot = collect("site", "2d")
    times = re.findall(r"(?:start|end)=\S+T(\S+)", " ".join(calls(slurm, "sreport")))
    assert times == ["00:00:00"] * 12
    assert max(end for _, end in snapshot.usage_periods.values()) == snapshot.since


@pytest.mark.parametrize("setting", ["PriorityType = priority/basic", "PriorityWeightFairShare = 0"])
def test_usage_is_not_asked_for_without_fair_share(slurm, since, setting):
    (slurm / "scontrol-config").write_text(f"ClusterName = orion\n{setting}\n")
    collect("site", since)
    assert calls(slurm, "sreport") == []


def test_usage_reaches_up_to_the_jobs_that_were_not_purged(slurm, since):
    earlier = since - timedelta(5)
    keep_jobs(slurm, [(midnight(earlier), None), *hourly(since, hours=2)])
    snapshot = collect("site", earlier)
    assert max(end for _, end in snapshot.usage_periods.values()) == midnight(since)
    assert re.search(f"ended before {since}.*PurgeJobAfter", snapshot.left_out[0])
