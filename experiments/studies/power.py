"""Energy against boot wait for every power policy, on archive logs: the part `power` of the load study."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from batchcast.experiments.benchmarks.timing import shipped
from batchcast.experiments.runs.runner import prepare
from batchcast.workloads.units import DAY

IDLE_MIN = 15
LONG_IDLE_MIN = 60
CURVE_IDLE_MIN = (10, IDLE_MIN, 20, 30, 45, LONG_IDLE_MIN, 120)  # the timeouts that each seed is run with
OTHER_PREDICTORS = ("current", "oracle")
SPARE_IDLE_MIN = (0, 5, 10)
JITTER_S = 60
YEAR_S = 365 * DAY
SEEDS = (0, 1, 2)
METRICS = ("energy_kwh", "boot_wait_mean_s", "wait_mean_s", "boots", "load_forecast_log_loss")

_shipped = lru_cache(1)(shipped)


def replay(log: str, policy: str, idle_min: int = IDLE_MIN, seed: int = 0, **keys: Any) -> dict[str, Any]:
    """The settings and metrics of a run of the log's first year. Seeds above 0 jitter the submissions."""
    scenario, workload = _shipped(log)
    settings = {f"power.{key}": value for key, value in (keys | {"policy": policy}).items()}
    settings |= {"seed": seed, "workload.jitter": JITTER_S if seed else 0, "workload.until": YEAR_S}
    settings["power.idle_time"] = 60 * idle_min
    prepared = prepare(scenario, trace=workload, settings=settings, workers=1, causes=False)
    prepared.simulate()
    metrics = prepared.metrics()
    row = {"log": log, "policy": policy, "idle_min": idle_min, "seed": seed, "spare_nodes": 0}
    return row | {"predictor": policy} | keys | {name: metrics.get(name) for name in METRICS}


def baselines(log: str) -> Iterator[dict[str, Any]]:
    """Plain timeouts, and ever more spare nodes until they cost more than the default timeout."""
    curve = {
        (minutes, seed): replay(log, "timeout", minutes, seed) for minutes in CURVE_IDLE_MIN for seed in SEEDS
    }
    timeout = curve[IDLE_MIN, 0]
    yield from curve.values()
    yield from (
        replay(log, "timeout", minutes) for minutes in SPARE_IDLE_MIN if minutes not in CURVE_IDLE_MIN
    )
    nodes = sum(group.count for group in _shipped(log)[0].cluster.nodes)
    for minutes in SPARE_IDLE_MIN:
        for power in range((nodes // 256).bit_length(), nodes.bit_length()):
            row = replay(log, "timeout", minutes, spare_nodes=2**power)
            yield row
            if row["energy_kwh"] > timeout["energy_kwh"]:
                break


def forecasts(log: str) -> Iterator[dict[str, Any]]:
    """The default predictor and `ridge` with each seed, the default on a larger budget, and the others."""
    for seed in SEEDS:
        yield replay(log, "forecast", seed=seed, predictor="lstm2d")
        yield replay(log, "forecast", seed=seed, predictor="ridge")
    yield replay(log, "forecast", LONG_IDLE_MIN, predictor="lstm2d")
    yield from (replay(log, "forecast", predictor=predictor) for predictor in OTHER_PREDICTORS)


def best_with_spares(timeouts: pd.DataFrame, energy_kwh: float) -> float:
    """The least boot wait of any timeout at no more than this energy, even between two numbers of spares."""
    waits = list(timeouts["boot_wait_mean_s"][timeouts["energy_kwh"] <= energy_kwh])
    for _, curve in timeouts.sort_values("energy_kwh").groupby("idle_min"):
        logarithms = np.log(curve["boot_wait_mean_s"].clip(lower=1e-3))
        waits.append(np.exp(np.interp(energy_kwh, curve["energy_kwh"], logarithms, left=np.inf)))
    return min(waits)


def timeout_with_wait(timeouts: pd.DataFrame, wait_s: float) -> tuple[float, float]:
    """The minutes and the energy of the plain timeout that has this boot wait, between the nearest two runs.

    Both are NaN if the wait lies outside those of the runs.
    """
    curve = timeouts.sort_values("boot_wait_mean_s")
    waits = np.log(curve["boot_wait_mean_s"])
    minutes, energy_kwh = (
        float(np.interp(np.log(wait_s), waits, curve[column], left=np.nan, right=np.nan))
        for column in ("idle_min", "energy_kwh")
    )
    return minutes, energy_kwh


def at_equal_wait(runs: pd.DataFrame) -> pd.DataFrame:
    """For each log, what `lstm2d` saves against the timeout with the same boot wait, over the seeds."""
    rows = []
    for (log, _), group in runs.query("spare_nodes == 0").groupby(["log", "seed"], sort=False):
        forecast = group.query(f"predictor == 'lstm2d' and idle_min == {IDLE_MIN}").iloc[0]
        minutes, energy_kwh = timeout_with_wait(
            group.query("policy == 'timeout'"), forecast["boot_wait_mean_s"]
        )
        saved_pct = 100 * (1 - forecast["energy_kwh"] / energy_kwh)
        wait_s = forecast["boot_wait_mean_s"]
        rows.append({"log": log, "wait_s": wait_s, "timeout_min": minutes, "saved_pct": saved_pct})
    by_log = pd.DataFrame(rows).groupby("log", sort=False)
    return by_log.mean().join(by_log["saved_pct"].agg(["min", "max", "count"]))


def cell_against_ridge(runs: pd.DataFrame) -> pd.DataFrame:
    """For each log, `lstm2d` as a multiple of `ridge` with the same seed: the means, and the waits' range."""
    indexed = runs.query(f"idle_min == {IDLE_MIN}").set_index(["predictor", "log", "seed"])[list(METRICS)]
    ratios = indexed.xs("lstm2d") / indexed.xs("ridge")
    by_log = ratios.groupby("log", sort=False)
    return with_mean(by_log.mean().join(by_log["boot_wait_mean_s"].agg(["min", "max"])))


def against_timeout(runs: pd.DataFrame, idle_min: int) -> pd.DataFrame:
    """For each log, `lstm2d` as a multiple of the timeout of this length: means over the seeds of both."""
    plain = runs[(runs["idle_min"] == idle_min) & (runs["spare_nodes"] == 0)]
    plain = plain[plain["seed"].isin(plain.query("predictor == 'lstm2d'")["seed"])]
    means = plain.groupby(["predictor", "log"], sort=False)[list(METRICS[:-1])].mean()
    timeout = means.loc["timeout"]
    return with_mean((means.loc["lstm2d"] / timeout).assign(timeout_wait_s=timeout["boot_wait_mean_s"]))


def by_predictor(runs: pd.DataFrame) -> pd.DataFrame:
    """Each predictor's boot wait, and that of tuned spare nodes, over the timeout's. None is jittered."""
    rows = {}
    for log, group in runs.query("seed == 0").groupby("log", sort=False):
        plain = group[(group["idle_min"] == IDLE_MIN) & (group["spare_nodes"] == 0)].set_index("predictor")
        timeout = plain.loc["timeout"]
        waits = plain["boot_wait_mean_s"][["lstm2d", "ridge", *OTHER_PREDICTORS]]
        waits["spares"] = best_with_spares(group.query("policy == 'timeout'"), timeout["energy_kwh"])
        rows[log] = waits / timeout["boot_wait_mean_s"]
    return with_mean(pd.DataFrame(rows).T)


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    """A table of logs, with their geometric mean below."""
    return pd.concat([table, np.exp(np.log(table).mean()).to_frame("geometric mean").T])


def plot(runs: pd.DataFrame) -> Figure:
    """A panel for each log. Lower and further left is better."""
    logs = runs.query("seed == 0").groupby("log", sort=False)
    rows = math.ceil(len(logs) / 3)
    figure = Figure(figsize=(11, 0.5 + 2.9 * rows), layout="constrained")
    panels = figure.subplots(rows, 3).flatten()
    lines = {
        "timeout, up to 120 min": ("policy == 'timeout' and spare_nodes == 0", "ks:"),
        "with spare nodes": ("spare_nodes > 0", "C7x"),
        "forecast: lstm2d": ("predictor == 'lstm2d'", "C0o-"),
        "forecast: current": ("predictor == 'current'", "C1^"),
        "forecast: oracle": ("predictor == 'oracle'", "C2v"),
    }
    for axes, (log, group) in zip(panels, logs, strict=False):
        plain = group.query(f"policy == 'timeout' and idle_min == {IDLE_MIN} and spare_nodes == 0")
        energy = 100 * group["energy_kwh"] / plain["energy_kwh"].item()
        group = group.assign(energy=energy).sort_values("idle_min")
        for label, (query, style) in lines.items():
            points = group.query(query)
            if len(points):
                axes.plot(points["energy"], points["boot_wait_mean_s"], style, label=label, markersize=5)
        axes.set(
            title=log, xlabel="energy, % of the 15-minute timeout's", ylabel="mean boot wait (s)", ylim=0
        )
        axes.locator_params(nbins=5)
    for axes in panels[len(logs) :]:
        axes.axis("off")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def study(folder: Path, logs: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Write the runs and their plot, and return the comparisons."""
    runs = pd.DataFrame(row for log in logs for part in (baselines, forecasts) for row in part(log))
    runs.to_csv(folder / "power-runs.csv", index=False)
    plot(runs).savefig(folder / "power-front.png", dpi=90)
    tables = {f"power-{minutes}min": against_timeout(runs, minutes) for minutes in (IDLE_MIN, LONG_IDLE_MIN)}
    return tables | {
        "power-equal-wait": at_equal_wait(runs),
        "power-predictors": by_predictor(runs),
        "power-cell-against-ridge": cell_against_ridge(runs),
    }
