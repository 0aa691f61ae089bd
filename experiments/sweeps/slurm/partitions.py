"""The PartitionName lines of slurm.conf: a partition's nodes, its ranks and its own limits."""

import math
from collections import defaultdict

from batchcast.experiments.sweeps.slurm.draft import Draft, Tables
from batchcast.sim.site import Partition
from batchcast.workloads.slurm.hostlist import compress, expand
from batchcast.workloads.units import MINUTE

_NAMES = {
    "priority": "PriorityJobFactor",
    "tier": "PriorityTier",
    "exclusive": "OverSubscribe",
    "closed": "State",
    "preempt_mode": "PreemptMode",
    "grace_time": "GraceTime",
    "default_time": "DefaultTime",
    "max_time": "MaxTime",
    "max_nodes_per_job": "MaxNodes",
}
OWN_KEYS = frozenset(_NAMES)  # a partition's other limits are those of its QOS
_MAX_RANK = 65_533


def add_changes(draft: Draft) -> None:
    _add_nodes(draft)
    for name in draft.changed("partitions"):
        changed = draft.changed("partitions", name, defaults=Partition())
        for key in (key for key in _NAMES if key in changed):
            if key == "priority" and changed[key] > _MAX_RANK:
                draft.caution(
                    f"PriorityJobFactor can't be {changed[key]:.0f}: scale all partitions' down alike."
                )
            else:
                draft.set(_NAMES[key], _spelled(key, changed[key]), name)
        if changed.keys() & {"priority", "tier"} and draft.in_force("Priority", name):
            draft.caution(f"The old key Priority of {name} overrides these: replace it by both new keys.")
        preempts = draft.in_force("PreemptType").endswith("partition_prio")
        if changed.get("preempt_mode", "off") != "off" and not preempts:
            draft.caution(
                "This needs PreemptType=preempt/partition_prio, a PreemptMode for the site, "
                "and PreemptMode=OFF on each partition whose jobs should not give way."
            )


def _spelled(key: str, value: object) -> object:
    if key == "exclusive":
        return "EXCLUSIVE" if value else "NO"
    if key == "closed":
        return "INACTIVE" if value else "UP"
    if value is None:
        return "UNLIMITED"
    if key in ("default_time", "max_time"):
        return math.ceil(value / MINUTE)  # type: ignore[operator]
    return value.upper() if isinstance(value, str) else value


def _add_nodes(draft: Draft) -> None:
    before = draft.before["cluster"].get("nodes", [])
    after = draft.after["cluster"].get("nodes", [])
    if draft.differs("cluster", "power_cap_kw"):
        draft.caution("Slurm has no setting for a cap on the cluster's power.")
    if _without_partitions(before) != _without_partitions(after):
        draft.caution("The nodes differ: change the NodeName and PartitionName lines to match.")
        return
    old = _members(before)
    new = _members(after)
    for name in (name for name in new | old if new[name] != old[name]):
        hosts = [group.get("hosts") for group in (*new[name], *old[name])]
        if not (draft.conf and all(hosts)):
            groups = ", ".join(group.get("hosts") or group["name"] for group in new[name]) or "none"
            draft.caution(f"The nodes of the partition {name} become: {groups}.")
            continue
        # The site's line may have nodes that the scenario leaves out, such as those that are down.
        taken_out = set(_hosts(old[name])) - set(_hosts(new[name]))
        members = [*draft.conf.members.get(name, ()), *_hosts(new[name])]
        kept = [host for host in dict.fromkeys(members) if host in draft.conf.nodes and host not in taken_out]
        draft.set("Nodes", compress(kept), name)


def _without_partitions(groups: list[Tables]) -> list[Tables]:
    return [group | {"partitions": None} for group in groups]


def _members(groups: list[Tables]) -> defaultdict[str, list[Tables]]:
    members = defaultdict(list)
    for group, shape in zip(groups, _without_partitions(groups), strict=True):
        for name in group.get("partitions", ()):
            members[name].append(shape)
    return members


def _hosts(groups: list[Tables]) -> list[str]:
    return [host for group in groups for host in expand(group["hosts"])]
