"""Which scenario key stands for which Slurm setting. `importing` and `changes` both go by these."""

from dataclasses import dataclass

from batchcast.workloads.slurm.settings import Settings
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


@dataclass(frozen=True)
class Number:
    """A whole number with a key of its own in slurm.conf."""

    name: str
    default: int = 0
    seconds: int = 0  # in one of Slurm's units, if it is a duration


WEIGHTS = {
    "age_weight": Number("PriorityWeightAge"),
    "size_weight": Number("PriorityWeightJobSize"),
    "fair_share_weight": Number("PriorityWeightFairshare"),
    "partition_weight": Number("PriorityWeightPartition"),
    "qos_weight": Number("PriorityWeightQOS"),
    "assoc_weight": Number("PriorityWeightAssoc"),
}
PRIORITY_TIMES = {
    "max_age": Number("PriorityMaxAge", WEEK // MINUTE, MINUTE),
    "half_life": Number("PriorityDecayHalfLife", WEEK // MINUTE, MINUTE),
    "calc_period": Number("PriorityCalcPeriod", 5, MINUTE),
}
DAMPENING = Number("FairShareDampeningFactor", 1)
NO_NORMAL_FLAGS = ("no_normal_part", "no_normal_qos", "no_normal_assoc", "no_normal_tres")
PRIORITY_FLAGS = ("small_relative_to_time", "accrue_always", "max_tres", "max_tres_gres", *NO_NORMAL_FLAGS)
FAIR_SHARE_FLAGS = {"depth-oblivious": "DEPTH_OBLIVIOUS", "classic": "NO_FAIR_TREE"}
NO_NORMAL_ALL = "NO_NORMAL_ALL"  # stands for all of NO_NORMAL_FLAGS
MODELLED_FLAGS = (*map(str.upper, PRIORITY_FLAGS), NO_NORMAL_ALL, *FAIR_SHARE_FLAGS.values())

POWER_RATES = {"suspend_rate": "SuspendRate", "resume_rate": "ResumeRate"}

# Slurm's trackable resources (TRES), by our names for them.
RESOURCES = {"cores": "cpu", "nodes": "node", "gpus": "gres/gpu", "memory": "mem"}


@dataclass(frozen=True)
class LimitField:
    """Where sacctmgr keeps a limit: a field, or one resource in a field."""

    field: str
    resource: str = ""
    scale: float = 1  # Slurm's units in one of ours: it counts minutes, and MiB as we do

    def shown(self, row: Settings) -> str:
        """Its text in a row of sacctmgr. That is empty if it is not set."""
        if self.resource:
            return row.options(self.field).peek(self.resource)
        return row.peek(self.field)

    def read(self, row: Settings) -> float:
        """Its amount in a row of sacctmgr, in Slurm's unit. That is infinite if it is not set."""
        if self.field == "MaxWall":
            return row.whole_minutes(self.field) / MINUTE
        if self.resource == "mem":
            return row.options(self.field).mebibytes("mem")
        if self.resource:
            return row.options(self.field).limit(self.resource)
        return row.limit(self.field)

    def in_our_unit(self, amount: float) -> float:
        return amount if self.scale == 1 else amount / self.scale  # a count stays a whole number


def _by_resource(field: str, ending: str) -> dict[str, LimitField]:
    return {f"max_{ours}{ending}": LimitField(field, theirs) for ours, theirs in RESOURCES.items()}


LIMITS_IN_TOTAL = {
    "max_jobs": LimitField("GrpJobs"),
    **_by_resource("GrpTRES", ""),
    "max_core_hours": LimitField("GrpTRESRunMins", "cpu", HOUR // MINUTE),
}
_LIMITS_PER_JOB = {
    **_by_resource("MaxTRESPerJob", "_per_job"),
    "max_time": LimitField("MaxWall", scale=1 / MINUTE),
}
QOS_LIMITS = {
    **LIMITS_IN_TOTAL,
    **_LIMITS_PER_JOB,
    "max_jobs_per_user": LimitField("MaxJobsPerUser"),
    **_by_resource("MaxTRESPerUser", "_per_user"),
    "max_core_hours_per_user": LimitField("MaxTRESRunMinsPerUser", "cpu", HOUR // MINUTE),
    "max_jobs_per_account": LimitField("MaxJobsPerAccount"),
    **_by_resource("MaxTRESPerAccount", "_per_account"),
    "max_core_hours_per_account": LimitField("MaxTRESRunMinsPerAccount", "cpu", HOUR // MINUTE),
}
QOS_FLAGS = {
    "over_part_qos": "OverPartQOS",
    "partition_time_limit": "PartitionTimeLimit",
    "partition_max_nodes": "PartitionMaxNodes",
}
# An association's MaxJobs is the limit that a QOS's MaxJobsPerUser overrides, so they share a key.
ASSOCIATION_LIMITS = {**LIMITS_IN_TOTAL, **_LIMITS_PER_JOB, "max_jobs_per_user": LimitField("MaxJobs")}
