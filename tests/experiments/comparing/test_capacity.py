"""One node gives 24 hours a day, and each job takes one of them."""

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.comparing.capacity import over_capacity
from batchcast.sim.spec import NodeGroup

HOUR = 3_600
DAY = 86_400
NODE = {"count": 1, "cores": 1}


def jobs(per_day, **columns):
    submit = [day * DAY for day, count in enumerate(per_day) for _ in range(count)]
    return pd.DataFrame({"submit": submit, "runtime": HOUR, "cores": 1, **columns})


def found(log, nodes=(NODE,), **sections):
    result = run({"cluster": {"nodes": list(nodes)}, "measure": {"to": "40d"}} | sections, trace=log)
    return over_capacity(result.jobs, result.summary["window"], [NodeGroup(**each) for each in nodes])


@pytest.mark.parametrize(
    ("per_day", "is_over"),
    [
        ([23] * 40, False),
        ([26] * 40, True),
        ([60] * 40, True),
        ([5] * 25 + [400] + [5] * 14, False),  # a burst, which quiet weeks would clear
        ([10] * 20 + [32] * 20, False),  # a busy season
        ([20] * 20 + [40] * 20, True),
    ],
)
def test_a_backlog_is_over_capacity_only_if_repeating_the_log_would_never_clear_it(per_day, is_over):
    assert found(jobs(per_day)) == ["all jobs"] * is_over


def test_long_jobs_in_a_short_log_are_if_they_bring_more_work_than_there_are_cores():
    log = jobs([12] * 40).assign(runtime=10 * DAY)
    assert found(log, [{"count": 100, "cores": 1}]) == ["all jobs"]
    assert found(log, [{"count": 125, "cores": 1}]) == []


def test_an_outage_at_the_end_is_not():
    assert found(jobs([20] * 40), events={"outages": [{"from": "33d", "to": "41d"}]}) == []


def test_a_small_partition_is_found_beside_a_large_one():
    log = pd.concat([jobs([30] * 40, partition="small"), jobs([500] * 40, partition="large")])
    nodes = [NODE | {"partitions": ["small"]}, {"count": 1, "cores": 100, "partitions": ["large"]}]
    assert found(log, nodes) == ["the partition small"]


@pytest.mark.parametrize(
    ("needs", "node", "name"),
    [({"gpus": 1}, {"gpus": 1}, "GPUs"), ({"memory_requested_mib": 9_000}, {"memory": 9_000}, "much memory")],
)
def test_so_are_the_jobs_that_need_special_nodes(needs, node, name):
    log = pd.concat([jobs([30] * 40, **needs), jobs([500] * 40)])
    nodes = [{"count": 1, "cores": 100, "memory": 1_000}, NODE | node]
    assert found(log, nodes) == [f"jobs with {name}"]
