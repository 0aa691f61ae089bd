"""Reshape a workload for a what-if: cut it, filter it, and change its load, size or timing."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.random import Generator
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_CORES, MAX_SPAN_S
from batchcast.workloads.table.dependencies import Dependencies, has_dependencies
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.moments import Moment, moment_seconds
from batchcast.workloads.table.own_columns import moved_times
from batchcast.workloads.table.workload import NodeShape, Workload, null_column, total_cores
from batchcast.workloads.transforms import resampling
from batchcast.workloads.transforms._reruns import join_runs, lost_runs
from batchcast.workloads.transforms.chains import Chains, with_chains
from batchcast.workloads.transforms.filters import Conditions, matching, some_matching
from batchcast.workloads.transforms.routing import Route, _reroute
from batchcast.workloads.units import HOUR, AnyCase, Seconds, counted, format_duration

Cores = Annotated[int, Field(gt=0, le=MAX_CORES)]
_Routes = Annotated[list[Route], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)]

# For each way in which a run is lost: the key that joins it to its rerun, and the words for it.
LOST_RUNS = {
    "preempted": ("join_preempted", "preempted and run again"),
    "node_failed": ("join_node_failed", "lost with a node and run again"),
}

# The values that turn off each change after which the jobs are no longer as the log records them.
_AS_LOGGED: dict[str, Any] = {
    "route": [],
    "resample": False,
    "load": 1.0,
    "loads": [],
    "fill_cores": None,
    "fit_cores": None,
    "jitter": 0.0,
}


class Load(BaseModel):
    """One `[[workload.loads]]`: some jobs have another load than the rest."""

    model_config = ConfigDict(extra="forbid")

    match: Conditions = Field(description="The conditions that a job must meet; the first match counts.")
    load: float = Field(gt=0, allow_inf_nan=False, description="Their multiple, in place of workload.load.")


class Transforms(BaseModel):
    """Changes to a workload, for a what-if. The fields are the keys of a scenario's `[workload]`.

    They apply in the order of the fields. Only `since` and `until` change the clock and the period.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> narrow = Transforms(keep={"cores": {"max": 4}}).apply(generate(days=2))
        >>> int(narrow.jobs["cores"].max()), list(narrow.dropped)
        (4, ['left out by workload.keep'])
    """

    model_config = ConfigDict(extra="forbid")

    join_preempted: bool | None = Field(
        None,
        description="Make one job of a preempted run and its rerun; by default, if the scenario preempts.",
    )
    join_node_failed: bool | None = Field(
        None, description="Likewise for a run that lost a node; by default, if failures or outages kill jobs."
    )
    since: Moment | None = Field(None, description="Start at this date, or this long into the log's period.")
    until: Moment | None = Field(None, description="End at this date, or this long into the log's period.")
    keep: Conditions = Field({}, description="Keep only the jobs that meet all of these conditions.")
    drop: Conditions = Field({}, description="Drop the jobs that meet all of these conditions.")
    chains: Chains | None = Field(None, description="Find these users' dependencies in the recorded starts.")
    route: _Routes = Field([], description="Give matching jobs another partition, QOS or time limit.")
    resample: bool = Field(False, description="Draw users' weeks at random, with replacement.")
    load: float = Field(1.0, gt=0, allow_inf_nan=False, description="Offer this multiple of the core-time.")
    loads: list[Load] = []
    load_from: Annotated[Literal["new-users", "same-users"], AnyCase] = Field(
        "new-users", description="Whose the jobs are that load and fill_cores add."
    )
    fill_cores: Cores | None = Field(None, description="Load this many cores alike, with more or fewer jobs.")
    fit_cores: Cores | None = Field(
        None, description="Load this many cores alike, with wider or narrower jobs."
    )
    spread: bool = Field(False, description="Forget node counts, so that jobs fit nodes of another shape.")
    jitter: Seconds = Field(0.0, le=MAX_SPAN_S, description="Move each submission by up to this, either way.")

    @property
    def random(self) -> bool:
        """Whether the seed makes a difference."""
        return bool(self.resample or self.load != 1 or self.loads or self.fill_cores or self.jitter)

    @property
    def as_logged(self) -> dict[str, Any]:
        """The keys by which the jobs are no longer as logged, each with the value that turns it off."""
        return {key: value for key, value in _AS_LOGGED.items() if getattr(self, key) != value}

    def apply(self, workload: Workload, seed: int = 0) -> Workload:
        """A changed copy of the workload, with each change among its assumptions.

        Args:
            workload: It stays as it is.
            seed: For the changes that draw at random.
        """
        # A stream each, so that variants which differ in one change share the luck of the others.
        for_resample, for_load, for_jitter = np.random.default_rng(seed).spawn(3)
        workload = _join(workload, {state: getattr(self, key) for state, (key, _) in LOST_RUNS.items()})
        if self.since is not None or self.until is not None:
            workload = _window(workload, self.since, self.until)
        if self.keep:
            workload = _select(
                workload, matching(workload, self.keep, "workload.keep"), "left out by workload.keep"
            )
        if self.drop:
            workload = _select(
                workload, ~matching(workload, self.drop, "workload.drop"), "left out by workload.drop"
            )
        if self.chains:
            workload = with_chains(workload, self.chains)
        for route in self.route:
            workload = _without_starts(*_reroute(workload, route))
        if self.resample:
            jobs, left_out = resampling._resample(workload, for_resample)
            workload = _without(workload, jobs, left_out, "not drawn by workload.resample")
            workload = _without_starts(
                workload, "Users' weeks are resampled, so some occur twice and some not at all."
            )
        if self.load != 1 or self.loads or self.fill_cores:
            workload = _scale_load(workload, self, for_load)
        if self.fit_cores:
            workload = _fit(workload, self.fit_cores)
        if self.spread:
            jobs = workload.jobs.assign(nodes=null_column("Int64", len(workload.jobs)))
            workload = _noted(replace(workload, jobs=jobs), "Every job may spread over any nodes.")
        if self.jitter:
            workload = _jitter(workload, self.jitter, for_jitter)
        return workload


def _join(workload: Workload, joins: dict[str, bool | None]) -> Workload:
    """Join the runs that were lost in the chosen ways, and note those that nobody has decided on."""
    jobs = workload.jobs
    reruns = lost_runs(jobs, [state for state, join in joins.items() if join is not False])
    if reruns.empty:
        return workload
    lost = jobs.loc[reruns.index]
    for state, runs in lost.groupby("state", observed=True):
        key, reason = LOST_RUNS[str(state)]
        core_h = runs["cores"] @ runs["runtime"] / HOUR
        note = f"The log has {counted(len(runs), 'run')} ({core_h:,.1f} core-h) {reason}. "
        if joins[str(state)]:
            note += f"Such jobs lose only what the replay makes them lose; see workload.{key}."
            workload = _without(workload, jobs, len(runs), reason)
        else:
            note += f"Each run is replayed as a job, and counts as work; workload.{key} = true joins them."
        workload = _noted(workload, note)
    reruns = reruns[lost["state"].isin([state for state, join in joins.items() if join])]
    return workload if reruns.empty else replace(workload, jobs=join_runs(jobs, reruns))


def _window(workload: Workload, since: float | str | None, until: float | str | None) -> Workload:
    """Cut the period. Earlier jobs that reach into it stay, so that the cluster doesn't start empty."""
    first, last = workload.period
    begin, end = first, last
    if since is not None:
        begin = max(moment_seconds(workload, since, "workload.since", first), first)
    if until is not None:
        end = min(moment_seconds(workload, until, "workload.until", first), last)
    if begin >= end:
        raise InputError(
            f"workload.since and until leave none of the {format_duration(last - first)} of {workload.name}"
        )
    jobs = workload.jobs
    ends = recorded_starts(jobs) + jobs["runtime"]
    if has_dependencies(jobs):  # a predecessor that ended before the cut still held its successors until then
        released = Dependencies(jobs).latest(np.where(ends > begin, -np.inf, ends))
        eligible = np.fmax(jobs["eligible"], np.fmin(released, jobs["start"]))
        workload = replace(workload, jobs=jobs.assign(eligible=eligible))
    inside = (ends > begin) & ((jobs["submit"] < end) | (end == last))
    workload = _select(workload, inside.to_numpy(), "outside workload.since and until")
    zero = float(workload.jobs["submit"].iloc[0])
    return replace(
        workload,
        jobs=workload.jobs.assign(**moved_times(workload, -zero)),
        period=(max(begin - zero, 0.0), end - zero),
        origin=None if workload.origin is None else workload.origin + zero,
    )


def _scale_load(workload: Workload, keys: Transforms, rng: Generator) -> Workload:
    growth = _growth(workload, keys.fill_cores, "fill_cores") if keys.fill_cores else 1.0
    factors = np.full(len(workload.jobs), keys.load * growth)
    for entry in reversed(keys.loads):  # so that the first match counts
        factors[some_matching(workload, entry.match, "workload.loads")] = entry.load * growth
    factor = np.average(factors, weights=workload.jobs["cores"] * workload.jobs["runtime"])
    new_users = keys.load_from == "new-users"
    jobs, left_out = resampling.scale_load(workload, factors, rng, new_users)
    workload = _without(workload, jobs, left_out, "left out to lower the load")
    if factors.max() < 1:
        how = "leaving out some users' weeks"
    elif new_users:
        how = (
            "adding copies of users' weeks for new users, each with limits of their own; "
            'load_from = "same-users" changes that'
        )
    else:
        how = "adding copies of users' weeks for the same users, whose limits cover the copies too"
    workload = replace(workload, machine=_resized(workload.machine, growth))
    return _without_starts(workload, f"The work is {factor:.3g} times the log's, by {how}.")


def _fit(workload: Workload, cores: int) -> Workload:
    """Scale each job with the cluster. Where whole cores can't, its run time makes up the difference."""
    growth = _growth(workload, cores, "fit_cores")
    jobs = workload.jobs
    width = (jobs["cores"] * growth).round().clip(lower=1)
    wider = width / jobs["cores"]
    sizes = ("memory_requested_mib", "memory_peak_mib", "memory_needed_mib", "power_w", "metered_nodes")
    fitted = jobs.assign(
        cores=width.astype("int64"),
        nodes=_whole(jobs["nodes"] * wider).clip(upper=width),
        gpus=_whole(jobs["gpus"] * wider),
        **{column: jobs[column] * wider for column in sizes},
        **{c: (jobs[c] * growth / wider).round().clip(lower=1) for c in ("runtime", "time_limit")},
    )
    workload = replace(workload, jobs=fitted, machine=_resized(workload.machine, growth))
    return _without_starts(
        workload, f"Jobs are {growth:.3g} times as wide as in the log, to fit {cores:,} cores."
    )


def _whole(counts: pd.Series) -> pd.Series:
    return np.ceil(counts.round(6)).astype("Int64")


def _growth(workload: Workload, cores: int, key: str) -> float:
    if not workload.machine:
        raise InputError(f"workload.{key}: {workload.name} doesn't say how large its cluster was; use load")
    return cores / total_cores(workload.machine)


def _resized(machine: tuple[NodeShape, ...], growth: float) -> tuple[NodeShape, ...]:
    """The same kinds of node, rounded up so that a job as wide as the cluster still fits."""
    return tuple(replace(shape, count=int(np.ceil(shape.count * growth - 1e-6))) for shape in machine)


def _jitter(workload: Workload, seconds: float, rng: Generator) -> Workload:
    """Move submissions, but none into or out of the period, so that the same jobs are measured."""
    jobs = workload.jobs
    begin, end = workload.period
    submit = jobs["submit"].to_numpy()
    sides = [submit < begin, submit > end]
    earliest = np.maximum(submit - seconds, np.select(sides, [0, submit], begin))
    latest = np.minimum(submit + seconds, np.select(sides, [np.maximum(submit, begin - 1), np.inf], end))
    moves = np.trunc(rng.uniform(earliest, latest) - submit)[resampling.first_parts(jobs)]
    # A job keeps its recorded wait, so that the replay can still be set beside the log.
    jobs = jobs.assign(**moved_times(workload, moves))
    workload = replace(workload, jobs=jobs.sort_values("submit", kind="stable", ignore_index=True))
    return _noted(workload, f"Submissions are moved at random by up to {format_duration(seconds)}.")


def _select(workload: Workload, kept: np.ndarray, reason: str) -> Workload:
    return _without(workload, workload.jobs[kept].reset_index(drop=True), int((~kept).sum()), reason)


def _without(workload: Workload, jobs: pd.DataFrame, left_out: int, reason: str) -> Workload:
    if jobs.empty:
        raise InputError(f"no job of {workload.name} remains: all {left_out:,} are {reason}")
    dropped = Counter(workload.dropped) + Counter({reason: left_out})
    return replace(workload, jobs=jobs, dropped=dict(dropped))


def _noted(workload: Workload, sentence: str) -> Workload:
    return replace(workload, assumptions=(*workload.assumptions, sentence))


def _without_starts(workload: Workload, change: str) -> Workload:
    """Note a change after which the recorded starts describe nothing."""
    if workload.jobs["start"].count():
        workload = replace(workload, jobs=workload.jobs.assign(start=np.nan))
    return _noted(workload, change)
