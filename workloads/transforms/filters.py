"""Conditions on the job table's columns, written as data: nothing in a scenario is evaluated."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from batchcast.workloads.errors import suggest
from batchcast.workloads.table.applications import applications
from batchcast.workloads.table.workload import COLUMNS, NAME_COLUMNS
from batchcast.workloads.units import parse_duration, parse_size

_TEXT = ("job_id", *NAME_COLUMNS, "application")
_NUMBERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("runtime", "time_limit"), parse_duration),
    **dict.fromkeys(("memory_requested_mib", "memory_peak_mib"), parse_size),
    **dict.fromkeys(("cores", "nodes", "gpus", "power_w"), float),
}


def _tidy(conditions: dict[str, Any]) -> dict[str, Any]:
    """Each condition as a list of values or patterns, or as a table with `min` and `max`."""
    tidy: dict[str, Any] = {}
    for column, wanted in conditions.items():
        values = wanted if isinstance(wanted, list) else [wanted]
        if column in _NUMBERS and isinstance(wanted, dict):
            if unknown := wanted.keys() - {"min", "max"}:
                raise ValueError(f"{column}: unknown bound {min(unknown)!r}; use min or max")
            tidy[column] = {bound: _number(column, value) for bound, value in wanted.items()}
        elif column in _NUMBERS:
            tidy[column] = [_number(column, value) for value in values]
        elif column not in _TEXT:
            choices = [name for name in (*COLUMNS, "application") if name in _TEXT or name in _NUMBERS]
            raise ValueError(f"cannot filter on {column!r}; {suggest(column, choices)}")
        elif all(isinstance(value, str | int) for value in values):
            tidy[column] = [str(value) for value in values]
        else:
            raise ValueError(f"{column}: give a name, a pattern or a list of them, not {wanted!r}")
    return tidy


def _number(column: str, value: Any) -> float:
    try:
        return float(_NUMBERS[column](value))
    except (TypeError, ValueError):
        raise ValueError(f"{column}: cannot read {value!r} as an amount") from None


Conditions = Annotated[dict[str, Any], AfterValidator(_tidy)]


def matches(jobs: pd.DataFrame, conditions: Mapping[str, Any]) -> np.ndarray:
    """Which jobs meet all the conditions. An unknown value meets none."""
    found = np.ones(len(jobs), bool)
    for column, wanted in conditions.items():
        values = applications(jobs["name"]) if column == "application" else jobs[column]
        if isinstance(wanted, dict):
            meets = values.astype(float).between(wanted.get("min", -np.inf), wanted.get("max", np.inf))
        elif column in _TEXT:
            meets = values.isin(_matching_names(values, wanted, is_list=column == "partition"))
        else:
            meets = values.astype(float).isin(wanted)
        found &= meets.to_numpy(bool)
    return found


def _matching_names(values: pd.Series, wanted: list[str], is_list: bool) -> list[str]:
    """The names that are wanted or fit a pattern. A list like "a,b" matches if one of its members does."""
    if not is_list and not set("".join(wanted)) & set("*?"):
        return wanted
    # Only * and ? are special: brackets are ordinary in job ids and names.
    patterns = [text.replace("[", "[[]") for text in wanted]

    def fits(name: str) -> bool:
        members = [name, *name.split(",")] if is_list else [name]
        return any(fnmatchcase(member, pattern) for member in members for pattern in patterns)

    return [name for name in values.dropna().unique() if fits(name)]
