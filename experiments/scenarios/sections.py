"""The tables of a scenario, with every key's type and default."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from batchcast.sim import site
from batchcast.sim.spec import Checkpoints, Failures, NodeGroup, NodeTraits, Speed
from batchcast.workloads.errors import suggest
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.synthetic import COMPUTE, LARGE
from batchcast.workloads.table.moments import Moment
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.transforms.filters import Conditions
from batchcast.workloads.units import DAY, AnyCase, Names, Seconds

PRESETS = {"9000-core": (COMPUTE, LARGE)}

Kilowatts = Annotated[float, Field(gt=0, le=5e6)]
Rate = Annotated[
    Annotated[float, Field(ge=0, allow_inf_nan=False)] | str | None, Field(union_mode="left_to_right")
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, keys: Any) -> Any:
        """Keys may be in any letter case. An unknown one is named with the nearest that is known."""
        if not isinstance(keys, dict):
            return keys
        known = [field.alias or name for name, field in cls.model_fields.items()]
        lowered = {
            str(key).lower() if str(key).lower() in known else key: value for key, value in keys.items()
        }
        if len(lowered) < len(keys):
            raise ValueError("a key is given twice, in different letter case")
        flags = [name for name, field in cls.model_fields.items() if field.annotation in (bool, bool | None)]
        lists = [name for name, field in cls.model_fields.items() if field.default == []]
        for key, value in lowered.items():
            if key not in known and cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key {key!r}; {suggest(str(key), known)}")
            if key in known and key not in flags and isinstance(value, bool):
                raise ValueError(f"{key} can't be true or false")
            if key in lists and isinstance(value, dict):
                raise ValueError(f"{key} is a list of tables: write double brackets, as in [[cluster.nodes]]")
        return lowered


class _WorkloadSection(Section, Transforms, ReadOptions):
    trace: Annotated[str | list[str], Field(min_length=1)] | None = Field(
        None, description="a file, folder, glob, snapshot or `archive:KTH-SP2`, or a list of them"
    )
    days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = Field(
        None, description="the length of the synthetic workload; 42 unless you say"
    )
    jobs: PositiveInt | None = Field(None, description="its number of jobs")
    profile: Annotated[Literal["mixed", "memory-bound"] | None, AnyCase] = Field(
        None, description="its kind: `mixed`, unless you choose `memory-bound`"
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.trace and (self.days or self.jobs):
            raise ValueError('days and jobs size the synthetic workload; to cut a log, set until = "30d"')
        if self.trace and self.profile:
            raise ValueError("profile chooses a synthetic workload; give either that or a trace")
        return self


class NodesSection(Section, NodeGroup):
    """[[cluster.nodes]]"""


class SpeedSection(Section):
    """[[cluster.speeds]]"""

    speed: Speed = Field(description="multiplies the speed of these nodes, for these jobs")
    match: Conditions = Field({}, description="the conditions that a job must meet; by default, none")
    groups: Names = Field((), description="the groups of nodes; all, unless you say")
    gpu_type: str | None = Field(None, description="only groups with this type of GPU, and jobs that use one")
    recorded_speed: Speed = Field(1.0, description="the factor that the log's run times hold already")


class _ClusterSection(Section, NodeTraits):
    """Its traits are the defaults of every group."""

    preset: Annotated[Literal["9000-core"] | None, AnyCase] = Field(
        None, description="`9000-core`: 360 nodes of 24 cores and 96 GiB, and 15 of 24 cores and 768 GiB"
    )
    nodes: list[NodesSection] = []
    speeds: list[SpeedSection] = []
    partition_shares: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(
        {}, description="the share of the cluster that each of these partitions has, if no group lists them"
    )
    power_cap_kw: Kilowatts | Annotated[list[tuple[Moment, Kilowatts]], Field(min_length=1)] | None = Field(
        None,
        description="no job starts that would take the nodes above this; a number, or `[[moment, kW], ...]`",
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.preset and self.nodes:
            raise ValueError("give either a preset or nodes")
        return self

    def groups(self) -> list[NodesSection]:
        """The groups that it lists, with its traits where they have none of their own."""
        traits = self.model_fields_set & NodeTraits.model_fields.keys()
        return [
            group.model_copy(update={key: getattr(self, key) for key in traits - group.model_fields_set})
            for group in self.nodes
        ]


class PluginSection(Section):
    """Its other keys are the parameters of its policy, or of the predictor or placement beside it."""

    model_config = ConfigDict(extra="allow")
    kinds: ClassVar[tuple[str, str | None]]


class _SchedulerSection(PluginSection, site.Limits):
    model_config = ConfigDict(extra="allow")
    kinds = ("scheduler", "placement")

    policy: Any = Field("easy", description="`easy`, `fcfs`, `conservative`, `slurm` or `recorded`")
    placement: Any = Field("pack", description="which nodes a job gets: `pack`, `spread` or `contiguous`")
    enforce_limits: bool = Field(False, description="end jobs at their time limits, as `timed_out`")
    # A 0, which is often meant as no limit, would reject every job.
    max_jobs_per_user: Annotated[site.Count, Field(ge=1)] | None = None
    max_cores_per_user: Annotated[site.Count, Field(ge=1)] | None = None
    delay: Annotated[Seconds, Field(le=30 * DAY)] = Field(
        0.0, description="no job starts sooner than this after it is eligible"
    )
    requeue_delay: Annotated[Seconds, Field(le=30 * DAY)] = Field(
        0.0, description="nor sooner than this after it was preempted or lost a node"
    )


class _QueueSection(PluginSection):
    kinds = ("queue_policy", None)

    policy: Any = Field(
        "as-submitted", description="a class that [holds or orders jobs](../guides/deferral.md#hold-jobs)"
    )


class _DeferralSection(Section):
    match: Conditions = Field({}, description="the conditions that a job must meet; by default, none")
    max_delay: Annotated[Seconds, Field(le=30 * DAY)] = Field(
        float(DAY), description="no job is held for longer after it is eligible"
    )
    follow: Annotated[Literal["co2", "price"], AnyCase] = Field(
        "co2", description="the series under `[energy]` to keep low: `co2` or `price`"
    )


class _QosSection(Section, site.Qos):
    """[qos.NAME]"""


class AssociationSection(Section, site.Association):
    """[accounts.NAME.users.USER]"""


class _AccountSection(Section, site.Account):
    users: dict[str, AssociationSection] = Field(  # type: ignore[assignment]
        {}, description="what holds for a user in this account"
    )


class _PartitionSection(Section, site.Partition):
    """[partitions.NAME]"""


class _UserSection(Section, site.User):
    """[users.NAME]"""


class _SubmissionsSection(PluginSection):
    kinds = ("user_model", None)

    policy: Any = Field(
        "as-logged",
        description="when users submit: as logged, or by a [model of users](../guides/research.md)",
    )


class _RuntimeSection(PluginSection):
    kinds = ("runtime_predictor", None)

    predictor: Any = Field(
        "limit", description="what the scheduler plans with: `limit`, `last-two`, `two-stage` or `oracle`"
    )


class _PowerSection(PluginSection):
    kinds = ("power_policy", "load_predictor")

    policy: Any = Field("always-on", description="`always-on`, `timeout` or `forecast`")


class _MemorySection(PluginSection):
    kinds = ("memory_policy", "memory_predictor")

    policy: Any = Field("requested", description="`requested` or `predicted`")
    kill_at: float = Field(
        0.5, gt=0, le=1, description="the share of its run time at which a job outgrows its reservation"
    )
    retry: Annotated[Literal["request", "double", "node"], AnyCase] = Field(
        "request", description="how much a killed job gets next: `request`, `double` or `node`"
    )

    @model_validator(mode="after")
    def _check_checkpoint(self) -> Self:
        if "checkpoint" in map(str.lower, self.model_extra or ()):
            raise ValueError("checkpoint has moved: write it as interval under [checkpoints]")
        return self


class _CheckpointsSection(Section, Checkpoints):
    """[checkpoints]"""


class _ScalingSection(PluginSection):
    kinds = ("scaling_model", None)

    model: Any = Field(
        "amdahl-beta", description="what another width or frequency does to a job, where a policy picks one"
    )


class _JobPowerSection(PluginSection):
    kinds = ("power_predictor", None)

    predictor: Any = Field(
        "node-watts", description="what the power cap plans with: `node-watts`, `recent-power` or `oracle`"
    )


class PeriodSection(Section):
    """When an event holds: once, or again and again."""

    start: Moment = Field(alias="from", description="the moment at which it begins")
    end: Moment = Field(alias="to", description="the moment at which it ends")
    every: Annotated[Seconds, Field(ge=60, allow_inf_nan=False)] | None = Field(
        None, description="it comes again at this interval"
    )
    until: Moment | None = Field(None, description="no repeat begins from this moment on")


class AudienceSection(Section):
    """The jobs that an event picks out."""

    users: Names = Field((), description="the job is one of these users'")
    accounts: Names = Field((), description="it is in one of these accounts")
    partitions: Names = Field((), description="it is in one of these partitions")
    min_cores: PositiveInt | None = Field(None, description="it has at least so many cores")
    min_time: site.Duration | None = Field(
        None, description="its time limit is at least this, or it has none"
    )


class NodeEventSection(PeriodSection):
    """An event on some nodes."""

    groups: Names = Field((), description="the groups of nodes; all, unless you say")
    nodes: NonNegativeInt | tuple[NonNegativeInt, ...] | str | None = Field(
        None,
        description="the last so many of those nodes, or a list of node numbers, or hosts as in `n[1-3]`",
    )


class MaintenanceSection(NodeEventSection):
    announced: Moment | None = Field(
        None, description="the scheduler knows of it only from this moment on; without it, from the start"
    )


class ReservationSection(MaintenanceSection, AudienceSection):
    name: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="it is also open to the jobs that ask for this reservation",
    )


class OutageSection(NodeEventSection):
    kill: bool = Field(
        False, description="for an outage: the nodes go down at once, instead of finishing their jobs"
    )


class PauseSection(PeriodSection, AudienceSection):
    """[[events.pauses]]"""


class TimedLimitSection(PeriodSection, AudienceSection, site.Limits):
    """[[events.limits]]"""

    end: Moment | None = Field(  # type: ignore[assignment]
        None, alias="to", description="the moment at which it ends; without it, it holds for good"
    )

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if not self.stated_limits():
            raise ValueError("give a limit, such as max_jobs, max_cores_per_user or max_time")
        if self.end is None and self.every:
            raise ValueError("a limit that repeats needs `to`")
        return self


class FailuresSection(Section, Failures):
    """[events.failures]"""


class _EventsSection(Section):
    count_from: Annotated[Literal["period", "first_submission"], AnyCase] = Field(
        "period",
        description="what a duration as a moment counts from: the log's `period`, or its `first_submission`",
    )
    maintenance: list[MaintenanceSection] = []
    reservations: list[ReservationSection] = []
    outages: list[OutageSection] = []
    pauses: list[PauseSection] = []
    limits: list[TimedLimitSection] = []
    failures: FailuresSection = FailuresSection()


class EnergySection(Section):
    pue: float = Field(
        1.0, ge=1, le=10, description="the facility's energy over the nodes'; it applies to cost and CO2"
    )
    price_per_kwh: Rate = Field(None, description="a number, or a file of times and prices")
    co2_kg_per_kwh: Rate = Field(None, description="a number, or a file of times and rates")
    known_ahead: Annotated[Seconds, Field(le=365 * DAY)] = Field(
        float(DAY), description="how far ahead policies know the prices and CO2 rates"
    )
    currency: str = Field("", description="a label for the cost; it also tells which prices are plausible")
    price_unit: str = Field("", description="the unit of the file's prices, such as `EUR/MWh` or `ct/kWh`")
    price_column: Names = Field((), description="words of the title of the column to read, or the rows' area")
    co2_unit: str = Field("", description="the unit of the file's rates, such as `g/kWh`")
    co2_column: Names = Field(
        (), description="as `price_column`; `direct` picks Electricity Maps' direct rate"
    )


class _SlurmSection(Section):
    """Where the site's own settings are. A run ignores this; advice is a diff against them."""

    conf: str | None = Field(None, description="the site's slurm.conf, or a snapshot")


_Error = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _InferredSection(Section):
    """What batchcast wrote into the scenario, though nobody had stated it."""

    keys: tuple[str, ...] = Field(
        (), description="the dotted keys whose values are inferred or assumed; delete those that you confirm"
    )
    held_out_error: _Error | None = Field(
        None, description="how far off the calibrated rules were in the weeks that they weren't fitted to"
    )
    held_out_error_uncalibrated: _Error | None = Field(None, description="the same without those rules")
    held_out_error_as_before: _Error | None = Field(
        None, description="the same for the guess that such a week's waits are those of the weeks before"
    )


class _MeasureSection(Section):
    start: Moment | None = Field(
        None, alias="from", description="the start of the measured window: a date, or a time as in a result"
    )
    end: Moment | None = Field(
        None, alias="to", description="its end; by default both are those of the period that the log covers"
    )
