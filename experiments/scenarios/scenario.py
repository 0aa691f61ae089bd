"""Load a scenario from TOML, and change its keys."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from batchcast.experiments.scenarios import sections
from batchcast.experiments.scenarios.dotted import _set_key
from batchcast.policies.parameters import explain
from batchcast.sim.api.rates import RATE_KEYS
from batchcast.sim.spec import NodeGroup, recorded_speeds
from batchcast.workloads.errors import InputError
from batchcast.workloads.privacy import note_source

_MAX_BYTES = 4 * 2**20

Settings = Mapping[str, Any]

COMMAND_TABLES = ("sweep", "advice", "plan", "expect")  # their commands validate them, and a run ignores them


class Scenario(sections.Section):
    """Everything that decides a run's result. Its paths are absolute."""

    name: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="labels the result; by default, the name of the file or log",
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="seeds the synthetic workload, transforms, failures and predictors"
    )
    workload: sections._WorkloadSection = sections._WorkloadSection()
    cluster: sections._ClusterSection = sections._ClusterSection()
    scheduler: sections._SchedulerSection = sections._SchedulerSection()
    queue: sections._QueueSection = sections._QueueSection()
    deferral: sections._DeferralSection | None = None
    qos: dict[str, sections._QosSection] = Field(default_factory=dict)
    accounts: dict[str, sections._AccountSection] = Field(default_factory=dict)
    partitions: dict[str, sections._PartitionSection] = Field(default_factory=dict)
    users: dict[str, sections._UserSection] = Field(default_factory=dict)
    submissions: sections._SubmissionsSection = sections._SubmissionsSection()
    runtime: sections._RuntimeSection = sections._RuntimeSection()
    power: sections._PowerSection = sections._PowerSection()
    memory: sections._MemorySection = sections._MemorySection()
    checkpoints: sections._CheckpointsSection = sections._CheckpointsSection()
    scaling: sections._ScalingSection = sections._ScalingSection()
    job_power: sections._JobPowerSection = sections._JobPowerSection()
    events: sections._EventsSection = sections._EventsSection()
    energy: sections.EnergySection = sections.EnergySection()
    measure: sections._MeasureSection = sections._MeasureSection()
    slurm: sections._SlurmSection = sections._SlurmSection()
    inferred: sections._InferredSection = sections._InferredSection()
    sweep: dict[str, Any] = Field(
        default_factory=dict, description="the variants of a [sweep](../guides/sweeps.md)"
    )
    advice: dict[str, Any] = Field(
        default_factory=dict,
        description="what a [sweep](../guides/sweeps.md) should pick, and within which limits",
    )
    plan: dict[str, Any] = Field(
        default_factory=dict, description="the budget, offers and growth of a [purchase](../guides/plan.md)"
    )
    expect: dict[str, Any] = Field(
        default_factory=dict, description="the metrics of a [regression scenario](../guides/regression.md)"
    )

    _file: Path | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_deferral(self) -> Self:
        if self.deferral is None:
            return self
        key = RATE_KEYS[self.deferral.follow]
        rate = getattr(self.energy, key.removeprefix("energy."))
        if not isinstance(rate, str):
            fault = "is not set" if rate is None else "is one number, so no hour is better than another"
            raise ValueError(
                f'deferral.follow = "{self.deferral.follow}" needs a file of times and rates, '
                f"but {key} {fault}"
            )
        return self

    @property
    def file(self) -> Path | None:
        """The file that it was read from, if any."""
        return self._file

    def error(self, message: object) -> InputError:
        """An error about one of its keys, which names its file."""
        return InputError(f"{self._file}: {message}" if self._file else str(message))

    def without(self, *tables: str) -> "Scenario":
        """A copy in which these tables are empty."""
        return self.with_settings({name: {} for name in tables})

    def with_settings(self, settings: Settings) -> "Scenario":
        """A copy with these dotted keys set. Paths in them are relative to the working folder."""
        keys = _given(self)
        for key, value in settings.items():
            _check_section(key, value)
            _set_key(keys, key, _anchored(key.lower().rpartition(".")[2], value, Path()))
        changed = _validate(keys, self._file)
        if _keep_logged_nodes(keys, self.cluster.groups(), changed.cluster.groups()):
            return _validate(keys, self._file)
        return changed


def load_scenario(
    source: "str | os.PathLike[str] | Settings | Scenario | None" = None, settings: Settings | None = None
) -> Scenario:
    """Read a scenario and check its keys, without running it.

    Args:
        source: A TOML file, its tables as a dict, or a scenario. Without it, every key has its default.
        settings: Dotted keys to change, as with --set. Paths in them are relative to the working folder.

    Returns:
        The scenario, which `run` and `sweep` take. It can't be changed, but `with_settings` makes a copy
        with other values.

    Examples:
        >>> scenario = load_scenario({"workload": {"days": 7}}, {"scheduler.delay": "2min"})
        >>> scenario.workload.days, scenario.scheduler.delay
        (7.0, 120.0)
    """
    if isinstance(source, Scenario):
        scenario = source
    elif source is None or isinstance(source, Mapping):
        scenario = _validate(_anchored("", dict(source or {}), Path()), None)
    else:
        file = Path(source)
        scenario = _validate(_anchored("", _read(file), file.parent), file)
    return scenario.with_settings(settings) if settings else scenario


def _read(file: Path) -> dict[str, Any]:
    hint = "" if file.suffix.lower() == ".toml" else "; a log goes after --trace"
    note_source(file)
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES // 2**20} MiB")
        keys = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}{hint if file.exists() else ''}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not a scenario in TOML and UTF-8: {error}{hint}") from None
    if not keys:  # such as what `batchcast init > site.toml` leaves when it fails
        what = "has only comments" if b"#" in content else "is empty"
        raise InputError(f"{file}: the scenario {what}; `batchcast init LOG` prints one to start from")
    return keys


def _validate(keys: dict[str, Any], file: Path | None) -> Scenario:
    try:
        scenario = Scenario.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{file}: {explain(error)}" if file else explain(error)) from None
    scenario._file = file
    return scenario


def _keep_logged_nodes(keys: dict[str, Any], before: Sequence[NodeGroup], after: Sequence[NodeGroup]) -> bool:
    """Other nodes are a what-if, so write down those on which the log ran. Say whether that was needed."""
    logged = _as_logged(before)
    if not before or _as_logged(after) == logged:
        return False
    tables = keys["cluster"].setdefault("nodes", [])
    for number, (group, speed) in enumerate(zip(after, recorded_speeds(after), strict=True)):
        known = any(group.name == each.name for each in before)
        was = logged.pop(group.name, speed and {"recorded_speed": 1.0, "recorded_count": group.count * known})
        tables[number] = (was or {}) | _given(group)
    if tables:  # those that are left out had the log's jobs all the same
        gone = (group for group in before if group.name in logged)
        tables += [_given(group) | logged[group.name] | {"count": 0} for group in gone]
    return True


def _as_logged(groups: Sequence[NodeGroup]) -> dict[str, dict[str, Any]]:
    """The keys that say how the log's groups were, by their names."""
    return {
        group.name: {"recorded_speed": speed, "recorded_count": group.count_in_log}
        for group, speed in zip(groups, recorded_speeds(groups), strict=True)
        if speed
    }


def _given(value: Any) -> Any:
    """The keys that were set, as nested dicts. Plug-in objects stay as they are."""
    if isinstance(value, sections.Section):
        fields = type(value).model_fields
        given = {name: item for name, item in value if name in value.model_fields_set}
        return {
            getattr(fields.get(name), "alias", None) or name: _given(item) for name, item in given.items()
        }
    if isinstance(value, list):
        return [_given(item) for item in value]
    if isinstance(value, dict):
        return {name: _given(item) for name, item in value.items()}
    return value


def _anchored(key: str, value: Any, base: Path) -> Any:
    """A value with the paths in it made absolute."""
    if isinstance(value, dict):
        return {
            name: _anchored(str(name).lower().rpartition(".")[2], item, base) for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_anchored(key, item, base) for item in value]
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        is_log = key == "trace" and not text.lower().startswith("archive:")
        is_plugin = key in ("policy", "predictor", "placement", "model") and ".py:" in text
        is_series = key.endswith("_per_kwh") and not re.fullmatch(r"[\d.]+", text)
        if is_log or is_plugin or is_series or key == "conf":
            path = Path(os.path.expanduser(os.path.expandvars(text)))  # noqa: PTH111 (it never raises)
            if ".." in path.parts:  # as in a shell's commands, it leads up from where a link points
                base = base.resolve()
            return os.path.normpath(base.absolute() / path)
    return value


def _check_section(key: str, value: Any) -> None:
    """Point a key that can't stand at the top level to the section that has it."""
    field = Scenario.model_fields.get(key)
    if field and (isinstance(value, dict) or not isinstance(field.default, sections.Section)):
        return
    for name, section in Scenario.model_fields.items():
        if key in getattr(type(section.default), "model_fields", ()):
            raise InputError(f"{key}: did you mean {name}.{key}?")
