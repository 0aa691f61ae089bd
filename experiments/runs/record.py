"""summary.json: a run's figures, and all that it takes to repeat it."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from batchcast.experiments.runs._assumptions import assumptions, boot_time_is_assumed
from batchcast.experiments.runs._watts import assumed_watts
from batchcast.experiments.runs.result_tables import FORMAT
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.inferred import BOOT_TIME, NODES, infers_nodes
from batchcast.experiments.scenarios.named import named_files
from batchcast.experiments.scenarios.resolved import resolved_tables
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim.results.metrics import plain
from batchcast.sim.simulation import Simulation

LIBRARIES = ("simpy", "numba", "numpy", "pandas", "scikit-learn")  # those that decide results


def _record(
    choices: Choices,
    simulation: Simulation,
    metrics: dict[str, Any],
    notes: list[str],
    timing: dict[str, float],
) -> dict[str, Any]:
    scenario = choices.scenario
    workload = simulation.workload
    used = simulation.state.machine.groups["used"]
    return {
        "format": FORMAT,
        "name": scenario.name or (scenario.file.stem if scenario.file else workload.name),
        "scenario": resolved_scenario(choices, simulation),
        "inputs": workload.inputs | _other_inputs(scenario),
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in ("batchcast", *LIBRARIES)},
        },
        "workload": {
            "name": workload.label,
            "synthetic": workload.synthetic,
            "origin": workload.origin,
            "timezone": workload.timezone,
            "jobs": len(workload.jobs),
            "dropped": workload.dropped,
        },
        "assumptions": assumptions(scenario, simulation, metrics),
        "watts_assumed": bool(assumed_watts(simulation.groups)),
        "assumed_watts": assumed_watts(simulation.groups),
        "unused_groups": [group.name for group, was in zip(simulation.groups, used, strict=True) if not was],
        "notes": notes,
        "window": list(simulation.window),
        "metrics": {name: plain(value) for name, value in metrics.items()},
        "timing": timing,
    }


def resolved_scenario(choices: Choices, simulation: Simulation) -> dict[str, Any]:
    """The scenario with its nodes and every default spelled out. It loads as a scenario again."""
    tables = resolved_tables(choices, [group.model_dump() for group in simulation.groups])
    tables["inferred"]["keys"] = _inferred_keys(choices.scenario, simulation)
    return tables


def _inferred_keys(scenario: Scenario, simulation: Simulation) -> list[str]:
    """Spelling out the nodes must not make them look stated. Watts that nobody gave are simply left out."""
    is_inferred = dict.fromkeys(scenario.inferred.keys, True)
    is_inferred[NODES] = infers_nodes(scenario) and not simulation.workload.synthetic
    is_inferred[BOOT_TIME] = boot_time_is_assumed(scenario, simulation.groups)
    return sorted(key for key in is_inferred if is_inferred[key])


def _other_inputs(scenario: Scenario) -> dict[str, str]:
    """The SHA-256 of each plug-in file and time series that a scenario names."""
    files = named_files(scenario).values()
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}
