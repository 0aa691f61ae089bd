"""The memory paper's experiments, in kind: train once on the first 80% of a log's normal jobs."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np
import pandas as pd

from batchcast.predictors.jobs.features import SubmissionFeatures
from batchcast.predictors.jobs.forest import MeanForest
from batchcast.predictors.jobs.growing import Stage
from batchcast.predictors.jobs.learner import Examples
from batchcast.predictors.jobs.paper import SingleForest, TwoStagePaper
from batchcast.workloads.table.submission import Submission, submission_rows
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import GIB

MODELS = {"single-forest": SingleForest, "two-stage-paper": TwoStagePaper}
_TRAINING_SHARE = 0.8


@dataclass
class Split:
    """A log's jobs that ended normally, with the paper's features."""

    train: Examples
    test: Examples
    test_jobs: list[Submission]


def split(workload: Workload) -> Split:
    jobs = workload.jobs
    jobs = jobs[jobs["memory_peak_mib"].notna() & (jobs["state"].isna() | (jobs["state"] == "completed"))]
    features = SubmissionFeatures()
    submissions = [Submission(*row) for row in submission_rows(jobs)]
    rows = np.array([features.row(job, job.memory_requested_mib) for job in submissions], np.float32)
    examples = Examples(rows, *jobs[["memory_peak_mib", "runtime", "time_limit"]].to_numpy().T)
    count = int(_TRAINING_SHARE * len(jobs))
    early = np.arange(len(jobs)) < count
    return Split(examples[early], examples[~early], submissions[count:])


def noise(data: Split) -> pd.Series:
    """One forest's mean error on large jobs, by the share of the small jobs that it was trained on."""
    test = data.test[data.test.values > GIB]
    draws = np.random.default_rng(0).random(len(data.train))
    errors = {}
    for share in (1, 0.5, 0):
        train = data.train[(data.train.values > GIB) | (draws < share)]
        (trees,) = SingleForest(sample=len(train)).grow(
            Stage(train.rows, train.values, np.ones(len(train)), 1.0)
        )
        guesses = np.array(list(map(MeanForest(trees), test.rows)))
        errors[f"{share:.0%} of small jobs"] = np.abs(guesses / test.values - 1).mean()
    return pd.Series(errors)


def accuracy(data: Split) -> tuple[pd.Series, pd.DataFrame]:
    """CR, ICR and latency; and by size, each model's mean error on the large jobs that stage one found."""
    actual = data.test.values
    guesses = {}
    figures = {}
    for name, kind in MODELS.items():
        model = kind(sample=len(data.train))
        model.fit(data.train)
        model.infer(data.test.rows[0], data.test_jobs[0], None)  # compiles
        began = perf_counter()
        answers = [
            model.infer(row, job, None) for row, job in zip(data.test.rows, data.test_jobs, strict=True)
        ]
        figures[f"{name} latency_us"] = (perf_counter() - began) / len(answers) * 1e6
        guesses[name] = [answer.value for answer in answers]
    large = actual > GIB
    found = np.array([answer.large for answer in answers])
    errors = pd.DataFrame(guesses).div(actual, axis=0).sub(1).abs()[large & found]
    sizes = pd.Series(2 ** np.ceil(np.log2(actual / GIB)), name="up_to_gib")[errors.index]
    figures |= {"cr": found[large].mean(), "icr": found[~large].mean()}
    figures |= errors.mean().add_suffix(" error").to_dict()
    return pd.Series(figures), errors.groupby(sizes).mean().assign(jobs=sizes.value_counts())


def training_seconds(data: Split, repeats: int = 3) -> pd.Series:
    """The least wall time to fit each model on all the training jobs, with one worker and with two."""
    seconds = {}
    for name, kind in MODELS.items():
        for workers in (1, 2):
            times = []
            for _ in range(repeats):
                began = perf_counter()
                kind(sample=len(data.train), workers=workers).fit(data.train)
                times.append(perf_counter() - began)
            seconds[name, workers] = min(times)
    return pd.Series(seconds).rename_axis(["model", "workers"])
