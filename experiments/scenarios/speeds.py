"""How fast each job runs on each group of nodes, against the nodes on which its time was recorded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import SpeedSection
from batchcast.sim.queue.kinds import number_rows
from batchcast.sim.spec import NodeGroup, recorded_speeds
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.logged_hosts import logged_hosts
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms.filters import matching


class Speeds:
    """The speeds of a scenario that has any. Call it with jobs, as `Rules.speeds` says."""

    def __init__(self, scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]) -> None:
        self._workload = workload
        self._groups = groups
        self._entries = scenario.cluster.speeds
        # A what-if may leave a group no nodes. The log's jobs ran on it all the same.
        self._written: Sequence[NodeGroup] = scenario.cluster.groups() or groups
        self._recorded = recorded_speeds(self._written)
        for number, entry in enumerate(self._entries):
            _check_nodes(f"cluster.speeds.{number}", entry, self._written)
            if not applies(entry, workload, number):  # it is most likely misspelt
                conditions = ", ".join(_conditions(entry))
                raise InputError(f"cluster.speeds.{number}: no job matches on {conditions}")

    @property
    def any(self) -> bool:
        """Whether some job may not take its recorded time."""
        unlike = any(group.speed != 1 for group in self._groups)
        return unlike or bool(self._entries) or any(speed not in (None, 1) for speed in self._recorded)

    def __call__(self, jobs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        workload = replace(self._workload, jobs=jobs)
        chosen = [_chosen(entry, workload, number) for number, entry in enumerate(self._entries)]
        has_gpus = jobs["gpus"].fillna(0).to_numpy(int) > 0
        columns = [has_gpus, *chosen]
        in_log = self._groups_in_log()
        if in_log:
            columns += [jobs[name].array.codes.astype(np.int32) + 1 for name in ("partition", "gpu_type")]
            has_hosts_of = self._groups_by_hosts(jobs["hosts"].cat.categories)
            columns.append(number_rows(list(has_hosts_of.T))[jobs["hosts"].array.codes])
        rows = number_rows(columns)

        table = []
        for example in np.unique(rows, return_index=True)[1].tolist():
            entries = [entry for entry, flags in zip(self._entries, chosen, strict=True) if flags[example]]
            recorded = 1.0
            if in_log:
                ran_on = np.flatnonzero(has_hosts_of[jobs["hosts"].array.codes[example]]).tolist()
                recorded = self._recorded_speed(jobs.iloc[example], ran_on, in_log, entries)
            table.append(
                [_factor(entries, group, "speed") * group.speed / recorded for group in self._groups]
            )
        return rows, np.array(table)

    def _groups_in_log(self) -> list[int]:
        """The groups of which the scenario says how fast they were in the log."""
        entries = [entry for entry in self._entries if entry.recorded_speed != 1]
        stated = [index for index, speed in enumerate(self._recorded) if speed is not None]
        return stated or (list(range(len(self._written))) if entries else [])

    def _groups_by_hosts(self, host_lists: pd.Index) -> np.ndarray:
        """For each list of hosts and each group, whether it names any. The last row is for no list."""
        known = {
            host: index for index, group in enumerate(self._written) for host in expand(group.hosts or "")
        }
        found = np.zeros((len(host_lists) + 1, len(self._written)), bool)
        if known:
            logged = logged_hosts(host_lists)
            owners = np.array([known.get(host, -1) for host in logged.names.tolist()], int)
            for index in set(known.values()):
                found[:-1, index] = logged.any(owners == index)
        return found

    def _recorded_speed(
        self, job: pd.Series, ran_on: list[int], in_log: list[int], entries: list[SpeedSection]
    ) -> float:
        """That of a job's slowest host. Without hosts, the mean over the cores that it could have run on."""
        groups = ran_on or [index for index in in_log if self._could_run(job, self._written[index])]
        speeds = [
            _factor(entries, self._written[index], "recorded_speed") * (self._recorded[index] or 1)
            for index in groups
        ]
        if ran_on or len(set(speeds)) <= 1:
            return min(speeds, default=1.0)
        cores = [self._written[index].count_in_log * self._written[index].cores for index in groups]
        return float(np.average(speeds, weights=cores if any(cores) else None))

    def _could_run(self, job: pd.Series, group: NodeGroup) -> bool:
        """A partition or a type of GPU that no group has rules nothing out."""
        partitions = set(str(job["partition"]).split(","))
        partitions &= {name for each in self._written for name in each.partitions}
        gpu_type = str(job["gpu_type"]).lower()
        is_known_type = any(gpu_type in each.gpu_types for each in self._written)
        if partitions and partitions.isdisjoint(group.partitions):
            return False
        if is_known_type and gpu_type not in group.gpu_types:
            return False
        return bool(group.gpus) or pd.isna(job["gpus"]) or not job["gpus"]


def applies(entry: SpeedSection, workload: Workload, number: int) -> bool:
    """Whether an entry, which has this number among the scenario's, is for any of these jobs."""
    return bool(_chosen(entry, workload, number).any())


def _chosen(entry: SpeedSection, workload: Workload, number: int) -> np.ndarray:
    return matching(workload, _conditions(entry), f"cluster.speeds.{number}.match")


def _conditions(entry: SpeedSection) -> dict[str, Any]:
    """A type of GPU speeds up only the jobs that use one."""
    return {"gpus": {"min": 1}} | entry.match if entry.gpu_type else entry.match


def _factor(entries: list[SpeedSection], group: NodeGroup, key: str) -> float:
    return float(np.prod([getattr(entry, key) for entry in entries if _covers(entry, group)]))


def _covers(entry: SpeedSection, group: NodeGroup) -> bool:
    has_type = not entry.gpu_type or entry.gpu_type.lower() in group.gpu_types
    return has_type and (not entry.groups or group.name in entry.groups)


def _check_nodes(key: str, entry: SpeedSection, groups: Sequence[NodeGroup]) -> None:
    names = [group.name for group in groups]
    for name in entry.groups:
        if name not in names:
            raise InputError(f"{key}: no group of nodes is named {name!r}; {suggest(name, names)}")
    if not any(_covers(entry, group) for group in groups):
        raise InputError(f"{key}: none of these nodes has the gpu_type {entry.gpu_type!r}")
