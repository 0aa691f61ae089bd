"""Text dumps of Slurm's `sacct`: a row for each job, followed by rows for its steps."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import slurm
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.slurm import energy, requests
from batchcast.workloads.readers.slurm._steps import job_memory, step_flags
from batchcast.workloads.readers.slurm.layout import USED, _find_layout, _Layout
from batchcast.workloads.readers.slurm.requests import _resource
from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.readers.text.times import TimeReader
from batchcast.workloads.readers.text.values import durations, each, flag, numbers, positive, sizes
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.units import MIB_IN, MINUTE

# A dump needs all of one alternative of each.
_NEEDS = {
    "JobID": [{"jobid"}, {"jobidraw"}],
    "Submit": [{"submit"}],
    "Elapsed": [{"elapsed"}, {"elapsedraw"}, {"start", "end"}],
    "NCPUS": [
        *({"ncpus"}, {"alloccpus"}, {"alloctres"}, {"reqcpus"}, {"reqtres"}),
        *({"nnodes"}, {"allocnodes"}, {"reqnodes"}),  # a core then stands for a node
    ],
}
# For each kind of peak: its name in TRESUsageInTot, and the columns of its mean and its largest task.
_USAGE = {"resident": ("mem", "averss", "maxrss"), "virtual": ("vmem", "avevmsize", "maxvmsize")}
_CUT_ID = r"[^.\[]*\+"  # sacct ends a value that is too wide for its column with a plus
_GROUPED = "[1-9][0-9]{0,2}(?:[,.' \u00a0\u202f][0-9]{3})+"
_PER_CPU_FLAG = 2**31  # old versions leave this bit in a request that is per CPU


def recognises(head: str) -> bool:
    """Whether a file's opening text has sacct's titles, or rows like sacct's."""
    layout = _find_layout(head)
    if layout is None:  # perhaps a dump without a header
        return bool(
            re.match(r"(?=.*\|\d{4}-\d\d-\d\dT)(?=.*\b(COMPLETED|FAILED|CANCELLED|TIMEOUT|OUT_OF_))", head)
        )
    is_some_other_table = layout.delimiter in (",", ";", "\t") and bool(_missing(layout))
    return not is_some_other_table


def _missing(layout: _Layout) -> list[str]:
    return [name for name, ways in _NEEDS.items() if not any(way <= set(layout.names) for way in ways)]


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each row of a job, with the peak memory of its steps."""
    facts.record = "a JobID and readable times under the header's columns (see date_format)"
    measured = False
    for file in files:
        layout = _layout(file, options)
        time_reader = TimeReader(options, facts)
        for rows in _whole_jobs(_tidy(rows, layout, facts) for rows in layout.rows(file)):
            records = _records(rows, layout, time_reader, options, facts)
            facts.epoch = 0
            measured |= records["memory_peak_mib"].any()
            yield records
    if not measured:
        facts.assume(slurm.NO_STEPS)


def _layout(file: LogFile, options: ReadOptions) -> _Layout:
    layout = _find_layout(file.head, options.columns if isinstance(options.columns, list) else None)
    if layout is None:
        raise InputError(
            f'{file}: a sacct dump without a header; name its columns (columns = "JobID,Submit,..."), '
            f"or make a new one: {slurm.COMMAND}"
        )
    if missing := _missing(layout):
        raise InputError(f"{file}: the dump lacks {', '.join(missing)}; make a new one: {slurm.COMMAND}")
    return layout


def _tidy(rows: pd.DataFrame, layout: _Layout, facts: Facts) -> pd.DataFrame:
    """Rows with every column, null where blank or cut short, and with a `step` that is null for jobs."""
    rows = rows.where(rows != "")
    ids = rows.get("jobid", rows.get("jobidraw")).fillna("")
    if layout.spans:
        if ids.str.fullmatch(_CUT_ID).any():
            ids = rows.get("jobidraw", ids).fillna("")
        if (cut := ids.str.fullmatch(_CUT_ID)).any():
            raise InputError(
                f"{facts.where(cut.idxmax())}: sacct cut the JobID short; make a new dump: {slurm.COMMAND}"
            )
        for name in rows.columns.difference(["state", "user", "account", "partition", "qos", "jobname"]):
            rows[name] = rows[name].mask(rows[name].str.endswith("+"))
    blank = pd.Series(None, rows.index, "str")
    columns = {name: rows.get(name, blank) for name in USED}
    columns |= {"jobid": extract(ids, r"^(?P<value>[^.]*)"), "step": extract(ids, r"^[^.]*\.(?P<value>.*)")}
    return pd.DataFrame(columns, copy=False)


def _whole_jobs(blocks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows, in blocks that part no job from its steps."""
    held: list[pd.DataFrame] = []
    for rows in blocks:
        is_job = rows["step"].isna().to_numpy()
        if held and is_job.any():
            cut = is_job.argmax()
            yield pd.concat([*held, rows[:cut]])
            held = []
            rows = rows[cut:]
        held.append(rows)
    if held:
        yield pd.concat(held)


def _records(
    rows: pd.DataFrame, layout: _Layout, time_reader: TimeReader, options: ReadOptions, facts: Facts
) -> pd.DataFrame:
    is_job = rows["step"].isna()
    owners = _owners(rows["jobid"], is_job.to_numpy())
    job = _with_lost_starts(rows, owners)
    elapsed = durations(job["elapsedraw"].fillna(job["elapsed"]))
    times = time_reader.read({name: job[name] for name in ("submit", "eligible", "start", "end")}, elapsed)
    tres = job["alloctres"].fillna(job["reqtres"])
    cores = _counts(
        job["ncpus"].fillna(job["alloccpus"]).fillna(_resource(tres, "cpu")).fillna(job["reqcpus"])
    )
    nodes = _counts(
        job["nnodes"].fillna(job["allocnodes"]).fillna(_resource(tres, "node")).fillna(job["reqnodes"])
    )
    asked_cores = _counts(_resource(job["reqtres"], "cpu"))
    asked_nodes = _counts(_resource(job["reqtres"], "node"))
    time_limit = job["timelimitraw"].fillna(job["timelimit"])
    jobs = {
        "job_id": job["jobid"],
        **times,
        "unstarted": times["start"].isna() if "start" in layout.names else elapsed == 0,
        "runtime": elapsed.fillna(times["end"] - times["start"] - durations(job["suspended"]).fillna(0)),
        "time_limit": durations(time_limit, MINUTE),
        "partition_limit": flag(time_limit == "Partition_Limit"),
        "cores": cores,
        "nodes": nodes,
        "spreads": requests._may_spread(asked_cores, asked_nodes, cores, nodes),
        "gpus": each(tres, requests.gpus).fillna(
            numbers(extract(job["allocgres"], r"gpu:(?:\w+:)?(?P<value>\d+)")) * nodes
        ),
        "gpu_type": requests._gpu_types(job["reqtres"], job["alloctres"].fillna(job["allocgres"])),
        **_memory_requests(job, cores, nodes),
        "user": job["user"].fillna(job["uid"]),
        "account": job["account"],
        "name": job["jobname"],
        "partition": job["partition"],
        "qos": job["qos"],
        "features": job["constraints"],
        "reservation": job["reservation"],
        "submit_line": job["submitline"],
        "state": job["state"].mask(job["state"].isna() & (job["end"] == "Unknown"), "RUNNING"),
        "hosts": job["nodelist"],
        "cluster": job["cluster"],
    }
    unreadable = times["submit"].isna() | (times["start"].isna() & job["start"].str.contains("[1-9]"))
    unreadable |= job["jobid"] == ""
    records = pd.DataFrame(jobs, copy=False)
    facts.dropped["step without its job"] += int(np.isnan(owners).sum())
    memory = job_memory(_steps(rows, owners, time_reader, options, facts), records)
    flags = step_flags(_uncompleted_steps(rows, owners), len(records))
    joules = _energy(rows, owners, records, facts)
    return slurm.finish(records.assign(**memory, **flags, joules=joules), unreadable, facts)


def _with_lost_starts(rows: pd.DataFrame, owners: np.ndarray) -> pd.DataFrame:
    """The jobs' rows. slurmdbd may lose the start of a job that ran, but its first step still shows it."""
    is_step = rows["step"].notna()
    job = rows[~is_step]
    is_lost = (job["start"] == "None") & job["state"].isin(
        ["COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"]
    )
    if not is_lost.any():
        return job
    first_starts = rows["start"].where(is_step).groupby(owners).first().set_axis(job.index)
    is_lost &= first_starts.notna()
    elapsed = {name: job[name].mask(is_lost) for name in ("elapsed", "elapsedraw")}
    return job.assign(start=job["start"].mask(is_lost, first_starts), **elapsed)


def _counts(texts: pd.Series) -> pd.Series:
    """Counts, which sacct may print like sizes: 1536 as "1.50K"."""
    return (sizes(texts) / MIB_IN["B"]).round()


def _memory_requests(job: pd.DataFrame, cores: pd.Series, nodes: pd.Series) -> dict[str, pd.Series]:
    """What the job was given, or else ReqMem: per CPU ("c"), per node ("n"), or for the whole job."""
    figure = positive(sizes(job["reqmem"].str.rstrip("cn"), "M"))
    flagged = figure >= _PER_CPU_FLAG
    per_core = job["reqmem"].str.endswith("c") | flagged
    per_node = job["reqmem"].str.endswith("n")
    factor = np.select([per_core, per_node], [cores, nodes.fillna(1)], 1)
    asked = figure.mask(flagged, figure - _PER_CPU_FLAG) * factor
    given = positive(sizes(_resource(job["alloctres"], "mem"), "M"))
    requested = positive(sizes(_resource(job["reqtres"], "mem"), "M"))
    return {
        "memory_requested_mib": given.fillna(asked).fillna(requested),
        "memory_per_core": per_core.astype(float).where(per_core | per_node),
    }


def _steps(
    rows: pd.DataFrame, owners: np.ndarray, time_reader: TimeReader, options: ReadOptions, facts: Facts
) -> pd.DataFrame:
    """The rows that have measured memory, as `job_memory` takes them."""
    kind, mean, most = _USAGE[options.memory or "resident"]
    is_measured = rows[["tresusageintot", mean, most]].notna().any(axis=1) & ~np.isnan(owners)
    needed = ["step", "start", "end", "ntasks", "nnodes", "allocnodes", "tresusageintot", mean, most]
    step = rows.loc[is_measured, needed]
    tasks = positive(_counts(step["ntasks"]))
    total = positive(sizes(_resource(step["tresusageintot"], kind)))
    average = positive(sizes(step[mean].where(total.isna())))
    total = total.fillna(average * tasks)
    largest = positive(sizes(step[most]))
    helper = ~step["step"].str.match(r"\d")
    if (total.isna() & largest.notna() & ~helper & (tasks != 1)).any():
        if tasks.notna().any():
            facts.assume(
                "Without TRESUsageInTot, a step's peak is MaxRSS times NTasks, which may be too high."
            )
        else:
            facts.assume("Without TRESUsageInTot or NTasks, a step's peak is MaxRSS, which may be too low.")
    columns = {
        "job": owners[is_measured],
        "helper": helper,
        "total": total,
        "largest": largest.fillna(average.where(total.isna())),
        "tasks": tasks,
        "nodes": _counts(step["nnodes"].fillna(step["allocnodes"])),
    }
    times = time_reader.read({name: step[name][~helper] for name in ("start", "end")})
    return pd.DataFrame(columns).assign(**times)


def _energy(rows: pd.DataFrame, owners: np.ndarray, records: pd.DataFrame, facts: Facts) -> pd.Series:
    """Each job's joules. They have columns of their own, and are also among the resources."""
    is_step = rows["step"].notna()
    texts = rows["consumedenergyraw"].fillna(rows["consumedenergy"])
    for name in ("alloctres", "tresusageintot"):
        has_energy = texts.isna() & rows[name].str.contains("energy=[1-9]")
        if has_energy.any():
            texts = texts.fillna(_resource(rows[name][has_energy], "energy"))
    if not texts.str.contains("[1-9]").any():
        return pd.Series(np.nan, records.index)
    joules = energy.joules(_without_marks(texts))
    if (joules.isna() & texts.str.contains("[0-9]")).any():
        facts.assume("Some figures for energy can't be read, and count as not metered.")
    chosen = is_step & ~np.isnan(owners)
    step = rows.loc[chosen, ["step", "elapsedraw", "elapsed", "nnodes", "allocnodes"]]
    steps = {
        "job": owners[chosen],
        "name": step["step"],
        "joules": joules[chosen],
        "seconds": durations(step["elapsedraw"].fillna(step["elapsed"])),
        "nodes": _counts(step["nnodes"].fillna(step["allocnodes"])),
    }
    return energy.job_energy(records, joules[~is_step], pd.DataFrame(steps), facts)


def _without_marks(texts: pd.Series) -> pd.Series:
    """Whole numbers without the marks that a spreadsheet puts between thousands."""
    is_grouped = texts.str.fullmatch(_GROUPED)
    if not is_grouped.any():
        return texts
    if (texts.str.fullmatch(r"\d+\.\d+") & ~is_grouped).any():  # so points are decimal points
        is_grouped &= ~texts.str.contains(".", regex=False)
    return texts.mask(is_grouped, texts.str.replace(r"\D", "", regex=True))


def _uncompleted_steps(rows: pd.DataFrame, owners: np.ndarray) -> pd.DataFrame:
    """As `step_flags` takes them. A step that fails at once has no measured memory."""
    chosen = rows["step"].notna() & (rows["state"] != "COMPLETED") & ~np.isnan(owners)
    step = rows.loc[chosen, ["step", "state"]]
    states = each(step["state"], slurm.state, "str")
    return pd.DataFrame({"job": owners[chosen], "helper": ~step["step"].str.match(r"\d"), "state": states})


def _owners(ids: pd.Series, is_job: np.ndarray) -> np.ndarray:
    """For each row, the position among the jobs of the nearest job row with its id, before it if possible."""
    positions = pd.Series(np.where(is_job, is_job.cumsum() - 1, np.nan))
    same_id = positions.groupby(ids.factorize()[0])
    return same_id.ffill().fillna(same_id.bfill()).to_numpy()
