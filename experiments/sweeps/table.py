"""The tidy table of a sweep's runs, with paired differences from the baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.noise import CONFIDENCE

Samples = dict[str, dict[int, noise.Sample]]  # the finished runs, by variant and repeat


def metric_table(metrics: Iterable[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Each run's numbers, by variant and repeat. A failed run's are null."""
    numbers = [{k: v for k, v in run.items() if v is None or isinstance(v, int | float)} for run in metrics]
    return pd.DataFrame(numbers, index=index, dtype=float)


def differences(metrics: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Each run less the baseline's run of the same repeat."""
    return metrics - metrics.loc[baseline].loc[metrics.index.get_level_values("repeat")].to_numpy()


def intervals(differences: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Student's interval for each variant's mean difference. It is null with fewer than two pairs."""
    from scipy.special import stdtrit

    variants = differences.groupby(level="variant", sort=False)
    pairs = variants.count().astype(float)
    half = stdtrit(pairs - 1, (1 + CONFIDENCE) / 2) * variants.std() / np.sqrt(pairs)
    return variants.mean() - half, variants.mean() + half


def unvarying(metrics: pd.DataFrame) -> pd.Series:
    """Which variants gave the same numbers in every repeat, so that their spread says nothing."""
    return (metrics.groupby(level="variant", sort=False).nunique() <= 1).all(axis="columns")


def wait_interval(samples: Samples, metric: str, name: str, other: str) -> noise.Interval | None:
    """The interval of one variant's wait metric less another's, over the repeats that both finished."""
    ours = samples.get(name, {})
    theirs = samples.get(other, {})
    repeats = [repeat for repeat in ours if repeat in theirs]
    if not repeats:
        return None
    return noise.interval(metric, [ours[each] for each in repeats], [theirs[each] for each in repeats])


def runs_table(
    about: pd.DataFrame, metrics: pd.DataFrame, baseline: str, samples: Samples | None = None
) -> pd.DataFrame:
    """`about` and `metrics` side by side, with the differences and their intervals.

    Waits always have an interval. The other metrics have Student's, if there are repeats.
    """
    paired = differences(metrics, baseline)
    variants = metrics.index.get_level_values("variant")
    low = pd.DataFrame(index=variants.unique())
    high = low.copy()
    if len(metrics.loc[baseline]) > 1:
        fixed = unvarying(metrics)
        says_nothing = fixed & fixed[baseline]
        low, high = (ends[~says_nothing].reindex(low.index) for ends in intervals(paired))
    for metric in noise.WAIT_METRICS if samples else ():
        ends = [wait_interval(samples or {}, metric, name, baseline) for name in low.index]
        low[metric], high[metric] = np.array([each or (np.nan, np.nan) for each in ends]).T
    parts = [about, metrics, paired.add_suffix("_diff")]
    for suffix, by_variant in (("_diff_low", low), ("_diff_high", high)):
        parts.append(by_variant.reindex(variants).set_axis(metrics.index).add_suffix(suffix))
    return pd.concat(parts, axis="columns").copy().reset_index()
