"""The answer in one line. A claim about waits comes with its range, and says if it is unsure."""

from typing import NamedTuple

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE, NOTABLE_ENERGY
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.words import time_limits
from batchcast.experiments.reporting.words.amounts import (
    CO2,
    NO_CLEAR_DIFFERENCE,
    SAME,
    _more_or_less,
    amount,
    quoted,
    share,
    words,
)
from batchcast.experiments.reporting.words.groups import moved_wait
from batchcast.experiments.reporting.words.ranges import in_brackets
from batchcast.experiments.reporting.words.verdicts import from_to
from batchcast.experiments.runs.fidelity import rejects_many


class _Topic(NamedTuple):
    verb: str
    noun: str
    notable: float  # the least change that is worth a headline


_TOPICS = {
    "energy_kwh": _Topic("uses", "energy", NOTABLE_ENERGY),
    "memory_waste_gib_h": _Topic("wastes", "memory", NOTABLE_CHANGE),
    "wait_mean_s": _Topic("has", "waiting", NOTABLE_CHANGE),
}
# These lead only where they are the goal, or what the variants are about.
_GOALS = {
    noise.TURNAROUND: _Topic("has", "time from submission to end", NOTABLE_CHANGE),
    "lost_core_h": _Topic("loses", "core-time", NOTABLE_CHANGE),
    "co2_kg": _Topic("emits", CO2, NOTABLE_ENERGY),
    "cost": _Topic("spends", "on electricity", NOTABLE_ENERGY),
}
_OVER_CAP = "over_cap_share"
_FAR = "The baseline is too far from the log to say how waits would change"


def headline(comparison: Comparison) -> str:
    """The page's title, without a full stop."""
    if len(comparison.variants) == 1:
        return _of_run(comparison)
    if all(variant.only_reseeded for variant in comparison.variants[1:]):
        return f"These runs differ only in their seed, so there is {NO_CLEAR_DIFFERENCE}"
    return _instead_of_advice(comparison) or _of_change(comparison) + _of_moved_jobs(comparison)


def _of_moved_jobs(comparison: Comparison) -> str:
    """The mean over all jobs hides what a route does to its own. Split jobs have their own words."""
    moved = comparison.moved(comparison.subject)
    if not moved or comparison.subject.cuts_jobs_short(comparison.baseline):
        return ""
    where = "in the replay, " if comparison.is_far else ""
    if len(comparison.variants) > 2:
        where += f"with {quoted(comparison.subject)}, "
    return f"; {where}{moved_wait(moved[0])}"


def _of_run(comparison: Comparison) -> str:
    metrics = comparison.subject.metrics
    text = f"The cluster is {metrics.get('core_utilisation', 0):.0%} used"
    wait = metrics.get("wait_mean_s")
    if comparison.is_far and comparison.what_if:
        return f"{text}, in a what-if with {comparison.what_if}"
    if comparison.is_far:
        return f"{text}, in a replay that is far from the log"
    if wait is None:
        return text
    return (
        f"{text}, and jobs wait {amount('wait_mean_s', wait)} on average"
        if wait
        else f"{text}, and no job waits"
    )


def _instead_of_advice(comparison: Comparison) -> str:
    """Why a sweep with a goal advises no change, or else ""."""
    advice = comparison.advice
    baseline = comparison.baseline
    if not advice:
        return ""
    if advice.withheld:
        if not rejects_many(baseline.metrics):
            return "No advice: the log is too little to go by"
        rejected = baseline.metrics["jobs_rejected"] / baseline.metrics["jobs"]
        return f"No advice: the baseline rejects {share(rejected)} of the jobs"
    if comparison.is_far and advice.goal in noise.WAIT_METRICS and comparison.subject is baseline:
        return _FAR
    if comparison.unconfirmed:
        return "No change is confirmed: the best variant on the earlier half of the log fails on the later"
    if comparison.subject is not baseline:
        return ""
    if advice.variant:
        return "Change nothing: no variant is confirmed to do better within the limits"
    return "No variant keeps the limits"


def _of_change(comparison: Comparison) -> str:
    subject = comparison.subject
    baseline = comparison.baseline
    if subject is baseline or subject.mismatch:
        return "These results measure different things, so no saving can be given"
    metric = _topic(comparison)
    if metric == _OVER_CAP:  # a percentage of a percentage would be hard to read
        return f"With {quoted(subject)}, the time over the power cap {from_to(comparison.effect(metric))}"
    topic = (_TOPICS | _GOALS)[metric]
    about_waits = metric in noise.WAIT_METRICS
    effect = comparison.effect(metric)
    if about_waits and not effect.is_clear:
        if comparison.is_far:
            return _FAR
        names = f"{quoted(subject)} and {quoted(baseline)}"
        return f"There is {NO_CLEAR_DIFFERENCE} in {topic.noun} between {names}{in_brackets(effect)}"

    change = subject.change(metric, baseline) or 0
    text = f"{quoted(subject)} {topic.verb} {_more_or_less(change, topic.noun)} {quoted(baseline)}"
    if about_waits and not effect.before:
        text = f"{quoted(subject)} makes jobs wait, and {quoted(baseline)} doesn't"
    elif effect.after and not effect.before and metric in _GOALS:
        text = f"With {quoted(subject)}, the {words(metric)} {from_to(effect)}"
    text += in_brackets(effect)
    if (about_waits and comparison.doubt_about_waits) or (comparison.advice and comparison.advice.doubt):
        text = f"Unsure: {text}"
    if subject.cuts_jobs_short(baseline):
        drawback = time_limits.drawback(subject.metrics, subject.split_turnaround(baseline))
        return f"{text}, {'but' if change < 0 else 'and'} {drawback}"
    wait = comparison.effect(noise.WAIT)
    if subject.sets("deferral") and not about_waits and wait.is_clear and wait.rise > 0:
        return f"{text}, {'but' if change < 0 else 'and'} the mean wait {from_to(wait)}"
    if subject.does_less_work(baseline):
        return f"{text}, but does {share(-subject.change_in_work(baseline))} less work"
    lost = subject.metrics.get(noise.LOST_TIME, 0) - baseline.metrics.get(noise.LOST_TIME, 0)
    if metric == noise.WAIT and change < 0 and lost > NOTABLE_CHANGE * baseline.metrics[metric]:
        return f"{text}, but a job loses {amount(noise.LOST_TIME, lost)} more in killed attempts"
    loses = comparison.timeout and (subject.change("energy_kwh", comparison.timeout) or 0) >= SAME
    if loses and subject.rivals_timeout and metric == "energy_kwh" and change < 0:
        return f"{text}, but a plain timeout saves more"
    return text


def _topic(comparison: Comparison) -> str:
    """The goal, or else the first of energy, memory and waits that moved."""
    goal = comparison.goal
    if goal in (*_TOPICS, *_GOALS, _OVER_CAP):
        return str(goal)
    if goal in noise.WAIT_METRICS and not comparison.effect("wait_mean_s").is_noise:
        return "wait_mean_s"
    for metric, topic in _TOPICS.items():
        if abs(comparison.subject.change(metric, comparison.baseline) or 0) >= topic.notable:
            return metric
    return "energy_kwh"
