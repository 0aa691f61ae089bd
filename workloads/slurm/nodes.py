"""What a node offers to jobs, by the rules with which Slurm reads a NodeName line."""

import re
from collections import Counter
from dataclasses import dataclass

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.settings import NO_VALUE, Settings


@dataclass(frozen=True)
class Hardware:
    cores: int  # Slurm's CPUs, less those kept for the system
    memory_mib: float | None = None
    gpus: tuple[tuple[str, int], ...] = ()  # each type with its count, the most numerous first
    features: tuple[str, ...] = ()
    weight: int = 1


def _read_hardware(line: Settings) -> Hardware:
    features = line.names("Feature") + line.names("Features")
    weight = int(min(line.limit("Weight", 1), NO_VALUE))
    return Hardware(_cores(line), _memory(line), _gpus(line), tuple(sorted(set(features))), weight)


def other_resources(line: Settings) -> list[str]:
    """The items of its Gres that are not GPUs."""
    return [":".join(parts) for parts in _resources(line) if parts[0].lower() != "gpu"]


def _cores(line: Settings) -> int:
    """Where CPUs is neither the number of sockets, nor of cores, nor of threads, Slurm takes the threads."""
    boards = line.number("Boards", 1) or 1
    cores_per_socket = line.number("CoresPerSocket", 1) or 1
    threads_per_core = line.number("ThreadsPerCore", 1) or 1
    threads_per_socket = cores_per_socket * threads_per_core
    cpus = line.number("CPUs", line.number("Procs"))
    sockets = line.number("Sockets")  # on all boards together
    if "SocketsPerBoard" in line:
        sockets = boards * (line.number("SocketsPerBoard") or 1)
    elif not sockets:
        fills_sockets = cpus and cpus % threads_per_socket == 0
        sockets = cpus // threads_per_socket if fills_sockets else boards
    cores = sockets * cores_per_socket
    if cpus not in (sockets, cores):
        cpus = cores * threads_per_core

    for_system = line.number("CoreSpecCount") * (threads_per_core if cpus > cores else 1)
    if listed := line.text("CpuSpecList"):
        try:
            for_system = len(set(expand(f"[{listed}]")))
        except InputError:
            raise line.error("CpuSpecList", 'a list like "0-1,8"') from None
    if for_system >= cpus:
        raise line.error("CpuSpecList" if listed else "CoreSpecCount", "fewer than all CPUs")
    return cpus - for_system


def _memory(line: Settings) -> float | None:
    """RealMemory's default of 1 says nothing, so it counts as unknown."""
    total = line.mebibytes("RealMemory", 1)
    for_system = line.mebibytes("MemSpecLimit", 0)
    if total <= 1:
        return None
    return total - for_system if for_system < total else total


def _gpus(line: Settings) -> tuple[tuple[str, int], ...]:
    """An item is name[:type][:no_consume][:count]. Its type may be empty."""
    counts: Counter[str] = Counter()
    for name, *parts in _resources(line):
        if name.lower() == "gpu" and "no_consume" not in parts:
            count = int(parts.pop()) if parts and parts[-1].isdecimal() else 1
            counts[parts[0] if parts else ""] += count
    return tuple((+counts).most_common())


def _resources(line: Settings) -> list[list[str]]:
    without_sockets = re.sub(r"\(.*?\)", "", line.text("Gres"))
    return [item.split(":") for item in without_sockets.split(",") if item]
