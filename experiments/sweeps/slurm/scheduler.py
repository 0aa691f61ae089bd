"""The scheduler: backfill settings and priorities."""

import math

from batchcast.experiments.scenarios.slurm import keys
from batchcast.experiments.sweeps.slurm.draft import Draft, Tables
from batchcast.sim.site import Limits
from batchcast.workloads.units import MINUTE

_LIKE_SLURM = ("slurm", "easy", "fcfs", "conservative")
_SMALLEST_FIRST = dict.fromkeys(keys.WEIGHTS, 0) | {"size_weight": 100_000, "favor_small": True}
_OTHER_PRIORITY_KEYS = (
    "favor_small",
    "fair_share",
    "priority_flags",
    "tres_weights",
    "dampening",
    "usage_reset",
)
_PRIORITY_KEYS = (*keys.WEIGHTS, *keys.PRIORITY_TIMES, *_OTHER_PRIORITY_KEYS)
_BACKFILL_KEYS = ("policy", "backfill", "depth", *keys.PARAMETERS)
_BY_HAND = {
    "partition_priority": "Set PriorityWeightPartition and each PriorityJobFactor to match these points.",
    "billing_weights": "Set each partition's TRESBillingWeights to match billing_weights.",
}


def add_changes(draft: Draft) -> None:
    table = draft.after["scheduler"]
    changed = {key: value for key, value in draft.changed("scheduler").items() if value is not None}
    if "enforce_limits" in changed:
        draft.set("OverTimeLimit", 0 if table["enforce_limits"] else "UNLIMITED")
    changed = {key: changed[key] for key in changed.keys() - {"enforce_limits", *Limits.model_fields}}
    if not changed:
        return
    if table["policy"].lower() not in _LIKE_SLURM:
        draft.caution(f"Slurm has no setting for the scheduler {table['policy']}.")
        return
    _backfill(draft, table, changed)
    _priority(draft, table, changed)
    for key in sorted(changed.keys() - {"order", *_BACKFILL_KEYS, *_PRIORITY_KEYS}):
        is_new_default = key not in draft.before["scheduler"] and not changed[key]
        if not is_new_default:
            draft.caution(_BY_HAND.get(key, f"Slurm has no setting for scheduler.{key}."))


def _backfill(draft: Draft, table: Tables, changed: Tables) -> None:
    rule = table["backfill"]
    backfills = rule not in (False, "none")
    options: dict[str, str | None] = {}
    if "backfill" in changed and backfills != (
        draft.before["scheduler"].get("backfill") not in (False, "none")
    ):
        draft.set("SchedulerType", "sched/backfill" if backfills else "sched/builtin")
        if backfills and "bf_interval=-1" in draft.in_force("SchedulerParameters").lower():
            options["bf_interval"] = None
    if rule in ("easy", "shortest") and "backfill" in changed:
        draft.caution(
            "Slurm's backfill plans a start for every job that it tests, so it only comes near EASY."
        )
    if rule == "conservative" and changed.keys() & {"backfill", "depth"}:
        options["bf_max_job_test"] = str(min(table["depth"], keys.PARAMETERS["bf_max_job_test"].most))
    for key, parameter in keys.PARAMETERS.items():
        if key not in changed:
            continue
        number = math.ceil(changed[key] / (parameter.seconds or 1))
        if not parameter.least <= number <= parameter.most:
            draft.caution(f"Slurm takes {key} only from {parameter.least} to {parameter.most}, not {number}.")
        elif key in draft.before["scheduler"] or number != parameter.default:
            options[key] = str(number)
    draft.set_options("SchedulerParameters", options)


def _priority(draft: Draft, table: Tables, changed: Tables) -> None:
    order = table["order"]
    if order == "shortest":
        if "order" in changed:
            draft.caution("Slurm can't order its queue by time limit.")
        return
    if "order" in changed:
        draft.set("PriorityType", "priority/basic" if order == "submission" else "priority/multifactor")
    if order == "submission":
        return
    values: Tables = table | (_SMALLEST_FIRST if order == "smallest" else {})
    wanted = {key for key in _PRIORITY_KEYS if key in values and (key in changed or "order" in changed)}

    for key, name in keys.WEIGHTS.items():
        if key in wanted and (values[key] or key in changed or draft.in_force(name) or not draft.conf):
            draft.set(name, round(abs(values[key])))
    for key, (name, default) in keys.PRIORITY_TIMES.items():
        if key in changed or (key in wanted and (values[key] != default or draft.in_force(name))):
            draft.set(name, math.ceil(values[key] / MINUTE))
    if values["half_life"] == 0 and "half_life" in wanted and values.get("usage_reset", "none") == "none":
        draft.set("PriorityUsageResetPeriod", "NONE")  # without decay, Slurm insists that this is stated
    favours_small = _favours_small(values)
    if favours_small != _favours_small(draft.before["scheduler"]) or ("order" in changed and favours_small):
        draft.set("PriorityFavorSmall", "YES" if favours_small else "NO")
    if "dampening" in changed:
        draft.set("FairShareDampeningFactor", round(changed["dampening"]))
    if "usage_reset" in changed:
        draft.set("PriorityUsageResetPeriod", changed["usage_reset"].upper())
    if "tres_weights" in changed:
        weights = {name: round(values["tres_weights"].get(key, 0)) for key, name in keys.RESOURCES.items()}
        draft.set_options("PriorityWeightTRES", {name: str(w) if w else None for name, w in weights.items()})
    _flags(draft, values, wanted)


def _favours_small(table: Tables) -> bool:
    return table.get("order") == "smallest" or table.get("favor_small") or table.get("size_weight", 0) < 0


def _flags(draft: Draft, values: Tables, wanted: set[str]) -> None:
    if not wanted & {"fair_share", "priority_flags"}:
        return
    old = _flag_names(draft.before["scheduler"]) if not draft.differs("scheduler", "order") else set()
    new = _flag_names(values)
    options: dict[str, str | None] = dict.fromkeys(sorted(old - new))
    if any(name.startswith("NO_NORMAL") for name in options):
        options["NO_NORMAL_ALL"] = None
        old = set()  # those that it stood for are spelled out
    draft.set_options("PriorityFlags", options | dict.fromkeys(sorted(new - old), ""))


def _flag_names(table: Tables) -> set[str]:
    algorithm = keys.FAIR_SHARE_FLAGS.get(table.get("fair_share", ""))
    return {flag.upper() for flag in (*table.get("priority_flags", ()), algorithm) if flag}
