"""The text of a slurm.conf: its statements, in the order in which Slurm meets them across included files."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.settings import Setting

COMMENT = re.compile(r"(?<!\\)#.*")

# A value may hold "=" itself. Only after "Nodes= ", the empty list, does such a word begin a new pair.
_PAIR = re.compile(r'\b(\w+)\s*[+-]?=(?:(?<=nodes=)(?=\s+\w+=)|\s*("[^"]*"|\S+))?\s*', re.IGNORECASE)
_INCLUDE = re.compile(r"\s*include\s+(.+)", re.IGNORECASE)
_RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Statement:
    """A line, with those that continue it."""

    file: Path
    lines: range  # counted from 0
    settings: tuple[Setting, ...]

    @property
    def kind(self) -> str:
        """Such as "nodename" or "partitionname". It is empty for settings of the whole site."""
        first = self.settings[0].name.lower()
        return first if first in _RECORDS else ""

    @property
    def subject(self) -> str:
        """The nodes or the partition that it is about."""
        return self.settings[0].value


@dataclass
class ConfText:
    """A slurm.conf and the files that it includes."""

    main: Path
    lines: dict[Path, list[str]] = field(default_factory=dict)  # as they are, each with its line break
    statements: list[Statement] = field(default_factory=list)


def read_conf_text(path: Path) -> ConfText:
    text = ConfText(path)
    _read(text, path, ())
    return text


def joined(lines: list[str]) -> str:
    """A statement on one line, without comments."""
    return "".join(_code(line).removesuffix("\\") for line in lines)


def _code(line: str) -> str:
    return COMMENT.sub("", line).rstrip().lstrip("\ufeff")


def _read(text: ConfText, path: Path, including: tuple[Path, ...]) -> None:
    lines = text.lines[path] = _lines(path)
    for span in _spans(lines):
        line = joined(lines[span.start : span.stop]).strip()
        place = f"{path}, line {span.start + 1}"
        if include := _INCLUDE.fullmatch(line):
            chain = (*including, path.resolve())
            for file in _included(text, path, include[1].strip('"'), place):
                if file.resolve() in chain:
                    raise InputError(f"{place}: {include[1]} includes itself")
                _read(text, file, chain)
        elif line:
            text.statements.append(Statement(path, span, _settings(line, place)))


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: over {_MAX_BYTES // 2**20} MiB; is this a slurm.conf?")
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            return file.readlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _spans(lines: list[str]) -> Iterator[range]:
    """A backslash at the end of a line joins the next to it."""
    first = 0
    for end, line in enumerate(lines, 1):
        if end == len(lines) or not _code(line).endswith("\\"):
            yield range(first, end)
            first = end


def _settings(line: str, place: str) -> tuple[Setting, ...]:
    """A stray word is refused on the lines that describe nodes, where it would hide a figure."""
    stray = _PAIR.sub("", line)
    if not _PAIR.match(line) or (stray and line.lower().startswith(("node", "partition"))):
        raise InputError(f"{place}: expected Key=Value, not {stray[:40]!r}")
    return tuple(Setting(key, value.strip('"'), place) for key, value in _PAIR.findall(line))


def _included(text: ConfText, including: Path, name: str, place: str) -> list[Path]:
    """Find the files that an Include line names.

    Slurm takes a relative path from the folder of the main file. An absolute path points at the cluster,
    while a copied slurm.conf comes with its folder. So the path's longest tail in that folder comes first.
    """
    settings = (setting for statement in text.statements for setting in statement.settings)
    clusters = [setting.value.lower() for setting in settings if setting.name.lower() == "clustername"]
    pattern = Path(name.replace("%c", glob.escape(clusters[-1]) if clusters else "*"))
    parts = pattern.parts[1:] if pattern.is_absolute() else pattern.parts
    candidates = [(text.main.parent, Path(*parts[start:])) for start in range(len(parts))]
    candidates.append((including.parent, pattern))
    if text.main.parent.resolve() in pattern.parents:
        candidates.insert(0, (text.main.parent, pattern.relative_to(text.main.parent.resolve())))
    for folder, tail in candidates:
        matches = sorted(glob.glob(str(tail), root_dir=folder))  # noqa: PTH207 (it takes absolute patterns)
        if "%c" in name and len(matches) > 1:
            raise InputError(f"{place}: several files match {name}; write the cluster's name in place of %c")
        if matches:
            return [folder / match for match in matches]
    raise InputError(f"{place}: cannot find the included {name}; copy it into {text.main.parent}")
