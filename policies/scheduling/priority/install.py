"""Set up multifactor priority for a replay."""

import math

import numpy as np
import pandas as pd

from batchcast.policies.scheduling.priority.fair_share import ALGORITHMS
from batchcast.policies.scheduling.priority.multifactor import (
    Priorities,
    _note_start,
    _note_stop,
    _note_submission,
    _renew,
)
from batchcast.policies.scheduling.priority.parameters import Multifactor
from batchcast.policies.scheduling.priority.points import _fixed_points, _look_up, least_nodes
from batchcast.policies.scheduling.priority.tree import Associations, _association_keys
from batchcast.sim import Cluster
from batchcast.sim.kernels import engine_of, job_table
from batchcast.sim.kernels.queue import Kinds, distinct
from batchcast.sim.site import Site

_RESET_DATES = {"daily": "D", "weekly": "W-SUN", "monthly": "MS", "quarterly": "QS", "yearly": "YS"}
_RESETS_FOR = pd.Timedelta(days=50 * 365)
_MIB_PER_GB = 1_024


def install_priorities(keys: Multifactor, cluster: Cluster) -> Priorities:
    """Keep the priorities of a cluster's jobs. The scheduler's `lanes_by` must have their columns."""
    engine = engine_of(cluster)
    site = engine.rules.site
    associations = Associations(site, keys.half_life, keys.calc_period)
    associations.tree.resets = np.ceil(_reset_times(keys, cluster) / keys.calc_period)
    priorities = Priorities(
        age_weight=keys.age_weight,
        max_age=keys.max_age,
        lowest=-math.inf if _has_negative_weight(keys) else 1.0,
        fair_share_weight=keys.fair_share_weight,
        algorithm=ALGORITHMS.index(keys.fair_share),
        dampening=keys.dampening,
        bills_largest="max_tres" in keys.priority_flags or "max_tres_gres" in keys.priority_flags,
        adds_gpus="max_tres_gres" in keys.priority_flags,
        tree=associations.tree,
    )
    if "accrue_always" in keys.priority_flags:
        priorities.submits = job_table(cluster)["submit"].to_numpy()

    def describe_lanes(kinds: Kinds) -> None:
        indices = associations.indices(_association_keys(site, kinds))
        own_priorities = associations.tree.associations["priority"][indices]
        priorities.resize(lanes=len(indices))
        priorities.lanes["association"] = indices
        priorities.lanes["points"] = _fixed_points(keys, site, engine.groups, kinds, own_priorities)
        _set_billing(priorities, keys, site, kinds)

    engine.lanes.watch(describe_lanes)
    state = engine.state
    state.queue.on_enqueue.add(_note_submission, state, priorities)
    if keys.fair_share_weight:
        priorities.renewal.add(_renew, state, priorities)
        state.on_start.add(_note_start, state, priorities)
        state.on_stop.add(_note_stop, state, priorities)
    return priorities


def _has_negative_weight(keys: Multifactor) -> bool:
    """Slurm has none, and lets no priority fall below 1. With one, that would make most priorities equal."""
    weights = [value for key, value in vars(keys).items() if key.endswith("_weight")]
    return min(*weights, *keys.tres_weights.values(), *keys.partition_priority.values()) < 0


def _set_billing(priorities: Priorities, keys: Multifactor, site: Site, kinds: Kinds) -> None:
    lanes = priorities.lanes
    factors = _look_up({name: qos.usage_factor for name, qos in site.qos.items()}, kinds["qos"], 1.0)
    nodes = least_nodes(kinds)
    for (partition, gpu_type), members in distinct(kinds, ["partition", "gpu_type"]):
        weights = keys.billing_weights.get(partition, {"cores": 1.0})
        gpu_weight = weights.get(f"gpus:{gpu_type}".lower(), weights.get("gpus", 0))
        factor = factors[members]
        lanes["core_billing"][members] = factor * weights.get("cores", 0)
        lanes["memory_billing"][members] = factor * weights.get("memory_gb", 0) / _MIB_PER_GB
        lanes["gpu_billing"][members] = factor * gpu_weight * kinds["gpus"][members]
        lanes["node_billing"][members] = factor * weights.get("nodes", 0) * nodes[members]


def _reset_times(keys: Multifactor, cluster: Cluster) -> np.ndarray:
    """The local midnights at which usage is cleared. A log without dates begins on 1 January 1970."""
    if keys.usage_reset == "none":
        return np.zeros(0)
    origin = pd.Timestamp(cluster.origin or 0, unit="s", tz="UTC")
    first_day = origin.tz_convert(cluster.timezone).tz_localize(None).normalize()
    days = pd.date_range(first_day, first_day + _RESETS_FOR, freq=_RESET_DATES[keys.usage_reset])
    midnights = days.tz_localize(
        cluster.timezone, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward"
    )
    times = (midnights - origin).total_seconds().to_numpy()
    return times[times > 0]
