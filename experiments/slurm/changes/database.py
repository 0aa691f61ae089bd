"""The QOS and associations that a site's database holds, as far as a snapshot shows them."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from batchcast.experiments.slurm.importing import keys
from batchcast.sim.queue.limits.scopes import Place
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
        limit = (keys.QOS_LIMITS if place[0] == "qos" else keys.ASSOCIATION_LIMITS).get(key)
        if limit is None or place not in self.rows:
            return ""
        row = self.rows[place]
        return row.options(limit.field).peek(limit.resource) if limit.resource else row.peek(limit.field)


def association(account: str, user: str = "") -> Place:
    """The place of an account, or of a user in it."""
    return ("accounts", account, "users", user) if user else ("accounts", account)


def read_database(scenario: dict[str, Any]) -> Database:
    """From the latest snapshot that the scenario names, for its settings or its jobs, as `init` does."""
    traces = scenario.get("workload", {}).get("trace") or []
    paths = [scenario.get("slurm", {}).get("conf"), *([traces] if isinstance(traces, str) else traces)]
    snapshots = [Snapshot(path) for path in paths if path and is_snapshot(path)]
    if not snapshots:
        return Database()
    snapshot = max(snapshots, key=lambda one: one.until)
    qos = {row.peek("Name"): row for row in _rows(snapshot, "qos")}
    cluster = snapshot.about.get("cluster", "").lower()
    associations = _rows(snapshot, "associations")
    if cluster:
        associations = [row for row in associations if row.peek("Cluster").lower() in (cluster, "")]
    return Database(qos, associations)


def _rows(snapshot: Snapshot, table: str) -> list[Settings]:
    return [Settings.of(snapshot.spelled(row), str(snapshot.file(table))) for row in snapshot.table(table)]
