"""Rows of the job table as the fields of a Submission."""

import numpy as np
import pandas as pd

from batchcast.workloads.records import from_frame
from batchcast.workloads.table import submission
from batchcast.workloads.table.submission import Submission, submission_rows


def test_each_kind_of_column_gives_plain_values_and_none_in_any_order(monkeypatch):
    monkeypatch.setattr(submission, "_CHUNK", 2)
    frame = {
        "job_id": ["a", "b", "c"],
        "submit": [0, 1, 2],
        "runtime": [5, 5, 5],
        "cores": [4, 2, 1],
        "nodes": [2, None, 1],
        "time_limit": [None, 60, 90],
        "user": ["bob", "ann", None],
        "deadline": [7.5, None, 9.5],
    }
    rows = submission_rows(from_frame(pd.DataFrame(frame)).jobs, np.array([2, 0, 1]))
    jobs = [Submission(*row) for row in rows]
    seen = [(j.index, j.job_id, j.submit, j.cores, j.nodes, j.time_limit, j.user, j.qos) for j in jobs]
    expected = [
        (2, "c", 2.0, 1, 1, 90.0, None, None),
        (0, "a", 0.0, 4, 2, None, "bob", None),
        (1, "b", 1.0, 2, None, 60.0, "ann", None),
    ]
    assert repr(seen) == repr(expected)  # which tells the types too
    assert [job.columns for job in jobs] == [{"deadline": 9.5}, {"deadline": 7.5}, {"deadline": None}]
