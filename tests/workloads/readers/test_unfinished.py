"""Jobs that were still running or waiting when a log was written, and the period that such a log covers."""

import json

import pytest

from batchcast.experiments import advise, run, score_runtime
from batchcast.workloads.inspection import inspect
from batchcast.workloads.readers import read
from batchcast.workloads.writers import write

HOUR = 3_600
DAY = 86_400
ZERO = 1_750_000_000
NOW = 20 * DAY
HEADER = "JobID|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|State|NCPUS"


def row(job, submit, start, runtime, state="COMPLETED", limit=7 * DAY, held=False):
    end = start + runtime if state == "COMPLETED" else None
    times = (submit, None if held else submit, start, end)
    cells = ["Unknown" if time is None else ZERO + time for time in times]
    return "|".join(map(str, [job, *cells, runtime, limit // 60, state, 8]))


def dump(*rows):
    return "\n".join([HEADER, *rows]) + "\n"


def full_cluster():
    """The start and the run time by NOW of each job on four nodes. Three run long jobs, back to back."""
    long = [(start, 6 * DAY) for node in range(3) for start in range(-node * DAY - HOUR, NOW, 6 * DAY)]
    short = [(start, 6 * HOUR) for start in range(-HOUR, NOW, 6 * HOUR)]
    return [(start, min(length, NOW - start), start + length <= NOW) for start, length in long + short]


def as_sacct(jobs):
    states = {True: "COMPLETED", False: "RUNNING"}
    return dump(*(row(n, start, start, ran, states[ended]) for n, (start, ran, ended) in enumerate(jobs, 1)))


def as_json(jobs):
    def job(number, start, ran, ended):
        time = {"submission": ZERO + start, "start": ZERO + start, "elapsed": ran}
        time["end"] = ZERO + start + ran if ended else 0
        state = {"current": ["COMPLETED" if ended else "RUNNING"]}
        return {"job_id": number, "state": state, "time": time, "required": {"CPUs": 8}}

    return json.dumps({"jobs": [job(number, *each) for number, each in enumerate(jobs, 1)]})


def pbs(kind, job, start=0, end=None):
    text = f"ctime={ZERO + start} start={ZERO + start} Resource_List.ncpus=8 Resource_List.walltime=168:00:00"
    if end is not None:
        text += f" end={ZERO + end} Exit_status=0"
    return f"06/15/2025 12:00:00;{kind};{job}.server;{text}\n"


def as_pbs(jobs):
    starts = [pbs("Q", n) + pbs("S", n, start) for n, (start, _, _) in enumerate(jobs, 1)]
    ends = [pbs("E", n, start, start + ran) for n, (start, ran, ended) in enumerate(jobs, 1) if ended]
    return "".join(starts + ends)


def as_table(jobs):
    rows = [f"{ZERO + at},{ZERO + at},{ZERO + at + ran if ended else ''},8" for at, ran, ended in jobs]
    return "\n".join(["submit,start,end,cores", *rows])


def as_table_with_states(jobs):
    rows = [
        f"{ZERO + at},{ZERO + at},{ran if ended else 0},8,{'done' if ended else 'Running'}"
        for at, ran, ended in jobs
    ]
    return "\n".join(["submit,start,runtime,cores,status", *rows])


def snapshot(folder, *days):
    (folder / "jobs").mkdir()
    (folder / "snapshot.txt").write_text(f"Format=1\nSince={ZERO}\nUntil={ZERO + NOW}\n")
    for number, text in enumerate(days):
        (folder / f"jobs/{number}.txt").write_text(text)
    return read(folder)


@pytest.mark.parametrize("log", [as_sacct, as_json, as_pbs, as_table, as_table_with_states])
def test_a_full_cluster_is_full_to_the_end(load, log):
    workload = load(log(full_cluster()))
    found = inspect(workload)
    assert (found["states"]["running"], found["dropped"], found["cores"]) == (4, {}, 32)
    assert found["utilisation"] > 0.999
    assert workload.origin + workload.period[1] >= ZERO + NOW - HOUR
    assert any("Still running when the log ends: 4 jobs" in line for line in workload.assumptions)


def test_pbs_starts_are_remembered_across_blocks(load, small_blocks):
    assert inspect(load(as_pbs(full_cluster())))["states"]["running"] == 4


def test_a_snapshot_is_replayed_full_from_its_first_day_to_its_last(tmp_path):
    workload = snapshot(tmp_path, as_sacct(full_cluster()))
    assert [workload.origin + time for time in workload.period] == [ZERO, ZERO + NOW]
    metrics = run(trace=workload).metrics
    assert [metrics["core_utilisation"], metrics["recorded_utilisation"]] == pytest.approx([1, 1])


@pytest.mark.parametrize("log", [as_sacct, as_pbs, as_table])
def test_a_log_of_ended_jobs_is_not_measured_where_the_running_ones_are_missing(load, log):
    workload = load(log([job for job in full_cluster() if job[2]]))
    assert inspect(workload)["utilisation"] > 0.995
    assert 13 * DAY < workload.origin + workload.period[1] - ZERO < 16 * DAY
    assert any("That time is not measured" in line for line in workload.assumptions)


def test_a_dump_of_a_past_period_is_not_measured_while_its_jobs_drain(load):
    workload = load(as_sacct([job for job in full_cluster() if job[0] < NOW - 3 * DAY]))
    assert inspect(workload)["states"]["running"] == 2
    assert inspect(workload)["utilisation"] == 1


def test_long_jobs_that_all_end_with_the_log_leave_its_period_whole(load):
    workload = load(as_sacct([(day * DAY, DAY, True) for day in range(20)]))
    assert workload.period == (0, 20 * DAY)


def test_jobs_from_before_the_first_day_start_no_sooner_than_they_did(tmp_path):
    """They waited for jobs that the snapshot lacks."""
    rows = [
        row(1, -9 * DAY, -DAY, 7 * DAY),
        row(2, -8 * DAY, 6 * DAY, 7 * DAY),
        row(3, DAY, 13 * DAY, 7 * DAY, "RUNNING"),
    ]
    result = run(trace=snapshot(tmp_path, dump(*rows)))
    assert result.jobs["start"].tolist() == result.jobs["recorded_start"].tolist()
    assert (result.metrics["core_utilisation"], result.metrics["wait_mean_s"]) == (1, 12 * DAY)


def test_what_happened_while_a_snapshot_was_collected_is_not_measured(tmp_path):
    workload = snapshot(tmp_path, dump(row(1, 0, 0, DAY), row(2, NOW - DAY, NOW - DAY, DAY + HOUR)))
    assert workload.period == (0, NOW)


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_latest_record_of_a_job_counts(tmp_path, order):
    earlier = dump(
        row(1, 0, 0, 50, "RUNNING"),
        row(2, 0, 0, 50, "RUNNING"),
        row(3, 0, None, 0, "PENDING"),
        row(4, 0, 0, 70, "RUNNING"),
        row("5_[1-9]", 0, None, 0, "PENDING"),
    )
    later = dump(
        row(1, 0, 0, 60),
        row(2, 0, 0, 70, "RUNNING"),
        row(3, 0, 60, 10, "RUNNING"),
        row(4, 0, 0, 70),
        row("5_[3-9]", 0, None, 0, "PENDING"),
    )
    workload = snapshot(tmp_path, *[earlier, later, later][::order])
    assert workload.jobs[["runtime", "state"]].to_numpy().tolist() == [
        [60, "completed"],
        [70, "running"],
        [10, "running"],
        [70, "completed"],
    ]
    assert workload.dropped == {"still waiting": 7}


def test_waiting_jobs_are_counted_with_their_wait_so_far(tmp_path):
    rows = [
        row(1, 0, 0, DAY, "SUSPENDED"),
        row(2, NOW - 8 * HOUR, None, 0, "PENDING"),
        row("3_[1-3]", NOW - 4 * HOUR, None, 0, "PENDING"),
        row(4, 0, None, 0, "PENDING", held=True),
    ]
    workload = snapshot(tmp_path, dump(*rows))
    assert workload.jobs[["runtime", "state"]].to_numpy().tolist() == [[DAY, "running"]]
    assert workload.dropped == {"still waiting": 4, "still held": 1}
    assert any("4 jobs, for 5 h so far on average" in line for line in workload.assumptions)


def test_advice_says_that_a_queue_is_left_out(load, tmp_path):
    ran = [row(hour, hour * HOUR, hour * HOUR, HOUR) for hour in range(1, 41)]
    workload = load(dump(*ran, row("50_[1-30]", DAY, None, 0, "PENDING")))
    cluster = {"cluster": {"nodes": [{"count": 1, "cores": 8}]}}
    advice = advise(cluster, trace=workload, out=tmp_path / "advice", workers=1)
    assert "30 jobs that still waited" in advice.trust


def test_a_runaway_job_holds_no_nodes(load):
    runaway = row(1, 0, 0, NOW, "RUNNING", limit=DAY)
    assert load(dump(runaway, row(2, 0, 0, HOUR))).dropped == {"no end recorded": 1}
    site_without_limits = dump(runaway, row(2, 0, 0, NOW, limit=HOUR))
    assert load(site_without_limits).dropped == {}


def test_a_blank_end_long_ago_is_no_running_job(load):
    workload = load(as_table([(0, 0, False), (0, HOUR, True), (NOW, HOUR, True)]))
    assert (len(workload.jobs), workload.dropped) == (2, {"no end recorded": 1})


def test_nor_does_a_long_limit_make_it_one(load):
    titles, *rows = as_table([(0, 0, False), (0, HOUR, True), (NOW, HOUR, True)]).splitlines()
    workload = load("\n".join([f"{titles},time_limit", *(f"{row},365-00:00:00" for row in rows)]))
    assert (workload.jobs["runtime"].tolist(), workload.dropped) == ([HOUR, HOUR], {"no end recorded": 1})


def test_pbs_jobs_without_an_end(load):
    lost = pbs("S", 1)
    requeued = pbs("Q", 2) + pbs("S", 2, NOW - DAY) + pbs("R", 2, NOW - DAY)
    rerun = pbs("S", 3, NOW - DAY) + pbs("R", 3, NOW - DAY) + pbs("S", 3, NOW - HOUR) + pbs("Q", 3)
    out_of_order = pbs("E", 4, NOW - 60, NOW) + pbs("S", 4, NOW - 60)
    workload = load(lost + requeued + rerun + out_of_order)
    assert workload.jobs[["job_id", "runtime"]].to_numpy().tolist() == [["3", HOUR], ["4", 60]]
    assert workload.dropped == {
        "no end recorded": 1,
        "still waiting": 1,
        "rerun (earlier attempt not recorded)": 2,
    }


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_running_jobs_survive_conversion(load, tmp_path, name):
    workload = load(as_sacct(full_cluster()))
    write(workload, tmp_path / name)
    assert read(tmp_path / name).jobs.equals(workload.jobs)


def test_running_jobs_are_not_scored(load):
    workload = load(dump(row(1, 0, 0, DAY, limit=DAY), row(2, 0, 0, HOUR, "RUNNING", limit=DAY)))
    assert score_runtime(workload, ["oracle"], warm_up=0).scores["accuracy"].tolist() == [1, 1]


def test_a_running_job_has_not_failed_and_teaches_no_predictor(load):
    workload = load(dump(row(1, 0, 0, HOUR, "RUNNING"), row(2, 0, 0, DAY)))
    seen = []

    class Learner:
        def predict(self, job, requested):
            return None

        def observe(self, ended):
            seen.append(ended.value)

    result = run(trace=workload, settings={"runtime.predictor": Learner()})
    assert (seen, result.metrics["jobs_failed_in_log"]) == ([DAY], 0)
