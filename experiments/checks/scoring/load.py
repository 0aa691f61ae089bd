"""Score load predictors as the `forecast` power policy runs them, all on the same replay of a log."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.files.output import output_folder
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.scenario import Settings
from batchcast.policies import plugins
from batchcast.policies.power.monitor import Monitor
from batchcast.policies.power.scored import ScoredForecaster
from batchcast.predictors.load.baselines import Current
from batchcast.predictors.load.demand.history import DEFAULT_SLOT_S, DemandRecorder, check_slot
from batchcast.predictors.load.series.forecaster import MIN_DAYS
from batchcast.sim.simulation import Simulation
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import Paths
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, MINUTE, WEEK
from batchcast.workloads.writers import write_csv

MODELS = ("persistence", "current", "ridge", "lstm2d")
TEST_DAYS = 30


@dataclass(frozen=True)
class LoadScores:
    """How well each model forecast the test days. The peaks are shares of the machine."""

    scores: pd.DataFrame  # a row for each model
    predictions: pd.DataFrame  # `time` (the start of the slot), `actual`, and a column for each model
    upper: pd.DataFrame  # `time`, and each model's upper bound
    title: str

    def write(self, folder: str | Path) -> None:
        """Save the tables and a plot."""
        from batchcast.experiments.checks.scoring._load_plot import plot_forecasts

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
    slot_s: float = DEFAULT_SLOT_S,
    quantile: float = 0.9,
    retrain_s: float = WEEK,
    settings: Settings | None = None,
) -> LoadScores:
    """Compare load predictors on the forecasts that the `forecast` power policy would ask them for.

    The log is replayed once, under a plain idle timeout. After each slot every model forecasts the demand
    for nodes from what was known by then.

    Args:
        trace: A log's paths, or its jobs.
        models: Names or predictor objects, or a mapping from labels to those.
        days: Use the log's first so many days. By default, all.
        test_days: Score the last so many of those. By default 30, or a quarter if that is less.
        slot_s: The seconds between forecasts. Each looks two slots ahead.
        quantile: The share of slots whose peak the upper bound should cover.
        retrain_s: The most seconds between two fits of a model.
        settings: Dotted scenario keys, such as those of the workload, the cluster or the scheduler.

    Returns:
        The `scores`, `predictions` and `upper` bounds as tables. `write(folder)` saves them.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> scores = score_load(generate(days=14, seed=0), ["current", "ridge"]).scores
        >>> scores["log_loss"].idxmin()
        'ridge'
    """
    if not 0 < quantile < 1:
        raise InputError(f"quantile: must lie between 0 and 1, not {quantile}")
    check_slot(slot_s)
    models = _labelled(models)
    replay = prepare(trace=trace, settings={"power.policy": "timeout", **(settings or {})}, causes=False)
    predictors = [_build(model, replay.scenario.seed) for model in models.values()]
    simulation = replay.simulation
    workload = simulation.workload
    days, test_days = _split(workload, days, test_days)

    slots_per_day = int(DAY // slot_s)
    times = workload.period[0] + slot_s * np.arange(1, days * slots_per_day + 1)
    baseline, *forecasters = _forecast(simulation, [Current(), *predictors], times, slot_s, retrain_s)

    # Persistence takes the slot before, which the first tested one needs too.
    tested = test_days * slots_per_day
    cores = simulation.cluster.total_cores
    reference = baseline.table(quantile).assign(before=lambda table: table["actual"].shift()).tail(tested)
    tables = [forecaster.table(quantile).tail(tested) for forecaster in forecasters]
    scores = pd.DataFrame(
        [_score(table, reference, cores) for table in tables], pd.Index(models, name="model")
    )
    scores["fit_s"] = [forecaster.fit_s / forecaster.fits for forecaster in forecasters]

    predictions = pd.DataFrame({"time": reference["time"], "actual": reference["actual"] / cores})
    predictions = predictions.reset_index(drop=True)
    upper = predictions[["time"]].copy()
    for label, table in zip(models, tables, strict=True):
        predictions[label] = table["expected"].to_numpy() / cores
        upper[label] = table["upper"].to_numpy() / cores
    title = f"{workload.label}: demand per {slot_s / MINUTE:g} min, the last {test_days} of {days} days"
    return LoadScores(scores, predictions, upper, title)


def _labelled(models: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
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
        return plugins.build("load_predictor", model, seed=seed)
    return plugins.adapt("load_predictor", model)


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


def _forecast(
    simulation: Simulation, predictors: list[Any], times: np.ndarray, slot_s: float, retrain_s: float
) -> list[ScoredForecaster]:
    """Replay up to each of the times, and have every predictor forecast from there. None of them acts."""
    cluster = simulation.cluster
    workload = simulation.workload
    sizes = [group.count for group in cluster.groups]
    recorder = DemandRecorder(sizes, [group.boot_time for group in cluster.groups], slot_s)
    with simulation, ExitStack() as closing:
        for predictor in predictors:
            if hasattr(predictor, "close"):
                closing.callback(predictor.close)
            if hasattr(predictor, "reveal"):
                predictor.reveal(replace(workload, jobs=workload.jobs.copy()))
        forecasters = [
            ScoredForecaster(predictor, cluster, recorder.levels, slot_s, retrain_s)
            for predictor in predictors
        ]
        monitor = Monitor(cluster, slot_s, min_nodes=np.zeros(len(sizes), int))
        for now in times.tolist():
            simulation.run(until=now)
            demand = recorder.add(now, monitor.close_slot(now), monitor.statuses)
            for forecaster in forecasters:
                forecaster.forecast(demand, monitor.slot_end)
    return forecasters


def _score(table: pd.DataFrame, reference: pd.DataFrame, cores: int) -> dict[str, float]:
    """One model's scores. The `reference` is the table of `current`, with each slot's peak `before`."""
    errors = (table["expected"] - table["actual"]) / cores
    persistence_errors = (reference["before"] - reference["actual"]) / cores
    # A machine whose load never changes leaves the baselines without error, and the ratios NaN.
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "log_loss": table["log_loss"].mean(),
            "vs_current": table["log_loss"].mean() / reference["log_loss"].mean(),
            "mse": (errors**2).mean(),
            "mae": errors.abs().mean(),
            "vs_persistence": (errors**2).mean() / (persistence_errors**2).mean(),
            "coverage": table["covered"].mean(),
        }
