"""The jobs that a variant singles out, beside those very jobs in the baseline.

A user or a partition is a group in every run. But only a variant's run knows which jobs it split at a time
limit. So that run keeps which they were, and they are looked up in the baseline's table of jobs.
"""

import base64
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from batchcast.experiments.comparing import groups
from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.noise import TURNAROUND, WAIT, Interval, around
from batchcast.experiments.runs.result_tables import ResultTables

SPLIT = "the jobs that are split"
DEFERRABLE = "the jobs that may be deferred"
UNDEFERRED = "the jobs that may not be deferred"


class Selection(NamedTuple):
    """Some of a run's jobs, and how they fared. It is small enough to keep for every run of a sweep."""

    members: str  # a bit for each job in the order of ids, compressed
    all_ids: str  # a hash, since another run must have the same jobs
    waits: str  # as a group's
    turnaround: float


class Cohort(NamedTuple):
    """The same jobs in the baseline and in a variant."""

    jobs: int
    waits: tuple[str, str]  # as a group's, in the baseline and in the variant
    wait: Effect
    turnaround: Effect  # the mean time from submission to end


def split_jobs(jobs: pd.DataFrame, attempts: pd.DataFrame) -> np.ndarray:
    """Which jobs finished although an attempt of theirs reached its time limit."""
    timed_out = attempts["job_id"][attempts["outcome"] == "timed_out"]
    return (jobs["job_id"].isin(timed_out) & (jobs["outcome"] == "finished")).to_numpy()


def select(jobs: pd.DataFrame, window: Interval, chosen: Mapping[str, np.ndarray]) -> dict[str, Selection]:
    """What a run keeps of each named set of its jobs. A set without a measured job is left out."""
    measured = (jobs["submit"].between(*window) & jobs["wait"].notna()).to_numpy()
    masks = {name: mask & measured for name, mask in chosen.items() if (mask & measured).any()}
    if not masks:
        return {}
    order, all_ids = _by_id(jobs)
    selections = {}
    for name, mask in masks.items():
        members = base64.b64encode(zlib.compress(np.packbits(mask[order]).tobytes())).decode()
        waits = groups.waits_as_one_group(jobs[mask], window)
        selections[name] = Selection(members, all_ids, waits, _turnaround(jobs[mask]))
    return selections


def pair(selections: Mapping[str, Sequence], baseline: ResultTables) -> dict[str, Cohort]:
    """Each of a variant's selections beside the baseline. There are none if that replayed other jobs."""
    if not selections:
        return {}
    order, all_ids = _by_id(baseline.jobs)
    cohorts = {}
    for name, fields in selections.items():
        selection = Selection(*fields)  # a journal holds it as a list
        if selection.all_ids != all_ids:
            continue
        bits = np.frombuffer(zlib.decompress(base64.b64decode(selection.members)), np.uint8)
        jobs = baseline.jobs.iloc[order[np.unpackbits(bits, count=len(order)).astype(bool)]]
        if jobs["wait"].notna().all():  # a job that the baseline rejects has no time to compare with
            cohorts[name] = _cohort(selection, jobs, baseline)
    return cohorts


def split_turnaround(variant: ResultTables, baseline: ResultTables) -> Effect | None:
    """The time from submission to end of the jobs that one result split, if the other has those jobs."""
    chosen = {SPLIT: split_jobs(variant.jobs, variant.attempts)}
    cohort = pair(select(variant.jobs, variant.summary["window"], chosen), baseline).get(SPLIT)
    return cohort.turnaround if cohort else None


def _cohort(selection: Selection, in_baseline: pd.DataFrame, baseline: ResultTables) -> Cohort:
    waits = (groups.waits_as_one_group(in_baseline, baseline.summary["window"]), selection.waits)
    wait_before, wait_after, margin = groups.means_and_margin(*waits, baseline.metrics[WAIT] or 0)

    def effect(metric: str, before: float, after: float) -> Effect:
        return Effect(metric, before, after, around(after - before, margin, before))

    turnaround = effect(TURNAROUND, _turnaround(in_baseline), selection.turnaround)
    return Cohort(len(in_baseline), waits, effect(WAIT, wait_before, wait_after), turnaround)


def _by_id(jobs: pd.DataFrame) -> tuple[np.ndarray, str]:
    """The rows in an order that jitter doesn't change, and a hash of all the ids."""
    hashes = pd.util.hash_pandas_object(jobs["job_id"].astype("str"), index=False).to_numpy()
    order = np.argsort(hashes, kind="stable")
    return order, hashlib.sha256(hashes[order].tobytes()).hexdigest()[:16]


def _turnaround(jobs: pd.DataFrame) -> float:
    return float((jobs["end"] - jobs["submit"]).mean())
