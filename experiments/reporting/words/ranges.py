"""The range of a change in the mean wait, in words."""

import math

from batchcast.experiments.comparing.effect import Effect
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.reporting.words.amounts import MANIFOLD, MINUS, NO_CLEAR_DIFFERENCE, signed
from batchcast.experiments.runs.fidelity import NEGLIGIBLE_WAIT_S
from batchcast.workloads.units import format_duration

RANGE_NOTE = "Under a mean wait is the range of its change. A range with units is that of the figure itself."

_NEARLY_ALL = 0.995  # a larger cut would round to 100%


def where(effect: Effect) -> str:
    """What a range stands for. Without recorded waits, nothing ties it to a real site."""
    return "allowing for luck" if math.isnan(effect.recorded) else "at the real site"


def wait_range(effect: Effect) -> str:
    """Such as "at the real site, between 15% and 55% less". It is "" without a ratio, or without a change."""
    ratio = effect.ratio
    if ratio is None or ratio.low == ratio.high == 1:
        return ""
    if _is_out_of_scale(effect, ratio):
        return "the baseline's replay has too little waiting to give a range for the real site"
    if times := _as_times(effect, ratio):
        low, high = times
        return f"{where(effect)}, between {low} and {high}" if low != high else ""
    first, second = map(_less_or_more, _ends(ratio))
    if first == second:
        return f"{where(effect)}, {first} too"
    for ending in (" less", " more", " times as much"):
        if second.endswith(ending):
            first = first.removesuffix(ending)
    return f"{where(effect)}, between {first} and {second}"


def in_brackets(effect: Effect) -> str:
    """That, to follow other words."""
    text = wait_range(effect)
    return f" ({text})" if text else ""


def cut_range(ratio: WaitRatio) -> str:
    """Such as "15% to 55%", for a ratio whose whole range is a gain."""
    return " to ".join(dict.fromkeys(map(_percent, _ends(ratio))))


def range_detail(effect: Effect, change: str) -> str:
    """What a table has under a mean wait: the replay's `change` unless that may be luck, and the range."""
    first = NO_CLEAR_DIFFERENCE if effect.is_noise else change
    ratio = effect.ratio
    if ratio is None or ratio.low == ratio.high:
        return first
    if _is_out_of_scale(effect, ratio):
        return f"{first}\nno range"
    low, high = _as_times(effect, ratio) or (_signed(ratio.low), _signed(ratio.high))
    return f"{first}\n{low} to {high}"


def _is_out_of_scale(effect: Effect, ratio: WaitRatio) -> bool:
    """Whether a large multiple of the replay's few seconds would be applied to the log's longer waits."""
    is_manifold = ratio.value - 1 >= MANIFOLD
    return is_manifold and effect.before < min(NEGLIGIBLE_WAIT_S, effect.at_site / 2)


def _as_times(effect: Effect, ratio: WaitRatio) -> tuple[str, str] | None:
    """The mean waits at its ends, where ratios say nothing: of a few seconds, or from a cut to many times."""
    is_negligible = max(effect.before, effect.at_site) < NEGLIGIBLE_WAIT_S
    if not (is_negligible or (ratio.low < 1 and ratio.high - 1 >= MANIFOLD)):
        return None
    return format_duration(ratio.low * effect.at_site), format_duration(ratio.high * effect.at_site)


def _ends(ratio: WaitRatio) -> tuple[float, float]:
    """In the order in which they are said: of two cuts, the smaller first."""
    return (ratio.high, ratio.low) if ratio.is_gain else (ratio.low, ratio.high)


def _percent(ratio: float) -> str:
    change = abs(ratio - 1)
    if ratio > 0 and 1 - ratio >= _NEARLY_ALL:
        return "over 99%"
    return f"{change:.1%}" if 0 < change < 0.01 else f"{change:.0%}"


def _less_or_more(ratio: float) -> str:
    if ratio - 1 >= MANIFOLD:
        return f"{ratio:,.0f} times as much"
    if ratio == 1:
        return "no change"
    return f"{_percent(ratio)} {'less' if ratio < 1 else 'more'}"


def _signed(ratio: float) -> str:
    if ratio - 1 >= MANIFOLD:
        return signed(ratio - 1)
    return f"{ratio - 1:+.0%}".replace("-", MINUS)
