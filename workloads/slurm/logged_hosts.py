"""Ask about the hosts of all of a log's host lists at once.

A log has nearly as many lists as wide jobs, but they share their ranges. So each range is expanded once.
"""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import expand, terms
from batchcast.workloads.table.categories import once_per_index


class _Members(NamedTuple):
    """The members of some sets, one set after the other, as positions among the distinct members."""

    positions: np.ndarray
    sizes: np.ndarray

    def any(self, flags: np.ndarray) -> np.ndarray:
        """For each set, whether one of its members is flagged."""
        found = np.zeros(len(self.sizes), bool)
        firsts = self.sizes.cumsum() - self.sizes
        found[self.sizes > 0] = np.logical_or.reduceat(flags[self.positions], firsts[self.sizes > 0])
        return found


class LoggedHosts:
    """The hosts in some lists. A range that can't be read stands for one host, of just that name.

    Attributes:
        names: Each host, once.
    """

    def __init__(self, lists: Iterable[str]) -> None:
        ranges, self._ranges_of_lists = _numbered(map(_ranges, lists))
        names, self._hosts_of_ranges = _numbered(map(_names, ranges))
        self.names = pd.Index(names, dtype="str")

    def any(self, flags: np.ndarray) -> np.ndarray:
        """For each list, whether any of its hosts is flagged. `flags` has one for each of the `names`."""
        return self._ranges_of_lists.any(self._hosts_of_ranges.any(flags))

    def all(self, flags: np.ndarray) -> np.ndarray:
        """For each list, whether it has hosts and all are flagged."""
        return self.any(flags) & ~self.any(~flags)


@once_per_index
def logged_hosts(lists: pd.Index) -> LoggedHosts:
    """The hosts in the categories of the column `hosts`."""
    return LoggedHosts(lists.tolist())


def _numbered(sets: Iterable[Iterable[str]]) -> tuple[list[str], _Members]:
    numbers: dict[str, int] = {}
    positions = array("i")  # a list would take twice the memory, and a copy
    ends = []
    for members in sets:
        positions.extend([numbers.setdefault(member, len(numbers)) for member in members])
        ends.append(len(positions))
    return list(numbers), _Members(np.asarray(positions), np.diff([0, *ends]))


def _ranges(text: str) -> Iterator[str]:
    """Such as "n[1-3]" and "n[7]", for "n[1-3,7]"."""
    for term in terms(text):
        stem, _, rest = term.partition("[")
        spans, is_closed, suffix = rest.partition("]")
        yield from [f"{stem}[{span}]{suffix}" for span in spans.split(",")] if is_closed else [term]


def _names(text: str) -> list[str]:
    try:
        return expand(text)
    except InputError:
        return [text]
