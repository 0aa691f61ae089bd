"""Turn a scenario's site and events into the simulator's rules, with times in seconds and nodes by number."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import pandas as pd

from batchcast.experiments.scenarios import sections
from batchcast.experiments.scenarios._event_nodes import NodeNumbers
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.speeds import Speeds
from batchcast.sim.queue.limits.scopes import is_per_job, resource_of
from batchcast.sim.site import Account, Limits, Partition, Qos, Site
from batchcast.sim.spec import Audience, Closure, NodeGroup, Outage, Period, Rules, TimedLimit
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.table.dependencies import earliest_ends
from batchcast.workloads.table.moments import moment_seconds
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, format_duration

_MAX_REPEATS = 200_000  # of all events together
_LATEST_MAINTENANCE_S = 365 * DAY  # after the log's end; a later date is taken for a mistake
_TIMED_EVENTS = ("maintenance", "reservations", "outages", "pauses", "limits")
_REPEATS_GO_ON_S = 60 * DAY  # after the log's last job would have ended without waiting


def site_rules(scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]) -> Rules:
    """All that the scenario lays down, whatever its policies."""
    calendar = _Calendar(scenario, workload, groups)
    lifetimes = dict(calendar.lifetimes())
    scheduler = scenario.scheduler
    speeds = Speeds(scenario, workload, groups)
    return Rules(
        site=calendar.site,
        enforce_limits=scheduler.enforce_limits,
        delay=scheduler.delay,
        requeue_delay=scheduler.requeue_delay,
        kill_at=scenario.memory.kill_at,
        retry=scenario.memory.retry,
        checkpoints=scenario.checkpoints,
        speeds=speeds if speeds.any else None,
        closures=(*(closure for _, closure in calendar.closures), *calendar.retirements(lifetimes)),
        walls=tuple(calendar.walls(lifetimes)),
        repeats_end=calendar.repeats_end if calendar.repeats_without_end() else math.inf,
        longest_repeat=calendar.longest_repeat,
        outages=tuple(calendar.outages()),
        timed_limits=tuple(calendar.timed_limits()),
        failures=scenario.events.failures,
        lifetimes=lifetimes,
        power_caps=calendar.power_caps(),
    )


def _covered(workload: Workload) -> str:
    """The log and its period, for a message about a time outside it."""
    first, last = (format_duration(time) for time in workload.period)
    return f"{workload.name}, which covers {first} to {last} after its first submission"


class _Calendar:
    """Resolves the times and nodes of one scenario's events."""

    def __init__(self, scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]) -> None:
        self._scenario = scenario
        self._events = scenario.events
        self._workload = workload
        self._groups = groups
        self._zero = workload.period[0] if scenario.events.count_from == "period" else 0.0
        self._nodes = NodeNumbers(groups, scenario.cluster.nodes)
        self._repeats: dict[int, int] = {}  # by event
        self.site = _site(scenario, workload, groups)

    @cached_property
    def closures(self) -> list[tuple[sections.PeriodSection, Closure]]:
        """Maintenance, reservations, and the outages that let running jobs finish, each with its event."""
        found: list[tuple[sections.PeriodSection, Closure]] = []
        for key, event in self._each("maintenance"):
            closure = self._announced(key, event, Audience())
            periods = closure.periods
            first, last = self._workload.period
            if not periods or periods[-1][1] <= first or periods[0][0] > last + _LATEST_MAINTENANCE_S:
                raise InputError(f"{key}: the window is outside {_covered(self._workload)}")
            found.append((event, closure))
        for key, event in self._each("reservations"):
            found.append((event, self._announced(key, event, self._audience(event))))
        for key, event in self._each("outages"):
            if not event.kill:
                drain = Closure(self._periods(key, event), self._nodes.of_event(key, event), announced=False)
                found.append((event, drain))
        return found

    @cached_property
    def pauses(self) -> list[tuple[sections.PeriodSection, Closure]]:
        """Each pause, as a drain of all the nodes for the jobs that it doesn't name."""
        return [
            (event, Closure(self._periods(key, event), self._nodes.of_groups, False, self._audience(event)))
            for key, event in self._each("pauses")
        ]

    def walls(self, lifetimes: dict[int, Period]) -> Iterator[Closure]:
        """The closures, pauses and limits that repeat for as long as the replay lasts, and retirements."""
        for event, closure in (*self.closures, *self.pauses):
            if closure.periods and self._is_endless(event):
                yield closure
        for key, limit in self._each("limits"):
            if self._is_endless(limit) or limit.end is None:
                yield from self._walls_of(key, limit)
        for closure in self.retirements(lifetimes):
            yield replace(closure, periods=((closure.periods[0][0], math.inf),))

    @cached_property
    def longest_repeat(self) -> float:
        """The longest interval at which an event repeats."""
        return max((event.every or 0.0 for _, event in self._each(*_TIMED_EVENTS)), default=0.0)

    @cached_property
    def repeats_end(self) -> float:
        """How far the events that repeat are laid out. That is far enough to show each one's gaps."""
        jobs = self._workload.jobs
        last_end = max(earliest_ends(jobs, jobs["eligible"].to_numpy()).max(), self._workload.period[1])
        return last_end + max(_REPEATS_GO_ON_S, 3 * self.longest_repeat)

    def repeats_without_end(self) -> bool:
        """Whether any event would go on after `repeats_end`."""
        return any(self._is_endless(event) for _, event in self._each(*_TIMED_EVENTS))

    def outages(self) -> Iterator[Outage]:
        """The outages that take nodes down."""
        for key, event in self._each("outages"):
            if event.kill:
                yield Outage(self._periods(key, event), self._nodes.of_event(key, event))

    def timed_limits(self) -> Iterator[TimedLimit]:
        """Pauses and limits for a time. Those with the same key, on the same jobs, become one."""
        found: dict[tuple[str, Audience, bool], list[tuple[Period, float]]] = defaultdict(list)
        for _, pause in self.pauses:
            found["max_jobs", pause.audience, True] += [(period, 0) for period in pause.periods]
        for name, event in self._each("limits"):
            periods = self._periods(name, event)
            for key, most in event.stated_limits().items():
                audience = self._audience(event)
                # No job that asks for more may start. Only its nodes depend on where a job lands.
                if is_per_job(key) and key != "max_nodes_per_job":
                    audience = replace(audience, breaks=(key, most))
                    most = 0
                found[key, audience, False] += [(period, most) for period in periods]
        for (key, audience, pauses), mosts in found.items():
            yield TimedLimit(key, tuple(_steps(mosts)), audience, pauses)

    def lifetimes(self) -> Iterator[tuple[int, Period]]:
        """When the groups that come or go are added and retired."""
        for index, group in enumerate(self._groups):
            key = f"cluster.nodes.{group.name}"
            added = -math.inf if group.added is None else self._seconds(f"{key}.added", group.added)
            retired = math.inf if group.retired is None else self._seconds(f"{key}.retired", group.retired)
            if added >= retired:
                raise InputError(f"{key}: `retired` must be after `added`")
            if added > 0 or retired < math.inf:
                yield index, (added, retired)

    def retirements(self, lifetimes: dict[int, Period]) -> Iterator[Closure]:
        """Nodes are drained ahead of their retirement, as for maintenance."""
        for index, (_, retired) in lifetimes.items():
            if 0 < retired < math.inf:
                yield Closure(((retired, retired + 1),), (self._nodes.of_groups[index],))

    def power_caps(self) -> tuple[tuple[float, float], ...]:
        """Each time from which a cap holds, and its kW."""
        caps = self._scenario.cluster.power_cap_kw
        if not isinstance(caps, list):
            return () if caps is None else ((0.0, caps),)
        # A duration of 0 means from the very start, though the log's period may begin later.
        steps = {self._seconds("cluster.power_cap_kw", moment) if moment else 0.0: kw for moment, kw in caps}
        return tuple(sorted(steps.items()))

    def _each(self, *names: str) -> list:
        return [(f"events.{name}", event) for name in names for event in getattr(self._events, name)]

    def _seconds(self, key: str, moment: float | str) -> float:
        return moment_seconds(self._workload, moment, key, self._zero)

    def _periods(self, key: str, event: sections.PeriodSection) -> tuple[Period, ...]:
        """Each time that an event holds, as far as that is after the first submission."""
        start = self._seconds(key, event.start)
        if event.end is None:
            return ((max(start, 0.0), math.inf),)
        end = self._seconds(key, event.end)
        if start >= end:
            raise InputError(
                f"{key}: `to` must be after `from`; for a night, go on past 24 h, as from 18h to 32h"
            )
        if event.every is None:
            return ((max(start, 0.0), end),) if end > 0 else ()
        if end - start >= event.every:
            raise InputError(f"{key}: it lasts {format_duration(end - start)}, so `every` must be longer")
        until = self.repeats_end
        if event.until is not None:
            until = min(self._seconds(key, event.until), until)
            if self._seconds(key, event.until) <= start:
                return ()
        skipped = max(math.floor(-end / event.every), 0)
        times = max(math.ceil((until - start) / event.every), 1) - skipped
        self._repeats[id(event)] = max(times, 0)
        if (total := sum(self._repeats.values())) > _MAX_REPEATS:
            raise InputError(f"{key}: events repeat {total:,} times; the limit is {_MAX_REPEATS:,}")
        starts, ends = (
            self._repeat(time, event.every, range(skipped, skipped + times)) for time in (start, end)
        )
        return tuple(
            (max(start, 0.0), end) for start, end in zip(starts, ends, strict=True) if end > max(start, 0)
        )

    def _is_endless(self, event: sections.PeriodSection) -> bool:
        if event.every is None:
            return False
        return event.until is None or self._seconds("events", event.until) > self.repeats_end

    def _walls_of(self, name: str, event: sections.TimedLimitSection) -> Iterator[Closure]:
        """Each limit of an event, as a drain of all the nodes for the jobs that break it by themselves."""
        periods = self._periods(name, event)
        for key, most in event.stated_limits().items():
            if resource_of(key) != "jobs" or most == 0:  # or else no job does
                audience = replace(self._audience(event), breaks=(key, most))
                yield Closure(periods, self._nodes.of_groups, announced=False, audience=audience)

    def _announced(self, key: str, event: sections.MaintenanceSection, audience: Audience) -> Closure:
        periods = self._periods(key, event)
        known_from = -math.inf
        if event.announced is not None:
            known_from = self._seconds(key, event.announced)
            if known_from > self._seconds(key, event.start):
                raise InputError(f"{key}: `announced` can't be after `from`")
        return Closure(periods, self._nodes.of_event(key, event), audience=audience, known_from=known_from)

    def _audience(self, event: sections.AudienceSection) -> Audience:
        """The jobs that an event names. An account stands for those under it too, as in Slurm."""
        site = self.site
        below = [name for name in site.accounts if set(site.lineage(name)).intersection(event.accounts)]
        accounts = tuple(dict.fromkeys([*event.accounts, *below]))
        name = getattr(event, "name", None)
        reservations = (name,) if name else ()
        return Audience(
            event.users, accounts, event.partitions, reservations, event.min_cores, event.min_time
        )

    def _repeat(self, time: float, every: float, repeats: range) -> list[float]:
        """Whole days follow the site's own clock, so that 8:00 stays 8:00 in summer."""
        origin = self._workload.origin
        zone = self._workload.timezone
        if origin is None or zone == "UTC" or every % DAY or len(repeats) < 2:
            return [time + every * number for number in repeats]
        local = pd.Timestamp(origin + time, unit="s", tz=zone).tz_localize(None)
        shifted = local + pd.to_timedelta([every * number for number in repeats], unit="s")
        moments = shifted.tz_localize(zone, ambiguous=[True] * len(repeats), nonexistent="shift_forward")
        return [moment.timestamp() - origin for moment in moments]


def _site(scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]) -> Site:
    """The scenario's tables. A QOS or an account that the log has needs none to be a victim or a parent."""
    victims = [name for qos in scenario.qos.values() for name in qos.preempt]
    parents = [account.parent for account in scenario.accounts.values() if account.parent]
    logged_qos = {name: Qos() for name in victims if name in workload.jobs["qos"].cat.categories}
    logged_accounts = {name: Account() for name in parents if name in workload.jobs["account"].cat.categories}
    _check_shares(scenario, workload, groups)
    return Site(
        limits=Limits(**scenario.scheduler.stated_limits()),
        qos={**logged_qos, **scenario.qos},
        accounts={**logged_accounts, **scenario.accounts},
        partitions={**scenario.partitions, **partitions_with_shares(scenario, workload, groups)},
        users={**scenario.users},
    )


def _check_shares(scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]) -> None:
    """Refuse a share for a partition that nothing else names. An inferred one may be another log's."""
    if any(route.partition for route in scenario.workload.route):
        return  # a route may have emptied a partition of the log, whose name is then gone
    key = "cluster.partition_shares"
    logged = workload.jobs["partition"].cat.categories
    known = {*logged, *scenario.partitions, *(name for listed in logged for name in listed.split(","))}
    known.update(name for group in groups for name in group.partitions or ())
    for name in scenario.cluster.partition_shares:
        if name not in known and not {key, f"{key}.{name}"} & set(scenario.inferred.keys):
            raise InputError(f"{key}: no partition is named {name!r}; {suggest(name, sorted(known))}")


def partitions_with_shares(
    scenario: Scenario, workload: Workload, groups: Sequence[NodeGroup]
) -> dict[str, Partition]:
    """The partitions that have a share of the cluster, with that as a limit. Their widest job still fits."""
    partitions: dict[str, Partition] = {}
    jobs = workload.jobs
    for name, share in scenario.cluster.partition_shares.items():
        own = jobs.loc[jobs["partition"] == name, ["cores", "nodes"]]
        widest = int(own["cores"].to_numpy().max(initial=1))
        key, size = "max_cores", sum(group.count * group.cores for group in groups)
        if all(group.exclusive for group in groups):
            key, size = "max_nodes", sum(group.count for group in groups)
            by_cores = math.ceil(widest / max(group.cores for group in groups))
            widest = int(own["nodes"].to_numpy(float, na_value=0).max(initial=by_cores))
        partition = scenario.partitions.get(name, sections._PartitionSection())
        most = min(max(math.floor(round(share * size, 6)), widest), getattr(partition, key) or math.inf)
        partitions[name] = partition.model_copy(update={key: most})
    return partitions


def _steps(limits: list[tuple[Period, float]]) -> Iterator[tuple[float, float]]:
    """Each time at which the lowest of some limits for a period changes, and what it is from then on."""
    edges = sorted(
        (time, sign, most)
        for (start, end), most in limits
        for time, sign in ((start, 1), (end, -1))
        if time < math.inf
    )
    in_force: list[float] = []
    for time, changes in groupby(edges, key=lambda edge: edge[0]):
        for _, sign, most in changes:
            if sign > 0:
                in_force.append(most)
            else:
                in_force.remove(most)
        yield time, min(in_force, default=math.inf)
