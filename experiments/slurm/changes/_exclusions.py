"""What stays on: SuspendExcNodes and SuspendExcStates. No node loses an exclusion that the site gave it."""

from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.experiments.slurm.changes._groups import GroupPower
from batchcast.policies.power.saving import nodes_by_group
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.hostlist import compress, expand, ranges
from batchcast.workloads.slurm.versions import is_before, is_since

_OUT_OF_SERVICE = ("DOWN", "DRAIN", "MAINTENANCE")


def exclude_nodes(draft: Draft, groups: list[GroupPower], count_key: str) -> None:
    """Call this once the times are set, since a node that no time reaches needs no exclusion."""
    conf = draft.edited_conf() if draft.conf else None
    if conf:
        kept_on = power.hosts_kept_on(conf)
        would_sleep = set(power.idle_times(conf))
        items = power.exclusions(conf)
    else:
        kept_on = set()
        would_sleep = {host for group in groups for host in group.hosts}
        items = []
    added: list[power.Exclusion] = []
    for group in groups:
        if not group.hosts:
            _unnamed_exclusions(draft, group, count_key)
            continue
        wanted = [group.hosts[at] for at in group.excluded]
        added += _items([host for host in wanted if host in would_sleep], 0)
        if asleep := [host for host in group.sleeping_hosts if host in kept_on]:
            draft.caution(f"{compress(asleep)} stay excluded, though they slept in the simulation.")
        if group.sleeps:
            added += _counts(draft, group, items, count_key)
    if conf and (bystanders := _bystanders(draft, conf, groups)):
        added += _items(bystanders, 0)
        draft.remark(f"Nodes that never slept and were not simulated are excluded: {compress(bystanders)}.")
    if not added:
        return
    has_counts = any(item.count for item in (*items, *added))
    if not conf:
        draft.caution(f"Add {_spell(added, has_counts)} to SuspendExcNodes, and keep what it has.")
        return
    larger = {item.hosts for item in added if item.count}
    kept = [item for item in items if not (item.count and item.hosts in larger)]
    draft.set("SuspendExcNodes", _spell([*kept, *added], has_counts))


def exclude_states(draft: Draft) -> None:
    """For nodes that are to sleep for the first time. Slurm would switch off one under repair too."""
    states = ",".join(_OUT_OF_SERVICE)
    if is_since(draft.conf, (23, 2)):
        present = draft.in_force("SuspendExcStates").upper().split(",")
        # Slurm takes a state by its first letters, as in MAINT.
        missing = [state for state in _OUT_OF_SERVICE if not state.startswith(tuple(filter(None, present)))]
        draft.set_options("SuspendExcStates", dict.fromkeys(missing, ""))
        if missing:
            draft.remark("SuspendExcStates keeps nodes on while they are down, drained or in maintenance.")
        return
    draft.caution("Slurm will also switch off nodes that are down, drained or in maintenance.")
    if is_before(draft.conf, (23, 2)):
        draft.caution(
            "This release has no setting against that, so have SuspendProgram pass over such nodes."
        )
    else:
        draft.caution(
            f"From Slurm 23.02, add SuspendExcStates={states}. Before, have SuspendProgram pass over them."
        )


def _bystanders(draft: Draft, edited: SlurmConf, groups: list[GroupPower]) -> list[str]:
    """The hosts outside the scenario, such as login nodes, that a new SuspendTime would switch off too."""
    assert draft.conf
    if not groups or not all(group.hosts for group in groups):
        return []
    accounted_for = power.sleeping_hosts(draft.conf).union(*(group.hosts for group in groups))
    return [host for host in power.idle_times(edited) if host not in accounted_for]


def _counts(draft: Draft, group: GroupPower, items: list[power.Exclusion], key: str) -> list[power.Exclusion]:
    """One count covers any nodes of its set, so each group gets its own."""
    overlapping = [item for item in items if item.count and not set(item.hosts).isdisjoint(group.hosts)]
    if not draft.differs("power", key) and (overlapping or not draft.conf):
        return []
    present = sum(item.count for item in overlapping if set(item.hosts) <= set(group.hosts))
    if group.count < present:
        draft.caution(f"{present} of {group.name} stay on, though {group.count} did in the simulation.")
    if group.count <= present:
        return []
    _say_what_counts(draft)
    return _items(group.hosts, group.count)


def _say_what_counts(draft: Draft) -> None:
    if is_before(draft.conf, power.COUNTS_BUSY_NODES):
        draft.caution(
            "Slurm keeps so many idle nodes on, but unlike the replay it boots none to make them up."
        )
    elif not is_since(draft.conf, power.COUNTS_BUSY_NODES):
        draft.caution(
            "Before Slurm 24.05, a count leaves out busy nodes, so more stay on than were simulated."
        )


def _items(hosts: list[str], count: int) -> list[power.Exclusion]:
    """Slurm reads a count's hosts only as far as the last comma, so a count is divided among the ranges."""
    if not hosts:
        return []
    if not count:
        return [power.Exclusion(compress(hosts), tuple(hosts), 0)]
    sets = {names: tuple(expand(names)) for names in ranges(hosts)}
    shares = nodes_by_group([NodeGroup(count=len(members)) for members in sets.values()], count, "")
    return [
        power.Exclusion(*item, int(share)) for item, share in zip(sets.items(), shares, strict=True) if share
    ]


def _spell(items: list[power.Exclusion], has_counts: bool) -> str:
    """A list that every release reads alike.

    Once there is a count anywhere, Slurm splits the list at every comma, even inside brackets. Before 23.02,
    a count also takes in the plain names before it, so those come last.
    """
    words = [f"{item.names}:{item.count}" for item in items if item.count]
    for item in items:
        if item.count:
            continue
        if has_counts and "," in item.names:
            words += ranges(expand(item.names))
        else:
            words.append(item.names)
    return ",".join(words)


def _unnamed_exclusions(draft: Draft, group: GroupPower, count_key: str) -> None:
    hint = "To have them named here, give the group's `hosts` in the scenario."
    name = group.spec.name
    if group.excluded and draft.differs("power", "exclude"):
        draft.caution(f"{len(group.excluded)} nodes of the group {name} belong in SuspendExcNodes. {hint}")
    if group.count and group.sleeps and draft.differs("power", count_key):
        draft.caution(f"The group {name} belongs in SuspendExcNodes with a count of {group.count}. {hint}")
        _say_what_counts(draft)
