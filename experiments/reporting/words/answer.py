"""The answer in a few sentences."""

from collections.abc import Iterator
from typing import Any

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE, NOTABLE_ENERGY
from batchcast.experiments.comparing.work_done import HELD_ENERGY
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.words import time_limits
from batchcast.experiments.reporting.words.amounts import (
    CO2,
    NO_CLEAR_DIFFERENCE,
    SAME,
    _more_or_less,
    amount,
    count,
    quoted,
    share,
    signed,
    signed_duration,
    words,
)
from batchcast.experiments.reporting.words.groups import moved_sentences
from batchcast.experiments.reporting.words.ranges import wait_range
from batchcast.experiments.reporting.words.verdicts import from_to, percent_change, with_range
from batchcast.experiments.runs.causes import main_causes
from batchcast.workloads.units import format_duration

MAX_NAMED = 5  # variants that get sentences of their own
_LEADING = (noise.TURNAROUND, "lost_core_h", "over_cap_share", "co2_kg", "cost")  # goals that replace energy
_FAILURES = ("oom_kills", "preemptions", "lost_work_share", "jobs_failed")


def sentences(comparison: Comparison) -> list[str]:
    """Short paragraphs, to follow the headline."""
    subject = comparison.subject
    baseline = comparison.baseline
    if subject is baseline or subject.mismatch:
        first = list(_about_run(subject))
        if len(comparison.variants) > 1:
            first.insert(0, f"These figures are those of {quoted(subject)}.")
    else:
        first = [*_about_goal(comparison), *_saving(comparison), *_effects(subject, baseline)]
        if comparison.unconfirmed:
            first.insert(
                0, f"These figures are those of that variant, {quoted(subject)}, over the whole log."
            )
    # The subject's moved jobs are in the headline.
    others = [variant for variant in comparison.some(MAX_NAMED) if variant is not subject]
    moved = list(moved_sentences(comparison, others))
    paragraphs = [first, [*_against_timeout(comparison), *_the_rest(comparison)], moved]
    return [" ".join(lines) for lines in paragraphs if lines]


def _about_run(variant: Variant) -> Iterator[str]:
    metrics = variant.metrics
    jobs = metrics["jobs"]
    finished = metrics["jobs_finished"]
    if not jobs:
        yield "No job was submitted in the measured window."
    elif "wait_p95_s" in metrics:
        done = (
            "No job fails in the replay"
            if finished == jobs
            else f"Of {count(jobs, 'job')}, {finished:,.0f} finish"
        )
        yield f"{done}, and 95% start within {amount('wait_p95_s', metrics['wait_p95_s'])}."
    if variant.result and (causes := main_causes(variant.result)):
        yield f"The waiting is {causes}."
    yield from _failures(metrics)
    if total := metrics["energy_kwh"]:
        yield f"Nodes that are on but idle draw {share(metrics['energy_idle_kwh'] / total)} of the energy."
    yield from _boots(metrics)
    if wasted := metrics.get("memory_waste_share"):
        yield f"Jobs waste {share(wasted)} of the memory that they reserve."


def _about_goal(comparison: Comparison) -> Iterator[str]:
    """The figures behind a headline that is about neither energy nor waits."""
    goal = comparison.goal
    if goal == noise.TURNAROUND:
        yield f"The mean time from submission to end {from_to(comparison.effect(goal))}."
    if goal in ("cost", "co2_kg") and comparison.subject.sets("deferral"):
        effect = comparison.effect(goal)
        before, after = (amount(goal, value, comparison.currency) for value in (effect.before, effect.after))
        assumed = f", at {comparison.assumed_basis}" if comparison.watts_assumed else ""
        yield f"The {words(goal)} is {after} against {before}{assumed}."
    if goal == "lost_core_h":
        yield f"The core-time that goes to reruns and checkpoints {from_to(comparison.effect(goal))}."
        if comparison.subject.metrics.get("checkpoint_core_h"):
            yield f"The part of it for checkpoints {from_to(comparison.effect('checkpoint_core_h'))}."
    if goal in (noise.TURNAROUND, "lost_core_h"):
        effect = comparison.effect(goal)
        if effect.interval and effect.before and not effect.is_noise:
            yield f"The {words(goal)} changes by {percent_change(effect, with_interval=True)}."


def _saving(comparison: Comparison) -> Iterator[str]:
    """What the change in energy amounts to."""
    subject = comparison.subject
    baseline = comparison.baseline
    if subject.metrics.get(HELD_ENERGY):  # that energy is only put off
        return
    change = subject.change("energy_kwh", baseline) or 0
    if abs(change) < NOTABLE_ENERGY or subject.only_reseeded:
        return
    nouns = {"energy_kwh": "", "cost": "", "co2_kg": f" of {CO2}"}
    if not comparison.currency:
        del nouns["cost"]
    *parts, last = (
        amount(metric, abs(subject.metrics[metric] - baseline.metrics[metric]), comparison.currency) + noun
        for metric, noun in nouns.items()
        if (subject.change(metric, baseline) or 0) * change > 0
    )
    amounts = f"{', '.join(parts)} and {last}" if parts else last
    doubts = {comparison.assumed_basis: comparison.watts_assumed, "example rates": comparison.example_rates}
    if basis := " and ".join(doubt for doubt, holds in doubts.items() if holds):
        amounts += f", at {basis}"
    start, end = comparison.summary["window"]
    yield f"Over {format_duration(end - start)} it {'adds' if change > 0 else 'saves'} {amounts}."
    if comparison.has_pue:
        facility = from_to(subject.effect("facility_energy_kwh", baseline))
        yield f"Cost and {CO2} go by the energy with the PUE, which {facility}."
    effect = comparison.effect("energy_kwh")
    if effect.interval:
        low, high = (signed(end / effect.before) for end in effect.interval)
        chance = "" if effect.is_clear else ", so it may be chance"
        yield f"Over the repeats, the change lies between {low} and {high} (95% interval){chance}."
    if not comparison.currency and subject.change("cost", baseline):
        yield f"The cost {from_to(subject.effect('cost', baseline))}."


def _effects(subject: Variant, baseline: Variant) -> Iterator[str]:
    """What users would notice."""
    if "wait_mean_s" in subject.metrics and "wait_mean_s" in baseline.metrics:
        yield from _waits(subject, baseline)
    if subject.only_reseeded:
        return
    if (work := subject.change_in_work(baseline)) >= NOTABLE_CHANGE:
        yield f"The cluster does {share(work)} more work."
    if abs(waste := subject.change("memory_waste_gib_h", baseline) or 0) >= NOTABLE_CHANGE:
        yield f"Wasted memory {'rises' if waste > 0 else 'falls'} by {share(abs(waste))}."
    yield from _failures_against(subject, baseline)


def _waits(subject: Variant, baseline: Variant) -> Iterator[str]:
    wait = subject.effect("wait_mean_s", baseline)
    interval = ""
    # A baseline in which no job waits gives no ratio, so luck is all that there is to tell.
    if not wait.ratio and wait.interval and wait.interval[0] < wait.interval[1]:
        low, high = (signed_duration(end) for end in wait.interval)
        interval = f" (95% interval of the change: {low} to {high})"
    yield f"The mean wait {with_range(wait)}{interval}."
    yield f"The 95th percentile {from_to(subject.effect('wait_p95_s', baseline))}."
    lost = [variant.metrics.get(noise.LOST_TIME) for variant in (subject, baseline)]
    if None not in lost and any(map(_is_notable_loss, lost)):
        change = from_to(subject.effect(noise.LOST_TIME, baseline))
        yield f"Besides that, the time in attempts that are run again, as a mean over all jobs, {change}."


def _against_timeout(comparison: Comparison) -> Iterator[str]:
    subject = comparison.subject
    timeout = comparison.timeout
    baseline = comparison.baseline
    if not timeout:
        if subject.rivals_timeout and not baseline.rivals_timeout:
            yield "No plain timeout is among these results, and one may save as much."
        return
    verdicts = [
        _beside_timeout(variant, timeout, energy)
        for variant in dict.fromkeys([subject, *comparison.some(MAX_NAMED)])
        if variant.rivals_timeout
        and variant is not baseline
        and (energy := variant.change("energy_kwh", timeout)) is not None
    ]
    if timeout is not subject or verdicts:
        which = f"The {comparison.timeout_role}, {quoted(timeout)},"
        saving = _more_or_less(timeout.change("energy_kwh", baseline) or 0, "energy")
        yield (
            f"{which} is the baseline."
            if timeout is baseline
            else f"{which} uses {saving} {quoted(baseline)}."
        )
    yield from verdicts


def _beside_timeout(variant: Variant, timeout: Variant, energy: float) -> str:
    verb = "matches" if abs(energy) < SAME else "loses to" if energy > 0 else "beats"
    text = f"{quoted(variant)} {verb} it on energy"
    if verb != "matches":
        text += f" by {share(abs(energy))}"
    if (
        verb == "loses to"
        and (lost := variant.metrics.get("lost_work_share"))
        and not timeout.metrics["lost_core_h"]
    ):
        text += f" while it reruns {share(lost)} of the work"
    if "wait_mean_s" not in variant.metrics or "wait_mean_s" not in timeout.metrics:
        return f"{text}."
    wait, boot = (
        " against ".join(amount(metric, each.metrics[metric]) for each in (variant, timeout))
        for metric in ("wait_mean_s", "boot_wait_mean_s")
    )
    if variant.effect("wait_mean_s", timeout).is_noise:
        wait += f", which is {NO_CLEAR_DIFFERENCE}"
    return f"{text}, with a mean wait of {wait} (for boots, {boot}){_lost_time(variant)}."


def _the_rest(comparison: Comparison) -> Iterator[str]:
    """In a small comparison, a sentence for each variant that has had none."""
    baseline = comparison.baseline
    for variant in comparison.variants if len(comparison.variants) <= MAX_NAMED else ():
        told = variant in comparison.leading or (comparison.timeout and variant.rivals_timeout)
        energy = variant.change("energy_kwh", baseline)
        wait = variant.metrics.get("wait_mean_s")
        if not told and variant.only_reseeded:
            yield f"{quoted(variant)} differs only in its seed, so there is {NO_CLEAR_DIFFERENCE}."
        elif not told and energy is not None and wait is not None:
            does = f"uses {_more_or_less(energy, 'energy')} {quoted(baseline)}"
            if abs(waste := variant.change("memory_waste_gib_h", baseline) or 0) >= NOTABLE_CHANGE:
                does = f"wastes {share(abs(waste))} {'more' if waste > 0 else 'less'} memory and {does}"
            if comparison.goal in _LEADING and comparison.goal in variant.metrics:
                figure = amount(comparison.goal, variant.metrics[comparison.goal], comparison.currency)
                does = f"takes the {words(comparison.goal)} to {figure}"
            effect = comparison.effect("wait_mean_s", variant)
            remarks = filter(None, [NO_CLEAR_DIFFERENCE, wait_range(effect)])
            unclear = f" ({'; '.join(remarks)})" if effect.is_unsure else ""
            waits = f"{amount('wait_mean_s', wait)}{unclear}{_lost_time(variant)}"
            if variant.cuts_jobs_short(baseline):
                waits += f", but {time_limits.drawback(variant.metrics, variant.split_turnaround(baseline))}"
            yield f"{quoted(variant)} {does}, with a mean wait of {waits}."


def _lost_time(variant: Variant) -> str:
    """What follows a mean wait, if that isn't all that holds jobs up."""
    lost = variant.metrics.get(noise.LOST_TIME, 0)
    if _is_notable_loss(lost):
        return f", and a further {format_duration(lost)} on average in attempts that are run again"
    return ""


def _is_notable_loss(seconds: float | None) -> bool:
    """A fraction of a second for each job costs nobody anything."""
    return (seconds or 0) >= 1


def _boots(metrics: dict[str, Any]) -> Iterator[str]:
    if delayed := metrics.get("boot_wait_share"):
        yield f"Boots delay {share(delayed)} of jobs."


def _failures(metrics: dict[str, Any]) -> Iterator[str]:
    failed = metrics["jobs_failed"]
    lost = metrics.get("lost_work_share")
    stops = {"memory kill": metrics["oom_kills"], "preemption": metrics.get("preemptions")}
    causes = " and ".join(count(number, noun) for noun, number in stops.items() if number)
    if causes or failed or lost:
        cause = f"With {causes}" if causes else "In all"
        outcome = "but no job fails in the end"
        if failed:
            outcome = f"and {count(failed, 'job')} {'fails' if failed == 1 else 'fail'}"
        fate = "is lost or spent on checkpoints" if metrics.get("checkpoint_core_h") else "is lost"
        size = amount("lost_work_share", lost or 0)
        yield f"{cause}, the core-time that {fate} is {size} as much as the useful work, {outcome}."


def _failures_against(subject: Variant, baseline: Variant) -> Iterator[str]:
    """Only what the subject changes, so that it isn't blamed for the baseline's failures."""
    if not any(baseline.metrics.get(metric) for metric in _FAILURES):
        yield from _failures(subject.metrics)
        return
    changes = []
    for metric in _FAILURES:
        old, new = (amount(metric, variant.metrics.get(metric)) for variant in (baseline, subject))
        if old != new:
            changes.append(f"{words(metric)} from {old} to {new}")
    if changes:
        yield f"It takes {', and '.join(changes)}."
