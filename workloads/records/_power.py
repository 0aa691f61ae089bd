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


def settle_power(jobs: pd.DataFrame, of_nodes: pd.Series | None, facts: Facts) -> None:
    """Check `power_w`, and fill it in with each job's part of what its whole nodes drew."""
    if jobs["power_w"].count() and not facts.stored:
        # A job may have a small part of a node, so only a typical draw can be too low.
        least = 0 if (jobs["power_w"] / _nodes(jobs).fillna(1)).median() >= 1 else _LEAST_NODE_W
        jobs["power_w"] = _plausible(jobs["power_w"], jobs, least, facts)
    if of_nodes is None or not (of_nodes > 0).any():
        return
    watts = _plausible(of_nodes.where(of_nodes > 0), jobs, _LEAST_NODE_W, facts)
    shares = _shares_of_nodes(jobs)
    if shared := int((watts.notna() & (shares < 1)).sum()):
        facts.assume(
            f"Meters measure whole nodes, and {counted(shared, 'metered job')} shared theirs. "
            "Each gets a part of the reading, by its share of the cores that were in use."
        )
    is_unplaced = watts.notna().to_numpy() & np.isnan(shares)
    if is_unplaced.any():
        shares[is_unplaced] = _whole_or_unknown(jobs, is_unplaced, facts)
    jobs["power_w"] = jobs["power_w"].fillna(watts * shares)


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


def _shares_of_nodes(jobs: pd.DataFrame) -> np.ndarray:
    """Each job's mean share of the cores that were in use on its hosts. NaN if the log doesn't show it."""
    starts = jobs["start"].to_numpy()
    runtimes = jobs["runtime"].to_numpy()
    codes = jobs["hosts"].cat.codes.to_numpy()
    widths, members = _members(jobs["hosts"].cat.categories)
    width = np.append(widths, 0)[codes]
    is_placed = (width > 0) & ~np.isnan(starts)
    cores = np.ceil(jobs["cores"].to_numpy() / np.maximum(width, 1)).astype(np.int64)

    placed = pd.DataFrame({"row": np.flatnonzero(is_placed), "list": codes[is_placed]})
    node_seconds = np.zeros(len(jobs))
    for on_hosts in _in_parts(placed, members, parts=int(width.sum()) // _ROWS_AT_ONCE + 1):
        rows = on_hosts["row"].to_numpy()
        held = _seconds_held(on_hosts["host"].to_numpy(), starts[rows], runtimes[rows], cores[rows])
        np.add.at(node_seconds, rows, held)
    shares = node_seconds / np.where(is_placed, width * runtimes, np.nan)
    return np.where(shares >= _NEARLY_WHOLE, 1, shares)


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


def _seconds_held(
    hosts: np.ndarray, starts: np.ndarray, runtimes: np.ndarray, cores: np.ndarray
) -> np.ndarray:
    """How long each run had its host, where a second with half of the cores in use counts half."""
    times = np.concatenate([starts, starts + runtimes])
    order = np.lexsort((times, np.tile(hosts, 2)))
    in_use = np.concatenate([cores, -cores])[order].cumsum()[:-1]  # 0 between one host and the next
    per_core = np.divide(np.diff(times[order]), in_use, out=np.zeros(len(in_use)), where=in_use > 0)
    so_far = np.zeros(len(times))
    so_far[order[1:]] = per_core.cumsum()
    at_start, at_end = so_far.reshape(2, -1)
    return cores * (at_end - at_start)
