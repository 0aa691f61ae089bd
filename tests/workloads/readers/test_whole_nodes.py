"""Logs that count nodes and no cores."""

import pandas as pd
import pytest

from batchcast.workloads.inspection import inspect
from batchcast.workloads.records import from_frame

ROWS = """\
1|3|2025-01-06T09:00:00|2025-01-06T09:00:00|02:00:00|COMPLETED
2|2|2025-01-06T10:00:00|2025-01-06T10:00:00|00:30:00|COMPLETED
"""


@pytest.mark.parametrize("title", ["NNodes", "AllocNodes", "ReqNodes"])
def test_a_core_stands_for_a_node_in_a_dump_without_cpus(load, title):
    workload = load(f"JobID|{title}|Submit|Start|Elapsed|State\n{ROWS}")
    found = inspect(workload)
    assert (found["jobs"], found["core_hours"]) == (2, 7)
    assert [(shape.count, shape.cores) for shape in workload.machine] == [(5, 1)]
    assert workload.jobs["exclusive"].all()
    assert any("a core stands for a node" in line for line in workload.assumptions)


def test_a_frame_may_have_nodes_alone():
    workload = from_frame(pd.DataFrame({"submit": [0, 5], "runtime": 60, "nodes": [4, 1]}))
    assert workload.jobs["cores"].tolist() == [4, 1]


def test_nodes_dont_stand_in_for_one_jobs_missing_cores():
    workload = from_frame(pd.DataFrame({"submit": [0, 5], "runtime": 60, "nodes": 2, "cores": [64, None]}))
    assert (workload.jobs["cores"].tolist(), workload.dropped) == ([64], {"no cores": 1})
