"""The large figures under the answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.words.amounts import (
    NO_CLEAR_DIFFERENCE,
    SAME,
    amount,
    count,
    share,
    signed,
    title,
)
from batchcast.experiments.reporting.words.ranges import wait_range
from batchcast.experiments.runs.energy import assumed_basis, energy_shares

_MOSTLY = 0.5  # of the energy: with so much metered, the total is worth leading with


class Tile(NamedTuple):
    """One large figure, with small lines under it."""

    label: str
    value: str
    details: list[str]
    tone: str = ""  # "better" or "worse" than the baseline


def tiles(comparison: Comparison) -> list[Tile]:
    """The subject's main figures, against the baseline's where they can be compared."""
    subject = comparison.subject
    makers = (_energy, _costs, _waits, _utilisation, _memory, _failures)
    if subject.mismatch:
        comparison = replace(comparison, baseline=subject)
    return [tile for make in makers for tile in make(comparison)]


def _change(comparison: Comparison, metric: str) -> float | None:
    """The subject's change from the baseline, if there is one to speak of."""
    subject = comparison.subject
    if subject.only_reseeded or comparison.effect(metric).is_noise:
        return None
    change = subject.change(metric, comparison.baseline)
    return change if change and abs(change) >= SAME else None


def _tile(comparison: Comparison, metric: str, *details: str, total: bool = False) -> Tile:
    """The subject's figure over the baseline's. A total, which is better lower, leads with its change."""
    subject = comparison.subject
    baseline = comparison.baseline
    label = title(metric)
    new, old = (amount(metric, each.metrics.get(metric), comparison.currency) for each in (subject, baseline))
    if total and (change := _change(comparison, metric)):
        tone = "worse" if change > 0 else "better"
        return Tile(label, signed(change), [f"{new}, from {old}", *details], tone)
    if subject is baseline:
        return Tile(label, new, list(details))
    if new != old and (subject.only_reseeded or comparison.effect(metric).is_noise):
        return Tile(label, new, [f"{NO_CLEAR_DIFFERENCE} from {old}", *details])
    return Tile(label, new, ["unchanged" if new == old else f"from {old}", *details])


def _assumed(comparison: Comparison) -> str:
    return assumed_basis(result.summary for result in comparison.results.values())


def _energy(comparison: Comparison) -> Iterator[Tile]:
    metrics = comparison.subject.metrics
    assumed = _assumed(comparison)
    details = [f"peak {amount('peak_kw', metrics['peak_kw'])}"] if metrics.get("peak_kw") else []
    if over_cap := metrics.get("over_cap_share"):
        excess = amount("peak_kw", metrics["over_cap_kw"])
        details.append(f"over the cap {share(over_cap)} of the time, by up to {excess}")
    shares = energy_shares(metrics)
    metered = shares.metered if shares else 0
    if not metered:
        details.append(f"at {assumed}" if assumed else "at the nodes")
    elif assumed:
        details.append(f"{share(metered)} metered; the rest is modelled, with {assumed}")
    else:
        details.append(f"{share(metered)} metered")
    is_a_guess = assumed and metered < _MOSTLY
    if is_a_guess and _change(comparison, "energy_kwh") is None and (total := metrics["energy_kwh"]):
        idle = share(metrics["energy_idle_kwh"] / total)
        yield Tile("Energy spent idle", idle, [f"of {amount('energy_kwh', total)}", *details])
    else:
        yield _tile(comparison, "energy_kwh", *details, total=True)


def _costs(comparison: Comparison) -> Iterator[Tile]:
    result = comparison.subject.result
    summary = result.summary if result else comparison.summary
    section = summary["scenario"]["energy"]
    example = "an example " if comparison.example_rates else ""
    for metric, key, unit in (
        ("cost", "price_per_kwh", section["currency"]),
        ("co2_kg", "co2_kg_per_kwh", "kg"),
    ):
        if metric in comparison.subject.metrics:
            rate = section.get(key)
            basis = (
                f"at {example}{rate:g} {unit} a kWh" if isinstance(rate, int | float) else "at varying rates"
            )
            details = [basis]
            if section["pue"] != 1:
                energy = amount("energy_kwh", comparison.subject.metrics["facility_energy_kwh"])
                details.append(f"for {energy}, with a PUE of {section['pue']:g}")
            if (assumed := _assumed(comparison)) and not _change(comparison, metric):
                details.append(f"and {assumed}")
            yield _tile(comparison, metric, *details, total=True)


def _waits(comparison: Comparison) -> Iterator[Tile]:
    metrics = comparison.subject.metrics
    if "wait_mean_s" in metrics:
        p95 = amount("wait_p95_s", metrics["wait_p95_s"])
        details = [wait_range(comparison.effect("wait_mean_s")), f"95% start within {p95}"]
        yield _tile(comparison, "wait_mean_s", *filter(None, details))
    if metrics.get("boot_wait_share"):
        boots = f"{share(metrics['boot_wait_share'])} of jobs wait for one"
        yield _tile(comparison, "boot_wait_mean_s", boots)


def _utilisation(comparison: Comparison) -> Iterator[Tile]:
    work = amount("work_core_h", comparison.subject.metrics["work_core_h"])
    details = [f"{work} of work"]
    if (gpus := comparison.subject.metrics.get("gpu_utilisation")) is not None:
        details.append(f"{share(gpus)} of the GPUs")
    yield _tile(comparison, "core_utilisation", *details)


def _memory(comparison: Comparison) -> Iterator[Tile]:
    metrics = comparison.subject.metrics
    metric = "memory_waste_gib_h"
    if (waste := metrics.get(metric)) and metrics.get("memory_waste_share"):
        wasted = share(metrics["memory_waste_share"])
        if abs(_change(comparison, metric) or 0) < NOTABLE_CHANGE:
            yield Tile(title(metric), wasted, ["of what jobs reserve", amount(metric, waste)])
        else:
            yield _tile(comparison, metric, f"{wasted} of what is reserved", total=True)


def _failures(comparison: Comparison) -> Iterator[Tile]:
    metrics = comparison.subject.metrics
    details = [count(metrics["oom_kills"], "memory kill")]
    if preemptions := metrics.get("preemptions"):
        details.append(count(preemptions, "preemption"))
    if lost := metrics.get("lost_work_share"):
        details.append(f"{amount('lost_work_share', lost)} as much work lost as done")
    yield _tile(comparison, "jobs_failed", *details)
