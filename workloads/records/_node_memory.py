"""The memory of hosts, where the requests that they held at once show a ceiling.

No log states a node's memory, and not every scheduler counts it. A ceiling is shown if several hosts stop at
it again and again with cores to spare, and the same requests would often pass it if they were shuffled.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from batchcast.workloads.table.workload import LOGGING_SLACK_S

_OVERCOMMITS = 0.01  # the share of a host's starts that may pass its ceiling, as when a job is forced to run
_NEAR = 0.9  # a host with this share of a ceiling is full, since requests seldom add up exactly
_NEXT_SIZE = 1.2  # nodes of another size have at least this many times the memory
_FEWEST_HOSTS = 3
_FEWEST_FILLS = 3  # of each of those hosts
_FEWEST_PASSES = 10  # in every shuffle
_SHUFFLES = 5
_MOST_SHUFFLED = 50_000  # shares; more would only take longer
_MOST_TRIED = 8  # ceilings in one family


class Memory(NamedTuple):
    """What one family's hosts show."""

    sizes: pd.Series  # MiB for each host; empty if no ceiling is shown
    ceilings: list[int]  # the sizes that are shown; any other is only the most that its hosts held
    overcommits: int  # starts that took a host past its size


class _Timeline:
    """The starts and ends of shares, in order on each host."""

    def __init__(self, shares: pd.DataFrame) -> None:
        times = np.concatenate([shares["end"], shares["start"]])
        self._order = np.lexsort((times, np.tile(shares["host"], 2)))  # at one moment, ends come first
        self._is_start = self._order >= len(shares)
        self._started = self._order[self._is_start] - len(shares)

    def held(self, amounts: np.ndarray) -> np.ndarray:
        """For each share, the sum of these whole amounts on its host once it had started."""
        sums = np.concatenate([-amounts, amounts])[self._order].cumsum()
        held = np.empty_like(amounts)
        held[self._started] = sums[self._is_start]
        return held


def family_memory(shares: pd.DataFrame) -> Memory:
    """The memory of hosts with like names.

    `shares` has a row for each job on each of its hosts: `host`, `host_cores`, `start`, `runtime`, `cores`,
    the `memory` that it surely held there, and the `replayed` memory that a replay needs for it.
    """
    largest_requests = shares.groupby("host")["replayed"].max()
    shares = _with_levels(shares)
    usual_tops = shares.groupby("host")["level"].quantile(1 - _OVERCOMMITS, interpolation="higher")
    tops = np.fmax(largest_requests, usual_tops.reindex(largest_requests.index))
    ceilings = _ceilings(shares, tops)
    if not ceilings:
        return Memory(pd.Series(dtype=float), [], 0)

    # Too few hosts are larger to show a ceiling. But their scheduler counts memory, so they have one.
    larger = tops.index[tops > ceilings[-1]]
    most = np.fmax(tops.max(), shares.loc[shares["host"].isin(larger), "level"].max())
    choices = np.array([*ceilings, most])
    sizes = pd.Series(choices[np.searchsorted(ceilings, tops)], tops.index)
    return Memory(sizes, ceilings, int((shares["level"] > shares["host"].map(sizes)).sum()))


def _with_levels(shares: pd.DataFrame) -> pd.DataFrame:
    """The shares that surely overlap others, each with its host's `level` of memory once it had started."""
    shares = shares.assign(end=shares["start"] + shares["runtime"] - LOGGING_SLACK_S)
    shares = shares[shares["end"] > shares["start"]]
    timeline = _Timeline(shares)
    cores = shares["cores"].to_numpy()
    has_cores_for_another = timeline.held(cores) + cores <= shares["host_cores"]
    return shares.assign(level=timeline.held(shares["memory"].to_numpy()), has_cores=has_cores_for_another)


def _ceilings(shares: pd.DataFrame, tops: pd.Series) -> list[int]:
    """The levels that hosts are shown to stop at, in rising order."""
    ceilings: list[int] = []
    candidates = _common_tops(tops.to_numpy())
    for _ in range(_MOST_TRIED):
        if not len(candidates):
            break
        ceiling = int(candidates[-1])
        full_hosts = tops.index[tops.between(_NEAR * ceiling, ceiling)]
        theirs = shares[shares["host"].isin(full_hosts)]
        if _is_often_reached(theirs, ceiling) and _is_passed_by_chance(theirs, ceiling):
            ceilings.insert(0, ceiling)
            candidates = candidates[candidates * _NEXT_SIZE < ceiling]
        else:
            candidates = candidates[:-1]
    return ceilings


def _common_tops(tops: np.ndarray) -> np.ndarray:
    """The levels that several hosts came near and hardly any went a little past, in rising order."""
    tops = np.sort(tops[tops > 0])
    levels = np.unique(tops)
    within = np.searchsorted(tops, levels, side="right")
    near = within - np.searchsorted(tops, _NEAR * levels)
    just_past = np.searchsorted(tops, _NEXT_SIZE * levels, side="right") - within
    return levels[(near >= _FEWEST_HOSTS) & (just_past <= near / 10)]


def _is_often_reached(shares: pd.DataFrame, ceiling: int) -> bool:
    """Whether several hosts filled up again and again, and not just because their cores ran out."""
    fills = _crosses(shares["level"].to_numpy(), shares["memory"].to_numpy(), _NEAR * ceiling)
    counts = shares.loc[fills & shares["has_cores"], "host"].value_counts()
    return bool((counts >= _FEWEST_FILLS).sum() >= _FEWEST_HOSTS)


def _is_passed_by_chance(shares: pd.DataFrame, ceiling: int) -> bool:
    """Whether hosts would pass the ceiling far more often if jobs of as many cores swapped their requests.

    Each job keeps its host and its times, so a level that only follows from the cores is not passed.
    """
    shares = shares[shares["memory"] > 0].iloc[:_MOST_SHUFFLED].sort_values("cores", kind="stable")
    timeline = _Timeline(shares)
    memory = shares["memory"].to_numpy()

    def passes(requests: np.ndarray) -> int:
        return int(_crosses(timeline.held(requests), requests, ceiling).sum())

    enough = _FEWEST_PASSES + 5 * passes(memory)
    random = np.random.default_rng(0)
    orders = (np.lexsort((random.random(len(shares)), shares["cores"])) for _ in range(_SHUFFLES))
    return all(passes(memory[order]) >= enough for order in orders)


def _crosses(levels: np.ndarray, requests: np.ndarray, mark: float) -> np.ndarray:
    """Whether each start took its host from at most the mark to above it."""
    return (levels > mark) & (levels - requests <= mark)
