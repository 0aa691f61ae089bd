"""Calibration: find the rules that a log's recorded schedule shows, and no others.

A replay can match a log's waits for the wrong reason, and its what-ifs are then wrong. So each rule needs
evidence that chance would not give, and the schedule must obey it. Replays only confirm it or choose among
a few. The waiting that is left stays unexplained.

    schedule, waiting, plateaus               what ran and what waited, at any moment
    machine, limits, limit_changes, chains,   rules, each with its evidence
    windows, repeats, priorities, schedulers
    stoppages, outages                        dated events
    obedience, replays, selection, search     which of these are kept
    site, calibration, text                   the scenario that goes in, and the one that comes out
"""

from batchcast.experiments.calibration.calibration import Calibration, calibrate
from batchcast.experiments.calibration.rules import Rule

__all__ = ["Calibration", "Rule", "calibrate"]
