"""Jobs that had not ended when their log was written.

One that was running is kept, with its run time so far, because it held its nodes. One that was waiting has
no run time at all, and any that we gave it would be invented work. So it is counted, and the user is told.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.records.facts import UNFINISHED, Facts
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.table.workload import RUNNING
from batchcast.workloads.units import HOUR, counted, format_duration

POSSIBLE_RUNAWAYS = "Perhaps runaway"  # begins a note

_LONGEST_KILL_S = HOUR  # from a job's time limit to its end


def _complete_running(records: pd.DataFrame, facts: Facts) -> np.ndarray:
    """Give each running job its state and its run time so far. Returns the records whose end was lost.

    A crash can leave a job open for good, which Slurm calls a runaway job. It shows by a run time that the
    site would not have allowed, or by a node that was idle.
    """
    is_usable = records["skip"].isna()
    is_stated = is_usable & (records["state"] == RUNNING)
    is_open = is_usable & records["state"].isna() & records["start"].notna() & records["runtime"].isna()
    if facts.coverage == "submitted":  # such a log follows each job to its end
        is_open[:] = False
    is_running = is_stated | is_open
    if not is_running.any():
        return np.zeros(len(records), bool)

    is_untimed = is_running & ~(records["runtime"] > 0) & records["start"].notna()
    so_far = (_last_moment(records, facts) - records["start"]).clip(lower=0)
    records["runtime"] = records["runtime"].mask(is_untimed, so_far)
    states = records["state"].cat.set_categories(records["state"].cat.categories.union([RUNNING]))
    records["state"] = states.mask(is_running, RUNNING)

    runtime = records["runtime"]
    time_limit = _time_limits(records, facts)
    has_ended = is_usable & ~is_running
    overrun = runtime - time_limit
    allowed_overrun = np.fmax(overrun[has_ended].max(), 0) + _LONGEST_KILL_S  # some sites enforce no limits
    # A table may have blank ends for any reason, so there even a long limit vouches for no job.
    is_doubtful = is_open & (time_limit.isna() | (facts.coverage == "unknown"))
    outlasts_all = is_running & (runtime > runtime[has_ended].max())
    is_unbounded = outlasts_all & time_limit.isna()
    is_gone = is_unbounded.to_numpy(copy=True)
    is_gone[is_gone] = [_has_idle_host(hosts, facts) for hosts in records["hosts"][is_unbounded]]
    is_lost = (is_running & (overrun > allowed_overrun)) | (is_doubtful & outlasts_all) | is_gone
    _note_possible_runaways(records[is_unbounded & ~is_lost], facts)
    return np.asarray(is_lost)


def _time_limits(records: pd.DataFrame, facts: Facts) -> pd.Series:
    """Each job's own limit, or its partition's if it has that one. Null if it has none that is known."""
    limits = records["time_limit"].where(records["time_limit"] > 0)
    if "partition_limit" not in records:
        return limits
    of_partition = records["partition"].map(facts.max_times).astype(float).replace(np.inf, np.nan)
    return limits.mask(records["partition_limit"] == 1, of_partition)


def _has_idle_host(hosts: object, facts: Facts) -> bool:
    with suppress(InputError):  # a list that can't be read shows nothing
        return isinstance(hosts, str) and not facts.idle_hosts.isdisjoint(expand(hosts))
    return False


def _note_possible_runaways(records: pd.DataFrame, facts: Facts) -> None:
    """Say that the log can't tell whether these jobs still ran. A job may be in several dumps."""
    if records.empty:
        return
    count = len(records.drop_duplicates(["job_id", "start"]))
    facts.assume(
        f"{POSSIBLE_RUNAWAYS}: {counted(count, 'job')} with no known time limit, running for up to "
        f"{format_duration(records['runtime'].max())}, longer than any job that ended. The log can't "
        "show whether they really run, so they count as load. In Slurm, `sacctmgr show runawayjobs` tells."
    )


def _held(records: pd.DataFrame, facts: Facts) -> pd.Series:
    """The waiting jobs that were not yet eligible, if the log says when jobs were."""
    is_waiting = records["skip"] == UNFINISHED
    if not is_waiting.any() or records["eligible"].isna().all():
        return pd.Series(False, records.index)
    return is_waiting & records["eligible"].isna()


def _note_running(jobs: pd.DataFrame, facts: Facts) -> None:
    """Say that some run times are only lower bounds."""
    if count := int((jobs["state"] == RUNNING).sum()):
        facts.assume(
            f"Still running when the log ends: {counted(count, 'job')}. Each is replayed for as long as it "
            "had run by then."
        )


def _note_waiting(records: pd.DataFrame, is_waiting: np.ndarray, facts: Facts) -> None:
    """Say how much waiting the replay and the recorded figures both leave out."""
    if not facts.dropped[UNFINISHED]:
        return
    text = f"Still waiting when the log ends: {counted(facts.dropped[UNFINISHED], 'job')}"
    waiting = records[is_waiting & records["submit"].notna()]
    if len(waiting):
        waits = _last_moment(records, facts) - waiting["eligible"].fillna(waiting["submit"])
        tasks = waiting["stands_for"].fillna(1) if "stands_for" in waiting else None
        text += f", for {format_duration(np.average(waits.clip(lower=0), weights=tasks))} so far on average"
    facts.assume(
        f"{text}. They have no run time, so neither the replay nor the recorded waits include them: "
        "demand is higher than both show."
    )


def _last_moment(records: pd.DataFrame, facts: Facts) -> float:
    """When the log was written, or else the last time that it mentions."""
    if facts.until is not None:
        return facts.until
    started = records["start"].where(records["skip"].isna())  # a waiting job's start is a forecast
    return float(np.fmax(records["submit"], started + records["runtime"].fillna(0)).max())
