"""What a log shows of its nodes' power: what its meters read, and whether its "cores" are whole nodes.

A group's figures depend only on the log before any transform, and on the group's own cores, GPUs and
hosts. So they are the same for a baseline and its variants.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import expand

FEWEST_JOBS = 5  # for a fit
_METERED_COLUMNS = ["power_w", "runtime", "cores", "nodes", "gpus", "gpu_type", "hosts"]
# Serial jobs have as many cores as nodes on any cluster, so wider ones must do this share of the work.
_LEAST_WIDE_WORK = 0.05
_MOST_WORK = 0.5
_LEAST_CORES = 0.5  # of a node's, for a job with all its GPUs to count as filling it


class Fit(NamedTuple):
    """The mean draw of a full node, and the number of metered jobs that show it."""

    watts: float
    jobs: int


@dataclass(frozen=True, eq=False)
class PowerEvidence:
    """The part of a log that tells about its nodes' watts."""

    metered: pd.DataFrame  # the jobs that have a `power_w`
    counts_nodes: bool  # as its cores
    gpu_work: float  # the share of the core-time that is of jobs with GPUs

    @classmethod
    def of(cls, jobs: pd.DataFrame) -> Self:
        metered = jobs.loc[jobs["power_w"] > 0, _METERED_COLUMNS]
        gpu_work = _share_of_work(jobs, jobs["gpus"] > 0) if jobs["gpus"].count() else 0.0
        return cls(metered, _counts_nodes(jobs), gpu_work)

    @property
    def counts_gpus(self) -> bool:
        return self.gpu_work > 0

    def completed(self, groups: Sequence[NodeGroup], inferred: bool) -> list[NodeGroup]:
        """The groups, with the keys that they leave to the log. It suggested them, if they are `inferred`."""
        too_many_gpus = inferred and self.doubts_gpus(groups)
        return [self._completed(group, too_many_gpus) for group in groups]

    def doubts_gpus(self, groups: Sequence[NodeGroup]) -> bool:
        """Whether all nodes have GPUs though most work uses none, as when a log doesn't say which have."""
        return 0 < self.gpu_work < _MOST_WORK and all(group.gpus for group in groups)

    def _completed(self, group: NodeGroup, too_many_gpus: bool) -> NodeGroup:
        if group.core_is_node is None and group.cores == 1 and self.counts_nodes:
            group = group.model_copy(update={"core_is_node": True})
        if group.gpus_follow_cores is None and group.gpus and group.is_one_core_node and not self.counts_gpus:
            group = group.model_copy(update={"gpus_follow_cores": True})
        if group.gpu_idle_watts is None and too_many_gpus:
            group = group.model_copy(update={"gpu_idle_watts": 0.0})
        if group.metered_watts is None and not group.states_busy_watts and (fit := self.fit(group)):
            group = group.model_copy(update={"metered_watts": fit.watts})
        return group

    def fit(self, group: NodeGroup) -> Fit | None:
        """Scale the group's assumed watts until the jobs that filled such nodes use their metered energy."""
        if len(self.metered) < FEWEST_JOBS:
            return None
        jobs = self._filling(group)
        if len(jobs) < FEWEST_JOBS:
            return None
        hardware = group.model_dump(
            include={"cores", "gpus", "gpu_type", "core_is_node", "gpus_follow_cores"}
        )
        assumed = NodeGroup(**hardware, gpu_idle_watts=0 if group.gpu_idle_watts == 0 else None)
        running = np.interp(jobs["cores"] / jobs["nodes"], range(group.cores + 1), assumed.running_watts())
        expected = jobs["nodes"] * running + jobs["gpus"] * assumed.busy_gpu_watts()
        scale = np.average(jobs["power_w"] / expected, weights=expected * jobs["runtime"])
        return Fit(float(f"{scale * assumed.full_watts():.4g}"), len(jobs))

    def _filling(self, group: NodeGroup) -> pd.DataFrame:
        """The metered jobs that filled nodes like these: all their cores, or all their GPUs and most cores.

        A meter reads a whole node, so what it gives to a smaller job depends on that job's neighbours.
        """
        jobs = self.metered
        nodes = jobs["nodes"].astype(float).fillna(np.ceil(jobs["cores"] / group.cores))
        gpus = jobs["gpus"].astype(float).fillna(0)
        share = jobs["cores"] / (nodes * group.cores)
        fills = (gpus == nodes * group.gpus) & share.between(_LEAST_CORES if group.gpus else 1, 1)
        # Jobs that ask for no GPU may have run on other nodes, which matters unless GPUs make no difference.
        if group.gpu_idle_watts == 0 or (group.gpus_follow_cores and not self.counts_gpus):
            fills |= (gpus == 0) & (share == 1)
        if group.gpu_types:
            types = jobs["gpu_type"].cat.categories
            fills &= ~jobs["gpu_type"].isin(types[~types.str.lower().isin(group.gpu_types)])
        jobs = jobs.assign(nodes=nodes, gpus=gpus)[fills]
        if group.hosts and self.metered["hosts"].count():
            hosts = _names(group.hosts)
            lists = [names for names in jobs["hosts"].dropna().unique() if _is_within(names, hosts)]
            jobs = jobs[jobs["hosts"].isin(lists)]
        return jobs


def _counts_nodes(jobs: pd.DataFrame) -> bool:
    """Whether each job has one core for each of its nodes, and not just because the jobs are serial."""
    if not jobs["nodes"].count() or (jobs["nodes"] != jobs["cores"]).any():
        return False
    if jobs["exclusive"].fillna(False).all():
        return True
    return _share_of_work(jobs, jobs["nodes"] > 1) >= _LEAST_WIDE_WORK


def _share_of_work(jobs: pd.DataFrame, chosen: pd.Series) -> float:
    return float(np.average(chosen.to_numpy(bool, na_value=False), weights=jobs["cores"] * jobs["runtime"]))


def _is_within(names: str, hosts: frozenset[str]) -> bool:
    own = _names(names)
    return bool(own) and own <= hosts


def _names(hosts: str) -> frozenset[str]:
    """The names in a host list. One that can't be read shows nothing about any node."""
    try:
        return frozenset(expand(hosts))
    except InputError:
        return frozenset()
