"""The tidy tables of a sweep's runs and of its groups of jobs, with paired differences from the baseline."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.comparing import groups, noise
from batchcast.experiments.comparing.cohorts import Selection
from batchcast.experiments.comparing.ratio import wait_ratio
from batchcast.experiments.runs.sweep_result import GROUP_COLUMNS

_ByRepeat = dict[int, noise.Sample]
Samples = dict[str, _ByRepeat]  # the finished runs, by variant and repeat


def metric_table(metrics: Iterable[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Each run's numbers, by variant and repeat. A failed run's are null."""
    numbers = [{k: v for k, v in run.items() if v is None or isinstance(v, int | float)} for run in metrics]
    return pd.DataFrame(numbers, index=index, dtype=float)


def runs_table(about: pd.DataFrame, metrics: pd.DataFrame, baseline: str, samples: Samples) -> pd.DataFrame:
    """`about` and `metrics` side by side, with the differences from the baseline and their intervals."""
    baseline_runs = metrics.loc[baseline]
    differences = metrics - baseline_runs.loc[metrics.index.get_level_values("repeat")].to_numpy()
    with_intervals = list(noise.WAIT_METRICS)
    if len(baseline_runs) > 1:
        with_intervals = list(dict.fromkeys([*metrics, *with_intervals]))
    by_variant = {name: _intervals(runs, samples[baseline], with_intervals) for name, runs in samples.items()}
    ends = np.array([by_variant[name] for name in metrics.index.get_level_values("variant")])
    low = pd.DataFrame(ends[:, :, 0], metrics.index, with_intervals).add_suffix("_diff_low")
    high = pd.DataFrame(ends[:, :, 1], metrics.index, with_intervals).add_suffix("_diff_high")
    parts = [about, metrics, differences.add_suffix("_diff"), low, high]
    ratios = {name: wait_ratio(*_paired(runs, samples[baseline])) for name, runs in samples.items()}
    rows = [ratios[name] or (np.nan,) * 3 for name in metrics.index.get_level_values("variant")]
    parts.append(pd.DataFrame(rows, metrics.index, ["wait_ratio", "wait_ratio_low", "wait_ratio_high"]))
    return pd.concat(parts, axis="columns").copy().reset_index()


def groups_table(
    baseline: str, samples: Samples, selections: Mapping[str, Mapping[str, Selection]]
) -> pd.DataFrame:
    """A row for each variant and group. `selections` are those of each variant's first repeat."""
    rows = [
        {"variant": name} | row
        for name, runs in samples.items()
        for row in _group_rows(runs, samples[baseline], selections[name])
    ]
    return pd.DataFrame(rows, columns=list(GROUP_COLUMNS)).astype(GROUP_COLUMNS)


def _group_rows(
    runs: _ByRepeat, baseline: _ByRepeat, selections: Mapping[str, Selection]
) -> Iterator[dict[str, Any]]:
    """A group that the baseline has nothing to compare with has only its own figures."""
    ours, theirs = _paired(runs, baseline)
    changes = {(each.by, each.group): each for each in groups.every_change(ours, theirs)}
    singled_out = {name: Selection(*fields).waits for name, fields in selections.items()}
    for (by, group), (jobs, wait) in groups.mean_waits(list(runs.values()), singled_out).items():
        row = {"by": by, "group": group, "jobs": jobs, "wait_mean_s": wait, "clear": False, "starved": False}
        if change := changes.get((by, group)):
            row |= {
                "jobs": change.jobs_after,
                "wait_mean_s": change.after,
                "wait_mean_s_diff": change.after - change.before,
                "wait_mean_s_diff_low": change.interval[0],
                "wait_mean_s_diff_high": change.interval[1],
                "baseline_jobs": change.jobs,
                "baseline_wait_mean_s": change.before,
                "lost_time_mean_s_diff": change.more_lost,
                "clear": change.is_clear,
                "starved": change.is_starved,
            }
        yield row


def _paired(ours: _ByRepeat, theirs: _ByRepeat) -> tuple[list[noise.Sample], list[noise.Sample]]:
    """The runs of the repeats that both variants finished."""
    repeats = [repeat for repeat in ours if repeat in theirs]
    return [ours[repeat] for repeat in repeats], [theirs[repeat] for repeat in repeats]


def _intervals(ours: _ByRepeat, theirs: _ByRepeat, metrics: list[str]) -> np.ndarray:
    """A row for each metric."""
    pairs = _paired(ours, theirs)
    return np.array([noise.interval(metric, *pairs) or (np.nan, np.nan) for metric in metrics])
