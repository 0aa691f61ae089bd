"""Conditions on names and hosts are tested on whole columns. Each must agree with a test of one at a time."""

import gc
import random
import weakref
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import pytest

from batchcast.workloads.slurm.hostlist import compress, expand
from batchcast.workloads.slurm.logged_hosts import LoggedHosts, logged_hosts
from batchcast.workloads.table.applications import applications
from batchcast.workloads.transforms.filters import matches

LETTERS = "ab1é.\\[]^$(|+ \n-_%*?"
HOSTS = [f"{stem}{number:02}" for stem in ("n", "r1-c") for number in range(12)] + ["login"]


def fits(names, patterns):
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names for pattern in patterns)


def host_lists(rng):
    lists = [compress(sorted(rng.sample(HOSTS, rng.randint(1, 9)))) for _ in range(60)]
    return [*lists, "r[1-2]-c[01,03]", "n[01, 02] login", "n[01-02]-ib"]


@pytest.mark.parametrize(("column", "dtype"), [("name", "category"), ("job_id", "str")])
def test_only_stars_and_question_marks_are_special(column, dtype):
    rng = random.Random(0)
    names = ["".join(rng.choices(LETTERS, k=rng.randint(1, 3))) for _ in range(500)]
    jobs = pd.DataFrame({column: pd.Series([*names, None], dtype=dtype)})
    for _ in range(150):
        patterns = ["".join(rng.choices(LETTERS + "**??", k=rng.randint(1, 3))) for _ in range(2)]
        expected = [fits([name], patterns) for name in names]
        assert matches(jobs, {column: patterns}).tolist() == [*expected, False], patterns


@pytest.mark.parametrize("patterns", [["n03"], ["r?-c0*", "login"], ["*-ib"], ["n[01-02]-ib"], ["n"]])
def test_a_list_of_hosts_matches_if_it_or_one_of_them_does(patterns):
    lists = host_lists(random.Random(1))
    jobs = pd.DataFrame({"hosts": pd.Categorical([None, *lists])})
    expected = [fits([text, *expand(text)], patterns) for text in lists]
    assert matches(jobs, {"hosts": patterns}).tolist() == [False, *expected]


def test_any_and_all_of_a_lists_hosts():
    rng = random.Random(2)
    lists = ["", *host_lists(rng), ""]
    hosts = LoggedHosts(lists)
    for count in range(len(HOSTS) + 1):
        chosen = set(rng.sample(HOSTS, count))
        flags = hosts.names.isin(chosen)
        assert hosts.any(flags).tolist() == [not chosen.isdisjoint(expand(text)) for text in lists]
        assert hosts.all(flags).tolist() == [bool(text) and chosen >= set(expand(text)) for text in lists]


def test_a_list_that_cannot_be_read_is_within_no_hosts():
    hosts = LoggedHosts(["n[1-2", "n[1,3-2]", "n1"])
    assert hosts.all(hosts.names.isin(["n1", "n2", "n3"])).tolist() == [False, False, True]


def test_a_log_may_have_no_hosts():
    assert not len(LoggedHosts([]).any(np.zeros(0, bool)))


def test_a_column_and_its_slices_share_their_hosts_until_they_are_gone():
    column = pd.Series(["n[1-2]", "n3"], dtype="category")
    hosts = weakref.ref(logged_hosts(column.cat.categories))
    assert logged_hosts(column[1:].cat.categories) is hosts()
    del column
    gc.collect()
    assert hosts() is None


def test_applications_follow_the_order_of_the_names():
    for order in (["a1", "b2"], ["b2", "a1"]):
        names = pd.Series(pd.Categorical(["a1", None, "b2"], order))
        assert applications(names).tolist() == ["a#", "", "b#"]
