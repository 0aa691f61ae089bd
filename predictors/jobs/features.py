"""Turn a submission, and the similar jobs that have ended, into a row of numbers.

Sizes are base-2 logarithms, so a difference is a ratio.
"""

from math import log2

import numpy as np

from batchcast.predictors.jobs._similar_jobs import SAME_JOB, SAME_USER, SHARES, Places, SimilarJobs
from batchcast.predictors.jobs.interface import Observation
from batchcast.workloads.compiled import compiled
from batchcast.workloads.table.applications import name_pattern
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import DAY, HOUR, WEEK

UNKNOWN = -64.0  # below every real feature

# A row of HistoryFeatures starts with two guesses of the value, to which a model may predict a ratio.
RECENT, REQUEST = 0, 1
# Where its other parts start, and its length.
_SUBMISSION, _CLOSEST, _EACH_GROUP, _SHARES, _FEATURES = 4, 9, 19, 31, 33

_FIRST_GUESS = 10.0  # with neither a request nor similar jobs: 1 GiB, or 17 minutes


class SubmissionFeatures:
    """What the user typed, with each text numbered in order of first appearance."""

    def __init__(self) -> None:
        self._codes: dict[str | None, int] = {}

    def row(self, job: Submission, requested: float | None) -> np.ndarray:
        codes, code = self._codes, self._codes.setdefault
        features = [
            requested or UNKNOWN,
            job.time_limit or UNKNOWN,
            job.cores,
            job.nodes or UNKNOWN,
            job.gpus or 0,
            job.submit % DAY // HOUR,
            job.submit % WEEK // DAY,
            code(job.user, len(codes)),
            code(job.account, len(codes)),
            code(job.partition, len(codes)),
            code(name_pattern(job.name), len(codes)),
        ]
        return np.array(features, np.float32)

    def observe(self, ended: Observation, value: float) -> None:
        pass


class _HistoryFeatures:
    """The submission, and what similar jobs needed: from the same job run again to any job of the user."""

    def __init__(self) -> None:
        self.similar_jobs = SimilarJobs()

    def row(self, job: Submission, requested: float | None) -> np.ndarray:
        places = self.similar_jobs.places(job, requested)
        row = np.empty(_FEATURES, np.float32)
        _fill_row(
            row,
            self.similar_jobs.groups,
            places,
            float(requested or 0),
            float(job.time_limit or DAY),
            job.cores,
            job.nodes or 0,
            job.gpus or 0,
            float(job.submit),
            float(job.eligible),
        )
        return row

    def observe(self, ended: Observation, value: float) -> None:
        self.similar_jobs.add(ended, value)


@compiled
def _fill_row(
    row: np.ndarray,
    groups: np.ndarray,
    places: Places,
    requested: float,
    limit: float,
    cores: int,
    nodes: int,
    gpus: int,
    submit: float,
    eligible: float,
) -> None:
    for feature in range(_FEATURES):
        row[feature] = UNKNOWN
    kind = SAME_JOB
    while kind < SAME_USER and not groups[places[kind]].count:
        kind += 1
    closest = groups[places[kind]]  # the most alike group that has any jobs
    if closest.count:
        recent = closest.high
    elif requested:
        recent = log2(requested)
    else:
        recent = _FIRST_GUESS
    request = log2(requested) if requested else recent

    row[RECENT] = recent
    row[REQUEST] = request
    row[REQUEST + 1] = recent - request
    row[REQUEST + 2] = request - log2(cores)
    row[_SUBMISSION] = limit
    row[_SUBMISSION + 1] = cores
    row[_SUBMISSION + 2] = nodes
    row[_SUBMISSION + 3] = gpus
    row[_SUBMISSION + 4] = submit % DAY
    if closest.count:
        row[_CLOSEST] = closest.last
        row[_CLOSEST + 1] = closest.low
        row[_CLOSEST + 2] = closest["mean"]
        row[_CLOSEST + 3] = closest.last - recent
        row[_CLOSEST + 4] = closest.low - recent
        row[_CLOSEST + 5] = closest["mean"] - recent
        row[_CLOSEST + 6] = closest.variance
        row[_CLOSEST + 7] = closest.count
        row[_CLOSEST + 8] = closest.seconds / closest.weight / limit
        row[_CLOSEST + 9] = eligible - closest.when
    for kind in range(SAME_USER + 1):
        group = groups[places[kind]]
        if group.count:
            first = _EACH_GROUP + 4 * kind
            row[first] = group.count
            row[first + 1] = group.high - request
            row[first + 2] = group.high - recent
            row[first + 3] = group["mean"] - request
    shares = groups[places[SHARES]]
    if shares.count:
        row[_SHARES] = shares.high
        row[_SHARES + 1] = shares["mean"]
