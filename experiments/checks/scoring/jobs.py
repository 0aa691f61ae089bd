"""Score memory and run-time predictors walk-forward, in a replay of a log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.checks.scoring.load import _labelled
from batchcast.experiments.files.output import output_folder
from batchcast.experiments.runs.runner import prepare, run
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Settings, load_scenario
from batchcast.predictors.jobs.interface import JobPredictor, Prediction, Wrapper, checked_prediction
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import Paths
from batchcast.workloads.table.needs import replayed_peaks
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.table.workload import RUNNING, Workload
from batchcast.workloads.units import GIB, HOUR, format_duration, format_size
from batchcast.workloads.writers import write_csv

Models = Sequence[Any] | Mapping[str, Any]

_MEMORY_MODELS = ("past-peak", "recent-max", "two-stage")
_RUNTIME_MODELS = ("last-two", "two-stage")
_WARM_UP = 0.3


@dataclass(frozen=True)
class JobScores:
    """How well each model predicted the scored jobs. The first is the users' own request or limit."""

    scores: pd.DataFrame  # a row for each model
    by_size: pd.DataFrame  # `jobs`, and each model's median relative error, by the true value
    predictions: pd.DataFrame  # `job_id`, `time`, `actual`, and a column for each model
    title: str
    subject: str  # "memory" or "runtime"

    def write(self, folder: str | Path) -> None:
        """Save the tables."""
        with output_folder(Path(folder), f"score {self.subject}") as new:
            write_csv(self.scores.reset_index(), new / "scores.csv")
            write_csv(self.by_size.reset_index(), new / "by_size.csv")
            self.predictions.to_parquet(new / "predictions.parquet", index=False)


def score_memory(
    trace: Paths | Workload,
    models: Models = _MEMORY_MODELS,
    *,
    warm_up: float = _WARM_UP,
    settings: Settings | None = None,
) -> JobScores:
    """Score predictors of peak memory on a log. Each sees only the jobs that have ended in its replay.

    Waste and kills are what the `predicted` policy makes of each model when it always trims.

    Args:
        trace: A workload, or a log as `read` takes it. It must have measured peaks.
        models: Names or predictor objects, or a mapping from labels to those.
        warm_up: The share of the jobs, from the first, that is not scored.
        settings: Dotted scenario keys, such as `{"workload.memory": "resident"}`.

    Returns:
        The tables `scores`, `by_size` and `predictions`, which `write(folder)` saves.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> score_memory(generate(days=2), ["recent-max"]).scores.index.tolist()
        ['requested', 'recent-max']
    """
    replays = _Replays(trace, "memory", "memory_peak_mib", "memory_requested_mib", warm_up, settings)
    trim = replays.settings.get("memory.trim", "always")
    metrics = {"requested": run(trace=replays.workload, settings=replays.settings).metrics}
    for label, model in _besides(models, "requested").items():
        policy = {"memory.policy": "predicted", "memory.predictor": model, "memory.trim": trim}
        metrics[label] = replays.add(label, policy)
    measured = pd.DataFrame(metrics).T
    waste, kills, jobs, lost = (
        measured[name].astype(float)
        for name in ("memory_waste_gib_h", "oom_kills", "jobs", "lost_work_share")
    )
    unused = waste["requested"] if replays.jobs["memory_requested_mib"].notna().any() else np.nan
    return replays.scores(
        "requested",
        GIB,
        {"waste_gib_h": waste, "vs_requested": waste / unused, "killed": kills / jobs, "lost_work": lost},
    )


def score_runtime(
    trace: Paths | Workload,
    models: Models = _RUNTIME_MODELS,
    *,
    warm_up: float = _WARM_UP,
    settings: Settings | None = None,
) -> JobScores:
    """Score predictors of run time on a log. A large job is one that runs for over an hour.

    Args:
        trace: A workload, or a log as `read` takes it.
        models: Names or predictor objects, or a mapping from labels to those.
        warm_up: The share of the jobs, from the first, that is not scored.
        settings: Dotted scenario keys.

    Returns:
        The same tables as `score_memory`.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> score_runtime(generate(days=2), ["last-two"]).scores.index.tolist()
        ['limit', 'last-two']
    """
    replays = _Replays(trace, "runtime", "runtime", "time_limit", warm_up, settings)
    for label, model in _besides(models, "limit").items():
        replays.add(label, {"runtime.predictor": model})
    guesses = replays.guesses("limit").clip(lower=1)
    actual = replays.actual
    ratios = guesses.div(actual, axis=0)
    columns = {
        "accuracy": np.minimum(ratios, 1 / ratios).mean(),
        "mae_s": guesses.sub(actual, axis=0).abs().mean(),
        "too_short": (ratios < 1).sum() / ratios.count(),
    }
    return replays.scores("limit", HOUR, columns)


def _besides(models: Models, baseline: str) -> dict[str, Any]:
    """The models by label, without the baseline, which is always scored."""
    return {label: model for label, model in _labelled(models).items() if label.lower() != baseline}


class _Recorder(Wrapper):
    """Stands between a policy and its predictor, and notes each job's first prediction and its cost."""

    skip = None  # every job is scored, whether or not the policy needs it

    def __init__(self, predictor: JobPredictor, jobs: int) -> None:
        super().__init__(predictor)
        self.values = np.full(jobs, np.nan)
        self.large = np.full(jobs, np.nan)
        self.seconds = np.full(jobs, np.nan)

    def predict(self, job: Submission, requested: float | None) -> Prediction | None:
        began = perf_counter()
        prediction = checked_prediction(self.predictor, job, requested)
        self.seconds[job.index] = perf_counter() - began
        if prediction:
            self.values[job.index] = prediction.value
            self.large[job.index] = prediction.large
        return prediction


class _Replays:
    """One log, replayed once for each model."""

    def __init__(
        self,
        trace: Paths | Workload,
        section: str,
        actual: str,
        request: str,
        warm_up: float,
        settings: Settings | None,
    ) -> None:
        if not 0 <= warm_up < 1:
            raise InputError(f"warm-up: must be at least 0 and below 1, not {warm_up}")
        if isinstance(trace, Workload):
            scenario = load_scenario(None, settings)
            self.workload = trace
        else:
            scenario = load_scenario(None, {**(settings or {}), "workload.trace": trace})
            self.workload = assembly.read_workload(scenario)
        replayed = assembly.transform(scenario, self.workload)
        self.jobs = jobs = replayed.jobs.assign(memory_peak_mib=replayed_peaks(replayed.jobs))
        # A short warm-up can end among the few jobs that were submitted before the log's period.
        first = max(jobs["submit"].iloc[int(warm_up * len(jobs))], replayed.period[0])
        has_ended = jobs["state"] != RUNNING  # otherwise its figures are only lower bounds
        self.actual = jobs[actual][(jobs["submit"] >= first) & has_ended].dropna()
        if self.actual.empty:
            raise InputError(
                f"{self.workload.name}: no job has measured memory, so there is nothing to score"
            )
        self.settings = {"measure.from": float(first), **(settings or {})}
        self.section = section
        self.requests = jobs[request][self.actual.index]
        self.recorders: dict[str, _Recorder] = {}

    def add(self, label: str, settings: Settings) -> dict[str, Any]:
        """Replay with one model, and return the run's metrics."""
        # A model with `reveal` is handed the table, and must not reach the one that the others replay.
        own_copy = replace(self.workload, jobs=self.workload.jobs.copy())
        replay = prepare(trace=own_copy, settings={**self.settings, **settings})
        policies = replay.simulation.policies
        policy: Any = policies.memory if self.section == "memory" else policies.estimator
        policy.model = self.recorders[label] = _Recorder(policy.model, len(self.jobs))
        return replay.run().metrics

    def guesses(self, baseline: str) -> pd.DataFrame:
        """Each model's prediction for the scored jobs, or the request where it made none."""
        columns = {label: pd.Series(recorder.values) for label, recorder in self.recorders.items()}
        return pd.DataFrame(
            {baseline: self.requests}
            | {label: values[self.actual.index].fillna(self.requests) for label, values in columns.items()}
        )

    def scores(self, baseline: str, large: float, columns: dict[str, Any]) -> JobScores:
        """The scores that both kinds of predictor have, and these further columns."""
        large = next(
            (r.predictor.large for r in self.recorders.values() if hasattr(r.predictor, "large")), large
        )
        guesses = self.guesses(baseline)
        actual = self.actual
        is_large = actual > large
        verdicts = (guesses > large).astype(float).where(guesses.notna().any(), axis=1)
        costs = {}
        for label, recorder in self.recorders.items():
            verdicts[label] = pd.Series(recorder.large)[actual.index].fillna(verdicts[label])
            latency_us = pd.Series(recorder.seconds)[actual.index].median() * 1e6
            costs[label] = getattr(recorder, "last_fit_s", np.nan), latency_us
        errors = guesses.div(actual, axis=0).sub(1).abs()
        rates = {"cr": verdicts[is_large].mean(), "icr": verdicts[~is_large].mean()}
        scores = pd.DataFrame(rates | {"error_large": errors[is_large].median()} | columns)
        scores = scores.join(pd.DataFrame.from_dict(costs, "index", columns=["fit_s", "latency_us"]))
        known = self.jobs.loc[actual.index]
        front = pd.DataFrame({"job_id": known["job_id"], "time": known["eligible"], "actual": actual})
        name = self.workload.label
        show = format_size if self.section == "memory" else format_duration
        return JobScores(
            scores.rename_axis("model"),
            _by_size(errors, actual, large, show),
            front.join(guesses).reset_index(drop=True),
            f"{name}: {len(actual):,} jobs scored, {is_large.mean():.0%} of them over {show(large)}",
            self.section,
        )


def _by_size(
    errors: pd.DataFrame, actual: pd.Series, large: float, show: Callable[[float], str]
) -> pd.DataFrame:
    """Median errors of the small jobs, and of each doubling above them."""
    doublings = np.ceil(np.log2(actual / large)).clip(lower=0)
    table = errors.groupby(doublings).median()
    table.insert(0, "jobs", doublings.value_counts())
    return table.rename(index=lambda doubling: f"up to {show(large * 2**doubling)}").rename_axis("size")
