"""Advice is applied with `patch`, and what Slurm would then have in force is read back."""

import math
import random
import subprocess
import tomllib

import pytest

from batchcast.experiments import sweep
from batchcast.experiments.slurm.changes import slurm_changes
from batchcast.experiments.slurm.init import init
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import read_slurm_conf

PROGRAMS = "SuspendProgram=/off\nResumeProgram=/on\n"
NODES = "NodeName=a[1-6] CPUs=4\nNodeName=b[1-2,5-6] CPUs=16\n"
PARTITIONS = "PartitionName=small Nodes=a[1-6]\nPartitionName=big Nodes=b[1-2,5-6]\n"
SAVING = PROGRAMS + "SuspendTime=7200\n" + NODES + PARTITIONS
TIMEOUT = {"power.policy": "timeout", "power.idle_time": "5min"}


class SiteFiles:
    def __init__(self, folder):
        self.folder = folder
        (folder / "jobs.csv").write_text("job_id,submit,runtime,cores\n1,0,600,4\n2,90000,600,4\n")

    def advise(self, text, settings, **included):
        for name, content in {"slurm.conf": text, **included}.items():
            (self.folder / name).write_text(content)
        self.changes = slurm_changes(self.scenario(), settings)
        self.said = "\n".join(self.changes.lines)
        if self.changes.diff:
            subprocess.run(["patch", "-p0"], input=self.said + "\n", text=True, cwd=self.folder, check=True)
        return read_slurm_conf(self.folder / "slurm.conf")

    def scenario(self):
        return tomllib.loads(init(self.folder / "jobs.csv", self.folder / "slurm.conf"))


@pytest.fixture
def site(tmp_path):
    return SiteFiles(tmp_path)


def idle_times(conf):
    times = power.host_values(conf, "SuspendTime")
    return times["a1"], times["b1"]


def test_the_line_in_force_is_changed_wherever_it_is(site):
    parts = "SuspendTime=3600\nPartitionName=DEFAULT SuspendTime=999\nPartitionName=small Nodes=a[1-6]\n"
    text = PROGRAMS + "SuspendTime=1\n" + NODES + "PartitionName=big Nodes=b[1-2,5-6]\nInclude parts\n"
    conf = site.advise(text, {"power.idle_time": "5min", "power.idle_times": {}}, parts=parts)
    assert idle_times(conf) == (300, 300)
    assert (site.folder / "slurm.conf").read_text() == text


def test_a_timeout_for_one_partition_leaves_the_others(site):
    conf = site.advise(SAVING, {"power.idle_times.big": "1min"})
    assert idle_times(conf) == (7_200, 60)
    assert site.changes.settings == ["PartitionName=big SuspendTime=60"]


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_partitions_end_up_with_the_simulated_times(site, seed):
    choose = random.Random(seed).choice
    lines = PARTITIONS.splitlines() + ["PartitionName=all Nodes=ALL"]  # noqa: RUF005
    lines = [line + choose(["", " SuspendTime=100", " SuspendTime=9000"]) for line in lines]
    wanted = (choose([60, 500]), choose([60, 500]))
    settings = {"power.idle_time": wanted[0], "power.idle_times": {"b": wanted[1]}}
    conf = site.advise(PROGRAMS + "SuspendTime=7200\n" + NODES + "\n".join(lines), settings)
    assert idle_times(conf) == wanted


def test_always_on_reaches_the_partitions_too(site):
    conf = site.advise(SAVING.rstrip() + " SuspendTime=60\n", {"power.policy": "always-on"})
    assert idle_times(conf) == (math.inf, math.inf)


def test_the_sites_exclusions_stay_and_new_ones_are_named(site):
    text = SAVING.rstrip() + " SuspendTime=INFINITE\nSuspendExcNodes=a[1,3]\n"
    conf = site.advise(text, TIMEOUT | {"power.exclude": [4, 5]})
    assert conf.settings.text("SuspendExcNodes") == "a[1,3],a[5-6]"
    assert idle_times(conf) == (300, math.inf)
    assert "a[1,3] stay excluded" in site.said


def test_counts_go_by_group_and_first_and_no_comma_is_left_inside_brackets(site):
    conf = site.advise(SAVING + "SuspendExcNodes=a[1,3]\n", {"power.min_nodes": 5})
    assert conf.settings.text("SuspendExcNodes") == "a[1-6]:3,b[1-2]:1,b[5-6]:1,a1,a3"


@pytest.mark.parametrize(("count", "value"), [(1, "a[1-6]:2"), (2, "a[1-6]:2"), (3, "a[1-6]:3")])
def test_a_count_is_raised_in_place_and_never_lowered(site, count, value):
    conf = site.advise(SAVING + "SuspendExcNodes=a[1-6]:2\n", TIMEOUT | {"power.min_nodes.a": count})
    assert conf.settings.text("SuspendExcNodes") == value


def test_no_timeout_is_lowered_and_no_rate_limit_lifted(site):
    careless = {"power.suspend_rate": 0, "power.resume_rate": 900, "cluster.boot_time": 5}
    site.advise(SAVING + "ResumeTimeout=1800\nSuspendTimeout=120\n", TIMEOUT | careless)
    assert site.changes.settings == ["SuspendTime=300"]
    assert "ResumeRate stays at 300" in site.said


def test_a_site_that_starts_to_save_power_gets_time_to_boot(site):
    site.advise(NODES + PARTITIONS, TIMEOUT | {"power.resume_rate": 20})
    assert site.changes.settings == ["SuspendTime=300", "ResumeRate=20", "ResumeTimeout=600"]
    assert "First set SuspendProgram" in site.said


def test_a_login_node_is_not_put_to_sleep_with_the_rest(site):
    conf = site.advise(PROGRAMS + NODES + "NodeName=login[1-2]\n" + PARTITIONS, TIMEOUT)
    assert power.hosts_kept_on(conf) == {"login1", "login2"}


def test_nodes_that_no_time_reaches_need_no_exclusion(site):
    site.advise(PROGRAMS + NODES + "NodeName=login\n" + PARTITIONS.rstrip() + " SuspendTime=900", TIMEOUT)
    assert site.changes.settings == ["PartitionName=big SuspendTime=300"]


def test_without_the_sites_file_nothing_is_overwritten_blind():
    nodes = {"cluster": {"nodes": [{"count": 4, "hosts": "n[1-4]"}]}}
    changes = slurm_changes(nodes, TIMEOUT | {"power.exclude": [2, 3], "power.resume_rate": 500})
    assert changes.settings == ["SuspendTime=300"]
    assert "Add n[3-4] to SuspendExcNodes, and keep what it has." in changes.comments


def test_backfill_and_priority_settings_keep_their_neighbours(site):
    text = (
        SAVING + "SchedulerParameters=bf_window=60,bf_continue\nPriorityWeightAge=5\nPriorityFlags=MAX_TRES\n"
    )
    settings = {"bf_window": "2d", "bf_max_job_user": 9, "size_weight": 70, "fair_share": "classic"}
    site.advise(text, {f"scheduler.{key}": value for key, value in settings.items()})
    assert site.changes.settings == [
        "SchedulerParameters=bf_window=2880,bf_continue,bf_max_job_user=9",
        "PriorityWeightJobSize=70",
        "PriorityFlags=MAX_TRES,NO_FAIR_TREE",
    ]
    assert slurm_changes(site.scenario(), {f"scheduler.{k}": v for k, v in settings.items()}).lines == []


def of_scheduler(**keys):
    return {f"scheduler.{key}": value for key, value in keys.items()}


@pytest.mark.parametrize(
    ("line", "keys", "setting"),
    [
        # Slurm takes the first that it finds of a name, whatever stands before it.
        (
            "bf_window=60,bf_window=120",
            {"bf_max_job_user": 9},
            "bf_window=60,bf_window=120,bf_max_job_user=9",
        ),
        ("bf_window=60,defer,bf_window=120", {"bf_window": "3h"}, "bf_window=180,defer"),
        ("=bf_max_job_user=15", {"bf_max_job_user": 9}, "bf_max_job_user=9"),
        # The limit per user has no effect today, and had none in the simulation.
        ("bf_max_job_user=5,bf_max_job_assoc=9", {"bf_max_job_assoc": 0}, "bf_max_job_assoc=0"),
    ],
)
def test_scheduler_parameters_are_edited_as_slurm_reads_them(site, line, keys, setting):
    site.advise(f"{SAVING}SchedulerParameters={line}\n", of_scheduler(**keys))
    assert site.changes.settings == [f"SchedulerParameters={setting}"]


WEIGHTED = "NodeName=g1 CPUs=4 Gres=gpu:a100:2\nPartitionName=gpu Nodes=g1\nPriorityWeightJobSize=50\n"
COUNTS_GPUS = "AccountingStorageTRES=gres/gpu,gres/gpu:a100\n"


@pytest.mark.parametrize(
    ("lines", "keys", "settings"),
    [
        (
            "PriorityFlags=DEPTH_OBLIVIOUS,NO_FAIR_TREE,MAX_TRES",
            {"fair_share": "tree"},
            ["PriorityFlags=MAX_TRES"],
        ),
        ("PriorityFavorSmall=YES", {"size_weight": -50}, ["PriorityFavorSmall=NO"]),
        (
            f"{COUNTS_GPUS}PriorityWeightTRES=gres/gpu:a100=700",
            {"tres_weights": {"cores": 3, "gpus": 700}},
            ["PriorityWeightTRES=cpu=3,gres/gpu=700"],
        ),
        (
            "PriorityWeightTRES=cpu=9\nPriorityFlags=SMALL_RELATIVE_TO_TIME",
            {"policy": "easy", "order": "smallest"},
            [
                "PriorityType=priority/multifactor",
                "PriorityFavorSmall=YES",
                "PriorityWeightJobSize=100000",
                'PriorityWeightTRES=""',
                'PriorityFlags=""',
            ],
        ),
    ],
)
def test_nothing_is_left_that_would_order_the_queue_otherwise(site, lines, keys, settings):
    site.advise(f"{WEIGHTED}{lines}\n", of_scheduler(**keys))
    assert site.changes.settings == settings


@pytest.mark.parametrize(
    ("line", "keys", "said"),
    [
        ("", {"fair_share_weight": -900}, "no weight below 0: fair_share_weight"),
        ("", {"tres_weights": {"cores": -5}}, "no weight below 0: tres_weights"),
        ("", {"tres_weights": {"gpus": 5}}, "add gres/gpu to AccountingStorageTRES"),
        ("SchedulerParameters=bf_max_job_assoc=9", {"bf_max_job_user": 3}, "can't have both"),
        ("", {"requeue_delay": 30}, "cred_expire"),
    ],
)
def test_no_setting_is_given_that_would_do_other_than_was_simulated(site, line, keys, said):
    site.advise(f"{WEIGHTED}{line}\n", of_scheduler(**keys))
    assert not site.changes.is_actionable
    assert said in site.said


def test_a_weight_that_slurm_lacks_is_named_once_it_has_an_effect():
    changes = slurm_changes({"scheduler": {"time_limit_weight": 5}}, {"scheduler.order": "multifactor"})
    assert "Slurm has no setting for scheduler.time_limit_weight." in changes.comments


def test_an_exclusive_partition_can_be_shared_again(site):
    (site.folder / "jobs.csv").write_text("job_id,submit,runtime,cores,partition\n1,0,600,4,big\n")
    site.advise(SAVING.rstrip() + " OverSubscribe=EXCLUSIVE\n", {"partitions.big.exclusive": False})
    assert site.changes.settings == ["PartitionName=big OverSubscribe=NO"]


def test_a_new_partition_gets_a_line(site):
    settings = {
        "cluster.nodes.0.partitions": ["small", "short"],
        "partitions.short": {"max_time": "1h", "tier": 2},
    }
    conf = site.advise(SAVING, settings)
    assert site.changes.settings == ["PartitionName=short Nodes=a[1-6] PriorityTier=2 MaxTime=60"]
    assert len(conf.members["short"]) == 6


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        (
            {"qos.long": {"max_cores_per_user": 64, "max_memory_per_user": "1T", "max_time": "2d"}},
            "modify qos where name=long set MaxTRESPerUser=cpu=64,mem=1048576 MaxWall=2880",
        ),
        (
            {"accounts.art": {"shares": 5, "max_gpus": 2}},
            "modify account where name=art cluster=vega set GrpTRES=gres/gpu=2 Fairshare=5",
        ),
        (
            {"accounts.art.users.ann.max_jobs_per_user": 3},
            "modify user where name=ann cluster=vega account=art set MaxJobs=3",
        ),
        ({"partitions.big.max_jobs_per_user": 4}, "modify qos where name=partition_big set MaxJobsPerUser=4"),
        ({"scheduler.max_jobs_per_user": 4}, "modify qos where name=normal set MaxJobsPerUser=4"),
    ],
)
def test_limits_become_sacctmgr_commands(site, settings, command):
    site.advise(SAVING + "ClusterName=vega\n", settings)
    assert site.changes.commands[-1] == f"sacctmgr {command}"
    assert "do nothing until AccountingStorageEnforce" in site.said


def test_a_limit_that_is_lifted_is_cleared():
    changes = slurm_changes({"qos": {"long": {"max_jobs": 2, "max_cores": 8}}}, {"qos.long.max_cores": None})
    assert changes.commands == ["sacctmgr modify qos where name=long set GrpTRES=cpu=-1"]


def test_a_limit_over_several_qos_is_put_on_none_of_them():
    scenario = {"scheduler": {"max_jobs_per_user": 10}, "qos": {"short": {}, "long": {}}}
    (line,) = slurm_changes(scenario, {"scheduler.max_jobs_per_user": 40}).lines
    assert line.startswith("# Slurm has no one setting for scheduler.max_jobs_per_user.")


def test_an_odd_name_never_becomes_a_line_to_paste():
    name = "x\nSuspendTime=1; $(reboot)"
    changes = slurm_changes(
        {}, {"qos": {name: {"max_jobs": 1}}, "partitions": {name: {"max_jobs": 1, "tier": 2}}}
    )
    assert all(line.startswith("# ") for line in "\n".join(changes.lines).split("\n"))


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"power.policy": "timeout", "power.spare_nodes": 2}, "# Slurm can't keep idle nodes spare"),
        ({"power.policy": "forecast", "power.predictor": "current"}, "# Slurm has no setting for the power"),
        ({"memory.policy": "predicted", "memory.predictor": "recent-max"}, "# Slurm has no setting for this"),
        ({"scheduler.delay": "1min"}, "# Slurm has no setting for scheduler.delay"),
        ({"deferral.max_delay": "1h", "energy.co2_kg_per_kwh": "co2.csv"}, "# Slurm has no single setting"),
        ({"scheduler.policy": "fcfs"}, "SchedulerType=sched/builtin"),
        ({"scheduler.order": "multifactor", "scheduler.half_life": "1d"}, "PriorityDecayHalfLife=1440"),
    ],
)
def test_every_change_is_a_setting_or_a_comment(settings, line):
    assert any(found.startswith(line) for found in slurm_changes({}, settings).lines)


def test_a_sweep_keeps_the_sites_count_in_every_timeout_and_gives_a_diff(site):
    jobs = "".join(f"{number * 90_000},600,4\n" for number in range(30))  # enough for advice
    (site.folder / "jobs.csv").write_text("submit,runtime,cores\n" + jobs)
    site.advise(SAVING + "SuspendExcNodes=a[1-6]:2\n", {})
    result = sweep(site.scenario(), out=site.folder / "out", settings={"advice.limits": {}}, workers=1)
    changed = [line for line in result.advice.slurm_conf if line.startswith(("+S", "-S"))]
    assert changed == ["-SuspendTime=7200", "+SuspendTime=900"]
    assert (site.folder / "out" / "report.html").exists()


@pytest.mark.parametrize("others", [{}, TIMEOUT])
@pytest.mark.parametrize("count", [5, 7])
def test_other_nodes_take_a_restart_since_a_reconfigure_would_end_slurmctld(site, count, others):
    site.advise(SAVING, {"cluster.nodes.0.count": count} | others)
    assert "change the NodeName and PartitionName lines" in site.said
    assert "restart slurmctld and every slurmd" in site.said
    assert "scontrol reconfigure" not in site.said


def test_what_only_the_model_knows_of_nodes_takes_no_restart(site):
    site.advise(SAVING, {"cluster.nodes.0.speed": 2, "cluster.nodes.0.use_meters": False} | TIMEOUT)
    assert "restart slurmctld" not in site.said


def test_the_nodes_read_the_new_file_too_after_slurmctld_is_restarted(site):
    site.advise("SchedulerType=sched/builtin\n" + NODES + PARTITIONS, {"scheduler.backfill": True})
    assert "restart slurmctld and run `scontrol reconfigure`" in site.said
