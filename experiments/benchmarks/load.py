"""The LSTM's training speed, and the cost of the `forecast` policy in a replay."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from batchcast.experiments.benchmarks.timing import Row, row, simulation
from batchcast.predictors.load.cell import SHARE, initial_weights
from batchcast.predictors.load.demand.features import FEATURES
from batchcast.predictors.load.demand.history import DEFAULT_SLOT_S
from batchcast.predictors.load.lstm2d import Lstm2d
from batchcast.predictors.load.network import whole_weeks
from batchcast.predictors.load.trainer import Trainer
from batchcast.predictors.load.weekly import WEEK_DAYS
from batchcast.workloads.synthetic import generate
from batchcast.workloads.units import DAY

DAYS = 290
SLOTS = DAY // DEFAULT_SLOT_S


def measure(data: Path) -> Iterator[Row]:
    speeds = speed_ups()
    yield row(
        f"LSTM step, {Lstm2d.hidden} hidden units",
        speeds["week_us"][1] / WEEK_DAYS / SLOTS,
        "µs",
        "at most 1",
    )
    yield row("LSTM on 290 days, two processes against one", speeds["speed_up"][2], "x", "at least 1.5")
    for processes in (4, 7):
        yield row(f"The same, projected to {processes} processes", speeds["speed_up"][processes], "x")
    workload = generate(days=300, jobs=200_000, seed=0)
    for policy in ("timeout", "forecast"):
        settings = {"cluster.preset": "9000-core", "power.policy": policy}
        yield row(f"{policy}, 300 days and 200,000 jobs", simulation(None, workload, settings, 2), "s")


def speed_ups(repeats: int = 4) -> pd.DataFrame:
    """The wall time of a week of training: measured for one and two processes, and projected for more.

    A week takes as many rounds of days as its busiest process has, and a barrier. The projection assumes
    that the barrier, with its merge and its copies between cores, stays as long as it is for two.
    """
    alone, pair = np.min([[_week_s(workers) for workers in (1, 2)] for _ in range(repeats)], axis=0)
    day_s = alone / WEEK_DAYS
    barrier_s = max(pair - math.ceil(WEEK_DAYS / 2) * day_s, 0)
    processes = pd.RangeIndex(1, 9, name="processes")
    week_s = np.array([alone, pair, *(np.ceil(WEEK_DAYS / processes[2:]) * day_s + barrier_s)])
    columns = {"day_us": 1e6 * day_s, "barrier_us": 1e6 * barrier_s, "week_us": 1e6 * week_s}
    return pd.DataFrame(columns | {"speed_up": alone / week_s, "projected": processes > 2}, processes)


def _week_s(workers: int) -> float:
    """Trains a cell of `lstm2d`'s size on random values, as the speed does not depend on them."""
    rows = np.random.default_rng(0).normal(size=(DAYS * SLOTS, 1, len(FEATURES) + 1)).astype(np.float32)
    inputs = whole_weeks(rows, SLOTS)
    model = Lstm2d()
    weights = initial_weights(rows.shape[-1], model.hidden, 0)
    rates = [model.learning_rate] * model.epochs
    times = []
    with closing(Trainer(workers)) as trainer:
        for _ in range(3):
            started = time.perf_counter()
            trainer.train(weights, inputs, inputs[..., :1], rates, DAYS, task=SHARE, average=True)
            times.append(time.perf_counter() - started)
    return min(times) / model.epochs / (DAYS // WEEK_DAYS)
