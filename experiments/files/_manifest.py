"""The record of the files that batchcast wrote, each with the SHA-256 of what it wrote.

An output folder holds its own manifest, so it can be moved or copied. That of the lone files in a user's
folder is in their cache, which keeps the folder clean. If a manifest is lost, its files count as the user's.
"""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

from platformdirs import user_cache_path

MANIFEST = ".batchcast"
GROWING = "growing"  # in place of a hash, for a file that is only ever added to

_KIND = "# written by "


class Manifest:
    """What batchcast wrote under a folder. Lines are only added, so a kill at any moment leaves it true."""

    def __init__(self, folder: Path, file: Path | None = None) -> None:
        self.folder = folder
        self.kind: str | None = None  # the command whose output the folder is
        self._file = file or folder / MANIFEST
        self._hashes: dict[str, set[str]] = defaultdict(set)
        if not os.path.isfile(self._file):  # noqa: PTH113 (it never raises)
            return
        for line in os.fsdecode(self._file.read_bytes()).splitlines():
            name, _, written = line.rpartition("\t")
            if line.startswith(_KIND):
                self.kind = line.removeprefix(_KIND)
            elif name and written:
                self._hashes[name].add(written)

    def lists(self, file: Path) -> bool:
        """Whether batchcast ever wrote this file."""
        return self._name(file) in self._hashes

    def has_changed(self, file: Path) -> bool:
        """Whether a listed file differs from all that batchcast wrote to it."""
        hashes = self._hashes[self._name(file)]
        return GROWING not in hashes and fingerprint(file) not in hashes

    def add(self, fingerprints: dict[Path, str], kind: str | None = None) -> None:
        """Record what is written to these files."""
        lines = [f"{self._name(file)}\t{written}\n" for file, written in fingerprints.items()]
        if kind:
            lines.append(f"{_KIND}{kind}\n")
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("ab") as stream:
            stream.write(os.fsencode("".join(lines)))

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


def enclosing_manifest(folder: Path) -> Manifest | None:
    """That of the nearest output folder at or above this one, whose path has no links."""
    manifests = (Manifest(parent) for parent in (folder, *folder.parents))
    return next((manifest for manifest in manifests if manifest.kind), None)


def cached_manifest(folder: Path) -> Manifest:
    """That of the lone files in a user's folder, whose path has no links."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()
    return Manifest(folder, user_cache_path("batchcast") / "written" / name)


def fingerprint(path: Path) -> str:
    """What a manifest records of a file's contents."""
    if path.is_symlink() or not path.is_file():
        return "not a plain file"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
