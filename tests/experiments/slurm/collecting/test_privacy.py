"""No secret enters a snapshot, and what is made from one gives no more away than it does."""

import os
import stat
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from batchcast.experiments import run, slurm_changes
from batchcast.experiments.files.output import claim_folder, output_file
from batchcast.experiments.slurm.collecting import anonymise_snapshot, collect
from batchcast.experiments.slurm.init import init
from batchcast.workloads import privacy
from batchcast.workloads.anonymise import anonymise
from batchcast.workloads.errors import RunError
from batchcast.workloads.hidden_paths import _note_anonymised, with_paths, without_paths
from batchcast.workloads.readers import read
from batchcast.workloads.slurm.conf import read_slurm_conf
from batchcast.workloads.slurm.editing import Edit, diff
from batchcast.workloads.writers import write

SHOWN = """\
JobCompLoc = writer:hunter2@search.invalid:9200/jobs
ProfileInfluxDBPass = two words hunter2
EnergyIPMIPassword = hunter2
EnergyIPMIKg = hunter2
JobCompParams = flush_timeout=5,sasl.password=hunter2,poll_interval=2
PMIxEnv = A=1;API_KEY=hunter2
SwitchParameters = fm_url=https://admin:p@ss/hunter2@fabric.invalid,vnis=1-9
MailProg = /opt/notify --channel hunter2
PrologSlurmctld[0] = /opt/prolog hunter2
AuthInfo = token=hunter2,cred_expire=77
"""
WRITTEN = """\
AccountingStoragePass = "two words hunter2" PriorityWeightAge=7
JobCompPass=a,b\\#hunter2
#StoragePass=hunter2
# The database's password is hunter2
# Alerts go to https://chat.invalid/hooks/hunter2hunter2hunter2hunter2
JobCompLoc=https://search.invalid/jobs?\\
auth=hunter2
RebootProgram="/usr/bin/ipmitool -P hunter2 chassis power cycle"
#RebootProgram=/usr/bin/ipmitool -P hunter2
# BMC: admin / hunter2
# mysql -u slurm -phunter2
SuspendTime=600 # hunter2
StoragePass=\\
hunter2
AccountingStorage\\ # hunter2
Pass=hunter2
NodeName=spare Comment="bmc hunter2" Extra=hunter2 # hunter2
NodeName=compass[1-3] CPUs=8 Reason="BMC password hunter2" \\
    Weight=5
PartitionName=bypass Nodes=ALL TRESBillingWeights=CPU=1,License/tokens=2
"""


def everything(folder):
    return b"".join(file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()).decode("latin-1")


def append(file, text):
    file.write_text(file.read_text() + text)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def batchcast(*arguments, **options):
    subprocess.run([Path(sys.executable).with_name("batchcast"), *arguments], check=True, **options)


def test_no_file_keeps_a_secret_and_the_other_settings_stay(slurm, since):
    append(slurm / "scontrol-config", SHOWN)
    (slurm / "etc/parts/orion.conf").write_text(WRITTEN)
    append(slurm / "scontrol-nodes", 'NodeName=lynx4 CPUTot=8 Extra={"token": "hunter2"}\n')
    append(slurm / "scontrol-nodes", "NodeName=lynx5 CPUTot=8 Comment=hunter2 A=hunter2\nB=hunter2\n")
    append(slurm / "scontrol-nodes", "NodeName=lynx6 CPUTot=8 Reason=hunter2 SuspendTime=60\n")
    (slurm / "sshare.error").write_text("sshare: error: bad token: hunter2")
    (slurm / "sacct").write_text((slurm / "sacct").read_text().replace("quasar", "curl https://me:hunter2@x"))
    snapshot = collect("site", since)
    assert "hunter2" not in everything("site")

    config = snapshot.settings("config")
    assert config["jobcompparams"] == "flush_timeout=5,sasl.password=hidden,poll_interval=2"
    assert config["authinfo"] == "token=hidden,cred_expire=77"
    conf = read_slurm_conf("site/conf/slurm.conf")
    assert conf.settings.text("PriorityWeightAge") == "7"
    assert conf.nodes["compass3"].line.text("Weight") == "5"
    assert conf.partitions["bypass"].text("TRESBillingWeights") == "CPU=1,License/tokens=2"
    assert snapshot.records("nodes")[-1]["suspendtime"] == "60"
    assert Path("site/conf/parts/orion.conf").read_text().count("\n") == WRITTEN.count("\n")
    assert "IPMI" not in init("site")


COMMENTED = """\
ClusterName=orion
# hunter2
SuspendTime=600 # 10 min, as agreed
JobCompPass=hunter\\
2
NodeName=lynx[1-3] \\
    CPUs=8
# hunter2
PartitionName=batch Nodes=ALL \\
    MaxTime=60
PartitionName=other Nodes=ALL # hunter2
# hunter2
"""


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_a_diff_of_the_copy_fits_the_real_file(slurm, since, line_break):
    real = slurm / "etc/slurm.conf"
    real.write_text(COMMENTED, newline=line_break)
    collect("site", since)
    copy = read_slurm_conf("site/conf/slurm.conf").text
    edits = [Edit("SuspendTime", "900"), Edit("MaxTime", "90", "batch"), Edit("ResumeRate", "5")]
    patch = "".join(f"{line}\n" for line in diff(copy, edits)).encode()
    subprocess.run(["patch", "-p0", "--fuzz=0", "--binary"], input=patch, cwd=real.parent, check=True)
    assert real.read_text() == COMMENTED.replace("=600", "=900").replace("=60", "=90") + "ResumeRate=5\n"


def test_a_line_with_a_hidden_part_is_changed_by_hand(slurm, since):
    (slurm / "etc/slurm.conf").write_text(COMMENTED.replace("MaxTime=60", "MaxTime=60 # hunter2"))
    collect("site", since)
    changes = slurm_changes(tomllib.loads(init("site")), {"partitions.batch.max_time": "2h"})
    assert not changes.diff and "PartitionName=batch MaxTime=120" in changes.lines
    assert "the snapshot hides part of a line" in " ".join(changes.comments)


def test_nor_does_an_unfinished_snapshot_or_its_error(slurm, since):
    (slurm / "sacct.sh").write_text('cat "$SITE/sacct"')
    (slurm / "sacct.error").write_text("error: mysql://slurm:hunter2@db: Connection refused")
    with pytest.raises(RunError, match="Connection refused") as failure:
        collect("site", since)
    assert "hunter2" not in everything("site.partial") + str(failure.value)


def test_what_is_made_from_a_private_snapshot_is_private(slurm, since):
    collect("site", since)
    batchcast("collect", "--anonymise", "--from", "site", "--out", "shared")
    batchcast("convert", "site", "--out", "jobs.csv")
    batchcast("init", "site", "--out", "written.toml")
    with Path("printed.toml").open("w") as file:
        batchcast("init", "site", stdout=file)
    batchcast("run", "printed.toml", "--out", "result")
    write(read("site"), "jobs.parquet")
    assert mode("jobs.parquet") == 0o600
    assert {mode(name) for name in ("site", "shared", "result")} == {0o700}
    files = ("site/config.txt", "jobs.csv", "written.toml", "printed.toml", "result/jobs.parquet")
    assert {mode(name) for name in files} == {0o600}


@pytest.mark.parametrize(("source", "file", "folder"), [(0o644, 0o644, 0o755), (0o640, 0o640, 0o750)])
def test_output_is_open_to_those_who_may_read_the_source(tmp_path, source, file, folder):
    (tmp_path / "log").touch(source)
    privacy.note_source(tmp_path / "log")
    with output_file(tmp_path / "page.html") as draft:
        draft.write_text("users")
    claim_folder(tmp_path / "sweep", "sweep", "finished.jsonl")
    assert (mode(tmp_path / "page.html"), mode(tmp_path / "sweep")) == (file, folder)


def test_but_not_to_another_group(tmp_path, monkeypatch):
    monkeypatch.setattr(privacy, "_reading_groups", {os.getgid() + 1})
    claim_folder(tmp_path / "sweep", "sweep", "finished.jsonl")
    assert mode(tmp_path / "sweep") == 0o700


def test_what_is_made_from_an_anonymised_snapshot_has_none_of_our_paths(slurm, since, tmp_path):
    append(slurm / "etc/slurm.conf", f"Include {tmp_path}/missing.conf\n")
    assert str(tmp_path) in collect("raw", since).left_out[0]
    home = tmp_path / "zoë's"
    anonymise_snapshot("raw", home / "shared")
    with output_file(home / "scenarios/site.toml") as draft:
        draft.write_text(init(home / "shared"))
    run(home / "scenarios/site.toml").save(home / "result")
    batchcast("report", home / "result")
    batchcast("convert", "raw", "--anonymise", "--out", home / "jobs.parquet")
    run(trace=home / "jobs.parquet").save(home / "result-of-log")
    assert tmp_path.name not in everything(home)
    assert tmp_path.name not in str(read(home / "jobs.parquet").assumptions)


def test_an_anonymised_log_keeps_no_path_in_its_notes(slurm, since):
    log = read(collect("raw", since).folder.absolute())
    noted = replace(log, assumptions=(f"{next(iter(log.inputs))} ends early.",))
    assert anonymise(noted).assumptions == ("the log ends early.",)


def test_hidden_paths_can_be_restored_to_resume(monkeypatch):
    monkeypatch.setenv("HOME", "/home/zoe")
    _note_anonymised("/scratch/zoe/logs/open")
    text = '["/scratch/zoe/logs/open", "/scratch/zoe/prices.csv", "/home/zoe/mine.py:Policy", "gres/gpu"]'
    assert without_paths(text) == '["./open", "../prices.csv", "~/mine.py:Policy", "gres/gpu"]'
    assert with_paths(without_paths(text)) == text
    assert without_paths('"/scratch/zoe/other.csv"') == '"/scratch/zoe/other.csv"'
