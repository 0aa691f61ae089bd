"""Turn a site's limits into counters, and into each lane's charges on them."""

from collections.abc import Iterator

import numpy as np

from batchcast.sim.queue.kinds import Kinds, distinct, matches
from batchcast.sim.queue.limits import core_hours  # noqa: F401 (registers its resource)
from batchcast.sim.queue.limits.counting import COUNTER_UNIT, NO_SET
from batchcast.sim.queue.limits.resources import RESOURCES
from batchcast.sim.queue.limits.scopes import Applied, Owner, Scopes, is_per_job, resource_of
from batchcast.sim.queue.records import Queue
from batchcast.sim.reasons import FRAGMENTATION, LIMIT, SCHEDULER
from batchcast.sim.spec import Rules, TimedLimit

NO_LIMIT = 2**62

_Charges = tuple[np.ndarray, int, np.ndarray, bool]  # lanes, a counter, their amounts, and whether it binds


def counter_value(most: float) -> int:
    """A limit in the units of its counter."""
    return int(min(most * COUNTER_UNIT, NO_LIMIT))


def limited_columns(rules: Rules) -> set[str]:
    """The columns of the job table on which some limit's resource depends."""
    return {column for key in _stated_keys(rules) for column in RESOURCES[resource_of(key)].columns}


def limits_nodes(rules: Rules) -> bool:
    """Whether any limit is on nodes."""
    return any(resource_of(key) == "nodes" for key in _stated_keys(rules))


def _stated_keys(rules: Rules) -> set[str]:
    return {key for _, limits in rules.site.everything() for key in limits.stated_limits()} - {"max_time"}


class Counters:
    """A replay's counters. The first are those of the rules' timed limits, in their order."""

    def __init__(self, rules: Rules) -> None:
        self._timed = rules.timed_limits
        self._scopes = Scopes(rules.site)
        self._numbers: dict[tuple, int] = {}
        self.labels = _labels(rules)  # of the reasons from LIMIT up, such as "qos.max_jobs_per_user"
        self._records = [(NO_LIMIT, self._timed_reason(limit), True, -1) for limit in self._timed]
        self._standing = any(limits.stated_limits() for _, limits in rules.site.everything())
        self.node_sets = NO_SET + 1

    def charge(self, queue: Queue, kinds: Kinds) -> None:
        """Give every lane its charges, and reject those that break a limit by themselves."""
        known = len(queue.limits)
        found = [*self._standing_charges(queue, kinds), *self._timed_charges(kinds)]
        if not found:
            return
        queue.resize(limits=len(self._records))
        for number in range(known, len(self._records)):
            queue.limits[number] = (0, *self._records[number])

        lengths = [len(lanes) for lanes, _, _, _ in found]
        lanes = np.concatenate([lanes for lanes, _, _, _ in found])
        counters = np.repeat([counter for _, counter, _, _ in found], lengths)
        amounts = np.concatenate([amounts for _, _, amounts, _ in found])
        binds = np.repeat([binds for _, _, _, binds in found], lengths)
        too_much = binds & ~queue.limits["is_timed"][counters] & (amounts > queue.limits["most"][counters])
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
        for owner, lanes in distinct(kinds, Owner._fields):
            for applied in self._scopes.limits_of(Owner(*owner)):
                if not is_per_job(applied.key):
                    held = amounts[resource_of(applied.key)][lanes]
                    yield lanes, self._counter(applied), held, applied.binds
                elif applied.binds and applied.key == "max_time":
                    queue.lanes["rejected"][lanes] |= kinds["time_limit"][lanes] > applied.most
                elif applied.binds:
                    held = amounts[resource_of(applied.key)][lanes]
                    queue.lanes["rejected"][lanes] |= held > counter_value(applied.most)
                if applied.binds and applied.key == "max_nodes_per_job":
                    yield from self._spread_charges(kinds, lanes, applied.most)

    def _counter(self, applied: Applied) -> int:
        name = (applied.table, applied.key, applied.holder)
        if name not in self._numbers:
            self._numbers[name] = len(self._records)
            node_set = -1
            if resource_of(applied.key) == "nodes":
                node_set = self.node_sets
                self.node_sets += 1
            reason = self._reason(f"{applied.table}.{applied.key}")
            self._records.append((counter_value(applied.most), reason, False, node_set))
        return self._numbers[name]

    def _spread_charges(self, kinds: Kinds, lanes: np.ndarray, most: float) -> Iterator[_Charges]:
        """Jobs without a node count must be kept from spreading over more nodes than each may have."""
        spreads = (kinds["nodes"][lanes] == 0) | kinds["uneven"][lanes]
        for lane in lanes[spreads & (kinds["cores"][lanes] > most)].tolist():
            name = ("spread", lane, most)
            if name not in self._numbers:
                self._numbers[name] = len(self._records)
                self._records.append((counter_value(most), FRAGMENTATION, False, NO_SET))
            yield np.array([lane]), self._numbers[name], np.array([COUNTER_UNIT]), True

    def _timed_charges(self, kinds: Kinds) -> Iterator[_Charges]:
        for number, limit in enumerate(self._timed):
            tests = matches(limit.audience, kinds)
            chosen = ~tests.any(axis=0) if limit.pauses else tests.all(axis=0)
            lanes = np.flatnonzero(chosen)
            yield lanes, number, _amounts(limit.resource, kinds)[lanes], True

    def _timed_reason(self, limit: TimedLimit) -> int:
        return SCHEDULER if limit.pauses else self._reason(f"events.limits.max_{limit.resource}")

    def _reason(self, label: str) -> int:
        return LIMIT + self.labels.index(label)


def _labels(rules: Rules) -> list[str]:
    labels = [f"{table}.{key}" for table, limits in rules.site.everything() for key in limits.stated_limits()]
    labels += [f"events.limits.max_{limit.resource}" for limit in rules.timed_limits]
    return sorted({"array.max_jobs", *(label for label in labels if not is_per_job(label.partition(".")[2]))})


def _amounts(resource: str, kinds: Kinds) -> np.ndarray:
    units = RESOURCES[resource].amounts(kinds) * float(COUNTER_UNIT)
    return np.minimum(units, NO_LIMIT // 2**4).astype(np.int64)
