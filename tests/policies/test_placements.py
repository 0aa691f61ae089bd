"""The built-in placements, and a user's own."""

from dataclasses import dataclass

import numpy as np
import pytest
from replays import check_result, job, nodes_of, random_cluster, random_jobs, replay, starts

from batchcast.policies.placement.contiguous import Contiguous
from batchcast.policies.placement.spread import Spread
from batchcast.sim import PolicyError

SCHEDULERS = ["fcfs", "easy", "conservative", "slurm"]


@dataclass
class Own:
    choose: object

    def place(self, job, cluster):
        return self.choose(job, cluster)


@pytest.mark.parametrize(
    ("placement", "nodes"),
    [("pack", [0, 0, 0]), ("spread", [0, 1, 2]), (Own(lambda job, cluster: cluster.nodes[::-1]), [2, 2, 2])],
)
def test_where_small_jobs_go(placement, nodes):
    result = replay([job(0, 10, 1)] * 3, {"count": 3}, scheduler={"placement": placement})
    assert result.placements["node"].tolist() == nodes


def test_spread_boots_no_node_while_one_that_is_on_has_room():
    jobs = [job(0, 5_000, 1), job(2_000, 10, 1)]
    power = {"policy": "timeout", "idle_time": 60}
    assert nodes_of(replay(jobs, {"count": 3}, scheduler={"placement": "spread"}, power=power), 2) == {0: 1}


def test_contiguous_waits_for_neighbours():
    jobs = [job(0, 10, 4), job(0, 100, 4), job(0, 10, 4), job(20, 10, 8)]
    result = replay(jobs, {"count": 3}, scheduler={"placement": "contiguous"})
    assert (starts(result)[3], nodes_of(result, 4)) == (100, {0: 4, 1: 4})
    assert result.wait_causes[["cause", "wait_s"]].to_numpy().tolist() == [["fragmentation", 80]]


def test_a_job_that_can_never_be_contiguous_takes_any_nodes():
    groups = [{"name": name, "partitions": [name[0]]} for name in ("a1", "b", "a2")]
    result = replay([job(0, 10, 8, partition="a")], groups, scheduler={"placement": "contiguous"})
    assert nodes_of(result, 1) == {0: 4, 2: 4}


@pytest.mark.parametrize("policy", SCHEDULERS)
@pytest.mark.parametrize("placement", ["spread", "contiguous"])
@pytest.mark.parametrize("nodes", [None, 4])
def test_a_wide_job_does_not_starve(policy, placement, nodes):
    rng = np.random.default_rng(0)
    stream = [job(25 * number, int(rng.integers(300, 600)), 1, limit=600) for number in range(2_000)]
    jobs = [*stream[:40], job(1_000, 100, 16, nodes=nodes), *stream[40:]]
    result = replay(jobs, {"count": 8}, scheduler={"policy": policy, "placement": placement})
    assert result.jobs["wait"][40] <= 1_800


@pytest.mark.parametrize("seed", range(8))
def test_contiguous_leaves_no_gap(seed):
    rng = np.random.default_rng(seed)
    nodes = {"count": 12, "memory": 8_000, "gpus": 2, "exclusive": False, "partitions": []}
    scheduler = {"policy": SCHEDULERS[seed % 4], "placement": "contiguous"}
    result = replay(random_jobs(rng, gap=60), nodes, scheduler=scheduler)
    check_result(result)
    used = result.placements.groupby(["job_id", "attempt"])["node"]
    assert (used.max() - used.min() + 1 == used.size()).all()


def wide_jobs(rng, count):
    """For about 150 nodes, which span several words of a set of nodes."""
    jobs = []
    for number in range(count):
        nodes = int(rng.choice([1, 1, 2, 3, 9, 30, 70]))
        runtime = int(rng.integers(10, 900))
        if rng.random() < 0.5:
            jobs.append(job(20 * number, runtime, int(rng.integers(nodes, 3 * nodes + 1))))
        else:
            jobs.append(job(20 * number, runtime, int(rng.integers(nodes, 2 * nodes + 1)), nodes=nodes))
    return jobs


def unlike_groups(rng, **keys):
    cores = rng.permutation([2, 4, 8]).tolist()
    return [
        {"name": f"of{each}", "count": int(rng.integers(40, 70)), "cores": each, **keys} for each in cores
    ]


def first_stretch(free_cores, wanted):
    """Node by node: the shortest stretch, among those that end first."""
    for end in range(1, len(free_cores) + 1):
        for first in range(end - 1, -1, -1):
            free = free_cores[first:end]
            if not free[0]:
                break
            if wanted.nodes is None:
                holds = sum(free) >= wanted.cores
            else:
                least, extra = divmod(wanted.cores, wanted.nodes)
                holds = len(free) == wanted.nodes and min(free) >= least
                holds = holds and sum(cores > least for cores in free) >= extra
            if holds:
                return list(range(first, end))
    return None


@pytest.mark.parametrize("seed", range(4))
def test_contiguous_takes_the_first_stretch(seed):
    answers = []

    class Checked(Contiguous):
        def place(self, job, cluster):
            nodes = super().place(job, cluster)
            answers.append(None if nodes is None else nodes.tolist())
            assert answers[-1] == first_stretch(cluster.node_table()["free_cores"].tolist(), job)
            return nodes

    rng = np.random.default_rng(seed)
    replay(wide_jobs(rng, 150), unlike_groups(rng), scheduler={"policy": "fcfs", "placement": Checked})
    assert None in answers


@pytest.mark.parametrize("seed", range(4))
def test_contiguous_knows_when_a_stretch_will_be_free(seed):
    promised = {}

    class InOrder:
        def schedule(self, cluster):
            for waiting in cluster.queue:
                if not cluster.try_start(waiting):
                    if cluster.why_waiting(waiting) == "fragmentation" and waiting.nodes is None:
                        promised.setdefault(waiting.index, cluster.reserve(waiting))
                    return

    rng = np.random.default_rng(seed)
    scheduler = {"policy": InOrder, "placement": "contiguous"}
    started = starts(replay(wide_jobs(rng, 300), unlike_groups(rng, exclusive=True), scheduler=scheduler))
    assert len(promised) > 5
    assert promised == {index: started[index] for index in promised}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("built_in", [Spread, Contiguous])
def test_a_subclass_can_call_the_built_in_placement(built_in, seed):
    class Wrapped(built_in):
        def place(self, job, cluster):
            return super().place(job, cluster)

    rng = np.random.default_rng(seed)
    jobs, nodes = random_jobs(rng), random_cluster(rng)
    plain, wrapped = (replay(jobs, nodes, scheduler={"placement": each}) for each in (built_in, Wrapped))
    assert plain.placements.equals(wrapped.placements)


def test_a_refusal_is_the_cause_even_if_the_job_would_take_the_reservations_memory():
    jobs = [job(0, 100, 4, request=4), job(1, 10, 4, request=8_000), job(2, 1_000, 1, request=2_000)]
    late = Own(lambda job, cluster: None if job.job_id == "3" and cluster.now < 100 else cluster.nodes)
    result = replay(jobs, {"count": 2, "memory": 4_000}, scheduler={"placement": late})
    assert result.wait_causes.set_index("cause")["wait_s"]["fragmentation"] == 100 - 2


MISTAKES = {
    "ZeroDivisionError": lambda job, cluster: 1 / 0,
    "doesn't exist": lambda job, cluster: [7],
    "in place of a list of nodes": lambda job, cluster: 0,
    "never started job 1": lambda job, cluster: None,
    "acted on the cluster": lambda job, cluster: cluster.try_start(job),
    "inside place()": lambda job, cluster: cluster.submit(cores=1, runtime=1),
    "and choose nodes": lambda job, cluster: cluster.release(job),
    "may only look": lambda job, cluster: cluster.env.timeout(1),
}


class FirstFit:
    def schedule(self, cluster):
        for waiting in cluster.queue:
            cluster.try_start(waiting)


@pytest.mark.parametrize("policy", ["easy", FirstFit])
@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_the_placement(policy, message):
    with pytest.raises(PolicyError, match=r"^policy Own ") as raised:
        replay([job(0, 10, 1)], {}, scheduler={"policy": policy, "placement": Own(MISTAKES[message])})
    assert message in str(raised.value)
