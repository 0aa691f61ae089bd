"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.fields import Fields
from batchcast.workloads.readers.text.files import LogFile, blocks, two_at_once
from batchcast.workloads.readers.text.values import NUMBER, label, numbers
from batchcast.workloads.records.facts import UNREADABLE, Facts
from batchcast.workloads.records.machine import StatedSize
from batchcast.workloads.table.stored import SWF_FIELDS, SWF_STATUS, SWF_SYNTHETIC
from batchcast.workloads.units import MIB_IN, _check_timezone

_MOST_KIB = 2**26  # for each core of a typical job
_MEMORY_FIELDS = {"used_memory": 7, "asked_memory": 10}
_UNUSED = ("job", "cpu_time")
_PART_CONTINUED = 2
_PART_COMPLETED = 3
_PART_FAILED = 4


def recognises(head: str) -> bool:
    """Whether a file's opening text has an SWF header, or a line of 18 numbers."""
    record = rf"^[ \t]*{NUMBER}(?:[ \t]+{NUMBER}){{17}}"
    return bool(
        re.search(rf"^[ \t]*;[ \t]*(?:MaxProcs|MaxNodes|MaxJobs|UnixStartTime):|{record}", head, re.M)
    )


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each line. The header gives the calendar and the machine."""
    facts.record = f"{len(SWF_FIELDS)} numbers"
    for file in files:
        head = file.head
        header = _header(head)
        _note_header(head, header, facts)
        has_summaries = header.get("preemption", "").lower().startswith("double")
        has_exit_codes = False
        units: dict[str, float] = {}
        if options.memory_unit or header.get("conversion", "").startswith("batchcast"):
            units = dict.fromkeys(_MEMORY_FIELDS, MIB_IN[(options.memory_unit or "K")[0]])
        for table, whole in two_at_once(_table, blocks(file)):
            has_exit_codes |= bool((table["status"] > SWF_STATUS["cancelled"]).mean() > 0.01)
            for field in _MEMORY_FIELDS:
                if field not in units and (table[field] > 0).any():
                    units[field] = _guess_unit(table[field], facts)
                table[field] *= units.get(field, 1)
            yield _records(table, whole, has_exit_codes, has_summaries, options.memory_scope or "core")


def _note_header(head: str, header: dict[str, str], facts: Facts) -> None:
    facts.epoch = _whole(header.get("unixstarttime"))
    facts.synthetic |= header.get("conversion") == SWF_SYNTHETIC
    with suppress(ValueError):
        facts.timezone = _check_timezone(header.get("timezonestring", "").partition(" ")[0])
    nodes = _whole(header.get("maxnodes"))
    if cores := _whole(header.get("maxprocs")) or nodes:
        facts.stated = StatedSize(cores, nodes)
    period = re.search(r"^; Note: covers seconds (\d{1,9}) to (\d{1,9})$", head, re.M)
    if period and int(period[1]) < int(period[2]):
        facts.period = (float(period[1]), float(period[2]))


def _guess_unit(figures: pd.Series, facts: Facts) -> float:
    """The standard's KB, unless the figures are far too large for that."""
    if figures[figures > 0].median() <= _MOST_KIB:
        return MIB_IN["K"]
    facts.assume(
        f"Column {_MEMORY_FIELDS[str(figures.name)]}, memory, is far too large for SWF's KB, "
        "so it is read as bytes for each core; memory_unit and memory_scope change that."
    )
    return MIB_IN["B"]


def _header(head: str) -> dict[str, str]:
    pairs = re.findall(r"^[ \t]*;[ \t]*(\w+)[ \t]*:[ \t]*(\S.*)", head, re.M)
    return {key.lower(): value.strip() for key, value in reversed(pairs)}


def _whole(text: str | None) -> int | None:
    """The positive number that a header's value begins with, as in "1664 (72, 1368, 224)"."""
    match = re.match(r"[0-9]{1,3}(?:,[0-9]{3}){1,5}\b|[0-9]{1,18}", text or "")
    if not match:
        return None
    return int(match[0].replace(",", "")) or None


def _table(lines: pd.Series) -> tuple[pd.DataFrame, np.ndarray]:
    """The records' fields, with NaN for -1, and which records are whole."""
    comment = lines.str.match("[ \t]*[;#]")
    fields = Fields(lines[~comment] if comment.any() else lines)
    used = {name: position for position, name in enumerate(SWF_FIELDS) if name not in _UNUSED}
    values = _numbers(fields, list(used.values()))
    whole = ~np.isnan(values).any(axis=0)
    np.putmask(values, values < 0, np.nan)
    return pd.DataFrame(values.T, fields.places, list(used), copy=False).assign(job=fields[0]), whole


def _numbers(fields: Fields, positions: list[int]) -> np.ndarray:
    """A row for each of these fields, and a column for each line. What is missing or no number is NaN."""
    if (fields.counts == len(SWF_FIELDS)).all():
        with suppress(pa.ArrowInvalid):  # whole numbers, which most logs have, are the quickest to read
            integers = fields.values.cast(pa.int64()).to_numpy()
            return integers.reshape(-1, len(SWF_FIELDS)).T[positions].astype(float, order="C")
    return np.array([numbers(fields[position]) for position in positions])


def _records(
    table: pd.DataFrame, whole: np.ndarray, exit_codes: bool, summaries: bool, scope: str
) -> pd.DataFrame:
    """Records from fields whose memory is in MiB. With `summaries`, one record covers a job's parts."""
    status = table["status"]
    submit = table["submit"]
    cores = table["cores"].where(table["cores"] > 0, table["asked_cores"])
    part = status.between(_PART_CONTINUED, _PART_FAILED)
    if exit_codes:
        state = label({"completed": status == 0, "failed": status > 0})
    else:
        meant = status.replace({_PART_CONTINUED: 1, _PART_COMPLETED: 1, _PART_FAILED: 0})
        state = label({name: meant == code for name, code in SWF_STATUS.items()})
    preceding = table["preceding"].where(table["preceding"] > 0)
    return pd.DataFrame(
        {
            "job_id": table["job"],
            "submit": submit,
            "start": submit + table["wait"],
            "runtime": table["runtime"],
            "time_limit": table["time_limit"],
            "cores": cores,
            "memory_requested_mib": table["asked_memory"] * (cores if scope == "core" else 1),
            "memory_peak_mib": table["used_memory"] * cores,
            "user": _names(table["user"]),
            "account": _names(table["group"]),
            "name": _names(table["program"]),
            "partition": _names(table["partition"].fillna(table["queue"])),
            "state": state,
            "depends_on": _names(preceding),
            "eligible_lag": table["think_time"].where(preceding.notna()),
            "skip": label({UNREADABLE: ~whole, "part of another record": part & summaries}),
        },
        copy=False,
    )


def _names(ids: pd.Series) -> pd.Categorical:
    codes, distinct = ids.factorize()
    names = pd.Index([repr(number).removesuffix(".0") for number in distinct.tolist()], "str")
    return pd.Categorical.from_codes(codes, names, validate=False)
