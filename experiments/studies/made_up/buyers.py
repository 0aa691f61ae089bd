"""Made-up sites with CPU, GPU and large-memory nodes, each with money to spend."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batchcast.workloads.units import DAY, HOUR

_NODE_CORES = 32
_CORES_PER_GPU = 8


class _Pool(NamedTuple):
    """A partition's jobs and nodes."""

    share: float  # of the jobs
    users: int
    cores: tuple[int, ...]  # each is as likely
    mib_per_core: int
    node: dict[str, Any]
    price: float


_POOLS = {
    "cpu": _Pool(0.6, 40, (1, 4, 8, 16, 32, 64), 2_000, {"memory": "128GiB"}, 12_000),
    "gpu": _Pool(0.25, 20, (8, 8, 16, 32), 4_000, {"memory": "256GiB", "gpus": 4}, 40_000),
    "bigmem": _Pool(0.15, 10, (4, 8, 16, 32), 30_000, {"memory": "1TiB"}, 22_000),
}


def buyer(seed: int, jobs: int, days: int, offers: int) -> tuple[dict[str, Any], pd.DataFrame]:
    """A scenario with three to five offers, and its log. The seed decides the loads, prices and growth."""
    rng = np.random.default_rng(seed)
    log = pd.concat([_jobs(name, round(jobs * pool.share), days, rng) for name, pool in _POOLS.items()])
    busy_nodes = (log["cores"] * log["runtime"]).groupby(log["partition"]).sum() / (days * DAY * _NODE_CORES)
    nodes: list[dict[str, Any]] = [
        {"name": name, "count": max(round(busy_nodes[name] / rng.uniform(0.5, 0.8)), 2)}
        | {"cores": _NODE_CORES, "partitions": [name], **pool.node}
        for name, pool in _POOLS.items()
    ]
    prices = {name: round(pool.price * rng.uniform(0.7, 1.4), -2) for name, pool in _POOLS.items()}
    listed: dict[str, dict[str, Any]] = {name: {"price": price} for name, price in prices.items()}
    listed["dense"] = {"like": "cpu", "cores": 64, "memory": "256GiB", "count": 2, "replaces": {"cpu": 1}}
    listed["dense"]["price"] = round(prices["cpu"] * rng.uniform(2.4, 3.6), -2)
    listed["fast"] = {"like": "gpu", "speed": 2, "price": round(prices["gpu"] * rng.uniform(1.5, 2.4), -2)}
    worth = sum(group["count"] * prices[group["name"]] for group in nodes)
    plan = {
        "budget": round(worth * rng.uniform(0.3, 0.6), -3),
        "growth": round(rng.uniform(0.05, 0.2), 2),
        "growth_of": [{"match": {"partition": "gpu"}, "growth": round(rng.uniform(0.1, 0.3), 2)}],
        "offers": dict(list(listed.items())[:offers]),
    }
    return {"cluster": {"nodes": nodes}, "plan": plan}, log.sort_values("submit", ignore_index=True)


def _jobs(partition: str, count: int, days: int, rng: np.random.Generator) -> pd.DataFrame:
    """Jobs that come mostly by day, and from a few of the users."""
    pool = _POOLS[partition]
    submit = rng.integers(days, size=count) * DAY + rng.normal(14 * HOUR, 5 * HOUR, count) % DAY
    runtime = rng.lognormal(np.log(3 * HOUR), 1, count).clip(30, 2 * DAY).round()
    cores = rng.choice(pool.cores, count)
    columns = {
        "submit": submit.round(),
        "runtime": runtime,
        "time_limit": np.ceil(runtime * rng.uniform(1.1, 3, count) / HOUR) * HOUR,
        "cores": cores,
        "gpus": cores // _CORES_PER_GPU * ("gpus" in pool.node),
        "memory_requested_mib": cores * pool.mib_per_core,
        "partition": partition,
        "user": [f"{partition}{number}" for number in rng.zipf(1.3, count) % pool.users],
    }
    return pd.DataFrame(columns)
