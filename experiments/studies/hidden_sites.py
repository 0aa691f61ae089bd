"""Made-up sites: a real log's jobs, scheduled under rules that are drawn at random and then hidden."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from batchcast.experiments.calibration.replays import replayed_jobs
from batchcast.experiments.calibration.rules import Rule, merged
from batchcast.experiments.scenarios.dotted import Tables, with_value
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, HOUR, WEEK

_DAYS = 98
_FEWEST_DAYS = 42
_MOST_JOBS = 15_000


@dataclass
class HiddenSite:
    """A site whose `workload` records the schedule that its hidden rules gave."""

    workload: Workload
    cluster: Tables  # all that its admin states
    hidden: list[Rule]

    @property
    def truth(self) -> Tables:
        return merged(self.cluster, self.hidden)


@dataclass
class _Draw:
    """What a rule is drawn from."""

    rng: Generator
    jobs: pd.DataFrame
    nodes: int
    node_cores: int
    span: float

    def heaviest(self, column: str, count: int) -> list[str]:
        """Some of the users or accounts that asked for the most core-time."""
        work = (self.jobs["cores"] * self.jobs["runtime"]).groupby(self.jobs[column], observed=True).sum()
        return [str(name) for name in self.rng.permutation(work.nlargest(2 * count).index)[:count]]

    def core_limit(self, low: float, high: float, jobs: pd.DataFrame) -> int:
        """A share of the cores, but enough for each of these jobs."""
        return int(max(self.rng.uniform(low, high) * self.nodes * self.node_cores, jobs["cores"].max()))

    def periods(self, count: int, shortest: float, longest: float) -> list[Tables]:
        starts = np.sort(self.rng.uniform(0.05, 0.9, count)) * self.span
        return [{"from": round(at), "to": round(at + self.rng.uniform(shortest, longest))} for at in starts]


def make_site(log: Workload, node_cores: int, seed: int) -> HiddenSite:
    """Up to 14 weeks of a log, on nodes that they keep 55 to 80% busy, under three or four hidden rules."""
    rng = np.random.default_rng(seed)
    jobs = _excerpt(log, rng)
    span = float(jobs["submit"].max())
    mean_cores = (jobs["cores"] * jobs["runtime"]).sum() / span
    nodes = 4 * max(round(mean_cores / rng.uniform(0.55, 0.8) / node_cores / 4), 1)
    jobs = jobs[jobs["cores"] <= nodes * node_cores * rng.choice([0.3, 0.5, 1])].reset_index(drop=True)
    jobs[["submit", "eligible"]] -= jobs["submit"].min()
    workload = Workload(jobs, (0.0, float(jobs["submit"].max())), f"{log.name}-{seed}")

    draw = _Draw(rng, jobs, nodes, node_cores, span)
    kinds = [_LIMITS, _ORDERS, _EVENTS, *([_OTHERS] if rng.random() < 0.6 else [])]
    hidden = [kind[rng.integers(len(kind))](draw) for kind in kinds]
    cluster = {"cluster": {"nodes": [{"name": "compute", "count": nodes, "cores": node_cores}]}}
    starts = replayed_jobs(workload, merged(cluster, hidden))["start"]
    ran = jobs.assign(start=starts)[~np.isnan(starts)].reset_index(drop=True)
    return HiddenSite(replace(workload, jobs=ran), cluster, hidden)


def _excerpt(log: Workload, rng: Generator) -> pd.DataFrame:
    """Some weeks of jobs, with a partition by their time limit and one of six accounts by their user."""
    first = rng.uniform(log.period[0], max(log.period[1] - _DAYS * DAY, log.period[0]))
    jobs = log.jobs[log.jobs["submit"].between(first, first + _DAYS * DAY)]
    if len(jobs) > _MOST_JOBS:
        jobs = jobs[jobs["submit"] <= max(jobs["submit"].iloc[_MOST_JOBS], first + _FEWEST_DAYS * DAY)]
        jobs = jobs.sample(min(len(jobs), _MOST_JOBS), random_state=rng).sort_index()
    submit = jobs["submit"] - jobs["submit"].min()
    time_limit = np.fmax(jobs["time_limit"].fillna(2 * jobs["runtime"]), jobs["runtime"]).clip(upper=5 * DAY)
    lengths = np.searchsorted(time_limit.quantile([0.4, 0.8]), time_limit)
    return jobs.assign(
        submit=submit,
        eligible=submit,
        start=np.nan,
        time_limit=time_limit,
        runtime=np.minimum(jobs["runtime"], time_limit),
        nodes=pd.Series(index=jobs.index, dtype="Int64"),
        partition=pd.Categorical.from_codes(lengths, pd.Index(["short", "medium", "long"])),
        account=pd.Categorical("project" + (jobs["user"].cat.codes % 6).astype(str)),
    )


def _scheduler(words: str, **keys: object) -> Rule:
    return Rule(words, {"scheduler": keys})


def _jobs_per_user(draw: _Draw) -> Rule:
    return _scheduler("jobs a user", max_jobs_per_user=int(draw.rng.choice([3, 4, 6, 8, 12, 20, 32])))


def _cores_per_user(draw: _Draw) -> Rule:
    return _scheduler("cores a user", max_cores_per_user=draw.core_limit(0.2, 0.5, draw.jobs))


def _account_cores(draw: _Draw) -> Rule:
    limits = {
        name: {"max_cores": draw.core_limit(0.25, 0.45, draw.jobs[draw.jobs["account"] == name])}
        for name in draw.heaviest("account", 2)
    }
    return Rule("cores of two accounts", {"accounts": limits})


def _partition_cores(draw: _Draw) -> Rule:
    limit = draw.core_limit(0.4, 0.6, draw.jobs[draw.jobs["partition"] == "long"])
    return Rule("cores of a partition", with_value({}, ("partitions", "long", "max_cores"), limit))


def _partition_jobs_per_user(draw: _Draw) -> Rule:
    limits = {name: {"max_jobs_per_user": int(draw.rng.choice([2, 4, 10]))} for name in ("medium", "long")}
    return Rule("jobs a user by partition", {"partitions": limits})


def _serial_users(draw: _Draw) -> Rule:
    """Of those whose jobs, end to end, fit into the log."""
    busy = draw.jobs.groupby("user", observed=True)["runtime"].sum()
    users = {str(name): {"max_jobs": 1} for name in busy[busy < 0.7 * draw.span].nlargest(4).index}
    return Rule("serial users", {"users": users})


def _arrival(draw: _Draw) -> Rule:
    return _scheduler("by arrival", order="submission")


def _plain_order(draw: _Draw) -> Rule:
    order = str(draw.rng.choice(["shortest", "smallest"]))
    return _scheduler(f"{order} first", order=order)


def _fair_share(draw: _Draw) -> Rule:
    return _scheduler(
        "fair share",
        order="multifactor",
        fair_share=str(draw.rng.choice(["tree", "classic"])),
        half_life=float(draw.rng.choice([2, 5, 10, 21]) * DAY),
        age_weight=round(10 ** draw.rng.uniform(3, 4.5)),
        size_weight=round(draw.rng.uniform(-5_000, 10_000)),
    )


def _size_and_age(draw: _Draw) -> Rule:
    size_weight = round(10 ** draw.rng.uniform(2.5, 4))
    return _scheduler("large first", order="multifactor", fair_share_weight=0, size_weight=size_weight)


def _partition_points(draw: _Draw) -> Rule:
    points = dict(
        zip(("short", "medium", "long"), draw.rng.permutation([0, 300, 3_000]).tolist(), strict=True)
    )
    keys = {"fair_share_weight": int(draw.rng.choice([0, 1_000])), "partition_priority": points}
    return _scheduler("partition priority", order="multifactor", **keys)


def _favoured_users(draw: _Draw) -> Rule:
    users = {name: {"priority": 1} for name in draw.heaviest("user", 4)}
    keys = {"order": "multifactor", "fair_share_weight": 0, "size_weight": 0, "assoc_weight": 5_000}
    return Rule("favoured users", {"scheduler": keys, "users": users})


def _pauses(draw: _Draw) -> Rule:
    return Rule(
        "pauses", {"events": {"pauses": draw.periods(int(draw.rng.integers(2, 9)), 3 * HOUR, 1.5 * DAY)}}
    )


def _maintenance(draw: _Draw) -> Rule:
    return Rule(
        "maintenance",
        {"events": {"maintenance": draw.periods(int(draw.rng.integers(1, 4)), 8 * HOUR, 2 * DAY)}},
    )


def _outages(draw: _Draw) -> Rule:
    periods = draw.periods(2, 3 * DAY, 3 * WEEK)
    outages = [period | {"nodes": round(draw.nodes * draw.rng.uniform(0.15, 0.4))} for period in periods]
    return Rule("outages", {"events": {"outages": outages}})


def _weekly_pause(draw: _Draw) -> Rule:
    start = int(draw.rng.integers(7 * 24)) * HOUR
    event = {"from": start, "to": start + int(draw.rng.integers(4, 16)) * HOUR, "every": "1w"}
    return Rule("weekly pause", {"events": {"pauses": [event]}})


def _nights_for_large_jobs(draw: _Draw) -> Rule:
    start = int(draw.rng.integers(24)) * HOUR
    large = int(draw.jobs["cores"].quantile(0.8)) + 1
    event = {
        "from": start,
        "to": start + int(draw.rng.integers(5, 11)) * HOUR,
        "every": "1d",
        "min_cores": large,
    }
    return Rule("nights for large jobs", {"events": {"pauses": [event]}})


def _backfill(draw: _Draw) -> Rule:
    rule = str(draw.rng.choice(["none", "conservative", "shortest"]))
    return _scheduler(f"backfill {rule}", backfill=rule, **({"depth": 50} if rule == "conservative" else {}))


def _whole_nodes(draw: _Draw) -> Rule:
    return Rule("whole nodes", {"cluster": {"exclusive": True}})


def _delay(draw: _Draw) -> Rule:
    return _scheduler("delay", delay=int(draw.rng.choice([30, 120, 600])))


_Kind = list[Callable[[_Draw], Rule]]
_LIMITS: _Kind = [
    _jobs_per_user,
    _cores_per_user,
    _account_cores,
    _partition_cores,
    _partition_jobs_per_user,
    _serial_users,
]
_ORDERS: _Kind = [
    _arrival,
    _plain_order,
    _fair_share,
    _fair_share,
    _size_and_age,
    _partition_points,
    _favoured_users,
]
_EVENTS: _Kind = [_pauses, _maintenance, _outages, _weekly_pause, _nights_for_large_jobs]
_OTHERS: _Kind = [_backfill, _backfill, _whole_nodes, _delay]
