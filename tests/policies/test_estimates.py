import pytest
from replays import job, replay, starts

NODES = {"count": 1, "cores": 4}

# Ann's jobs take 100 s of their 5,000. Her third fits in before the wide job only if that is known.
JOBS = [
    job(0, 100, 1, 5_000, user="ann"),
    job(0, 100, 1, 5_000, user="ann"),
    job(200, 1_000, 3, user="bob"),
    job(210, 50, 4, user="eve"),
    job(220, 100, 1, 5_000, user="ann"),
]


@pytest.mark.parametrize(("predictor", "start"), [("limit", 1_250), ("last-two", 220), ("oracle", 220)])
def test_a_predicted_run_time_lets_a_job_backfill(predictor, start):
    assert starts(replay(JOBS, NODES, runtime={"predictor": predictor})) == [0, 0, 200, 1_200, start]


def test_the_result_counts_predictions():
    assert replay(JOBS, NODES, runtime={"predictor": "last-two"}).metrics["runtime_predictions"] == 1
