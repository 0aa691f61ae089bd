"""Grid Engine's accounting file: lines of colon-separated fields, or of JSON."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.fields import Fields, extract
from batchcast.workloads.readers.text.files import LogFile, blocks
from batchcast.workloads.readers.text.times import unix_seconds
from batchcast.workloads.readers.text.values import (
    durations,
    each,
    flag,
    label,
    numbers,
    positive,
    sizes,
    whole_job,
)
from batchcast.workloads.records.facts import NEVER_RAN, UNREADABLE, Facts
from batchcast.workloads.table.needs import enough_memory
from batchcast.workloads.units import MIB_IN

# Positions from 0, as in accounting(5). Only Univa's longer rows have `maxrss`.
_POSITIONS = {
    **{"qname": 0, "hostname": 1, "owner": 3, "job_name": 4, "job_number": 5, "account": 6},
    **{"submission_time": 8, "start_time": 9, "end_time": 10, "failed": 11, "exit_status": 12},
    **{"ru_wallclock": 13, "ru_maxrss": 16, "project": 31, "granted_pe": 33, "slots": 34, "task_number": 35},
    **{"category": 39, "pe_taskid": 41, "maxvmem": 42, "arid": 43, "maxrss": 47},
}
_NUMBER_TO_TIMES = r"\d+:[^:]*:-?[\d.]+:\d+:\d+:\d+:\d+"
_AFTER_CATEGORY = r"[\d.]+:(?:NONE|\d+\.[^:,= ]*[a-zA-Z][^:,= ]*|):[\d.e+]+(?::|$)"
_REGULAR = rf"(?:[^:]*:){{5}}{_NUMBER_TO_TIMES}:(?:[^:]*:){{28}}{_AFTER_CATEGORY}"
_SHIFTED = re.compile(
    rf"((?:[^:]*:){{4}})(.*?)(:{_NUMBER_TO_TIMES}:(?:[^:]*:){{27}})(.*?)(:{_AFTER_CATEGORY}.*)"
)
_SIGNAL_BASE = 128  # the exit status of a job that got a signal is this plus its number
_COLON = "\x1f"  # stands for a colon inside a value
# The names of resources are the site's choice.
_VIRTUAL = "h_vmem|s_vmem|virtual_free|vf|h_data"
_RESIDENT = "m_mem_free|mem_free|mf|h_rss|mem|memory|minslotmem"
_GPUS = "gpu|gpus|ngpus|gpu_card"
_ONE_HOST = r"NONE|smp|sharedmem|shm|omp|openmp|thread|pthread|serial|local"


def recognises(head: str) -> bool:
    """Whether a file's opening text has a line of either kind."""
    line = rf'^(?:[^:\n]*:){{5,9}}{_NUMBER_TO_TIMES}:(?:[^:\n]*:){{25}}|^\{{.*"job_number"'
    return bool(re.search(line, head, re.M))


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each job or task of an array, with the rows of a parallel job folded into one."""
    facts.epoch = 0
    facts.coverage = "ended"
    facts.counts_asked_cores = True
    facts.record = "45 or more fields between colons, or a line of JSON"
    tasks = pd.DataFrame(columns=["virtual", "resident"], dtype=float)
    for lines in blocks(*files):
        lines = lines[~lines.str.startswith("#") & (lines.str.len() > 1)]
        is_json = lines.str.startswith("{")
        for part, split in ((lines[is_json], _from_json), (lines[~is_json], _from_colons)):
            if len(part):
                job, tasks = _fold_tasks(split(part), tasks, facts)
                yield _records(job, options, facts)


def _from_colons(lines: pd.Series) -> pd.DataFrame:
    shifted = ~lines.str.match(_REGULAR)
    fields = Fields(lines.mask(shifted, each(lines[shifted], _escape_colons, "str")), ":")
    job = pd.DataFrame({name: fields[position] for name, position in _POSITIONS.items()})
    return job.assign(job_name=job["job_name"].str.replace(_COLON, ":"))


def _escape_colons(line: str) -> str:
    """A line whose job name or category holds colons, with those out of the way."""
    if line.count(":") >= 200 or len(line) >= 20_000:  # no record is so long, and the search would be slow
        return ""
    parts = _SHIFTED.fullmatch(line)
    if not parts:
        return ""
    return parts[1] + parts[2].replace(":", _COLON) + parts[3] + parts[4].replace(":", _COLON) + parts[5]


def _from_json(lines: pd.Series) -> pd.DataFrame:
    rows = [_flatten(line) for line in lines.tolist()]
    return pd.DataFrame(
        {name: [row.get(name) for row in rows] for name in _POSITIONS}, lines.index, dtype="str"
    )


def _flatten(line: str) -> dict[str, Any]:
    try:
        row = from_json(line)
        usage = row.get("usage", {})
        return {
            "pe_taskid": row.get("pe_task_id"),
            **row,
            **usage.get("rusage", {}),
            **usage.get("usage", {}),  # its name from 9.0.0 to 9.0.5
            **usage.get("eusage", {}),
        }
    except (AttributeError, TypeError, ValueError):
        return {}


def _fold_tasks(job: pd.DataFrame, tasks: pd.DataFrame, facts: Facts) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the peaks in a parallel job's task rows to its own row, which is last. `tasks` holds the rest."""
    task = job["task_number"].where(numbers(job["task_number"]) > 0)
    job["id"] = (job["job_number"] + "." + task).fillna(job["job_number"])
    job["virtual"] = numbers(job["maxvmem"]) * MIB_IN["B"]
    summed = numbers(job["maxrss"]) * MIB_IN["B"]
    job["resident"] = summed.where(summed > 0, numbers(job["ru_maxrss"]) * MIB_IN["K"])
    if (~(summed > 0) & (job["resident"] > 0)).any():
        facts.assume("Resident peaks are ru_maxrss, which covers a job's largest process only.")
    is_task = ~job["pe_taskid"].fillna("").isin(["NONE", ""])
    if not is_task.any() and tasks.empty:
        return job, tasks
    facts.dropped["task of a parallel job"] += is_task.sum()
    tasks = tasks.add(job[is_task].groupby("id")[list(tasks)].sum(), fill_value=0)
    job = job[~is_task]
    owed = tasks.reindex(job["id"]).fillna(0)
    job[list(tasks)] += owed.to_numpy(float)
    return job, tasks.drop(job["id"].dropna(), errors="ignore")


def _records(job: pd.DataFrame, options: ReadOptions, facts: Facts) -> pd.DataFrame:
    submit = unix_seconds(numbers(job["submission_time"]))
    start = unix_seconds(numbers(job["start_time"]))
    end = unix_seconds(numbers(job["end_time"]))
    wallclock = numbers(job["ru_wallclock"])
    failed = numbers(job["failed"])
    status = numbers(job["exit_status"])
    slots = numbers(job["slots"])
    one_host = (slots == 1) | job["granted_pe"].fillna("NONE").str.match(_ONE_HOST, case=False)
    nodes = pd.Series(1, job.index).where(one_host)

    # A parallel job may ask for one thing for its master task, and another for its other tasks.
    master = each(job["category"], lambda category: _hard_requests(category, "master"), "str")
    others = each(job["category"], lambda category: _hard_requests(category, "slave"), "str")
    limit = durations(_request(master, "h_rt").fillna(_request(master, "s_rt")).str.replace(_COLON, ":"))
    master_mib = _memory(master)
    other_mib = _memory(others)
    if options.memory_scope is None and (other_mib * slots > other_mib).any():
        facts.assume("Memory requests are taken to be per slot; memory_scope changes that.")
    scope = options.memory_scope or "core"
    other_tasks = whole_job(pd.Series(1, job.index), scope, slots, nodes) - 1
    master_gpus = numbers(_request(master, _GPUS))
    other_gpus = numbers(_request(others, _GPUS))
    gpus_by_task = job["category"].str.contains(
        f"-scope (?:master|slave) (?:-hard )?-l (?:[^ ]*,)?(?:{_GPUS})="
    )

    asks_virtual = _sizes(_request(master + others, _VIRTUAL)).notna()
    is_virtual = options.takes_virtual_peak(asks_virtual)
    requested = master_mib.add(other_mib * other_tasks, fill_value=0)
    peak = job["virtual"].where(is_virtual, job["resident"])
    # Each slot may have had a process as large as the one that was measured.
    is_of_one_process = ~is_virtual & ~(numbers(job["maxrss"]) > 0) & (slots > 1)
    needed = np.where(is_of_one_process, enough_memory(peak, peak * slots, requested), np.nan)
    was_killed = (failed > 0) | (status > _SIGNAL_BASE)
    return pd.DataFrame(
        {
            "job_id": job["id"],
            "submit": positive(submit),
            "start": start,
            "runtime": wallclock.where(wallclock > 0, end - start),
            "time_limit": limit,
            "cores": slots,
            "nodes": nodes,
            "gpus": master_gpus.mask(gpus_by_task, master_gpus.add(other_gpus * (slots - 1), fill_value=0)),
            "memory_requested_mib": requested,
            "memory_per_core": flag(other_mib.notna() & (scope == "core")),
            "memory_peak_mib": peak,
            "memory_needed_mib": needed,
            "user": job["owner"],
            "account": job["project"].where(job["project"] != "NONE").fillna(job["account"]),
            "name": job["job_name"],
            "partition": job["qname"],
            "state": label(
                {
                    "completed": (failed == 0) & (status == 0),
                    "timed_out": was_killed & (wallclock >= limit),
                    "failed": failed.notna(),
                }
            ),
            "gpu_type": _request(master, "gpu_type|gpu_model"),
            "exclusive": flag(_request(master, "excl|exclusive").str.lower().isin(["true", "1"])),
            "array_job": job["job_number"].where(numbers(job["task_number"]) > 0),
            "reservation": job["arid"].where(numbers(job["arid"]) > 0),
            "hosts": job["hostname"].where(one_host),
            "skip": label({UNREADABLE: start.isna() | slots.isna(), NEVER_RAN: start == 0}),
        }
    )


def _hard_requests(category: str, scope: str) -> str:
    """The requests for the "master" or the "slave" tasks, and then those for all, but no soft ones."""
    words: dict[str, list[str]] = {"global": [], scope: []}
    current = "global"
    is_hard = True
    for before, word in pairwise(["", *category.split(" ")]):
        if before == "-scope":
            current = word
            is_hard = True
        elif word in ("-hard", "-soft"):
            is_hard = word == "-hard"
        elif is_hard and current in words:
            words[current].append(word)
    return " ".join(["", *words[scope], *words["global"]])


def _request(requests: pd.Series, names: str) -> pd.Series:
    return extract(requests, f"[ ,](?:{names})=(?P<value>[^ ,]+)")


def _memory(requests: pd.Series) -> pd.Series:
    return _sizes(_request(requests, _VIRTUAL)).fillna(_sizes(_request(requests, _RESIDENT)))


def _sizes(texts: pd.Series) -> pd.Series:
    """Lower-case units are powers of 1,000."""
    return positive(sizes(texts)) * each(texts, lambda text: (1000 / 1024) ** ("kmgt".find(text[-1]) + 1))
