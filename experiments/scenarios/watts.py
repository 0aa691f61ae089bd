"""What a log shows of its nodes' power: what its meters read, and whether its "cores" are whole nodes.

A group's figures depend only on the log before any transform, and on the group's own cores, GPUs and
hosts. So they are the same for a baseline and its variants.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.logged_hosts import logged_hosts
from batchcast.workloads.table.workload import NodeShape, Workload

FEWEST_JOBS = 5  # for a fit
_METERED_COLUMNS = ["power_w", "runtime", "cores", "nodes", "gpus", "gpu_type", "hosts"]
# Serial jobs have as many cores as nodes on any cluster, so wider ones must do this share of the work.
_LEAST_WIDE_WORK = 0.05
_MOST_WORK = 0.5
_LEAST_CORES = 0.5  # of a node's, for a job with all its GPUs to count as filling it
# With more times the reference's watts a core, the log's nodes may be just the used part of larger ones.
_MOST_SCALE = 4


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
    machine: tuple[NodeShape, ...]  # as the log suggests it

    @classmethod
    def of(cls, workload: Workload) -> Self:
        log = workload.untransformed or workload
        jobs = log.jobs
        rows = np.flatnonzero(jobs["power_w"].to_numpy() > 0)
        columns = {name: jobs[name].array.take(rows) for name in _METERED_COLUMNS}
        metered = pd.DataFrame(columns, jobs.index[rows], copy=False)  # `loc` takes three times as long
        gpu_work = _share_of_work(jobs, jobs["gpus"] > 0) if jobs["gpus"].count() else 0.0
        return cls(metered, _counts_nodes(jobs), gpu_work, log.machine)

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
        if group.metered_watts is not None or group.states_busy_watts:
            return group
        if fit := self.fit(group):
            return group.model_copy(update={"metered_watts": fit.watts})
        if logged := self._nearest_fitted(group):
            return self._scaled_like(group, logged)
        return group

    def _nearest_fitted(self, group: NodeGroup) -> NodeGroup | None:
        """For a group that has no fit of its own: the log's most alike nodes that have one, with it."""
        for nodes in self._logged_nodes(group):
            fit = self.fit(nodes)
            if not fit:
                continue
            if nodes.cores >= group.cores or fit.watts <= _MOST_SCALE * nodes.assumed_full_watts():
                return nodes.model_copy(update={"metered_watts": fit.watts})
        return None

    def _logged_nodes(self, group: NodeGroup) -> Iterator[NodeGroup]:
        """The kinds of node that the log suggests, from the most like this group's to the least."""
        sizes = {(shape.gpus, shape.cores) for shape in self.machine}
        by_distance = sorted(
            (abs(gpus - group.gpus), abs(cores - group.cores), gpus, cores) for gpus, cores in sizes
        )
        for _, _, gpus, cores in by_distance:
            nodes = NodeGroup(cores=cores, gpus=gpus, core_is_node=self.counts_nodes)
            if gpus == group.gpus:
                nodes = nodes.model_copy(update={"gpu_type": group.gpu_type})
            if group.hosts:  # they may be the very nodes that the log has, with other cores
                yield nodes.model_copy(update={"hosts": group.hosts})
            yield nodes

    def _scaled_like(self, group: NodeGroup, logged: NodeGroup) -> NodeGroup:
        """The group, with its assumed watts scaled as the fit scales those of some of the log's nodes."""
        scale = logged.full_watts() / logged.assumed_full_watts()
        # Nodes without GPUs show nothing of what GPUs draw.
        watts = scale * group.assumed_full_watts() if logged.gpus else group.assumed_full_watts(scale)
        update = {"metered_watts": _rounded(watts)}
        is_new_size = all(shape.cores != group.cores for shape in self.machine)
        leaves_idle = group.idle_watts is None and group.metered_idle_watts is None
        if is_new_size and leaves_idle and logged.gpus == group.gpus:
            update["metered_idle_watts"] = logged.idle_watts_in_log()
        return group.model_copy(update=update)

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
        zeros = {key: 0 for key in ("gpu_idle_watts", "gpu_busy_watts") if getattr(group, key) == 0}
        assumed = NodeGroup(**hardware | zeros)
        running = np.interp(jobs["cores"] / jobs["nodes"], range(group.cores + 1), assumed.running_watts())
        expected = jobs["nodes"] * running + jobs["gpus"] * assumed.busy_gpu_watts()
        scale = np.average(jobs["power_w"] / expected, weights=expected * jobs["runtime"])
        return Fit(_rounded(scale * assumed.full_watts()), len(jobs))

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
        # Hosts on which another job had more cores are larger nodes.
        fills &= ~(share.groupby(jobs["hosts"], observed=True).transform("max") > 1)
        if group.gpu_types:
            types = jobs["gpu_type"].cat.categories
            fills &= ~jobs["gpu_type"].isin(types[~types.str.lower().isin(group.gpu_types)])
        jobs = jobs.assign(nodes=nodes, gpus=gpus)[fills]
        if group.hosts and self.metered["hosts"].count():
            logged = logged_hosts(self.metered["hosts"].cat.categories)
            is_within = logged.all(logged.names.isin(_names(group.hosts)))
            jobs = jobs[np.append(is_within, False)[jobs["hosts"].array.codes]]
        return jobs


def _rounded(watts: float) -> float:
    return float(f"{watts:.4g}")


def _counts_nodes(jobs: pd.DataFrame) -> bool:
    """Whether each job has one core for each of its nodes, and not just because the jobs are serial."""
    if not jobs["nodes"].count() or (jobs["nodes"] != jobs["cores"]).any():
        return False
    if jobs["exclusive"].fillna(False).all():
        return True
    return _share_of_work(jobs, jobs["nodes"] > 1) >= _LEAST_WIDE_WORK


def _share_of_work(jobs: pd.DataFrame, chosen: pd.Series) -> float:
    return float(np.average(chosen.to_numpy(bool, na_value=False), weights=jobs["cores"] * jobs["runtime"]))


def _names(hosts: str) -> frozenset[str]:
    """The names in a host list. One that can't be read shows nothing about any node."""
    try:
        return frozenset(expand(hosts))
    except InputError:
        return frozenset()
