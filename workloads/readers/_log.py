"""Choose each file's reader by its content, and join what they read into one workload."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from pydantic import ValidationError

from batchcast.workloads import limits
from batchcast.workloads.anonymise import _is_anonymised
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.hidden_paths import _note_anonymised
from batchcast.workloads.readers import _archive
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.tables.own_cells import type_own_columns
from batchcast.workloads.readers.text.files import HEAD_CHARS, LogFile, find_files
from batchcast.workloads.records import build
from batchcast.workloads.records.facts import DUPLICATE, LINES_PER_FILE, UNREADABLE, Facts
from batchcast.workloads.records.gathering import gather
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.snapshot import Snapshot, is_snapshot
from batchcast.workloads.table.own_columns import KEPT_NOTE, LEFT_OUT_NOTE
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import some

# Each format's module, with `recognises(head)` and `read(files, options, facts)`. They are tried in order.
_FORMATS = {
    "parquet": "tables.parquet",
    "swf": "swf",
    "sacct-json": "slurm.sacct_json",
    "batsim": "batsim",
    "lsf": "lsf",
    "pbs": "pbs",
    "gridengine": "gridengine",
    "sacct": "slurm.sacct",
    "csv": "tables.csv",
}

# The formats that each option means something for.
_USERS_OF_OPTIONS = {
    "memory": {"sacct", "sacct-json", "pbs", "lsf", "gridengine"},
    "memory_unit": {"lsf", "swf", "csv", "parquet"},
    "memory_scope": {"lsf", "gridengine", "swf", "csv", "parquet"},
    "other_columns": {"csv", "parquet"},
}


def read_log(paths: list[str | os.PathLike[str]], settings: dict[str, Any]) -> Workload:
    """What `read` does. It is apart, so that importing `read` imports no heavy library."""
    options = _options(settings)
    if not paths:
        raise InputError("no log was given")
    files = find_files(paths)
    facts = Facts(
        some([os.fspath(path) for path in paths], 1),
        lambda place: files[place // LINES_PER_FILE].where(place),
        has_several_files=len(files) > 1,
    )
    snapshots = [
        Snapshot(folder)
        for folder in dict.fromkeys(file.path.parent.parent for file in files)
        if is_snapshot(folder)
    ]
    if snapshots:
        options = _with_snapshots(snapshots, options, facts)
    formats = _by_format(files, options, facts)
    records = gather(_records(formats, options, facts), facts.name)
    if len(files) > 1 or not facts.stored:
        type_own_columns(records, options, facts)
    if len(files) > 1:
        facts.period = None
        facts.machine = ()
    workload = replace(build(records, facts), name=_name(paths, files))
    if len(snapshots) == 1:
        # Each day's file repeats the jobs that waited or ran on that day.
        dropped = {reason: count for reason, count in workload.dropped.items() if reason != DUPLICATE}
        workload = replace(workload, name=snapshots[0].folder.resolve().name, dropped=dropped)
    if len(files) == 1 and facts.stored:
        stored = facts.stored[0]
        stored["dropped"] = dict(Counter(stored["dropped"]) + Counter(workload.dropped))
        if any(note.startswith(LEFT_OUT_NOTE) for note in workload.assumptions):
            stored["assumptions"] = (
                *(note for note in stored["assumptions"] if not note.startswith(KEPT_NOTE)),
                *(note for note in workload.assumptions if note.startswith((KEPT_NOTE, LEFT_OUT_NOTE))),
            )
        workload = replace(workload, **stored)
    if not snapshots and _is_anonymised(workload):  # a snapshot says so itself
        for file in files:
            _note_anonymised(file.path)
    inputs = {str(file): file.sha256() for file in files}
    unused = [
        f"The option {key} has no effect on this log."
        for key, users in _USERS_OF_OPTIONS.items()
        if getattr(options, key) and ((facts.stored and key != "other_columns") or not users & formats.keys())
    ]
    assumptions = (*workload.assumptions, *unused)
    timezone = options.timezone or workload.timezone
    return replace(workload, timezone=timezone, assumptions=assumptions, inputs=inputs)


def _with_snapshots(snapshots: list[Snapshot], options: ReadOptions, facts: Facts) -> ReadOptions:
    """Note what the snapshots say of themselves. The options get their time zone, unless they name one."""
    facts.since = min(snapshot.since for snapshot in snapshots)
    facts.until = max(snapshot.until for snapshot in snapshots)
    for snapshot in snapshots:
        for sentence in snapshot.left_out:
            facts.assume(sentence)
    with suppress(InputError):  # damage to these files is reported to those who need more than the jobs
        _note_signs_of_runaways(max(snapshots, key=lambda snapshot: snapshot.until), facts)
    return options.model_copy(update={"timezone": options.timezone or snapshots[0].timezone})


def _note_signs_of_runaways(snapshot: Snapshot, facts: Facts) -> None:
    """What the controller knew, which can show that a job in the accounts was no longer running."""
    for row in snapshot.records("partitions"):
        partition = Settings.of(row, str(snapshot.file("partitions")))
        facts.max_times[partition.text("PartitionName")] = partition.seconds("MaxTime")
    nodes = snapshot.records("nodes")
    facts.idle_hosts = frozenset(
        node.get("nodename", "") for node in nodes if node.get("state", "").startswith("IDLE")
    )


def _options(settings: dict[str, Any]) -> ReadOptions:
    if unknown := settings.keys() - ReadOptions.model_fields.keys():
        key = min(unknown)
        raise InputError(f"{key}: not an option for reading logs; {suggest(key, ReadOptions.model_fields)}")
    try:
        return ReadOptions(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None


def _records(formats: dict[str, list[LogFile]], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """Every file's records, with times that count from one epoch."""
    epochs: list[float | None] = []
    bad = 0
    for name, group in formats.items():
        for records in _reader(name).read(group, options, facts):
            if "skip" in records:
                unreadable = records.index[records["skip"] == UNREADABLE]
                if (bad := bad + len(unreadable)) > limits.MAX_UNREADABLE:
                    cause = f"over {limits.MAX_UNREADABLE:,} records are unreadable; expected {facts.record}"
                    raise InputError(f"{facts.where(unreadable[0])}: {cause}")
                for file in group:
                    if file.open_line and file.open_line in unreadable:
                        raise InputError(
                            f"{file.where(file.open_line)}: the file is truncated in this record"
                        )
            if "submit" in records and records["submit"].notna().any():
                epochs = epochs or [facts.epoch]
                if (facts.epoch is None) != (epochs[0] is None):
                    raise InputError(
                        f"{facts.where(records.index[0])}: times with and without dates are mixed"
                    )
                if shift := (facts.epoch or 0) - (epochs[0] or 0):
                    times = ["submit", "eligible", "start"]
                    records[records.select_dtypes(float).columns.intersection(times)] += shift
            yield records
    facts.epoch = epochs[0] if epochs else None


def _by_format(files: list[LogFile], options: ReadOptions, facts: Facts) -> dict[str, list[LogFile]]:
    """The files of each format. Empty ones, and other things that lie in a folder of logs, are left out."""
    formats: dict[str | None, list[LogFile]] = {}
    for file in files:
        if (head := file.head).strip() or len(head) == HEAD_CHARS:
            formats.setdefault(options.format or _format(head, options), []).append(file)
    if not formats:
        raise InputError(f"{files[0]}: the file is empty")
    strangers = formats.pop(None, [])
    for file in strangers:
        if file.named or not formats:
            raise InputError(f"{file}: {_why_unknown(file.head)}")
    if strangers:
        facts.assume(f"Files left out as not job logs: {len(strangers):,}, the first {strangers[0]}.")
    return {str(name): group for name, group in formats.items()}


def _format(head: str, options: ReadOptions) -> str | None:
    if isinstance(options.columns, list) and not head.startswith("PAR1"):
        from batchcast.workloads.readers.slurm.layout import are_sacct_names

        return "sacct" if are_sacct_names(options.columns) else "csv"
    if isinstance(options.columns, dict):
        return "parquet" if _reader("parquet").recognises(head) else "csv"
    return next((name for name in _FORMATS if _reader(name).recognises(head)), None)


def _why_unknown(head: str) -> str:
    if head.startswith("PK\x03\x04") or "ustar" in head[250:270]:
        return "an archive or a workbook; unpack it, or save it as CSV"
    if "\0" in head:
        return "not UTF-8 text (UTF-16, perhaps); save it as UTF-8"
    return f"not a job log in a known format ({', '.join(sorted(_FORMATS))}); for a table, set columns"


def _reader(name: str) -> ModuleType:
    return import_module(f"{__package__}.{_FORMATS[name]}")


def _name(paths: list[str | os.PathLike[str]], files: list[LogFile]) -> str:
    """What to call the log: its archive name, its file without suffixes, or its folder."""
    if len(paths) == 1 and (text := os.fspath(paths[0])).startswith(_archive.PREFIX):
        return text.removeprefix(_archive.PREFIX)
    if len(files) == 1:
        return re.sub(r"(\.(swf|csv|txt|log|json|parquet))?(\.(gz|bz2|xz|zst))?$", "", files[0].path.name)
    return Path(os.path.commonpath([file.path.resolve() for file in files])).name or "jobs"
