"""The keys of multifactor priority, which every built-in scheduler has."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from batchcast.sim.site import Site
from batchcast.workloads.units import MINUTE, WEEK, AnyCase, Seconds

Weight = Annotated[float, Field(ge=-(2**32), le=2**32)]
Factor = Annotated[Weight, Field(ge=0)]
Period = Annotated[Seconds, Field(gt=0, allow_inf_nan=False)]
Interval = Annotated[Seconds, Field(ge=1, allow_inf_nan=False)]
Flag = Literal[
    "accrue_always",
    "max_tres",
    "max_tres_gres",
    "no_normal_assoc",
    "no_normal_part",
    "no_normal_qos",
    "no_normal_tres",
    "small_relative_to_time",
]

_IMPLIED_WEIGHT = 100_000  # enough to outweigh the other factors at their defaults


def _check_billed(name: str) -> str:
    if name not in ("cores", "memory_gb", "gpus", "nodes") and not name.startswith("gpus:"):
        raise ValueError("should be cores, memory_gb, nodes, gpus, or a type of GPU as in 'gpus:a100'")
    return name


Billed = Annotated[str, AnyCase, AfterValidator(_check_billed)]


@dataclass(kw_only=True)
class Multifactor:
    """A job's priority is a sum of factors from 0 to 1, each times its weight, less the job's nice value.

    The keys follow slurm.conf's Priority* settings, and docs/guides/scheduling.md describes them.
    """

    age_weight: Factor = 1_000
    max_age: Period = WEEK
    size_weight: Weight = 1_000
    favor_small: bool = False
    fair_share_weight: Weight = 10_000
    fair_share: Literal["tree", "classic", "depth-oblivious"] = "tree"
    dampening: Annotated[Weight, Field(gt=0)] = 1
    half_life: Annotated[Seconds, Field(allow_inf_nan=False)] = WEEK
    usage_reset: Literal["none", "daily", "weekly", "monthly", "quarterly", "yearly"] = "none"
    billing_weights: dict[str, dict[Billed, Factor]] = field(default_factory=dict)
    calc_period: Interval = 5 * MINUTE
    partition_weight: Weight = 0
    qos_weight: Weight = 0
    assoc_weight: Weight = 0
    tres_weights: dict[Literal["cores", "memory", "gpus", "nodes"], Weight] = field(default_factory=dict)
    time_limit_weight: Weight = 0
    partition_priority: dict[str, Weight] = field(default_factory=dict)
    priority_flags: list[Flag] = field(default_factory=list)

    def priority_columns(self) -> tuple[str, ...]:
        """The columns of the job table on which a job's priority depends, besides its size and arrival."""
        columns = ["user", "partition", "nice"]
        if self.time_limit_weight or "small_relative_to_time" in self.priority_flags:
            columns.append("time_limit")
        if self.tres_weights.get("memory"):
            columns.append("memory_requested_mib")
        if any(name.startswith("gpus:") for weights in self.billing_weights.values() for name in weights):
            columns.append("gpu_type")
        return tuple(columns)

    def priority_notes(self, order: str, site: Site, partitions: Iterable[str]) -> list[str]:
        """Point out what has no effect under this order, on a site whose jobs are in these partitions."""
        is_multifactor = order == "multifactor"
        needs_order = 'order = "multifactor"'
        notes = []
        for key, (what, priorities) in _stated_priorities(site).items():
            if any(priorities) and not (is_multifactor and getattr(self, key)):
                needs = f"scheduler.{key}" if is_multifactor else needs_order
                notes.append(f"The priority of {what} has no effect without {needs}.")
        if is_multifactor:
            absent = sorted(self.partition_priority.keys() - set(partitions))
            return notes + [f"No job is in partition {name!r} of partition_priority." for name in absent]
        defaults = vars(Multifactor())
        if order != "submission":
            del defaults["max_age"]  # it also ends the wait of jobs that shorter or smaller ones keep passing
        changed = [key for key, default in defaults.items() if getattr(self, key) != default]
        return notes + [f"scheduler.{key} has no effect without {needs_order}." for key in changed]


def _stated_priorities(site: Site) -> dict[str, tuple[str, list[float]]]:
    """For each weight of a site's own priorities: whose they are, and their values."""
    associations = [*site.users.values(), *site.accounts.values()]
    associations += [user for account in site.accounts.values() for user in account.users.values()]
    return {
        "partition_weight": ("partitions", [each.priority for each in site.partitions.values()]),
        "qos_weight": ("QOS", [each.priority for each in site.qos.values()]),
        "assoc_weight": ("accounts and users", [each.priority or 0.0 for each in associations]),
    }


def implied_keys(site: Any, given: Collection[str]) -> dict[str, Any]:
    """The scheduler's keys that give a site's stated priorities effect, where a scenario leaves them out.

    Without an order, jobs go by those priorities and then by arrival.
    """
    stated = [key for key, (_, priorities) in _stated_priorities(site).items() if any(priorities)]
    keys: dict[str, Any] = dict.fromkeys(stated, _IMPLIED_WEIGHT)
    if stated and "order" not in given:
        keys |= {"order": "multifactor", "age_weight": 0, "size_weight": 0, "fair_share_weight": 0}
    return {key: value for key, value in keys.items() if key not in given}
