"""What the plots share: colours, sizes, axes and legends."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec
from zoneinfo import ZoneInfo

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from batchcast.experiments.files.text import printable
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.sources import Source, gather
from batchcast.experiments.reporting.words.amounts import shortened
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.units import DAY, HOUR, MINUTE

WIDE = 8.9  # inches: the page's whole width
NARROW = 4.15  # half of it, or a phone's
MAX_POINTS = 400

INK = "#1c2733"
MUTED = "#5a6775"
_RULE = "#e3e8ee"
NAVY = "#1f4e79"
BLUE = "#a9c7e4"
AMBER = "#f0b24a"
CORAL = "#d4552f"
GREY = "#98a3b0"
VIOLET = "#7d66b8"
TEAL = "#0d8577"
STATE_COLOURS = {
    "busy": BLUE,
    "idle": AMBER,
    "booting": CORAL,
    "shutting_down": "#a8763e",
    "off": "#e6eaef",
    "down": "#3b3340",
}
_OTHER_COLOURS = ("#4a90c9", "#c9699a", "#8a8f2a")

# For ticks from years to seconds apart, and for one that starts a larger unit.
_DATES = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_FIRST_DATES = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # so that a user named $x^$ stays text
    "text.usetex": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    "grid.color": _RULE,
    "grid.linewidth": 0.7,
    "lines.linewidth": 1.1,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.handlelength": 1.1,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.3,
    "legend.borderaxespad": 0.1,
}

Options = ParamSpec("Options")


def plot(
    draw: Callable[Concatenate[Comparison, Options], Figure | None],
) -> Callable[Concatenate[Source, Options], Figure | None]:
    """Let a plot take what `report` takes, draw it in the report's style, and label synthetic data."""

    @wraps(draw)
    def styled(source: Source, /, *arguments: Options.args, **options: Options.kwargs) -> Figure | None:
        comparison = gather(source)
        with matplotlib.rc_context(_STYLE):
            figure = draw(comparison, *arguments, **options)
            if figure and comparison.synthetic:
                figure.supxlabel("synthetic workload", x=0.995, ha="right", size=8, color=MUTED)
        return figure

    return styled


def canvas(width: float, height: float, rows: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure with panels that share their x axis."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(rows, sharex=True, squeeze=False)[:, 0])


def _label(name: object, inches: float = NARROW - 1.1) -> str:
    """A name that is printable, and shortened to fit."""
    text = printable(name)
    font = FontProperties(size=9)
    shorter = (shortened(text, length) for length in range(80, 0, -2))
    return next(
        t for t in shorter if text_to_path.get_text_width_height_descent(t, font, False)[0] <= 72 * inches
    )


def _colours(comparison: Comparison) -> dict[Variant, str]:
    """Each variant's colour, the same in every plot."""
    others = [variant for variant in comparison.results if variant not in comparison.leading]
    roles = ((comparison.timeout, VIOLET), (comparison.baseline, GREY), (comparison.subject, TEAL))
    return dict(zip(others, _OTHER_COLOURS, strict=False)) | {v: colour for v, colour in roles if v}


def legend(figure: Figure, entries: Sequence[tuple[str, Any]]) -> None:
    """A legend above the plot, in as many columns as fit. The figure grows to make room for it."""
    width, height = figure.get_size_inches()
    names = [_label(name, width - 0.5) for name, _ in entries]
    handles = [handle for _, handle in entries]
    for rows in range(1, len(names) + 1):
        columns = -(-len(names) // rows)
        drawn = figure.legend(handles, names, loc="outside upper left", ncols=columns)
        box = drawn.get_window_extent()
        if box.width <= 0.98 * width * figure.dpi or columns == 1:
            break
        drawn.remove()
    figure.set_size_inches(width, height + box.height / figure.dpi)


def value_axis(
    axes: Axes, axis: Literal["x", "y"], text: Callable[[float], str] = "{:,g}".format, ticks: int = 4
) -> None:
    """Give an axis a few round ticks, with grid lines."""
    chosen = getattr(axes, f"{axis}axis")
    chosen.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    chosen.set_major_formatter(FuncFormatter(lambda value, _: text(round(value, 9) + 0)))
    axes.grid(axis=axis)


def time_unit(seconds: float) -> tuple[float, str]:
    """The largest unit that this duration fills twice."""
    units = ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes"))
    return next((unit for unit in units if seconds >= 2 * unit[0]), (1, "seconds"))


def _time_axis(axes: Axes, result: ResultTables, start: float, end: float) -> Callable[[Any], Any]:
    """Mark the x axis in the site's dates, if it has any. Return what turns seconds into positions on it."""
    workload = result.summary["workload"]
    most = round(axes.figure.bbox.width / axes.figure.dpi) + 2
    if workload["origin"] is None or workload["synthetic"]:
        unit, name = time_unit(end - start)
        origin = 0.0
        axes.set_xlabel(f"{name} since the first submission")
    else:
        unit = DAY
        origin = workload["origin"] + dates.date2num(np.datetime64(0, "s")) * DAY
        zone = ZoneInfo(workload["timezone"])
        locator = dates.AutoDateLocator(zone, minticks=most // 2 - 1, maxticks=most)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(locator, zone, _DATES, _FIRST_DATES, show_offset=False)
        )
    axes.set_xlim((origin + start) / unit, (origin + end) / unit)
    return lambda seconds: (origin + np.asarray(seconds)) / unit


def _coarse(timeline: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Means of these columns over at most MAX_POINTS spans, indexed by time, from the start to the end."""
    span = np.arange(len(timeline)) // -(-len(timeline) // MAX_POINTS)
    seconds = timeline["duration"].groupby(span).sum()
    sums = timeline[list(columns)].mul(timeline["duration"], axis=0).groupby(span).sum(min_count=1)
    starts = timeline["time"].groupby(span).first()
    means = sums.div(seconds, axis=0)
    times = [starts.iloc[0], *(starts + seconds / 2), starts.iloc[-1] + seconds.iloc[-1]]
    return means.iloc[[0, *range(len(means)), -1]].set_axis(times)


def _grouped_bars(
    table: pd.DataFrame, colour: Mapping[str, str], text: Callable[[float], str], title: str, width: float
) -> Figure:
    """A group of labelled bars for each row of a table, with a bar for each column."""
    series = len(table.columns)
    figure, (axes,) = canvas(width, 0.55 + len(table) * (0.09 + 0.15 * series))
    step = 1 / (series + 0.6)
    entries = []
    for index, (name, values) in enumerate(table.items()):
        places = np.arange(len(table)) + (index - (series - 1) / 2) * step
        bars = axes.barh(places, values.fillna(0), 0.86 * step, color=colour[str(name)])
        for place, value in zip(places, values, strict=True):
            if not pd.isna(value):
                axes.annotate(
                    text(value),
                    (value, place),
                    (3, 0),
                    textcoords="offset points",
                    va="center_baseline",
                    size=8.5,
                    color=MUTED,
                )
        entries.append((str(name), bars))
    axes.set_yticks(range(len(table)), [_label(name, width / 3) for name in table.index], color=INK)
    axes.set(xticks=[], xlim=(0, 1.2 * (np.nanmax(table.to_numpy()) or 1)), ylim=(len(table) - 0.5, -0.5))
    axes.set_xlabel(title, loc="left")
    axes.spines["bottom"].set_visible(False)
    if series > 1:
        legend(figure, entries)
    return figure
