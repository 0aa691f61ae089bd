from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from batchcast.experiments import run
from batchcast.experiments.reporting import plots
from batchcast.experiments.reporting.plots import drawing
from batchcast.experiments.reporting.plots._total_plots import front


def labels(figure):
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text) if text.get_text()]


@pytest.mark.parametrize("name", ["forecast", "memory", "trade_off", "replay_by_week", "replay_waits"])
def test_a_plot_without_data_is_none(always_on, name):
    assert getattr(plots, name)(always_on) is None


def test_waits_are_not_drawn_when_nobody_waited(jobs, replay):
    result = replay("free", trace=jobs[:2])
    assert plots.waits_by_size(result) is None
    assert plots.waits_by_user(result) is None


def test_energy_bars_are_shares_of_the_baseline(always_on, timeout):
    busy, idle = plots.energy([always_on, timeout(1)]).axes[0].containers
    assert busy.datavalues == pytest.approx([2 / 3, 2 / 3], abs=1e-3)
    assert idle.datavalues == pytest.approx([1 / 3, 0.2 / 3], abs=1e-3)


def test_waits_by_user_are_means(always_on):
    axes = plots.waits_by_user(always_on).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["bob", "ann"]
    assert list(axes.containers[0].datavalues) == [1_800, 0]


def test_the_node_picture_goes_from_busy_through_idle_to_off(timeout):
    picture = plots.nodes(timeout(1)).axes[0].images[0].get_array()
    colours = drawing.NAVY, drawing.STATE_COLOURS["idle"], drawing.STATE_COLOURS["off"]
    for hour, colour in zip((2, 5.5, 8), colours, strict=True):
        assert np.allclose(picture[:, int(hour / 10 * picture.shape[1])], to_rgb(colour))


def test_a_forecast_is_drawn_where_demand_moved_from_the_result_that_has_one(always_on, timeout):
    busy = timeout(1).timeline["busy_cores"]
    timeline = timeout(1).timeline.assign(demand_cores=busy, forecast_cores=(busy + 1).shift(1))
    (forecast,) = plots.forecast([replace(timeout(1), timeline=timeline), always_on]).axes[0].lines
    assert forecast.get_ydata()[[0, -1]].tolist() == [3, 1]
    assert forecast.get_xdata().mean() == pytest.approx(300, abs=1)  # minutes


def test_the_replay_stands_beside_the_recorded_waits(jobs, replay):
    recorded, simulated = (
        plots.replay_waits(replay("log", trace=jobs.assign(start=[0, 0, 21_600]))).axes[0].containers
    )
    assert (list(recorded.datavalues), list(simulated.datavalues)) == ([2_400], [1_200])


def test_the_front_is_what_nothing_beats():
    points = np.array([[0, 1], [-5, 3], [-5, 2], [-3, 4], [-9, 8], [1, 1]], float)
    assert front(points).tolist() == [[-9, 8], [-5, 2], [0, 1]]


def test_thinning_a_timeline_weighs_rows_by_their_length(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_POINTS", 2)
    timeline = pd.DataFrame({"time": [0, 10, 20, 30], "duration": [10, 10, 10, 5], "load": [1, 3, 6, 0]})
    assert drawing._coarse(timeline, ["load"])["load"].to_dict() == {0: 2, 10: 2, 27.5: 4, 35: 4}


def test_plots_of_the_synthetic_workload_say_so(always_on):
    assert "synthetic workload" in labels(plots.load(run(settings={"workload.days": 1})))
    assert "synthetic workload" not in labels(plots.load(always_on))


def test_a_plot_leaves_the_users_style_alone_and_saves_under_it(jobs, replay, tmp_path):
    before = dict(matplotlib.rcParams)
    result = replay("$x^$", trace=jobs.assign(user="$x^$"))
    figure = plots.waits_by_user({"$x^$": result, "_other": result})
    figure.savefig(tmp_path / "waits.png")  # fails if the names are read as mathematics
    assert {"$x^$", "_other"} <= set(labels(figure))
    assert dict(matplotlib.rcParams) == before
