"""The scheduler: backfill settings and priorities."""

from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.experiments.slurm.importing.billing import only_gpu_type
from batchcast.experiments.slurm.importing.scheduler import parameters
from batchcast.sim.site import Limits

_LIKE_SLURM = ("slurm", "easy", "fcfs", "conservative")
_ONLY_WEIGHT = 100_000  # large enough to tell sizes apart in whole points
_PRIORITY_NUMBERS = _keys.WEIGHTS | _keys.PRIORITY_TIMES | {"dampening": _keys.DAMPENING}
_PRIORITY_KEYS = (
    *_PRIORITY_NUMBERS,
    "favor_small",
    "fair_share",
    "priority_flags",
    "tres_weights",
    "usage_reset",
)
_BACKFILL_KEYS = ("policy", "backfill", "depth", *_keys.PARAMETERS)
_BY_HAND = {
    "partition_priority": "Set PriorityWeightPartition and each PriorityJobFactor to match these points.",
    "billing_weights": "Set each partition's TRESBillingWeights to match billing_weights.",
    "requeue_delay": "For requeue_delay, set cred_expire in AuthInfo, or from Slurm 25.11 requeue_delay in "
    "SchedulerParameters.",
}


def add_changes(draft: Draft) -> None:
    table = draft.after["scheduler"]
    changed = {key: value for key, value in draft.changed("scheduler").items() if value is not None}
    if "enforce_limits" in changed:
        _over_time_limit(draft, 0 if table["enforce_limits"] else "UNLIMITED")
    changed = {key: changed[key] for key in changed.keys() - {"enforce_limits", *Limits.model_fields}}
    if not changed:
        return
    if table["policy"].lower() not in _LIKE_SLURM:
        draft.caution(f"Slurm has no setting for the scheduler {table['policy']}.")
        return
    if changed.get("order") == "multifactor":  # these had no effect until now
        changed |= {key: table[key] for key in ("time_limit_weight", "partition_priority") if table.get(key)}
    _backfill(draft, table, changed)
    _priority(draft, table, changed)
    for key in sorted(changed.keys() - {"order", *_BACKFILL_KEYS, *_PRIORITY_KEYS}):
        is_new_default = key not in draft.before["scheduler"] and not changed[key]
        if not is_new_default:
            draft.caution(_BY_HAND.get(key, f"Slurm has no setting for scheduler.{key}."))


def _over_time_limit(draft: Draft, value: object) -> None:
    draft.set("OverTimeLimit", value)
    for name in draft.partitions:
        if draft.in_force("OverTimeLimit", name):  # a partition's own overrides the site's
            draft.set("OverTimeLimit", value, name)


def _backfill(draft: Draft, table: Tables, changed: Tables) -> None:
    rule = table["backfill"]
    backfills = _backfills(table)
    options: dict[str, str | None] = {}
    if "backfill" in changed and backfills != _backfills(draft.before["scheduler"]):
        draft.set("SchedulerType", "sched/backfill" if backfills else "sched/builtin")
        if backfills and _is_paused(draft):
            options["bf_interval"] = None
    if rule in ("easy", "shortest") and "backfill" in changed:
        draft.caution(
            "Slurm's backfill plans a start for every job that it tests, so it only comes near EASY."
        )
    if rule == "conservative" and changed.keys() & {"backfill", "depth"}:
        options["bf_max_job_test"] = str(min(table["depth"], _keys.PARAMETERS["bf_max_job_test"].most))
        draft.caution("Slurm plans only as far as bf_window, so it only comes near conservative backfilling.")
    for key, parameter in _keys.PARAMETERS.items():
        if key not in changed:
            continue
        if key == "bf_interval" and not backfills and _is_paused(draft):
            continue  # any other interval would turn backfilling on
        number = draft.whole(f"scheduler.{key}", changed[key] / (parameter.seconds or 1))
        if not parameter.least <= number <= parameter.most:
            draft.caution(f"Slurm takes {key} only from {parameter.least} to {parameter.most}, not {number}.")
        elif key in draft.before["scheduler"] or number != parameter.default:
            options[key] = str(number)
    _heed_limit_per_association(draft, table, options)
    draft.set_options("SchedulerParameters", options)


def _heed_limit_per_association(draft: Draft, table: Tables, options: dict[str, str | None]) -> None:
    """While bf_max_job_assoc is set, Slurm passes over bf_max_job_user. The simulation heeds both."""
    per_user, per_association = "bf_max_job_user", "bf_max_job_assoc"
    if table.get(per_user) and table.get(per_association) and options.keys() & {per_user, per_association}:
        options.pop(per_user, None)
        options.pop(per_association, None)
        draft.caution(f"Slurm can't have both {per_user} and {per_association}. Simulate one of them at 0.")
    elif options.get(per_association) == "0" and not table.get(per_user):
        options.setdefault(per_user, None)  # the site may have one that would come into force


def _backfills(table: Tables) -> bool:
    return table.get("backfill") not in (False, "none")


def _is_paused(draft: Draft) -> bool:
    return draft.conf is not None and parameters(draft.conf).peek("bf_interval") == "-1"


def _priority(draft: Draft, table: Tables, changed: Tables) -> None:
    order = table["order"]
    if order == "shortest":
        if "order" in changed:
            draft.caution("Slurm can't order its queue by time limit.")
        return
    if order == "submission":
        if "order" in changed:
            draft.set("PriorityType", "priority/basic")
        return
    values = _smallest_first(table) if order == "smallest" else table
    # Under another order, slurm.conf may hold settings that have no effect yet, and that scontrol hides.
    wanted = set(values if "order" in changed else changed)
    if negative := sorted(wanted & _negative_weights(values)):
        draft.caution(f"No priority is changed, since Slurm takes no weight below 0: {', '.join(negative)}.")
        return
    if "order" in changed:
        draft.set("PriorityType", "priority/multifactor")
    if wanted & {"size_weight", "favor_small"}:
        favours_small = _favours_small(values)
        if "order" in changed or favours_small != _favours_small(draft.before["scheduler"]):
            _set(draft, "PriorityFavorSmall", "YES" if favours_small else "NO", "NO", "order" not in changed)
    for key, setting in _PRIORITY_NUMBERS.items():
        if key in wanted:
            number = draft.whole(f"scheduler.{key}", abs(values[key]) / (setting.seconds or 1))
            may_be_set = key in _keys.WEIGHTS and not draft.conf
            _set(draft, setting.name, number, setting.default, key in changed or may_be_set)
    reset = values["usage_reset"].upper()
    if "usage_reset" in wanted:
        _set(draft, "PriorityUsageResetPeriod", reset, "NONE", "usage_reset" in changed)
    if "half_life" in wanted and values["half_life"] == 0 and reset == "NONE":
        draft.set("PriorityUsageResetPeriod", reset)  # without decay, Slurm insists that this is stated
    if "tres_weights" in wanted and (draft.conf or "tres_weights" in changed):
        _tres_weights(draft, values["tres_weights"])
    if wanted & {"fair_share", "priority_flags"}:
        _flags(draft, values)
    _check_fair_share(draft, values)


def _smallest_first(table: Tables) -> Tables:
    """The multifactor keys under which only a job's size counts."""
    values = table | dict.fromkeys(_keys.WEIGHTS, 0)
    flags = [flag for flag in table["priority_flags"] if flag != "small_relative_to_time"]
    return values | {
        "size_weight": _ONLY_WEIGHT,
        "favor_small": True,
        "tres_weights": {},
        "priority_flags": flags,
    }


def _negative_weights(values: Tables) -> set[str]:
    """That of size is not among them, since PriorityFavorSmall turns it round."""
    negative = {key for key in _keys.WEIGHTS if values[key] < 0} - {"size_weight"}
    if any(weight < 0 for weight in values["tres_weights"].values()):
        negative.add("tres_weights")
    return negative


def _tres_weights(draft: Draft, weights: Tables) -> None:
    gpus = _keys.RESOURCES["gpus"]
    options: dict[str, str | None] = {}
    for key, resource in _keys.RESOURCES.items():
        options[resource] = f"{weights[key]:.10g}" if weights.get(key) else None
    if draft.conf and (gpu_type := only_gpu_type(draft.conf)):
        options[gpu_type] = None  # the scenario's weight on GPUs includes it
    has_gpu_weight = f"{gpus}=" in draft.in_force("PriorityWeightTRES").lower()
    if options[gpus] and not (has_gpu_weight or draft.lists("AccountingStorageTRES", gpus)):
        draft.caution(f"First add {gpus} to AccountingStorageTRES, or slurmctld stops at a weight on GPUs.")
        if draft.conf:
            draft.caution("Until then, PriorityWeightTRES is left as it is.")
            return
    draft.set_options("PriorityWeightTRES", options)


def _set(draft: Draft, name: str, value: object, default: object, is_changed: bool) -> None:
    """A setting needs no line to keep its default."""
    if value != default or draft.in_force(name) or draft.written(name) or (is_changed and not draft.files):
        draft.set(name, value)


def _favours_small(table: Tables) -> bool:
    if table.get("order") == "smallest":
        return True
    is_turned_round = table.get("size_weight", 0) < 0
    return bool(table.get("favor_small")) != is_turned_round


def _flags(draft: Draft, values: Tables) -> None:
    old = _flag_names(draft.before["scheduler"])
    listed = set(f"{draft.in_force('PriorityFlags')},{draft.written('PriorityFlags')}".upper().split(","))
    if draft.differs("scheduler", "order"):
        old = listed.intersection(_keys.MODELLED_FLAGS)
    elif draft.differs("scheduler", "fair_share"):
        # scontrol shows NO_FAIR_TREE beside DEPTH_OBLIVIOUS, and by itself that means the classic formula.
        old |= listed.intersection(_keys.FAIR_SHARE_FLAGS.values())
    new = _flag_names(values)
    options: dict[str, str | None] = dict.fromkeys(sorted(old - new))
    if any(name.startswith("NO_NORMAL") for name in options):
        options[_keys.NO_NORMAL_ALL] = None
        old = set()  # those that it stood for are spelled out
    draft.set_options("PriorityFlags", options | dict.fromkeys(sorted(new - old), ""))


def _flag_names(table: Tables) -> set[str]:
    algorithm = _keys.FAIR_SHARE_FLAGS.get(table.get("fair_share", ""))
    return {flag.upper() for flag in (*table.get("priority_flags", ()), algorithm) if flag}


def _check_fair_share(draft: Draft, values: Tables) -> None:
    """Say what else comes into play when fair share first gets a weight."""
    before = draft.before["scheduler"]
    had_weight = before.get("order") == "multifactor" and before.get("fair_share_weight")
    if had_weight or not values["fair_share_weight"]:
        return
    if not draft.database.is_known:
        draft.caution("Fair share needs slurmdbd, and an association for each user.")
    lines = draft.partitions.values()
    if any("TRESBillingWeights" in line for line in lines) and not values.get("billing_weights"):
        draft.caution("Slurm will count usage by your TRESBillingWeights. The simulation counted cores.")
