"""What can be bought, and what a mix of it costs, draws and does to a scenario."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from batchcast.experiments.calibration.machine import node_tables
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.limits import MAX_NODES
from batchcast.workloads.table.workload import Workload

Mix = tuple[int, ...]  # how many of each lot

_SAMPLES = 20_000  # of mixes; a small catalogue has fewer, so these are then nearly all of them
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Lot:
    """Nodes that are sold together. Groups go by their place in the scenario's list."""

    name: str
    price: float
    nodes: int
    kind: int | Tables  # a present group, or the table of a new one
    replaces: dict[int, int] = field(default_factory=dict)  # the nodes that it takes away, by group
    most: float = math.inf


@dataclass(frozen=True)
class Machine:
    """The nodes that a site has, and how to give its scenario others."""

    scenario: Scenario
    workload: Workload
    is_stated: bool  # the user's own scenario lists these groups, so that a count can be set by itself
    keeps_dates: bool = False  # groups come and go as they did in the log

    @cached_property
    def _listed(self) -> list[Tables]:
        if self.scenario.cluster.nodes:
            return [_table(group) for group in self.scenario.cluster.nodes]
        groups = assembly.node_groups(self.scenario, self.workload, fitted=False)
        return [_table(NodeGroup(**table)) for table in node_tables(groups)]

    @cached_property
    def tables(self) -> list[Tables]:
        """Its groups for the years ahead: those that the log saw come are there, and those that left not."""
        if self.keeps_dates:
            return self._listed
        tables = []
        for listed in self._listed:
            table = {key: value for key, value in listed.items() if key not in ("added", "retired")}
            tables.append(table | {"count": 0} if "retired" in listed else table)
        return tables

    @cached_property
    def groups(self) -> list[NodeGroup]:
        return self.completed([])

    def completed(self, new: Sequence[Tables]) -> list[NodeGroup]:
        """Its groups and some new ones, with all that the cluster's keys and the log add to their tables."""
        tables = [*self.tables, *new]
        # A run leaves out the groups without nodes.
        scenario = self.scenario.with_settings({"cluster.nodes": [table | {"count": 1} for table in tables]})
        groups = assembly.node_groups(scenario, self.workload)
        counts = ({"count": table.get("count", 1)} for table in tables)
        return [group.model_copy(update=count) for group, count in zip(groups, counts, strict=False)]

    def settings(
        self, values: dict[int, int], new: Sequence[Tables] = (), key: str = "count"
    ) -> dict[str, Any]:
        """The dotted keys that give some groups another count, or another `key`, and add new ones."""
        if not new and self.tables == self._listed and (self.is_stated or not values):
            return {f"cluster.nodes.{self._key(place)}.{key}": value for place, value in values.items()}
        tables = [dict(table) for table in self.tables]
        for place, value in values.items():
            tables[place][key] = value
        return {"cluster.nodes": [*tables, *new]}

    def _key(self, place: int) -> str:
        name = self.tables[place].get("name", "")
        is_unique = [group.name for group in self.groups].count(name) == 1
        return name if is_unique and name.replace("-", "_").isidentifier() else str(place)


def _table(group: NodeGroup) -> Tables:
    return group.model_dump(mode="json", exclude_unset=True, exclude_none=True)


@dataclass(frozen=True)
class Catalogue:
    """The lots that can be bought for one machine."""

    machine: Machine
    lots: Sequence[Lot]
    max_kw: float = math.inf
    with_new_kinds: dict[str, Any] = field(default_factory=dict)  # further settings that those need

    @property
    def nothing(self) -> Mix:
        """The mix that buys nothing."""
        return (0,) * len(self.lots)

    @cached_property
    def prices(self) -> np.ndarray:
        return np.array([lot.price for lot in self.lots])

    @cached_property
    def kinds(self) -> list[NodeGroup]:
        """What each lot's nodes are like."""
        groups = self.machine.completed([lot.kind for lot in self.lots if isinstance(lot.kind, dict)])
        new = iter(groups[len(self.machine.groups) :])
        return [groups[lot.kind] if isinstance(lot.kind, int) else next(new) for lot in self.lots]

    def price(self, mix: Mix) -> float:
        return float(self.prices @ mix)

    def full_kw(self, mix: Mix) -> float:
        """What all the nodes then draw when they are full."""
        today = sum(group.count * group.full_watts() for group in self.machine.groups) / 1_000
        return today + float(self._added_kw @ mix)

    def replaced(self, mix: Mix) -> dict[int, int]:
        """The nodes that it takes away, by group."""
        return {place: int(nodes) for place, nodes in enumerate(self._replacing @ mix) if nodes}

    def takes_nodes(self, mix: Mix, other: Mix) -> bool:
        """Whether it takes away any nodes that another mix leaves."""
        return bool((self._replacing @ mix > self._replacing @ other).any())

    def added(self, mix: Mix) -> dict[int, int]:
        """The nodes that the present groups gain, less those that they lose."""
        added = {place: -nodes for place, nodes in self.replaced(mix).items()}
        for lot, bought in zip(self.lots, mix, strict=True):
            if bought and isinstance(lot.kind, int):
                added[lot.kind] = added.get(lot.kind, 0) + bought * lot.nodes
        return added

    def settings(self, mix: Mix) -> dict[str, Any]:
        """The dotted keys that give the scenario this purchase."""
        new = []
        for lot, bought in zip(self.lots, mix, strict=True):
            if bought and isinstance(lot.kind, dict):
                new.append(lot.kind | {"count": bought * lot.nodes})
        counts = {place: self.machine.groups[place].count + nodes for place, nodes in self.added(mix).items()}
        return self.machine.settings(counts, new) | (self.with_new_kinds if new else {})

    @property
    def ample_budget(self) -> float:
        """A bound for the mixes, where money is none."""
        return 1_000 * float(self.prices.max())

    def mixes(self, budget: float) -> np.ndarray:
        """Many mixes within a budget, a row each. Half of the samples leave no room for another lot."""
        rng = np.random.default_rng(0)
        shares = rng.dirichlet([0.5] * len(self.lots), _SAMPLES)
        full = self.fullest(shares[::2], budget)
        partly = np.floor(self.fullest(shares[1::2], budget) * rng.random((_SAMPLES // 2, 1)) + 0.5)
        mixes = np.unique(
            np.vstack([full, partly.astype(np.int64), np.eye(len(self.lots), dtype=int)]), axis=0
        )
        return mixes[self.allows(mixes, budget)]

    def fullest(self, shares: np.ndarray, budget: float) -> np.ndarray:
        """For each row of shares of the money, the largest mix that divides it about so."""
        uses, room = self._bounds(budget)
        direction = shares / self.prices
        steps = _times_it_fits(direction @ uses.T, room)
        mixes = np.floor(direction * steps[:, None] + _ROUNDING).astype(np.int64)
        # Rounding and the first bound leave room, which goes to the lots that are furthest below their share.
        rows = np.arange(len(mixes))
        for lots in np.argsort(mixes * self.prices - shares * budget, axis=1, kind="stable").T:
            left = room - mixes @ uses.T
            mixes[rows, lots] += np.floor(_times_it_fits(uses.T[lots], left) + _ROUNDING).astype(np.int64)
        return mixes

    def allows(self, mixes: np.ndarray, budget: float) -> np.ndarray:
        """Which of these mixes keep the budget and every other bound."""
        uses, room = self._bounds(budget)
        return (mixes @ uses.T <= room + _ROUNDING * np.abs(room)).all(axis=1)

    def _bounds(self, budget: float) -> tuple[np.ndarray, np.ndarray]:
        """What each lot uses of each thing that can run out, and how much of each there is."""
        counts = [group.count for group in self.machine.groups]
        nodes = [lot.nodes for lot in self.lots]
        uses = np.vstack([self.prices, self._added_kw, nodes, self._replacing, np.eye(len(self.lots))])
        spare_kw = self.max_kw - self.full_kw(self.nothing)
        room = [budget, spare_kw, MAX_NODES - sum(counts), *counts, *(lot.most for lot in self.lots)]
        return uses, np.array(room)

    @cached_property
    def _replacing(self) -> np.ndarray:
        """By group and lot."""
        places = range(len(self.machine.groups))
        return np.array([[lot.replaces.get(place, 0) for lot in self.lots] for place in places])

    @cached_property
    def _added_kw(self) -> np.ndarray:
        """By lot, less what it replaces."""
        added = [lot.nodes * kind.full_watts() for lot, kind in zip(self.lots, self.kinds, strict=True)]
        present = [group.full_watts() for group in self.machine.groups]
        return (added - present @ self._replacing) / 1_000


def _times_it_fits(uses: np.ndarray, room: np.ndarray) -> np.ndarray:
    """For each row of uses, the multiple at which the first thing runs out."""
    room = np.broadcast_to(np.maximum(room, 0), uses.shape)
    return np.divide(room, uses, out=np.full(uses.shape, np.inf), where=uses > 0).min(axis=1)
