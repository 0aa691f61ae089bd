"""Replays against snapshots of a real Slurm 22.05, which `make slurm-lab` takes."""

import tarfile
from pathlib import Path

import pytest

from batchcast.experiments.studies.slurm import lab
from batchcast.experiments.studies.slurm.compare import ALL_JOBS, compare_runs
from batchcast.experiments.studies.slurm.priorities import fair_share_factors, job_priorities
from batchcast.experiments.studies.slurm.site import NAMES, LabSetup


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshots")
    with tarfile.open(Path(__file__).with_name("slurm-snapshots.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("site", [name for name in NAMES if name != "oversubscribe"])
def test_the_mean_wait_is_near_slurms(snapshots, site):
    # The bound is twice the noise of the noisiest replay. docs/results/slurm.md has the figures themselves.
    table = compare_runs(snapshots / f"{site}-1", snapshots / f"{site}-2")
    assert table.loc[ALL_JOBS, "jobs"] >= 200
    assert abs(table.loc[ALL_JOBS, "error"]) < 0.15


@pytest.mark.parametrize("site", ["fair-tree", "builtin"])
def test_fair_share_factors_are_those_of_sshare(snapshots, site):
    factors = fair_share_factors(snapshots / f"{site}-1")
    assert factors["slurm"].nunique() == 9
    assert factors["batchcast"].tolist() == pytest.approx(factors["slurm"].tolist(), abs=1e-4)


def test_priorities_under_fair_tree_are_those_of_sprio(snapshots):
    jobs = job_priorities(snapshots / "fair-tree-1")
    assert len(jobs) > 500
    assert ((jobs["batchcast"] - jobs["slurm"]).abs() <= 1).mean() > 0.99


@pytest.mark.parametrize("site", ["builtin", "options"])
def test_the_other_factors_are_those_of_sprio_under_each_flag(snapshots, site):
    jobs = job_priorities(snapshots / f"{site}-1")
    ours = jobs["batchcast"] - jobs["batchcast_fair_share"]
    assert len(jobs) > 500
    assert ((ours - jobs["slurm"] + jobs["slurm_fair_share"]).abs() <= 2).mean() > 0.99


@pytest.mark.parametrize("site", NAMES)
def test_a_seed_gives_the_same_workload_again(site):
    assert (
        LabSetup.named(site).actions(1) == LabSetup.named(site).actions(1) != LabSetup.named(site).actions(2)
    )


def test_a_missing_program_is_named_and_nothing_is_installed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"needs slurmctld.*apt install"):
        lab.require_programs()


def test_a_lab_does_not_start_outside_its_own_namespaces(tmp_path):
    with (
        pytest.raises(SystemExit, match="namespaces of its own"),
        lab.running(tmp_path, LabSetup.named("limits")),
    ):
        pass
    assert not list(tmp_path.iterdir())
