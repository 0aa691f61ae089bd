"""A site's [partitions]."""

import math

from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.importing import preemption
from batchcast.experiments.slurm.importing.scheduler import _is_multifactor
from batchcast.experiments.slurm.importing.source import NEEDS_DATABASE, Gap, Source, Table, stated
from batchcast.workloads.slurm.conf import enforces_limits
from batchcast.workloads.slurm.settings import Settings

_EXCLUSIVE_GAPS = {
    "user": "different users' jobs share nodes",
    "topo": "jobs get whole nodes, but not whole parts of the network",
}


def closed_partitions(source: Source) -> set[str]:
    """Those that take no jobs. One in which the snapshot's own jobs ran was open for them."""
    closed = {name for name, line in source.conf.partitions.items() if line.word("State", "up") != "up"}
    if source.log_is_recorded:
        return closed - source.logged_partitions
    return closed


def is_exclusive(line: Settings) -> bool:
    """Whether its jobs get whole nodes. Since 26.05, Slurm says so with the key Exclusive."""
    by_topology = line.peek("ExclusiveTopo").lower() in ("yes", "true", "1")
    return line.word("Exclusive") in ("node", "topo") or by_topology or _sharing(line) == "exclusive"


def partition_tables(source: Source) -> Table:
    closed = closed_partitions(source)
    preemption._add_other_modes(source, source.conf.settings)
    tables = {}
    for name, line in source.conf.partitions.items():
        owner = f"partition {name}"
        if name in closed:
            line.ignore(".*")
            tables[name] = {"closed": True}
            continue
        if line.word("State", "up") != "up":
            source.add_gap(line, "State", "it is left open, since the log's jobs ran in it", owner)
        if _sharing(line) not in ("no", "exclusive", "force:1", "yes:1"):
            reason = "jobs never share a core, since no log says how much that slows them"
            source.gaps.append(Gap("OverSubscribe", _sharing(line).upper(), owner, reason))
        tables[name] = _ranks(source, line) | _limits(source, line, owner) | _preemption(source, line, owner)
        if "PreemptMode" in line and line.peek("PreemptMode") != source.conf.settings.peek("PreemptMode"):
            preemption._add_other_modes(source, line, owner)
        if is_exclusive(line):
            tables[name]["exclusive"] = True
        if line.word("Exclusive") in _EXCLUSIVE_GAPS:
            source.add_gap(line, "Exclusive", _EXCLUSIVE_GAPS[line.word("Exclusive")], owner)
        if line.flag("Default") and source.workload.jobs["partition"].isna().any():
            source.add_gap(line, "Default", "the log's jobs that have no partition run anywhere", owner)
    return stated(tables)


def _sharing(line: Settings) -> str:
    return line.word("OverSubscribe", line.word("Shared", "no"))


def _ranks(source: Source, line: Settings) -> Table:
    """The old key Priority sets both, whatever the other two say."""
    factor = line.number("Priority", line.number("PriorityJobFactor", 1))
    table: Table = {}
    if _is_multifactor(source.conf) and source.conf.settings.number(_keys.WEIGHTS["partition_weight"].name):
        table["priority"] = factor
    if _tier(line) != 1:
        table["tier"] = _tier(line)
    return table


def _tier(line: Settings) -> int:
    return line.number("Priority", line.number("PriorityTier", 1))


def _limits(source: Source, line: Settings, owner: str) -> Table:
    table: Table = {}
    max_time = line.whole_minutes("MaxTime")
    default_time = line.whole_minutes("DefaultTime")
    if 0 < max_time < math.inf:
        table["max_time"] = exact_duration(max_time)
    if 0 < default_time < math.inf:
        table["default_time"] = exact_duration(min(default_time, max_time or math.inf))
    if line.limit("MaxNodes") < math.inf:
        table["max_nodes_per_job"] = line.limit("MaxNodes")
    qos = line.text("QOS").lower()
    if qos in source.database.qos:
        table["qos"] = qos
    elif qos and enforces_limits(source.conf):
        source.add_gap(line, "QOS", NEEDS_DATABASE, owner)
    return table


def _preemption(source: Source, line: Settings, owner: str) -> Table:
    highest = max(map(_tier, source.conf.partitions.values()))
    if preemption._preempts_by(source) != "partition_prio" or _tier(line) == highest:
        line.ignore("PreemptMode|GraceTime")
        return {}
    return preemption._victim_table(source, line, owner, line.number("GraceTime"))
