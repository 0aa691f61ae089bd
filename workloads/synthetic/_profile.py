"""What sets one synthetic site apart from another, and the draws that all of them share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from batchcast.workloads.table.workload import NodeShape
from batchcast.workloads.units import DAY

NODE_CORES = 24
USERS = 150

_CODES = ("md", "dft", "cfd", "align", "assemble", "train", "mc", "climate", "fem", "stats", "render", "scan")


@dataclass(frozen=True)
class Profile:
    """A kind of site: its nodes, how busy it is, and what its applications need."""

    machine: tuple[NodeShape, ...]
    days: int
    jobs_per_day: int
    scarce: str  # the column of `applications` that says how much a job books of the scarce resource
    booked: float  # how much of that resource the jobs book, on average
    one_node_cores: int  # jobs up to this wide must run on one node
    # Draws so many applications, one a row.
    applications: Callable[[Generator, int], pd.DataFrame]
    # Draws each job's peak and request in MiB, given its burst's row and its run time.
    memory: Callable[[Generator, pd.DataFrame, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def draw_users(rng: Generator, count: int) -> np.ndarray:
    """The number of each application's user. A few users run most of them."""
    return choose(rng, 1 / np.arange(3, USERS + 3), count)


def draw_cores(rng: Generator, weights: dict[int, float], count: int) -> np.ndarray:
    """Each application's cores, from the weight of each width."""
    return np.array(list(weights))[choose(rng, np.array(list(weights.values())), count)]


def draw_lives(rng: Generator, user: np.ndarray) -> dict[str, object]:
    """The columns that say whose each application is, what it is called, and when and how much it runs."""
    count = len(user)
    codes = rng.integers(len(_CODES), size=count)
    return {
        "user": pd.Categorical.from_codes(user, [f"user{n:03}" for n in range(USERS)]),
        "account": pd.Categorical.from_codes(user % 25, [f"group{n:02}" for n in range(25)]),
        "name": pd.Categorical([f"{_CODES[code]}_{n}" for n, code in enumerate(codes)]),
        "popularity": rng.lognormal(0, 1.1, count),
        "born": rng.random(count),  # as a share of the log
        "lifetime": rng.lognormal(np.log(10 * DAY), 1.0, count),
    }


def choose(rng: Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """So many positions, each drawn in proportion to its weight."""
    return rng.choice(len(weights), count, p=weights / weights.sum())


def round_up(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The first step that reaches each value, or else the last."""
    return steps[np.searchsorted(steps, values).clip(max=len(steps) - 1)]
