"""What a calibration starts from: the given scenario, as it was written, and its log."""

import contextlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from batchcast.experiments.calibration.rules import Tables
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.workloads.readers import Paths
from batchcast.workloads.records import from_frame
from batchcast.workloads.slurm.snapshot import is_snapshot
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import parse_duration, parse_size

Source = str | os.PathLike[str] | Settings | Scenario | None
Trace: TypeAlias = Paths | Workload | pd.DataFrame | None

# The transforms that only choose among the log's jobs. Under any other, its recorded starts no longer hold.
_FAITHFUL = ("join_preempted", "join_node_failed", "since", "until", "keep", "drop", "spread")


def given_scenario(source: Source, trace: Trace, settings: Settings | None) -> tuple[Scenario, Tables]:
    """The scenario, and the tables that it states. Without one, a snapshot states its own site."""
    paths: list[Any] = []
    if trace is not None and not isinstance(trace, Workload | pd.DataFrame):
        paths = [trace] if isinstance(trace, str | os.PathLike) else list(trace)
    site = paths[0] if source is None and len(paths) == 1 else source
    if isinstance(site, str | os.PathLike) and is_snapshot(Path(site)):
        from batchcast.experiments.slurm.init import init

        source = tomllib.loads(init(site))
    scenario = load_scenario(source, settings)
    if paths:
        synthetic = dict.fromkeys(("workload.days", "workload.jobs", "workload.profile"))
        scenario = scenario.with_settings(
            {"workload.trace": paths if len(paths) > 1 else paths[0]} | synthetic
        )
    written = tomllib.loads(scenario.file.read_text("utf-8-sig")) if scenario.file else source
    return scenario, _as_written(scenario.model_dump(exclude_unset=True, exclude_none=True), written)


def _as_written(value: Any, written: Any) -> Any:
    """A value with its durations and sizes spelled as the user did, such as "96GiB" for 98304."""
    if isinstance(value, dict):
        written = written if isinstance(written, Mapping) else {}
        return {key: _as_written(item, written.get(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        same_length = isinstance(written, list) and len(written) == len(value)
        return [
            _as_written(item, written[place] if same_length else None) for place, item in enumerate(value)
        ]
    for parse in (parse_duration, parse_size) if isinstance(written, str) else ():
        with contextlib.suppress(ValueError):
            if parse(written) == value:
                return written
    return value


def recorded_workload(scenario: Scenario, trace: Trace) -> tuple[Workload, list[str]]:
    """The log as it ran, and the keys of the scenario's what-if transforms, which it leaves out."""
    workload = from_frame(trace) if isinstance(trace, pd.DataFrame) else trace
    if not isinstance(workload, Workload):
        workload = assembly.read_workload(scenario)
    section = scenario.workload.model_copy(update=assembly.default_joins(scenario))
    faithful = Transforms(**{key: getattr(section, key) for key in _FAITHFUL})
    what_ifs = [key for key in Transforms.model_fields if getattr(section, key) != getattr(faithful, key)]
    return faithful.apply(workload), what_ifs
