"""Power saving as Slurm does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import NonNegativeInt

from batchcast.sim import Cluster
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.units import OneOrMore, Seconds

Excluded = Annotated[tuple[NonNegativeInt | str, ...], OneOrMore]


@dataclass
class Timeout:
    """Switch off each node that has been idle for a while. Jobs boot the nodes that they are given."""

    idle_time: Seconds = 900  # SuspendTime
    spare_nodes: NonNegativeInt = 0  # idle nodes to keep on, and to boot when jobs take them
    min_nodes: NonNegativeInt = 0  # nodes to keep on, busy ones included: SuspendExcNodes with a count
    exclude: Excluded = ()  # groups and node numbers that stay on: SuspendExcNodes
    suspend_rate: NonNegativeInt = 0  # nodes a minute, or 0 for any number: SuspendRate
    resume_rate: NonNegativeInt = 0  # ResumeRate

    def setup(self, cluster: Cluster) -> None:
        cluster.start_power_saving(excluded_nodes(cluster, self.exclude), self.suspend_rate, self.resume_rate)
        cluster.save_power(
            self.idle_time, by_group(cluster, self.spare_nodes), by_group(cluster, self.min_nodes)
        )


def excluded_nodes(cluster: Cluster, exclude: Sequence[int | str]) -> list[int]:
    """The numbers of the nodes that a list of groups and node numbers names."""
    names = [group.name for group in cluster.groups for _ in range(group.count)]
    for entry in exclude:
        if isinstance(entry, str) and entry not in names:
            raise InputError(
                f"power.exclude: no group is named {entry!r}; {suggest(entry, dict.fromkeys(names))}"
            )
        if isinstance(entry, int) and entry >= len(names):
            raise InputError(
                f"power.exclude: there is no node {entry}; they are numbered 0 to {len(names) - 1}"
            )
    wanted = set(exclude)
    return [index for index, name in enumerate(names) if index in wanted or name in wanted]


def by_group(cluster: Cluster, nodes: int) -> np.ndarray:
    """So many nodes, divided among the groups in proportion to their size."""
    sizes = np.cumsum([0, *(group.count for group in cluster.groups)])
    return np.diff((sizes * min(nodes, sizes[-1]) * 2 + sizes[-1]) // (2 * sizes[-1]))
