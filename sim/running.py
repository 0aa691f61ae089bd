"""The running attempts in order of expected end, and the reservation that looks ahead through them.

The first `state.released` attempts are counted as ended. Finding a shadow time moves that boundary from
where the last pass left it, so a pass costs what has changed, not the size of the cluster.
"""

import math

from batchcast.sim.fit import open_groups, room
from batchcast.sim.heap import precedes
from batchcast.sim.intrinsics import move
from batchcast.sim.state import Job, Node, State
from batchcast.sim.struct import inlined, kernel

# An estimate that runs out grows by these steps in turn, stopping once at the time limit.
EXTENSIONS_S = (60, 300, 900, 1_800, 3_600, 7_200, 18_000, 36_000, 72_000, 180_000, 360_000)


@kernel
def add_running(state: State, index: int) -> None:
    attempt = state.attempts[index]
    position = _position(state, index)
    move(state.running, position + 1, position, state.running_count - position)
    state.running_count += 1
    entry = state.running[position]
    entry.expected_end, entry.attempt, entry.held_cores = attempt.expected_end, index, attempt.held_cores
    released = position < state.released or (
        position == state.released and entry.expected_end <= state.shadow
    )
    _count_as_ended(state, position, int(released))


@kernel
def remove_running(state: State, index: int) -> None:
    position = _position(state, index)
    _count_as_ended(state, position, -int(position < state.released))
    state.running_count -= 1
    move(state.running, position, position + 1, state.running_count - position)


@kernel
def extend_estimates(state: State) -> None:
    """Give more time to each attempt that has outrun its estimate."""
    while state.running_count and state.running[0].expected_end <= state.now:
        index = state.running[0].attempt
        attempt = state.attempts[index]
        limit = attempt.start + state.jobs[attempt.job].time_limit
        remove_running(state, index)
        while attempt.expected_end <= state.now:
            later = attempt.expected_end + EXTENSIONS_S[attempt.extensions]
            attempt.extensions = min(attempt.extensions + 1, len(EXTENSIONS_S) - 1)
            attempt.expected_end = min(later, limit) if attempt.expected_end < limit else later
        add_running(state, index)


@kernel
def reserve(state: State, job: Job) -> float:
    """Give a waiting job the reservation, and return its shadow time: when it is expected to fit."""
    time = state.now
    while True:
        change = open_groups(state, job, time)
        _guard(state, job)
        while state.released and _fits(state, job):
            _count_as_ended(state, state.released - 1, -1)
        while state.released < state.running_count and not _fits(state, job):
            _count_as_ended(state, state.released, 1)
        shadow = max(time, state.running[state.released - 1].expected_end) if state.released else time
        if not _fits(state, job):
            shadow = math.inf
        if shadow >= change and change < math.inf:
            time = change  # when maintenance ends
        elif shadow > time and shadow < math.inf and _closes_by(state, job, shadow):
            time = shadow
        else:
            break
    while state.released < state.running_count and state.running[state.released].expected_end <= shadow:
        _count_as_ended(state, state.released, 1)
    state.shadow, state.reserved_at = shadow, state.now
    return shadow


@kernel
def _closes_by(state: State, job: Job, time: float) -> bool:
    """Whether maintenance would by then keep the job from a group that its reservation counts on."""
    open_groups(state, job, time)
    closed = False
    for index in range(len(state.groups)):
        closed |= state.groups[index].guarded and not state.groups[index].open
    return closed


@kernel
def spare_cores(state: State) -> int:
    """The cores left over at the shadow time, beside the job that holds the reservation."""
    return state.free_cores + state.released_cores - state.jobs[state.reserved_job].cores


@kernel
def _fits(state: State, job: Job) -> bool:
    if state.flat:
        return spare_cores(state) >= 0
    return state.room >= state.lanes[job.lane].need and state.big_room >= state.lanes[job.lane].big_need


@kernel
def _guard(state: State, job: Job) -> None:
    """Count the nodes' room for this job, unless it is the same as for the last one."""
    old, new = state.lanes[state.jobs[state.reserved_job].lane], state.lanes[job.lane]
    same = state.reserved_memory == job.core_memory and (
        state.jobs[state.reserved_job].lane == job.lane or old.nodes + new.nodes == 0
    )
    state.reserved_job, state.reserved_memory = job.index, job.core_memory
    for index in range(len(state.groups)):
        group = state.groups[index]
        if not state.flat and (group.guarded != group.open or (group.open and not same)):
            group.guarded = group.open
            for node in range(group.first_node, group.first_node + group.count):
                recount(state, state.nodes[node])


@inlined
def room_beside(state: State, node: Node, cores: int, memory: int, gpus: int) -> tuple[int, int]:
    """A node's room for the reservation at the shadow time, if this much more of it were taken."""
    if not state.groups[node.group].guarded:
        return 0, 0
    return room(
        state.lanes[state.jobs[state.reserved_job].lane],
        state.reserved_memory,
        node.free_cores + node.freed_cores - cores,
        node.free_memory + node.freed_memory - memory,
        node.free_gpus + node.freed_gpus - gpus,
    )


@inlined
def recount(state: State, node: Node) -> None:
    small, big = room_beside(state, node, 0, 0, 0)
    state.room += small - node.room
    state.big_room += big - node.big_room
    node.room, node.big_room = small, big


@kernel
def _count_as_ended(state: State, position: int, sign: int) -> None:
    """Count an attempt as ended (1) or no longer (-1), and recount the room on its nodes in any case."""
    entry = state.running[position]
    state.released += sign
    state.released_cores += sign * entry.held_cores
    if state.flat:
        return
    attempt = state.attempts[entry.attempt]
    index, core_memory = attempt.first_share, state.jobs[attempt.job].core_memory
    while index >= 0:
        share = state.shares[index]
        node = state.nodes[share.node]
        node.freed_cores += sign * share.held_cores
        node.freed_memory += sign * share.cores * core_memory
        node.freed_gpus += sign * share.gpus
        recount(state, node)
        index = share.next


@kernel
def _position(state: State, attempt: int) -> int:
    low, high, end = 0, state.running_count, state.attempts[attempt].expected_end
    while low < high:
        middle = (low + high) >> 1
        if precedes(state.running[middle].expected_end, state.running[middle].attempt, end, attempt):
            low = middle + 1
        else:
            high = middle
    return low
