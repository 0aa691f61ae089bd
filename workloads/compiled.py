"""The decorator for Numba functions, with a disk cache that never serves stale code.

Numba builds constants and called functions into the machine code, but watches only the function's own
file. So each module's code is kept in a folder named by a hash of all the source that it can reach:
its own, and that of what it imports, directly or not.
"""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

import numba
from numba import extending
from platformdirs import user_cache_path

from batchcast.workloads._uncompiled import uncompiled

Function = TypeVar("Function", bound=Callable[..., Any])
_Globals = dict[str, Any]  # of a module

_config: Any = numba.config
UNCOMPILED = bool(_config.DISABLE_JIT)  # by NUMBA_DISABLE_JIT=1, for a debugger or for coverage

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KEPT_UNUSED_S = 30 * 86_400
# Parsing every module would add a tenth of a second to each start.
_IMPORT = re.compile(r"\n[ \t]*(?:from ([\w.]+) )?import (\([^)]*\)|(?:.*\\\n)*.*)")

_sources: dict[str, tuple[bytes, list[_Globals]]] = {}  # by file: its hash, and the modules that it imports
_folders: dict[tuple[Path, str], Path] = {}  # by the cache's root and a module's file


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(**options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, cached in the user's cache folder, or under NUMBA_CACHE_DIR."""
    if function is None:
        return lambda function: compiled(function, **options)
    if UNCOMPILED:
        return uncompiled(function)
    options = _OPTIONS | options
    return _cached(function, options) or numba.njit(**options)(function)


def inner(function: Function, /, **options: Any) -> Function:
    """`numba.njit` for a function that allocates nothing, and that only compiled code calls.

    Without Python's entry it compiles sooner. It is cached as a part of its callers.
    """
    options = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True} | options
    return numba.njit(**options)(function)


def intrinsic(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """Have compiled code use a Numba intrinsic with this definition, in place of the decorated function."""
    machine_code: Any = extending.intrinsic(definition)

    def decorate(function: Function) -> Function:
        machine_code.plain_python = function  # for kernels that run uncompiled
        return function if UNCOMPILED else machine_code

    return decorate


def cache_root() -> Path:
    """The folder of all compiled code."""
    return _root(_config.CACHE_DIR)


def note_source(function: Callable[..., Any]) -> None:
    """Hash a function's source now, for one that is compiled later, when the files may have been upgraded."""
    if function.__globals__.get("__file__", "") not in _sources:
        with suppress(OSError):
            _fingerprint(function.__globals__)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    """The Numba function, with its cache in our folder. None if that can't be, so each process compiles."""
    configured = _config.CACHE_DIR
    try:
        folder = _folder(cache_root(), function.__globals__)
        _config.CACHE_DIR = str(folder)
        cached: Any = numba.njit(cache=True, **options)(function)
    except (OSError, RuntimeError):  # no source file, or no folder to write
        return None
    finally:
        _config.CACHE_DIR = configured
    # If it can't write there, Numba picks a folder of its own, in which code would go stale.
    return cached if Path(cached.stats.cache_path).is_relative_to(folder) else None


@cache
def _root(configured: str) -> Path:
    return Path(configured, "batchcast") if configured else user_cache_path("batchcast") / "compiled"


def _folder(root: Path, module: _Globals) -> Path:
    """Where this version of a module's code is kept. The folder's date is that of its last use."""
    key = (root, module.get("__file__", ""))
    if key not in _folders:
        _folders[key] = root / _fingerprint(module)
        try:
            os.utime(_folders[key])
        except OSError:
            _prune(root)
    return _folders[key]


def _prune(root: Path) -> None:
    """Delete the versions that nothing has used for a month."""
    for folder in root.glob("[0-9a-f]" * 16):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _KEPT_UNUSED_S:
                shutil.rmtree(folder)


def _fingerprint(module: _Globals) -> str:
    """A hash of a module's source, and of all that it imports from batchcast or the user's own files."""
    hashes: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        module = waiting.pop()
        file = module.get("__file__", "")
        if file not in _sources:
            source = Path(file).read_bytes()
            imported = [vars(other) for other in _imports(source, module) if _may_change(other)]
            _sources[file] = (hashlib.sha256(source).digest(), imported)
        if file not in hashes:
            hashes[file], imported = _sources[file]
            waiting += imported
    return hashlib.sha256(b"".join(sorted(hashes.values()))).hexdigest()[:16]


def _imports(source: bytes, module: _Globals) -> Iterator[ModuleType | None]:
    """The modules behind the global names that the source imports. Compiled code can use no others."""
    for origin, names in _IMPORT.findall("\n" + source.decode(errors="replace")):
        if origin.startswith(".") and module.get("__package__"):
            origin = resolve_name(origin, module["__package__"])
        for name, alias in re.findall(r"([\w.*]+)(?: +as +(\w+))?", re.sub("#.*", "", names)):
            is_global = name == "*" or (alias or name.partition(".")[0]) in module
            if is_global and origin:
                yield sys.modules.get(f"{origin}.{name}") or sys.modules.get(origin)
            elif is_global:
                yield sys.modules.get(name)


def _may_change(module: ModuleType | None) -> bool:
    """Whether a module is ours or the user's, rather than Python's or an installed library's."""
    file = getattr(module, "__file__", None) or ""
    if module is None or not file.endswith(".py"):
        return False
    package = module.__name__.partition(".")[0]
    is_library = package in sys.stdlib_module_names or "-packages" in file
    return package == "batchcast" or not is_library
