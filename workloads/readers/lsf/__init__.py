"""LSF's lsb.acct. A record's fields are found by position, after lists that vary in length."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from batchcast.workloads.readers.lsf._requests import job_requests, parse_terms
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.fields import Fields, arrow, extract
from batchcast.workloads.readers.text.files import LogFile, blocks
from batchcast.workloads.readers.text.values import each, flag, label, numbers, positive
from batchcast.workloads.records.facts import NEVER_RAN, UNREADABLE, Facts
from batchcast.workloads.units import MIB_IN

# Positions from the start of a record,
_END = 2
_JOB_ID = 3
_OPTIONS = 5
_PROCESSORS = 6
_SUBMIT = 7
_BEGIN = 8
_START = 10
_USER = 11
_QUEUE = 12
_REQUEST = 13
_ASKED_HOSTS = 22
# from the job's status, which follows the two lists of hosts,
_NAME = 2
_PROJECT = 24
_TIME_EVENT = 28
_INDEX = 29
_MAX_RESIDENT = 30
_MAX_SWAP = 31
_RESERVATION = 34
_EXIT_INFO = 38
_EXTRAS = 53
# and from the run limit, which follows the lists of extras and of each host's use.
_EFFECTIVE_REQUEST = 3
_RUN_TIME = 13

_EXCLUSIVE_OPTION = 0x40
_LONGEST_CLEAN_UP_S = 60
_DONE = 64
_EXITED = 32
_ENDINGS = {"out_of_memory": [16, 20], "timed_out": [5, 6, 12], "cancelled": [8, 9, 14, 15]}
_BLANK = "\x1f"  # stands for a blank inside quotes


def recognises(head: str) -> bool:
    """Whether a file's opening text has a JOB_FINISH record."""
    return '\n"JOB_FINISH" "' in f"\n{head}"


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each JOB_FINISH. They are held back until the whole log has shown what requests mean."""
    facts.epoch = 0
    facts.coverage = "ended"
    facts.counts_asked_cores = True
    facts.record = "a JOB_FINISH record with balanced quotes"
    parts = []
    terms = []
    for lines in blocks(*files):
        lines = lines[lines.str.startswith('"JOB_FINISH" ') | ~lines.str.match(r'#|"[A-Z_0-9]+" ')]
        records, requests, host_lists = _records(Fields(_hide_blanks(lines)), options)
        unreadable = records["skip"] == UNREADABLE
        yield records.loc[unreadable, ["skip"]]
        parts.append(records[~unreadable])
        terms.append(parse_terms(parts[-1], requests[~unreadable], host_lists))
    requested = job_requests(pd.concat(terms, ignore_index=True), options, facts)
    while parts:
        yield parts.pop(0).join(requested)


def _hide_blanks(lines: pd.Series) -> pd.Series:
    """Lines without blanks inside their quotes. A line with an odd number of quotes becomes empty."""
    text = pa.concat_arrays([arrow(lines)])
    _, offsets, data = text.buffers()
    chars = np.frombuffer(data, np.uint8).copy()
    inside = np.bitwise_xor.accumulate(chars == ord('"'))
    open_at_end = np.append(False, inside)[np.frombuffer(offsets, np.int64, len(text) + 1)]
    if open_at_end.any():
        return _hide_blanks(lines.mask(np.diff(open_at_end), ""))
    chars[inside & (chars <= ord(" "))] = ord(_BLANK)
    return pd.Series(
        pa.LargeStringArray.from_buffers(len(text), offsets, pa.py_buffer(chars)), lines.index, "str"
    )


def _records(fields: Fields, options: ReadOptions) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The records, and the texts of their resource requests and of their lists of hosts."""

    def number(position: int | np.ndarray) -> pd.Series:
        return numbers(fields[position])

    def length(position: int | np.ndarray) -> np.ndarray:
        return number(position).clip(0, 2**30).fillna(0).to_numpy(np.int64)

    def is_text(position: np.ndarray) -> np.ndarray:
        return fields[position].str.startswith('"').to_numpy()

    def text(position: int | np.ndarray) -> pd.Series:
        return fields[position].str[1:-1].str.replace('""', '"').str.replace(_BLANK, " ")

    host_count = _ASKED_HOSTS + 1 + length(_ASKED_HOSTS)
    status = host_count + 1 + length(host_count)
    later = np.where(is_text(status + _TIME_EVENT), status, status - 1)  # OpenLava has no timeEvent
    host_uses = later + _EXTRAS + 1 + 2 * length(later + _EXTRAS)
    # Each host's use has five values or six, by the version.
    after_five = host_uses + 1 + 5 * length(host_uses)
    after_six = host_uses + 1 + 6 * length(host_uses)
    has_six = is_text(after_six + _EFFECTIVE_REQUEST) & ~is_text(after_six) & ~is_text(after_six + 2)
    limit = np.where(has_six, after_six, after_five)

    host_lists = fields.joined(host_count + 1, length(host_count), ",")
    hosts = each(host_lists, _hosts, "str")
    slots = each(host_lists, _slots)
    start = number(_START)
    held = number(_END) - start
    running = number(limit + _RUN_TIME).where(is_text(limit + _RUN_TIME - 1))
    was_suspended = (running > 0) & (held - running > _LONGEST_CLEAN_UP_S)
    runtime = held.mask(was_suspended, running)
    time_limit = positive(number(limit))
    peak = number(later + (_MAX_SWAP if options.memory == "virtual" else _MAX_RESIDENT))
    outcome = number(status)
    exit_info = number(later + _EXIT_INFO)
    endings = {name: exit_info.isin(codes) for name, codes in _ENDINGS.items()}
    endings["timed_out"] |= (runtime >= time_limit) & ~endings["cancelled"]
    is_task = number(later + _INDEX) > 0
    name = text(status + _NAME)
    records = {
        "job_id": fields[_JOB_ID].mask(is_task, fields[_JOB_ID] + "[" + fields[later + _INDEX] + "]"),
        "submit": positive(number(_SUBMIT)),
        "eligible": positive(number(_BEGIN)),
        "start": start,
        "runtime": runtime,
        "time_limit": time_limit,
        "cores": slots.where(slots > 0, number(_PROCESSORS)),
        "nodes": (hosts.str.count(",") + 1).where(slots > 0),
        "memory_peak_mib": peak * MIB_IN["K"],
        "user": text(_USER).astype("category"),
        "account": text(status + _PROJECT).astype("category"),
        "name": name,
        "partition": text(_QUEUE).astype("category"),
        "state": label({"completed": outcome == _DONE, **endings, "failed": outcome == _EXITED}),
        "exclusive": flag(number(_OPTIONS) // _EXCLUSIVE_OPTION % 2 == 1),
        "array_job": fields[_JOB_ID].where(is_task),
        "array_throttle": numbers(extract(name.where(is_task), r"\]%(?P<value>\d+)")),
        "reservation": text(later + _RESERVATION).astype("category"),
        "hosts": hosts.astype("category"),
        "skip": label(
            {
                UNREADABLE: start.isna() | outcome.isna() | ~is_text(status + _NAME) | peak.isna(),
                NEVER_RAN: start == 0,
            }
        ),
    }
    effective = text(limit + _EFFECTIVE_REQUEST)
    requests = effective.where(effective.str.contains("rusage", regex=False), text(_REQUEST))
    return pd.DataFrame(records, copy=False), requests, host_lists


def _hosts(listed: str) -> str:
    """The distinct hosts in a list with an entry for each slot, or with entries like "16*hostA"."""
    entries = dict.fromkeys(listed.replace('"', "").split(","))
    return ",".join(dict.fromkeys([entry.rpartition("*")[2] for entry in entries]))


def _slots(listed: str) -> int:
    counts = re.findall(r'"(\d{1,9})\*', listed) if "*" in listed else []
    return listed.count('"') // 2 - len(counts) + sum(map(int, counts))
