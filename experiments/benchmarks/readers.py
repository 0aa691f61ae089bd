"""How fast each format is read, and in how much memory. The logs are made up, in their real shapes."""

import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batchcast.workloads.readers import read, slurm
from batchcast.workloads.writers import write

_FAST_ENOUGH = "at least 50,000"


class Job(NamedTuple):
    id: int
    submit: int
    start: int
    end: int
    runtime: int
    cores: int
    user: int
    host: int
    peak_kib: int


def jobs(count: int) -> Iterator[Job]:
    random = np.random.default_rng(0)
    for first in range(0, count, 100_000):
        ids = np.arange(first, min(count, first + 100_000)) + 1
        submit, runtime = 1_700_000_000 + 8 * ids, random.integers(1, 20_000, len(ids))
        start = submit + random.integers(0, 3_600, len(ids))
        others = [random.integers(1, most, len(ids)) for most in (17, 500, 1_000, 8_000_000)]
        columns = (ids, submit, start, start + runtime, runtime, *others)
        yield from map(Job._make, zip(*(column.tolist() for column in columns), strict=True))


def sacct(count: int) -> Iterator[str]:
    """The dump that our docs ask for, with a batch step and an srun step for each job."""
    yield slurm.COMMAND.rpartition(" ")[2].replace(",", "|") + "\n"
    for j in jobs(count):
        times, tres = f"{j.start}|{j.end}|{j.runtime}", f"cpu={j.cores},mem={j.cores * 4000}M,node=1"
        yield (
            f"{j.id}|u{j.user}|a{j.user // 9}|batch|{j.submit}|{j.submit}|{times}|600|COMPLETED|1|{j.cores}||"
            f"{j.cores * 4000}M|billing={j.cores},{tres}|||c{j.host}|run_{j.id % 50_000}\n"
        )
        for step, used in (("batch", j.peak_kib * 8), ("0", j.peak_kib * 1024)):
            yield (
                f"{j.id}.{step}||a{j.user // 9}||{j.start}|{j.start}|{times}||COMPLETED|1|{j.cores}|1||"
                f"{tres}|{used}|cpu=00:10:00,energy=0,fs/disk={j.id},mem={used},pages=0,vmem={2 * used}|"
                f"c{j.host}|app\n"
            )


def swf(count: int) -> Iterator[str]:
    yield "; MaxProcs: 32000\n; MaxNodes: 1000\n"
    for j in jobs(count):
        yield (
            f"{j.id:8} {8 * j.id:9} {j.start - j.submit:6} {j.runtime:6} {j.cores:4} -1 {j.peak_kib:8} "
            f"{j.cores:4} 36000 4000000 1 {j.user:4} {j.user // 9:3} {j.id % 5_000:5} 1 1 -1 -1\n"
        )


def pbs(count: int) -> Iterator[str]:
    """A queued, a started and an ended record for each job."""
    for j in jobs(count):
        stamp = "01/02/2024 10:00:00;{};" + f"{j.id}.server;"
        started = (
            f"user=u{j.user} group=g{j.user // 9} jobname=run_{j.id % 50_000} queue=batch ctime={j.submit} "
            f"qtime={j.submit} etime={j.submit} start={j.start} owner=u{j.user}@login "
            f"exec_host=c{j.host}/0-{j.cores - 1} Resource_List.nodect=1 Resource_List.nodes=1:ppn={j.cores} "
            "Resource_List.mem=8gb Resource_List.walltime=10:00:00"
        )
        yield (
            f"{stamp.format('Q')}queue=batch\n{stamp.format('S')}{started}\n{stamp.format('E')}{started} "
            f"session={j.id} total_execution_slots={j.cores} unique_node_count=1 end={j.end} Exit_status=0 "
            f"resources_used.cput={j.runtime} resources_used.mem={j.peak_kib}kb "
            f"resources_used.vmem={2 * j.peak_kib}kb "
            f"resources_used.walltime={j.runtime // 3600:02}:{j.runtime // 60 % 60:02}:{j.runtime % 60:02}\n"
        )


def lsf(count: int) -> Iterator[str]:
    for j in jobs(count):
        hosts = f'"c{j.host}" ' * j.cores
        yield (
            f'"JOB_FINISH" "10.1" {j.end} {j.id} 1000 33554450 {j.cores} {j.submit} 0 0 {j.start} '
            f'"u{j.user}" "normal" "rusage[mem=8000]" "" "" "login1" "/home/u{j.user}" "" "%J.out" "%J.err" '
            f'"{j.submit}.{j.id}" 0 {j.cores} {hosts}64 60.0 "run_{j.id % 50_000}" "./app --title ""a b""" '
            f'{"12.500000 " * 2}{"0 " * 17}"" "a{j.user // 9}" 0 {j.cores} "" "" 0 {j.peak_kib} 0 '
            f'"" "" "" "" 0 "" 0 "" -1 "" "" "" "" -1 "" "" 16 "" {j.start} "" "" 0 0 36000 0 '
            f'{j.peak_kib // 2} "select[type == local] order[r15s:pg] rusage[mem=8000.00] " '
            f'"" -1 "" -1 0 "" 0 0 "" {j.runtime}\n'
        )


def gridengine(count: int) -> Iterator[str]:
    for j in jobs(count):
        yield (
            f"all.q:c{j.host}:g1:u{j.user}:run_{j.id % 50_000}:{j.id}:sge:0:{j.submit}:{j.start}:{j.end}:0:0:"
            f"{j.runtime}:12.500000:0.500000:{j.peak_kib}:{'0:' * 14}a{j.user // 9}:defaultdepartment:smp:"
            f"{j.cores}:0:13.000000:1.000000:0.100000:-l h_rt=36000,h_vmem=4G -pe smp {j.cores}:0:NONE:"
            f"{j.peak_kib * 2048}:0:0\n"
        )


def batsim(count: int) -> Iterator[str]:
    listed = [
        {"id": j.id, "subtime": 8 * j.id, "walltime": 36_000, "res": j.cores, "profile": str(j.runtime)}
        for j in jobs(count)
    ]
    profiles = {job["profile"]: {"type": "delay", "delay": int(str(job["profile"]))} for job in listed}
    yield json.dumps({"nb_res": 32_000, "jobs": listed, "profiles": profiles}, indent=2)


def sacct_json(count: int, steps: int) -> Iterator[str]:
    """Like Slurm 22.05's: about 3 KB for a job, and 8 KB more for each step."""

    def tres(**counts: int) -> list[dict[str, Any]]:
        return [{"type": kind, "name": None, "id": 1, "count": count} for kind, count in counts.items()]

    def job(j: Job) -> dict[str, Any]:
        times = {"elapsed": j.runtime, "eligible": j.submit, "end": j.end, "start": j.start}
        used = tres(cpu=j.runtime, mem=j.peak_kib * 1024, energy=0, fs=j.id, vmem=j.peak_kib * 2048, pages=0)
        given = tres(cpu=j.cores, mem=j.cores * 4_000, node=1, billing=j.cores)
        use = {"requested": dict.fromkeys(("max", "min", "average", "total"), used), "allocated": given}
        use["consumed"] = dict.fromkeys(("max", "min", "average", "total"), used[2:4])
        step = {"tres": use, "time": times, "tasks": {"count": 1}, "step": {"id": "batch"}}
        return {
            **{"account": f"a{j.user // 9}", "job_id": j.id, "name": f"run_{j.id}", "user": f"u{j.user}"},
            **{"nodes": f"c{j.host}", "partition": "batch", "state": {"current": "COMPLETED"}},
            **{f"unused_{key}": {"status": "SUCCESS", "return_code": 0} for key in range(14)},
            "time": times | {"submission": j.submit, "limit": 600},
            "steps": [step] * steps,
            "tres": {"allocated": given, "requested": given},
        }

    # Slurm's indented text is slow to make, so one job's is filled in again and again.
    marks = Job._make(range(7_000_001, 7_000_010))._replace(cores=4, peak_kib=1_000_000)
    text = json.dumps(job(marks), indent=2).replace("\n", "\n    ").replace("%", "%%")
    for name in ("id", "submit", "start", "end", "runtime", "user", "host"):
        text = text.replace(str(getattr(marks, name)), f"%({name})d")
    yield '{\n  "jobs": [\n    '
    for j in jobs(count):
        yield text % j._asdict() + (",\n    " if j.id < count else "\n  ]\n}\n")


def _save(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)
    return path


def _cpu_seconds(work: Callable[[], Any]) -> float:
    begin = time.process_time()
    work()
    return time.process_time() - begin


def _speed(case: str, path: Path) -> dict[str, Any]:
    begin = time.process_time()
    count = len(read(path).jobs)
    value = count / (time.process_time() - begin)
    return {"case": case, "value": value, "unit": "jobs per CPU second", "target": _FAST_ENOUGH}


def _time_and_memory(path: Path) -> tuple[float, float]:
    return _cpu_seconds(lambda: read(path)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def measure(data: Path) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dump = _save(folder / "sacct", sacct(1_000_000))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, gigabytes = fresh.submit(_time_and_memory, dump).result()
        read_csv_seconds = _cpu_seconds(lambda: pd.read_csv(dump, sep="|", dtype=str, quoting=3))
        case = "sacct, a million jobs with steps"
        yield {
            "case": case,
            "value": seconds / read_csv_seconds,
            "unit": "x pandas.read_csv",
            "target": "at most 4",
        }
        yield {"case": case, "value": 1e6 / seconds, "unit": "jobs per CPU second", "target": ""}
        yield {"case": case, "value": gigabytes, "unit": "GB", "target": "under 2"}
        for name, make in {
            "SWF": swf,
            "PBS": pbs,
            "LSF": lsf,
            "Grid Engine": gridengine,
            "Batsim": batsim,
        }.items():
            yield _speed(name, _save(folder / name, make(100_000)))
        yield _speed("sacct --json, no steps", _save(folder / "json", sacct_json(50_000, steps=0)))
        yield _speed("sacct --json, a step for each job", _save(folder / "json", sacct_json(20_000, steps=1)))
        workload = read(folder / "PBS")
        for name in ("CSV", "Parquet"):
            write(workload, folder / f"jobs.{name}")
            yield _speed(name, folder / f"jobs.{name}")
    yield _speed("SWF, all of RICC", data / "logs/swf/RICC-2010-2.swf.gz")
