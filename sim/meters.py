"""Exact integration of node time and energy, in the rows of the timeline."""

from batchcast.sim.state import State
from batchcast.sim.struct import kernel


@kernel
def move_clock(state: State, time: float) -> None:
    """Run the meters until `time`, and read them at each mark on the way."""
    while state.mark < len(state.marks) and state.marks[state.mark] <= time:
        _run_meters(state, state.marks[state.mark])
        _read_meters(state)
    _run_meters(state, time)


@kernel
def _run_meters(state: State, time: float) -> None:
    seconds = time - state.now
    for index in range(len(state.meters)):
        meter = state.meters[index]
        meter.node_s += meter.nodes * seconds
        meter.joules += meter.nanowatts * seconds * 1e-9
    state.now = time


@kernel
def _read_meters(state: State) -> None:
    for index in range(len(state.meters)):
        meter = state.meters[index]
        state.readings[state.mark * len(state.meters) + index] = meter
        meter.node_s, meter.joules, meter.boots = 0.0, 0.0, 0
    if state.mark % state.marks_per_sample == 0:
        first = state.mark // state.marks_per_sample * len(state.sampled_nodes)
        for index in range(len(state.sampled_nodes)):
            node, sample = state.nodes[state.sampled_nodes[index]], state.samples[first + index]
            sample.power, sample.running_cores = node.power, node.running_cores
    state.mark += 1
