"""What we assume of Numba's internals. If one of these fails after an upgrade, its name says what changed."""

import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching, types

from batchcast.sim.compiled import _patches
from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.workloads.compiled import UNCOMPILED

pytestmark = pytest.mark.skipif(UNCOMPILED, reason="these are about compiling")

# The constant is in another module, which Numba's own cache wouldn't watch.
PROGRAM = """
import sys

import numba

from batchcast.sim.compiled.kernel import kernel
from rate import RATE

if "newer" in sys.argv:
    numba.version_info = numba.version_info._replace(short=(99, 0))

@kernel
def scaled(number):
    return number * RATE

@kernel
def outer(number):
    return scaled(number) + 1

answer = outer(10)
print(answer, sum(outer.entry.stats.cache_hits.values()), "numba.np.linalg" in sys.modules)
"""


@struct
class Numbers(Struct):
    narrow: Int32
    items: Array[int]


def run_program(folder, rate, *arguments):
    """Its answer, whether that came from the cache, and whether Numba imported all that it can compile."""
    (folder / "rate.py").write_text(f"RATE = {rate}\n")
    if not (folder / "program.py").exists():
        (folder / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "program.py", *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


@pytest.fixture
def patches_apply():
    """The check, without its memory of the answer."""
    return _patches.patches_apply.__wrapped__


def test_this_version_of_numba_has_been_tested():
    assert numba.version_info.short <= _patches.NEWEST_TESTED, "raise it once the rest of this file passes"


@pytest.mark.parametrize("name", _patches.PRIVATE_NAMES)
def test_numba_has_the_private_name(name):
    assert callable(pkgutil.resolve_name(name))


def test_the_patches_are_left_out_where_a_private_name_has_gone(monkeypatch, patches_apply):
    assert patches_apply()
    monkeypatch.delattr(caching.Cache, "_load_overload")
    assert not patches_apply()


def test_a_kernel_loads_from_the_cache_without_numbas_imports(tmp_path):
    assert run_program(tmp_path, 2) == ["21", "0", "True"]
    assert run_program(tmp_path, 2) == ["21", "1", "False"]


def test_a_newer_numba_is_not_patched_and_its_cache_is_never_stale(tmp_path):
    assert run_program(tmp_path, 2, "newer") == ["21", "0", "True"]
    assert run_program(tmp_path, 2, "newer") == ["21", "1", "True"]
    assert run_program(tmp_path, 3, "newer") == ["31", "0", "True"]


def test_a_cache_that_cannot_be_written_is_never_stale(tmp_path):
    (tmp_path / "cache").write_text("a file, so no folder can be made in it")
    assert run_program(tmp_path, 2)[0] == "21"
    assert run_program(tmp_path, 3)[0] == "31"


@kernel
def double(number: int) -> int:
    return 2 * number


@kernel
def double_each_width(numbers: Numbers) -> int:
    return double(numbers.narrow) + double(numbers.items[0]) + double(100)


@pytest.fixture(scope="module")
def freshly_compiled():
    """The caller, compiled now whatever the disk holds."""
    caller = numba.njit(_nrt=False)(double_each_width.__wrapped__)
    assert caller(Numbers(narrow=1, items=[10])) == 222
    return caller


def test_an_inner_kernel_is_compiled_once_for_all_integers(freshly_compiled):
    assert double._inner.signatures == [(types.int64,)]


def test_an_inner_kernel_gets_no_machine_code_of_its_own(freshly_compiled):
    [code] = double._inner.overloads.values()
    assert code.library.get_pointer_to_function(code.fndesc.llvm_func_name) == 0
    assert "br label" in code.library.get_llvm_str()  # the optimiser would have removed this jump


def test_a_structs_arrays_carry_no_reference_counts(freshly_compiled):
    [code] = freshly_compiled.inspect_llvm().values()
    assert "NRT_incref" not in code


@kernel
def item_at(numbers: Numbers, index: int) -> int:
    return numbers.items[index]


def test_a_negative_index_does_not_count_from_the_end():
    numbers = Numbers(items=[5, 6, 7])
    numbers.items = numbers.items[1:]
    assert item_at(numbers, -1) == 5


def test_the_tests_of_this_folder_pass_uncompiled_too():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
