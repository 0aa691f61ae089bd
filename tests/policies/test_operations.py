"""Processes, and the operations that change the jobs and the nodes."""

import math
import random
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest
import simpy
from replays import check_result, job, nodes_of, random_cluster, random_jobs, replay, starts

from batchcast.sim import PolicyError

SCHEDULERS = ["easy", "conservative", "slurm"]


@dataclass
class Script:
    """Runs one process."""

    steps: object

    def setup(me, cluster):
        cluster.process(me.steps(cluster))


def at(time, action):
    def steps(cluster):
        yield cluster.env.timeout(time)
        action(cluster)

    return Script(steps)


def scripted(script, jobs=None, nodes=None, **sections):
    return replay(jobs or [job(0, 1_000, 4)], nodes or {"count": 2}, power={"policy": script}, **sections)


def test_a_process_keeps_the_clusters_time_and_ends_with_the_run():
    seen = []

    def watch(cluster):
        while True:
            yield cluster.env.timeout(300)
            seen.append((cluster.env.now, cluster.now, cluster.free_cores))

    result = scripted(Script(watch), [job(0, 1_000, 4), job(600, 100, 1)])
    assert seen == [(300, 300, 4), (600, 600, 3), (900, 900, 4)]
    assert "A process was still waiting" in result.summary["notes"][-1]


@pytest.mark.parametrize("policy", ["easy", "fcfs", "conservative"])
def test_each_change_gets_a_pass_at_the_same_time(policy):
    jobs = [job(0, 1_000, 8), job(1, 100, 4)]
    scheduler = {"policy": policy}
    stopped = scripted(at(50, lambda c: c.stop(c.running[0], requeue=False)), jobs, scheduler=scheduler)
    assert starts(stopped) == [0, 50]
    assert stopped.jobs["outcome"].tolist() == ["preempted", "finished"]

    requeued = scripted(at(50, lambda c: c.stop(c.running[0])), jobs, scheduler=scheduler)
    # Under conservative backfilling the second job has a booking, which the first may not delay.
    assert starts(requeued) == ([150, 50] if policy == "conservative" else [50, 1_050])
    assert requeued.metrics["preemptions"] == 1

    failed = scripted(at(50, lambda c: c.fail(c.nodes[0], 500)), jobs, scheduler=scheduler)
    assert starts(failed) == [550, 50 if policy == "conservative" else 1_550]
    assert failed.attempts["outcome"][0] == "node_failed"

    submitted = scripted(at(50, lambda c: c.submit(cores=4, runtime=10)), scheduler=scheduler)
    assert starts(submitted) == [0, 50]


def test_processes_can_wait_for_and_interrupt_each_other():
    seen = []

    def sleep(env):
        try:
            yield env.timeout(500)
        except simpy.Interrupt as interrupt:
            yield env.timeout(1)
            return interrupt.cause

    def wake(cluster):
        sleeper = cluster.process(sleep(cluster.env))
        yield cluster.env.timeout(10)
        sleeper.interrupt("up")
        seen.append(((yield sleeper), cluster.now))

    assert not scripted(Script(wake)).summary["notes"]
    assert seen == [("up", 11)]


def test_a_submitted_job_is_in_every_table():
    script = at(50, lambda c: c.submit(cores=8, runtime=10, user="new", memory_requested_mib=100))
    result = scripted(script, measure={"to": "1h"})
    added = result.jobs.iloc[1]
    assert added[["job_id", "user", "submit", "start", "wait"]].tolist() == [
        "submitted-1",
        "new",
        50,
        1_000,
        950,
    ]
    assert nodes_of(result, "submitted-1") == {0: 4, 1: 4}
    assert result.wait_causes[["cause", "user", "wait_s"]].to_numpy().tolist() == [["cores", "new", 950]]
    assert (result.metrics["jobs"], result.metrics["wait_mean_s"]) == (2, 475)
    check_result(result)


def test_a_submitted_job_meets_the_sites_rules():
    def submit(cluster):
        cluster.submit(cores=1, runtime=10, partition="p")
        cluster.submit(cores=9, runtime=10)

    rules = {"scheduler": {"delay": 30}, "partitions": {"p": {"default_time": 600}}, "measure": {"to": "1h"}}
    result = scripted(at(50, submit), **rules)
    assert result.jobs.iloc[1][["start", "time_limit"]].tolist() == [80, 600]
    assert result.jobs["outcome"][2] == "rejected"
    assert result.wait_causes["wait_s"].sum() == 60


def test_a_job_can_be_submitted_when_the_last_one_ends():
    class Chain:
        def setup(self, cluster): ...

        def attempt_ended(self, attempt, cluster):
            if attempt.job.index < 300:
                cluster.submit(cores=1 + attempt.job.index % 8, runtime=10)

    assert starts(scripted(Chain())) == [0, *range(1_000, 4_000, 10)]


def test_try_start_takes_only_the_nodes_that_it_is_given():
    answers = []

    class Backwards:
        def schedule(self, cluster):
            for waiting in cluster.queue:
                answers.append(cluster.try_start(waiting, nodes=[0]))
                answers.append(cluster.try_start(waiting, nodes=[cluster.nodes[2], 0, 1]))

    result = replay([job(0, 10, 6)], {"count": 3}, scheduler={"policy": Backwards()})
    assert (answers, nodes_of(result, 1)) == ([False, True], {2: 4, 0: 2})


def test_why_waiting_resize_and_the_node_table():
    seen = []

    def look(cluster):
        seen.extend(cluster.why_waiting(waiting) for waiting in cluster.queue)
        seen.append(cluster.node_table()[["free_cores", "free_memory_mib", "power"]].tolist())
        cluster.resize(cluster.queue[0], 100)

    jobs = [job(0, 100, 1, request=900), job(0, 100, 1, request=500), job(0, 100, 4)]
    result = scripted(at(10, look), jobs, {"memory": 1_000})
    assert seen == ["memory", "cores", [(3, 100, "on")]]
    assert starts(result) == [0, 10, 110]


def stop_twice(cluster):
    attempt = cluster.running[0]
    cluster.stop(attempt)
    cluster.try_start(attempt.job)
    cluster.stop(attempt)


def stop_and_start(cluster):
    while True:
        cluster.stop(cluster.running[0])
        cluster.try_start(cluster.queue[0])


def submit_for_ever(cluster):
    while True:
        cluster.submit(cores=1, runtime=1e6)
        yield cluster.env.timeout(1e5)


def spin(cluster):
    while True:
        yield cluster.env.timeout(0)


def yield_a_number(cluster):
    yield 5


def waiting(cluster):
    return cluster.submit(cores=8, runtime=1)


MISTAKES = {
    "attempt 1 of job 1, which has ended": stop_twice,
    "keeps stopping jobs in a loop": stop_and_start,
    "in place of an attempt": lambda c: c.stop(c.running[0].job),
    "numbered 0 to 1": lambda c: c.fail(2, 10),
    "doesn't exist": lambda c: c.fail(-1, 10),
    "in place of a node or its number": lambda c: c.fail("n1", 10),
    "for nan s": lambda c: c.fail(0, math.nan),
    "for '1h' s": lambda c: c.fail(0, "1h"),
    "without runtime": lambda c: c.submit(cores=1),
    "cores = 0": lambda c: c.submit(cores=0, runtime=1),
    "cores = 1.5": lambda c: c.submit(cores=1.5, runtime=1),
    "cores = 1000000": lambda c: c.submit(cores=10**400, runtime=1),
    "runtime = inf": lambda c: c.submit(cores=1, runtime=math.inf),
    "'core', which it can't set": lambda c: c.submit(core=1, runtime=1),
    "'submit', which it can't set": lambda c: c.submit(cores=1, runtime=1, submit=0),
    "job_id is taken": lambda c: c.submit(cores=1, runtime=1, job_id=1),
    "named node 0 twice": lambda c: c.try_start(waiting(c), nodes=[0, 0]),
    "named a node that doesn't": lambda c: c.try_start(waiting(c), nodes=count()),
    "they are numbered": lambda c: c.try_start(waiting(c), nodes=np.array([2**63], np.uint64)),
    "passed 0 in place of a list of nodes": lambda c: c.try_start(waiting(c), nodes=0),
    "tried to resize job 1, which has already started": lambda c: c.resize(c.running[0].job, 5),
    "gave job submitted-1 -5 MiB": lambda c: c.resize(waiting(c), -5),
    "tried to book job 1": lambda c: c.book(c.running[0].job),
    "explain the wait of job 1": lambda c: c.why_waiting(c.running[0].job),
    "backfill_candidates before reserve": lambda c: list(c.backfill_candidates()),
    "in place of a generator": lambda c: c.process(spin),
    "time hardly passes": lambda c: c.process(spin(c)),
    "the run would never end": lambda c: c.process(submit_for_ever(c)),
    "yielded 5 in place of an event": lambda c: c.process(yield_a_number(c)),
    "called env.run()": lambda c: c.env.run(500),
    "a timeout of nan s": lambda c: c.env.timeout(math.nan),
    "ZeroDivisionError": lambda c: 1 / 0,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_process_names_its_policy(message):
    with pytest.raises(PolicyError, match=r"^policy Script at") as raised:
        scripted(at(50, MISTAKES[message]))
    assert message in str(raised.value)


def test_a_scheduler_that_undoes_each_pass_is_stopped():
    class Fickle:
        def schedule(this, cluster):
            cluster.try_start(cluster.queue[0])
            cluster.stop(cluster.running[0])

    with pytest.raises(PolicyError, match="Fickle at 0 s: keeps stopping jobs"):
        replay([job(0, 10, 1)], {}, scheduler={"policy": Fickle()})


@pytest.mark.parametrize("seed", range(9))
def test_no_order_of_changes_corrupts_a_result(seed):
    pick = random.Random(seed).choice

    def meddle(cluster):
        cluster.save_power(100)
        for _ in range(300):
            yield cluster.env.timeout(pick([0, 20, 200]))
            shape = {"cores": pick([1, 2, 5, 99]), "nodes": pick([None, 1]), "gpus": pick([0, 0, 1])}
            names = {"user": pick([None, "u1", "new"]), "partition": pick([None, "a", "b"])}
            cluster.submit(runtime=pick([20, 300]), memory_peak_mib=pick([None, 3_000]), **shape, **names)
            if cluster.running and pick([0, 1]):
                cluster.stop(pick(cluster.running), requeue=pick([True, True, False]))
            if pick([0, 0, 0, 1]):
                cluster.fail(pick(cluster.nodes), pick([20, 500]))
            if cluster.queue:
                cluster.resize(pick(cluster.queue), pick([None, 500]))
                cluster.book(pick(cluster.queue))
            if cluster.queue:
                cluster.try_start(pick(cluster.queue), nodes=cluster.nodes[:: pick([1, -1, 2])])

    rng = np.random.default_rng(seed)
    scheduler = {"policy": SCHEDULERS[seed % 3], "placement": ["pack", "spread", "contiguous"][seed // 3]}
    result = scripted(Script(meddle), random_jobs(rng), random_cluster(rng), scheduler=scheduler)
    check_result(result)
    jobs = result.jobs[result.jobs["submit"].between(*result.summary["window"])]
    assert result.wait_causes["wait_s"].sum() == pytest.approx(jobs["wait"].sum())


def test_parts_start_together_on_named_nodes_though_the_first_would_take_the_others():
    class Named:
        def schedule(self, cluster):
            cluster.try_start(cluster.queue[0], nodes=cluster.nodes)

    parts = [job(0, 100, 4, het_job="h"), job(0, 100, 4, het_job="h", gpus=1)]
    result = replay(parts, [{"name": "gpu", "gpus": 1}, {"name": "plain"}], scheduler={"policy": Named})
    assert starts(result) == [0, 0]
