"""Write files and folders that appear whole or not at all, and never destroy a user's work.

Batchcast replaces a file only if it wrote that file, and the file is still as it was written. It knows
from a manifest: a list of names, each with the SHA-256 of what was written. An output folder holds its own
manifest, so it can be moved or copied. The manifest of a lone file is in the user's cache, which keeps their
folders clean. If that is lost, the file counts as the user's.

Release 0.1 listed names without hashes. What it wrote can't be vouched for, so it is set aside under another
name instead of being destroyed.

All output is as private as the inputs that have been read: see `workloads.privacy` and `hidden_paths`.
"""

import fcntl
import hashlib
import itertools
import logging
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.hidden_paths import hide_paths
from batchcast.workloads.privacy import restrict

_MANIFEST = ".batchcast"  # drafts inside an output folder start with this name too
_KIND = "# written by "
_GROWING = "growing"  # in place of a hash, for a file that is only ever added to
_EDITED_BY_HAND = (".csv", ".swf", ".gz", ".html")


def check_replaceable(folder: Path, kind: str) -> None:
    """Refuse a folder that holds anything but the unchanged output of this kind of command, such as "run".

    `output_folder` checks this too. Call it before long work, so that a refusal comes at once.
    """
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; choose a folder for the output")
    manifest = _Manifest(folder)
    for name in _contents(folder):
        if not manifest.lists(name):
            raise InputError(
                f"{folder} holds {name}, which is not part of a batchcast result; choose another folder"
            )
        if manifest.has_changed(name):
            raise InputError(
                f"{folder} holds {name}, which has changed since batchcast wrote it; "
                "move it away, or choose another folder"
            )
    if manifest.kind not in (None, kind):
        raise InputError(f"{folder} holds the output of `{manifest.kind}`; choose another folder")


def check_file(file: Path) -> None:
    """Refuse a path that `output_file` would not replace. Call it before long work, as above."""
    _check_not_folder(file)
    if os.path.lexists(file):
        _check_ours(file, _cached_manifest(file.parent.resolve()), file.name)


@contextmanager
def output_folder(folder: Path, kind: str, keep_old: bool = False) -> Iterator[Path]:
    """Yield an empty folder to fill. It takes the place of `folder` when the block succeeds.

    With `keep_old`, the folder that it replaces is set aside as NAME.old.
    """
    folder = folder.resolve()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _turn(folder.parent):
            check_replaceable(folder, kind)
        scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error
    new = scratch / "new"
    old = scratch / "old"
    try:
        new.mkdir()
        yield new
        for name in _contents(new):
            hide_paths(new / name, (folder / name).parent)
        _Manifest(new).add({name: _fingerprint(new / name) for name in _contents(new)}, kind)
        for path in (new, *new.rglob("*")):
            restrict(path)
        with _turn(folder.parent):
            check_replaceable(folder, kind)
            if folder.exists() and (keep_old or _Manifest(folder).unhashed):
                _set_aside(folder, folder.name)
            elif folder.exists():
                folder.rename(old)
            new.rename(folder)
    except OSError as error:
        raise RunError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def output_file(file: Path, attached: bool = False) -> Iterator[Path]:
    """Yield a path of the same name to write to. It takes the place of `file` when the block succeeds.

    An `attached` file belongs to the output folder that it lies in, as a result's report does, and goes when
    that folder is replaced. Any other file stops the folder from being replaced.
    """
    with output_files(file.parent, [file.name], attached) as drafts:
        yield drafts / file.name


@contextmanager
def output_files(
    folder: Path, names: Sequence[str], attached: bool = False, replace: bool = True
) -> Iterator[Path]:
    """As `output_file`, for several files in one folder: all of them are written, or none.

    Without `replace`, not even batchcast's own files give way to different ones.
    """
    for name in names:
        _check_not_folder(folder / name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{_MANIFEST}-", dir=folder))
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    try:
        yield scratch
        for name in names:
            restrict(scratch / name)
            if not (attached and name.endswith(".json")):  # work in progress, which is read back
                hide_paths(scratch / name, folder)
        with _turn(folder):
            _put_in_place({name: scratch / name for name in names}, folder, attached, replace)
    except OSError as error:
        raise RunError(f"cannot write into {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def claim_folder(folder: Path, kind: str, journal: str) -> None:
    """Start an output folder that fills bit by bit, with attached files and a `journal` that only grows."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        restrict(folder)
        _Manifest(folder).add({journal: _GROWING}, kind)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error


@contextmanager
def place(out: Path | None, name: str) -> Iterator[Path]:
    """Yield `out`, or else claim a new folder under ./results, which goes again if it stays empty."""
    if out is not None:
        yield out
        return
    name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "run"
    for ending in endings():
        folder = Path("results", name + ending)
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        restrict(folder)
        yield folder
    finally:
        with suppress(OSError):  # it isn't empty
            folder.rmdir()
            folder.parent.rmdir()


def endings() -> Iterator[str]:
    """What to add to a name until it is free: nothing, then "-2", "-3" and so on."""
    yield ""
    yield from (f"-{number}" for number in itertools.count(2))


class _Manifest:
    """What batchcast wrote under a folder. Lines are only added, so a kill at any moment leaves it true."""

    def __init__(self, folder: Path, file: Path | None = None) -> None:
        self.folder = folder
        self.file = file or folder / _MANIFEST
        self.kind: str | None = None
        self._hashes: dict[str, set[str]] = defaultdict(set)
        text = os.fsdecode(self.file.read_bytes()) if os.path.isfile(self.file) else ""  # noqa: PTH113
        for line in text.splitlines():
            if line.startswith(_KIND):
                self.kind = line.removeprefix(_KIND)
            else:
                name, *fingerprint = line.rsplit("\t", 1)
                self._hashes[name].update(filter(None, fingerprint))

    @property
    def unhashed(self) -> set[str]:
        """The files that release 0.1 wrote, and that are still there."""
        names = (name for name, hashes in self._hashes.items() if not hashes)
        return {name for name in names if (self.folder / name).exists()}

    def lists(self, name: str) -> bool:
        return name in self._hashes

    def has_changed(self, name: str) -> bool:
        """Whether a listed file is known to differ from what was written."""
        file = self.folder / name
        hashes = self._hashes[name]
        if hashes:
            return _GROWING not in hashes and _fingerprint(file) not in hashes
        # Only the time is left to go by. Copying changes it too, so judge only the files that people edit.
        return file.suffix in _EDITED_BY_HAND and file.lstat().st_mtime > self.file.stat().st_mtime

    def add(self, fingerprints: dict[str, str], kind: str | None = None) -> None:
        """Record files by name. An empty fingerprint lists a file without vouching for it."""
        lines = [f"{name}\t{fingerprint}\n" for name, fingerprint in fingerprints.items()]
        if kind:
            lines.append(f"{_KIND}{kind}\n")
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("ab") as stream:
            stream.write(os.fsencode("".join(lines)))


def _put_in_place(drafts: dict[str, Path], folder: Path, attached: bool, replace: bool) -> None:
    """Check every file, record the drafts, and only then move them."""
    real_folder = folder.resolve()
    enclosing = _enclosing_manifest(real_folder) if attached else None
    manifest = enclosing or _cached_manifest(real_folder)
    listed_as = {name: (real_folder / name).relative_to(manifest.folder).as_posix() for name in drafts}
    fingerprints = {name: _fingerprint(draft) for name, draft in drafts.items()}
    present = [name for name in drafts if os.path.lexists(folder / name)]
    differing = [name for name in present if _fingerprint(folder / name) != fingerprints[name]]
    for name in differing:
        if not replace:
            raise _refusal(folder / name, "exists and differs")
        _check_ours(folder / name, manifest, listed_as[name])

    for name in differing:
        if listed_as[name] in manifest.unhashed:
            file = folder / name
            aside = _set_aside(file, file.stem, file.suffix)
            manifest.add({aside.resolve().relative_to(manifest.folder).as_posix(): ""})
    # A file that is already there with the same contents stays whose it was.
    needed = [name for name in drafts if name in differing or name not in present]
    try:
        manifest.add({listed_as[name]: fingerprints[name] for name in needed})
    except OSError:
        if enclosing:  # without a cache to write to, lone files just count as the user's
            raise
    for name in needed:
        drafts[name].replace(folder / name)


def _check_not_folder(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file")


def _check_ours(file: Path, manifest: _Manifest, listed_as: str) -> None:
    if not manifest.lists(listed_as):
        raise _refusal(file, "exists, and batchcast has no record of writing it")
    if manifest.has_changed(listed_as):
        raise _refusal(file, "has changed since batchcast wrote it")


def _refusal(file: Path, cause: str) -> InputError:
    return InputError(f"{file} {cause}; move it away, or write elsewhere with --out")


def _enclosing_manifest(folder: Path) -> _Manifest | None:
    """That of the nearest output folder at or above this one."""
    manifests = (_Manifest(parent) for parent in (folder, *folder.parents))
    return next((manifest for manifest in manifests if manifest.kind), None)


def _cached_manifest(folder: Path) -> _Manifest:
    """That of the lone files in a user's folder."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()
    return _Manifest(folder, user_cache_path("batchcast") / "written" / name)


def _fingerprint(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return "not a plain file"
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _contents(folder: Path) -> list[str]:
    """Its files and links, without manifests and the drafts that a killed process left."""
    leaves = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    names = (path.relative_to(folder).as_posix() for path in leaves)
    internal = re.compile(rf"(^|/){re.escape(_MANIFEST)}($|-\w+/)")
    return sorted(name for name in names if not internal.search(name))


def _set_aside(path: Path, stem: str, suffix: str = "") -> Path:
    """Rename a file or folder to the first free name like report.old.html or report.old-2.html."""
    candidates = (path.with_name(f"{stem}.old{ending}{suffix}") for ending in endings())
    aside = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    path.rename(aside)
    logging.getLogger("batchcast").warning("note: The earlier %s is kept as %s.", path.name, aside)
    return aside


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Let one process at a time look at what is in a folder, or swap it."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
