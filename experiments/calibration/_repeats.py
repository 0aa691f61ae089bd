"""Stoppages that come at a fixed interval, such as maintenance every four weeks."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._stoppages import Stoppage
from batchcast.experiments.calibration.rules import Rule
from batchcast.experiments.files.toml_text import exact_duration
from batchcast.workloads.units import DAY, HOUR, format_duration

_FEWEST = 3  # any two stoppages have an interval
_LATEST_S = 3 * HOUR  # by which the first start after one may come later than after the others
_MOST_COMPARED = 20


def repeating(schedule: Schedule, stoppages: Sequence[Stoppage]) -> Iterator[tuple[Rule, list[Stoppage]]]:
    """Each rule that could stand for several of the stoppages, with those. The most are covered first."""
    stoppages = stoppages[:_MOST_COMPARED]
    ends = schedule.clock(np.array([stoppage.end for stoppage in stoppages]))
    series = {}
    for one, other in combinations(ends, 2):
        if every := round(abs(one - other) / DAY) * DAY:
            lateness = (ends - one + every / 2) % every - every / 2
            members = np.flatnonzero(np.abs(lateness) <= _LATEST_S)
            if len(members) >= _FEWEST:
                series[every, tuple(members.tolist())] = lateness[members] - lateness[members].min()
    # Of the intervals that cover the same stoppages, the longest claims the least.
    for every, places in sorted(series, key=lambda key: (-len(key[1]), -key[0])):
        chosen = [stoppages[place] for place in places]
        yield from ((rule, chosen) for rule in _rules(schedule, chosen, series[every, places], every))


def _rules(schedule: Schedule, stoppages: list[Stoppage], late: np.ndarray, every: int) -> Iterator[Rule]:
    """The hours that all of them share, as maintenance or else as a pause."""
    ends = np.array([stoppage.end for stoppage in stoppages]) - late
    begins = {
        "maintenance": np.array([stoppage.planned for stoppage in stoppages]),
        "pauses": np.array([stoppage.begin for stoppage in stoppages]),
    }
    for kind, begin in begins.items():
        if (length := (ends - begin).min()) > 0:
            event = schedule.span(ends.min() - length, ends.min()) | {"every": exact_duration(every)}
            evidence = (
                f"Every {format_duration(every)}, no job started for {format_duration(length)}. "
                f"Jobs waited for that {len(stoppages)} times."
            )
            yield Rule(evidence, {"events": {kind: [event]}})
