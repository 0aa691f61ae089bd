"""Scenarios, runs, sweeps and reports. Each command is one of the functions here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batchcast.experiments.result import Result as Result
    from batchcast.experiments.runner import run as run
    from batchcast.experiments.scenario import Scenario as Scenario
    from batchcast.experiments.scenario import load_scenario as load_scenario

# Each name's module is imported on first use, so that `batchcast --help` stays quick.
_MODULES = {"Result": "result", "run": "runner", "Scenario": "scenario", "load_scenario": "scenario"}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
