"""Which scenario key stands for which of Slurm's settings. `init` reads these one way, advice the other."""

from dataclasses import dataclass

from batchcast.workloads.units import DAY, HOUR, MINUTE, WEEK


@dataclass(frozen=True)
class Parameter:
    """A number in SchedulerParameters. Slurm takes the default in place of one that is out of range."""

    default: int
    least: int = 0
    most: int = 1_000_000
    seconds: int = 0  # in one of Slurm's units, if it is a duration


# The scheduler "slurm" has the same names.
PARAMETERS = {
    "bf_interval": Parameter(30, 1, 3 * HOUR, seconds=1),
    "bf_window": Parameter(1_440, 1, 43_200, seconds=MINUTE),
    "bf_resolution": Parameter(60, 1, HOUR, seconds=1),
    "bf_max_job_test": Parameter(500, 1),
    "bf_max_job_start": Parameter(0, most=10_000),
    "bf_max_job_user": Parameter(0),
    "bf_max_job_part": Parameter(0),
    "bf_max_job_assoc": Parameter(0),
    "bf_max_job_user_part": Parameter(0),
    "bf_min_age_reserve": Parameter(0, most=30 * DAY, seconds=1),
    "bf_min_prio_reserve": Parameter(0, most=2**32),
    "sched_interval": Parameter(60, 1, 2**31, seconds=1),
    "default_queue_depth": Parameter(100, most=2**31),
    "partition_job_depth": Parameter(0, most=2**31),
    "batch_sched_delay": Parameter(3, most=2**31, seconds=1),
}

WEIGHTS = {
    "age_weight": "PriorityWeightAge",
    "size_weight": "PriorityWeightJobSize",
    "fair_share_weight": "PriorityWeightFairshare",
    "partition_weight": "PriorityWeightPartition",
    "qos_weight": "PriorityWeightQOS",
    "assoc_weight": "PriorityWeightAssoc",
}
# Slurm keeps these in minutes. Each comes with its default.
PRIORITY_TIMES = {
    "max_age": ("PriorityMaxAge", WEEK),
    "half_life": ("PriorityDecayHalfLife", WEEK),
    "calc_period": ("PriorityCalcPeriod", 5 * MINUTE),
}
NO_NORMAL_FLAGS = ("no_normal_part", "no_normal_qos", "no_normal_assoc", "no_normal_tres")
PRIORITY_FLAGS = ("small_relative_to_time", "accrue_always", "max_tres", "max_tres_gres", *NO_NORMAL_FLAGS)
FAIR_SHARE_FLAGS = {"depth-oblivious": "DEPTH_OBLIVIOUS", "classic": "NO_FAIR_TREE"}

# Slurm's trackable resources (TRES), by our names for them.
RESOURCES = {"cores": "cpu", "nodes": "node", "gpus": "gres/gpu", "memory": "mem"}


@dataclass(frozen=True)
class Limit:
    """A field of sacctmgr, or one resource in it."""

    field: str
    resource: str = ""


def _by_resource(field: str, ending: str) -> dict[str, Limit]:
    return {f"max_{ours}{ending}": Limit(field, theirs) for ours, theirs in RESOURCES.items()}


LIMITS_IN_TOTAL = {
    "max_jobs": Limit("GrpJobs"),
    **_by_resource("GrpTRES", ""),
    "max_core_hours": Limit("GrpTRESRunMins", "cpu"),
}
_LIMITS_PER_JOB = {**_by_resource("MaxTRESPerJob", "_per_job"), "max_time": Limit("MaxWall")}
QOS_LIMITS = {
    **LIMITS_IN_TOTAL,
    **_LIMITS_PER_JOB,
    "max_jobs_per_user": Limit("MaxJobsPerUser"),
    **_by_resource("MaxTRESPerUser", "_per_user"),
    "max_core_hours_per_user": Limit("MaxTRESRunMinsPerUser", "cpu"),
    "max_jobs_per_account": Limit("MaxJobsPerAccount"),
    **_by_resource("MaxTRESPerAccount", "_per_account"),
    "max_core_hours_per_account": Limit("MaxTRESRunMinsPerAccount", "cpu"),
}
QOS_FLAGS = {
    "over_part_qos": "OverPartQOS",
    "partition_time_limit": "PartitionTimeLimit",
    "partition_max_nodes": "PartitionMaxNodes",
}
# An association's MaxJobs is the limit that a QOS's MaxJobsPerUser overrides, so they share a key.
ASSOCIATION_LIMITS = {**LIMITS_IN_TOTAL, **_LIMITS_PER_JOB, "max_jobs_per_user": Limit("MaxJobs")}
