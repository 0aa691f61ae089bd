"""Change settings in the text of a slurm.conf, and give the change as a diff. No file is written."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm._statements import COMMENT, ConfText, Statement, joined
from batchcast.workloads.slurm.conf import SlurmConf, read_slurm_conf

_VALUE = r'(?:(?<=nodes=)(?=\s+\w+=)|[ \t]*)("[^"]*"|[^\s#]*)'
# All that `collect` hides, and more, since a match only costs a diff its context.
_SECRET = re.compile(
    r'pass|pw|secret|token|credential|key|authorization|://|JobCompLoc|InfluxDB|IPMI|PMIx|["#]|\s-\w'
    r"|hidden|reason|comment|extra",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(?<!Name=)(?<=[= /])hidden(?![\w=])")  # what `collect` leaves in place of a text


@dataclass(frozen=True)
class Edit:
    """A new value for a setting of the site, a partition or a NodeName line. A new partition is added."""

    key: str
    value: str | None  # None takes the key off its line
    partition: str | None = None
    nodes: str | None = None  # as their line spells them

    @property
    def line(self) -> str:
        """How its line begins. That is empty for a setting of the whole site."""
        if self.nodes:
            return f"NodeName={self.nodes}"
        return f"PartitionName={self.partition}" if self.partition else ""

    @property
    def spelled_value(self) -> str:
        return self.value or '""'

    def __str__(self) -> str:
        return f"{self.key}={self.spelled_value}"


def as_written(conf: SlurmConf) -> SlurmConf | None:
    """What the site's files say, if they are at hand. In a snapshot, that need not be what is in force."""
    if conf.text is None:
        return None
    if conf.source == conf.text.main:
        return conf
    try:
        return read_slurm_conf(conf.text.main)
    except InputError:  # all nodes are dynamic, so the files name none
        return None


def as_lines(edits: Iterable[Edit]) -> list[str]:
    """A line for each of the site's new values, and then one for each partition or set of nodes."""
    pairs = defaultdict(list)
    for edit in edits:
        if edit.value is not None:
            pairs[edit.line].append(str(edit))
    of_site = pairs.pop("", [])
    return of_site + [" ".join([line, *own]) for line, own in pairs.items()]


def diff(text: ConfText, edits: Iterable[Edit]) -> list[str]:
    """A unified diff for `patch -p0` in the folder of slurm.conf. It changes the lines that are in force.

    It is empty if it would change a line of which `collect` hid a part, since the real line differs.
    """
    changed = {file: list(lines) for file, lines in text.lines.items()}
    added = []
    for edit in edits:
        if statement := _statement_in_force(text, edit):
            span = slice(statement.lines.start, statement.lines.stop)
            changed[statement.file][span] = _edited(changed[statement.file][span], edit)
        else:
            added.append(edit)
    if new_lines := as_lines(added):
        _append(changed[text.main], new_lines)
    lines = [line for file in changed for line in _file_diff(text, file, changed[file])]
    if any(line.startswith("-") and _HIDDEN.search(line) for line in lines):
        return []
    return lines


def has_on_own_line(text: ConfText, edit: Edit) -> bool:
    """Whether the line that an edit is for has its key, and doesn't just take it from a DEFAULT."""
    statement = _statement_in_force(text, edit)
    return statement is not None and edit.key.lower() in (one.name.lower() for one in statement.settings)


def _statement_in_force(text: ConfText, edit: Edit) -> Statement | None:
    """The last that sets the key. The own line of a partition or node overrides any DEFAULT."""
    for statement in reversed(text.statements):
        if edit.line:
            kind, _, subject = edit.line.partition("=")
            if (statement.kind, statement.subject) == (kind.lower(), subject):
                return statement
        elif not statement.kind and edit.key.lower() in (
            setting.name.lower() for setting in statement.settings
        ):
            return statement
    return None


def _edited(lines: list[str], edit: Edit) -> list[str]:
    """As many lines as before, so that other statements keep their places. Some may become empty."""
    pair = re.compile(rf"(?<![^\s\ufeff])({edit.key}\s*=){_VALUE}", re.IGNORECASE)
    lines = list(lines)
    last = max(at for at, line in enumerate(lines) if line)
    for at in range(last, -1, -1):
        code = COMMENT.sub("", lines[at])
        for match in reversed(list(pair.finditer(code))):
            if match[2].endswith("\\") and at < last:  # the value goes on in the next line
                one_line = joined(lines) + _line_break(lines[last])
                return _edited([one_line], edit) + [""] * (len(lines) - 1)
            rest = lines[at][match.end() :]
            if edit.value is None:
                lines[at] = lines[at][: match.start()] + rest.removeprefix(" ")
            else:
                lines[at] = lines[at][: match.start(2)] + edit.spelled_value + rest
            return lines
    if edit.value is None:
        return lines
    end = len(COMMENT.sub("", lines[last]).rstrip().removesuffix("\\"))
    lines[last] = f"{lines[last][:end]} {edit}{lines[last][end:]}"
    return lines


def _line_break(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _append(lines: list[str], new_lines: list[str]) -> None:
    line_break = _line_break(lines[0]) or "\n"
    last = max(at for at, line in enumerate(lines) if line)
    if not _line_break(lines[last]):
        lines[last] += line_break
    if COMMENT.sub("", lines[last]).rstrip().endswith("\\"):
        lines.append(line_break)
    lines += [line + line_break for line in new_lines]


def _file_diff(text: ConfText, file: Path, new: list[str]) -> list[str]:
    name = os.path.relpath(file, text.main.parent)
    # The next line may hold a password, which a report must not show, or differ from the real file's.
    for context in (1, 0):
        lines = list(difflib.unified_diff(text.lines[file], list(filter(None, new)), name, name, n=context))
        if not any(line.startswith(" ") and _SECRET.search(line) for line in lines):
            break
    shown = []
    for line in lines:
        shown.append(line.removesuffix("\n"))
        if not _line_break(line):
            shown.append("\\ No newline at end of file")
    return shown
