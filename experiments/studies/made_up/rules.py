"""How a site is really run, and what becomes of each rule when the machine changes size."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class UserLimit(NamedTuple):
    """What each user may have running, from a moment on."""

    since: int = 0
    jobs: float = math.inf
    slots: float = math.inf


class Outage(NamedTuple):
    """Nodes that take no job for a time. Jobs that are on them finish."""

    start: int
    end: int
    nodes: int


@dataclass
class Rules:
    """The defaults give first come, first served with EASY backfill.

    Pools are shares, so they grow with the machine. All else stays as it is: the numbers of unusable and of
    failed nodes, limits, depths, times and priorities. So do the jobs' sizes, holds and dependencies, and
    the users' patience.
    """

    node_slots: int = 1
    unusable_nodes: int = 0
    pools: tuple[tuple[float, float], ...] = ((0, 1),)  # from and to, as shares of the usable nodes
    contiguous: bool = False
    backfill_depth: float = math.inf  # the jobs tested behind the first that is blocked
    backfill_interval: int = 1
    drain_after: float = math.inf  # a job that has waited this long goes first, and its pool drains
    cleanup: int = 0  # how long a job's slots stay out of use after it
    user_limits: tuple[UserLimit, ...] = (UserLimit(),)
    seconds_per_slot: float = 0  # priority for size, as the waiting that it is worth
    fair_share_seconds: float = 0  # the waiting that it costs to have had all the recent usage
    outages: tuple[Outage, ...] = ()
    maintenance: tuple[tuple[int, int], ...] = ()  # from and to; no job's limit may reach into one

    def pool_nodes(self, nodes: int) -> list[range]:
        usable = nodes - self.unusable_nodes
        return [range(round(low * usable), round(high * usable)) for low, high in self.pools]
