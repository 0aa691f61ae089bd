import pandas as pd
import pytest

from batchcast.experiments.studies.power import best_with_spares

TIMEOUTS = pd.DataFrame(
    [(0, 90, 80), (0, 110, 20), (15, 100, 50), (15, 120, 10), (60, 130, 1)],
    columns=["idle_min", "energy_kwh", "boot_wait_mean_s"],
)


@pytest.mark.parametrize(("energy_kwh", "wait_s"), [(90, 80), (100, 40), (120, 10), (130, 1)])
def test_the_baseline_gets_its_best_setting_even_between_two_runs(energy_kwh, wait_s):
    assert best_with_spares(TIMEOUTS, energy_kwh) == pytest.approx(wait_s)
