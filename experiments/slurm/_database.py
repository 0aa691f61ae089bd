"""The QOS and associations that a site's database holds, as far as a snapshot shows them."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from batchcast.experiments.slurm import _keys
from batchcast.sim.queue.limits.scopes import Place
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.snapshot import Snapshot, is_snapshot

DEFAULT_QOS = "normal"  # every site has it


@dataclass
class Database:
    """Without a snapshot, it is empty."""

    qos: dict[str, Settings] = field(default_factory=dict)
    associations: list[Settings] = field(default_factory=list)

    @property
    def is_known(self) -> bool:
        return bool(self.qos and self.associations)

    @cached_property
    def default_qos(self) -> set[str]:
        """Those that jobs get without asking."""
        return {DEFAULT_QOS, *(row.peek("DefaultQOS") for row in self.associations)} - {""}

    @cached_property
    def association_counts(self) -> Counter[str]:
        """For each user. A user has one for each account, and may have more for single partitions."""
        return Counter(row.peek("User") for row in self.associations if row.peek("User"))

    @cached_property
    def rows(self) -> dict[Place, Settings]:
        """Each QOS and association, by the place of its table."""
        rows: dict[Place, Settings] = {("qos", name): row for name, row in self.qos.items()}
        for row in self.associations:
            rows.setdefault(association(row.peek("Account"), row.peek("User")), row)
        return rows

    def shown(self, place: Place, key: str) -> str:
        """What sacctmgr showed for a limit. For an association, that may be an inherited one."""
        limit = (_keys.QOS_LIMITS if place[0] == "qos" else _keys.ASSOCIATION_LIMITS).get(key)
        if limit is None or place not in self.rows:
            return ""
        return limit.shown(self.rows[place])


def association(account: str, user: str = "") -> Place:
    """The place of an account, or of a user in it."""
    return ("accounts", account, "users", user) if user else ("accounts", account)


def latest_snapshot(paths: Iterable[str | os.PathLike[str] | None]) -> Snapshot | None:
    """Of the paths for a site's jobs and settings, the snapshot that says what its database holds."""
    snapshots = [Snapshot(path) for path in paths if path and is_snapshot(path)]
    return max(snapshots, key=lambda snapshot: snapshot.until, default=None)


def read_database(snapshot: Snapshot | None) -> Database:
    qos = {row.text("Name"): row for row in read_rows(snapshot, "qos")}
    return Database(qos, read_rows(snapshot, "associations"))


def read_rows(snapshot: Snapshot | None, table: str) -> list[Settings]:
    """A table of a snapshot, without the rows of other clusters that share its database."""
    if not snapshot:
        return []
    place = str(snapshot.file(table))
    rows = [Settings.of(snapshot.spelled(row), place) for row in snapshot.table(table)]
    cluster = snapshot.about.get("cluster", "").lower()
    return [row for row in rows if row.text("Cluster").lower() in (cluster, "") or not cluster]


def is_relative(qos: Settings) -> bool:
    """Whether a QOS's limits on resources are percentages."""
    return qos.options("Flags").has("Relative")


def relative_amounts(conf: SlurmConf, qos: Settings, limit: _keys.LimitField) -> list[float]:
    """What each percentage from 0 to 100 makes of a limit, in our unit. It is empty if that takes none.

    They are of the QOS's partition if it has one, and otherwise of the cluster, whatever the nodes' state.
    """
    if not (is_relative(qos) and limit.resource):
        return []
    hosts = list(conf.nodes)
    for name, line in conf.partitions.items():
        if line.peek("QOS").lower() == qos.text("Name").lower():
            hosts = conf.members[name]
    nodes = [conf.nodes[host] for host in hosts]
    totals = {
        "cpu": sum(node.hardware.cores for node in nodes),
        "node": len(nodes),
        "gres/gpu": sum(count for node in nodes for _, count in node.hardware.gpus),
        "mem": sum(node.line.mebibytes("RealMemory", 1) for node in nodes),
    }
    return [limit.in_our_unit(int(percent * totals[limit.resource] // 100)) for percent in range(101)]
