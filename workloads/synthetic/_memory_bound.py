"""A site whose memory requests bind: they book most of its memory, though the jobs use far less.

"The paper" is Li, Qi, He and McMillan, "Practical Resource Usage Prediction Method for Large Memory Jobs in
HPC Clusters" (2019). Mason is the cluster of experiments/logs/mason.toml. docs/results/synthetic.md sets
each figure beside its source.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from batchcast.workloads.synthetic._profile import (
    NODE_CORES,
    Profile,
    draw_cores,
    draw_lives,
    draw_users,
    round_up,
)
from batchcast.workloads.table.workload import NodeShape
from batchcast.workloads.units import DAY, GIB, MINUTE

# Mason's jobs ask for 16 GiB a core, which is what it has. With half of that, memory runs out before cores.
_NODE_MIB = NODE_CORES * 8 * GIB
_NODES = NodeShape("compute", count=375, cores=NODE_CORES, memory_mib=_NODE_MIB)

# From the paper: the share of jobs that need over 1 GiB, and their range.
_LARGE_SHARE = 0.373
_LARGE_MIB = (GIB, 128 * GIB)

# From Mason's applications with at least five whole runs. A pair is a lognormal's median and sigma.
_WIDTHS = {1: 42.0, 2: 2.0, 4: 9.0, 8: 33.0, 16: 10.0, 24: 4.0}
_SMALL_MIB = (110, 1.6)
_HABITUAL_REQUEST_MIB = (32 * GIB, 1.16)
_SMALL_RUNTIME_S = (1_800, 1.6)
_LARGE_RUNTIME_S = (7_100, 1.9)
_TIME_PADDING = (10, 1.5)
_SPREAD_BETWEEN_BURSTS = (0.35, 0.9)
_SPREAD_WITHIN_BURST = (0.08, 1.6)

_REQUESTS_MIB = np.array([2, 4, 8, 16, 32, 48, 64, 96, 128, 192]) * GIB
_LEAST_PADDING = 2  # the paper's users ask for "several times" what large jobs need


def _applications(rng: Generator, count: int) -> pd.DataFrame:
    """What each application needs. As on Mason, its request is a habit that says little of its peak."""

    def lognormal(median: float, sigma: float) -> np.ndarray:
        return rng.lognormal(np.log(median), sigma, count)

    is_large = rng.random(count) < _LARGE_SHARE
    least, most = np.log(_LARGE_MIB)
    large_mib = np.exp(rng.uniform(least, most, count))
    small_mib = lognormal(*_SMALL_MIB).clip(max=GIB / 2)
    usual_mib = np.where(is_large, large_mib, small_mib)
    wanted_mib = np.maximum(lognormal(*_HABITUAL_REQUEST_MIB), _LEAST_PADDING * usual_mib)
    runtime = np.where(is_large, lognormal(*_LARGE_RUNTIME_S), lognormal(*_SMALL_RUNTIME_S))
    return pd.DataFrame(
        {
            **draw_lives(rng, draw_users(rng, count)),
            "cores": draw_cores(rng, _WIDTHS, count),
            "runtime": runtime.clip(max=2 * DAY),
            "runtime_spread": rng.uniform(0.1, 1.2, count),
            "time_padding": 1.2 + lognormal(*_TIME_PADDING),
            "usual_mib": usual_mib,
            "request_mib": round_up(wanted_mib, _REQUESTS_MIB),
            "memory_spread": lognormal(*_SPREAD_BETWEEN_BURSTS).clip(max=1.2),
            "job_memory_spread": lognormal(*_SPREAD_WITHIN_BURST).clip(max=1.2),
            "failure_rate": rng.beta(0.8, 4, count),
        }
    )


def _memory(
    rng: Generator, bursts: pd.DataFrame, burst: np.ndarray, runtime: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Peaks, which vary between an application's bursts and within each, and the requests that cover them."""
    request = bursts["request_mib"].to_numpy()[burst]
    usual = (bursts["usual_mib"] * bursts["input_memory"]).to_numpy()[burst]
    peak = usual * rng.lognormal(0, bursts["job_memory_spread"].to_numpy()[burst])
    grown = np.minimum(runtime / MINUTE, 1)  # a job that ends within a minute never reaches its size
    return np.minimum(peak * grown, 0.98 * request), request


MEMORY_BOUND = Profile(
    machine=(_NODES,),
    days=28,
    jobs_per_day=1_200,
    scarce="request_mib",
    booked=0.75 * _NODES.count * _NODE_MIB,
    one_node_cores=NODE_CORES,
    applications=_applications,
    memory=_memory,
)
