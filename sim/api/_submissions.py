"""Jobs that policies submit during the run.

A new job joins the job table at its end. A job of the log that a model of users holds back keeps its row, and
its logged `submit`, by which the measured jobs are chosen. So every variant measures the same jobs.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.api.policy import PolicyError
from batchcast.sim.engine import Engine
from batchcast.sim.queue.limits.scopes import Scopes
from batchcast.sim.running.arrivals import hold_back, set_arrival
from batchcast.workloads.errors import suggest
from batchcast.workloads.limits import MAX_CORES, MAX_JOBS, MAX_SPAN_S
from batchcast.workloads.table.dependencies import as_list_of_ids
from batchcast.workloads.table.own_columns import own_columns, policy_columns
from batchcast.workloads.table.submission import SUBMISSION_COLUMNS, submission_rows
from batchcast.workloads.table.workload import COLUMNS, STATES, Workload, job_table
from batchcast.workloads.units import DAY

_SET_BY_ENGINE = ("submit", "eligible", "het_job", "eligible_lag")
_MOST = {
    "runtime": MAX_SPAN_S,
    "time_limit": MAX_SPAN_S,
    "cores": MAX_CORES,
    "power_w": 10**8,
    "metered_nodes": MAX_CORES,
}
_MAY_BE_ZERO = ("start", "gpus", "twin", "nice", "array_throttle")
_OWN_KINDS = {"boolean": "true or false", "Int64": "whole numbers", "float64": "numbers", "category": "text"}
_PATIENCE_S = 30 * DAY  # for new jobs that keep a run going after the log and the window are over


class Submissions:
    """Checks the columns of submitted jobs, gives each its row and its time of arrival, and keeps them."""

    def __init__(self, log: Workload, engine: Engine) -> None:
        self._log = log
        self._engine = engine
        self._state = engine.state
        self._own: dict[str, str | None] = {name: str(log.jobs[name].dtype) for name in own_columns(log.jobs)}
        self._shown = policy_columns(log.jobs)
        self.rows: list[dict[str, Any]] = []
        self._submit_times: np.ndarray | None = None  # by row of the log, if any job is held back
        self._held: dict[str, tuple[Any, ...]] = {}  # the fields of each one's Submission, by job_id
        self._whole: Workload | None = log
        self._last_end: float | None = None  # of the log's jobs, once they are all done

    def hold(self, job_ids: Any, users: Any) -> None:
        """Keep these jobs of the log from arriving by themselves."""
        jobs = self._log.jobs
        if isinstance(job_ids, str) or not hasattr(job_ids, "__iter__"):
            raise PolicyError(f"hold() returned {job_ids!r:.40} in place of a list of job ids", users)
        wanted = pd.Index(list(job_ids), dtype="str")
        unknown = wanted[~wanted.isin(jobs["job_id"])]
        if len(unknown):
            raise PolicyError(f"held back job {unknown[0]}, which is not in the log", users)
        held = jobs["job_id"].isin(wanted).to_numpy()
        self._held = {row[1]: row for row in submission_rows(jobs, np.flatnonzero(held))}
        self._submit_times = jobs["submit"].to_numpy().copy()
        hold_back(self._state, held)

    def never_submitted(self, users: Any) -> PolicyError:
        """The error for jobs that are still held back when nothing is left to happen."""
        first = next(iter(self._held))
        return PolicyError(f"held back job {first} and {len(self._held) - 1:,} more for ever", users)

    def add(self, columns: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        """Keep a job that is submitted now, and return its row and its checked columns."""
        self._whole = None
        if columns.keys() == {"job_id"} and str(columns["job_id"]) in self._held:
            return self._release(self._held.pop(str(columns["job_id"])))
        job = self._checked_job(columns)
        predecessors = self._predecessors(job)
        self._refuse_endless()
        row = self._engine.add_job(job)
        if predecessors:
            self._engine.heed_dependencies().add_job(row, predecessors)
        set_arrival(self._state, row, job["eligible"] + self._engine.rules.delay)
        self._rows_by_id[job["job_id"]] = row
        self.rows.append(job)
        return row, job

    def workload(self) -> Workload:
        """The log with the submitted jobs.

        Those that were held back are eligible when they really were. The log's starts are then left out,
        since they answer to other submissions, and can't be compared with the replay's.
        """
        if self._whole is None:
            jobs = self._log.jobs
            if self._submit_times is not None:
                eligible = self._submit_times + (jobs["eligible"] - jobs["submit"])
                jobs = jobs.assign(eligible=eligible, start=math.nan)
            if self.rows:
                added = pd.DataFrame(self.rows)
                own = added[[name for name in self._own if name in added]]
                jobs = pd.concat([jobs, job_table(added).join(own)], ignore_index=True)
                jobs = jobs.assign(**job_table(jobs), **self._with_own_types(jobs))
            self._whole = replace(self._log, jobs=jobs)
        return self._whole

    def as_submitted(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """A result's jobs with the real submissions, and the log's as `recorded_submit`."""
        if self._submit_times is None:
            return jobs
        log = self._log.jobs
        submit = np.concatenate([self._submit_times, jobs["submit"].to_numpy()[len(log) :]])
        return jobs.assign(submit=submit, recorded_start=log["start"], recorded_submit=log["submit"])

    def shown_columns(self, job: dict[str, Any]) -> Mapping[str, Any]:
        """What policies see of a job's own columns."""
        return {name: job.get(name) for name in self._shown}

    def _with_own_types(self, jobs: pd.DataFrame) -> dict[str, pd.Series]:
        """The own columns with their types, which joining may have lost."""
        return {name: jobs[name].astype(str(kind)) for name, kind in self._own.items()}

    def _checked_own(self, name: str, value: Any) -> Any:
        """A value for an own column. The log's type for it, or else the first value, says what it holds."""
        if name not in self._own:
            empty = pd.DataFrame(columns=[name])
            if not (isinstance(name, str) and own_columns(empty)):
                raise PolicyError(f"submitted a job with {name!r:.40} among its own columns; rename it")
            self._own[name] = "float64" if _kind_of(value) == "Int64" else _kind_of(value)
            self._shown += policy_columns(empty)
        kind = str(self._own[name])
        given = _kind_of(value)
        if given is None or not (given == kind or (given, kind) == ("Int64", "float64")):
            holds = _OWN_KINDS.get(kind, "text, numbers, or true or false")
            raise PolicyError(f"submitted a job with {name} = {value!r:.40}; the column holds {holds}")
        return value

    def _release(self, values: tuple[Any, ...]) -> tuple[int, dict[str, Any]]:
        """A held job becomes eligible as long after its submission as it did in the log."""
        job = dict(zip(SUBMISSION_COLUMNS, values[1:-1], strict=True)) | dict(values[-1])
        row = values[0]
        now = self._state.now
        job |= {"submit": now, "eligible": now + (job["eligible"] - job["submit"])}
        self._submit_times[row] = now  # type: ignore[index]
        set_arrival(self._state, row, job["eligible"] + self._engine.rules.delay)
        return row, job

    def _checked_job(self, columns: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in columns.items() if not _is_null(value)}
        own = given.pop("columns", {})
        if not isinstance(own, Mapping):
            raise PolicyError(f"submitted a job with columns = {own!r:.40}; give a dict")
        own = {**own, **{name: given.pop(name) for name in self._own if name in given}}
        job = {name: _checked(name, value) for name, value in given.items()}
        job |= {name: self._checked_own(name, value) for name, value in own.items() if not _is_null(value)}
        if "job_id" not in job:
            job["job_id"] = f"submitted-{len(self.rows) + 1}"
            while job["job_id"] in self._rows_by_id:
                job["job_id"] += "+"
        if job["job_id"] in self._rows_by_id:
            raise PolicyError(f"submitted job {job['job_id']}, whose job_id is taken")
        for name in ("cores", "runtime"):
            if name not in job:
                raise PolicyError(f"submitted a job without {name}")
        site = self._engine.rules.site
        if job.get("partition") in site.partitions and "time_limit" not in job:
            user, account, qos = map(job.get, ("user", "account", "qos"))
            default = Scopes(site).default_time(user, account, qos, job["partition"])
            job["time_limit"] = None if math.isnan(default) else default
        now = self._state.now
        return job | {"submit": now, "eligible": now, "runtime": max(job["runtime"], 1.0)}

    def _predecessors(self, job: dict[str, Any]) -> list[int]:
        """The rows of the jobs that a new job depends on. They exist already, so there can be no cycle."""
        ids = [name for each in job.get("depends_on", "").split(",") if (name := each.strip())]
        for job_id in ids:
            if job_id not in self._rows_by_id:
                raise PolicyError(f"submitted a job that depends on {job_id!r:.40}, which is no job's id")
        return [self._rows_by_id[job_id] for job_id in ids]

    def _refuse_endless(self) -> None:
        state = self._state
        if len(self._log.jobs) + len(self.rows) >= MAX_JOBS:
            raise PolicyError(f"submitted more jobs than the limit of {MAX_JOBS:,}")
        window_end = state.machine.marks[len(state.machine.marks) - 1]
        if self._last_end is None and state.now > window_end:
            log_is_done = (state.queue.handles[: len(self._log.jobs)] < 0).all()
            self._last_end = state.now if log_is_done else None
        if self._last_end is not None and state.now > self._last_end + _PATIENCE_S:
            raise PolicyError(
                "still submits jobs 30 days after the log's jobs and the measured window have ended, so the "
                "run would never end; stop submitting, or set a later measure.to"
            )

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        return {job_id: row for row, job_id in enumerate(self._log.jobs["job_id"].tolist())}


def _is_null(value: Any) -> bool:
    return value is None or value is pd.NA


def _kind_of(value: Any) -> str | None:
    """The type of a column that holds such values."""
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, Real):
        return "Int64" if isinstance(value, Integral) else "float64"
    return "category" if isinstance(value, str) else None


def _checked(name: str, value: Any) -> Any:
    if name not in COLUMNS or name in _SET_BY_ENGINE:
        choices = [column for column in COLUMNS if column not in _SET_BY_ENGINE]
        raise PolicyError(f"submitted a job with {name!r}, which it can't set; {suggest(name, choices)}")
    kind = COLUMNS[name]
    if name == "state" and str(value) not in STATES:
        raise PolicyError(f"submitted a job with state = {value!r:.40}; {suggest(str(value), STATES)}")
    if name == "depends_on":
        return str(as_list_of_ids(value))
    if kind in ("str", "category"):
        return str(value)
    if kind == "boolean":
        return bool(value)
    whole = kind != "float64"
    most = _MOST.get(name, 2**40)
    is_number = not isinstance(value, bool) and issubclass(type(value), Real) and abs(value) < math.inf
    is_right_kind = is_number and (not whole or value == int(value))
    least = -most if name == "nice" else 0
    if is_right_kind and (least < value <= most or (value == 0 and name in _MAY_BE_ZERO)):
        return int(value) if whole else float(value)
    wanted = "a positive whole number" if whole else "a positive number"
    raise PolicyError(f"submitted a job with {name} = {value!r:.40}; it must be {wanted}, at most {most:,}")
