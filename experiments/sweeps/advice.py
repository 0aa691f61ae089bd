"""Pick the best variant on the earlier half of the log, and confirm it on the later half."""

from collections.abc import Collection, Iterator
from typing import Any

from batchcast.experiments.comparing.noise import LOST_TIME
from batchcast.experiments.reporting.settings import flatten, rivals_a_timeout
from batchcast.experiments.reporting.words.amounts import (
    NO_CLEAR_DIFFERENCE,
    amount,
    breach,
    count,
    signed,
    words,
)
from batchcast.experiments.reporting.words.verdicts import winners_and_losers
from batchcast.experiments.runs.doubts import GIVE_THE_NODES
from batchcast.experiments.runs.fidelity import FAR_REJECTED
from batchcast.experiments.runs.sweep_result import Advice
from batchcast.experiments.slurm.changes import changes_between
from batchcast.experiments.sweeps import table
from batchcast.experiments.sweeps.goal import ENERGY_GOALS, HALVES, Evidence
from batchcast.workloads.units import format_duration

NEARLY = 0.95  # a variant with this share of another's gain is nearly as good
FEWER_BOOTS = 0.75  # with at most this share of another's boots, it has far fewer


def advise(
    evidence: Evidence,
    oracles: Collection[str],
    timeouts: Collection[str],
    resolved: dict[str, Any],
    excerpt: str = "",
) -> Advice:
    """`resolved` has each variant's scenario. An oracle is never advised, since no site can run it.

    `excerpt` says why the nodes can't be inferred from this log, if that is so.
    """
    goal, baseline, metrics = evidence.rules.goal, evidence.baseline, evidence.rules.metrics
    if reasons := list(_refusal(evidence, excerpt)):
        return Advice(goal, None, False, None, reasons, [], [], metrics, withheld=True)
    ranked = [name for name in evidence.ranked("earlier") if name not in oracles]
    pick = next((name for name in ranked if not evidence.broken(name, "earlier")), None)
    plain = [name for name in ranked if name in timeouts and goal in ENERGY_GOALS]
    timeout = min(plain, key=lambda name: evidence.excess(name, "earlier"), default=None)
    confirmed = pick is not None and not evidence.broken(pick, "later") and evidence.holds_up(pick)
    sentences = [*_verdict(evidence, pick, confirmed), *_against_timeout(evidence, pick, timeout)]
    if pick:
        overall = [name for name in evidence.ranked("whole") if name not in oracles]
        within = [name for name in overall if not evidence.broken(name, "whole")]
        sentences += _in_hindsight(evidence, pick, confirmed, within)
        if goal in ENERGY_GOALS:
            sentences += _other_power_policies(evidence, pick, overall, resolved)
        if confirmed:
            sentences += _with_fewer_boots(evidence, pick, within)
    lines = _for_slurm(evidence, pick, timeout, resolved) if pick else []
    if lines and not confirmed:
        lines.insert(0, "# Not confirmed on the later half of the log.")
    shown = dict.fromkeys(name for name in (baseline, pick, timeout) if name is not None)
    rows = [row for name in shown for half in HALVES for row in evidence.rows(name, half)]
    return Advice(goal, pick, confirmed, timeout, sentences, lines, rows, metrics)


def _for_slurm(evidence: Evidence, pick: str, timeout: str | None, resolved: dict[str, Any]) -> list[str]:
    """The pick as a change to Slurm. Where Slurm can't follow it, the best plain timeout comes after it."""
    baseline = resolved[evidence.baseline]
    changes = changes_between(baseline, resolved[pick])
    beyond_slurm = changes.comments and not changes.is_actionable
    if not beyond_slurm or timeout in (None, pick) or any(evidence.broken(timeout, half) for half in HALVES):
        return changes.lines
    nearest = changes_between(baseline, resolved[str(timeout)]).lines
    return changes.lines + (["# What it can do is the best plain timeout:", *nearest] if nearest else [])


def _refusal(evidence: Evidence, excerpt: str) -> Iterator[str]:
    jobs, rejected = (evidence.means["whole"].at[evidence.baseline, key] for key in ("jobs", "jobs_rejected"))
    if rejected > FAR_REJECTED * jobs:
        yield (
            f"There is no advice, because the baseline rejects {rejected:,.0f} of {count(jobs, 'job')}: "
            "they could never fit, so its figures are not this workload's."
        )
        yield "Check the nodes' cores, GPUs and memory, and any limits. A size without a unit is in MiB."
    elif excerpt:
        yield f"There is no advice. {excerpt}"
        yield f"It takes a log of all the cluster's jobs over a week or more, or {GIVE_THE_NODES}."


def _verdict(evidence: Evidence, pick: str | None, confirmed: bool) -> Iterator[str]:
    if pick is None:
        yield "No variant keeps the limits on the earlier half of the log."
        return
    baseline = evidence.baseline
    best = f"the {'most' if evidence.rules.maximise else 'least'} {words(evidence.rules.goal)}"
    charges_boots = evidence.rules.goal in ENERGY_GOALS and evidence.rules.boot_cost and evidence.samples
    subject = "Change nothing: the baseline" if pick == baseline else f'"{pick}"'
    yield f"{subject} has {best} within the limits on the earlier half of the log."
    if charges_boots and evidence.means["whole"]["boots"].any():
        yield f"That counts each boot as {format_duration(evidence.rules.boot_cost)} of idling."
    if evidence.charges_lost_time:
        yield "That adds the time lost in killed attempts to the waits."
    if evidence.broken(pick, "later"):
        yield f"It is not confirmed: on the later half, {_breaches(evidence, pick, 'later')}."
    elif not confirmed:
        yield "It is not confirmed: on the later half, it is no better than the baseline."
    elif pick != baseline:
        yield "It is confirmed: it keeps the limits on the later half, which had no part in the choice."
    if pick != baseline:
        yield f"Over the whole log, against the baseline: {_changes(evidence, pick, baseline, 'whole')}."
        yield f"On the later half alone: {_changes(evidence, pick, baseline, 'later')}."
        yield from winners_and_losers(evidence.group_changes(pick))


def _against_timeout(evidence: Evidence, pick: str | None, timeout: str | None) -> Iterator[str]:
    if timeout is None:
        return
    if pick == timeout:
        yield "It is itself the best plain timeout."
        return
    which = f'the best plain timeout, "{timeout}"'
    if breaches := _breaches(evidence, timeout, "earlier"):
        yield f'No plain timeout keeps the limits. "{timeout}" comes closest: {breaches}.'
        which = "that timeout"
    if pick not in (None, evidence.baseline):
        yield f"On the later half, against {which}: {_changes(evidence, str(pick), timeout, 'later')}."


def _in_hindsight(evidence: Evidence, pick: str, confirmed: bool, within: list[str]) -> Iterator[str]:
    """The best of those `within` the limits over the whole log, unless a confirmed pick is nearly as good."""
    if not within or (best := within[0]) in (pick, evidence.baseline):
        return
    if not confirmed or evidence.gain(pick) < NEARLY * evidence.gain(best):
        changes = _changes(evidence, best, evidence.baseline, "whole")
        yield (
            f'Over the whole log, "{best}" does best within the limits: {changes}. '
            "That is hindsight, so confirm it on another period."
        )


def _other_power_policies(
    evidence: Evidence, pick: str, ranked: list[str], resolved: dict[str, Any]
) -> Iterator[str]:
    """The best variant of each power policy that rivals a plain timeout, set against the pick."""
    best: dict[str, str] = {}
    for name in (pick, *sorted(ranked, key=lambda name: bool(evidence.broken(name, "whole")))):
        if rivals_a_timeout(flatten(resolved[name]), flatten(resolved[evidence.baseline])):
            best.setdefault(resolved[name]["power"]["policy"], name)
    for name in (name for name in best.values() if name != pick):
        text = f'Over the whole log, "{name}" against "{pick}": {_changes(evidence, name, pick, "whole")}'
        if breaches := _breaches(evidence, name, "whole"):
            yield f"{text}. Its {breaches}."
        else:
            yield f"{text}." if evidence.gain(name) > evidence.gain(pick) else f"{text}. It saves no more."


def _with_fewer_boots(evidence: Evidence, pick: str, within: list[str]) -> Iterator[str]:
    boots, baseline = evidence.means["whole"]["boots"], evidence.baseline
    close = [name for name in within if evidence.gain(name) >= NEARLY * evidence.gain(pick)]
    gentle = min(close, key=lambda name: boots[name], default=pick)
    if boots[gentle] < FEWER_BOOTS * boots[pick]:
        ours, theirs = (_change(evidence, name, baseline, "whole") for name in (gentle, pick))
        yield (
            f'"{gentle}" is nearly as good, with {boots[gentle]:,.0f} boots against {boots[pick]:,.0f}: '
            f"over the whole log, {words(evidence.rules.goal)} {ours} against {theirs}."
        )


def _breaches(evidence: Evidence, name: str, part: str) -> str:
    return ", and ".join(
        f"{words(metric)} is {amount(metric, value)}, {breach(metric, value, bound)}"
        for metric, (value, bound) in evidence.broken(name, part).items()
    )


def _changes(evidence: Evidence, name: str, other: str, part: str) -> str:
    """Such as "energy -12.3% (95% interval -13.0% to -11.6%), mean wait from 5 min to 6 min"."""
    goal, *limited = evidence.rules.metrics
    if evidence.loses_time(name, other) and LOST_TIME not in evidence.rules.metrics:
        limited.append(LOST_TIME)
    texts = [f"{words(goal)} {_change(evidence, name, other, part)}"]
    texts += (f"{words(metric)} {_from_to(evidence, metric, name, other, part)}" for metric in limited)
    return ", ".join(texts)


def _change(evidence: Evidence, name: str, other: str, part: str) -> str:
    """The goal's change from the other variant's, with its interval if it has one."""
    goal, runs = evidence.rules.goal, evidence.parts[part].loc[[name, other]]
    after, before = (evidence.means[part].at[variant, goal] for variant in (name, other))
    if not before or evidence.is_noise(goal, name, other):
        return _from_to(evidence, goal, name, other, part)
    text = signed(after / before - 1)
    ends = evidence.interval(goal, name, other)
    if (ends and part != "whole") or (not ends and table.unvarying(runs).all()):
        return text
    student = (end.at[name, goal] for end in table.intervals(table.differences(runs, other)))
    low, high = (signed(end / before) for end in ends or student)
    return f"{text} ({table.CONFIDENCE:.0%} interval {low} to {high})"


def _from_to(evidence: Evidence, metric: str, name: str, other: str, part: str) -> str:
    new, old = (amount(metric, evidence.means[part].at[variant, metric]) for variant in (name, other))
    if new != old and evidence.is_noise(metric, name, other):
        return f"{new} against {old} ({NO_CLEAR_DIFFERENCE})"
    return f"stays at {new}" if new == old else f"from {old} to {new}"
