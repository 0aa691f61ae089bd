"""Hooks: functions that compiled code calls by address.

They let the engine call a policy that it doesn't import, and they keep optional rules out of the engine's
own code, so that a site without such a rule neither compiles nor runs it. Every hook has the form
`function(state, context, *arguments) -> int`, where `context` is a struct of the hook's own. Each further
argument is an int or a struct, as annotated. Nothing checks that `call` is given the same kinds.
"""

import ctypes
import inspect
from collections.abc import Callable
from typing import Any

from numba.core import types

from batchcast.sim.compiled.intrinsics import _address_of, call_address
from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.workloads.compiled import UNCOMPILED

_PYTHON_HOOK = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Hook:
    """The addresses of a function and of its context."""

    function: int
    context: int


@struct
class Hooks(Struct):
    """The hooks for one occasion, in the order in which they are called."""

    hooks: Array[Hook]

    def add(self, function: Any, state: Struct, context: Struct) -> None:
        """Add a kernel, which will be called with this state and context, and what else `call` is given."""
        if UNCOMPILED:
            hook = _with_context(function, context)
            self._append(_address_of(hook), ctypes.addressof(context), hook)
        else:
            self._append(_compile(function, state, context), ctypes.addressof(context), context)

    def add_python(self, function: Callable[[int], int]) -> None:
        """Add a Python function of one number. It must neither raise nor resize an array.

        The number is what `call` is given first after the state. For a struct, that is its address.
        """
        if UNCOMPILED:
            hook = _of_one_number(function)
            self._append(_address_of(hook), 0, hook)
        else:
            wrapped = _PYTHON_HOOK(lambda state, context, number: function(number))
            self._append(ctypes.cast(wrapped, ctypes.c_void_p).value or 0, 0, wrapped)

    def _append(self, function: int, context: int, keep_alive: Any) -> None:
        vars(self).setdefault("_kept", []).append(keep_alive)
        self.hooks = [*self.hooks.tolist(), (function, context)]


@inlined
def call(hooks: Hooks, state: Any, *arguments: Any) -> int:
    """Call the hooks in turn, until one returns anything but 0. Return that, or 0."""
    for index in range(len(hooks.hooks)):
        hook = hooks.hooks[index]
        answer = call_address(hook.function, state, hook.context, arguments)
        if answer:
            return answer
    return 0


@inlined
def any_hooks(hooks: Hooks) -> bool:
    """Whether there is a hook to call."""
    return len(hooks.hooks) > 0


def _compile(function: Any, state: Struct, context: Struct) -> int:
    """Compile a hook for the types in its annotations, and return its address."""
    signature: list[Any] = [state._numba_type_, context._numba_type_]
    for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[2:]:
        kind = getattr(parameter.annotation, "_numba_type_", None)
        signature.append(kind or types.int64)
    function.entry.compile(tuple(signature))
    code = function.entry.overloads[tuple(signature)]
    if types.unliteral(code.signature.return_type) != types.int64:
        raise TypeError(f"the hook {function.__name__} must return an int")
    return code.library.get_pointer_to_function(code.fndesc.llvm_cfunc_wrapper_name)


def _with_context(function: Any, context: Struct) -> Callable[..., int]:
    """A hook's uncompiled form."""
    return lambda state, *arguments: function.direct(state, context._view, *arguments)


def _of_one_number(function: Callable[[int], int]) -> Callable[..., int]:
    """A Python hook's uncompiled form."""
    return lambda state, first, *rest: function(first if isinstance(first, int) else ctypes.addressof(first))
