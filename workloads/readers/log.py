"""Choose each file's reader by its content, and join what they read into one workload."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from pydantic import ValidationError

from batchcast.workloads import archive
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.readers.files import LINES_PER_FILE, LogFile, find_files
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.records import UNREADABLE, Facts, build, gather
from batchcast.workloads.table import Workload

# Each is a module here with `recognises(head)` and `read(files, options, facts)`. They are tried in order.
FORMATS = ("swf", "pbs")


def read_log(paths: list[str | os.PathLike[str]], settings: dict[str, Any]) -> Workload:
    options = _options(settings)
    if not paths:
        raise InputError("no log was given")
    files = find_files(paths)
    facts = Facts(_name(paths, files), lambda place: _where(files, place))
    records = gather(_records(files, options, facts), _title(paths))
    facts.timezone = options.timezone or facts.timezone
    return replace(build(records, facts), inputs={str(file): file.sha256() for file in files})


def _options(settings: dict[str, Any]) -> ReadOptions:
    for key in settings.keys() - ReadOptions.model_fields.keys():
        raise InputError(f"{key}: not an option for reading logs; {suggest(key, ReadOptions.model_fields)}")
    try:
        return ReadOptions(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None


def _records(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    formats: dict[str, list[LogFile]] = {}
    for file in files:
        if file.head.strip():
            formats.setdefault(options.format or _format(file), []).append(file)
        elif len(files) == 1:
            raise InputError(f"{file}: the file is empty")
    for name, group in formats.items():
        for records in _reader(name).read(group, options, facts):
            if "skip" in records:
                unreadable = records.index[records["skip"] == UNREADABLE]
                for place in unreadable.intersection([file.open_line for file in group if file.open_line]):
                    raise InputError(f"{facts.where(place)}: the file is truncated in this record")
            yield records


def _format(file: LogFile) -> str:
    for name in FORMATS:
        if _reader(name).recognises(file.head):
            return name
    raise InputError(f"{file}: not a job log in a known format ({', '.join(FORMATS)})")


def _reader(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name.replace('-', '_')}")


def _where(files: list[LogFile], place: int) -> str:
    position, line = divmod(int(place), LINES_PER_FILE)
    return f"{files[position]}, line {line}"


def _title(paths: list[str | os.PathLike[str]]) -> str:
    return os.fspath(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _name(paths: list[str | os.PathLike[str]], files: list[LogFile]) -> str:
    """What to call the log: its archive name, its file without suffixes, or its folder."""
    if len(paths) == 1 and (text := os.fspath(paths[0])).startswith(archive.PREFIX):
        return text.removeprefix(archive.PREFIX)
    if len(files) == 1:
        return re.sub(r"(\.(swf|csv|txt|log|json|parquet))?(\.(gz|bz2|xz|zst))?$", "", files[0].path.name)
    return Path(os.path.commonpath([file.path.resolve() for file in files])).name or "jobs"
