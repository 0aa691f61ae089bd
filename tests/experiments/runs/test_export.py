"""Exports hold the result's numbers, as other tools read them."""

import csv
from pathlib import Path

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.checks import regression
from batchcast.experiments.runs.export import _batsim_jobs, export
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read
from batchcast.workloads.table.own_columns import policy_columns

# On two nodes of four cores: job 3 waits for job 1, job 4 can never fit, and job 5 is stopped at its limit.
JOBS = pd.DataFrame(
    {
        "job_id": ["1", "2", "3", "4", "5"],
        "submit": [0, 0, 10, 20, 300],
        "runtime": [100, 200, 50, 10, 80],
        "time_limit": [100, 200, None, 10, 60],
        "cores": [2, 3, 5, 9, 1],
        "name": ["=1+1", "@SUM(A1)", 'a,"b"\nc', "<script>", "-2"],
    }
)
SCENARIO = {"cluster": {"nodes": [{"count": 2, "cores": 4}]}, "scheduler": {"enforce_limits": True}}


@pytest.fixture
def folder(tmp_path):
    run(SCENARIO, trace=JOBS, out=tmp_path / "result")
    return tmp_path / "result"


@pytest.mark.parametrize("detail", [False, True])
def test_batsim_columns_worked_out_on_paper(detail):
    table = _batsim_jobs(run(SCENARIO, trace=JOBS, detail=detail))
    assert table["allocated_resources"].tolist() == ["0-1", "2-4", "0-1 5-7", "", "0"]
    assert table["success"].tolist() == [1, 1, 1, 0, 0]
    assert table["final_state"].tolist()[3:] == ["REJECTED", "COMPLETED_WALLTIME_REACHED"]
    columns = ["waiting_time", "execution_time", "turnaround_time", "stretch", "requested_time"]
    assert table.loc[2, columns].tolist() == [90, 50, 140, 2.8, -1]


@pytest.mark.parametrize("detail", [False, True])
def test_evalys_finds_the_same_utilisation(tmp_path, detail):
    jobset = pytest.importorskip("evalys.jobset")
    settings = {"workload.days": 2, "power.policy": "timeout", "events.failures.mtbf": "60d"}
    result = run(settings=settings | {"scheduler.max_cores_per_user": 1_000}, detail=detail)
    assert result.metrics["requeues"] and result.metrics["jobs_rejected"]
    (file,) = export(result, "batsim", tmp_path)
    jobs = jobset.JobSet.from_csv(file, resource_bounds=(0, 8_999))

    load, (begin, end) = jobs.utilisation["load"], result.summary["window"]
    area = (load.to_numpy()[:-1] * load.index.to_series().clip(begin, end).diff().iloc[1:]).sum()
    assert area / (end - begin) / jobs.MaxProcs == pytest.approx(result.metrics["core_utilisation"], rel=1e-9)

    ran = jobs.df.dropna(subset="starting_time").sort_values("starting_time")
    assert (ran["proc_alloc"] == ran["requested_number_of_resources"]).all()
    free_at = [0.0] * 9_000
    for job in ran.itertuples():
        for core in job.allocated_resources:
            assert free_at[core] <= job.starting_time
            free_at[core] = job.finish_time
    if detail:
        last = result.placements.merge(result.jobs[["job_id", "attempts"]]).query("attempt == attempts")
        nodes = last.groupby("job_id")["node"].agg(set)
        assert all(
            {core // 24 for core in job.allocated_resources} == nodes[job.jobID] for job in ran.itertuples()
        )


def test_swf_reads_back_as_the_simulated_schedule(folder):
    workload = read(export(folder, "swf"))
    assert workload.jobs["start"].tolist() == [0, 0, 100, 300]
    assert workload.jobs["runtime"].tolist() == [100, 200, 50, 60]
    assert workload.jobs["state"].tolist() == ["completed"] * 3 + ["failed"]
    assert workload.dropped == {"never ran": 1}
    assert sum(shape.count * shape.cores for shape in workload.machine) == 8


def test_csv_holds_every_table_and_the_metrics(folder):
    names = {file.stem for file in export(folder, "csv")}
    assert names == {"metrics", *(file.stem for file in folder.glob("*.parquet"))}
    assert pd.read_csv(folder / "jobs.csv")["wait"].dropna().tolist() == [0, 0, 90, 0]
    assert pd.read_csv(folder / "metrics.csv", index_col="metric").loc["jobs_rejected", "value"] == 1


@pytest.mark.parametrize(("format", "column"), [("csv", "name"), ("batsim", "profile")])
def test_hostile_names_stay_text(folder, format, column):
    with export(folder, format)[0].open(newline="") as file:
        names = [row[column] for row in csv.DictReader(file)]
    assert names == ["'=1+1", "'@SUM(A1)", 'a,"b"\nc', "<script>", "'-2"]


def test_an_export_can_be_repeated_and_its_result_replaced(folder):
    for format in ("csv", "batsim", "swf", "csv"):
        export(folder, format)
    run(SCENARIO, trace=JOBS, out=folder)
    assert not list(folder.glob("*.csv"))


def test_a_users_file_is_never_overwritten(folder):
    (folder / "timeline.csv").write_text("mine")
    before = sorted(folder.iterdir())
    with pytest.raises(InputError, match=r"timeline\.csv exists and differs"):
        export(folder, "csv")
    assert (folder / "timeline.csv").read_text() == "mine" and sorted(folder.iterdir()) == before


def test_the_command_writes_to_a_folder_or_a_file(folder, batchcast, tmp_path):
    assert (
        batchcast("export", "result", "--format", "swf", "--out", "new/logs").stdout == "new/logs/jobs.swf\n"
    )
    assert [path.name for path in (tmp_path / "new/logs").iterdir()] == ["jobs.swf"]
    assert export(folder, "batsim", tmp_path / "jobs.csv") == [tmp_path / "jobs.csv"]


@pytest.mark.parametrize(
    ("source", "format", "out", "message"),
    [
        ("result", "xlsx", "new", "unknown format 'xlsx'"),
        ("result", "swf", "jobs.csv", "must end in .swf"),
        ("result", "csv", "result/summary.json", "cannot write into"),
        ("absent", "csv", "new", "not a batchcast result"),
    ],
)
def test_bad_arguments_are_refused(folder, source, format, out, message):
    with pytest.raises(InputError, match=message):
        export(folder.parent / source, format, folder.parent / out)


def test_a_split_job_is_exported_with_its_energy_and_room_for_its_work(tmp_path):
    jobs = pd.DataFrame({"submit": [0], "runtime": 250, "cores": 4, "power_w": 300})
    result = run(
        SCENARIO | {"workload": {"route": [{"max_time_limit": 100, "over_limit": "split"}]}}, trace=jobs
    )
    assert _batsim_jobs(result)["consumed_energy"].tolist() == pytest.approx([75_000])
    logged = read(export(result, "swf", tmp_path)).jobs
    assert logged.loc[0, ["runtime", "time_limit"]].tolist() == [250, 300]


def test_exports_have_the_width_that_a_policy_chose(tmp_path):
    result = run(Path(regression.__file__).parents[1] / "regression" / "moldable.toml")
    assert _batsim_jobs(result)["allocated_resources"].tolist() == ["0-7"]
    assert read(export(result, "swf", tmp_path)).jobs["cores"].tolist() == [8]


def test_a_results_jobs_can_be_replayed_as_a_log(tmp_path):
    jobs = JOBS[:3].assign(deadline=500, wait=7, hosts=["a", "a", "b"], power_w=[100, None, None])
    first = run(SCENARIO, trace=jobs, out=tmp_path / "result")
    workload = read(tmp_path / "result" / "jobs.parquet")
    assert workload.jobs["power_w"].count() == 1  # the others' energy came from the model
    assert policy_columns(workload.jobs) == ["deadline"]
    second = run(SCENARIO, trace=workload)
    columns = ["start", "wait", "attempts", "energy_kwh", "deadline"]
    pd.testing.assert_frame_equal(second.jobs[columns], first.jobs[columns])
