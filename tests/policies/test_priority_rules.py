"""The rarer settings of multifactor priority, on schedules worked out on paper."""

import math

import pytest
from replays import job, replay, starts

from batchcast.policies.scheduling.priority.fair_share import ALGORITHMS, renew_factors
from batchcast.policies.scheduling.priority.tree import Associations
from batchcast.sim.site import Account, Site

ONE_NODE = {"count": 1}  # of four cores


def starts_by_priority(jobs, nodes=ONE_NODE, sections=None, **keys):
    no_weights = {"order": "multifactor", "age_weight": 0, "size_weight": 0, "fair_share_weight": 0}
    return starts(replay(jobs, nodes, scheduler=no_weights | keys, **sections or {}))


@pytest.mark.parametrize(("flags", "expected"), [([], [1_100, 1_000]), (["no_normal_tres"], [1_000, 1_100])])
def test_resources_count_as_shares_of_the_partition_unless_told_otherwise(flags, expected):
    """As shares, all 16 cores give 1, and 9 with the only GPU give 1.56. As counts, they give 16 and 10."""
    jobs = [job(0, 1_000, 16), job(10, 100, 16), job(20, 100, 9, gpus=1)]
    keys = {"tres_weights": {"cores": 1_000, "gpus": 1_000}, "priority_flags": flags}
    assert starts_by_priority(jobs, {"count": 1, "cores": 16, "gpus": 1}, **keys)[1:] == expected


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_user_without_shares_comes_after_one_who_has_used_everything(algorithm):
    jobs = [job(0, 1_000, 4, user="ada"), job(10, 100, 4, user="ben"), job(20, 100, 4, user="ada")]
    jobs = [each | {"account": "lab"} for each in jobs]
    accounts = {"accounts": {"lab": {"users": {"ada": {"shares": 1}, "ben": {"shares": 0}}}}}
    found = starts_by_priority(jobs, sections=accounts, fair_share_weight=1_000, fair_share=algorithm)
    assert found == [0, 1_100, 1_000]


def test_a_light_user_in_a_heavy_account_gains_little_under_depth_oblivious():
    """The heavy account has used 60 of 80 with half the shares: 1.5 times its due. Within it, Ada has used
    a third of her due, and Ben 5/3 of his. Only Ada's ratio leans against the account's, so it is damped.
    """
    heavy = Account(users={"ada": {"usage": 10}, "ben": {"usage": 50}})
    site = Site(accounts={"heavy": heavy, "light": Account(users={"cai": {"usage": 20}})})
    associations = Associations(site, half_life=0, period=300)
    renew_factors(associations.tree, ALGORITHMS.index("depth-oblivious"), 1.0, 0.0)
    users = associations.indices([("heavy", "ada"), ("heavy", "ben")])
    damping = 1 / (1 + (5 * math.log(1.5)) ** 2)
    expected = [2 ** -(1.5 * (1 / 3) ** damping), 2 ** -(1.5 * 5 / 3)]
    assert associations.tree.associations["factor"][users] == pytest.approx(expected)
