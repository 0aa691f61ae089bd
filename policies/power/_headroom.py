"""The rule of the `forecast` policy: keep a node awake while the chance of needing it is worth its idling."""

from typing import Any

import numpy as np

from batchcast.workloads.compiled import compiled, inner

# What the rule weighs for each group, in seconds of one node's idling.
PRICES = np.dtype(
    [
        ("wait_s", "f8"),  # what it is worth to spare one job a boot
        ("boot_s", "f8"),  # what it costs to shut one node down and boot it
    ]
)
# What it decides for each group.
HEADROOM = np.dtype(
    [
        ("awake", "i8"),  # unused nodes to have on now
        ("spare", "i8"),  # those of them that are worth a boot, and so are replaced when jobs take them
    ]
)


@compiled(_nrt=False)
def choose_headroom(
    forecast: np.ndarray,
    levels: np.ndarray,
    statuses: np.ndarray,
    prices: np.ndarray,
    slot_s: float,
    headroom: np.ndarray,
) -> None:
    """Set each group's `headroom`, from the forecast chance and jobs of each level."""
    none_awake: Any = np.int64(0)  # a literal would have `_best` compiled twice
    for group in range(len(headroom)):
        unused = statuses[group].unused
        awake = _best(forecast, levels, group, unused, statuses[group].awake, prices[group], slot_s)
        headroom[group].awake = awake
        headroom[group].spare = _best(forecast, levels, group, awake, none_awake, prices[group], slot_s)


@inner
def _best(
    forecast: np.ndarray,
    levels: np.ndarray,
    group: int,
    most: int,
    awake: int,
    price: np.record,
    slot_s: float,
) -> int:
    """The number of unused nodes, up to `most`, that gains the most if so many are `awake` already.

    A wide job gains nothing until all its nodes are on, so a level that loses may pay for a higher one.
    """
    gain = 0.0
    best_gain = 0.0
    best = 0
    for index in range(len(levels)):
        level = levels[index]
        if level.group != group or level.low >= most:
            continue
        chance = forecast[0, index]
        jobs = forecast[1, index]
        top = min(level.high, most)
        nodes = top - level.low
        woken = min(max(top - awake, 0), nodes)
        kept = nodes - woken

        gain += jobs * price.wait_s
        gain -= nodes * slot_s * (1 - chance / 2)  # a node that is taken idles for half the slot
        gain += kept * chance * price.boot_s  # boots that are saved
        gain -= woken * (1 - chance) * price.boot_s  # and boots that are wasted
        if gain > best_gain:
            best_gain = gain
            best = top
    return best
