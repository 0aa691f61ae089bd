"""Scenarios, runs, sweeps and reports. The commands are thin layers on the functions here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batchcast.experiments.advising.planning.runner import plan as plan
    from batchcast.experiments.advising.runner import advise as advise
    from batchcast.experiments.calibration import calibrate as calibrate
    from batchcast.experiments.checks.conformance import check_policy as check_policy
    from batchcast.experiments.checks.conformance import check_predictor as check_predictor
    from batchcast.experiments.checks.regression import check as check
    from batchcast.experiments.checks.scoring.jobs import score_memory as score_memory
    from batchcast.experiments.checks.scoring.jobs import score_runtime as score_runtime
    from batchcast.experiments.checks.scoring.load import score_load as score_load
    from batchcast.experiments.demonstration import demo as demo
    from batchcast.experiments.reporting import report as report
    from batchcast.experiments.runs.export import export as export
    from batchcast.experiments.runs.result import Result as Result
    from batchcast.experiments.runs.runner import run as run
    from batchcast.experiments.scenarios.listing import list_plugins as list_plugins
    from batchcast.experiments.scenarios.scenario import Scenario as Scenario
    from batchcast.experiments.scenarios.scenario import load_scenario as load_scenario
    from batchcast.experiments.slurm.changes import slurm_changes as slurm_changes
    from batchcast.experiments.slurm.collecting import anonymise_snapshot as anonymise_snapshot
    from batchcast.experiments.slurm.collecting import collect as collect
    from batchcast.experiments.slurm.collecting import collect_script as collect_script
    from batchcast.experiments.slurm.init import init as init
    from batchcast.experiments.sweeps.runner import sweep as sweep
    from batchcast.experiments.verifying.runner import verify as verify

# Each name's module is imported on first use, so that `batchcast --help` stays quick.
_MODULES = {
    "run": "runs.runner",
    "Result": "runs.result",
    "export": "runs.export",
    "Scenario": "scenarios.scenario",
    "load_scenario": "scenarios.scenario",
    "collect": "slurm.collecting",
    "collect_script": "slurm.collecting",
    "anonymise_snapshot": "slurm.collecting",
    "init": "slurm.init",
    "list_plugins": "scenarios.listing",
    "calibrate": "calibration",
    "advise": "advising.runner",
    "plan": "advising.planning.runner",
    "verify": "verifying.runner",
    "sweep": "sweeps.runner",
    "slurm_changes": "slurm.changes",
    "report": "reporting",
    "demo": "demonstration",
    "check": "checks.regression",
    "check_policy": "checks.conformance",
    "check_predictor": "checks.conformance",
    "score_load": "checks.scoring.load",
    "score_memory": "checks.scoring.jobs",
    "score_runtime": "checks.scoring.jobs",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
