"""Reasons not to take a report's answer at face value."""

from collections.abc import Callable, Iterator

from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.words.amounts import _more_or_less, count, quoted, share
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
    by_variant = {variant: list(_about(variant, baseline)) for variant in comparison.variants[1:]}
    concerned = [variant for variant, found in by_variant.items() if found]
    named = comparison.some(MAX_NAMED, concerned)
    lines += [f"{quoted(variant)} {text}" for variant in named for text in by_variant[variant]]
    if more := len(concerned) - len(named):
        lines.append(f"The like holds for {count(more, 'more variant')}.")
    if sweep and (failed := len(sweep.failures)):
        lines.append(f"{count(failed, 'run')} failed, which the figures leave out.")
    if sweep and baseline.name != sweep.baseline:
        lines.append(f"No run of the baseline finished, so {quoted(baseline)} stands in for it.")
    if not (comparison.advice and comparison.advice.withheld):  # which gives its own reason
        lines += filter(None, [doubts.excerpt(comparison.reference)])
    lines += _of_each(comparison, doubts.unused_groups)
    return lines


def _of_each(comparison: Comparison, doubt: Callable[[ResultTables], str]) -> list[str]:
    """A doubt about the baseline or, failing that, about the first other variant that raises it."""
    for variant in comparison.variants:
        text = doubt(variant.result) if variant.result else ""
        if text:
            return [text if variant is comparison.baseline else f"{quoted(variant)}: {text}"]
    return []


def _about(variant: Variant, baseline: Variant) -> Iterator[str]:
    if variant.mismatch:
        yield f"{variant.mismatch}, so its totals can't be set against those of {quoted(baseline)}."
    if (rejected := variant.metrics["jobs_rejected"]) and rejected != baseline.metrics["jobs_rejected"]:
        yield _rejects(rejected)
    work, energy = (variant.change(metric, baseline) or 0 for metric in ("work_core_h", "energy_kwh"))
    if work <= -_NOTABLE_WORK:
        text = f"did {share(-work)} less work in the window than {quoted(baseline)}"
        if energy < 0 and work > -1:
            each = _more_or_less((1 + energy) / (1 + work) - 1, "energy")
            text += f", which flatters its saving. For each core-hour of work it uses {each} the baseline"
        yield f"{text}."


def _rejects(jobs: float) -> str:
    return f"rejected {count(jobs, 'job')} that could never fit. Rejected jobs don't wait or use energy."
