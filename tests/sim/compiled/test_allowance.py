"""When code that isn't cached runs uncompiled, and when it is compiled."""

import math
import weakref

import numpy as np
import pytest

from batchcast.sim.compiled import allowance as module
from batchcast.sim.compiled import kernel as kernels
from batchcast.sim.compiled.allowance import ALWAYS_COMPILE, Allowance
from batchcast.sim.compiled.hooks import Hooks, call
from batchcast.sim.compiled.intrinsics import is_uncompiled
from batchcast.sim.compiled.kernel import bind, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.engine import _uncompiled_seconds
from batchcast.workloads.compiled import UNCOMPILED

ENGINE = 200  # kernels, which allow five seconds
only_compiled = pytest.mark.skipif(UNCOMPILED, reason="these are about compiling")


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv(ALWAYS_COMPILE, "0")
    monkeypatch.setattr(module, "cache_root", lambda: tmp_path)


def new_process(expected_s=0.5):
    allowance = Allowance()
    allowance.expect(expected_s)
    return allowance


def test_only_work_that_is_known_to_be_small_runs_uncompiled():
    assert not Allowance().covers(ENGINE)
    assert not new_process(6).covers(ENGINE)
    assert new_process(3).covers(ENGINE)
    assert not new_process(3).covers(10)


def test_time_that_was_expected_counts_once():
    allowance = new_process(4)
    allowance.spend(4.5)
    assert allowance.covers(ENGINE)
    allowance.spend(1)
    assert not allowance.covers(ENGINE)


def test_the_time_adds_up_over_processes_until_one_compiles():
    for _ in range(2):
        allowance = new_process()
        assert allowance.covers(ENGINE)
        for _ in range(2_400):
            allowance.spend(0.001)
    assert not new_process().covers(ENGINE)
    allowance.settle()
    assert new_process().covers(ENGINE)


def test_a_cache_that_cannot_be_written_leaves_each_process_its_own_time(monkeypatch, tmp_path):
    monkeypatch.setattr(module, "cache_root", lambda: tmp_path / "absent")
    allowance = new_process()
    allowance.spend(6)
    assert not allowance.covers(ENGINE)
    assert new_process().covers(ENGINE)
    allowance.settle()


def test_the_environment_can_ask_for_compiled_code(monkeypatch):
    monkeypatch.setenv(ALWAYS_COMPILE, "1")
    assert not new_process().covers(ENGINE)


def test_a_burst_of_jobs_is_large_work():
    assert new_process(_uncompiled_seconds(np.arange(3_000.0), [])).covers(ENGINE)
    assert not new_process(_uncompiled_seconds(np.zeros(3_000), [])).covers(ENGINE)
    in_turn = np.tile([1.0, 0.0, 1.0], 1_000)
    assert _uncompiled_seconds(in_turn, []) == pytest.approx(3_000 * 5e-4 + 2_000**2 * 1e-6)
    assert _uncompiled_seconds(np.arange(1e6), []) == math.inf


@struct
class State(Struct):
    hooks: Hooks
    numbers: Array[int]


@kernel
def form(state: State, context: Hooks) -> int:
    return 1 if is_uncompiled() else 2


@kernel
def ask_hooks(state: State) -> int:
    return call(state.hooks, state)


@pytest.fixture
def allowance(monkeypatch):
    allowance = new_process(0)
    monkeypatch.setattr(kernels, "allowance", allowance)
    return allowance


@pytest.fixture
def uncached_hook(monkeypatch):
    monkeypatch.setattr(kernels.Kernel, "is_missing", lambda function, signature: function is form)


@only_compiled
def test_machine_code_never_runs_while_a_hook_has_none(allowance, uncached_hook):
    state = State()
    bound = bind(ask_hooks, state)
    assert (bound(), ask_hooks(state)) == (0, 0)
    state.hooks.add(form, state, Hooks())
    assert (bound(), ask_hooks(state)) == (1, 1)
    allowance.spend(2)
    assert (bound(), ask_hooks(state)) == (2, 2)


@only_compiled
def test_an_uncompiled_replay_is_freed_at_once_and_holds_no_other_back(allowance, uncached_hook):
    state = State(numbers=[1])
    state.hooks.add(form, state, Hooks())
    bound = bind(ask_hooks, state)
    assert bound() == 1
    numbers = weakref.ref(state.numbers)
    del state, bound
    assert numbers() is None
    assert not kernels._unlinked


@only_compiled
def test_a_users_kernel_is_always_compiled(allowance):
    state = State()
    state.hooks.add(form, state, Hooks())
    assert ask_hooks(state) == 2
    assert not allowance.is_open
