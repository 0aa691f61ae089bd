"""A sweep's advice: the judge's choice among its variants, in words and as steps for Slurm."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from batchcast.experiments.comparing.choice import Choice, choose, nearest_to_limits
from batchcast.experiments.comparing.cohorts import SPLIT
from batchcast.experiments.comparing.noise import LOST_TIME, WAIT, WAIT_METRICS
from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE
from batchcast.experiments.comparing.trust import doubt_about_waits
from batchcast.experiments.comparing.verdict import EARLIER, HALVES, LATER, WHOLE, Verdict
from batchcast.experiments.reporting.settings import flatten, rivals_a_timeout
from batchcast.experiments.reporting.words import time_limits
from batchcast.experiments.reporting.words.amounts import count, share, words
from batchcast.experiments.reporting.words.ranges import wait_range
from batchcast.experiments.reporting.words.verdicts import (
    from_to,
    limit_kept,
    objections,
    percent_change,
    threshold_in_words,
    winners_and_losers,
    with_range,
)
from batchcast.experiments.runs.doubts import GIVE_THE_NODES
from batchcast.experiments.runs.fidelity import follows_log, rejects_many
from batchcast.experiments.runs.sweep_result import Advice
from batchcast.experiments.slurm.changes import changes_between
from batchcast.workloads.units import format_duration

_MAX_NAMED = 4  # variants whose time limits get sentences


def advise(
    verdicts: Sequence[Verdict],
    timeouts: Collection[str],
    excerpt: str = "",
    too_short: str = "",
    is_far: bool = False,
) -> Advice:
    """`verdicts` are those of the baseline, and then of each variant that a site could run.

    `timeouts` names the plain timeouts. `excerpt` says why the nodes can't be inferred from this log, if so,
    and `too_short` says why no change can be judged by it.
    `is_far` says whether the baseline, under its own scheduler, is far from the log.
    """
    baseline = verdicts[0]
    rules = baseline.rules
    if reasons := list(_refusal(baseline, excerpt, too_short)):
        return Advice(rules.goal, None, False, None, reasons, [], [], rules.metrics, withheld=True)
    choice = choose(verdicts)
    pick = choice.pick
    timeout = None
    if rules.saves_energy and (plain := [verdict for verdict in verdicts if verdict.name in timeouts]):
        timeout = pick if pick in plain else nearest_to_limits(plain, EARLIER)

    doubt = _doubt(pick, is_far) if pick else ""
    sentences = [
        *_about_pick(choice, verdicts, doubt),
        *_against_timeout(pick, timeout),
        *_in_hindsight(choice),
        *_other_time_limits(pick, verdicts),
    ]
    if pick and rules.saves_energy:
        sentences += _other_power_policies(pick, verdicts)
    lines = _for_slurm(pick, timeout) if pick else []
    if lines and not choice.confirmed:
        lines.insert(0, "# Not confirmed on the later half of the log.")
    elif lines and doubt:
        lines.insert(0, f"# Unsure: {doubt}.")
    shown = dict.fromkeys(filter(None, (baseline, pick, timeout)))
    return Advice(
        goal=rules.goal,
        variant=pick.name if pick else None,
        confirmed=choice.confirmed,
        best_timeout=timeout.name if timeout else None,
        sentences=sentences,
        slurm_conf=lines,
        evidence=[row for verdict in shown for half in HALVES for row in _evidence(verdict, half)],
        metrics=rules.metrics,
        doubt=doubt,
    )


def _doubt(pick: Verdict, is_far: bool) -> str:
    """Why a pick is unsure although the replays bear it out, or else ""."""
    scenario = pick.baseline[0].scenario
    rests_on_waits = pick.rules.goal in WAIT_METRICS and not follows_log(scenario)
    if rests_on_waits and (doubt := doubt_about_waits(scenario, is_far)):
        return doubt
    if pick.may_harm:
        return f"the mean wait may rise far beyond its limit ({wait_range(pick.effect(WAIT)) or 'by luck'})"
    return ""


def _for_slurm(pick: Verdict, timeout: Verdict | None) -> list[str]:
    """The pick as a change to Slurm. Where Slurm can't follow it, the best plain timeout comes after it."""
    baseline = dict(pick.baseline[0].scenario)
    changes = changes_between(baseline, dict(pick.runs[0].scenario))
    beyond_slurm = changes.comments and not changes.is_actionable
    if not beyond_slurm or timeout is None or timeout is pick or timeout.breaches():
        return changes.lines
    nearest = changes_between(baseline, dict(timeout.runs[0].scenario)).lines
    return changes.lines + (["# What it can do is the best plain timeout:", *nearest] if nearest else [])


def _refusal(baseline: Verdict, excerpt: str, too_short: str) -> Iterator[str]:
    counts = {metric: baseline.effect(metric).before for metric in ("jobs", "jobs_rejected")}
    if rejects_many(counts):
        yield (
            f"There is no advice, because the baseline rejects {counts['jobs_rejected']:,.0f} of "
            f"{count(counts['jobs'], 'job')}: they could never fit, so its figures are not this workload's."
        )
        yield "Check the nodes' cores, GPUs and memory, and any limits. A size without a unit is in MiB."
    elif excerpt:
        yield f"There is no advice. {excerpt}"
        yield f"It takes a log of all the cluster's jobs over a week or more, or {GIVE_THE_NODES}."
    elif too_short:
        yield f"There is no advice. {too_short}"
        yield "It takes a log of all the cluster's jobs over a week or more."


def _about_pick(choice: Choice[Verdict], verdicts: Sequence[Verdict], doubt: str) -> Iterator[str]:
    pick = choice.pick
    if pick is None:
        yield "No variant keeps the limits on the earlier half of the log."
        return
    yield from _why_picked(pick, verdicts)
    if pick.breaches():
        yield f"It is not confirmed: {', and '.join(objections(pick))}."
    elif not choice.confirmed:
        yield "It is not confirmed: on the later half, it is no better than the baseline."
    elif doubt and not pick.is_baseline:
        yield f"It holds on the later half too, but it is unsure: {doubt}."
    elif not pick.is_baseline:
        yield "It is confirmed: it keeps the limits on the later half, which had no part in the choice."
    if pick.is_baseline:
        yield from _ruled_out(pick, verdicts)
        yield from _only_in_replay(verdicts)
        if doubt:
            yield f"That is unsure: {doubt}."
        return
    if pick.cuts_jobs_short:
        yield f"But it {_who_is_hit(pick)}"
    if pick.holds_up and not pick.is_worthwhile:
        least = threshold_in_words(pick.rules.notable_gain)
        yield f"But it is hardly worth the trouble, which takes a gain of {least}."
    yield f"Over the whole log, against the baseline: {_changes(pick, WHOLE)}."
    yield f"On the later half alone: {_changes(pick, LATER)}."
    yield from winners_and_losers(pick.groups)
    yield from _ruled_out(pick, verdicts)


def _ruled_out(pick: Verdict, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """Why the variant with the largest gain was not picked, if a limit is the reason."""
    top = max(verdicts, key=lambda verdict: verdict.gain())
    is_better = top.gain() > pick.gain() and top.gains_at_least(top.rules.notable_gain)
    if is_better and top.breaches(EARLIER):
        yield f'"{top.name}" gains more, but breaks the limits: {", and ".join(objections(top, EARLIER))}.'


def _who_is_hit(verdict: Verdict) -> str:
    """What its time limit does to jobs, and how much of a cut in waits is only work left undone."""
    metrics = {metric: verdict.effect(metric).after for metric in time_limits.METRICS}
    split = verdict.runs[0].cohorts.get(SPLIT)
    text = time_limits.who_is_hit(metrics, split.turnaround if split else None)
    if verdict.cut_by_undone_work >= NOTABLE_CHANGE and verdict.effect(verdict.rules.goal).rise < 0:
        less = share(verdict.work.cut)
        text += f" It does {less} less work in the window, and the waiting that this spares is no gain."
    return text


def _other_time_limits(pick: Verdict | None, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """Who is hit by the time limits that weren't picked, beginning with the one that gains most."""
    others = [verdict for verdict in verdicts if verdict is not pick and verdict.cuts_jobs_short]
    others.sort(key=lambda verdict: (bool(verdict.breaches()), -verdict.gain()))
    for verdict in others[:_MAX_NAMED]:
        yield f'"{verdict.name}" {_who_is_hit(verdict)}'
    if len(others) > _MAX_NAMED:
        yield f"runs.parquet has such figures for {count(len(others) - _MAX_NAMED, 'more variant')}."


def _only_in_replay(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The largest cut in the mean wait that the replay shows, and that its range doesn't bear out."""
    unproven = [verdict for verdict in verdicts if verdict.gains_only_in_replay]
    if unproven:
        top = min(unproven, key=lambda verdict: verdict.effect(WAIT).after)
        yield f'"{top.name}" may not help, although the mean wait {with_range(top.effect(WAIT))}.'


def _why_picked(pick: Verdict, verdicts: Sequence[Verdict]) -> Iterator[str]:
    rules = pick.rules
    subject = "Change nothing: the baseline" if pick.is_baseline else f'"{pick.name}"'
    best = f"the {'most' if rules.maximise else 'least'} {words(rules.goal)}"
    within_limits = [verdict for verdict in verdicts if not verdict.breaches(EARLIER)]
    top = max(within_limits, key=lambda verdict: verdict.gain(EARLIER))
    if pick.is_baseline and rules.goal in WAIT_METRICS:
        yield "Change nothing: no variant is clearly better within the limits on the log's earlier half."
    elif top.gain(EARLIER) > pick.gain(EARLIER):
        yield f"{subject} has nearly {best} within the limits on the earlier half of the log."
        drawback = "is listed later"
        if rules.saves_energy and top.effect("boots", EARLIER).after > pick.effect("boots", EARLIER).after:
            drawback = "boots more often"
        yield f'"{top.name}" gains under {rules.notable_gain.share:.0%} more there, and {drawback}.'
    else:
        yield f"{subject} has {best} within the limits on the earlier half of the log."
    if rules.saves_energy and rules.boot_cost and any(each.effect("boots").after for each in verdicts):
        yield f"That counts each boot as {format_duration(rules.boot_cost)} of idling."
    if rules.minimise == WAIT and any(verdict.loses_time for verdict in verdicts):
        yield "That counts any more time lost in killed attempts as waiting."


def _against_timeout(pick: Verdict | None, timeout: Verdict | None) -> Iterator[str]:
    if timeout is None:
        return
    if pick is timeout:
        yield "It is itself the best plain timeout."
        return
    which = f'the best plain timeout, "{timeout.name}"'
    if breaches := ", and ".join(objections(timeout, EARLIER)):
        yield f'No plain timeout keeps the limits. "{timeout.name}" comes closest: {breaches}.'
        which = "that timeout"
    if pick and not pick.is_baseline:
        yield f"On the later half, against {which}: {_changes(replace(pick, baseline=timeout.runs), LATER)}."


def _in_hindsight(choice: Choice[Verdict]) -> Iterator[str]:
    best = choice.in_hindsight
    if best and best is not choice.pick:
        yield (
            f'Over the whole log, "{best.name}" does best within the limits: {_changes(best, WHOLE)}. '
            "That is hindsight, so confirm it on another period."
        )


def _other_power_policies(pick: Verdict, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The best variant of each power policy that rivals a plain timeout, set against the pick."""
    baseline = flatten(dict(pick.baseline[0].scenario))
    by_policy: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        keys = flatten(dict(verdict.runs[0].scenario))
        if rivals_a_timeout(keys, baseline):
            by_policy.setdefault(keys["power.policy"], []).append(verdict)
    for variants in by_policy.values():
        if pick in variants:
            continue
        rival = nearest_to_limits(variants, WHOLE)
        changes = _changes(replace(rival, baseline=pick.runs), WHOLE)
        text = f'Over the whole log, "{rival.name}" against "{pick.name}": {changes}.'
        if rival.breaches():
            text += f" It breaks the limits: {', and '.join(objections(rival))}."
        elif rival.gain() <= pick.gain():
            text += " It saves no more."
        yield text


def _changes(verdict: Verdict, part: str) -> str:
    """Such as "energy -12.3% (95% interval -13.0% to -11.6%), mean wait rises from 5 min to 6 min"."""
    goal, *limited = verdict.rules.metrics
    if part == WHOLE and WAIT not in verdict.rules.metrics and verdict.wait_ratio:
        limited.append(WAIT)
    if verdict.loses_time and LOST_TIME not in verdict.rules.metrics:
        limited.append(LOST_TIME)
    has_own_interval = part == WHOLE or goal not in WAIT_METRICS
    in_words = with_range if part == WHOLE else from_to
    texts = [f"{words(goal)} {percent_change(verdict.effect(goal, part), has_own_interval)}"]
    texts += (f"{words(metric)} {in_words(verdict.effect(metric, part))}" for metric in limited)
    return ", ".join(texts)


def _evidence(verdict: Verdict, half: str) -> Iterator[dict[str, Any]]:
    """A variant's goal and limited metrics beside the baseline's."""
    for metric in dict.fromkeys([verdict.rules.goal, *verdict.limits]):
        effect = verdict.effect(metric, half)
        yield {
            "variant": verdict.name,
            "part": half,
            "metric": metric,
            "value": effect.after,
            "baseline": effect.before,
            "limit": limit_kept(verdict, metric, half),
            "kept": not verdict.breaks(metric, half),
        }
