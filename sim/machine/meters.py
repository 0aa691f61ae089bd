"""Exact integration of node time and energy, in the rows of the timeline and up to any other moment."""

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.machine.blocks import block_of
from batchcast.sim.machine.records import BUSY, Machine

_METERS = BUSY + 1
_ROUNDING_NANOWATTS = 10**6


def add_energy_marks(machine: Machine, times: np.ndarray) -> None:
    """Before a replay, ask for the energy to be read at these moments too. That changes no other figure."""
    inside = times[(times > machine.marks[0]) & (times < machine.marks[-1])]
    machine.energy_marks = np.union1d(machine.energy_marks[:], inside)
    machine.resize(energy_readings=len(machine.energy_marks))


def joules_by(machine: Machine, times: np.ndarray) -> np.ndarray:
    """After a replay, the energy from the window's start to each time. It is exact at marks of both kinds."""
    edges = machine.marks[:]
    in_rows = machine.readings["joules"].reshape(len(edges), _METERS)[1:].sum(axis=1)
    by_edges = np.append(0, in_rows.cumsum())
    rows = np.searchsorted(edges, machine.energy_marks[:]) - 1
    by_energy_marks = by_edges[rows] + machine.energy_readings[:]
    moments, first = np.unique(np.append(edges, machine.energy_marks[:]), return_index=True)
    return np.interp(times, moments, np.append(by_edges, by_energy_marks)[first])


@inlined
def add_to_busy(machine: Machine, nanowatts: int) -> None:
    """Count what a job draws beyond its nodes' model, or no longer."""
    machine.meters[BUSY].nanowatts += nanowatts


@inlined
def set_cap(machine: Machine, nanowatts: int) -> None:
    """From now on, count the time in which the nodes draw more than this."""
    machine.cap = nanowatts


@inlined
def move_clock(machine: Machine, time: float) -> None:
    """Run the meters until `time`, and read them at each mark on the way."""
    while machine.mark < len(machine.marks) and machine.marks[machine.mark] <= time:
        _read_meters(machine)
    _run_meters(machine, time)


@inlined
def _run_meters(machine: Machine, time: float) -> None:
    while machine.energy_mark < len(machine.energy_marks):
        if machine.energy_marks[machine.energy_mark] > time:
            break
        _read_energy(machine)
    seconds = time - machine.now
    nanowatts = 0
    for index in range(_METERS):
        meter = machine.meters[index]
        meter.node_s += meter.nodes * seconds
        meter.joules += meter.nanowatts * seconds * 1e-9
        nanowatts += meter.nanowatts
    if seconds > 0:
        machine.peak = max(machine.peak, nanowatts)
        if nanowatts - _ROUNDING_NANOWATTS > machine.cap and machine.mark < len(machine.marks):
            machine.over_cap_s[machine.mark] += seconds
            most = max(machine.over_cap_peaks[machine.mark], nanowatts - machine.cap)
            machine.over_cap_peaks[machine.mark] = most
    machine.now = time


@kernel
def _read_energy(machine: Machine) -> None:
    """Work out what the meters will show at the next energy mark. Power is steady until then."""
    seconds = machine.energy_marks[machine.energy_mark] - machine.now
    joules = 0.0
    for index in range(_METERS):
        meter = machine.meters[index]
        joules += meter.joules + meter.nanowatts * seconds * 1e-9
    machine.energy_readings[machine.energy_mark] = joules
    machine.energy_mark += 1


@kernel
def _read_meters(machine: Machine) -> None:
    _run_meters(machine, machine.marks[machine.mark])
    for index in range(_METERS):
        meter = machine.meters[index]
        machine.readings[machine.mark * _METERS + index] = meter
        meter.node_s = 0.0
        meter.joules = 0.0
        meter.boots = 0
    machine.peaks[machine.mark] = machine.peak
    machine.peak = 0
    if machine.mark % machine.marks_per_sample == 0:
        first = machine.mark // machine.marks_per_sample * len(machine.sampled_nodes)
        for index in range(len(machine.sampled_nodes)):
            block = block_of(machine, machine.sampled_nodes[index])
            machine.samples[first + index].power = block.power
            machine.samples[first + index].running_cores = block.running_cores
    machine.mark += 1
