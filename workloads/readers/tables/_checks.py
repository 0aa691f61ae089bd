"""Let a table's columns check each other, where a title alone may mislead.

"queue" may be a partition or a wait, "walltime" a limit or a run time, and "duration" may be in any unit.
The first rows settle these for the whole file.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from batchcast.workloads.readers.tables._names import Column, title_key
from batchcast.workloads.readers.tables._units import SECONDS
from batchcast.workloads.readers.text.values import durations, numbers, sizes
from batchcast.workloads.units import HOUR, MIB_IN, MINUTE

Columns = dict[str, Column]  # by our names
Texts = Callable[[str], pd.Series]  # the cells of the column that has one of our names

_ROUNDING_S = 2
_NEARLY_ALL = 0.9


def check_roles(
    columns: Columns, texts: Texts, times: dict[str, pd.Series], fixed: Collection[str]
) -> Columns:
    """The columns under the names that their cells call for. The user has named the `fixed` ones."""
    columns = dict(columns)

    def may_move(name: str, to: str) -> bool:
        return name in columns and name not in fixed and to not in fixed and texts(name).count() > 0

    def move(name: str, to: str, why: str) -> None:
        columns.setdefault(to, replace(columns.pop(name), remark=why))

    waited = times["start"] - times["submit"]
    if may_move("partition", "wait") and title_key(columns["partition"].title) == "queue":
        waits = durations(texts("partition"))
        if waits.nunique() > 1 and _unit(waits, waited):
            move("partition", "wait", "it equals start minus submit")
    if may_move("time_limit", "runtime") and title_key(columns["time_limit"].title) == "walltime":
        walltimes = durations(texts("time_limit"))
        if walltimes.nunique() > 1 and _unit(walltimes, times["end"] - times["start"], tolerance=0):
            move("time_limit", "runtime", "it equals end minus start")
    if (
        may_move("hosts", "nodes")
        and title_key(columns["hosts"].title) == "hosts"
        and _are_counts(texts("hosts"))
    ):
        move("hosts", "nodes", "it holds counts")
    elif may_move("nodes", "hosts") and texts("nodes").dropna().str.match("[A-Za-z]").all():
        move("nodes", "hosts", "it holds names")
    may_be_request = "memory_requested_mib" not in columns and may_move(
        "memory_peak_mib", "memory_requested_mib"
    )
    if may_be_request and _is_a_request(columns, texts("memory_peak_mib")):
        move("memory_peak_mib", "memory_requested_mib", "it looks like a request, not a measured peak")
    return columns


def _are_counts(texts: pd.Series) -> bool:
    return bool(texts.dropna().str.fullmatch(r"\d+(\.0)?").all())


def _is_a_request(columns: Columns, texts: pd.Series) -> bool:
    """Whether "max mem" is the most that a job may use. People ask for round figures; peaks are ragged."""
    column = columns["memory_peak_mib"]
    if title_key(column.title) not in ("maxmem", "maxmemory"):
        return False
    if column.title == "max_mem_gb" and "nodes" in columns and columns["nodes"].title == "num_hosts":
        return True  # the job table of AWS's HPC Cost Simulator
    mib = (numbers(texts) * (column.unit or 1)).fillna(sizes(texts))
    mib = mib[mib > 0]
    return bool(((mib % 100 == 0) | (mib % 256 == 0)).mean() >= _NEARLY_ALL)


def _unit(figures: pd.Series, seconds: pd.Series, tolerance: float = 0.05) -> float | None:
    """The unit in which most of the figures agree with the seconds, if there is one."""
    known = (figures > 0) & (seconds > 0)
    figures = figures[known]
    seconds = seconds[known]
    may_be_rounded = (figures % 1 == 0) & (tolerance > 0)
    for unit in SECONDS:
        # A duration in whole minutes or hours is rounded, but no rounding makes it several times as long.
        rounding = np.where(may_be_rounded, np.minimum(unit, seconds / 2), 0)
        agrees = (figures * unit - seconds).abs() <= np.maximum(rounding, _ROUNDING_S) + tolerance * seconds
        if agrees.mean() > 0.5:
            return unit
    return None


def check_run_times(columns: Columns, runtimes: pd.Series, spans: pd.Series, is_dated: bool) -> Columns:
    """The columns, with the units in which the run times agree with end minus start."""
    known = (runtimes > 0) & (spans > 0)
    if not known.any():
        return columns
    column = columns["runtime"]
    unit = _unit(runtimes / (column.unit or 1), spans)
    if unit is not None and unit != (column.unit or 1) and _unit(runtimes, spans) != 1:
        return columns | {"runtime": replace(column, unit=unit, remark="as end minus start shows")}
    may_have_other_unit = not (is_dated or unit or columns["end"].unit)
    if may_have_other_unit and (time_unit := _unit(spans, runtimes)) not in (None, 1):
        times = (name for name in ("submit", "eligible", "start", "end") if name in columns)
        return columns | {
            name: replace(columns[name], unit=time_unit, remark="as the run times show") for name in times
        }
    # A shorter run time may leave out suspensions. A longer one is something else, such as CPU time.
    if (runtimes > spans + max(_ROUNDING_S, column.unit or 0))[known].mean() > 0.5:
        return {name: other for name, other in columns.items() if name != "runtime"}
    return columns


def check_limits(columns: Columns, limits: pd.Series, runtimes: pd.Series) -> Columns:
    """The columns, with a unit for bare time limits that the run times rule out being seconds."""
    column = columns.get("time_limit")
    overruns = (runtimes / limits)[limits > 0].dropna()
    if column is None or column.unit or overruns.empty:
        return columns
    run_unit = columns["runtime"].unit if "runtime" in columns else None
    far_over = (overruns > 5).mean() >= 0.1
    if column.title == "time_limit":  # our own name, which means seconds
        hint = "many jobs ran far longer; if it is in minutes, call it time_limit_min"
        return columns | {"time_limit": replace(column, remark=hint)} if far_over else columns
    candidates: list[float] = []
    if far_over:
        candidates = [MINUTE, HOUR]
    elif run_unit and run_unit < 1:
        candidates = [run_unit]
    for unit in candidates:
        if (overruns / unit <= 1.5).mean() >= 0.98:
            return columns | {"time_limit": replace(column, unit=unit, remark="as the run times show")}
    return columns


def check_peaks(columns: Columns, peaks: pd.Series, requests: pd.Series) -> Columns:
    """The columns, with a unit for bare peaks that are far too large beside the requests to be MiB."""
    column = columns.get("memory_peak_mib")
    ratios = (peaks / requests)[(peaks > 0) & (requests > 0)]
    if column is None or column.unit or ratios.empty or ratios.median() < 20:
        return columns
    unit = MIB_IN["K"] if ratios.median() * MIB_IN["K"] < 4 else MIB_IN["B"]
    return columns | {"memory_peak_mib": replace(column, unit=unit, remark="as the requests show")}
