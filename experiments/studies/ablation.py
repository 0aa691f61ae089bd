"""Why the network of Tang's paper loses to persistence: the part `ablation` of the load study.

The task is the paper's: the next hour's mean load, from past loads alone. Its network is changed a step at a
time. Each model's learning rate is chosen on some logs, so that the others can judge it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.benchmarks.timing import shipped
from batchcast.experiments.runs.runner import run
from batchcast.experiments.scenarios import assembly
from batchcast.predictors.load.baselines import Current
from batchcast.predictors.load.cell import SHARE, initial_weights
from batchcast.predictors.load.lstm2d import Lstm2d
from batchcast.predictors.load.network import Network, whole_weeks
from batchcast.predictors.load.paper import Lstm, Lstm2dPaper, lagged, smooth_outages
from batchcast.predictors.load.series.history import History, SeriesRecorder
from batchcast.predictors.load.trainer import Trainer
from batchcast.workloads.table.load import recorded_starts, slot_loads
from batchcast.workloads.units import DAY, HOUR, WEEK

TUNING_LOGS = ("kth-sp2", "cea-curie", "unilu-gaia", "ricc", "hpc2n")
DAYS = 300
TEST_HOURS = 30 * 24
RATES = (0.01, 0.03, 0.1, 0.3, 1, 3)
SEEDS = (0, 1, 2)
CHANGE_SPAN = 8  # standard deviations of the hourly change that the sigmoid's range stands for


@dataclass
class Changed(Lstm2dPaper):
    """The paper's network with some things changed. With none, it is `lstm2d-paper`."""

    mean_merge: bool = False  # average a week's seven sets of weights
    conditioned: bool = False  # standardised inputs, a bias, and a learning rate that decays
    change: bool = False  # predict the change from the last hour

    def fit(self, history: History) -> None:
        load = smooth_outages(history.load, history.slot_s)
        slots = history.slots_per_day
        self._centre = load.mean()
        self._spread = load.std()
        self._span = CHANGE_SPAN * np.diff(load).std()
        targets = load[1:]
        if self.change:  # no change is the middle of the sigmoid, where it is nearly straight
            targets = (0.5 + np.diff(load) / self._span).clip(0, 1)
        rates = [self.learning_rate] * self.epochs
        if self.conditioned:
            rates = np.linspace(self.learning_rate, 0, self.epochs, endpoint=False).tolist()

        inputs = whole_weeks(self._inputs(load, len(load), slots)[:-1], slots)
        targets = whole_weeks(targets[:, None, None].astype(np.float32), slots)
        weights = initial_weights(inputs.shape[-1], self.hidden, self.seed)
        weights = self._trainer.train(
            weights, inputs, targets, rates, history.days, task=SHARE, average=self.mean_merge
        )
        self.network = Network(weights, SHARE, history.count, slots)

    def predict(self, history: History) -> float:
        inputs = self._inputs(history.load, self.network.behind(history.count), history.slots_per_day)
        output = self.network.advance(history.count, inputs).item()
        if self.change:
            return history.load[-1] + (output - 0.5) * self._span
        return output

    def _inputs(self, load: np.ndarray, rows: int, slots: int) -> np.ndarray:
        loads = lagged(load, rows, self._lags(slots))
        if not self.conditioned:
            return loads
        bias = np.ones((rows, 1, 1))
        return np.concatenate([(loads - self._centre) / self._spread, bias], axis=2, dtype=np.float32)


class LeastSquares(Lstm2dPaper):
    """No network, but a weighted sum of the same past loads."""

    def fit(self, history: History) -> None:
        load = smooth_outages(history.load, history.slot_s)
        self._weights = np.linalg.lstsq(self._inputs(load, len(load))[:-1], load[1:], rcond=None)[0]

    def predict(self, history: History) -> float:
        return (self._inputs(history.load, 1) @ self._weights).item()

    def _inputs(self, load: np.ndarray, rows: int) -> np.ndarray:
        return np.column_stack([lagged(load, rows, self._lags(DAY // HOUR))[:, 0], np.ones(rows)])


NETWORKS: dict[str, Callable[..., Any]] = {
    "the paper's network": Lstm2dPaper,
    "+ mean merge": partial(Changed, mean_merge=True),
    "+ conditioned": partial(Changed, mean_merge=True, conditioned=True),
    "+ change": partial(Changed, mean_merge=True, conditioned=True, change=True),
    "the same with the paper's merge": partial(Changed, conditioned=True, change=True),
    "the paper's network + change alone": partial(Changed, change=True),
    "the paper's network, serial": partial(Lstm2dPaper, parallel=False),
    "plain LSTM": Lstm,
}
BASELINES = {"least squares": LeastSquares, "current": Current}


class _PapersMerge(Trainer):
    def train(self, *arguments: Any, task: int, average: bool) -> np.ndarray:
        return super().train(*arguments, task=task, average=False)


class _DecayingRate(Trainer):
    """Each fit begins at three times the rate, and lowers it over at least three passes."""

    def train(self, *arguments: Any, task: int, average: bool) -> np.ndarray:
        weights, inputs, targets, rates, max_days = arguments
        rates = np.linspace(3 * rates[0], 0, max(len(rates), 3), endpoint=False).tolist()
        return super().train(weights, inputs, targets, rates, max_days, task=task, average=average)


def default_variants() -> dict[str, Lstm2d]:
    """`lstm2d` with the steps in which it differs from the best network here, or from the paper's."""
    variants = {"lstm2d, another seed": Lstm2d(seed=1, workers=1)}
    for name, trainer in (("the paper's merge", _PapersMerge), ("a decaying rate", _DecayingRate)):
        model = variants[f"lstm2d, {name}"] = Lstm2d()
        model._trainer = trainer(workers=1)
    return variants


@cache
def hourly_load(log: str) -> tuple[np.ndarray, np.ndarray]:
    """The share of the machine in use in each hour, and at its end. A log without waits is replayed."""
    scenario, given = shipped(log)
    workload = assembly.transform(scenario, given)
    jobs = workload.jobs
    if jobs["start"].isna().mean() >= 0.5:
        starts = run(scenario, trace=given).jobs.set_index("job_id")["start"]
        jobs = jobs.assign(start=jobs["job_id"].map(starts)).dropna(subset="start")
    cores = sum(group.count * group.cores for group in assembly.node_groups(scenario, workload))
    first, last = workload.period
    hours = first + HOUR * np.arange(24 * min(int((last - first) // DAY), DAYS) + 1)
    begins = recorded_starts(jobs)
    schedule = begins, begins + jobs["runtime"].to_numpy(), jobs["cores"].to_numpy()
    means, _ = slot_loads(*schedule, cores, hours)
    instants = np.column_stack([hours[1:], hours[1:] + 1e-3]).ravel()  # a very short slot at each hour
    return means, slot_loads(*schedule, cores, instants)[0][::2]


def error_ratio(model: Any, means: np.ndarray, currents: np.ndarray) -> float:
    """A model's MSE on the last 30 days, over persistence's. It is fitted weekly, to the hours before."""
    recorder = SeriesRecorder(1, HOUR, DAYS)
    first = len(means) - 1 - TEST_HOURS
    forecasts = []
    for hour in range(len(means) - 1):
        history = recorder.add((hour + 1) * HOUR, means[hour], currents[hour])
        if hour < first:
            continue
        if (hour - first) * HOUR % WEEK == 0:
            model.fit(history)
        forecasts.append(model.predict(history))
    actual = means[first + 1 :]
    return np.mean((np.clip(forecasts, 0, 1) - actual) ** 2) / np.mean((means[first:-1] - actual) ** 2)


@cache
def _network_ratio(name: str, rate: float, seed: int, log: str) -> float:
    return error_ratio(NETWORKS[name](learning_rate=rate, seed=seed), *hourly_load(log))


def _geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def study(folder: Path, logs: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The sweep of learning rates on the tuning logs, and each model's error on each log at its best rate."""
    tuning = [log for log in logs if log in TUNING_LOGS] or logs
    sweep = pd.DataFrame(index=list(NETWORKS), columns=list(RATES), dtype=float)
    rows = {}
    for name in NETWORKS:
        for rate in RATES:
            sweep.loc[name, rate] = _geometric_mean([_network_ratio(name, rate, 0, log) for log in tuning])
        best: Any = sweep.loc[name].idxmin()
        by_seed = pd.DataFrame(
            {log: [_network_ratio(name, best, seed, log) for seed in SEEDS] for log in logs}
        )
        means = by_seed.apply(_geometric_mean, axis=1)
        noise = {"rate": best, "lowest seed": means.min(), "highest seed": means.max()}
        rows[name] = dict(by_seed.apply(_geometric_mean)) | noise
    for name, model in BASELINES.items():
        rows[name] = {log: error_ratio(model(), *hourly_load(log)) for log in logs}

    table = pd.DataFrame(rows).T
    table["all logs"] = table[list(logs)].apply(_geometric_mean, axis=1)
    if others := [log for log in logs if log not in tuning]:
        table["not tuned on"] = table[others].apply(_geometric_mean, axis=1)
    return {"learning-rate": sweep, "ablation": table}
