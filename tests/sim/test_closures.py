"""Maintenance on some nodes, reservations, outages and pauses, once and recurring."""

import numpy as np
import pandas as pd
import pytest
from replays import job, nodes_of, replay, starts

from batchcast.experiments import run
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame

TWO = {"count": 2, "hosts": "n[1-2]"}


def causes(result):
    return result.wait_causes.groupby("cause", observed=True)["wait_s"].sum().to_dict()


@pytest.mark.parametrize("nodes", [1, [1], "n2"])
def test_maintenance_may_take_some_nodes(nodes):
    result = replay(
        [job(0, 200, 4)] * 2, TWO, events={"maintenance": [{"from": 100, "to": 150, "nodes": nodes}]}
    )
    assert (starts(result), causes(result)) == ([0, 150], {"reservation": 150})


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
@pytest.mark.parametrize(("limit", "start"), [(500, 1_240), (600, 2_000)])
def test_a_slow_boot_does_not_push_a_job_into_maintenance(policy, limit, start):
    power = {"policy": "timeout", "idle_time": 10, "resume_rate": 1}
    events = {"maintenance": [{"from": 1_800, "to": 1_760 + 240}]}
    jobs = [job(0, 1, 1), job(1_000, limit, 16), job(9_000, 1, 1)]
    result = replay(jobs, {"count": 4}, power=power, events=events, scheduler={"policy": policy})
    assert starts(result)[1] == start + 240 * (limit == 600)


@pytest.mark.parametrize(
    "audience", [{"users": ["ann"]}, {"accounts": ["x"]}, {"min_cores": 3}, {"name": "course"}], ids=str
)
def test_a_reservation_is_open_to_its_audience(audience):
    jobs = [job(0, 100, 2, user="bo"), job(0, 100, 3, user="ann", account="x", reservation="course")]
    for policy in ("easy", "conservative"):
        events = {"reservations": [{"from": 0, "to": 500, **audience}]}
        assert starts(replay(jobs, {}, events=events, scheduler={"policy": policy})) == [500, 0]


def test_a_drain_is_not_known_ahead_and_lets_jobs_finish():
    result = replay([job(0, 200, 2), job(120, 10, 2)], {}, events={"outages": [{"from": 100, "to": 300}]})
    assert (starts(result), causes(result)) == ([0, 300], {"outage": 180})


def test_an_outage_that_kills_requeues_its_jobs():
    outages = [{"from": 100, "to": 300, "nodes": [0], "kill": True}, {"from": 150, "to": 200, "kill": True}]
    result = replay([job(0, 500, 4), job(2_000, 1, 1)], TWO, events={"outages": outages})
    assert result.attempts["start"].tolist()[:3] == [0, 100, 200]
    assert (nodes_of(result, 1), causes(result)) == ({0: 4, 1: 4}, {"outage": 50})


def test_a_long_outage_does_not_idle_the_other_nodes_for_a_job_that_needs_them_all():
    jobs = [job(0, 1, 1), job(100_000, 100, 8), job(100_001, 5_000, 4), job(900_000, 1, 1)]
    for kill in (False, True):
        result = replay(
            jobs, TWO, events={"outages": [{"from": 10, "to": 800_000, "nodes": 1, "kill": kill}]}
        )
        assert starts(result)[1:3] == [800_000, 100_001]


def test_a_pause_starts_only_the_jobs_that_it_excepts():
    pauses = [{"from": 100, "to": 200, "every": 1_000, "min_cores": 3}]
    result = replay([job(0, 1, 1), job(1_110, 5, 1), job(1_120, 5, 3)], {}, events={"pauses": pauses})
    assert (starts(result), causes(result)) == ([0, 1_200, 1_120], {"scheduler": 90})


def test_the_schedulers_delay_is_part_of_the_wait():
    result = replay([job(0, 5, 1), job(100, 5, 1)], {}, scheduler={"delay": 30})
    assert (result.jobs["wait"].tolist(), causes(result)) == ([30, 30], {"scheduler": 60})


def test_a_daily_event_follows_the_local_clock_into_summer():
    submits = pd.to_datetime(["2024-03-29 07:00", "2024-04-02 08:30"]).tz_localize("Europe/Berlin")
    workload = from_frame(
        pd.DataFrame({"submit": submits, "runtime": 60, "cores": 1}), timezone="Europe/Berlin"
    )
    pauses = [{"from": "2024-03-29 08:00", "to": "2024-03-29 09:00", "every": "1d"}]
    assert run({"events": {"pauses": pauses}}, trace=workload).jobs["wait"].tolist() == [0, 1_800]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"nodes": [2]}, "no node 2"),
        ({"nodes": "n3"}, "'n3' among its `hosts`"),
        ({"groups": ["computer"]}, "did you mean 'compute'"),
        ({"every": 100}, "`every` must be longer"),
    ],
)
def test_an_event_that_makes_no_sense_is_a_clear_error(event, message):
    with pytest.raises(InputError, match=f"events.outages: .*{message}"):
        replay([job(0, 1, 1)], TWO, events={"outages": [{"from": 0, "to": 100, **event}]})


@pytest.mark.parametrize("policy", ["easy", "slurm"])
def test_parts_that_never_fit_together_run_in_turn_after_a_retirement(policy):
    groups = [{"name": "old", "retired": 50}, {"name": "new"}]
    jobs = [job(0, 1, 1), job(100, 10, 4, het_job="h"), job(100, 10, 4, het_job="h")]
    ran = replay(jobs, groups, scheduler={"policy": policy}).jobs
    assert 100 <= ran["start"][1] < ran["end"][1] <= ran["start"][2] < 200


def test_a_reservation_for_an_account_is_open_to_those_under_it():
    events = {"reservations": [{"from": 0, "to": 500, "accounts": ["science"]}]}
    accounts = {"science": {}, "physics": {"parent": "science"}}
    jobs = [job(0, 10, 1, account="physics"), job(0, 10, 1, account="arts")]
    assert starts(replay(jobs, {}, events=events, accounts=accounts)) == [0, 500]


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "slurm"])
def test_maintenance_at_short_notice_holds_back_only_the_jobs_that_start_later(policy):
    events = {"maintenance": [{"from": 1_000, "to": 2_000, "announced": 500}]}
    jobs = [job(0, 1_500, 2), job(600, 500, 1), job(600, 100, 1), job(5_000, 1, 1)]
    first, second, _, _ = starts(replay(jobs, {}, events=events, scheduler={"policy": policy}))
    assert (first, second) == (0, 2_000)


def test_maintenance_cannot_be_announced_after_it_has_begun():
    with pytest.raises(InputError, match="`announced` can't be after `from`"):
        replay([job(0, 900, 1)], {}, events={"maintenance": [{"from": 10, "to": 20, "announced": 15}]})


def test_a_pause_is_the_cause_even_for_a_job_that_is_also_at_a_limit():
    jobs = [job(0, 1_000, 4, user="ann")] * 2
    events = {"pauses": [{"from": 100, "to": 2_000}]}
    result = replay(jobs, TWO, users={"ann": {"max_jobs": 1}}, events=events)
    assert causes(result) == {"limit": 100, "scheduler": 1_900}


def test_a_recorded_schedule_keeps_to_a_pause():
    jobs = [job(0, 10, 1, start=0), job(0, 10, 1, start=150), job(0, 10, 1, start=300)]
    events = {"pauses": [{"from": 100, "to": 200}]}
    assert starts(replay(jobs, {}, events=events, scheduler={"policy": "recorded"})) == [0, 200, 300]


@pytest.mark.parametrize("asked", ["q", "p,q", "q,p"])
def test_an_event_on_a_partition_covers_the_jobs_that_list_it_among_others(asked):
    jobs = [job(0, 100, 1, partition=asked)] * 2 + [job(0, 100, 1, partition="p")]
    limits = [{"from": 0, "to": 500, "partitions": ["q"], "max_jobs": 1}]
    assert starts(replay(jobs, {}, events={"limits": limits})) == [0, 100, 0]
    reservations = [{"from": 0, "to": 500, "partitions": ["q"]}]
    assert starts(replay(jobs, {}, events={"reservations": reservations})) == [0, 0, 500]


def test_a_reservation_is_put_off_by_the_second_maintenance_as_by_the_first():
    """The wide job can't end by 10,000, so it has to wait for 11,000, and the last job may go before it."""
    first = [job(0, 1, 1), job(900, 500, 4), job(901, 5, 1)]
    second = [job(3_000, 6_000, 2), job(3_001, 2_000, 4), job(3_002, 6_500, 2)]
    windows = [{"from": 1_000, "to": 2_000}, {"from": 10_000, "to": 11_000}]
    result = replay(first + second, {}, events={"maintenance": windows})
    assert starts(result) == [0, 2_000, 901, 3_000, 11_000, 3_002]


@pytest.mark.parametrize("seed", range(12))
def test_counting_cores_among_closures_gives_what_counting_nodes_does(seed):
    """A group that no job may use makes the engine count node by node."""
    rng = np.random.default_rng(seed)
    sizes = zip(rng.integers(0, 9_000, 45), rng.integers(10, 900, 45), rng.integers(1, 22, 45), strict=True)
    jobs = [job(*map(int, each), partition="a") for each in sorted(sizes)]

    def periods(**keys):
        begins = rng.integers(0, 9_000, 3).tolist()
        nodes = [sorted(set(rng.integers(0, 6, 3).tolist())) for _ in begins]
        lengths = rng.integers(100, 2_000, 3).tolist()
        return [
            {"from": begin, "to": begin + length, "nodes": some, **keys}
            for begin, length, some in zip(begins, lengths, nodes, strict=True)
        ]

    events = {"outages": periods() + periods(kill=True)[:1], "maintenance": periods()[:2]}
    groups = [{"name": name, "count": 6, "cores": 4, "partitions": [name]} for name in "ab"]
    by_cores, by_nodes = (
        run({"cluster": {"nodes": nodes}, "events": events}, trace=pd.DataFrame(jobs))
        for nodes in (groups[:1], groups)
    )
    assert starts(by_cores) == starts(by_nodes)
    assert causes(by_cores) == pytest.approx(causes(by_nodes))


THREE_TIMES = [{"from": start, "to": start + 100} for start in (100, 300, 500)]


def test_a_short_job_has_its_reservation_in_a_gap_that_a_long_one_does_not_fit():
    events = {"reservations": [times | {"users": ["bob"]} for times in THREE_TIMES]}
    jobs = [job(0, 150, 4, user="ann"), job(50, 60, 4, user="ann"), job(60, 300, 2, user="bob")]
    result = replay(jobs, {}, events=events, scheduler={"order": "shortest"})
    assert starts(result) == [600, 200, 260]


def test_a_reservation_comes_sooner_once_a_drain_has_ended():
    events = {
        "maintenance": [times | {"nodes": [1]} for times in THREE_TIMES],
        "reservations": [{"from": 130, "to": 140, "nodes": [0], "users": ["bob"]}],
        "outages": [{"from": 1, "to": 50, "nodes": [0]}],
    }
    jobs = [job(0, 120, 2, user="ann"), job(10, 150, 4, user="ann"), job(60, 300, 2, user="bob")]
    assert starts(replay(jobs, {"count": 2}, events=events)) == [0, 140, 290]
