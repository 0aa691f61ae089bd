import csv
import json
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from batchcast.workloads.anonymise import anonymise
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.readers import read
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.workload import COLUMNS, NodeShape
from batchcast.workloads.writers import write, write_csv

FIXTURES = Path(__file__).parent / "readers/fixtures"
NAMES = ["=1+1", "@x", "-2", "'=a", "'", " pad", 'a,"b"\nc', "NA", "007", "<script>", "é", None]


@pytest.fixture
def workload():
    return replace(
        read(FIXTURES / "slurm-22.05.txt", timezone="Asia/Tokyo"), period=(5.0, 80.0), synthetic=True
    )


def rest(workload):
    return {name: value for name, value in vars(workload).items() if name not in ("jobs", "inputs")}


def test_parquet_keeps_everything(workload, tmp_path):
    write(workload, tmp_path / "a.parquet")
    again = read(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(again.jobs, workload.jobs, check_exact=True)
    assert rest(again) == rest(workload)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_what_a_job_asks_of_slurm_is_kept(tmp_path, name):
    asked = {
        "qos": "high",
        "gpu_type": "a100",
        "features": "ib&(a|b)",
        "exclusive": True,
        "memory_per_core": False,
        "het_job": "7",
        "array_job": "8",
        "array_throttle": 2,
        "nice": -5,
        "reservation": "course",
    }
    made = from_frame(pd.DataFrame([asked, {}]).assign(submit=0, runtime=9, cores=1))
    assert made.jobs.iloc[0][list(asked)].to_dict() == asked
    write(made, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name).jobs, made.jobs)


def test_a_stored_table_of_format_1_opens_whole():
    stored = read(FIXTURES / "jobs-format-1.parquet")
    written = pd.read_parquet(FIXTURES / "jobs-format-1.parquet")
    pd.testing.assert_frame_equal(stored.jobs[list(written)], written)
    assert stored.jobs.dtypes.astype(str).to_dict() == COLUMNS
    assert stored.jobs.drop(columns=list(written)).isna().all(axis=None)
    assert (stored.origin, stored.timezone, stored.period) == (1_798_784_356, "Europe/Berlin", (0, 84))
    assert (stored.name, stored.dropped, len(stored.assumptions)) == (
        "slurm-22.05",
        {"still waiting or running": 1},
        1,
    )
    assert stored.machine[1] == NodeShape("n-2c-2g", 1, 2, gpus=2, partitions=("batch", "gpu"))


def test_a_stored_table_without_the_latest_column_opens_whole(workload, tmp_path):
    write(workload, tmp_path / "a.parquet")
    pq.write_table(
        pq.read_table(tmp_path / "a.parquet").drop_columns("memory_needed_mib"), tmp_path / "b.parquet"
    )
    again = read(tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(again.jobs, workload.jobs.assign(memory_needed_mib=float("nan")))
    assert rest(again) == rest(workload)


def test_a_later_format_is_refused(tmp_path):
    table = pq.read_table(FIXTURES / "jobs-format-1.parquet")
    pq.write_table(table.replace_schema_metadata({"batchcast": json.dumps({"format": 3})}), tmp_path / "new")
    with pytest.raises(InputError, match="format 3; upgrade"):
        read(tmp_path / "new")


@pytest.mark.parametrize("name", ["a.csv", "a.CSV.gz"])
def test_csv_keeps_the_jobs_and_the_calendar(workload, tmp_path, name):
    write(workload, tmp_path / name)
    again = read(tmp_path / name)
    pd.testing.assert_frame_equal(again.jobs, workload.jobs, check_exact=True)
    assert (again.origin, again.timezone) == (workload.origin, "Asia/Tokyo")


def test_csv_keeps_text_as_text(tmp_path):
    made = from_frame(pd.DataFrame({"submit": 0.125, "runtime": 1 / 3 + 1, "cores": 1, "name": NAMES}))
    write(made, tmp_path / "a.csv")
    pd.testing.assert_frame_equal(read(tmp_path / "a.csv").jobs, made.jobs, check_exact=True)
    write_csv(pd.DataFrame({"=title": NAMES[:3], "number": -1}), tmp_path / "b.csv")
    with (tmp_path / "b.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["'=title", "number"],
            ["'=1+1", "-1"],
            ["'@x", "-1"],
            ["'-2", "-1"],
        ]


def test_swf_keeps_what_it_can_hold(workload, tmp_path):
    write(workload, tmp_path / "a.swf")
    again = read(tmp_path / "a.swf")
    kept = ["submit", "start", "runtime", "time_limit", "cores", "memory_requested_mib", "memory_peak_mib"]
    pd.testing.assert_frame_equal(again.jobs[kept], workload.jobs[kept], atol=0.01)
    assert (again.origin, again.timezone, again.period) == (workload.origin, "Asia/Tokyo", (5, 80))
    assert again.synthetic
    assert again.jobs.name.factorize()[0].tolist() == workload.jobs.name.factorize()[0].tolist()


def test_a_failed_write_leaves_nothing(workload, tmp_path):
    (tmp_path / "taken.csv").mkdir()
    with pytest.raises(RunError, match="cannot write"):
        write(workload, tmp_path / "taken.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.csv"]


def test_anonymising_hides_names_but_keeps_likeness():
    names = ["align_17.sh", "align_18.sh", "Zoë", None]
    frame = pd.DataFrame(
        {"submit": 0, "runtime": 9, "cores": 1, "name": names, "user": ["ann", "ann", "bob", None]}
    )
    frame = frame.assign(job_id=["ann-1", "2", "3_4", "5"], account="lab", partition="secret", hosts="vault1")
    plain = replace(
        from_frame(frame, name="site"), assumptions=("Files left out: 1, the first /home/ann/x.",)
    )
    hidden = anonymise(plain)
    jobs = hidden.jobs
    words = json.dumps(
        [jobs.astype(str).to_numpy().tolist(), [asdict(shape) for shape in hidden.machine], str(rest(hidden))]
    )
    assert not any(
        f"{word}" in words
        for word in ("align", "_17.", "Zo", '"ann', "/ann", '"lab', "secret", "vault", "site")
    )
    assert jobs.user[0] == jobs.user[1] != jobs.user[2] and jobs.user.isna()[3]
    assert jobs.name[0].split("_")[0] == jobs.name[1].split("_")[0] and jobs.name[0] != jobs.name[1]
    assert hidden.machine[0].partitions == (jobs.partition[0],)
    assert jobs.job_id.tolist()[1:] == ["2", "3_4", "5"]
    assert anonymise(plain).jobs.user[0] != jobs.user[0]
