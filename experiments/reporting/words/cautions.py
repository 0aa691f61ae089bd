"""Reasons not to take a report's answer at face value."""

from collections.abc import Callable, Iterator

from batchcast.experiments.comparing.work_done import HELD_ENERGY
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.settings import SPEED_KEYS
from batchcast.experiments.reporting.words import time_limits
from batchcast.experiments.reporting.words.amounts import _more_or_less, amount, count, quoted, share
from batchcast.experiments.runs import doubts
from batchcast.experiments.runs.result_tables import ResultTables

_NOTABLE_WORK = 0.001
MAX_NAMED = 4


def warnings(comparison: Comparison) -> list[str]:
    """What a reader must know before any figure."""
    return _of_each(comparison, doubts.work_after_window)


def cautions(comparison: Comparison) -> list[str]:
    """Other reasons for doubt, which follow the main figures."""
    baseline = comparison.baseline
    sweep = comparison.sweep
    lines = []
    if rejected := baseline.metrics["jobs_rejected"]:
        lines.append(f"{quoted(baseline)} {_rejects(rejected)}")
    if baseline.metrics.get("over_cap_share"):
        lines.append(f"{quoted(baseline)} {_over_cap(baseline)}")
    if baseline.result and (slowed := doubts.past_limits(baseline.result)):
        lines.append(slowed)
    by_variant = {variant: list(_about(variant, comparison)) for variant in comparison.variants[1:]}
    concerned = [variant for variant, found in by_variant.items() if found]
    named = comparison.some(MAX_NAMED, concerned)
    lines += [f"{quoted(variant)} {text}" for variant in named for text in by_variant[variant]]
    if more := len(concerned) - len(named):
        lines.append(f"The like holds for {count(more, 'more variant')}.")
    if _loss_is_one_draw(comparison):
        lines.append("Which jobs a failure hits is chance, and this is one draw. Set sweep.repeats.")
    if sweep and (failed := len(sweep.failures)):
        lines.append(f"{count(failed, 'run')} failed, which the figures leave out.")
    if sweep and baseline.name != sweep.baseline:
        lines.append(f"No run of the baseline finished, so {quoted(baseline)} stands in for it.")
    if not (comparison.advice and comparison.advice.withheld):  # which gives its own reason
        lines += filter(None, [doubts.excerpt(comparison.reference)])
    lines += _of_each(comparison, doubts.unused_groups)
    return lines


def _loss_is_one_draw(comparison: Comparison) -> bool:
    """Whether a sweep compares the core-time that random failures cost, without repeats."""
    sweep = comparison.sweep
    if not sweep or comparison.goal != "lost_core_h" or sweep.runs["repeat"].nunique() > 1:
        return False
    return bool(comparison.summary["scenario"]["events"]["failures"].get("mtbf"))


def _of_each(comparison: Comparison, doubt: Callable[[ResultTables], str]) -> list[str]:
    """A doubt about the baseline or, failing that, about the first other variant that raises it."""
    for variant in comparison.variants:
        text = doubt(variant.result) if variant.result else ""
        if text:
            return [text if variant is comparison.baseline else f"{quoted(variant)}: {text}"]
    return []


def _about(variant: Variant, comparison: Comparison) -> Iterator[str]:
    baseline = comparison.baseline
    if variant.mismatch:
        yield f"{variant.mismatch}, so its totals can't be set against those of {quoted(baseline)}."
    if (rejected := variant.metrics["jobs_rejected"]) and rejected != baseline.metrics["jobs_rejected"]:
        yield _rejects(rejected)
    advice_says_it = comparison.advice and not comparison.advice.withheld and not variant.oracle
    if variant.cuts_jobs_short(baseline) and not advice_says_it:
        yield time_limits.who_is_hit(variant.metrics, variant.split_turnaround(baseline))
    if variant.result and (slowed := doubts.past_limits(variant.result)):
        yield f"slows jobs: {slowed}"
    if variant.metrics.get("over_cap_share"):
        yield _over_cap(variant)
    work = variant.change_in_work(baseline)
    energy = variant.change("energy_kwh", baseline) or 0
    if energy < 0 and variant.sets(*SPEED_KEYS) and not variant.sets("cluster*watts"):
        yield "changes the nodes' speed but not their watts. Faster nodes may draw more than that assumes."
    held = variant.metrics.get(HELD_ENERGY, 0)
    if held > 0:
        kwh = amount(HELD_ENERGY, held)
        yield f"holds {kwh} of work past the window's end. Its energy lacks that, which is no saving."
    if work <= -_NOTABLE_WORK and (not held or variant.does_less_work(baseline)):
        text = f"did {share(-work)} less work in the window than {quoted(baseline)}"
        if energy < 0 and work > -1:
            each = _more_or_less((1 + energy) / (1 + work) - 1, "energy")
            text += f", which flatters its saving. For each core-hour of work it uses {each} the baseline"
        yield f"{text}."


def _over_cap(variant: Variant) -> str:
    time, most = (amount(metric, variant.metrics[metric]) for metric in ("over_cap_share", "over_cap_kw"))
    return f"draws more than its power cap for {time} of the time, by up to {most}."


def _rejects(jobs: float) -> str:
    return f"rejected {count(jobs, 'job')} that could never fit. Rejected jobs don't wait or use energy."
