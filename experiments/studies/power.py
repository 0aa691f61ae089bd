"""Energy against boot wait for every power policy, on archive logs: the part `power` of the load study."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments import run
from batchcast.experiments.benchmarks.timing import shipped

DIALS_MIN = (15, 60)
PREDICTORS = ("lstm2d", "current", "oracle")
SPARE_IDLE_MIN = (0, 2, 5, 10, 30)
JITTER_S, SEEDS = 60, range(1, 6)
METRICS = ("energy_kwh", "boot_wait_mean_s", "wait_mean_s", "boots_per_node_day")

_shipped = lru_cache(1)(shipped)


def replay(log: str, policy: str, idle_min: int = 15, seed: int = 0, **keys: Any) -> dict[str, Any]:
    """One run's settings and metrics. A seed other than 0 jitters the submissions."""
    scenario, workload = _shipped(log)
    settings = {f"power.{key}": value for key, value in (keys | {"policy": policy}).items()}
    settings |= {"seed": seed, "workload.jitter": JITTER_S * (seed > 0)}
    if policy != "always-on":
        settings["power.idle_time"] = 60 * idle_min
    metrics = run(scenario, trace=workload, settings=settings, workers=1).metrics
    row = {
        "log": log,
        "policy": policy,
        "idle_min": idle_min,
        "spare_nodes": 0,
        "predictor": "",
        "seed": seed,
    }
    return row | keys | {name: metrics[name] for name in METRICS}


def baselines(log: str) -> Iterator[dict[str, Any]]:
    """Always-on, plain timeouts, and ever more spare nodes until they cost more than the longest timeout."""
    yield replay(log, "always-on")
    timeouts = [replay(log, "timeout", minutes) for minutes in sorted({*SPARE_IDLE_MIN, *DIALS_MIN})]
    yield from timeouts
    yield from (replay(log, "timeout", seed=seed) for seed in SEEDS)
    nodes = sum(group.count for group in _shipped(log)[0].cluster.nodes)
    for minutes in SPARE_IDLE_MIN:
        for spare in 2 ** np.arange((nodes // 256).bit_length(), nodes.bit_length()):
            yield (row := replay(log, "timeout", minutes, spare_nodes=int(spare)))
            if row["energy_kwh"] > timeouts[-1]["energy_kwh"]:
                break


def forecasts(log: str) -> Iterator[dict[str, Any]]:
    for predictor in PREDICTORS:
        yield from (replay(log, "forecast", minutes, predictor=predictor) for minutes in DIALS_MIN)
    yield from (replay(log, "forecast", seed=seed, predictor="lstm2d") for seed in SEEDS)


def best_with_spares(timeouts: pd.DataFrame, energy_kwh: float) -> float:
    """The least boot wait of any timeout at no more than this energy, even between two numbers of spares."""
    waits = list(timeouts["boot_wait_mean_s"][timeouts["energy_kwh"] <= energy_kwh])
    for _, curve in timeouts.sort_values("energy_kwh").groupby("idle_min"):
        logarithm = np.interp(energy_kwh, curve["energy_kwh"], np.log(curve["boot_wait_mean_s"]), left=np.inf)
        waits.append(np.exp(logarithm))
    return min(waits)


def compare(runs: pd.DataFrame) -> pd.DataFrame:
    """For each log and dial, `forecast` as a multiple of the timeout of that length."""
    rows = []
    for log, group in runs.query("seed == 0").groupby("log", sort=False):
        timeouts = group.query("policy == 'timeout'")
        for minutes in DIALS_MIN:
            timeout = timeouts[(timeouts["idle_min"] == minutes) & (timeouts["spare_nodes"] == 0)].iloc[0]
            ours = group[(group["policy"] == "forecast") & (group["idle_min"] == minutes)].set_index(
                "predictor"
            )
            waits = ours["boot_wait_mean_s"]
            rows.append(
                {"idle_min": minutes, "log": log, "timeout_boot_wait_s": timeout["boot_wait_mean_s"]}
                | {"energy": ours["energy_kwh"]["lstm2d"] / timeout["energy_kwh"]}
                | (waits / timeout["boot_wait_mean_s"]).add_prefix("boot_wait_").to_dict()
                | {"against_spares": waits["lstm2d"] / best_with_spares(timeouts, timeout["energy_kwh"])}
                | {"total_wait": ours["wait_mean_s"]["lstm2d"] / timeout["wait_mean_s"]}
            )
    table = pd.DataFrame(rows).set_index(["idle_min", "log"])
    for minutes in DIALS_MIN:
        table.loc[(minutes, "geometric mean"), :] = np.exp(np.log(table.loc[minutes]).mean())
    return table.sort_index(level=0, sort_remaining=False)


def spread(runs: pd.DataFrame) -> pd.DataFrame:
    """The default dial and its timeout over the jittered submissions."""
    return (
        runs.query("seed > 0")
        .groupby(["log", "policy"], sort=False)[list(METRICS)]
        .agg(["min", "mean", "max"])
    )


def plot(runs: pd.DataFrame) -> Figure:
    """A panel for each log. Lower and further left is better."""
    logs = runs.query("seed == 0").groupby("log", sort=False)
    figure = Figure(figsize=(11, 3.2 * (len(logs) // 3 + 1)), layout="constrained")
    panels = figure.subplots(len(logs) // 3 + 1, 3).flatten()
    for axes, (log, group) in zip(panels, logs, strict=False):
        always_on = group.query("policy == 'always-on'")["energy_kwh"].item()
        group = group.assign(energy=100 * group["energy_kwh"] / always_on).sort_values("idle_min")
        lines = {
            "timeout, 0 to 60 min": ("policy == 'timeout' and spare_nodes == 0", "ks"),
            "timeout with spare nodes": ("spare_nodes > 0", "C7x"),
        } | {f"forecast: {name}": (f"predictor == '{name}'", f"C{i}o-") for i, name in enumerate(PREDICTORS)}
        for order, (label, (query, style)) in enumerate(lines.items()):
            rows = group.query(query)
            axes.plot(
                rows["energy"], rows["boot_wait_mean_s"], style, label=label, markersize=4, zorder=9 - order
            )
        low, high = group.query(lines["timeout, 0 to 60 min"][0])["energy"].iloc[[0, -1]]
        axes.set(title=log, xlabel="energy, % of always-on", ylabel="mean boot wait (s)", ylim=0)
        axes.set_xlim(low - (high - low) / 10, high + (high - low) / 5)
        axes.locator_params(nbins=5)
    for axes in panels[len(logs) :]:
        axes.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


def study(folder: Path, logs: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Write the runs and their plot, and return the comparison and the spread."""
    runs = pd.DataFrame(row for log in logs for part in (baselines, forecasts) for row in part(log))
    runs.to_csv(folder / "power-runs.csv", index=False)
    plot(runs).savefig(folder / "power-front.png", dpi=90)
    return {"power-comparison": compare(runs), "power-spread": spread(runs)}
