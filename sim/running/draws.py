"""What an attempt draws. The nodes' meters count the model, so they are told what it draws beyond that."""

from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.machine.blocks import block_of, running_nanowatts
from batchcast.sim.machine.records import Group, Machine, Share
from batchcast.sim.queue.records import Job
from batchcast.sim.running.state import State


@inlined
def _add_draw(state: State, job: Job, share: Share) -> None:
    """Add a share that a job has just taken to the draw of its attempt."""
    group = state.machine.groups[state.machine.blocks[share.first].group]
    modelled, drawn = _share_draws(state, job, group, share, state.future.powers_w[job.row])
    job.extra_nanowatts += round(drawn - modelled)
    state.history.watts[job.attempt] += drawn * 1e-9
    if share.metered and group.use_meters:
        state.history.metered_watts[job.attempt] += drawn * 1e-9


@inlined
def beyond_model(state: State, job: Job, share: Share, watts: float) -> int:
    """The nanowatts that a share draws beyond the model, if its job draws these watts (0 if unknown).

    A draw below that of idle nodes leaves no room for others, since it rises again when the job ends.
    """
    group = state.machine.groups[block_of(state.machine, share.first).group]
    modelled, drawn = _share_draws(state, job, group, share, watts)
    return round(max(drawn, _idle_part(state.machine, group, share) * share.count) - modelled)


@inlined
def _share_draws(state: State, job: Job, group: Group, share: Share, watts: float) -> tuple[float, float]:
    """A share's nanowatts by the model, and with the job's own watts and its frequency.

    Those watts are for the width that the job asked for. Frequency changes them as it changes the model's.
    """
    for_cores = _cores_add(state.machine, group, share)
    at_rest = _idle_part(state.machine, group, share)
    modelled = (at_rest + for_cores + share.gpus * group.busy_gpu_nanowatts) * share.count
    drawn = modelled + (job.power_factor - 1) * for_cores * share.count
    if watts > 0 and group.use_meters:
        asked_cores = state.queue.lanes[state.future.lanes[job.row]].cores
        own = watts * 1e9 * share.count * share.cores / asked_cores
        drawn = own * (drawn / modelled if modelled else 1.0)
    return modelled, drawn


@inlined
def _idle_part(machine: Machine, group: Group, share: Share) -> float:
    """The part of an idle node's draw that falls to the cores that a share holds."""
    return running_nanowatts(machine, group, 0, 0) / group.cores * share.held_cores


@inlined
def _cores_add(machine: Machine, group: Group, share: Share) -> float:
    """What a share's cores add to an idle node. On a shared one, that is their part of its peak."""
    idle = running_nanowatts(machine, group, 0, 0)
    if share.held_cores == group.cores:
        return float(running_nanowatts(machine, group, share.cores, 0) - idle)
    return (running_nanowatts(machine, group, group.cores, 0) - idle) / group.cores * share.cores
