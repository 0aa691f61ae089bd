"""A general-purpose site: serial to very wide jobs fill two thirds of the cores, and memory is plentiful.

The regression scenarios rest on its tables, so the order of the random draws must not change.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from batchcast.workloads.synthetic._profile import (
    NODE_CORES,
    USERS,
    Profile,
    draw_cores,
    draw_lives,
    draw_users,
    round_up,
)
from batchcast.workloads.table.workload import NodeShape
from batchcast.workloads.units import DAY, GIB, HOUR, MINUTE

COMPUTE = NodeShape("compute", count=360, cores=NODE_CORES, memory_mib=96 * GIB)
LARGE = NodeShape("large-memory", count=15, cores=NODE_CORES, memory_mib=768 * GIB)

_CORES = (COMPUTE.count + LARGE.count) * NODE_CORES
_WIDTHS = {1: 34, 2: 6, 4: 9, 8: 6, 12: 4, 24: 11, 48: 8, 96: 8, 192: 7, 384: 4, 768: 2.2, 1536: 0.8}
_MEMORY_PER_CORE = np.array([1, 2, 3, 4, 8, 16, 32, 64]) * GIB


def _applications(rng: Generator, count: int) -> pd.DataFrame:
    """What each application needs, and the habits of the user who runs it."""
    user = draw_users(rng, count)
    cores = draw_cores(rng, _WIDTHS, count)
    is_large = (rng.random(count) < 0.08) & (cores <= 8)
    ordinary_mib = np.where(cores < NODE_CORES, 70, 450)
    return pd.DataFrame(
        {
            **draw_lives(rng, user),
            "cores": cores,
            "runtime": np.minimum(rng.lognormal(np.log(HOUR * cores**0.25), 1.8, count), 2 * DAY),
            "runtime_spread": rng.uniform(0.05, 1.0, count),
            "time_padding": 1.3 + rng.lognormal(0.8, 1.0, USERS)[user],
            "mib_per_core": np.where(
                is_large,
                rng.lognormal(np.log(6 * GIB), 0.7, count),
                rng.lognormal(np.log(ordinary_mib), 1.1, count),
            ),
            "most_mib_per_core": np.where(is_large, 64 * GIB, 4 * GIB),
            "memory_spread": rng.lognormal(np.log(0.25), 0.9, count).clip(max=1.2),
            "memory_padding": 1.2 + rng.lognormal(0.5, 0.8, USERS)[user],
            "failure_rate": rng.beta(0.7, 5, count),
        }
    )


def _memory(
    rng: Generator, bursts: pd.DataFrame, burst: np.ndarray, runtime: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Peaks and padded requests, drawn per core. A request always covers its peak."""
    most = bursts["most_mib_per_core"].to_numpy()[burst]
    usual = (bursts["mib_per_core"] * bursts["input_memory"]).to_numpy()[burst]
    habit = (bursts["mib_per_core"] * bursts["memory_padding"]).to_numpy()[burst]
    request = np.minimum(round_up(np.maximum(habit, 1.5 * usual), _MEMORY_PER_CORE), most)
    peak = np.minimum(usual, 0.8 * most) * rng.lognormal(0, 0.5 * bursts["memory_spread"].to_numpy()[burst])
    grown = np.minimum(runtime / MINUTE, 1)  # a job that ends within a minute never reaches its size
    cores = bursts["cores"].to_numpy()[burst]
    return np.minimum(peak * grown, 0.98 * request) * cores, request * cores


MIXED = Profile(
    machine=(COMPUTE, LARGE),
    days=42,
    jobs_per_day=670,
    scarce="cores",
    booked=0.66 * _CORES,
    one_node_cores=NODE_CORES // 2,
    applications=_applications,
    memory=_memory,
)
