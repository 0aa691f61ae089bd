"""What it costs to hand decisions to Python: queue policies, `[deferral]` and the scheduling environment."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from batchcast.experiments.benchmarks.timing import Row, row, shipped, simulation
from batchcast.experiments.gym import SchedulingEnv
from batchcast.sim import Cluster, Job
from batchcast.workloads.units import HOUR

_GRID = "time,gCO2/kWh\n00:00,420\n09:00,250\n11:00,140\n15:00,280\n18:00,450\n"
_STEPS = 50_000


class ShortJobsFirst:
    """Orders the queue."""

    def rank(self, job: Job, cluster: Cluster) -> bool:
        return job.estimate > HOUR


class LongJobsOnTheHour:
    """Holds some jobs."""

    def hold_until(self, job: Job, cluster: Cluster) -> float | None:
        return (cluster.now // HOUR + 1) * HOUR if job.estimate > 12 * HOUR else None


def measure(data: Path) -> Iterator[Row]:
    """The rows of this benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        grid = Path(folder, "grid.csv")
        grid.write_text(_GRID)
        for name in ("kth-sp2", "unilu-gaia", "cea-curie", "ricc"):
            yield from _queue_policies(name, grid)
    for name in ("kth-sp2", "cea-curie"):
        for backfill in (False, True):
            case = f"{name}: the environment, {'with' if backfill else 'without'} backfill"
            yield row(case, _steps_a_second(name, backfill), "steps/s", "at least 20,000")


def _queue_policies(name: str, grid: Path) -> Iterator[Row]:
    scenario, workload = shipped(name)
    deferral = {"match": {"time_limit": {"max": "12h"}}, "max_delay": "24h", "follow": "co2"}
    variants: dict[str, tuple[dict[str, Any], str]] = {
        "`rank` in Python": ({"queue.policy": ShortJobsFirst}, "at most 3"),
        "`hold_until` in Python": ({"queue.policy": LongJobsOnTheHour}, "at most 3"),
        "`[deferral]`": ({"deferral": deferral, "energy.co2_kg_per_kwh": str(grid)}, ""),
    }
    easy = simulation(scenario, workload)
    for title, (settings, target) in variants.items():
        seconds = simulation(scenario, workload, settings, repeats=2)
        yield row(f"{name}: {title} ({seconds:.2g} s), against EASY alone", seconds / easy, "x", target)


def _steps_a_second(name: str, backfill: bool) -> float:
    scenario, workload = shipped(name)
    with closing(SchedulingEnv(scenario, trace=workload, backfill=backfill)) as env:
        return max(_play(env) for _ in range(2))  # the first may compile


def _play(env: Any) -> float:
    """The steps a second of an agent that takes the first action that it may. The reset is left out."""
    _, info = env.reset(seed=0)
    terminated = False
    steps = 0
    started = time.process_time()
    while steps < _STEPS and not terminated:
        *_, terminated, _, info = env.step(info["action_mask"].argmax())
        steps += 1
    return steps / (time.process_time() - started)
