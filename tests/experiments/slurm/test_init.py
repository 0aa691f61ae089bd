import tomllib

import pytest

from batchcast.experiments import run
from batchcast.experiments.slurm.init import init
from batchcast.workloads.errors import InputError

LOG = """\
job_id,submit,start,runtime,cores,nodes,partition
1,0,0,600,8,1,batch
2,10,10,600,4,1,gpu
3,5000,5000,60,8,1,batch
"""
TOO_LARGE = """\
job_id,submit,runtime,time_limit,cores,nodes,partition
fits,0,60,300,8,1,batch
wide,1,60,300,16,2,batch
long,2,60,360,8,1,batch
"""
NODES = """\
NodeName=c[1-4] CPUs=8 RealMemory=16384
NodeName=g1 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=batch Nodes=c[1-4]
PartitionName=gpu Nodes=g1
"""


PROGRAMS = "SuspendProgram=/off\nResumeProgram=/on\n"


@pytest.fixture
def text(tmp_path):
    def make(conf, log=LOG):
        (tmp_path / "jobs.csv").write_text(log)
        (tmp_path / "slurm.conf").write_text(conf, "utf-8")
        return init(tmp_path / "jobs.csv", tmp_path / "slurm.conf")

    return make


@pytest.fixture
def tables(text):
    return lambda *arguments: tomllib.loads(text(*arguments))


def unmodelled(scenario):
    return [line[4:] for line in scenario.splitlines() if line.startswith("#   ")]


def test_the_printed_scenario_runs_from_any_folder_as_the_log_alone_does(batchcast, tmp_path):
    (tmp_path / "jobs.csv").write_text(LOG)
    (scenario := tmp_path / "elsewhere" / "site.toml").parent.mkdir()
    scenario.write_text(batchcast("init", "jobs.csv", "--set", "timezone=Europe/Berlin").stdout)
    assert tomllib.loads(scenario.read_text())["workload"]["timezone"] == "Europe/Berlin"
    assert run(scenario).metrics == run(trace=tmp_path / "jobs.csv").metrics


def test_nodes_and_power_saving_come_from_slurm_conf(tables):
    lines = "SuspendTime=300\nResumeRate=5\nSuspendExcParts=gpu\nSuspendExcNodes=c2,c[3-4]:1"
    keys = tables(NODES + PROGRAMS + lines)
    assert [(g["hosts"], g["cores"], g["memory"], g.get("gpus")) for g in keys["cluster"]["nodes"]] == [
        ("c[1-2]", 8, "16GiB", None),
        ("c[3-4]", 8, "16GiB", None),
        ("g1", 4, "8000MiB", 2),
    ]
    assert keys["power"] == {
        "policy": "timeout",
        "idle_time": 300,
        "suspend_rate": 60,
        "resume_rate": 5,
        "exclude": [1, "g"],
        "min_nodes": {"c3": 1},
    }
    assert run(keys).metrics["jobs_finished"] == 3


@pytest.mark.parametrize("program", ["", "SuspendProgram=/off", "ResumeProgram=/on"])
def test_power_saving_needs_both_programs(tables, program):
    power = tables(f"{NODES}SuspendTime=60\nSuspendExcNodes=g1\n{program}")["power"]
    assert (power["policy"], power["exclude"]) == ("always-on", ["g"])


def test_a_partitions_times_override_the_sites_and_the_longest_wins(tables):
    lines = (
        "SuspendTime=900 SuspendTimeout=500\n"
        "PartitionName=quick Nodes=c[1-2] SuspendTime=60 SuspendTimeout=20\n"
        "PartitionName=slow Nodes=c1 SuspendTime=120 SuspendTimeout=40\n"
    )
    keys = tables(NODES + PROGRAMS + lines)
    assert [group["shutdown_time"] for group in keys["cluster"]["nodes"]] == [40, 20, 500, 500]
    assert (keys["power"]["idle_time"], keys["power"]["idle_times"]) == (900, {"quick": 60, "slow": 120})


def test_a_group_is_not_named_like_a_partition_with_other_nodes(tables):
    keys = tables(NODES + "PartitionName=g Nodes=ALL\nSuspendExcNodes=g1")
    assert keys["power"]["exclude"] == ["g1"]


@pytest.mark.parametrize(
    ("lines", "hosts"),
    [
        ("NodeName=x[1-2] State=DOWN", ""),
        ("NodeName=x[1-2] State=DOWN\nReturnToService=2", "x[1-2]"),
        ("NodeName=x[1-2] State=drain\nReturnToService=2", ""),
        ("NodeName=x[1-2] State=FUTURE", ""),
        ("NodeName=x[1-2] State=CLOUD", "x[1-2]"),
        ('NodeName=x[1-2]\nDownNodes=x1 Reason="no fan"', "x2"),
        ("NodeName=x[1-2]\nPartitionName=DEFAULT State=INACTIVE", ""),
    ],
)
def test_only_nodes_that_take_jobs_are_there(tables, lines, hosts):
    groups = tables(f"{NODES}{lines}\nPartitionName=extra Nodes=x[1-2]")["cluster"]["nodes"]
    assert "".join(group["hosts"] for group in groups[2:]) == hosts


def test_memory_is_left_out_where_slurm_ignores_it(tables):
    keys = tables(NODES + "SelectTypeParameters=CR_Core,CR_CORE_DEFAULT_DIST_BLOCK")
    assert not any("memory" in group for group in keys["cluster"]["nodes"])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("SchedulerType=sched/builtin", {"backfill": False}),
        ("SchedulerParameters=bf_interval=-1", {"backfill": False}),
        (
            "SchedulerParameters=bf_window=90,bf_max_job_test=7",
            {"bf_window": "1h 30min", "bf_max_job_test": 7},
        ),
        ("SchedulerParameters=bf_max_job_test=0", {"bf_max_job_test": None}),  # Slurm takes its default
        ("PriorityWeightFairshare=9\nPriorityDecayHalfLife=1-12", {"age_weight": 0, "half_life": "1d 12h"}),
        ("PriorityWeightAge=1\nPriorityDecayHalfLife=0", {"half_life": "0s"}),
        ("PriorityWeightJobSize=9 PriorityFavorSmall=true", {"size_weight": 9, "favor_small": True}),
        ("PriorityType=priority/basic\nPriorityWeightAge=9", {"order": "submission"}),
        (
            "PriorityWeightTRES=CPU=5.5,GRES/gpu=2048\nPriorityFlags=no_normal_qos,DEPTH_OBLIVIOUS",
            {
                "tres_weights": {"cores": 5.5, "gpus": 2_048},
                "priority_flags": ["no_normal_qos"],
                "fair_share": "depth-oblivious",
            },
        ),
        (
            'PriorityWeightFairshare=1\nPartitionName=p Nodes=g1 TRESBillingWeights="Mem=0.5,GRES/gpu=8"',
            {"billing_weights": {"p": {"cores": 0, "memory_gb": 512, "gpus": 8, "nodes": 0}}},
        ),
    ],
)
def test_the_scheduler_follows_slurm_conf(tables, lines, expected):
    keys = tables(NODES + lines)
    assert {key: keys["scheduler"].get(key) for key in ("policy", *expected)} == {
        "policy": "slurm"
    } | expected
    assert run(keys).metrics["jobs_finished"] == 3


def test_only_lower_tiers_give_way_and_each_in_its_own_manner(tables):
    lines = (
        "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\nAuthInfo=cred_expire=9\n"
        "PartitionName=safe Nodes=g1 PreemptMode=OFF\n"
        "PartitionName=spare Nodes=g1 PreemptMode=cancel GraceTime=30\n"
        "PartitionName=owner Nodes=ALL Priority=4\n"
    )
    keys = tables(NODES + lines)
    assert keys["partitions"] == {
        "batch": {"preempt_mode": "requeue"},
        "gpu": {"preempt_mode": "requeue"},
        "spare": {"preempt_mode": "cancel", "grace_time": 30},
        "owner": {"tier": 4},
    }
    assert keys["scheduler"]["requeue_delay"] == 10


@pytest.mark.parametrize(
    ("lines", "jobs", "late"),
    [
        # Whole nodes, although another partition shares them.
        ("Nodes=n1 OverSubscribe=EXCLUSIVE\nPartitionName=q Nodes=ALL", "p,1,1 p,1,1", [1]),
        # Without backfilling, a job that waits holds up only the nodes of its own partition.
        ("Nodes=n1\nPartitionName=q Nodes=n2\nSchedulerType=sched/builtin", "p,4,1 p,4,1 q,4,1", [1]),
        # Two cores on two nodes are a larger job than three cores on one.
        ("Nodes=ALL\nPriorityWeightJobSize=1000", "p,8,2 p,4,1 p,2,2", [1, 2]),
    ],
)
def test_jobs_start_as_they_would_in_slurm(tables, lines, jobs, late):
    rows = [f"{at},{at * 60},3600,3600,{job}" for at, job in enumerate(jobs.split())]
    log = "\n".join(["job_id,submit,runtime,time_limit,partition,cores,nodes", *rows])
    waits = run(tables(f"NodeName=n[1-2] CPUs=4\nPartitionName=p {lines}", log)).jobs["wait"]
    assert list(waits.index[waits > 600]) == late
    if len(late) == 2:
        assert waits[2] < 3_600 < waits[1]


def test_a_partitions_limits_reject_jobs(tables):
    keys = tables(NODES.replace("Nodes=c[1-4]", "Nodes=c[1-4] MaxNodes=1 MaxTime=5"), TOO_LARGE)
    assert list(run(keys).jobs["outcome"] == "rejected") == [False, True, True]


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("PartitionName=p Nodes=g1 OverSubscribe=FORCE:4", "OverSubscribe=FORCE:4 (partition p)"),
        ("PartitionName=p Nodes=g1 MaxCPUsPerNode=2", "MaxCPUsPerNode=2 (partition p)"),
        ("PartitionName=p Nodes=g1 LLN=YES", "LLN=YES (partition p)"),
        ("PartitionName=p Nodes=g1 ExclusiveUser=YES", "ExclusiveUser=YES (partition p)"),
        ("PartitionName=p Nodes=g1 PowerDownOnIdle=YES", "PowerDownOnIdle=YES (partition p)"),
        ("PartitionName=p Nodes=g1 AllowAccounts=art", "AllowAccounts=art (partition p)"),
        ("NodeName=x Gres=fpga:2\nPartitionName=p Nodes=x", "Gres=fpga:2 (nodes x)"),
        ("SchedulerParameters=bf_window=9,bf_busy_nodes", "SchedulerParameters=bf_busy_nodes"),
        ("SelectTypeParameters=CR_Core,CR_LLN", "SelectTypeParameters=CR_LLN"),
        ("SlurmctldParameters=power_save_interval=30", "SlurmctldParameters=power_save_interval=30"),
        ("PriorityWeightQOS=5", "PriorityWeightQOS=5"),
        ("PriorityWeightTRES=cpu=1,license/x=5", "PriorityWeightTRES=license/x=5"),
        ("PreemptType=preempt/qos\nPreemptMode=CANCEL", "PreemptType=preempt/qos"),
        ("PreemptMode=GANG", "PreemptMode=GANG"),
        ("AccountingStorageEnforce=safe", "AccountingStorageEnforce=safe"),
        ("TopologyPlugin=topology/tree", "TopologyPlugin=topology/tree"),
        ("Licenses=matlab:4", "Licenses=matlab:4"),
        ("SuspendExcStates=DOWN", "SuspendExcStates=DOWN"),
        ("OverTimeLimit=UNLIMITED", "OverTimeLimit=UNLIMITED"),
        ("KeyOfALaterSlurm=3", "KeyOfALaterSlurm=3"),
    ],
)
def test_what_is_not_modelled_is_listed(text, line, shown):
    assert any(found.startswith(shown) for found in unmodelled(text(NODES + line)))


def test_what_is_modelled_or_beside_the_point_is_not_listed(text):
    lines = (
        "SlurmctldHost=a\nMpiDefault=pmix\nAuthType=auth/munge\nTopologyPlugin=topology/none\nKillWait=30\n"
        "SlurmctldParameters=enable_configless\nSchedulerParameters=bf_window=9\nSuspendRate=3\n"
        "NodeName=x NodeAddr=10.0.0.1 State=UNKNOWN\nPartitionName=p Nodes=x Hidden=YES LLN=NO MaxTime=5\n"
    )
    assert unmodelled(text(NODES + lines)) == []


def test_odd_names_stay_names(tables):
    name = 'a\\b"c\x1b[2J{{7*7}}.é'
    keys = tables(f"NodeName=n1 CPUs=8\nPartitionName={name} Nodes=n1 MaxNodes=1 LLN=YES")
    assert keys["cluster"]["nodes"][0]["partitions"] == list(keys["partitions"]) == [name]


@pytest.mark.parametrize("line", ["ResumeRate=fast", "PriorityWeightAge=1 PriorityFavorSmall=maybe"])
def test_a_bad_setting_is_named(tables, line):
    with pytest.raises(InputError, match=r"slurm\.conf, line 5: \w+ must be"):
        tables(NODES + line)


@pytest.mark.parametrize(
    ("value", "expected", "listed"),
    [
        ("=bf_max_job_user=15,bf_window=2880", {"bf_max_job_user": 15, "bf_window": "2d"}, []),
        ("bf_window=60;BF_INTERVAL=5;defer", {"bf_window": "1h", "bf_interval": "5s"}, ["defer"]),
        ('"bf_window=60 bf_interval=5"', {"bf_window": "1h", "bf_interval": "5s"}, []),
        ("bf_window=60,bf_window=120", {"bf_window": "1h"}, []),
        ("bf_window=60min,bf_max_job_test=1k", {"bf_window": "1h", "bf_max_job_test": 1}, []),
        ("bf_window=long,sched_interval=0", {"sched_interval": "1s"}, []),
        ("bf_max_job_user_part=3", {"bf_max_job_user_part": 3}, []),
        ("bf_max_job_user=3,bf_max_job_assoc=4", {"bf_max_job_assoc": 4}, []),
        ("nohold_on_prolog_fail,preempt_youngest_first", {}, []),
    ],
)
def test_scheduler_parameters_are_found_as_slurm_finds_them(text, value, expected, listed):
    scenario = text(f"{NODES}SchedulerParameters={value}")
    assert tomllib.loads(scenario)["scheduler"] == {"policy": "slurm", "order": "submission"} | expected
    assert unmodelled(scenario) == [f"SchedulerParameters={name}" for name in listed]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("CPU=1000.0,Mem=250.5", {"cores": 1_000, "memory": 250.5}),
        ("cpu=1e3,mem=2048G,node=.5", {"cores": 1_000, "memory": 2, "nodes": 0.5}),
        ("GRES/gpu=2k", {"gpus": 2 / 1_024}),  # 2 for each 1,024
    ],
)
def test_weights_of_resources_may_have_decimals_and_units(tables, weights, expected):
    assert tables(f"{NODES}PriorityWeightTRES={weights}")["scheduler"]["tres_weights"] == expected


@pytest.mark.parametrize(
    ("nodes", "weights", "flags", "expected", "listed"),
    [
        ("a1", "GRES/gpu:a100=64,GRES/gpu:t4=4", "", {"gpus": 64}, False),
        ("a1", "GRES/gpu=2,GRES/gpu:A100=64", "", {"gpus": 66}, False),
        ("a1", "GRES/gpu=2,GRES/gpu:a100=64", "MAX_TRES", {"gpus": 64}, False),
        ("a1", "GRES/gpu=2,GRES/gpu:a100=64", "MAX_TRES_GRES", {"gpus": 66}, False),
        ("a1,t1", "GRES/gpu=2", "", {"gpus": 2}, False),
        ("a1,t1", "GRES/gpu:a100=64,GRES/gpu:t4=4", "", {"gpus": 19, "gpus:a100": 64, "gpus:t4": 4}, True),
        ("a1", "license/x=5", "", {"gpus": 0}, True),
    ],
)
def test_gpus_are_billed_by_their_types(text, nodes, weights, flags, expected, listed):
    scenario = text(
        f"{NODES}NodeName=a1 Gres=gpu:a100:1\nNodeName=t1 Gres=gpu:t4:3\nPriorityWeightFairshare=1\n"
        f"PriorityFlags={flags}\nPartitionName=p Nodes={nodes} TRESBillingWeights=CPU=1,{weights}"
    )
    keys = tomllib.loads(scenario)
    assert keys["scheduler"]["billing_weights"]["p"] == {"cores": 1, "memory_gb": 0, "nodes": 0} | expected
    assert keys["scheduler"].get("priority_flags", []) == flags.lower().split()
    assert any(line.startswith("TRESBillingWeights") for line in unmodelled(scenario)) == listed
    assert run(keys).metrics["jobs_finished"] == 3


def test_a_node_with_two_types_of_gpu_takes_jobs_that_ask_for_either(text):
    scenario = text(
        "NodeName=m1 CPUs=8 Gres=gpu:big:1,gpu:slice:7\nNodeName=g1 CPUs=8 Gres=gpu:big:4\n"
        "NodeName=t1 CPUs=8 Gres=gpu:t4:4\nPartitionName=mixed Nodes=m1\nPartitionName=other Nodes=g1,t1",
        "job_id,submit,runtime,cores,gpus,partition,gpu_type\n"
        + "".join(f"{name},0,600,1,1,mixed,{name}\n" for name in ("big", "slice", "t4")),
    )
    assert list(run(tomllib.loads(scenario)).jobs["outcome"]) == ["finished", "finished", "rejected"]
    assert "one pool" in unmodelled(scenario)[0]


def test_a_partition_may_have_memory_counted_otherwise_than_the_site(tables):
    nodes = NODES.replace("Nodes=g1", "Nodes=g1 SelectTypeParameters=CR_Core")
    groups = tables(nodes + "SelectTypeParameters=CR_Core_Memory")["cluster"]["nodes"]
    assert ["memory" in group for group in groups] == [True, False]


def test_the_settings_that_matter_come_first_and_minor_ones_share_a_line(text):
    lines = "JobSubmitPlugins=lua\nMaxMemPerCPU=9\nDefMemPerCPU=5\nProlog=/a\nEpilog=/b\nLicenses=x:1\n"
    assert [line.partition(": ")[0] for line in unmodelled(text(NODES + lines))] == [
        "Licenses=x:1",
        "JobSubmitPlugins=lua, MaxMemPerCPU=9",
        "Prolog=/a, Epilog=/b",
    ]


@pytest.mark.parametrize(("tasks", "listed"), [(20, False), (21, True)])
def test_slurms_default_limit_on_planning_arrays_is_listed_for_larger_ones(text, tasks, listed):
    log = "job_id,submit,runtime,cores,array_job\n" + "".join(f"{n},0,60,1,7\n" for n in range(tasks))
    assert ("bf_max_job_array_resv=20" in text(NODES, log)) == listed


def test_a_limit_that_another_log_breaks_is_kept_and_named(text):
    scenario = text(NODES.replace("Nodes=c[1-4]", "Nodes=c[1-4] MaxTime=5"), TOO_LARGE)
    assert "max_time=5min (partition batch): the log reaches 6min; the replay rejects such jobs" in scenario


EXCLUSIVE = "NodeName=n1 CPUs=4\nPartitionName=p Nodes=n1 OverSubscribe=EXCLUSIVE\n"


def two_small_jobs(partition):
    return f"job_id,submit,runtime,cores,partition\n1,0,3600,1,{partition}\n2,60,3600,1,{partition}\n"


def test_a_what_if_can_turn_off_an_exclusive_partition(tables):
    scenario = tables(EXCLUSIVE, two_small_jobs("p"))
    assert run(scenario).jobs["wait"].max() > 3_000
    assert run(scenario, settings={"partitions.p.exclusive": False}).jobs["wait"].max() < 60


@pytest.mark.parametrize("partition", ["", "gone"])
def test_an_exclusive_partitions_nodes_stay_whole_for_a_log_that_never_names_it(tables, partition):
    assert run(tables(EXCLUSIVE, two_small_jobs(partition))).jobs["wait"].max() > 3_000
