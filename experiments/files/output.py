"""Write files and folders that appear whole or not at all, and never destroy a user's work.

Batchcast replaces a file only if a manifest shows that it wrote that file, and that the file is unchanged.

All output is as private as the inputs that have been read: see `workloads.privacy` and `hidden_paths`.
"""

import fcntl
import itertools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from batchcast.experiments.files._manifest import (
    GROWING,
    MANIFEST,
    Manifest,
    cached_manifest,
    enclosing_manifest,
    fingerprint,
)
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.hidden_paths import hide_paths
from batchcast.workloads.privacy import restrict


def check_replaceable(folder: Path, kind: str) -> None:
    """Refuse a folder that holds anything but the unchanged output of this kind of command, such as "run".

    `output_folder` checks this too. Call it before long work, so that a refusal comes at once.
    """
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; choose a folder for the output")
    manifest = Manifest(folder)
    for name in _contents(folder):
        if not manifest.lists(folder / name):
            raise InputError(
                f"{folder} holds {name}, which is not known to be part of a batchcast result; "
                "move it away, or choose another folder"
            )
        if manifest.has_changed(folder / name):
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
        _check_ours(file, cached_manifest(file.parent.resolve()))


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
        Manifest(new).add({new / name: fingerprint(new / name) for name in _contents(new)}, kind)
        for path in (new, *new.rglob("*")):
            restrict(path)
        with _turn(folder.parent):
            check_replaceable(folder, kind)
            if folder.exists() and keep_old:
                _set_aside(folder)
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
        scratch = Path(tempfile.mkdtemp(prefix=f"{MANIFEST}-", dir=folder))
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    try:
        yield scratch
        for name in names:
            restrict(scratch / name)
            if not (attached and name.endswith(".json")):  # work in progress, which is read back
                hide_paths(scratch / name, folder)
        with _turn(folder):
            _put_in_place([scratch / name for name in names], folder, attached, replace)
    except OSError as error:
        raise RunError(f"cannot write into {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def claim_folder(folder: Path, kind: str, journal: str) -> None:
    """Start an output folder that fills bit by bit, with attached files and a `journal` that only grows."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        restrict(folder)
        Manifest(folder).add({folder / journal: GROWING}, kind)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error


def folder_name(text: str) -> str:
    """Text as the name of one folder that isn't hidden. It is "" if nothing of the text can stay."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:80]


@contextmanager
def place(out: Path | None, name: str) -> Iterator[Path]:
    """Yield `out`, or else claim a new folder under ./results, which goes again if it stays empty."""
    if out is not None:
        yield out
        return
    name = folder_name(name) or "run"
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


def _put_in_place(drafts: list[Path], folder: Path, attached: bool, replace: bool) -> None:
    """Check every file, record the drafts, and only then move them."""
    real_folder = folder.resolve()
    enclosing = enclosing_manifest(real_folder) if attached else None
    manifest = enclosing or cached_manifest(real_folder)
    moves = {}
    for draft in drafts:
        file = folder / draft.name
        if os.path.lexists(file):
            if fingerprint(file) == fingerprint(draft):
                continue  # so it stays whose it was
            if not replace:
                raise _refusal(file, "exists and differs")
            _check_ours(file, manifest)
        moves[draft] = real_folder / draft.name
    try:
        manifest.add({file: fingerprint(draft) for draft, file in moves.items()})
    except OSError:
        if enclosing:  # without a cache to write to, lone files just count as the user's
            raise
    for draft, file in moves.items():
        draft.replace(file)


def _check_not_folder(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file")


def _check_ours(file: Path, manifest: Manifest) -> None:
    real_file = file.parent.resolve() / file.name
    if not manifest.lists(real_file):
        raise _refusal(file, "exists, and batchcast has no record of writing it")
    if manifest.has_changed(real_file):
        raise _refusal(file, "has changed since batchcast wrote it")


def _refusal(file: Path, cause: str) -> InputError:
    return InputError(f"{file} {cause}; move it away, or write elsewhere with --out")


def _contents(folder: Path) -> list[str]:
    """Its files and links, without manifests and the drafts that a killed process left."""
    leaves = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    names = (path.relative_to(folder).as_posix() for path in leaves)
    internal = re.compile(rf"(^|/){re.escape(MANIFEST)}($|-\w+/)")
    return sorted(name for name in names if not internal.search(name))


def _set_aside(folder: Path) -> None:
    """Rename a folder to the first free name like NAME.old or NAME.old-2."""
    candidates = (folder.with_name(f"{folder.name}.old{ending}") for ending in endings())
    aside = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    folder.rename(aside)
    logging.getLogger("batchcast").warning("note: The earlier %s is kept as %s.", folder.name, aside)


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
