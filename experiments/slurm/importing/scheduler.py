"""A site's [scheduler]: its backfill settings and its priorities."""

import math

from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.importing import billing
from batchcast.experiments.slurm.importing._usage import RESET_PERIODS
from batchcast.experiments.slurm.importing.source import NEEDS_DATABASE, Gap, Source, Table, stated
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.versions import is_before
from batchcast.workloads.units import MINUTE

_ROWS_BEHIND_WEIGHTS = {
    "qos_weight": "qos",
    "assoc_weight": "associations",
    "fair_share_weight": "associations",
}
_ARRAY_TASKS_PLANNED = "20"  # the default of bf_max_job_array_resv


def scheduler_table(source: Source) -> Table:
    options = parameters(source.conf)
    numbers = {key: int(options.text(key)) for key in _keys.PARAMETERS if key in options}
    table: Table = {"policy": "slurm"}
    if source.conf.settings.word("SchedulerType") == "builtin" or numbers.get("bf_interval") == -1:
        table["backfill"] = False
        options.ignore("bf_.*")
    else:
        _add_array_gap(source, options)
    if numbers.get("sched_interval") == -1:
        source.gaps.append(Gap("SchedulerParameters", "sched_interval=-1", reason="the main pass still runs"))
    if numbers.get("sched_interval") == 0:
        numbers["sched_interval"] = 1  # Slurm looks once a second whether a pass is due
    if numbers.get("bf_max_job_assoc", 0) > 0:
        numbers.pop("bf_max_job_user", None)  # Slurm won't have both
    for key, number in numbers.items():
        parameter = _keys.PARAMETERS[key]
        if parameter.least <= number <= parameter.most:
            table[key] = exact_duration(number * parameter.seconds) if parameter.seconds else number
    return table | _priority(source)


def requeue_delay(conf: SlurmConf) -> int:
    """A requeued job waits until its old credential has expired, unless the site says otherwise."""
    delay = conf.settings.parameters("AuthInfo", ["cred_expire="]).peek("cred_expire") or "120"
    if not is_before(conf, (25, 11)):
        delay = parameters(conf).peek("requeue_delay") or delay
    return max(int(delay), 0) + 1


def _is_multifactor(conf: SlurmConf) -> bool:
    """That is the default since Slurm 23.11. With an unknown release, weights show what is meant."""
    weighted = any(conf.settings.number(weight.name) for weight in _keys.WEIGHTS.values())
    by_default = (weighted or "PriorityWeightTRES" in conf.settings) and not is_before(conf, (23, 11))
    return conf.settings.word("PriorityType", "multifactor" if by_default else "basic") == "multifactor"


def parameters(conf: SlurmConf) -> Settings:
    """SchedulerParameters, as Slurm finds them in the text."""
    names = [*_keys.PARAMETERS, "bf_max_job_array_resv", "requeue_delay"]
    return conf.settings.parameters("SchedulerParameters", [f"{name}=" for name in names])


def _add_array_gap(source: Source, options: Settings) -> None:
    """Slurm has this limit even where it isn't set, but it matters only to arrays that are larger."""
    most = int(options.text("bf_max_job_array_resv", _ARRAY_TASKS_PLANNED))
    tasks = source.workload.jobs["array_job"].value_counts()
    if "bf_max_job_array_resv" in options or (tasks > most).any():
        reason = "backfill plans a start for all the waiting tasks of an array, not only so many"
        source.gaps.append(Gap("SchedulerParameters", f"bf_max_job_array_resv={most}", reason=reason))


def _priority(source: Source) -> Table:
    settings = source.conf.settings
    if not _is_multifactor(source.conf):
        settings.ignore(r"Priority.*|FairShare.*")
        return {"order": "submission"}
    table: Table = {"order": "multifactor"}
    table |= {key: settings.number(weight.name) for key, weight in _keys.WEIGHTS.items()}
    for key, time in _keys.PRIORITY_TIMES.items():
        seconds = settings.whole_minutes(time.name, time.default * time.seconds)
        if math.isinf(seconds):
            raise settings.error(time.name, "a time that ends")
        if key != "half_life":  # for which 0 means no decay
            seconds = max(seconds, MINUTE)
        table[key] = exact_duration(seconds)

    flags = _priority_flags(source)
    chosen = [flag for flag in _keys.PRIORITY_FLAGS if flags.has(flag)]
    if flags.has(_keys.NO_NORMAL_ALL):
        chosen = list(dict.fromkeys([*chosen, *_keys.NO_NORMAL_FLAGS]))
    if "max_tres_gres" in chosen:
        chosen.remove("max_tres")  # found only as a part of that name
    for key, rows in _ROWS_BEHIND_WEIGHTS.items():
        if table[key] and not (source.snapshot and source.snapshot.has(rows)):
            source.add_gap(settings, _keys.WEIGHTS[key].name, NEEDS_DATABASE)

    if settings.flag("PriorityFavorSmall"):
        table["favor_small"] = True
    if algorithms := [name for name, flag in _keys.FAIR_SHARE_FLAGS.items() if flags.has(flag)]:
        table["fair_share"] = algorithms[0]
    if (dampening := settings.number(_keys.DAMPENING.name)) > _keys.DAMPENING.default:
        table["dampening"] = dampening
    if (reset := settings.word("PriorityUsageResetPeriod")) in RESET_PERIODS:
        table["usage_reset"] = reset
    tres_weights = billing._tres_weights(source.conf)
    billed = billing._billing_weights(source, "max_tres" in chosen, bool(table["fair_share_weight"]))
    return table | stated({"priority_flags": chosen, "tres_weights": tres_weights, "billing_weights": billed})


def _priority_flags(source: Source) -> Settings:
    conf = source.conf
    flags = conf.settings.parameters("PriorityFlags", _keys.MODELLED_FLAGS)
    flags.ignore("FAIR_TREE|CALCULATE_RUNNING")
    if _keys.NO_NORMAL_ALL in flags and conf.text is None and is_before(conf, (25, 11)):
        source.notes.append(
            "Check priority_flags against slurm.conf: this Slurm shows NO_NORMAL_ALL for any such flag."
        )
    return flags
