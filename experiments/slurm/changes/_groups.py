"""The scenario's groups of nodes, with what a timeout asks of each."""

import math
from dataclasses import dataclass

from batchcast.experiments.scenarios.dotted import Tables
from batchcast.policies.power.saving import PowerSaving, nodes_by_group
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm.hostlist import compress, expand


@dataclass(frozen=True)
class GroupPower:
    """When the nodes of one group sleep, and which of them stay on."""

    spec: NodeGroup
    hosts: list[str]  # empty if the scenario doesn't name them
    idle_time: float
    excluded: list[int]  # positions in the group
    count: int  # for SuspendExcNodes

    @property
    def sleeps(self) -> bool:
        return len(self.excluded) < self.spec.count

    @property
    def sleeping_hosts(self) -> list[str]:
        excluded = set(self.excluded)
        return [host for at, host in enumerate(self.hosts) if at not in excluded]

    @property
    def name(self) -> str:
        return compress(self.hosts) or f"the nodes of {self.spec.name}"


def groups_of(scenario: Tables, saving: PowerSaving, count_key: str) -> list[GroupPower]:
    """Those that the site still has. `count_key` is the key of [power] that SuspendExcNodes stands for."""
    specs = [NodeGroup(**group) for group in scenario["cluster"]["nodes"] if group.get("count", 1)]
    if not specs:
        return []
    times = saving.group_idle_times(specs)
    excluded = set(saving.excluded_nodes(specs))
    counts = nodes_by_group(specs, scenario["power"][count_key], count_key)
    groups = []
    first = 0
    for spec, time, count in zip(specs, times, counts, strict=True):
        hosts = expand(spec.hosts or "")
        if len(hosts) != spec.count:
            hosts = []
        never_sleeps = bool(hosts) and math.isinf(time)
        positions = [at for at in range(spec.count) if never_sleeps or first + at in excluded]
        if spec.retired is None:
            groups.append(GroupPower(spec, hosts, time, positions, int(count)))
        first += spec.count
    return groups
