"""How quickly the memory predictors train and predict."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from batchcast.experiments import run
from batchcast.experiments.benchmarks.timing import Row, row, shipped
from batchcast.experiments.checks.scoring.jobs import score_memory, score_runtime
from batchcast.experiments.studies.memory_paper import split, training_seconds
from batchcast.workloads.synthetic import generate


def measure(data: Path) -> Iterator[Row]:
    """Training against one forest's, the time of a prediction, and a year with both predictors."""
    logs = {name: shipped(name)[1] for name in ("mason", "lanl-cm5", "unilu-gaia")}
    for name, workload in logs.items():
        seconds = training_seconds(split(workload), repeats=2)
        for case, workers, baseline in (("1 worker each", 1, 1), ("2 each", 2, 2), ("2 against 1", 2, 1)):
            ratio = seconds["two-stage-paper", workers] / seconds["single-forest", baseline]
            yield row(f"{name}: two stages' training over one forest's, {case}", ratio, "x", "at most 0.5")

    for kind, score, models in (
        ("memory", score_memory, ["two-stage", "two-stage-paper"]),
        ("run time", score_runtime, ["two-stage", "last-two"]),
    ):
        for model, latency in score(logs["mason"], models).scores["latency_us"].dropna().items():
            yield row(f"mason: median {kind} prediction in a replay, {model}", latency, "µs", "at most 30")

    both = {"cluster.preset": "9000-core", "power.policy": "forecast", "memory.policy": "predicted"}
    workload = generate(days=300, jobs=200_000)
    case = "300 days and 200,000 synthetic jobs on 9,000 cores, both predictors retrained weekly"
    # With memory to spare, the default asks for few predictions. `always` asks about every job.
    for trim, target in (("when-needed", "at most 12"), ("always", "")):
        settings = both | {"memory.trim": trim}
        run(trace=generate(days=20, jobs=2_000), settings=settings)  # compiles
        began = perf_counter()
        run(trace=workload, settings=settings)
        yield row(f"{case}, trim {trim}", perf_counter() - began, "s", target)
