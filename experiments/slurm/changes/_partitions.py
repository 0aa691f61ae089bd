"""The PartitionName lines of slurm.conf: a partition's nodes, its ranks and its own limits."""

import re
from collections import defaultdict

from batchcast.experiments.scenarios.dotted import Tables, table_at
from batchcast.experiments.slurm._database import is_relative
from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.sim.site import Limits, Partition
from batchcast.workloads.slurm.editing import Edit
from batchcast.workloads.slurm.hostlist import compress, expand
from batchcast.workloads.slurm.versions import is_since
from batchcast.workloads.units import MINUTE

# A partition's other limits are those of its QOS.
OWN_KEYS = {"max_time", "max_nodes_per_job", *(Partition.model_fields.keys() - Limits.model_fields.keys())}
_MAX_RANK = 65_533
_NOT_ON_A_NODES_LINE = re.compile(
    r"partitions|exclusive|.*watts|power_curve|boot_time|core_is_node|gpus_follow_cores|speed|recorded_.*|use_meters"
)


def add_changes(draft: Draft) -> None:
    _add_nodes(draft)
    for name in draft.after.get("partitions", {}) | draft.before.get("partitions", {}) | draft.partitions:
        partition = Partition(**table_at(draft.after, ("partitions", name)))
        changed = draft.changed("partitions", name, defaults=Partition())
        if changed and draft.conf and not (name in draft.conf.partitions or draft.in_force("Nodes", name)):
            draft.caution(
                f"Slurm has no partition {name}, and the scenario gives it no nodes. Add Nodes= too."
            )
        _ranks(draft, name, partition, changed)
        _exclusive(draft, name)
        _own_limits(draft, name, partition, changed)


def _ranks(draft: Draft, name: str, partition: Partition, changed: Tables) -> None:
    """A scenario leaves out the factors while they have no weight. Once they have one, all of them count."""
    was_weighted, is_weighted = (_weighs_partitions(one["scheduler"]) for one in (draft.before, draft.after))
    sets_factor = "priority" in changed or (is_weighted and not was_weighted and not partition.closed)
    if not (sets_factor or "tier" in changed):
        return
    ranks: Tables = {}
    if old_key := draft.written("Priority", name):  # it overrides both of the new ones
        ranks = dict.fromkeys(("PriorityJobFactor", "PriorityTier"), old_key)
        draft.unset("Priority", name)
    if sets_factor and not 0 <= partition.priority <= _MAX_RANK:
        draft.caution(f"PriorityJobFactor can't be {partition.priority:g}: it goes from 0 to {_MAX_RANK:,}.")
    elif sets_factor:
        ranks["PriorityJobFactor"] = draft.whole(f"partitions.{name}.priority", partition.priority)
    if "tier" in changed:
        ranks["PriorityTier"] = partition.tier
    for key, value in ranks.items():
        if old_key:  # the value may be in force already, but only through the old key
            draft.edit(Edit(key, str(value), name))
        else:
            draft.set(key, value, name)


def _weighs_partitions(scheduler: Tables) -> bool:
    return scheduler.get("order") == "multifactor" and bool(scheduler.get("partition_weight"))


def _exclusive(draft: Draft, name: str) -> None:
    is_exclusive = _is_exclusive(draft.after, name)
    if is_exclusive == _is_exclusive(draft.before, name):
        if is_exclusive and draft.changed("partitions", name).get("exclusive") is False:
            draft.caution(f"The partition {name} stays exclusive: in the scenario, its nodes still are.")
        return
    if not is_exclusive and draft.in_force("SelectType").endswith("linear"):
        draft.caution("With SelectType=select/linear, jobs always get whole nodes.")
    elif not is_since(draft.conf, (26, 5)):
        draft.set("OverSubscribe", "EXCLUSIVE" if is_exclusive else "NO", name)
    else:
        draft.set("Exclusive", "NODE" if is_exclusive else "NO", name)
        if draft.written("OverSubscribe", name).upper() not in ("", "NO"):
            draft.set("OverSubscribe", "NO", name)
    if not is_exclusive and draft.written("ExclusiveTopo", name).upper() == "YES":
        draft.set("ExclusiveTopo", "NO", name)


def _is_exclusive(scenario: Tables, name: str) -> bool:
    groups = [group for group in scenario["cluster"].get("nodes", []) if name in group.get("partitions", ())]
    by_nodes = bool(groups) and all(group.get("exclusive") for group in groups)
    return by_nodes or bool(table_at(scenario, ("partitions", name)).get("exclusive"))


def _own_limits(draft: Draft, name: str, partition: Partition, changed: Tables) -> None:
    if "closed" in changed:
        draft.set("State", "INACTIVE" if partition.closed else "UP", name)
    if "qos" in changed and partition.qos:
        draft.set("QOS", partition.qos, name)
    elif "qos" in changed:
        draft.unset("QOS", name)
    if "max_time" in changed:
        draft.set("MaxTime", _minutes(draft, f"partitions.{name}.max_time", partition.max_time), name)
    if "max_nodes_per_job" in changed:
        most = partition.max_nodes_per_job
        draft.set("MaxNodes", "UNLIMITED" if most is None else most, name)

    # A job that states no time limit gets the default, or else the longest.
    default = partition.default_time
    is_too_long = default and partition.max_time and default > partition.max_time
    if is_too_long and changed.keys() & {"max_time", "default_time"}:
        draft.caution(
            f"Slurm passes over a DefaultTime above MaxTime, as {name} has. Simulate a shorter one."
        )
    elif "default_time" in changed and default:
        draft.set("DefaultTime", _minutes(draft, f"partitions.{name}.default_time", default), name)
    elif "default_time" in changed:
        draft.set("DefaultTime", _minutes(draft, f"partitions.{name}.max_time", partition.max_time), name)


def _minutes(draft: Draft, key: str, seconds: float | None) -> object:
    return "UNLIMITED" if seconds is None else draft.whole(key, seconds / MINUTE)


def _add_nodes(draft: Draft) -> None:
    before = draft.before["cluster"].get("nodes", [])
    after = draft.after["cluster"].get("nodes", [])
    if draft.differs("cluster", "power_cap_kw"):
        draft.caution("Slurm has no setting for a cap on the cluster's power.")
    if draft.differs("cluster", "partition_shares"):
        draft.caution("The partitions' sizes differ: change their Nodes=, or the limits of their QOS.")
    if list(map(_shape, before)) != list(map(_shape, after)):
        draft.caution("The nodes differ: change the NodeName and PartitionName lines to match.")
        draft.has_other_nodes = True
        return
    for old_group, group in zip(before, after, strict=True):
        is_whole = all(_is_exclusive(draft.after, name) for name in group.get("partitions") or [""])
        if group.get("exclusive") and not old_group.get("exclusive") and not is_whole:
            draft.caution("Slurm makes whole partitions exclusive, not some of their nodes.")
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
        qos = draft.database.qos.get(draft.in_force("QOS", name).lower())
        if qos and is_relative(qos):
            draft.caution(
                f"The QOS of {name} is Relative, so unlike in the simulation its limits follow its nodes."
            )


def _shape(group: Tables) -> Tables:
    return {key: value for key, value in group.items() if not _NOT_ON_A_NODES_LINE.fullmatch(key)}


def _members(groups: list[Tables]) -> defaultdict[str, list[Tables]]:
    members = defaultdict(list)
    for group in groups:
        for name in group.get("partitions", ()):
            members[name].append(_shape(group))
    return members


def _hosts(groups: list[Tables]) -> list[str]:
    return [host for group in groups for host in expand(group["hosts"])]
