"""Compile the memory policy's code without a replay, so that another core can do it."""

from batchcast.policies.memory._scarcity import FULL_WORTH
from batchcast.policies.memory._sizing import Sizer
from batchcast.predictors.jobs.interface import Observation
from batchcast.predictors.jobs.two_stage import TwoStageMemory
from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import GIB, HOUR


def compile_ahead() -> None:
    """Fill the disk cache with the code of `two-stage` and the sizing rule, by sizing a few made-up jobs."""
    predictor = TwoStageMemory(min_history=2, trees=2)
    sizer = Sizer(lost_work=1, killed_jobs=1, kill_at=0.5, checkpoint=None)
    request = 8.0 * GIB
    for index in range(3):
        job = Submission(index, "", 0.0, 0.0, HOUR, 1, None, None, request, None, None, None, None)
        prediction = predictor.predict(job, request)
        if prediction and prediction.distribution:
            sizer.choose(job, prediction.distribution, request, FULL_WORTH)
        predictor.observe(Observation(job, request, request / 2, HOUR))
        sizer.finished(job, HOUR, request / 2, now=0.0)
