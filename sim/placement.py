"""Choose nodes for a job: on before booting before off, and within each the fullest first."""

from batchcast.sim.bitset import following
from batchcast.sim.fit import open_groups, room
from batchcast.sim.nodes import RESUME, next_slot, order_key
from batchcast.sim.running import room_beside
from batchcast.sim.state import ON, Job, Lane, Node, Share, State
from batchcast.sim.struct import inlined, kernel


@kernel
def pick(state: State, job: Job, guarded: bool) -> bool:
    """Put nodes for a job in `state.picks`, if it fits now. If guarded, leave room for the reservation."""
    lane, reserved = state.lanes[job.lane], state.lanes[state.jobs[state.reserved_job].lane]
    if _open_cores(state, job) < job.cores:
        return False
    need, big_need = lane.need, lane.big_need
    slack, big_slack = state.room - reserved.need, state.big_room - reserved.big_need
    state.pick_count, key = 0, 0
    while need:
        key = following(state.free_nodes, state.free_levels, key)
        if key < 0:
            return False
        node = state.nodes[key & ((1 << state.node_bits) - 1)]
        group, share = state.groups[node.group], state.picks[state.pick_count]
        if not group.open:
            key += group.first_node + group.count - node.index
            continue
        if node.free_cores < lane.least_cores:
            key = order_key(state, node.tier, lane.least_cores, 0)
            continue
        key += 1
        taken, big_taken = _take(lane, job, node, need, big_need, share)
        share.held_cores = group.cores if group.exclusive else share.cores
        if taken and guarded:
            left, big_left = room_beside(
                state, node, share.held_cores, share.cores * job.core_memory, share.gpus
            )
            if node.room - left > slack or node.big_room - big_left > big_slack:
                continue
            slack -= node.room - left
            big_slack -= node.big_room - big_left
        state.pick_count += min(taken, 1)
        need -= taken
        big_need -= big_taken
    return True


@kernel
def _open_cores(state: State, job: Job) -> int:
    open_groups(state, job, state.now)
    cores = 0
    for index in range(len(state.groups)):
        cores += state.groups[index].free_cores * state.groups[index].open
    return cores


@inlined
def _take(lane: Lane, job: Job, node: Node, need: int, big_need: int, share: Share) -> tuple[int, int]:
    """Fill in a job's share of a node, and return how much of its two needs that meets."""
    small, big = room(lane, job.core_memory, node.free_cores, node.free_memory, node.free_gpus)
    share.node, share.cores, share.gpus = node.index, lane.least_cores, lane.least_gpus
    if lane.nodes == 0:
        share.cores = min(small, need)
        return share.cores, 0
    if big and big_need:
        share.cores += big_need <= lane.odd_cores
        share.gpus += big_need <= lane.odd_gpus
        return 1, 1
    return small if need > big_need else 0, 0


@kernel
def ready_time(state: State) -> float:
    """When all the picked nodes would be on."""
    ready, woken = state.now, 0
    if state.nodes[state.picks[state.pick_count - 1].node].power == ON:
        return ready  # the others were preferred to it, so they are on too
    for index in range(state.pick_count):
        node = state.nodes[state.picks[index].node]
        if node.power != ON:
            boot_at = node.boot_at
            if not node.wanted:
                boot_at = max(next_slot(state.rates[RESUME], state.now, woken), node.due)
                woken += 1
            ready = max(ready, boot_at + state.groups[node.group].boot_time)
    return ready
