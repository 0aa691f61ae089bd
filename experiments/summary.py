"""A result's main figures in words, for the terminal and for notebooks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from batchcast.sim.state import METERS
from batchcast.workloads.units import format_duration

if TYPE_CHECKING:
    from batchcast.experiments.result import Result


def figures(result: "Result") -> Iterator[tuple[str, str]]:
    """A label and a line of text for each topic."""
    summary, metrics = result.summary, result.metrics
    scenario, workload = summary["scenario"], summary["workload"]
    span = format_duration(summary["window"][1] - summary["window"][0])
    dropped = [f"{count:,} dropped ({reason})" for reason, count in workload["dropped"].items()]
    label = workload["name"] + " (synthetic)" * (
        workload["synthetic"] and "synthetic" not in workload["name"]
    )
    yield "Workload", ", ".join([f"{label}: {workload['jobs']:,} jobs", f"measured over {span}", *dropped])
    groups = scenario["cluster"]["nodes"]
    nodes, cores = (
        sum(group["count"] for group in groups),
        sum(group["count"] * group["cores"] for group in groups),
    )
    yield "Cluster", f"{nodes:,} nodes, {cores:,} cores"
    yield "Policies", describe_policies(scenario)
    yield "Jobs", _jobs(metrics)
    if metrics["wait_mean_s"] is not None:
        yield "Waits", _waits(metrics)
    yield "Utilisation", _utilisation(metrics)
    yield "Failures", _failures(metrics)
    yield "Energy", _energy(metrics, summary["watts_assumed"])
    if extras := _costs(metrics, scenario["energy"]):
        yield "Facility", extras
    if scenario["scheduler"]["policy"] == "recorded" and metrics.get("slip_mean_s") is not None:
        mean, most = format_duration(metrics["slip_mean_s"]), format_duration(metrics["slip_max_s"])
        yield (
            "Slip",
            f"{metrics['slipped_share']:.1%} of jobs start later than recorded; mean {mean}, most {most}",
        )


def describe_policies(scenario: dict[str, Any]) -> str:
    """Such as "easy scheduling, forecast (lstm2d) power, requested memory"."""
    parts = []
    for section, noun in (("scheduler", "scheduling"), ("power", "power"), ("memory", "memory")):
        policy, predictor = scenario[section]["policy"], scenario[section].get("predictor")
        if section == "scheduler" and scenario["runtime"]["predictor"] != "limit":
            predictor = scenario["runtime"]["predictor"]
        parts.append(f"{_short(policy)}{f' ({_short(predictor)})' if predictor else ''} {noun}")
    return ", ".join(parts)


def _short(name: str) -> str:
    return name.rpartition(":")[2]


def _counts(metrics: dict[str, Any], labels: dict[str, str]) -> list[str]:
    return [f"{metrics[name]:,} {label}" for name, label in labels.items() if metrics[name]]


def _jobs(metrics: dict[str, Any]) -> str:
    text = ", ".join(f"{metrics[f'jobs_{name}']:,} {name}" for name in ("finished", "failed", "rejected"))
    text += " (they can never fit)" * bool(metrics["jobs_rejected"])
    others = {
        "jobs_outside_window": "submitted outside the window",
        "jobs_failed_in_log": "did not complete in the log",
    }
    return "; ".join([text, *_counts(metrics, others)])


def _waits(metrics: dict[str, Any]) -> str:
    mean, p95, boot = (
        format_duration(metrics[f"{name}_s"]) for name in ("wait_mean", "wait_p95", "boot_wait_mean")
    )
    text = f"mean {mean}, 95th percentile {p95}, bounded slowdown {metrics['bounded_slowdown_mean']:,.1f}"
    return text + f"; {metrics['boot_wait_share']:.1%} wait for a boot (mean over all {boot})" * bool(
        metrics["boots"]
    )


def _utilisation(metrics: dict[str, Any]) -> str:
    text = f"cores {metrics['core_utilisation']:.1%} ({metrics['work_core_h']:,.0f} core-h of work)"
    if metrics["memory_utilisation"] is not None:
        text += f", memory {metrics['memory_utilisation']:.1%}"
    if waste := metrics["memory_waste_gib_h"]:
        text += (
            f"; {waste / metrics['memory_reserved_gib_h']:.0%} of reserved memory wasted ({waste:,.0f} GiB-h)"
        )
    return text


def _failures(metrics: dict[str, Any]) -> str:
    labels = {"requeues": "requeues", "jobs_timed_out": "timed out", "jobs_node_failed": "lost with a node"}
    text = ", ".join([f"{metrics['oom_kills']:,} memory kills", *_counts(metrics, labels)])
    if metrics["lost_work_share"]:
        text += f"; {metrics['lost_core_h']:,.0f} core-h lost ({metrics['lost_work_share']:.2%} of the work)"
    return text


def _energy(metrics: dict[str, Any], assumed: bool) -> str:
    total = metrics["energy_kwh"]
    parts = sorted(((metrics[f"energy_{name}_kwh"], name.replace("_", " ")) for name in METERS), reverse=True)
    shares = ", ".join(f"{kwh / total:.1%} {name}" for kwh, name in parts if kwh > 0.0005 * total)
    amount = f"{total:,.0f} kWh" if total >= 100 else f"{total:.3g} kWh"
    text = f"{shares}; {amount} at assumed watts" if assumed else f"{amount}: {shares}"
    return text + f"; {metrics['boots']:,} boots ({metrics['boots_per_node_day']:.2f} a node a day)" * bool(
        metrics["boots"]
    )


def _costs(metrics: dict[str, Any], energy: dict[str, Any]) -> str:
    parts = [f"{metrics['facility_energy_kwh']:,.0f} kWh at a PUE of {energy['pue']:g}"] * (
        energy["pue"] != 1
    )
    if "cost" in metrics:
        parts.append(f"cost {metrics['cost']:,.2f} {energy['currency']}".strip())
    if "co2_kg" in metrics:
        parts.append(f"{metrics['co2_kg']:,.0f} kg of CO2")
    return ", ".join(parts)
