"""Schedule jobs under known rules, hide the rules, and see that calibration finds them and no others."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import calibrate, load_scenario, run
from batchcast.experiments.calibration._schedule import Load
from batchcast.experiments.calibration.replays import replayed_jobs
from batchcast.experiments.calibration.rules import merged
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame
from batchcast.workloads.units import DAY, HOUR, parse_duration

CLUSTER = {"cluster": {"nodes": [{"count": 16, "cores": 4}]}}


def submissions(users=("ada", "ben", "cai", "dev", "eva", "fay")):
    """Five weeks of bursts, which keep the cluster about two thirds busy."""
    rng = np.random.default_rng(0)
    bursts = 420
    sizes = rng.integers(1, 10, bursts)
    owners = np.repeat(rng.choice(len(users), bursts, p=[0.35, 0.25, 0.1, 0.1, 0.1, 0.1]), sizes)
    runtime = rng.integers(600, 5 * HOUR, sizes.sum())
    columns = {
        "submit": np.repeat(np.sort(rng.integers(0, 35 * DAY, bursts)), sizes) + np.arange(sizes.sum()),
        "runtime": runtime,
        "time_limit": np.ceil(runtime * rng.uniform(1, 2, len(runtime)) / HOUR) * HOUR,
        "cores": np.repeat(rng.choice([1, 2, 3, 4, 8, 10, 16], bursts), sizes),
        "user": np.array(users)[owners],
        "account": np.where(owners % 2, "arts", "science"),
        "partition": np.repeat(rng.choice(["day", "night"], bursts), sizes),
    }
    return from_frame(pd.DataFrame(columns))


def recorded(hidden, workload=None):
    workload = workload or submissions()
    site = hidden | {"cluster": CLUSTER["cluster"] | hidden.get("cluster", {})}
    starts = replayed_jobs(workload, site)["start"]
    return replace(workload, jobs=workload.jobs.assign(start=starts))


def found(hidden):
    calibration = calibrate(CLUSTER, trace=recorded(hidden))
    return merged({}, calibration.rules), calibration


def seconds(event):
    return parse_duration(event["from"]), parse_duration(event["to"])


def test_load_sums_each_groups_running_jobs():
    load = Load(np.array([0, 1, 0]), np.array([0.0, 0, 5]), np.array([10.0, 5, 20]), np.array([1, 2, 4]))
    times = np.array([-3.0, 0, 5, 10, 20, 99])
    assert load.at(np.zeros(6, int), times).tolist() == [0, 1, 5, 4, 0, 0]
    assert load.at(np.ones(6, int), times).tolist() == [0, 2, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "hidden",
    [
        {},
        {"scheduler": {"max_jobs_per_user": 3}},
        {"scheduler": {"max_cores_per_user": 24}},
        {"scheduler": {"max_jobs_per_user": 3}, "users": {"ada": {"max_jobs": 6}}},
        {"users": {"cai": {"max_jobs": 1}}},
        {"accounts": {"arts": {"max_cores": 32}}},
        {"cluster": {"partition_shares": {"night": 0.5}}},
        {"partitions": {"day": {"max_jobs_per_user": 2}}},
        {"scheduler": {"backfill": "none"}},
        {"scheduler": {"order": "shortest"}},
        {"scheduler": {"delay": "2min"}},
        {"cluster": {"exclusive": True}},
    ],
    ids=str,
)
def test_it_finds_exactly_the_hidden_rule(hidden):
    rules, calibration = found(hidden)
    assert rules == hidden
    assert calibration.error == pytest.approx(0, abs=1e-4)
    assert calibration.held_out_error == pytest.approx(0, abs=1e-4)
    assert calibration.unexplained_share == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("kind", ["pauses", "maintenance"])
def test_it_tells_a_pause_from_maintenance(kind):
    rules, calibration = found({"events": {kind: [{"from": "10d", "to": "11d"}]}})
    assert list(rules["events"]) == [kind]
    (event,) = rules["events"][kind]
    assert seconds(event) == (pytest.approx(10 * DAY, abs=4 * HOUR), 11 * DAY)
    assert calibration.error < 0.05 < calibration.error_before


def test_it_finds_nodes_that_were_down():
    rules, calibration = found({"events": {"outages": [{"from": "10d", "to": "17d", "nodes": 4}]}})
    (event,) = rules["events"]["outages"]
    assert event["nodes"] == 4
    assert seconds(event) == pytest.approx((10 * DAY, 17 * DAY), abs=DAY)
    assert calibration.error < 0.1 < calibration.error_before


def test_it_finds_nights_that_are_kept_for_large_jobs():
    rules, _ = found({"events": {"pauses": [{"from": "6h", "to": "14h", "every": "1d", "min_cores": 8}]}})
    (event,) = rules["events"]["pauses"]
    assert (event["every"], event["min_cores"]) == ("1d", 8)
    assert seconds(event) == (pytest.approx(6 * HOUR, abs=600), 14 * HOUR)


@pytest.mark.parametrize("is_raised", [True, False])
def test_it_finds_a_limit_that_changed_on_a_date(is_raised):
    period = {"from": "0d", "to": "18d"} if is_raised else {"from": "18d"}
    hidden = {
        "scheduler": {"max_jobs_per_user": 5},
        "events": {"limits": [period | {"max_jobs_per_user": 2}]},
    }
    rules, calibration = found(hidden)
    (event,) = rules.pop("events")["limits"]
    assert rules == {"scheduler": {"max_jobs_per_user": 5}}
    assert event.keys() == {*period, "max_jobs_per_user"} and event["max_jobs_per_user"] == 2
    assert parse_duration(event["to" if is_raised else "from"]) == pytest.approx(18 * DAY, abs=DAY / 2)
    assert f"seems to have been {'raised' if is_raised else 'lowered'} at" in calibration.text


def test_it_finds_maintenance_that_repeats():
    rules, calibration = found({"events": {"maintenance": [{"from": "4d", "to": "5d", "every": "10d"}]}})
    (event,) = rules["events"].pop("maintenance")
    assert rules == {"events": {}}
    assert (event["every"], seconds(event)) == ("10d", (pytest.approx(4 * DAY, abs=2 * HOUR), 5 * DAY))
    assert calibration.held_out_error < 0.05 < calibration.held_out_error_before


def test_it_finds_chains_and_they_move_with_their_predecessors():
    workload = submissions()
    jobs = workload.jobs
    follows = (jobs["user"] == "cai") & (jobs["user"].shift() == "cai") & (jobs["submit"].diff() == 1)
    chained = jobs.assign(depends_on=jobs["job_id"].shift().where(follows).astype("category"))
    log = recorded({}, replace(workload, jobs=chained)).jobs.assign(depends_on=jobs["depends_on"])
    calibration = calibrate(CLUSTER, trace=replace(workload, jobs=log))
    assert calibration.scenario.workload.chains.users == ["cai"]

    larger = {"cluster.nodes.0.count": 64}
    true = run(CLUSTER, trace=replace(workload, jobs=chained), settings=larger).metrics["wait_mean_s"]
    inferred = run(calibration.scenario, trace=replace(workload, jobs=log), settings=larger)
    assert inferred.metrics["wait_mean_s"] == pytest.approx(true, rel=0.1)
    # They are read off each week's own starts, so they count for nothing on held-out weeks.
    assert calibration.held_out_error > calibration.error


def test_a_stated_rule_that_the_log_breaks_is_named():
    calibration = calibrate(
        CLUSTER, trace=recorded({}), settings={"scheduler.max_jobs_per_user": 2}, effort=0.1
    )
    assert "The log breaks what is stated: scheduler.max_jobs_per_user." in calibration.notes


def test_a_stated_share_that_the_log_breaks_keeps_no_other_rule_from_being_found():
    log = recorded({"scheduler": {"max_jobs_per_user": 3}})
    calibration = calibrate(CLUSTER, trace=log, settings={"cluster.partition_shares.day": 0.8}, effort=0.1)
    assert "The log breaks what is stated: partitions.day.max_cores." in calibration.notes
    assert calibration.scenario.scheduler.max_jobs_per_user == 3


def test_a_rare_peak_of_use_is_no_size_of_the_cluster():
    log = recorded({})
    jobs = log.jobs.copy()
    jobs.loc[:40, "start"] = jobs["submit"][40]  # as if they had shared cores
    shape = replace(log.machine[0], count=16, cores=4)
    calibration = calibrate(trace=replace(log, jobs=jobs, machine=(shape,)), effort=0.1)
    assert [group.count for group in calibration.scenario.cluster.nodes] == [16]
    assert "more than the nodes' 64 cores in use" in " ".join(calibration.notes)


def test_the_guess_from_the_weeks_before_is_judged_on_the_held_out_weeks():
    submit = np.arange(0, 63 * DAY + 1, DAY // 4)
    waits = np.array([100, 200, 300, 300, 400, 0, 0, 400, 0, 0])[submit // (7 * DAY)]
    log = pd.DataFrame({"submit": submit, "start": submit + waits, "runtime": 60, "cores": 1})
    calibration = calibrate(CLUSTER, trace=log, effort=0.1)
    # Weeks 1, 4 and 7 are held out, and guessed to be 100, 300 and 0.
    assert calibration.held_out_error_as_before == pytest.approx((100 + 100 + 400) / (200 + 400 + 400))
    assert calibration.notes[1].startswith("On weeks that they weren't fitted to")


def test_priorities_are_found_and_no_outage_is_invented_for_them():
    keys = {"order": "multifactor", "fair_share_weight": 0, "partition_priority": {"night": 5_000}}
    rules, calibration = found({"scheduler": keys})
    assert "events" not in rules
    assert rules["partitions"]["night"]["priority"] > rules["partitions"].get("day", {}).get("priority", 0)
    assert calibration.error < 0.05


def test_the_file_replays_alike_without_the_starts_and_keeps_odd_names(tmp_path):
    users = ('a"b', "c.d", "e\nf = 1", "gé", "1", "#")
    hidden = {"users": {"e\nf = 1": {"max_jobs": 1}}, "events": {"pauses": [{"from": "10d", "to": "11d"}]}}
    log = recorded(hidden, submissions(users))
    calibration = calibrate(trace=log.jobs, out=tmp_path / "site.toml")
    assert load_scenario(tmp_path / "site.toml").users["e\nf = 1"].max_jobs == 1

    with_starts = run(tmp_path / "site.toml", trace=log.jobs)
    without = run(tmp_path / "site.toml", trace=log.jobs.drop(columns="start"))
    assert with_starts.jobs["start"].equals(without.jobs["start"])
    assert without.metrics["wait_mean_s"] == pytest.approx(calibration.wait_mean_s)
    assert with_starts.metrics["moving_wait_error"] == pytest.approx(calibration.error, abs=1e-4)


def test_what_is_stated_is_kept_as_it_was_written(tmp_path):
    stated = """
        scheduler = { max_jobs_per_user = 5, backfill = "shortest" }
        workload.load = 1.5
        cluster.nodes = [{ name = "old", count = 20, cores = 4, memory = "64GiB", boot_time = "2min" }]
        events.maintenance = [{ from = "3d", to = "3d 2h" }]
    """
    (tmp_path / "site.toml").write_text(stated)
    calibration = calibrate(tmp_path / "site.toml", trace=recorded({"scheduler": {"max_jobs_per_user": 3}}))
    tables = tomllib.loads(calibration.text)
    for name, table in tomllib.loads(stated).items():
        assert table.items() <= tables[name].items()
    assert "workload.load is kept, but was left out of the fit." in calibration.notes


def test_workers_give_the_same_file_and_progress_ends_complete():
    log = recorded({"scheduler": {"order": "multifactor", "max_jobs_per_user": 4}})
    steps = []
    alone = calibrate(CLUSTER, trace=log, effort=0.3, progress=lambda *step: steps.append(step))
    assert calibrate(CLUSTER, trace=log, effort=0.3, workers=2).text == alone.text
    assert steps[0][0] < steps[-1][0] == steps[-1][1]


def test_a_log_without_starts_or_without_waits_gives_no_rules(tmp_path):
    log = submissions()
    assert not calibrate(trace=log, out=tmp_path / "site.toml").fitted
    assert not list(tmp_path.iterdir())
    prompt = calibrate(trace=log.jobs.assign(start=log.jobs["submit"]))
    assert prompt.rules == []
    assert prompt.notes[0].startswith("No job waited")


def test_it_refuses_at_once_to_replace_a_users_file(tmp_path):
    (tmp_path / "site.toml").write_text("seed = 1")
    with pytest.raises(InputError, match=r"site\.toml"):
        calibrate(trace=recorded({}), out=tmp_path / "site.toml", progress=lambda *_: pytest.fail("it began"))
    assert (tmp_path / "site.toml").read_text() == "seed = 1"


def test_the_command_prints_the_evidence_and_names_a_log_without_starts(batchcast, tmp_path):
    columns = ["submit", "start", "runtime", "time_limit", "cores", "user"]
    jobs = recorded({"scheduler": {"max_jobs_per_user": 3}}).jobs[columns]
    jobs.to_csv(tmp_path / "jobs.csv", index=False)
    done = batchcast("calibrate", "--trace", "jobs.csv", "--out", "site.toml")
    assert "No user ran more than 3 jobs at once" in done.stdout
    assert load_scenario(tmp_path / "site.toml").scheduler.max_jobs_per_user == 3

    jobs.drop(columns="start").to_csv(tmp_path / "bare.csv", index=False)
    refused = batchcast("calibrate", "--trace", "bare.csv", "--out", "other.toml")
    assert refused.returncode == 2
    assert "records the starts of 0 jobs" in refused.stderr


def test_masons_limit_is_found(data):
    calibration = calibrate(trace=data / "logs/torque/mason", effort=0.3, workers=1)
    assert calibration.scenario.scheduler.max_jobs_per_user == 10
    assert calibration.held_out_error < 0.6 < calibration.held_out_error_before
    assert {kind for rule in calibration.rules if rule.dated for kind in rule.settings["events"]} == {
        "maintenance"
    }
