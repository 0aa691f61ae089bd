"""The output of `sacct --json`, from Slurm 21.08 on."""

import math
import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from batchcast.workloads.readers import slurm
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.slurm import energy, requests
from batchcast.workloads.readers.slurm._steps import job_memory, step_flags
from batchcast.workloads.readers.text.documents import only, pieces
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.readers.text.values import each
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.slurm.settings import NO_VALUE
from batchcast.workloads.units import MIB_IN, MINUTE

# Our names, and the keys that hold them as plain text.
_TEXT_KEYS = {
    name: name for name in ("user", "account", "name", "partition", "qos", "cluster", "submit_line")
}
_TEXT_KEYS |= {"hosts": "nodes", "features": "constraints"}
_TEXTS = ("job_id", "state", "reservation", "gpus_asked", "gpus_given", *_TEXT_KEYS)
_TIME_KEYS = ("submission", "eligible", "start", "end", "elapsed")
_TIMES = ("submit", "eligible", "start", "end")
_NUMBERS = (
    *_TIMES,
    "runtime",
    "time_limit",
    "cores",
    "nodes",
    "gpus",
    "memory_requested_mib",
    "memory_per_core",
    "array_throttle",
    "asked_cores",
    "asked_nodes",
    "joules",
)
_STEP = ["job", "start", "end", "helper", "total", "largest", "tasks", "nodes", "joules", "kind"]
_STEP_KINDS = {"batch": 1, "extern": 2}
_BATCH = 50_000

# All that is read from a dump.
_STEPS = only(
    "tasks",
    "step",
    "state",
    nodes=only("count"),
    statistics=only("energy"),
    time=only("start", "end"),
    tres=only(requested=only("total", "average", "max")),
)
_JOBS = only(
    *(
        "job_id",
        "state",
        "required",
        "allocation_nodes",
        "array",
        "het",
        "tres",
        "reservation",
        *_TEXT_KEYS.values(),
    ),
    time=only("limit", *_TIME_KEYS),
    steps=list[_STEPS],  # type: ignore[valid-type]
)
_DOCUMENT = only(jobs=list[_JOBS])  # type: ignore[valid-type]


def recognises(head: str) -> bool:
    """Whether a file's opening text is JSON with Slurm's jobs."""
    return bool(re.match(r"\s*\{", head) and '"jobs"' in head and re.search(r'"(job_id|[Ss]lurm)"\s*:', head))


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each job, with the peak memory of its steps."""
    facts.epoch = 0
    facts.record = "job_id, state and time.submission"
    memory = "vmem" if options.memory == "virtual" else "mem"
    measured = False
    for file in files:
        file.unit = "job"
        place = file.first_place
        jobs = (job for piece in pieces(file, _DOCUMENT) for job in piece["jobs"])
        while len(records := _batch(islice(jobs, _BATCH), memory, facts)):
            records.index = pd.RangeIndex(place, place := place + len(records))
            measured |= records["memory_peak_mib"].any()
            yield slurm.finish(records, records["submit"].isna(), facts)
    if not measured:
        facts.assume(slurm.NO_STEPS)


def _batch(jobs: Iterator[Any], memory: str, facts: Facts) -> pd.DataFrame:
    """A row for each job. One that isn't shaped like a job is all null."""
    texts: list[Any] = []
    numbers = array("d")
    steps = array("d")
    step_states: list[str] = []
    for position, job in enumerate(jobs):
        try:
            its_steps = [_step(step, position, memory) for step in job.get("steps") or ()]
            its_states = [_step_state(step) for step in job.get("steps") or ()]
            its_texts = _texts(job)
            its_numbers = array("d", _numbers(job))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            its_steps = []
            its_states = []
            its_texts = [None] * len(_TEXTS)
            its_numbers = array("d", [math.nan] * len(_NUMBERS))
        texts += its_texts
        numbers += its_numbers
        steps.extend(chain.from_iterable(its_steps))
        step_states += its_states
    rows = pd.DataFrame(np.reshape(numbers, (-1, len(_NUMBERS))), columns=_NUMBERS)
    rows = rows.assign(
        **{name: pd.array(texts[at :: len(_TEXTS)], "str") for at, name in enumerate(_TEXTS)},
        **{name: rows[name].where(rows[name].between(1, NO_VALUE - 1)) for name in _TIMES},
        unstarted=~rows["start"].between(1, NO_VALUE - 1),
    )
    rows["gpu_type"] = requests._gpu_types(rows.pop("gpus_asked"), rows.pop("gpus_given"))
    rows["spreads"] = requests._may_spread(
        rows.pop("asked_cores"), rows.pop("asked_nodes"), rows["cores"], rows["nodes"]
    )
    step_rows = pd.DataFrame(np.reshape(steps, (-1, len(_STEP))), columns=_STEP)
    step_rows["state"] = each(pd.Series(step_states, dtype="str"), slurm.state, "str")
    step_rows["name"] = step_rows["kind"].map({kind: name for name, kind in _STEP_KINDS.items()})
    step_rows["seconds"] = step_rows["end"] - step_rows["start"]
    rows["joules"] = energy.job_energy(rows, rows["joules"], step_rows, facts)
    return rows.assign(**job_memory(step_rows, rows), **step_flags(step_rows, len(rows)))


def _texts(job: dict[str, Any]) -> list[Any]:
    state = job["state"]["current"]
    if type(state) is not str:  # from 23.11 on, a state and its flags; those tell how a run ended
        state = ",".join(state) if _number(job["time"].get("end")) > 0 else state[0]
    tres = job.get("tres") or {}
    return [
        _job_id(job),
        state,
        (job.get("reservation") or {}).get("name") or None,
        _gpus_as_text(tres.get("requested")),
        _gpus_as_text(tres.get("allocated")),
        *map(job.get, _TEXT_KEYS.values()),
    ]


def _gpus_as_text(items: list[dict[str, Any]] | None) -> str:
    return ",".join(
        [f"gres/{item['name']}={item['count']}" for item in items or () if item["type"] == "gres"]
    )


def _numbers(job: dict[str, Any]) -> list[float]:
    time = job["time"]
    tres = job.get("tres") or {}
    required = job.get("required") or {}
    requested = _resources(tres.get("requested"))
    given = _resources(tres.get("allocated")) or requested
    cores = given.get("cpu") or _number(required.get("CPUs"))
    nodes = given.get("node") or _number(job.get("allocation_nodes"))
    per_core = _number(required.get("memory_per_cpu"))
    per_node = _number(required.get("memory_per_node"))
    # Before 23.02 there is one figure, which doesn't say whether it is per CPU or per node.
    asked = per_core * cores if per_core > 0 else per_node * nodes
    array_limits = (job.get("array") or {}).get("limits")
    return [
        *map(_number, map(time.get, _TIME_KEYS)),
        _number(time.get("limit")) * MINUTE,
        cores,
        nodes,
        given.get("gpu", given.get("typed gpu", 0)),
        given.get("mem") or asked,
        per_core > 0 if asked > 0 else math.nan,
        (array_limits and _number(array_limits["max"]["running"]["tasks"])) or math.nan,
        requested.get("cpu", math.nan),
        requested.get("node", math.nan),
        given.get("energy", math.nan),
    ]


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


def _job_id(job: dict[str, Any]) -> str:
    """The id as the text dump prints it."""
    array = job.get("array") or {}
    het = job.get("het") or {}
    if array.get("job_id"):
        task = _number(array.get("task_id"))
        if task < NO_VALUE:
            return f"{array['job_id']}_{task:.0f}"
        return f"{array['job_id']}_[{array.get('task')}]"  # the tasks that still wait
    if het.get("job_id"):
        return f"{het['job_id']}+{_number(het['job_offset']):.0f}"
    return str(job["job_id"])


def _step(step: dict[str, Any], job: int, memory: str) -> tuple[float, ...]:
    """Slurm files a step's measured use under "requested"."""
    use = (step.get("tres") or {}).get("requested") or {}
    time = step.get("time") or {}
    tasks = float((step.get("tasks") or {}).get("count") or 1)
    nodes = _number((step.get("nodes") or {}).get("count"))
    total = _mib(use.get("total"), memory)
    if math.isnan(total):
        total = _mib(use.get("average"), memory) * tasks
    largest = _mib(use.get("max"), memory)
    name = step.get("step") or {}
    number = name.get("id")
    number = number.get("step_id") if isinstance(number, dict) else number
    label = str(number).rpartition(".")[2]
    times = _number(time.get("start")), _number(time.get("end"))
    joules = _number(((step.get("statistics") or {}).get("energy") or {}).get("consumed"))
    return job, *times, not label.isdigit(), total, largest, tasks, nodes, joules, _STEP_KINDS.get(label, 0)


def _step_state(step: dict[str, Any]) -> str:
    """A text, or in later versions a list of a state and its flags."""
    state = step.get("state") or ""
    return state if type(state) is str else ",".join(state)


def _mib(items: list[dict[str, Any]] | None, memory: str) -> float:
    """The bytes of one kind of memory in a list of resources, as MiB. NaN if it was not measured."""
    for item in items or ():
        if item["type"] == memory and item["count"]:
            return float(item["count"]) * MIB_IN["B"]
    return math.nan
