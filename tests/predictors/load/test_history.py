import numpy as np
import pytest

from batchcast.predictors.load.demand.history import check_slot
from batchcast.predictors.load.paper import smooth_outages
from batchcast.predictors.load.series.history import FEATURES, SeriesRecorder
from batchcast.workloads.errors import InputError


def test_a_history_keeps_the_latest_days_and_what_followed_each_row():
    loads, currents = np.random.default_rng(0).random((2, 180))
    recorder = SeriesRecorder(48, 3_600, days=2)
    for slot in range(180):
        history = recorder.add(3_600 * (slot + 1), loads[slot], currents[slot])
    assert history.count == 180
    assert history.load == pytest.approx(loads[-49:])
    assert history.examples()[1] == pytest.approx(loads[-48:] - currents[-49:-1])
    now = currents[-1]
    expected = {"current": now, "last": loads[-1] - now, "before_last": loads[-2] - now}
    expected |= {"yesterday": loads[-24] - now, "sine": 0, "cosine": -1}
    assert dict(zip(FEATURES, history.features[-1], strict=True)) == pytest.approx(expected)


def test_a_forecast_lies_between_the_current_load_and_the_machine():
    history = SeriesRecorder(8, 300, days=1).add(300, load=0.75, current=0.5)
    assert [history.after(change) for change in (-0.25, 0.25, 0.75)] == [0.5, 0.75, 1]


@pytest.mark.parametrize("slot_s", [0, 30, 700, 90.5, 2 * 86_400, float("inf")])
def test_slots_must_tile_a_day(slot_s):
    with pytest.raises(InputError, match="divide a day"):
        check_slot(slot_s)


def test_outages_are_smoothed_and_short_dips_kept():
    load = np.array([0.8, 0, 0, 0, 0.4, 0, 0.6, 0.6, 0.6])
    assert smooth_outages(load, 3_600) == pytest.approx([0.8, 0.7, 0.6, 0.5, 0.4, 0, 0.6, 0.6, 0.6])
