"""A job takes its recorded time over the speed of its slowest node."""

import pandas as pd
import pytest
from replays import NODE, job, replay, starts

from batchcast.experiments import load_scenario, run
from batchcast.workloads.errors import InputError

UNLIKE = [
    {"name": "old", "hosts": "o1", "weight": 2},
    {"name": "new", "hosts": "n1", "speed": 2.3},
]


def lengths(result):
    return (result.jobs["end"] - result.jobs["start"]).tolist()


def with_speeds(jobs, groups, speeds):
    return replay(jobs, [], cluster={"nodes": [NODE | group for group in groups], "speeds": speeds})


def test_the_slowest_node_sets_the_pace():
    groups = [{"name": "fast", "speed": 4}, {"name": "slow", "speed": 2, "weight": 2}]
    result = replay([job(0, 400, 4), job(1_000, 400, 8)], groups)
    assert lengths(result) == [100, 200]
    assert result.jobs["runtime"].tolist() == [400, 400]


def test_the_scheduler_still_plans_with_the_users_limit():
    # Job 3 would end in time on these nodes, but only its limit is known.
    jobs = [job(0, 1_000, 2), job(1, 100, 4), job(2, 600, 2, limit=1_500)]
    assert starts(replay(jobs, {"speed": 2})) == [0, 500, 550]


def test_a_slowed_job_is_counted_past_its_limit_or_ended_there():
    jobs = [job(0, 100, 1, limit=150), job(0, 100, 1, limit=200)]
    result = replay(jobs, {"speed": 0.5})
    assert lengths(result) == [200, 200]
    assert any(note.startswith("1 job took longer than in the log") for note in result.summary["notes"])
    enforced = replay(jobs, {"speed": 0.5}, scheduler={"enforce_limits": True})
    assert (lengths(enforced), enforced.jobs["outcome"].tolist()) == ([150, 200], ["timed_out", "finished"])


def test_speeds_by_application_multiply_the_groups():
    jobs = [job(0, 600, 1, name="md_12"), job(0, 600, 1, name="blast")]
    speeds = [{"match": {"application": "md_*"}, "speed": 3}]
    assert lengths(with_speeds(jobs, [{"speed": 2}], speeds)) == [100, 300]


def test_a_type_of_gpu_speeds_up_only_the_jobs_that_use_one():
    groups = [{"name": "h", "gpus": 1, "gpu_type": "H100"}, {"name": "v", "gpus": 1, "gpu_type": "v100"}]
    jobs = [job(0, 600, 1, gpus=1), job(0, 600, 1, gpus=0), job(0, 600, 1, gpus=1)]
    assert lengths(with_speeds(jobs, groups, [{"gpu_type": "h100", "speed": 3}])) == [200, 600, 600]


def test_the_recorded_time_is_that_on_the_hosts_that_the_job_ran_on():
    jobs = [
        job(0, 100, 4, hosts="n1"),
        job(0, 100, 4, hosts="n1"),  # it gets the old node
        job(1_000, 230, 4, hosts="o1"),  # and this the new one
        job(2_000, 100, 8, hosts="n1,o1"),
    ]
    result = replay(jobs, UNLIKE)
    assert lengths(result) == pytest.approx([100, 230, 100, 100])
    assert any("old at 1, new at 2.3" in note for note in result.summary["notes"])


def test_without_hosts_the_partition_says_where_a_job_ran():
    groups = [
        {"name": "old", "partitions": ["old"], "count": 0, "recorded_speed": 1, "recorded_count": 3},
        {"name": "new", "partitions": ["old", "new"], "speed": 2, "recorded_speed": 2},
    ]
    jobs = [job(0, 100, 1, partition="new"), job(0, 100, 1, partition="old")]
    assert lengths(replay(jobs, groups)) == [100, 62.5]


@pytest.mark.parametrize(
    ("groups", "key", "expected"),
    [
        (UNLIKE, "cluster.nodes.new.speed", 50),
        (UNLIKE, "cluster.speed", 50),
        ([UNLIKE[0], UNLIKE[1] | {"speed": 1}], "cluster.nodes.new.speed", 100 / 4.6),
    ],
)
def test_a_variants_speed_is_a_change_from_the_log(groups, key, expected):
    baseline = replay([job(0, 100, 4, hosts="n1")], groups)
    log = baseline.jobs[["submit", "runtime", "cores", "hosts"]]
    variant = run(baseline.summary["scenario"], trace=log, settings={key: 4.6})
    assert lengths(variant) == pytest.approx([expected])
    assert lengths(run(variant.summary["scenario"], trace=log)) == lengths(variant)


def test_a_variant_that_lists_the_nodes_anew_is_a_change_too():
    like = [UNLIKE[0], UNLIKE[1] | {"speed": 1}]
    baseline = replay([job(0, 230, 4, hosts="n1")], like)
    log = baseline.jobs[["submit", "runtime", "cores", "hosts"]]
    settings = {"cluster.nodes": [NODE | group for group in UNLIKE]}
    assert lengths(run(baseline.summary["scenario"], trace=log, settings=settings)) == pytest.approx([100])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 1_010),
        ({"cluster.nodes.new.count": 50}, 1_010),
        ({"cluster.nodes.old.count": 0}, 505),
        ({"cluster.nodes": [{"name": "new", "hosts": "n1", "speed": 2}]}, 505),
    ],
)
def test_without_hosts_the_logs_nodes_count_by_their_number_in_every_variant(settings, expected):
    old = {"name": "old", "count": 99, "hosts": "o[1-99]"}
    scenario = {"cluster": {"nodes": [old, {"name": "new", "hosts": "n1", "speed": 2, "weight": 2}]}}
    result = run(scenario, trace=pd.DataFrame([job(0, 1_000, 1)]), settings=settings)
    assert lengths(result) == pytest.approx([expected])


@pytest.mark.parametrize("later", [{"added": "1d"}, {}])
def test_buying_fast_nodes_slows_no_job(later):
    old = {"name": "old", "hosts": "o1"}
    both = [old, {"name": "new", "hosts": "n1", "speed": 2, "weight": 2} | later]
    scenario = {"cluster": {"nodes": both if later else [old]}, "measure": {"to": "2d"}}
    result = run(scenario, trace=pd.DataFrame([job(0, 1_000, 1)]), settings={"cluster.nodes": both})
    assert lengths(result) == [1_000]


def test_rounding_takes_no_job_past_its_limit():
    result = replay([job(0, 700, 1, limit=1_000)], {"speed": 0.7}, scheduler={"enforce_limits": True})
    assert result.jobs[["end", "outcome"]].to_numpy().tolist() == [[1_000, "finished"]]


def test_a_submitted_job_has_its_speed_too():
    class Submitter:
        def setup(self, cluster):
            cluster.submit(cores=1, runtime=600, name="md")
            cluster.submit(cores=1, runtime=600)

    cluster = {"nodes": [NODE | {"speed": 2}], "speeds": [{"match": {"name": "md"}, "speed": 3}]}
    result = replay([job(0, 60, 1, name="md")], [], cluster=cluster, power={"policy": Submitter})
    assert lengths(result) == [10, 100, 300]


@pytest.mark.parametrize("speed", [0, -1, float("inf"), float("nan"), "fast"])
def test_a_bad_speed_is_refused(speed):
    with pytest.raises(InputError, match=r"cluster\.nodes.*speed"):
        load_scenario({"cluster": {"nodes": [{"speed": speed}]}})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"groups": "comptue"}, "no group of nodes is named 'comptue'"),
        ({"gpu_type": "a100"}, "none of these nodes has the gpu_type 'a100'"),
        ({"match": {"name": "gromcas"}}, "no job matches on name"),
    ],
)
def test_a_speed_for_nothing_is_refused(entry, message):
    with pytest.raises(InputError, match=f"cluster.speeds.0: {message}"):
        with_speeds([job(0, 10, 1, name="gromacs")], [{}], [entry | {"speed": 2}])
