"""The jobs that a variant singles out are set against those very jobs in the baseline."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.comparing import cohorts

WINDOW = (0, 100)


def table(waits):
    submit = np.arange(len(waits), dtype=float)
    jobs = pd.DataFrame({"job_id": [f"j{row}" for row in range(len(waits))], "submit": submit, "wait": waits})
    return jobs.assign(end=submit + waits + 1_000, lost_s=0.0, cores=1, runtime=1_000.0)


def paired(variant, chosen, baseline):
    kept = json.loads(json.dumps(cohorts.select(variant, WINDOW, {"some": chosen})))  # as in a journal
    result = SimpleNamespace(jobs=baseline, summary={"window": WINDOW}, metrics={"wait_mean_s": 0})
    return cohorts.pair(kept, result)


def test_the_same_jobs_are_found_in_any_order_and_only_measured_ones_count():
    chosen = np.arange(120) % 2 == 0
    baseline = table(np.where(chosen, 100.0, 9_999)).sample(frac=1, random_state=0)
    cohort = paired(table(np.where(chosen, 5_000.0, 0)), chosen, baseline)["some"]
    assert cohort.jobs == 51
    assert (cohort.wait.before, cohort.wait.after) == pytest.approx((100, 5_000))
    assert (cohort.turnaround.before, cohort.turnaround.after) == (1_100, 6_000)
    assert cohort.turnaround.is_clear


def test_one_job_is_a_cohort_but_never_a_clear_change():
    cohort = paired(table([1e6, 0]), np.array([True, False]), table([0.0, 0]))["some"]
    assert cohort.turnaround.rise == 1e6 and not cohort.turnaround.is_clear


def test_nothing_is_compared_with_other_jobs_or_rejected_ones():
    chosen = np.array([True, False])
    assert paired(table([5.0, 0]), chosen, table([0.0, 0, 0])) == {}
    assert paired(table([5.0, 0]), chosen, table([np.nan, 0])) == {}
