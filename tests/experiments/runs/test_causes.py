import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.runs.causes import main_causes

USERS = ["ann", "ann", "ann", "bo", "bo"]
JOBS = pd.DataFrame({"submit": 0, "runtime": 3_600, "cores": 1, "user": USERS, "qos": list("aaabb")})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"qos.a.max_jobs_per_user": 1}, "a limit on running jobs for each user"),
        ({"qos.a.max_cores": 1, "users.bo.max_cores": 1}, "a limit on cores"),
        ({"qos.a.max_cores": 1, "users.bo.max_jobs": 1}, "a limit (mostly on cores)"),
        ({"qos.a.max_cores": 2, "users.bo.max_jobs": 1}, "a limit"),
    ],
)
def test_waiting_at_a_limit_says_what_is_limited(settings, words):
    result = run({"cluster": {"nodes": [{"count": 1, "cores": 8}]}}, trace=JOBS, settings=settings)
    assert main_causes(result) == f"100% for {words}"
