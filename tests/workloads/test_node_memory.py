"""The node memory that a log's hosts show, on logs whose true memory is known."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import init, load_scenario
from batchcast.experiments.scenarios.assembly import node_groups, transform
from batchcast.workloads.readers import read
from batchcast.workloads.records import from_frame
from batchcast.workloads.units import GIB

CORES = 16
LATER = 10**7  # after every job of `site_log`


def site_log(sizes_gib, requests_gib=(2, 4, 8, 24, 40), count=1_500, seed=0):
    """The log of a site that starts jobs in order, each on the first host with room."""
    random = np.random.default_rng(seed)
    running, rows, now = [], [], 0
    for number in range(count):
        cores, gib = random.choice([1, 2, 4]), random.choice(requests_gib)
        now = max(now, 60 * number)
        while True:
            running = [job for job in running if job[0] > now]
            free = np.array([[CORES, size] for size in sizes_gib], float)
            for _, host, taken in running:
                free[host] -= taken
            if len(roomy := np.flatnonzero((free >= (cores, gib)).all(axis=1))):
                break
            now = min(job[0] for job in running)
        runtime = random.integers(600, 7_200)
        running.append((now + runtime, roomy[0], (cores, gib)))
        rows.append((60 * number, now, runtime, cores, 1, gib * GIB, f"n{roomy[0]}"))
    columns = ["submit", "start", "runtime", "cores", "nodes", "memory_requested_mib", "hosts"]
    return pd.DataFrame(rows, columns=columns)


@pytest.fixture(scope="module")
def bound():
    return site_log([64] * 8)


def with_job(log, **columns):
    job = {"submit": LATER, "start": LATER, "runtime": 600, "cores": 1, "nodes": 1} | columns
    return pd.concat([log, pd.DataFrame([job])], ignore_index=True)


def sizes(log):
    """How many hosts have each size, in GiB."""
    counts = {}
    for shape in from_frame(log).machine:
        size = shape.memory_mib and shape.memory_mib / GIB
        counts[size] = counts.get(size, 0) + shape.count
    return counts


def note(log):
    return from_frame(log).assumptions[-1]


def test_a_ceiling_that_hosts_keep_reaching_is_their_memory(bound):
    assert sizes(bound) == {64: 8}
    assert "memory is inferred: requests stopped at 64 GiB a host" in note(bound)


@pytest.mark.parametrize("seed", range(5))
def test_memory_that_was_not_scheduled_is_not_limited(seed):
    log = site_log([np.inf] * 8, seed=seed)
    assert sizes(log) == {None: 8}
    assert "show no ceiling" in note(log)


def test_a_level_that_follows_from_the_cores_is_no_ceiling(bound):
    assert sizes(bound.assign(memory_requested_mib=bound["cores"] * 4 * GIB)) == {None: 8}


def test_an_excerpt_shows_nothing(bound):
    assert set(sizes(bound[:40])) == {None}


def test_a_log_without_requests_says_so(bound):
    assert "no memory requests" in note(bound.drop(columns="memory_requested_mib"))


def test_some_unknown_requests_hide_nothing(bound):
    known = bound["memory_requested_mib"].mask(bound.index % 10 == 0, 0)  # as for --mem=0
    assert sizes(bound.assign(memory_requested_mib=known)) == {64: 8}


def test_ends_that_are_logged_late_add_nothing(bound):
    assert sizes(bound.assign(runtime=bound["runtime"] + 59)) == {64: 8}


def test_a_rare_overcommit_is_counted_and_changes_nothing(bound):
    log = with_job(bound, hosts="n0", memory_requested_mib=60 * GIB)
    log = with_job(log, hosts="n0", memory_requested_mib=60 * GIB, start=LATER + 1)
    assert sizes(log) == {64: 8}
    assert "Only 1 start went past" in note(log)


def test_like_names_may_have_unlike_memory():
    log = site_log([64] * 6 + [128] * 3, requests_gib=(2, 4, 8, 24, 40, 100))
    assert sizes(log) == {64: 6, 128: 3}
    names = [shape.name for shape in from_frame(log).machine]
    assert len(set(names)) == len(names)


def test_hosts_that_ran_a_larger_job_have_room_for_it(bound):
    log = with_job(bound, hosts="n[6-7]", nodes=2, cores=2, memory_requested_mib=1_000 * GIB)
    assert sizes(log) == {64: 6, 500: 2}
    assert "For 2 larger hosts it is the most seen" in note(log)


def test_a_job_that_may_be_spread_unevenly_overcommits_nothing(bound):
    log = with_job(bound, hosts="n0", memory_requested_mib=56 * GIB)
    log = with_job(log, hosts="n[0-1]", nodes=2, cores=16, memory_requested_mib=64 * GIB)
    assert sizes(log) == {64: 8}
    assert "went past" not in note(log)


def test_another_family_of_hosts_shows_its_own(bound):
    log = with_job(bound, hosts="fat1", memory_requested_mib=900 * GIB)
    assert sizes(log) == {64: 8, None: 1}
    assert "not limited on 1 other host" in note(log)


def test_memory_is_not_limited_if_a_job_would_be_rejected(bound):
    log = with_job(bound, hosts=None, memory_requested_mib=900 * GIB)
    assert sizes(log) == {None: 8}
    assert "some jobs ask for more" in note(log)


def test_a_scenario_keeps_it_as_inferred_until_the_user_states_it(bound, tmp_path):
    path = tmp_path / "jobs.csv"
    bound.to_csv(path, index=False)
    log = read(path)
    written = tomllib.loads(init(path))
    assert "cluster.nodes" in written["inferred"]["keys"]
    for tables in ({"workload": {"trace": str(path)}}, written):
        for settings, gib in (({}, 64), ({"cluster.memory": "96GiB"}, 96)):
            scenario = load_scenario(tables, settings)
            assert {group.memory for group in node_groups(scenario, log)} == {gib * GIB}
            notes = " ".join(transform(scenario, log).assumptions)
            assert "seen to hold" in notes
            assert ("memory is inferred" in notes) == (not settings)


def test_mason_has_a_little_under_512_gib(data):
    (shape,) = read(data / "logs/torque/mason").machine
    assert 500 * GIB <= shape.memory_mib <= 512 * GIB
