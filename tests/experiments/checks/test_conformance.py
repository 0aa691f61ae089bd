"""The built-in plug-ins pass the checks, and faulty ones are caught."""

import math
import random
from dataclasses import dataclass

import pytest

from batchcast.experiments.checks.conformance import CheckError, check_policy, check_predictor
from batchcast.policies import plugins
from batchcast.workloads.errors import InputError


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in plugins.KINDS for name in plugins.built_in(kind)]
)
def test_every_built_in_passes(kind, name):
    check = check_predictor if kind.endswith("predictor") else check_policy
    verdicts = check(name, kind=kind)["verdict"].tolist()
    assert verdicts.pop(2).startswith("skipped" if name in ("oracle", "think-time") else "passed")
    assert verdicts == ["passed"] * 3


@dataclass
class Sorted:
    """First fit, in the order of a key."""

    key: object

    def schedule(self, cluster):
        for job in sorted(cluster.queue, key=lambda job: self.key(job, cluster)):
            cluster.try_start(job)


@dataclass
class Lottery:
    seed: int = 0

    def __post_init__(self):
        self.random = random.Random(self.seed)

    def schedule(self, cluster):
        for job in self.random.sample(list(cluster.queue), len(cluster.queue)):
            cluster.try_start(job)


def truth(job, cluster, name):
    return getattr(cluster._state.future, name)[job.index]


class Unplugger:
    def manage(self, cluster):
        cluster.switch_off(cluster.nodes[0])


class Foreteller:
    """Keeps a spare node when the next job is near."""

    def manage(self, cluster):
        arrivals = cluster._state.future.arrivals
        cluster.save_power(0, spare_nodes=(arrivals > cluster.now).sum() % 5)


class Peeker:
    def reserve(self, job, cluster):
        return peak if (peak := truth(job, cluster, "peaks_mib")) > 0 else None


class FirstNode:
    def place(self, job, cluster):
        return [0]


class Forgetful:
    def hold(self, workload):
        return workload.jobs["job_id"][-3:]

    def job_done(self, job, cluster): ...


class Bookkeeper(Lottery):
    """Counts on knowing every way in which an attempt can end."""

    def attempt_ended(self, attempt, cluster):
        ["finished", "out_of_memory", "timed_out", "node_failed"].index(attempt.outcome)


@pytest.mark.parametrize("policy", [Lottery, Lottery(3), Sorted(lambda job, cluster: job.estimate)])
def test_a_sound_policy_passes_as_a_class_or_an_object(policy):
    assert check_policy(policy)["verdict"].tolist() == ["passed"] * 4


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Sorted(lambda job, cluster: job.time_limit), "awkward jobs.*TypeError.*NoneType"),
        (Sorted(lambda job, cluster: random.random()), "two runs differ in attempts, from job"),
        (Sorted(lambda job, cluster: truth(job, cluster, "runtimes")), "changed earlier decisions"),
        (Unplugger, "Unplugger as a power policy, on ordinary jobs.*switched off node 0"),
        (FirstNode, "FirstNode as a placement, on ordinary jobs: policy FirstNode.*never started job"),
        (Forgetful, "Forgetful as a user model.*held back job .* and 2 more for ever"),
        (Bookkeeper, "on stops, failures and new jobs.*'preempted' is not in list"),
        (Foreteller, "changed earlier decisions"),
        (Peeker, "changed earlier decisions, in queue"),
    ],
)
def test_a_faulty_policy_is_caught(policy, message):
    with pytest.raises(CheckError, match=message):
        check_policy(policy)


@dataclass
class Guess:
    """A predictor of any kind."""

    answer: object

    def fit(self, history): ...
    def observe(self, ended): ...

    def predict(self, history_or_job, requested=1.0):
        return self.answer(requested)


@pytest.mark.parametrize("kind", ["load_predictor", "memory_predictor", "runtime_predictor"])
@pytest.mark.parametrize(
    ("answer", "message"),
    [(lambda _: math.nan, "nan"), (lambda asked: (asked or 1) * random.random(), "two runs differ")],
)
def test_a_faulty_predictor_is_caught(kind, answer, message):
    with pytest.raises(CheckError, match=message):
        check_predictor(Guess(answer), kind=kind)


def test_a_predictor_is_checked_as_each_kind_that_it_can_be():
    assert check_predictor(Guess(lambda asked: asked))["kind"].nunique() == 4


def test_settings_and_kinds_are_checked():
    with pytest.raises(InputError, match="idle_time"):
        check_policy("timeout", {"idle_time": "soon"})
    with pytest.raises(InputError, match="Lottery is none of load_predictor"):
        check_predictor(Lottery)
    with pytest.raises(InputError, match="object is no plug-in"):
        check_policy(object())
