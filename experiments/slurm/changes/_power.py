"""Power saving: turning it on and off, its rates and its timeouts.

Boot and shutdown times and the lack of a rate limit are often assumed. So a timeout is never lowered, and a
rate limit is never lifted.
"""

import math
from dataclasses import fields

from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.changes import _exclusions, _suspend_times
from batchcast.experiments.slurm.changes._draft import Draft, Steps
from batchcast.experiments.slurm.changes._groups import GroupPower, groups_of
from batchcast.experiments.slurm.importing.power import count_key
from batchcast.policies.power.saving import PowerSaving
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.slurm.versions import is_since

_NOT_YET_UP = "sinfo -N -t powered_down,powering_down,powering_up"


def add_changes(draft: Draft) -> None:
    """Call this after the partitions' changes, since a node's time goes by its partitions."""
    table = draft.after["power"]
    policy = table["policy"].lower()
    if not (draft.changed("power") or (draft.moves_nodes and policy == "timeout")):
        return
    if policy == "always-on":
        _switch_off(draft)
    elif policy != "timeout":
        draft.caution(
            f"Slurm has no setting for the power policy {table['policy']}.",
            "It takes a service of your own that calls scontrol update state=power_up and power_down.",
        )
    elif obstacle := _count_beyond_slurm(draft):
        draft.caution(*obstacle)
    else:
        _follow_timeout(draft, _saving(table))


def _count_beyond_slurm(draft: Draft) -> list[str]:
    """Why the site's release can't keep the nodes on that the simulation did, if it can't."""
    table = draft.after["power"]
    if count_key(draft.conf) == "min_nodes":
        if _any_nodes(table["spare_nodes"]):
            return ["Slurm can't keep idle nodes spare: from 24.05, SuspendExcNodes counts busy ones too."]
    elif _any_nodes(table["min_nodes"]):
        return [
            "Your Slurm can't keep a least number of nodes on: before 24.05, it counts only the idle ones.",
            "Simulate that with power.spare_nodes in place of power.min_nodes.",
        ]
    return []


def _any_nodes(count: int | dict[str, int]) -> bool:
    return any(count.values()) if isinstance(count, dict) else bool(count)


def _saving(table: Tables) -> PowerSaving:
    """A result spells an endless time as "inf"."""
    values = {field.name: table[field.name] for field in fields(PowerSaving)}
    values["idle_time"] = float(values["idle_time"])
    values["idle_times"] = {name: float(time) for name, time in values["idle_times"].items()}
    return PowerSaving(**values)


def _follow_timeout(draft: Draft, saving: PowerSaving) -> None:
    groups = groups_of(draft.after, saving, count_key(draft.conf))
    times = [group.idle_time for group in groups if group.sleeps]
    if not groups:
        times = [saving.idle_time, *saving.idle_times.values()]
    if all(map(math.isinf, times)):
        _switch_off(draft)
        return
    _suspend_times.set_times(draft, saving, groups)
    _exclusions.exclude_nodes(draft, groups, count_key(draft.conf))
    _rates(draft, saving)
    sleeping = [group for group in groups if group.sleeps]
    if draft.conf:
        _prepare_for_first_sleep(draft, draft.conf, sleeping)
        _wake_excluded(draft, draft.conf)
    elif draft.differs("power", "policy"):
        _say_what_sleep_needs(draft, sleeping)


def _switch_off(draft: Draft) -> None:
    """Once power saving is off, Slurm never runs ResumeProgram. So all nodes must be up before that."""
    conf = draft.conf
    if conf and not power.sleeping_hosts(conf):
        return
    draft.first.say("Wake all nodes first, but any under repair. Without power saving, Slurm wakes none.")
    if conf:
        _wake_all(draft, conf)
    else:
        draft.first.say(
            "Name them all in SuspendExcNodes, and reconfigure.",
            "Then run `scontrol update NodeName=NODES State=POWER_UP`.",
            f"Go on only when `{_NOT_YET_UP}` lists none.",
        )
    _suspend_times.set_endless(draft)


def _wake_all(draft: Draft, conf: SlurmConf) -> None:
    """Nodes that the site excludes may be asleep too, if an admin switched them off."""
    present = [host for host, node in conf.nodes.items() if node.line.word("State") != "future"]
    hosts = compress(present)
    written = draft.files.nodes.values() if draft.files else ()
    if any(node.line.word("State") == "cloud" for node in written):
        draft.caution(
            "Nodes with State=CLOUD need power saving. This would start them all, at their full price."
        )
    if not is_since(conf, (23, 2)):
        draft.first.say(
            f"For now, end slurm.conf with the line SuspendExcNodes={hosts} and run `scontrol reconfigure`."
        )
        _power_up(draft.first, conf, present)
        draft.first.say("Then take that line out again, without a reconfigure.")
        return
    draft.first.run("scontrol", "update", f"SuspendExcNodes={hosts}")
    _power_up(draft.first, conf, present)
    if draft.lists("ReconfigFlags", "KeepPowerSaveSettings"):
        draft.last.say("Put your own exclusions back:")
        draft.last.run("scontrol", "update", f"SuspendExcNodes={draft.in_force('SuspendExcNodes')}")


def _power_up(steps: Steps, conf: SlurmConf, hosts: list[str]) -> None:
    """Someone may be working on a node that is out of service, so it gets no power unasked."""
    out_of_service = power.hosts_out_of_service(conf)
    if left_out := [host for host in hosts if host in out_of_service]:
        steps.say(
            f"Not woken, as they were down, drained or in maintenance: {compress(left_out)}.",
            "Check that with `sinfo -R`, and switch them on yourself when they are fit for use.",
        )
    if woken := [host for host in hosts if host not in out_of_service]:
        steps.run("scontrol", "update", f"NodeName={compress(woken)}", "State=POWER_UP")
        # Slurm passes over a node that is still shutting down.
        steps.say(f"Wait, and repeat that command, until `{_NOT_YET_UP}` lists none of them.")


def _wake_excluded(draft: Draft, conf: SlurmConf) -> None:
    """An exclusion wakes no node that is asleep."""
    no_longer = power.sleeping_hosts(conf) - power.idle_times(draft.edited_conf()).keys()
    if no_longer:
        draft.last.say("Wake the nodes that now stay on:")
        _power_up(draft.last, conf, [host for host in conf.nodes if host in no_longer])


def _rates(draft: Draft, saving: PowerSaving) -> None:
    """A rate of 0 is no limit."""
    for key, name in _keys.POWER_RATES.items():
        simulated = getattr(saving, key) or math.inf
        if not draft.conf:
            if simulated < math.inf:
                draft.remark(f"The simulation had {name}={simulated}. Keep yours if it is lower.")
            continue
        in_force = power.site_value(draft.conf, name) or math.inf
        if simulated < in_force:
            draft.set(name, simulated)
        elif simulated > in_force:
            draft.caution(f"{name} stays at {in_force} nodes a minute, though the simulation allowed more.")


def _say_what_sleep_needs(draft: Draft, sleeping: list[GroupPower]) -> None:
    draft.caution(
        "SuspendProgram and ResumeProgram must name your scripts that switch nodes off and on.",
        f"ResumeTimeout must be well above a real boot. The simulated one took {_boot_time(sleeping):.0f} s.",
        "Login nodes that slurm.conf lists belong in SuspendExcNodes.",
    )
    _exclusions.exclude_states(draft)


def _prepare_for_first_sleep(draft: Draft, conf: SlurmConf, sleeping: list[GroupPower]) -> None:
    """A site whose nodes already sleep knows their boot time, and has chosen which states to spare."""
    if not power.has_programs(conf):
        draft.caution(
            "First set SuspendProgram and ResumeProgram to scripts that switch nodes off and on,",
            "but don't reconfigure before the rest is done.",
        )
    slept = power.sleeping_hosts(conf)
    will_sleep = power.idle_times(draft.edited_conf()).keys()
    named = [group for group in sleeping if slept.isdisjoint(group.hosts) and will_sleep & group.hosts]
    unnamed = [group for group in sleeping if not (group.hosts or slept)]
    if new := named + unnamed:
        _allow_for_boot(draft, conf, new, 2 * _boot_time(sleeping))
        _exclusions.exclude_states(draft)


def _boot_time(groups: list[GroupPower]) -> float:
    return max((group.spec.boot_time for group in groups), default=NodeGroup().boot_time)


def _allow_for_boot(draft: Draft, conf: SlurmConf, groups: list[GroupPower], least: float) -> None:
    """A node that misses ResumeTimeout is marked down. Lengthen it on the line that holds for each group."""
    key = "ResumeTimeout"
    own = power.partition_values(conf, key)
    for group in groups:
        lines = [name for name in group.spec.partitions if name in own]
        partition = max(lines, key=own.__getitem__, default=None)
        in_force = own[partition] if partition else power.site_value(conf, key)
        if in_force < least:
            draft.set(key, math.ceil(least), partition)
            draft.remark("ResumeTimeout is twice the simulated boot time. Check that against a real boot.")
