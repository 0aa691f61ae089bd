"""What is simulated: the nodes, the site's rules, and planned and unplanned outages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, model_validator

from batchcast.sim.gpus import assumed_gpu_watts
from batchcast.sim.site import Site
from batchcast.workloads.limits import MAX_CORES, MAX_NODES
from batchcast.workloads.table.moments import Moment
from batchcast.workloads.units import DAY, Mebibytes, Names, Seconds, Share

Period = tuple[float, float]
Watts = Annotated[float, Field(ge=0, le=1e9)]
Transition = Annotated[Seconds, Field(le=DAY)]
Speed = Annotated[float, Field(ge=0.01, le=1_000)]
# Given jobs, it returns each one's row in a table, and that table: a row has the speed on each group.
Speeds = Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]

# A 32-core server. Figures that a group leaves out are these, scaled.
REFERENCE_CORES = 32
REFERENCE_WATTS = {"idle": 114, "peak": 367, "off": 10, "boot": 125, "shutdown": 101}


class NodeTraits(BaseModel):
    """A node's memory, GPUs, speed and power figures."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    memory: Annotated[Mebibytes, Field(le=2**40)] | None = Field(
        None, description="each node's memory; without it, memory constrains nothing"
    )
    gpus: int = Field(0, ge=0, le=1_000_000, description="each node's GPUs")
    gpu_type: str | list[str] | None = Field(
        None,
        description="their type, for jobs that ask for one and for watts; with a list, each counts as any",
    )
    exclusive: bool = Field(False, description="one job to a node")
    speed: Speed = Field(1.0, description="a job takes its recorded time over the speed of its slowest node")
    use_meters: bool = Field(
        True, description="jobs with a measured `power_w` draw that; if false, they draw by the watts below"
    )
    idle_watts: Watts | None = Field(None, description="a node's draw when no core runs a job")
    peak_watts: Watts | None = Field(None, description="its draw when every core does")
    power_curve: tuple[tuple[Share, Watts], ...] | None = Field(
        None,
        description="or else watts by share of cores, as in `[[0, 114], [0.5, 215], [1, 367]]`",
    )
    off_watts: Watts | None = Field(None, description="its draw when it is off or down")
    boot_time: Transition = Field(300.0, description="how long a boot takes")
    boot_watts: Watts | None = Field(None, description="its draw while it boots")
    shutdown_time: Transition = Field(10.0, description="how long a shutdown takes")
    shutdown_watts: Watts | None = Field(None, description="its draw while it shuts down")
    gpu_idle_watts: Watts | None = Field(None, description="what each GPU adds while its node is on")
    gpu_busy_watts: Watts | None = Field(None, description="what a GPU adds instead while it runs a job")
    metered_watts: Annotated[Watts, Field(gt=0)] | None = Field(
        None, description="a full node's mean draw, with its GPUs; by default, fitted from the log's meters"
    )
    metered_idle_watts: Watts | None = Field(
        None, description="the idle draw of the nodes that the log's meters read, if it was not that of these"
    )
    core_is_node: bool | None = Field(
        None, description="a node of one core draws as a whole server; by default, if the log counts nodes"
    )
    gpus_follow_cores: bool | None = Field(
        None, description="GPUs draw as busy when the cores are; by default, if it counts nodes and no GPUs"
    )


class NodeGroup(NodeTraits):
    """Like nodes."""

    name: str = Field("compute", description="the group's name")
    count: int = Field(1, ge=0, le=MAX_NODES, description="how many nodes it has")
    cores: int = Field(REFERENCE_CORES, ge=1, le=MAX_CORES, description="each node's cores")
    partitions: Names = Field((), description="the partitions that it belongs to")
    features: Names = Field((), description="what jobs can ask of it with `--constraint`")
    weight: int = Field(1, ge=0, le=2**32, description="nodes with a lower weight are taken first")
    hosts: str | None = Field(None, description="the nodes' names, as in `n[001-064]`, for events and advice")
    recorded_speed: Speed | None = Field(
        None, description="the [speed that these nodes had](../guides/run-times.md) when the log was recorded"
    )
    recorded_count: Annotated[int, Field(ge=0, le=MAX_NODES)] | None = Field(
        None, description="beside a recorded speed: how many nodes it had then, if not `count`"
    )
    added: Moment | None = Field(None, description="the moment from which the cluster has these nodes")
    retired: Moment | None = Field(None, description="the moment from which it no longer has them")

    @model_validator(mode="after")
    def _check_power(self) -> Self:
        if self.power_curve is not None:
            shares = [share for share, _ in self.power_curve]
            rises = all(a < b for a, b in pairwise(shares))
            if not (shares and shares[0] == 0 and shares[-1] == 1 and rises):
                raise ValueError("power_curve needs [share of cores, watts] pairs that rise from 0 to 1")
            if self.idle_watts is not None or self.peak_watts is not None:
                raise ValueError("give either power_curve, or idle_watts and peak_watts")
        if self.watts("peak") < self.watts("idle"):
            raise ValueError("peak_watts is below idle_watts")
        return self

    @property
    def count_in_log(self) -> int:
        """Its nodes when the log was recorded. Those that are `added` at some moment do not count."""
        if self.recorded_count is not None:
            return self.recorded_count
        return self.count if self.added is None else 0

    @property
    def gpu_types(self) -> set[str]:
        """The types of GPU that jobs can ask of it, in lower case."""
        names = [self.gpu_type] if isinstance(self.gpu_type, str) else self.gpu_type
        return {name.lower() for name in names or ()}

    @property
    def stated_watts(self) -> dict[str, float]:
        """The power figures that were given, by their names in REFERENCE_WATTS."""
        stated = {name: getattr(self, f"{name}_watts") for name in REFERENCE_WATTS}
        if self.power_curve:
            stated |= {"idle": self.power_curve[0][1], "peak": self.power_curve[-1][1]}
        return {name: watts for name, watts in stated.items() if watts is not None}

    @property
    def states_node_watts(self) -> bool:
        """Whether its idle or peak watts were given."""
        return not self.stated_watts.keys().isdisjoint({"idle", "peak"})

    @property
    def assumes_gpu_watts(self) -> bool:
        """Whether its GPUs draw assumed watts. A stated peak includes busy ones; an idle draw doesn't."""
        if self.gpu_busy_watts is None:
            return "peak" not in self.stated_watts
        return not self.states_node_watts

    @property
    def may_hide_gpus(self) -> bool:
        """Whether it stands for whole nodes whose GPUs, if they have any, are in none of its watts."""
        return self.is_one_core_node and not (self.gpus or self.states_node_watts or self.is_fitted)

    @property
    def states_busy_watts(self) -> bool:
        """Whether the draw under load was given, which `metered_watts` then doesn't change."""
        return "peak" in self.stated_watts or bool(self.gpus and self.gpu_busy_watts)

    @property
    def is_fitted(self) -> bool:
        """Whether its draw under load is `metered_watts`."""
        return self.metered_watts is not None and not self.states_busy_watts

    @property
    def is_one_core_node(self) -> bool:
        """Whether its one core stands for a whole node, and not for one processor of a pool."""
        return self.cores == 1 and bool(self.core_is_node)

    def watts(self, name: str) -> float:
        """A node's draw when "idle", at "peak", "off", or during a "boot" or "shutdown".

        Like a figure that was given, it includes idle GPUs unless there is a `gpu_idle_watts`.
        """
        stated = self.stated_watts
        if name in stated:
            return stated[name]
        if name == "peak" and "idle" in stated and self.metered_watts and self.is_fitted:
            gpus = self.gpus * ((self.gpu_idle_watts or 0) + self._gpu_rise())
            return max(self.metered_watts - gpus, stated["idle"])
        scale, idle_gpus = self._scale_and_idle_gpus()
        return REFERENCE_WATTS[name] * scale + (0 if name == "off" else idle_gpus)

    def gpu_watts(self, state: str) -> float:
        """A GPU's draw when "idle" or "busy". It is 0 where the node's stated watts include it."""
        stated = getattr(self, f"gpu_{state}_watts")
        if stated is not None:
            return stated
        if not self.assumes_gpu_watts:
            return 0.0
        watts = assumed_gpu_watts(self.gpu_types, state) * self._fitted_scale()
        return watts if self.gpu_busy_watts is None else min(watts, self.gpu_busy_watts)

    def idle_watts_in_log(self) -> float:
        """The part of a node's reading that it would have drawn without any job."""
        if self.metered_idle_watts is not None:
            return self.metered_idle_watts
        return float(self.running_watts()[0])

    def assumed_full_watts(self, scale: float = 1.0) -> float:
        """A full node's draw by the reference figures, with all but its GPUs scaled by this factor."""
        gpus = 0 if self.gpu_busy_watts == 0 else self.gpus * assumed_gpu_watts(self.gpu_types, "busy")
        return REFERENCE_WATTS["peak"] * self._size() * scale + gpus

    def running_watts(self) -> np.ndarray:
        """A node's draw for each number of cores that run jobs, from none to all, before `busy_gpu_watts`."""
        shares, watts = zip(
            *self.power_curve or ((0, self.watts("idle")), (1, self.watts("peak"))), strict=True
        )
        used = np.arange(self.cores + 1) / self.cores
        running = np.interp(used, shares, watts) + self.gpus * (self.gpu_idle_watts or 0)
        if self.gpus_follow_cores:
            running += used * self.gpus * self._gpu_rise()
        return running

    def busy_gpu_watts(self) -> float:
        """What a node draws more for each GPU that a job has asked for."""
        return 0.0 if self.gpus_follow_cores else self._gpu_rise()

    def full_watts(self) -> float:
        """A node's draw when all its cores and GPUs run jobs."""
        return float(self.running_watts()[-1] + self.gpus * self.busy_gpu_watts())

    def most_watts(self) -> float:
        """The most that a node draws in any state."""
        running = self.running_watts().max() + self.gpus * self.busy_gpu_watts()
        return max([*self.stated_watts.values(), running])

    def _gpu_rise(self) -> float:
        rise = self.gpu_watts("busy") - self.gpu_watts("idle")
        if self.gpus and self.idle_watts is not None and self.metered_watts and self.is_fitted:
            left_by_meters = (self.metered_watts - self.idle_watts) / self.gpus - (self.gpu_idle_watts or 0)
            rise = min(rise, left_by_meters)
        return max(rise, 0)

    def _scale_and_idle_gpus(self) -> tuple[float, float]:
        """The factor on the reference figures, and the watts of idle GPUs that come on top of them."""
        stated = self.stated_watts
        scale = self._size() * self._fitted_scale()
        idle_gpus = self.gpus * self.gpu_watts("idle") if self.gpu_idle_watts is None else 0
        if "idle" in stated:
            # An idle draw below the assumed one is divided between the node and its GPUs as that is.
            idle_gpus *= min(stated["idle"] / (REFERENCE_WATTS["idle"] * scale + idle_gpus), 1)
            return (stated["idle"] - idle_gpus) / REFERENCE_WATTS["idle"], idle_gpus
        if "peak" in stated:
            return stated["peak"] / REFERENCE_WATTS["peak"], 0
        return scale, idle_gpus

    def _size(self) -> float:
        """In reference servers."""
        return 1.0 if self.is_one_core_node else self.cores / REFERENCE_CORES

    def _fitted_scale(self) -> float:
        """The factor on every assumed figure that makes a full node draw its `metered_watts`."""
        if not (self.metered_watts and self.is_fitted):
            return 1.0
        return self.metered_watts / self.assumed_full_watts()


def recorded_speeds(groups: Sequence[NodeGroup]) -> list[float | None]:
    """The speed of each group when the log was recorded, where that is known.

    Groups that name their hosts are the site's own. If their speeds differ, the log's times hold them.
    """
    unlike = len({group.speed for group in groups if group.hosts}) > 1
    return [group.recorded_speed or (group.speed if unlike and group.hosts else None) for group in groups]


@dataclass(frozen=True)
class Audience:
    """Conditions that pick out jobs. Those left empty are not asked."""

    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    reservations: tuple[str, ...] = ()
    min_cores: int | None = None
    min_time: float | None = None
    breaks: tuple[str, float] | None = None  # a key of Limits and its value, which a job breaks by itself


@dataclass(frozen=True)
class Closure:
    """Periods in which some nodes take no jobs, but those that meet any of the audience's conditions.

    A wall that stands for a limit has an audience that `breaks` it, and is in the way of those jobs only.
    """

    periods: tuple[Period, ...]
    nodes: tuple[range, ...]
    announced: bool = True  # the scheduler knows of it beforehand
    audience: Audience = Audience()
    known_from: float = -math.inf  # if it was announced at short notice


@dataclass(frozen=True)
class Outage:
    """Periods in which some nodes are down. Their jobs are lost."""

    periods: tuple[Period, ...]
    nodes: tuple[range, ...]


@dataclass(frozen=True)
class TimedLimit:
    """A limit that changes over time, on the jobs that meet all of the audience's conditions.

    If it `pauses` the scheduler, it is on the jobs that meet none of them. If its audience is the jobs that
    break a limit by themselves, the steps say how many of those may run.
    """

    key: str  # of Limits
    steps: tuple[tuple[float, float], ...]  # each time, and the most from then on
    audience: Audience = Audience()
    pauses: bool = False


class Failures(BaseModel):
    """Nodes fail independently, at random."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    mtbf: Annotated[Seconds, Field(gt=0)] | None = Field(
        None, description="each node's mean time between failures; without it, none fails"
    )
    repair_time: Annotated[Seconds, Field(gt=0, le=365 * DAY)] = Field(
        14_400.0, description="how long a node stays down"
    )
    requeue: bool = Field(True, description="whether a job that loses a node runs again")


class Checkpoints(BaseModel):
    """Jobs save their work against kills, failures and preemption, and at a limit that splits them."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    interval: Annotated[Seconds, Field(ge=0.001, allow_inf_nan=False)] | None = Field(
        None, description="how long a job computes between checkpoints; nothing is written at its end"
    )
    write_time: Annotated[Seconds, Field(le=365 * DAY)] = Field(
        0.0, description="how long it pauses to write one"
    )
    restart_time: Annotated[Seconds, Field(le=365 * DAY)] = Field(
        0.0, description="how long a later attempt takes to read the last one"
    )


@dataclass(frozen=True)
class Rules:
    """How the site treats jobs, whatever the policies. Times are seconds from the first submission."""

    site: Site = field(default_factory=Site)
    enforce_limits: bool = False
    delay: float = 0.0  # before an eligible job enters the queue
    requeue_delay: float = 0.0  # before a preempted job, or one that lost a node, does
    kill_at: float = 0.5
    retry: Literal["request", "double", "node"] = "request"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    speeds: Speeds | None = None  # if any job may not take its recorded time
    closures: tuple[Closure, ...] = ()
    walls: tuple[Closure, ...] = ()  # what repeats without end and keeps jobs from starting, and retirements
    repeats_end: float = math.inf  # events that repeat are laid out only up to this time
    longest_repeat: float = 0.0  # the longest interval of a wall
    outages: tuple[Outage, ...] = ()
    timed_limits: tuple[TimedLimit, ...] = ()
    failures: Failures = field(default_factory=Failures)
    lifetimes: dict[int, Period] = field(default_factory=dict)  # of the groups that are added or retired
    power_caps: tuple[tuple[float, float], ...] = ()  # each time, and the kW from then on

    def audiences(self) -> list[Audience]:
        """Those of the closures, each once."""
        return list(dict.fromkeys(closure.audience for closure in self.closures))
