"""The watts that a GPU is assumed to draw, by its type. docs/guides/power.md credits the figures."""

import re
from collections.abc import Collection
from statistics import fmean

# Of the rated power. A job seldom keeps a GPU at its limit, so a busy one counts as half loaded.
_SHARES = {"idle": 0.115, "busy": 0.75}

# The makers' rated watts. Where a model is both a module and a PCIe card, these are the module's.
_RATED_WATTS = {
    "t4": 70,
    "l4": 72,
    "a10": 150,
    "a30": 165,
    "p40": 250,
    "p100": 250,
    "v100": 300,
    "a40": 300,
    "a6000": 300,
    "l40": 300,
    "l40s": 350,
    "a100": 400,
    "h100": 700,
    "h200": 700,
    "b200": 1_000,
    "mi100": 300,
    "mi210": 300,
    "mi300x": 750,
}
_PCIE_WATTS = {"v100": 250, "a100": 250, "h100": 350}
_OTHER_WATTS = 300

_MODEL = re.compile(rf"({'|'.join(sorted(_RATED_WATTS, key=len, reverse=True))})(?!\d)")
# Slurm counts each slice of a divided GPU (MIG) as a GPU. That of "a100_3g.20gb" has 3 of the 7 parts.
_SLICE = re.compile(r"([1-7])g\.\d+gb")
_PARTS = 7


def assumed_gpu_watts(types: Collection[str], state: str) -> float:
    """A GPU's draw when "idle" or "busy". With several types, in lower case, it is their mean."""
    return _SHARES[state] * fmean(map(_rated_watts, sorted(types) or [""]))


def _rated_watts(gpu_type: str) -> float:
    watts: float = _OTHER_WATTS
    if model := _MODEL.search(gpu_type):
        watts = _RATED_WATTS[model[1]]
        if "pcie" in gpu_type:
            watts = _PCIE_WATTS.get(model[1], watts)
    if parts := _SLICE.search(gpu_type):
        watts *= int(parts[1]) / _PARTS
    return watts
