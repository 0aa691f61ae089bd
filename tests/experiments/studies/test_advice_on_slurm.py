"""Advice that was followed on a real Slurm 22.05, with the snapshots that `make slurm-loop` takes."""

import tarfile
from pathlib import Path

import pytest

from batchcast.experiments import load_scenario
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.slurm.changes import slurm_changes
from batchcast.experiments.studies.slurm.loop import recorded
from batchcast.experiments.studies.slurm.loop.compare import Loop
from batchcast.experiments.studies.slurm.loop.site import NAMES, RUNS, Site


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    with tarfile.open(Path(__file__).with_name("advice-snapshots.tar.xz")) as archive:
        archive.extractall(folder / "snapshots", filter="data")
    return {name: Loop(folder / "snapshots" / name, folder / name) for name in NAMES}


@pytest.mark.parametrize("site", NAMES)
def test_every_job_is_counted_in_a_snapshot_taken_while_some_run_and_wait(loops, site):
    workload = read_workload(load_scenario(None, {"workload.trace": loops[site].kept / "before"}))
    (waiting,) = workload.dropped.values()
    assert len(workload.jobs) + waiting == len(Site.named(site).jobs()) + 1  # the lab adds one that must wait
    assert any(line.startswith("Still running") for line in workload.assumptions)


@pytest.mark.parametrize("site", NAMES)
def test_each_run_had_the_jobs_that_the_site_plans(loops, site):
    for run in RUNS:
        delays = recorded.delays(loops[site].kept / run, Site.named(site))
        assert delays.abs().mean().max() < 600


@pytest.mark.parametrize("site", ["limit", "sleep"])
def test_the_real_effect_is_in_the_predicted_range(loops, site):
    predicted = loops[site].predicted
    assert predicted.low <= loops[site].real_ratio() <= predicted.high


def test_sleeping_nodes_save_what_was_predicted(loops):
    assert loops["sleep"].real_energy_ratio() < 0.9
    assert loops["sleep"].real_energy_ratio() == pytest.approx(
        loops["sleep"].predicted_energy_ratio, abs=0.02
    )


@pytest.mark.parametrize("site", ["limit", "sleep"])
def test_verify_tells_the_changed_site_from_the_unchanged(loops, site):
    assert loops[site].verified("after").resembles == "with"
    assert loops[site].verified("again").resembles == "without"


@pytest.mark.parametrize("site", ["limit", "sleep"])
def test_the_steps_are_still_those_that_slurm_took(loops, site):
    followed = loops[site].followed
    changes = slurm_changes(loops[site].scenario, followed["settings"])
    pasted = [line for line in followed["slurm"] if not line.startswith("#")]
    assert [line for line in changes.lines if not line.startswith("#")] == pasted != []
