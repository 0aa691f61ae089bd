"""The judge's verdicts in words, for sweeps, advice and reports alike."""

import math
from collections.abc import Iterator, Sequence

from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.groups import COHORT, ROUTE, GroupChange
from batchcast.experiments.comparing.noise import CONFIDENCE, is_clear
from batchcast.experiments.comparing.rules import STARVED, MetricLimit
from batchcast.experiments.comparing.thresholds import NOTABLE_WAIT, Threshold
from batchcast.experiments.comparing.verdict import WHOLE, WHOLE_LOG_ONLY, Breach, Verdict
from batchcast.experiments.reporting.words.amounts import (
    MAX_NAME,
    NO_CLEAR_DIFFERENCE,
    amount,
    count,
    shortened,
    signed,
    title,
    words,
)
from batchcast.experiments.reporting.words.ranges import in_brackets
from batchcast.workloads.units import format_duration

_NAMED_GROUPS = 2  # in a sentence
_KINDS = {"size": "jobs of", "qos": "QOS", ROUTE: "the jobs that get"}
_SOME = 0.01  # a share that doesn't round to nothing


def from_to(effect: Effect) -> str:
    """What follows a metric's name, such as "falls from 3 h to 2 h"."""
    before = amount(effect.metric, effect.before)
    after = amount(effect.metric, effect.after)
    verb = "rises" if effect.rise > 0 else "falls"
    if before == after and is_clear(effect.interval):
        return f"{verb} by {amount(effect.metric, abs(effect.rise))}, from {before}"
    if before == after:
        return f"stays at {before}"
    if effect.is_noise:
        return f"shows {NO_CLEAR_DIFFERENCE}, at {after} against {before}"
    return f"{verb} from {before} to {after}"


def with_range(effect: Effect) -> str:
    """Such as "falls by 40%, from 5 h to 3 h (at the real site, between 15% and 55% less)"."""
    before = amount(effect.metric, effect.before)
    after = amount(effect.metric, effect.after)
    text = from_to(effect)
    if effect.ratio and not effect.is_noise and before != after and _SOME <= abs(effect.cut) <= 1 - _SOME:
        text = f"{'rises' if effect.rise > 0 else 'falls'} by {abs(effect.cut):.0%}, from {before} to {after}"
    return text + in_brackets(effect)


def percent_change(effect: Effect, with_interval: bool) -> str:
    """Such as "-12.3% (95% interval -13.0% to -11.6%)", or else as `from_to` has it.

    The mean wait has its range in place of an interval.
    """
    if effect.ratio and with_interval:
        return with_range(effect)
    if not effect.before or effect.is_noise:
        return from_to(effect)
    text = signed(-effect.cut)
    if with_interval and effect.interval:
        low, high = (signed(end / effect.before) for end in effect.interval)
        chance = "" if effect.is_clear else ", so it may be chance"
        text += f" ({CONFIDENCE:.0%} interval {low} to {high}{chance})"
    return text


def threshold_in_words(threshold: Threshold) -> str:
    """Such as "10% and 2 min". Only thresholds for waits have an amount."""
    text = f"{threshold.share:.0%}"
    return f"{text} and {format_duration(threshold.amount)}" if threshold.amount else text


def objections(verdict: Verdict, part: str = WHOLE) -> Iterator[str]:
    """A few words on each limit that a variant breaks, the gravest first."""
    rejected = verdict.effect("jobs_rejected").rise
    if rejected > 0 and verdict.breaches(part):
        yield f"{count(rejected, 'job')} could never run"
    for breach in verdict.breaches(part):
        starved = [group for group in verdict.groups if group.is_starved]
        if breach.metric == STARVED and starved:
            yield f"it starves {_group_change(starved[0])}"
            continue
        where = "" if breach.part == WHOLE else f" on the {breach.part} half"
        yield f"{words(breach.metric)} is {amount(breach.metric, breach.value)}{where}, {_beyond(breach)}"


def _beyond(breach: Breach) -> str:
    """Such as "above the limit of 5 min". It says "just" where rounding hides the gap."""
    bound = amount(breach.metric, breach.bound)
    side = "below" if breach.value < breach.bound else "above"
    if amount(breach.metric, breach.value) == bound:
        side = f"just {side}"
    return f"{side} the limit of {bound}"


def limit_kept(verdict: Verdict, metric: str, half: str) -> str:
    """How a metric stands to its limit in half of the log, such as "at most 5 min". "" if it has none."""
    part = WHOLE if metric in WHOLE_LOG_ONLY else half
    where = " in all" if part == WHOLE else ""
    for breach in verdict.breaches(half):
        if breach.metric == metric:
            return _beyond(breach) + where
    bounds = _bounds(metric, *verdict.allowed(metric, part)) if metric in verdict.limits else []
    if bounds:
        return " and ".join(bounds) + where
    return NO_CLEAR_DIFFERENCE if verdict.effect(metric).is_noise and not verdict.is_baseline else ""


def limit_in_words(metric: str, limit: MetricLimit) -> str:
    """Such as "Mean wait: may rise by 5%, or by 5 min if that is more."."""
    parts = _bounds(metric, limit.min, limit.max)
    for verb, leeway in {"rise": limit.max_increase, "fall": limit.max_decrease}.items():
        if leeway is None:
            continue
        size = f"{100 * leeway.size:g}%" if leeway.relative else amount(metric, leeway.size)
        text = f"may {verb} by {size}" if leeway.size else f"may not {verb}"
        if limit.negligible > 0:
            text += f", or by {amount(metric, limit.negligible)} if that is more"
        parts.append(text)
    return f"{title(metric)}: {'; '.join(parts)}."


def _bounds(metric: str, low: float, high: float) -> list[str]:
    bounds = {"at least": low, "at most": high}
    return [f"{word} {amount(metric, bound)}" for word, bound in bounds.items() if math.isfinite(bound)]


def winners_and_losers(changes: Sequence[GroupChange]) -> Iterator[str]:
    """A sentence on the groups whose mean wait clearly rises most, and one on those where it falls most."""
    losers = [_group_change(change) for change in changes if change.is_clear and change.rise > 0]
    winners = [_group_change(change) for change in changes[::-1] if change.is_clear and change.rise < 0]
    if losers:
        yield f"Mean waits rise most for {', and for '.join(losers[:_NAMED_GROUPS])}."
    elif changes:
        yield "No single user, partition or size of job is shown to wait longer."
    if winners:
        yield f"Mean waits fall most for {', and for '.join(winners[:_NAMED_GROUPS])}."


def group_name(change: GroupChange) -> str:
    """Such as "user alice" or "jobs of 17-64 cores"."""
    if change.by == COHORT:
        return change.group
    kind = _KINDS.get(change.by, change.by)
    return shortened(f"{kind} {change.group}", MAX_NAME)


def _group_change(change: GroupChange) -> str:
    """Such as "user alice, from 5 min to 2 h"."""
    text = f"{group_name(change)}, from {format_duration(change.before)} to {format_duration(change.after)}"
    if abs(change.more_lost) >= NOTABLE_WAIT.amount:
        direction = "more" if change.more_lost > 0 else "less"
        text += f", with {format_duration(abs(change.more_lost))} {direction} lost in killed attempts"
    return text
