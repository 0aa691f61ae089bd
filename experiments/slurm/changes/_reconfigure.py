"""How the edits of slurm.conf come into force.

`scontrol reconfigure` is not always enough. With some ReconfigFlags it keeps old values, and without them
it drops what an admin has set with `scontrol update`.
"""

from collections.abc import Iterator

from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.editing import Edit
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.versions import is_since

RESTART_FOR_NODES = (
    "Give all nodes the new file, then restart slurmctld and every slurmd. "
    "Don't just reconfigure: with more or fewer nodes, that can make slurmctld exit."
)

_EXCLUSIONS = ("SuspendExcNodes", "SuspendExcParts", "SuspendExcStates")
_POWER_TIMES = ("SuspendTime", "ResumeTimeout")  # a partition's, which always come from the file
_PLUG_INS = ("SchedulerType", "PriorityType")
_PARTITION_DEFAULTS = {"State": "up", "QOS": "", "PriorityTier": "1", "PriorityJobFactor": "1"}


def add_steps(draft: Draft) -> None:
    """Call this last, when all edits are made."""
    if sum(line.startswith("sacctmgr") for line in draft.first) > 1:
        draft.first.insert(0, "# Run the commands one at a time, since sacctmgr asks before it commits.")
    if draft.edits:
        _write_down_what_is_in_force(draft)
        _update_what_is_kept(draft)
        _say_how_to_edit(draft)
    if draft.edits or draft.has_other_nodes:
        draft.last.insert(0, f"# {_how_to_apply(draft)}")


def _write_down_what_is_in_force(draft: Draft) -> None:
    """The simulation had the values in force, so the file gets those that it lacks."""
    if not (draft.conf and draft.files):
        return
    for edit in _only_in_force(draft, draft.conf, draft.files):
        if (edit.line, edit.key) not in draft.edits:
            draft.edit(edit)
            draft.caution(
                f"{edit.line} {edit} is in force, but not in slurm.conf. "
                "The diff puts it there, or a reconfigure would undo it."
            )


def _only_in_force(draft: Draft, conf: SlurmConf, files: SlurmConf) -> Iterator[Edit]:
    for key in _EXCLUSIONS:  # these even if they should be kept, since not every release heeds that flag
        value = conf.settings.peek(key)
        if value and value.lower() != files.settings.peek(key).lower():
            yield Edit(key, value)
    if draft.lists("ReconfigFlags", "KeepPartInfo"):
        return
    for name, line in conf.partitions.items():
        if name not in files.partitions:
            draft.caution(f"The partition {name} is not in slurm.conf. Add it, or a reconfigure deletes it.")
            continue
        for key in _differing_keys(line, files.partitions[name]):
            if not (key == "State" and draft.lists("ReconfigFlags", "KeepPartState")):
                yield Edit(key, line.peek(key), name)
        hosts = [host for host in conf.members[name] if host in files.nodes]
        if _written_hosts(files, name) & conf.nodes.keys() != set(hosts):
            yield Edit("Nodes", compress(hosts), name)


def _differing_keys(shown: Settings, written: Settings) -> Iterator[str]:
    for key in ("MaxTime", "DefaultTime"):
        if key in shown and shown.whole_minutes(key) != written.whole_minutes(key):
            yield key
    if "MaxNodes" in shown and shown.limit("MaxNodes") != written.limit("MaxNodes"):
        yield "MaxNodes"
    for key, default in _PARTITION_DEFAULTS.items():
        is_overridden = key.startswith("Priority") and "Priority" in written
        if key in shown and not is_overridden and shown.word(key) != written.word(key, default):
            yield key


def _written_hosts(files: SlurmConf, partition: str) -> set[str]:
    return set(files.resolve(files.partitions[partition].peek("Nodes"), strict=False))


def _update_what_is_kept(draft: Draft) -> None:
    """Exclusions come first, so that they hold before any node can be switched off."""
    if not draft.conf:
        if any(edit.partition and edit.key not in _POWER_TIMES for edit in draft.edits.values()):
            draft.remark(
                "With ReconfigFlags=KeepPartInfo, also give a partition's values to scontrol update."
            )
        return
    updates = []
    if draft.lists("ReconfigFlags", "KeepPowerSaveSettings"):
        edits = [edit for edit in draft.edits.values() if edit.key in _EXCLUSIONS]
        updates += [[str(edit)] for edit in edits if edit.value != draft.conf.settings.peek(edit.key)]
    for name in draft.conf.partitions:
        edits = [edit for edit in draft.edits.values() if edit.partition == name and _is_kept(draft, edit)]
        if edits:
            updates.append([edits[0].line, *(f"{edit.key}={edit.value or ''}" for edit in edits)])
    if updates:
        draft.first.say(
            "By your ReconfigFlags, a reconfigure keeps the old values of these, so set them now:"
        )
    for words in updates:
        draft.first.run("scontrol", "update", *words)


def _is_kept(draft: Draft, edit: Edit) -> bool:
    if edit.key in ("Priority", *_POWER_TIMES):
        return False
    if edit.key == "State" and draft.lists("ReconfigFlags", "KeepPartState"):
        return True
    return draft.lists("ReconfigFlags", "KeepPartInfo")


def _say_how_to_edit(draft: Draft) -> None:
    if draft.patch():
        draft.first.say("Apply this diff with `patch -p0` in the folder of slurm.conf:")
    elif draft.conf and draft.conf.text:
        draft.first.say("There is no diff, since the snapshot hides part of a line that must change.")
        for edit in draft.edits.values():
            if edit.value is None:
                draft.first.say(f"Take {edit.key} off the line {edit.line}.")
        draft.first.say("Set these in slurm.conf, each on the line that it has, if any:")
    elif any(edit.line for edit in draft.edits.values()):
        draft.first.say("Set these in slurm.conf. A partition's go on the line that it has, if any:")
    else:
        draft.first.say("Set these in slurm.conf:")


def _how_to_apply(draft: Draft) -> str:
    if draft.has_other_nodes:
        return RESTART_FOR_NODES
    plug_ins = [key for key in _PLUG_INS if ("", key) in draft.edits]
    step = "run `scontrol reconfigure`"
    if plug_ins and not is_since(draft.conf, (23, 11)):
        # After a restart alone, each slurmd keeps the old file, and slurmctld logs errors about that.
        reason = f"Before Slurm 23.11, a reconfigure alone can't change {' or '.join(plug_ins)}"
        step = f"restart slurmctld and {step}. {reason}"
    return f"Give all nodes the new file, then {step}."
