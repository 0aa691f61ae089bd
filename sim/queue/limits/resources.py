"""What can be limited. A resource named NAME is behind the keys max_NAME, max_NAME_per_user and so on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batchcast.sim.queue.kinds import Kinds
from batchcast.workloads.units import HOUR

Amounts = Callable[[Kinds], np.ndarray]


@dataclass(frozen=True)
class Resource:
    """How much of something each kind of job holds while it runs."""

    amounts: Amounts
    columns: tuple[str, ...]  # of the job table, that it depends on besides cores, nodes and GPUs


RESOURCES: dict[str, Resource] = {}


def resource(*columns: str) -> Callable[[Amounts], Amounts]:
    """Make a function a resource of the same name."""

    def register(amounts: Amounts) -> Amounts:
        RESOURCES[amounts.__name__] = Resource(amounts, columns)
        return amounts

    return register


@resource()
def jobs(kinds: Kinds) -> np.ndarray:
    """One for each job."""
    return np.ones(len(kinds["cores"]))


@resource()
def cores(kinds: Kinds) -> np.ndarray:
    """The cores that it asks for."""
    return kinds["cores"]


@resource()
def nodes(kinds: Kinds) -> np.ndarray:
    """The fewest nodes that it can run on. sim/rules/node_limits.py counts those that it gets."""
    return np.maximum(np.ceil(kinds["cores"] / kinds["node_cores"]), kinds["nodes"])


@resource()
def gpus(kinds: Kinds) -> np.ndarray:
    """The GPUs that it asks for."""
    return kinds["gpus"]


@resource("memory_requested_mib")
def memory(kinds: Kinds) -> np.ndarray:
    """The MiB that it asks for."""
    return kinds["memory_requested_mib"]


@resource("time_limit")
def core_hours(kinds: Kinds) -> np.ndarray:
    """Its cores times its time limit. A limit on that lets short jobs be wider."""
    return kinds["cores"] * kinds["time_limit"] / HOUR
