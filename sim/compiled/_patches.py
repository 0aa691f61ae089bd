"""Patches of Numba's private methods. They only shorten start-up, so a changed Numba does without.

Without `without_machine_code`, compiling takes twice as long, and without
`compile_for_one_width` a third longer. `load_without_imports` saves nearly half a second of every later run.
Without `is_on_disk`, a small first run waits for the compiler.
"""

import pkgutil
from functools import cache
from typing import Any

import numba
from numba.core import types

NEWEST_TESTED = (0, 68)
# What the patches replace or call.
PRIVATE_NAMES = (
    "numba.core.caching:FunctionCache.load_overload",
    "numba.core.caching:FunctionCache._load_overload",
    "numba.core.caching:FunctionCache._index_key",
    "numba.core.caching:IndexDataCacheFile._load_index",
    "numba.core.codegen:JITCodeLibrary._optimize_functions",
    "numba.core.codegen:JITCodeLibrary._optimize_final_module",
    "numba.core.codegen:JITCodeLibrary._finalize_final_module",
    "numba.core.codegen:JITCodeLibrary.get_pointer_to_function",
    "numba.core.codegen:JITCPUCodegen.set_env",
    "numba.core.compiler:Compiler",
    "numba.core.dispatcher:Dispatcher.get_call_template",
)


@cache
def patches_apply() -> bool:
    """Whether this Numba is one that the patches were written for."""
    if numba.version_info.short > NEWEST_TESTED:
        return False
    try:
        for name in PRIVATE_NAMES:
            pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def load_without_imports(entry: Any) -> None:
    """Before it reads its cache, Numba imports all that it can compile. A kernel needs none of that."""
    disk = getattr(entry, "_cache", None)
    if hasattr(disk, "_load_overload"):  # it hasn't, if nothing is cached
        entry._cache.load_overload = entry._cache._load_overload


def is_on_disk(entry: Any, signature: tuple) -> bool:
    """Whether Numba's cache has a function's code for these types."""
    disk = entry._cache
    if not hasattr(disk, "_cache_file"):  # nothing is cached
        return False
    return disk._index_key(signature, entry.targetctx.codegen()) in disk._cache_file._load_index()


def without_machine_code() -> dict[str, Any]:
    """The options for a function that is only ever built into its callers."""
    from batchcast.sim.compiled._unoptimised import InnerCompiler  # this import needs the private names

    return {"pipeline_class": InnerCompiler}


def compile_for_one_width(inner: Any) -> None:
    """Numba would compile a function again for each integer width and each literal that a caller passes."""
    resolve = inner.get_call_template
    inner.get_call_template = lambda args, kwargs: resolve([_widen(arg) for arg in args], kwargs)


def _widen(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
