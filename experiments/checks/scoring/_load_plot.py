"""The plot of `score load`."""

import pandas as pd
from matplotlib.figure import Figure

from batchcast.workloads.units import DAY

SHOWN_SLOTS = 288  # a day of the default slots
LONGEST_BAR = 3


def plot_forecasts(
    scores: pd.DataFrame, predictions: pd.DataFrame, bounds: pd.DataFrame, title: str
) -> Figure:
    """The last slots beside the best model's forecasts, and each model's error, from a `LoadScores`."""
    ratios = scores["vs_current"].sort_values()
    best = next((name for name in ratios.index if name != "oracle"), ratios.index[0])
    shown = predictions.tail(SHOWN_SLOTS)
    upper = bounds.tail(SHOWN_SLOTS)
    figure = Figure(figsize=(9, 4.5 + 0.25 * len(ratios)), layout="constrained")
    series, bars = figure.subplots(2, height_ratios=[3.5, 0.5 + 0.25 * len(ratios)])

    days = shown["time"] / DAY
    label = str(best).replace("$", r"\$")
    series.fill_between(
        days, 100 * shown[best], 100 * upper[best], step="post", alpha=0.2, label="upper bound"
    )
    series.step(days, 100 * shown["actual"], where="post", color="black", linewidth=1, label="actual")
    series.step(days, 100 * shown[best], where="post", linewidth=1, label=f"forecast by {label}")
    series.set(xlabel="days since the first submission", ylabel="peak, % of the machine")
    series.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)

    drawn = bars.barh(range(len(ratios)), ratios.clip(upper=LONGEST_BAR))
    blank = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # hides the line at 1 behind a label
    bars.bar_label(drawn, [f"{ratio:.3f}" for ratio in ratios], padding=3, bbox=blank)
    bars.set_yticks(range(len(ratios)), ratios.index, parse_math=False)
    bars.axvline(1, color="black", linewidth=1)
    bars.set(xlabel="log loss as a multiple of current's (lower is better)")
    bars.margins(x=0.1)
    bars.invert_yaxis()
    figure.suptitle(title, parse_math=False)
    return figure
