"""Cost and CO2 are exact, however the rates' changes lie among the rows of the timeline."""

import numpy as np
import pandas as pd
import pytest
from replays import NODE

from batchcast.experiments.runs.runner import prepare
from batchcast.workloads.records import from_frame

DAY = 86_400
PUE = 1.5


def replayed(starts, runtimes, end, **energy):
    """One node that draws 100 W when idle and 300 W under a job."""
    jobs = from_frame(pd.DataFrame({"submit": starts, "runtime": runtimes, "cores": 4}))
    scenario = {"cluster": {"nodes": [NODE]}, "energy": {"pue": PUE, **energy}, "measure": {"to": end}}
    replay = prepare(scenario, trace=jobs)
    replay.simulate()
    return replay


def test_a_daily_rate_over_years(tmp_path):
    (tmp_path / "co2.csv").write_text("time,g/kWh\n00:00,100\n02:00,500\n")
    days = 900
    replay = replayed(np.arange(days) * DAY, 7_200, days * DAY, co2_kg_per_kwh=str(tmp_path / "co2.csv"))
    assert replay.tables.meter_columns["duration"].min() == 6 * 3_600
    assert replay.metrics()["co2_kg"] == pytest.approx(
        PUE * days * (2 * 0.3 * 0.1 + 22 * 0.1 * 0.5), rel=1e-9
    )


@pytest.mark.parametrize(("step", "offset"), [(300, 0), (900, 0), (3_600, 1_020), (61, 7)])
def test_any_series_in_the_whole_window_and_in_a_part(tmp_path, step, offset):
    rng = np.random.default_rng(0)
    end = 20 * DAY
    starts = np.arange(0, end - 4_000, 4_001)
    runtimes = rng.integers(1, 4_000, len(starts))
    kilowatts = np.full(end, 0.1)
    for start, runtime in zip(starts, runtimes, strict=True):
        kilowatts[start : start + runtime] = 0.3

    files = {}
    by_second = {}
    for metric, shift in (("cost", offset), ("co2_kg", offset + 30)):
        times = np.unique([0, *range(shift, end, step)])
        values = rng.integers(0, 1_000, len(times)) / 1_000
        files[metric] = str(tmp_path / f"{metric}.csv")
        pd.DataFrame({"time": times, "rate": values}).to_csv(files[metric], index=False)
        by_second[metric] = PUE * kilowatts / 3_600 * values.repeat(np.diff([*times, end]))

    replay = replayed(starts, runtimes, end, price_per_kwh=files["cost"], co2_kg_per_kwh=files["co2_kg"])
    for metric, amounts in by_second.items():
        assert replay.metrics()[metric] == pytest.approx(amounts.sum(), rel=1e-9)
        assert replay.metrics((DAY, 3 * DAY))[metric] == pytest.approx(amounts[DAY : 3 * DAY].sum(), rel=1e-9)
