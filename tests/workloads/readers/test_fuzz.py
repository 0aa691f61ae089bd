"""Whatever is done to a log, reading it gives a sound table or a one-line InputError."""

import gzip
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from batchcast.experiments.benchmarks import readers as made_up
from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.inspection import inspect
from batchcast.workloads.table.workload import COLUMNS, STATES

FIXTURES = Path(__file__).parent / "fixtures"
OWN_TYPES = {"float64", "Int64", "boolean", "category"}
TABLE = "id,submit,start,end,cores,nodes,gpus,mem,state,hosts\n" + "".join(
    f"{n},2024-03-1{n} 08:00:00,2024-03-1{n} 09:00:00,2024-03-1{n} 10:00:00,4,2,1,2G,FAILED,c[1-2]\n"
    for n in range(4)
)
SLURM_JOBS = json.loads(gzip.decompress((FIXTURES / "slurm-22.05.json.gz").read_bytes()))["jobs"]
GRID_JOB = {
    "job_number": 5,
    "slots": 2,
    "submission_time": 17 * 10**14,
    "start_time": 17 * 10**14,
    "category": "",
}
SAMPLES = {
    **{
        name: "".join(getattr(made_up, name)(4))
        for name in ("swf", "sacct", "pbs", "lsf", "gridengine", "batsim")
    },
    "fixed width": (FIXTURES / "slurm-22.05-fixed-width.txt").read_text()[:2_400].rpartition("\n")[0],
    "sacct json": json.dumps({"jobs": [job for job in SLURM_JOBS if not job["steps"] or job["job_id"] == 3]}),
    "json lines": json.dumps(GRID_JOB | {"usage": {"rusage": {"ru_wallclock": 9}}}) + "\n",
    "csv": TABLE,
    "csv with own columns": "submit,runtime,cores,due,weight,flex,app,n\n"
    "2024-03-01,5,1,2024-03-02 08:00,1.5,yes,1.10,3\n2024-03-02,5,1,2024-03-09 08:00,2,no,1.9,4\n",
    "csv in seconds": "submit;runtime;cores;nodes;time_limit;user\n0;5;1;1;9;a\n3;1,5;2;2;0:10:00;b\n",
}
NASTY = [
    *(
        "",
        "0",
        "-1",
        "-7",
        "0.5",
        "1e308",
        "1e-320",
        "9" * 30,
        "4294967295",
        "nan",
        "inf",
        "null",
        "true",
        "[]",
        "{}",
    ),
    *(
        '"',
        '""',
        "'",
        "\n",
        "\t",
        " ",
        "|",
        ",",
        ";",
        ":",
        "[",
        "\0",
        "\x1f",
        "é",
        "²",
        "٣",
        "+",
        "n[1-99999999]",
    ),
    *(
        "1/2/2024",
        "9999-12-31T23:59:59",
        "2024-03-10 08:00:00+25:00",
        "0001-01-01",
        "Jan 5",
        "Unknown",
        "199999",
    ),
]
EDITS = st.lists(
    st.tuples(st.randoms(use_true_random=False), st.sampled_from(NASTY) | st.text(max_size=4)),
    min_size=1,
    max_size=4,
)
FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "20")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def check(load, content):
    try:
        workload = load(content)
    except InputError as error:
        assert "\n" not in str(error)
        return
    jobs = workload.jobs
    types = {name: str(dtype) for name, dtype in jobs.dtypes.items()}
    assert {name: types.pop(name) for name in COLUMNS} == COLUMNS
    assert set(types.values()) <= OWN_TYPES  # a damaged title makes a column of the log's own
    assert all(types[name] == "float64" for name in workload.time_columns)
    assert jobs["job_id"].is_unique and jobs["job_id"].notna().all()
    assert jobs["submit"].is_monotonic_increasing and jobs["submit"][0] == 0
    assert (jobs["eligible"] >= jobs["submit"]).all() and not (jobs["start"] < jobs["eligible"]).any()
    assert jobs["runtime"].between(1, limits.MAX_RUN_S).all() and (jobs["cores"] >= 1).all()
    assert not np.isinf(jobs.select_dtypes("float")).any().any()
    assert set(jobs["state"].dropna()) <= set(STATES)
    assert 0 <= workload.period[0] < workload.period[1] < 2 * limits.MAX_SPAN_S
    assert workload.machine and all(shape.count > 0 and shape.cores > 0 for shape in workload.machine)
    json.dumps(inspect(workload), allow_nan=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
@FUZZ
@given(edits=EDITS, cut=st.sampled_from([1, 1, 1, 0.9, 0.3]))
def test_damaged_text(load, name, edits, cut):
    tokens = re.findall(r"[\w.+-]+|\W", SAMPLES[name])
    words = [at for at, token in enumerate(tokens) if token[0].isdigit()]
    for random, text in edits:
        tokens[random.choice(words) if random.random() < 0.7 else random.randrange(len(tokens))] = text
    check(load, "".join(tokens[: int(len(tokens) * cut)]).encode(errors="replace"))


@FUZZ
@given(
    start=st.sampled_from([b"", b"PAR1", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"(\xb5/\xfd", b'{"jobs":']),
    rest=st.binary(),
)
def test_random_bytes(load, start, rest):
    check(load, start + rest)


@FUZZ
@given(random=st.randoms(use_true_random=False))
def test_damaged_stored_table(load, random):
    content = bytearray((FIXTURES / "jobs-format-1.parquet").read_bytes())
    content[random.randrange(len(content))] = random.randrange(256)
    check(load, bytes(content))


@FUZZ
@given(
    name=st.sampled_from(
        ["submit", "start", "runtime", "cores", "nodes", "mem", "user", "job_id", "state", "due"]
    ),
    values=st.one_of(
        st.lists(kind | st.none(), min_size=2, max_size=2)
        for kind in (
            st.floats(),
            st.integers(-(2**63), 2**63 - 1),
            st.booleans(),
            st.datetimes(),
            st.dates(),
            st.binary(),
            st.text(),
        )
    ),
)
def test_parquet_columns_of_any_type(load, name, values):
    file = io.BytesIO()
    pd.DataFrame({"submit": [0, 1], "runtime": [5, 6], "cores": [1, 2]} | {name: values}).to_parquet(file)
    check(load, file.getvalue())
