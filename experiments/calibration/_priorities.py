"""Priority weights, from which waiting jobs were started before which.

A *choice* is a start made while another job waited that also fitted the idle cores. Either the job that
started had the higher priority, or it was backfilled because it was shorter or smaller. A logistic model of
the choices gives the weights, one factor at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from batchcast.experiments.calibration._fair_share import FairShares
from batchcast.experiments.calibration._schedule import INSTANT, Schedule, cells
from batchcast.experiments.calibration._waiting import held
from batchcast.experiments.calibration.rules import Rule, _Finding, merged
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.experiments.scenarios.dotted import Tables, with_value
from batchcast.workloads.units import DAY, MINUTE, WEEK

WEIGHTS = ("age_weight", "size_weight", "fair_share_weight", "time_limit_weight")
_TOP_WEIGHT = 100_000

_DRAWS = 200_000
_MOST_CHOICES = 6_000
_FEWEST_CHOICES = 20
# How often a longer or larger job is held back whatever its priority. Replays tell which fits.
_BACKFILLED = (0.3, 0.6)
_MOST_STEPS_KEPT = 2
_RIDGE = 1e-5
# The share of choices that may go against the priorities, for reasons that the log doesn't show.
_SLIPS = 0.02
_LEAST_GAIN = 0.1  # the share of the held-out loss that a factor must remove
_MOST_NAMES = 15
_MOST_ACCOUNTS = 30
_POINTS = {
    "partition": ("partitions", "partition_weight", "no_normal_part"),
    "qos": ("qos", "qos_weight", "no_normal_qos"),
    "account": ("accounts", "assoc_weight", "no_normal_assoc"),
    "user": ("users", "assoc_weight", "no_normal_assoc"),
}


@dataclass(eq=False)
class _Factor:
    """A term of the priority, with how much more of it the started job had than the other, by choice."""

    words: str
    key: str  # its weight in [scheduler]. Of the factors with one key, at most one is used.
    lead: np.ndarray  # a column for each weight
    settings: Tables = field(default_factory=dict)
    column: str | None = None  # of the job table, for a factor that gives points by name
    names: list[str] = field(default_factory=list)


class _Model:
    """The likelihood of the choices, given how often backfilling holds back a longer or larger job."""

    def __init__(
        self, schedule: Schedule, started: np.ndarray, passed: np.ndarray, backfilled: float
    ) -> None:
        self.held_out = schedule.held_out[passed]
        # Many choices between two users' bursts are one piece of evidence, repeated.
        users = schedule.groups(("user",))[0]
        contests = cells(schedule.week[passed], users[passed], users[started])
        self.weights = np.bincount(contests)[contests] ** -0.5
        longer = schedule.time_limit[passed] > schedule.time_limit[started]
        larger = schedule.amounts["taken"][passed] > schedule.amounts["taken"][started]
        self.clear = ~(longer | larger)
        # The chance that a choice went as it did whatever the priorities.
        self._anyway = np.where(self.clear, _SLIPS, backfilled)

    def fit(self, factors: list[_Factor]) -> np.ndarray:
        """The factors' weights in units of log-odds, from the weeks that are not held out."""
        lead = _leads(factors)[~self.held_out]
        scales = np.sqrt(np.mean(lead**2, axis=0)) + 1e-12
        never_negative = [factor.key in ("age_weight", "fair_share_weight") for factor in factors]
        lowest = np.repeat(np.where(never_negative, 0, -np.inf), [factor.lead.shape[1] for factor in factors])
        arguments = (lead / scales, ~self.held_out, _RIDGE)
        first = np.zeros(len(scales))
        best = minimize(self._loss, first, arguments, "L-BFGS-B", jac=True, bounds=Bounds(lowest), tol=1e-5)
        return np.asarray(best.x / scales)

    def held_out_loss(self, factors: list[_Factor]) -> float:
        return self._loss(self.fit(factors), _leads(factors)[self.held_out], self.held_out, 0)[0]

    def _loss(
        self, fitted: np.ndarray, lead: np.ndarray, among: np.ndarray, ridge: float
    ) -> tuple[float, np.ndarray]:
        """The mean negative log-likelihood of some of the choices, and its gradient."""
        anyway = self._anyway[among]
        shares = self.weights[among] / self.weights[among].sum()
        expected = expit(lead @ fitted)
        likelihood = anyway + (1 - anyway) * expected
        slopes = shares * (1 - anyway) * expected * (1 - expected) / likelihood
        return -shares @ np.log(likelihood) + ridge * fitted @ fitted, 2 * ridge * fitted - slopes @ lead


def find_priorities(schedule: Schedule, known: list[_Finding], seed: int) -> list[Rule]:
    """Multifactor priorities that account for the choices, for replays to choose among."""
    started, passed = _choices(schedule, known, np.random.default_rng(seed))
    held_out = schedule.held_out[passed]
    if min(held_out.sum(), (~held_out).sum()) < _FEWEST_CHOICES:
        return []
    candidates = list(_factors(schedule, started, passed))
    in_order = schedule.eligible[started] <= schedule.eligible[passed]
    rules = []
    for backfilled in _BACKFILLED:
        model = _Model(schedule, started, passed, backfilled)
        for factors in list(_forward_steps(model, candidates))[-_MOST_STEPS_KEPT:]:
            fitted = model.fit(factors)
            agreement, by_arrival = (
                np.average(agrees, weights=model.weights * model.clear + 1e-12)
                for agrees in (_leads(factors) @ fitted >= 0, in_order)
            )
            if agreement < by_arrival:
                continue
            evidence = (
                f"Of {model.clear.sum():,} starts ahead of a waiting job no larger or longer, "
                f"priority by {', '.join(factor.words for factor in factors)} accounts for "
                f"{agreement:.0%}, and the order of arrival for {by_arrival:.0%}."
            )
            rules.append(Rule(evidence, _settings(factors, fitted)))
    return rules


def _forward_steps(model: _Model, candidates: list[_Factor]) -> Iterator[list[_Factor]]:
    """Add a factor, or swap one for its variant, for as long as that helps on the held-out weeks.

    Points by user or account can mimic any other factor, so they are tried last.
    """
    chosen = candidates[:1]
    least = model.held_out_loss(chosen)
    for allowed in ([factor for factor in candidates if factor.key != "assoc_weight"], candidates):
        while options := [
            [*(old for old in chosen if old.key != factor.key), factor]
            for factor in allowed
            if factor not in chosen
        ]:
            losses = [model.held_out_loss(option) for option in options]
            if min(losses) > (1 - _LEAST_GAIN) * least:
                break
            least = min(losses)
            chosen = options[int(np.argmin(losses))]
            yield chosen


def _leads(factors: list[_Factor]) -> np.ndarray:
    return np.hstack([factor.lead for factor in factors])


def _choices(
    schedule: Schedule, known: list[_Finding], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the choices, as the jobs that started and the jobs that they passed."""
    first = np.searchsorted(schedule.start, schedule.eligible + schedule.delay, "right")
    last = np.searchsorted(schedule.start, schedule.start - schedule.turnaround)
    waiters = np.flatnonzero((last > first) & schedule.ran & schedule.measured)
    if not len(waiters):
        return waiters, waiters
    chances = np.sqrt((last - first)[waiters])
    passed = rng.choice(waiters, _DRAWS, p=chances / chances.sum())
    started = rng.integers(first[passed], last[passed])
    started, passed = np.divmod(np.unique(started * len(first) + passed), len(first))
    times = schedule.start[started]

    just_before = schedule.idle(times) + schedule.cores_started(times)
    keep = np.flatnonzero((schedule.amounts["taken"][passed] <= just_before) & schedule.ran[started])
    keep = keep[~held(known, passed[keep], times[keep] + INSTANT)]
    keep = rng.permutation(keep)[:_MOST_CHOICES]
    return started[keep], passed[keep]


def _factors(schedule: Schedule, started: np.ndarray, passed: np.ndarray) -> Iterator[_Factor]:
    """Every factor that the log has the columns for. The first is age."""
    both = np.concatenate([started, passed])
    times = np.tile(schedule.start[started], 2)

    def lead(values: np.ndarray) -> np.ndarray:
        return (values[: len(started)] - values[len(started) :]).reshape(len(started), -1)

    span = schedule.window[1] - schedule.window[0]
    ages = times - schedule.eligible[both]
    for max_age in (WEEK, DAY, 4 * WEEK) if span > WEEK else (max(round(span), 1),):
        settings = {"scheduler": {"max_age": exact_duration(max_age)}}
        yield _Factor("age", "age_weight", lead(np.minimum(ages / max_age, 1)), settings)

    node_count = sum(group.count for group in schedule.nodes)
    size = (schedule.amounts["cores"] / schedule.capacity + schedule.amounts["whole_nodes"] / node_count) / 2
    yield _Factor("size", "size_weight", lead(size[both]))
    length = np.log1p(schedule.time_limit / MINUTE) / np.log1p(30 * DAY / MINUTE)
    yield _Factor("time limit", "time_limit_weight", lead(np.minimum(length, 1)[both]))

    half_lives = (WEEK, DAY, 3 * DAY, 2 * WEEK, 30 * DAY) if span > WEEK else (WEEK, max(span // 8, 1))
    for shares, words, tables in _share_trees(schedule):
        for half_life, algorithm in product(half_lives, ("tree", "classic")):
            scheduler = {"fair_share": algorithm, "half_life": exact_duration(half_life)}
            settings = {"scheduler": scheduler} | tables
            factors = shares.factors(algorithm, half_life, both, times)
            yield _Factor(words, "fair_share_weight", lead(factors), settings)

    for column, (_, key, _) in _POINTS.items():
        if column in schedule.table:
            groups, names = schedule.groups((column,))
            between = np.tile(groups[started] != groups[passed], 2)
            counts = np.bincount(groups[both][between], minlength=len(names))
            common = [group for group in np.argsort(-counts, kind="stable") if group and counts[group] >= 10]
            if common := common[:_MOST_NAMES]:
                points = lead(1.0 * (groups[both][:, None] == common))
                words = "QOS" if column == "qos" else column
                yield _Factor(words, key, points, column=column, names=[names[group][0] for group in common])


def _share_trees(schedule: Schedule) -> Iterator[tuple[FairShares, str, Tables]]:
    """Fair share goes by account where a log has accounts, unless each of them is told to stand aside."""
    users = schedule.groups(("user",))[1][1:]
    accounts = schedule.groups(("account",))[1][1:]
    if len(users) > 1:
        yield FairShares(schedule, by_account=len(accounts) > 1), "fair share", {}
    if 1 < len(accounts) <= min(_MOST_ACCOUNTS, len(users) - 1):
        tables = {"accounts": {name: {"shares": "parent"} for (name,) in accounts}}
        yield FairShares(schedule, by_account=False), "fair share among users", tables


def _settings(factors: list[_Factor], fitted: np.ndarray) -> Tables:
    fitted = fitted * _TOP_WEIGHT / max(np.abs(fitted).max(), 1e-12)
    points = iter(rounded(weight) for weight in fitted)
    scheduler: Tables = {"order": "multifactor", "age_weight": 0, "size_weight": 0, "fair_share_weight": 0}
    parts = []
    for factor in factors:
        if factor.column is None:
            scheduler |= {factor.key: next(points)}
            parts.append(Rule("", factor.settings))
            continue
        table, key, flag = _POINTS[factor.column]
        scheduler |= {key: 1, "priority_flags": [*scheduler.get("priority_flags", []), flag]}
        parts += [Rule("", with_value({}, (table, name, "priority"), next(points))) for name in factor.names]
    return merged({"scheduler": scheduler}, parts)


def rounded(weight: float) -> int:
    """A weight to two digits, which is all that the evidence is good for."""
    return int(float(f"{weight:.2g}"))
