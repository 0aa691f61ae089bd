import re
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from batchcast.experiments.slurm.collecting import anonymise_snapshot, collect, collect_script
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.readers import read
from batchcast.workloads.slurm.hostlist import expand


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and file.name != ".batchcast")
    return {str(file.relative_to(folder)): re.sub("Until=.*", "", file.read_text()) for file in files}


def jobs(snapshot):
    header, *rows = (line.split("^|^") for line in snapshot.job_files[0].read_text().splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def periods(slurm):
    return re.findall(r"^sacct .*-S (\S+) -E (\S+)", (slurm / "calls").read_text(), re.M)


def test_the_script_and_the_function_give_the_same_snapshot(slurm, since):
    odd_name = "it's $(touch hacked)"
    subprocess.run(["sh"], input=collect_script(odd_name, since), text=True, check=True)
    snapshot = collect("direct", since)
    assert contents(odd_name) == contents("direct")
    assert not Path("hacked").exists()
    assert (snapshot.left_out, snapshot.timezone) == ([], "UTC")
    assert snapshot.table("qos")[1]["preempt"] == "normal"
    assert "NodeName" in contents("direct")["conf/parts/orion.conf"]


def test_it_only_reads(slurm, since):
    collect("site", since)
    for call in (slurm / "calls").read_text().splitlines():
        assert re.match(
            r"(scontrol|sacctmgr --readonly)( -[-\w]+)* show |sacct |sshare |sprio |sreport .* cluster ", call
        )


def test_jobs_are_fetched_by_the_day_without_a_gap(slurm, since):
    seen = []
    collect("site", since, progress=lambda *step: seen.append(step))
    starts, ends = zip(*periods(slurm), strict=True)
    assert starts == tuple(f"{since + timedelta(days)}T00:00:00" for days in range(3))
    assert ends[:-1] == starts[1:]
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_rows_are_on_one_line_and_secrets_stay_behind(slurm, since):
    first, _, second = jobs(collect("site", since))
    assert (first["JobName"], first["Constraints"]) == ("quasar fit", "skylake|ib*2")
    assert first["SubmitLine"] == "sbatch --partition=batch,debug --nice=5 --reservation=course --exclusive"
    assert second["SubmitLine"] == "sbatch --array=1-9%2 --mem-per-cpu=1G : --gres=gpu:a100:1,ansys:1"
    assert "hunter2" not in str(contents("site"))


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("-d afterok:7:8_1,singleton", "--dependency=afterok:7:8_1,singleton"),
        ("--depend='afterany:7?after:8+5'", "--dependency=afterany:7?after:8+5"),
        ("--dependency=afterok:hunter2", "--dependency=hidden:0"),
        ("-H -b 2027-01-05T08:00", "--hold --begin=later"),
    ],
)
def test_dependencies_are_kept_as_ids_only(slurm, since, typed, kept):
    (slurm / "sacct").write_text((slurm / "sacct").read_text().replace("-a1-9%2", typed))
    assert jobs(collect("site", since))[-1]["SubmitLine"].startswith(f"sbatch {kept} --mem-per-cpu")


def test_it_goes_on_where_it_stopped(slurm, since):
    second_day = str(since + timedelta(1))
    (slurm / "broken-day").write_text(second_day)
    (slurm / "broken.error").write_text("sacct: error: Problem talking to the database: Connection refused")
    with pytest.raises(RunError, match=f"{second_day}.*Connection refused.*again"):
        collect("site", since)
    assert not Path("site").exists()
    with pytest.raises(InputError, match="unfinished snapshot"):
        collect("site", "30d")

    (slurm / "broken-day").unlink()
    (slurm / "calls").unlink()
    assert len(collect("site", since).job_files) == 3
    assert periods(slurm)[0][0].startswith(second_day)
    assert not Path("site.partial").exists()


def test_what_may_not_be_read_is_named_and_left_out(slurm, since):
    (slurm / "sacctmgr-events.error").write_text(" Error with request: Access/permission denied")
    snapshot = collect("site", since)
    assert not snapshot.has("events")
    assert re.search("the node events.*permission denied", snapshot.left_out[0])


@pytest.mark.parametrize(("level", "warned"), [("None", True), ("Operator", False)])
def test_jobs_that_slurm_hides_in_silence_are_named(slurm, since, level, warned):
    (slurm / "bin" / "id").write_text("#!/bin/sh\necho 1000")
    (slurm / "bin" / "id").chmod(0o755)
    (slurm / "sacctmgr-configuration").write_text("PrivateData            = jobs\n")
    (slurm / "sacctmgr-user").write_text(level)
    assert ("the jobs that PrivateData hides" in str(collect("site", since).left_out)) == warned


def test_no_name_survives_anonymising_and_the_files_still_agree(slurm, since):
    (slurm / "sprio.error").write_text("sprio: error: vega says no")
    snapshot = collect("site", since, anonymise=True)
    names = r"alice|bob|physics|debug|urgent|lynx|orion|vega|course|skylake|quasar|ansys|10\.1\.2|by 4711"
    assert re.findall(names, str(contents("site"))) == []

    job = jobs(snapshot)[0]
    account, association = snapshot.table("associations")
    normal, urgent = snapshot.table("qos")
    nodes = snapshot.records("nodes")
    partition = snapshot.records("partitions")[0]
    assert job["User"] == association["user"] == snapshot.table("shares")[0]["user"]
    assert (job["Account"], account["parentname"]) == (partition["allowaccounts"], "root")
    assert (job["QOS"], urgent["preempt"]) == (urgent["name"], normal["name"])
    assert job["Reservation"] == snapshot.table("reservations")[0]["name"]
    assert f"--reservation={job['Reservation']} " in job["SubmitLine"]
    assert f"--partition={partition['partitionname']}," in job["SubmitLine"]
    assert job["Constraints"] == nodes[0]["availablefeatures"].replace(",", "|") + "*2"
    assert expand(job["NodeList"]) == [node["nodename"] for node in nodes[:2]]
    assert snapshot.settings("config")["suspendexcnodes"] == job["NodeList"] + ":1"
    assert snapshot.settings("config")["slurmctldparameters"] == "idle_on_node_suspend"


def test_a_snapshot_from_the_script_can_be_anonymised_later(slurm, since):
    subprocess.run(["sh", "-s", "raw"], input=collect_script(since=since), text=True, check=True)
    assert jobs(anonymise_snapshot("raw", "shared"))[0]["User"].startswith("user-")


def test_a_column_that_could_hold_names_is_not_passed_on(slurm, since):
    collect("raw", since).job_files[0].write_text("JobID^|^WorkDir\n" + "1^|^/home/alice\n" * 3)
    with pytest.raises(InputError, match="can't be anonymised"):
        anonymise_snapshot("raw", "shared")
    assert not Path("shared").exists()


def test_a_controller_that_does_not_answer_is_no_reason_to_leave_things_out(slurm, since):
    (slurm / "scontrol-nodes.error").write_text("slurm_load_node error: Unable to contact slurm controller")
    with pytest.raises(RunError, match="did not answer for the nodes"):
        collect("site", since)
    (slurm / "scontrol-nodes.error").unlink()
    assert len(collect("site", since).records("nodes")) == 3


@pytest.mark.parametrize("folder", ["site", "site.partial"])
def test_a_folder_of_the_users_is_left_alone(slurm, since, folder):
    Path(folder).mkdir()
    Path(folder, "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=folder):
        collect("site", since)
    assert subprocess.run(["sh"], input=collect_script("site", since), text=True, check=False).returncode == 2
    assert contents(folder) == {"thesis.tex": "mine"}


@pytest.mark.parametrize(
    ("text", "message"), [("soon", "neither"), ("90", "no unit"), ("2200-01-01", "future")]
)
def test_a_bad_date_is_refused(slurm, text, message):
    with pytest.raises(InputError, match=message):
        collect("site", text)


def test_energy_is_fetched_and_survives_anonymising(slurm, since):
    dump = (slurm / "sacct").read_text()
    (slurm / "sacct").write_text(dump.replace("Priority", "ConsumedEnergyRaw").replace("^5^", "^30000^"))
    collect("site", since)
    assert ",ConsumedEnergyRaw," in (slurm / "calls").read_text()
    anonymise_snapshot("site", "shared")
    for folder in ("site", "shared"):
        assert read(folder).jobs["power_w"].tolist() == [50, 500]
