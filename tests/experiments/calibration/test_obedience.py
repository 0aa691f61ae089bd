"""A schedule that is worked out on paper, against rules that it just keeps and just breaks."""

import pandas as pd
import pytest

from batchcast.experiments.calibration._obedience import contradictions
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.records import from_frame

NODES = {"count": 4, "cores": 4}
JOBS = pd.DataFrame(
    [  # 12 cores are in use from 200 to 1,100, and none from 1,200 to 3,000
        (0, 100, 1_000, 2_000, 6, "ann", "day"),
        (150, 200, 1_000, 1_000, 6, "ann", "night"),
        (2_900, 3_000, 1_000, 1_000, 1, "bob", "day"),
    ],
    columns=["submit", "start", "runtime", "time_limit", "cores", "user", "partition"],
).assign(memory_requested_mib=1_000)


def event(kind, start, end, **keys):
    return {"events": {kind: [{"from": start, "to": end, **keys}]}}


@pytest.mark.parametrize(
    ("kept", "broken"),
    [
        ({"scheduler": {"delay": 50}}, {"scheduler": {"delay": 51}}),
        ({"scheduler": {"max_jobs_per_user": 2}}, {"scheduler": {"max_jobs_per_user": 1}}),
        ({"users": {"ann": {"max_cores": 12}}}, {"users": {"ann": {"max_cores": 11}}}),
        ({"cluster": {"memory": 500}}, {"cluster": {"memory": 499}}),
        (event("pauses", 201, 3_000), event("pauses", 201, 3_005)),
        (event("pauses", 150, 250, partitions=["night"]), event("pauses", 150, 250, partitions=["day"])),
        (event("pauses", 300, 400, every=1_000), event("pauses", 900, 1_050, every=1_000)),
        (event("outages", 0, 500, nodes=1), event("outages", 0, 500, nodes=2)),
        (event("maintenance", 2_100, 3_000), event("maintenance", 2_000, 3_000)),
        (event("maintenance", 1_300, 3_000, announced=101), event("maintenance", 1_300, 3_000, announced=99)),
        (event("limits", 300, 4_000, max_jobs_per_user=1), event("limits", 150, 300, max_jobs_per_user=1)),
        (event("limits", 0, 4_000, max_time=2_000), event("limits", 0, 4_000, max_time=1_999)),
    ],
    ids=str,
)
def test_each_kind_of_rule_is_checked(kept, broken):
    schedule = Schedule(from_frame(JOBS), [NodeGroup(**NODES)], (0, 4_000), 0, set())

    def breaks(tables):
        cluster = {"nodes": [NODES]} | tables.get("cluster", {})
        return list(contradictions(schedule, tables | {"cluster": cluster}))

    assert breaks(kept) == []
    assert len(breaks(broken)) == 1


@pytest.mark.parametrize(
    ("other", "column"),
    [({"gpus": 1}, {"gpus": 1}), ({"partitions": ["night"]}, {}), ({"memory": 9_000}, {})],
    ids=str,
)
def test_an_outage_must_leave_the_kind_of_node_that_jobs_used(other, column):
    plain = {"name": "plain", "count": 8, "cores": 4, "partitions": ["day"], "memory": 10}
    nodes = [plain, plain | {"name": "other", "count": 2} | other]
    if "memory" not in other:
        nodes = [group | {"memory": 9_000} for group in nodes]
    schedule = Schedule(
        from_frame(JOBS.assign(**column)), [NodeGroup(**each) for each in nodes], (0, 4_000), 0, set()
    )
    for group, broken in (("plain", 0), ("other", 1)):
        tables = event("outages", 0, 500, groups=[group], nodes=2) | {"cluster": {"nodes": nodes}}
        assert len(list(contradictions(schedule, tables))) == broken


def test_whole_nodes_count_towards_a_limit_on_nodes():
    nodes = NODES | {"exclusive": True}
    schedule = Schedule(from_frame(JOBS), [NodeGroup(**nodes)], (0, 4_000), 0, set())
    for most, broken in ((4, []), (3, ["scheduler.max_nodes_per_user"])):
        tables = {"cluster": {"nodes": [nodes]}, "scheduler": {"max_nodes_per_user": most}}
        assert list(contradictions(schedule, tables)) == broken
