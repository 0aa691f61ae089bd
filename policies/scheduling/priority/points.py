"""The part of a job's priority that never changes: all but its age and fair share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from batchcast.policies.scheduling.priority.parameters import Multifactor, _stated_priorities
from batchcast.sim.kernels.queue import Kinds, distinct
from batchcast.sim.site import Site
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.units import DAY, MINUTE

_LONGEST_LIMIT_S = 30 * DAY  # for time_limit_weight, and for a job that has no limit


def _fixed_points(
    keys: Multifactor,
    site: Site,
    groups: Sequence[NodeGroup],
    kinds: Kinds,
    association_priorities: np.ndarray,
) -> np.ndarray:
    """The points of each kind of job. `association_priorities` has the priority of each one's association."""
    limits = np.where(kinds["time_limit"] > 0, kinds["time_limit"], _LONGEST_LIMIT_S)
    length = np.log1p(limits / MINUTE) / np.log1p(_LONGEST_LIMIT_S / MINUTE)
    partitions = {name: partition.priority for name, partition in site.partitions.items()}
    qos = {name: qos.priority for name, qos in site.qos.items()}

    points = keys.size_weight * _size(keys, groups, kinds, limits)
    points += keys.time_limit_weight * length.clip(max=1)
    points += _tres_points(keys, groups, kinds)
    points += _look_up(keys.partition_priority, kinds["partition"])
    points += (
        keys.partition_weight
        * _look_up(partitions, kinds["partition"])
        / _top(keys, "part", partitions.values())
    )
    points += keys.qos_weight * _look_up(qos, kinds["qos"]) / _top(keys, "qos", qos.values())
    points += (
        keys.assoc_weight
        * association_priorities
        / _top(keys, "assoc", _stated_priorities(site)["assoc_weight"][1])
    )
    return points - kinds["nice"]


def least_nodes(kinds: Kinds) -> np.ndarray:
    """The nodes that each kind of job asks for, or the fewest that hold its cores."""
    return np.maximum(kinds["nodes"], np.ceil(kinds["cores"] / kinds["node_cores"]))


def partition_groups(groups: Sequence[NodeGroup], partition: str | None) -> list[bool]:
    """Which groups are in a partition. One that no group lists has them all."""
    listed = [partition in group.partitions for group in groups]
    return listed if any(listed) else [True] * len(groups)


def _look_up(values: Mapping[str, float], names: np.ndarray, default: float = 0.0) -> np.ndarray:
    """The value for each name."""
    return np.array([values.get(name, default) for name in names.tolist()], float)


def _size(keys: Multifactor, groups: Sequence[NodeGroup], kinds: Kinds, limits: np.ndarray) -> np.ndarray:
    node_share = least_nodes(kinds) / sum(group.count for group in groups)
    core_share = kinds["cores"] / sum(group.count * group.cores for group in groups)
    if "small_relative_to_time" in keys.priority_flags:
        size = np.maximum(node_share, core_share) / np.ceil(limits / MINUTE)
    else:
        size = (node_share + core_share) / 2
    return (1 - size if keys.favor_small else size).clip(0, 1)


def _tres_points(keys: Multifactor, groups: Sequence[NodeGroup], kinds: Kinds) -> np.ndarray:
    """The weighted shares that a job asks for of its partition's cores, memory, GPUs and nodes."""
    points = np.zeros(len(kinds["cores"]))
    asked = kinds | {"memory": kinds["memory_requested_mib"], "nodes": least_nodes(kinds)}
    for (partition,), members in distinct(kinds, ["partition"]):
        own = [
            group for group, listed in zip(groups, partition_groups(groups, partition), strict=True) if listed
        ]
        for resource, weight in keys.tres_weights.items():
            total = sum(
                group.count * (1 if resource == "nodes" else getattr(group, resource) or 0) for group in own
            )
            if "no_normal_tres" in keys.priority_flags:
                total = 1
            if total:
                points[members] += weight * asked[resource][members] / total
    return points


def _top(keys: Multifactor, factor: str, priorities: Iterable[float]) -> float:
    """What a factor's priorities are divided by."""
    return 1.0 if f"no_normal_{factor}" in keys.priority_flags else max(priorities, default=0.0) or 1.0
