"""Metrics and numbers in words, for pages, advice and the terminal."""

import math
from collections.abc import Sequence

from batchcast.experiments.reporting.comparison import Variant
from batchcast.workloads.units import counted, format_duration

MINUS = "\N{MINUS SIGN}"
UNKNOWN = "\N{EN DASH}"
CO2 = "CO\N{SUBSCRIPT TWO}"
NO_CLEAR_DIFFERENCE = "no clear difference"
MAX_NAME = 70  # characters
SAME = 0.0005  # a smaller change rounds to nothing
MANIFOLD = 9  # from this change on, it reads "10 times"

_NOUNS = {
    "co2_kg": CO2,
    "facility_energy_kwh": "energy with PUE",
    "peak_kw": "peak power",
    "boots_per_node_day": "boots a node a day",
    "wait_mean_s": "mean wait",
    "wait_p95_s": "95% wait",
    "boot_wait_mean_s": "boot wait",
    "bounded_slowdown_mean": "bounded slowdown",
    "work_core_h": "work done",
    "logged_work_core_h": "logged work done",
    "turnaround_mean_s": "mean turnaround",
    "lost_core_h": "lost core-time",
    "checkpoint_core_h": "checkpoint core-time",
    "over_cap_share": "time over the cap",
    "over_cap_kw": "most over the cap",
    "jobs_over_limit": "jobs over the limit",
    "energy_held_past_window_kwh": "energy held past the window",
    "undeferred_wait_mean_s": "the other jobs' mean wait",
    "jobs_split": "split jobs",
    "memory_waste_gib_h": "memory waste",
    "lost_work_share": "work lost per work done",
    "lost_time_mean_s": "rerun time per job",
    "oom_kills": "memory kills",
    "jobs_finished": "finished jobs",
    "jobs_failed": "failed jobs",
    "jobs_rejected": "rejected jobs",
}
_ASCII = str.maketrans({MINUS: "-", UNKNOWN: "-", CO2[-1]: "2", "±": "+-", "\u201c": '"', "\u201d": '"'})


def words(metric: str) -> str:
    """A metric's name within a sentence."""
    return _NOUNS.get(metric, metric.removesuffix("_s").removesuffix("_kwh").replace("_", " "))


def title(metric: str) -> str:
    """A metric's name as a heading."""
    name = words(metric)
    return name[0].upper() + name[1:]


def plain(text: str) -> str:
    """Text with this module's signs in ASCII, for a terminal."""
    return text.translate(_ASCII)


def rounded(value: float) -> str:
    """Three significant digits, without an exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, digits):z,.{max(digits, 0)}f}"


def _scaled(value: float, *units: str) -> str:
    """A value in the largest of these units, each 1,000 times the last, that it fills."""
    while len(units) > 1 and abs(value) >= 1000:
        value /= 1000
        units = units[1:]
    return f"{rounded(value)} {units[0]}".strip()


def share(value: float) -> str:
    """A percentage that never rounds something down to nothing."""
    return "<0.1%" if 0 < value < SAME else f"{value:,.1%}"


def count(number: float, noun: str) -> str:
    """A mean over repeats need not be whole."""
    return counted(int(number), noun) if number % 1 == 0 else f"{number:,.1f} {noun}s"


def signed(change: float) -> str:
    """A relative change, such as "+3.2%" or "12 times"."""
    if change >= MANIFOLD:
        return f"{1 + change:,.0f} times"
    return "0.0%" if abs(change) < SAME else f"{change:+,.1%}".replace("-", MINUS)


def signed_duration(seconds: float) -> str:
    """Such as "+5 min"."""
    sign = MINUS if seconds < 0 else "+" if seconds > 0 else ""
    return sign + format_duration(abs(seconds))


def _more_or_less(change: float, noun: str) -> str:
    """Such as "3.2% less energy than", which the other's name follows."""
    if abs(change) < SAME:
        return f"the same {noun} as"
    return f"{abs(change):,.1%} {'more' if change > 0 else 'less'} {noun} than"


def amount(metric: str, value: float | None, currency: str = "") -> str:
    """A metric's value with its unit, which its name gives."""
    if value is None or math.isnan(value):
        return UNKNOWN
    if metric.endswith("_s"):
        return format_duration(value)
    if metric.endswith(("_share", "_utilisation")):
        return "<0.01%" if 0 < value < 0.00005 else f"{value:.2%}" if 0 < value < 0.1 else f"{value:,.1%}"
    units = {
        "_kwh": ("kWh", "MWh", "GWh"),
        "_kw": ("kW", "MW"),
        "_kg": ("kg", "t"),
        "_core_h": ("core-h", "k core-h", "M core-h"),
        "_gib_h": ("GiB-h", "k GiB-h", "M GiB-h"),
        "cost": (currency,),
    }
    found = next((units[suffix] for suffix in units if metric.endswith(suffix)), None)
    return _scaled(value, *found) if found else f"{round(value, 1):,.12g}"


def money(value: float, currency: str = "", is_estimate: bool = False) -> str:
    """A price in full, or an estimate to three digits."""
    digits = rounded(value) if is_estimate else f"{value:,.2f}".removesuffix(".00")
    return f"{digits} {currency}".rstrip()


def short_number(value: float) -> str:
    """Such as "400k", for an axis."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"


def listed(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def named(name: str) -> str:
    """A name that a user gave, within a sentence."""
    return f"\N{LEFT DOUBLE QUOTATION MARK}{shortened(name, MAX_NAME)}\N{RIGHT DOUBLE QUOTATION MARK}"


def nodes_of(kind: str, number: int, is_only_kind: bool) -> str:
    """Such as "2 “gpu” nodes". The name is left out where it tells nothing apart."""
    if is_only_kind or kind in ("node", "nodes"):
        return counted(number, "node")
    return counted(number, f"{named(kind)} node")


def quoted(variant: Variant) -> str:
    """A variant's name within a sentence."""
    return named(variant.name)


def shortened(name: str, length: int) -> str:
    """A name cut in the middle, since the names of a grid differ at their ends."""
    if len(name) <= length:
        return name
    return f"{name[: (length - 1) // 2]}\N{HORIZONTAL ELLIPSIS}{name[-(length // 2) :]}"
