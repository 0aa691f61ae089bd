"""A snapshot: the folder in which `batchcast collect` keeps what Slurm's commands printed about a site.

Every file is plain text, so that an admin can see what it holds. Only snapshot.txt is sure to be there. What
could not be read is missing, and is named in left-out.txt. Times are Unix times.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from batchcast.workloads.errors import InputError
from batchcast.workloads.hidden_paths import _note_anonymised
from batchcast.workloads.privacy import note_source
from batchcast.workloads.slurm import damage
from batchcast.workloads.units import _check_timezone

FORMAT = 1
ABOUT = "snapshot.txt"
JOB_DELIMITER = "^|^"  # Slurm escapes nothing, and names and constraints may hold a plain "|"
QUIET_DAYS = 3  # if no job ended for longer at a snapshot's start, Slurm has probably purged them

Row = dict[str, str]  # by lower-case key

# A column that every row of a table has. Without it, the table is damaged.
_KEY_COLUMNS = {
    "qos": "Name",
    "associations": "Account",
    "reservations": "Start",
    "events": "Event",
    "shares": "Account",
    "usage": "TresName",
}
# What scontrol showed. None of these files can rightly be empty.
_SITE_FILES = ("config", "nodes", "partitions")
_HEADING = re.compile(r"[\w ]+ Configuration:")  # before the settings of cgroup.conf, mpi.conf and the like
_KEY = re.compile(r"(?:^|\s)([A-Za-z][\w:/]*)=")


def is_snapshot(path: str | os.PathLike[str]) -> bool:
    """Whether this is the folder of a finished snapshot."""
    return os.path.isfile(Path(path, ABOUT)) and os.path.isdir(Path(path, "jobs"))  # noqa: PTH112, PTH113


class Snapshot:
    """The files of a snapshot as rows of text. A file that was left out has no rows."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not is_snapshot(folder):
            raise InputError(
                f"{folder}: not a snapshot, which has {ABOUT} and jobs/; see `batchcast collect`"
            )
        for path in (self.folder, self.folder / "jobs", *self.folder.glob("*.txt")):
            note_source(path)
        self._missing = damage._check_contents(self.folder)
        self._spellings: dict[str, str] = {}
        self.about = self.settings("snapshot")
        for key in ("format", "since", "until"):
            if not self.about.get(key, "").isdecimal():
                raise InputError(f"{self.folder / ABOUT}: {key} must be a whole number")
        if int(self.about["format"]) > FORMAT:
            raise InputError(f"{folder}: a later batchcast made this snapshot; upgrade to read it")
        if self.about.get("anonymised") == "yes":
            _note_anonymised(folder)
        self.since = int(self.about["since"])
        self.until = int(self.about["until"])
        if self.until < self.since:
            raise InputError(f"{self.folder / ABOUT}: until is before since; {damage.REMEDY}")

    @property
    def timezone(self) -> str | None:
        """That of the machine where it was taken, if it has a name that is known here."""
        try:
            return _check_timezone(self.about.get("timezone", ""))
        except ValueError:
            return None

    @property
    def job_files(self) -> list[Path]:
        """A sacct dump for each day. A job is in every day on which it waited or ran."""
        files = sorted(self.folder.glob("jobs/*.txt"))
        for file in files:
            if not file.stat().st_size:  # even a day without jobs has titles
                raise damage._empty(file)
        return files

    @property
    def usage_periods(self) -> dict[str, tuple[int, int]]:
        """The tables of usage before the first day, each with the start and end of its period."""
        names = (re.fullmatch(r"(\d+)_(\d+)", file.stem) for file in sorted(self.folder.glob("usage/*.txt")))
        return {f"usage/{name[0]}": (int(name[1]), int(name[2])) for name in names if name}

    @cached_property
    def left_out(self) -> list[str]:
        """A sentence for each thing that could not be read, or that seems to have been lost since."""
        said = [line for _, line in self._lines("left-out")]
        losses = [f"{name} (not in the folder)" for name in self._missing]
        if not (self.folder / damage.CONTENTS).is_file():
            losses += self._signs_of_loss()
        return said + [f"Left out of the snapshot: {loss}." for loss in losses]

    def has(self, name: str) -> bool:
        return self.file(name).is_file()

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.txt"

    def settings(self, name: str) -> Row:
        """A file of "Key = Value" lines, as `scontrol show config` prints, up to its first heading."""
        settings: Row = {}
        for _, line in self._lines(name):
            if _HEADING.fullmatch(line):
                break
            key, equals, value = line.partition("=")
            if equals:
                settings.setdefault(self._key(key), value.strip())
        if not settings and name in _SITE_FILES and self.has(name):
            raise damage._empty(self.file(name), "has no setting")
        return settings

    def records(self, name: str) -> list[Row]:
        """A file with the Key=Value pairs of a node, partition or reservation on each line."""
        records = []
        for number, line in self._lines(name):
            before, *parts = _KEY.split(line)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            # Free text comes last, and may look like a key. So a key's first value is the true one.
            record: Row = {}
            for key, value in pairs:
                record.setdefault(self._key(key), value.strip())
            if before and "state" in record:  # it is no mere second line of a free text
                raise InputError(f"{self.file(name)}, line {number}: expected Key=Value, not {before[:40]!r}")
            if record and not before:
                records.append(record)
        if name in _SITE_FILES and self.has(name) and not self._is_said_to_be_left_out(name):
            damage._check_records(self.file(name), records)
        return records

    def table(self, name: str) -> list[Row]:
        """A file of fields between "|", with a header."""
        lines = self._lines(name)
        header = [self._key(title.replace(" ", "")) for title in next(lines, (0, ""))[1].split("|")]
        key = _KEY_COLUMNS.get(name.partition("/")[0])
        if self.has(name) and header == [""]:
            raise damage._empty(self.file(name))
        if key and self.has(name) and key.lower() not in header:
            raise InputError(f'{self.file(name)}: its first line must be titles between "|", such as {key}')
        rows = []
        for number, line in lines:
            fields = [field.strip() for field in line.split("|")]
            if len(fields) < len(header) or any(fields[len(header) :]):
                raise InputError(
                    f"{self.file(name)}, line {number}: {len(fields)} fields under {len(header)} titles"
                )
            rows.append(dict(zip(header, fields, strict=False)))
            if key and not rows[-1][key.lower()]:
                raise InputError(f"{self.file(name)}, line {number}: {key} is empty")
        return rows

    def spelled(self, row: Row) -> dict[str, str]:
        """A row with its keys in the letter case that Slurm gave them."""
        return {self._spellings.get(key, key): value for key, value in row.items()}

    def _is_said_to_be_left_out(self, name: str) -> bool:
        return any(f": the {name}" in line for _, line in self._lines("left-out"))

    def _signs_of_loss(self) -> Iterator[str]:
        """What is left to go by where there is no list of contents."""
        for name in _SITE_FILES:
            if not self.has(name) and not self._is_said_to_be_left_out(name):
                yield f"{name}.txt (not in the folder)"
        for file in sorted(self.folder.rglob("*.txt")):
            if file.name != ABOUT and damage._ends_within_a_line(file):
                yield f"perhaps the end of {file.relative_to(self.folder)} (its last line has no line break)"
        for name in ("qos", "associations"):  # Slurm makes the QOS normal and the account root itself
            if len(list(self._lines(name))) == 1:
                yield f"perhaps the rows of {name}.txt (it has only its titles)"
        if damage._configuration_stops_early([line for _, line in self._lines("config")]):
            yield "perhaps the end of config.txt (it stops before the last settings)"
        if self.has("nodes") and self.has("partitions"):
            with suppress(InputError):  # it is raised for those who need these files, and not just the jobs
                yield from damage._unmatched(self.records("nodes"), self.records("partitions"))

    def _key(self, spelling: str) -> str:
        key = spelling.strip().lower()
        self._spellings.setdefault(key, spelling.strip())
        return key

    def _lines(self, name: str) -> Iterator[tuple[int, str]]:
        """The lines that aren't blank, with their numbers."""
        if not self.has(name):
            return
        try:
            text = self.file(name).read_text("utf-8-sig", errors="backslashreplace")
        except OSError as error:
            raise InputError(f"{self.file(name)}: {error.strerror}") from None
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield number, line.strip()
