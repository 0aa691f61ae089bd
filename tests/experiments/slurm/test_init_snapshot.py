"""`init` on snapshots that are written here, in the layout of a current Slurm's commands."""

import math
import tomllib

import pytest

from batchcast.experiments import run
from batchcast.experiments.slurm.collecting import _queries, anonymise_snapshot
from batchcast.experiments.slurm.init import init
from batchcast.workloads.errors import InputError

T = 1_772_323_200  # 2026-03-01, 00:00 UTC
HOUR = 3_600
DAY = 24 * HOUR
HEADERS = {query.name: query.header for query in (*_queries.SITE, _queries.USAGE)}
FAIR_SHARE = {
    "PriorityType": "priority/multifactor",
    "PriorityWeightFairShare": 1,
    "PriorityDecayHalfLife": "1-0",
}


def job(start=0, runtime=HOUR, cores=4, **fields):
    times = {"Submit": T + start, "Eligible": T + start, "Start": T + start, "End": T + start + runtime}
    owners = {"User": "ann", "Account": "art", "Partition": "main", "QOS": "normal"}
    sizes = {"NNodes": 1, "NCPUS": cores, "AllocTRES": f"billing={cores},cpu={cores},node=1"}
    rest = {"ElapsedRaw": runtime, "TimelimitRaw": runtime // 60, "State": "COMPLETED", "NodeList": "n1"}
    return times | owners | sizes | rest | fields


def lines(header, rows, delimiter="|"):
    titles = header.replace(",", "|").split("|")
    rows = [titles, *([str(row.get(title, "")) for title in titles] for row in rows)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def association(account, user="", **fields):
    return {"Cluster": "vega", "Account": account, "User": user, "Share": 1} | fields


@pytest.fixture
def snapshot(tmp_path):
    def write(jobs=None, config=None, partition="", days=2, files=None, **tables):
        config = {"ClusterName": "vega", "AccountingStorageEnforce": "associations,limits"} | (config or {})
        jobs = [row | {"JobID": at, "JobIDRaw": at} for at, row in enumerate(jobs or [job()], 1)]
        tables = {"qos": [{"Name": "normal"}], "associations": [association("art", "ann")]} | tables
        texts = {
            "snapshot.txt": f"Format=1\nCluster=vega\nSince={T}\nUntil={T + days * DAY}\n"
            "TimeZone=Europe/Oslo",
            "jobs/2026-03-01.txt": lines(f"{_queries.JOB_FIELDS},SubmitLine", jobs, "^|^"),
            "config.txt": "".join(f"{key:24}= {value}\n" for key, value in config.items()),
            "nodes.txt": "".join(
                f"NodeName=n{n} CPUEfctv=4 CPUTot=6 Gres=(null) Weight=1 State=DOWN Reason=Weight=9\n"
                for n in (1, 2, 3)
            ),
            "partitions.txt": f"PartitionName=main {partition} Nodes=n[1-3] QoS=N/A SuspendTime=GLOBAL",
        }
        texts |= {f"{name}.txt": lines(HEADERS[name], rows) for name, rows in tables.items()}
        for name, text in (texts | (files or {})).items():
            (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / name).write_text(text)
        return tmp_path / "site"

    return write


def tables(folder):
    return tomllib.loads(init(folder))


LIMITED = {
    "qos": [
        {"Name": "normal", "MaxJobsPerUser": 1, "GrpTRES": "cpu=9,mem=1.50T", "GrpTRESRunMins": "cpu=600"},
        {"Name": "short", "MaxWall": "02:00:00", "MaxTRESPerUser": "gres/gpu=2,gres/gpu:a100=1"},
    ],
    "associations": [
        association("root"),
        association("arts", ParentName="root", GrpJobs=7, MaxJobs=3, Share=5),
        association("art", ParentName="arts", MaxJobs=3, Share="parent"),
        association("art", "ann", MaxJobs=3),
        association("elsewhere", Cluster="other"),
    ],
}


def test_limits_come_from_the_database(snapshot):
    folder = snapshot([job(), job()], partition="QoS=short MaxTime=1-00:00:00", **LIMITED)
    keys = tables(folder)
    assert keys["qos"]["normal"] == {
        "priority": 0,
        "max_jobs_per_user": 1,
        "max_cores": 9,
        "max_memory": "1536GiB",
        "max_core_hours": 10,
    }
    assert keys["partitions"]["main"] == {"max_time": "1d", "qos": "short"}
    assert keys["qos"]["short"] == {"priority": 0, "max_time": "2h", "max_gpus_per_user": 2}
    assert keys["accounts"] == {
        "root": {"shares": 1},
        "arts": {"shares": 5, "max_jobs": 7},
        "art": {
            "parent": "arts",
            "shares": "parent",
            "users": {"ann": {"shares": 1, "max_jobs_per_user": 3}},
        },
    }
    assert "MaxTRESPerUser=gres/gpu:a100=1 (QOS short)" in init(folder)
    assert [(group["count"], group["cores"]) for group in keys["cluster"]["nodes"]] == [(3, 4)]
    assert list(run(keys).jobs["wait"] >= HOUR) == [False, True]


def test_limits_that_slurm_does_not_enforce_are_left_out(snapshot):
    text = init(
        snapshot(config={"AccountingStorageEnforce": "associations,qos"}, partition="QoS=short", **LIMITED)
    )
    assert "\nmax_" not in text
    assert "AccountingStorageEnforce lacks `limits`" in text


def test_todays_limits_reject_no_job_that_is_known_to_have_run(snapshot):
    associations = [association("art", GrpJobs=0), association("art", "ann", MaxTRESPerJob="cpu=2,node=1")]
    folder = snapshot(partition="MaxTime=00:30:00 State=INACTIVE", associations=associations)
    keys = tables(folder)
    assert keys["accounts"]["art"] == {"shares": 1, "users": {"ann": {"shares": 1, "max_nodes_per_job": 1}}}
    assert "max_jobs=0 (account art)" in init(folder)
    assert run(keys).metrics["jobs_rejected"] == 0


def test_a_limit_that_a_qos_overrides_is_not_contradicted(snapshot):
    qos = [{"Name": "normal", "MaxWall": "02:00:00"}]
    keys = tables(snapshot(qos=qos, associations=[association("art", "ann", MaxWall="00:10:00")]))
    assert keys["accounts"]["art"]["users"]["ann"]["max_time"] == "10min"


def test_a_qos_preempts_only_those_that_can_give_way(snapshot):
    qos = [
        {"Name": "normal", "PreemptMode": "cluster", "GraceTime": "00:02:00"},
        {"Name": "paused", "PreemptMode": "suspend"},
        {"Name": "urgent", "Preempt": "normal,paused", "PreemptMode": "cluster"},
    ]
    config = {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE", "JobRequeue": 0}
    folder = snapshot(config=config, qos=qos)
    assert tables(folder)["qos"]["urgent"]["preempt"] == ["normal"]
    assert tables(folder)["qos"]["normal"] == {"priority": 0, "preempt_mode": "cancel", "grace_time": 120}
    assert "PreemptMode=SUSPEND (QOS paused)" in init(folder)


def test_earlier_usage_is_what_the_logs_own_jobs_do_not_explain(snapshot):
    # After two half-lives, a quarter is left of 80,000. The job was billed 2 x 4 during the first.
    left_of_job = 2 * 4 * DAY / math.log(2) * (1 / 2 - 1 / 4)
    folder = snapshot(
        [job(runtime=DAY)],
        FAIR_SHARE,
        qos=[{"Name": "normal", "UsageFactor": "2.000000"}],
        shares=[{"Account": " art", "User": "ann", "RawUsage": round(20_000 + left_of_job)}],
    )
    assert tables(folder)["accounts"]["art"]["users"]["ann"]["usage"] == pytest.approx(80_000, abs=5)


def test_for_a_long_log_it_comes_from_the_weeks_before(snapshot):
    rows = [
        {"Accounts": "art", "Login": "ann", "TresName": name, "Used": used}
        for name, used in (("cpu", 1), ("billing", 1_000_000))
    ]
    files = {f"usage/{T - 2 * DAY}_{T - DAY}.txt": lines(HEADERS["usage"], rows)}
    keys = tables(snapshot(config=FAIR_SHARE, days=30, files=files, shares=[]))
    mean_decay = (1 / 2 - 1 / 4) / math.log(2)
    assert keys["accounts"]["art"]["users"]["ann"]["usage"] == round(1_000_000 * mean_decay)


def event(host, state, start, end=None):
    ends = {"Start": T + start, "End": "Unknown" if end is None else T + end}
    return {"Event": "Node", "NodeName": host, "State": state} | ends


def test_outages_are_joined_and_power_saving_is_none(snapshot):
    events = [
        event("n1", "DRAIN", HOUR, 2 * HOUR),  # recorded when the job on it ended
        event("n2", "DRAIN*", HOUR, 2 * HOUR),
        event("n2", "DOWN", 2 * HOUR, 3 * HOUR),
        event("n3", "DOWN*", HOUR, 3 * HOUR),
        event("n3", "IDLE~", 4 * HOUR),
    ]
    assert tables(snapshot(events=events))["events"]["outages"] == [
        {"from": "2026-03-01T01:30:00+01:00", "to": "2026-03-01T03:00:00+01:00", "nodes": "n1"},
        {"from": "2026-03-01T02:00:00+01:00", "to": "2026-03-01T04:00:00+01:00", "nodes": "n[2-3]"},
    ]


def test_nodes_come_and_go_with_the_clusters_records(snapshot):
    events = [
        {"Event": "Cluster", "Start": T - DAY, "ClusterNodes": "n[1-2],old[1-2]"},
        {"Event": "Cluster", "Start": T + DAY, "ClusterNodes": "n[1-3]"},
    ]
    jobs = [job(NodeList="old1", cores=6), job(60, NodeList="old1", cores=2), job(2 * HOUR, NodeList="old2")]
    keys = tables(snapshot(jobs, events=events))
    midnight = "2026-03-02T01:00:00+01:00"
    assert [(g["hosts"], g["cores"], g.get("added"), g.get("retired")) for g in keys["cluster"]["nodes"]] == [
        ("n[1-2]", 4, None, None),
        ("n3", 4, midnight, None),
        ("old[1-2]", 8, None, midnight),
    ]
    assert run(keys).metrics["jobs_finished"] == 3


def test_reservations_hold_nodes_for_the_jobs_that_name_them(snapshot):
    period = {"Start": T - 60, "End": T + 4 * HOUR}
    reservations = [
        {"Name": "class", "NodeNames": "n[1-2]", "TRES": "cpu=4", "Associations": "7"} | period,
        {"Name": "magnet", "NodeNames": "n2", "Flags": "MAGNETIC", "Associations": "7"} | period,
        {"Name": "fix", "NodeNames": "n3", "Flags": "MAINT,SPEC_NODES"} | period,
        {"Name": "licences", "TRES": "license/x=2"} | period,
    ]
    later = f"ReservationName=next StartTime={T + 3 * DAY} EndTime={T + 4 * DAY} Nodes=n1 Flags=MAINT"
    folder = snapshot(
        [job(SubmitLine="sbatch --reservation=class"), job(), job(User="bob", Account="")],
        reservations=reservations,
        associations=[association("art", "ann", ID=7)],
        files={"reservations-now.txt": later},
    )
    keys = tables(folder)
    assert [(one["nodes"], one.get("users")) for one in keys["events"]["reservations"]] == [
        ("n1", None),
        ("n2", ["ann"]),
        ("n3", None),
        ("n1", None),
    ]
    assert "reservation licences" in init(folder)
    assert list(run(keys).jobs["wait"] > HOUR) == [False, False, True]


def test_the_files_fill_in_what_scontrol_gets_wrong_and_anonymising_keeps_that(snapshot, tmp_path):
    config = FAIR_SHARE | {"PriorityFlags": "NO_NORMAL_ALL", "SuspendProgram": "/off", "ResumeProgram": "/on"}
    files = {
        "partitions.txt": "PartitionName=main Nodes=n[1-3]",
        "conf/slurm.conf": "PriorityFlags=NO_NORMAL_PART\nPartitionName=main SuspendTime=77",
    }
    folder = snapshot(config=config | {"SuspendRate": "5 nodes/min"}, files=files)
    for keys in (tables(folder), tables(anonymise_snapshot(folder, tmp_path / "shared").folder)):
        assert keys["scheduler"]["priority_flags"] == ["no_normal_part"]
        assert (keys["power"]["idle_time"], keys["power"]["suspend_rate"]) == (77, 5)


def test_with_only_jobs_the_nodes_are_inferred_and_the_loss_is_named(snapshot):
    text = init(snapshot(files={"nodes.txt": "", "left-out.txt": "Left out of the snapshot: the nodes."}))
    assert "# Left out of the snapshot: the nodes." in text
    assert run(tomllib.loads(text)).metrics["jobs_finished"] == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"qos.txt": "Name|Priority\nnormal|high"}, r"qos\.txt: Priority must be a whole number"),
        ({"qos.txt": "Name|Priority\nnormal"}, r"qos\.txt, line 2"),
        ({"qos.txt": "Name;Priority\nnormal;1"}, r"qos\.txt: its first line must be titles"),
        ({"snapshot.txt": "Format=9\nSince=1\nUntil=2"}, "a later batchcast"),
    ],
)
def test_a_damaged_snapshot_is_refused(snapshot, files, message):
    with pytest.raises(InputError, match=message):
        init(snapshot(files=files))


def test_a_qos_limit_on_time_holds_under_a_longer_one_of_the_partition(snapshot):
    keys = tables(snapshot([job(), job(runtime=2 * HOUR)], partition="MaxTime=1-00:00:00"))
    keys["qos"]["normal"]["max_time"] = "1h"
    assert list(run(keys).jobs["outcome"]) == ["finished", "rejected"]


def test_the_flags_by_which_a_qos_overrides_a_partition_are_followed(snapshot):
    qos = [
        {"Name": "base", "MaxTRESPerUser": "cpu=4"},
        {"Name": "normal", "MaxTRESPerUser": "cpu=8", "Flags": "OverPartQOS,PartitionTimeLimit"},
    ]
    folder = snapshot([job(), job()], partition="QoS=base MaxTime=00:10:00", qos=qos)
    assert "Not modelled" not in init(folder)
    assert "The log breaks" not in init(folder)
    assert tables(folder)["partitions"]["main"] == {"max_time": "10min", "qos": "base"}
    assert run(tables(folder)).jobs["wait"].max() < 60


def test_a_relative_qos_has_percentages_of_the_cluster_or_of_its_partition(snapshot):
    limits = {"Flags": "Relative", "GrpTRES": "cpu=70,mem=50M,node=200", "MaxJobsPerUser": 5}
    files = {
        "nodes.txt": "".join(f"NodeName=n{n} CPUEfctv=4 RealMemory=2048\n" for n in (1, 2, 3)),
        "partitions.txt": "PartitionName=main Nodes=n[1-3]\nPartitionName=few Nodes=n1 QoS=few",
    }
    qos = tables(snapshot(qos=[{"Name": "normal"} | limits, {"Name": "few"} | limits], files=files))["qos"]
    keys = ("max_cores", "max_memory", "max_nodes", "max_jobs_per_user")
    assert [qos["normal"][key] for key in keys] == [8, "3GiB", 3, 5]
    assert [qos["few"][key] for key in keys] == [2, "1GiB", 1, 5]


@pytest.mark.parametrize(
    ("setting", "whole_nodes", "listed"),
    [
        ("Exclusive=NODE", True, False),
        ("Exclusive=NO", False, False),
        ("Exclusive=USER", False, True),
        ("Exclusive=TOPO", True, True),
        ("ExclusiveTopo=YES", True, True),
    ],
)
def test_a_partition_may_be_exclusive_in_the_words_of_any_version(snapshot, setting, whole_nodes, listed):
    folder = snapshot(partition=f"{setting} OverSubscribe=NO")
    assert tables(folder).get("partitions", {}).get("main", {}).get("exclusive", False) == whole_nodes
    assert (setting in init(folder)) == listed


def broken(folder):
    return [line[4:] for line in init(folder).splitlines() if line.startswith("# - ")]


@pytest.mark.parametrize(
    ("qos", "user", "line"),
    [
        ({"MaxJobsPerUser": 1}, {}, "max_jobs_per_user=1 (QOS normal): the log reaches 3"),
        ({"GrpTRES": "cpu=5"}, {}, "max_cores=5 (QOS normal): the log reaches 6"),
        ({"MaxTRESPerAccount": "node=1"}, {}, "max_nodes_per_account=1 (QOS normal): the log reaches 2"),
        ({}, {"GrpJobs": 2}, "max_jobs=2 (user ann in account art): the log reaches 3"),
        ({"MaxTRESPerUser": "node=2", "GrpJobs": 3}, {}, None),  # two of them share a node
        ({"MaxJobsPerUser": 3}, {"MaxJobs": 1}, None),
    ],
)
def test_a_limit_that_the_log_breaks_is_said_to_be_newer(snapshot, caplog, qos, user, line):
    jobs = [job(cores=2), job(60, cores=2), job(120, cores=2, NodeList="n2"), job(HOUR + 120, cores=2)]
    folder = snapshot(jobs, qos=[{"Name": "normal"} | qos], associations=[association("art", "ann", **user)])
    assert broken(folder) == ([f"{line}, and is last beyond it on 2026-03-01"] if line else [])
    assert ("newer than the log" in caplog.text) == bool(line)


def test_jobs_that_follow_each_other_or_are_of_different_users_break_no_limit(snapshot):
    jobs = [job(), job(HOUR), job(User="bob", NodeList="n2")]
    assert broken(snapshot(jobs, qos=[{"Name": "normal", "MaxJobsPerUser": 1}])) == []


def test_a_limit_is_checked_when_the_one_that_overrode_it_is_left_out(snapshot):
    qos = [{"Name": "normal", "MaxWall": "00:20:00"}]
    folder = snapshot(qos=qos, associations=[association("art", "ann", MaxWall="00:10:00")])
    assert run(tables(folder)).metrics["jobs_rejected"] == 0


def unmodelled(folder):
    return [line[4:] for line in init(folder).splitlines() if line.startswith("#   ")]


def test_the_settings_of_other_files_than_slurm_conf_are_not_listed(snapshot):
    config = (
        "Configuration data as of 2026-03-03T00:00:00\nLicenses = x:1\nEpilog[0] = /e\nWaitTime = 0 sec\n"
        "\nCgroup Support Configuration:\nAllowedRAMSpace = 100.0%\nConstrainCores = yes\n"
        "\nMPI Plugins Configuration:\nPMIxTimeout = 300\n\nSlurmctld(primary) at a is UP\n"
    )
    lines = unmodelled(snapshot(files={"config.txt": config}))
    assert [line.partition("=")[0] for line in lines] == ["Licenses", "Epilog[0]"]


def test_every_column_of_a_qos_is_followed_or_listed(snapshot):
    qos = (
        "Name|LimitFactor|MinPrioThreshold|MaxTRESRunMinsPerUser|MaxTRESRunMinsPerAccount|Flags\n"
        "normal|2.000000|50|cpu=600,gres/gpu=5|cpu=1200|NoReserve,DenyOnLimit"
    )
    folder = snapshot(files={"qos.txt": qos})
    assert tables(folder)["qos"]["normal"] == {
        "priority": 0,
        "limit_factor": 2,
        "max_core_hours_per_user": 10,
        "max_core_hours_per_account": 20,
    }
    listed = "\n".join(unmodelled(folder))
    assert all(text in listed for text in ("MinPrioThreshold=50", "=gres/gpu=5", "NoReserve", "what is left"))


def test_a_limit_on_core_hours_that_would_hold_back_the_logs_own_schedule_is_left_out(snapshot):
    # When the second starts, the first has 1 of its 4 core-hours left, so Slurm counts 5.
    jobs = [job(), job(45 * 60, NodeList="n2")]
    folder = snapshot(jobs, qos=[{"Name": "normal", "GrpTRESRunMins": "cpu=300"}])
    assert run(tables(folder)).jobs["wait"].max() < 60
    assert broken(folder) == []
    assert any(line.startswith("max_core_hours=5") for line in unmodelled(folder))


def test_the_limits_of_an_association_for_one_partition_hold_in_no_other(snapshot):
    rows = [
        association("art", "ann", Partition="debug", MaxJobs=1, MaxWall="02:00:00"),
        association("art", "ann", MaxJobs=5, MaxWall="02:00:00"),
    ]

    def limits(*partitions):
        folder = snapshot([job(Partition=name) for name in partitions], associations=rows)
        return tables(folder)["accounts"]["art"]["users"]["ann"], len(unmodelled(folder))

    shared = {"shares": 1, "max_time": "2h"}
    assert limits("main") == (shared | {"max_jobs_per_user": 5}, 0)
    assert limits("debug") == (shared | {"max_jobs_per_user": 1}, 0)
    assert limits("main", "debug") == (shared, 1)


@pytest.mark.parametrize(("version", "is_old"), [("22.05.8", True), ("23.02.7", True), ("23.11.1", False)])
def test_defaults_are_those_of_the_snapshots_version(snapshot, version, is_old):
    files = {
        "snapshot.txt": f"Format=1\nVersion={version}\nSince={T}\nUntil={T + DAY}",
        "conf/slurm.conf": "NodeName=n[1-3] CPUs=4\nPartitionName=main Nodes=ALL\nPriorityWeightAge=5",
    }
    folder = snapshot(files=files)
    (folder / "config.txt").unlink()
    keys = tables(folder)
    assert keys["cluster"]["nodes"][0].get("exclusive", False) == is_old
    assert (keys["scheduler"]["order"] == "submission") == is_old


@pytest.mark.parametrize(("version", "delay"), [("25.05.3", 121), ("25.11.0", 6)])
def test_requeue_delay_counts_only_where_slurm_knows_it(snapshot, version, delay):
    config = {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE", "SLURM_VERSION": version}
    qos = [{"Name": "normal"}, {"Name": "urgent", "Preempt": "normal"}]
    keys = tables(snapshot(config=config | {"SchedulerParameters": "requeue_delay=5"}, qos=qos))
    assert keys["scheduler"]["requeue_delay"] == delay


def reservation(name, nodes="n[1-3]", start=10 * HOUR, **fields):
    return {"Name": name, "NodeNames": nodes, "Start": T + start, "End": T + 20 * HOUR} | fields


@pytest.mark.parametrize(
    ("fields", "first", "announced"),
    [
        ({"Flags": "MAINT,IGNORE_JOBS"}, {}, "01:30"),  # between the job's start and its end
        ({"Flags": "MAINT"}, {}, "02:30"),  # between its end and the next arrival
        ({"Flags": "MAINT"}, {"TimelimitRaw": "UNLIMITED"}, "02:30"),
        ({"Flags": "MAINT"}, {"TimelimitRaw": 600}, None),
        ({"NodeNames": "n[2-3]"}, {}, None),
        ({"TRES": "cpu=8"}, {}, None),
        ({}, {"Reservation": "fix"}, None),
    ],
)
def test_a_reservation_is_not_known_before_the_log_shows_that_it_can_have_been(
    snapshot, fields, first, announced
):
    held = job(20 * HOUR, Submit=T + 2 * HOUR, Eligible=T + 2 * HOUR, TimelimitRaw=600, NodeList="n2")
    jobs = [job(**{"TimelimitRaw": 601} | first), held]
    folder = snapshot(jobs, reservations=[reservation("fix", **fields)])
    keys = tables(folder)
    moment = announced and f"2026-03-01T{announced}:00+01:00"
    assert keys["events"]["reservations"][0].get("announced") == moment
    assert ("short notice" in init(folder)) == bool(announced)
    if announced:
        assert list(run(keys).jobs["wait"]) == pytest.approx([0, 18 * HOUR], abs=60)


def test_a_floating_reservation_or_one_of_a_few_cores_closes_no_node(snapshot):
    rows = [reservation("ahead", Flags="TIME_FLOAT"), reservation("few", "n1", TRES="cpu=1")]
    folder = snapshot(reservations=rows)
    assert "events" not in tables(folder)
    assert len(unmodelled(folder)) == 2


def test_the_jobs_of_an_overlapping_reservation_get_its_nodes(snapshot):
    rows = [reservation("wide", start=-60), reservation("inner", "n1", start=-60, Flags="OVERLAP")]
    folder = snapshot([job(Reservation="inner")], reservations=rows)
    assert run(tables(folder)).jobs["wait"].max() < 60
