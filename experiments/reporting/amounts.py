"""Numbers as a report words them."""

import math

from batchcast.experiments.reporting.comparison import Variant
from batchcast.workloads.units import format_duration

MINUS = "\N{MINUS SIGN}"
UNKNOWN = "\N{EN DASH}"
CO2 = "CO\N{SUBSCRIPT TWO}"
MAX_NAME = 70  # characters
SAME = 0.0005  # a smaller change rounds to nothing


def rounded(value: float) -> str:
    """Three significant digits, without an exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def scaled(value: float, *units: str) -> str:
    """A value in the largest of these units, each 1,000 times the last, that it fills."""
    while len(units) > 1 and abs(value) >= 1000:
        value, units = value / 1000, units[1:]
    return f"{rounded(value)} {units[0]}".strip()


def share(value: float) -> str:
    return "<0.1%" if 0 < value < SAME else f"{value:,.1%}"


def count(number: float, noun: str) -> str:
    """A mean over repeats need not be whole."""
    return f"{round(number, 1):,.12g} {noun}{'s' * (number != 1)}"


def signed(change: float) -> str:
    if change >= 9:
        return f"{1 + change:,.0f} times"
    return "+0.0%" if abs(change) < SAME else f"{change:+,.1%}".replace("-", MINUS)


def more_or_less(change: float, noun: str) -> str:
    """Such as "3.2% less energy than", which the other's name follows."""
    if abs(change) < SAME:
        return f"the same {noun} as"
    return f"{abs(change):,.1%} {'more' if change > 0 else 'less'} {noun} than"


def amount(metric: str, value: float | None, currency: str = "") -> str:
    """A metric's value with its unit, which its name gives."""
    if value is None:
        return UNKNOWN
    if metric.endswith("_s"):
        return format_duration(value)
    if metric.endswith(("_share", "_utilisation")):
        return share(value)
    units = {
        "_kwh": ("kWh", "MWh", "GWh"),
        "_kg": ("kg", "t"),
        "_core_h": ("core-h", "k core-h", "M core-h"),
        "_gib_h": ("GiB-h", "k GiB-h", "M GiB-h"),
        "cost": (currency,),
    }
    found = next((units[suffix] for suffix in units if metric.endswith(suffix)), None)
    return scaled(value, *found) if found else f"{round(value, 1):,.12g}"


def quoted(variant: Variant) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{shortened(variant.name, MAX_NAME)}\N{RIGHT DOUBLE QUOTATION MARK}"


def shortened(name: str, length: int) -> str:
    """A name cut in the middle, since the names of a grid differ at their ends."""
    if len(name) <= length:
        return name
    return f"{name[: (length - 1) // 2]}\N{HORIZONTAL ELLIPSIS}{name[-(length // 2) :]}"
