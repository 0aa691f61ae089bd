"""The later log, how it lies to the scenario's earlier one, and the moment from which it is measured."""

import math
import os
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from batchcast.experiments.runs.runner import Trace, given_workload, with_trace
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.inferred import NODES
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.experiments.slurm.importing import import_site
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import hold_early_jobs
from batchcast.workloads.slurm.conf import describes_site, read_slurm_conf
from batchcast.workloads.slurm.snapshot import Snapshot, is_snapshot
from batchcast.workloads.table.moments import moment_seconds, parse_moment
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import counted, format_duration

# A snapshot is read in its own way, whatever the earlier log needed.
_LAYOUT_KEYS = ("workload.format", "workload.columns", "workload.date_format")
_MOST_IN_COMMON = 0.9  # of a stretch that two logs both cover; the rest had not ended in the earlier one


@dataclass
class Logs:
    """The log that a scenario was made for, and the later one."""

    given: Scenario
    reading: Settings  # the keys that name the later log, and say how to read it
    later: Workload
    snapshot: Snapshot | None  # if the later log is one

    @cached_property
    def earlier(self) -> Workload | None:
        """The scenario's own log as it was cut, or None if it names none or that is gone."""
        section = self.given.workload
        if not section.trace:
            return None
        try:
            log = self.later if self._is_same_file else assembly.read_workload(self.given)
            return Transforms(since=section.since, until=section.until).apply(log)
        except InputError:
            return None

    @property
    def _is_same_file(self) -> bool:
        own = self.given.workload.trace
        return own is not None and own == self.reading["workload.trace"]

    @cached_property
    def is_calibrated(self) -> bool:
        """Whether the scenario was fitted to its log. `init` infers only the nodes."""
        inferred = self.given.inferred
        return inferred.held_out_error is not None or bool(set(inferred.keys) - {NODES})

    @cached_property
    def is_own_log(self) -> bool:
        """Whether the scenario was written for the later log itself, so that its times hold there."""
        section = self.given.workload
        return self._is_same_file and not self.is_calibrated and section.since is None

    @cached_property
    def earlier_end(self) -> float:
        """Where the earlier log's measured window ends, on the later one's clock. -inf if that is unknown."""
        if self.later.origin is None:
            return -math.inf
        if isinstance(self.given.measure.end, str):
            return moment_seconds(self.later, self.given.measure.end, "measure.to")
        if self.earlier is None or self.earlier.origin is None or self.is_own_log:
            return -math.inf
        return self.earlier.origin + self._earlier_window[1] - self.later.origin

    @cached_property
    def _earlier_window(self) -> tuple[float, float]:
        assert self.earlier
        try:
            return assembly.measured_window(self.given, self.earlier)
        except InputError:  # the file has been replaced by a later log
            return -math.inf, -math.inf

    @cached_property
    def fitted_until(self) -> float:
        """The last submission in the later log that calibration has seen already. -inf if there is none.

        Dates alone don't tell, since a test system may run the same days again. The waits must agree too.
        """
        if not self.is_calibrated or self.earlier is None:
            return -math.inf
        seen = _started(self.earlier)
        seen = seen[seen["submit"] <= self._earlier_window[1]]
        later = _started(self.later)
        both = later.merge(seen, on=["job_id", "cores", "runtime"], suffixes=("", "_seen"))
        if both.empty or not np.allclose(both["wait"], both["wait_seen"], rtol=0, atol=1):
            return -math.inf
        last = float(both["submit"].max())
        in_stretch = later["submit"].between(both["submit"].min(), last).sum()
        return last if len(both) >= _MOST_IN_COMMON * in_stretch else -math.inf

    @cached_property
    def snapshot_site(self) -> Scenario | None:
        """The site as the later snapshot describes it, with that time's events and fair-share usage."""
        if self.snapshot is None or not describes_site(self.snapshot):
            return None
        conf = read_slurm_conf(self.snapshot.folder)
        return load_scenario(import_site(conf, self.later, self.snapshot).tables)

    def date(self, seconds: float) -> str:
        """A time of the later log, for a sentence."""
        if self.later.origin is None:
            return f"{format_duration(seconds - self.later.period[0])} into the log"
        moment = datetime.fromtimestamp(self.later.origin + seconds, ZoneInfo(self.later.timezone))
        return f"{moment:%Y-%m-%d %H:%M}"


def read_logs(given: Scenario, trace: Trace, settings: Settings) -> Logs:
    """Read the later log as the scenario reads its own, unless the settings say otherwise."""
    if trace is None or (isinstance(trace, list | tuple) and not trace):
        raise InputError("name the log of the time after the change, with --trace")
    scenario = with_trace(given.with_settings({"workload.trace": None}), trace)
    named = scenario.workload.trace or []
    paths = [named] if isinstance(named, str) else named
    snapshots = [Snapshot(path) for path in paths if is_snapshot(path)]
    reading: dict[str, object] = dict.fromkeys(("workload.days", "workload.jobs", "workload.profile"))
    reading["workload.trace"] = _as_in(given, paths)
    if snapshots:
        reading |= dict.fromkeys(_LAYOUT_KEYS)
    own = {key: value for key, value in settings.items() if key.lower().startswith("workload.")}
    later = given_workload(given.with_settings(reading | own), trace)
    if later.jobs["start"].isna().all():
        raise InputError(f"{later.name} records no start times, so there is nothing to set a replay beside")
    return Logs(given, reading, later, max(snapshots, key=lambda snapshot: snapshot.until, default=None))


def _as_in(given: Scenario, paths: list[str]) -> str | list[str] | None:
    """Paths as the scenario spells them, if they are its own."""
    own = given.workload.trace or []
    own_paths = [own] if isinstance(own, str) else own
    is_same = list(map(os.path.realpath, own_paths)) == list(map(os.path.realpath, paths))
    return (own if is_same else paths) or None


def _started(log: Workload) -> pd.DataFrame:
    jobs = log.jobs[log.jobs["start"].notna()]
    return jobs[["job_id", "cores", "runtime", "submit"]].assign(wait=jobs["start"] - jobs["submit"])


def measured_from(logs: Logs, since: object, notes: list[str]) -> float:
    """When the change was made: as given, or else as early as it can have been."""
    log = logs.later
    begin, end = log.period
    if since is not None:
        begin = _given_moment(logs, since, notes)
    elif logs.fitted_until >= begin:
        begin = math.floor(logs.fitted_until) + 1
        notes.append(
            f"The scenario was calibrated to this log's jobs up to {logs.date(begin)}, so they are not "
            "measured. If the change came later, give its date with --since."
        )
    submits = log.jobs["submit"][log.jobs["start"].notna()]
    if logs.fitted_until >= submits[submits <= end].max():
        raise logs.given.error(
            f"it was calibrated to these very jobs of {log.name}, so they can't show a change made since; "
            "give --trace a log of the time after the change"
        )
    if not submits.between(begin, end).any():
        raise InputError(f"no job that was submitted from {logs.date(begin)} on has a start in {log.name}")
    if begin <= logs.fitted_until:
        seen = counted(int(submits.between(begin, logs.fitted_until).sum()), "job")
        notes.append(
            f"The scenario was calibrated to {seen} of those measured, which favours it as it stands."
        )
    return float(begin)


def _given_moment(logs: Logs, since: object, notes: list[str]) -> float:
    log = logs.later
    begin, end = log.period
    try:
        moment = parse_moment(since)
    except ValueError as error:
        raise InputError(f"--since: {error}") from None
    seconds = moment_seconds(log, moment, "--since", begin)
    covered = (
        format_duration(end - begin) if log.origin is None else f"{logs.date(begin)} to {logs.date(end)}"
    )
    if seconds >= end:
        raise InputError(f"--since {since}: that is after {log.name}, which covers {covered}")
    if seconds < begin:
        notes.append(f"--since {since} is before {log.name}, which covers {covered}. All of it is measured.")
    return max(seconds, begin)


def held_until(log: Workload, since: float) -> Workload:
    """The log with its earlier jobs held to their recorded starts, or until `since` if they still waited.

    Both replays then begin with the running jobs and the queue that the site really had, whatever the change
    would have done before it was made.
    """
    jobs = log.jobs.copy(deep=False)
    hold_early_jobs(jobs, since)
    return replace(log, jobs=jobs)
