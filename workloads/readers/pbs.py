"""Accounting logs of PBS Pro, OpenPBS and Torque."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.fields import Fields, Pairs, extract
from batchcast.workloads.readers.text.files import LogFile, blocks
from batchcast.workloads.readers.text.values import durations, each, flag, label, numbers, positive, sizes
from batchcast.workloads.records.facts import NEVER_RAN, UNFINISHED, UNREADABLE, Facts
from batchcast.workloads.units import HOUR, MIB_IN

_STAMP = r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?;"
_QUOTED = re.compile(r"""=(?:"([^"]*)"|'([^']*)')(?= |$)""")
_LONGEST_EPILOGUE_S = 1_800
# The exit status of a job that got a signal is the signal's number plus 256, or in a shell's way plus 128.
_TERMINATED = 256 + 15
_KILLED = (_TERMINATED, 256 + 9, 128 + 15, 128 + 9)
_GPU = "n?gpus?"
_NOT_PROPERTIES = re.compile(r"exclusive\w*|shared|default|reseterr|prohibited|.*=.*|")
_DEPEND = r"""(?:^| )(?:Resource_List\.)?depend=["']?(?P<value>[^ "']+)"""
_SERVER = r"([\d\]])[.@](?:\\:|[^:,])*"  # after an id
_BLANK = "\x1f"  # stands for a blank inside quotes while a line is split


def recognises(head: str) -> bool:
    """Whether a file's opening text has a line that begins with PBS's stamp and a type."""
    return bool(re.search(f"^{_STAMP}[A-Za-z];", head, re.M))


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each attempt that started. Jobs that never did are counted."""
    facts.epoch = 0
    facts.coverage = "ended"
    facts.counts_asked_cores = True
    facts.record = '"date time;type;job;key=value ...", with an end or a wall time'
    queued = []
    deleted = []
    ended = []
    asked: dict[str, str] = {}
    running = pd.DataFrame(columns=["id", "kind", "text"], dtype="str")
    for lines in blocks(*files):
        lines = lines[~lines.str.match(f"#|{_STAMP}[^QSEDAR];")]
        stamped = lines.str.match(f"{_STAMP}.;")
        yield pd.DataFrame({"skip": UNREADABLE}, lines.index[~stamped])
        fields = Fields(lines[stamped], ";", most=3)
        kind = fields[1]
        ids = fields[2]
        text = fields[3].fillna("")
        queued.append(ids[kind == "Q"])
        deleted.append(ids[kind.isin(["D", "A"])])
        ended.append(ids[kind == "E"])
        _keep_dependencies(asked, ids, text)
        running = _still_running(running, pd.DataFrame({"id": ids, "kind": kind, "text": text}))
        # A rerun record with usage is an earlier attempt, which held its nodes too.
        rerun = (kind == "R") & text.where(kind == "R", "").str.contains(
            "resources_used.walltime=", regex=False
        )
        facts.dropped["rerun (earlier attempt not recorded)"] += ((kind == "R") & ~rerun).sum()
        ran = (kind == "E") | rerun
        if ran.any():
            yield _records(ids[ran], text[ran], asked, options, facts)
    ended_ids = pd.concat(ended)
    running = running[~_among(running["id"], ended_ids)]  # the files may be out of order
    if len(running):
        yield _records(running["id"], running["text"], asked, options, facts, have_ended=False)
    gone = pd.concat(deleted).drop_duplicates()
    facts.dropped[NEVER_RAN] += (~_among(gone, ended_ids)).sum()
    waiting = pd.concat(queued)
    waiting = waiting[~_among(waiting, pd.concat([ended_ids, gone, running["id"]]))].drop_duplicates()
    facts.dropped[UNFINISHED] += (~waiting.str.contains("[]", regex=False)).sum()


def _keep_dependencies(asked: dict[str, str], ids: pd.Series, text: pd.Series) -> None:
    """Gather each job's `depend` from all its records, since PBS strikes an entry out once it is met."""
    has_list = text.str.contains("depend=", regex=False)
    lists = extract(text[has_list], _DEPEND).dropna().str.replace(_SERVER, r"\1", regex=True)
    for job_id, entries in zip(ids[lists.index].tolist(), lists.tolist(), strict=True):
        known = asked.setdefault(job_id, entries)
        if entries != known:
            asked[job_id] = f"{known},{entries}"


def _dependencies(ids: pd.Series, asked: dict[str, str]) -> pd.Series | None:
    """A job's own list, or else its array's."""
    if not asked:
        return None
    arrays = ids.str.replace(r"\[\d+\]", "[]", regex=True)
    return each(ids, asked.get, "str").fillna(each(arrays, asked.get, "str"))


def _still_running(running: pd.DataFrame, lines: pd.DataFrame) -> pd.DataFrame:
    """The start records that nothing has followed, once these lines are read too."""
    if running.empty and not (lines["kind"] == "S").any():
        return running
    latest = pd.concat([running, lines[lines["kind"] != "Q"]]).drop_duplicates("id", keep="last")
    return latest[latest["kind"] == "S"]


def _among(ids: pd.Series, others: pd.Series) -> np.ndarray:
    """Like `isin`, which is slow for many texts."""
    return np.asarray(pc.is_in(pa.array(ids, pa.large_string()), pa.array(others, pa.large_string())))


def _records(
    ids: pd.Series,
    text: pd.Series,
    asked: dict[str, str],
    options: ReadOptions,
    facts: Facts,
    have_ended: bool = True,
) -> pd.DataFrame:
    quoted = text.str.contains("""=["']""")
    text = text.mask(quoted, each(text[quoted], lambda line: _QUOTED.sub(_unquote, line), "str"))
    job = Pairs(Fields(text, " "))
    start = numbers(job["start"])
    end = numbers(job["end"])
    hosts = each(job["exec_host"].str.replace("/[^+]*", "", regex=True), _hosts, "str")
    cores = _cores(job)
    walltime = durations(job["resources_used.walltime"])
    runtime = _runtimes(end - start, walltime)
    time_limit = positive(durations(job["Resource_List.walltime"]))
    memory = _memory(job, cores, options, facts)
    past_memory = memory["memory_peak_mib"] > memory["memory_requested_mib"]
    return pd.DataFrame(
        {
            "job_id": ids.str.replace(r"\..*", "", regex=True),
            "submit": positive(numbers(job["ctime"])).fillna(positive(numbers(job["qtime"]))).fillna(start),
            "eligible": positive(numbers(job["etime"])),
            "start": start,
            "runtime": runtime,
            "time_limit": time_limit,
            "cores": cores,
            "nodes": numbers(job["unique_node_count"]).fillna(hosts.str.count(",") + 1),
            "gpus": _gpus(job),
            **memory,
            "user": job["user"],
            "account": _blanks(job["account"].fillna(job["group"])),
            "name": _blanks(job["jobname"]),
            "partition": job["queue"],
            "state": _states(job, walltime.fillna(runtime) >= time_limit, past_memory),
            "qos": job["Resource_List.qos"],
            "gpu_type": extract(job["Resource_List.select"], r":gpu_(?:type|model)=(?P<value>[^:+]+)"),
            "features": each(job["Resource_List.nodes"], _properties, "str"),
            "exclusive": flag(_is_exclusive(job)),
            "array_job": extract(ids, r"^(?P<value>\d+)[-\[]\d"),
            "reservation": _blanks(job["resvname"].fillna(job["resvID"])),
            "depends_on": _dependencies(ids, asked),
            "hosts": hosts,
            "nodes_power_w": positive(_joules(job)) / runtime,
            "skip": label(
                {
                    UNREADABLE: end.isna() & walltime.isna() & have_ended,
                    "array parent": ids.str.contains("[]", regex=False),
                    NEVER_RAN: ~(start > 0),
                }
            ),
        }
    )


def _cores(job: Pairs) -> pd.Series:
    nodes = job["Resource_List.nodes"]
    asked = numbers(job["Resource_List.ncpus"])
    counted = numbers(job["total_execution_slots"]).fillna(asked.where(nodes.isna()))
    return (
        counted.fillna(each(job["exec_host"].where(counted.isna()), _slots))
        .fillna(_totals(nodes, "ppn", default=1))
        .fillna(asked)
        .fillna(numbers(job["Resource_List.procs"]))
        .fillna(_totals(job["Resource_List.select"], "ncpus", default=1))
        .fillna(1)
    )


def _gpus(job: Pairs) -> pd.Series:
    """The first count above zero among the places where sites and versions keep it."""
    counts = [
        numbers(job["Resource_List.ngpus"]),
        _totals(job["Resource_List.nodes"], _GPU),
        _totals(job["Resource_List.select"], _GPU),
        _totals(job["Resource_List.nodect"].where(job["Resource_List.nodect"].str.contains(":")), _GPU),
        numbers(job["Resource_List.gpus"].fillna(job["Resource_List.gpu"])),
        job["exec_gpus"].str.count("/"),
    ]
    gpus = counts[0]
    for count in counts[1:]:
        gpus = gpus.where((gpus > 0) | count.isna(), count)
    return gpus


def _joules(job: Pairs) -> pd.Series:
    """PBS Pro gives the energy of a job's nodes in kWh, and Torque in joules."""
    in_pro = numbers(job["resources_used.energy"]) * 1_000 * HOUR
    return in_pro.fillna(numbers(job["resources_used.energy_used"]))


def _is_exclusive(job: Pairs) -> pd.Series:
    in_pro = job["Resource_List.place"].str.contains(r"\bexcl")
    in_torque = job["Resource_List.naccesspolicy"].str.lower() == "singlejob"
    return in_pro | in_torque | job["Resource_List.nodes"].str.contains("#excl")


def _runtimes(held: pd.Series, walltime: pd.Series) -> pd.Series:
    """A job holds its nodes for a little longer than its wall time. A long difference is a suspension."""
    return held.where((held >= 0) & ~(held - walltime > _LONGEST_EPILOGUE_S), walltime)


def _memory(job: Pairs, cores: pd.Series, options: ReadOptions, facts: Facts) -> dict[str, Any]:
    """Each job's request, and its peak of the same kind unless the options name a kind."""

    def request(kind: str) -> pd.Series:
        total = sizes(job[f"Resource_List.{kind}"]).fillna(sizes(job[f"Resource_List.p{kind}"]) * cores)
        return positive(
            total.fillna(_totals(job["Resource_List.select"].where(total.isna()), kind) * MIB_IN["B"])
        )

    resident = request("mem")
    virtual = request("vmem")
    is_virtual = options.takes_virtual_peak(virtual.notna())
    if virtual.notna().any() and options.memory == "resident":
        facts.assume("Jobs request virtual memory (vmem), but their peaks are the resident ones.")
    elif virtual.notna().any():
        facts.assume("Jobs that request virtual memory have virtual peaks; set workload.memory for others.")
    peak = sizes(job["resources_used.vmem"].where(is_virtual, job["resources_used.mem"]))
    per_process = job["Resource_List.pvmem"].where(virtual.notna(), job["Resource_List.pmem"])
    total = job["Resource_List.vmem"].where(virtual.notna(), job["Resource_List.mem"])
    return {
        "memory_requested_mib": virtual.fillna(resident),
        "memory_peak_mib": peak,
        "memory_per_core": flag(per_process.notna() & total.isna()),
    }


def _states(job: Pairs, past_time: pd.Series, past_memory: pd.Series) -> pd.Categorical:
    """PBS Pro and Torque give different meanings to the negative exit statuses.

    Older versions have none for limits: they record just the signal, as when a user deletes a job.
    """
    status = numbers(job["Exit_status"])
    is_pro = job["exec_vnode"].notna() | job["Resource_List.select"].notna()
    killed = status.isin(_KILLED)
    memory_status = np.where(is_pro, status.isin([-26, -27]), status == -10)
    return label(
        {
            "completed": status == 0,
            "timed_out": (status == np.where(is_pro, -29, -11)) | (killed & past_time),
            "out_of_memory": memory_status | (killed & past_memory),
            "cancelled": status == _TERMINATED,
            "failed": status.notna(),
        }
    )


def _unquote(match: re.Match[str]) -> str:
    return "=" + (match[1] or match[2] or "").replace(" ", _BLANK)


def _blanks(texts: pd.Series) -> pd.Series:
    return texts.str.replace(_BLANK, " ")


def _hosts(names: str) -> str:
    return ",".join(dict.fromkeys(names.split("+")))


def _slots(exec_host: str) -> float:
    """The cores in "a/0+a/1", "a/0,4-6+b/3" or "a/2*4+b/0*4"."""
    slots = re.findall(r"[/,](\d{1,9})(?:-(\d{1,9})|\*(\d{1,9}))?", exec_host)
    return sum(int(count or 1) + int(last or first) - int(first) for first, last, count in slots) or np.nan


def _totals(specs: pd.Series, resource: str, default: int = 0) -> pd.Series:
    """A resource's sum over chunks, as in Torque's "2:ppn=8+hostA:ppn=2" or PBS Pro's "2:ncpus=4:mem=8gb"."""
    pattern = re.compile(rf"(?:^|:)(?:{resource})=(\d{{1,15}})([kmgtp]?)", re.IGNORECASE)

    def total(spec: str) -> float:
        amounts = []
        for chunk in spec.split("+"):
            copies = re.match(r"\d{1,9}(?=:|$)", chunk)
            found = pattern.search(chunk)
            amount: float = default
            if found:
                amount = int(found[1]) * MIB_IN[found[2].upper() or "B"] / MIB_IN["B"]
            amounts.append(amount * (int(copies[0]) if copies else 1))
        return sum(amounts)

    return each(specs, total)


def _properties(spec: str) -> str | None:
    """The node properties that every part of Torque's "2:ppn=8:ib+1:ib:fat" asks for, as a constraint."""
    parts = [set(part.split(":")[1:]) for part in spec.partition("#")[0].split("+")]
    return (
        "&".join(sorted(name for name in set.intersection(*parts) if not _NOT_PROPERTIES.fullmatch(name)))
        or None
    )
