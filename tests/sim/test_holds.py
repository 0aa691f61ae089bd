"""Policies hold and order jobs under every scheduler. The small schedules are worked out on paper."""

import math

import numpy as np
import pytest
from replays import check_result, job, random_cluster, random_jobs, replay, starts

from batchcast.experiments import check_policy
from batchcast.experiments.checks.conformance import CheckError
from batchcast.sim import PolicyError
from batchcast.workloads.errors import InputError

ONE_NODE = {"count": 1}


class PythonEasy:
    def schedule(self, cluster):
        for each in cluster.queue:
            if not cluster.try_start(each):
                cluster.reserve(each)
                for candidate in cluster.backfill_candidates():
                    cluster.try_backfill(candidate)
                return


class PythonConservative:
    def schedule(self, cluster):
        for each in cluster.queue:
            cluster.book(each)


PROMPT_SLURM = {"policy": "slurm", "batch_sched_delay": 0, "bf_interval": 1, "bf_resolution": 1}
SCHEDULERS = {
    "fcfs": {"policy": "fcfs"},
    "easy": {"policy": "easy"},
    "easy-shortest": {"policy": "easy", "order": "shortest", "backfill": "shortest"},
    "conservative": {"policy": "conservative"},
    "slurm": PROMPT_SLURM,
    "slurm-multifactor": PROMPT_SLURM | {"order": "multifactor"},
    "python-easy": {"policy": PythonEasy},
    "python-conservative": {"policy": PythonConservative},
}
each_scheduler = pytest.mark.parametrize("scheduler", SCHEDULERS.values(), ids=SCHEDULERS)


class Until:
    def __init__(self, times):
        self.times = times

    def hold_until(self, job, cluster):
        return self.times.get(job.job_id)


class Ranks:
    def __init__(self, ranks):
        self.ranks = ranks

    def rank(self, job, cluster):
        return self.ranks.get(job.job_id, 0)


class Script:
    """Does things at given times. Each is handed the cluster, and the jobs so far by id."""

    def __init__(self, steps):
        self.steps = steps
        self.jobs = {}

    def setup(self, cluster):
        for time, step in self.steps.items():
            cluster.call_at(time, lambda cluster, step=step: step(cluster, self.jobs))

    def hold_until(self, job, cluster):
        self.jobs[job.job_id] = job


class RankingScript(Script):
    def rank(self, job, cluster):
        return 0


def under(policy, jobs, scheduler=None, nodes=ONE_NODE, **sections):
    result = replay(jobs, nodes, queue={"policy": policy}, scheduler=scheduler or {}, **sections)
    check_result(result)
    return result


def causes(result):
    return result.wait_causes.groupby("cause", observed=True)["wait_s"].sum().to_dict()


@each_scheduler
def test_a_held_job_blocks_nobody_and_comes_back_behind_those_that_wait(scheduler):
    jobs = [job(0, 100, 4), job(10, 100, 4), job(20, 100, 4)]
    result = under(Until({"1": 50}), jobs, scheduler)
    assert starts(result) == [210, 10, 110]
    assert causes(result) == {"hold": 50, "cores": 160 + 90}


@each_scheduler
def test_a_job_that_is_held_while_it_waits_loses_its_reservation(scheduler):
    # Job 2 keeps job 3 from starting, until it is held.
    jobs = [job(0, 1_000, 2), job(10, 100, 4), job(20, 2_000, 2)]
    steps = {100: lambda c, jobs: c.hold(jobs["2"]), 500: lambda c, jobs: c.release(jobs["2"])}
    result = under(Script(steps), jobs, scheduler)
    assert starts(result) == [0, 2_100, 100]
    assert causes(result) == {"hold": 400, "cores": 90 + 1_600, "priority": 80}


@each_scheduler
def test_even_a_hold_of_no_length_ends_a_booking(scheduler):
    def hold_and_release(cluster, jobs):
        cluster.hold(jobs["2"])
        cluster.release(jobs["2"])

    jobs = [job(0, 100, 4), job(10, 100, 4), job(20, 100, 4)]
    assert starts(under(Script({50: hold_and_release}), jobs, scheduler)) == [0, 200, 100]


@pytest.mark.parametrize(
    ("flags", "expected"), [([], [0, 2_100, 2_000]), (["accrue_always"], [0, 2_000, 2_100])]
)
def test_a_held_job_does_not_age(flags, expected):
    jobs = [job(0, 2_000, 4), job(10, 100, 4, user="ann"), job(900, 100, 3, user="bob")]
    weights = {"age_weight": 100_000, "size_weight": 0, "fair_share_weight": 0, "priority_flags": flags}
    assert starts(under(Until({"2": 1_500}), jobs, SCHEDULERS["slurm-multifactor"] | weights)) == expected


def test_a_later_hold_replaces_the_time_and_a_release_ends_it():
    def change(cluster, jobs):
        assert cluster.held == [jobs["1"], jobs["2"], jobs["3"]]
        assert cluster.why_waiting(jobs["1"]) == "hold"
        assert not cluster.queue
        cluster.hold(jobs["1"], 300)
        cluster.hold(jobs["2"], 60)
        cluster.release(jobs["3"])

    class Holder(Script):
        def hold_until(self, job, cluster):
            super().hold_until(job, cluster)
            return 100

    result = under(Holder({50: change}), [job(0, 500, 1)] * 3)
    assert starts(result) == [300, 60, 50]
    assert causes(result) == {"hold": 410}


@each_scheduler
def test_the_parts_of_a_heterogeneous_job_are_held_together(scheduler):
    jobs = [job(0, 100, 1, het_job="h"), job(0, 100, 2, het_job="h"), job(0, 100, 1, het_job="h")]
    assert starts(under(Until({"2": 500}), jobs, scheduler)) == [500] * 3


def test_a_successor_is_asked_about_once_its_predecessor_has_ended():
    class TenSeconds:
        def hold_until(self, job, cluster):
            return cluster.now + 10

    result = under(TenSeconds(), [job(0, 100, 1), job(0, 100, 1, depends_on="1")])
    assert starts(result) == [10, 120]
    assert causes(result) == {"hold": 20, "dependency": 110}


@each_scheduler
@pytest.mark.parametrize(
    "ranks",
    [(3, 1, 2), (-1e-300, -2e-300, -1.5e-300), (math.inf, -math.inf, 0), (1.7e9 + 2e-6, 1.7e9, 1.7e9 + 1e-6)],
)
def test_the_least_rank_goes_first(scheduler, ranks):
    jobs = [job(0, 100, 4), job(10, 100, 4), job(20, 100, 3), job(30, 100, 4)]
    result = under(Ranks(dict(zip("234", ranks, strict=True))), jobs, scheduler)
    if scheduler["policy"] is PythonConservative:  # it never cancels a booking
        assert starts(result) == [0, 100, 200, 300]
    else:
        assert starts(result) == [0, 300, 100, 200]
    is_replaced = any("queue.policy ranks" in note for note in result.summary["notes"])
    assert is_replaced == ("order" in scheduler)


@each_scheduler
def test_a_rank_can_change(scheduler):
    jobs = [job(0, 100, 4), job(10, 100, 4), job(20, 100, 4)]
    script = RankingScript({50: lambda cluster, jobs: cluster.set_rank(jobs["2"], 1)})
    assert starts(under(script, jobs, scheduler)) == [0, 200, 100]


@pytest.mark.parametrize("name", ["easy", "slurm"])
def test_a_higher_tier_goes_before_any_rank(name):
    jobs = [job(0, 100, 4), *(job(10, 100, 4, partition=each) for each in ("low", "high", "high"))]
    ranks = Ranks({"2": -1e300, "3": 2e-9, "4": 1e-9})
    result = under(ranks, jobs, SCHEDULERS[name], partitions={"high": {"tier": 2}, "low": {"tier": 1}})
    assert starts(result) == [0, 300, 200, 100]


def test_a_timer_may_ask_for_a_pass():
    class NotBefore:
        def setup(self, cluster):
            cluster.call_at(70, lambda cluster: cluster.request_pass())

        def schedule(self, cluster):
            if cluster.now >= 70:
                cluster.try_start(cluster.queue[0])

    assert starts(replay([job(0, 100, 1)], ONE_NODE, scheduler={"policy": NotBefore})) == [70]


@pytest.mark.parametrize("has_timer", [False, True])
def test_a_job_that_is_held_for_ever_is_an_error(has_timer):
    class Forgetful(Until):
        def setup(self, cluster):
            if has_timer:
                cluster.every(86_400, lambda cluster: None)

    with pytest.raises(PolicyError, match=r"policy Forgetful at .*: held job 2 and 0 more for ever"):
        under(Forgetful({"2": math.inf}), [job(0, 100, 1), job(0, 100, 1)])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda c, jobs: c.hold(jobs["1"]), "hold job 1, which has already started"),
        (lambda c, jobs: c.hold(jobs["2"], 50), "until 50 s, which is not in the future"),
        (lambda c, jobs: c.hold(jobs["2"], math.nan), "held job 2 until nan"),
        (lambda c, jobs: c.hold("2"), "in place of a job"),
        (lambda c, jobs: c.release(jobs["2"]), "release job 2, which is not on hold"),
        (lambda c, jobs: (c.hold(jobs["2"]), c.try_start(jobs["2"])), "start job 2, which is on hold"),
        (lambda c, jobs: c.set_rank(jobs["2"], 1), "needs a queue.policy with a method rank"),
        (lambda c, jobs: c.rates("co2"), "the scenario has no energy.co2_kg_per_kwh"),
        (lambda c, jobs: c.rates("prices"), "did you mean 'price'"),
        (lambda c, jobs: c.submit(cores=1, runtime=1, columns={"wait": 1}), "'wait' among its own columns"),
        (
            lambda c, jobs: c.submit(cores=1, runtime=1, columns={"tags": []}),
            "the column holds text, numbers",
        ),
    ],
)
def test_mistakes_are_named(step, message):
    with pytest.raises(PolicyError, match=f"policy Script at 50 s: .*{message}"):
        under(Script({50: step}), [job(0, 100, 4), job(0, 100, 4)])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Until({"1": True}), "held job 1 until True"),
        (Until({"1": "1h"}), "held job 1 until '1h'"),
        (Ranks({"1": None}), "gave job 1 the rank None"),
        (Ranks({"1": math.nan}), "gave job 1 the rank nan"),
    ],
)
def test_answers_are_checked(policy, message):
    with pytest.raises(PolicyError, match=f"policy {type(policy).__name__} at 0 s: {message}"):
        under(policy, [job(0, 100, 1)])


def test_a_class_without_either_method_is_refused():
    with pytest.raises(InputError, match=r"queue\.policy: PythonEasy is no queue policy"):
        under(PythonEasy, [job(0, 100, 1)])


def test_policies_see_own_columns_but_none_that_tell_the_future():
    seen = {}

    class Reader:
        def setup(self, cluster):
            more = {"deadline": 70, "power_w": 150, "columns": {"team": "red", "exit_code": 1}}
            cluster.call_at(5, lambda cluster: cluster.submit(cores=4, runtime=10, job_id="new", **more))

        def rank(self, job, cluster):
            seen[job.job_id] = dict(job.columns)
            assert not hasattr(job, "power_w")
            return job.columns["deadline"] or 0

    hindsight = {"power_w": 200, "hosts": "n1", "exit_code": 0, "recorded_speed": 2}
    jobs = [job(0, 100, 4, **hindsight), job(1, 10, 4, deadline=900.0), job(2, 10, 4, deadline=500.0)]
    result = replay(jobs, ONE_NODE, queue={"policy": Reader})
    logged = {"1": {"deadline": None}, "2": {"deadline": 900}, "3": {"deadline": 500}}
    assert seen == logged | {"new": {"deadline": 70, "team": "red"}}
    assert starts(result) == [0, 120, 110, 100]
    assert result.jobs.iloc[3][["deadline", "team", "power_w"]].tolist() == [70, "red", 150]
    assert result.jobs["energy_kwh"][3] == pytest.approx(150 * 10 / 3.6e6)


class Meddler:
    """Holds, releases and ranks at random, and checks that no job runs while it is on hold."""

    def __init__(self, seed, ranks):
        self.rng = np.random.default_rng(seed)
        self.ranks = {}
        self.until = {}
        self.held_s = {}
        if ranks:
            self.rank = self._draw_rank

    def setup(self, cluster):
        cluster.every(310, self._meddle)

    def hold_until(self, job, cluster):
        if self.rng.random() < 0.3:
            return self._note_hold(job, cluster)
        return None

    def _draw_rank(self, job, cluster):
        self.ranks[job] = float(self.rng.choice([-1, 0, 1, self.rng.normal()]))
        return self.ranks[job]

    def _note_hold(self, job, cluster):
        seconds = float(self.rng.integers(1, 2_000))
        self.until[job] = cluster.now + seconds
        self.held_s[job.job_id] = self.held_s.get(job.job_id, 0) + seconds
        return self.until[job]

    def _meddle(self, cluster):
        held = cluster.held
        assert set(held) == {job for job, time in self.until.items() if time > cluster.now}
        assert not set(held) & {*cluster.queue, *(attempt.job for attempt in cluster.running)}
        order = [self.ranks.get(job, 0) for job in cluster.queue]
        assert order == sorted(order)
        assert cluster.waiting_jobs()["index"].tolist() == [job.index for job in cluster.queue]
        for each in list(cluster.queue):
            if self.rng.random() < 0.05:
                cluster.hold(each, self._note_hold(each, cluster))
            elif self.ranks and self.rng.random() < 0.2:
                cluster.set_rank(each, self._draw_rank(each, cluster))
        for each in held:
            if self.rng.random() < 0.2:
                self.held_s[each.job_id] -= self.until.pop(each) - cluster.now
                cluster.release(each)


@each_scheduler
@pytest.mark.parametrize("seed", range(4))
def test_random_holds_and_ranks_keep_the_model(scheduler, seed):
    rng = np.random.default_rng(seed)
    meddler = Meddler(seed, ranks=seed % 2)
    scheduler = scheduler | ({"bf_interval": 30, "bf_resolution": 60} if "bf_interval" in scheduler else {})
    scheduler |= {"max_jobs_per_user": 2} if seed > 1 else {}
    result = under(meddler, random_jobs(rng, 100, gap=150), scheduler, random_cluster(rng))
    measured = result.jobs["job_id"][result.jobs["submit"].between(*result.summary["window"])]
    assert causes(result)["hold"] == pytest.approx(measured.map(meddler.held_s).sum())


@pytest.mark.parametrize("seed", range(3))
def test_ranks_give_the_schedule_of_a_scheduler_that_sorts(seed):
    def area(job):
        return job.cores * job.estimate / 7

    class ByArea:
        def rank(self, job, cluster):
            return area(job)

    class Sorting:
        def schedule(self, cluster):
            queue = sorted(cluster.queue, key=area)
            while queue and cluster.try_start(queue[0]):
                queue.pop(0)
            if queue:
                cluster.reserve(queue[0])
            for each in queue[1:]:
                cluster.try_backfill(each)

    rng = np.random.default_rng(seed)
    jobs = [job(10 * n, int(rng.integers(1, 300)), int(rng.integers(1, 17)), 300 + n % 7) for n in range(150)]
    expected = starts(replay(jobs, {"count": 4}, scheduler={"policy": Sorting}))
    for policy in ("easy", PythonEasy):
        assert starts(under(ByArea, jobs, {"policy": policy}, {"count": 4})) == expected


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
def test_a_rank_of_cores_is_the_order_smallest(policy):
    class Smallest:
        def rank(self, job, cluster):
            return job.cores

    rng = np.random.default_rng(5)
    jobs, nodes = random_jobs(rng, 100, gap=100), random_cluster(rng)
    built_in = replay(jobs, nodes, scheduler={"policy": policy, "order": "smallest"})
    assert under(Smallest, jobs, {"policy": policy}, nodes).attempts.equals(built_in.attempts)


def test_a_queue_policy_can_be_checked():
    class Cheapest:
        def hold_until(self, job, cluster):
            rates = cluster.rates("price")
            return rates.times[rates.values.argmin()] if job.cores == 1 else None

    class Forgetful:
        def hold_until(self, job, cluster):
            return math.inf if job.index == 7 else None

    checks = check_policy(Cheapest)
    assert checks[["kind", "verdict"]].to_numpy().tolist() == [["queue_policy", "passed"]] * 4
    with pytest.raises(CheckError, match=r"Forgetful as a queue policy.*for ever"):
        check_policy(Forgetful)


@pytest.mark.parametrize("name", ["easy", "conservative", "slurm-multifactor", "python-easy"])
@pytest.mark.parametrize("seed", range(3))
def test_holds_and_ranks_beside_preemption_failures_and_dependencies(name, seed):
    rng = np.random.default_rng(seed)
    jobs = random_jobs(rng, 100, gap=150)
    for number, each in enumerate(jobs):
        each["qos"] = str(rng.choice(["urgent", "spare"]))
        if number and rng.random() < 0.2:
            each["depends_on"] = str(rng.integers(number) + 1)
    sections = {
        "qos": {"urgent": {"preempt": ["spare"]}, "spare": {"grace_time": 60 * (seed % 2)}},
        "power": {"policy": "timeout", "idle_time": 100},
        "events": {"failures": {"mtbf": "10h"}, "maintenance": [{"from": "1h", "to": "80min"}]},
    }
    scheduler = SCHEDULERS[name] | {"requeue_delay": 30}
    result = under(Meddler(seed, ranks=seed > 0), jobs, scheduler, random_cluster(rng), **sections)
    assert causes(result)["hold"] > 0
    assert result.metrics["requeues"] > 0


def test_a_job_stays_the_same_object_while_thousands_come_and_go():
    class HoldFirst:
        def hold_until(self, job, cluster):
            if job.index == 0:
                self.first = job
                return 30_000
            assert cluster.held == [self.first]
            kept.append(len(cluster._session.jobs))
            return None

    kept = []
    replay([job(10 * number, 5, 1) for number in range(2_000)], {}, queue={"policy": HoldFirst})
    assert len(kept) == 1_999
    assert max(kept) < 500
