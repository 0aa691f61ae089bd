"""The amounts that a limit can have on a QOS. One with the flag Relative takes only whole percentages."""

from batchcast.experiments.slurm import keys
from batchcast.experiments.slurm.changes.draft import Draft
from batchcast.experiments.slurm.database import relative_amounts


def settable(draft: Draft, qos: str, key: str) -> list[float]:
    """The value that each percentage from 0 to 100 gives a limit. It is empty unless the QOS is relative."""
    if not (draft.conf and qos in draft.database.qos):
        return []
    return relative_amounts(draft.conf, draft.database.qos[qos], keys.QOS_LIMITS[key])


def can_hold(draft: Draft, qos: str, key: str, value: float) -> bool:
    """Whether a QOS can be given exactly this limit."""
    values = settable(draft, qos, key)
    return not values or value in values


def rounded_up(draft: Draft, qos: str, key: str, value: float) -> float:
    """The least limit of at least this much that a QOS can be given, or else its greatest."""
    values = settable(draft, qos, key)
    return min((one for one in values if one >= value), default=max(values, default=value))
