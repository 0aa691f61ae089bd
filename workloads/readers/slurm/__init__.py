"""Slurm's accounting. This module holds what its fields mean, for text and JSON dumps alike."""

import re

import pandas as pd

from batchcast.workloads.readers.slurm import requests
from batchcast.workloads.readers.text.values import each, label
from batchcast.workloads.records.facts import NEVER_RAN, UNFINISHED, UNREADABLE, Facts
from batchcast.workloads.table.workload import RUNNING

COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S now-90days -E now -o "
    "JobID,User,Account,Partition,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,State,NNodes,NCPUS,NTasks,"
    "ReqMem,AllocTRES,MaxRSS,TRESUsageInTot,NodeList,JobName"
)
NO_STEPS = f"The dump has no steps with measured memory. To get them, run: {COMMAND}"

_STATES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "PREEMPTED": "preempted",
    "REQUEUED": "cancelled",
    "REQUEUE_HOLD": "cancelled",
    "REQUEUE_FED": "cancelled",
    "SPECIAL_EXIT": "cancelled",
    "RESIZING": "completed",
    "TIMEOUT": "timed_out",
    "DEADLINE": "timed_out",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failed",
    "BOOT_FAIL": "node_failed",
    "PENDING": UNFINISHED,
    "RUNNING": RUNNING,
    "SUSPENDED": RUNNING,
    "COMPLETING": RUNNING,
    "CONFIGURING": RUNNING,
    "REVOKED": NEVER_RAN,
}


def state(text: str) -> str | None:
    """Our name for a state such as "CANCELLED by 501", or "OUT_OF_ME+" where sacct has cut it."""
    word, *flags = text.upper().partition(" ")[0].split(",")
    if word.endswith("+") and len(word) > 3:
        word = next((name for name in _STATES if name.startswith(word[:-1])), word)
    not_ended = (UNFINISHED, RUNNING)
    if _STATES.get(word) in not_ended:
        # A run that was requeued or resized is stored as the flag alone, which reads "PENDING,REQUEUED".
        word = next((flag for flag in flags if _STATES.get(flag, RUNNING) not in not_ended), word)
    return _STATES.get(word)


def finish(jobs: pd.DataFrame, unreadable: pd.Series, facts: Facts) -> pd.DataFrame:
    """Records from Slurm's job rows, which still have its own `state` and the columns dropped here."""
    facts.coverage = "ended"
    facts.logs_releases = True
    if jobs["cluster"].nunique() > 1:
        facts.assume("The log holds the jobs of several Slurm clusters, which are replayed as one.")
    states = each(jobs["state"], state, "str")
    unplaced = jobs["hosts"].isin(["None assigned", "(null)"])
    is_waiting = (states == UNFINISHED) | ((states == RUNNING) & jobs["unstarted"])
    runtime = jobs["runtime"].fillna(jobs["end"] - jobs["start"])
    ranges = jobs["job_id"].where(jobs["job_id"].str.contains("[", regex=False))
    return (
        _with_requests(jobs)
        .drop(columns=["end", "cluster", "unstarted", "submit_line", "joules"])
        .assign(
            stands_for=each(ranges, _tasks),
            state=states.where(~states.isin([UNFINISHED, NEVER_RAN])),
            hosts=jobs["hosts"].where(~unplaced),
            runtime=runtime,
            # A job that still runs has the energy of only the steps that have ended.
            nodes_power_w=(jobs["joules"] / runtime).where(states != RUNNING),
            skip=label(
                {
                    UNREADABLE: unreadable,
                    UNFINISHED: is_waiting,
                    NEVER_RAN: (states == NEVER_RAN)
                    | jobs["unstarted"]
                    | (unplaced & ~(jobs["runtime"] > 0)),
                }
            ),
        )
    )


def _with_requests(jobs: pd.DataFrame) -> pd.DataFrame:
    """The rows with what their ids and command lines add to their other fields."""
    for source in (requests.from_ids(jobs["job_id"]), requests.from_command_lines(jobs)):
        for name, values in source.items():
            jobs[name] = jobs[name].fillna(values) if name in jobs else values
    if "partitions_asked" in jobs:
        # An admin or a plug-in may have moved the job since.
        listed = jobs[["partition", "partitions_asked"]].dropna()
        is_among = [ran in asked.split(",") for ran, asked in listed.itertuples(index=False)]
        jobs["partitions_asked"] = listed["partitions_asked"].loc[is_among]
    return jobs


def _tasks(job_id: str) -> int:
    """How many jobs a row like "22_[3-9%2]" stands for."""
    ranges = re.findall(r"[\[,](\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", job_id)
    return max(
        1, sum(len(range(int(low), int(high or low) + 1, int(step or 1))) for low, high, step in ranges)
    )
