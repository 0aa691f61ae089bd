"""What a plain `[advice]` refuses, and what it allows."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.comparing.groups import _group_changes, group_waits
from batchcast.experiments.comparing.noise import Profile, Sample
from batchcast.workloads.records import from_frame

HOUR = 3_600
DAY = 86_400


@pytest.fixture
def advice(quick_sweep, tmp_path):
    def advise(jobs, nodes, **keys):
        jobs.to_csv(tmp_path / "log.csv", index=False)
        site = {"workload": {"trace": str(tmp_path / "log.csv")}, "cluster": {"nodes": [nodes]}, "advice": {}}
        return quick_sweep(site | keys, out=tmp_path / "out").advice

    return advise


def test_a_wait_of_zero_leaves_room_for_a_boot(advice):
    jobs = pd.DataFrame({"submit": np.arange(30) * DAY, "runtime": HOUR, "cores": 4})
    limits = {"wait_p95_s": {"max_increase": "5%"}}
    assert "timeout" in advice(jobs, {"cores": 4}, advice={"limits": limits}).variant
    limits["wait_p95_s"]["negligible"] = 0
    assert advice(jobs, {"cores": 4}, advice={"limits": limits}).variant == "baseline"


def test_boots_have_a_cost_and_a_cap(advice):
    """Each day has a night, and idle gaps of 20 min and 90 min. Only the night is worth a boot."""
    submit = np.add.outer(np.arange(20) * DAY, [0, 80 * 60, 230 * 60]).ravel()
    jobs = pd.DataFrame({"submit": submit, "runtime": HOUR, "cores": 4})
    free = {"boots_per_node_day": {"max": 100}}
    assert advice(jobs, {"cores": 4}).variant == "plain timeout 2h"
    assert (
        advice(jobs, {"cores": 4}, advice={"limits": free, "boot_cost": 0}).variant == "plain timeout 15min"
    )
    assert (
        advice(jobs, {"cores": 4}, advice={"limits": free, "boot_cost": "4h"}).variant == "plain timeout 2h"
    )


def test_an_oracle_is_never_advised(advice):
    jobs = pd.DataFrame({"submit": np.arange(30) * DAY, "runtime": HOUR, "cores": 4})
    jobs = jobs.assign(memory_requested_mib=4_096, memory_peak_mib=1_024)
    seer = {"memory": {"policy": "predicted", "predictor": "oracle", "trim": "always"}}
    keys = {"sweep": {"variants": {"seer": seer}}, "advice": {"minimise": "memory_waste_gib_h"}}
    assert advice(jobs, {"cores": 4}, **keys).variant == "baseline"


def test_no_gain_comes_from_starving_a_user(advice):
    """Each day ann's long job comes just before bob's 30 short ones. Shortest first makes her wait 5 h."""
    day = [("cy", 0, 60), ("ann", 1, 8 * HOUR), *[("bob", 2, 600)] * 30]
    rows = [(user, start + submit, time) for start in np.arange(20) * DAY for user, submit, time in day]
    jobs = (
        pd.DataFrame(rows, columns=["user", "submit", "runtime"]).eval("time_limit = runtime").assign(cores=1)
    )
    keys = {"sweep": {"variants": {"short": {"scheduler.order": "shortest"}}}}
    goal = {"minimise": "wait_mean_s"}
    assert advice(jobs, {"cores": 1}, **keys, advice=goal).variant == "baseline"
    allowed = advice(jobs, {"cores": 1}, **keys, advice=goal | {"limits": {"starved_groups": {"max": 1}}})
    assert allowed.variant == "short"
    assert "Mean waits rise most for user ann, from 59 s to 5 h." in allowed.sentences


def starved(before, after):
    """Of two users with 60 jobs each, given their waits."""
    jobs = pd.DataFrame({"submit": np.repeat(np.arange(60), 2), "user": ["ann", "bob"] * 60})
    jobs = from_frame(jobs.assign(runtime=1, cores=1)).jobs

    def sample(ann, bob):
        wait = np.column_stack([np.broadcast_to(each, 60) for each in (ann, bob)]).ravel()
        return [
            Sample({}, Profile({}, 1), {}, group_waits(jobs.assign(wait=wait * 1.0, lost_s=0.0), (0, 60)))
        ]

    return [change.group for change in _group_changes(sample(*after), sample(*before)) if change.is_starved]


def test_starving_is_not_luck_nor_a_rise_for_everyone_nor_a_few_minutes():
    assert starved((HOUR, 4 * HOUR), (3 * HOUR, HOUR)) == ["ann"]
    assert starved((HOUR, 4 * HOUR), ([20 * HOUR] * 5 + [HOUR] * 55, HOUR)) == []
    assert starved((HOUR, 30 * HOUR), ([200 * HOUR] * 10 + [HOUR] * 50, 0)) == ["ann"]
    assert starved((HOUR, 30 * HOUR), ([2_000 * HOUR] * 2 + [HOUR] * 58, 0)) == []
    assert starved((HOUR, 2 * HOUR), (3 * HOUR, 6 * HOUR)) == []
    assert starved((10, HOUR), (600, 0)) == []
