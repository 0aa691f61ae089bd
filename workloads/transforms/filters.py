"""Conditions on the job table's columns, written as data: nothing in a scenario is evaluated."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.slurm.logged_hosts import logged_hosts
from batchcast.workloads.table.applications import applications
from batchcast.workloads.table.moments import moment_seconds, parse_moment
from batchcast.workloads.table.own_columns import own_columns
from batchcast.workloads.table.workload import COLUMNS, NAME_COLUMNS, Workload
from batchcast.workloads.units import parse_duration, parse_size

_TEXT = ("job_id", *NAME_COLUMNS, "application")
_NUMBERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("runtime", "time_limit"), parse_duration),
    **dict.fromkeys(("memory_requested_mib", "memory_peak_mib"), parse_size),
    **dict.fromkeys(("cores", "nodes", "gpus", "power_w"), float),
}
_WILDCARDS = {"*": ".*", "?": "."}  # brackets are ordinary in job ids and names
_FLAGS = dict.fromkeys(["true", "yes", "1"], 1.0) | dict.fromkeys(["false", "no", "0"], 0.0)
_BUILT_IN = [name for name in (*COLUMNS, "application") if name in _TEXT or name in _NUMBERS]


def _tidy(conditions: dict[str, Any]) -> dict[str, Any]:
    """Each condition as a list of values or patterns, or as a table with `min` and `max`."""
    tidy: dict[str, Any] = {}
    for column, wanted in conditions.items():
        values = wanted if isinstance(wanted, list) else [wanted]
        if isinstance(wanted, dict) and (unknown := wanted.keys() - {"min", "max"}):
            raise ValueError(f"{column}: unknown bound {min(unknown)!r}; use min or max")
        if column not in _BUILT_IN and column not in COLUMNS:
            tidy[column] = _each(wanted, partial(_plain, column))
        elif column in _NUMBERS:
            tidy[column] = _each(wanted, partial(_number, column))
        elif column not in _TEXT:
            raise ValueError(f"cannot filter on {column!r}; {suggest(column, _BUILT_IN)}")
        elif all(isinstance(value, str | int) for value in values):
            tidy[column] = [str(value) for value in values]
        else:
            raise ValueError(f"{column}: give a name, a pattern or a list of them, not {wanted!r}")
    return tidy


def _each(wanted: Any, convert: Callable[[Any], Any]) -> dict[str, Any] | list[Any]:
    """A condition with each of its bounds or values converted."""
    if isinstance(wanted, dict):
        return {bound: convert(value) for bound, value in wanted.items()}
    return [convert(value) for value in (wanted if isinstance(wanted, list) else [wanted])]


def _plain(column: str, value: Any) -> str | float:
    """A value for one of a log's own columns, whose type only the log can tell."""
    if isinstance(value, date):
        return value.isoformat()
    if not isinstance(value, str | int | float):
        raise ValueError(f"{column}: give a name, a pattern, a number or a list of them, not {value!r}")
    return value


def _number(column: str, value: Any) -> float:
    try:
        return float(_NUMBERS[column](value))
    except (TypeError, ValueError):
        raise ValueError(f"{column}: cannot read {value!r} as an amount") from None


Conditions = Annotated[dict[str, Any], AfterValidator(_tidy)]


def some_matching(workload: Workload, conditions: Mapping[str, Any], table: str) -> np.ndarray:
    """Which jobs meet the `match` of a scenario's table. If none does, it is most likely misspelt."""
    chosen = matching(workload, conditions, f"{table}.match")
    if not chosen.any():
        wanted = ", ".join(f"{column} = {value}" for column, value in conditions.items())
        raise InputError(f"{table}: no job of {workload.name} matches on {wanted}")
    return chosen


def matching(workload: Workload, conditions: Mapping[str, Any], key: str) -> np.ndarray:
    """Which jobs meet all the conditions, which may be on the log's own columns. Errors name the `key`."""
    own = own_columns(workload.jobs)
    typed = dict(conditions)
    for column, wanted in conditions.items():
        if column in own:
            typed[column] = _for_own_column(workload, column, wanted, f"{key}.{column}")
        elif column not in _BUILT_IN:
            raise InputError(f"{key}: {workload.name} has no column {column!r}; {_nearest(column, own)}")
    return matches(workload.jobs, typed)


def _nearest(column: str, own: list[str]) -> str:
    """A suggestion, for which the case of a log's own titles doesn't count."""
    if alike := [name for name in own if name.lower() in (column.lower(), f"recorded_{column}")]:
        return f"did you mean {alike[0]!r}?"
    return suggest(column, [*own, *_BUILT_IN])


def _for_own_column(workload: Workload, column: str, wanted: Any, key: str) -> dict[str, Any] | list[Any]:
    """The condition in the column's own type."""
    kind = str(workload.jobs[column].dtype)
    has_bounds = isinstance(wanted, dict)
    if has_bounds and kind == "category" and _spells_numbers(workload.jobs[column]):
        kind = "float64"
    if has_bounds and kind in ("category", "boolean"):
        holds = "text" if kind == "category" else "true or false"
        raise InputError(f"{key}: the column holds {holds}, so it has no min or max")

    def convert(value: Any) -> str | float:
        if kind == "category":
            if isinstance(value, float | bool):  # 1.10 has become 1.1 by now
                raise InputError(f"{key}: the column holds text, so put the value in quotes")
            return str(value)
        try:
            if kind == "boolean":
                return _FLAGS[str(value).lower()]
            if column in workload.time_columns:
                return moment_seconds(workload, parse_moment(value), key)
            return _amount(value)
        except InputError:
            raise
        except (KeyError, ValueError):
            holds = "true or false" if kind == "boolean" else "numbers"
            if column in workload.time_columns:
                holds = 'times; give a date, or a duration like "2d"'
            raise InputError(f"{key}: cannot read {value!r}, as the column holds {holds}") from None

    return _each(wanted, convert)


def _spells_numbers(texts: pd.Series) -> bool:
    """Numbers stay text if the log spells one in two ways, such as 2 and 2.0."""
    return bool(pd.to_numeric(texts.cat.categories, errors="coerce").notna().all())


def _amount(value: Any) -> float:
    """A number, or a duration in seconds."""
    try:
        return float(value)
    except ValueError:
        return float(parse_duration(value))  # type: ignore[arg-type]


def matches(jobs: pd.DataFrame, conditions: Mapping[str, Any]) -> np.ndarray:
    """Which jobs meet all the conditions, whose values have their columns' types. Unknown meets none."""
    found = np.ones(len(jobs), bool)
    for column, wanted in conditions.items():
        values = applications(jobs["name"]) if column == "application" else jobs[column]
        if isinstance(wanted, dict):
            meets = values.astype(float).between(wanted.get("min", -np.inf), wanted.get("max", np.inf))
        elif column in _TEXT or values.dtype == "category":
            meets = _has_name(values, wanted, column)
        else:
            meets = values.astype(float).isin(wanted)
        found &= np.asarray(meets, bool)
    return found


def _has_name(values: pd.Series, wanted: list[str], column: str) -> np.ndarray:
    """Which values are wanted or fit a pattern. A list of partitions or hosts does if any member does."""
    if values.dtype != "category":
        return _fit(values, wanted)
    names = values.cat.categories
    found = _fit(names, wanted)
    if column == "partition":
        members = pd.Series(names, dtype="str").str.split(",").explode()
        found[members.index[_fit(members, wanted)]] = True
    elif column == "hosts":
        hosts = logged_hosts(names)
        found |= hosts.any(_fit(hosts.names, wanted))
    return np.append(found, False)[values.array.codes]


def _fit(names: pd.Series | pd.Index, wanted: list[str]) -> np.ndarray:
    """A log may have a name for each job, so Arrow tests them all in one call."""
    patterns = [text for text in wanted if _WILDCARDS.keys() & set(text)]
    found = np.array(names.isin(wanted)) if len(patterns) < len(wanted) else np.zeros(len(names), bool)
    if not patterns:
        return found
    texts = pa.array(names.astype("str"), pa.large_string())
    for pattern in patterns:
        expression = "".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in pattern)
        found |= np.asarray(pc.match_substring_regex(texts, rf"(?s)\A{expression}\z").fill_null(False))
    return found
