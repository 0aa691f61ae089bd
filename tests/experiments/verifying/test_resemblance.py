"""When recorded waits count as nearer to one replay."""

import numpy as np
import pandas as pd

from batchcast.experiments.verifying.resemblance import resemblance

JOBS = 1_200
HOUR = 3_600


def answer(without, with_it, recorded, held_out_error=0.0, jobs=JOBS):
    users = pd.Categorical(np.tile(["ann", "bo"], JOBS // 2))
    waits = pd.DataFrame({"submit": np.arange(JOBS) * 600.0, "user": users, "cores": 1})
    waits = waits.assign(**{"without": without, "with": with_it, "recorded": recorded})
    return resemblance(waits.head(jobs), held_out_error).answer


def test_who_waited_decides_where_the_means_are_alike():
    ann_first = np.tile([HOUR, 3 * HOUR], JOBS // 2)
    bo_first = ann_first[::-1]
    assert answer(ann_first, bo_first, 0.7 * bo_first) == "with"
    assert answer(ann_first, bo_first, 0.7 * ann_first) == "without"


def test_one_jam_is_no_evidence_however_many_jobs_it_holds():
    jam = np.where(np.arange(JOBS) < JOBS // 12, 3 * HOUR, HOUR)
    assert answer(HOUR, jam, 1.3 * jam) == "undecided"


def test_luck_seldom_picks_a_side():
    rng = np.random.default_rng(0)
    draws = (np.repeat(rng.lognormal(8, 0.25, (3, 12)), JOBS // 12, axis=1) for _ in range(100))
    assert sum(answer(*waits) in ("with", "without") for waits in draws) <= 10


def test_a_scenario_that_is_known_to_be_far_off_decides_only_by_a_close_match():
    assert answer(2 * HOUR, HOUR, 3 * HOUR) == "without"
    assert answer(2 * HOUR, HOUR, 3 * HOUR, held_out_error=0.8) == "undecided"
    assert answer(2 * HOUR, HOUR, 2.1 * HOUR, held_out_error=0.8) == "without"


def test_a_change_that_ends_all_waiting_is_seen_through_the_schedulers_own_delay():
    assert answer(HOUR, 0, 90) == "with"


def test_a_few_jobs_decide_nothing():
    assert answer(HOUR, 0, 0, jobs=20) == "undecided"
