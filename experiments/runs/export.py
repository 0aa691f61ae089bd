"""Write a result in formats that other tools read."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from batchcast.experiments.files.output import output_files
from batchcast.experiments.runs._core_sets import core_sets
from batchcast.experiments.runs.result import Result
from batchcast.sim.results.tables import JOULES_PER_KWH
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.table.workload import NodeShape, Workload, job_table
from batchcast.workloads.writers import write_csv, write_swf

_Writers = dict[str, Callable[[Path], None]]  # by file name, the table of jobs first

_BATSIM_STATES = {
    "finished": "COMPLETED_SUCCESSFULLY",
    "out_of_memory": "COMPLETED_FAILED",
    "timed_out": "COMPLETED_WALLTIME_REACHED",
    "node_failed": "COMPLETED_KILLED",
    "preempted": "COMPLETED_KILLED",
    "rejected": "REJECTED",
}


def export(
    result: Result | str | os.PathLike[str], format: str = "csv", out: str | os.PathLike[str] | None = None
) -> list[Path]:
    """Write a result for spreadsheets, evalys or other simulators. No file is ever replaced.

    Args:
        result: A result, or its folder.
        format: "csv" for every table, "batsim" for Batsim's table of jobs, or "swf" for a log.
        out: A folder, by default the result's own. A .csv or .swf file gets the jobs alone.

    Returns:
        The files that were written.

    Examples:
        >>> from batchcast.experiments import run
        >>> result = run({"workload": {"days": 1}})
        >>> [file.name for file in export(result, "swf", out="exported")]
        ['jobs.swf']
    """
    formats = {"csv": _csv, "batsim": _batsim, "swf": _swf}
    if format.lower() not in formats:
        raise InputError(f"unknown format {format!r}; {suggest(format, formats)}")
    own_folder = None
    if not isinstance(result, Result):
        own_folder = Path(result).resolve()
        if out is None:
            out = result
        result = Result.load(result)
    if out is None:
        raise InputError("out: say where to export a result that is not a folder")
    writers = formats[format.lower()](result)
    folder = Path(out)
    suffix = Path(folder.name.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".swf") and not folder.is_dir():
        name, write = next(iter(writers.items()))
        if Path(name).suffix != suffix:
            raise InputError(f"{folder}: a file in the format {format} must end in {Path(name).suffix}")
        writers = {folder.name: write}
        folder = folder.parent
    attached = Path(out).resolve() == own_folder
    with output_files(folder, list(writers), attached, replace=False) as drafts:
        for name, write in writers.items():
            write(drafts / name)
    return [folder / name for name in writers]


def _batsim_jobs(result: Result) -> pd.DataFrame:
    """Batsim's table of jobs, with cores as its resources. A job that was retried shows its last attempt."""
    jobs = result.jobs
    submit = jobs["submit"]
    start = jobs["start"]
    end = jobs["end"]
    joules = jobs.get("energy_kwh", pd.Series(np.nan, jobs.index)) * JOULES_PER_KWH  # older results lack it
    work = _in_one_piece(jobs)["runtime"]
    return pd.DataFrame(
        {
            "job_id": jobs["job_id"],
            "workload_name": result.summary["workload"]["name"],
            "profile": jobs["name"],
            "submission_time": submit,
            "requested_number_of_resources": jobs["cores"],
            "requested_time": jobs["time_limit"].fillna(-1),
            "success": (jobs["outcome"] == "finished").astype(int),
            "final_state": jobs["outcome"].map(_BATSIM_STATES),
            "starting_time": start,
            "execution_time": end - start,
            "finish_time": end,
            "waiting_time": start - submit,  # evalys takes the start from this
            "turnaround_time": end - submit,
            "stretch": ((end - submit) / work).replace(np.inf, np.nan),
            "allocated_resources": core_sets(_at_last_widths(result), result.placements, _machine(result)),
            "consumed_energy": joules.fillna(-1),
            "metadata": "",
        }
    )


def _simulated_log(result: Result) -> Workload:
    """The log that the simulated cluster would have kept, with one record for each job."""
    jobs = _at_last_widths(result)
    about = result.summary["workload"]
    state = jobs["outcome"].astype("str").replace("rejected", "cancelled")
    state = state.mask(state == "finished", jobs["recorded_state"].astype("str").fillna("completed"))
    return Workload(
        job_table(_in_one_piece(jobs).assign(state=state)),
        tuple(result.summary["window"]),
        machine=_machine(result),
        **{key: about[key] for key in ("name", "origin", "timezone", "synthetic")},
    )


def _at_last_widths(result: Result) -> pd.DataFrame:
    """The jobs with the cores of their last attempts, which a policy may have chosen."""
    jobs = result.jobs
    last = result.attempts.drop_duplicates("job_id", keep="last").set_index("job_id")
    return jobs.assign(cores=jobs["job_id"].map(last["cores"]).fillna(jobs["cores"]).astype(np.int64))


def _in_one_piece(jobs: pd.DataFrame) -> pd.DataFrame:
    """The jobs as if each had done all its waiting first, and then all the work that it kept."""
    saved = jobs.get("saved_s", 0)  # results before format 3 lack both columns
    lost = jobs.get("lost_s", 0)
    runtime = jobs["end"] - jobs["start"] + saved
    # The limit was for each attempt. Another simulator would end the whole job at it.
    outgrew_limit = (saved > 0) & (runtime > jobs["time_limit"])
    limits = jobs["time_limit"].mask(outgrew_limit, jobs["time_limit"] * jobs["attempts"])
    return jobs.assign(start=jobs["start"] - saved - lost, runtime=runtime, time_limit=limits)


def _csv(result: Result) -> _Writers:
    tables = {name: table for name, table in vars(result).items() if isinstance(table, pd.DataFrame)}
    values = np.array(list(result.metrics.values()), float)
    tables["metrics"] = pd.DataFrame({"metric": list(result.metrics), "value": values})
    return {f"{name}.csv": partial(write_csv, table) for name, table in tables.items()}


def _batsim(result: Result) -> _Writers:
    return {"batsim_jobs.csv": partial(write_csv, _batsim_jobs(result))}


def _swf(result: Result) -> _Writers:
    return {"jobs.swf": partial(write_swf, _simulated_log(result))}


def _machine(result: Result) -> tuple[NodeShape, ...]:
    groups = result.summary["scenario"]["cluster"]["nodes"]
    return tuple(NodeShape(group["name"], group["count"], group["cores"]) for group in groups)
