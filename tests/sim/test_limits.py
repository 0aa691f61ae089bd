"""Limits of the site, QOS, accounts, partitions and users, on schedules worked out on paper."""

import pytest
from replays import job, replay, starts

from batchcast.workloads.errors import InputError

NODES = {"count": 4, "memory": 8_000, "gpus": 2}


def three(**columns):
    return [job(0, 100, 2, request=1_000, gpus=1, nodes=1, user="ann", **columns) for _ in range(3)]


@pytest.mark.parametrize(
    "limit",
    [{"max_jobs": 2}, {"max_cores": 5}, {"max_nodes": 1}, {"max_gpus": 2}, {"max_memory": 2_500}],
    ids=str,
)
@pytest.mark.parametrize("suffix", ["", "_per_user", "_per_account"])
@pytest.mark.parametrize("table", ["scheduler", "qos", "accounts", "partitions", "users"])
def test_every_limit_works_in_every_table(table, suffix, limit):
    limit = {key + suffix: value for key, value in limit.items()}
    section = limit if table == "scheduler" else {"ann" if table == "users" else "x": limit}
    result = replay(three(qos="x", account="x", partition="x"), NODES, **{table: section})
    assert starts(result) == [0, 0, 100]
    assert result.wait_causes[["cause", "limit", "wait_s"]].to_numpy().tolist() == [
        ["limit", f"{table}.{next(iter(limit))}", 100]
    ]


def test_a_qos_may_limit_each_account():
    jobs = [job(0, 100, 1, qos="x", account=name) for name in "aab"]
    assert starts(replay(jobs, NODES, qos={"x": {"max_jobs_per_account": 1}})) == [0, 100, 0]


def test_core_hours_let_short_jobs_be_wider():
    jobs = [job(0, 3_600, 4), job(0, 3_600, 4), job(0, 900, 8)]
    assert starts(replay(jobs, NODES, scheduler={"max_core_hours": 6})) == [0, 3_600, 0]


def test_an_accounts_limit_covers_the_accounts_under_it():
    accounts = {
        "science": {"max_cores": 4},
        "physics": {"parent": "science"},
        "biology": {"parent": "science"},
    }
    jobs = [job(0, 100, 4, account=name) for name in ("physics", "biology", "arts")]
    assert starts(replay(jobs, NODES, accounts=accounts)) == [0, 100, 0]


def test_a_limit_per_user_is_inherited_from_the_nearest_account():
    accounts = {"top": {"max_jobs_per_user": 1}, "own": {"parent": "top", "max_jobs_per_user": 2}}
    assert starts(replay(three(account="own"), NODES, accounts=accounts)) == [0, 0, 100]
    accounts["own"] = {"parent": "top"}
    assert starts(replay(three(account="own"), NODES, accounts=accounts)) == [0, 100, 200]


def test_the_partition_overrides_the_qos_and_that_the_account():
    jobs = three(qos="x", account="x", partition="x")
    site = {"accounts": {"x": {"max_jobs_per_user": 1}}, "qos": {"x": {"max_jobs_per_user": 2}}}
    assert starts(replay(jobs, NODES, **site)) == [0, 0, 100]
    assert starts(replay(jobs, NODES, partitions={"x": {"max_jobs_per_user": 3}}, **site)) == [0, 0, 0]


def test_a_users_own_limit_replaces_the_sites_limit_per_user():
    site = {"scheduler": {"max_jobs_per_user": 1}, "users": {"ann": {"max_jobs": 2}}}
    jobs = [*three(), job(0, 100, 1, user="bo"), job(0, 100, 1, user="bo")]
    assert starts(replay(jobs, NODES, **site)) == [0, 0, 100, 0, 100]


def test_an_association_limits_one_user_in_one_account():
    accounts = {"x": {"users": {"ann": {"max_jobs": 1}}}}
    jobs = [job(0, 100, 1, user="ann", account=name) for name in "xxy"] + [
        job(0, 100, 1, user="bo", account="x")
    ]
    assert starts(replay(jobs, NODES, accounts=accounts)) == [0, 100, 0, 0]


@pytest.mark.parametrize(
    "partition",
    [
        {"max_time": 99},
        {"max_cores_per_job": 7},
        {"max_nodes_per_job": 1},
        {"max_cores": 7},
        {"closed": True},
    ],
)
def test_a_job_that_breaks_a_limit_by_itself_is_rejected_and_blocks_nobody(partition):
    jobs = [job(0, 100, 8, partition="x"), job(0, 99, 4, partition="y")]
    result = replay(jobs, NODES, partitions={"x": partition})
    assert result.jobs["outcome"].tolist() == ["rejected", "finished"]


def test_a_job_at_exactly_the_longest_time_runs():
    jobs = [job(0, 10, 1, limit=limit, qos="x") for limit in (99, 100, 101)]
    result = replay(jobs, NODES, qos={"x": {"max_time": 100}})
    assert result.jobs["outcome"].tolist() == ["finished", "finished", "rejected"]


def test_a_job_without_a_limit_gets_its_partitions_default():
    jobs = [job(0, 500, 1, partition="x") | {"time_limit": None}, job(0, 5, 1)]
    result = replay(jobs, NODES, partitions={"x": {"default_time": 60}}, scheduler={"enforce_limits": True})
    assert result.jobs[["end", "outcome"]].iloc[0].tolist() == [60, "timed_out"]


def test_an_array_keeps_to_its_throttle():
    jobs = three(array_job="7", array_throttle=2) + three(array_job="8")
    assert starts(replay(jobs, NODES)) == [0, 0, 100, 0, 0, 0]


def test_a_limit_for_a_time_holds_jobs_until_it_ends():
    limits = [{"from": 0, "to": 250, "users": ["ann"], "max_jobs": 1}, {"from": 50, "to": 150, "max_jobs": 0}]
    assert starts(replay(three(), NODES, events={"limits": limits})) == [0, 150, 250]


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"accounts": {"a": {"parent": "b"}, "b": {"parent": "a"}}}, "form a cycle: a -> b -> a"),
        (
            {"accounts": {"a": {"parent": "sciense"}, "science": {}}},
            "accounts.a.parent.*did you mean 'science'",
        ),
        ({"qos": {"a": {"preempt": ["spair"]}, "spare": {}}}, "qos.a.preempt.*did you mean 'spare'"),
        ({"qos": {"a": {"preempt": ["b"]}, "b": {"preempt": ["a"]}}}, "qos.a.preempt.*cycle"),
    ],
)
def test_a_site_that_makes_no_sense_is_a_clear_error(site, message):
    with pytest.raises(InputError, match=message):
        replay(three(), NODES, **site)


def test_a_job_that_its_qos_frees_from_an_accounts_limit_still_counts_towards_it():
    jobs = [job(0, 100, 1, account="lab", qos="own")] * 2 + [job(0, 100, 1, account="lab")]
    result = replay(jobs, {}, accounts={"lab": {"max_jobs": 1}}, qos={"own": {"max_jobs": 5}})
    assert starts(result) == [0, 0, 100]


def test_several_partitions_keep_their_limits_where_no_group_lists_them():
    partitions = {"a": {"max_jobs": 1}, "b": {"max_jobs": 1}}
    assert starts(replay([job(0, 100, 1, partition="a,b")] * 3, {}, partitions=partitions)) == [0, 0, 100]
