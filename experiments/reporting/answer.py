"""The answer in words: a headline and a few sentences."""

from collections.abc import Iterator
from typing import Any

from batchcast.experiments.reporting.amounts import SAME, amount, count, more_or_less, quoted, share, signed
from batchcast.experiments.reporting.comparison import NOTABLE_ENERGY, Comparison, Variant

NOTABLE_CHANGE = 0.02
MAX_NAMED = 5  # variants that get sentences of their own
_TOPICS = {
    "energy_kwh": ("uses", "energy", NOTABLE_ENERGY),
    "memory_waste_gib_h": ("wastes", "memory", NOTABLE_CHANGE),
    "wait_mean_s": ("has", "waiting", NOTABLE_CHANGE),
}


def headline(comparison: Comparison) -> str:
    subject, baseline, advice = comparison.subject, comparison.baseline, comparison.advice
    if len(comparison.variants) == 1:
        text = f"The cluster is {subject.metrics['core_utilisation']:.0%} used"
        wait = subject.metrics.get("wait_mean_s")
        return text if wait is None else f"{text}, and jobs wait {amount('wait_mean_s', wait)} on average"
    if advice and subject is baseline:
        return (
            "Change nothing: no variant does better within the limits"
            if advice.variant
            else "No variant keeps the limits"
        )
    if subject is baseline or subject.mismatch:
        return "These results measure different things, so no saving can be given"
    text = f"{quoted(subject)} {_main_change(comparison)} {quoted(baseline)}"
    if advice and not advice.confirmed:
        return f"{text}, but the later half of the log doesn't confirm the choice"
    timeout = comparison.timeout
    if timeout and "less energy" in text and (subject.change("energy_kwh", timeout) or 0) >= SAME:
        return f"{text}, but a plain timeout saves more"
    return text


def _main_change(comparison: Comparison) -> str:
    """The change in the advice's goal, or else in the first of energy, memory and waits that moved."""
    subject, baseline, advice = comparison.subject, comparison.baseline, comparison.advice
    changes = {metric: subject.change(metric, baseline) or 0 for metric in _TOPICS}
    moved = [metric for metric, (*_, notable) in _TOPICS.items() if abs(changes[metric]) >= notable]
    metric = advice.goal if advice and advice.goal in _TOPICS else [*moved, "energy_kwh"][0]
    verb, noun, _ = _TOPICS[metric]
    return f"{verb} {more_or_less(changes[metric], noun)}"


def sentences(comparison: Comparison) -> list[str]:
    """Short paragraphs, to follow the headline."""
    subject, baseline = comparison.subject, comparison.baseline
    if subject is baseline or subject.mismatch:
        lead = [f"These figures are those of {quoted(subject)}."] * (len(comparison.variants) > 1)
        told = [*lead, *_about_run(subject.metrics)]
    else:
        told = [" ".join(_against_baseline(subject, baseline))]
    return [text for text in (*told, *_against_timeout(comparison)) if text]


def _about_run(metrics: dict[str, Any]) -> Iterator[str]:
    jobs = f"Of {count(metrics['jobs'], 'job')}, {amount('jobs', metrics['jobs_finished'])} ran to their end."
    if "wait_p95_s" in metrics:
        jobs += f" 95% of those that ran started within {amount('wait_p95_s', metrics['wait_p95_s'])}."
    yield " ".join([jobs, *_failures(metrics)])
    if total := metrics["energy_kwh"]:
        energy = f"Nodes that are on but idle draw {share(metrics['energy_idle_kwh'] / total)} of the energy."
        yield " ".join([energy, *_boots(metrics)])
    if (waste := metrics.get("memory_waste_gib_h")) and (reserved := metrics["memory_reserved_gib_h"]):
        yield f"{share(waste / reserved)} of the memory that jobs reserve is wasted."


def _against_baseline(subject: Variant, baseline: Variant) -> Iterator[str]:
    if (interval := subject.interval("energy_kwh")) and (energy := baseline.metrics["energy_kwh"]):
        low, high = (signed(end / energy) for end in interval)
        chance = ", which may be chance" * (interval[0] <= 0 <= interval[1])
        yield f"Over the repeats, the change in energy lies between {low} and {high} (95% interval){chance}."
    if mean := _from_to("wait_mean_s", subject, baseline):
        yield f"The mean wait {mean}, and the 95th percentile {_from_to('wait_p95_s', subject, baseline)}."
        if (interval := subject.interval("wait_mean_s")) and interval[0] < 0 < interval[1]:
            yield "The repeats can't tell that change in the mean from chance."
    yield from _boots(subject.metrics)
    if abs(waste := subject.change("memory_waste_gib_h", baseline) or 0) >= NOTABLE_CHANGE:
        yield f"Wasted memory {'rises' if waste > 0 else 'falls'} by {abs(waste):,.0%}."
    yield from _failures(subject.metrics)


def _against_timeout(comparison: Comparison) -> Iterator[str]:
    timeout, baseline = comparison.timeout, comparison.baseline
    if not timeout:
        return
    rivals = [variant for variant in comparison.some(MAX_NAMED) if variant.saves_power]
    lines = [
        _verdict(variant, timeout, energy)
        for variant in dict.fromkeys([comparison.subject, *rivals])
        if variant is not timeout and (variant is comparison.subject or not variant.plain_timeout)
        if variant is not baseline and (energy := variant.change("energy_kwh", timeout)) is not None
    ]
    if lines and timeout is not baseline:
        saving = more_or_less(timeout.change("energy_kwh", baseline) or 0, "energy")
        lines.insert(0, f"The best plain timeout, {quoted(timeout)}, uses {saving} {quoted(baseline)}.")
    if lines:
        yield " ".join(lines)


def _verdict(variant: Variant, timeout: Variant, energy: float) -> str:
    verb = "matches" if abs(energy) < SAME else "loses to" if energy > 0 else "beats"
    text = f"{quoted(variant)} {verb} that timeout on energy"
    text += f", by {share(abs(energy))}" * (verb != "matches")
    if "wait_mean_s" not in variant.metrics or "wait_mean_s" not in timeout.metrics:
        return f"{text}."
    wait, boot = (
        " against ".join(amount(metric, each.metrics[metric]) for each in (variant, timeout))
        for metric in ("wait_mean_s", "boot_wait_mean_s")
    )
    return f"{text}; its jobs wait {wait} on average, and {boot} for boots."


def _from_to(metric: str, subject: Variant, baseline: Variant) -> str:
    if metric not in subject.metrics or metric not in baseline.metrics:
        return ""
    old, new = (amount(metric, variant.metrics[metric]) for variant in (baseline, subject))
    verb = "rises" if subject.metrics[metric] > baseline.metrics[metric] else "falls"
    return f"stays at {new}" if old == new else f"{verb} from {old} to {new}"


def _boots(metrics: dict[str, Any]) -> Iterator[str]:
    if delayed := metrics.get("boot_wait_share"):
        yield f"{share(delayed)} of jobs wait for a node to boot."


def _failures(metrics: dict[str, Any]) -> Iterator[str]:
    failed = f"{count(metrics['jobs_failed'], 'job')} failed" if metrics["jobs_failed"] else "no job failed"
    lost = f"{share(metrics.get('lost_work_share', 0))} of the work is lost"
    if metrics["oom_kills"]:
        yield f"With {count(metrics['oom_kills'], 'memory kill')}, {lost}; {failed} for good."
    elif metrics["lost_core_h"] or metrics["jobs_failed"]:
        yield f"{lost}, and {failed}."
