"""Nodes' power states, and the indexes and meters that follow each change to a node."""

from batchcast.sim.bitset import toggle
from batchcast.sim.state import (
    ASLEEP,
    BOOTING,
    COMING_IDLE,
    COMING_IN_USE,
    DOWN,
    FAILED,
    FALLING_ASLEEP,
    IDLING,
    LINES,
    OFF,
    ON,
    ON_IDLE,
    ON_IN_USE,
    SHUTTING_DOWN,
    STARTING,
    STOPPING,
    TIERS,
    WAKING,
    Node,
    Rate,
    State,
)
from batchcast.sim.struct import inlined, kernel

SUSPEND, RESUME = range(2)  # in State.rates


@inlined
def refresh(state: State, node: Node) -> None:
    """Bring the census, the lines, the placement order and the meters up to date with a node."""
    tier, line = _classify(node)
    if tier != node.tier:
        state.census[node.group * TIERS + node.tier] -= 1
        state.census[node.group * TIERS + tier] += 1
        node.tier = tier
        if tier == ON_IDLE:
            node.due = state.now
    if line != node.line:
        _change_line(state, node, line)

    key = order_key(state, tier, node.free_cores, node.index) if node.free_cores else -1
    if key != node.key:
        if node.key >= 0:
            toggle(state.free_nodes, state.free_levels, node.key)
        if key >= 0:
            toggle(state.free_nodes, state.free_levels, key)
        node.key = key

    busy = node.power == ON and node.running_cores > 0
    level = state.groups[node.group].first_level + (DOWN + node.running_cores if busy else node.power)
    old, new = state.levels[node.level], state.levels[level]
    state.meters[old.meter].nodes -= 1
    state.meters[old.meter].nanowatts -= old.nanowatts
    state.meters[new.meter].nodes += 1
    state.meters[new.meter].nanowatts += new.nanowatts
    node.level = level


@kernel
def order_key(state: State, tier: int, free_cores: int, index: int) -> int:
    return ((tier * state.tier_width + free_cores) << state.node_bits) + index


@inlined
def _classify(node: Node) -> tuple[int, int]:
    """A node's tier, and the line that it belongs in."""
    if node.power == ON:
        if node.attempts:
            return ON_IN_USE, -1
        return ON_IDLE, node.group * LINES + IDLING if node.sleeps else -1
    coming = COMING_IN_USE if node.attempts else COMING_IDLE
    if node.power == BOOTING:
        return coming, node.group * LINES + STARTING
    if node.power == SHUTTING_DOWN:
        return coming if node.wanted else FALLING_ASLEEP, node.group * LINES + STOPPING
    if node.wanted:
        return coming, node.group * LINES + WAKING
    return ASLEEP if node.power == OFF else FAILED, -1


@kernel
def _change_line(state: State, node: Node, index: int) -> None:
    if node.line >= 0:
        _join(state, node.line, node.previous, node.next)
    node.line = index
    if index >= 0:
        before, after = state.lines[index].last, -1
        while before >= 0 and state.nodes[before].due > node.due:
            before, after = state.nodes[before].previous, before
        _join(state, index, before, node.index)
        _join(state, index, node.index, after)


@kernel
def _join(state: State, line: int, before: int, after: int) -> None:
    if before >= 0:
        state.nodes[before].next = after
    else:
        state.lines[line].first = after
    if after >= 0:
        state.nodes[after].previous = before
    else:
        state.lines[line].last = before


@kernel
def set_power(state: State, node: Node, power: int) -> None:
    """Change a node's power state. The caller refreshes it."""
    node.power = power
    if state.detail:
        change = state.node_changes[state.node_change_count]
        change.time, change.node, change.power = state.now, node.index, power
        state.node_change_count += 1


@kernel
def next_slot(rate: Rate, now: float, ahead: int) -> float:
    """When a rate allows one more node, after `ahead` others."""
    if rate.limit == 0:
        return now
    if now >= rate.minute + 60:
        return now + 60 * (ahead // rate.limit)
    return max(now, rate.minute + 60 * ((rate.booked + ahead) // rate.limit))


@kernel
def book_slot(rate: Rate, now: float) -> float:
    slot = next_slot(rate, now, 0)
    if slot >= rate.minute + 60:
        rate.minute, rate.booked = slot, 0
    rate.booked += 1
    return slot


@kernel
def shut_down(state: State, node: Node) -> None:
    """Start to switch off a node that is on and idle."""
    set_power(state, node, SHUTTING_DOWN)
    node.due = state.now + state.groups[node.group].shutdown_time
    refresh(state, node)


@kernel
def wake(state: State, node: Node) -> None:
    """Boot a node that is off or shutting down, as soon as it may. The caller refreshes it."""
    node.wanted = True
    node.boot_at = max(book_slot(state.rates[RESUME], state.now), node.due)
    if node.power == OFF:
        _boot_if_due(state, node)


@kernel
def _boot_if_due(state: State, node: Node) -> None:
    node.due = node.boot_at
    if node.boot_at <= state.now:
        set_power(state, node, BOOTING)
        node.due += state.groups[node.group].boot_time
        state.meters[BOOTING].boots += 1


@kernel
def finish_transitions(state: State) -> None:
    """Apply the shutdowns and boots that are due."""
    for group in range(len(state.groups)):
        for phase in range(IDLING):
            line = state.lines[group * LINES + phase]
            while line.first >= 0 and state.nodes[line.first].due <= state.now:
                node = state.nodes[line.first]
                if phase == STOPPING:
                    set_power(state, node, OFF)
                if phase == STARTING:
                    set_power(state, node, ON)
                    node.wanted = False
                elif node.wanted:
                    _boot_if_due(state, node)
                refresh(state, node)
