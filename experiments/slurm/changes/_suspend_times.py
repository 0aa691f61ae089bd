"""SuspendTime. A node takes its own, or else the longest that its partitions set, or else the site's."""

import math
from collections import defaultdict
from dataclasses import dataclass

from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.experiments.slurm.changes._groups import GroupPower
from batchcast.policies.power.saving import PowerSaving
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.editing import Edit
from batchcast.workloads.slurm.hostlist import compress, expand
from batchcast.workloads.slurm.versions import is_before

_KEY = "SuspendTime"


@dataclass(frozen=True)
class _Nodes:
    """Nodes of one group that are in the same partitions, closed ones included."""

    group: GroupPower
    hosts: list[str]
    partitions: tuple[str, ...]

    @property
    def idle_time(self) -> float:
        return self.group.idle_time


def set_times(draft: Draft, saving: PowerSaving, groups: list[GroupPower]) -> None:
    """Give each node that sleeps its simulated time, and leave the site's endless times as they are."""
    sleeping = _by_partitions(draft, groups)
    own = power.node_times(draft.conf) if draft.conf else {}
    wanted = {host: nodes.idle_time for nodes in sleeping for host in nodes.hosts}
    _set_on_node_lines(draft, {host: time for host, time in wanted.items() if host in own})

    heirs = [nodes for nodes in sleeping if not nodes.hosts or not own.keys() >= set(nodes.hosts)]
    times = saving.idle_times
    if groups:
        times = _partition_times(draft, saving, sleeping, heirs)
    if not groups or any(times.keys().isdisjoint(nodes.partitions) for nodes in heirs):
        draft.set(_KEY, _spelled(saving.idle_time))
    for name, time in times.items():
        draft.set(_KEY, _spelled(time), name)
    _add_hidden_partitions(draft, [one for one in heirs if _inherited(one, times, saving) != one.idle_time])
    if not draft.conf:
        draft.remark(
            "A partition's or node's own SuspendTime overrides the site's: change any such line too."
        )
    elif not draft.conf.text and not is_before(draft.conf, (26, 5)):
        draft.remark("A SuspendTime on a NodeName line overrides all others: change any such line too.")


def set_endless(draft: Draft) -> None:
    """Take every time out of force, which turns power saving off."""
    draft.set(_KEY, "INFINITE")
    if not draft.conf:
        draft.remark("Do the same for each partition or node that has a SuspendTime of its own.")
        return
    for partition in power.partition_values(draft.conf, _KEY):
        draft.set(_KEY, "INFINITE", partition)
    _set_on_node_lines(draft, dict.fromkeys(power.node_times(draft.conf), math.inf))


def _by_partitions(draft: Draft, groups: list[GroupPower]) -> list[_Nodes]:
    """The nodes that sleep, but for those that the site keeps on whatever their time."""
    if not draft.conf:
        return [
            _Nodes(group, group.sleeping_hosts, group.spec.partitions) for group in groups if group.sleeps
        ]
    conf = draft.edited_conf()
    kept_on = power.hosts_kept_on(conf)
    found = []
    for group in groups:
        if group.sleeps and not group.hosts:
            found.append(_Nodes(group, [], group.spec.partitions))
        alike = defaultdict(list)
        for host in group.sleeping_hosts:
            if host not in kept_on:
                alike[tuple(conf.partitions_of[host])].append(host)
        found += [_Nodes(group, hosts, partitions) for partitions, hosts in alike.items()]
    return found


def _partition_times(
    draft: Draft, saving: PowerSaving, sleeping: list[_Nodes], heirs: list[_Nodes]
) -> dict[str, float]:
    """A partition can be given no more than the shortest time that any of its nodes should have."""
    ceilings: dict[str, float] = {}
    for nodes in sleeping:
        for name in nodes.partitions:
            ceilings[name] = min(nodes.idle_time, ceilings.get(name, math.inf))
    own = power.partition_values(draft.conf, _KEY) if draft.conf else {}
    endless = {name for name, time in own.items() if math.isinf(time)}
    times = {name: ceilings[name] for name in (*own, *saving.idle_times) if name in ceilings.keys() - endless}
    for _ in heirs:  # giving a partition a time may take its other nodes off the site's
        for nodes in heirs:
            fitting = [name for name in nodes.partitions if ceilings[name] == nodes.idle_time]
            fitting = [name for name in fitting if name not in endless]
            if fitting and _inherited(nodes, times, saving) != nodes.idle_time:
                times[fitting[0]] = nodes.idle_time
    return times


def _inherited(nodes: _Nodes, times: dict[str, float], saving: PowerSaving) -> float:
    return max((times[name] for name in nodes.partitions if name in times), default=saving.idle_time)


def _add_hidden_partitions(draft: Draft, left_over: list[_Nodes]) -> None:
    """These nodes share all their partitions with nodes that should sleep sooner."""
    for nodes in left_over:
        time = _spelled(nodes.idle_time)
        if not (draft.conf and nodes.hosts):
            draft.caution(
                f"{nodes.group.name} should have SuspendTime={time}. "
                "Slurm sets that by partition, so they need a hidden one of their own."
            )
            continue
        name = f"suspend_{nodes.hosts[0]}"
        while draft.in_force("Nodes", name):
            name += "_"
        line = {"Nodes": compress(nodes.hosts), "Hidden": "YES", "State": "INACTIVE", _KEY: time}
        for key, value in line.items():
            draft.set(key, value, name)
        draft.remark(f"The partition {name} takes no jobs. It only gives its nodes their SuspendTime.")


def _set_on_node_lines(draft: Draft, wanted: dict[str, float]) -> None:
    """Change the times of hosts that have their own."""
    if not draft.conf:
        return
    own = power.node_times(draft.conf)
    to_do = {host: time for host, time in wanted.items() if time != own[host]}
    statements = draft.conf.text.statements if draft.conf.text else []
    for statement in statements:
        if statement.kind != "nodename":
            continue
        hosts = expand(statement.subject)
        times = {wanted[host] for host in hosts if host in wanted}
        if len(times) == 1 and not to_do.keys().isdisjoint(hosts):
            draft.edit(Edit(_KEY, _spelled(times.pop()), nodes=statement.subject))
            to_do = {host: to_do[host] for host in to_do.keys() - hosts}
    for time in sorted(set(to_do.values())):
        names = compress(host for host in wanted if to_do.get(host) == time)
        if draft.conf.text:
            draft.caution(f"By hand, give {names} a NodeName line of their own with {_KEY}={_spelled(time)}.")
        else:
            draft.edit(Edit(_KEY, _spelled(time), nodes=names))


def _spelled(seconds: float) -> str:
    return "INFINITE" if math.isinf(seconds) else str(math.ceil(seconds))
