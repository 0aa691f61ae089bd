"""Catch bare numbers that are too large for the unit in which they would be read.

No other column checks these, so the reader asks for the unit. It takes one itself only where all the
figures are whole seconds in it, or where the titles are those of a known format.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.tables._names import Column
from batchcast.workloads.readers.text.times import EARLIEST_UNIX_TIME
from batchcast.workloads.units import DAY, YEAR, format_duration

# Under a tenth of a real log's jobs run or wait for so long, and under a hundredth for six times that.
_LONG_RUN_S = 15 * DAY
_LONG_WAIT_S = 60 * DAY
_FEWEST_ROUND = 5  # so many different figures are not all round by chance
_FEWEST_JOBS = 10

# OpenDC's tasks are in milliseconds. Only its capacities set them apart from anyone's table for sure.
_OPENDC_TITLES = {"submission_time", "duration", "cpu_count"}
_OPENDC_CAPACITIES = {"cpu_capacity", "mem_capacity"}
_SHORT_TASK_MS = 10_000


def check_durations(
    file: str,
    titles: Collection[str],
    columns: dict[str, Column],
    figures: Mapping[str, pd.Series],
    limits: pd.Series,
    has_fine_times: bool,
    span_s: float,
) -> dict[str, Column]:
    """The columns, with a finer unit for `figures` that can't be seconds. These have no unit of their own.

    They are run times, waits, and times from the log's start. `limits` are those that are sure, in seconds.
    The submissions span `span_s`.
    """
    is_like_opendc = _OPENDC_TITLES.issubset(titles)
    if is_like_opendc and _OPENDC_CAPACITIES.intersection(titles):
        return columns | {name: replace(columns[name], unit=1e-3, remark="as in OpenDC") for name in figures}
    long_run_s = _long_run(columns, figures, has_fine_times)
    doubt = _why_not_seconds(figures, limits, long_run_s)
    if doubt and not _has_our_title(columns, figures):
        ticks = _ticks(pd.concat(figures.values()))
        if not _why_not_seconds({name: each / ticks for name, each in figures.items()}, limits, long_run_s):
            remark = "all are whole seconds in it, and too long otherwise"
            return columns | {name: replace(columns[name], unit=1 / ticks, remark=remark) for name in figures}
    runtimes = figures.get("runtime", pd.Series())
    if runtimes.nunique() >= 2 * _FEWEST_ROUND and runtimes.max() > DAY and _ticks(runtimes) > 1:
        doubt = doubt or "every run time is a multiple of 1,000"
    if is_like_opendc and runtimes.median() >= _SHORT_TASK_MS:
        doubt = doubt or "the titles are those of OpenDC, whose durations are in milliseconds"
    if _outlast_log(runtimes, span_s) and not _has_our_title(columns, figures):
        doubt = doubt or f"in seconds, most jobs would outlast the log's {format_duration(span_s)}"
    if doubt:
        raise InputError(f"{file}: {doubt}; {_ask(columns, list(figures), 'ms', 's')}")
    return columns


def _outlast_log(runtimes: pd.Series, span_s: float) -> bool:
    """Whether most jobs run for days, and beyond all submissions. Those of one day may be a single batch."""
    return runtimes.nunique() >= _FEWEST_JOBS and span_s > DAY and runtimes.median() > max(span_s, 3 * DAY)


def _has_our_title(columns: dict[str, Column], figures: Mapping[str, pd.Series]) -> bool:
    """Whether the run times are called "runtime", which in our own tables means seconds."""
    return "runtime" in figures and columns["runtime"].title == "runtime"


def _ticks(figures: pd.Series) -> float:
    """How many of their units make a second, if the figures are whole seconds in a finer unit. Else 1."""
    figures = figures[figures > 0]
    if figures.nunique() < _FEWEST_ROUND:
        return 1
    return next((ticks for ticks in (1e9, 1e6, 1e3) if (figures % ticks == 0).all()), 1)


def _long_run(columns: dict[str, Column], figures: Mapping[str, pd.Series], has_fine_times: bool) -> float:
    """The run time beyond which there is doubt."""
    if has_fine_times:
        return 3 * DAY  # a table with times in milliseconds may well have run times in them too
    if _has_our_title(columns, figures):
        runtimes = figures["runtime"]
        if runtimes[runtimes > _LONG_RUN_S].nunique() < 3:
            return YEAR  # a few long jobs are rather an experiment than a slip
    return _LONG_RUN_S


def _why_not_seconds(figures: Mapping[str, pd.Series], limits: pd.Series, long_run_s: float) -> str | None:
    """Why the figures are unlikely to be seconds, if they are."""
    if "submit" in figures and figures["submit"].max() > EARLIEST_UNIX_TIME:
        return f"in seconds, the submissions would span {figures['submit'].max() / YEAR:,.0f} years"
    runtimes = figures.get("runtime")
    if runtimes is None and "start" in figures and "end" in figures:
        runtimes = figures["end"] - figures["start"]
    if "wait" in figures and _are_too_long(figures["wait"], _LONG_WAIT_S):
        return f"in seconds, jobs would wait for up to {format_duration(figures['wait'].max())}"
    if runtimes is None:
        return None
    runtimes = runtimes[runtimes > 0]
    if _are_too_long(runtimes, long_run_s):
        return f"in seconds, jobs would run for up to {format_duration(runtimes.max())}"
    overruns = (runtimes / limits[limits > 0]).dropna()
    if (overruns > 20).mean() > 0.5:
        return "in seconds, most jobs would run over 20 times as long as their limits"
    return None


def _are_too_long(seconds: pd.Series, long: float) -> bool:
    seconds = seconds.dropna()
    far_too_long = (seconds > 6 * long).sum()
    return bool((seconds > long).mean() > 0.1 or far_too_long > max(1, len(seconds) / 100))


def check_cores(file: str, columns: dict[str, Column], cores: pd.Series, nodes: pd.Series) -> None:
    """Refuse bare CPUs that look like Kubernetes' thousandths: large and round, or too many for a node."""
    cores = cores[cores > 0]
    per_node = (cores / nodes[nodes > 0]).dropna()
    if len(per_node):
        is_doubtful = per_node.median() >= 1_000
    else:
        is_round = cores.nunique() > 1 and (cores % 50 == 0).mean() >= 0.9
        is_doubtful = is_round and cores.median() >= 500 and columns["cores"].title != "cores"
    if is_doubtful:
        raise InputError(
            f"{file}: {columns['cores'].title} is typically {cores.median():,.0f}, which may be thousandths "
            f"of a core; {_ask(columns, ['cores'], 'millicores', 'cores')}"
        )


def _ask(columns: dict[str, Column], names: list[str], likely: str, plain: str) -> str:
    stated = ", ".join(f'{name} = "{columns[name].title} ({likely})"' for name in names)
    return f"state the unit, as in columns = {{{stated}}}, or with ({plain}) if that is right"
