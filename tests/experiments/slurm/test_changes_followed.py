"""Advice is followed on a stand-in for Slurm. What `init` then reads must be what was simulated."""

import itertools
import math
import random
import sys
import tomllib
from pathlib import Path

import pytest
from slurm_stand_in import Slurm

from batchcast.experiments import advise, load_scenario, run, slurm_changes
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.slurm.init import init
from batchcast.experiments.sweeps._plan import plan
from batchcast.policies.power.saving import nodes_by_group
from batchcast.sim.queue.limits.scopes import Owner, Scopes, is_per_job, resource_of
from batchcast.sim.site import Limits, Partition, Qos, Site
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.slurm.hostlist import expand

CONF = """\
ClusterName=vega
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu
SelectTypeParameters=CR_Core_Memory
SuspendProgram=/off
ResumeProgram=/on
PriorityType=priority/basic
{site}
NodeName=a[1-6] CPUs=10 RealMemory=1000 {a}
NodeName=b[1-2] CPUs=20 RealMemory=2000 Gres=gpu:2 {b}
NodeName=login CPUs=100 RealMemory=1000
PartitionName=small Nodes=a[1-6] MaxTime=1-0 {small}
PartitionName=all Nodes=a[1-6],b[1-2] {all}
"""
PEOPLE = {"root": {}, "art": {}, "art/ann": {}, "art/bo": {}, "law": {}, "law/cy": {}}
SLEEPS = "SuspendTime=7200\nSuspendExcNodes=login"
MULTIFACTOR = "PriorityType=priority/multifactor\nPriorityWeightAge=1000\nPriorityWeightJobSize=50"
DORMANT = (
    "PriorityWeightQOS=7\nPriorityFavorSmall=YES\nPriorityFlags=NO_FAIR_TREE,NO_NORMAL_ALL\n"
    "PriorityWeightTRES=cpu=9\nPriorityMaxAge=1-0\nPriorityUsageResetPeriod=WEEKLY"
)
KEEPS = "ReconfigFlags=KeepPartInfo,KeepPowerSaveSettings"
LOW = {"normal": {}, "low": {"MaxTRESPerUser": "cpu=16", "MaxWall": "600"}}
TIMEOUT = {"power.policy": "timeout", "power.idle_time": "10min", "power.idle_times": {}}

SITES = {
    "plain": {},
    "22.05": {"version": "22.05", "site": f"{SLEEPS}\nReconfigFlags=KeepPartInfo", "small": "Priority=3"},
    "23.11": {"version": "23.11", "site": f"SuspendTime=900\nSuspendExcNodes=a[1-6]:2,login\n{MULTIFACTOR}"},
    "keeps": {"site": f"{KEEPS}\n{DORMANT}", "small": "PriorityJobFactor=40 OverTimeLimit=5"},
    "keeps, asleep": {"site": f"{KEEPS}\n{SLEEPS}", "small": "SuspendTime=60", "all": "SuspendTime=30"},
    "keeps state": {"site": "ReconfigFlags=KeepPartState\nSchedulerParameters=bf_interval=-1,defer"},
    "26.05": {"version": "26.05", "a": "SuspendTime=600", "small": "OverSubscribe=EXCLUSIVE"},
    "partition QOS": {"qos": LOW | {"mine": {"MaxJobsPerUser": "9"}}, "small": "QOS=mine"},
    "shared QOS": {"qos": LOW | {"both": {"MaxWall": "900"}}, "small": "QOS=both", "all": "QOS=both"},
    "over": {
        "qos": {
            "normal": {"Flags": "OverPartQOS", "MaxTRESPerUser": "cpu=90"},
            "both": {"GrpTRES": "cpu=95"},
        },
        "small": "QOS=both",
        "all": "QOS=both",
    },
    "relative": {
        "qos": {"normal": {"Flags": "Relative", "MaxTRESPerUser": "cpu=45"}, "mine": {"Flags": "Relative"}},
        "small": "QOS=mine",
    },
    "two accounts": {
        "qos": LOW,
        "associations": PEOPLE
        | {"art": {"MaxJobs": "2", "MaxWall": "700"}, "law/ann": {"GrpTRES": "cpu=25"}},
    },
    "preempts by tier": {
        "site": "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL",
        "small": "PriorityTier=2 GraceTime=30",
        "qos": {"normal": {}, "urgent": {}},
    },
    "dormant preemption": {"qos": {"normal": {"GraceTime": "0:0:9"}, "low": {"Preempt": "normal"}}},
}
# What Slurm can do at every one of these sites.
ALWAYS_POSSIBLE = {
    "timeout": TIMEOUT,
    "always on": {"power.policy": "always-on"},
    "endless timeout": TIMEOUT | {"power.idle_time": "inf"},
    "by partition": TIMEOUT | {"power.idle_times": {"small": "1h"}},
    "shared nodes sleep sooner": TIMEOUT | {"power.idle_times": {"a": "5min", "b": "2h"}},
    "a group never sleeps": TIMEOUT | {"power.idle_times": {"a": "5min", "b": "inf"}},
    "exclusion and rate": TIMEOUT | {"power.exclude": [0, 2, "b"], "power.resume_rate": 2},
    "backfill": {"scheduler.backfill": True, "scheduler.bf_window": "3d", "scheduler.bf_max_job_user": 3},
    "no backfill": {"scheduler.backfill": False, "scheduler.bf_interval": "2min"},
    "fair share": {
        "scheduler.order": "multifactor",
        "scheduler.fair_share_weight": 900,
        "accounts.art.shares": 4,
    },
    "small first": {
        "scheduler.order": "multifactor",
        "scheduler.size_weight": 70,
        "scheduler.favor_small": True,
    },
    "flags": {
        "scheduler.order": "multifactor",
        "scheduler.priority_flags": ["no_normal_part"],
        "scheduler.tres_weights": {"gpus": 5},
        "scheduler.half_life": "2d",
    },
    "first come": {"scheduler.order": "submission"},
    "partition priority": {
        "scheduler.order": "multifactor",
        "scheduler.partition_weight": 500,
        "partitions.all.priority": 8,
    },
    "QOS priority": {"scheduler.order": "multifactor", "scheduler.qos_weight": 9, "qos.normal.priority": 3},
    "tier": {"partitions.all.tier": 5, "partitions.small.tier": 4},
    "times": {"partitions.small.max_time": "2d", "partitions.all.default_time": "1h"},
    "shorter time": {"partitions.small.max_time": "2h", "partitions.all.max_nodes_per_job": 2},
    "exclusive": {"partitions.all.exclusive": True},
    "shared": {"partitions.small.exclusive": False},
    "closed": {"partitions.small.closed": True},
    "more nodes": {"cluster.nodes.1.partitions": ["small", "all"], "power.resume_rate": 300},
    "new partition": {"cluster.nodes.1.partitions": ["all", "gpu"], "partitions.gpu.max_time": "3h"},
    "other QOS": {"qos.fresh": {"max_jobs": 3}, "partitions.small.qos": "fresh"},
    "no QOS": {"partitions.small.qos": None},
    "QOS limits": {"qos.normal.max_jobs_per_user": 3, "qos.normal.max_time": "1h"},
    "QOS limit lifted": {"qos.normal.max_cores_per_user": None},
    "QOS flags": {"qos.normal.flags": ["partition_time_limit"], "qos.normal.usage_factor": 0.5},
    "account": {"accounts.art.max_cores": 30, "accounts.law.max_gpus": 1},
    "association": {"accounts.art.users.bo.max_jobs_per_user": 1, "accounts.art.users.bo.max_core_hours": 20},
    "preemption by tier": {
        "partitions.small.tier": 3,
        "partitions.all.tier": 1,
        "partitions.all.preempt_mode": "requeue",
    },
}
# What it can do at some, with the sites at which it can't.
SOMETIMES_POSSIBLE = {
    "least nodes": (TIMEOUT | {"power.min_nodes": {"a": 3}, "power.spare_nodes": 0}, {"22.05", "23.11"}),
    "spare nodes": (TIMEOUT | {"power.spare_nodes": {"a": 3}}, SITES.keys() - {"22.05", "23.11"}),
    "cores of each user": ({"scheduler.max_cores_per_user": 31}, {"two accounts"}),
    "jobs of each user": ({"scheduler.max_jobs_per_user": 4}, {"two accounts"}),
    "GPUs of each account": ({"scheduler.max_gpus_per_account": 2}, {"partition QOS"}),
    "cores in all": ({"scheduler.max_cores": 70}, {"over"}),
    "longest job": ({"scheduler.max_time": "11h"}, set()),
    "cores of a QOS": ({"qos.normal.max_cores_per_user": 31}, {"relative"}),
    "a percentage": ({"qos.normal.max_cores_per_user": 40, "qos.normal.max_nodes": 4}, set()),
    "partition's limit": ({"partitions.small.max_cores_per_user": 30}, {"shared QOS", "over"}),
    "core hours": ({"qos.normal.max_core_hours_per_user": 50}, {"22.05", "23.11", "relative"}),
    "account moved": ({"accounts.law.parent": "art"}, {"two accounts"}),
    "one user": ({"users.ann.max_cores": 12}, {"over", "two accounts"}),
    "account's longest job": ({"accounts.art.max_time": "20h"}, {"two accounts"}),
    "preemption by QOS": (
        {"qos.urgent.preempt": ["normal"], "qos.normal.preempt_mode": "cancel"},
        {"preempts by tier"},
    ),
}
CHANGES = {name: (settings, set()) for name, settings in ALWAYS_POSSIBLE.items()} | SOMETIMES_POSSIBLE


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Busy hours, with pauses in which nodes can fall asleep."""
    choose = random.Random(1).choice
    lines = ["job_id,submit,runtime,time_limit,cores,user,account,qos,partition"]
    for number in range(120):
        user, account = choose([("ann", "art"), ("bo", "art"), ("cy", "law")])
        submit = number * 200 + number // 40 * 40_000
        size = f"{choose([600, 3_000])},3600,{choose([2, 5, 10])}"
        lines.append(f"{number},{submit},{size},{user},{account},normal,{choose(['small', 'all'])}")
    file = tmp_path_factory.mktemp("log") / "jobs.csv"
    file.write_text("\n".join(lines) + "\n")
    return file


@pytest.fixture(scope="module")
def workload(jobs):
    return read_workload(load_scenario(None, {"workload.trace": jobs}))


@pytest.fixture
def start(tmp_path, monkeypatch, workload):
    # Reading the same log each time would take most of the time of these tests.
    monkeypatch.setattr(sys.modules[init.__module__], "read_workload", lambda scenario: workload)

    def start(version="24.11", qos=None, associations=PEOPLE, **lines):
        text = CONF.format(**dict.fromkeys(("site", "a", "b", "small", "all"), "") | lines)
        return Slurm(tmp_path / "snapshot", version, text, qos or {"normal": {}}, associations)

    return start


def read(jobs, slurm):
    return load_scenario(tomllib.loads(init(jobs, slurm.collect())))


def followed(jobs, slurm, settings):
    """The advice, the scenario that was simulated, and the one that the site has after the advice."""
    before = read(jobs, slurm)
    changes = slurm_changes(before, settings)
    print(*changes.lines, sep="\n")
    slurm.follow(changes.lines)
    return changes, before.with_settings(settings), read(jobs, slurm)


def meaning(scenario):
    """What a scenario does to hosts and jobs, wherever its tables say that."""
    choices = Choices(scenario)
    policies = choices.build()
    groups = [NodeGroup(**group.model_dump(exclude_unset=True)) for group in scenario.cluster.nodes]
    partitions = {name: scenario.partitions.get(name, Partition()) for name in ("small", "all", "gpu")}
    partitions = {name: table for name, table in partitions.items() if not table.closed}
    members = {name: [group for group in groups if name in group.partitions] for name in partitions}
    partitions = {name: table for name, table in partitions.items() if members[name]}
    scheduler = {
        key: value for key, value in choices.resolved["scheduler"].items() if key not in Limits.model_fields
    }
    if scheduler["order"] != "multifactor":
        scheduler = {
            key: value for key, value in scheduler.items() if key in ("order", "backfill") or "bf_" in key
        }
    if not scheduler["backfill"]:
        scheduler = {key: value for key, value in scheduler.items() if "bf_" not in key}
    highest = max(table.tier for table in partitions.values())
    victims = {victim for qos in scenario.qos.values() for victim in qos.preempt}
    return {
        "power": _power(policies.power, groups),
        "scheduler": scheduler,
        "limits": _limits(scenario, partitions),
        "nodes": {
            name: {host for group in members[name] for host in expand(group.hosts)} for name in partitions
        },
        "partitions": {
            name: (
                table.tier,
                table.priority * scheduler.get("partition_weight", 0),
                table.exclusive or all(group.exclusive for group in members[name]),
                table.default_time or table.max_time,
                table.tier < highest
                and table.preempt_mode != "off"
                and (table.preempt_mode, table.grace_time),
            )
            for name, table in partitions.items()
        },
        "preempts": {name: set(qos.preempt) for name, qos in scenario.qos.items() if qos.preempt},
        "victims": {
            name: (scenario.qos[name].preempt_mode, scenario.qos[name].grace_time) for name in victims
        },
        "normal": scenario.qos.get("normal", Qos()).model_dump(include={"priority", "usage_factor"}),
        "accounts": {name: (table.parent, table.shares) for name, table in scenario.accounts.items()},
    }


def _power(policy, groups):
    if not hasattr(policy, "idle_time"):
        return {}
    hosts = [(host, group) for group in groups for host in expand(group.hosts)]
    excluded = policy.excluded_nodes(groups)
    least = nodes_by_group(groups, policy.min_nodes, "")
    spare = nodes_by_group(groups, policy.spare_nodes, "")
    rules = dict(
        zip(
            (group.name for group in groups),
            zip(policy.group_idle_times(groups), least, spare, strict=True),
            strict=True,
        )
    )
    return {
        host: (*rules[group.name], policy.suspend_rate, policy.resume_rate)
        for number, (host, group) in enumerate(hosts)
        if number not in excluded and math.isfinite(rules[group.name][0])
    }


def _limits(scenario, partitions):
    """For each kind of job, the limits that can hold it back, each with the kinds of job that it counts."""
    limits = Limits(**{key: getattr(scenario.scheduler, key) for key in Limits.model_fields})
    scopes = Scopes(Site(limits, scenario.qos, scenario.accounts, scenario.partitions, scenario.users))
    people = [(user, name) for name, account in scenario.accounts.items() for user in account.users]
    all_qos = scenario.qos.keys() & {"normal", "low", "urgent"}
    owners = [
        Owner(*who, qos, name, None, 0) for who, qos, name in itertools.product(people, all_qos, partitions)
    ]
    applied = {owner: list(scopes.limits_of(owner)) for owner in owners}
    counted = {}
    for owner in owners:
        for limit in applied[owner]:
            counted.setdefault((limit.place, limit.key, limit.holder), set()).add(owner)
    binding = {}
    for owner in owners:
        found = set()
        for limit in (limit for limit in applied[owner] if limit.binds):
            together = () if is_per_job(limit.key) else counted[limit.place, limit.key, limit.holder]
            found.add((resource_of(limit.key), frozenset(together), limit.most))
        binding[owner] = {one for one in found if not any(_implies(other, one) for other in found - {one})}
    return binding


def _implies(tighter, looser):
    return tighter[0] == looser[0] and tighter[1] >= looser[1] and tighter[2] <= looser[2]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("site", SITES)
def test_the_advice_gives_what_was_simulated_or_says_that_nothing_can(jobs, start, site, change):
    settings, impossible_at = CHANGES[change]
    slurm = start(**SITES[site])
    slept = slurm.sleepers()
    changes, simulated, found = followed(jobs, slurm, settings)
    if site in impossible_at:
        assert not changes.is_actionable
        assert changes.comments
        return
    assert meaning(found) == meaning(simulated)
    assert slurm.asleep <= slurm.sleepers(), "these nodes were left asleep"
    assert slurm.ever_slept - slept <= meaning(simulated)["power"].keys()

    # The change must outlast slurmctld.
    slurm.restart()
    assert meaning(read(jobs, slurm)) == meaning(simulated)


@pytest.mark.parametrize(
    ("site", "change"),
    [
        ("plain", "shared nodes sleep sooner"),
        ("26.05", "by partition"),
        ("22.05", "spare nodes"),
        ("keeps", "partition priority"),
        ("shared QOS", "cores of each user"),
        ("relative", "partition's limit"),
    ],
)
def test_the_site_then_replays_as_was_simulated(jobs, start, site, change):
    slurm = start(**SITES[site])
    today = run(read(jobs, slurm))
    _, simulated, found = followed(jobs, slurm, CHANGES[change][0])
    results = [run(simulated), run(found)]
    outcomes = [(list(one.jobs["start"]), round(one.metrics["energy_kwh"], 6)) for one in (today, *results)]
    assert outcomes[0] != outcomes[1] == outcomes[2]


def test_a_cap_on_users_stays_off_a_partitions_qos_that_would_override_a_tighter_one(jobs, start):
    slurm = start(**SITES["shared QOS"])
    changes, _, _ = followed(jobs, slurm, {"scheduler.max_cores_per_user": 64})
    assert changes.commands == ["sacctmgr modify user where name=ann,bo,cy cluster=vega set GrpTRES=cpu=64"]


def test_a_limit_of_the_site_leaves_the_tighter_one_that_all_users_inherit(jobs, start):
    slurm = start(associations=PEOPLE | {"root": {"MaxWall": "90"}, "law/cy": {"MaxWall": "900"}})
    changes, simulated, found = followed(jobs, slurm, {"scheduler.max_time": "2h"})
    assert changes.commands == ["sacctmgr modify user where name=cy cluster=vega account=law set MaxWall=120"]
    assert meaning(found) == meaning(simulated)


def test_a_cap_on_users_lifts_no_limit_that_the_scenario_leaves_out(jobs, start):
    scenario = read(jobs, start(qos={"normal": {"MaxTRESPerUser": "cpu=16"}}))
    scenario = scenario.with_settings({"qos.normal.max_cores_per_user": None})
    changes = slurm_changes(scenario, {"scheduler.max_cores_per_user": 64})
    assert not changes.is_actionable
    assert "could lift a limit of qos.normal" in changes.comments[0]


def test_a_relative_qos_gets_a_percentage_or_the_nearest_are_named(jobs, start):
    scenario = read(jobs, start(**SITES["relative"]))
    exact = slurm_changes(scenario, {"qos.normal.max_cores_per_user": 100})
    assert exact.commands == ["sacctmgr modify qos where name=normal set MaxTRESPerUser=cpu=50"]
    inexact = slurm_changes(scenario, {"qos.normal.max_cores_per_user": 101})
    assert "100 (50%) or 102 (51%)" in inexact.comments[-1]


@pytest.mark.parametrize(
    ("version", "pair"), [("25.11", "OverSubscribe=EXCLUSIVE"), ("26.05", "Exclusive=NODE")]
)
def test_an_exclusive_partition_is_spelled_for_the_release(jobs, start, version, pair):
    changes, _, _ = followed(jobs, start(version), {"partitions.all.exclusive": True})
    assert changes.settings == [f"PartitionName=all {pair}"]


def test_nodes_out_of_service_stay_on(jobs, start):
    slurm = start("23.02", site="SuspendExcStates=MAINT,CLOUD")
    followed(jobs, slurm, TIMEOUT)
    assert slurm.config["SuspendExcStates"] == "MAINT,CLOUD,DOWN,DRAIN"


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_release_that_may_lack_suspend_exc_states_gets_a_warning(jobs, start, is_stated):
    slurm = start("22.05")
    scenario = tomllib.loads(init(jobs, slurm.collect() if is_stated else slurm.file))
    changes = slurm_changes(scenario, TIMEOUT)
    slurm.follow(changes.lines)
    assert changes.lines[0] == "# Slurm will also switch off nodes that are down, drained or in maintenance."


def test_exclusions_are_in_force_before_anything_else(jobs, start):
    changes, _, _ = followed(jobs, start(site=KEEPS), TIMEOUT | {"partitions.small.max_time": "2d"})
    assert changes.commands == [
        "scontrol update SuspendExcNodes=login",
        "scontrol update SuspendExcStates=DOWN,DRAIN,MAINTENANCE",
        "scontrol update PartitionName=small MaxTime=2880",
    ]


def test_what_was_set_with_scontrol_outlasts_the_reconfigure(jobs, start):
    slurm = start(site=SLEEPS)
    slurm.run("scontrol update SuspendExcNodes=login,a1")
    slurm.run("scontrol update PartitionName=small MaxTime=600 Nodes=a[1-4]")
    _, simulated, found = followed(jobs, slurm, {"scheduler.bf_window": "2d"})
    assert meaning(found) == meaning(simulated)


def test_waking_all_nodes_leaves_the_sites_exclusions_as_they_were(jobs, start):
    slurm = start(**SITES["keeps, asleep"])
    followed(jobs, slurm, {"power.policy": "always-on"})
    assert (slurm.asleep, slurm.config["SuspendExcNodes"]) == (set(), "login")


@pytest.mark.parametrize("version", ["22.05", "24.11"])
@pytest.mark.parametrize("settings", [{"power.policy": "always-on"}, {"power.idle_times.small": "inf"}])
def test_nodes_out_of_service_are_named_and_not_woken(jobs, start, version, settings):
    scenario = read(jobs, start(version=version, site=SLEEPS))
    nodes = Path(scenario.slurm.conf) / "nodes.txt"
    states = {"a2": "IDLE+DRAIN+POWERED_DOWN", "a3": "DOWN*", "a4": "IDLE+POWERED_DOWN"}
    text = nodes.read_text()
    for host, state in states.items():
        text = text.replace(f"NodeName={host} ", f"NodeName={host} State={state} ")
    nodes.write_text(text)
    changes = slurm_changes(scenario, settings)
    (command,) = (line for line in changes.commands if "POWER_UP" in line)
    assert "NodeName=a[1,4-6]" in command
    assert "Not woken, as they were down, drained or in maintenance: a[2-3]." in changes.comments


def test_billing_weights_are_kept_for_when_fair_share_gets_a_weight(jobs, start):
    scenario = read(jobs, start(site=MULTIFACTOR, small="TRESBillingWeights=CPU=2,License/x=5"))
    summary = run(scenario).summary
    assert summary["scenario"]["scheduler"]["billing_weights"]["small"]["cores"] == 2
    changes = slurm_changes(scenario, {"scheduler.fair_share_weight": 1_000})
    assert "billing" not in str([summary["notes"], summary["assumptions"], changes.lines]).lower()
    assert "TRESBillingWeights" not in init(jobs, scenario.slurm.conf)


def test_a_nodes_own_time_is_read_and_changed_on_its_line(jobs, start):
    slurm = start("26.05", a="SuspendTime=600", b="SuspendTime=INFINITE")
    power = read(jobs, slurm).power
    assert (power.policy, power.idle_time, power.exclude) == ("timeout", 600, ["b"])
    changes, _, _ = followed(jobs, slurm, {"power.idle_time": "1h"})
    assert changes.settings == ["NodeName=a[1-6] SuspendTime=3600"]


@pytest.mark.parametrize(("version", "key"), [("23.11", "spare_nodes"), ("24.05", "min_nodes")])
def test_a_count_means_what_it_does_in_the_release(jobs, start, version, key):
    power = read(jobs, start(version, site="SuspendTime=60\nSuspendExcNodes=a[1-6]:2")).power
    assert {name: value for name, value in power if name.endswith("_nodes")} == {key: {"a": 2}}


@pytest.mark.parametrize(("version", "counts"), [("22.05", {"a": 3, "b": 1}), ("23.02", {"a": 4})])
def test_a_count_once_took_in_the_names_before_it(jobs, start, version, counts):
    power = read(jobs, start(version, site="SuspendTime=60\nSuspendExcNodes=b[1-2],a[1-6]:4")).power
    assert power.spare_nodes == counts


def test_plain_timeouts_keep_the_count_of_an_earlier_release(jobs, start):
    found = plan(read(jobs, start(**SITES["23.11"])), with_timeouts=True)
    assert found.plain_timeouts == [variant.name for variant in found.variants]
    assert all(variant.scenario.power.spare_nodes == {"a": 2} for variant in found.variants)


@pytest.mark.parametrize("version", ["24.11", "26.05"])
def test_advice_can_follow_advice(jobs, start, version):
    slurm = start(version, site=KEEPS, b="SuspendTime=50" if version == "26.05" else "")
    for change in ("shared nodes sleep sooner", "timeout", "by partition", "always on"):
        _, simulated, found = followed(jobs, slurm, CHANGES[change][0] | {"power.exclude": []})
        assert meaning(found) == meaning(simulated), change
    assert not slurm.asleep


def test_advise_tries_only_limits_that_the_site_can_set(jobs, start, tmp_path):
    qos = {"normal": {"Flags": "Relative", "MaxTRESPerUser": "cpu=7"}, "low": {}, "mine": {}}
    slurm = start(qos=qos, associations=PEOPLE | {"law/ann": {}}, small="QOS=mine")
    before = read(jobs, slurm)
    advice = advise(before, out=tmp_path / "advice", workers=1)
    assert "Limit each user to 50 cores in each QOS" in (advice.folder / "report.html").read_text()
    (finding,) = [one for one in advice.findings if "qos.normal.max_cores_per_user" in one.settings]
    slurm.follow(finding.slurm.lines)
    assert meaning(read(jobs, slurm)) == meaning(before.with_settings(finding.settings)) != meaning(before)
