"""Turn a log's raw records into a clean workload, counting every record that is left out.

The steps are `gathering`, `screening` with `unfinished`, `cleaning`, `reruns` and `dependencies`. Then
`machine` and `period` work out the cluster and the time that the log covers.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.records._cleaning import (
    check_limits,
    count_nodes_as_cores,
    discard_copied_peaks,
    discard_unreadable_hosts,
    normalise,
)
from batchcast.workloads.records._dependencies import settle_dependencies
from batchcast.workloads.records._hosts import cores_of_hosts
from batchcast.workloads.records._period import covered_period, hold_early_jobs
from batchcast.workloads.records._power import settle_power
from batchcast.workloads.records._reruns import separate_runs
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.records.gathering import NUMBERS, gather
from batchcast.workloads.records.machine import _infer_machine
from batchcast.workloads.records.own_values import (
    OWN,
    are_moments,
    holds_plain,
    since_1970,
    typed,
    with_datetimes,
)
from batchcast.workloads.records.screening import _repeated, _usable_rows
from batchcast.workloads.records.unfinished import _note_running
from batchcast.workloads.table.dependencies import as_list_of_ids
from batchcast.workloads.table.own_columns import choose_own, describe_left_out, describe_own
from batchcast.workloads.table.workload import COLUMNS, NAME_COLUMNS, STATES, Workload, job_table
from batchcast.workloads.units import counted


def build(records: pd.DataFrame, facts: Facts) -> Workload:
    """The workload in gathered records. They are used up: each column is freed as it is copied."""
    pa.default_memory_pool().release_unused()
    count_nodes_as_cores(records, facts)
    _share_throttles(records)
    if facts.coverage == "ended" and not facts.stored:
        _undo_throttling(records)
    shares_id = _repeated(records["job_id"])
    jobs, places = _jobs_in_order(records, _usable_rows(records, shares_id, facts), facts)
    check_limits(jobs, places, facts)
    origin = float(jobs["submit"].iloc[0])
    normalise(jobs, origin)
    if shares_id.any() or jobs["job_id"].hasnans:
        separate_runs(jobs, is_accounting=facts.coverage == "ended")
    discard_copied_peaks(jobs, facts)
    asked = jobs[jobs.columns.intersection(["partitions_asked", "spreads"])]
    is_deferred = (jobs["deferred"] == 1).to_numpy() if "deferred" in jobs else np.zeros(len(jobs), bool)
    of_nodes = jobs.get("nodes_power_w")
    own = _own_columns(jobs, origin, facts)
    jobs = job_table(jobs)
    settle_dependencies(jobs, is_deferred, facts)
    pa.default_memory_pool().release_unused()
    if facts.counts_asked_cores:
        _widen_exclusive(jobs, facts)
    machine = facts.machine
    machine_notes: list[str] = []
    if not machine:
        hosts = None if facts.has_moved_jobs else jobs["hosts"]
        try:
            machine, machine_notes = _infer_machine(jobs, hosts, facts.stated)
        except InputError as error:
            raise InputError(f"{facts.name}: {error}") from None
    discard_unreadable_hosts(jobs, facts)
    settle_power(jobs, of_nodes, facts)
    _restore_choices(jobs, asked)
    _note_running(jobs, facts)
    period = covered_period(jobs, origin, facts)
    if period[0] > 0 and not facts.period:
        hold_early_jobs(jobs, period[0])
    if own.columns.size:
        jobs = pd.concat([jobs, own], axis=1)
    return Workload(
        jobs,
        period,
        name=facts.name,
        origin=None if facts.epoch is None else facts.epoch + origin,
        timezone=facts.timezone,
        synthetic=facts.synthetic,
        machine=machine,
        dropped={reason: int(count) for reason, count in facts.dropped.most_common() if count},
        assumptions=(*facts.assumptions, *machine_notes),
        time_columns=tuple(name for name in own if name in facts.time_columns),
    )


def _own_columns(jobs: pd.DataFrame, origin: float, facts: Facts) -> pd.DataFrame:
    """The log's own columns under their names, with moments that count from `origin`."""
    columns = {name.removeprefix(OWN): values for name, values in jobs.items() if name.startswith(OWN)}
    for name, values in columns.items():
        if values.dtype == "category":
            used = values.cat.remove_unused_categories()
            columns[name] = used.cat.reorder_categories(used.cat.categories.sort_values())
        elif name in facts.time_columns:
            columns[name] = values.astype(float) - origin
    own = pd.DataFrame(columns, copy=False)
    facts.assumptions += describe_own(own, facts.time_columns)
    return own


def _jobs_in_order(records: pd.DataFrame, rows: np.ndarray, facts: Facts) -> tuple[pd.DataFrame, pd.Index]:
    """These rows in order of submission, and their places. They are copied only if they must be."""
    del records["skip"]
    for name in NAME_COLUMNS:
        if records[name].cat.categories.empty:
            del records[name]
    pa.default_memory_pool().release_unused()
    is_ready = (
        len(rows) == len(records) and facts.coverage != "ended" and records["submit"].is_monotonic_increasing
    )
    order = slice(None) if is_ready else _order(records, rows, facts)
    columns = {name: records.pop(name).array[order] for name in list(records)}
    return pd.DataFrame(columns, copy=False), records.index[order]


def _restore_choices(jobs: pd.DataFrame, asked: pd.DataFrame) -> None:
    """Where a job ran tells of the cluster. But in a replay, it has all the choice that it asked for."""
    if asked["partitions_asked"].count():
        partitions = asked["partitions_asked"].astype("str").fillna(jobs["partition"].astype("str"))
        jobs["partition"] = partitions.astype("category")
    if "spreads" in asked:
        jobs["nodes"] = jobs["nodes"].mask(asked["spreads"] == 1)


def _order(records: pd.DataFrame, rows: np.ndarray, facts: Facts) -> np.ndarray:
    """Ties keep the log's order. An accounting log is in order of ending, so there they go by job number."""
    submit = records["submit"].to_numpy()[rows]
    if facts.coverage != "ended":
        return rows[np.argsort(submit, kind="stable")]
    ids = records["job_id"].iloc[rows]
    parts = pc.extract_regex(pa.array(ids), r"^(?P<job>\d{1,15})\D*?0*(?P<task>\d{0,15})\D*$")
    job, task = (
        pc.utf8_lpad(pc.struct_field(parts, key), 1, "0").cast(pa.float64()) for key in ("job", "task")
    )
    return rows[np.lexsort((np.asarray(task), np.asarray(job), submit))]


def _share_throttles(records: pd.DataFrame) -> None:
    """Give all of an array's tasks the throttle that any record shows, such as that of its waiting tasks."""
    if "array_throttle" in records:
        throttles = records["array_throttle"].groupby(records["array_job"].array).transform("max")
        records["array_throttle"] = np.fmax(throttles.to_numpy(), records["array_throttle"].to_numpy())


def _undo_throttling(records: pd.DataFrame) -> None:
    """Make a throttled array's tasks eligible with its first.

    Slurm records a task as eligible only once the throttle lets it go, yet it keeps the array's place in the
    queue. A replay applies the throttle itself.
    """
    if "array_throttle" in records and "eligible" in records:
        first = records["eligible"].groupby(records["array_job"].array).transform("min")
        earliest = np.maximum(first, records["submit"])
        records["eligible"] = records["eligible"].mask(records["array_throttle"] > 0, earliest)


def _widen_exclusive(jobs: pd.DataFrame, facts: Facts) -> None:
    """A job with whole nodes held all their cores, however few it asked for."""
    is_exclusive = jobs["exclusive"].fillna(False).to_numpy(bool)
    if not is_exclusive.any():
        return
    held = np.fmax(cores_of_hosts(jobs, jobs["hosts"], is_exclusive), jobs["cores"].to_numpy())
    jobs["cores"] = held.astype(np.int64)
    facts.assume(
        f"Exclusive use of nodes was asked by {counted(int(is_exclusive.sum()), 'job')}. "
        "Such a job holds all the cores that its hosts were seen to have."
    )


def from_frame(
    frame: pd.DataFrame,
    *,
    name: str = "jobs",
    origin: float | None = None,
    timezone: str = "UTC",
    other_columns: list[str] | None = None,
) -> Workload:
    """Make a workload of your own table of jobs. It is cleaned and checked like a log.

    Args:
        frame: Columns of the job table: at least `submit`, `runtime`, and `cores` or `nodes`. Times are
            datetimes or seconds, and durations are timedeltas or seconds. Other columns are kept.
        name: What results and messages call the workload.
        origin: The Unix time from which times in seconds count. Without it, they have no dates.
        timezone: The site's, for weekdays and hours, and for datetimes that name none.
        other_columns: The titles of the other columns to keep. By default, up to 100, but none that may
            hold secrets, such as commands.

    Examples:
        >>> frame = pd.DataFrame({"submit": [0, 60, 90], "runtime": [600, 30, None], "cores": [4, 1, 1]})
        >>> workload = from_frame(frame)
        >>> len(workload.jobs), workload.dropped
        (2, {'never ran': 1})
    """
    width = "nodes" if "nodes" in frame else "cores"
    if missing := {"submit", "runtime", width} - set(frame):
        raise InputError(f"{name}: the table has no column {min(missing)!r}")
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"{name}: two columns are called {frame.columns[frame.columns.duplicated()][0]!r}")
    epoch = 0 if frame["submit"].dtype.kind == "M" else origin
    facts = Facts(name, epoch=epoch, timezone=timezone, has_moved_jobs="recorded_start" in frame)
    others = frame.drop(columns=list(COLUMNS), errors="ignore")
    frame = frame.drop(columns=others.columns)
    for column in frame.columns.intersection(NUMBERS):
        values = frame[column]
        if values.dtype.kind == "M":
            values = since_1970(values, timezone)
        try:
            frame[column] = values.dt.total_seconds() if values.dtype.kind == "m" else values.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: column {column!r} must hold numbers: {error}") from None
    if "depends_on" in frame and frame["depends_on"].dtype == object:
        frame["depends_on"] = frame["depends_on"].map(as_list_of_ids)
    if "state" in frame and (unknown := set(frame["state"].dropna().unique()) - set(STATES)):
        state = min(unknown, key=str)
        raise InputError(f"{name}: unknown state {state!r}; {suggest(str(state), STATES)}")
    own = pd.DataFrame(_own_records(others, other_columns, frame["submit"], facts), copy=False)
    return build(gather([pd.concat([frame, own], axis=1)], name), facts)


def _own_records(
    others: pd.DataFrame, wanted: list[str] | None, submit: pd.Series, facts: Facts
) -> dict[str, pd.Series]:
    """Those of a frame's other columns that are kept, as records have them."""
    titles = dict(enumerate(others.columns))
    own = choose_own(
        facts.name, {at: title for at, title in titles.items() if holds_plain(others[title])}, wanted
    )
    facts.assumptions += describe_left_out(titles, own)
    records = {}
    for position, name in own.items():
        values = with_datetimes(others.iloc[:, position])
        if values.dtype.kind == "M" and facts.epoch is not None:
            values = since_1970(values, facts.timezone) - facts.epoch
            facts.time_columns.add(name)
        elif values.dtype.kind in "iuf" and are_moments(name, values.astype(float), submit):
            facts.time_columns.add(name)
        records[OWN + name] = typed(values)
    return records
