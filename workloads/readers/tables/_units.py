"""The unit of a column's bare numbers, as its title or the user names it."""

import re
from collections.abc import Mapping

from batchcast.workloads.units import DAY, HOUR, MIB_IN, MINUTE

Units = Mapping[float, str]  # each unit's spellings, of which the first is shown

SECONDS: Units = {
    1: "s sec secs second seconds",
    1e-3: "ms msec msecs milli millis millisec millisecs millisecond milliseconds",
    MINUTE: "min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    1e-6: "us usec usecs micros microsecond microseconds",
    1e-9: "ns nsec nanos nanosecond nanoseconds",
    DAY: "days d",
}
MEBIBYTES: Units = {
    MIB_IN["K"]: "KiB KB Ki K kbytes kilobytes",
    MIB_IN["M"]: "MiB MB Mi M mbytes megabytes",
    MIB_IN["G"]: "GiB GB Gi G gbytes gigabytes",
    MIB_IN["T"]: "TiB TB Ti T terabytes",
    MIB_IN["B"]: "bytes B",
}
WATTS: Units = {1: "W watt watts", 1e3: "kW kilowatts"}
JOULES: Units = {1: "J joule joules", 1e3: "kJ", 1e6: "MJ", HOUR: "Wh", 1e3 * HOUR: "kWh"}
THOUSANDTHS: Units = {1e-3: "thousandths milli m millicore millicores millicpu millicpus mcpu mcores"}
# In a title, "percent" is rather the use of a CPU than a number of them. So only the user may name these.
COUNTS: Units = {**THOUSANDTHS, 1e-2: "percent %", 1: "whole cores cpus gpus"}


def unit_called(word: str, units: Units) -> float | None:
    """The unit that a word names, if any."""
    return next((unit for unit, words in units.items() if word.lower() in words.lower().split()), None)


def unit_name(unit: float, units: Units) -> str:
    """How to write a unit."""
    return units[unit].split()[0]


def title_words(title: str) -> list[str]:
    """The words of "Run time (min)", "run_time_min" or "runTimeMin", in lower case."""
    title = re.sub(r"(?i)(cpu|core|gpu|node|processor)\(s\)", r"\1s", title)
    title = re.sub("[\u00b5\u03bc]", "u", title)  # micro
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).lower())


def split_unit(title: str, units: Units) -> tuple[str, float | None]:
    """A title like "Run time (min)" as "runtime" and 60."""
    words = title_words(title)
    if words[:1] == ["milli"]:
        words = [*words[1:], "milli"]
    unit = unit_called(words[-1], units) if words else None
    if unit is None:
        return "".join(words), None
    *rest, last = words
    if rest[-1:] == ["in"]:
        rest.pop()
    if re.search("core|cpu", last) and not re.search("core|cpu", "".join(rest)):
        rest.append("cores")  # as in "requested millicores"
    return "".join(rest) or last, unit
