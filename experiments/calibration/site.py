"""What a calibration starts from: the given scenario, as it was written, and its log."""

import contextlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.runs.runner import Source, Trace, given_workload, with_trace
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.scenario import Scenario, Settings, load_scenario
from batchcast.workloads.slurm.snapshot import is_snapshot
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import parse_duration, parse_size


def given_scenario(source: Source, trace: Trace, settings: Settings | None) -> tuple[Scenario, Tables]:
    """The scenario, and the tables that it states. Without one, a snapshot states its own site."""
    if not (trace is None or isinstance(trace, Workload | pd.DataFrame | str | os.PathLike)):
        paths = list(trace)
        trace = paths or None
        if len(paths) == 1:
            trace = paths[0]
    site = trace if source is None else source
    if isinstance(site, str | os.PathLike) and is_snapshot(Path(site)):
        from batchcast.experiments.slurm.init import init

        source = tomllib.loads(init(site))
    scenario = with_trace(load_scenario(source, settings), trace)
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
    if not isinstance(written, str):
        return value
    for parse in (parse_duration, parse_size):
        with contextlib.suppress(ValueError):
            if parse(written) == value:
                return written
    return value


def _recorded_workload(scenario: Scenario, trace: Trace) -> tuple[Workload, list[str]]:
    """The log as it ran, and the keys of the scenario's what-if transforms, which it leaves out."""
    workload = given_workload(scenario, trace)
    section = scenario.workload.model_copy(update=assembly.default_joins(scenario))
    return section.model_copy(update=section.as_logged).apply(workload), list(section.as_logged)
