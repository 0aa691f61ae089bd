"""Check that the recorded schedule obeys a scenario's rules and events, whichever finder proposed them.

It reads them in the form that the engine gets, so what is checked is what a replay would enforce.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchcast.experiments.calibration._schedule import MACHINE, Load, Schedule
from batchcast.experiments.scenarios.assembly import node_groups
from batchcast.experiments.scenarios.breaches import find_breaches
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.events import site_rules
from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.sim.queue.kinds import Kinds, matches
from batchcast.sim.queue.limits.charges import meets_all
from batchcast.sim.queue.limits.resources import RESOURCES
from batchcast.sim.queue.limits.scopes import resource_of
from batchcast.sim.site import Site
from batchcast.sim.spec import Closure, Outage, TimedLimit

_ROUNDING_S = 1  # a scenario's times are whole seconds


def contradictions(schedule: Schedule, tables: Tables) -> Iterator[str]:
    """What the schedule breaks of these tables, each as the end of "The log breaks"."""
    scenario = load_scenario(tables)
    nodes = node_groups(scenario, schedule.workload)
    rules = site_rules(scenario, schedule.workload, nodes)
    if nodes != list(schedule.nodes):
        yield from _of_nodes(schedule, schedule.on(nodes))
    if (schedule.start - schedule.eligible)[schedule.ran].min(initial=np.inf) < rules.delay:
        yield "scheduler.delay"
    yield from _of_limits(schedule, rules.site)
    if not (rules.timed_limits or rules.closures or rules.outages):
        return
    jobs = _columns(schedule)
    for limit in rules.timed_limits:
        if (beyond := _starts_beyond(schedule, jobs, limit)).any():
            yield _event(schedule, "a pause" if limit.pauses else f"events.limits.{limit.key}", beyond)
    drains = [_as_drain(outage) for outage in rules.outages]
    for closure in (*rules.closures, *drains):
        if (inside := _runs_on_closed_nodes(schedule, jobs, closure)).any():
            yield _event(
                schedule, "maintenance or a reservation" if closure.announced else "an outage", inside
            )


def _event(schedule: Schedule, name: str, culprits: np.ndarray) -> str:
    return f"{name}, with a job that started at {schedule.moment(schedule.start[culprits][0])}"


def _of_nodes(before: Schedule, schedule: Schedule) -> Iterator[str]:
    """A log may already hold more than the given nodes do. Other nodes are blamed only if they add to it."""
    overfull = [each.idle(each.start) < 0 for each in (before, schedule)]
    if (overfull[1] & ~overfull[0]).any():
        yield "cluster.nodes"
    if all(group.memory for group in schedule.nodes):
        memory = sum(group.count * (group.memory or 0) for group in schedule.nodes)
        if schedule.load(MACHINE, "memory").levels.max() > memory:
            yield "cluster.memory"


def _of_limits(schedule: Schedule, site: Site) -> Iterator[str]:
    if any(limits.stated_limits() for _, limits in site.everything()):
        # As everywhere in calibration, a job ends a little early, for the log's rounding.
        jobs = schedule.table.assign(runtime=schedule.end - schedule.start + _ROUNDING_S)[schedule.ran]
        are_whole = all(map(schedule.is_exclusive, schedule.nodes))
        if are_whole:
            jobs["nodes"] = schedule.amounts["whole_nodes"][schedule.ran]
        yield from (".".join((*breach.place, breach.key)) for breach in find_breaches(site, jobs, are_whole))


def _columns(schedule: Schedule) -> Kinds:
    """The jobs as the engine's rules look at them, each a kind of its own."""
    table = schedule.table
    names = [name for name in ("user", "account", "partition", "reservation") if name in table]
    numbers = ("cores", "nodes", "gpus", "time_limit", "memory_requested_mib")
    columns = {name: table[name].to_numpy(object, na_value=None) for name in names}
    columns |= {name: table[name].to_numpy(float, na_value=0) for name in numbers}
    columns.setdefault("reservation", np.full(len(table), None))
    return columns | {"node_cores": np.full(len(table), max(group.cores for group in schedule.nodes))}


def _starts_beyond(schedule: Schedule, jobs: Kinds, limit: TimedLimit) -> np.ndarray:
    """The jobs whose start took their group above the limit of that time."""
    bound = ~matches(limit.audience, jobs).any(axis=0) if limit.pauses else meets_all(limit.audience, jobs)
    bound &= schedule.ran
    holder = limit.key.partition("_per_")[2]
    resource = "jobs" if limit.audience.breaks else resource_of(limit.key)
    # Jobs may share nodes, so those count as the schedule has them.
    amounts = schedule.amounts["nodes"] if resource == "nodes" else RESOURCES[resource].amounts(jobs)
    held = amounts
    if holder != "job":
        groups = schedule.groups((holder,) if holder else MACHINE)[0]
        held = Load(groups, schedule.start, schedule.end, amounts * bound).at(schedule.jobs, schedule.start)
        bound &= groups > 0
    times, mosts = np.array([(-np.inf, np.inf), *limit.steps]).T
    around = [
        mosts[np.searchsorted(times, schedule.start + shift, "right") - 1]
        for shift in (-_ROUNDING_S, _ROUNDING_S)
    ]
    return bound & (held > np.maximum(*around))


def _as_drain(outage: Outage) -> Closure:
    return Closure(outage.periods, outage.nodes, announced=False)


def _runs_on_closed_nodes(schedule: Schedule, jobs: Kinds, closure: Closure) -> np.ndarray:
    """The jobs that the open nodes can't have held, or that a scheduler would not have planned on them."""
    bound = ~matches(closure.audience, jobs).any(axis=0) & schedule.ran
    # Each job is set against the period that it started in, or else the next.
    begins, ends = np.array([*closure.periods, (np.inf, np.inf)]).T
    begin = begins[np.searchsorted(ends - _ROUNDING_S, schedule.start, "right")] + _ROUNDING_S
    planned_end = schedule.start + np.where(jobs["time_limit"] > 0, jobs["time_limit"], schedule.runtime)
    is_planned_into_it = closure.announced & (schedule.start >= closure.known_from) & (planned_end > begin)

    breaks = np.zeros(len(bound), bool)
    for needs, capacity in _capacities(schedule, closure):
        needs = needs * bound
        load = Load(np.zeros(len(needs)), schedule.start, schedule.end, needs)
        is_overfull = (schedule.start > begin) & (load.at(schedule.jobs, schedule.start) > capacity)
        breaks |= (needs > 0) & (is_overfull | (is_planned_into_it & (needs > capacity)))
    return breaks


def _capacities(schedule: Schedule, closure: Closure) -> Iterator[tuple[np.ndarray, float]]:
    """What each job needs, and the open nodes have: of cores, GPUs, memory and each partition's cores."""
    groups = schedule.nodes
    group_of = np.repeat(np.arange(len(groups)), [group.count for group in groups])
    is_open = np.ones(len(group_of), bool)
    for nodes in closure.nodes:
        is_open[nodes.start : nodes.stop] = False
    counts: Any = np.bincount(group_of, is_open, len(groups))
    yield schedule.amounts["taken"], counts @ [group.cores for group in groups]
    if any(group.gpus for group in groups):
        yield schedule.amounts["gpus"], counts @ [group.gpus for group in groups]
    if all(group.memory for group in groups):
        yield schedule.amounts["memory"], counts @ [group.memory or 0 for group in groups]
    for name in sorted({name for group in groups for name in group.partitions}):
        needs = schedule.amounts["taken"] * (schedule.table["partition"] == name).to_numpy()
        yield needs, counts @ [group.cores * (name in group.partitions) for group in groups]
