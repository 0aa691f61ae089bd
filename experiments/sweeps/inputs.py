"""What a sweep's runs read, gathered once, and the hash by which a finished run is known again."""

import hashlib
import inspect
import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchcast.experiments.scenarios.assembly import Selector, read_workload
from batchcast.experiments.scenarios.named import named_files, users_plugins
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.sweeps._versions import code_version
from batchcast.policies import plugins
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.table.workload import Workload


@dataclass
class Inputs:
    """All that a worker needs besides a scenario. It reads nothing from the sweep's own disk."""

    code: str = field(default_factory=code_version)
    logs: dict[str, Workload] = field(default_factory=dict)  # by how they were read
    files: dict[str, bytes] = field(default_factory=dict)  # plug-ins and time series, by path
    selector: Selector = field(default_factory=Selector)

    def add(self, scenario: Scenario, log: Workload | None = None) -> None:
        """Read what this scenario needs and no earlier one did. A `log` takes the place of its own."""
        if log is not None:
            self.logs[_log_key(scenario)] = log
        if scenario.workload.trace and _log_key(scenario) not in self.logs:
            self.logs[_log_key(scenario)] = read_workload(scenario)
        for key, path in named_files(scenario).items():
            if path not in self.files:
                try:
                    self.files[path] = Path(path).read_bytes()
                except OSError as error:
                    raise scenario.error(f"{key}: {path}: {error.strerror}") from None

    def key(self, scenario: Scenario) -> str:
        """A hash of all that is known to decide a run. The scenario's inputs must have been added."""
        log = self.log(scenario)
        described = (
            self.code,
            scenario.model_dump(exclude={"name"}),
            log and (log.inputs, log.timezone, log.origin),
            [hashlib.sha256(self.files[path]).hexdigest() for path in named_files(scenario).values()],
            [_plugin_version(kind, choice) for kind, choice in users_plugins(scenario)],
        )
        return hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode()).hexdigest()[:16]

    def log(self, scenario: Scenario) -> Workload | None:
        """None for the synthetic workload, which each run makes from its own seed."""
        return self.logs.get(_log_key(scenario))


def _log_key(scenario: Scenario) -> str:
    return repr([getattr(scenario.workload, name) for name in ("trace", *ReadOptions.model_fields)])


def _plugin_version(kind: str, choice: Any) -> str:
    """The source behind an installed plug-in. A Python object has none to go by, so it always runs anew."""
    if not isinstance(choice, str):
        return uuid.uuid4().hex
    if ".py:" in choice:
        return ""
    try:
        return hashlib.sha256(Path(inspect.getfile(plugins.find(kind, choice))).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return uuid.uuid4().hex
