"""What a scenario takes along to a later log or snapshot, and what it leaves behind."""

import pandas as pd
import pytest

from batchcast.experiments import load_scenario, verify
from batchcast.experiments.calibration.site import given_scenario
from batchcast.experiments.slurm.collecting import _queries
from batchcast.experiments.verifying._carrying import carried
from batchcast.experiments.verifying._logs import read_logs

HOUR = 3_600
DAY = 24 * HOUR
MARCH = 1_772_409_600  # Monday 2026-03-02, 00:00 UTC
APRIL = MARCH + 30 * DAY + 5 * HOUR  # a Wednesday, 05:00
NODES = {"nodes": [{"count": 2, "cores": 4}]}
NIGHTLY = {"from": "20h", "to": "22h", "every": "1d"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(name, begins):
    """A job each hour for a week, none of which waited. Without `begins` it has no dates."""
    times = pd.Series(range(0, 7 * DAY, HOUR))
    if begins:
        times = pd.to_datetime(times + begins, unit="s")
    jobs = pd.DataFrame({"submit": times, "start": times, "runtime": 600, "cores": 1, "user": "ann"})
    jobs.assign(job_id=[f"{name}{number}" for number in jobs.index]).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def scenario(begins=MARCH, **tables):
    workload = {"trace": log("earlier", begins)} | tables.pop("workload", {})
    return load_scenario({"workload": workload, "cluster": NODES} | tables)


def carry(given, trace=None):
    return carried(given, read_logs(given, trace or log("later", APRIL), {}))


def test_what_belongs_to_the_earlier_log_stays_behind():
    given = scenario(
        workload={"since": "1d", "until": "2026-03-08", "load": 1.5, "keep": {"cores": {"max": 4}}},
        measure={"from": "2026-03-04", "to": "2026-03-07"},
        energy={"price_per_kwh": "march.csv", "co2_kg_per_kwh": 0.3},
        events={
            "maintenance": [{"from": "2026-03-04", "to": "2026-03-05"}],
            "outages": [{"from": "1d", "to": "2d"}, {"from": "2026-04-03", "to": "2026-04-04"}],
            "limits": [{"from": "2026-03-02", "to": "2026-03-05", "max_jobs": 1}],
        },
    )
    moved = carry(given)
    later = moved.scenario
    assert (later.workload.since, later.workload.until, later.workload.load) == (None, None, 1)
    assert later.workload.keep == given.workload.keep
    assert (later.measure.start, later.measure.end) == (None, None)
    assert (later.energy.price_per_kwh, later.energy.co2_kg_per_kwh) == (None, 0.3)
    assert later.events.maintenance == later.events.limits == []
    assert later.events.outages == given.events.outages[1:]
    assert any("3 dated events" in note for note in moved.notes)


def test_dated_events_stay_behind_even_if_the_later_log_has_the_same_dates():
    given = scenario(events={"outages": [{"from": "2026-03-04", "to": "2026-03-05"}]})
    assert carry(given, log("again", MARCH)).scenario.events.outages == []


@pytest.mark.parametrize("moment", ["3d", "2026-03-05"])
@pytest.mark.parametrize("begins", [MARCH, APRIL, None])
def test_a_limit_that_holds_for_good_holds_from_the_start(moment, begins):
    given = scenario(events={"limits": [{"from": moment, "max_jobs": 1}]})
    (limit,) = carry(given, log("later", begins)).scenario.events.limits
    assert (limit.start, limit.end, limit.max_jobs) == (0, None, 1)


def test_an_event_is_changed_by_its_number_in_the_given_scenario():
    limits = [{"from": "1d", "to": "2d", "max_jobs": 5}, {"from": "2d", "max_jobs": 1}]
    given = scenario(events={"limits": limits})
    jobs = pd.DataFrame({"submit": [0, 0], "start": [0, 0], "runtime": 100, "cores": 1})
    found = verify(given, trace=jobs, change={"events.limits.1.max_jobs": 2})
    assert (found.metrics["wait_mean_s"], found.was_made) == ({"without": 50, "with": 0, "recorded": 0}, True)
    (warning,) = verify(given, trace=jobs, change={"scheduler.max_jobs": 2}).warnings
    assert "--change events.limits.1.max_jobs=" in warning


def test_an_event_that_repeats_keeps_its_hours():
    given = scenario(events={"pauses": [NIGHTLY, NIGHTLY | {"from": "1h", "to": "3h", "until": "3d"}]})
    waits = verify(given, trace=log("later", APRIL), change={"cluster.nodes.0.count": 3}).waits
    assert set((APRIL + waits["submit"][waits["without"] > 0]) % DAY / HOUR) == {20, 21}


def test_without_dates_its_hours_are_unknown():
    stated = carry(scenario(None, events={"pauses": [NIGHTLY]}))
    assert len(stated.scenario.events.pauses) == 1
    assert "same time of the day" in stated.warnings[0]
    inferred = carry(scenario(None, events={"pauses": [NIGHTLY]}, inferred={"keys": ["events.pauses"]}))
    assert inferred.scenario.events.pauses == []
    assert "nothing says at which hours" in inferred.warnings[0]


def test_nodes_and_power_caps_are_as_the_earlier_log_left_them():
    groups = [{"name": "new", "added": "2d"}, {"name": "old", "retired": "3d"}, {"added": "2026-04-03"}]
    cluster = {"nodes": groups, "power_cap_kw": [[0, 9], ["2d", 5], ["2026-04-03", 7]]}
    later = carry(scenario(cluster=cluster)).scenario.cluster
    lives = [(group.count, group.added, group.retired) for group in later.nodes]
    assert lives == [(1, None, None), (0, None, None), (1, "2026-04-03T00:00:00", None)]
    assert later.power_cap_kw == [(0, 5), ("2026-04-03T00:00:00", 7)]


def test_nodes_that_nobody_stated_are_those_of_the_earlier_log():
    wide = pd.DataFrame({"submit": [0], "start": [0], "runtime": 60, "cores": 512})
    given = scenario(cluster={})
    moved = carried(given, read_logs(given, wide, {})).scenario
    assert 0 < sum(group.count * group.cores for group in moved.cluster.nodes) < 512


def test_the_earlier_log_may_be_gone(tmp_path):
    given = scenario(inferred={"held_out_error": 0.2}, measure={"to": "2026-03-08"})
    (tmp_path / "earlier.csv").unlink()
    assert len(verify(given, trace=log("later", APRIL), change={"scheduler.delay": 600}).waits) == 7 * 24


def test_a_scenario_that_was_written_for_this_log_keeps_its_events():
    given = scenario(events={"outages": [{"from": "1d", "to": "2d"}]})
    assert carry(given, "earlier.csv").scenario.events == given.events


def table(header, rows, delimiter="|"):
    titles = header.replace(",", "|").split("|")
    rows = [titles, *([str(row.get(title, "")) for title in titles] for row in rows)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def snapshot(folder, begins, nodes=2, usage=0, config=None, events=()):
    """A day of a site with fair share, on which one job ran."""
    job = {"JobID": begins, "JobIDRaw": begins, "User": "ann", "Account": "art", "Partition": "main"}
    job |= {"Submit": begins, "Eligible": begins, "Start": begins, "End": begins + 60, "ElapsedRaw": 60}
    job |= {"State": "COMPLETED", "NNodes": 1, "NCPUS": 1, "AllocTRES": "cpu=1,node=1", "NodeList": "n1"}
    config = {"PriorityType": "priority/multifactor", "PriorityWeightFairShare": 1} | (config or {})
    tables = {
        "qos": [{"Name": "normal"}],
        "associations": [{"Cluster": "vega", "Account": "art", "User": "ann", "Share": 1}],
        "shares": [{"Account": "art", "User": "ann", "RawUsage": usage}],
        "events": [
            {"Event": "Node", "NodeName": host, "State": state, "Start": begins + 30, "End": begins + HOUR}
            for host, state in events
        ],
    }
    headers = {query.name: query.header for query in _queries.SITE}
    texts = {name: table(headers[name], rows) for name, rows in tables.items()} | {
        "snapshot": f"Format=1\nCluster=vega\nSince={begins}\nUntil={begins + DAY}\nTimeZone=UTC",
        "jobs/day": table(f"{_queries.JOB_FIELDS},SubmitLine", [job], "^|^"),
        "config": "".join(f"{key} = {value}\n" for key, value in config.items()),
        "nodes": "".join(f"NodeName=n{number} CPUTot=4 State=IDLE\n" for number in range(1, nodes + 1)),
        "partitions": f"PartitionName=main Nodes=n[1-{nodes}]",
    }
    (folder / "jobs").mkdir(parents=True)
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)
    return folder


def test_a_later_snapshot_brings_its_own_usage_and_outages(tmp_path):
    earlier = snapshot(tmp_path / "earlier", MARCH, usage=10**6, events=[("n1", "DOWN")])
    later = snapshot(tmp_path / "later", APRIL, 3, usage=10**9, events=[("n2", "DOWN"), ("n3", "DOWN")])
    given, _ = given_scenario(earlier, None, None)
    moved = carry(given, later).scenario
    assert given.accounts["art"].users["ann"].usage < 10**7
    assert moved.accounts["art"].users["ann"].usage > 10**9
    assert [(event.start[:10], event.nodes) for event in moved.events.outages] == [("2026-04-01", "n2")]


def test_a_later_snapshot_shows_its_settings_and_the_nodes_that_slept(tmp_path):
    earlier = snapshot(tmp_path / "earlier", MARCH)
    config = {"SuspendTime": 600, "SuspendProgram": "/off", "ResumeProgram": "/on"}
    later = snapshot(tmp_path / "later", APRIL, config=config, events=[("n2", "IDLE~")])
    found = verify(earlier, trace=later, change={"power.policy": "timeout", "power.idle_time": "10min"})
    assert [each.side for each in found.evidence] == ["with", "with"]
    assert verify(earlier, trace=later, change={"cluster.nodes.0.count": 3}).was_made is False
