"""The output of `sacct --json`, from Slurm 21.08 on."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd

from batchcast.workloads.facts import Facts
from batchcast.workloads.readers import slurm
from batchcast.workloads.readers.documents import pieces
from batchcast.workloads.readers.files import LogFile
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.values import UNITS
from batchcast.workloads.units import MINUTE

_TEXTS = ("job_id", "user", "account", "name", "partition", "state", "hosts", "cluster")
_TIMES = ("submit", "eligible", "start", "end")
_NUMBERS = (*_TIMES, "runtime", "time_limit", "cores", "nodes", "gpus", "memory_requested_mib")
_STEP = ["job", "peak", "start", "end", "helper"]
_UNSET = 2**32 - 2  # this and larger numbers stand for "no value" or "infinite"
_BATCH = 20_000


def recognises(head: str) -> bool:
    return bool(re.match(r"\s*\{", head) and '"jobs"' in head and re.search(r'"(job_id|[Ss]lurm)"\s*:', head))


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    facts.epoch = 0
    memory = "vmem" if options.memory == "virtual" else "mem"
    for file in files:
        file.unit, place = "job", file.first_place
        rows = (_row(job, memory) for piece in pieces(file) for job in piece["jobs"])
        while batch := list(islice(rows, _BATCH)):
            places = pd.RangeIndex(place, place := place + len(batch))
            jobs = pd.DataFrame([row[0] for row in batch], places, _TEXTS, "str")
            jobs = jobs.join(pd.DataFrame([row[1] for row in batch], places, _NUMBERS, float))
            steps = [(position, *step) for position, row in enumerate(batch) for step in row[2]]
            jobs["memory_peak_mib"] = slurm.job_peaks(
                pd.DataFrame(steps, columns=_STEP, dtype=float), len(jobs)
            )
            for name in _TIMES:
                jobs[name] = jobs[name].where(jobs[name].between(1, _UNSET - 1))
            jobs["unstarted"] = jobs["start"].isna()
            yield slurm.finish(jobs, jobs["submit"].isna(), facts)


def _row(job: Any, memory: str) -> tuple[tuple[Any, ...], tuple[float, ...], list[tuple[float, ...]]]:
    """A job's texts, numbers and steps. One that isn't shaped like a job has none."""
    try:
        time, state, tres = job["time"], job["state"]["current"], job.get("tres") or {}
        given = _resources(tres.get("allocated") or tres.get("requested"))
        required = job.get("required") or {}
        cores = given.get("cpu") or _number(required.get("CPUs"))
        nodes = given.get("node") or _number(job.get("allocation_nodes"))
        texts = (
            _job_id(job),
            *(job.get(key) for key in ("user", "account", "name", "partition")),
            state if isinstance(state, str) else state[0],
            job.get("nodes"),
            job.get("cluster"),
        )
        numbers = (
            *(_number(time.get(key)) for key in ("submission", "eligible", "start", "end", "elapsed")),
            _number(time.get("limit")) * MINUTE,
            cores,
            nodes,
            given.get("gpu", given.get("typed gpu", 0)),
            given.get("mem") or _required_memory(required, cores, nodes),
        )
        return texts, numbers, [_step(step, memory) for step in job.get("steps") or ()]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return (None,) * len(_TEXTS), (math.nan,) * len(_NUMBERS), []


def _number(value: Any) -> float:
    """A plain number, or from 23.02 on an object like {"set": true, "infinite": false, "number": 5}."""
    if type(value) is dict:
        value = value["number"] if value["set"] and not value.get("infinite") else None
    return math.nan if value is None else float(value)


def _resources(items: list[dict[str, Any]] | None) -> dict[str, float]:
    counts: dict[str, float] = {}
    for item in items or ():
        if item["type"] != "gres":
            counts[item["type"]] = float(item["count"] or 0)
        elif item["name"] == "gpu":
            counts["gpu"] = float(item["count"] or 0)
        elif item["name"].startswith("gpu:"):
            counts["typed gpu"] = counts.get("typed gpu", 0) + float(item["count"] or 0)
    return counts


def _required_memory(required: dict[str, Any], cores: float, nodes: float) -> float:
    """Before 23.02 the figure doesn't say whether it is per CPU or per node, so it is of no use."""
    per_core = _number(required.get("memory_per_cpu")) * cores
    return per_core if per_core > 0 else _number(required.get("memory_per_node")) * nodes


def _job_id(job: dict[str, Any]) -> str:
    """The id as the text dump prints it."""
    array, het = job.get("array") or {}, job.get("het") or {}
    if array.get("job_id"):
        task = _number(array.get("task_id"))
        return (
            f"{array['job_id']}_{task:.0f}" if task < _UNSET else f"{array['job_id']}_[{array.get('task')}]"
        )
    if het.get("job_id"):
        return f"{het['job_id']}+{_number(het['job_offset']):.0f}"
    return str(job["job_id"])


def _step(step: dict[str, Any], memory: str) -> tuple[float, ...]:
    """Slurm files a step's measured use under "requested"."""
    use, time = (step.get("tres") or {}).get("requested") or {}, step.get("time") or {}
    peak = _resources(use.get("total")).get(memory)
    if not peak:
        each = _resources(use.get("average")).get(memory) or _resources(use.get("max")).get(memory, 0)
        peak = each * ((step.get("tasks") or {}).get("count") or 1)
    name = step.get("step") or {}
    number = name.get("id")
    number = number.get("step_id") if isinstance(number, dict) else number
    helper = not str(number).rpartition(".")[2].isdigit()
    return peak * UNITS["B"], _number(time.get("start")), _number(time.get("end")), helper
