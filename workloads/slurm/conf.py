"""A Slurm site's settings, nodes and partitions, from its slurm.conf or from a snapshot."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_NODES
from batchcast.workloads.slurm._statements import ConfText, Statement, read_conf_text
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.nodes import Hardware, _read_hardware
from batchcast.workloads.slurm.settings import Setting, Settings
from batchcast.workloads.slurm.snapshot import Row, Snapshot, is_snapshot

# How scontrol prints a setting that isn't set, and the units that it puts after numbers.
_UNSET = ("", "(null)", "N/A", "NONE", "GLOBAL")
_UNIT = re.compile(r"(?<=\d) (sec|min|nodes/min)$")
_NODE_KEYS = ("realmemory", "memspeclimit", "gres", "weight", "suspendtime", "restrictedcorespergpu")
_CPU_KEYS = ("sockets", "corespersocket", "threadspercore", "corespeccount", "cpuspeclist")
_POWER_KEYS = ("suspendtime", "suspendtimeout", "resumetimeout")


@dataclass(frozen=True)
class ConfNode:
    """A node as Slurm is configured to have it."""

    hardware: Hardware
    line: Settings  # shared by the nodes of one NodeName line


@dataclass
class SlurmConf:
    """What Slurm has in force. DEFAULT lines are already merged into those that follow them."""

    source: Path
    settings: Settings = field(default_factory=Settings)
    nodes: dict[str, ConfNode] = field(default_factory=dict)
    partitions: dict[str, Settings] = field(default_factory=dict)
    node_sets: dict[str, Settings] = field(default_factory=dict)
    down_nodes: list[Settings] = field(default_factory=list)
    text: ConfText | None = None  # a snapshot may lack it
    shown_states: dict[str, str] = field(default_factory=dict)  # by host, when the snapshot was taken

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The hosts of each partition."""
        return {name: self.hosts(line, "Nodes") for name, line in self.partitions.items()}

    @cached_property
    def partitions_of(self) -> defaultdict[str, list[str]]:
        """The partitions of each host."""
        partitions = defaultdict(list)
        for name, hosts in self.members.items():
            for host in hosts:
                partitions[host].append(name)
        return partitions

    def hosts(self, line: Settings, key: str) -> list[str]:
        """The hosts that a setting names, by themselves, by node set or as ALL."""
        try:
            return self.resolve(line.text(key))
        except InputError as error:
            place = next(iter(line)).place
            raise InputError(f"{place}: {key}: {error}") from None

    def resolve(self, names: str, strict: bool = True) -> list[str]:
        """The hosts behind such names. Unless `strict`, unknown names are passed over."""
        return list(dict.fromkeys(self._resolve(names, strict, self.node_sets)))

    def _resolve(self, names: str, strict: bool, node_sets: dict[str, Settings]) -> Iterator[str]:
        for name in expand(names):
            if name in self.nodes:
                yield name
            elif name.upper() == "ALL":
                yield from self.nodes
            elif name in node_sets:
                feature = node_sets[name].text("Feature")
                yield from self._resolve(node_sets[name].text("Nodes"), strict, {})
                yield from (host for host, node in self.nodes.items() if feature in node.hardware.features)
            elif strict:
                raise InputError(f"no NodeName line defines {name}")


def read_slurm_conf(path: str | os.PathLike[str]) -> SlurmConf:
    """Read a slurm.conf with the files that it includes, or the settings in a snapshot."""
    conf = _from_snapshot(Snapshot(path)) if is_snapshot(path) else _from_text(read_conf_text(Path(path)))
    if not conf.nodes:
        raise InputError(f"{path}: no NodeName line defines a node; is this a slurm.conf?")
    return conf


def enforces_limits(conf: SlurmConf) -> bool:
    """Whether the limits of QOS and associations hold. A partition's own always do."""
    enforced = conf.settings.text("AccountingStorageEnforce").lower().split(",")
    return bool({"limits", "safe", "all", "2"}.intersection(enforced))


def describes_site(snapshot: Snapshot) -> bool:
    """Whether a snapshot has settings and nodes, from scontrol or else from the site's files."""
    return _has_scontrol(snapshot) or (snapshot.folder / "conf" / "slurm.conf").is_file()


def _has_scontrol(snapshot: Snapshot) -> bool:
    return snapshot.has("config") and snapshot.has("partitions") and bool(snapshot.records("nodes"))


def _from_text(text: ConfText) -> SlurmConf:
    conf = SlurmConf(text.main, text=text)
    of_site: list[Setting] = []
    defaults: defaultdict[str, list[Setting]] = defaultdict(list)
    for statement in text.statements:
        if not statement.kind:
            of_site += statement.settings
            continue
        own_name, *own = statement.settings
        if statement.subject.upper() == "DEFAULT":
            defaults[statement.kind] += own
            continue
        line = Settings([own_name, *defaults[statement.kind], *own])
        line.text(statement.kind)
        if statement.kind == "nodename":
            _add_nodes(conf, statement, line)
        elif statement.kind == "partitionname":
            conf.partitions[statement.subject] = line
        elif statement.kind == "nodeset":
            conf.node_sets[statement.subject] = line
        elif statement.kind == "downnodes":
            conf.down_nodes.append(line)
    conf.settings = Settings(of_site)
    return conf


def _add_nodes(conf: SlurmConf, statement: Statement, line: Settings) -> None:
    try:
        hosts = expand(statement.subject)
        if not hosts:
            raise InputError("NodeName names no node")
        if len(conf.nodes) + len(hosts) > MAX_NODES:
            raise InputError(f"more than the limit of {MAX_NODES:,} nodes")
        if known := conf.nodes.keys() & hosts:
            raise InputError(f"node {min(known)} is defined twice")
    except InputError as error:
        raise InputError(f"{statement.settings[0].place}: {error}") from None
    conf.nodes |= dict.fromkeys(hosts, ConfNode(_read_hardware(line), line))


class ShownSettings:
    """What scontrol showed is in force, whatever the site's files say. They fill in what it doesn't show."""

    def __init__(self, snapshot: Snapshot) -> None:
        file = snapshot.folder / "conf" / "slurm.conf"
        try:
            self.written = _from_text(read_conf_text(file))
        except InputError:  # the files, or one that they include, were left out
            self.written = SlurmConf(file)

        # scontrol prints NO_NORMAL_ALL when any one of those flags is set.
        self.configuration = snapshot.settings("config")
        flags = self.written.settings.peek("PriorityFlags")
        if "NO_NORMAL_ALL" in self.configuration.get("priorityflags", "") and "NO_NORMAL" in flags.upper():
            self.configuration["priorityflags"] = flags

        # An older scontrol doesn't show a partition's times for power saving.
        self.partitions = snapshot.records("partitions")
        for record in self.partitions:
            line = self.written.partitions.get(record.get("partitionname", ""), Settings())
            for key in filter(line.__contains__, _POWER_KEYS):
                record.setdefault(key, line.peek(key))


def _from_snapshot(snapshot: Snapshot) -> SlurmConf:
    if _has_scontrol(snapshot):
        conf = _from_scontrol(snapshot)
    else:
        conf = _from_text(read_conf_text(snapshot.folder / "conf" / "slurm.conf"))
    # The version of the commands stands in for that of the controller.
    version = Settings.of({"SLURM_VERSION": snapshot.about.get("version", "")}, str(snapshot.folder))
    conf.settings = Settings([*version, *conf.settings])
    return conf


def _from_scontrol(snapshot: Snapshot) -> SlurmConf:
    shown = ShownSettings(snapshot)
    settings = _shown(snapshot, "config", shown.configuration)
    conf = SlurmConf(snapshot.folder, settings, node_sets=shown.written.node_sets, text=shown.written.text)
    alike: dict[tuple[Setting, ...], ConfNode] = {}
    for record in snapshot.records("nodes"):
        line = _shown(snapshot, "nodes", _as_node_line(record))
        if tuple(line) not in alike:
            alike[tuple(line)] = ConfNode(_read_hardware(line), line)
        conf.nodes[_name(record, "nodename", snapshot.file("nodes"))] = alike[tuple(line)]
        conf.shown_states[record["nodename"]] = record.get("state", "")
    for record in shown.partitions:
        name = _name(record, "partitionname", snapshot.file("partitions"))
        known_hosts = {"nodes": ",".join(conf.resolve(record.get("nodes", ""), strict=False))}
        conf.partitions[name] = _shown(snapshot, "partitions", record | known_hosts)
        conf.partitions[name].ignore("PartitionName")
    return conf


def _name(record: Row, key: str, file: Path) -> str:
    if not record.get(key):
        raise InputError(f"{file}: a line has no {key}; it should be as `scontrol -o show` prints it")
    return record[key]


def _shown(snapshot: Snapshot, file: str, record: Row) -> Settings:
    values = {key: _UNIT.sub("", value) for key, value in record.items() if value not in _UNSET}
    return Settings.of(snapshot.spelled(values), str(snapshot.file(file)))


def _as_node_line(record: Row) -> Row:
    """A node's state is left out, since it is that of one moment. The snapshot's events tell its history."""
    line = {key: record.get(key, "") for key in _NODE_KEYS}
    line["features"] = record.get("availablefeatures", "")
    if "FUTURE" in record.get("state", ""):
        line["state"] = "FUTURE"
    if "cpuefctv" in record:
        return line | {"cpus": record["cpuefctv"]}
    return line | {"cpus": record.get("cputot", "")} | {key: record.get(key, "") for key in _CPU_KEYS}
