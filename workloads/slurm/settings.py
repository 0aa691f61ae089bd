"""Slurm's Key=Value settings, read as Slurm reads them.

A `Settings` remembers which of its keys were asked for. That is how `init` can list every setting that it did
not model, including those of a Slurm that is newer than this code.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from batchcast.workloads.errors import InputError
from batchcast.workloads.units import DAY, HOUR, MIB_IN, MINUTE, parse_size

NO_VALUE = 2**32 - 2  # how Slurm codes "no value". One more is "infinite".

_ENDLESS = ("infinite", "unlimited", "none", "-1")
_FLAGS = dict.fromkeys(("yes", "up", "true", "1"), True) | dict.fromkeys(("no", "down", "false", "0"), False)
_WEIGHT = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?)(?:([kmgtp])i?b?)?")
_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})")


@dataclass(frozen=True)
class Setting:
    name: str  # as it was spelled
    value: str
    place: str  # the file and line


class Settings:
    """Values by key, in any letter case. Of two with one key, the later holds."""

    def __init__(self, settings: Iterable[Setting] = ()) -> None:
        self._settings = {setting.name.lower(): setting for setting in settings}
        self._read: set[str] = set()
        self._lists: dict[str, Settings] = {}

    @classmethod
    def of(cls, values: Mapping[str, str], place: str) -> "Settings":
        return cls(Setting(name, value, place) for name, value in values.items() if value)

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._settings

    def __iter__(self) -> Iterator[Setting]:
        return iter(self._settings.values())

    def peek(self, key: str) -> str:
        """A value, which doesn't count as read by this."""
        return self._settings[key.lower()].value if key in self else ""

    def text(self, key: str, default: str = "") -> str:
        self._read.add(key.lower())
        return self.peek(key) or default

    def word(self, key: str, default: str = "") -> str:
        """A choice, in lower case and without the kind of plug-in: "backfill" for "sched/backfill"."""
        return self.text(key, default).lower().rpartition("/")[2]

    def names(self, key: str) -> list[str]:
        return [name.strip() for name in self.text(key).split(",") if name.strip()]

    def flag(self, key: str) -> bool:
        text = self.text(key, "no").lower()
        if text not in _FLAGS:
            raise self.error(key, "YES or NO")
        return _FLAGS[text]

    def number(self, key: str, default: int = 0) -> int:
        """A whole number. A "k" after it multiplies it by 1,024."""
        number = re.fullmatch(r"([0-9]{1,18})(k?)", self.text(key, str(default)).lower())
        if not number:
            raise self.error(key, "a whole number")
        return int(number[1]) * (1_024 if number[2] else 1)

    def limit(self, key: str, default: float = math.inf) -> float:
        """A whole number, or infinity for UNLIMITED and its like."""
        if not self.text(key):
            return default
        return math.inf if self.text(key).lower() in _ENDLESS else self.number(key)

    def real(self, key: str, default: float = 0) -> float:
        text = self.text(key, str(default))
        if not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", text):
            raise self.error(key, "a number")
        return float(text)

    def weight(self, resource: str) -> float:
        """The weight of one unit, which for memory is a MiB. In "Mem=0.25G", the G says what 0.25 is for."""
        weight = _WEIGHT.fullmatch(self.text(resource, "0").lower())
        if not weight:
            raise self.error(resource, 'a weight like "1.5" or "0.25G"')
        unit_mib = MIB_IN[(weight[2] or "b").upper()]
        if resource == "mem":
            return float(weight[1]) / max(unit_mib, 1)
        return float(weight[1]) / (unit_mib / MIB_IN["B"])

    def mebibytes(self, key: str, default: float = math.inf) -> float:
        try:
            return float(parse_size(self.text(key) or default))  # type: ignore[arg-type]
        except ValueError:
            raise self.error(key, "a size in MiB") from None

    def seconds(self, key: str, default: float = math.inf) -> float:
        """A time: minutes[:seconds], h:m:s, or days-hours[:m[:s]]."""
        text = self.text(key)
        if not text:
            return default
        if text.lower() in _ENDLESS:
            return math.inf
        time = _TIME.fullmatch(text)
        if not time:
            raise self.error(key, 'a time like "90", "12:00:00" or "7-0"')
        parts = [int(part) for part in time[2].split(":")]
        units = (HOUR, MINUTE, 1) if time[1] or len(parts) == 3 else (MINUTE, 1)
        return int(time[1] or 0) * DAY + sum(part * unit for part, unit in zip(parts, units, strict=False))

    def whole_minutes(self, key: str, default: float = math.inf) -> float:
        """The seconds of a time that Slurm keeps in minutes, and so rounds up."""
        seconds = self.seconds(key, default)
        return seconds if math.isinf(seconds) else math.ceil(seconds / MINUTE) * MINUTE

    def options(self, key: str) -> "Settings":
        """A list such as "defer,bf_window=60" or "cpu=8,mem=1G". Its items are read one by one."""
        if key.lower() not in self._lists:
            items = (item.partition("=") for item in self.names(key))
            place = self._settings[key.lower()].place if key in self else ""
            self._lists[key.lower()] = Settings(Setting(name, value, place) for name, _, value in items)
        return self._lists[key.lower()]

    def parameters(self, key: str, names: Collection[str]) -> "Settings":
        """A list in which Slurm looks for each name anywhere in the text, as in SchedulerParameters.

        So the first of two holds, and stray characters do no harm. A name that ends in "=" has the whole
        number that follows it, or else 0. Words with none of these names are kept as they are.
        """
        if key.lower() in self._lists:
            return self._lists[key.lower()]
        text = self.text(key)
        place = self._settings[key.lower()].place if key in self else ""
        items = []
        for word in re.findall(r"[A-Za-z][^,;\s]*", text):
            if not any(name.lower() in word.lower() for name in names):
                name, _, value = word.partition("=")
                items.append(Setting(name, value, place))
        for name in names:
            found = re.search(rf"{re.escape(name)}\s*\+?(-?[0-9]{{1,18}})?", text, re.IGNORECASE)
            if found:
                value = (found[1] or "0") if name.endswith("=") else ""
                items.append(Setting(name.removesuffix("="), value, place))
        self._lists[key.lower()] = Settings(items)
        return self._lists[key.lower()]

    def has(self, option: str) -> bool:
        """Whether a list holds an item, which then counts as read."""
        self._read.add(option.lower())
        return option in self

    def ignore(self, keys: str) -> None:
        """Count the keys that match a pattern as read, because Slurm itself makes no use of them here."""
        self._read.update(key for key in self._settings if re.fullmatch(keys, key, re.IGNORECASE))

    def unread(self) -> Iterator[Setting]:
        """What nobody asked for. An item of a list comes under the list's name."""
        for key, setting in self._settings.items():
            if key not in self._read:
                yield setting
            for item in self._lists[key].unread() if key in self._lists else ():
                yield Setting(setting.name, f"{item.name}={item.value}".rstrip("="), setting.place)

    def error(self, key: str, expected: str) -> InputError:
        setting = self._settings[key.lower()]
        return InputError(f"{setting.place}: {setting.name} must be {expected}, not {setting.value[:40]!r}")
