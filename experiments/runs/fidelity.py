"""Fidelity: how near a replay is to the schedule that its log records.

A what-if is only as good as the replay that it starts from. If the site has limits or priorities that the
scenario lacks, the replay's waits are another cluster's, and so are the changes in them.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from batchcast.sim.spec import NodeGroup, recorded_speeds
from batchcast.workloads.table.intervals import means, overlap
from batchcast.workloads.units import DAY, HOUR, MINUTE, WEEK, format_duration

# A replay is near its log if it is within all three.
NEAR_MEAN_WAIT = 0.25  # as a share of the recorded mean
NEAR_MOVING_WAIT = 0.35  # by `moving_wait_error`, so that errors in different weeks don't cancel
_NEAR_UTILISATION = 0.05  # as a share of the cores
NEGLIGIBLE_WAIT_S = MINUTE  # an error in waits under this is near, whatever share it is
_FAR_REJECTED = 0.01  # with a greater share of jobs rejected, that is the likely cause

VERDICT_OPENING = "The replay is "  # of every release's verdict, among a result's notes

PERIODS = {"week": WEEK, "day": DAY}
_LENGTHS = {  # the classes of run time, each with its longest
    "up to 10 min": 10 * MINUTE,
    "10 min to 1 h": HOUR,
    "1 to 6 h": 6 * HOUR,
    "6 to 24 h": DAY,
    "over 24 h": np.inf,
}


class HeldOut(NamedTuple):
    """A calibrated scenario's error in the mean waits of weeks that it wasn't fitted to. 0.2 is 20%.

    A good fit to the weeks that chose the rules proves little, so this is the test that counts.
    """

    error: float
    uncalibrated: float | None  # that of the replay without the inferred rules
    as_before: float | None  # that of guessing the waits of the weeks before

    @classmethod
    def of(cls, scenario: Mapping[str, Any]) -> Self | None:
        """From a resolved scenario. None if it isn't calibrated, or follows the log's own starts."""
        inferred = scenario.get("inferred", {})
        error = inferred.get("held_out_error")
        if error is None or follows_log(scenario):
            return None
        return cls(
            error, inferred.get("held_out_error_uncalibrated"), inferred.get("held_out_error_as_before")
        )

    @property
    def rules_do_harm(self) -> bool:
        """Whether the uncalibrated replay did better."""
        return self.uncalibrated is not None and self.error > self.uncalibrated

    def is_poor(self, recorded_wait: float) -> bool:
        """Whether it rules out calling a replay near a log with this mean wait."""
        return self.rules_do_harm or _is_far_off(self.error, recorded_wait)

    def sentence(self, opening: str = VERDICT_OPENING) -> str:
        """The error beside its rivals'."""
        rivals = {"uncalibrated": self.uncalibrated, 'for "the same as the weeks before"': self.as_before}
        known = [f"{error:,.0%} {rival}" for rival, error in rivals.items() if error is not None]
        text = f"{opening}{self.error:,.0%} off in the waits of weeks that were held out of its calibration"
        return f"{text}, against {' and '.join(known)}." if known else f"{text}."


def follows_log(scenario: Mapping[str, Any]) -> bool:
    """Whether a resolved scenario starts each job when the log did."""
    return str(scenario["scheduler"].get("policy")).lower() == "recorded"


def what_if(scenario: Mapping[str, Any], metrics: Mapping[str, Any]) -> str:
    """What a resolved scenario does to jobs that the log's site did not, such as "other speeds", or "".

    Such a replay is meant to differ from the log, and calibration would only undo the change.
    """
    changes = {
        "other speeds": _has_other_speeds(scenario["cluster"]),
        "deferral": scenario.get("deferral", {}).get("max_delay"),
        "shorter time limits": metrics.get("jobs_over_limit"),
        "time for checkpoints": metrics.get("checkpoint_core_h"),
    }
    return " and ".join(change for change, is_made in changes.items() if is_made)


def _has_other_speeds(cluster: Mapping[str, Any]) -> bool:
    if any(entry["speed"] != entry["recorded_speed"] for entry in cluster.get("speeds", ())):
        return True
    if not any("speed" in group for group in cluster["nodes"]):  # as before format 3
        return False
    groups = [NodeGroup(**group) for group in cluster["nodes"]]
    pairs = zip(groups, recorded_speeds(groups), strict=True)
    return any(group.speed != (recorded or 1) for group, recorded in pairs)


def moving_wait_error(
    submit: np.ndarray, recorded_wait: np.ndarray, simulated_wait: np.ndarray, days: int = 14
) -> float:
    """The error of the moving mean wait: its mean absolute error, over its recorded mean. 0.2 is 20%.

    The arrays have a value for each job, in seconds, and a job with a NaN is left out. Each mean is over the
    jobs submitted in `days` days, and the means are a day apart. A shorter log has one mean.
    The error is NaN if no job waited in the log.
    """
    known = ~np.isnan(recorded_wait + simulated_wait)
    if not known.any():
        return np.nan
    day = ((submit[known] - submit[known].min()) // DAY).astype(np.int64)
    span = np.ones(min(days, day.max() + 1))

    def moving_sum(values: np.ndarray | None) -> np.ndarray:
        return np.convolve(np.bincount(day, values), span, "valid")

    jobs = moving_sum(None)
    recorded = moving_sum(recorded_wait[known])[jobs > 0] / jobs[jobs > 0]
    simulated = moving_sum(simulated_wait[known])[jobs > 0] / jobs[jobs > 0]
    return float(np.abs(simulated - recorded).sum() / recorded.sum()) if recorded.any() else np.nan


def size_classes(cores: np.ndarray) -> np.ndarray:
    """Each job's class of size: 0 for one core, 1 for up to 4, 2 for up to 16, and so on."""
    return (np.frexp(cores - 1)[1] + 1) // 2


def recorded_waits(jobs: pd.DataFrame) -> pd.Series:
    """Each job's time in the queue in the log. Its runs there that were lost are no part of that."""
    # Where a predecessor's end set the log's eligible time, `eligible` is the replay's.
    eligible = jobs["recorded_eligible"] if "recorded_eligible" in jobs else jobs["eligible"]
    return (jobs["recorded_start"] - eligible - jobs.get("recorded_lost_s", 0)).clip(lower=0)


def compare(
    jobs: pd.DataFrame, total_cores: int, window: tuple[float, float], by_group: bool = True
) -> pd.DataFrame | None:
    """The `breakdown` by week, or only its first row. None without recorded starts."""
    if jobs["recorded_start"].isna().all():
        return None
    return breakdown(jobs, total_cores, window, "week" if by_group else None)


def breakdown(
    jobs: pd.DataFrame, total_cores: int, window: tuple[float, float], period: str | None
) -> pd.DataFrame:
    """Mean waits and utilisation: overall and, with a period, by that and by size, length and partition.

    It covers the jobs with a recorded start. If none has one, it covers all, and has no recorded columns.
    """
    known = jobs["recorded_start"].notna().to_numpy()
    is_recorded = known.any()
    if not is_recorded:
        known = ~known

    def column(name: str) -> np.ndarray:
        return jobs[name].to_numpy()[known]

    submit = column("submit")
    cores = column("cores")
    # A rejected job counts in the log's utilisation, but has no wait to compare.
    measured = (submit >= window[0]) & (submit <= window[1]) & ~np.isnan(column("start"))
    schedules = {
        "recorded": (column("recorded_start"), column("recorded_start") + column("runtime")),
        "simulated": (np.nan_to_num(column("start")), np.nan_to_num(column("end"))),
    }
    if not is_recorded:
        del schedules["recorded"]
    capacity = total_cores * (window[1] - window[0])
    waits = {
        "recorded": recorded_waits(jobs).to_numpy()[known] * measured,
        "simulated": np.where(measured, column("wait"), 0),
    }
    shares = {}
    for name, (start, end) in schedules.items():
        shares[name] = cores * overlap(start, end, window) / capacity

    edges = np.append(np.arange(*window, PERIODS[period or "week"]), window[1])
    splits = {"all": (np.zeros(len(cores), int), ["all"])}  # each job's group, and the groups' labels
    if period:
        size = size_classes(cores)
        partitions = jobs["partition"].cat
        splits["cores"] = size, ["1", *(f"{4 ** (n - 1) + 1}-{4**n}" for n in range(1, size.max() + 1))]
        splits["length"] = np.searchsorted(list(_LENGTHS.values()), column("runtime")), list(_LENGTHS)
        splits["partition"] = (
            partitions.codes.to_numpy(int)[known] + 1,
            ["(none)", *map(str, partitions.categories)],
        )
        splits[period] = np.searchsorted(edges[1:-1], submit, "right"), [str(n) for n in range(1, len(edges))]
    tables = []
    for by, (codes, labels) in splits.items():
        count = np.bincount(codes, measured, len(labels))
        columns = {"by": by, "group": labels, "jobs": count.astype(int)}
        for name, (start, end) in schedules.items():
            total_wait = np.bincount(codes, waits[name], len(labels))
            columns[f"{name}_wait_mean_s"] = total_wait / np.where(count, count, np.nan)
            if by == period:
                columns[f"{name}_utilisation"] = means(edges, start, end, cores)[0] / total_cores
            else:
                columns[f"{name}_utilisation"] = np.bincount(codes, shares[name], len(labels))
        table = pd.DataFrame(columns)
        used = (count > 0) | (table.get("recorded_utilisation", 0) > 0)
        tables.append(table if by in ("all", period) else table[used])
    return pd.concat(tables, ignore_index=True)


def metrics(comparison: pd.DataFrame, jobs: pd.DataFrame, window: tuple[float, float]) -> dict[str, Any]:
    """The log's own figures, the replay's error, and the slip: how much later than recorded jobs started."""
    overall = comparison.iloc[0]
    slip = jobs["start"] - jobs["recorded_start"]
    compared = (jobs["submit"].between(*window) & slip.notna()).to_numpy()
    slip = slip[compared]
    recorded = recorded_waits(jobs)[compared]
    error = moving_wait_error(
        jobs["submit"].to_numpy()[compared], recorded.to_numpy(), jobs["wait"].to_numpy()[compared]
    )
    return {
        "recorded_wait_mean_s": overall["recorded_wait_mean_s"],
        "recorded_wait_p95_s": recorded.quantile(0.95),
        "recorded_utilisation": overall["recorded_utilisation"],
        "moving_wait_error": error,
        "slip_mean_s": slip.mean(),
        "slip_max_s": slip.max(),
        "slipped_share": (slip > 0).mean(),
    }


def is_far(comparison: pd.DataFrame, metrics: Mapping[str, Any]) -> bool:
    """Whether a replay is too far from the log for its waits to stand for the site's.

    The arguments are a result's `replay` and `metrics`.
    """
    overall = comparison.iloc[0]
    recorded = overall["recorded_wait_mean_s"]
    mean_gap = abs(overall["simulated_wait_mean_s"] - recorded)
    utilisation_gap = abs(overall["simulated_utilisation"] - overall["recorded_utilisation"])
    return bool(
        mean_gap > max(NEAR_MEAN_WAIT * recorded, NEGLIGIBLE_WAIT_S)
        or _is_far_off(metrics.get("moving_wait_error") or 0, recorded)
        or utilisation_gap > _NEAR_UTILISATION
    )


def _is_far_off(error: float, recorded_wait: float) -> bool:
    """Whether an error of moving or weekly mean waits is too large."""
    return error * recorded_wait > max(NEAR_MOVING_WAIT * recorded_wait, NEGLIGIBLE_WAIT_S)


def is_near(comparison: pd.DataFrame, metrics: Mapping[str, Any], held_out: HeldOut | None) -> bool:
    """Whether a replay fits its log and, if it is calibrated, the held-out weeks too."""
    recorded = comparison.iloc[0]["recorded_wait_mean_s"]
    return not is_far(comparison, metrics) and not (held_out and held_out.is_poor(recorded))


def nearness(
    comparison: pd.DataFrame,
    metrics: Mapping[str, Any],
    opening: str = VERDICT_OPENING,
    held_out: HeldOut | None = None,
) -> str:
    """How near the replay is to the log, in a sentence. The held-out error goes before it."""
    if held_out:
        opening = f"{held_out.sentence(opening)} It is "
    overall = comparison.iloc[0]
    if not overall["jobs"]:
        return f"{opening}not checked: no job with a recorded start ran in the measured window."
    figures = _figures(overall, metrics.get("moving_wait_error") or 0)
    if is_far(comparison, metrics):
        return f"{opening}far from the log: {figures}"
    if is_near(comparison, metrics, held_out):
        return f"{opening}near the log: {figures}"
    return f"{opening}unproven, although it fits the log as a whole: {figures}"


def _figures(overall: pd.Series, moving_error: float = 0) -> str:
    simulated = format_duration(overall["simulated_wait_mean_s"])
    recorded = format_duration(overall["recorded_wait_mean_s"])
    text = f"the mean wait is {simulated} against {recorded} recorded"
    if simulated == recorded:
        text = f"the mean wait is {simulated} as recorded"
    if moving_error > 0:
        text += f", its 14-day moving mean is off by {moving_error:,.0%}"
    return (
        f"{text}, and cores are {overall['simulated_utilisation']:.1%} used "
        f"against {overall['recorded_utilisation']:.1%}."
    )


def verdict(
    comparison: pd.DataFrame,
    metrics: Mapping[str, Any],
    opening: str = VERDICT_OPENING,
    held_out: HeldOut | None = None,
    change: str = "",
) -> str:
    """How near the replay is, with a warning if it is far off. `change` is its `what_if`."""
    text = nearness(comparison, metrics, opening, held_out)
    if not comparison.iloc[0]["jobs"] or not is_far(comparison, metrics):
        return text
    if change and not rejects_many(metrics):
        return (
            f"{opening}a what-if with {change}, so the log can't check it: {_figures(comparison.iloc[0])} "
            "Run the scenario without that change to check it, and compare the two."
        )
    if rejects_many(metrics):
        return f"{text} Don't read its waits as the site's: many jobs don't fit these nodes."
    return f"{text} Don't read its waits as the site's."


def rejects_many(metrics: Mapping[str, Any]) -> bool:
    """Whether so many jobs can never run that the cluster is probably misdescribed."""
    return metrics["jobs_rejected"] > _FAR_REJECTED * metrics["jobs"]


def calibrate_command(trace: str | Sequence[str] | None, scenario_file: str | Path | None = None) -> str:
    """The command that fits a scenario to its log, quoted for a shell."""
    words = ["batchcast", "calibrate"]
    if scenario_file:
        words.append(str(scenario_file))
    paths = [trace] if isinstance(trace, str) else trace or ([] if scenario_file else ["LOG"])
    for path in paths:
        words += ["--trace", path]
    return shlex.join([*words, "--out", "calibrated.toml"])
