"""Hooks: functions that compiled code calls by address.

They let the engine call a policy that it doesn't import, and they keep optional rules out of the engine's
own code, so that a site without such a rule neither compiles nor runs it. Every hook has the form
`function(state, context, *arguments) -> int`, where `context` is a struct of the hook's own. Each further
argument is an int or a struct, as annotated. Nothing checks that `call` is given the same kinds.
"""

import ctypes
import inspect
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core import types

from batchcast.sim.compiled.intrinsics import _number_of, call_address
from batchcast.sim.compiled.kernel import inlined, link
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.workloads.compiled import UNCOMPILED

_PYTHON_HOOK = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Hook:
    """The addresses of a function and of its context, and the number of its uncompiled stand-in."""

    function: int
    context: int
    stand_in: int


@struct
class Hooks(Struct):
    """The hooks for one occasion, in the order in which they are called."""

    hooks: Array[Hook]

    def add(self, function: Any, state: Struct, context: Struct) -> None:
        """Add a kernel, which will be called with this state and context, and what else `call` is given."""
        self._append(0, ctypes.addressof(context), _with_context(function, context))
        if not UNCOMPILED:
            signature = _signature(function, state, context)
            fill_in = partial(_fill_in, weakref.ref(self), len(self.hooks) - 1, function, signature)
            self._keep(link(function, signature, fill_in))

    def add_python(self, function: Callable[[int], int]) -> None:
        """Add a Python function of one number. It must neither raise nor resize an array.

        The number is what `call` is given first after the state. For a struct, that is its address.
        """
        wrapped = _PYTHON_HOOK(lambda state, context, number: function(number))
        self._keep(wrapped)
        self._append(ctypes.cast(wrapped, ctypes.c_void_p).value or 0, 0, _of_one_number(function))

    def _append(self, function: int, context: int, stand_in: Callable[..., int]) -> None:
        self._keep(stand_in)
        self.hooks = [*self.hooks.tolist(), (function, context, _number_of(stand_in))]

    def _keep(self, alive: Any) -> None:
        vars(self).setdefault("_kept", []).append(alive)


@inlined
def call(hooks: Hooks, state: Any, *arguments: Any) -> int:
    """Call the hooks in turn, until one returns anything but 0. Return that, or 0."""
    for index in range(len(hooks.hooks)):
        hook = hooks.hooks[index]
        answer = call_address(hook.function, state, hook.context, arguments, hook.stand_in)
        if answer:
            return answer
    return 0


@inlined
def any_hooks(hooks: Hooks) -> bool:
    """Whether there is a hook to call."""
    return len(hooks.hooks) > 0


def _signature(function: Any, state: Struct, context: Struct) -> tuple:
    """The types of a hook's arguments, from its annotations."""
    signature: list[Any] = [state._numba_type_, context._numba_type_]
    for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[2:]:
        kind = getattr(parameter.annotation, "_numba_type_", None)
        signature.append(kind or types.int64)
    return tuple(signature)


def _fill_in(owner: weakref.ref[Hooks], index: int, function: Any, signature: tuple) -> None:
    """Give a hook the address of its machine code."""
    hooks = owner()
    if hooks is None:
        return
    function.load(signature)
    code = function.entry.overloads[signature]
    if types.unliteral(code.signature.return_type) != types.int64:
        raise TypeError(f"the hook {function.__name__} must return an int")
    hooks.hooks["function"][index] = code.library.get_pointer_to_function(code.fndesc.llvm_cfunc_wrapper_name)


def _with_context(function: Any, context: Struct) -> Callable[..., int]:
    """A hook's uncompiled form."""
    return lambda state, *arguments: function.direct(state, context._view, *arguments)


def _of_one_number(function: Callable[[int], int]) -> Callable[..., int]:
    """A Python hook's uncompiled form."""
    return lambda state, first, *rest: function(first if isinstance(first, int) else ctypes.addressof(first))
