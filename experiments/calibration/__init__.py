"""Calibration: find the rules under which a replay follows the schedule that its log records.

A replay can match a log's waits for the wrong reason, and its what-ifs are then wrong. So each rule needs
evidence of its own in the recorded schedule, and replays only confirm it or choose among a few.

    schedule, waiting                         what ran and what waited, at any moment
    machine, limits, windows, priorities,     undated rules, which hold all along
    schedulers
    stoppages, outages, throttles             dated events
    replays, selection, search                which of these are kept
    site, calibration, text                   the scenario that goes in, and the one that comes out
"""

from batchcast.experiments.calibration.calibration import Calibration, calibrate
from batchcast.experiments.calibration.rules import Rule

__all__ = ["Calibration", "Rule", "calibrate"]
