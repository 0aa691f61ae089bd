import io

import pandas as pd
import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read
from batchcast.workloads.records import from_frame
from batchcast.workloads.writers import write

CLEAN = """job_id,submit,start,runtime,cores,memory_requested_mib,name
1,2024-03-13T08:00:00,2024-03-13T08:01:00,3600,2,1536.5,a
2,2024-04-02T09:00:00,2024-04-02T09:00:00,90,1024,2048,"b, c"
"""


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeffJobs of March\r\n\r\n" + CLEAN.replace("\n", "\r\n,,,,,,\r\n"), {}),
        (
            CLEAN.replace(",", ";")
            .replace("b; c", "b, c")
            .replace("1536.5", "1536,5")
            .replace("2048", "2.048"),
            {},
        ),
        (CLEAN.replace("1024", '"1,024"').replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"), {}),
        (CLEAN.replace(",", "\t").replace('"b\t c"', "b, c"), {}),
        (CLEAN.replace("2024-03-13T", "13/03/2024 ").replace("2024-04-02T", "02/04/2024 "), {}),
        (CLEAN.replace("2024-03-13T", "3/13/24 ").replace("2024-04-02T", "4/2/24 "), {}),
        (CLEAN.replace("T08:00:00", "T09:00:00+01:00").replace("T09:00:00,", "T11:00:00+02:00,"), {}),
        (CLEAN.replace("T08", "T09").replace("02T09", "02T11"), {"timezone": "Europe/Berlin"}),
        (CLEAN.replace("3600", "1:00:00").replace(",90,", ",1.5 min,").replace("2048", "2G"), {}),
        (
            CLEAN.replace("runtime,cores", "Elapsed (min),N CPUs")
            .replace("3600", "60")
            .replace(",90,", ",1.5,"),
            {},
        ),
        (CLEAN.replace("runtime,cores", "len,width"), {"columns": {"runtime": "len", "cores": "width"}}),
        (CLEAN.partition("\n")[2], {"columns": CLEAN.partition("\n")[0]}),
    ],
)
def test_spellings_of_one_table(load, text, options):
    clean, other = load(CLEAN), load(text, **options)
    pd.testing.assert_frame_equal(other.jobs, clean.jobs)
    assert other.origin == clean.origin == 1_710_316_800
    assert clean.jobs.iloc[1][["submit", "runtime", "cores", "name"]].tolist() == [
        20 * 86_400 + 3_600,
        90,
        1_024,
        "b, c",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("submit,runtime,cores\n01/02/2024 10:00,5,1\n", "^[^:]*line 2: can't tell the day from the month"),
        ("submit,runtime,cores\n0,5,1\n9,five,1\n", "line 3: runtime 'five' can't be read"),
        ("submit,runtime,cores\n0,1:30,1\n", "line 2: runtime '1:30' may be hours or minutes"),
        ("submit;runtime;cores\n0;1.234;1\n", "line 2: runtime '1.234' may have thousands or decimals"),
        ("submit,runtime,cores\n45364.25,5,1\n", "line 2: .* spreadsheet's day number"),
        ("submit,runtime,cores\n0,5,1,7\n", "line 2: 4 cells under 3 titles"),
        ('submit,runtime,cores,name\n0,5,1,"a\n1,5,1,b\n', "line 2: a quote is not closed"),
        ("submit,runtime,width\n0,5,1\n", "no column for cores among submit, runtime, width"),
        ("id,submit,runtime,cores\n1.batch,0,5,1\n", "line 2: id '1.batch' is a Slurm step"),
        ("submit,runtime,cores\n", "holds no jobs"),
        ("submit,runtime,cores\n0,5,1\n1,5", "line 3: the file is truncated"),
    ],
)
def test_unclear_tables_are_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_date_format_settles_the_day(load):
    workload = load("submit,runtime,cores\n01/02/2024 10:00,5,1\n", date_format="%d/%m/%Y %H:%M")
    assert workload.origin == pd.Timestamp("2024-02-01 10:00", tz="UTC").timestamp()


def test_memory_units_and_scope(load):
    text = "submit,runtime,cores,mem_req,peak_mem_gb\n0,5,4,2,3\n"
    assert load(text).jobs.iloc[0][["memory_requested_mib", "memory_peak_mib"]].tolist() == [2, 3_072]
    assert "mem_req as memory_requested_mib (MiB, assumed;" in load(text).assumptions[0]
    assert load(text, memory_unit="GB", memory_scope="core").jobs.memory_requested_mib[0] == 8_192


def test_batches_make_no_difference(load, request):
    text = "submit,wait,end,cores,user\n" + "".join(f"{n},1,{n + 9},1,u{n % 3}\n" for n in range(9))
    whole = load(text)
    request.getfixturevalue("small_blocks")
    pd.testing.assert_frame_equal(load(text).jobs, whole.jobs)
    assert set(whole.jobs.runtime) == {8}


def test_a_typed_parquet_table(load, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["submit", "start"])
    frame = frame.assign(runtime=pd.to_timedelta(frame["runtime"], "s"), nodes=[["a"], ["b"]])
    frame.rename(columns={"cores": "num_cores_alloc"}).astype({"name": "category"}).to_parquet(tmp_path / "t")
    pd.testing.assert_frame_equal(read(tmp_path / "t").jobs, load(CLEAN).jobs)


def timed(titles, *cells):
    """Three jobs that waited 10, 20 and 30 s, and ran for 10 minutes, an hour and two hours."""
    times = [(0, 10, 610), (0, 20, 3_620), (0, 30, 7_230)]
    rows = (",".join(str(1_700_000_000 + time) for time in row) for row in times)
    return f"submit,start,end,cpu_num,{titles}\n" + "".join(
        f"{row},4,{cell}\n" for row, cell in zip(rows, cells, strict=True)
    )


@pytest.mark.parametrize(
    ("titles", "cells", "column", "values", "note"),
    [
        ("duration", (6e5, 36e5, 72e5), "runtime", [600, 3_600, 7_200], "duration as runtime (ms, as end"),
        ("elapsed", (10, 60, 120), "runtime", [600, 3_600, 7_200], "elapsed as runtime (min, as end"),
        ("runtime", (0.17, 1, 2), "runtime", [612, 3_600, 7_200], "runtime (h, as end"),
        ("runtime", (500, 3_600, 7_200), "runtime", [500, 3_600, 7_200], "runtime (s)"),
        ("duration", (610, 3_620, 7_230), "runtime", [600, 3_600, 7_200], "not used: duration"),
        ("suspended", (100, 0, 0), "runtime", [500, 3_600, 7_200], "suspended (s)"),
        ("queue", (10, 20, 30), "partition", [None] * 3, "queue as wait"),
        ("queue", (1, 2, 1), "partition", ["1", "2", "1"], "queue as partition"),
        ("walltime", (600, 3_600, 7_200), "time_limit", [None] * 3, "walltime as runtime"),
        ("walltime", (900, 7_200, 9_000), "time_limit", [900, 7_200, 9_000], "walltime as time_limit (s)"),
        ("timelimit", (30, 60, 240), "time_limit", [1_800, 3_600, 14_400], "(min, as the run times show)"),
        ("time_limit", (30, 60, 240), "time_limit", [30, 60, 240], "time_limit (s, many jobs ran far"),
        ("max_mem_gb", (4, 64, 0.5), "memory_requested_mib", [4_096, 65_536, 512], "looks like a request"),
        ("max_mem", (417, 63, 9), "memory_peak_mib", [417, 63, 9], "max_mem as memory_peak_mib"),
        ("mem_gb,max_rss", ("1,524288",) * 3, "memory_peak_mib", [512] * 3, "(KiB, as the requests show)"),
        ("hosts", (1, 2, 1), "nodes", [1, 2, 1], "hosts as nodes"),
        ("nodes", ("n1", "n[1-2]", "n2"), "nodes", [1, 2, 1], "nodes as hosts"),
        ("Number of GPUs,colour", ("2,red",) * 3, "gpus", [2, 2, 2], "kept: colour (text)."),
        ("het_job_id", (0, 0, 7), "het_job", [None, None, "7"], "het_job_id as het_job"),
    ],
)
def test_columns_check_each_other(load, titles, cells, column, values, note):
    workload = load(timed(titles, *cells))
    assert workload.jobs[column].to_numpy(object, na_value=None).tolist() == values
    assert note in " ".join(workload.assumptions)


def test_bare_times_in_milliseconds(load):
    jobs = load("submit,start,end,runtime,cores\n0,5000,65000,60,1\n9000,9000,909000,900,1\n").jobs
    assert jobs[["submit", "start", "runtime"]].to_numpy().tolist() == [[0, 5, 60], [9, 9, 900]]


def test_a_start_follows_from_the_end(load):
    assert load("submit,end,runtime,cores\n0,100,60,1\n").jobs.start[0] == 40


def test_jobs_of_no_length_need_no_nodes_of_their_own(load):
    rows = ["0,0,100,4", *["0,100,100,4"] * 3, "0,100,200,4"]
    [shape] = load("submit,start,end,cores\n" + "\n".join(rows)).machine
    assert shape.count * shape.cores == 4


def test_slurmdbds_own_table(load):
    titles = (
        "id_job,time_submit,time_start,time_end,timelimit,state,cpus_req,nodes_alloc,mem_req,tres_alloc\n"
    )
    ran = "1700000000,1700000010,1700000020"
    rows = [
        f"1,{ran},5,3,3,1,{2**63 + 1_001},",
        f'2,{ran},"4,294,967,295",11.0,4,2,500.0,',
        f'3,{ran},5,1024,1,1,100,"1=8,2=900,4=1"',
        "4,1700000000,0,0,5,0,1,0,100,",
    ]
    workload = load(titles + "\n".join(rows))
    assert workload.jobs[["time_limit", "state", "cores", "memory_requested_mib"]].to_numpy(
        object, na_value=None
    ).tolist() == [
        [300, "completed", 3, 3_003],
        [None, "out_of_memory", 4, 1_000],
        [300, "cancelled", 8, 900],
    ]
    assert workload.dropped == {"still waiting": 1}


def test_our_own_csv_is_taken_at_its_word(tmp_path):
    made = from_frame(pd.DataFrame({"submit": [0, 1], "runtime": 3_000, "time_limit": 60, "cores": 1}))
    write(made, tmp_path / "jobs.csv")
    assert read(tmp_path / "jobs.csv").jobs.time_limit.tolist() == [60, 60]


def test_a_last_row_of_totals_is_no_job(load):
    workload = load("name,submit,runtime,cores\na,0,60,1\nb,5,60,2\nTotal,5,120,3\n")
    assert workload.jobs["name"].tolist() == ["a", "b"]
    assert workload.dropped == {"row of totals": 1}
