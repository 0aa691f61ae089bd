"""The decorator for Numba functions, with a disk cache that never serves stale code."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(**options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, cached in the user's cache folder, or under NUMBA_CACHE_DIR."""
    if function is None:
        return lambda function: compiled(function, **options)
    # Numba watches only a function's own file, so each version of what it imports gets its own folder.
    config: Any = numba.config
    configured = config.CACHE_DIR
    root = Path(configured) if configured else user_cache_path("batchcast") / "compiled"
    config.CACHE_DIR = str(root / _fingerprint(function.__module__))
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return numba.njit(**_OPTIONS, **options)(function)
    finally:
        config.CACHE_DIR = configured


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's source, and of the batchcast modules whose classes and functions it imports."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    homes = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    for home in sorted(homes - {name}):
        if home.startswith("batchcast."):
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:16]
