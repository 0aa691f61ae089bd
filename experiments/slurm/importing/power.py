"""A site's [power]."""

import math
from collections import Counter
from collections.abc import Iterable

from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.importing._cluster import Group
from batchcast.experiments.slurm.importing.source import Gap, Source, Table, stated
from batchcast.policies.power.saving import PowerSaving, nodes_by_group
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.slurm.versions import is_before, is_since


def power_table(source: Source, groups: list[Group]) -> Table:
    """The exclusions and rates are there even while power saving is off, since they bind any timeout."""
    conf = source.conf
    kept_on = power.hosts_kept_on(conf)
    hosts = [host for group in groups for host in group.hosts if host in conf.nodes]
    all_times = power.idle_times(conf)
    times = {host: all_times[host] for host in hosts if host in all_times}
    has_programs = power.has_programs(conf)
    if times and not has_programs:
        source.notes.append("Power saving is off: SuspendTime needs both SuspendProgram and ResumeProgram.")

    table: Table = {"policy": "always-on"}
    if times and has_programs:
        table = {"policy": "timeout"} | _idle_times(source, groups, times)
        kept_on |= {host for host in hosts if host not in times}
    for key, name in _keys.POWER_RATES.items():
        table[key] = conf.settings.number(name, int(power.DEFAULTS[name]))
    return table | stated({"exclude": _exclude(groups, kept_on)}) | _counts_table(source, groups)


def count_key(conf: SlurmConf | None) -> str:
    """The key of [power] that the counts in SuspendExcNodes stand for in the site's release."""
    return "spare_nodes" if is_before(conf, power.COUNTS_BUSY_NODES) else "min_nodes"


def _idle_times(source: Source, groups: list[Group], times: dict[str, float]) -> Table:
    """The times of the site and its partitions, and then those of the groups that these don't explain."""
    if len(set(times.values())) == 1:
        return {"idle_time": _commonest(times.values())}
    site_time = power.site_value(source.conf, "SuspendTime")
    idle_time = int(site_time) if math.isfinite(site_time) else _commonest(times.values())
    in_use = {name for group in groups for name in group.table.get("partitions", ())}
    own = power.partition_values(source.conf, "SuspendTime")
    idle_times = {name: int(time) for name, time in own.items() if name in in_use and time < math.inf}

    specs = [NodeGroup(**group.table) for group in groups]
    explained = PowerSaving(idle_time=idle_time, idle_times=dict(idle_times)).group_idle_times(specs)
    for group, inherited in zip(groups, explained, strict=True):
        time = _time_of_group(source, group, times)
        if time not in (None, inherited):
            idle_times[group.table["name"]] = time
    return {"idle_time": idle_time, "idle_times": idle_times}


def _time_of_group(source: Source, group: Group, times: dict[str, float]) -> int | None:
    hosts = [host for host in group.hosts if host in times]
    if not hosts:
        return None
    time = _commonest(times[host] for host in hosts)
    if others := [host for host in hosts if times[host] != time]:
        reason = f"they take {time} s, like the rest of their group"
        source.gaps.append(Gap("SuspendTime", f"{times[others[0]]:.0f}", f"nodes {compress(others)}", reason))
    return time


def _commonest(times: Iterable[float]) -> int:
    return int(Counter(times).most_common(1)[0][0])


def _exclude(groups: list[Group], kept_on: set[str]) -> list[str | int]:
    """Whole groups go by name, and other nodes by number."""
    exclude: list[str | int] = []
    first = 0
    for group in groups:
        if kept_on.issuperset(group.hosts):
            exclude.append(group.table["name"])
        else:
            exclude += [number for number, host in enumerate(group.hosts, first) if host in kept_on]
        first += len(group.hosts)
    return exclude


def _counts_table(source: Source, groups: list[Group]) -> Table:
    """The counts in SuspendExcNodes, with what is doubtful about them in the site's release."""
    counts = _counts(source, groups)
    if not counts:
        return {}
    if is_before(source.conf, power.COUNTS_BUSY_NODES):
        reason = "the replay boots a node when too few are idle, and Slurm only keeps those that are on"
        source.add_gap(source.conf.settings, "SuspendExcNodes", reason)
    elif not is_since(source.conf, power.COUNTS_BUSY_NODES):
        source.notes.append(
            "The counts in SuspendExcNodes include busy nodes, as from Slurm 24.05. "
            "For an earlier Slurm, rename min_nodes to spare_nodes."
        )
    return {count_key(source.conf): counts}


def _counts(source: Source, groups: list[Group]) -> dict[str, int]:
    """A group is wholly inside a counted set or wholly outside it, because groups are split that way."""
    counts: Counter[str] = Counter()
    for item in power.exclusions(source.conf):
        inside = [group.table for group in groups if group.hosts[0] in item.hosts]
        if not item.hosts:
            source.gaps.append(Gap("SuspendExcNodes", item.names, reason="no node is known by that name"))
        if not inside or not 0 < item.count < len(item.hosts):
            continue
        if len(inside) > 1:
            reason = "the count is divided among its groups of nodes, by their sizes"
            source.gaps.append(Gap("SuspendExcNodes", f"{item.names}:{item.count}", reason=reason))
        shares = nodes_by_group([NodeGroup(count=table["count"]) for table in inside], item.count, "")
        counts |= Counter({table["name"]: int(share) for table, share in zip(inside, shares, strict=True)})
    return dict(counts)
