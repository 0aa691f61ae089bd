"""What trimming does in replays of whole logs, warm-up included, beside the users' requests."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from batchcast.experiments import load_scenario
from batchcast.experiments.checks.scoring.jobs import score_memory
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.workloads.table.workload import Workload

Row = dict[str, Any]

LOGS = {
    "Mason, virtual": ("mason", {}),
    "Mason, resident": ("mason", {"workload.memory": "resident"}),
    "LANL-CM5": ("lanl-cm5", {}),
    "UniLu-Gaia": ("unilu-gaia", {}),
}
_MASON = ("Mason, virtual", "Mason, resident")
PREDICTORS = ("past-peak", "recent-max", "two-stage")
_PAPERS = ("single-forest", "two-stage-paper")
_BUDGETS = (0.005, 0.02, 0.08)
_JITTERS = [{"seed": seed, "workload.jitter": "1min"} for seed in (11, 12, 13)]
_TIMEOUT = {"power.policy": "timeout", "power.idle_time": "15min"}
_ALWAYS: Row = {"memory.trim": "always"}
_AS_PUBLISHED: Row = {"memory.predictor": "two-stage-paper", "memory.rule": "paper"}


class _Case(NamedTuple):
    """A log, or 100 days of it, on other nodes."""

    log: str
    nodes: int
    cores: int
    memory: str
    first_day: int | None = None
    spread: bool = False
    held_out: bool = False  # it played no part in choosing the defaults

    @property
    def name(self) -> str:
        days = "" if self.first_day is None else f" from day {self.first_day}"
        return f"{self.log}{days}, {self.nodes} x {self.cores} cores, {self.memory}"

    @property
    def settings(self) -> Row:
        nodes = [{"count": self.nodes, "cores": self.cores, "memory": self.memory}]
        settings = {"cluster.nodes": nodes, "workload.spread": self.spread}
        if self.first_day is None:
            return settings
        return settings | {
            "workload.since": f"{self.first_day}d",
            "workload.until": f"{self.first_day + 100}d",
        }


_SHORT_OF_MEMORY = (
    _Case("Mason, virtual", 18, 32, "512GiB"),
    _Case("Mason, virtual", 15, 48, "512GiB"),
    _Case("Mason, resident", 12, 48, "512GiB"),
    _Case("LANL-CM5", 32, 32, "768MiB", first_day=0, spread=True),
    _Case("LANL-CM5", 44, 32, "512MiB", first_day=0, spread=True),
    _Case("Mason, virtual", 28, 24, "256GiB", spread=True, held_out=True),
    _Case("Mason, resident", 14, 40, "512GiB", held_out=True),
    _Case("Mason, resident", 48, 16, "128GiB", spread=True, held_out=True),
    _Case("LANL-CM5", 80, 16, "320MiB", first_day=350, spread=True, held_out=True),
    _Case("LANL-CM5", 24, 64, "1024MiB", first_day=550, spread=True, held_out=True),
)
_MEMORY_TO_SPARE = (
    _Case("Mason, virtual", 18, 32, "2TiB"),
    _Case("Mason, resident", 18, 32, "1TiB", held_out=True),
    _Case("LANL-CM5", 32, 32, "1024MiB", first_day=350, spread=True, held_out=True),
)


class Log(NamedTuple):
    """A log that is read once, and the scenario that gives its own nodes."""

    scenario: Scenario
    workload: Workload

    def metrics(self, settings: Row) -> Row:
        """The metrics of a replay with these dotted keys."""
        replay = prepare(self.scenario, trace=self.workload, settings=settings, causes=False)
        replay.simulate()
        return replay.metrics()

    def compare(self, shared: Row, variants: dict[str, Row]) -> Iterator[Row]:
        """The figures of the requests, and of the `predicted` policy with each variant's keys."""
        requested = self.metrics(shared)
        yield {"memory": "requested"} | _figures(requested, requested)
        for name, settings in variants.items():
            metrics = self.metrics(shared | {"memory.policy": "predicted"} | settings)
            yield {"memory": name} | _figures(metrics, requested)


@cache
def open_log(name: str) -> Log:
    """One of LOGS."""
    file, settings = LOGS[name]
    scenario = load_scenario(LOG_SCENARIOS / f"{file}.toml", settings)
    return Log(scenario, assembly.read_workload(scenario))


def delay_s(metrics: Row) -> float:
    """The mean wait plus the time lost in killed attempts. The wait alone would flatter trimming."""
    return float(metrics["wait_mean_s"] + metrics["lost_time_mean_s"])


def _figures(metrics: Row, requested: Row) -> Row:
    """Losses are those added to the requests', under which jobs without limits can overfill their nodes."""
    return {
        "wait_s": metrics["wait_mean_s"],
        "delay_s": delay_s(metrics),
        "energy": metrics["energy_kwh"] / requested["energy_kwh"],
        "waste": metrics["memory_waste_gib_h"] / requested["memory_waste_gib_h"],
        "lost_work": metrics["lost_work_share"] - requested["lost_work_share"],
        "killed": (metrics["oom_kills"] - requested["oom_kills"]) / metrics["jobs"],
        "jobs_lost": metrics["jobs_failed"] - requested["jobs_failed"],
    }


def _each(*predictors: str) -> dict[str, Row]:
    return {name: {"memory.predictor": name} for name in predictors}


def waits() -> Iterator[Row]:
    """The default policy where memory binds, over three jitters."""
    for site in _SHORT_OF_MEMORY:
        for jitter in _JITTERS:
            rows = open_log(site.log).compare(site.settings | jitter, _each(*PREDICTORS, "oracle"))
            yield from ({"log": site.name, "held_out": site.held_out} | row for row in rows)


def spare() -> Iterator[Row]:
    """The default policy with memory to spare, where idle nodes sleep."""
    for site in _MEMORY_TO_SPARE:
        rows = open_log(site.log).compare(site.settings | _TIMEOUT, _each(*PREDICTORS))
        yield from ({"log": site.name, "held_out": site.held_out} | row for row in rows)
    for seed in (2, 3, 4):
        scenario = load_scenario(None, {"seed": seed})
        rows = Log(scenario, assembly.read_workload(scenario)).compare(_TIMEOUT, _each(*PREDICTORS))
        yield from ({"log": "synthetic, mixed", "held_out": True} | row for row in rows)


def scores() -> Iterator[Row]:
    """Each predictor's accuracy, and its waste when it always trims. Mason's few large jobs need jitters."""
    for name in LOGS:
        log = open_log(name)
        nodes = {"cluster.nodes": log.scenario.model_dump(exclude_unset=True)["cluster"]["nodes"]}
        for number, jitter in enumerate(_JITTERS if name in _MASON else [{}]):
            models = PREDICTORS if number else PREDICTORS + _PAPERS
            table = score_memory(log.workload, models, warm_up=0, settings=nodes | jitter).scores
            yield from ({"log": name, "memory": model} | dict(row) for model, row in table.iterrows())


def front() -> Iterator[Row]:
    """Waste against lost work under several budgets, beside the two rules that have none."""
    for name in _MASON:
        log = open_log(name)
        for budget in _BUDGETS:
            variants = {
                predictor: settings | _ALWAYS | {"memory.budget": budget}
                for predictor, settings in _each("recent-max", "two-stage").items()
            }
            yield from ({"log": name, "budget": budget} | row for row in log.compare({}, variants))
        rules = _each("past-peak") | {"as published": _AS_PUBLISHED}
        yield from ({"log": name} | row for row in log.compare({}, rules))


def kill_at() -> Iterator[Row]:
    """Always trimming, if peaks come early or late in a run."""
    variants = {predictor: settings | _ALWAYS for predictor, settings in _each(*PREDICTORS).items()}
    for name in _MASON:
        for share in (0.1, 0.9):
            rows = open_log(name).compare({"memory.kill_at": share}, variants)
            yield from ({"log": name, "kill_at": share} | row for row in rows)


def energy() -> Iterator[Row]:
    """The default policy on Mason's own nodes when idle ones sleep, over three jitters."""
    variants = _each(*PREDICTORS, "oracle") | {"as published": _AS_PUBLISHED}
    for jitter in _JITTERS:
        rows = open_log("Mason, virtual").compare(_TIMEOUT | jitter, variants)
        yield from ({"log": "Mason, virtual"} | row for row in rows)
