"""Slurm's power saving: whether it is on, which nodes it spares, and the times that hold for each node."""

import math
import re
from dataclasses import dataclass

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.editing import as_written
from batchcast.workloads.slurm.hostlist import terms
from batchcast.workloads.slurm.versions import is_before

DEFAULTS = {
    "SuspendTime": math.inf,
    "SuspendTimeout": 30,
    "ResumeTimeout": 60,
    "SuspendRate": 60,
    "ResumeRate": 300,
}
COUNTS_BUSY_NODES = (24, 5)  # before this release, a count in SuspendExcNodes is one of idle nodes

_OUT_OF_SERVICE = re.compile(r"\b(DOWN|DRAIN|FAIL|MAINT)", re.IGNORECASE)  # but not POWERED_DOWN


@dataclass(frozen=True)
class Exclusion:
    """An item of SuspendExcNodes."""

    names: str  # as they were written
    hosts: tuple[str, ...]
    count: int  # how many of them stay on; 0 for all


def has_programs(conf: SlurmConf) -> bool:
    """Without both, Slurm powers no node down, whatever SuspendTime is."""
    programs = [conf.settings.text("SuspendProgram"), conf.settings.text("ResumeProgram")]
    return all(programs)


def site_value(conf: SlurmConf, key: str) -> float:
    """One of DEFAULTS, for the whole site."""
    return conf.settings.limit(key, DEFAULTS[key])


def partition_values(conf: SlurmConf, key: str) -> dict[str, float]:
    """A time, for the partitions that have their own."""
    return {name: line.limit(key) for name, line in conf.partitions.items() if key in line}


def host_values(conf: SlurmConf, key: str) -> dict[str, float]:
    """A time for each host: its own, or else the longest that its partitions set, or else the site's."""
    own = node_times(conf) if key == "SuspendTime" else {}
    return _inherited(conf, key) | own


def node_times(conf: SlurmConf) -> dict[str, float]:
    """SuspendTime, for the hosts that have their own, as they may from Slurm 26.05.

    scontrol shows one for every node. It is the node's own if its NodeName line has one, or if neither its
    partitions nor the site explain it.
    """
    files = as_written(conf)
    written = _on_node_lines(files) if files else {}
    inherited = _inherited(conf, "SuspendTime")
    own = {host: time for host, time in written.items() if host in conf.nodes}
    for host, time in _on_node_lines(conf).items():
        if host in own or time != inherited[host]:
            own[host] = time
    return own


def _on_node_lines(conf: SlurmConf) -> dict[str, float]:
    lines = {host: node.line for host, node in conf.nodes.items()}
    return {host: line.limit("SuspendTime") for host, line in lines.items() if "SuspendTime" in line}


def _inherited(conf: SlurmConf, key: str) -> dict[str, float]:
    values = dict.fromkeys(conf.nodes, site_value(conf, key))
    shortest_first = sorted(partition_values(conf, key).items(), key=lambda item: item[1])
    for name, value in shortest_first:
        values |= dict.fromkeys(conf.members[name], value)
    return values


def exclusions(conf: SlurmConf) -> list[Exclusion]:
    found = []
    try:
        for item in _items(conf):
            names, _, count = item.partition(":")
            if not re.fullmatch("[0-9]{0,9}", count):
                raise InputError(count)
            found.append(Exclusion(names, tuple(conf.resolve(names, strict=False)), int(count or 0)))
    except InputError:
        raise conf.settings.error("SuspendExcNodes", 'a list like "n[1-4],fat[1-8]:2"') from None
    return found


def _items(conf: SlurmConf) -> list[str]:
    """Before Slurm 23.02, a count covers all the names since the last count."""
    text = conf.settings.text("SuspendExcNodes")
    if ":" in text and is_before(conf, (23, 2)):
        return re.findall(r"[^:,][^:]*(?::[^,]*)?", text)
    return terms(text)


def hosts_kept_on(conf: SlurmConf) -> set[str]:
    """Those that the site has taken out of power saving: by name, by partition, or by an endless time."""
    own = node_times(conf)
    hosts = {host for host, time in own.items() if math.isinf(time)}
    for name, time in partition_values(conf, "SuspendTime").items():
        if math.isinf(time):
            hosts.update(host for host in conf.members[name] if host not in own)
    for name in conf.settings.names("SuspendExcParts"):
        hosts.update(conf.members.get(name, ()))
    return hosts.union(*(item.hosts for item in exclusions(conf) if not 0 < item.count < len(item.hosts)))


def idle_times(conf: SlurmConf) -> dict[str, float]:
    """SuspendTime, for the hosts that it switches off once the site has its programs."""
    kept_on = hosts_kept_on(conf)
    times = host_values(conf, "SuspendTime")
    return {host: time for host, time in times.items() if math.isfinite(time) and host not in kept_on}


def sleeping_hosts(conf: SlurmConf) -> set[str]:
    """Those that Slurm switches off when they are idle."""
    return set(idle_times(conf)) if has_programs(conf) else set()


def hosts_out_of_service(conf: SlurmConf) -> set[str]:
    """Those that are down, drained, failing or in maintenance, by a snapshot or else by slurm.conf."""
    states = {host: node.line.peek("State") for host, node in conf.nodes.items()}
    for line in conf.down_nodes:
        states |= dict.fromkeys(
            conf.resolve(line.peek("DownNodes"), strict=False), line.peek("State") or "DOWN"
        )
    return {host for host, state in (states | conf.shown_states).items() if _OUT_OF_SERVICE.search(state)}
