"""The amounts that a limit can have on a QOS. One with the flag Relative takes only whole percentages."""

from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm._database import relative_amounts
from batchcast.experiments.slurm.changes._draft import Draft


def _settable(draft: Draft, qos: str, key: str) -> list[float]:
    """The value that each percentage from 0 to 100 gives a limit. It is empty unless the QOS is relative."""
    if not (draft.conf and qos in draft.database.qos):
        return []
    return relative_amounts(draft.conf, draft.database.qos[qos], _keys.QOS_LIMITS[key])


def _can_hold(draft: Draft, qos: str, key: str, value: float) -> bool:
    """Whether a QOS can be given exactly this limit."""
    values = _settable(draft, qos, key)
    return not values or value in values


def rounded_up(draft: Draft, qos: str, key: str, value: float) -> float:
    """The least limit of at least this much that a QOS can be given, or else its greatest."""
    values = _settable(draft, qos, key)
    return min((one for one in values if one >= value), default=max(values, default=value))
