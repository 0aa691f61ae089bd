"""Batsim's JSON workloads."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.documents import pieces
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.readers.text.values import label, numbers
from batchcast.workloads.records.facts import UNREADABLE, Facts
from batchcast.workloads.records.machine import StatedSize

_KEYS = ["id", "subtime", "walltime", "res", "profile", "user"]
_DEEPEST_SEQUENCE = 50


def recognises(head: str) -> bool:
    """Whether a file's opening text is JSON with Batsim's keys."""
    return bool(re.match(r"\s*\{", head) and re.search(r'"(subtime|nb_res|profiles)"\s*:', head))


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each job, whose run time is the length of its profile."""
    facts.epoch = None
    facts.record = "subtime, a whole res and a profile that the file defines"
    for file in files:
        file.unit = "job"
        parts = []
        rest: dict[str, Any] = {}
        for piece in pieces(file):
            listed = [job if isinstance(job, dict) else {} for job in piece.pop("jobs")]
            parts.append(pd.DataFrame({key: [job.get(key) for job in listed] for key in _KEYS}, dtype="str"))
            rest |= piece
        jobs = pd.concat(parts)
        jobs.index = pd.RangeIndex(file.first_place, file.first_place + len(jobs))
        if rest.get("nb_res") is not None:
            resources = _resources(file, rest["nb_res"])
            facts.stated = StatedSize(resources, resources)
        if not isinstance(profiles := rest.get("profiles"), dict):
            raise InputError(f'{file}: the workload has no "profiles"')
        jobs["id"] = _without_decimals(jobs["id"])
        jobs["profile"] = jobs["profile"].where(
            jobs["profile"].isin(list(profiles)), _without_decimals(jobs["profile"])
        )
        lengths: dict[str, float] = {}
        runtime = (
            jobs["profile"].map({name: _length(name, profiles, lengths) for name in profiles}).astype(float)
        )
        submit = numbers(jobs["subtime"])
        cores = numbers(jobs["res"])
        skip = {
            UNREADABLE: submit.isna()
            | (cores % 1 != 0)
            | ~jobs["profile"].astype(object).isin(list(profiles)),
            "not a delay profile, so the run time depends on Batsim's platform": runtime.isna(),
        }
        yield pd.DataFrame(
            {
                "job_id": jobs["id"],
                "submit": submit,
                "runtime": runtime,
                "time_limit": numbers(jobs["walltime"]),
                "cores": cores,
                "user": jobs["user"],
                "skip": label(skip),
            }
        )


def _resources(file: LogFile, value: Any) -> int:
    """The size of the machine. Programs that write JSON may spell 8 as 8.0 or "8"."""
    count = numbers(pd.Series([str(value)])).iloc[0]
    if not (count >= 1 and count % 1 == 0):
        raise InputError(f'{file}: "nb_res" must be a whole number above 0, not {value!r:.40}')
    return int(count)


def _without_decimals(names: pd.Series) -> pd.Series:
    """Names that were numbers, and were saved as floats."""
    return names.mask(names.str.fullmatch(r"\d+\.0"), names.str.removesuffix(".0"))


def _length(name: str, profiles: dict[str, Any], known: dict[str, float], depth: int = 0) -> float:
    """The seconds that a delay, or a sequence of delays, takes. NaN for any other profile."""
    if name not in known and depth < _DEEPEST_SEQUENCE:
        known[name] = math.nan
        try:
            profile = profiles[name]
            if "delay" in profile:
                known[name] = float(profile["delay"])
            else:
                parts = (_length(str(part), profiles, known, depth + 1) for part in profile["seq"])
                known[name] = sum(parts) * float(profile.get("repeat", profile.get("nb", 1)))
        except (LookupError, TypeError, ValueError, OverflowError):
            pass
    return known.get(name, math.nan)
