"""A table's own columns, from reading to storing."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from batchcast.experiments.runs.runner import given_workload
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.workloads.anonymise import anonymise
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read
from batchcast.workloads.readers.tables import csv
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.own_columns import own_columns, policy_columns
from batchcast.workloads.table.workload import COLUMNS
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import DAY, HOUR
from batchcast.workloads.writers import write

TABLE = """id,submit,runtime,cores,deadline,Cost Centre,weight,rank,flex,note,deferred
2,2024-03-01 10:00,60,1,2024-03-02 10:00,007,1.5,3,yes,=1+1,a
1,2024-03-01 09:00,60,1,2024-03-01 12:00,120,2,,no,None,b
3,2024-03-01 11:00,,1,2024-03-01 12:00,999,2,1,no,never ran,c
4,2024-03-01 12:00,60,1,,007,NA,-2,,"dear, sir"
"""


@pytest.fixture
def load(tmp_path):
    def call(text, **options):
        (tmp_path / "log.csv").write_text(text)
        return read(tmp_path / "log.csv", **options)

    return call


def values(column):
    return column.to_numpy(object, na_value=None).tolist()


def test_each_column_gets_its_type_and_stays_with_its_job(load):
    workload = load(TABLE, timezone="Europe/Berlin")
    own = workload.jobs[own_columns(workload.jobs)]
    assert {name: (str(column.dtype), values(column)) for name, column in own.items()} == {
        "deadline": ("float64", [3 * HOUR, 25 * HOUR, None]),
        "Cost Centre": ("category", ["120", "007", "007"]),
        "weight": ("float64", [2, 1.5, None]),
        "rank": ("Int64", [None, 3, -2]),
        "flex": ("boolean", [False, True, None]),
        "note": ("category", ["None", "=1+1", "dear, sir"]),
        "deferred": ("category", ["b", "a", None]),
    }
    assert workload.time_columns == ("deadline",)
    assert "Other columns kept: deadline (times), Cost Centre (text)" in " ".join(workload.assumptions)


@pytest.mark.parametrize("name", ["jobs.parquet", "jobs.csv"])
def test_they_are_stored_and_reopened(load, tmp_path, name):
    workload = load(TABLE, timezone="Europe/Berlin")
    write(workload, tmp_path / name)
    again = read(tmp_path / name)
    own = own_columns(workload.jobs)
    pd.testing.assert_frame_equal(again.jobs[own_columns(again.jobs)], workload.jobs[own])
    assert again.time_columns == ("deadline",)


def test_stored_tables_with_other_origins_share_one_clock(load, tmp_path):
    write(load(TABLE), tmp_path / "a.parquet")
    write(
        load("id,submit,runtime,cores,deadline\n9,2024-03-02 09:00,5,1,2024-03-03\n"), tmp_path / "b.parquet"
    )
    jobs = read([tmp_path / "a.parquet", tmp_path / "b.parquet"]).jobs
    assert values(jobs["deadline"]) == [3 * HOUR, 25 * HOUR, None, 39 * HOUR]
    assert values(jobs["rank"]) == [None, 3, -2, None]


@pytest.mark.parametrize(
    ("title", "submit", "cell", "expected", "is_time"),
    [
        ("deadline", "1000", "1500", 500, True),
        ("deadline", "1700000000", "1700000500", 500, True),
        ("due", "1700000000000", "1700000500000", 500, True),
        ("deadline", "1700000000", "3600", 3600, False),  # a duration
        ("finish_by", "1000", "1500", 500, True),
        ("submitted_by", "1000", "1500", 1500, False),
        ("budget", "1000", "1500", 1500, False),
        ("python", "2024-03-01", "3.10.14", "3.10.14", False),
        ("compiler", "2024-03-01", "2021.4.10", "2021.4.10", False),
        ("deadline", "2024-03-21", "22.03.24", DAY, True),
        ("review", "2024-03-21", "22.03.2024", DAY, True),
        ("deadline", "1000", "2024-03-01", "2024-03-01", False),  # the log has no dates
        ("review", "25/03/2024 00:00", "01/04/2024 00:00", 7 * DAY, True),
        ("review", "2024-03-01", "01/04/2024", "01/04/2024", False),  # January or April
        ("version", "2024-03-01", "1.2.3", "1.2.3", False),
        ("note", "2024-03-01", "redo of May 2024", "redo of May 2024", False),
    ],
)
def test_which_columns_are_moments(load, title, submit, cell, expected, is_time):
    workload = load(f"submit,runtime,cores,{title}\n{submit},60,1,{cell}\n")
    assert (workload.jobs[title][0], bool(workload.time_columns)) == (expected, is_time)


def test_later_rows_may_change_a_type(load, monkeypatch):
    monkeypatch.setattr(csv, "_BATCH", 1)
    rows = ["1,1,,2024-03-02", "2.5,x,yes,soon"]
    workload = load("submit,runtime,cores,a,b,c,due\n" + "".join(f"2024-03-01,9,1,{row}\n" for row in rows))
    found = [values(workload.jobs[name]) for name in ("a", "b", "c", "due")]
    assert found == [[1, 2.5], ["1", "x"], [None, True], ["2024-03-02", "soon"]]


def test_frames_and_parquet_files_keep_their_types(tmp_path):
    submit = pd.to_datetime(["2024-03-01", "2024-03-02"])
    frame = pd.DataFrame({"submit": submit, "runtime": 60, "cores": 1, "skip": ["a", None], "n": [1, 2]})
    frame = frame.assign(due=submit + pd.Timedelta("2h"), slack=pd.Timedelta("1h"), flex=[True, None])
    frame.assign(tags=[["a"], []], day=datetime.date(2024, 3, 3)).to_parquet(tmp_path / "log.parquet")
    stored = read(tmp_path / "log.parquet")
    for jobs in (from_frame(frame).jobs, stored.jobs):
        found = [values(jobs[name]) for name in ("skip", "n", "due", "slack", "flex")]
        assert found == [["a", None], [1, 2], [2 * HOUR, 26 * HOUR], [HOUR, HOUR], [True, None]]
    assert values(stored.jobs["day"]) == [2 * DAY] * 2
    assert "Columns not used: tags." in " ".join(stored.assumptions)


def test_policies_see_nothing_of_how_a_job_went(load):
    hidden = ["attempts", "over_limit", "ExitCode", "CPU time (s)", "gpu_util", "MaxVMSize", "finish"]
    shown = ["deadline", "max_wait", "power_class", "priority", "priority"]
    titles = ["submit", "runtime", "cores", "end", "state", "recorded_start", "", *hidden, *shown]
    jobs = load(",".join(titles) + "\n0,9,1,9,failed" + ",1" * (len(titles) - 5) + "\n").jobs
    assert policy_columns(jobs) == [*shown[:-1], "priority_2"]
    assert own_columns(jobs)[:7] == ["recorded_attempts", "recorded_over_limit", *hidden[2:]]


def test_commands_are_kept_only_if_named(load):
    text = "submit,runtime,cores,SubmitLine,job_script,env,description\n0,9,1,a,b,c,d\n"
    assert own_columns(load(text).jobs) == ["description"]
    assert own_columns(load(text, other_columns="env").jobs) == ["env"]


def test_a_wide_table_keeps_the_first_or_the_named_columns(load):
    text = "submit,runtime,cores," + ",".join(f"c{n}" for n in range(150)) + "\n0,9,1" + ",1" * 150 + "\n"
    workload = load(text)
    assert own_columns(workload.jobs) == [f"c{n}" for n in range(100)]
    assert "Columns not used: c100, " in " ".join(workload.assumptions)
    assert own_columns(load(text, other_columns=["c149"]).jobs) == ["c149"]
    assert own_columns(load(text, other_columns=[]).jobs) == []
    with pytest.raises(InputError, match="no other column 'cc149'; did you mean 'c149'"):
        load(text, other_columns="cc149")


@pytest.mark.parametrize(
    "keys", [{"since": "9d"}, {"jitter": "3h"}, {"load": 2.5}, {"resample": True}, {"fit_cores": 8}]
)
def test_a_deadline_moves_with_its_job(keys):
    submit = 500 + np.arange(120) * 6.0 * HOUR
    slack = np.arange(120) + 1_000
    frame = pd.DataFrame({"submit": submit, "deadline": submit + slack, "slack": slack, "empty": np.nan})
    jobs = Transforms(**keys).apply(from_frame(frame.assign(runtime=60, cores=2, user="ann"))).jobs
    assert own_columns(jobs) == ["deadline", "slack", "empty"]
    assert (jobs["deadline"] - jobs["submit"] == jobs["slack"]).all()


@pytest.mark.parametrize(
    ("keep", "ids"),
    [
        ({"Cost Centre": "0*"}, ["2", "4"]),
        ({"Cost Centre": 120}, ["1"]),
        ({"weight": {"min": 1.6}}, ["1"]),
        ({"rank": [3, "-2"]}, ["2", "4"]),
        ({"flex": True}, ["2"]),
        ({"flex": "no"}, ["1"]),
        ({"deadline": {"max": "4h"}}, ["1"]),
        ({"deadline": {"min": datetime.date(2024, 3, 2)}}, ["2"]),
    ],
)
def test_conditions_use_them(load, keep, ids):
    assert Transforms(keep=keep).apply(load(TABLE)).jobs["job_id"].tolist() == ids


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ({"dedline": 1}, "workload.keep: log has no column 'dedline'; did you mean 'deadline'"),
        ({"cost centre": 1}, "did you mean 'Cost Centre'"),
        ({"note": {"min": 1}}, "workload.keep.note: the column holds text"),
        ({"weight": "heavy"}, "cannot read 'heavy', as the column holds numbers"),
        ({"note": 1.1}, "holds text, so put the value in quotes"),
        ({"flex": 7}, "holds true or false"),
        ({"deadline": {"max": "soon"}}, "holds times"),
    ],
)
def test_a_wrong_condition_is_explained(load, keep, message):
    with pytest.raises(InputError, match=message):
        Transforms(keep=keep).apply(load(TABLE))


def test_anonymising_leaves_them_out_with_the_hosts(load, tmp_path):
    hidden = anonymise(load("submit,runtime,cores,nodelist,mail,due\n0,9,1,vault7,ann@example.org,50\n"))
    write(hidden, tmp_path / "out.csv")
    assert list(hidden.jobs) == list(COLUMNS)
    assert hidden.time_columns == ()
    text = (tmp_path / "out.csv").read_text() + repr(hidden.machine)
    assert "vault" not in text
    assert "ann@" not in text


def test_a_condition_on_hosts_looks_at_each_one(load):
    workload = load('id,submit,runtime,cores,hosts\n1,0,9,2,"n[1-2]"\n2,0,9,1,n3\n3,0,9,1,n[4-\n')
    assert values(workload.jobs["hosts"]) == ["n[1-2]", "n3", None]
    assert Transforms(keep={"hosts": "n2"}).apply(workload).jobs["job_id"].tolist() == ["1"]


@pytest.mark.parametrize("hosts", ["n[5-1]", "n[1-99999999999]", "r[1-9999]n[1-9999]", "n[1-3,9-8]"])
def test_no_unreadable_list_of_hosts_is_kept(hosts):
    lists = [hosts, "r[1-2]n[1-2]", "gpu-2,9-8"]
    workload = from_frame(pd.DataFrame({"submit": 0, "runtime": 9, "cores": 4, "hosts": lists}))
    assert values(workload.jobs["hosts"]) == [None, *lists[1:]]
    assert "The hosts of 1 job are no list" in " ".join(workload.assumptions)
    assert len(Transforms(drop={"hosts": "r1n2"}).apply(workload).jobs) == 2


@pytest.mark.parametrize(("wanted", "kept"), [(None, ["team", "due"]), ([], []), (["email"], ["email"])])
def test_one_choice_holds_for_every_source(tmp_path, wanted, kept):
    own = {"submit_line": "TOKEN=abc", "email": "a@b.c", "team": "x", "due": 50}
    frame = pd.DataFrame({"submit": [0], "runtime": 9, "cores": 1, **own})
    whole = from_frame(frame, other_columns=list(own))
    write(whole, tmp_path / "jobs.parquet")
    scenario = Scenario().with_settings({"workload.other_columns": wanted})
    found = [given_workload(scenario, frame), read(tmp_path / "jobs.parquet", other_columns=wanted)]
    if wanted is not None:
        found.append(given_workload(scenario, whole))
    for workload in found:
        assert own_columns(workload.jobs) == kept
        assert workload.time_columns == tuple({"due"} & set(kept))
        assert "submit_line (text)" not in " ".join(workload.assumptions)
        assert "no effect" not in " ".join(workload.assumptions)


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("x", "1.10 1.1", None),
        ("x", "1.10 1.9", None),
        ("AppVersion", "1.10 1.11", None),
        ("x", "12e3 1234", None),
        ("x", "+4912 12", None),
        ("x", "no NO", None),
        ("x", "none unknown", None),
        ("x", "1.10 2.25 3", [1.1, 2.25, 3]),
        ("x", "1e-05 1.5E3", [1e-5, 1500]),
        ("ticket_id", "12 13", [12, 13]),
    ],
)
def test_text_stays_text_where_a_type_would_change_it(load, title, cells, expected):
    jobs = load(f"submit,runtime,cores,{title}\n" + "".join(f"0,9,1,{cell}\n" for cell in cells.split())).jobs
    assert values(jobs[title]) == (expected or cells.split())


def test_numbers_that_stayed_text_match_by_spelling_or_by_bounds(load):
    workload = load("id,submit,runtime,cores,v\n1,0,9,1,1.10\n2,0,9,1,1.1\n3,0,9,1,2\n")
    assert Transforms(keep={"v": "1.10"}).apply(workload).jobs["job_id"].tolist() == ["1"]
    assert Transforms(keep={"v": {"max": 1.5}}).apply(workload).jobs["job_id"].tolist() == ["1", "2"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("2024-03-02", "asap", ["2024-03-02", "asap"]),
        ("2024-03-02", "7200", ["2024-03-02", "7200"]),
        ("2024-03-02", "1709424000", [DAY, 2 * DAY]),
        ("2", "x", ["2", "x"]),
        ("1.10", "1.1", ["1.10", "1.1"]),
    ],
)
def test_a_column_has_one_type_for_all_files(tmp_path, first, second, expected):
    for number, cell in enumerate([first, second]):
        text = f"id,submit,runtime,cores,deadline\n{number},2024-03-01,9,1,{cell}\n"
        (tmp_path / f"{number}.csv").write_text(text)
    assert values(read(tmp_path).jobs["deadline"]) == expected


def test_a_stored_moment_beside_a_duration_is_a_date_in_text(load, tmp_path):
    write(load("id,submit,runtime,cores,due\n1,2024-03-01,9,1,2024-03-02\n"), tmp_path / "a.parquet")
    write(load("id,submit,runtime,cores,due\n2,2024-03-05,9,1,7200\n"), tmp_path / "b.parquet")
    jobs = read([tmp_path / "a.parquet", tmp_path / "b.parquet"]).jobs
    assert values(jobs["due"]) == ["2024-03-02 00:00:00+00:00", "7200"]


def test_odd_columns_of_frames_and_parquet_files(tmp_path):
    day = datetime.date(2024, 3, 1)
    columns = {"submit": [datetime.datetime(2024, 3, 1)] * 2, "runtime": [9, 9], "cores": [1, 1]}
    columns |= {"fixed": pa.array([b"\xff"] * 2, pa.binary(1))}
    columns |= {"coded": pa.array([b"\xff"] * 2).dictionary_encode()}
    columns |= {
        "day": [day, datetime.date.max],
        "zoned": [datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)] * 2,
    }
    table = pa.table(columns)
    pq.write_table(table, tmp_path / "log.parquet")
    never = (datetime.date.max - day).days * DAY
    for workload in (
        read(tmp_path / "log.parquet", timezone="Europe/Berlin"),
        from_frame(table.to_pandas(), timezone="Europe/Berlin"),
    ):
        assert own_columns(workload.jobs) == ["day", "zoned"]
        assert values(workload.jobs["day"]) == [0, never]
        assert values(workload.jobs["zoned"]) == [never + HOUR] * 2
        assert len(Transforms(keep={"day": {"max": "2024-03-03"}}).apply(workload).jobs) == 1


def test_the_schedulers_titles_of_what_a_job_did_are_hidden():
    hidden = [
        "wallclock",
        "ru_wallclock",
        "ru_maxrss",
        "maxvmem",
        "iow",
        "Planned",
        "PlannedCPURAW",
        "Reserved",
        "TRESUsageInTot",
        "AveCPUFreq",
        "time_end",
        "cput",
        "exec_vnode",
        "run_count",
        "resources_used.mem",
        "pend_time",
        "avg_mem",
    ]
    shown = ["wallclock_req", "Resource_List.walltime", "ReqCPUFreq", "planned_start", "WCKey", "h_vmem"]
    assert policy_columns(pd.DataFrame(columns=[*hidden, *shown])) == shown
