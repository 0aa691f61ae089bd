"""A variant as lines for slurm.conf, with comments where Slurm has no such setting."""

import math
from collections.abc import Iterator
from typing import Any

from batchcast.workloads.units import MINUTE

Tables = dict[str, Any]  # a resolved scenario, or a part of one

_NO_SETTING = {
    "runtime": ["Slurm plans by users' time limits. It has no setting for predicted run times."],
    "memory": [
        "Slurm has no setting for this memory policy. A job_submit plug-in can change requests,",
        "but requeuing a killed job with more memory takes a script of your own.",
    ],
    "cluster": ["This variant has other nodes: change the NodeName and PartitionName lines to match."],
}


def slurm_lines(scenario: Tables, baseline: Tables) -> list[str]:
    """What to change in order to get from the baseline to this resolved scenario."""
    lines: list[str] = []
    if scenario["power"] != baseline["power"]:
        lines += _power(scenario["power"], scenario["cluster"]["nodes"])
    if scenario["scheduler"] != baseline["scheduler"]:
        lines += _scheduler(scenario["scheduler"], baseline["scheduler"])
    for name, comments in _NO_SETTING.items():
        if scenario[name] != baseline[name]:
            lines += (f"# {comment}" for comment in comments)
    return [" ".join(line.split()) for line in lines]  # no name may start a line of its own


def _power(power: Tables, groups: list[Tables]) -> Iterator[str]:
    policy = power["policy"].lower()
    if policy == "always-on" or (policy == "timeout" and math.isinf(float(power["idle_time"]))):
        yield "SuspendTime=INFINITE"
        return
    if policy != "timeout":
        yield f"# Slurm has no setting for the power policy {power['policy']}."
        yield "# It takes a service of your own that calls scontrol update state=power_up and power_down."
        return
    if power["spare_nodes"]:
        yield "# Slurm can't keep idle nodes spare: the count in SuspendExcNodes includes busy ones."
        return
    boot, shutdown = (max(group[key] for group in groups) for key in ("boot_time", "shutdown_time"))
    yield f"SuspendTime={power['idle_time']:.0f}"
    yield f"SuspendRate={power['suspend_rate']}"
    yield f"ResumeRate={power['resume_rate']}"
    yield f"SuspendTimeout={max(math.ceil(shutdown), 1)} # the simulated shutdown"
    yield f"ResumeTimeout={max(math.ceil(2 * boot), MINUTE)} # a deadline: twice the simulated boot"
    yield "# SuspendProgram and ResumeProgram must name your scripts that switch nodes off and on."
    if power["exclude"]:
        yield f"# Add the hosts of {', '.join(map(str, power['exclude']))} to SuspendExcNodes."
    if power["min_nodes"]:
        yield f"# Add HOSTS:{power['min_nodes']} to SuspendExcNodes, with HOSTS the nodes that sleep."


def _scheduler(scheduler: Tables, baseline: Tables) -> Iterator[str]:
    changed = {key for key in scheduler.keys() | baseline.keys() if scheduler.get(key) != baseline.get(key)}
    if changed & {"max_jobs_per_user", "max_cores_per_user"}:
        yield "# Limits per user are a QOS's MaxJobsPerUser and MaxTRESPerUser: set them with sacctmgr."
    if "enforce_limits" in changed:
        yield f"OverTimeLimit={0 if scheduler['enforce_limits'] else 'UNLIMITED'}"
    if scheduler["policy"].lower() not in ("easy", "fcfs", "conservative"):
        yield f"# Slurm has no setting for the scheduler {scheduler['policy']}."
        return
    if changed & {"backfill", "depth"}:
        yield from _backfill(scheduler["backfill"], scheduler.get("depth"))
    if any(key == "order" or key.endswith(("_weight", "_age", "_life", "_priority")) for key in changed):
        yield from _priority(scheduler)


def _backfill(rule: str, depth: int | None) -> Iterator[str]:
    yield f"SchedulerType=sched/{'builtin' if rule == 'none' else 'backfill'}"
    if rule == "conservative":
        yield f"SchedulerParameters=bf_max_job_test={depth or 1_000_000} # beside those that you have"
    elif rule != "none":
        yield "# Slurm's backfill plans a start for every job that it tests, so it only comes near EASY."


def _priority(scheduler: Tables) -> Iterator[str]:
    order = scheduler["order"]
    if order == "shortest":
        yield "# Slurm can't order its queue by time limit."
    elif order == "submission":
        yield "PriorityType=priority/basic"
    else:
        smallest = {
            "age_weight": 0,
            "size_weight": -100_000,
            "fair_share_weight": 0,
            "partition_priority": {},
        }
        factors: Tables = scheduler | (smallest if order == "smallest" else {})
        yield "PriorityType=priority/multifactor"
        yield "PriorityFlags=NO_FAIR_TREE"
        yield f"PriorityWeightAge={factors['age_weight']:.0f}"
        yield f"PriorityMaxAge={math.ceil(factors['max_age'] / MINUTE)}"
        yield f"PriorityWeightJobSize={abs(factors['size_weight']):.0f}"
        yield f"PriorityFavorSmall={'YES' if factors['size_weight'] < 0 else 'NO'}"
        yield f"PriorityWeightFairshare={factors['fair_share_weight']:.0f}"
        yield f"PriorityDecayHalfLife={math.ceil(factors['half_life'] / MINUTE)}"
        if factors["partition_priority"]:
            yield "# Set PriorityWeightPartition and each PriorityJobFactor to match partition_priority."
