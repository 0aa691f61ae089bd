"""The variants that a scenario's `[sweep]` asks for."""

import itertools
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from batchcast.experiments.comparing.bounds import read_table
from batchcast.experiments.comparing.thresholds import IDLE_TIMEOUTS
from batchcast.experiments.reporting.settings import flatten, is_plain_timeout
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES, Scenario
from batchcast.experiments.scenarios.sections import Section
from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.limits import MAX_SWEEP_RUNS
from batchcast.workloads.units import parse_duration

_BASELINE = "baseline"
# These bind every timeout.
_SITE_POWER_KEYS = ("exclude", "min_nodes", "spare_nodes", "suspend_rate", "resume_rate")


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML nests `power.policy = ...` and keeps `"power.policy" = ...` flat. Both mean the same."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {}
        flat |= {f"{key}.{name}": item for name, item in inner.items()} or {key: value}
    return flat


Keys = Annotated[dict[str, Any], AfterValidator(_dotted)]


class SweepTable(Section):
    """The keys under `[sweep]`."""

    variants: dict[str, Keys] = Field(default_factory=dict)
    grid: Keys = Field(default_factory=dict)
    repeats: int = Field(1, ge=1)
    baseline: str | None = None  # a variant; by default, the scenario as it stands
    recorded_if_far: bool = False  # follow the log's own schedule if the baseline is far from it


@dataclass(frozen=True)
class Variant:
    """One setting of the scenario's keys, which runs once in each repeat."""

    name: str
    labels: dict[str, str]  # the keys that it sets, with their values as text
    scenario: Scenario


@dataclass(frozen=True)
class Plan:
    """What a sweep will run."""

    variants: list[Variant]  # the baseline comes first
    repeats: int
    plain_timeouts: list[str]  # the variants that differ from the baseline only by a plain timeout
    recorded_if_far: bool

    @property
    def baseline(self) -> Variant:
        return self.variants[0]


def plan(scenario: Scenario, with_timeouts: bool = False) -> Plan:
    """Every variant, checked before any of them runs. `with_timeouts` adds a ladder of plain timeouts."""
    table = read_table(scenario, "sweep", SweepTable)
    if not (table.variants or table.grid or table.repeats > 1 or with_timeouts):
        raise scenario.error("nothing to sweep; add [sweep.variants], [sweep.grid] or sweep.repeats")
    named = table.variants or ({"": {}} if table.grid else {})
    grids = {name: _grid(scenario, table.grid, keys) for name, keys in named.items()}
    count = sum(math.prod(map(len, grid.values())) for grid in grids.values()) * table.repeats + table.repeats
    if count > MAX_SWEEP_RUNS:
        raise scenario.error(f"sweep: {count:,} runs are more than the limit of {MAX_SWEEP_RUNS:,}")

    base = scenario.without(*COMMAND_TABLES)
    variants: dict[str, Variant] = {}
    for name, keys in named.items():
        for variant in _expand(base, name, keys, grids[name]):
            if variants.setdefault(variant.name, variant) is not variant:
                raise scenario.error(f"sweep: the variant {variant.name!r} occurs twice")
    if table.baseline is not None and table.baseline not in variants:
        raise scenario.error(
            f"sweep.baseline: no variant is named {table.baseline!r}; {suggest(table.baseline, variants)}"
        )
    baseline = variants.pop(table.baseline or _BASELINE, None) or _variant(base, _BASELINE, {})
    ordered = [baseline, *variants.values()]
    if with_timeouts:
        ordered += _missing_timeouts(ordered)
    plain = [variant.name for variant in ordered if _plain_idle_time(variant, baseline) is not None]
    return Plan(ordered, table.repeats, plain, table.recorded_if_far)


def _grid(scenario: Scenario, shared: dict[str, Any], keys: dict[str, Any]) -> dict[str, list[Any]]:
    """The sweep's grid, without the keys that this variant fixes, and with the variant's own grid."""
    own = {key.removeprefix("grid."): values for key, values in keys.items() if key.startswith("grid.")}
    grid = {key: values for key, values in shared.items() if key not in keys} | own
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise scenario.error(f"sweep.grid.{key}: give a list of values, not {values!r}")
    return grid


def _expand(base: Scenario, name: str, keys: dict[str, Any], grid: dict[str, list[Any]]) -> Iterator[Variant]:
    fixed = {key: value for key, value in keys.items() if not key.startswith("grid.")}
    short = [key.rpartition(".")[2] for key in grid]
    words = [word if short.count(word) == 1 else key for word, key in zip(short, grid, strict=True)]
    for values in itertools.product(*grid.values()):
        point = ", ".join(f"{word}={_text(value, base)}" for word, value in zip(words, values, strict=True))
        yield _variant(base, f"{name} {point}".strip(), fixed | dict(zip(grid, values, strict=True)))


def _variant(base: Scenario, name: str, settings: dict[str, Any]) -> Variant:
    try:
        for key in settings:
            if key.lower().partition(".")[0] in COMMAND_TABLES:
                raise InputError(f"{key}: a variant cannot set this")
        scenario = base.with_settings(settings | {"name": name})
        Choices(scenario, workers=1).build()
    except InputError as error:
        raise base.error(f"variant {name!r}: {str(error).removeprefix(f'{base.file}: ')}") from None
    return Variant(name, {key: _text(value, base) for key, value in settings.items()}, scenario)


def _text(value: Any, scenario: Scenario) -> str:
    """A value as it was typed, before its path was made absolute."""
    text = value if isinstance(value, str) else json.dumps(value, default=repr)
    folder = os.path.normpath(scenario.file.parent.absolute() if scenario.file else os.getcwd())  # noqa: PTH109
    return text.replace(folder + os.sep, "")


def _missing_timeouts(variants: list[Variant]) -> Iterator[Variant]:
    baseline = variants[0]
    present = {_plain_idle_time(variant, baseline) for variant in variants}
    power = baseline.scenario.power.model_extra or {}
    site = {key: power[key] for key in _SITE_POWER_KEYS if key in power}
    base = baseline.scenario.with_settings({"power": site})
    names = {variant.name for variant in variants}
    for idle_time in (*IDLE_TIMEOUTS, *_idle_times(variants)):
        name = f"plain timeout {idle_time}"
        if parse_duration(idle_time) not in present and name not in names:
            present.add(parse_duration(idle_time))
            yield _variant(base, name, {"power.policy": "timeout", "power.idle_time": idle_time})


def _idle_times(variants: list[Variant]) -> Iterator[object]:
    """Those of the built-in policies. None of them should beat the plain timeouts by its idle time alone."""
    for variant in variants:
        power = variant.scenario.power.model_dump()
        if power["policy"] in ("timeout", "forecast") and "idle_time" in power:
            yield power["idle_time"]


def _plain_idle_time(variant: Variant, baseline: Variant) -> object:
    """Its idle time if it is a plain timeout, and else None."""
    ours, theirs = (flatten(one.scenario.model_dump()) for one in (variant, baseline))
    return parse_duration(ours.get("power.idle_time", "15min")) if is_plain_timeout(ours, theirs) else None
