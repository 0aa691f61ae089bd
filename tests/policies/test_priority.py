"""Multifactor priority and fair share, against figures worked out on paper and those in Slurm's manual."""

import numpy as np
import pytest
from replays import job, replay

from batchcast.policies.scheduling.priority._usage import add_up, charge_end, charge_start
from batchcast.policies.scheduling.priority.fair_share import ALGORITHMS, renew_factors
from batchcast.policies.scheduling.priority.tree import Associations
from batchcast.sim.site import Account, Site

NO_WEIGHTS = {"order": "multifactor", "age_weight": 0, "size_weight": 0, "fair_share_weight": 0}


def factors(accounts, algorithm):
    site = Site(accounts={name: Account(**account) for name, account in accounts.items()})
    associations = Associations(site, half_life=0, period=300)
    renew_factors(associations.tree, ALGORITHMS.index(algorithm), 1.0, 0.0)
    keys = [(name, user) for name, account in site.accounts.items() for user in account.users]
    found = associations.tree.associations["factor"][associations.indices(keys)]
    return {user: factor for (_, user), factor in zip(keys, found, strict=True)}


def test_classic_factors_are_those_of_the_example_in_slurms_manual():
    accounts = {
        "root": {"usage": 1},
        "a": {"shares": 40},
        "b": {"parent": "a", "shares": 30, "users": {"1": {"usage": 0.2}}},
        "c": {"parent": "a", "shares": 10, "users": {"2": {"usage": 0.25}, "3": {}}},
        "d": {"shares": 60},
        "e": {"parent": "d", "shares": 25, "users": {"4": {"usage": 0.25}}},
        "f": {"parent": "d", "shares": 35, "users": {"5": {}}},
    }
    expected = {"1": 0.408479, "2": 0.022097, "3": 0.125, "4": 0.5, "5": 0.749154}
    assert factors(accounts, "classic") == pytest.approx(expected, abs=1e-6)


def test_fair_tree_puts_all_users_of_a_less_served_account_first():
    accounts = {
        "light": {"users": {"ada": {"usage": 90}, "ben": {"usage": 1}}},
        "heavy": {"users": {"cai": {"usage": 200}, "dev": {}, "eva": {}}},
    }
    assert factors(accounts, "tree") == pytest.approx(
        {"ben": 1, "ada": 0.8, "dev": 0.6, "eva": 0.6, "cai": 0.2}
    )


def test_the_users_of_an_account_without_shares_of_its_own_compete_in_its_parent():
    accounts = {
        "lab": {"shares": "parent", "users": {"ada": {"usage": 30}, "ben": {"usage": 10}}},
        "other": {"users": {"cai": {"usage": 20}}},
    }
    assert factors(accounts, "tree") == pytest.approx({"ben": 1, "cai": 2 / 3, "ada": 1 / 3})


def test_depth_oblivious_factors_weigh_a_user_against_siblings_with_shares_of_their_own():
    accounts = {
        "arts": {"users": {"ada": {"shares": "parent", "usage": 50}, "ben": {"usage": 25}}},
        "science": {"users": {"cai": {"usage": 25}}},
    }
    expected = {"ada": 2**-1.5, "ben": 2**-1.5, "cai": 2**-0.5}
    assert factors(accounts, "depth-oblivious") == pytest.approx(expected)


@pytest.mark.parametrize("half_life", [0, 900])
def test_usage_is_what_adding_it_up_at_every_tick_gives(half_life):
    rng = np.random.default_rng(0)
    spans = np.sort(rng.uniform(0, 9_000, (8, 2)))
    associations = Associations(Site(), half_life, period=300)
    (index,) = associations.indices([("root", "ada")])
    tree = associations.tree
    for time, start in sorted((time, span[0]) for span in spans for time in span):
        if time == start:
            charge_start(tree, tree.associations[index], 2.0, time)
        else:
            charge_end(tree, tree.associations[index], 2.0, start, time)
    add_up(tree, 9_000.0)

    kept = tree.kept_each_second
    expected = 0
    for tick in range(0, 9_000, 300):
        seconds = np.diff(spans.clip(tick, tick + 300))[:, 0]
        used = 2 * seconds * kept**seconds
        has_ended = spans[:, 1] < tick + 300
        expected = (expected + used[has_ended].sum()) * kept**300 + used[~has_ended].sum()
    assert tree.associations["usage"][index] == pytest.approx(expected)


def overtakes(first, second, keys, policy, **sections):
    """Whether the later of two jobs, which can't run together, starts first."""
    jobs = [job(0, 1_000, 16, user="other"), job(10, 100, 12) | first, job(20, 100, 12) | second]
    scheduler = NO_WEIGHTS | {"policy": policy} | keys
    result = replay(jobs, {"count": 4, "memory": 4_000, "gpus": 1}, scheduler=scheduler, **sections)
    starts = result.jobs.set_index("job_id")["start"]
    return starts["3"] < starts["2"]


PARTITIONS = {"partitions": {"a": {"priority": 1}, "b": {"priority": 20}}}
CASES = {
    "size counts nodes": ({"cores": 12, "nodes": 3}, {"cores": 10, "nodes": 4}, {"size_weight": 1_000}, {}),
    "small": ({"cores": 16}, {}, {"size_weight": 1_000, "favor_small": True}, {}),
    "size over time": (
        {"cores": 16, "time_limit": 600},
        {},
        {"size_weight": 1_000, "priority_flags": ["small_relative_to_time"]},
        {},
    ),
    "short limit": ({"time_limit": 6_000}, {}, {"time_limit_weight": -1_000}, {}),
    "partition": ({"partition": "a"}, {"partition": "b"}, {"partition_weight": 100}, PARTITIONS),
    "not normalised": (
        {"partition": "a"},
        {"partition": "b", "nice": 1_000},
        {"partition_weight": 100, "priority_flags": ["no_normal_part"]},
        PARTITIONS,
    ),
    "QOS": ({}, {"qos": "high"}, {"qos_weight": 100}, {"qos": {"high": {"priority": 5}}}),
    "user": ({}, {"user": "ada"}, {"assoc_weight": 100}, {"users": {"ada": {"priority": 5}}}),
    "account above": (
        {},
        {"account": "lab"},
        {"assoc_weight": 100},
        {"accounts": {"top": {"priority": 5}, "lab": {"parent": "top"}}},
    ),
    "memory": ({}, {"memory_requested_mib": 8_000}, {"tres_weights": {"memory": 100}}, {}),
    "GPUs": ({}, {"gpus": 3}, {"tres_weights": {"gpus": 100}}, {}),
    "nice": ({}, {"nice": -5}, {}, {}),
    "past usage": (
        {"user": "ada", "account": "lab"},
        {"user": "ben", "account": "lab"},
        {"fair_share_weight": 100},
        {"accounts": {"lab": {"users": {"ada": {"usage": 1_000}}}}},
    ),
    "age before being eligible": (
        {},
        {"submit": 0, "eligible": 20, "user": "ben"},
        {"age_weight": 1e6, "priority_flags": ["accrue_always"]},
        {},
    ),
}


NO_SITE_WEIGHTS = {"partition_weight": 0, "qos_weight": 0, "assoc_weight": 0}


@pytest.mark.parametrize("policy", ["easy", "slurm"])
@pytest.mark.parametrize("name", CASES)
def test_each_factor_can_reverse_the_order_of_arrival(name, policy):
    first, second, keys, sections = CASES[name]
    assert overtakes(first, second, keys, policy, **sections)
    assert not overtakes(first, second | {"nice": 0}, NO_SITE_WEIGHTS, policy, **sections)


@pytest.mark.parametrize(
    ("keys", "sections", "first"),
    [
        ({}, {}, "ben"),
        ({}, {"qos": {"dear": {"usage_factor": 4}}}, "ada"),
        ({"billing_weights": {"main": {"cores": 1, "memory_gb": 3}}}, {}, "ada"),
        (
            {"billing_weights": {"main": {"cores": 1, "memory_gb": 2.5}}, "priority_flags": ["max_tres"]},
            {},
            "ben",
        ),
        ({"usage_reset": "daily"}, {}, "ada"),
    ],
    ids=str,
)
def test_fair_share_follows_what_is_billed(keys, sections, first):
    past = [job(0, 1_000, 3, user="ada"), job(0, 1_000, 1, request=1_024, user="ben", qos="dear")]
    jobs = [*past, job(90_000, 10, 4, user="ada"), job(90_000, 10, 4, user="ben")]
    jobs = [row | {"partition": "main"} for row in jobs]
    result = replay(jobs, {}, scheduler={"order": "multifactor", **keys}, **sections)
    assert result.jobs.sort_values("start")["user"].iloc[2] == first


def test_a_preempted_job_loses_its_age():
    qos = {"urgent": {"preempt": ["spare"]}, "spare": {}}
    jobs = [job(0, 1_000, 4, qos="spare"), job(10, 100, 4, qos="spare"), job(20, 100, 4, qos="urgent")]
    result = replay(jobs, {}, qos=qos, scheduler=NO_WEIGHTS | {"age_weight": 1_000})
    assert result.jobs["start"].tolist() == [220, 120, 20]


def test_a_user_who_is_new_during_the_run_gets_a_share():
    class Submit:
        def setup(self, cluster):
            cluster.process(self.submit(cluster))

        def submit(self, cluster):
            yield cluster.env.timeout(500)
            cluster.submit(cores=4, runtime=10, user="new")

    result = replay(
        [job(0, 1_000, 4, user="ada"), job(10, 10, 4, user="ada")],
        {},
        scheduler={"order": "multifactor"},
        power={"policy": Submit},
    )
    assert result.jobs["start"].tolist() == [0, 1_010, 1_000]


@pytest.mark.parametrize(
    ("scheduler", "needs"),
    [({"order": "submission"}, 'order = "multifactor"'), ({"qos_weight": 0}, "scheduler.qos_weight")],
)
def test_a_priority_without_effect_is_pointed_out(scheduler, needs):
    result = replay([job(0, 10, 1)], {}, scheduler=scheduler, qos={"high": {"priority": 5}})
    assert f"The priority of QOS has no effect without {needs}." in result.summary["notes"]


@pytest.mark.parametrize("scheduler", [{}, {"order": "multifactor"}, {"policy": "slurm"}], ids=str)
@pytest.mark.parametrize("table", ["qos", "partitions", "accounts"])
def test_a_stated_priority_counts_without_further_keys(table, scheduler):
    jobs = [job(0, 100, 4), job(10, 100, 4), job(20, 100, 4, qos="x", partition="x", account="x")]
    result = replay(jobs, {}, scheduler=scheduler, **{table: {"x": {"priority": 10}}})
    assert result.jobs["start"].rank().tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("weights", "flags", "first"),
    [
        ({"cores": 1}, [], "ben"),
        ({"cores": 1, "gpus": 1, "gpus:A100": 3}, [], "ada"),
        ({"cores": 1, "gpus": 1, "gpus:t4": 3}, [], "ben"),
        ({"cores": 1, "gpus": 2.5}, ["max_tres"], "ben"),
        ({"cores": 1, "gpus": 2.5}, ["max_tres_gres"], "ada"),
    ],
    ids=str,
)
def test_gpus_are_billed_by_type_and_may_come_on_top_of_the_largest_part(weights, flags, first):
    past = [job(0, 1_000, 3, user="ada"), job(0, 1_000, 1, gpus=1, gpu_type="a100", user="ben")]
    jobs = [*past, job(90_000, 10, 4, user="ada"), job(90_000, 10, 4, user="ben")]
    keys = {"order": "multifactor", "billing_weights": {"main": weights}, "priority_flags": flags}
    result = replay([row | {"partition": "main"} for row in jobs], {"gpus": 1}, scheduler=keys)
    assert result.jobs.sort_values("start")["user"].iloc[2] == first
