"""The memory that a job needs because a request is the same on each of its nodes."""

import json

import pytest

GIB = 1_024
HEADER = "JobID|Submit|Start|End|State|NNodes|NCPUS|NTasks|ReqTRES|AllocTRES|MaxRSS|TRESUsageInTot"
TIMES = "1750000000|1750000000|1750003600|COMPLETED"


def step(name="0", nodes=4, tasks=4, largest="20G", total="23G"):
    return f"1.{name}|{TIMES}|{nodes}|16|{tasks}|||{largest}|{total and f'mem={total}'}"


@pytest.mark.parametrize(
    ("steps", "asked", "peak", "needed"),
    [
        ([step()], "node=4,mem=256G", 23, 4 * 20),
        ([step(tasks=16)], "node=4,mem=256G", 23, 4 * 23),
        ([step(tasks=16, largest="2G", total="31G")], "node=4,mem=256G", 31, 4 * 8),
        ([step(tasks=7, largest="2G", total="14G")], "node=4,mem=256G", 14, 4 * 8),
        ([step(largest="")], "node=4,mem=256G", 23, 4 * 23),
        ([step(total="")], "node=4,mem=256G", 80, 4 * 20),
        ([step(tasks="", largest="2G", total="")], "node=4,mem=256G", 2, 16 * 2),
        ([step(total="5G")], "node=4,mem=256G", 20, 4 * 20),
        ([step("batch", 1, 1, "20G", "20G"), step(largest="1G", total="4G")], "node=4,mem=256G", 20, 4 * 21),
        (
            [step("batch", 1, 1, "15G", "15G"), step("extern", 4, 4, "1G", "4G"), step()],
            "mem=256G",
            23,
            4 * 36,
        ),
        ([step("batch", 1, 1, "50G", "50G"), step()], "node=4,mem=256G", 50, 256),  # so not at one time
        ([step("0"), step("1")], "node=4,mem=256G", 46, 4 * 40),
        ([step(tasks=16, largest="10G")], "node=1,mem=256G", 23, 16 * 10),  # it may spread
        ([step(tasks=16)], "node=4,mem=88G", 23, 88),
        ([step(tasks=16)], "node=4,mem=32G", 23, 4 * 20),  # the site enforces no limit
        ([step(tasks=16)], "node=4", 23, 4 * 20),
    ],
)
def test_sacct(load, steps, asked, peak, needed):
    text = "\n".join([HEADER, f"1|{TIMES}|4|16||cpu=16,{asked}|||", *steps]) + "\n"
    job = load(text).jobs.iloc[0]
    assert (job.memory_peak_mib, job.memory_needed_mib) == (peak * GIB, needed * GIB)


def test_sacct_json(load):
    def memory(gib):
        return [{"type": "mem", "count": gib * 2**30}]

    use = {"requested": {"total": memory(23), "max": memory(20)}}
    job = {
        "job_id": 1,
        "state": {"current": ["COMPLETED"]},
        "time": {"submission": 1_750_000_000, "start": 1_750_000_000, "elapsed": 60},
        "required": {"CPUs": 16, "memory_per_node": 64 * GIB},
        "allocation_nodes": 4,
        "steps": [{"step": {"id": "1.0"}, "nodes": {"count": 4}, "tasks": {"count": 4}, "tres": use}],
    }
    found = load(json.dumps({"jobs": [job]})).jobs.iloc[0]
    assert (found.memory_peak_mib, found.memory_needed_mib) == (23 * GIB, 80 * GIB)


@pytest.mark.parametrize(("maxrss", "needed"), [(0, 4 * GIB), (2**30, None)])
def test_grid_engine_may_measure_one_process_of_many(load, maxrss, needed):
    job = {"job_number": 1, "submission_time": 1_750_000_000, "start_time": 1_750_000_000, "slots": 4}
    job |= {"ru_wallclock": 60, "ru_maxrss": 2**20, "maxrss": maxrss, "category": "-l mem_free=8G"}
    assert load(json.dumps(job) + "\n").jobs["memory_needed_mib"].to_numpy(object, na_value=None)[0] == needed
