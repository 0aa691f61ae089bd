"""What is known about a site, and what has been said about it while its scenario is made."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from batchcast.experiments.slurm._database import Database, read_database, read_rows
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.history import recorded_runs
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.snapshot import Snapshot
from batchcast.workloads.table.workload import Workload

Table = dict[str, Any]

MOST_NAMED = 10  # in a note
NEEDS_DATABASE = "what it works on is in Slurm's database, which `batchcast collect` reads"


@dataclass(frozen=True)
class Gap:
    """A setting that is not modelled, or only in part."""

    name: str
    value: str
    owner: str = ""  # such as "partition main"; empty for the whole site
    reason: str = ""


@dataclass
class Source:
    conf: SlurmConf
    workload: Workload
    snapshot: Snapshot | None
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def add_gap(self, settings: Settings, key: str, reason: str, owner: str = "") -> None:
        self.gaps.append(Gap(key, settings.text(key), owner, reason))

    @cached_property
    def database(self) -> Database:
        return read_database(self.snapshot)

    def rows(self, table: str) -> list[Settings]:
        return read_rows(self.snapshot, table)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Every run of a job in the snapshot, those that had not ended included."""
        assert self.snapshot
        return recorded_runs(self.snapshot)

    @cached_property
    def log_is_recorded(self) -> bool:
        """Whether the jobs are the snapshot's own, so that they are known to have run at this site."""
        if not self.snapshot:
            return False
        folder = self.snapshot.folder.resolve()
        return any(folder in Path(file).resolve().parents for file in self.workload.inputs)

    @cached_property
    def logged_partitions(self) -> set[str]:
        lists = self.workload.jobs["partition"].dropna().unique()
        return {name for names in lists for name in names.split(",")}

    @cached_property
    def logged_partitions_of(self) -> dict[tuple[str, str], set[str]]:
        """The same, by account and user."""
        found = defaultdict(set)
        owners = self.workload.jobs[["account", "user", "partition"]].drop_duplicates().dropna()
        for account, user, names in owners.itertuples(index=False):
            found[account, user].update(names.split(","))
        return found

    def date(self, unix_time: float) -> str:
        """A moment for a scenario: the site's local time, with its offset."""
        return datetime.fromtimestamp(unix_time, ZoneInfo(self.workload.timezone or "UTC")).isoformat()


def stated(table: Table) -> Table:
    """The keys that say something."""
    return {key: value for key, value in table.items() if value}
