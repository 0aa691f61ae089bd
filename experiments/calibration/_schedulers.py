"""The scheduler's settings that a schedule hints at but doesn't show, so that replays must try them."""

import math

from batchcast.experiments.calibration._priorities import WEIGHTS, rounded
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration.rules import Rule, merged, states
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import DAY, format_duration

_BUILT_IN = ("easy", "fcfs", "conservative", "slurm")
_MOST_JOBS_TO_PLAN_DEEPLY = 60_000


def _rule(evidence: str, **keys: object) -> Rule:
    return Rule(evidence, {"scheduler": keys})


def delays(schedule: Schedule, given: Tables) -> list[Rule]:
    """The scheduler's delay, if it is a noticeable part of the waiting."""
    least = math.floor(schedule.wait[schedule.ran].min(initial=schedule.delay))
    if least < max(1, schedule.wait.mean() / 1_000) or states(given, "scheduler", "delay"):
        return []
    return [_rule(f"No job started within {format_duration(least)}.", delay=exact_duration(least))]


def backfill_rules(schedule: Schedule, given: Tables) -> list[Rule]:
    """The alternatives to EASY backfilling, unless the scenario has chosen one."""
    if given.get("scheduler", {}).get("policy", "easy") != "easy" or states(given, "scheduler", "backfill"):
        return []
    rules = [
        _rule("Replays fit best if no job passes one that waits for room.", backfill="none"),
        _rule("Replays fit best if the shortest jobs are backfilled first.", backfill="shortest"),
    ]
    if not states(given, "scheduler", "depth"):
        rules += [
            _rule(
                f"Replays fit best with a plan for the first {depth} jobs.",
                backfill="conservative",
                depth=depth,
            )
            for depth in ((10, 100) if len(schedule.jobs) <= _MOST_JOBS_TO_PLAN_DEEPLY else (20,))
        ]
    if not states(given, "scheduler", "policy"):
        rules += _slurm_rules(schedule, given)
    return rules


def _slurm_rules(schedule: Schedule, given: Tables) -> list[Rule]:
    """Slurm backfills only now and then. In a long log that hardly shows, and is very slow to replay."""
    if any(key.startswith("bf_") for key in given.get("scheduler", {})):
        return []
    window = exact_duration(max(schedule.time_limit.max(), DAY))
    intervals = [10, 15, 30, 60] if schedule.is_brief else []
    rules = [
        _rule(
            f"Replays fit best with Slurm's scheduler, backfilling every {interval} s.",
            policy="slurm",
            bf_interval=exact_duration(interval),
            bf_resolution=exact_duration(60 if interval >= 30 else 10),
            bf_window=window,
        )
        for interval in intervals
    ]
    if len(schedule.groups(("partition",))[1]) > 2:
        evidence = "Replays fit best if a job that waits for room holds up only its own partition."
        rules.append(_rule(evidence, policy="slurm", backfill=False))
    return rules


def may_set_order(given: Tables) -> bool:
    scheduler = given.get("scheduler", {})
    return scheduler.get("policy", "easy") in _BUILT_IN and "order" not in scheduler


def plain_orders() -> list[Rule]:
    """The common queue orders other than that of arrival."""
    multifactor = {"order": "multifactor", "age_weight": 1_000}
    return [
        _rule("Replays fit best with the shortest time limit first.", order="shortest"),
        _rule("Replays fit best with the smallest job first.", order="smallest"),
        _rule(
            "Replays fit best with the largest jobs first.",
            **multifactor,
            size_weight=100_000,
            fair_share_weight=0,
        ),
        _rule(
            "Replays fit best with fair share.", **multifactor, size_weight=1_000, fair_share_weight=10_000
        ),
    ]


def reweighted(rule: Rule, factor: float) -> list[Rule]:
    """A multifactor rule with each of its weights in turn multiplied or divided by a factor."""
    keys = rule.settings["scheduler"]
    if keys.get("order") != "multifactor":
        return []
    step = max(abs(keys.get(key, 0)) for key in WEIGHTS) / factor
    changes = []
    for key in WEIGHTS:
        weight = keys.get(key, 0)
        if weight:
            changes += [{key: rounded(weight * factor)}, {key: rounded(weight / factor)}]
        # Backfilling favours small and short jobs by itself, so the choices can't tell the sign of these.
        if key in ("size_weight", "time_limit_weight"):
            signs = [{key: rounded(step)}, {key: -rounded(step)}]
            changes += [{key: -weight}, {key: 0}] if weight else signs
        elif key == "age_weight" and not weight:
            changes.append({key: rounded(step)})
    suffix = " Replays then tuned the weights."
    evidence = rule.evidence.removesuffix(suffix) + suffix
    return [Rule(evidence, merged(rule.settings, [_rule("", **change)])) for change in changes]
