"""The period that a log really covers."""

import numpy as np
import pandas as pd

from batchcast.workloads.records.facts import LOST_END, Facts
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.workload import RUNNING
from batchcast.workloads.units import DAY, HOUR, WEEK, format_duration

_NOTABLE_GAP = 0.01  # the share of a period's work that may be missing from its end
_CROWDED = 1.5  # times the mean rate of submissions
_COMPLETE_LOAD = 0.98  # a period that must end early ends where the log still has this share of the load


def covered_period(jobs: pd.DataFrame, origin: float, facts: Facts) -> tuple[float, float]:
    """The default measured window: what the log says that it covers, or else what its jobs show."""
    if facts.period and facts.period[0] - origin <= jobs["submit"].max() and facts.period[1] > origin:
        return facts.period[0] - origin, facts.period[1] - origin
    begin, end = _without_thin_ends(jobs, facts)
    if facts.since is not None and facts.until is not None:
        has_open_job = bool((jobs["state"] == RUNNING).any() or facts.dropped[LOST_END])
        return _of_snapshot(jobs, (begin, end), facts.since - origin, facts.until - origin, has_open_job)
    if (jobs["state"] == RUNNING).any():
        return begin, _end_of_submissions(jobs, begin, end)
    if facts.coverage != "submitted":
        return begin, end - _incomplete_end(jobs, begin, end, facts)
    return begin, end


def hold_early_jobs(jobs: pd.DataFrame, begin: float) -> None:
    """Keep the jobs from before the period from starting sooner than they did.

    They waited behind jobs that the log lacks. On an empty cluster they would run too early, and the period
    would begin without its running jobs and its queue.
    """
    earliest = np.minimum(jobs["start"], begin).where(jobs["submit"] < begin)
    jobs["eligible_lag"] = jobs["eligible_lag"].mask(earliest > jobs["eligible"])
    jobs["eligible"] = np.fmax(jobs["eligible"], earliest)


def _without_thin_ends(jobs: pd.DataFrame, facts: Facts) -> tuple[float, float]:
    """The period without a nearly empty lead-in and tail."""
    submits = jobs["submit"].to_numpy()
    ends = recorded_starts(jobs) + jobs["runtime"].to_numpy()
    first = float(submits.min())
    last = float(submits.max())
    first_end = float(ends.min())
    last_end = float(ends.max())
    lead_in = facts.coverage != "submitted" and _thin_before(first_end, submits, last_end)
    if not lead_in and facts.coverage != "ended":
        return first, last if last - first >= DAY else last_end
    tail = _thin_before(-last, -ends, -first_end) and last - first_end >= DAY
    begin = first_end if lead_in else first
    end = last if tail else last_end
    return begin, end


def _thin_before(moment: float, times: np.ndarray, end: float) -> bool:
    """Whether the events before a moment are spread over hours, at under half the rate of those after it."""
    early = np.count_nonzero(times < moment)
    lead = moment - times.min()
    return bool(lead > 6 * HOUR and 2 * early * (end - moment) < (len(times) - early) * lead)


def _of_snapshot(
    jobs: pd.DataFrame, shown: tuple[float, float], since: float, until: float, has_open_job: bool
) -> tuple[float, float]:
    """A snapshot's own period, as far as its jobs reach. `shown` is what they would give alone."""
    begin, end = shown
    first = float(jobs["submit"].min())
    last_end = (recorded_starts(jobs) + jobs["runtime"]).max()
    reaches_until = last_end >= until or has_open_job
    if reaches_until and until > max(first, since):
        end = until
    if first < since < end:
        return since, end
    return (begin if begin < end else first), end


def _end_of_submissions(jobs: pd.DataFrame, begin: float, end: float) -> float:
    """The last submission if an unheard-of silence follows it, and otherwise `end`.

    A dump of a past period lacks the jobs that came later, but follows its own up to when it was made.
    """
    submits = np.sort(jobs["submit"][jobs["submit"] >= begin].to_numpy())
    if not len(submits) or submits[-1] - begin < DAY:
        return end
    longest_silence = max(np.diff(submits, prepend=begin).max(), 6 * HOUR)
    return float(submits[-1]) if end - submits[-1] > longest_silence else end


def _incomplete_end(jobs: pd.DataFrame, begin: float, end: float, facts: Facts) -> float:
    """The seconds at a period's end in which the load falls off, because the log lists only ended jobs.

    It is 0 unless the jobs are long enough for that to matter, and the recorded load does fall.
    """
    span = end - begin
    if span < WEEK:
        return 0
    runtimes = jobs["runtime"].to_numpy()
    cores = jobs["cores"].to_numpy()
    work = cores * runtimes
    mean_time_left = np.average(runtimes, weights=work) / 2  # of the jobs that run at some moment
    if mean_time_left < _NOTABLE_GAP * span:
        return 0

    # So long before the log's end, the jobs that have longer than that to run are missing.
    stretches = np.linspace(0, span / 2, 101)
    missing = (cores @ (runtimes - stretch).clip(min=0) / work.sum() for stretch in stretches)
    complete = (
        length for length, share in zip(stretches, missing, strict=True) if share <= 1 - _COMPLETE_LOAD
    )
    starts = recorded_starts(jobs)
    cut = max(float((starts + runtimes).max()) - next(complete, span / 2), begin + span / 2)
    if cut >= end:
        return 0
    share_of_jobs = jobs["submit"].between(cut, end).mean()
    if share_of_jobs > _CROWDED * (end - cut) / span:  # no steady cluster, but an excerpt
        return 0
    load_before = cores @ overlap(starts, starts + runtimes, (begin, cut)) / (cut - begin)
    gap = load_before * (end - cut) - cores @ overlap(starts, starts + runtimes, (cut, end))
    if gap < _NOTABLE_GAP * load_before * span:
        return 0
    facts.assume(
        f"The load falls off in the log's last {format_duration(end - cut)}, as it does where jobs that were "
        "still running are missing. That time is not measured."
    )
    return float(end - cut)
