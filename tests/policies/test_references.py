"""Against an independent simulator's schedules, and published figures."""

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.workloads.readers import read


def shapes(cores):
    """Like nodes, one huge node, and unlike groups in which memory is tracked on each node."""
    unlike = [
        {"count": 3, "cores": 7},
        {"count": (cores - 22) // 2, "cores": 2},
        {"exclusive": True, "cores": 1},
    ]
    return {"like": [{"count": cores // 4, "cores": 4}], "pool": [{"cores": cores}], "unlike": unlike}


def against_reference(data, name, policy, shape):
    workload = read(data / "schedules" / f"{name}.swf.gz")
    cores = sum(group.count * group.cores for group in workload.machine)
    jobs = run(
        {"cluster": {"nodes": shapes(cores)[shape]}, "scheduler": {"policy": policy}}, trace=workload
    ).jobs
    reference = pd.read_csv(data / "schedules" / f"{name}.{policy}.csv.gz", dtype={"job_id": str})
    assert len(reference) == len(jobs)
    starts = jobs["job_id"].map(reference.set_index("job_id")["start"])
    return jobs, starts - starts.min()


@pytest.mark.parametrize("shape", ["like", "pool", "unlike"])
@pytest.mark.parametrize("policy", ["fcfs", "easy"])
@pytest.mark.parametrize("name", ["kth", "gaia", "curie"])
def test_every_start_matches(data, name, policy, shape):
    jobs, reference = against_reference(data, name, policy, shape)
    assert (jobs["start"] == reference).all()


@pytest.mark.parametrize("name", ["kth", "gaia"])
def test_conservative_matches_the_mean_wait(data, name):
    jobs, reference = against_reference(data, name, "conservative", "like")
    assert jobs["wait"].mean() == pytest.approx((reference - jobs["submit"]).mean(), rel=0.03)


@pytest.mark.parametrize(
    ("backfill", "predictor", "published"),
    [
        ("easy", "limit", 92.6),
        ("shortest", "limit", 69.4),
        ("shortest", "last-two", 63.5),
        ("shortest", "oracle", 49.8),
    ],
)
def test_kth_slowdowns_are_as_published(data, backfill, predictor, published):
    scenario = {
        "scheduler": {"backfill": backfill, "enforce_limits": True},
        "runtime": {"predictor": predictor},
    }
    result = run(scenario, trace="archive:KTH-SP2")
    assert result.metrics["bounded_slowdown_mean"] == pytest.approx(published, rel=0.05)
