"""The made-up sites' scheduler follows its rules, and their logs hide the causes."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run as replay
from batchcast.experiments.studies.made_up import CAUSES, make_site
from batchcast.experiments.studies.made_up.causes import UNSOUGHT, draw_causes
from batchcast.experiments.studies.made_up.jobs import Batch, Job
from batchcast.experiments.studies.made_up.rules import Outage, Rules, UserLimit
from batchcast.experiments.studies.made_up.scheduler import schedule


def batch(submit, slots, runtime, limit=None, user=0, pool=0, hold=0, **habits):
    return Batch(submit, [Job(user, slots, runtime, limit or runtime, pool, hold)], **habits)


def starts(batches, nodes=4, **rules):
    return [run.start for run in schedule(batches, Rules(**rules), nodes)]


@cache
def site_with(cause):
    return make_site(3, days=14, causes=[cause])


def peak(runs, weight=lambda job: job.slots, linger=0):
    """The most that these runs held at once."""
    steps = [(run.start, weight(run.job)) for run in runs]
    steps += [(run.start + run.job.runtime + linger, -weight(run.job)) for run in runs]
    return np.cumsum([change for _, change in sorted(steps)]).max()


def passed(runs):
    """Each run that waited, with the runs that queued after it and started before it."""
    eligible, start = np.array([(run.eligible, run.start) for run in runs]).T
    for run in runs:
        for index in np.flatnonzero((eligible > run.eligible) & (start < run.start)):
            yield run, runs[index]


# On four nodes, the second job must wait until 100. The third would delay it, and the fourth would not.
BLOCKED = [batch(0, 3, 100), batch(1, 4, 50), batch(2, 1, 200), batch(13, 1, 20)]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, [0, 100, 150, 13]),
        ({"backfill_depth": 1}, [0, 100, 150, 150]),
        ({"backfill_depth": 2}, [0, 100, 150, 13]),
        ({"backfill_interval": 30}, [0, 100, 150, 30]),
        ({"drain_after": 12}, [0, 100, 150, 150]),
        ({"drain_after": 13}, [0, 100, 150, 13]),
        ({"cleanup": 5}, [0, 105, 160, 13]),
        ({"user_limits": (UserLimit(jobs=1),)}, [0, 100, 150, 350]),
        ({"user_limits": (UserLimit(jobs=1), UserLimit(since=120))}, [0, 100, 150, 150]),
        ({"seconds_per_slot": -10}, [0, 202, 2, 100]),
        ({"maintenance": ((120, 300),)}, [0, 300, 350, 13]),
        ({"outages": (Outage(50, 500, 1),)}, [0, 500, 50, 13]),  # the head loses its reservation at 50
    ],
)
def test_schedules_worked_out_on_paper(rules, expected):
    assert starts(BLOCKED, **rules) == expected


def test_backfill_goes_by_limits_and_may_use_what_the_head_leaves():
    assert starts([batch(0, 3, 100), batch(1, 4, 50), batch(2, 1, 10, limit=99)]) == [0, 100, 150]
    jobs = [batch(0, 2, 100), batch(1, 3, 50), batch(2, 1, 500), batch(3, 1, 500)]
    assert starts(jobs) == [0, 100, 2, 150]


def test_a_contiguous_job_waits_though_enough_nodes_are_free():
    jobs = [batch(0, 1, 10), batch(0, 1, 100), batch(0, 1, 10), batch(0, 1, 200), batch(20, 2, 10)]
    assert starts(jobs)[-1] == 20
    assert starts(jobs, contiguous=True)[-1] == 100


def test_pools_grow_with_the_machine_and_unusable_nodes_do_not():
    jobs = [batch(0, 2, 10), batch(0, 2, 10), batch(1, 1, 10, pool=1)]
    assert starts(jobs, pools=((0, 0.5), (0.5, 1))) == [0, 10, 1]
    assert starts(jobs, nodes=8, pools=((0, 0.5), (0.5, 1))) == [0, 0, 1]
    assert starts(jobs[:2], unusable_nodes=1) == [0, 10]
    assert starts(jobs[:2], nodes=5, unusable_nodes=1) == [0, 0]


def test_fair_share_lets_a_new_user_pass():
    jobs = [batch(0, 4, 100), batch(1, 4, 10), batch(2, 4, 10, user=1)]
    assert starts(jobs, fair_share_seconds=60) == [0, 110, 100]


def test_users_give_up_or_put_off_after_a_wait():
    first = [batch(0, 4, 100, user=1), batch(0, 4, 10)]
    assert starts([*first, batch(200, 1, 10, patience=50)]) == [0, 100]
    assert starts([*first, batch(200, 1, 10, patience=50)], nodes=8) == [0, 0, 200]
    paced = [*first, batch(50, 1, 10, think_time=7)]
    assert [schedule(paced, Rules(), nodes)[-1].submit for nodes in (4, 8)] == [117, 50]


def test_a_job_that_never_fits_is_an_error():
    with pytest.raises(ValueError, match="never start"):
        starts([batch(0, 5, 10)])


@pytest.mark.parametrize("cause", ["none", *CAUSES])
def test_a_log_is_possible_and_shows_nothing_hidden(cause):
    site = site_with(cause)
    log = site.log
    assert " ".join(log) == "job_id submit start runtime time_limit cores user account partition"
    assert (log["start"] >= log["submit"]).all()
    assert log["runtime"].between(1, log["time_limit"]).all()
    assert all(run.held.bit_count() == run.job.slots for run in site.runs)
    usable = site.nodes - site.rules.unusable_nodes
    assert peak(site.runs, linger=site.rules.cleanup) <= usable * site.rules.node_slots
    assert site.mean_wait(1) == pytest.approx((log["start"] - log["submit"]).mean())


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_changes_the_schedule(cause):
    site = site_with(cause)
    plain = [
        Batch(each.planned, [Job(job.user, job.slots, job.runtime, job.time_limit) for job in each.jobs])
        for each in site.batches
    ]
    assert starts(plain, site.nodes, node_slots=site.rules.node_slots) != [run.start for run in site.runs]


@pytest.mark.parametrize("cause", ["partition_pools", "group_pools"])
def test_jobs_stay_in_their_pools(cause):
    site = site_with(cause)
    assert {run.job.pool for run in site.runs} == {0, 1}
    for run in site.runs:
        pool = site.rules.pool_nodes(site.nodes)[run.job.pool]
        lowest, highest = (run.held & -run.held).bit_length() - 1, run.held.bit_length() - 1
        assert lowest // site.rules.node_slots in pool
        assert highest // site.rules.node_slots in pool


def test_contiguous_jobs_have_no_gaps():
    assert all("0" not in f"{run.held:b}".rstrip("0") for run in site_with("contiguous").runs)


def test_nothing_passes_an_old_job():
    site = site_with("draining")
    assert max(later.start - run.eligible for run, later in passed(site.runs)) < site.rules.drain_after
    assert max(run.start - run.eligible for run in site.runs) > site.rules.drain_after


def test_jobs_pass_others_only_in_a_periodic_pass():
    site = site_with("none")
    runs = schedule(site.batches, Rules(site.rules.node_slots, backfill_interval=600), site.nodes)
    assert {later.start % 600 for _, later in passed(runs)} == {0}


def test_successors_start_after_their_predecessors():
    runs = site_with("chains").runs
    ends = {run.job: run.start + run.job.runtime for run in runs}
    assert min(run.start - ends[job] for run in runs for job in run.job.after) == 0
    assert any(len(run.job.after) > 1 for run in runs)


def test_held_jobs_start_after_their_release():
    assert min(run.start - run.submit - run.job.hold for run in site_with("holds").runs if run.job.hold) == 0


def test_reacting_users_submit_more_to_a_larger_machine():
    site = site_with("reacting_users")
    assert len(schedule(site.batches, site.rules, 2 * site.nodes, site.span)) > len(site.runs)


@pytest.mark.parametrize("cause", ["user_limit", "changed_limit"])
def test_no_user_exceeds_the_limit_of_the_day(cause):
    site = site_with(cause)
    limits = site.rules.user_limits
    for limit, until in zip(limits, [*(limit.since for limit in limits[1:]), math.inf], strict=True):
        runs = [run for run in site.runs if limit.since <= run.start < until]
        for user in {run.job.user for run in runs}:
            own = [run for run in runs if run.job.user == user]
            assert peak(own) <= limit.slots
            assert peak(own, weight=lambda job: 1) <= limit.jobs


def test_no_job_starts_on_a_failed_node():
    site = site_with("outage")
    (outage,) = site.rules.outages
    failed = 2 ** (outage.nodes * site.rules.node_slots) - 1
    assert {run.held & failed for run in site.runs if outage.start <= run.start < outage.end} == {0}


def test_no_limit_reaches_into_maintenance():
    site = site_with("maintenance")
    assert site.rules.maintenance
    for start, end in site.rules.maintenance:
        assert not any(start - run.job.time_limit < run.start < end for run in site.runs)


def test_the_same_seed_gives_the_same_site():
    site, again, other = (make_site(seed, days=7) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(site.log, again.log)
    assert site.mean_wait(1.25) == again.mean_wait(1.25)
    assert not site.log.equals(other.log)


def test_ten_seeds_in_a_row_have_every_unsought_cause():
    drawn = [draw_causes(seed, np.random.default_rng(seed)) for seed in range(7, 17)]
    assert {names[0] for names in drawn} == set(UNSOUGHT)
    assert {len(names) for names in drawn} <= {1, 2, 3}


@pytest.mark.parametrize("causes", [["gremlins"], ["none", "holds"], ["user_limit", "changed_limit"]])
def test_unknown_or_rival_causes_are_refused(causes):
    with pytest.raises(ValueError, match="causes must be"):
        make_site(0, causes=causes)


def test_without_a_cause_the_starts_are_those_of_the_engines_easy():
    site = site_with("none")
    slot_cores = site.node_cores // site.rules.node_slots
    log = site.log.assign(cores=site.log["cores"] // slot_cores)
    nodes = [{"name": "compute", "count": site.nodes * site.rules.node_slots, "cores": 1}]
    jobs = replay({"cluster": {"nodes": nodes}}, trace=log.drop(columns="start")).jobs.set_index("job_id")
    assert (log["start"] > log["submit"]).mean() > 0.1
    assert jobs["start"][log["job_id"]].tolist() == log["start"].tolist()
