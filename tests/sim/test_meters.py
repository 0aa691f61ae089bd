"""The energy that was used by any moment, whatever the rows of the timeline."""

import numpy as np
import pandas as pd
import pytest
from replays import NODE, random_jobs

from batchcast.experiments.runs.runner import prepare
from batchcast.sim.machine.meters import add_energy_marks, joules_by
from batchcast.workloads.records import from_frame

START = 1_000
END = 400_000  # so that a row is a minute


def simulated(end, marks=()):
    jobs = from_frame(pd.DataFrame(random_jobs(np.random.default_rng(1), count=60, gap=6_000)))
    scenario = {
        "cluster": {"nodes": [NODE | {"count": 8}]},
        "power": {"policy": "timeout", "idle_time": 45},
        "measure": {"from": START, "to": end},
    }
    replay = prepare(scenario, trace=jobs)
    add_energy_marks(replay.simulation.state.machine, np.array(marks, float))
    replay.simulate()
    return replay


def test_the_energy_by_a_moment_is_that_of_a_window_which_ends_then():
    starts = np.unique(simulated(END).starts())
    starts = starts[starts > START + 100][:6]
    # While nodes boot, as jobs start, soon after, and at an edge of the timeline.
    moments = np.concatenate([starts - 7.5, starts, starts + 13, [START + 600, END]])
    replay = simulated(END, [0, *moments, 2 * END])
    expected = [simulated(moment).metrics()["energy_kwh"] * 3.6e6 for moment in moments.tolist()]
    assert joules_by(replay.simulation.state.machine, moments) == pytest.approx(expected, rel=1e-12)


def test_energy_marks_change_no_other_figure():
    assert simulated(END, np.arange(0, END, 7.3)).metrics() == simulated(END).metrics()
