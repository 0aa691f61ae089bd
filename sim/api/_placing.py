"""Check the nodes that a policy names."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from batchcast.sim.api.policy import PolicyError
from batchcast.sim.api.views import Node
from batchcast.sim.machine.records import Machine


def node_numbers(nodes: Any, machine: Machine) -> np.ndarray:
    """The distinct numbers of some nodes, which a policy gave as nodes or as numbers."""
    count = len(machine.blocks)
    if isinstance(nodes, np.ndarray) and nodes.dtype.kind in "iu" and nodes.ndim == 1:
        numbers = nodes.astype(np.int64)
    elif isinstance(nodes, Iterable) and not isinstance(nodes, str | bytes):
        # One too many is enough to refuse them, and an endless iterator must not be read to its end.
        first = zip(range(count + 1), nodes, strict=False)
        numbers = np.array([_node_number(node, count) for _, node in first], np.int64)
    else:
        raise PolicyError(f"passed {nodes!r:.40} in place of a list of nodes")
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < count:
        raise PolicyError(f"named a node that doesn't exist; they are numbered 0 to {count - 1}")
    times_named = np.bincount(numbers)
    if times_named.max(initial=0) > 1:
        raise PolicyError(f"named node {times_named.argmax()} twice")
    return numbers


def _node_number(node: Any, count: int) -> int:
    if isinstance(node, Node):
        return node.index
    if isinstance(node, Integral) and not isinstance(node, bool):
        return max(-1, min(int(node), count))
    raise PolicyError(f"passed {node!r:.40} in place of a node or its number")
