"""Make a lane for each kind of job, with its shape, its limits and its precedence."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.machine.closures import set_welcome
from batchcast.sim.machine.records import Machine
from batchcast.sim.queue._shapes import give_shapes
from batchcast.sim.queue.kinds import Kinds, _Distinctions, distinct, matches
from batchcast.sim.queue.limits.charges import Counters, limited_columns
from batchcast.sim.queue.records import Queue
from batchcast.sim.site import Partition, Qos
from batchcast.sim.spec import NodeGroup, Rules

_PLAIN_PARTITION = Partition()
_PLAIN_QOS = Qos()


class LaneTable:
    """The lanes of a replay. `kinds` describes each one's jobs, and grows if a new kind is submitted."""

    def __init__(
        self, machine: Machine, queue: Queue, groups: Sequence[NodeGroup], rules: Rules, by: Collection[str]
    ) -> None:
        """`by` names the columns that the scheduler's order looks at."""
        self._machine = machine
        self._queue = queue
        self._groups = groups
        self.rules = rules
        self._distinctions = _distinctions(groups, rules, by)
        self._known: dict[tuple, int] = {}  # the lanes of the kinds that were submitted
        self._watchers: list[Callable[[Kinds], None]] = []
        self.counters = Counters(rules)
        self.kinds: Kinds = {}

    def sort(self, jobs: pd.DataFrame) -> np.ndarray:
        """Make the lanes for a job table, and return each job's."""
        lanes, kinds = self._distinctions.sort(jobs)
        self._add(kinds)
        return lanes

    def lane_of(self, job: Mapping[str, Any]) -> int:
        """The lane for a job that is submitted during the run."""
        kinds = self._distinctions.kind_of(job)
        key = tuple(column.item(0) for column in kinds.values())
        if key not in self._known:
            self._known[key] = len(self._queue.lanes)
            self._add(kinds)
        return self._known[key]

    def watch(self, watcher: Callable[[Kinds], None]) -> None:
        """Call a function with the kinds, now and whenever there are more, to fill arrays by lane."""
        self._watchers.append(watcher)
        watcher(self.kinds)

    def close(self) -> None:
        """Let go of the watchers. Some hold this table, which would keep the arrays alive, in a circle."""
        self._watchers.clear()

    def heed_ranks(self) -> None:
        """Let a policy give the queue's order. Schedulers look for that when they are set up."""
        self._queue.ranked = True
        self._queue.arrival_decides = False

    def link_parts(self) -> None:
        """Put the lanes of each heterogeneous job in a ring."""
        for (name,), members in distinct(self.kinds, ["het_job"]):
            if name is not None:
                self._queue.lanes["next_part"][members] = np.roll(members, -1)

    def _add(self, kinds: Kinds) -> None:
        queue = self._queue
        old = len(queue.lanes)
        kinds, fallbacks = self._one_partition_each(kinds)
        self.kinds = {
            name: np.concatenate([self.kinds[name], column]) if old else column
            for name, column in kinds.items()
        }
        count = old + len(fallbacks)
        queue.resize(lanes=count, active=count)
        queue.lanes["index"] = np.arange(count)
        queue.lanes["fallback"][old:] = np.where(fallbacks < 0, -1, old + fallbacks)
        queue.lanes["next_part"][old:] = np.arange(old, count)
        for name in ("root", "first", "shortest"):
            queue.lanes[name][old:] = -1

        give_shapes(self._machine, self.kinds, self._groups, self.rules.site)
        queue.lanes["cores"] = self._machine.shapes["cores"]
        self.counters.charge(queue, self.kinds)
        self._set_precedence()
        self._skip_rejected_fallbacks()
        self._set_welcome()
        queue.arrival_decides = not (queue.ranked or len(queue.charges) or queue.lanes["precedence"].any())
        for watcher in self._watchers:
            watcher(self.kinds)

    def _one_partition_each(self, kinds: Kinds) -> tuple[Kinds, np.ndarray]:
        """Give a kind with several partitions the first of them, by tier, and a further kind for each other.

        Return the kinds, and the one that each falls back on.
        """
        partitions = kinds["partition"].tolist()
        with_nodes = {name for group in self._groups for name in group.partitions}
        sources = list(range(len(partitions)))
        fallbacks = [-1] * len(partitions)
        for kind in [kind for kind, names in enumerate(partitions) if names and "," in names]:
            asked = partitions[kind].split(",")
            listed = [name for name in asked if name in self.rules.site.partitions]
            names = [name for name in asked if name in with_nodes]
            if not names:
                names = asked if listed else [partitions[kind]]
            names.sort(key=lambda name: -self._partition(name).tier)
            partitions[kind] = names[0]
            previous = kind
            for name in names[1:]:
                fallbacks[previous] = len(partitions)
                previous = len(partitions)
                partitions.append(name)
                sources.append(kind)
                fallbacks.append(-1)
        rows = np.array(sources)
        expanded = {name: column[rows] for name, column in kinds.items()}
        return expanded | {"partition": np.array(partitions, object)}, np.array(fallbacks)

    def _partition(self, name: str | None) -> Partition:
        return self.rules.site.partitions.get(str(name), _PLAIN_PARTITION)

    def _set_precedence(self) -> None:
        """Put jobs that may preempt first, and then those of a higher tier, as Slurm does."""
        site = self.rules.site
        if not (site.qos or site.partitions):
            return
        lanes = self._queue.lanes
        yielding = [each.tier for each in site.partitions.values() if each.preempt_mode != "off"]
        ranks = np.zeros(len(lanes), np.int64)
        for (name, partition_name), members in distinct(self.kinds, ("qos", "partition")):
            qos = site.qos.get(name, _PLAIN_QOS)
            partition = self._partition(partition_name)
            ranks[members] = (site.preemption_depth(name) << 16) + partition.tier
            lanes["preempts"][members] = bool(qos.preempt) or any(tier < partition.tier for tier in yielding)
            lanes["requeues"][members] = "cancel" not in (qos.preempt_mode, partition.preempt_mode)
            lanes["rejected"][members] |= partition.closed
        lanes["precedence"] = np.unique(ranks, return_inverse=True)[1]

    def _skip_rejected_fallbacks(self) -> None:
        lanes = self._queue.lanes
        for lane in np.flatnonzero(lanes["fallback"] >= 0)[::-1]:
            fallback = lanes["fallback"][lane]
            if lanes["rejected"][fallback]:
                lanes["fallback"][lane] = lanes["fallback"][fallback]

    def _set_welcome(self) -> None:
        """Say which lanes may use the nodes of each audience's reservations."""
        audiences = self.rules.audiences()
        if audiences:
            welcome = [matches(audience, self.kinds).any(axis=0) for audience in audiences]
            set_welcome(self._machine, np.column_stack(welcome))


def _distinctions(groups: Sequence[NodeGroup], rules: Rules, by: Collection[str]) -> _Distinctions:
    """All that the scheduler's order, the nodes and the site's rules tell jobs apart by."""
    site = rules.site
    found = _Distinctions({"het_job", "array_job", *by, *limited_columns(rules)})
    found.add_names("partition", [*site.partitions, *(name for group in groups for name in group.partitions)])
    found.add_names("qos", site.qos)
    found.add_names("user", site.users)
    if any(group.gpu_type for group in groups):
        found.columns.add("gpu_type")
    if any(group.features for group in groups):
        found.columns.add("features")
    for account in site.accounts.values():
        found.columns.add("account")
        found.add_names("user", [name for name, user in account.users.items() if user.stated_limits()])
    for _, limits in site.everything():
        found.time_limits.add(limits.max_time or 0.0)
    for audience in (*rules.audiences(), *(limit.audience for limit in rules.timed_limits)):
        found.add_names("user", audience.users)
        found.add_names("account", audience.accounts)
        found.add_names("partition", audience.partitions)
        found.add_names("reservation", audience.reservations)
        found.time_limits.add(audience.min_time or 0.0)
        if audience.breaks and audience.breaks[0] == "max_time":
            found.time_limits.add(audience.breaks[1])
    found.time_limits.discard(0.0)
    return found
