"""Made-up records of LSF, PBS, Grid Engine, Batsim and SWF, with the traps of each format."""

import json

import pytest

from batchcast.workloads.errors import InputError

GIB = 1_024


def lsf(job=1, hosts='1 "h1"', request="", effective="", peak_kib=0, start=1_700_000_060, info=0, tail=""):
    return (
        f'"JOB_FINISH" "10.1" 1700000180 {job} 1000 0 4 1700000000 0 0 {start} "ann" "normal" '
        f'"{request}" "" "" "login" "/a b" "" "" "" "1700000000.31" 0 {hosts} {32 if info else 64} 1.0 '
        f'"say ""hi"" x" "cmd \\" '
        f'{"0 " * 19}"" "proj" 0 4 "" "" 0 {peak_kib} 0 "" "" "" "" 0 "" {info} '
        f'"" -1 "" "" "" "" -1 "" "" 0 "" 0 "" "" 1 1058 "1" 0 600 0 0 "{effective}" ""{tail}\n'
    )


FOUR_SLOTS = '4 "h1" "h1" "h1" "h1"'


def test_lsf_slots_are_not_hosts(load):
    jobs = load(lsf(1, FOUR_SLOTS) + lsf(2, '2 "4*h1" "4*h2"', info=16, tail=" 0.5 0.5 0.0")).jobs
    assert jobs[["cores", "nodes", "runtime", "time_limit"]].to_numpy().tolist() == [
        [4, 1, 120, 600],
        [8, 2, 120, 600],
    ]
    assert (jobs.name[0], jobs.state.tolist()) == ('say "hi" x', ["completed", "out_of_memory"])


def test_lsf_counts_what_it_skips(load):
    workload = load(
        lsf(1) + lsf(2, "0", start=0) + lsf(3).replace('"ann"', '"ann') + lsf(4) + '"JOB_RESIZE" "1"\n'
    )
    assert (workload.jobs.job_id.tolist(), workload.dropped) == (
        ["1", "4"],
        {"never ran": 1, "unreadable": 1},
    )


def test_lsf_request_is_the_effective_one(load):
    job = load(lsf(effective="select[mem>9] rusage[mem=8000.00] ", peak_kib=2**20)).jobs.iloc[0]
    assert (job.memory_requested_mib, job.memory_peak_mib) == (8_000, GIB)


@pytest.mark.parametrize(
    ("request_text", "peak_mib", "options", "mib"),
    [
        ("rusage[mem=1000] span[hosts=1]", 500, {}, 1_000),
        ("rusage[mem=1000] span[hosts=1]", 3_000, {}, 4_000),
        ("rusage[mem=1000] span[hosts=1]", 500, {"memory_scope": "core"}, 4_000),
        ("rusage[mem=16]", 8_000, {}, 16 * GIB),
        ("rusage[mem=16]", 10, {}, 16),
        ("rusage[mem=16]", 10, {"memory_unit": "GB"}, 16 * GIB),
        ("rusage[mem=6291456]", 3_000, {}, 6 * GIB),
        ("rusage[swp=5:mem=2GB/task]", 100, {"memory_scope": "job"}, 8 * GIB),
        ("rusage[mem=(500 2000):duration=(1 2)]", 100, {}, 2_000),
    ],
)
def test_lsf_unit_and_scope(load, request_text, peak_mib, options, mib):
    workload = load(lsf(1, FOUR_SLOTS, request_text, peak_kib=peak_mib * 1_024), **options)
    assert workload.jobs.memory_requested_mib[0] == mib
    if not options:
        assert sum("LSF doesn't record" in sentence for sentence in workload.assumptions) == 2


@pytest.mark.parametrize(
    ("request_text", "mib", "gpus"),
    [
        ("1*{rusage[mem=8GB/task]} + 5*{rusage[mem=1GB/task:ngpus_physical=1/task]}", 13 * GIB, 5),
        ("2*{rusage[mem=8GB/host,ngpus_physical=2]} + {rusage[mem=1GB/host]}", 10 * GIB, 2),
        ("{rusage[mem=3GB/job]} || {rusage[mem=9GB/job]}", 3 * GIB, 0),
        ("rusage[ngpus_physical=2.00/host:mem=1GB/job]", GIB, 6),
    ],
)
def test_lsf_each_part_of_a_request_applies_to_its_own_slots(load, request_text, mib, gpus):
    jobs = load(lsf(1, '3 "2*h1" "3*h2" "1*h3"', request_text) + lsf(2)).jobs
    assert (jobs.memory_requested_mib[0], jobs.gpus.fillna(0)[0]) == (mib, gpus)
    assert jobs.memory_requested_mib.count() == 1


def test_lsf_suspensions_and_whole_hosts(load):
    suspended = lsf(1, FOUR_SLOTS, tail=' -1 "" -1 0 "" 0 0 "" 30 "work"')
    exclusive = lsf(2, start=1_700_000_150).replace(" 1000 0 4 ", " 1000 66 4 ")
    jobs = load(suspended + exclusive).jobs
    assert (jobs.runtime[0], jobs.cores[1], jobs.exclusive.notna().tolist()) == (30, 4, [False, True])


def pbs(job, text, kind="E"):
    times = "ctime=1709629000 start=1709629200 end=1709632800"
    return f"03/05/2024 10:00:00;{kind};{job}.srv;user=u1 {times} {text}\n"


def test_torque(load):
    text = pbs(40, "exec_host=n1/0,4-6+n2/3 resources_used.cput=7000 resources_used.walltime=01:00:00")
    text += pbs(
        41, "Resource_List.nodes=2:ppn=3:gpus=1 Resource_List.pmem=1gb jobname='a \"b\" c' Exit_status=-11"
    )
    text += pbs(42, "exec_host=n1/0+n1/1 etime=1709629100 resources_used.walltime=600 resources_used.mem=0kb")
    jobs = load(text).jobs
    assert (jobs.cores.tolist(), jobs.nodes[0], jobs.gpus[1]) == ([5, 6, 2], 2, 2)
    assert jobs.runtime.tolist() == [3_600, 3_600, 600]  # the last was suspended
    assert (jobs.name[1], jobs.state[1], jobs.memory_requested_mib[1]) == ('a "b" c', "timed_out", 6 * GIB)
    assert (jobs.eligible[2], jobs.memory_peak_mib.count()) == (100, 0)


def test_pbs_pro(load):
    asked = "Resource_List.select=2:ncpus=4:mem=1gb Resource_List.mem=2147483648 Resource_List.nodect=2"
    text = pbs("7[1]", f"exec_host=a/2*4+a/3*4 {asked} resources_used.mem=128mw Exit_status=-27")
    workload = load(text + pbs("7[]", asked) + pbs(8, "", "D") + pbs(9, "", "Q") + pbs("7[1]", "", "D"))
    job = workload.jobs.iloc[0]
    assert (job.job_id, job.cores, job.nodes, job.state) == ("7[1]", 8, 1, "out_of_memory")
    assert (job.memory_requested_mib, job.memory_peak_mib) == (2 * GIB, GIB)
    assert workload.dropped == {"array parent": 1, "never ran": 1, "still waiting": 1}


@pytest.mark.parametrize(("options", "peaks"), [({}, [6, 1]), ({"memory": "resident"}, [1, 1])])
def test_pbs_peak_is_of_the_kind_requested(load, options, peaks):
    used = "exec_host=a/0 resources_used.mem=1gb resources_used.vmem=6gb"
    jobs = load(
        pbs(1, f"Resource_List.vmem=8gb {used}") + pbs(2, f"Resource_List.mem=8gb {used}"), **options
    ).jobs
    assert (jobs.memory_peak_mib / GIB).tolist() == peaks


@pytest.mark.parametrize(
    "asked",
    [
        "nodes=2:ppn=1:gpu=2",
        "nodect=2:ppn=1:gpu=2",
        "nodes=1:ppn=4 Resource_List.gpu=4",
        "select=ncpus=1:ngpus=2+2:ncpus=1:ngpus=1",
    ],
)
def test_pbs_spellings_of_gpus(load, asked):
    assert load(pbs(1, f"Resource_List.{asked}")).jobs.gpus[0] == 4


def test_pbs_totals_come_from_the_chunks(load):
    job = load(pbs(1, "Resource_List.select=2:ncpus=3:mem=2gb+mem=512MB")).jobs.iloc[0]
    assert (job.cores, job.memory_requested_mib) == (7, 4.5 * GIB)


def test_pbs_a_signal_past_a_limit_is_no_deletion(load):
    asked = "Exit_status=271 Resource_List.mem=1gb Resource_List.walltime"
    text = pbs(1, f"{asked}=3500") + pbs(2, f"{asked}=7200") + pbs(3, f"{asked}=7200 resources_used.mem=2gb")
    assert load(text).jobs.state.tolist() == ["timed_out", "cancelled", "out_of_memory"]


def test_pbs_an_exclusive_job_holds_its_hosts(load):
    full = pbs(1, "exec_host=n1/0*16+n2/0*16")
    workload = load(full + pbs(2, "exec_host=n1/0*2+n2/0*2 Resource_List.place=scatter:exclhost"))
    assert (workload.jobs.cores.tolist(), workload.jobs.exclusive[1]) == ([32, 32], True)
    assert "Exclusive" in workload.assumptions[0]


def test_a_rerun_waits_for_the_run_before_it(load):
    first = pbs(1, "resources_used.walltime=3600", "R")
    second = pbs(1, "").replace("start=1709629200 end=1709632800", "start=1709633000 end=1709634000")
    assert load(first + second).jobs.eligible.tolist() == [0, 3_800]


def test_grid_engine_scopes_and_soft_requests(load):
    scoped = "-scope global -hard -l h_rt=60,h_vmem=2G -scope master -hard -l h_vmem=9G,gpu=1 -pe mpi 4"
    soft = "-l excl=true -soft -l h_vmem=9G"
    jobs = load(grid(category=scoped, slots=4) + grid(number=51, category=soft)).jobs
    assert (jobs.memory_requested_mib[0], jobs.gpus[0], jobs.time_limit[0]) == (15 * GIB, 1, 60)
    assert (jobs.memory_requested_mib.count(), jobs.exclusive[1]) == (1, True)


def grid(name="job", number=50, scale=1, category="NONE", task="NONE", slots=1, maxvmem=2**30):
    times = ":".join(str(time * scale) for time in (1_700_000_000, 1_700_000_060, 1_700_000_180))
    return (
        f"q:h1:g:u1:{name}:{number}:sge:0:{times}:0:0:120.000:1.0:1.0:2048:{'0:' * 14}proj:dept:smp:"
        f"{slots}:0:1.0:99.0:0.0:{category}:0.0:{task}:{maxvmem}:0:0\n"
    )


@pytest.mark.parametrize("scale", [1, 1_000])
def test_grid_engine_seconds_and_milliseconds(load, scale):
    workload = load(grid(scale=scale))
    assert (workload.origin, workload.jobs.start[0], workload.jobs.runtime[0]) == (1_700_000_000, 60, 120)


def test_grid_engine_colons_in_values(load):
    jobs = load(grid("a:b", 51) + grid(number=52, category="-l h_rt=1:00:00,mem_free=1g")).jobs
    assert (jobs.job_id.tolist(), jobs.name[0], jobs.submit.tolist()) == (["51", "52"], "a:b", [0, 0])
    assert (jobs.time_limit[1], jobs.memory_peak_mib[1]) == (3_600, 2)
    assert jobs.memory_requested_mib[1] == pytest.approx(1e9 / 2**20)


def test_grid_engine_memory_is_per_slot_and_tasks_fold(load, small_blocks):
    asked = {"category": "-l h_vmem=4G -pe smp 8", "slots": 8}
    text = grid(task="1.h2", **asked) + "".join(grid(number=n) for n in range(60, 70)) + grid(**asked)
    job = load(text).jobs.iloc[0]
    assert (job.job_id, job.memory_requested_mib, job.memory_peak_mib) == ("50", 32 * GIB, 2 * GIB)
    assert load(text, memory_scope="job").jobs.memory_requested_mib[0] == 4 * GIB


@pytest.mark.parametrize("key", ["eusage", "usage"])
def test_grid_engine_json_lines(load, key):
    record = {
        "job_number": 5,
        "slots": 2,
        "submission_time": 1_700_000_000_000_000,
        "failed": 0,
        "exit_status": 0,
    }
    record |= {"start_time": 1_700_000_060_000_000, "end_time": 1_700_000_180_000_000}
    record["usage"] = {"rusage": {"ru_wallclock": 120}, key: {"maxrss": 2**30}}
    job = load(json.dumps(record) + "\n").jobs.iloc[0]
    assert (job.job_id, job.start, job.runtime, job.cores, job.memory_peak_mib) == ("5", 60, 120, 2, GIB)


def test_batsim(load):
    profiles = {
        "d": {"type": "delay", "delay": 10.5},
        "s": {"type": "composed", "repeat": 2, "seq": ["d", "d"]},
    }
    profiles |= {
        "p": {"type": "parallel_homogeneous", "cpu": 1e9},
        "loop": {"type": "composed", "seq": ["loop"]},
    }
    jobs = [
        {"id": n, "subtime": 5 + n, "walltime": -1, "res": 2, "profile": p} for n, p in enumerate(profiles)
    ]
    workload = load(json.dumps({"nb_res": 4, "jobs": jobs, "profiles": profiles}))
    assert workload.jobs[["submit", "runtime", "cores"]].to_numpy().tolist() == [[0, 10.5, 2], [1, 42, 2]]
    assert (workload.machine[0].count, sum(workload.dropped.values())) == (4, 2)


RAN = "1 300 0 60 2 -1 1024 2 120 2048 1 1 1 -1 1 -1 -1 -1\n"


def test_swf(load):
    header = (
        ";UnixStartTime: 1000000000\r\n  ;  TimeZoneString: Asia/Tokyo\n; MaxProcs: 7 (dual)\n; MaxNodes: 2\n"
    )
    first = "3 0 -1 0 -1 1.5 -1 4 -1 -1 5 -1 -1 -1 -1 -1 -1 -1 99\n"
    workload = load(header + RAN + "2 400 -1 -1 -1 -1 -1 4 600 -1 5 1 1 -1 1 -1 -1 -1\n" + first)
    jobs = workload.jobs
    assert jobs[["submit", "runtime", "cores"]].to_numpy().tolist() == [[0, 1, 4], [300, 60, 2]]
    assert (jobs.memory_peak_mib[1], jobs.memory_requested_mib[1], jobs.nodes.count()) == (2, 4, 0)
    assert (workload.origin, workload.timezone, workload.dropped) == (1e9, "Asia/Tokyo", {"never ran": 1})
    assert [(shape.count, shape.cores) for shape in workload.machine] == [(1, 3), (1, 4)]


def test_swf_memory_in_another_unit(load):
    in_bytes = load(RAN.replace("2048", str(2**30)))
    assert (in_bytes.jobs.memory_requested_mib[0], in_bytes.jobs.memory_peak_mib[0]) == (2 * GIB, 2)
    assert "read as bytes" in in_bytes.assumptions[0]
    assert load(RAN, memory_unit="MB", memory_scope="job").jobs.memory_requested_mib[0] == 2 * GIB


def test_swf_parts_of_a_job_count_once(load):
    part = RAN.replace("60", "30").replace("2048 1", "2048 2")
    assert load("; Preemption: Double\n" + RAN + part).jobs.runtime.tolist() == [60]
    assert load("; Preemption: Yes\n" + part + part.replace("300 0", "300 99")).jobs.job_id.tolist() == [
        "1",
        "1#2",
    ]


def test_swf_exit_codes(load):
    text = "".join(
        f"{n} 0 0 60 1 -1 -1 1 120 -1 {code} 1 1 -1 1 -1 -1 -1\n" for n, code in enumerate((0, 1, 137))
    )
    assert load(text).jobs.state.tolist() == ["completed", "failed", "failed"]


@pytest.mark.parametrize(
    "record", [RAN, lsf(), pbs(1, "exec_host=a/0"), grid()], ids=["swf", "lsf", "pbs", "grid"]
)
def test_a_cut_last_record_is_an_error_but_a_missing_line_break_is_not(load, record):
    assert len(load(record.rstrip()).jobs) == 1
    with pytest.raises(InputError, match=r"line 2: .*truncated"):
        load(record + record[: len(record) // 2])
