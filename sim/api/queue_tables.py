"""The running and waiting jobs and the nodes as NumPy tables, for policies that look at them all."""

import numpy as np

from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.records import MIB, POWER_STATES, UNLIMITED_MEMORY, Machine
from batchcast.sim.queue.lanes import active_lane, behind
from batchcast.sim.running.state import State

_JOB_FIELDS: list[tuple[str, type]] = [("index", int), ("user", int), ("cores", int)]
_JOB_FIELDS += [(name, float) for name in ("eligible", "start", "estimate", "time_limit")]
_NODE_FIELDS = [("group", int), ("free_cores", int), ("free_gpus", int), ("free_memory_mib", float)]
_NODE_FIELDS += [("in_use", bool), ("power", object)]


@struct
class _Handles(Struct):
    handles: Array[int]


def _running_records(state: State) -> np.ndarray:
    """Copies of the engine's records of the jobs that hold nodes, in order of expected end."""
    return state.queue.jobs.take(state.running.holders["job"][: state.running.count])


def waiting_records(state: State) -> np.ndarray:
    """Copies of the engine's records of the waiting jobs, by rank and arrival."""
    found = _Handles()
    found.resize(handles=state.queue.waiting)
    _list_waiting(state, found)
    handles = found.handles[:]
    jobs = state.queue.jobs
    return jobs.take(handles[np.lexsort((jobs["place"][handles], jobs["rank"][handles]))])


def _running_jobs(state: State) -> np.ndarray:
    """The jobs that hold nodes. Their estimates are as extended."""
    records = _running_records(state)
    return _job_table(records, records["start"], records["expected_end"] - records["start"])


def _waiting_jobs(state: State) -> np.ndarray:
    """The waiting jobs. Their starts are NaN."""
    records = waiting_records(state)
    return _job_table(records, np.nan, records["estimate"])


def _blocks_by_node(machine: Machine) -> np.ndarray:
    """For each node, the number of its block's record."""
    starts = np.unpackbits(machine.block_starts.view(np.uint8), count=len(machine.blocks), bitorder="little")
    return np.maximum.accumulate(np.arange(len(starts)) * starts)


def _node_table(machine: Machine) -> np.ndarray:
    """What is free on each node."""
    blocks = _blocks_by_node(machine)
    table = np.empty(len(blocks), _NODE_FIELDS)
    for name in ("group", "free_cores", "free_gpus"):
        table[name] = machine.blocks[name][blocks]
    unlimited = machine.groups["memory"][table["group"]] == UNLIMITED_MEMORY
    table["free_memory_mib"] = np.where(unlimited, np.inf, machine.blocks["free_memory"][blocks] / MIB)
    table["in_use"] = machine.blocks["attempts"][blocks] > 0
    table["power"] = np.array(POWER_STATES, object)[machine.blocks["power"][blocks]]
    return table


def _job_table(records: np.ndarray, start: np.ndarray | float, estimate: np.ndarray) -> np.ndarray:
    table = np.empty(len(records), _JOB_FIELDS)
    table["index"] = records["row"]
    table["eligible"] = records["arrival"]
    table["start"] = start
    table["estimate"] = estimate
    for name in ("user", "cores", "time_limit"):
        table[name] = records[name]
    return table


@kernel
def _list_waiting(state: State, found: _Handles) -> None:
    queue = state.queue
    count = 0
    for position in range(queue.active_count):
        handle = active_lane(queue, position).first
        while handle >= 0:
            found.handles[count] = handle
            count += 1
            handle = behind(queue, queue.jobs[handle])
