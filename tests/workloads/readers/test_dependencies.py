"""Dependencies as each kind of log shows them, and as transforms and writers carry them."""

import numpy as np
import pandas as pd
import pytest

from batchcast.workloads.anonymise import anonymise
from batchcast.workloads.errors import InputError
from batchcast.workloads.inspection import inspect
from batchcast.workloads.readers import read
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.dependencies import Dependencies
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import DAY
from batchcast.workloads.writers import write

EPOCH = 1_700_000_000


def lists(workload):
    return workload.jobs.set_index("job_id")["depends_on"].dropna().to_dict()


def lags(workload):
    return workload.jobs.set_index("job_id")["eligible_lag"].dropna().to_dict()


def notes(workload):
    return " ".join(workload.assumptions)


def table(cell, ids=("1", "2", "3"), title="depends_on"):
    rows = [f'{job_id},0,10,1,"{cell if job_id == ids[-1] else ""}"' for job_id in ids]
    return "\n".join([f"job_id,submit,runtime,cores,{title}", *rows, ""])


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "1,2",
            " 1 , 2 ,",
            "1;2",
            "1; 2",
            "1 2",
            "1|2",
            "1.0,2.0",
            "01,002",
            "1,2,1",
            "[1, 2]",
            "['1', '2']",
        ),
        *("afterok:1:2", "afterok:1(unfulfilled),afterany:2(unfulfilled)", "1.server:2.server"),
    ],
)
def test_ids_as_people_type_them(load, cell):
    workload = load(table(cell))
    assert lists(workload) == {"3": "1,2"}
    assert "predecessor" not in notes(workload)


@pytest.mark.parametrize("cell", ["", " ", "-", "none", "N/A", "(null)", "[]", "0", "-1", "-1.0"])
def test_cells_that_name_no_job(load, cell):
    assert lists(load(table(cell))) == {}


@pytest.mark.parametrize("ids", [("0", "1"), ("step one", "two"), ("a:1", "b"), ("1.5", "2")])
def test_an_id_is_taken_as_it_stands_if_a_job_has_it(load, ids):
    assert lists(load(table(ids[0], ids, "Dependencies"))) == {ids[1]: ids[0]}


@pytest.mark.parametrize("values", [[None, 1.0], [[], [1]], [None, "1"]])
def test_a_frame_or_parquet_file_may_hold_numbers_or_lists(tmp_path, values):
    frame = pd.DataFrame({"job_id": [1, 2], "submit": 0, "runtime": 9, "cores": 1, "depends_on": values})
    frame.to_parquet(tmp_path / "jobs.parquet")
    assert lists(from_frame(frame)) == lists(read(tmp_path / "jobs.parquet")) == {"2": "1"}


def test_an_unknown_id_is_noted(load):
    workload = load(table("1,99"))
    assert "left out: 1, the first job 3, which names '99'." in notes(workload)
    assert inspect(workload)["jobs_with_dependencies"] == 1


def test_a_cycle_names_the_file(load):
    with pytest.raises(InputError, match=r"log: depends_on has a cycle: job 3 waits for itself"):
        load(table("1,3"))


def test_an_id_with_a_thousands_mark_is_not_taken_for_two(load):
    with pytest.raises(InputError, match="depends_on '1,234' is one job's id"):
        load(table("1,234", ("1", "234", '"1,234"', "1235")))


def test_without_starts_a_chain_sets_the_period_and_the_cluster(load):
    workload = load("job_id,submit,runtime,cores,depends_on\n1,0,600,4,\n2,0,600,4,1\n3,0,600,4,2\n")
    assert (workload.period, inspect(workload)["cores"]) == ((0, 1_800), 4)


def test_a_table_is_followed_even_against_its_starts(load):
    workload = load("job_id,submit,start,runtime,cores,depends_on\n1,0,0,900,1,\n2,0,0,10,1,1\n")
    assert lists(workload) == {"2": "1"}
    assert "before a predecessor had ended: 1. In a replay they wait" in notes(workload)


def sacct(*jobs):
    """A dump of jobs that are given as id, submit, eligible, run time, options and further fields."""
    lines = ["JobID|User|JobName|Submit|Eligible|Start|ElapsedRaw|NCPUS|State|SubmitLine"]
    for job_id, submit, eligible, runtime, options, *more in jobs:
        fields = {"user": "ann", "name": "x", "state": "COMPLETED"} | dict(*more)
        times = f"{EPOCH + submit}|{EPOCH + eligible}|{EPOCH + eligible}|{runtime}"
        lines.append(
            f"{job_id}|{fields['user']}|{fields['name']}|{times}|1|{fields['state']}|sbatch {options} a.sh"
        )
    return "\n".join([*lines, ""])


EARLIER = [("1", 0, 0, 1_000, ""), ("2", 0, 0, 3_000, ""), ("3_0", 0, 0, 500, ""), ("3_1", 0, 0, 2_000, "")]


@pytest.mark.parametrize(
    ("options", "eligible", "ids", "lag"),
    [
        ("--dependency=afterok:1:2", 3_004, "1,2", 4),
        ("-d afterany:1,afternotok:2", 3_000, "1,2", 0),
        ("--depend=1", 1_000, "1", 0),
        ("-dafterok:3", 2_001, "3", 1),
        ("-d afterok:3_*", 2_001, "3", 1),
        ("-d afterok:3_0", 500, "3_0", 0),
        ("-d afterok:2?afterok:1", 1_002, "1", 2),
        ("-d afterok:2?afternotok:1", 3_002, "2", 2),
        ("-d singleton", 3_000, "1,2,3_0,3_1", 0),
        ("-d afterok:1", 2_500, "1", None),
        ("-d afterok:1 --begin=now+1000", 1_010, "1", None),
        ("-d after:2+5,afterok:1", 1_000, "1", 0),
    ],
)
def test_slurms_submit_line(load, options, eligible, ids, lag):
    workload = load(sacct(*EARLIER, ("5", 10, eligible, 10, options)))
    assert lists(workload) == {"5": ids}
    assert lags(workload).get("5") == lag
    assert workload.jobs["eligible"].iloc[-1] == eligible
    assert ("any one of several others: 1." in notes(workload)) == ("?" in options)
    assert ("is not replayed, such as on another's start: 1." in notes(workload)) == ("after:" in options)


def test_corresponding_tasks_and_singletons(load):
    tasks = [("5_0", 9, 500, 10, "-d aftercorr:3"), ("5_1", 9, 2_000, 10, "-d aftercorr:3")]
    singletons = [(f"{6 + n}", 9, 9 + 99 * n, 99, "-d singleton", {"name": "y"}) for n in range(3)]
    assert lists(load(sacct(*EARLIER, *tasks, *singletons))) == {
        "5_0": "3_0",
        "5_1": "3_1",
        "7": "6",
        "8": "7",
    }


def test_a_dependency_that_the_job_did_not_wait_for_was_lifted(load):
    workload = load(sacct(*EARLIER, ("5", 10, 1_000, 10, "-d afterok:1:2")))
    assert lists(workload) == {"5": "1"}
    assert "taken to have been lifted" in notes(workload)


def test_an_id_stands_for_a_jobs_reruns_but_not_for_a_later_job_that_has_it_too(load):
    runs = [("1", 0, 0, 100, "", {"state": "PREEMPTED"}), ("1", 100, 220, 500, ""), ("1", DAY, DAY, 50, "")]
    successors = [("2", 5, 720, 10, "-d afterok:1"), ("3", DAY + 5, DAY + 50, 10, "-d afterok:1")]
    workload = load(sacct(*runs, *successors))
    assert lists(workload) == {"2": "1,1#2", "3": "1#3"}
    assert lists(Transforms(join_preempted=True).apply(workload)) == {"2": "1", "3": "1#3"}


@pytest.mark.parametrize(
    ("later", "found"),
    [
        ([("5", 10, 1_003, 10, "")], {"5": "1"}),
        ([("5", 10, 2_000, 10, "")], {"5": "3"}),
        ([("5", 10, 1_003, 10, "", {"user": "bob"})], {}),
        ([("5", 10, 1_003, 10, "--begin=12:00")], {}),
        ([("5", 10, 1_200, 10, "")], {}),
        ([("5", 990, 1_020, 10, "")], {}),  # submitted by job 1 as it ended, to begin in 30 s
        ([("5_0", 10, 10, 700, ""), ("5_1", 10, 710, 290, ""), ("5_2", 10, 1_000, 10, "")], {}),  # a throttle
        ([("5", 10, 10, 870, "", {"state": "REQUEUED"}), ("5", 880, 1_000, 10, "")], {}),
    ],
)
def test_an_eligible_time_shows_a_dependency(load, later, found):
    workload = load(sacct(*EARLIER, *later))
    assert lists(workload) == found
    assert lags(workload).keys() == found.keys()


def test_begin_times_that_fall_at_an_end_by_chance_show_none(load):
    rng = np.random.default_rng(0)
    submits = np.sort(rng.integers(0, 10 * DAY, 3_000))
    jobs = [
        (str(number), submit, submit + rng.integers(600, 20_000), rng.integers(60, 9_000), "")
        for number, submit in enumerate(submits, start=1)
    ]
    assert lists(load(sacct(*jobs))) == {}


def pbs(kind, job_id, start, end, depend=""):
    times = f"ctime={EPOCH} etime={EPOCH + start} start={EPOCH + start} end={EPOCH + end} Exit_status=0"
    fields = " ".join(filter(None, ["user=ann queue=q", depend, times if kind == "E" else ""]))
    return f"11/14/2023 22:13:20;{kind};{job_id}.pbs.example.org;{fields}\n"


def test_pbs_lists_from_either_job_and_any_record(load, small_blocks):
    records = [
        pbs("Q", "2", 0, 0, r"depend=afterok:1.pbs.example.org@pbs.example.org\:15001"),
        pbs("Q", "5[]", 0, 0, "depend=afterany:4.10.0.0.1"),
        pbs("E", "1", 0, 100, "depend=beforeok:2.pbs.example.org@pbs,beforeany:3.pbs"),
        pbs("E", "2", 100, 200),
        pbs("E", "3", 101, 300, "depend=on:1"),
        pbs("E", "4", 300, 400, "Resource_List.depend=afterok:2.pbs:3.pbs"),
        pbs("E", "5[1]", 400, 500),
        pbs("E", "5[2]", 400, 600),
        pbs("E", "6", 600, 700, "depend=afterokarray:5[].pbs"),
        pbs("E", "7", 500, 700, "depend=afterok:5[1].pbs,runone:8.pbs"),
    ]
    workload = load("".join(records))
    assert lists(workload) == {
        "2": "1",
        "3": "1",
        "4": "2,3",
        "5[1]": "4",
        "5[2]": "4",
        "6": "5",
        "7": "5[1]",
    }
    assert lags(workload) == dict.fromkeys(lists(workload), 0) | {"3": 1}
    assert "is not replayed, such as on another's start: 1." in notes(workload)


def test_swfs_preceding_job_and_think_time(load):
    jobs = [(1, 0, 0, -1, 30), (2, 130, 0, 1, 30), (3, 140, 100, 2, -1)]
    lines = [
        f"{n} {at} {wait} 100 1 -1 -1 1 -1 -1 1 1 1 1 1 1 {job} {think}\n" for n, at, wait, job, think in jobs
    ]
    workload = load("".join(lines))
    assert (lists(workload), lags(workload)) == ({"2": "1", "3": "2"}, {"2": 30})
    assert workload.jobs["eligible"].tolist() == [0, 130, 140]


@pytest.mark.parametrize(("name", "ids"), [("a.parquet", "1,3"), ("a.csv", "1,3"), ("a.swf", "4")])
def test_writers_keep_them_and_swf_the_last_to_end(load, tmp_path, name, ids):
    write(load(sacct(*EARLIER, ("5", 10, 2_004, 10, "-d afterok:1:3"))), tmp_path / name)
    again = read(tmp_path / name)
    assert (lists(again), lags(again)) == ({"5": ids}, {"5": 4})
    assert again.jobs["eligible"].iloc[-1] == 2_004


def test_a_chain_that_is_cut_goes_on_from_where_it_was():
    frame = pd.DataFrame({"submit": 0, "runtime": 600, "cores": 1, "depends_on": [None, "1", "2"]})
    jobs = Transforms(since=700).apply(from_frame(frame)).jobs
    assert jobs.set_index("job_id")["eligible"].to_dict() == {"2": 600, "3": 0}


def test_anonymised_ids_still_match(load):
    workload = anonymise(load(table("align_1,secret,trim", ("align_1", "trim", "call"))))
    first, second, _ = workload.jobs["job_id"]
    assert workload.jobs["depends_on"].iloc[-1].split(",")[::2] == [first, second]
    assert not any(word in workload.jobs.to_csv() + notes(workload) for word in ("align", "secret", "call"))


@pytest.mark.parametrize("change", [{"load": 2.5}, {"resample": True}, {"resample": True, "load": 2}])
def test_a_copy_waits_for_the_copy_that_moved_with_it(change):
    numbers = np.arange(400)
    frame = pd.DataFrame({"job_id": numbers + 1, "submit": numbers * 9_000, "depends_on": numbers})
    workload = from_frame(frame.assign(runtime=100, cores=1, user="ann"))
    jobs = Transforms(**change).apply(workload).jobs
    dependencies = Dependencies(jobs)
    gaps = jobs["submit"] - dependencies.latest(jobs["submit"].to_numpy())
    assert set(gaps) == {9_000, np.inf}
    assert 0 < len(dependencies.incomplete) < len(jobs) / 20
