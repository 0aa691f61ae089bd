"""Write output folders that appear whole or not at all, and never replace a folder that isn't ours."""

import fcntl
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from batchcast.workloads.errors import InputError, RunError

# Lists what batchcast wrote into a folder, which is all that it may later replace.
MANIFEST = ".batchcast"
_KIND = "# written by "


def check_replaceable(folder: Path, kind: str) -> None:
    """Refuse a folder that holds anything but the output of this kind of command, such as "run"."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; choose a folder for the output")
    manifest = folder / MANIFEST
    ours = manifest.read_text("utf-8").splitlines() if manifest.is_file() else []
    for name in sorted(set(_contents(folder)) - set(ours)):
        raise InputError(
            f"{folder} holds {name}, which is not part of a batchcast result; choose another folder"
        )
    for line in ours:
        if line.startswith(_KIND) and line != _KIND + kind:
            raise InputError(
                f"{folder} holds the output of `{line.removeprefix(_KIND)}`; choose another folder"
            )


@contextmanager
def output_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder to fill. It takes the place of `folder` when the block succeeds."""
    folder = folder.resolve()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _turn(folder):
            check_replaceable(folder, kind)
        scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        add_to_manifest(new, *_contents(new), kind=kind)
        with _turn(folder):
            check_replaceable(folder, kind)
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
    except OSError as error:
        raise RunError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Let one process at a time look at a folder or swap it."""
    parent = os.open(folder.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(parent, fcntl.LOCK_EX)
        yield
    finally:
        os.close(parent)


def add_to_manifest(folder: Path, *names: str, kind: str | None = None) -> None:
    """Record files that batchcast has added to one of its folders, such as a report or an export."""
    with (folder / MANIFEST).open("a", encoding="utf-8") as manifest:
        manifest.writelines(f"{name}\n" for name in (*names, *([_KIND + kind] if kind else [])))


def _contents(folder: Path) -> list[str]:
    """Its files, links and empty folders."""
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST)
    leaves = (path for path in paths if path.is_symlink() or not (path.is_dir() and any(path.iterdir())))
    return sorted(path.relative_to(folder).as_posix() for path in leaves)


@contextmanager
def place(out: Path | None, name: str) -> Iterator[Path]:
    """Yield `out`, or else claim a new folder under ./results, which goes again if it stays empty."""
    if out is not None:
        yield out
        return
    name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "run"
    for number in itertools.count(1):
        folder = Path("results", name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        yield folder
    finally:
        with suppress(OSError):  # it isn't empty
            folder.rmdir()
            folder.parent.rmdir()
