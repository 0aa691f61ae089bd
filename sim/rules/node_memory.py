"""Kill jobs when the peaks on a node exceed its memory.

This is for jobs that no reservation confines. Where such a job uses more than it reserved, it overruns, and
the newest overrunning jobs on a full node are killed as they reach their peaks.
"""

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.blocks import block_of
from batchcast.sim.queue.admission import per_core
from batchcast.sim.queue.records import RUNNING, Job
from batchcast.sim.running.attempts import stop
from batchcast.sim.running.endings import LAST_PEAK, PEAK, expect, is_confined, time_to_peak
from batchcast.sim.running.holders import holder_at
from batchcast.sim.running.instants import is_retried
from batchcast.sim.running.passes import pass_again
from batchcast.sim.running.state import OUT_OF_MEMORY, State


class Use:
    """How a running job uses memory."""

    core_peak: int  # bytes a core that it is counted with on its nodes
    overruns: bool
    watched: bool  # an event awaits its peak


@struct
class NodeMemory(Struct):
    """The true use of memory, which no policy sees."""

    uses: Array[Use]  # by handle
    peaks: Array[int]  # by node


def install(state: State) -> NodeMemory:
    """Count the peaks of running jobs. The caller keeps `uses` as long as the queue's records."""
    memory = NodeMemory()
    memory.resize(uses=len(state.queue.jobs), peaks=len(state.machine.blocks))
    state.on_begin.add(count_peak, state, memory)
    state.on_stop.add(_forget_peak, state, memory)
    state.on_peak.add(_check_nodes, state, memory)
    return memory


@kernel
def count_peak(state: State, memory: NodeMemory, handle: int) -> int:
    """Count the peak of a job that begins to run. If its nodes can't hold it, have them checked."""
    job = state.queue.jobs[handle]
    use = memory.uses[handle]
    peak_mib = state.future.peaks_mib[job.row]
    peak = per_core(state.machine, state.machine.shapes[job.running_lane], peak_mib)
    use.overruns = peak_mib > (job.reserved_mib if job.reserved_mib > 0 else 0.0) and not is_confined(job)
    use.core_peak = peak if use.overruns else min(peak, job.core_memory)
    if use.core_peak and _add_peak(state, memory, job, use.core_peak):
        expect(state, job, state.now, PEAK, 0)
    return 0


@kernel
def _forget_peak(state: State, memory: NodeMemory, handle: int) -> int:
    use = memory.uses[handle]
    _add_peak(state, memory, state.queue.jobs[handle], -use.core_peak)
    use.core_peak = 0
    use.watched = False
    return 0


@inlined
def _add_peak(state: State, memory: NodeMemory, job: Job, core_peak: int) -> bool:
    """Add to the peaks on a job's nodes, and say whether any now exceeds its memory."""
    exceeded = False
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        size = state.machine.groups[state.machine.blocks[share.first].group].memory
        added = core_peak * share.memory_cores
        for node in range(share.first, share.first + share.count):
            memory.peaks[node] += added
            exceeded |= memory.peaks[node] > size
        index = share.next
    return exceeded


@kernel
def _check_nodes(state: State, memory: NodeMemory, handle: int) -> int:
    """Relieve each of a job's nodes whose peaks exceed its memory."""
    job = state.queue.jobs[handle]
    attempt = job.attempt
    index = job.first_share
    while index >= 0:
        share = state.running.shares[index]
        node = share.first
        while node < share.first + share.count:
            block = block_of(state.machine, node)
            _relieve(state, memory, node, memory.peaks[node] - state.machine.groups[block.group].memory)
            if job.status != RUNNING or job.attempt != attempt:
                return 0
            node = block.first + block.count
        index = share.next
    return 0


@inlined
def _relieve(state: State, memory: NodeMemory, node: int, excess: int) -> None:
    """Kill a node's overrunning jobs, the newest first. One that is not at its peak is checked when it is."""
    before = state.history.count
    while excess > 0:
        handle, cores = _newest_overrunning(state, memory, node, before)
        if handle < 0:
            return
        job = state.queue.jobs[handle]
        use = memory.uses[handle]
        before = job.attempt
        excess -= use.core_peak * cores
        peak_at = job.start + time_to_peak(state, job)
        if peak_at <= state.now:
            stop(state, job, OUT_OF_MEMORY, is_retried(state, job, OUT_OF_MEMORY))
            pass_again(state)
        elif not use.watched:
            use.watched = True
            # A peak at the very end must be met before the job finishes.
            expect(state, job, peak_at, LAST_PEAK if state.settings.kill_at == 1 else PEAK, 0)


@inlined
def _newest_overrunning(state: State, memory: NodeMemory, node: int, before: int) -> tuple[int, int]:
    """The newest such job on a node among the attempts before this one, and the cores of its memory there."""
    newest = -1
    newest_attempt = -1
    cores = 0
    for position in range(state.running.count):
        job = holder_at(state, position)
        use = memory.uses[job.handle]
        if not (use.overruns and use.core_peak and newest_attempt < job.attempt < before):
            continue
        index = job.first_share
        while index >= 0:
            share = state.running.shares[index]
            if share.first <= node < share.first + share.count:
                newest = job.handle
                newest_attempt = job.attempt
                cores = share.memory_cores
            index = share.next
    return newest, cores
