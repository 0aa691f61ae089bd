"""Turn a site's limits into counters, and into each lane's charges on them."""

from collections.abc import Iterator

import numpy as np

from batchcast.sim.queue.kinds import Kinds, distinct, matches
from batchcast.sim.queue.limits import core_hours  # noqa: F401 (registers its resource)
from batchcast.sim.queue.limits.resources import RESOURCES
from batchcast.sim.queue.limits.scopes import Owner, Scopes, is_per_job
from batchcast.sim.queue.records import Queue
from batchcast.sim.reasons import LIMIT, SCHEDULER
from batchcast.sim.spec import Rules, TimedLimit

NO_LIMIT = 2**62
# Counters are whole numbers of these parts, so that the usual fractions of a node add up exactly.
_UNIT = 2**8 * 3**2 * 5 * 7 * 11 * 13

_Charges = tuple[np.ndarray, int, np.ndarray, bool]  # lanes, a counter, their amounts, and whether it binds


def counter_value(most: float) -> int:
    """A limit in the units of its counter."""
    return int(min(most * _UNIT, NO_LIMIT))


def limited_columns(rules: Rules) -> set[str]:
    """The columns of the job table on which some limit's resource depends."""
    keys = {key for _, limits in rules.site.everything() for key in limits.stated_limits()} - {"max_time"}
    return {column for key in keys for column in RESOURCES[_resource_of(key)].columns}


class Counters:
    """A replay's counters. The first are those of the rules' timed limits, in their order."""

    def __init__(self, rules: Rules) -> None:
        self._timed = rules.timed_limits
        self._scopes = Scopes(rules.site)
        self._numbers: dict[tuple, int] = {}
        self.labels = _labels(rules)  # of the reasons from LIMIT up, such as "qos.max_jobs_per_user"
        self._records = [(NO_LIMIT, self._timed_reason(limit)) for limit in self._timed]
        self._standing = any(limits.stated_limits() for _, limits in rules.site.everything())

    def charge(self, queue: Queue, kinds: Kinds) -> None:
        """Give every lane its charges, and reject those that break a limit by themselves."""
        known = len(queue.limits)
        charges = [*self._standing_charges(queue, kinds), *self._timed_charges(kinds)]
        if not charges:
            return
        queue.resize(limits=len(self._records))
        for number in range(known, len(self._records)):
            queue.limits[number] = (0, *self._records[number])

        lanes = np.concatenate([lanes for lanes, _, _, _ in charges])
        lengths = [len(each[0]) for each in charges]
        counters = np.repeat([counter for _, counter, _, _ in charges], lengths)
        binds = np.repeat([binds for _, _, _, binds in charges], lengths)
        # A job's first charge at its limit says why it waits, and a pause outweighs any limit.
        pauses = queue.limits["reason"][counters] == SCHEDULER
        order = np.lexsort((~pauses, ~binds, lanes))
        queue.charges = []
        queue.resize(charges=len(lanes))
        queue.charges["limit"] = counters[order]
        queue.charges["amount"] = np.concatenate([amounts for _, _, amounts, _ in charges])[order]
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
                if is_per_job(applied.key) and not applied.binds:
                    continue
                if applied.key == "max_time":
                    queue.lanes["rejected"][lanes] |= kinds["time_limit"][lanes] > applied.most
                    continue
                held = amounts[_resource_of(applied.key)][lanes]
                queue.lanes["rejected"][lanes] |= applied.binds & (held > counter_value(applied.most))
                if is_per_job(applied.key):
                    continue
                name = (applied.table, applied.key, applied.holder)
                if name not in self._numbers:
                    self._numbers[name] = len(self._records)
                    reason = self._reason(f"{applied.table}.{applied.key}")
                    self._records.append((counter_value(applied.most), reason))
                yield lanes, self._numbers[name], held, applied.binds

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


def _resource_of(key: str) -> str:
    return key.removeprefix("max_").partition("_per_")[0]


def _amounts(resource: str, kinds: Kinds) -> np.ndarray:
    return np.minimum(RESOURCES[resource].amounts(kinds) * float(_UNIT), NO_LIMIT // 2**4).astype(np.int64)
