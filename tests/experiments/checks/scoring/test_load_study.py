import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.studies.ablation import Changed, LeastSquares, error_ratio
from batchcast.experiments.studies.power import best_with_spares, timeout_with_wait
from batchcast.predictors.load.baselines import Persistence
from batchcast.predictors.load.paper import Lstm2dPaper

TIMEOUTS = pd.DataFrame(
    [(0, 90, 80), (0, 110, 20), (15, 100, 50), (15, 120, 10), (60, 130, 1)],
    columns=["idle_min", "energy_kwh", "boot_wait_mean_s"],
)


@pytest.mark.parametrize(("energy_kwh", "wait_s"), [(90, 80), (100, 40), (120, 10), (130, 1)])
def test_the_baseline_gets_its_best_setting_even_between_two_runs(energy_kwh, wait_s):
    assert best_with_spares(TIMEOUTS, energy_kwh) == pytest.approx(wait_s)


def test_the_timeout_with_an_equal_wait_is_interpolated_but_never_extrapolated():
    curve = pd.DataFrame([(15, 100, 80), (45, 110, 20)], columns=TIMEOUTS.columns)
    assert timeout_with_wait(curve, 40) == pytest.approx((30, 105))
    assert np.isnan([timeout_with_wait(curve, 10), timeout_with_wait(curve, 90)]).all()


@pytest.fixture(scope="module")
def hours():
    """Seven weeks of a daily wave, with noise."""
    wave = 0.5 + 0.3 * np.sin(2 * np.pi * np.arange(49 * 24) / 24)
    load = wave + np.random.default_rng(0).normal(0, 0.01, len(wave))
    return load, load


def test_the_ablation_starts_from_the_papers_network(hours):
    assert error_ratio(Changed(), *hours) == error_ratio(Lstm2dPaper(), *hours)


def test_errors_are_multiples_of_that_of_persistence(hours):
    assert error_ratio(Persistence(), *hours) == pytest.approx(1)
    assert error_ratio(LeastSquares(), *hours) < 0.1
    assert error_ratio(Changed(mean_merge=True, conditioned=True, change=True), *hours) < 0.5
