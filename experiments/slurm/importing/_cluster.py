"""A site's nodes, in groups that are alike in every way that a scenario can tell apart."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from batchcast.experiments.files.toml_text import exact_size
from batchcast.experiments.slurm.importing._partitions import closed_partitions, is_exclusive
from batchcast.experiments.slurm.importing.source import MOST_NAMED, Gap, Source, Table, stated
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm import history, power
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.slurm.nodes import Hardware, other_resources
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.versions import is_before
from batchcast.workloads.units import some

_OUT_OF_SERVICE = ("down", "drain", "fail", "failing")
_LONGEST_TIMEOUT_S = 2**16 - 1  # Slurm keeps SuspendTimeout in 16 bits


@dataclass(frozen=True)
class Group:
    hosts: list[str]
    table: Table  # its [[cluster.nodes]]


@dataclass(frozen=True)
class _Kind:
    hardware: Hardware
    partitions: tuple[str, ...]
    shutdown_time: float
    counted_in: tuple[str, ...] = ()  # the sets of which SuspendExcNodes keeps some nodes on
    suspend_time: float | None = None  # where the nodes have their own
    added: int | None = None
    retired: int | None = None


def node_groups(source: Source) -> list[Group]:
    """The nodes that can run jobs: not those in no open partition, such as login nodes, nor those down."""
    kinds = _kinds(source)
    if not kinds:
        raise InputError(f"{source.conf.source}: no open partition has a node that can run jobs")
    partition_lists = {kind.partitions for kind in kinds.values()}
    counts_memory = {names: _counts_memory(source, names) for names in sorted(partition_lists)}
    if not all(counts_memory.values()):
        source.notes.append(
            "Memory is left out where, by its SelectTypeParameters, Slurm doesn't place jobs by it."
        )
    alike = defaultdict(list)
    for host, kind in kinds.items():
        hardware = kind.hardware
        if not counts_memory[kind.partitions]:
            hardware = replace(hardware, memory_mib=None)
        alike[replace(kind, hardware=hardware)].append(host)
    names = _names(source.conf, list(alike.values()))
    _add_notes(source, list(kinds))
    return [
        Group(hosts, _table(source, name, hosts, kind))
        for name, (kind, hosts) in zip(names, alike.items(), strict=True)
    ]


def _kinds(source: Source) -> dict[str, _Kind]:
    conf = source.conf
    closed = closed_partitions(source)
    unavailable = _unavailable(source)
    shutdown_times = power.host_values(conf, "SuspendTimeout")
    own_times = power.node_times(conf)
    counted = {item.names: set(item.hosts) for item in power.exclusions(conf) if item.count}
    kinds = {}
    for host, node in conf.nodes.items():
        partitions = tuple(name for name in conf.partitions_of[host] if name not in closed)
        if host not in unavailable and (partitions or not conf.partitions):
            counted_in = tuple(names for names, hosts in counted.items() if host in hosts)
            kinds[host] = _Kind(
                node.hardware, partitions, shutdown_times[host], counted_in, own_times.get(host)
            )
    if idle := [host for host in conf.nodes if host not in kinds and host not in unavailable]:
        source.notes.append(f"Left out with their energy, as in no open partition: {compress(idle)}.")
    if source.log_is_recorded:
        return _with_history(source, kinds)
    return kinds


def _unavailable(source: Source) -> set[str]:
    """Nodes that are yet to come, and those that slurm.conf takes out of service."""
    conf = source.conf
    states = {host: node.line.word("State") for host, node in conf.nodes.items()}
    for line in conf.down_nodes:
        states |= dict.fromkeys(conf.hosts(line, "DownNodes"), line.word("State", "down"))
    down_returns = conf.settings.number("ReturnToService") == 2
    out = [host for host, state in states.items() if state in _OUT_OF_SERVICE]
    out = [host for host in out if not (down_returns and states[host] == "down")]
    if out:
        source.notes.append(f"Left out, because their State keeps jobs off them: {compress(out)}.")
    return {*out, *(host for host, state in states.items() if state == "future")}


def _with_history(source: Source, kinds: dict[str, _Kind]) -> dict[str, _Kind]:
    """Add the nodes that have left Slurm since the log began, and the dates on which nodes came and went."""
    stays = history.stays(source.rows("events"))
    gone = [host for host in stays if host not in source.conf.nodes]
    if gone:
        kinds = kinds | _guess_kinds(source, gone, kinds)
    for host in kinds.keys() & stays.keys():
        retired = None if host in source.conf.nodes else stays[host][-1].end
        kinds[host] = replace(kinds[host], added=stays[host][0].start, retired=retired)
    return kinds


def _guess_kinds(source: Source, gone: list[str], kinds: dict[str, _Kind]) -> dict[str, _Kind]:
    """Slurm keeps only the name of a node that is gone. Take a namesake's hardware, or else what it held."""
    namesakes = {_stem(host): kind for host, kind in kinds.items()}
    shutdown_time = power.site_value(source.conf, "SuspendTimeout")
    guessed = {}
    for host, (hardware, partitions) in history.seen_on_hosts(source.runs, gone, _stem).items():
        namesake = namesakes.get(_stem(host))
        if namesake and namesake.hardware.cores >= hardware.cores:
            hardware = namesake.hardware
        guessed[host] = _Kind(hardware, partitions, shutdown_time)
    if guessed:
        source.notes.append(
            f"These nodes have left Slurm, so their hardware is a guess: {compress(guessed)}."
        )
    return guessed


def _table(source: Source, name: str, hosts: list[str], kind: _Kind) -> Table:
    hardware = kind.hardware
    if len(hardware.gpus) > 1:
        gres = ",".join(f"gpu:{gpu_type}:{count}" for gpu_type, count in hardware.gpus)
        reason = "a node's GPUs are one pool, so jobs that ask for a scarce type wait too little"
        source.gaps.append(Gap("Gres", gres, f"nodes {compress(hosts)}", reason))
    gpu_types = [gpu_type for gpu_type, _ in hardware.gpus if gpu_type]
    table = {
        "name": name,
        "hosts": compress(hosts),
        "count": len(hosts),
        "cores": hardware.cores,
        "memory": hardware.memory_mib and exact_size(hardware.memory_mib),
        "gpus": sum(count for _, count in hardware.gpus),
        "gpu_type": gpu_types[0] if len(gpu_types) == 1 else gpu_types,
        "features": hardware.features,
        "partitions": kind.partitions,
        "exclusive": _takes_one_job(source, kind.partitions),
        "added": kind.added and source.date(kind.added),
        "retired": kind.retired and source.date(kind.retired),
    }
    table = stated(table)
    if hardware.weight != 1:
        table["weight"] = hardware.weight
    # A node can't be woken before SuspendTimeout has passed, however fast it really stops.
    return table | {"shutdown_time": int(min(kind.shutdown_time, _LONGEST_TIMEOUT_S))}


def _takes_one_job(source: Source, partitions: tuple[str, ...]) -> bool:
    """Whether nodes must be marked exclusive themselves.

    A partition's flag is enough for the jobs that name it, and a what-if can then turn that off. Its nodes
    stand in for it only where the log doesn't say that any job ran in it.
    """
    conf = source.conf
    if _is_linear(conf):
        return True
    lines = [conf.partitions[name] for name in partitions if name in conf.partitions]
    if not (lines and all(map(is_exclusive, lines))):
        return False
    named = source.logged_partitions
    some_run_anywhere = source.workload.jobs["partition"].isna().any() or named - conf.partitions.keys()
    return bool(some_run_anywhere) and named.isdisjoint(partitions)


def _is_linear(conf: SlurmConf) -> bool:
    """Whether every job gets whole nodes, which was the default before Slurm 23.11."""
    default = "linear" if is_before(conf, (23, 11)) else "cons_tres"
    return conf.settings.word("SelectType", default) == "linear"


def _counts_memory(source: Source, partitions: tuple[str, ...]) -> bool:
    """Whether Slurm counts memory when it places jobs on the nodes of these partitions."""
    conf = source.conf
    by_default = _has_memory(conf.settings, not _is_linear(conf))
    lines = {name: conf.partitions[name] for name in partitions if name in conf.partitions}
    counted = {name: _has_memory(line, by_default) for name, line in lines.items()}
    if not counted or _is_linear(conf) or "cr_cpu" in conf.settings.peek("SelectTypeParameters").lower():
        return by_default  # Slurm then ignores what a partition says
    for name in counted:
        if not counted[name] and any(counted.values()):
            reason = "memory is left out on its nodes, for their other partitions too"
            source.add_gap(lines[name], "SelectTypeParameters", reason, f"partition {name}")
    return all(counted.values())


def _has_memory(line: Settings, default: bool) -> bool:
    options = line.options("SelectTypeParameters")
    units = ("CR_CPU", "CR_Core", "CR_Socket")
    with_memory = [unit for unit in ("CR", *units) if options.has(f"{unit}_Memory")]
    without_memory = [unit for unit in units if options.has(unit)]
    if with_memory or without_memory:
        return bool(with_memory)
    return default


def _add_notes(source: Source, hosts: list[str]) -> None:
    conf = source.conf
    by_line = defaultdict(list)
    for host in filter(conf.nodes.__contains__, hosts):
        by_line[conf.nodes[host].line].append(host)
    for line, alike in by_line.items():
        for item in other_resources(line):
            source.gaps.append(Gap("Gres", item, f"nodes {compress(alike)}", "only GPUs are counted"))
    owners = {"": conf.settings} | {f"partition {name}": line for name, line in conf.partitions.items()}
    for owner, line in owners.items():
        if "cr_socket" in line.peek("SelectTypeParameters").lower():
            source.add_gap(line, "SelectTypeParameters", "jobs get cores, not whole sockets", owner)
    if "SelectType" not in conf.settings and "SLURM_VERSION" not in conf.settings:
        source.notes.append(
            "Without a SelectType, jobs share nodes, as they do since Slurm 23.11. "
            "For an older one, add `exclusive = true` to each group."
        )
    if conf.partitions and (unknown := sorted(source.logged_partitions - conf.partitions.keys())):
        names = some(unknown, MOST_NAMED)
        source.notes.append(f"Slurm lacks the log's partitions {names}, so their jobs run anywhere.")


def _names(conf: SlurmConf, groups: list[list[str]]) -> list[str]:
    """Each group is named by its hosts' stem, or by its first host where that would be ambiguous.

    Some keys take groups and partitions alike, so a partition's name is taken unless it means the same nodes.
    """
    stems = Counter(_stem(hosts[0]) for hosts in groups)
    names = []
    for hosts in groups:
        stem = _stem(hosts[0])
        is_clear = stems[stem] == 1 and set(conf.members.get(stem, hosts)) == set(hosts)
        names.append(stem if is_clear else hosts[0])
    return names


def _stem(host: str) -> str:
    return host.rstrip("0123456789-_") or host
