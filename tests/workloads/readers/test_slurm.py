"""Dumps of a real Slurm 22.05 (see fixtures/README.md), and made-up ones with known traps."""

import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read, slurm

GIB = 1_024
NOT_IN_EVERY_DUMP = ["qos", "memory_per_core"]
DEFAULTS = {
    "Submit": "2024-03-05T07:00:00",
    "Start": "2024-03-05T08:00:00",
    "Elapsed": "00:10:00",
    "State": "COMPLETED",
    "NCPUS": "1",
}


def dump(header, *rows):
    """A dump with these columns last, after whichever of the needed ones they lack."""
    added = {name: value for name, value in DEFAULTS.items() if name not in header.split("|")}
    lines = ["|".join([*added, header]), *("|".join([*added.values(), row]) for row in rows)]
    return "\n".join(lines) + "\n"


def as_of_the_first_dump(jobs):
    """The fixtures were dumped over two seconds, in which one job ran on."""
    return jobs.assign(
        runtime=jobs["runtime"].mask((jobs["state"] == "running") & (jobs["runtime"] == 57), 56)
    )


def assert_same_jobs(*workloads, **tolerances):
    tables = (as_of_the_first_dump(workload.jobs).drop(columns=NOT_IN_EVERY_DUMP) for workload in workloads)
    pd.testing.assert_frame_equal(*tables, **tolerances)


def test_the_documented_command_made_the_fixture(fixtures):
    header = (fixtures / "slurm-22.05.txt").read_text().partition("\n")[0]
    assert slurm.COMMAND.endswith(" " + header.replace("|", ","))
    assert slurm.COMMAND in (Path(__file__).parents[3] / "docs/guides/own-logs.md").read_text()


def test_real_jobs_of_known_memory(fixtures):
    workload = read(fixtures / "slurm-22.05.txt")
    jobs = workload.jobs.set_index("job_id")
    # The MiB that each job held, in how many processes, each with about 8 MiB of Python.
    held = {"1": (100, 1), "2": (300, 1), "3_1": (100, 1), "3_3": (300, 1), "4": (400, 1), "5": (600, 4)}
    held |= {"6": (500, 2), "14": (200, 1), "15": (100, 1), "15#2": (300, 1)}
    for job, (mib, processes) in held.items():
        assert jobs.loc[job, "memory_peak_mib"] == pytest.approx(mib + 8 * processes, abs=2)
    assert jobs.loc[["3_2", "5", "6"], "memory_requested_mib"].tolist() == [400, 1_200, 1_000]
    assert jobs.loc[["1", "7", "14"], "state"].tolist() == ["timed_out", "failed", "cancelled"]
    assert jobs.loc["7", ["name", "gpus", "partition"]].tolist() == ["left|right", 2, "gpu"]
    assert jobs.loc["9", "eligible"] - jobs.loc["9", "submit"] == 20
    assert (len(jobs), workload.dropped) == (17, {})
    assert jobs.loc["18", ["state", "runtime"]].tolist() == ["running", 56]


@pytest.mark.parametrize("name", ["slurm-22.05.json.gz", "slurm-22.05-all.txt.gz"])
def test_other_dumps_give_the_same_table(fixtures, name):
    text, other = read(fixtures / "slurm-22.05.txt"), read(fixtures / name)
    assert_same_jobs(other, text, atol=0.01 if "all" in name else 0, rtol=1e-4)
    assert set(other.jobs.qos) == {"normal"}
    assert (other.origin, other.machine, other.dropped) == (text.origin, text.machine, text.dropped)


def test_fixed_width_in_local_time(fixtures):
    text = read(fixtures / "slurm-22.05.txt")
    fixed = read(fixtures / "slurm-22.05-fixed-width.txt", timezone="Europe/Berlin")
    pd.testing.assert_frame_equal(
        as_of_the_first_dump(fixed.jobs).drop(columns="gpus"), text.jobs.drop(columns="gpus"), rtol=1e-4
    )
    assert fixed.origin == text.origin


@pytest.mark.parametrize("name", ["slurm-22.05.txt", "slurm-22.05.json.gz"])
def test_blocks_make_no_difference(fixtures, name, request):
    whole = read(fixtures / name)
    request.getfixturevalue("small_blocks")
    pd.testing.assert_frame_equal(read(fixtures / name).jobs, whole.jobs)


def test_the_default_columns_get_the_command(fixtures):
    with pytest.raises(InputError, match="lacks Submit, Elapsed") as error:
        read(fixtures / "slurm-22.05-default.txt")
    assert str(error.value).endswith(slurm.COMMAND)


def test_overlapping_dumps_count_a_job_once(fixtures, tmp_path):
    text = (fixtures / "slurm-22.05.txt").read_text()
    (tmp_path / "later").write_text(re.sub(r"Unknown\|\d+\|60\|RUNNING", "1798784524|100|60|COMPLETED", text))
    workload = read([fixtures / "slurm-22.05.txt", fixtures / "slurm-22.05.json.gz", tmp_path / "later"])
    assert (len(workload.jobs), workload.dropped) == (17, {"duplicate": 34})


def test_newer_json(fixtures, load):
    """From 23.02 on, numbers may be objects; from 23.11 on, states are lists and step ids are text."""
    document = json.loads(gzip.decompress((fixtures / "slurm-22.05.json.gz").read_bytes()))
    for job in document["jobs"]:
        job["state"]["current"] = [job["state"]["current"]]
        numbers = [(job["time"], "limit"), (job["array"], "task_id"), (job["het"], "job_offset")]
        for step in job["steps"]:
            step["step"]["id"] = f"{job['job_id']}.{step['step']['id']}"
            numbers += [(step["time"], "start"), (step["time"], "end")]
        for parent, key in numbers:
            parent[key] = {"set": parent[key] is not None, "infinite": False, "number": parent[key] or 0}
    assert_same_jobs(load(json.dumps(document)), read(fixtures / "slurm-22.05.txt"))


def test_a_step_is_the_sum_of_its_tasks(load):
    rows = ["10||16G||", "10.batch|1||20M|mem=20M", "10.0|4||3G|mem=10G"]
    exact = load(dump("JobID|NTasks|ReqMem|MaxRSS|TRESUsageInTot", *rows))
    bounded = load(dump("JobID|NTasks|ReqMem|MaxRSS", *(row.rpartition("|")[0] for row in rows)))
    assert (exact.jobs.memory_peak_mib[0], bounded.jobs.memory_peak_mib[0]) == (10 * GIB, 12 * GIB)
    assert any("may be too high" in sentence for sentence in bounded.assumptions)


def test_steps_in_turn_count_by_the_largest(load):
    rows = ["11|||100|400", "11.batch|1|8M|100|400", "11.0|1|5G|100|200", "11.1|1|7G|200|400"]
    rows = [
        row.replace("|100", "|1709700100").replace("|200", "|1709700200").replace("|400", "|1709700400")
        for row in rows
    ]
    assert load(dump("JobID|NTasks|MaxRSS|Start|End", *rows)).jobs.memory_peak_mib[0] == 7 * GIB


def test_virtual_peaks_on_request(load):
    text = dump("JobID|MaxRSS|MaxVMSize", "1||", "1.batch|1G|3G", "2||", "2.batch|0|0")
    assert load(text, memory="virtual").jobs.memory_peak_mib.fillna(-1).tolist() == [3 * GIB, -1]


def test_request_suffixes(load):
    requests = ["2Gc", "2Gn", "2G", "0n", "16?", "2147486648Mn", "500"]
    jobs = load(
        dump("JobID|NNodes|NCPUS|ReqMem", *(f"{n}|2|8|{text}" for n, text in enumerate(requests)))
    ).jobs
    assert jobs.memory_requested_mib.fillna(-1).tolist() == [16 * GIB, 4 * GIB, 2 * GIB, -1, -1, 24_000, 500]


def test_words_in_time_limits(load):
    jobs = load(dump("JobID|Timelimit", "16|UNLIMITED", "17|Partition_Limit", "18|2-03:00:00")).jobs
    assert jobs.time_limit.fillna(-1).tolist() == [-1, -1, 183_600]


def test_jobs_that_never_started_are_counted(load):
    ran = "2024-03-05T08:00:00|2024-03-05T08:10:00|COMPLETED|10"
    rows = [
        "19|None|2024-03-05T10:00:00|CANCELLED by 501|Partition_Limit",
        "22_[3-9%2]|Unknown|Unknown|PENDING|5",
    ]
    workload = load(dump("JobID|Start|End|State|TimelimitRaw", *rows, f"23+1|{ran}"))
    assert workload.jobs[["job_id", "time_limit"]].to_numpy().tolist() == [["23+1", 600]]
    assert workload.dropped == {"still waiting": 7, "never ran": 1}


@pytest.mark.parametrize("end", ["\n", "|\n"])
def test_delimiters_and_line_breaks_in_names(load, end):
    middle = dump("JobID|JobName|State", "20|left|right|COMPLETED", "21|first\0second|FAILED")
    last = dump("JobID|State|JobName", "20|COMPLETED|left|right", "21|FAILED|first\0second")
    for text in (middle, last):
        jobs = load(text.replace("\n", end).replace("\0", "\n")).jobs
        assert jobs.name.tolist() == ["left|right", "first\nsecond"]
        assert jobs.state.tolist() == ["completed", "failed"]


def test_two_free_text_columns(load):
    rows = ["1|a|b|COMPLETED|x", "2|c|FAILED|[x|y]"]
    assert load(dump("JobID|JobName|State|Constraints", *rows)).jobs.name.tolist() == ["a|b", "c"]


def test_run_time_is_elapsed_not_cpu_time_or_suspension(load):
    header = "JobID|NCPUS|Start|End|Elapsed|Suspended|CPUTimeRAW|TotalCPU"
    rows = ["24|4|2024-03-05T08:00:00|2024-03-05T08:10:00|00:10:00|00:00:00|2400|12:30.500"]
    rows += ["26|1|2024-03-05T08:00:00|2024-03-05T12:00:00|01:00:00|03:00:00|3600|00:01.000"]
    for text in (dump(header, *rows), dump(header, *rows).replace("Elapsed", "UserCPU")):
        assert load(text).jobs.runtime.tolist() == [600, 3_600]
    assert slurm.COMMAND in load(text).assumptions[-2]


def test_the_hour_that_repeats_in_autumn(load):
    rows = ["25|2024-10-27T01:00:00|2024-10-27T02:50:00|2024-10-27T02:10:00|00:20:00"]
    rows += ["26|2024-10-27T01:00:00|2024-10-27T02:50:00|2024-10-27T03:10:00|00:20:00"]
    workload = load(dump("JobID|Submit|Start|End|Elapsed", *rows), timezone="Europe/Berlin")
    assert (workload.origin + workload.jobs.start).tolist() == [1_729_990_200, 1_729_993_800]
    assert workload.jobs.runtime.tolist() == [1_200, 1_200]


def test_every_end_state_held_resources(load):
    jobs = load(dump("JobID|State|Elapsed", "27|TIMEOUT|04:00:00", "28|NODE_FAIL|01:00:00")).jobs
    assert (jobs.runtime.sum(), jobs.state.tolist()) == (18_000, ["timed_out", "node_failed"])


@pytest.mark.parametrize("delimiter", ["|", "^|^", "\t", ";", ",", "|#"])
def test_any_delimiter_with_or_without_a_header(load, delimiter):
    header, row = dump("JobID|ReqNodes|JobName", "1|1.50K|x").replace("|1|1|", "|2000|1|").splitlines()
    row = row.replace("|", delimiter)
    for jobs in (
        load(f"{header.replace('|', delimiter)}\n{row}\n").jobs,
        load(row, columns=header.split("|")).jobs,
    ):
        assert jobs[["job_id", "cores", "nodes", "name"]].to_numpy().tolist() == [["1", 2_000, 1_536, "x"]]


def test_a_dump_that_a_spreadsheet_saved(fixtures, load):
    rows = [line.split("|", 19) for line in (fixtures / "slurm-22.05.txt").read_text().splitlines()]
    rows[0][0] = "Job ID"
    for delimiter in ",|":
        text = "Title\n" + "".join(delimiter.join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)
        pd.testing.assert_frame_equal(load(text).jobs, read(fixtures / "slurm-22.05.txt").jobs)


def test_truncated_dumps(fixtures, load):
    with pytest.raises(InputError, match=r"line 4: .*truncated"):
        load((fixtures / "slurm-22.05.txt").read_text()[:530])
    with pytest.raises(InputError, match="truncated"):
        load(gzip.decompress((fixtures / "slurm-22.05.json.gz").read_bytes())[:150_000])


def column(workload, name):
    return workload.jobs[name].to_numpy(object, na_value=None).tolist()


def test_bars_in_several_columns(load):
    header = "JobID|Constraints|Partition|JobName|State|SubmitLine"
    rows = ["1||batch|a|COMPLETED|sbatch x", "2|x|y|batch|b|c|FAILED|sbatch -C x|y --wrap cat | sort"]
    rows += [f"{number}|x|y|batch|d|FAILED|sbatch x" for number in (3, 4)]
    workload = load(dump(header, *rows))
    assert (column(workload, "features"), workload.dropped) == ([None, "x|y", "x|y", "x|y"], {})
    assert (column(workload, "name"), set(workload.jobs.partition)) == (["a", "b|c", "d", "d"], {"batch"})


def test_the_type_of_gpu_is_the_one_asked_for(load):
    given = "cpu=1,gres/gpu=2,gres/gpu:a100=2"
    rows = [f"1|{given}|{given}", f"2|cpu=1,gres/gpu=2|{given}", f"3||{given}", "4|cpu=1|cpu=1"]
    assert column(load(dump("JobID|ReqTRES|AllocTRES", *rows)), "gpu_type") == ["a100", None, "a100", None]


def test_a_job_that_took_more_nodes_than_it_asked_for_may_spread(load):
    rows = ["1|12|cpu=12,node=1|cpu=12,node=2", "2|12|cpu=12,node=2|cpu=12,node=2"]
    assert column(load(dump("JobID|NCPUS|ReqTRES|AllocTRES", *rows)), "nodes") == [None, 2]


def test_what_only_the_command_line_shows(load):
    rows = [
        "1|b|course|sbatch -N 1 --exclusive --nice=50 -p a,b --mem-per-cpu 1G --gres=gpu:v100:1 run.sh",
        "2|c||sbatch --exclusive=user --nice --partition=a,b --mem=1G run.sh --exclusive",
        "3_1|a||sbatch --parsable -a 1-9%2 --wrap tool --nice=3",
        "4+0|a||sbatch -n1 : -n1 --exclusive run.sh",
        "4+1|a||sbatch -n1 : -n1 --exclusive run.sh",
    ]
    workload = load(dump("JobID|Partition|Reservation|SubmitLine", *rows))
    expected = {
        "exclusive": [True, None, None, None, True],
        "nice": [50, 100, None, None, None],
        "partition": ["a,b", "c", "a", "a", "a"],
        "memory_per_core": [True, False, None, None, None],
        "gpu_type": ["v100", None, None, None, None],
        "reservation": ["course", None, None, None, None],
        "array_throttle": [None, None, 2, None, None],
        "het_job": [None, None, None, "4", "4"],
    }
    assert {name: column(workload, name) for name in expected} == expected


def test_waiting_tasks_show_their_arrays_throttle(load):
    workload = load(dump("JobID|State", "7_1|COMPLETED", "8_1|PREEMPTED", "7_[2-9%3]|PENDING"))
    assert (column(workload, "array_job"), column(workload, "array_throttle")) == (["7", "8"], [3, None])
    assert column(workload, "state") == ["completed", "preempted"]


def test_the_tasks_of_a_throttled_array_are_eligible_together(load):
    zero = 1_700_000_000
    tasks = {"7_1": zero + 10, "7_2": zero + 500, "8_1": zero + 10, "8_2": zero + 500}
    lines = [f"{task}|{zero}|{time}|{time}|{time + 60}|1|COMPLETED" for task, time in tasks.items()]
    lines.append(f"7_[3-9%1]|{zero}|Unknown|Unknown|Unknown|1|PENDING")
    workload = load("\n".join(["JobID|Submit|Eligible|Start|End|NCPUS|State", *lines]))
    assert column(workload, "eligible") == [10, 10, 10, 500]


def test_a_requeued_heterogeneous_job_has_two_starts(load):
    rows = [f"5+{part}|2024-03-05T{hour}:00:00" for hour in (10, 11) for part in (0, 1)]
    jobs = load(dump("JobID|Start", *rows)).jobs.sort_values("start")
    assert (jobs.het_job.tolist(), jobs.eligible.tolist()) == (
        ["5", "5", "5#2", "5#2"],
        [0, 0, 11_400, 11_400],
    )


def test_json_runs_that_were_requeued_or_resized_count(load):
    def job(number, end, *state):
        time = {"submission": 1_700_000_000, "start": end and 1_700_000_000, "end": end, "elapsed": 60}
        required = {"CPUs": 2, "memory_per_cpu": 100}
        return {"job_id": number, "state": {"current": state}, "time": time, "required": required}

    end = 1_700_000_060
    jobs = [
        job(1, end, "PENDING", "REQUEUED"),
        job(2, end, "PENDING", "RESIZING"),
        job(3, 0, "PENDING", "REQUEUED"),
    ]
    workload = load(json.dumps({"jobs": jobs}))
    assert (column(workload, "state"), workload.dropped) == (
        ["cancelled", "completed"],
        {"still waiting": 1},
    )
    assert (column(workload, "memory_requested_mib"), column(workload, "memory_per_core")) == (
        [200, 200],
        [True, True],
    )


def test_a_snapshot_is_a_log(tmp_path):
    (tmp_path / "site/jobs").mkdir(parents=True)
    waiting = "2_[1-3]|PENDING|"
    files = {
        "snapshot.txt": "Format=1\nSince=1709600000\nUntil=1709800000\nTimeZone=Asia/Tokyo\n",
        "left-out.txt": "Left out of the snapshot: the shares.\n",
        "qos.txt": "Name|Priority|State|Start|End\n",
        "jobs/1.txt": dump("JobID|State|MaxRSS", "1|COMPLETED|", "1.0|COMPLETED|1G", waiting),
        "jobs/2.txt": dump("JobID|State|MaxRSS", "1|COMPLETED|", "1.1|COMPLETED|2G", waiting),
        "jobs/3.txt": dump("JobID|State|MaxRSS"),
    }
    for name, text in files.items():
        (tmp_path / "site" / name).write_text(text.replace("|", "^|^"))
    workload = read(tmp_path / "site")
    assert (workload.name, workload.timezone, workload.dropped) == (
        "site",
        "Asia/Tokyo",
        {"still waiting": 3},
    )
    assert column(workload, "memory_peak_mib") == [2 * GIB]
    assert "Left out of the snapshot: the shares." in workload.assumptions


def test_a_spreadsheets_day_numbers_are_refused(load):
    with pytest.raises(InputError, match=r"line 2: .* day number"):
        load(dump("JobID|Submit", "1|45364.25"))


def test_a_start_that_slurmdbd_lost_comes_from_the_first_step(load):
    workload = load(
        "JobID|Submit|Start|End|ElapsedRaw|State|NCPUS|NodeList\n"
        "1|1700000000|None|1700000100|0|COMPLETED|4|None assigned\n"
        "1.batch|1700000030|1700000030|1700000100|70|COMPLETED|4|n1\n"
        "2|1700000000|None|1700000100|0|FAILED|4|None assigned\n"
    )
    assert workload.jobs[["job_id", "start", "runtime"]].to_numpy().tolist() == [["1", 30, 70]]
    assert workload.dropped == {"never ran": 1}
