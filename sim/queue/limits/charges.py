"""Turn a site's limits into counters, and into each lane's charges on them."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from batchcast.sim.queue.kinds import Kinds, distinct, matches
from batchcast.sim.queue.limits.counting import COUNTER_UNIT, NO_LIMIT, NO_SET
from batchcast.sim.queue.limits.resources import RESOURCES
from batchcast.sim.queue.limits.scopes import Owner, Scopes, _holder_column, is_per_job, resource_of
from batchcast.sim.queue.records import Queue
from batchcast.sim.reasons import FRAGMENTATION, LIMIT, SCHEDULER
from batchcast.sim.spec import Audience, Rules

_NONE = -1  # as a counter's timed limit, or its set of nodes
_LARGEST_AMOUNT = NO_LIMIT // 16  # so that a few such amounts add up without an overflow

_Charges = tuple[np.ndarray, int, np.ndarray, bool]  # lanes, a counter, their amounts, and whether it binds


def counter_value(most: float) -> int:
    """A limit in the units of its counter."""
    return int(min(most * COUNTER_UNIT, NO_LIMIT))


def limited_columns(rules: Rules) -> set[str]:
    """The columns of the job table by whose every value some limit tells jobs apart."""
    columns: set[str] = set()
    for key in _stated_keys(rules) - {"max_time"}:
        columns.update(RESOURCES[resource_of(key)].columns)
        if holder := _holder_column(key):
            columns.add(holder)
    # A job that its memory spreads over too many nodes waits out the period, and so would all of its lane.
    if any(resource_of(limit.key) == "nodes" for limit in rules.timed_limits):
        columns.add("memory_requested_mib")
    return columns


def limits_nodes(rules: Rules) -> bool:
    """Whether any limit is on nodes."""
    return any(resource_of(key) == "nodes" for key in _stated_keys(rules))


def meets_all(audience: Audience, kinds: Kinds) -> np.ndarray:
    """Which kinds of job meet all of an audience's conditions."""
    chosen = np.all(matches(audience, kinds), axis=0)
    if audience.breaks:
        chosen &= _breaks_alone(*audience.breaks, kinds)
    return chosen


def _breaks_alone(key: str, most: float, kinds: Kinds) -> np.ndarray:
    """Which kinds of job would break a limit even if no other job ran."""
    if key == "max_time":
        return kinds["time_limit"] > most
    breaks = _amounts(resource_of(key), kinds) > counter_value(most)
    if holder := _holder_column(key):
        breaks &= pd.notna(kinds[holder])
    return breaks


def _stated_keys(rules: Rules) -> set[str]:
    undated = {key for _, limits in rules.site.everything() for key in limits.stated_limits()}
    return undated | {limit.key for limit in rules.timed_limits}


class Counters:
    """A replay's counters.

    The first ones count nothing. They hold the present value of each of the rules' timed limits, for the
    counters that are added when a new kind of job is submitted.
    """

    def __init__(self, rules: Rules) -> None:
        self._timed = rules.timed_limits
        self._scopes = Scopes(rules.site)
        self._numbers: dict[tuple, int] = {}
        self.labels = _labels(rules)  # of the reasons from LIMIT up, such as "qos.max_jobs_per_user"
        self._records = [(NO_LIMIT, SCHEDULER, number, _NONE) for number in range(len(self._timed))]
        self._standing = any(limits.stated_limits() for _, limits in rules.site.everything())
        self.node_sets = NO_SET + 1

    def charge(self, queue: Queue, kinds: Kinds) -> None:
        """Give every lane its charges, and reject those that break an undated limit by themselves."""
        known = len(queue.limits)
        found = [*self._standing_charges(queue, kinds), *self._timed_charges(kinds)]
        queue.resize(limits=len(self._records))
        for number in range(known, len(self._records)):
            most, reason, timed_limit, node_set = self._records[number]
            if timed_limit not in (_NONE, number):
                most = queue.limits["most"][timed_limit]
            queue.limits[number] = (0, most, reason, timed_limit, node_set)
        if not found:
            return

        lengths = [len(lanes) for lanes, _, _, _ in found]
        lanes = np.concatenate([lanes for lanes, _, _, _ in found])
        counters = np.repeat([counter for _, counter, _, _ in found], lengths)
        amounts = np.concatenate([amounts for _, _, amounts, _ in found])
        binds = np.repeat([binds for _, _, _, binds in found], lengths)
        is_standing = queue.limits["timed_limit"][counters] == _NONE
        too_much = binds & is_standing & (amounts > queue.limits["most"][counters])
        queue.lanes["rejected"][lanes[too_much]] = True

        # A job's first charge at its limit says why it waits, and a pause outweighs any limit.
        pauses = queue.limits["reason"][counters] == SCHEDULER
        order = np.lexsort((~pauses, ~binds, lanes))
        queue.charges = []
        queue.resize(charges=len(lanes))
        queue.charges["limit"] = counters[order]
        queue.charges["amount"] = amounts[order]
        counts = np.bincount(lanes, minlength=len(queue.lanes))
        queue.lanes["last_counted"] = counts.cumsum()
        queue.lanes["first_charge"] = counts.cumsum() - counts
        binding = np.bincount(lanes[binds], minlength=len(queue.lanes))
        queue.lanes["last_charge"] = queue.lanes["first_charge"] + binding

    def _standing_charges(self, queue: Queue, kinds: Kinds) -> Iterator[_Charges]:
        if not (self._standing or kinds["array_throttle"].any()):
            return
        amounts = {name: _amounts(name, kinds) for name in RESOURCES}
        breaks_alone = cache(lambda key, most: _breaks_alone(key, most, kinds))
        for owner, lanes in distinct(kinds, Owner._fields):
            for applied in self._scopes.limits_of(Owner(*owner)):
                key, most = applied.key, applied.most
                if not is_per_job(key):
                    reason = self._reason(f"{applied.table}.{key}")
                    counter = self._counter(key, (applied.table, *applied.holder), most, reason)
                    yield lanes, counter, amounts[resource_of(key)][lanes], applied.binds
                elif applied.binds:
                    queue.lanes["rejected"][lanes] |= breaks_alone(key, most)[lanes]
                if applied.binds and key == "max_nodes_per_job":
                    yield from self._spread_charges(kinds, lanes, most)

    def _spread_charges(self, kinds: Kinds, lanes: np.ndarray, most: float) -> Iterator[_Charges]:
        """Jobs without a node count must be kept from spreading over more nodes than each may have."""
        spreads = (kinds["nodes"][lanes] == 0) | kinds["uneven"][lanes]
        for lane in lanes[spreads & (kinds["cores"][lanes] > most)].tolist():
            counter = self._counter("max_nodes_per_job", (lane, most), most, FRAGMENTATION)
            yield np.array([lane]), counter, np.array([COUNTER_UNIT]), True

    def _timed_charges(self, kinds: Kinds) -> Iterator[_Charges]:
        for number, limit in enumerate(self._timed):
            if limit.pauses:
                chosen = ~np.any(matches(limit.audience, kinds), axis=0)
                reason = SCHEDULER
            else:
                chosen = meets_all(limit.audience, kinds)
                reason = self._reason(f"events.limits.{limit.key}")
            amounts = _amounts("jobs" if limit.audience.breaks else resource_of(limit.key), kinds)
            chosen &= amounts > 0  # a limit on GPUs holds no job without any, even while it is exceeded
            for holder, lanes in _holders(limit.key, kinds, chosen):
                counter = self._counter(limit.key, ("events", number, holder), math.inf, reason, number)
                yield lanes, counter, amounts[lanes], True

    def _counter(self, key: str, holder: tuple, most: float, reason: int, timed_limit: int = _NONE) -> int:
        """The number of a holder's counter for a key. It is made when it is first asked for."""
        if (key, holder) not in self._numbers:
            node_set = _NONE
            if key == "max_nodes_per_job":
                node_set = NO_SET
            elif resource_of(key) == "nodes":
                node_set = self.node_sets
                self.node_sets += 1
            self._numbers[key, holder] = len(self._records)
            self._records.append((counter_value(most), reason, timed_limit, node_set))
        return self._numbers[key, holder]

    def _reason(self, label: str) -> int:
        return LIMIT + self.labels.index(label)


def _holders(key: str, kinds: Kinds, chosen: np.ndarray) -> Iterator[tuple[object, np.ndarray]]:
    """The sets of chosen lanes that share a counter for a key, each with what tells it from the others."""
    if column := _holder_column(key):
        for (name,), lanes in distinct(kinds, [column]):
            if name is not None and chosen[lanes].any():
                yield name, lanes[chosen[lanes]]
    elif key == "max_nodes_per_job":
        for lane in np.flatnonzero(chosen).tolist():
            yield lane, np.array([lane])
    else:
        yield None, np.flatnonzero(chosen)


def _labels(rules: Rules) -> list[str]:
    """The limits that a job may wait for. An undated limit on each job only rejects."""
    labels = {"array.max_jobs", *(f"events.limits.{limit.key}" for limit in rules.timed_limits)}
    for table, limits in rules.site.everything():
        labels.update(f"{table}.{key}" for key in limits.stated_limits() if not is_per_job(key))
    return sorted(labels)


def _amounts(resource: str, kinds: Kinds) -> np.ndarray:
    units = RESOURCES[resource].amounts(kinds) * float(COUNTER_UNIT)
    return np.minimum(units, _LARGEST_AMOUNT).astype(np.int64)
