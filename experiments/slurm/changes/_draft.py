"""Collect edits, commands and comments, and put them in an order that is safe to follow."""

import math
import re
import shlex
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import BaseModel

from batchcast.experiments.scenarios.dotted import Tables, table_at
from batchcast.experiments.slurm._database import Database
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.editing import Edit, as_lines, as_written, diff, has_on_own_line
from batchcast.workloads.slurm.hostlist import expand, terms
from batchcast.workloads.slurm.settings import Setting, Settings

_PLAIN = re.compile(r"[\w.,:=/+@%\[\]-]*")


@dataclass(frozen=True)
class SlurmChanges:
    """What to change in Slurm. `lines` has all of it, for a reader."""

    settings: list[str]  # each new value, as slurm.conf spells it
    diff: list[str]  # the same, as a unified diff, if the site's files are at hand
    commands: list[str]  # for a shell
    comments: list[str]  # what to check or do by hand, and what Slurm can't do
    steps: list[str] = field(default_factory=list)  # all of these, in the order in which to follow them

    @property
    def is_actionable(self) -> bool:
        """Whether there is anything to paste."""
        return bool(self.settings or self.diff or self.commands)

    @property
    def lines(self) -> list[str]:
        return self.steps or [f"# {text}" for text in self.comments]


class Steps(list[str]):
    """Commands and comments, as lines for a shell."""

    def say(self, *sentences: str) -> None:
        for text in sentences:
            line = "# " + " ".join(text.split())  # no name may start a line of its own
            if line not in self:
                self.append(line)

    def run(self, *words: str) -> None:
        if all(map(_PLAIN.fullmatch, words)):
            self.append(shlex.join(words))
        else:
            self.say(f"No command is given for {words!r}: Slurm allows no such name.")


@dataclass
class Draft:
    """The advice so far. Its parts are printed in the order in which they stand here."""

    before: Tables
    after: Tables
    conf: SlurmConf | None = None
    database: Database = field(default_factory=Database)
    cautions: Steps = field(default_factory=Steps)  # what Slurm can't do, and what to know before starting
    first: Steps = field(default_factory=Steps)  # what to do before slurm.conf changes
    edits: dict[tuple[str, str], Edit] = field(default_factory=dict)  # by line and key
    last: Steps = field(default_factory=Steps)  # what to do once Slurm has read the new slurm.conf
    remarks: Steps = field(default_factory=Steps)
    has_other_nodes: bool = False  # the admin is to change NodeName lines by hand

    @cached_property
    def files(self) -> SlurmConf | None:
        """What the site's files say, which need not be what is in force."""
        return as_written(self.conf) if self.conf else None

    @property
    def partitions(self) -> dict[str, Settings]:
        """The site's partitions before any edit, as far as they are known."""
        return self.conf.partitions if self.conf else {}

    @property
    def moves_nodes(self) -> bool:
        """Whether the edits so far change the nodes of a partition, or add one."""
        return any(edit.key == "Nodes" for edit in self.edits.values())

    def changed(self, *path: str, defaults: BaseModel | None = None) -> Tables:
        """The `differences` of the two scenarios in one of their tables."""
        return differences(table_at(self.before, path), table_at(self.after, path), defaults)

    def differs(self, table: str, key: str) -> bool:
        return key in self.changed(table)

    def set(self, key: str, value: object, partition: str | None = None) -> None:
        """Give a setting of slurm.conf a value, unless it has that already, in force and in the file."""
        text = f"{value:.0f}" if isinstance(value, float) else str(value)
        in_force = self.in_force(key, partition)
        written = self.written(key, partition) or in_force
        if {in_force.lower(), written.lower()} != {text.lower()}:
            self.edit(Edit(key, text, partition))

    def unset(self, key: str, partition: str) -> None:
        """Take a key off a partition's line."""
        text = self.conf and self.conf.text
        if text and not has_on_own_line(text, Edit(key, None, partition)):
            self.caution(
                f"By hand, keep PartitionName=DEFAULT from giving {key} to the partition {partition}."
            )
        elif not text:
            self.caution(f"By hand, take {key} off the line of the partition {partition}.")
        self.edit(Edit(key, None, partition))

    def whole(self, key: str, value: float) -> int:
        """A scenario's value, in a unit of which Slurm takes only whole numbers."""
        whole = math.ceil(round(value, 6))
        if whole != round(value, 6):
            self.caution(f"Slurm can't take {key} as it was simulated, so it is rounded up.")
        return whole

    def edit(self, edit: Edit) -> None:
        if _PLAIN.fullmatch(edit.line) and _PLAIN.fullmatch(edit.value or ""):
            self.edits[edit.line, edit.key] = edit
        else:
            self.caution(f"{edit.key} can't be set to {edit.value!r} here: Slurm allows no such name.")

    def set_options(self, key: str, options: dict[str, str | None]) -> None:
        """Change items in a list such as SchedulerParameters. None takes one out, and "" is a bare flag."""
        new = {name: f"{name}={value}".rstrip("=") for name, value in options.items() if value is not None}
        if self.conf is None:  # a whole line would wipe out the site's other items
            gone = [name for name in options if name not in new]
            if new:
                self.remark(f"In {key}, set {','.join(new.values())}, and keep the rest.")
            if gone:
                self.remark(f"Take {','.join(gone)} out of {key}, if it is there.")
            return
        old = terms(self.in_force(key) or self.written(key))
        items = old
        for name in options:
            items = _with_item(items, name, new.get(name))
        if items != old:
            self.set(key, ",".join(items))

    def in_force(self, key: str, partition: str | None = None) -> str:
        """A setting's value with the edits so far. It is empty if it is not set, or not known."""
        edit = self.edits.get((Edit(key, None, partition).line, key))
        if edit:
            return edit.value or ""
        return _value(self.conf, key, partition)

    def lists(self, key: str, item: str) -> bool:
        """Whether a list that is in force, such as ReconfigFlags, has this item."""
        return item.lower() in self.in_force(key).lower().split(",")

    def written(self, key: str, partition: str | None = None) -> str:
        """A setting's value in the site's files. It is empty if it is not set, or not known."""
        return _value(self.files, key, partition)

    def edited_conf(self) -> SlurmConf:
        """The site with the edits so far. Of a node's line, only its own SuspendTime is left."""
        assert self.conf
        settings = self.conf.settings
        partitions = dict(self.conf.partitions)
        times = {host: f"{time:.0f}" for host, time in power.node_times(self.conf).items()}
        for edit in self.edits.values():
            if edit.nodes:
                times |= dict.fromkeys(expand(edit.nodes), edit.spelled_value)
            elif edit.partition:
                partitions[edit.partition] = _with(partitions.get(edit.partition, Settings()), edit)
            else:
                settings = _with(settings, edit)
        nodes = {}
        for host, node in self.conf.nodes.items():
            time = times.get(host, "").replace("inf", "INFINITE")
            nodes[host] = replace(node, line=Settings.of({"SuspendTime": time}, "the advice"))
        return replace(self.conf, settings=settings, partitions=partitions, nodes=nodes, text=None)

    def sacctmgr(self, *words: str) -> None:
        """Add a command. It shows what it would change and asks first, since it lacks --immediate."""
        self.first.run("sacctmgr", *words)

    def modify(self, kind: str, where: list[str], fields: list[str]) -> None:
        """Add the command that sets these fields of a QOS, account or user, if there are any."""
        if fields:
            self.sacctmgr("modify", kind, "where", *where, "set", *fields)

    def caution(self, *sentences: str) -> None:
        self.cautions.say(*sentences)

    def remark(self, *sentences: str) -> None:
        self.remarks.say(*sentences)

    def patch(self) -> list[str]:
        """The edits as a diff. It is empty unless the lines to change are known as the site has them."""
        return diff(self.conf.text, self.edits.values()) if self.conf and self.conf.text else []

    def finish(self) -> SlurmChanges:
        settings = as_lines(self.edits.values())
        patch = self.patch()
        before = [*self.cautions, *self.first]
        after = [*self.last, *self.remarks]
        commands = [line for line in before + after if not line.startswith("# ")]
        comments = [line.removeprefix("# ") for line in before + after if line.startswith("# ")]
        return SlurmChanges(settings, patch, commands, comments, [*before, *(patch or settings), *after])


def differences(old: Tables, new: Tables, defaults: BaseModel | None = None) -> Tables:
    """The keys whose values differ, with the new ones. None stands for one that is gone.

    A key that only one of the tables has is compared with the `defaults`.
    """
    unset = defaults.model_dump(mode="json") if defaults else {}
    old = unset | old
    new = unset | new
    return {key: new.get(key) for key in (*new, *old) if new.get(key) != old.get(key)}


def _value(conf: SlurmConf | None, key: str, partition: str | None) -> str:
    if conf is None:
        return ""
    if partition:
        return conf.partitions.get(partition, Settings()).peek(key)
    return conf.settings.peek(key)


def _with_item(items: list[str], name: str, new: str | None) -> list[str]:
    """A list with a new item in place of all of that name, or with none.

    Slurm looks for a name anywhere in the text and takes the first that it finds, stray characters or not.
    """
    pattern = re.compile(rf"\W*{re.escape(name)}(=.*)?", re.IGNORECASE)
    places = [at for at, item in enumerate(items) if pattern.fullmatch(item)]
    others = [item for at, item in enumerate(items) if at not in places]
    if new:
        others.insert(min(places, default=len(others)), new)
    return others


def _with(settings: Settings, edit: Edit) -> Settings:
    others = [setting for setting in settings if setting.name.lower() != edit.key.lower()]
    if not edit.value:
        return Settings(others)
    return Settings([*others, Setting(edit.key, edit.value, "the advice")])
