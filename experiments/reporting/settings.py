"""Tell resolved scenarios apart."""

from pathlib import PurePath
from typing import Any

from batchcast.workloads.units import format_duration, format_size

Keys = dict[str, Any]

SPEED_KEYS = ("cluster*.speed", "cluster.speeds")  # * stands for a group of nodes, or for nothing

_DURATIONS = (
    "_time",
    "_every",
    "mtbf",
    "jitter",
    "slot",
    "checkpoint",
    "max_delay",
    "known_ahead",
    "time_limit",
    "interval",
    "from",
    ".to",
    "since",
    "until",
)


def _differences(flat: list[Keys]) -> list[dict[str, str]]:
    """For each scenario, the dotted keys that set it apart from the first, with their values as text.

    A policy's own parameters are left out where every scenario that has them agrees.
    """
    values: dict[str, set[str]] = {}
    for keys in flat:
        for key, value in keys.items():
            values.setdefault(key, set()).add(repr(value))

    def tells(key: str, keys: Keys) -> bool:
        policy = f"{key.partition('.')[0]}.policy"
        if keys is flat[0]:
            return key == policy and len(values[key]) > 1
        if keys[key] == flat[0].get(key):
            return False
        return len(values[key]) > 1 or keys.get(policy) == flat[0].get(policy) or key.endswith(".predictor")

    return [
        {key: _text(key, value) for key, value in keys.items() if key != "name" and tells(key, keys)}
        for keys in flat
    ]


def is_plain_timeout(keys: Keys, baseline: Keys) -> bool:
    """Whether these dotted keys are the baseline's, but for one idle timeout that keeps no more nodes on."""
    ours, theirs = (
        {key: value for key, value in each.items() if key != "name" and not key.startswith("power.")}
        for each in (keys, baseline)
    )
    return _only_times_out(keys, baseline) and ours == theirs


def rivals_a_timeout(keys: Keys, baseline: Keys | None = None) -> bool:
    """Whether these dotted keys save power by more than an idle timeout."""
    saves_power = str(keys.get("power.policy", "always-on")).lower() != "always-on"
    return saves_power and not _only_times_out(keys, baseline or {})


def _only_times_out(keys: Keys, baseline: Keys) -> bool:
    """The nodes that the site keeps on already bind every timeout, so they make no variant special."""
    return (
        _power_keys(keys, "policy") == {"power.policy": "timeout"}
        and _power_keys(keys, "spare_nodes") == _power_keys(baseline, "spare_nodes")
        and not _power_keys(keys, "idle_times")
        and _power_keys(keys, "min_nodes") == _power_keys(baseline, "min_nodes")
    )


def _power_keys(keys: Keys, name: str) -> dict[str, str]:
    """A parameter of the power policy, which may be a table, as text. Zeros and blanks are left out."""
    texts = {key.lower(): str(value).lower() for key, value in keys.items()}
    ours = (key for key in texts if key.split(".")[:2] == ["power", name])
    return {key: texts[key] for key in ours if texts[key] not in ("0", "none", "{}")}


def _novelty(scenario: Keys) -> tuple[int, bool, bool]:
    """A sort key that puts what sites already run first."""
    power = {"always-on": 0, "timeout": 1}.get(scenario["power"]["policy"], 2)
    return power, scenario["memory"]["policy"] != "requested", scenario["scheduler"]["policy"] != "easy"


def flatten(table: Keys, prefix: str = "") -> Keys:
    """A scenario's dotted keys. Groups of nodes go by their number, as for --set."""
    flat: Keys = {}
    for key, value in table.items():
        if f"{prefix}{key}" == "cluster.nodes" and isinstance(value, list | tuple):
            value = dict(enumerate(value))
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _text(key: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_text(key, item) for item in value) or "none"
    if isinstance(value, dict):
        return " ".join(
            f"{name} {_text(name, item)}" for name, item in value.items() if item not in (None, {})
        )
    if isinstance(value, str):
        return PurePath(value).name or value
    if value is not None and key.endswith(_DURATIONS):
        return format_duration(value)
    return format_size(value) if key.endswith(".memory") else str(value).lower().removesuffix(".0")
