"""Public logs, against totals that were worked out independently."""

import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.inspection import inspect
from batchcast.workloads.readers import read

AWS_COLUMNS = (
    "State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,ExitCode,"
    "DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,"
    "SystemCPU,TotalCPU"
)


@pytest.mark.parametrize(
    ("name", "records", "days", "cores", "use"),
    [
        ("KTH-SP2", 28_476, 333, 100, 0.70),
        ("LANL-CM5", 122_060, 721, 1_024, 0.74),
        ("UniLu-Gaia", 51_987, 89, 2_004, 0.45),
        ("HPC2N", 202_871, 1_264, 240, 0.60),
        ("RICC", 447_794, 153, 8_192, 0.87),
        ("CEA-Curie", 312_826, 254, 93_312, 0.62),
        ("LLNL-Atlas", 43_778, 193, 9_216, 0.70),
        ("NASA-iPSC", 18_239, 92, 128, 0.47),
    ],
)
def test_archive_logs(data, name, records, days, cores, use):
    found = inspect(read(f"archive:{name}"))
    assert found["jobs"] + sum(found["dropped"].values()) == records
    assert (round(found["days"]), found["cores"]) == (days, cores)
    assert found["utilisation"] == pytest.approx(use, abs=0.025)
    assert (found["share_with_memory_peak"] > 0) == (name in ("LANL-CM5", "UniLu-Gaia"))


@pytest.mark.parametrize(
    ("path", "options", "jobs", "core_seconds"),
    [
        ("torque/mason", {}, 16_221, 1_842_920_507),
        ("sacct/xdmod-phillips.log.gz", {}, 4_285 - 239, 42_364_758),
        ("sacct/aws-steps.txt.gz", {"columns": AWS_COLUMNS}, 483, 95_925),
        ("sacct/slurm-22.05.json", {}, 1, 96 * 124_403),
        ("lsf/lsb.acct.16", {}, 82, 25_619),
        ("lsf/xdmod-lsb.acct", {}, 2, (128 + 8) * 40_368),
        ("gridengine/wynton-accounting.gz", {}, 999, 252_240_400),
    ],
)
def test_accounting_totals(data, path, options, jobs, core_seconds):
    table = read(data / "logs" / path, **options).jobs
    table = table[table["state"] != "running"]
    gained = table["cores"][table["runtime"] == 1].sum()  # at most, by jobs that ran for 0 s
    assert len(table) == jobs
    assert table["job_id"].is_unique
    assert 0 <= table["cores"] @ table["runtime"] - core_seconds <= gained


def test_mason_covers_92_days_on_18_nodes(data):
    virtual = read(data / "logs/torque/mason")
    found = inspect(virtual)
    assert round(found["days"]) == 92
    assert found["utilisation"] == pytest.approx(0.40, abs=0.015)
    assert [(shape.count, shape.cores) for shape in virtual.machine] == [(18, 32)]
    resident = read(data / "logs/torque/mason", memory="resident").jobs
    for jobs, share in ((virtual.jobs, 0.08), (resident, 0.01)):
        used = jobs["memory_peak_mib"].fillna(0) / jobs["memory_requested_mib"]
        assert used.median() == pytest.approx(share, abs=0.006)


def test_array_tasks_that_share_an_id_all_count(data):
    eagle = read(data / "logs/csv/eagle-sample.csv.gz")
    assert (len(eagle.jobs), eagle.dropped) == (1_000, {})
    assert eagle.jobs["job_id"].is_unique


def test_lsf_run_limit_follows_the_hosts_usage(data):
    job = read(data / "logs/lsf/xdmod-lsb.acct").jobs.iloc[0]
    assert (job.cores, job.nodes, job.time_limit, job.memory_peak_mib) == (128, 8, 43_200, 10_474)


def test_a_dump_with_only_a_runaway_job_says_so(data):
    """It has been RUNNING for three years, under a limit of five days."""
    with pytest.raises(InputError, match="no end recorded: 1"):
        read(data / "logs/sacct/slurm-23.11.json")


def test_lonestar_has_80_nodes(data):
    assert sum(shape.count for shape in read(data / "logs/csv/lonestar6-a100.csv.gz").machine) == 80
