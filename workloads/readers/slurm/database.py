"""An export of slurmdbd's own job table, in which states, memory and "no value" are coded as numbers."""

import math

import pandas as pd

from batchcast.workloads.readers.slurm.requests import _resource
from batchcast.workloads.readers.text.values import each, numbers, positive
from batchcast.workloads.slurm.settings import NO_VALUE

KEYS = {"idjob", "timesubmit"}  # titles that tell this table from others
CODED = ("cores", "nodes", "time_limit", "state", "memory_requested_mib")
GIVEN = "tres_alloc"  # the title of what a job was given, like "1=8,2=64000,4=2"

# As in slurm.h: a state is one of these in its low byte, with flags above it.
_BASE_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL"),
    *("PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)
_STATE_FLAGS = {1 << 10: "REQUEUED", 1 << 13: "RESIZING", 1 << 19: "REVOKED"}
_PER_CPU_FLAGS = (2**63, 2**31)  # the second before Slurm 17.02
_CPU = "1"
_MEMORY = "2"
_ENERGY = "3"


def decode(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells, which are under our names, as an ordinary table would hold them."""

    def text(name: str) -> pd.Series:
        return cells[name].astype("str") if name in cells else pd.Series(None, cells.index, "str")

    def given(name: str) -> pd.Series:
        return positive(numbers(_resource(text(GIVEN), name)))

    cores = given(_CPU).fillna(numbers(text("cores")))
    request = text("memory_requested_mib")
    per_core = each(request, _per_cpu_mib)
    per_node = numbers(request).where(lambda mib: mib.between(1, _PER_CPU_FLAGS[1] - 1))
    asked = (per_core * cores).fillna(per_node * numbers(text("nodes")).fillna(1))
    limit = text("time_limit")
    return cells.assign(
        cores=cores,
        state=each(text("state"), _state, "str"),
        time_limit=limit.mask(numbers(limit) >= NO_VALUE),
        memory_requested_mib=given(_MEMORY).fillna(asked),
        memory_per_core=per_core.notna().where(asked.notna()),
        energy_j=cells.get("energy_j", given(_ENERGY)),
        hosts=text("hosts").mask(text("hosts") == "None assigned"),
    )


def _state(code: str) -> str:
    if not code.isdecimal() or len(code) > 10:
        return code
    flags = [name for flag, name in _STATE_FLAGS.items() if int(code) & flag]
    base = int(code) & 0xFF
    return ",".join([*_BASE_STATES[base : base + 1], *flags])


def _per_cpu_mib(text: str) -> float:
    """Read as a whole number, since a float has too few digits for both the flag and the figure."""
    if not text.removeprefix("-").isdecimal() or len(text) > 20:
        return math.nan
    code = int(text) % 2**64  # some exports print it as a signed number
    return next((code - flag for flag in _PER_CPU_FLAGS if 0 < code - flag < 2**31), math.nan)
