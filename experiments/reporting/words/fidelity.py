"""How near the baseline is to the log, which every page and every sweep says."""

from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.runs import fidelity


def statement(comparison: Comparison) -> str:
    """The verdict on the baseline, or why there is none. A calibrated one's held-out error comes first."""
    checked = comparison.checked
    held_out = comparison.held_out
    opening = "The baseline's replay is " if len(comparison.variants) > 1 else fidelity.VERDICT_OPENING
    if checked.replay is None:
        if comparison.synthetic:
            return "The workload is synthetic, so there is no log to check the replay against."
        if held_out:
            return (
                f"{held_out.sentence(opening)} With these jobs, it has no recorded starts to be checked by."
            )
        return (
            "The replay can't be checked against the log, which has no recorded starts or was changed by a "
            "transform such as load or resample. Its waits may not be the site's."
        )
    if comparison.follows_log:
        nearness = fidelity.nearness(checked.replay, checked.metrics, opening, held_out)
        return f"{nearness} So this sweep follows the log's recorded schedule instead."
    return fidelity.verdict(checked.replay, checked.metrics, opening, held_out, comparison.what_if)


def is_warning(comparison: Comparison) -> bool:
    """Whether that statement is a reason for doubt."""
    checked = comparison.checked
    if checked.replay is None:
        return bool(comparison.doubt_about_waits)
    return not fidelity.is_near(checked.replay, checked.metrics, comparison.held_out)


def remedy(comparison: Comparison) -> str:
    """The command that would bring a baseline nearer that is far off and not yet calibrated, or else ""."""
    if comparison.held_out or comparison.what_if or not (comparison.is_far or comparison.follows_log):
        return ""
    trace = comparison.checked.summary["scenario"]["workload"].get("trace")
    return fidelity.calibrate_command(trace, comparison.sweep.scenario_file if comparison.sweep else None)
