"""A result's main figures in words, for the terminal and for notebooks."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

from batchcast.experiments.runs.causes import main_causes
from batchcast.experiments.runs.energy import assumed_basis, energy_shares
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.workloads.units import counted, format_duration

_STATES = ("busy", "idle", "off", "booting", "shutting_down", "down")  # of nodes, which every result meters


def figures(result: ResultTables) -> Iterator[tuple[str, str]]:
    """A label and a line of text for each topic."""
    summary = result.summary
    metrics = result.metrics
    scenario = summary["scenario"]
    nodes, cores = cluster_size(result)
    topics = {
        "Workload": _workload(summary),
        "Cluster": [f"{counted(nodes, 'node')}, {counted(cores, 'core')}"],
        "Policies": [describe_policies(scenario)],
        "Jobs": _jobs(metrics),
        "Waits": _waits(metrics),
        "Time waited": [main_causes(result)],
        "Utilisation": _utilisation(metrics),
        "Failures": _failures(metrics),
        "Energy": _energy(metrics, assumed_basis([summary])),
        "Jobs' energy": _jobs_energy(metrics),
        "Power cap": _power_cap(metrics),
        "Facility": _costs(metrics, scenario["energy"]),
        "Slip": _slip(metrics) if scenario["scheduler"]["policy"] == "recorded" else [],
    }
    for label, parts in topics.items():
        if text := "; ".join(parts):
            yield label, text


def cluster_size(result: ResultTables) -> tuple[int, int]:
    """Nodes and cores."""
    groups = result.summary["scenario"]["cluster"]["nodes"]
    return sum(group["count"] for group in groups), sum(group["count"] * group["cores"] for group in groups)


def describe_policies(scenario: dict[str, Any]) -> str:
    """Such as "easy scheduling, forecast (lstm2d, 15 min) power, requested memory"."""
    scheduler = scenario["scheduler"]
    power = scenario["power"]
    runtime = scenario["runtime"]["predictor"]
    order = scheduler.get("order", "submission")
    backfill = scheduler.get("backfill", scheduler["policy"])
    if isinstance(backfill, bool):  # as the `slurm` policy has it
        backfill = scheduler["policy"] if backfill else "none"
    usual_backfill = "none" if scheduler["policy"] == "fcfs" else scheduler["policy"]
    idle_time = power.get("idle_time")
    details: dict[str, list[Any]] = {
        "scheduler": [
            order != "submission" and f"{order} order",
            backfill not in (usual_backfill, scheduler["policy"]) and f"backfill {backfill}",
            runtime != "limit" and f"{_short(runtime)} estimates",
        ],
        "power": [
            _short(power.get("predictor", "")),
            isinstance(idle_time, Real) and format_duration(float(idle_time)),
        ],
        "memory": [_short(scenario["memory"].get("predictor", ""))],
    }
    parts = []
    for section, noun in (("scheduler", "scheduling"), ("power", "power"), ("memory", "memory")):
        detail = ", ".join(text for text in details[section] if text)
        name = _short(scenario[section]["policy"])
        parts.append(f"{name} ({detail}) {noun}" if detail else f"{name} {noun}")
    if (queue := scenario.get("queue", {}).get("policy", "as-submitted")) != "as-submitted":
        parts.append(f"{_short(queue)} queue policy")
    if "deferral" in scenario:
        parts.append(f"deferral by {scenario['deferral']['follow']}")
    return ", ".join(parts)


def _short(name: str) -> str:
    return name.rpartition(":")[2]


def _workload(summary: dict[str, Any]) -> Iterator[str]:
    workload = summary["workload"]
    start, end = summary["window"]
    jobs = counted(workload["jobs"], "job")
    yield f"{workload['name']}: {jobs}, measured over {format_duration(end - start)}"
    for reason, count in workload["dropped"].items():
        yield f"{count:,} dropped: {reason}"


def _jobs(metrics: dict[str, Any]) -> Iterator[str]:
    yield ", ".join(f"{metrics[f'jobs_{name}']:,} {name}" for name in ("finished", "failed", "rejected"))
    if metrics["jobs_outside_window"]:
        yield f"{metrics['jobs_outside_window']:,} submitted outside the window"
    if metrics["jobs_failed_in_log"]:
        yield f"{metrics['jobs_failed_in_log']:,} did not complete in the log"


def _waits(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics["wait_mean_s"] is None:
        return
    mean = format_duration(metrics["wait_mean_s"])
    p95 = format_duration(metrics["wait_p95_s"])
    yield f"mean {mean}, 95th percentile {p95}, bounded slowdown {metrics['bounded_slowdown_mean']:,.1f}"
    if metrics["boots"]:
        boot = format_duration(metrics["boot_wait_mean_s"])
        yield f"{metrics['boot_wait_share']:.1%} wait for a boot (mean over all {boot})"


def _utilisation(metrics: dict[str, Any]) -> Iterator[str]:
    used = metrics["core_utilisation"] or 0
    yield f"cores {used:.1%} ({metrics['work_core_h']:,.0f} core-h of useful work)"
    if metrics.get("gpu_utilisation") is not None:
        yield f"GPUs {metrics['gpu_utilisation']:.1%}"
    if metrics["memory_utilisation"] is not None:
        yield f"memory {metrics['memory_utilisation']:.1%}"
    if share := metrics["memory_waste_share"]:
        yield f"{share:.0%} of reserved memory wasted ({metrics['memory_waste_gib_h']:,.0f} GiB-h)"


def _failures(metrics: dict[str, Any]) -> Iterator[str]:
    yield f"{counted(metrics['oom_kills'], 'memory kill')}, {counted(metrics['requeues'], 'requeue')}"
    if metrics.get("preemptions"):
        yield counted(metrics["preemptions"], "preemption")
    for name, label in (("jobs_timed_out", "timed out"), ("jobs_node_failed", "lost with a node")):
        if metrics[name]:
            yield f"{metrics[name]:,} {label}"
    if metrics["lost_work_share"]:
        share = f"{metrics['lost_work_share']:.2%} as much as the useful work"
        yield f"{metrics['lost_core_h']:,.0f} core-h lost ({share})"
    if lost_time := metrics.get("lost_time_mean_s"):
        yield f"attempts that are run again take {format_duration(lost_time)} a job, over all jobs"


def _energy(metrics: dict[str, Any], assumed: str) -> Iterator[str]:
    total = metrics["energy_kwh"]
    parts = sorted(
        ((metrics[f"energy_{name}_kwh"], name.replace("_", " ")) for name in _STATES), reverse=True
    )
    shares = ", ".join(f"{kwh / total:.1%} {name}" for kwh, name in parts if kwh > 0.0005 * total)
    amount = f"{total:,.0f} kWh" if total >= 100 else f"{total:.3g} kWh"
    yield f"{shares}; {amount} at {assumed}" if assumed else f"{amount}: {shares}"
    if metrics.get("peak_kw"):
        yield f"peak {metrics['peak_kw']:,.{0 if metrics['peak_kw'] >= 100 else 1}f} kW"
    if metrics["boots"]:
        yield f"{counted(metrics['boots'], 'boot')} ({metrics['boots_per_node_day']:.2f} a node a day)"


def _jobs_energy(metrics: dict[str, Any]) -> Iterator[str]:
    if shares := energy_shares(metrics):
        modelled = max(1 - shares.metered - shares.no_job, 0)
        if shares.metered:
            yield f"{shares.metered:.1%} of the total is metered, and {modelled:.1%} goes by the nodes' watts"
        else:
            yield f"{modelled:.1%} of the total, none of it metered"
        yield f"{shares.no_job:.1%} belongs to no job"


def _power_cap(metrics: dict[str, Any]) -> Iterator[str]:
    if share := metrics.get("over_cap_share"):
        time = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        yield f"passed for {time} of the time, by up to {metrics['over_cap_kw']:,.4g} kW"
    elif share is not None:
        yield "never passed"


def _costs(metrics: dict[str, Any], energy: dict[str, Any]) -> Iterator[str]:
    if energy["pue"] != 1:
        yield f"{metrics['facility_energy_kwh']:,.0f} kWh at a PUE of {energy['pue']:g}"
    if "cost" in metrics:
        yield f"cost {metrics['cost']:,.2f} {energy['currency']}".strip()
    if "co2_kg" in metrics:
        yield f"{metrics['co2_kg']:,.0f} kg of CO2"


def _slip(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics.get("slip_mean_s") is not None:
        yield f"{metrics['slipped_share']:.1%} of jobs start later than recorded"
        yield f"mean {format_duration(metrics['slip_mean_s'])}, most {format_duration(metrics['slip_max_s'])}"
