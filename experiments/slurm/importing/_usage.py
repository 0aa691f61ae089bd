"""The fair-share usage that each association had when the log began.

Slurm keeps only today's usage. While the log is short, the earlier usage is what remains of that once the
log's own jobs are taken off. Over several half-lives too little remains to go by, so it comes from sreport's
totals for the weeks before the log.
"""

import math
from collections import Counter

import numpy as np
import pandas as pd

from batchcast.experiments.slurm.importing.source import Source, Table
from batchcast.workloads.slurm.snapshot import QUIET_DAYS, Snapshot
from batchcast.workloads.units import DAY, format_duration, parse_duration

_Owner = tuple[str, str]  # an account and a user
_Usage = dict[_Owner, float]

_TRACEABLE_HALF_LIVES = 3
_BOUNDING_HALF_LIVES = 6  # up to here, enough remains to say what the usage cannot have been
_LARGEST_EXPONENT = 20  # keeps the usage finite where a half-life is very short
_NOISE = 0.05  # Slurm charges usage in steps, so its sum differs from ours by up to about this share
# The values of PriorityUsageResetPeriod that clear usage again and again, each as pandas calls its period.
RESET_PERIODS = {"daily": "D", "weekly": "W-SAT", "monthly": "M", "quarterly": "Q", "yearly": "Y"}


def add_earlier_usage(source: Source, snapshot: Snapshot, tables: Table) -> None:
    scheduler = tables["scheduler"]
    half_life = float(parse_duration(scheduler["half_life"])) or math.inf  # type: ignore[arg-type]
    rate = math.log(2) / half_life
    start = source.workload.origin
    if start is None or not source.log_is_recorded:
        return

    def before_log(known: _Usage, moment: float, qos: Table) -> dict[_Owner, tuple[float, float]]:
        """What the log's jobs don't explain of the usage at a moment, with its margin of error."""
        reset = _last_reset(source, scheduler.get("usage_reset"), moment)
        logged = _logged(source.runs, qos, rate, reset, moment)
        # The log has each job's billing rounded down, so with weights Slurm may have charged up to 1 more.
        rounding = {}
        if "billing_weights" in scheduler:
            rounding = _logged(source.runs.assign(billing=1), qos, rate, reset, moment)
        # The replay lets the earlier usage decay from the first submission on.
        growth = math.exp(min(rate * (moment - start), _LARGEST_EXPONENT))
        return {
            owner: (
                growth * (usage - logged.get(owner, 0)),
                growth * (_NOISE * usage + rounding.get(owner, 0)),
            )
            for owner, usage in known.items()
        }

    half_lives = (snapshot.until - start) / half_life
    was_reset = _last_reset(source, scheduler.get("usage_reset"), snapshot.until) > start
    traced = {}
    if half_lives <= _BOUNDING_HALF_LIVES and not was_reset:
        traced = before_log(_from_sshare(source), snapshot.until, tables["qos"])
    if traced and half_lives <= _TRACEABLE_HALF_LIVES:
        earlier = _beyond_margin(traced)
    else:
        reported_until = max([snapshot.since, *(end for _, end in snapshot.usage_periods.values())])
        moment = _jobs_begin(source, reported_until)
        reset = _last_reset(source, scheduler.get("usage_reset"), moment)
        known = _from_sreport(source, snapshot, rate, reset, reported_until, moment)
        earlier = _beyond_margin(before_log(known, moment, qos={}))  # sreport ignores UsageFactor
        if moment > reported_until:
            # Part of that is a guess, so keep it within what today's usage allows.
            for owner, (usage, margin) in traced.items():
                earlier[owner] = np.clip(earlier.get(owner, 0), usage - margin, usage + margin)

    for (account, user), usage in earlier.items():
        association = tables["accounts"].get(account, {}).get("users", {}).get(user)
        if association is not None and usage >= 1:
            association["usage"] = round(usage)


def _beyond_margin(estimates: dict[_Owner, tuple[float, float]]) -> _Usage:
    return {owner: usage for owner, (usage, margin) in estimates.items() if usage > margin}


def _jobs_begin(source: Source, expected: float) -> float:
    """When the log's jobs really begin. That is later than expected if Slurm has purged the older ones."""
    if source.runs.empty:
        return expected
    # One long job may have outlived the purge, so go by the first to end.
    begin = float(source.runs["start"].iloc[source.runs["end"].argmin()])
    if begin - expected <= QUIET_DAYS * DAY:
        return expected
    source.notes.append(
        f"The snapshot has no jobs for {format_duration(begin - expected)} before {source.date(begin)[:10]}, "
        "perhaps because of PurgeJobAfter. The fair-share usage of that time is estimated from the weeks "
        "before it. A new snapshot would ask Slurm for it."
    )
    return begin


def _last_reset(source: Source, period: str | None, moment: float) -> float:
    """When PriorityUsageResetPeriod last cleared all usage."""
    if not period:
        return -math.inf
    zone = source.workload.timezone or "UTC"
    local = pd.Timestamp(moment, unit="s", tz=zone).tz_localize(None)
    midnight = local.to_period(RESET_PERIODS[period]).start_time
    return midnight.tz_localize(zone, ambiguous=True, nonexistent="shift_forward").timestamp()


def _from_sshare(source: Source) -> _Usage:
    usage: Counter[_Owner] = Counter()
    for row in source.rows("shares"):
        usage[row.text("Account"), row.text("User")] += int(row.real("RawUsage"))
    return dict(usage)


def _from_sreport(
    source: Source, snapshot: Snapshot, rate: float, reset: float, reported_until: float, moment: float
) -> _Usage:
    """Decayed to `moment`, as if each period's usage had been spread evenly over it.

    After `reported_until`, everyone is taken to have gone on at their recent pace.
    """
    usage: _Usage = {}
    periods = snapshot.usage_periods
    if not periods:
        source.notes.append("The snapshot has no usage from before the log, so fair share starts from none.")
    unreported = float(_decayed(max(reported_until, reset), moment, moment, rate))
    recency = {name: float(_decayed(*period, reported_until, rate)) for name, period in periods.items()}
    for name, (start, end) in periods.items():
        rows = source.rows(name)
        billed = any(row.word("TresName") == "billing" and row.real("Used") for row in rows)
        seconds = float(_decayed(max(start, reset), end, moment, rate))
        if unreported:
            seconds += unreported * recency[name] / sum(recency.values())
        for row in rows:
            if row.word("TresName") == ("billing" if billed else "cpu"):
                owner = (row.text("Accounts"), row.text("Login"))
                usage[owner] = usage.get(owner, 0) + seconds * row.real("Used") / (end - start)
    return usage


def _logged(runs: pd.DataFrame, qos: Table, rate: float, reset: float, moment: float) -> _Usage:
    factors = runs["qos"].map({name: table.get("usage_factor", 1) for name, table in qos.items()}).fillna(1)
    seconds = _decayed(np.maximum(runs["start"], reset), runs["end"], moment, rate)
    return (runs["billing"] * factors * seconds).groupby([runs["account"], runs["user"]]).sum().to_dict()


def _decayed(start: np.ndarray | float, end: np.ndarray | float, moment: float, rate: float) -> np.ndarray:
    """What is left at `moment` of the seconds from `start` to `end`."""
    end = np.minimum(end, moment)
    length = np.maximum(end - start, 0)
    if not rate:
        return length
    return -np.expm1(-rate * length) / rate * np.exp(-rate * (moment - end))
