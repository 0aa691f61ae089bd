"""What batchcast writes is as private as what it has read.

A reader passes its file or folder to `note_source`, and whatever writes output passes that to `restrict`. The
sources are remembered for the life of the process, since any later result may draw on any of them.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

# For each source that not everyone may read: the group that may, or None if only its owner may.
_reading_groups: set[int | None] = set()


def note_source(path: str | os.PathLike[str]) -> None:
    """From now on, keep output from those who may not read this file or folder."""
    with suppress(OSError):  # its reader says why it can't be read
        status = Path(path).stat()
        if not status.st_mode & stat.S_IROTH:
            _reading_groups.add(status.st_gid if status.st_mode & stat.S_IRGRP else None)


def restrict(output: Path) -> None:
    """Close a file or folder to those who may not read every source."""
    if not _reading_groups:
        return
    status = output.stat()
    withheld = stat.S_IRWXO
    if _reading_groups != {status.st_gid}:
        withheld |= stat.S_IRWXG
    with suppress(PermissionError):  # the file system has no modes, or the folder is someone else's
        output.chmod(stat.S_IMODE(status.st_mode) & ~withheld)
