"""What the docs of a release show can be imported in every later one."""

from pkgutil import resolve_name

import pytest

NAMES = {
    "experiments": "Result advise anonymise_snapshot calibrate check check_policy check_predictor collect "
    "collect_script demo export init list_plugins load_scenario report run score_load score_memory "
    "score_runtime slurm_changes sweep",
    "experiments.gym": "PowerEnv SchedulingEnv",
    "experiments.reporting": "notebook_html report",
    "experiments.reporting.plots": "causes_by causes_over_time energy forecast load memory nodes "
    "replay_by_week replay_waits trade_off waits_by_size waits_by_user",
    "experiments.sweeps.workers": "open_workers",
    "predictors.jobs.interface": "Observation Prediction",
    "sim": "Attempt Cluster Job Node PolicyError Report",
    "workloads.anonymise": "anonymise",
    "workloads.errors": "InputError RunError",
    "workloads.inspection": "inspect",
    "workloads.readers": "read",
    "workloads.records": "from_frame",
    "workloads.synthetic": "generate",
    "workloads.table.workload": "Workload",
    "workloads.transforms": "Transforms",
    "workloads.units": "Mebibytes Seconds Share",
    "workloads.writers": "write",
}


@pytest.mark.parametrize("module", NAMES)
def test_documented_names_are_where_they_were(module):
    for name in NAMES[module].split():
        assert resolve_name(f"batchcast.{module}:{name}")
