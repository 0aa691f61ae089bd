"""Lasting limits on the running jobs, cores, nodes or GPUs of users, accounts, partitions and QOS."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchcast.experiments.calibration._plateaus import Plateaus, amount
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

_FEWEST_HANDOVERS = 5
_BREACH_COST = 10  # the handovers that one start above a limit cancels
_LEAST_SHARE = 0.003  # of all waiting
_MOST_LIMITS = 25
_MOST_ACCOUNTS = 20  # that are listed with a limit which all accounts share
_SHARED_BONUS = 1.5  # one limit for everyone is likelier than a limit of a single group


@dataclass
class _ShownLimit:
    """A limit that the schedule bears out, for one group or shared by many."""

    plateaus: Plateaus
    value: float
    groups: np.ndarray  # those that it applies to
    handovers: int
    settings: Tables
    claim: str
    shared: bool

    def __post_init__(self) -> None:
        self.applies = np.zeros(len(self.plateaus.names), bool)
        self.applies[self.groups] = True
        at_limit = self.applies[self.plateaus.waiting_groups] & (self.plateaus.wanted > self.value)
        self.moments = np.flatnonzero(at_limit)

    def holds(self, jobs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.plateaus.exceeds(jobs, times, self.value, self.applies[self.plateaus.groups[jobs]])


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
        if _clashes(limit.settings, given):
            waiting.explain([finding])
            findings.append(_Finding([], finding.holds))
        elif not _clashes(limit.settings, merged({}, (rule for old in findings for rule in old.rules))):
            waiting.explain([finding])
            findings.append(finding)
    return findings


def _kinds(schedule: Schedule) -> Iterator[tuple[Scope, str]]:
    """The scopes and measures that this log tells apart."""
    amounts = schedule.amounts
    measures = [name for name in _MEASURES if amounts[name].any()]
    if np.allclose(amounts["nodes"] * schedule.node_cores, amounts["cores"]):
        measures.remove("nodes")
    for scope in _SCOPES:
        if all(column in schedule.table and len(schedule.groups((column,))[1]) > 2 for column in scope):
            yield from ((scope, measure) for measure in measures)


def _limits(waiting: Waiting, scope: Scope, measure: str) -> Iterator[_ShownLimit]:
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
    if len(scope) > 1:
        return
    for group, (value, handovers) in ceilings.items():
        if handovers >= _FEWEST_HANDOVERS:
            (name,) = plateaus.names[group]
            settings = with_value({}, (_TABLES[scope[0]], name, f"max_{measure}"), int(value))
            subject = f"{'QOS' if scope == ('qos',) else scope[0].capitalize()} {name}"
            claim = f"{subject} ran at most {amount(value, measure)} at once"
            if value == 1 and measure == "jobs":
                claim = f"{subject} ran one job after another"
            yield _ShownLimit(plateaus, value, np.array([group]), handovers, settings, claim, shared=False)


def _ceiling(plateaus: Plateaus, jobs: np.ndarray) -> tuple[float, int]:
    """A group's likeliest limit, and its handovers. That is its peak, unless the peak is a rare slip."""
    reached = np.sort(plateaus.reached[jobs])[::-1]
    largest_job = plateaus.needs[jobs].max()
    near_peak = np.unique(np.ceil(np.maximum(reached[: len(jobs) // 20 + 1], largest_job)))[::-1]
    fitted = jobs[plateaus.schedule.fitted[jobs]]
    handovers = np.array([plateaus.handovers(fitted, value).sum() for value in near_peak[:50]])
    breaches = np.searchsorted(-reached, -near_peak[:50])
    best = int(np.argmax(handovers - _BREACH_COST * breaches))
    return float(near_peak[best]), int(handovers[best]) if near_peak[best] else 0


def _shared_limit(
    plateaus: Plateaus, members: list[np.ndarray], ceilings: dict[int, tuple[float, int]]
) -> Iterator[_ShownLimit]:
    """Limits that several of these groups ran into. A few users may be exempt from one for all users."""
    schedule = plateaus.schedule
    groups = np.array(list(ceilings))
    values = np.array([value for value, _ in ceilings.values()])
    handovers = np.array([count for _, count in ceilings.values()])
    jobs = np.concatenate([members[group] for group in groups])
    jobs = jobs[schedule.fitted[jobs]]
    may_exempt = plateaus.scope == ("user",)
    for value in np.unique(values[values > 0])[::-1][: 8 if may_exempt else 1]:
        slipped = (values <= 1.2 * value) & (handovers < _FEWEST_HANDOVERS) & may_exempt
        exempt = groups[(values > value) & ~slipped]
        handed_over = plateaus.groups[jobs[plateaus.handovers(jobs, value)]]
        handed_over = handed_over[~np.isin(handed_over, exempt)]
        witnesses = len(np.unique(handed_over))
        bound = np.setdiff1d(groups, exempt)
        breaches = np.isin(plateaus.groups[plateaus.reached > value], bound).sum()
        enough = len(handed_over) - _BREACH_COST * breaches >= _FEWEST_HANDOVERS
        if (
            enough
            and witnesses >= 2 + 2 * len(exempt)
            and plateaus.needs[np.isin(plateaus.groups, bound)].max() <= value
        ):
            settings, claim = _shared_words(
                plateaus, int(value), groups[np.argsort(-values)], exempt, ceilings
            )
            yield _ShownLimit(plateaus, value, bound, len(handed_over), settings, claim, shared=True)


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
    # An exempt user who met no plateau either gets a limit that can't bind.
    no_limit = int(np.ceil(plateaus.needs.sum()))
    settings["users"] = {
        names[group][0]: {
            key: int(ceilings[group][0]) if ceilings[group][1] >= _FEWEST_HANDOVERS else no_limit
        }
        for group in exempt
    }
    return settings, f"No user but {', '.join(settings['users'])} {more_than}"


def _finding(limit: _ShownLimit, waiting: Waiting) -> _Finding:
    share = np.count_nonzero(~waiting.explained[limit.moments]) / len(waiting)
    evidence = (
        f"{limit.claim}, and {_percent(share)} of all waiting was at that limit. {limit.handovers:,} jobs "
        "that fitted the idle cores started only when an end brought them under it."
    )
    concerns_one_user = limit.plateaus.scope == ("user",) and not limit.shared
    jobs = np.flatnonzero(limit.applies[limit.plateaus.groups]) if concerns_one_user else None
    return _Finding([Rule(evidence, limit.settings)], limit.holds, jobs)
