"""Notice the files of a snapshot that a full disk or a broken copy cut short."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import compress, expand

CONTENTS = "contents.txt"  # a line "LINES BYTES NAME" for each file, as it was collected
REMEDY = "collect or copy the snapshot again"

_OPTIONAL_KEYS = {"arch", "os", "version", "reason", "comment", "extra", "tresbillingweights"}
_ENTRY = re.compile(r"^(\d+) (\d+) (.+?)\r?$", re.MULTILINE)


def write_contents(folder: Path) -> None:
    """List the files of a snapshot, as the collecting script does."""
    files = sorted(folder.rglob("*.txt"))
    entries = [f"{_line_count(file)} {file.stat().st_size} {file.relative_to(folder)}\n" for file in files]
    (folder / CONTENTS).write_text("".join(entries), "utf-8")


def _check_contents(folder: Path) -> list[str]:
    """Refuse a file that has lost lines since it was collected, and name those that are gone.

    An edit within a line is the user's business.
    """
    contents = folder / CONTENTS
    if not contents.is_file():
        return []
    missing = []
    for lines, size, name in _ENTRY.findall(contents.read_text("utf-8-sig", "surrogateescape")):
        file = folder / name
        if not file.is_file():
            missing.append(name)
        elif file.stat().st_size < int(size) and _line_count(file) < int(lines):
            raise InputError(
                f"{file} is cut short: it has {_line_count(file):,} of its {int(lines):,} whole lines; "
                f"{REMEDY}, or delete {CONTENTS} if you shortened it yourself"
            )
    return missing


def _empty(file: Path, cause: str = "is empty") -> InputError:
    return InputError(f"{file} {cause}; {REMEDY}, or delete the file to do without it")


def _check_records(file: Path, records: list[dict[str, str]]) -> None:
    """Refuse a file of nodes or partitions that has none, or that stops in the middle of one."""
    if not records:
        raise _empty(file, "has no line as `scontrol -o show` prints it")
    *earlier, last = records
    if earlier and _ends_within_a_line(file):
        keys_of_all = set.intersection(*map(set, earlier)) - _OPTIONAL_KEYS
        if not keys_of_all <= last.keys():
            raise InputError(f"{file} is cut short: its last line lacks keys and a line break; {REMEDY}")


def _configuration_stops_early(lines: list[str]) -> bool:
    """Whether it begins as `scontrol show config` does, and never gets to the end of the alphabet."""
    if not lines or not lines[0].startswith("Configuration data as of"):
        return False
    return not any(line.startswith(("WaitTime", "Slurmctld(")) for line in lines)


def _unmatched(nodes: list[dict[str, str]], partitions: list[dict[str, str]]) -> Iterator[str]:
    """Nodes name their partitions, and partitions their nodes, so each file shows what the other lacks."""
    members = {host for partition in partitions for host in expand(partition.get("nodes", ""))}
    lacking = members - {node.get("nodename") for node in nodes} - {"ALL", "(null)"}
    if lacking:
        hosts = compress(sorted(lacking))
        yield f"some nodes (nodes.txt lacks {hosts}, so it is cut short, unless they are FUTURE nodes)"
    named = {name for node in nodes for name in node.get("partitions", "").split(",") if name}
    lacking = named - {partition.get("partitionname") for partition in partitions}
    if lacking:
        yield f"some partitions (partitions.txt lacks {', '.join(sorted(lacking))}, which nodes.txt names)"


def _ends_within_a_line(file: Path) -> bool:
    """Whether the last line lacks the line break that Slurm's commands always print."""
    with file.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - 1, 0))
        return stream.read() not in (b"", b"\n", b"\r")


def _line_count(file: Path) -> int:
    with file.open("rb") as stream:
        return sum(line.endswith(b"\n") for line in stream)
