"""A cluster's nodes, as the hosts that its jobs ran on reveal them."""

import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_NODES
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.table.intervals import most_at_once
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.workload import LOGGING_SLACK_S, NodeShape

_MOST_NAMES = 1_000_000


@dataclass
class _Host:
    """The most that a host was seen to hold."""

    cores: int = 0
    gpus: int = 0
    partitions: set[str] = field(default_factory=set)


def machine_from_hosts(jobs: pd.DataFrame, hosts: pd.Series) -> tuple[NodeShape, ...]:
    """Groups of like hosts. Empty, if the host lists can't be read or leave some job without room."""
    needs = _needs(jobs, hosts)
    try:
        seen = _observe(needs, hosts.cat.categories)
    except InputError:
        return ()
    machine = tuple(_group(seen))
    kinds = needs[["partition", "nodes", "cores", "gpus", "total"]].drop_duplicates()
    return machine if _holds(machine, kinds) else ()


def cores_of_hosts(jobs: pd.DataFrame, hosts: pd.Series, wanted: np.ndarray) -> np.ndarray:
    """For the wanted jobs, the cores of their hosts, each counted like the smallest. NaN if unknown."""
    codes = np.where(wanted, hosts.cat.codes, -1)
    cores = np.full(len(hosts.cat.categories) + 1, np.nan)
    if codes.max() < 0:
        return cores[codes]
    with suppress(InputError):
        groups = _group(_observe(_needs(jobs, hosts), hosts.cat.categories))
        sizes = {name: shape.cores for shape, names in groups.items() for name in names}
        for code in np.unique(codes[codes >= 0]):
            names = expand(hosts.cat.categories[code])
            cores[code] = len(names) * min((sizes[name] for name in names if name in sizes), default=np.nan)
    return cores[codes]


def _needs(jobs: pd.DataFrame, hosts: pd.Series) -> pd.DataFrame:
    """What each job takes on each of its nodes. A job that may spread freely has no `nodes`."""
    nodes = jobs["nodes"].to_numpy(float, na_value=np.nan)
    cores = jobs["cores"].to_numpy()
    gpus = jobs["gpus"].fillna(0).to_numpy(np.int64)
    needs = {
        "hosts": hosts.cat.codes.to_numpy(),
        "partition": jobs["partition"].array,
        "nodes": nodes,
        "cores": np.ceil(cores / nodes),
        "gpus": np.ceil(gpus / nodes),
        "total": cores,
        "total_gpus": gpus,
        "start": recorded_starts(jobs),
        "runtime": jobs["runtime"].to_numpy(),
    }
    return pd.DataFrame(needs, copy=False)


def _observe(needs: pd.DataFrame, lists: pd.Index) -> dict[str, _Host]:
    """Jobs on one host show how much it holds at once. Those on several show at least their share."""
    most = needs.groupby("hosts")[["total", "total_gpus"]].max().drop(-1, errors="ignore")
    single = ~(needs["nodes"] > 1).to_numpy()
    together = _held_together(needs, single)
    most = most.clip(lower=together.reindex(most.index, fill_value=0))
    most = most.loc[most.index.isin(together.index) | most.index.isin(_sample(needs[~single]))]
    partitions: dict[int, list[str]] = defaultdict(list)
    pairs = needs.loc[needs["hosts"].isin(most.index), ["hosts", "partition"]].drop_duplicates().dropna()
    for code, partition in pairs.itertuples(index=False):
        partitions[code] += partition.split(",")
    seen: dict[str, _Host] = defaultdict(_Host)
    room = 2 * _MOST_NAMES
    for (code, cores, gpus), text in zip(most.itertuples(), lists[most.index].tolist(), strict=True):
        names = expand(text)
        if (room := room - len(names)) < 0 or len(seen) > MAX_NODES:
            raise InputError("too many hosts")
        for name in names:
            host = seen[name]
            host.cores = max(host.cores, math.ceil(cores / len(names)))
            host.gpus = max(host.gpus, math.ceil(gpus / len(names)))
            host.partitions.update(partitions[code])
    return seen


def _sample(needs: pd.DataFrame) -> pd.Series:
    """As many host lists as are quick to expand: first one for each kind of job, then others at random."""
    kinds = needs.drop_duplicates(["partition", "nodes", "cores", "gpus"])
    lists = pd.concat([kinds, needs.drop_duplicates("hosts").sample(frac=1, random_state=0)])
    return lists["hosts"][lists["nodes"].cumsum() <= _MOST_NAMES]


def _held_together(needs: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The most cores and GPUs that these jobs used at once, for each host list."""
    start = needs["start"].to_numpy()[rows]
    end = start + np.maximum(needs["runtime"].to_numpy()[rows] - LOGGING_SLACK_S, 0)
    amounts = {name: needs[name].to_numpy(np.int32)[rows] for name in ("total", "total_gpus")}
    return most_at_once(needs["hosts"].to_numpy()[rows], start, end, **amounts)


def _group(seen: dict[str, _Host]) -> dict[NodeShape, list[str]]:
    """The hosts of each shape. Like names are alike, unless many hosts stopped at a smaller size."""
    families = defaultdict(list)
    for name in sorted(seen):
        families[re.sub(r"[-_]*\d.*", "", name.partition(".")[0]) or "nodes"].append(name)
    shapes = {}
    for family, names in families.items():
        sizes = _sizes([seen[name].cores for name in names])
        groups = defaultdict(list)
        for name in names:
            size = next(size for size in sizes if size >= seen[name].cores)
            groups[size, seen[name].gpus > 0].append(name)
        for (cores, _), members in sorted(groups.items()):
            gpus = max(seen[name].gpus for name in members)
            title = family
            if len(groups) > 1:
                title += f"-{cores}c-{gpus}g" if gpus else f"-{cores}c"
            partitions = tuple(sorted(set().union(*(seen[name].partitions for name in members))))
            shapes[NodeShape(title, len(members), cores, gpus=gpus, partitions=partitions)] = members
    return shapes


def _sizes(cores: list[int]) -> list[int]:
    """The sizes that many hosts reached, and up to three for the hosts that outgrew them all."""
    counts = Counter(cores)
    common = sorted(size for size, count in counts.items() if count >= max(3, len(cores) / 10))
    larger = sorted(size for size in counts if size > max(common, default=max(counts) - 1))
    step = max(math.ceil(len(larger) / 3), 1)
    return common + sorted(larger[::-step])  # from the largest down, so that every host fits one


def _holds(machine: tuple[NodeShape, ...], kinds: pd.DataFrame) -> bool:
    """Whether every kind of job fits on the empty machine, within its partition."""
    nodes = np.zeros(len(kinds))
    cores = np.zeros(len(kinds))
    partitions = kinds["partition"].astype("str").str.replace(",.*", "", regex=True)
    for shape in machine:
        allowed = (partitions.isin(shape.partitions) | partitions.isna()).to_numpy()
        cores += allowed * shape.count * shape.cores
        nodes += (allowed & (kinds["cores"] <= shape.cores) & (kinds["gpus"] <= shape.gpus)) * shape.count
    return bool(((cores >= kinds["total"]) & ~(nodes < kinds["nodes"])).all())
