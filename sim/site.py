"""A site's QOS, accounts, partitions and users, with the limits that each puts on jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.units import DAY, AnyCase, Mebibytes, Names, Seconds

Count = Annotated[int, Field(ge=0, le=2**40)]
Size = Annotated[Mebibytes, Field(le=2**50)]
Amount = Annotated[float, Field(ge=0, le=2**80, allow_inf_nan=False)]
Points = Annotated[float, Field(ge=0, le=2**40, allow_inf_nan=False)]
Priority = Annotated[float, Field(ge=-(2**40), le=2**40, allow_inf_nan=False)]
Duration = Annotated[Seconds, Field(gt=0, allow_inf_nan=False)]
GraceTime = Annotated[Seconds, Field(le=365 * DAY)]

QosFlag = Annotated[Literal["over_part_qos", "partition_time_limit", "partition_max_nodes"], AnyCase]

ROOT_ACCOUNT = "root"  # above all others, whether or not a scenario lists it


class Limits(BaseModel):
    """What the jobs of a site, QOS, account, partition or user may hold, always or for a period."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    max_jobs: Count | None = Field(None, description="running jobs, in total")
    max_cores: Count | None = Field(None, description="cores of running jobs, in total")
    max_nodes: Count | None = Field(None, description="nodes of running jobs; each node counts once")
    max_gpus: Count | None = Field(None, description="GPUs of running jobs, in total")
    max_memory: Size | None = Field(None, description="memory that running jobs asked for, in total")
    max_core_hours: Amount | None = Field(
        None, description="cores times time limit of running jobs, in total"
    )
    max_jobs_per_user: Count | None = Field(None, description="running jobs of each user")
    max_cores_per_user: Count | None = Field(None, description="cores of each user")
    max_nodes_per_user: Count | None = Field(None, description="nodes of each user")
    max_gpus_per_user: Count | None = Field(None, description="GPUs of each user")
    max_memory_per_user: Size | None = Field(None, description="memory of each user")
    max_core_hours_per_user: Amount | None = Field(None, description="cores times time limit of each user")
    max_jobs_per_account: Count | None = Field(None, description="running jobs of each account")
    max_cores_per_account: Count | None = Field(None, description="cores of each account")
    max_nodes_per_account: Count | None = Field(None, description="nodes of each account")
    max_gpus_per_account: Count | None = Field(None, description="GPUs of each account")
    max_memory_per_account: Size | None = Field(None, description="memory of each account")
    max_core_hours_per_account: Amount | None = Field(
        None, description="cores times time limit of each account"
    )
    max_cores_per_job: Count | None = Field(None, description="the cores that one job may ask for")
    max_nodes_per_job: Count | None = Field(None, description="the nodes that one job may have")
    max_gpus_per_job: Count | None = Field(None, description="the GPUs that one job may ask for")
    max_memory_per_job: Size | None = Field(None, description="the memory that one job may ask for")
    max_time: Duration | None = Field(None, description="the longest time limit that a job may have")

    def stated_limits(self) -> dict[str, float]:
        """The limits that are set, by key."""
        values = {key: getattr(self, key) for key in Limits.model_fields}
        return {key: value for key, value in values.items() if value is not None}


class Qos(Limits):
    """A quality of service."""

    priority: Priority = Field(0, description="for multifactor priority")
    preempt: Names = Field((), description="the QOS whose jobs give way to this one's")
    preempt_mode: Annotated[Literal["requeue", "cancel"], AnyCase] = Field(
        "requeue", description="what becomes of this QOS's jobs when they are preempted"
    )
    grace_time: GraceTime = Field(0.0, description="how long they may run on before that")
    usage_factor: Points = Field(1, description="multiplies the usage that fair share charges")
    limit_factor: Annotated[Points, Field(gt=0)] | None = Field(
        None, description="multiplies the accounts' limits on cores, nodes, GPUs and memory for its jobs"
    )
    flags: list[QosFlag] = Field(
        [],
        description="`over_part_qos`: its limits go before those of a partition's QOS; "
        "`partition_time_limit` and `partition_max_nodes`: its jobs are free of a partition's own "
        "`max_time` and `max_nodes_per_job`",
    )


class User(Limits):
    """A user, in whichever account."""

    priority: Priority | None = Field(None, description="for multifactor priority")
    shares: Points | Literal["parent"] | None = Field(None, description="for fair share")


class Association(User):
    """A user in one account."""

    usage: Amount = Field(0, description="decayed core-seconds at the start of the log")


class Account(Association):
    """An account. Its limits in total cover the accounts under it too."""

    parent: str | None = Field(None, coerce_numbers_to_str=True, description="the account above it")
    users: dict[str, Association] = Field({}, description="what holds for a user in this account")


class Partition(Limits):
    """A partition. Its nodes are the groups that list it."""

    priority: Priority = Field(0, description="for multifactor priority")
    qos: str | None = Field(
        None, coerce_numbers_to_str=True, description="a QOS whose limits hold for all of its jobs"
    )
    tier: int = Field(1, ge=0, le=65_535, description="jobs of a higher tier are always scheduled first")
    exclusive: bool = Field(False, description="its jobs get whole nodes")
    preempt_mode: Annotated[Literal["off", "requeue", "cancel"], AnyCase] = Field(
        "off", description="what becomes of its jobs when one of a higher tier needs their nodes"
    )
    grace_time: GraceTime = Field(0.0, description="how long they may run on before that")
    default_time: Duration | None = Field(None, description="the time limit of a job that has none")
    closed: bool = Field(False, description="its jobs are rejected")


@dataclass(frozen=True)
class Site:
    """All of these by name, and the limits that hold for every job."""

    limits: Limits = field(default_factory=Limits)
    qos: dict[str, Qos] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)
    partitions: dict[str, Partition] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.accounts:
            self.lineage(name)
        for name in self.qos:
            self.preemption_depth(name)
        for name, partition in self.partitions.items():
            if partition.qos is not None and partition.qos not in self.qos:
                hint = suggest(partition.qos, self.qos)
                raise InputError(f"partitions.{name}.qos: no QOS is named {partition.qos!r}; {hint}")

    def everything(self) -> Iterator[tuple[str, Limits]]:
        """All that can have limits, each with the name of its table in a scenario."""
        yield "scheduler", self.limits
        for table in ("qos", "accounts", "partitions", "users"):
            yield from ((table, limits) for limits in getattr(self, table).values())
        for account in self.accounts.values():
            yield from (("accounts", association) for association in account.users.values())

    def preempts(self) -> bool:
        """Whether any job may be preempted."""
        by_tier = any(partition.preempt_mode != "off" for partition in self.partitions.values())
        return by_tier or any(qos.preempt for qos in self.qos.values())

    def lineage(self, account: str | None) -> list[str]:
        """An account and those above it, nearest first. The last is always the root."""
        names: list[str] = []
        while account not in (None, ROOT_ACCOUNT):
            if account in names:
                circle = " -> ".join([*names[names.index(account) :], account])
                raise InputError(f"accounts.{account}.parent: the accounts form a cycle: {circle}")
            if names and account not in self.accounts:
                hint = suggest(account, self.accounts)
                raise InputError(f"accounts.{names[-1]}.parent: no account is named {account!r}; {hint}")
            names.append(account)
            account = self.accounts[account].parent if account in self.accounts else None
        return [*names, ROOT_ACCOUNT]

    def preemption_depth(self, qos: str | None) -> int:
        """The longest chain of QOS below this one, each of which may preempt the next."""
        level = {qos} if qos in self.qos else set()
        for depth in range(len(self.qos) + 1):
            level = {victim for name in sorted(map(str, level)) for victim in self._victims(name)}
            if not level:
                return depth
        raise InputError(f"qos.{qos}.preempt: QOS preempt each other in a cycle")

    def _victims(self, qos: str) -> tuple[str, ...]:
        for victim in self.qos[qos].preempt:
            if victim not in self.qos:
                raise InputError(
                    f"qos.{qos}.preempt: no QOS is named {victim!r}; {suggest(victim, self.qos)}"
                )
        return self.qos[qos].preempt
