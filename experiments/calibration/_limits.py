"""Lasting limits on the running jobs, cores, nodes or GPUs of users, accounts, partitions and QOS."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from batchcast.experiments.calibration._limit_changes import changed_limits
from batchcast.experiments.calibration._plateaus import Plateaus, ShownLimit, amount
from batchcast.experiments.calibration._schedule import Schedule, Scope
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.calibration.rules import Rule, _clashes, _Finding, _percent, merged
from batchcast.experiments.scenarios.dotted import Tables, with_value

# Of limits that explain the same waiting, the one with the earlier scope and measure is taken.
_SCOPES: list[Scope] = [
    ("user",),
    ("partition",),
    ("qos",),
    ("account",),
    ("partition", "user"),
    ("qos", "user"),
]
_MEASURES = ("jobs", "cores", "nodes", "gpus", "memory")
_TABLES = {"user": "users", "account": "accounts", "partition": "partitions", "qos": "qos"}

_FEWEST_BURSTS = 5  # that met a limit; any one burst has a highest level
_SLIP = 1.2  # a user who ran up to this many times a shared limit was hardly exempt from it
_MOST_SHARED_VALUES = 8
_LEAST_SHARE = 0.003  # of all waiting
_MOST_LIMITS = 25
_MOST_ACCOUNTS = 20  # that are listed with a limit which all accounts share
_SHARED_BONUS = 1.5  # one limit for everyone is likelier than a limit of a single group


def find_limits(waiting: Waiting, given: Tables) -> list[_Finding]:
    """The limits that explain the most waiting, each counted only for what those before it leave."""
    schedule = waiting.schedule
    limits = [
        limit
        for scope, measure in _kinds(schedule)
        for limit in _limits(waiting, scope, measure)
        if len(limit.moments) >= _LEAST_SHARE / 2 * len(waiting)
    ]
    fitted = schedule.fitted[waiting.jobs]
    findings: list[_Finding] = []
    while limits and len(findings) < _MOST_LIMITS:
        unexplained = waiting.open & fitted
        shares = np.array([unexplained[limit.moments].sum() for limit in limits]) / max(fitted.sum(), 1)
        merits = shares * [_SHARED_BONUS if limit.shared else 1 for limit in limits]
        best = int(np.argmax(merits >= 0.97 * merits.max()))
        if shares[best] < _LEAST_SHARE:
            break
        limit = limits.pop(best)
        finding = _finding(limit, waiting)
        if "events" in limit.settings:
            waiting.explain_more([finding])
            findings.append(finding)
        elif _clashes(limit.settings, given):
            waiting.explain_more([finding])
            findings.append(_Finding([], finding.holds))
        elif not _clashes(limit.settings, merged({}, (rule for old in findings for rule in old.rules))):
            waiting.explain_more([finding])
            findings.append(finding)
    return findings


def _kinds(schedule: Schedule) -> Iterator[tuple[Scope, str]]:
    """The scopes and measures that this log tells apart."""
    amounts = schedule.amounts
    measures = [name for name in _MEASURES if amounts[name].any()]
    if np.allclose(amounts["nodes"] * schedule.node_cores, amounts["cores"]):
        measures.remove("nodes")
    # A partition's size is in nodes where each job has whole ones, and else in cores.
    is_by_nodes = "nodes" in measures and all(group.exclusive for group in schedule.nodes)
    unused = "cores" if is_by_nodes else "nodes"
    for scope in _SCOPES:
        if all(column in schedule.table and len(schedule.groups((column,))[1]) > 2 for column in scope):
            yield from (
                (scope, measure) for measure in measures if (scope, measure) != (("partition",), unused)
            )


def _limits(waiting: Waiting, scope: Scope, measure: str) -> Iterator[ShownLimit]:
    plateaus = Plateaus(waiting, scope, measure)
    members = plateaus.members()
    ceilings = {group: _ceiling(plateaus, jobs) for group, jobs in enumerate(members) if group}

    # Groups that may share a limit: all users, all accounts, or the users of one partition or QOS.
    families = defaultdict(list)
    for group in ceilings:
        families[plateaus.names[group][:-1]].append(group)
    if scope[-1] in ("user", "account"):
        for family in families.values():
            yield from _shared_limit(plateaus, members, {group: ceilings[group] for group in family})
    if scope in (("user",), ("partition", "user")):
        for family in families.values():
            yield from changed_limits(plateaus, family)
    if len(scope) > 1:
        return
    for group, (value, bursts) in ceilings.items():
        if bursts >= _FEWEST_BURSTS:
            handovers = int(plateaus.handovers(members[group], value).sum())
            settings, claim = _own_words(plateaus, group, int(value))
            yield ShownLimit(plateaus, value, np.array([group]), handovers, settings, claim, shared=False)


def _own_words(plateaus: Plateaus, group: int, value: int) -> tuple[Tables, str]:
    """The settings of one group's limit, and what it claims."""
    (column,) = plateaus.scope
    (name,) = plateaus.names[group]
    measure = plateaus.measure
    subject = f"{'QOS' if column == 'qos' else column.capitalize()} {name}"
    claim = f"{subject} ran at most {amount(value, measure)} at once"
    if value == 1 and measure == "jobs":
        claim = f"{subject} ran one job after another"
    nodes = plateaus.schedule.nodes
    if column == "partition" and measure in ("cores", "nodes") and not any(each.partitions for each in nodes):
        # More likely than not, those are the partition's own nodes, and it would get its part of new ones.
        size = sum(each.count * (each.cores if measure == "cores" else 1) for each in nodes)
        return {"cluster": {"partition_shares": {name: math.ceil(1e4 * value / size) / 1e4}}}, claim
    return with_value({}, (_TABLES[column], name, f"max_{measure}"), value), claim


def _ceiling(plateaus: Plateaus, jobs: np.ndarray) -> tuple[float, int]:
    """The most that a group ever held, and how many of its bursts had a handover at that level."""
    peak = float(np.ceil(max(plateaus.reached[jobs].max(), plateaus.needs[jobs].max())))
    fitted = jobs[plateaus.schedule.fitted[jobs]]
    return peak, plateaus.schedule.count_bursts(fitted[plateaus.handovers(fitted, peak)]) if peak else 0


def _shared_limit(
    plateaus: Plateaus, members: list[np.ndarray], ceilings: dict[int, tuple[float, int]]
) -> Iterator[ShownLimit]:
    """Limits that several of these groups ran into. A few users may be exempt from one for all users."""
    schedule = plateaus.schedule
    groups = np.array(list(ceilings))
    values = np.array([value for value, _ in ceilings.values()])
    bursts = np.array([count for _, count in ceilings.values()])
    jobs = np.concatenate([members[group] for group in groups])
    jobs = jobs[schedule.fitted[jobs]]
    may_exempt = plateaus.scope == ("user",)
    peaks, places = np.unique(values, return_inverse=True)
    most_met = peaks[np.argsort(-np.bincount(places, bursts), kind="stable")[:_MOST_SHARED_VALUES]]
    for value in np.sort(most_met)[::-1] if may_exempt else peaks[-1:]:
        exempt = groups[values > value]
        handed_over = jobs[plateaus.handovers(jobs, value) & ~np.isin(plateaus.groups[jobs], exempt)]
        witnesses = len(np.unique(plateaus.groups[handed_over]))
        far_above = np.count_nonzero(values > _SLIP * value)
        is_often_met = schedule.count_bursts(handed_over) >= _FEWEST_BURSTS
        if value and is_often_met and witnesses >= 2 + len(exempt) + far_above:
            busiest = groups[np.argsort(-values)]
            settings, claim = _shared_words(plateaus, int(value), busiest, exempt, ceilings)
            bound = np.setdiff1d(groups, exempt)
            yield ShownLimit(plateaus, value, bound, len(handed_over), settings, claim, shared=True)


def _shared_words(
    plateaus: Plateaus,
    value: int,
    groups: np.ndarray,
    exempt: np.ndarray,
    ceilings: dict[int, tuple[float, int]],
) -> tuple[Tables, str]:
    """The settings of a shared limit, and what it claims. `groups` come busiest first."""
    scope, names = plateaus.scope, plateaus.names
    key = f"max_{plateaus.measure}"
    more_than = f"ran more than {amount(value, plateaus.measure)} at once"
    if scope == ("account",):
        accounts = {names[group][0]: {key: value} for group in groups[:_MOST_ACCOUNTS]}
        return {"accounts": accounts}, f"No account {more_than}"
    if len(scope) > 1:
        place = names[groups[0]][0]
        settings = with_value({}, (_TABLES[scope[0]], place, f"{key}_per_user"), value)
        return settings, f"No user {more_than} in {'QOS' if scope[0] == 'qos' else scope[0]} {place}"
    settings = with_value({}, ("scheduler", f"{key}_per_user"), value)
    if not len(exempt):
        return settings, f"No user {more_than}"
    # An exempt user who ran far more, and met no plateau either, gets a limit that can't bind.
    no_limit = int(np.ceil(plateaus.needs.sum()))
    settings["users"] = {}
    for group in exempt:
        peak, bursts = ceilings[group]
        is_bound = bursts >= _FEWEST_BURSTS or peak <= _SLIP * value
        settings["users"][names[group][0]] = {key: int(peak) if is_bound else no_limit}
    return settings, f"No user but {', '.join(settings['users'])} {more_than}"


def _finding(limit: ShownLimit, waiting: Waiting) -> _Finding:
    share = np.count_nonzero(~waiting.explained[limit.moments]) / len(waiting)
    evidence = (
        f"{limit.claim}, and {_percent(share)} of all waiting was at that limit. {limit.handovers:,} jobs "
        "that fitted the idle cores started only when an end brought them under it."
    )
    concerns_one_user = limit.plateaus.scope == ("user",) and not limit.shared
    jobs = np.flatnonzero(limit.applies[limit.plateaus.groups]) if concerns_one_user else None
    return _Finding([Rule(evidence, limit.settings)], limit.holds, jobs)
