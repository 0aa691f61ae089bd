"""What a shorter time limit does to the jobs that need longer, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.reporting.words.amounts import amount, count
from batchcast.experiments.reporting.words.verdicts import from_to
from batchcast.workloads.units import format_duration

# The metrics that these words go by.
METRICS = (
    *("jobs_over_limit", "users_over_limit", "over_limit_core_h"),
    *("jobs_split", "split_turnaround_mean_s", "checkpoint_core_h"),
)


def who_is_hit(metrics: Mapping[str, Any], turnaround: Effect | None) -> str:
    """What follows a variant's name. `turnaround` is that of its split jobs, if the baseline has them."""
    jobs = count(metrics["jobs_over_limit"], "job")
    if metrics["users_over_limit"]:
        jobs += f" of {count(metrics['users_over_limit'], 'user')}"
    work = amount("over_limit_core_h", metrics["over_limit_core_h"])
    return " ".join(
        [f"sets too short a time limit for {jobs}, with {work} in the log.", *_fates(metrics, turnaround)]
    )


def _fates(metrics: Mapping[str, Any], turnaround: Effect | None) -> Iterator[str]:
    split = metrics["jobs_split"]
    if failed := _failed(metrics):
        yield f"At the limit, {count(failed, 'job')} would fail, and that work is never done."
    if not split:
        return
    if turnaround is None:
        change = f"is {format_duration(metrics['split_turnaround_mean_s'])}"
    elif turnaround.is_clear:
        before, after = map(format_duration, (turnaround.before, turnaround.after))
        verb = "rises" if turnaround.rise > 0 else "falls"
        change = f"{verb} by {format_duration(abs(turnaround.rise))}, from {before}"
        if after != before:
            change += f" to {after}"
    else:
        change = from_to(turnaround)
    yield f"For the {count(split, 'split job')}, the mean time from submission to end {change}."
    cost = "" if metrics["checkpoint_core_h"] else ", at no cost"
    yield f"That assumes that their programs can stop and resume{cost}."


def drawback(metrics: Mapping[str, Any], turnaround: Effect | None) -> str:
    """The same in a few words, to follow "but" in a headline."""
    if failed := _failed(metrics):
        return f"{count(failed, 'job')} would fail at the time limit"
    text = f"it splits {count(metrics['jobs_split'], 'job')}"
    if turnaround and turnaround.is_clear and turnaround.rise > 0:
        text += f", with a delay of {format_duration(turnaround.rise)} each"
    return text


def _failed(metrics: Mapping[str, Any]) -> float:
    return metrics["jobs_over_limit"] - metrics["jobs_split"]
