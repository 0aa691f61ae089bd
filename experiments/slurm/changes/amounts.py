"""A limit as sacctmgr takes it: in minutes and MiB, or in percent for a QOS with the flag Relative."""

import math

from batchcast.experiments.slurm.changes.draft import Draft
from batchcast.experiments.slurm.importing import keys
from batchcast.experiments.slurm.importing.accounting import relative_totals
from batchcast.sim.queue.limits.scopes import resource_of
from batchcast.workloads.units import MINUTE

_SCALES = {"time": 1 / MINUTE, "core_hours": 60}


def amount(key: str, value: float) -> float:
    """A limit in Slurm's unit."""
    return round(value * _scale(key), 6)


def settable(draft: Draft, qos: str, key: str) -> list[float]:
    """The value that each percentage from 0 to 100 gives a limit. It is empty unless the QOS is relative."""
    resource = keys.QOS_LIMITS[key].resource
    if not (resource and draft.conf and qos in draft.database.qos):
        return []
    totals = relative_totals(draft.conf, draft.database.qos[qos])
    if not totals:
        return []
    amounts = [math.floor(percent * totals[resource] / 100) for percent in range(101)]
    return [one / _scale(key) for one in amounts] if resource_of(key) in _SCALES else list(amounts)


def can_hold(draft: Draft, qos: str, key: str, value: float) -> bool:
    """Whether a QOS can be given exactly this limit."""
    values = settable(draft, qos, key)
    return not values or value in values


def rounded_up(draft: Draft, qos: str, key: str, value: float) -> float:
    """The least limit of at least this much that a QOS can be given, or else its greatest."""
    values = settable(draft, qos, key)
    return min((one for one in values if one >= value), default=max(values, default=value))


def _scale(key: str) -> float:
    return _SCALES.get(resource_of(key), 1)
