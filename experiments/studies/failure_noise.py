"""How often a range holds under random failures: python -m batchcast.experiments.studies.failure_noise

Each pair of checkpoint intervals is compared on one seed at a time. The truth is the mean over all the seeds.
"""

from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import Any

import pandas as pd

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.ratio import wait_ratio
from batchcast.experiments.runs.runner import run
from batchcast.workloads.synthetic import generate
from batchcast.workloads.table.workload import Workload

INTERVALS = ("1h", "4h", "8h")
MTBFS = ("20d", "200d")
# The ranges were developed on other jobs and seeds.
_JOBS_SEEDS = (50, 51, 52)
_SEEDS = range(100, 112)
_P95 = "wait_p95_s"


def _samples(jobs: Workload, mtbf: str, interval: str) -> list[noise.Sample]:
    tables = {
        "cluster": {"preset": "9000-core"},
        "checkpoints": {"interval": interval, "write_time": "2min", "restart_time": "5min"},
        "events": {"failures": {"mtbf": mtbf}},
    }
    return [noise.Sample.of_result(run(tables | {"seed": seed}, trace=jobs)) for seed in _SEEDS]


def _holds(ours: list[noise.Sample], theirs: list[noise.Sample]) -> Iterator[dict[str, bool]]:
    """For each seed, whether its ranges hold the truth."""
    ratio = wait_ratio(ours, theirs)
    rise = fmean(run.metrics[_P95] for run in ours) - fmean(run.metrics[_P95] for run in theirs)
    for our, their in zip(ours, theirs, strict=True):
        mean = wait_ratio([our], [their])
        p95 = noise.interval(_P95, [our], [their])
        assert ratio and mean and p95
        yield {"mean wait": mean.low <= ratio.value <= mean.high, "95% wait": p95[0] <= rise <= p95[1]}


def main() -> None:
    rows: list[dict[str, Any]] = []
    for seed in _JOBS_SEEDS:
        jobs = generate(days=14, seed=seed)
        for mtbf in MTBFS:
            samples = [_samples(jobs, mtbf, interval) for interval in INTERVALS]
            for ours, theirs in combinations(samples, 2):
                rows += [{"mtbf": mtbf, "cases": 1} | row for row in _holds(ours, theirs)]
    print(pd.DataFrame(rows).groupby("mtbf").sum().to_string())


if __name__ == "__main__":
    main()
