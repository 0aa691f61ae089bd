"""How long kernels that aren't cached yet may run as plain Python, before it is better to compile them.

Nobody knows how much work will follow. So they run uncompiled until that has taken about a third of what
compiling would. Small work then never waits for the compiler, and large work loses no more than that third.
The time adds up over processes, so that many small runs get compiled code too.
"""

import math
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from batchcast.workloads.compiled import cache_root

ALWAYS_COMPILE = "BATCHCAST_ALWAYS_COMPILE"  # an environment variable, for tests and benchmarks

_LEAST_S = 1.0  # Numba takes this long to start
_PER_KERNEL_S = 0.02
_TICK_S = 0.05  # the tally on disk has a byte for each, so processes add to it without a lock


class Allowance:
    """The seconds of uncompiled work that are spent, and those that are still expected."""

    def __init__(self) -> None:
        self._refused = False
        self._expected_s = math.inf  # only a replay says how large it is

    def expect(self, seconds: float) -> None:
        """Say how long the work that begins now would take uncompiled."""
        self._expected_s = seconds

    def refuse(self) -> None:
        """Run nothing uncompiled in this process from now on."""
        self._refused = True

    @property
    def is_open(self) -> bool:
        """Whether anything could run uncompiled."""
        refused = self._refused or os.environ.get(ALWAYS_COMPILE) == "1"
        return not refused and self._expected_s < math.inf

    def covers(self, kernels: int) -> bool:
        """Whether to go on uncompiled rather than compile so many kernels."""
        return self.is_open and self._spent_s + self._expected_s < _LEAST_S + _PER_KERNEL_S * kernels

    def spend(self, seconds: float) -> None:
        """Count time that kernels ran uncompiled."""
        ticks = int((self._spent_s + seconds) / _TICK_S) - int(self._spent_s / _TICK_S)
        self._spent_s += seconds
        self._expected_s = max(self._expected_s - seconds, 0.0)
        if ticks:
            with suppress(OSError), _tally().open("ab") as file:
                file.write(b"." * ticks)

    def settle(self) -> None:
        """The time has paid for compiling, so later processes start afresh."""
        with suppress(OSError):
            _tally().unlink()

    @cached_property
    def _spent_s(self) -> float:
        """It starts at what earlier processes have spent."""
        try:
            return _tally().stat().st_size * _TICK_S
        except OSError:
            return 0.0


def _tally() -> Path:
    return cache_root() / "uncompiled-time"


allowance = Allowance()
