"""Each scheduler against EASY."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from batchcast.experiments.benchmarks.timing import Row, bare_simpy, row, shipped, simulation
from batchcast.sim import Cluster
from batchcast.workloads.readers import read


@dataclass
class ShortestFirst:
    """A policy in plain Python: start the shortest waiting jobs that fit."""

    depth: int = 100

    def schedule(self, cluster: Cluster) -> None:
        for job in sorted(cluster.queue[: self.depth], key=lambda job: job.estimate):
            cluster.try_start(job)


class PythonEasy:
    """EASY as docs/reference/cluster-api.md gives it."""

    def schedule(self, cluster: Cluster) -> None:
        for job in cluster.queue:
            if not cluster.try_start(job):
                cluster.reserve(job)
                for candidate in cluster.backfill_candidates():
                    cluster.try_backfill(candidate)
                return


class PlainPythonEasy:
    """EASY that tries every waiting job in every pass."""

    def schedule(self, cluster: Cluster) -> None:
        waiting = iter(cluster.queue)
        for job in waiting:
            if not cluster.try_start(job):
                cluster.reserve(job)
                break
        for job in waiting:
            cluster.try_backfill(job)


VARIANTS = {
    "FCFS": ({"scheduler.policy": "fcfs"}, 3),
    "shortest order": ({"scheduler.order": "shortest"}, 3),
    "smallest order": ({"scheduler.order": "smallest"}, 3),
    "multifactor order": ({"scheduler.order": "multifactor"}, 3),
    "shortest backfilled first": ({"scheduler.backfill": "shortest"}, 3),
    "EASY++": ({"scheduler.backfill": "shortest", "runtime.predictor": "last-two"}, 3),
    "true run times": ({"scheduler.backfill": "shortest", "runtime.predictor": "oracle"}, 3),
    "recorded": ({"scheduler.policy": "recorded"}, None),
    "conservative": ({"scheduler.policy": "conservative"}, None),
    "spread": ({"scheduler.placement": "spread"}, None),
    "ShortestFirst in Python": ({"scheduler.policy": ShortestFirst}, 10),
}


def measure(data: Path) -> Iterator[Row]:
    """The rows of this benchmark."""
    yield from _deep_queues()
    yield from _contiguous()
    for name in ("unilu-gaia", "cea-curie"):
        scenario, workload = shipped(name)
        easy = simulation(scenario, workload)
        for variant, (settings, most) in VARIANTS.items():
            seconds = simulation(scenario, workload, settings, repeats=2)
            yield row(
                f"{name}: {variant}, against EASY", seconds / easy, "x", f"at most {most}" if most else ""
            )
    for name in ("kth", "gaia"):
        workload = read(data / "schedules" / f"{name}.swf.gz")
        seconds = simulation(None, workload, {"scheduler.policy": "conservative"}, repeats=2)
        yield row(f"{name} schedule: conservative", len(workload.jobs) / seconds, "jobs/s", "at least 10,000")


def _contiguous() -> Iterator[Row]:
    for name, target in (("unilu-gaia", ""), ("llnl-atlas", ""), ("cea-curie", "at most 5")):
        scenario, workload = shipped(name)
        seconds = simulation(scenario, workload, {"scheduler.placement": "contiguous"}, repeats=2)
        yield row(f"{name}: contiguous", seconds, "s", target)
        yield row(f"{name}: contiguous, against EASY", seconds / simulation(scenario, workload), "x")


def _deep_queues() -> Iterator[Row]:
    """Under EASY, up to 32,000 jobs wait on RICC, and about 900 on CEA-Curie."""
    for name in ("ricc", "cea-curie"):
        scenario, workload = shipped(name)
        easy = simulation(scenario, workload, repeats=2)
        policies = {"EASY in Python": PythonEasy}
        if name == "ricc":
            for kept in (None, 200):
                settings = {"scheduler.policy": "conservative", "scheduler.kept_bookings": kept}
                ratio = simulation(scenario, workload, settings, repeats=1) / bare_simpy(workload)
                yield row(f"{name}: conservative, kept_bookings {kept}, against bare SimPy", ratio, "x")
        else:
            policies["EASY in Python, trying every job"] = PlainPythonEasy  # type: ignore[assignment]
        for title, policy in policies.items():
            seconds = simulation(scenario, workload, {"scheduler.policy": policy}, repeats=1)
            yield row(f"{name}: {title} ({seconds:.3g} s), against the built-in", seconds / easy, "x")
