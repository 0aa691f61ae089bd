"""Which limit holds where a partition, its QOS, a job's QOS and an account all have one."""

import pytest
from replays import job, replay, starts

from batchcast.workloads.errors import InputError

NODES = {"count": 4}


def three(**columns):
    return [job(0, 100, 2, user="ann", account="lab", **columns) for _ in range(3)]


@pytest.mark.parametrize(
    ("key", "tight", "loose", "flag"),
    [("max_time", 50, 500, "partition_time_limit"), ("max_nodes_per_job", 1, 3, "partition_max_nodes")],
)
def test_a_partitions_own_limit_holds_beside_the_others_unless_a_flag_lifts_it(key, tight, loose, flag):
    def runs(partition, qos, account=None):
        jobs = [job(0, 100, 8, nodes=2, partition="p", qos="q", account="lab"), job(0, 1, 1)]
        site = {"partitions": {"p": partition}, "qos": {"q": qos}, "accounts": {"lab": account or {}}}
        return replay(jobs, NODES, **site).jobs["outcome"][0] == "finished"

    assert runs({key: loose}, {key: loose})
    assert not runs({key: loose}, {key: tight})
    assert not runs({key: loose}, {}, {key: tight})
    assert not runs({key: tight}, {key: loose})
    assert not runs({key: tight}, {key: loose, "flags": ["over_part_qos"]})
    assert runs({key: tight}, {key: loose, "flags": [flag]})
    assert not runs({key: loose}, {key: tight, "flags": [flag]})


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"max_jobs_per_user": 3}, [0, 0, 100]),
        ({"max_jobs_per_user": 1}, [0, 0, 100]),
        ({"max_jobs_per_user": 3, "flags": ["over_part_qos"]}, [0, 0, 0]),
        ({"max_jobs_per_user": 1, "flags": ["over_part_qos"]}, [0, 100, 200]),
        ({"max_cores_per_user": 9, "flags": ["over_part_qos"]}, [0, 0, 100]),
    ],
)
@pytest.mark.parametrize("partition", [{"qos": "base"}, {"max_jobs_per_user": 2}])
def test_a_partitions_qos_goes_first_unless_the_jobs_overrides_it(partition, own, expected):
    qos = {"base": {"max_jobs_per_user": 2}, "own": own}
    result = replay(three(partition="p", qos="own"), NODES, qos=qos, partitions={"p": partition})
    assert starts(result) == expected


def test_a_qos_counts_its_jobs_and_those_of_its_partitions_together_and_each_once():
    jobs = [job(0, 100, 1, partition=p, qos=q) for p, q in ("aq", "bx", "cq", "cq", "cx")]
    partitions = {"a": {"qos": "q"}, "b": {"qos": "q"}}
    result = replay(jobs, NODES, qos={"q": {"max_jobs": 3}}, partitions=partitions)
    assert starts(result) == [0, 0, 0, 100, 0]


def test_a_limit_factor_scales_an_accounts_cores_but_not_its_jobs():
    site = {"qos": {"double": {"limit_factor": 2}}, "accounts": {"lab": {"max_cores": 2}}}
    jobs = [*three(qos="double")[:2], job(0, 100, 1, account="lab"), job(0, 100, 4, account="lab")]
    result = replay(jobs, NODES, **site)
    assert starts(result)[:3] == [0, 0, 100]
    assert result.jobs["outcome"][3] == "rejected"
    site["accounts"] = {"lab": {"max_jobs": 1}}
    assert starts(replay(three(qos="double"), NODES, **site)) == [0, 100, 200]


def test_a_qos_limit_on_each_accounts_jobs_overrides_an_associations():
    site = {"qos": {"q": {"max_jobs_per_account": 2}}, "accounts": {"lab": {"max_jobs_per_user": 1}}}
    assert starts(replay(three(qos="q"), NODES, **site)) == [0, 0, 100]


def test_core_hours_may_be_limited_for_each_user():
    jobs = [job(0, 3_600, 2, user=name) for name in "aab"]
    assert starts(replay(jobs, NODES, scheduler={"max_core_hours_per_user": 3})) == [0, 3_600, 0]


def test_a_partitions_qos_must_exist():
    with pytest.raises(InputError, match=r"partitions\.p\.qos.*did you mean 'base'"):
        replay(three(), NODES, qos={"base": {}}, partitions={"p": {"qos": "bsae"}})


@pytest.mark.parametrize("partition", [{"max_time": 500}, {"qos": "short"}])
def test_a_job_without_a_time_limit_gets_the_longest_that_it_is_allowed(partition):
    jobs = [job(0, 900, 1, partition="p", qos="short") | {"time_limit": None}, job(0, 5, 1)]
    site = {"partitions": {"p": partition}, "qos": {"short": {"max_time": 60}}}
    result = replay(jobs, NODES, scheduler={"enforce_limits": True}, **site)
    assert result.jobs[["end", "outcome"]].iloc[0].tolist() == [60, "timed_out"]
