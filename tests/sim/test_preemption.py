"""Preemption by QOS and by partition tier."""

import pytest
from replays import check_result, job, replay, starts


def preempting(jobs, spare=None, nodes=None, **sections):
    qos = {"urgent": {"preempt": ["spare"]}, "spare": spare or {}}
    result = replay(jobs, nodes or {}, qos=qos, measure={"to": 10_000}, **sections)
    check_result(result)
    return result


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
def test_the_victim_is_requeued_and_its_work_is_lost(policy):
    jobs = [job(0, 1_000, 4, qos="spare"), job(50, 10, 4), job(360, 100, 2, qos="urgent")]
    result = preempting(jobs, scheduler={"policy": policy})
    assert starts(result) == [460, 1_460, 360]
    assert result.attempts["outcome"].tolist() == ["preempted", "finished", "finished", "finished"]
    assert (result.metrics["preemptions"], result.metrics["lost_core_h"]) == (1, 0.4)


def test_a_cancelled_victim_ends_as_preempted():
    result = preempting(
        [job(0, 1_000, 4, qos="spare"), job(10, 100, 4, qos="urgent")], {"preempt_mode": "cancel"}
    )
    assert result.jobs["outcome"].tolist() == ["preempted", "finished"]
    assert (result.metrics["jobs_preempted"], result.metrics["jobs_failed"]) == (1, 1)


def test_a_victim_has_its_grace_time_and_nobody_else_is_taken_meanwhile():
    jobs = [job(0, 1_000, 2, qos="spare"), job(0, 1_000, 2, qos="spare"), job(10, 100, 2, qos="urgent")]
    result = preempting([*jobs, job(20, 1, 4)], {"grace_time": 60})
    assert (starts(result)[2], result.metrics["preemptions"]) == (70, 1)


def test_only_the_victims_that_are_needed_are_taken():
    jobs = [job(0, 1_000, 1, qos="spare"), job(0, 1_000, 3, qos="spare"), job(10, 100, 3, qos="urgent")]
    assert preempting(jobs).jobs["attempts"].tolist() == [1, 2, 1]


def test_nobody_is_preempted_in_vain():
    jobs = [job(0, 1_000, 2, qos="spare"), job(0, 500, 2), job(10, 100, 4, qos="urgent")]
    result = preempting(jobs)
    assert result.attempts.loc[result.attempts["outcome"] == "preempted", "end"].tolist() == [500]


def test_memory_is_a_reason_to_preempt():
    jobs = [job(0, 1_000, 1, request=900, qos="spare"), job(10, 100, 1, request=900, qos="urgent")]
    assert starts(preempting(jobs, nodes={"memory": 1_000})) == [110, 10]


def test_a_requeue_may_be_delayed():
    jobs = [job(0, 1_000, 4, qos="spare"), job(10, 100, 4, qos="urgent")]
    assert starts(preempting(jobs, scheduler={"requeue_delay": 120})) == [130, 10]


def test_a_higher_tier_preempts_only_partitions_that_yield():
    jobs = [
        job(0, 1_000, 2, partition="low"),
        job(0, 1_000, 2, partition="safe"),
        job(10, 50, 2, partition="high"),
    ]
    partitions = {"low": {"preempt_mode": "requeue"}, "high": {"tier": 2}}
    assert starts(replay(jobs, {}, partitions=partitions)) == [60, 0, 10]


def test_a_higher_tier_goes_first_without_preemption():
    jobs = [job(0, 100, 4), job(1, 100, 4), job(2, 100, 4, partition="high")]
    assert starts(replay(jobs, {}, partitions={"high": {"tier": 2}})) == [0, 200, 100]


def test_a_victim_that_ends_with_its_grace_time_has_finished():
    result = preempting([job(0, 70, 4, qos="spare"), job(10, 100, 4, qos="urgent")], {"grace_time": 60})
    assert (starts(result), result.metrics["preemptions"]) == ([0, 70], 0)


@pytest.mark.parametrize("nodes", [None, 1])
def test_the_reservation_does_not_wait_for_jobs_that_will_be_preempted(nodes):
    jobs = [job(0, 9_000, 1, qos="spare"), job(0, 500, 2), job(10, 100, 4, qos="urgent", nodes=nodes)]
    assert starts(preempting([*jobs, job(20, 5_000, 1), job(30, 400, 1)]))[2:] == [500, 600, 30]


def test_a_job_preempts_although_the_head_waits_in_another_partition():
    groups = [{"name": name, "partitions": [name]} for name in "ab"]
    running = [job(0, 500, 4, partition="a"), job(0, 9_000, 4, partition="b", qos="spare")]
    urgent = [job(10, 900, 4, partition=name, qos="urgent") for name in "ab"]
    assert starts(preempting([*running, *urgent], nodes=groups)) == [0, 910, 500, 10]


def test_a_job_behind_the_head_preempts_only_if_it_ends_in_time():
    jobs = [job(0, 500, 2), job(0, 9_000, 2, qos="spare"), job(10, 100, 4, qos="urgent")]
    assert starts(preempting([*jobs, job(20, 400, 2, qos="urgent")]))[2:] == [500, 20]
    assert starts(preempting([*jobs, job(20, 900, 2, qos="urgent")]))[2:] == [500, 600]


def test_a_victims_qos_needs_no_table_if_the_log_has_it():
    jobs = [job(0, 1_000, 4, qos="spare"), job(10, 100, 4, qos="urgent")]
    assert starts(replay(jobs, {}, qos={"urgent": {"preempt": ["spare"]}})) == [110, 10]


EVERY_SCHEDULER = pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])


@EVERY_SCHEDULER
def test_the_grace_times_of_several_urgent_jobs_run_at_once(policy):
    jobs = [job(0, 9_000, 4, qos="spare")] * 4 + [job(100, 5_000, 4, qos="urgent")] * 3
    result = preempting(jobs, {"grace_time": 300}, {"count": 4}, scheduler={"policy": policy})
    assert (starts(result)[4:], result.metrics["preemptions"]) == ([400] * 3, 3)


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
def test_urgent_jobs_share_a_victim_that_leaves_room_for_them_all(policy):
    jobs = [job(0, 9_000, 4, qos="spare")] * 3 + [job(100, 5_000, 1, qos="urgent")] * 5
    result = preempting(jobs, {"grace_time": 300}, {"count": 3}, scheduler={"policy": policy})
    assert (starts(result)[3:], result.metrics["preemptions"]) == ([400] * 5, 2)


def test_no_victim_gets_notice_for_a_job_that_its_limit_will_hold():
    jobs = [job(0, 900, 4, qos="spare")] * 3 + [job(100, 5_000, 4, qos="urgent", user="ann")] * 3
    result = preempting(jobs, {"grace_time": 300}, {"count": 3}, users={"ann": {"max_jobs": 2}})
    assert (starts(result)[3:], result.metrics["preemptions"]) == ([400, 400, 5_400], 2)


def test_jobs_behind_a_head_in_another_partition_give_notice_together():
    groups = [{"name": "a", "partitions": ["a"]}, {"name": "b", "partitions": ["b"], "count": 2}]
    running = [job(0, 5_000, 4, partition="a"), *[job(0, 9_000, 4, partition="b", qos="spare")] * 2]
    urgent = [job(10, 900, 4, partition=name, qos="urgent") for name in "abb"]
    assert starts(preempting([*running, *urgent], {"grace_time": 60}, groups))[3:] == [5_000, 70, 70]


@EVERY_SCHEDULER
def test_a_job_that_ends_within_a_grace_time_is_no_victim(policy):
    qos = {"urgent": {"preempt": ["spare", "kind"]}, "spare": {"preempt_mode": "cancel"}}
    qos["kind"] = {"grace_time": 600}
    jobs = [job(0, 9_000, 4, qos="spare"), job(0, 9_000, 4, qos="kind"), job(100, 1_000, 8, qos="urgent")]
    jobs += [job(110 + 20 * number, 100, 4, qos="spare") for number in range(8)]
    result = replay(jobs, {"count": 2}, qos=qos, scheduler={"policy": policy})
    assert (starts(result)[2], result.metrics["preemptions"]) == (700, 2)


def test_nobody_is_preempted_for_a_job_that_the_grace_time_would_push_into_maintenance():
    jobs = [job(0, 950, 4, qos="spare"), job(100, 800, 4, qos="urgent")]
    events = {"maintenance": [{"from": 1_000, "to": 2_000}]}
    result = preempting(jobs, {"grace_time": 300}, events=events)
    assert (starts(result), result.metrics["preemptions"]) == ([0, 2_000], 0)


class InOrderOfArrival:
    def schedule(self, cluster):
        for waiting in cluster.queue:
            if not cluster.try_start(waiting):
                return


def test_a_policy_that_ignores_precedence_does_not_give_the_room_back_to_the_victim():
    jobs = [job(0, 1_000, 4, qos="spare"), job(10, 100, 4, qos="urgent")]
    assert starts(preempting(jobs, {"grace_time": 300}, scheduler={"policy": InOrderOfArrival})) == [410, 310]
