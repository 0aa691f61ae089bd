"""Which plots a page shows, under which words, and their SVG."""

import io
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from batchcast.experiments.reporting import plots
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.plots.drawing import NARROW, WIDE
from batchcast.experiments.reporting.plots.time_plots import pick_forecasts
from batchcast.experiments.reporting.words.amounts import rounded, share
from batchcast.experiments.runs.energy import assumed_basis, energy_shares


class Picture(NamedTuple):
    """A plot, with the words that a page puts over it."""

    title: str
    caption: str
    draw: Callable[..., Figure | None]
    wide: bool = False  # it is drawn twice: across the page, and for a phone
    remark: Callable[[Comparison], str] = lambda comparison: ""  # follows the caption


def _forecast_errors(comparison: Comparison) -> str:
    """Any short forecast looks close in a plot, so this sets it against no forecast at all."""
    _, result = pick_forecasts(comparison)
    metrics = result.metrics if result else {}
    ours, naive = (metrics.get(f"load_{name}_rmse_cores") for name in ("forecast", "current"))
    if ours is None or naive is None:
        return ""
    return (
        f"Over the whole run, the forecast's root-mean-square error is {rounded(ours)} cores, "
        f"against {rounded(naive)} for assuming no change."
    )


def _energy_sources(comparison: Comparison) -> str:
    """How much of the baseline's energy is measured, and how much the bars leave out."""
    if not (shares := energy_shares(comparison.baseline.metrics)):
        return ""
    whose = "the baseline's" if len(comparison.variants) > 1 else "the nodes'"
    metered = share(shares.metered) if shares.metered else "none"
    text = f"Of {whose} energy, {metered} is metered, and {share(shares.no_job)} belongs to no job."
    if assumed := assumed_basis([comparison.summary]):
        text += f" What isn't metered is modelled, with {assumed}."
    return text


LOAD = Picture(
    "Load and powered nodes", "Amber is power spent on nodes that have nothing to do.", plots.load, True
)
_TRADE_OFF = (
    "Lower and further left is better. No variant beats those on the front on both counts. "
    "Whiskers are the range of each change."
)
SECTIONS = {
    "Load and power": [
        LOAD,
        Picture(
            "Forecast against actual",
            "The stretch in which demand varied most.",
            plots.forecast,
            wide=True,
            remark=_forecast_errors,
        ),
        Picture(
            "Energy by node state",
            "Switching nodes off can save only the idle part.",
            plots.energy,
            True,
        ),
        Picture("Energy against waits", _TRADE_OFF, plots.trade_off),
        Picture(
            "Energy against waits for boots",
            "The part of the wait that switching nodes off causes directly.",
            partial(plots.trade_off, metric="boot_wait_mean_s"),
        ),
    ],
    "Whose energy it is": [
        Picture("By user", "What their jobs drew.", plots.energy_by, remark=_energy_sources),
        Picture("By account", "What its jobs drew.", partial(plots.energy_by, by="account")),
    ],
    "Waits": [
        Picture("By job size", "From when a job could start until it did.", plots.waits_by_size),
        Picture("By user", "The users who wait the most hours in all.", plots.waits_by_user),
    ],
    "Why jobs wait": [
        Picture(
            "Over time",
            "What the queued jobs wait for. A job waits for the right nodes when enough cores are free, but "
            "not where it can use them.",
            plots.causes_over_time,
            wide=True,
        ),
        Picture("By user", "The users who wait the most, and what for.", plots.causes_by),
        Picture(
            "By partition",
            "Where jobs wait the most, and what for.",
            partial(plots.causes_by, by="partition"),
        ),
    ],
    "Memory": [
        Picture(
            "Requested, reserved and used",
            "Summed over the running jobs. A job's use is its measured peak.",
            plots.memory,
            wide=True,
        )
    ],
    "Nodes": [
        Picture("Node by time", "A row for each node, or for an even sample of them.", plots.nodes, wide=True)
    ],
    "Replay against the log": [
        Picture("Week by week", "", plots.replay_by_week, wide=True),
        Picture("By job size", "", plots.replay_waits),
        Picture("By partition", "", partial(plots.replay_waits, by="partition")),
    ],
}


def drawn(picture: Picture, comparison: Comparison) -> dict[str, Markup]:
    """A picture's SVG by CSS class. It is empty if there is nothing to draw."""
    found = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        for name, width in ({"desk": WIDE, "phone": NARROW} if picture.wide else {"half": NARROW}).items():
            if figure := picture.draw(comparison, width=width):
                found[name] = _svg(figure, salt=f"{picture.title} {picture.caption} {name}")
    return found


def all_drawn(listed: list[Picture], comparison: Comparison) -> list[tuple[Picture, dict[str, Markup]]]:
    """Each picture that has something to show, with its SVG."""
    return [(picture, svgs) for picture in listed if (svgs := drawn(picture, comparison))]


def _svg(figure: Figure, salt: str) -> Markup:
    """SVG to put inside a page. Matplotlib escapes the text, and `salt` keeps its ids apart from others'."""
    stream = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": salt, "svg.image_inline": True}):
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    found = re.search(r'<svg[^>]* (viewBox="[^"]*")[^>]*>(.*)', stream.getvalue(), re.DOTALL)
    assert found
    body = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", found[2])
    body = re.sub(r"<(?:path|text|use) [^>]*>", _tidy, body)
    return Markup(f"<svg {found[1]}>{body}")


def _tidy(tag: re.Match[str]) -> str:
    """A tag with the page's font, and without more digits than a screen can show."""
    return re.sub(r"(?<=\.\d\d)\d+|font-family: [^;\"]*;? ?|\n", "", tag[0])
