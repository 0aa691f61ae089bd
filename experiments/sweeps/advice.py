"""Pick the best variant on the earlier half of the log, and confirm it on the later half."""

from collections.abc import Collection, Iterator
from typing import Any

from batchcast.experiments.bounds import format_metric
from batchcast.experiments.sweeps import table
from batchcast.experiments.sweeps.goal import ENERGY_GOALS, Evidence
from batchcast.experiments.sweeps.result import Advice
from batchcast.experiments.sweeps.slurm import slurm_lines

_WORDS = {
    "energy_kwh": "energy",
    "facility_energy_kwh": "facility energy",
    "co2_kg": "CO2",
    "wait_mean_s": "mean wait",
    "wait_p95_s": "95th-percentile wait",
    "boot_wait_mean_s": "mean boot wait",
    "lost_work_share": "lost work",
    "memory_waste_gib_h": "memory waste",
    "work_core_h": "work done",
}


def advise(
    evidence: Evidence, oracles: Collection[str], timeouts: Collection[str], resolved: dict[str, Any]
) -> Advice:
    """`resolved` has each variant's scenario. An oracle is never advised, since no site can run it."""
    goal, baseline = evidence.rules.goal, evidence.baseline
    ranked = [name for name in evidence.ranked() if name not in oracles]
    pick = next((name for name in ranked if not evidence.broken(name, "earlier")), None)
    plain = [name for name in ranked if name in timeouts and goal in ENERGY_GOALS]
    timeout = min(plain, key=lambda name: evidence.excess(name, "earlier"), default=None)
    confirmed = pick is not None and not evidence.broken(pick, "later") and evidence.gains(pick)
    sentences = [*_verdict(evidence, pick, confirmed), *_against_timeout(evidence, pick, timeout)]
    lines = slurm_lines(resolved[pick], resolved[baseline]) if pick else []
    beyond_slurm = lines and all(line.startswith("#") for line in lines)
    if beyond_slurm and timeout and not any(evidence.broken(timeout, half) for half in evidence.halves):
        nearest = slurm_lines(resolved[timeout], resolved[baseline])
        lines += ["# What it can do is the best plain timeout:", *nearest] if nearest else []
    if lines and not confirmed:
        lines.insert(0, "# Not confirmed on the later half of the log.")
    shown = dict.fromkeys(name for name in (baseline, pick, timeout) if name is not None)
    rows = [row for name in shown for half in evidence.halves for row in evidence.rows(name, half)]
    return Advice(goal, pick, confirmed, timeout, sentences, lines, rows)


def _verdict(evidence: Evidence, pick: str | None, confirmed: bool) -> Iterator[str]:
    if pick is None:
        yield "No variant keeps the limits on the earlier half of the log."
        return
    best = f"the {'most' if evidence.rules.maximise else 'least'} {_words(evidence.rules.goal)}"
    subject = "Change nothing: the baseline" if pick == evidence.baseline else f'"{pick}"'
    yield f"{subject} has {best} within the limits on the earlier half of the log."
    if pick != evidence.baseline:
        yield f"On the later half, against the baseline: {_changes(evidence, pick, evidence.baseline)}."
    if evidence.broken(pick, "later"):
        yield f"It is not confirmed: on the later half, {_breaches(evidence, pick, 'later')}."
    elif not confirmed:
        yield "It is not confirmed: on the later half, it is no better than the baseline."
    elif pick != evidence.baseline:
        yield "It is confirmed: it keeps the limits on the later half, which had no part in the choice."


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
        yield f"On the later half, against {which}: {_changes(evidence, str(pick), timeout)}."


def _breaches(evidence: Evidence, name: str, half: str) -> str:
    return " and ".join(
        f"{_words(metric)} is {format_metric(metric, value)} (limit: {format_metric(metric, bound)})"
        for metric, (value, bound) in evidence.broken(name, half).items()
    )


def _changes(evidence: Evidence, name: str, other: str) -> str:
    """Such as "energy -12.3% (95% interval -13.0% to -11.6%), mean wait from 5 min to 6 min"."""
    goal, runs = evidence.rules.goal, evidence.halves["later"].loc[[name, other]]
    after, before = (evidence.means["later"].loc[variant] for variant in (name, other))
    parts = {
        metric: f"from {format_metric(metric, before[metric])} to {format_metric(metric, after[metric])}"
        for metric in (goal, *evidence.rules.limits)
    }
    if before[goal]:
        parts[goal] = f"{after[goal] / before[goal] - 1:+.1%}"
        if not table.unvarying(runs).all():
            low, high = (
                ends.at[name, goal] / before[goal] for ends in table.intervals(table.differences(runs, other))
            )
            parts[goal] += f" ({table.CONFIDENCE:.0%} interval {low:+.1%} to {high:+.1%})"
    return ", ".join(f"{_words(metric)} {text}" for metric, text in parts.items())


def _words(metric: str) -> str:
    return _WORDS.get(metric, metric.removesuffix("_s").replace("_", " "))
