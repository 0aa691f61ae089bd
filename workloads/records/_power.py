"""Each job's own draw, from meters that may be wrong and that measure whole nodes."""

from array import array
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.units import counted

# A node that is on draws more than the first, and one full of GPUs about half the second.
_LEAST_NODE_W = 5
_MOST_NODE_W = 30_000
_NEARLY_WHOLE = 0.99  # one job's end may be logged a moment after the next one's start
_ROWS_AT_ONCE = 1_000_000  # of a job on one of its hosts
_IDLE_SHARE = 0.3  # of a full node's draw, for a first guess at when a shared node drew its energy
_ROUNDS = 60


def settle_power(jobs: pd.DataFrame, of_nodes: pd.Series | None, facts: Facts) -> None:
    """Check `power_w`, and fill it and `metered_nodes` in with each job's part of its whole nodes' meters."""
    if jobs["power_w"].count() and not facts.stored:
        # A job may have a small part of a node, so only a typical draw can be too low.
        least = 0 if (jobs["power_w"] / _nodes(jobs).fillna(1)).median() >= 1 else _LEAST_NODE_W
        jobs["power_w"] = _plausible(jobs["power_w"], jobs, least, facts)
    if of_nodes is None or not (of_nodes > 0).any():
        return
    watts = _plausible(of_nodes.where(of_nodes > 0), jobs, _LEAST_NODE_W, facts)
    widths, members = _members(jobs["hosts"].cat.categories)
    width = np.append(widths, 0)[jobs["hosts"].cat.codes.to_numpy()]
    shares = _shares_of_nodes(jobs, width, members)
    weights = _weights_of_shares(jobs, watts.to_numpy(), shares < 1, width, members)
    if shared := int((watts.notna() & (shares < 1)).sum()):
        facts.assume(
            f"Meters measure whole nodes, and {counted(shared, 'metered job')} shared theirs. "
            "Each gets a part of the reading, by its share of the cores that were in use."
        )
    is_unplaced = watts.notna().to_numpy() & np.isnan(shares)
    if is_unplaced.any():
        shares[is_unplaced] = _whole_or_unknown(jobs, is_unplaced, facts)
    is_charged = jobs["power_w"].isna() & (watts * shares).notna()
    nodes = np.where(width > 0, width, _nodes(jobs))
    jobs["metered_nodes"] = jobs["metered_nodes"].mask(is_charged, nodes * shares)
    jobs["power_w"] = jobs["power_w"].mask(is_charged, watts * shares * weights)


def _nodes(jobs: pd.DataFrame) -> pd.Series:
    return jobs["nodes"].astype(float)


def _plausible(watts: pd.Series, jobs: pd.DataFrame, least: float, facts: Facts) -> pd.Series:
    """The readings without those that no node could give, as after a counter has wrapped around."""
    nodes = _nodes(jobs)
    is_wrong = (watts < least * nodes.fillna(1)) | (watts > _MOST_NODE_W * nodes.fillna(jobs["cores"]))
    if is_wrong.any():
        example = (watts / nodes.fillna(1))[is_wrong].iloc[0]
        is_usual = is_wrong.sum() > watts.count() / 2
        facts.assume(
            f"Implausible readings, such as {example:.3g} W a node, leave "
            f"{counted(int(is_wrong.sum()), 'job')} unmetered."
            + (" That is most of them, so check the meters and their unit." if is_usual else "")
        )
    return watts.mask(is_wrong)


def _whole_or_unknown(jobs: pd.DataFrame, is_unplaced: np.ndarray, facts: Facts) -> np.ndarray:
    """For these jobs, whose hosts or starts are unknown: 1 if they seem to have had whole nodes, else NaN."""
    per_node = jobs["cores"] / _nodes(jobs).fillna(1)
    fills_nodes = per_node >= per_node.groupby(jobs["partition"].cat.codes).transform("max")
    is_doubtful = is_unplaced & ~_is_exclusive(jobs)
    if is_doubtful.any():
        left_out = int((is_doubtful & ~fills_nodes).sum())
        facts.assume(
            f"Meters measure whole nodes, and the log doesn't show whether "
            f"{counted(int(is_doubtful.sum()), 'metered job')} shared theirs. Those with as many cores a "
            f"node as any in their partition are taken not to have, which leaves {left_out:,} unmetered."
        )
    return np.where(is_doubtful & ~fills_nodes, np.nan, 1)[is_unplaced]


def _is_exclusive(jobs: pd.DataFrame) -> np.ndarray:
    return jobs["exclusive"].fillna(False).to_numpy(bool)


def _shares_of_nodes(jobs: pd.DataFrame, width: np.ndarray, members: pd.DataFrame) -> np.ndarray:
    """Each job's mean share of the cores that were in use on its hosts. NaN if the log doesn't show it."""
    is_placed = (width > 0) & jobs["start"].notna().to_numpy()
    placed = _host_lists(jobs, is_placed)
    node_seconds = np.zeros(len(jobs))
    for on_hosts in _in_parts(placed, members, parts=int(width.sum()) // _ROWS_AT_ONCE + 1):
        stretches = _Stretches(jobs, width, on_hosts)
        node_seconds += stretches.held(stretches.seconds)
    shares = node_seconds / np.where(is_placed, width * jobs["runtime"], np.nan)
    return np.where(shares >= _NEARLY_WHOLE, 1, shares)


def _weights_of_shares(
    jobs: pd.DataFrame, watts: np.ndarray, shared: np.ndarray, width: np.ndarray, members: pd.DataFrame
) -> np.ndarray:
    """Each job's share of its nodes' energy, over its share of their time.

    A long job's reading includes the hours in which a neighbour made the node draw more. By time alone it
    would be charged for much of that, and so would the neighbour.
    """
    weights = np.ones(len(jobs))
    is_wanted = shared & (watts > 0)
    if not is_wanted.any():
        return weights
    sharing = jobs.loc[shared, ["hosts", "start", "runtime", "cores"]]
    on_hosts = _host_lists(sharing, np.ones(len(sharing), bool)).merge(members, on="list")
    stretches = _Stretches(sharing, width[shared], on_hosts)
    joules = _joules_of_stretches(stretches, watts[shared] * sharing["runtime"].to_numpy())
    of_energy = stretches.held(joules) / stretches.spanned(joules)
    of_time = stretches.held(stretches.seconds) / stretches.spanned(stretches.seconds)
    weights[shared] = (of_energy / of_time).round(8)  # so that a steady draw gives exactly 1
    return weights


def _joules_of_stretches(stretches: "_Stretches", readings: np.ndarray) -> np.ndarray:
    """What the hosts drew in each stretch, such that a metered job's stretches add up to its reading.

    The first guess rises with the cores in use. Each round scales a stretch by the mean of what its jobs'
    readings are over their guesses.
    """
    in_use = pd.Series(stretches.in_use).where(stretches.seconds > 0, 1)
    most_cores = in_use.groupby(stretches.hosts).transform("max").to_numpy()
    joules = stretches.seconds * (_IDLE_SHARE + (1 - _IDLE_SHARE) * stretches.in_use / most_cores)
    is_metered = readings > 0
    joules *= readings[is_metered].sum() / stretches.spanned(joules)[is_metered].sum()
    meters = stretches.sum_of_jobs(is_metered)
    is_read = meters > 0
    for _ in range(_ROUNDS):
        ratios = np.where(is_metered, readings / stretches.spanned(joules), 0)
        joules *= np.divide(stretches.sum_of_jobs(ratios), meters, out=np.ones(len(joules)), where=is_read)
    return joules


def _host_lists(jobs: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"row": np.flatnonzero(chosen), "list": jobs["hosts"].cat.codes.to_numpy()[chosen]})


def _members(lists: pd.Index) -> tuple[np.ndarray, pd.DataFrame]:
    """How many hosts each list names, and a row for each of them, with the numbers of `list` and `host`."""
    numbers: dict[str, int] = {}
    hosts = array("i")
    widths = np.zeros(len(lists), np.int64)
    for position, text in enumerate(lists.tolist()):
        with suppress(InputError):
            names = dict.fromkeys(expand(text))
            hosts.extend([numbers.setdefault(name, len(numbers)) for name in names])
            widths[position] = len(names)
    members = {"list": np.arange(len(lists), dtype=np.int32).repeat(widths), "host": np.asarray(hosts)}
    return widths, pd.DataFrame(members, copy=False)


def _in_parts(placed: pd.DataFrame, members: pd.DataFrame, parts: int) -> Iterator[pd.DataFrame]:
    """A row for each job on each of its hosts, for some of the hosts at a time."""
    for _, some_hosts in members.groupby(members["host"] % parts):
        yield placed.merge(some_hosts, on="list")


class _Stretches:
    """The stretches of time in which a host has the same jobs, host after host."""

    def __init__(self, jobs: pd.DataFrame, width: np.ndarray, on_hosts: pd.DataFrame) -> None:
        self._job_count = len(jobs)
        self._rows = on_hosts["row"].to_numpy()
        self._cores = np.ceil(jobs["cores"].to_numpy()[self._rows] / width[self._rows])
        starts = jobs["start"].to_numpy()[self._rows]
        times = np.concatenate([starts, starts + jobs["runtime"].to_numpy()[self._rows]])
        hosts = np.tile(on_hosts["host"].to_numpy(), 2)
        order = np.lexsort((times, hosts))
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        self._first, self._after_last = places.reshape(2, -1)
        self.hosts = hosts[order]
        self.in_use = self._sum_of_rows(self._cores)  # 0 between one host and the next
        self.seconds = np.where(self.in_use > 0, np.diff(times[order], append=0), 0)

    def spanned(self, amounts: np.ndarray) -> np.ndarray:
        """For each job, the sum of an amount over its stretches."""
        return np.bincount(self._rows, self._of_rows(amounts), self._job_count)

    def held(self, amounts: np.ndarray) -> np.ndarray:
        """The same, where a stretch in which the job has half of the cores in use counts half."""
        per_core = amounts / np.maximum(self.in_use, 1)
        return np.bincount(self._rows, self._cores * self._of_rows(per_core), self._job_count)

    def sum_of_jobs(self, values: np.ndarray) -> np.ndarray:
        """For each stretch, the sum of its jobs' values."""
        return self._sum_of_rows(values[self._rows])

    def _of_rows(self, amounts: np.ndarray) -> np.ndarray:
        so_far = np.append(0, amounts.cumsum())
        return so_far[self._after_last] - so_far[self._first]

    def _sum_of_rows(self, values: np.ndarray) -> np.ndarray:
        changes = np.zeros(2 * len(values))
        changes[self._first] = values
        changes[self._after_last] -= values
        return changes.cumsum()
