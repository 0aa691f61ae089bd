"""The Kestrel log's replay against its jobs' own meters."""

import pytest

from batchcast.experiments.studies import meters
from batchcast.workloads.readers import read


@pytest.fixture(scope="module")
def kestrel(data):
    path = data / meters.LOG
    return path, meters.raw_jobs(path)


def test_a_replay_matches_the_jobs_own_sum(kestrel):
    path, jobs = kestrel
    hours = meters.hours_of(jobs, read(path).period[0])
    result = meters.replay(path, hours, meters.METERS_ONLY)
    measured = meters.own_sum(jobs, hours)
    kwh = (jobs["nodes"] * jobs["node_watts"]) @ (jobs["end"] - jobs["start"]) / 3.6e6
    assert result.metrics["energy_kwh"] == pytest.approx(kwh, rel=0.005)
    assert result.jobs["energy_kwh"].sum() == pytest.approx(kwh, rel=0.005)
    assert result.metrics["peak_kw"] == pytest.approx(measured.max() / 1_000, rel=0.005)
    assert meters.replay_errors(result, measured, hours)["hour to hour"] < 0.005


def test_the_fit_beats_assumed_watts_on_jobs_that_it_has_not_seen(kestrel):
    fitted, assumed = meters.held_out_errors(*kestrel).values()
    for name, error in fitted.items():
        assert abs(error) < abs(assumed[name]), name
