"""The tidy table of a sweep's runs, with paired differences from the baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

CONFIDENCE = 0.95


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


def runs_table(about: pd.DataFrame, metrics: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """`about` and `metrics` side by side, with the differences and, given repeats, their intervals."""
    paired = differences(metrics, baseline)
    parts = [about, metrics, paired.add_suffix("_diff")]
    if len(metrics.loc[baseline]) > 1:
        fixed = unvarying(metrics)
        for name, ends in zip(("low", "high"), intervals(paired), strict=True):
            ends = ends[~(fixed & fixed[baseline])].reindex(metrics.index.get_level_values("variant"))
            parts.append(ends.set_axis(metrics.index).add_suffix(f"_diff_{name}"))
    return pd.concat(parts, axis="columns").copy().reset_index()
