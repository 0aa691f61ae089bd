"""A cluster's nodes, as the hosts that its jobs ran on reveal them."""

import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_NODES
from batchcast.workloads.records._node_memory import Memory, family_memory
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.table.intervals import most_at_once
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.workload import LOGGING_SLACK_S, NodeShape
from batchcast.workloads.units import counted, format_size

_MOST_NAMES = 1_000_000
_MOST_SHARES = 200_000  # of jobs on several hosts, in the search for the hosts' memory
_OVERRIDE = "cluster.memory changes that."


@dataclass
class _Host:
    """The most that a host was seen to hold."""

    cores: int = 0
    gpus: int = 0
    memory_mib: float | None = None
    partitions: set[str] = field(default_factory=set)


def machine_from_hosts(jobs: pd.DataFrame, hosts: pd.Series) -> tuple[tuple[NodeShape, ...], str]:
    """Groups of like hosts, and what to say of their memory, which follows "node memory".

    There are none if the host lists can't be read, or leave some job without room.
    """
    needs = _needs(jobs, hosts)
    try:
        seen, members = _observe(needs, hosts.cat.categories)
    except InputError:
        return (), ""
    groups = _group(seen)
    machine = tuple(groups)
    # Of jobs that are otherwise alike, the one with most memory is the hardest to fit.
    alike = needs.groupby(["partition", "nodes", "cores", "gpus", "total"], dropna=False, observed=True)
    kinds = alike[["memory", "total_memory"]].max().reset_index()
    if not _holds(machine, kinds):
        return (), ""
    if not needs["total_memory"].any():
        return machine, "is not limited, since the log has no memory requests."

    shown = _observe_memory(needs, members, groups, seen)
    if not shown:
        return machine, f"is not limited, since the log's hosts show no ceiling. {_OVERRIDE}"
    limited = tuple(_group(seen))
    if not _holds(limited, kinds):
        return machine, f"is not limited, since some jobs ask for more than shown. {_OVERRIDE}"
    return limited, _memory_note(limited, shown)


def cores_of_hosts(jobs: pd.DataFrame, hosts: pd.Series, wanted: np.ndarray) -> np.ndarray:
    """For the wanted jobs, the cores of their hosts, each counted like the smallest. NaN if unknown."""
    codes = np.where(wanted, hosts.cat.codes, -1)
    cores = np.full(len(hosts.cat.categories) + 1, np.nan)
    if codes.max() < 0:
        return cores[codes]
    with suppress(InputError):
        seen, _ = _observe(_needs(jobs, hosts), hosts.cat.categories)
        groups = _group(seen)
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
    memory = jobs["memory_requested_mib"].fillna(0).to_numpy()
    follows_cores = jobs["memory_per_core"].fillna(False).to_numpy(bool)
    needs = {
        "hosts": hosts.cat.codes.to_numpy(),
        "partition": jobs["partition"].array,
        "nodes": nodes,
        "cores": np.ceil(cores / nodes),
        "gpus": np.ceil(gpus / nodes),
        "memory": np.where(follows_cores, memory * np.ceil(cores / nodes) / cores, memory / nodes),
        "is_even": ~jobs["memory_per_core"].fillna(True).to_numpy(bool),  # known to be the same on each node
        "total": cores,
        "total_memory": memory,
        "total_gpus": gpus,
        "start": recorded_starts(jobs),
        "runtime": jobs["runtime"].to_numpy(),
    }
    return pd.DataFrame(needs, copy=False)


def _observe(needs: pd.DataFrame, lists: pd.Index) -> tuple[dict[str, _Host], dict[int, list[str]]]:
    """The hosts, and the names in each host list that was looked at.

    Jobs on one host show how much it holds at once. Those on several show at least their share.
    """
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
    members = {}
    room = 2 * _MOST_NAMES
    for (code, cores, gpus), text in zip(most.itertuples(), lists[most.index].tolist(), strict=True):
        names = members[code] = expand(text)
        if (room := room - len(names)) < 0 or len(seen) > MAX_NODES:
            raise InputError("too many hosts")
        for name in names:
            host = seen[name]
            host.cores = max(host.cores, math.ceil(cores / len(names)))
            host.gpus = max(host.gpus, math.ceil(gpus / len(names)))
            host.partitions.update(partitions[code])
    return seen, members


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


def _observe_memory(
    needs: pd.DataFrame,
    members: dict[int, list[str]],
    groups: dict[NodeShape, list[str]],
    seen: dict[str, _Host],
) -> list[Memory]:
    """Give the hosts their memory, in each family that shows it, and return what those families show."""
    host_cores = pd.Series({name: shape.cores for shape, names in groups.items() for name in names})
    shares = _shares(needs, members, host_cores)
    families, _ = pd.factorize(host_cores.index.map(_family))
    found = [family_memory(theirs) for _, theirs in shares.groupby(families[shares["host"]])]
    for memory in found:
        for name, size in zip(host_cores.index[memory.sizes.index], memory.sizes, strict=True):
            seen[name].memory_mib = float(size)
    return [memory for memory in found if memory.ceilings]


def _shares(needs: pd.DataFrame, members: dict[int, list[str]], host_cores: pd.Series) -> pd.DataFrame:
    """A row for each job on each of its hosts, as `family_memory` takes them. Hosts go by their position."""
    lengths = np.array([len(names) for names in members.values()])
    listed = host_cores.index.get_indexer(list(chain.from_iterable(members.values())))
    lists = pd.Index(list(members)).get_indexer(needs["hosts"])
    widths = np.where(lists >= 0, lengths[lists], 0)

    # Of the jobs on several hosts, those with most memory on each matter most.
    wide = np.flatnonzero(widths > 1)
    wide = wide[np.argsort(-needs["total_memory"].to_numpy()[wide] / widths[wide], kind="stable")]
    widths[wide[widths[wide].cumsum() > _MOST_SHARES]] = 0

    rows = np.repeat(np.arange(len(needs)), widths)
    place_in_list = np.arange(len(rows)) - (widths.cumsum() - widths)[rows]
    hosts = listed[(lengths.cumsum() - lengths)[lists[rows]] + place_in_list]
    width = widths[rows]
    size = host_cores.to_numpy()[hosts]
    cores = needs["total"].to_numpy()[rows]
    memory = needs["total_memory"].to_numpy()[rows]

    # Cores may be spread unevenly, and memory with them. A host had what didn't fit elsewhere.
    cores_elsewhere = np.bincount(rows, size)[rows] - size
    least_part = np.maximum(cores - cores_elsewhere, 1) / cores
    part = np.where(needs["is_even"].to_numpy()[rows], 1 / width, np.minimum(least_part, 1 / width))
    replayed = needs["memory"].to_numpy()[rows]
    shares = {
        "host": hosts,
        "host_cores": size,
        "start": needs["start"].to_numpy()[rows],
        "runtime": needs["runtime"].to_numpy()[rows],
        "cores": np.ceil(cores / width).astype(np.int64),
        "memory": np.ceil((memory * part).round(6)).astype(np.int64),
        "replayed": np.ceil(np.where(np.isnan(replayed), memory / width, replayed)),
    }
    return pd.DataFrame(shares, copy=False)


def _memory_note(machine: tuple[NodeShape, ...], shown: list[Memory]) -> str:
    """Which sizes are ceilings, and on what evidence."""
    ceilings = sorted({ceiling for memory in shown for ceiling in memory.ceilings})
    note = (
        f"is inferred: requests stopped at {' or '.join(map(format_size, ceilings))} a host "
        "again and again, which they would not by chance."
    )
    if overcommits := sum(memory.overcommits for memory in shown):
        note += f" Only {counted(overcommits, 'start')} went past that."
    if larger := sum(shape.count for shape in machine if shape.memory_mib not in (None, *ceilings)):
        note += f" For {counted(larger, 'larger host')} it is the most seen, which may be too little."
    if unlimited := sum(shape.count for shape in machine if shape.memory_mib is None):
        note += f" It is not limited on {counted(unlimited, 'other host')}."
    return f"{note} {_OVERRIDE}"


def _family(name: str) -> str:
    return re.sub(r"[-_]*\d.*", "", name.partition(".")[0]) or "nodes"


def _group(seen: dict[str, _Host]) -> dict[NodeShape, list[str]]:
    """The hosts of each shape. Like names are alike, unless many hosts stopped at a smaller size."""
    families = defaultdict(list)
    for name in sorted(seen):
        families[_family(name)].append(name)
    shapes = {}
    for family, names in families.items():
        sizes = _sizes([seen[name].cores for name in names])
        groups = defaultdict(list)
        for name in names:
            size = next(size for size in sizes if size >= seen[name].cores)
            groups[size, seen[name].gpus > 0, seen[name].memory_mib or 0].append(name)
        has_unlike_memory = len({memory for _, _, memory in groups}) > 1
        for (cores, _, memory), members in sorted(groups.items()):
            gpus = max(seen[name].gpus for name in members)
            title = family
            if len(groups) > 1:
                title += f"-{cores}c-{gpus}g" if gpus else f"-{cores}c"
            if has_unlike_memory and memory:
                title += f"-{format_size(memory).replace(' ', '')}"
            partitions = tuple(sorted(set().union(*(seen[name].partitions for name in members))))
            shapes[NodeShape(title, len(members), cores, memory or None, gpus, partitions)] = members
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
        memory = shape.memory_mib or np.inf
        cores_with_memory = np.floor(memory * kinds["total"] / kinds["total_memory"])
        usable = np.where(kinds["nodes"].isna(), np.minimum(cores_with_memory, shape.cores), shape.cores)
        cores += allowed * shape.count * usable
        fits = (kinds["cores"] <= shape.cores) & (kinds["gpus"] <= shape.gpus) & (kinds["memory"] <= memory)
        nodes += (allowed & fits) * shape.count
    return bool(((cores >= kinds["total"]) & ~(nodes < kinds["nodes"])).all())
