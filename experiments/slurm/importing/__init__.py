"""The tables of a scenario that follow a Slurm site, from its slurm.conf or a snapshot.

Each module here reads the settings that it can model. Whatever none of them reads, and is not known to be
beside the point, is listed as not modelled.
"""

from dataclasses import dataclass, field

from batchcast.experiments.slurm.importing import (
    _accounting,
    _cluster,
    _events,
    _partitions,
    power,
    scheduler,
)
from batchcast.experiments.slurm.importing._contradictions import check_limits
from batchcast.experiments.slurm.importing._unmodelled import add_unread, describe
from batchcast.experiments.slurm.importing._usage import add_earlier_usage
from batchcast.experiments.slurm.importing.source import Source, Table
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.table.workload import Workload


@dataclass(frozen=True)
class Imported:
    """A scenario's tables, and what its first lines must say about them."""

    tables: Table  # by their names in a scenario
    notes: list[str]  # choices that the reader should know of
    unmodelled: list[str]  # a line for each setting
    unmodelled_names: list[str] = field(default_factory=list)  # of those settings
    broken_limits: list[str] = field(default_factory=list)  # a line for each limit that the log goes beyond


def import_site(conf: SlurmConf, workload: Workload, snapshot: Snapshot | None = None) -> Imported:
    source = Source(conf, workload, snapshot)
    groups = _cluster.node_groups(source)
    tables: Table = {
        "cluster": {"nodes": [group.table for group in groups]},
        "scheduler": scheduler.scheduler_table(source),
        "power": power.power_table(source, groups),
        "partitions": _partitions.partition_tables(source),
        "qos": _accounting.qos_tables(source),
        "accounts": _accounting.account_tables(source),
        "events": _events.event_tables(source, groups),
    }
    preemptible = [*tables["partitions"].values(), *tables["qos"].values()]
    if any(table.get("preempt_mode") == "requeue" for table in preemptible):
        tables["scheduler"]["requeue_delay"] = scheduler.requeue_delay(conf)
    broken_limits = check_limits(source, tables)
    if snapshot and tables["scheduler"].get("fair_share_weight"):
        add_earlier_usage(source, snapshot, tables)
    add_unread(source)
    names = sorted({gap.name for gap in source.gaps})
    return Imported(tables, source.notes, describe(source.gaps), names, broken_limits)
