"""Tables whose sizes and times are not cores and seconds, and whose states are not our words."""

import json

import pandas as pd
import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read

SECONDS = [30, 600, 3_600, 7_201, 45_000, 170_000]
UNIX = 1_700_000_000


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def times(seconds, factor):
    return [second * factor for second in seconds]


def test_nodes_without_cores_are_taken_whole(load):
    text = table(submit=0, runtime=[60, 60], nnodes=[3, 1], cpu_hours=[6, 2], mem=100, avg_cpu_power=200)
    workload = load(text, memory_scope="core")
    assert workload.jobs[["cores", "nodes", "memory_requested_mib"]].to_numpy().tolist() == [
        [3, 3, 300],
        [1, 1, 100],
    ]
    assert [(shape.count, shape.cores) for shape in workload.machine] == [(4, 1)]
    assert "a core stands for a node" in " ".join(workload.assumptions)


def test_a_column_that_may_be_the_cores_is_not_passed_over(load):
    with pytest.raises(InputError, match="no column for cores among"):
        load(table(submit=[0], runtime=60, nodes=2, cpus_granted=64))


@pytest.mark.parametrize(
    ("columns", "cores"),
    [
        ({"cpu_milli": [8_000, 500]}, [8, 1]),
        ({"millicores": [8_000, 1_500]}, [8, 2]),
        ({"milliCPU": [8_000, 2_000]}, [8, 2]),
        ({"CPU request (m)": [8_000, 2_000]}, [8, 2]),
        ({"requested_millicores": [8_000, 2_000]}, [8, 2]),
        ({"cpu": ["8", "2500m"]}, [8, 3]),
        ({"CPU(s)": [8, 2]}, [8, 2]),
        ({"cores": [8_000, 2_000]}, [8_000, 2_000]),
        ({"cpus": [8_000, 2_000], "nodes": [80, 20]}, [8_000, 2_000]),
        ({"nodes": [2, 3], "ppn": [16, 4]}, [32, 12]),
        ({"cpu_hours": [1, 2], "cpu_s": 9, "cores_min": 1, "cpu_num": [8, 2]}, [8, 2]),
    ],
)
def test_ways_to_count_cores(load, columns, cores):
    assert load(table(submit=0, runtime=60, **columns)).jobs["cores"].tolist() == cores


def test_gpu_hours_are_no_gpus(load):
    assert load(table(submit=[0], runtime=60, cores=1, gpu_hours=2)).jobs["gpus"].isna().all()


def test_a_kubernetes_trace(load):
    pods = {"creation_time": [0, 5, 9], "scheduled_time": [2, 5, None], "deletion_time": [62, 35, 20]}
    workload = load(table(cpu_milli=[4_000, 250, 1_000], memory=["2Gi", "512Mi", "1Gi"], **pods))
    columns = ["start", "runtime", "cores", "memory_requested_mib"]
    assert workload.jobs[columns].to_numpy().tolist() == [[2, 60, 4, 2_048], [5, 30, 1, 512]]
    assert workload.dropped == {"never ran": 1}
    assert "Jobs hold whole cores, so their fractions are rounded up." in workload.assumptions


@pytest.mark.parametrize("ticks", [1_000, 1_000_000, 1_000_000_000])
def test_whole_seconds_in_a_finer_unit_are_recognised(load, ticks):
    workload = load(table(submit=UNIX, cores=1, duration=times(SECONDS, ticks)))
    assert workload.jobs["runtime"].tolist() == pytest.approx(SECONDS)
    assert "all are whole seconds in it" in workload.assumptions[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"submit_ms": [0, 2e9], "runtime": [60, 900]},
        {"submit (µs)": [0, 2e12], "Run time (millisec)": [6e4, 9e5]},
        {"submit_ms": [UNIX * 1e3, UNIX * 1e3 + 2e9], "runtime_min": [1, 15]},
        {
            "submit": [1e3, 2e9 + 1e3],
            "start": [1e3, 2e9 + 1e3],
            "end": [61e3, 2.000901e9],
            "runtime": [60, 900],
        },
    ],
)
def test_large_times_in_a_fine_unit_are_no_unix_times(load, columns):
    jobs = load(table(cores=1, **columns)).jobs
    assert jobs["submit"].tolist() == pytest.approx([0, 2e6])
    assert jobs["runtime"].tolist() == pytest.approx([60, 900])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"duration": [61_234, 3_600_517]}, r'run for up to 41.7 d; .*runtime = "duration \(ms\)"'),
        ({"runtime": times(SECONDS, 1_000)}, r'runtime = "runtime \(ms\)"'),
        ({"elapsed": [61_234, 90_517], "walltime": "00:05:00"}, "20 times as long as their limits"),
        ({"elapsed": range(9_000, 99_001, 9_000)}, "every run time is a multiple of 1,000"),
        ({"submit": UNIX * 1_000, "duration": [61_234, 600_517]}, "jobs would run for up to"),
        ({"runtime": 60, "wait": [5, 36_000_517]}, r'wait for up to .* wait = "wait \(ms\)"'),
        ({"submit": [7, 9], "start": [7, 9], "end": [99, 7_200_123]}, r'start = "start \(ms\)", end ='),
        ({"submit": [7, 2_000_000_123], "runtime_s": 60}, "the submissions would span 63 years"),
        ({"runtime": 60, "cpu": [500, 4_000]}, r'cpu is typically 2,250, .*cores = "cpu \(millicores\)"'),
        ({"runtime": 60, "cpu": [3_152, 4_000], "nodes": 1}, "may be thousandths of a core"),
    ],
)
def test_implausible_figures_ask_for_their_unit(load, columns, message):
    with pytest.raises(InputError, match=message):
        load(table(**{"submit": UNIX, "cpu": 1} | columns))


def test_a_few_long_jobs_under_our_own_title_are_believed(load):
    assert load(table(submit=0, runtime=[60, 5_184_000], cores=1)).jobs["runtime"].max() == 5_184_000


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("runtime=duration (ms),cores=cpu (millicores),memory_requested_mib=mem (GB)", [3_600.5, 1, 2_048]),
        ({"runtime": "duration (s)", "cores": "cpu (cores)"}, [3_600_500, 700, 2]),
        ({"runtime": "duration (ms)", "cores": "cpu (percent)"}, [3_600.5, 7, 2]),
    ],
)
def test_the_user_states_a_unit(load, columns, expected):
    jobs = load(table(submit=UNIX, duration=[3_600_500, 9], cpu=[700, 4_000], mem=2), columns=columns).jobs
    assert jobs[["runtime", "cores", "memory_requested_mib"]].iloc[0].tolist() == expected


@pytest.mark.parametrize(
    ("title", "mib"),
    [("mem_gi", 2_048), ("Memory (G)", 2_048), ("memory_megabytes", 2), ("mem_k", 2 / 1_024)],
)
def test_units_of_memory_in_titles(load, title, mib):
    assert load(table(submit=[0], runtime=5, cores=1, **{title: 2})).jobs["memory_requested_mib"][0] == mib


@pytest.mark.parametrize(
    ("columns", "states"),
    [
        ({"exit_status": [0, 0], "exit_status_text": ["Passed", "Failed"]}, ["completed", "failed"]),
        ({"Job Outcome": ["Succeeded", "OOMKilled"]}, ["completed", "out_of_memory"]),
        ({"result": ["timed-out", "Aborted"]}, ["timed_out", "cancelled"]),
        ({"state_name": ["CD", "CANCELLED by 5"]}, ["completed", "cancelled"]),
        ({"exit_status": [0, -11]}, ["completed", "failed"]),
        ({"exit_code": ["0:0", "0:9"]}, ["completed", "failed"]),
        ({"exit_code": [0, 10], "status": ["timeout", "done"]}, ["timed_out", "completed"]),
    ],
)
def test_titles_and_words_for_states(load, columns, states):
    assert load(table(submit=0, runtime=5, cores=1, **columns)).jobs["state"].tolist() == states


def test_unknown_states_are_pointed_out(load):
    workload = load(table(submit=0, runtime=5, cores=1, status=[1, 0]))
    assert workload.jobs["state"].isna().all()
    assert "Values of status such as '1' are not known states" in " ".join(workload.assumptions)


def batsim(nb_res, *sizes):
    jobs = [{"id": float(row), "subtime": 0, "res": res, "profile": 5.0} for row, res in enumerate(sizes)]
    return json.dumps({"nb_res": nb_res, "jobs": jobs, "profiles": {"5": {"type": "delay", "delay": 5}}})


@pytest.mark.parametrize("nb_res", [8, 8.0, "8"])
def test_batsim_with_floats_for_whole_numbers(load, nb_res):
    workload = load(batsim(nb_res, 8.0, 6, 2.5))
    assert [(shape.count, shape.cores) for shape in workload.machine] == [(8, 1)]
    assert workload.jobs[["job_id", "cores"]].to_numpy().tolist() == [["0", 8], ["1", 6]]
    assert workload.dropped == {"unreadable": 1}


@pytest.mark.parametrize("nb_res", [8.5, 0, True, "many", [8]])
def test_batsim_with_no_sound_size(load, nb_res):
    with pytest.raises(InputError, match='"nb_res" must be a whole number above 0'):
        load(batsim(nb_res, 1))


def test_kestrel_counts_only_nodes(data):
    path = data / "logs/parquet/kestrel-power.parquet"
    rows = pd.read_parquet(path)
    jobs = read(path).jobs
    seconds = (rows["end"] - rows["start"]).dt.total_seconds().clip(lower=1)
    assert len(jobs) == len(rows)
    assert jobs["cores"] @ jobs["runtime"] == rows["nodes"] @ seconds
    assert (jobs["start"] - jobs["submit"]).sum() == (rows["start"] - rows["submit"]).dt.total_seconds().sum()


def test_a_pods_times_give_way_to_a_wait_and_a_run_time(load):
    text = table(submit=[0, 5], wait=[7, 9], runtime=60, cores=1, scheduled_time=[0, 5], deleted_at="never")
    assert load(text).jobs["start"].tolist() == [7, 14]


def tasks(durations, every=10_800, title="submission_time", **others):
    submit = [UNIX + every * place for place in range(len(durations))]
    return table(**{title: submit}, duration=list(durations), cpu_count=4, **others)


def test_a_whole_opendc_table_is_in_milliseconds(load):
    workload = load(tasks([600_000, 2_000], cpu_capacity=2_400, mem_capacity=1_024))
    assert workload.jobs["runtime"].tolist() == [600, 2]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (tasks(range(30_000, 70_000, 1_000)), "those of OpenDC"),
        (tasks(range(600_123, 600_163)), "those of OpenDC"),
        (tasks(range(600_123, 600_163), title="submit"), "outlast the log"),
    ],
    ids=["round", "odd", "other titles"],
)
def test_durations_that_may_be_milliseconds_need_their_unit(load, text, doubt):
    with pytest.raises(InputError, match=doubt):
        load(text)
    in_ms = load(text, columns={"runtime": "duration (ms)"}).jobs["runtime"]
    in_seconds = load(text, columns={"runtime": "duration (s)"}).jobs["runtime"]
    assert in_ms.tolist() == pytest.approx((in_seconds / 1_000).tolist(), abs=1)


@pytest.mark.parametrize(
    ("durations", "every", "title"),
    [
        (range(1_000, 13_000, 1_000), 60, "submission_time"),
        (range(30_000, 70_000, 1_000), 60, "submit"),
        (range(600_123, 600_163), 0, "submit"),
        (range(600_123, 600_163), 60, "submit"),
    ],
)
def test_round_or_long_seconds_stay_seconds(load, durations, every, title):
    assert load(tasks(durations, every, title)).jobs["runtime"].tolist() == list(durations)
