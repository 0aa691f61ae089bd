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
    watts = state.future.powers_w[job.row]
    modelled, drawn = _share_draws(state, job, group, share, watts, state.future.metered_nodes[job.row])
    if drawn != modelled:
        job.extra_nanowatts += round(drawn - modelled)
    state.history.watts[job.attempt] += drawn * 1e-9
    if watts > 0 and group.use_meters:
        state.history.metered_watts[job.attempt] += drawn * 1e-9


@inlined
def beyond_model(state: State, job: Job, share: Share, watts: float, metered_nodes: float) -> int:
    """The nanowatts that a share draws beyond the model, if its job has this reading (0 if unknown).

    A draw below that of idle nodes leaves no room for others, since it rises again when the job ends.
    """
    group = state.machine.groups[block_of(state.machine, share.first).group]
    modelled, drawn = _share_draws(state, job, group, share, watts, metered_nodes)
    return round(max(drawn, _idle_part(group, share) * share.count) - modelled)


@inlined
def _share_draws(
    state: State, job: Job, group: Group, share: Share, watts: float, metered_nodes: float
) -> tuple[float, float]:
    """A share's nanowatts by the model, and with the job's own reading and its frequency.

    The reading is for the width that the job asked for. Frequency changes it as it changes the model's watts.
    """
    for_cores = _cores_add(state.machine, group, share)
    at_rest = _idle_part(group, share)
    modelled = (at_rest + for_cores + share.gpus * group.busy_gpu_nanowatts) * share.count
    if job.power_factor == 1 and not watts > 0:
        return modelled, modelled
    drawn = modelled + (job.power_factor - 1) * for_cores * share.count
    if watts > 0 and group.use_meters:
        part_of_job = share.count * share.cores / state.queue.lanes[state.future.lanes[job.row]].cores
        own = watts * 1e9 * part_of_job
        if metered_nodes > 0:
            idle_in_log = metered_nodes * part_of_job * group.metered_idle_nanowatts
            own = _with_other_idle(own, idle_in_log, at_rest * share.count)
        drawn = own * (drawn / modelled if modelled else 1.0)
    return modelled, drawn


@inlined
def _with_other_idle(reading: float, idle_in_log: float, idle_here: float) -> float:
    """A reading of whole nodes, with the idle draw of the cores that its job holds here in place of theirs.

    Otherwise jobs that each had a node to themselves would each bring its idle draw to a shared one.
    """
    if reading < idle_in_log:  # those nodes drew less than they are taken to, so all of it counts as idle
        return reading * idle_here / idle_in_log
    return reading - idle_in_log + idle_here


@inlined
def _idle_part(group: Group, share: Share) -> float:
    """The part of an idle node's draw that falls to the cores that a share holds."""
    return group.idle_core_nanowatts * share.held_cores


@inlined
def _cores_add(machine: Machine, group: Group, share: Share) -> float:
    """What a share's cores add to an idle node. On a shared one, that is their part of its peak."""
    if share.cores < share.held_cores == group.cores:
        idle = running_nanowatts(machine, group, 0, 0)
        return float(running_nanowatts(machine, group, share.cores, 0) - idle)
    return group.busy_core_nanowatts * share.cores
