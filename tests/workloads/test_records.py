"""Cleaning, the covered period and the inferred cluster."""

import numpy as np
import pandas as pd
import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame
from batchcast.workloads.records._period import covered_period
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.records.machine import StatedSize, _infer_machine
from batchcast.workloads.records.screening import _repeated
from batchcast.workloads.table.workload import COLUMNS, NodeShape

DAY = 86_400


def workload(**columns):
    return from_frame(pd.DataFrame({"submit": 0, "runtime": 600, "cores": 1} | columns))


def period(jobs, coverage):
    return covered_period(jobs, 0, Facts(coverage=coverage))


def test_a_plain_frame_becomes_a_job_table():
    frame = pd.DataFrame(
        {"submit": [15, 10, 15, 12, 13], "runtime": [0, 5, 7, None, 1], "cores": [1, 2, 3, 1, 0]}
    )
    before, made = frame.copy(), from_frame(frame, origin=1e9)
    assert made.jobs[["submit", "eligible", "runtime", "cores"]].to_numpy().tolist() == [
        [0, 0, 5, 2],
        [5, 5, 1, 1],
        [5, 5, 7, 3],
    ]
    assert made.jobs.dtypes.astype(str).to_dict() == COLUMNS
    assert (made.origin, made.period, made.dropped) == (1e9 + 10, (0, 12), {"never ran": 1, "no cores": 1})
    pd.testing.assert_frame_equal(frame, before)


def test_datetimes_and_timedeltas():
    frame = pd.DataFrame(
        {"submit": pd.to_datetime(["2024-01-01 01:00"]), "runtime": pd.Timedelta("2min"), "cores": 1}
    )
    made = from_frame(frame, timezone="Europe/Berlin")
    assert (made.origin, made.jobs.runtime[0]) == (1_704_067_200, 120)


def test_missing_and_wrong_columns():
    with pytest.raises(InputError, match="no column 'cores'"):
        from_frame(pd.DataFrame({"submit": [0], "runtime": [1]}))
    with pytest.raises(InputError, match="'runtime' must hold numbers"):
        workload(runtime=["long"])
    with pytest.raises(InputError, match="did you mean 'failed'"):
        workload(state=["FAILED"])


def test_zero_is_unknown_and_times_are_in_order():
    job = workload(submit=[5], eligible=99, start=20, time_limit=0, nodes=0, memory_peak_mib=0).jobs.iloc[0]
    assert (job.eligible, job.start) == (15, 15)
    assert job[["time_limit", "nodes", "memory_peak_mib"]].isna().all()


def test_a_peak_that_copies_the_request_is_no_measurement():
    requests = np.arange(1.0, 101)
    copied = workload(memory_requested_mib=requests, memory_peak_mib=np.maximum(requests, 3))
    assert copied.jobs.memory_peak_mib.isna().all() and "copy of the request" in copied.assumptions[0]
    assert (
        workload(memory_requested_mib=requests, memory_peak_mib=requests / 2)
        .jobs.memory_peak_mib.notna()
        .all()
    )


def test_the_period_leaves_out_an_accounting_logs_lead_in():
    submits = np.append(0, 40 * DAY + np.arange(240) * 3_600)
    jobs = workload(submit=submits, start=np.maximum(submits, 40 * DAY)).jobs
    assert period(jobs, "submitted") == (0, submits[-1])
    assert period(jobs, "ended") == period(jobs, "unknown") == (40 * DAY + 600, submits[-1] + 600)
    assert period(jobs[1:], "ended") == (40 * DAY, submits[-1] + 600)


def test_the_period_leaves_out_a_thin_tail():
    jobs = workload(submit=np.arange(240) * 3_600, runtime=[600] * 239 + [9 * DAY]).jobs
    assert period(jobs, "ended") == (0, 239 * 3_600)


def test_the_cluster_holds_the_peak_load():
    assert workload(cores=[8, 16, 8], start=[0, 0, 600]).machine == (NodeShape("nodes", 3, 8),)
    wide = workload(
        cores=[32] * 40 + [64], nodes=[2] * 40 + [1], gpus=[0] * 40 + [3], submit=np.arange(41) * 600
    )
    assert wide.machine == (NodeShape("nodes", 1, 16, gpus=3), NodeShape("larger", 1, 64, gpus=3))


def test_a_header_is_believed_unless_many_jobs_contradict_it():
    assert _infer_machine(workload(cores=[1, 9]).jobs, stated=StatedSize(4, 99))[0] == (
        NodeShape("nodes", 4, 1),
    )
    machine, notes = _infer_machine(workload(cores=[9] * 6).jobs, stated=StatedSize(4, 4))
    assert machine == (NodeShape("nodes", 6, 9),)
    assert all(note.startswith("Cluster:") for note in notes) and "6 jobs used more" in notes[0]


def test_host_lists_give_groups_with_partitions_and_gpus():
    made = workload(
        hosts=["c[1-3]", "c1", "c1", "gpu1", "gpu1", "gpu2"],
        cores=[6, 4, 4, 2, 2, 1],
        nodes=[3, 1, 1, 1, 1, 1],
        gpus=[0, 0, 0, 1, 1, 1],
        partition=["wide", "small", "small", "gpu", "gpu", "gpu"],
        start=[600, 0, 0, 0, 0, 0],
    )
    assert made.machine == (
        NodeShape("c", 3, 8, partitions=("small", "wide")),
        NodeShape("gpu", 2, 4, gpus=2, partitions=("gpu",)),
    )


@pytest.mark.parametrize("seed", range(15))
def test_every_job_fits_the_inferred_cluster(seed):
    random = np.random.default_rng(seed)
    nodes, first = random.integers(1, 5, 30), random.integers(0, 9, 30)
    columns = {
        "cores": nodes * random.integers(1, 9, 30) + seed % 2,
        "gpus": random.integers(0, 3, 30),
        "nodes": nodes,
    }
    if seed % 3:  # some lists name fewer hosts than the job had
        last = first + (nodes - 1) * (seed % 3 == 1)
        columns["hosts"] = [f"{'ab'[a % 2]}[{a}-{b}]" for a, b in zip(first, last, strict=True)]
    made = workload(submit=random.integers(0, 9_000, 30), partition=random.choice(["p", "q"], 30), **columns)
    for job in made.jobs.itertuples():
        fitting = [
            shape.count
            for shape in made.machine
            if shape.cores * job.nodes >= job.cores and shape.gpus * job.nodes >= job.gpus
            if job.partition in shape.partitions or not shape.partitions
        ]
        assert sum(fitting) >= job.nodes


def test_ids_are_repeats_only_if_they_are_equal():
    long = "x" * 30
    ids = ["7", "17", "a" + long, "b" + long, "7", None, None, "é", "é"]
    made = from_frame(pd.DataFrame({"job_id": ids, "submit": range(9), "runtime": 1, "cores": 1}))
    assert made.jobs.job_id.tolist() == ["7", "17", "a" + long, "b" + long, "7#2", "6", "7#3", "é", "é#2"]


def test_repeated_ids_are_found_whether_or_not_they_ascend():
    rng = np.random.default_rng(0)
    names = np.array(["8", "9", "10", "11", "1a", "100", "9_1", None])
    for _ in range(300):
        picks = rng.integers(len(names), size=rng.integers(1, 5))
        ids = pd.Series(names[np.sort(picks) if rng.random() < 0.7 else picks], dtype="str")
        assert _repeated(ids).tolist() == (ids.duplicated(keep=False) & ids.notna()).tolist()
