import ctypes
import gc

import pytest

from batchcast.sim.compiled.hooks import Hooks, any_hooks, call
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Int32, Struct, struct
from batchcast.workloads.compiled import UNCOMPILED


@struct
class Box(Struct):
    number: int


@struct
class State(Struct):
    hooks: Hooks
    digits: int
    narrow: Int32
    box: Box


@kernel
def append_digit(state: State, digit: Box, last: int) -> int:
    state.digits = 10 * state.digits + digit.number
    return 7 if digit.number == last else 0


@kernel
def call_with_number(state: State, number: int) -> int:
    return call(state.hooks, state, number)


@kernel
def has_hooks(state: State) -> bool:
    return any_hooks(state.hooks)


def test_hooks_run_in_order_until_one_answers_and_keep_their_contexts_alive():
    state = State()
    assert not has_hooks(state)
    assert call_with_number(state, 0) == 0
    for digit in (1, 2, 3):
        state.hooks.add(append_digit, state, Box(number=digit))
    gc.collect()
    assert has_hooks(state)
    assert (call_with_number(state, 0), state.digits) == (0, 123)
    assert (call_with_number(state, 2), state.digits) == (7, 12312)


@kernel
def answer(state: State, context: Box) -> int:
    return context.number


@kernel
def call_with_nothing(state: State) -> int:
    return call(state.hooks, state)


def test_a_hook_may_take_no_more_than_its_context():
    state = State()
    state.hooks.add(answer, state, Box(number=-4))
    assert call_with_nothing(state) == -4


@kernel
def add_up(state: State, context: Box, narrow: int, box: Box, literal: int) -> int:
    box.number += context.number
    return narrow + literal


@kernel
def call_with_three(state: State) -> int:
    return call(state.hooks, state, state.narrow, state.box, 100)


def test_a_hook_may_take_structs_and_integers_of_any_width():
    state = State(narrow=-3, box=Box(number=1))
    state.hooks.add(add_up, state, Box(number=20))
    assert (call_with_three(state), state.box.number) == (97, 21)


@kernel
def factorial(state: State, context: Box, number: int) -> int:
    return number * call(state.hooks, state, number - 1) if number else 1


def test_a_hook_may_call_hooks():
    state = State()
    state.hooks.add(factorial, state, Box())
    assert call_with_number(state, 5) == 120


@kernel
def call_with_box(state: State) -> int:
    return call(state.hooks, state, state.box, state.box)


def test_a_python_hook_gets_a_number_or_an_address():
    state = State()
    state.hooks.add_python(lambda number: number + 1)
    gc.collect()
    assert call_with_number(state, 2**40) == 2**40 + 1
    assert call_with_box(state) == ctypes.addressof(state.box) + 1


@kernel
def halve(state: State, context: Box, number: int) -> float:
    return number / 2


@pytest.mark.skipif(UNCOMPILED, reason="Numba infers the type")
def test_a_hook_must_return_an_int():
    state = State()
    with pytest.raises(TypeError, match="the hook halve must return an int"):
        state.hooks.add(halve, state, Box())
