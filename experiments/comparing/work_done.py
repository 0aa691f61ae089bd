"""How much of the log's work a run did. On faster nodes, less core-time is not less work."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

WORK = "work_core_h"
LOGGED_WORK = "logged_work_core_h"
HELD_ENERGY = "energy_held_past_window_kwh"  # only a run that holds jobs has it


def work_metric(runs: Iterable[Mapping[str, Any]]) -> str:
    """The metric by which the work of runs with these metrics can be compared."""
    pairs = [(metrics.get(WORK), metrics.get(LOGGED_WORK)) for metrics in runs]
    if any(None in pair for pair in pairs):  # results before format 3 have only the one
        return WORK
    return WORK if all(math.isclose(*pair) for pair in pairs) else LOGGED_WORK  # type: ignore[arg-type]


def given_limits(scenario: Mapping[str, Any]) -> list[Any]:
    """The parts of a resolved scenario that give jobs time limits, or say what happens at them."""
    routes = scenario["workload"].get("route") or ()
    limiting = [route for route in routes if route.get("time_limit") or route.get("max_time_limit")]
    partitions = scenario.get("partitions", {}).items()
    defaults = {name: table["default_time"] for name, table in partitions if table.get("default_time")}
    return [limiting, defaults]


def cuts_jobs_short(hit: float, hit_in_baseline: float, gives_other_limits: bool) -> bool:
    """Whether a variant makes jobs reach a time limit that its baseline doesn't give them.

    Under the baseline's own limits, a few more jobs may reach them by luck, as on slower nodes.
    """
    by_luck = 2 * math.sqrt(hit_in_baseline)
    return hit > 0 and (gives_other_limits or hit > hit_in_baseline + by_luck)
