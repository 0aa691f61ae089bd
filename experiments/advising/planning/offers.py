"""Make a catalogue of a scenario's offers, and find those that can't be bought or used."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from batchcast.experiments.advising.planning.catalogue import Catalogue, Lot, Machine
from batchcast.experiments.advising.planning.keys import OF_PRESENT_NODES, Offer, PlanTable
from batchcast.experiments.reporting.words.amounts import money, named, rounded
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.policies.parameters import explain
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError, suggest

_WATTS = {key for key in NodeGroup.model_fields if key.endswith("_watts")} | {"power_curve"}


def catalogue_of(plan: PlanTable, machine: Machine, given: Scenario) -> Catalogue:
    """All the offers. `given` is the user's own scenario, before any calibration."""
    lots = []
    for name, offer in plan.offers.items():
        try:
            replaces = {_place(machine, group): nodes for group, nodes in offer.replaced.items()}
            kind = _kind(name, offer, machine)
        except InputError as error:
            raise given.error(f"plan.offers.{name}: {error}") from None
        lots.append(Lot(name, offer.price, offer.count, kind, replaces, offer.most or math.inf))
    return Catalogue(machine, lots, plan.max_kw or math.inf, _events_on_present_nodes(given, machine))


def _place(machine: Machine, name: str) -> int:
    names = [group.name for group in machine.groups]
    if name not in names:
        raise InputError(f"no group of nodes is named {name!r}; {suggest(name, names)}")
    if names.count(name) > 1:
        raise InputError(f"several groups of nodes are named {name!r}; give each a name of its own")
    return names.index(name)


def _kind(name: str, offer: Offer, machine: Machine) -> int | Tables:
    """The present group that an offer adds to, or else the table of its new kind."""
    names = [group.name for group in machine.groups]
    keys = offer.node_keys
    if name in names and (keys or offer.like):
        raise InputError(
            f"a present group has this name, so the offer is more of the same. For other nodes, give the "
            f'offer another name, and like = "{name}"'
        )
    if name in names:
        return _place(machine, name)
    if offer.like and not keys:
        return _place(machine, offer.like)
    if offer.like:
        keys = _inherited(machine.tables[_place(machine, offer.like)], keys) | keys
    elif "cores" not in keys:
        raise InputError(
            f"no group of nodes has this name, and a new kind needs cores; {suggest(name, names)}"
        )
    table = {"name": name} | keys
    _check_new_kind(table, machine)
    if machine.workload.jobs["power_w"].count():  # the log's meters are of other nodes
        table.setdefault("use_meters", False)
    return _without_new_names(table, machine)


def _inherited(present: Tables, keys: Tables) -> Tables:
    """What a new kind takes from the group that it is like. Watts go together, and with the hardware."""
    left_out = OF_PRESENT_NODES | {"count"}
    if keys.keys() & {*_WATTS, "cores", "gpus", "gpu_type"}:
        left_out |= _WATTS
    return {key: value for key, value in present.items() if key not in left_out}


def _check_new_kind(table: Tables, machine: Machine) -> None:
    try:
        group = NodeGroup(**table)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    if group.cores > 1 and all(present.is_one_core_node for present in machine.groups):
        raise InputError(
            "this log counts whole nodes, so a node with more cores would run several of its jobs at once. "
            "Give it cores = 1, and a speed for how much sooner it is done"
        )
    asked = {name.lower() for name in machine.workload.jobs["gpu_type"].cat.categories}
    known = {name for present in machine.groups for name in present.gpu_types}
    if only_here := sorted(group.gpu_types & asked - known):
        raise InputError(
            f"jobs ask for the gpu_type {only_here[0]!r}, and would run only on the new nodes. "
            "Give the present nodes their gpu_type too"
        )


def _without_new_names(table: Tables, machine: Machine) -> Tables:
    """A partition or feature that no present group names has all nodes. Naming it would take those away."""
    table = dict(table)
    for key in table.keys() & {"partitions", "features"}:
        known = {name for group in machine.groups for name in getattr(group, key)}
        logged = " ".join(machine.workload.jobs[key.replace("partitions", "partition")].cat.categories)
        table[key] = [name for name in table[key] if name in known or name not in logged]
    return table


def _events_on_present_nodes(given: Scenario, machine: Machine) -> dict[str, Any]:
    """An event on "the last 10 nodes" must not move to those that are bought."""
    names = list(dict.fromkeys(group.name for group in machine.groups))
    return {
        f"events.{kind}.{number}.groups": names
        for kind in ("maintenance", "reservations", "outages")
        for number, event in enumerate(getattr(given.events, kind))
        if isinstance(event.nodes, int) and not event.groups
    }


def reasons_to_leave_out(catalogue: Catalogue, budget: float | None) -> dict[str, str]:
    """A sentence for each offer that can't be bought, or that no job can use, by its name."""
    budget = budget or math.inf
    currency = catalogue.machine.scenario.energy.currency
    reach = min(budget, catalogue.ample_budget)
    most = catalogue.mixes(reach).max(axis=0, initial=0)
    reasons = {}
    for place, lot in enumerate(catalogue.lots):
        offer = f"The offer {named(lot.name)}"
        if lot.price > budget:
            price, limit = (money(amount, currency) for amount in (lot.price, budget))
            reasons[lot.name] = f"{offer} costs {price}, which is over the budget of {limit}."
        elif not most[place]:
            reasons[lot.name] = f"{offer} {_obstacle(catalogue, place)}."
        elif not _is_usable(catalogue, place, int(most[place])):
            reasons[lot.name] = (
                f"{offer} is of no use, since no job can run on it: {_misfit(catalogue, place)}."
            )
    return reasons


def _obstacle(catalogue: Catalogue, place: int) -> str:
    one = tuple(np.eye(len(catalogue.lots), dtype=int)[place].tolist())
    if (kilowatts := catalogue.full_kw(one)) > catalogue.max_kw:
        return (
            f"would take the nodes from {rounded(catalogue.full_kw(catalogue.nothing))} kW to "
            f"{rounded(kilowatts)} kW when they are full, which is over the limit of {catalogue.max_kw:,g} kW"
        )
    return "needs more nodes than there are to replace, or than a cluster may have"


def _is_usable(catalogue: Catalogue, place: int, most: int) -> bool:
    """Whether any job lands on a lot's nodes, in a replay that takes them before all others."""
    machine = catalogue.machine
    lot = catalogue.lots[place]
    tables = [table | {"weight": 1} for table in machine.tables]
    table = tables.pop(lot.kind) if isinstance(lot.kind, int) else lot.kind
    count = max(table.get("count", 1), min(most * lot.nodes, sum(group.count for group in machine.groups)))
    plain = machine.scenario.model_dump(include={"seed", "cluster"}, exclude_unset=True)
    nodes = [table | {"weight": 0, "count": count}, *tables]
    settings: Tables = {"cluster.nodes": nodes, "cluster.speeds": [], "cluster.power_cap_kw": None}
    # The workload has had its transforms.
    replay = prepare(plain, trace=machine.workload, settings=settings, causes=False)
    replay.simulate()
    return bool(replay.simulation.state.machine.groups["used"][0])


def _misfit(catalogue: Catalogue, place: int) -> str:
    partitions = catalogue.kinds[place].partitions
    logged = catalogue.machine.workload.jobs["partition"].cat.categories
    wanted = sorted({name for listed in logged for name in listed.split(",")})
    if wanted and set(wanted).isdisjoint(partitions):
        return f"it is in none of the jobs' partitions, such as {named(wanted[0])}"
    return "its cores, memory, GPUs or features suit none of them"


def without(catalogue: Catalogue, names: list[str]) -> Catalogue:
    """The catalogue of the other offers."""
    return replace(catalogue, lots=[lot for lot in catalogue.lots if lot.name not in names])
