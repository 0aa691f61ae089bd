"""The energy that Slurm metered for a job, in joules. Each figure is for whole nodes.

A step has these, with null for what the dump lacks:

    job               its job's position
    name              such as "batch", "extern" or "0"
    joules, seconds, nodes
"""

import numpy as np
import pandas as pd

from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.readers.text.values import each, numbers
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.slurm.settings import NO_VALUE

_PREFIXES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}  # decimal, unlike those of memory
_NO_VALUE_64 = 1e19  # or more: about 2**64
_ROUNDING = 1.01  # of figures like "1.23M"


def joules(texts: pd.Series) -> pd.Series:
    """From "1250000" or "1.25M". NaN for what can't be read."""
    prefixes = extract(texts, "(?P<prefix>[KMGTP])$")
    return numbers(texts.str.replace("[KMGTP]$", "", regex=True)) * each(prefixes, _PREFIXES.get).fillna(1)


def metered(figures: pd.Series) -> pd.Series:
    """The figures without 0 and Slurm's marks for "no value", of 32 or 64 bits and with a sign or none."""
    is_mark = figures.isin([NO_VALUE, NO_VALUE + 1]) | (figures >= _NO_VALUE_64)
    return figures.where((figures > 0) & ~is_mark)


def job_energy(jobs: pd.DataFrame, totals: pd.Series, steps: pd.DataFrame, facts: Facts) -> pd.Series:
    """Each job's energy, from Slurm's total for it and its steps.

    With PrologFlags=Contain, the total is that of the extern step, which spans the job. Otherwise it is the
    sum of the steps, which counts a node twice while the batch script and `srun` are both on it.
    """
    totals = metered(totals)
    steps = steps.assign(joules=metered(steps["joules"])).dropna(subset="joules")
    if steps.empty:
        return totals

    def summed(values: pd.Series) -> pd.Series:
        sums = np.bincount(steps["job"].to_numpy(np.int64), values.to_numpy(float), len(jobs))
        return pd.Series(sums, jobs.index).where(sums > 0)

    def of_step(name: str) -> pd.Series:
        return summed(steps["joules"].where(steps["name"] == name, 0))

    of_steps = summed(steps["joules"])
    node_watts = of_steps / summed(steps["seconds"] * steps["nodes"])
    at_that_rate = node_watts * jobs["nodes"] * jobs["runtime"]
    spanning = of_step("extern").fillna(of_step("batch").where(jobs["nodes"] == 1))
    once = spanning.fillna(np.fmin(totals.fillna(of_steps), at_that_rate))
    has_several = summed(steps["joules"] > 0) > 1
    is_sum = has_several & (of_steps <= totals * _ROUNDING)
    if (is_sum & (once * _ROUNDING < totals)).any():
        facts.assume("Slurm added up the energy of steps that ran on a node at once. Here it counts once.")
    return totals.mask(is_sum | totals.isna(), once)
