"""What a sweep's runs read, gathered once, and the hash by which a finished run is known again."""

import hashlib
import inspect
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import PluginSection
from batchcast.policies import plugins
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.table import Workload

_PACKAGES = ("workloads", "predictors", "sim", "policies", "experiments")
_OUTSIDE_RUNS = ("cli", "reporting", "benchmarks", "studies")
_LIBRARIES = ("simpy", "numba", "numpy", "pandas", "scikit-learn")
_PLUGIN_KINDS = {name: section.kinds for name, section in Scenario() if isinstance(section, PluginSection)}


@cache
def code_version() -> str:
    """A hash of the source that runs use, and of the numerical libraries' versions."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for package in _PACKAGES:
        folder = Path(str(import_module(f"batchcast.{package}").__file__)).parent
        for file in sorted(folder.rglob("*.py")):
            if file.parent.name not in _OUTSIDE_RUNS:
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@dataclass
class Inputs:
    """All that a worker needs besides a scenario. It reads nothing from the sweep's own disk."""

    code: str = field(default_factory=code_version)
    logs: dict[str, Workload] = field(default_factory=dict)  # by how they were read
    files: dict[str, bytes] = field(default_factory=dict)  # plug-ins and time series, by path

    def add(self, scenario: Scenario) -> str:
        """Read what this scenario needs and no earlier one did, and return a hash of all that decides it."""
        if scenario.workload.trace and _log_key(scenario) not in self.logs:
            self.logs[_log_key(scenario)] = read_workload(scenario)
        for key, path in named_files(scenario).items():
            if path not in self.files:
                try:
                    self.files[path] = Path(path).read_bytes()
                except OSError as error:
                    raise scenario.error(f"{key}: {path}: {error.strerror}") from None
        log = self.log(scenario)
        described = (
            self.code,
            scenario.model_dump(exclude={"name"}),
            log and (log.inputs, log.timezone, log.origin),
            [hashlib.sha256(self.files[path]).hexdigest() for path in named_files(scenario).values()],
            [_plugin_version(kind, choice) for _, kind, choice in _choices(scenario)],
        )
        return hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode()).hexdigest()[:16]

    def log(self, scenario: Scenario) -> Workload | None:
        """None for the synthetic workload, which each run makes from its own seed."""
        return self.logs.get(_log_key(scenario))


def named_files(scenario: Scenario) -> dict[str, str]:
    """The plug-in files and time series of a scenario, by the dotted key that names each."""
    files = {
        f"energy.{key}": rate
        for key, rate in scenario.energy
        if key.endswith("_per_kwh") and isinstance(rate, str)
    }
    names = {key: choice for key, _, choice in _choices(scenario) if isinstance(choice, str)}
    return files | {key: name.rpartition(":")[0] for key, name in names.items() if ".py:" in name}


def sees_the_future(scenario: Scenario | Mapping[str, Any], built_in_only: bool = False) -> bool:
    """Whether it uses an oracle: a predictor, or a user's policy, that is handed the truth.

    `built_in_only` is for a saved result, since opening one must not run the code that it names.
    """
    for _, kind, choice in _choices(scenario):
        if built_in_only and not (kind.endswith("predictor") and choice.lower() in plugins.built_in(kind)):
            continue
        plugin = plugins.find(kind, choice) if isinstance(choice, str) else choice
        passes_it_on = not kind.endswith("predictor") and plugin.__module__.startswith("batchcast.")
        if hasattr(plugin, "reveal") and not passes_it_on:
            return True
    return False


def _log_key(scenario: Scenario) -> str:
    return repr([getattr(scenario.workload, name) for name in ("trace", *ReadOptions.model_fields)])


def _choices(scenario: Scenario | Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """The dotted key, kind and value of each plug-in that a scenario chooses."""
    for name, kinds in _PLUGIN_KINDS.items():
        keys = {key.lower(): value for key, value in dict(dict(scenario)[name]).items()}
        roles = ("predictor",) if name == "runtime" else ("policy", "predictor")
        for role, kind in zip(roles, kinds, strict=False):
            if kind and role in keys:
                yield f"{name}.{role}", kind, keys[role]


def _plugin_version(kind: str, choice: Any) -> str:
    """The source behind an installed plug-in. A Python object has none to go by, so it always runs anew."""
    if not isinstance(choice, str):
        return uuid.uuid4().hex
    if choice.lower() in plugins.built_in(kind) or ".py:" in choice:
        return ""
    try:
        return hashlib.sha256(Path(inspect.getfile(plugins.find(kind, choice))).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return uuid.uuid4().hex
