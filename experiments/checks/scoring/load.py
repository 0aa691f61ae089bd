"""Score load predictors walk-forward on a log's schedule."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.files.output import output_folder
from batchcast.experiments.runs.runner import run
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.policies import plugins
from batchcast.predictors.load.demand.history import TRAINING_DAYS as DEMAND_DAYS
from batchcast.predictors.load.forecaster import (
    CALIBRATION_DAYS,
    MIN_DAYS,
    Forecaster,
    LoadPredictor,
    upper_bounds,
)
from batchcast.predictors.load.history import DEMAND_SLOT_S, Recorder, Target, check_slot
from batchcast.predictors.load.snapshot import job_records, snapshots
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import Paths
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, HOUR, MINUTE, WEEK
from batchcast.workloads.writers import write_csv

MODELS = ("current", "ridge", "lstm2d")
DEFAULT_SLOT_S = {"load": HOUR, "demand": DEMAND_SLOT_S}
TRAINING_DAYS = {"load": 364, "demand": DEMAND_DAYS}
TEST_DAYS = 30


@dataclass(frozen=True)
class LoadScores:
    """How well each model forecast the test days. Loads are shares of the machine."""

    scores: pd.DataFrame  # a row for each model
    predictions: pd.DataFrame  # `time` (the start of the slot), `actual`, and a column for each model
    upper: pd.DataFrame  # `time`, and each model's upper bound
    title: str
    notes: tuple[str, ...]

    def write(self, folder: str | Path) -> None:
        """Save the tables and a plot."""
        from batchcast.experiments.checks.scoring.load_plot import plot_forecasts

        with output_folder(Path(folder), "score load") as new:
            write_csv(self.scores.reset_index(), new / "scores.csv")
            self.predictions.to_parquet(new / "predictions.parquet")
            self.upper.to_parquet(new / "upper.parquet")
            figure = plot_forecasts(self.scores, self.predictions, self.upper, self.title)
            figure.savefig(new / "forecasts.png", dpi=120)


def score_load(
    trace: Paths | Workload,
    models: Sequence[Any] | Mapping[str, Any] = MODELS,
    *,
    days: int | None = None,
    test_days: int | None = None,
    target: Target = "load",
    slot_s: float | None = None,
    quantile: float = 0.9,
    retrain_s: float = WEEK,
    settings: Settings | None = None,
) -> LoadScores:
    """Forecast each slot of the last `test_days` of the log's first `days` from what was known before it.

    The models are names or predictor objects, or a mapping from labels to those. `settings` are dotted
    scenario keys, for the seed, the workload and the cluster.
    The target "load" is the mean of the busy cores, by default over an hour. "demand"
    is their peak, by default within five minutes.
    """
    if target not in DEFAULT_SLOT_S:
        raise InputError(f"target: choose load or demand, not {target!r}")
    if not 0 < quantile < 1:
        raise InputError(f"quantile: must lie between 0 and 1, not {quantile}")
    slot_s = DEFAULT_SLOT_S[target] if slot_s is None else slot_s
    check_slot(slot_s)
    log = {} if isinstance(trace, Workload) else {"workload.trace": trace}
    scenario = load_scenario(None, {**(settings or {}), **log})
    predictors = {label: _build(model, scenario.seed) for label, model in labelled(models).items()}
    forecasters = {label: Forecaster(model, retrain_s) for label, model in predictors.items()}
    workload = trace if isinstance(trace, Workload) else assembly.read_workload(scenario)
    workload, notes = _with_schedule(scenario, workload)
    days, test_days = _split(workload, days, test_days)
    cores = sum(group.count * group.cores for group in assembly.node_groups(scenario, workload))

    recorder = Recorder(cores, slot_s, min(TRAINING_DAYS[target], days), target)
    slots_per_day = int(DAY // slot_s)
    times = workload.period[0] + slot_s * np.arange(1, days * slots_per_day + 1)
    tested = test_days * slots_per_day
    first = _first_forecast(len(times) - 1 - tested, slot_s, retrain_s)
    loads, expected = _walk(workload, recorder, times, forecasters, first)
    upper = expected.apply(lambda each: upper_bounds(each.to_numpy(), loads[1:], quantile, slots_per_day))

    actual = loads[-tested:]
    expected = expected.tail(tested).reset_index(drop=True)
    upper = upper.clip(upper=1).tail(tested).reset_index(drop=True)
    scores = _score(actual, loads[-tested - 1 : -1], expected, upper)
    scores["fit_s"] = [forecaster.fit_s / forecaster.fits for forecaster in forecasters.values()]
    expected.insert(0, "actual", actual)
    for table in (expected, upper):
        table.insert(0, "time", times[-tested - 1 : -1])
    title = f"{workload.label}: {target} per {slot_s / MINUTE:g} min, the last {test_days} of {days} days"
    return LoadScores(scores, expected, upper, title, notes)


def labelled(models: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Models by the label that their scores get: a name, or else their class's."""
    if not models:
        raise InputError("name at least one model")
    if isinstance(models, Mapping):
        return dict(models)
    by_label = {}
    for model in [models] if isinstance(models, str) else models:
        label = model if isinstance(model, str) else type(model).__name__
        if label in by_label:
            raise InputError(f"model {label} is given twice")
        by_label[label] = model
    return by_label


def _build(model: Any, seed: int) -> Any:
    if isinstance(model, str):
        predictor = plugins.build("load_predictor", model, seed=seed)
    else:
        predictor = plugins.adapt("load_predictor", model)
    if not isinstance(predictor, LoadPredictor):
        raise InputError(
            f"{type(predictor).__name__} has no fit and predict, so only a replay can score it: "
            "run it as power.predictor, and read load_forecast_log_loss"
        )
    return predictor


def _split(workload: Workload, days: int | None, test_days: int | None) -> tuple[int, int]:
    """The days to use, which are at most the log's whole ones, and the days to test on."""
    for name, value in (("days", days), ("test days", test_days)):
        if value is not None and value < 1:
            raise InputError(f"{name}: must be at least 1, not {value}")
    covered = int((workload.period[1] - workload.period[0]) // DAY)
    days = min(days or covered, covered)
    test_days = test_days or max(min(TEST_DAYS, days // 4), 1)
    if days - test_days <= MIN_DAYS:
        raise InputError(
            f"{workload.name}: {days} days are too few to test on {test_days} and train on over {MIN_DAYS}"
        )
    return days, test_days


def _with_schedule(scenario: Scenario, log: Workload) -> tuple[Workload, tuple[str, ...]]:
    """The scenario's workload with a start for each job, and a note on any that were not recorded."""
    workload = assembly.transform(scenario, log)
    jobs = workload.jobs
    missing = int(workload.jobs["start"].isna().sum())
    if 2 * missing < len(jobs):
        return workload, (f"{missing:,} jobs have no recorded start, and start at once.",) * (missing > 0)
    starts = run(scenario, trace=log).jobs.set_index("job_id")["start"]
    jobs = jobs.assign(start=jobs["job_id"].map(starts)).dropna(subset="start")
    return replace(workload, jobs=jobs), ("The log has no waits, so the schedule is simulated.",)


def _first_forecast(first_tested: int, slot_s: float, retrain_s: float) -> int:
    """The slot at which forecasts begin, early enough for the first tested one to have its upper bound.

    Fits fall on the same days wherever the log ends, so cutting it short changes no forecast.
    """
    slots_per_day = int(DAY // slot_s)
    first = first_tested - CALIBRATION_DAYS * slots_per_day
    if retrain_s == math.inf:
        return first
    return first - (first - MIN_DAYS * slots_per_day) % math.ceil(retrain_s / slot_s)


def _walk(
    workload: Workload, recorder: Recorder, times: np.ndarray, forecasters: dict[str, Forecaster], first: int
) -> tuple[np.ndarray, pd.DataFrame]:
    """The load of the slot that ends at each time, and the forecasts made at each time but the last."""
    loads = np.empty(len(times))
    forecasts = {label: np.full(len(times) - 1, math.nan) for label in forecasters}
    with ExitStack() as stack:
        for forecaster in forecasters.values():
            predictor = forecaster.predictor
            if hasattr(predictor, "close"):
                stack.callback(predictor.close)
            if hasattr(predictor, "reveal"):
                predictor.reveal(replace(workload, jobs=workload.jobs.copy()))
        for row, snapshot in enumerate(snapshots(job_records(workload), times)):
            history = recorder.add(snapshot)
            loads[row] = history.load[-1]
            if first <= row < len(times) - 1:
                for label, forecaster in forecasters.items():
                    forecasts[label][row] = forecaster.forecast(history)  # None becomes NaN
    return loads, pd.DataFrame(forecasts)


def _score(
    actual: np.ndarray, before: np.ndarray, expected: pd.DataFrame, upper: pd.DataFrame
) -> pd.DataFrame:
    errors = expected.sub(actual, axis=0)
    mse = (errors**2).mean()
    columns = {
        "mse": mse,
        "mae": errors.abs().mean(),
        "vs_persistence": mse / np.mean((before - actual) ** 2),
        "coverage": upper.ge(actual - 1e-9, axis=0).mean(),
    }
    return pd.DataFrame(columns).rename_axis("model")
