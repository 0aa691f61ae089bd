"""Write a workload as Parquet, CSV or SWF, and any table as CSV that is safe to open in a spreadsheet."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.privacy import restrict
from batchcast.workloads.table.dependencies import Dependencies, has_dependencies
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.stored import (
    METADATA_KEY,
    NEEDS_APOSTROPHE,
    SWF_FIELDS,
    SWF_STATUS,
    SWF_SYNTHETIC,
    Stored,
)
from batchcast.workloads.table.workload import Workload, total_cores
from batchcast.workloads.units import MIB_IN

_SUFFIXES = (".parquet", ".csv", ".swf", ".csv.gz", ".swf.gz")


def check_suffix(path: Path) -> str:
    """The format that a file's name asks for."""
    for suffix in _SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix.split(".")[1]
    raise InputError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}")


def write(workload: Workload, path: str | os.PathLike[str]) -> None:
    """Save a workload's job table. The file appears only once it is complete.

    Args:
        workload: What to save.
        path: Its ending gives the format: .parquet, which loses nothing, .csv, .swf, .csv.gz or .swf.gz.
            A file of that name is replaced.

    Examples:
        >>> from batchcast.workloads.readers import read
        >>> from batchcast.workloads.synthetic import generate
        >>> write(generate(days=2), "jobs.parquet")
        >>> len(read("jobs.parquet").jobs)
        1340
    """
    writers = {"parquet": _write_parquet, "csv": _write_jobs_csv, "swf": write_swf}
    writers[check_suffix(Path(path))](workload, Path(path))


def _write_parquet(workload: Workload, path: Path) -> None:
    """The job table, with the rest of the workload in its metadata."""
    import pyarrow.parquet as pq

    fields = {name: getattr(workload, name) for name in Stored.model_fields if name != "format"}
    table = pa.Table.from_pandas(workload.jobs, preserve_index=False)
    metadata = {**table.schema.metadata, METADATA_KEY: Stored(**fields).model_dump_json()}
    with _whole_file(path) as file:
        pq.write_table(table.replace_schema_metadata(metadata), file, compression="zstd")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Any table. Text that a spreadsheet would run as a formula gets an apostrophe, which `read` removes."""
    columns = [pa.array(_as_text(values)) for _, values in frame.items()]
    table = pa.table(columns, names=_as_text(pd.Series(frame.columns, dtype="str")).tolist())
    with _whole_file(path) as file:
        pyarrow.csv.write_csv(table, file)


def _as_text(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "O":
        return values
    texts = values.astype("str")
    return texts.mask(texts.str.match(NEEDS_APOSTROPHE), "'" + texts)


def _write_jobs_csv(workload: Workload, path: Path) -> None:
    jobs = workload.jobs
    if workload.origin is not None:
        dates = {name: _dates(workload.origin + jobs[name]) for name in workload.time_columns}
        dates["submit_date"] = _dates(workload.origin + jobs["submit"])
        jobs = jobs.assign(**dates, timezone=workload.timezone)
    write_csv(jobs, path)


def _dates(unix_times: pd.Series) -> pd.Series:
    return pd.to_datetime((unix_times * 1_000).round(), unit="ms", utc=True, errors="coerce").dt.as_unit("ms")


def write_swf(workload: Workload, path: Path) -> None:
    """The Standard Workload Format, which numbers all names and has no nodes, GPUs, power or eligibility."""
    jobs = workload.jobs
    numbered = jobs["job_id"].str.fullmatch(r"[1-9][0-9]{0,14}").all()
    numbers = jobs["job_id"].astype(np.int64).to_numpy() if numbered else np.arange(1, len(jobs) + 1)
    fields = {
        "job": numbers,
        "submit": jobs["submit"],
        "wait": jobs["start"] - jobs["submit"],
        "runtime": jobs["runtime"],
        "cores": jobs["cores"],
        "used_memory": np.ceil(jobs["memory_peak_mib"] / MIB_IN["K"] / jobs["cores"]),
        "asked_cores": jobs["cores"],
        "time_limit": jobs["time_limit"],
        "asked_memory": np.ceil(jobs["memory_requested_mib"] / MIB_IN["K"] / jobs["cores"]),
        "status": jobs["state"].astype(object).map(SWF_STATUS).fillna(0).where(jobs["state"].notna()),
        "user": _numbered(jobs["user"]),
        "group": _numbered(jobs["account"]),
        "program": _numbered(jobs["name"]),
        "partition": _numbered(jobs["partition"]),
        **_preceding_jobs(jobs, numbers),
    }
    # Other simulators read these fields as integers, so times are rounded to the second.
    table = pd.DataFrame(fields).reindex(columns=SWF_FIELDS).astype(float).fillna(-1).round().astype(np.int64)
    with _whole_file(path) as file:
        file.write(_swf_header(workload).encode())
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), file, options)


def _preceding_jobs(jobs: pd.DataFrame, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """SWF has room for one predecessor, so it gets the one that ends last."""
    if not has_dependencies(jobs):
        return {}
    rows = Dependencies(jobs).last_predecessors(recorded_starts(jobs) + jobs["runtime"].to_numpy())
    return {
        "preceding": np.where(rows >= 0, numbers[rows], -1),
        "think_time": np.where(rows >= 0, jobs["eligible_lag"], -1),
    }


def _numbered(names: pd.Series) -> np.ndarray:
    codes = names.factorize()[0]
    return np.where(codes < 0, -1, codes + 1)


def _swf_header(workload: Workload) -> str:
    header = {
        "Version": "2.2",
        "Conversion": SWF_SYNTHETIC if workload.synthetic else "batchcast",
        "Note": "covers seconds {:.0f} to {:.0f}".format(*workload.period),
        "MaxJobs": len(workload.jobs),
        "MaxRecords": len(workload.jobs),
        "Preemption": "No",
        "UnixStartTime": None if workload.origin is None else round(workload.origin),
        "TimeZoneString": workload.timezone,
        "MaxNodes": sum(shape.count for shape in workload.machine),
        "MaxProcs": total_cores(workload.machine),
    }
    return "".join(f"; {key}: {value}\n" for key, value in header.items() if value)


@contextmanager
def _whole_file(path: Path) -> Iterator[pa.NativeFile]:
    """A stream, compressed if the name says so, that takes the file's place once it is complete."""
    scratch = path.with_name(f".batchcast-{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with pa.output_stream(scratch, "gzip" if path.suffix.lower() == ".gz" else None) as file:
                restrict(scratch)
                yield file
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from None
