"""What holds for every cluster, workload and combination of policies."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from replays import check_result, random_cluster, random_jobs, replay

from batchcast.experiments import run


@dataclass
class Halve:
    """Under-reserves on purpose, so that many attempts are killed."""

    def reserve(self, job, cluster):
        return (job.memory_requested_mib or 1_000) / 2


SCHEDULERS = {
    "fcfs": {"policy": "fcfs"},
    "easy": {},
    "conservative": {"policy": "conservative"},
    "recorded": {"policy": "recorded"},
    "shortest": {"order": "shortest", "backfill": "shortest", "enforce_limits": True},
    "smallest": {"order": "smallest", "backfill": "conservative", "depth": 3},
    "multifactor": {"order": "multifactor", "max_jobs_per_user": 3, "max_cores_per_user": 16},
}
POWER = {
    "always-on": {},
    "timeout": {"policy": "timeout", "idle_time": 40},
    "slurm": {"policy": "timeout", "idle_time": 0, "spare_nodes": 1, "suspend_rate": 1, "resume_rate": 2},
    "forecast": {"policy": "forecast", "predictor": "current"},
}
MEMORY = {
    "requested": {},
    "halved": {"policy": Halve, "retry": "double"},
    "predicted": {"policy": "predicted", "predictor": "recent-max", "retry": "node"},
}
EVENTS = {
    "calm": {},
    "outages": {
        "failures": {"mtbf": 20_000, "repair_time": 900},
        "maintenance": [{"from": 9_000, "to": 12_000}, {"from": 11_000, "to": 20_000, "groups": ["group0"]}],
    },
}
COMBINATIONS = list(itertools.product(SCHEDULERS, POWER, MEMORY, EVENTS))


def sections(scheduler, power, memory, events):
    return {
        "scheduler": SCHEDULERS[scheduler],
        "power": POWER[power],
        "memory": MEMORY[memory],
        "checkpoints": {"interval": 60} if memory == "halved" else {},
        "events": EVENTS[events],
    }


@pytest.mark.parametrize("combination", COMBINATIONS, ids="-".join)
def test_the_model_holds_and_the_future_is_hidden(combination):
    rng = np.random.default_rng(COMBINATIONS.index(combination))
    cluster, jobs = random_cluster(rng), random_jobs(rng)
    result = replay(jobs, cluster, **sections(*combination))
    check_result(result)

    # Change every job that is submitted later, and the truth about those that have not started by then.
    cut = jobs[90]["submit"]
    begun = set(result.attempts.query("start - boot_wait < @cut")["job_id"])
    changed = [
        row if str(number) in begun else row | {"runtime": 777, "memory_peak_mib": 50}
        for number, row in enumerate(jobs, 1)
        if row["submit"] < cut
    ]
    future = [
        row | {key: row[key] + cut for key in ("submit", "eligible", "start")} for row in random_jobs(rng, 30)
    ]
    other = replay(changed + future, cluster, **sections(*combination))
    for early in (_early_placements, lambda result, cut: result.node_states.query("time < @cut")):
        pd.testing.assert_frame_equal(early(result, cut), early(other, cut))


def _early_placements(result, cut):
    attempts = result.attempts.assign(allocated=result.attempts["start"] - result.attempts["boot_wait"])
    return result.placements.merge(
        attempts.query("allocated < @cut - 1e-6")[["job_id", "attempt", "allocated"]]
    )


def test_the_same_seed_gives_the_same_tables():
    settings = {"workload.days": 3, "power.policy": "timeout", "events.failures.mtbf": "30d"}
    first, again, other = (run(settings=settings | {"seed": seed}, detail=True) for seed in (1, 1, 2))
    for table in ("jobs", "attempts", "timeline", "placements", "node_states"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(again, table))
    assert first.metrics == again.metrics != other.metrics


@pytest.mark.parametrize(("servers", "load"), [(1, 0.5), (4, 0.7), (16, 0.8)])
def test_an_mmc_queue_waits_as_erlang_says(servers, load):
    rng, mean_runtime, count = np.random.default_rng(servers), 3_600 / 4, 300_000
    offered = servers * load
    submit = rng.exponential(mean_runtime / offered, count).cumsum()
    jobs = pd.DataFrame({"submit": submit, "runtime": rng.exponential(mean_runtime, count), "cores": 1})
    result = run(
        {"cluster": {"nodes": [{"count": servers, "cores": 1}]}, "scheduler": {"policy": "fcfs"}}, trace=jobs
    )

    all_busy = offered**servers / math.factorial(servers) / (1 - load)
    waits = all_busy / (all_busy + sum(offered**n / math.factorial(n) for n in range(servers)))
    assert (result.jobs["wait"] > 0).mean() == pytest.approx(waits, rel=0.03)
    assert result.metrics["wait_mean_s"] == pytest.approx(
        waits * mean_runtime / (servers - offered), rel=0.07
    )
    assert result.metrics["core_utilisation"] == pytest.approx(load, rel=0.01)
