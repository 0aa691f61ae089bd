"""Which code and files a run depends on, so that a resumed sweep reuses only the runs that still hold.

Batchcast's own code is known beforehand. What a plug-in imports or opens shows only as it runs, so a worker
watches for that, and the journal keeps each file's hash with the run. Python tells of opened files only
through an audit hook, which can't be removed. So only a worker that runs a user's plug-in gets one.
"""

import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from batchcast.experiments.runs.record import LIBRARIES
from batchcast.workloads.errors import RunError

_PACKAGES = ("workloads", "predictors", "sim", "policies", "experiments")
_OUTSIDE_RUNS = {"advising", "cli", "reporting", "benchmarks", "studies"}
# Packages that batchcast may load in the middle of a run, or that a worker is made of.
_OUR_LIBRARIES = {"batchcast", "sklearn", "scipy", "numba", "distributed", "__main__", "__mp_main__"}
_CACHES = (".pyc", ".nbi", ".nbc")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")

# What this worker's plug-ins have depended on so far, with the hashes.
_imported: dict[str, str | None] = {}
_read: dict[str, str | None] = {}
_opened: dict[int, set[str]] = {}  # during each run that is under way; a Dask worker has one in each thread


@cache
def code_version() -> str:
    """A hash of the source that runs use, and of the numerical libraries' versions."""
    digest = hashlib.sha256(" ".join(map(version, LIBRARIES)).encode())
    for folder in _source_folders():
        for file in sorted(folder.rglob("*.py")):
            if _OUTSIDE_RUNS.isdisjoint(file.relative_to(folder).parts):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def file_version(path: str) -> str | None:
    """The hash of a file, or None if it can't be read."""
    try:
        with Path(path).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    except OSError:
        return None


@contextmanager
def watching_plugins() -> Iterator[dict[str, str]]:
    """Yield a dict that, after the block, has the hash of each file that plug-ins imported or read.

    A module runs only once in a process, so the files of earlier runs on this worker count too.
    """
    for file, imported_version in list(_imported.items()):
        if file_version(file) not in (imported_version, None):  # only a Dask worker lives long enough
            raise RunError(f"{file} has changed since its worker imported it; restart the workers")
    ignored_packages, ignored_folders = _start_watching()
    files: dict[str, str] = {}
    opened = _opened[threading.get_ident()] = set()
    try:
        yield files
    finally:
        del _opened[threading.get_ident()]
        # Also after a run that fails, since its modules stay loaded.
        for package, file in _modules():
            if package not in ignored_packages and file not in _imported:
                _imported[file] = file_version(file)
        for file in list(opened):
            if not file.startswith(ignored_folders) and not file.endswith(_CACHES) and Path(file).is_file():
                _read[file] = file_version(file)
    for file, digest in (_read | _imported).items():
        if digest and Path(file).exists():
            files[file] = digest


@cache
def _start_watching() -> tuple[set[str], tuple[str, ...]]:
    """Add the hook, once. Return the packages and the folders that are no part of a plug-in."""
    sys.addaudithook(_note_open)
    installed = tuple(sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib"))
    loaded = {package for package, file in _modules() if file.startswith(installed)}
    code = [f"{folder}{os.sep}" for folder in (sysconfig.get_path("stdlib"), *_source_folders())]
    return _OUR_LIBRARIES | sys.stdlib_module_names | loaded, (*_SYSTEM, *installed, *code)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _opened:
        return
    path, _, flags = arguments
    if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
        for files in list(_opened.values()):  # a plug-in may have threads of its own, so it counts for all
            files.add(str(Path(os.fsdecode(path)).absolute()))


def _modules() -> Iterator[tuple[str, str]]:
    """The top-level package and the file of each loaded module. A scenario's own files are hashed apart."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not name.startswith("batchcast_plugin_"):
            yield name.partition(".")[0], file


def _source_folders() -> list[Path]:
    return [Path(str(import_module(f"batchcast.{package}").__file__)).parent for package in _PACKAGES]
