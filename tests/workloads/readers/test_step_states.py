"""Slurm calls a job completed even if its steps failed or ran out of memory."""

import json

import pytest

from batchcast.experiments import run
from batchcast.experiments.advising._messages import messages
from batchcast.experiments.runs.suggestions import MEMORY, TIME, waste
from batchcast.workloads.readers import read
from batchcast.workloads.writers import write

ZERO = 1_750_000_000
FLAGS = ["step_failed", "step_out_of_memory"]


def as_text(steps, jobs=1, peak="5G"):
    rows = ["JobID|User|Submit|Start|End|Timelimit|State|NNodes|NCPUS|NTasks|ReqMem|MaxRSS"]
    for job in range(1, jobs + 1):
        times = f"{ZERO + job}|{ZERO + job}|{ZERO + job + 300}"
        rows.append(f"{job}|ann|{times}|1-00:00:00|COMPLETED|1|4||64G|")
        rows += [f"{job}.{name}||{times}||{state}|1|4|1||{peak}" for name, state in steps.items()]
    return "\n".join(rows) + "\n"


def as_unmeasured_text(steps):
    return as_text(steps, peak="")


def as_json(steps, spelled=str):
    job = {
        "job_id": 1,
        "state": {"current": spelled("COMPLETED")},
        "time": {"submission": ZERO, "start": ZERO, "elapsed": 300},
        "required": {"CPUs": 4},
        "steps": [{"step": {"id": f"1.{name}"}, "state": spelled(state)} for name, state in steps.items()],
    }
    return json.dumps({"jobs": [job]})


def as_later_json(steps):
    return as_json(steps, lambda state: [state])


def flags(workload):
    return [name for name in FLAGS if workload.jobs[name].any()]


@pytest.mark.parametrize("dump", [as_text, as_unmeasured_text, as_json, as_later_json])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ({"batch": "COMPLETED", "extern": "CANCELLED", "0": "COMPLETED"}, []),
        ({"0": "FAILED", "1": "COMPLETED"}, ["step_failed"]),
        ({"0": "CANCELLED by 501"}, ["step_failed"]),
        ({"0": "OUT_OF_MEMORY", "1": "COMPLETED"}, FLAGS),
        ({"batch": "OUT_OF_MEMORY"}, ["step_out_of_memory"]),
    ],
)
def test_a_job_keeps_its_own_state_and_is_flagged(load, dump, steps, expected):
    workload = load(dump(steps))
    assert list(workload.jobs["state"]) == ["completed"]
    assert flags(workload) == expected


def test_a_step_counts_whichever_dump_it_is_in(tmp_path):
    (tmp_path / "1.txt").write_text(as_text({"0": "COMPLETED"}))
    (tmp_path / "2.txt").write_text(as_text({"1": "OUT_OF_MEMORY"}))
    assert flags(read(tmp_path)) == FLAGS


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.parquet"])
def test_the_flags_are_kept_in_our_own_files(load, tmp_path, name):
    write(load(as_text({"0": "OUT_OF_MEMORY"})), tmp_path / name)
    assert flags(read(tmp_path / name)) == FLAGS


@pytest.mark.parametrize("state", ["COMPLETED", "FAILED", "OUT_OF_MEMORY"])
def test_only_completed_steps_are_grounds_for_a_suggestion(tmp_path, state):
    (tmp_path / "log").write_text(as_text({"0": state}, jobs=20))
    result = run({"workload": {"trace": str(tmp_path / "log")}})
    wastes = [waste(result.jobs, resource, node_cores=4) for resource in (MEMORY, TIME)]
    suggests = [bool(found and len(found.suggestions)) for found in wastes]
    suggests.append(result.memory_advice["suggested_option"].notna().any())
    assert suggests == [state == "COMPLETED"] * 3


def test_a_suggestion_holds_the_batch_script_beside_a_step(tmp_path):
    (tmp_path / "log").write_text(as_text({"batch": "COMPLETED", "0": "COMPLETED"}, jobs=20, peak="15G"))
    result = run({"workload": {"trace": str(tmp_path / "log")}})
    text = messages([waste(result.jobs, MEMORY, node_cores=4)], 86_400)["messages/ann.txt"]
    assert "left 53%" in text and "used at most 30 GiB" in text and "try --mem=44G" in text
    assert result.memory_advice["suggested_option"].item() == "--mem=44G"
