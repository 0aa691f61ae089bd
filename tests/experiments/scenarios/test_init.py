import tomllib

import pytest

from batchcast.experiments import run
from batchcast.experiments.scenarios.init import init
from batchcast.workloads.errors import InputError

LOG = """\
job_id,submit,start,runtime,cores,nodes,partition
1,0,0,600,8,1,batch
2,10,10,600,4,1,gpu
3,5000,5000,60,8,1,batch
"""
NODES = """\
NodeName=c[1-4] CPUs=8 RealMemory=16384
NodeName=g1 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=batch Nodes=c[1-4]
PartitionName=gpu Nodes=g1
"""


@pytest.fixture
def tables(tmp_path):
    def make(conf):
        (tmp_path / "jobs.csv").write_text(LOG)
        (tmp_path / "slurm.conf").write_text(conf, "utf-8")
        return tomllib.loads(init(tmp_path / "jobs.csv", tmp_path / "slurm.conf"))

    return make


def test_the_printed_scenario_runs_from_any_folder_as_the_log_alone_does(batchcast, tmp_path):
    (tmp_path / "jobs.csv").write_text(LOG)
    (scenario := tmp_path / "elsewhere" / "site.toml").parent.mkdir()
    scenario.write_text(batchcast("init", "jobs.csv", "--set", "timezone=Europe/Berlin").stdout)
    assert tomllib.loads(scenario.read_text())["workload"]["timezone"] == "Europe/Berlin"
    assert run(scenario).metrics == run(trace=tmp_path / "jobs.csv").metrics


def test_nodes_and_power_saving_come_from_slurm_conf(tables):
    keys = tables(NODES + "SuspendTime=300\nResumeRate=5\nSuspendExcParts=gpu\nSuspendExcNodes=c2,c[3,4]:1")
    assert [
        (g["count"], g["cores"], g["memory"], g.get("gpus"), g["partitions"])
        for g in keys["cluster"]["nodes"]
    ] == [
        (4, 8, "16GiB", None, ["batch"]),
        (1, 4, "8000MiB", 2, ["gpu"]),
    ]
    rates = {"suspend_rate": 60, "resume_rate": 5}
    assert (
        keys["power"] == {"policy": "timeout", "idle_time": 300, "exclude": [1, "g"], "min_nodes": 1} | rates
    )
    assert run(keys).metrics["jobs_finished"] == 3


def test_memory_is_left_out_where_slurm_ignores_it(tables):
    keys = tables(NODES + "SelectTypeParameters=CR_Core,CR_CORE_DEFAULT_DIST_BLOCK")
    assert not any("memory" in group for group in keys["cluster"]["nodes"])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", {"policy": "conservative", "depth": 500}),
        ("SchedulerType=sched/builtin", {"policy": "fcfs"}),
        ("SchedulerParameters=bf_continue,bf_max_job_test=50", {"depth": 50}),
        (
            "PriorityWeightFairshare=9\nPriorityDecayHalfLife=1-12",
            {"fair_share_weight": 9, "half_life": 129_600},
        ),
        (
            "PriorityWeightJobSize=9 PriorityFavorSmall=YES PriorityMaxAge=90",
            {"size_weight": -9, "max_age": 5_400},
        ),
        (
            "PartitionName=top Nodes=g1 PriorityTier=5",
            {"partition_priority": {"batch": 0, "gpu": 0, "top": 1}},
        ),
    ],
)
def test_the_scheduler_follows_slurm_conf(tables, lines, expected):
    assert tables(NODES + lines)["scheduler"].items() >= expected.items()


def test_odd_names_stay_names(tables):
    name = 'a\\b"c\x1b[2J{{7*7}}é'
    assert tables(f"NodeName=n1 CPUs=8\nPartitionName={name} Nodes=n1")["cluster"]["nodes"][0][
        "partitions"
    ] == [name]


def test_a_bad_setting_is_named(tables):
    with pytest.raises(InputError, match=r"slurm\.conf: resumerate must be a whole number"):
        tables(NODES + "SuspendTime=60\nResumeRate=fast")
