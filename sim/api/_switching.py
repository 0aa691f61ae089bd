"""The part of the Cluster that switches nodes off and on."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from batchcast.sim.api import queue_tables
from batchcast.sim.api._looking import Looking
from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Node
from batchcast.sim.compiled.kernel import bind
from batchcast.sim.machine.power_saving import allow_sleep, set_knobs, set_rates, switch
from batchcast.sim.running.holders import holds_node
from batchcast.sim.running.instants import LOG_CHUNK

_MOST = 2**31  # nodes, which is more than any cluster has


class Switching(Looking):
    """What a power policy can do."""

    _saves_power = False

    def switch_off(self, node: Node) -> None:
        """Shut down a node that no job holds. One that isn't on stays as it is."""
        self._switch(node, on=False)

    def switch_on(self, node: Node) -> None:
        """Boot a node that is off, or once it has shut down. Any other stays as it is."""
        self._switch(node, on=True)

    def start_power_saving(
        self, exclude: Iterable[int] = (), suspend_rate: int = 0, resume_rate: int = 0
    ) -> None:
        """Let `save_power` switch off any but these nodes. Rates are nodes a minute, or 0 for any number."""
        self._refuse_while_placing()
        count = len(self._machine.blocks)
        excluded = set(exclude)
        for node in excluded:
            if node not in range(count):
                raise PolicyError(f"excluded node {node!r}; nodes are numbered 0 to {count - 1}")
        for rate in (suspend_rate, resume_rate):
            if not (rate == 0 or rate >= 1):
                raise PolicyError(f"set a rate of {rate} nodes a minute; it must be at least 1, or 0 for any")
        allow = bind(allow_sleep, self._machine, int, int, bool)
        allow(0, count, True)
        for node in sorted(excluded):
            allow(int(node), int(node) + 1, False)
        set_rates(self._machine, min(suspend_rate, _MOST), min(resume_rate, _MOST))
        self._saves_power = True

    def save_power(self, idle_time: Any, spare_nodes: Any = 0, min_nodes: Any = 0) -> None:
        """From now on, switch off nodes that have been idle this long, but keep or wake so many idle ones,
        and so many in all. Each is one number for every group, or a number for each.
        """
        self._refuse_while_placing()
        idle_times = self._by_group("idle_time", idle_time)
        spares = self._by_group("spare_nodes", spare_nodes)
        minimums = self._by_group("min_nodes", min_nodes)
        for group, (idle, spare, least) in enumerate(zip(idle_times, spares, minimums, strict=True)):
            self._set_knobs(group, idle, int(min(spare, _MOST)), int(min(least, _MOST)))
        if not self._saves_power:
            self.start_power_saving()

    def _by_group(self, name: str, value: Any) -> list[float]:
        numbers = np.asarray(value)
        shaped = numbers.dtype.kind in "biuf" and numbers.shape in ((), (1,), (len(self.groups),))
        if not (shaped and numbers.min() >= 0):
            raise PolicyError(f"set {name} to {value!r:.40}; give a number from 0 up, or one for each group")
        return np.full(len(self.groups), numbers, float).tolist()

    def _switch(self, node: Node, on: bool) -> None:
        self._refuse_while_placing()
        if not (isinstance(node, Node) and self._own_nodes.get(node) == node.index):
            raise PolicyError(f"passed {node!r:.40} in place of one of cluster.nodes")
        if node.in_use and not on:
            records = queue_tables._running_records(self._state)
            holder = next(each for each in records if holds_node(self._state.running, each, node.index))
            job = self._session.jobs[int(holder["row"])]
            raise PolicyError(f"switched off node {node.index}, which holds job {job.job_id}")
        self._loops.count_call("node", node.index)
        self._switch_node(node.index, on)
        if self._machine.power_change_count > LOG_CHUNK:
            self._session.engine.tidy_up()

    @cached_property
    def _own_nodes(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _set_knobs(self) -> Callable[[int, float, int, int], None]:
        return bind(set_knobs, self._machine, int, float, int, int)

    @cached_property
    def _switch_node(self) -> Callable[[int, bool], None]:
        return bind(switch, self._machine, int, bool)
