"""The cluster's power saving, like Slurm's: it acts on each group's knobs, which power policies turn."""

import math

from batchcast.sim.bitset import following
from batchcast.sim.nodes import SUSPEND, book_slot, next_slot, order_key, refresh, shut_down, wake
from batchcast.sim.state import (
    ASLEEP,
    COMING_IDLE,
    COMING_IN_USE,
    FALLING_ASLEEP,
    IDLING,
    LINES,
    ON_IDLE,
    ON_IN_USE,
    TIERS,
    State,
)
from batchcast.sim.struct import kernel


@kernel
def save_power(state: State) -> float:
    """Switch nodes off and on as the knobs say. Return when a transition or a timeout is next due."""
    due = math.inf
    for group in range(len(state.groups)):
        due = min(due, _switch_off_idle(state, group))
        _wake_missing(state, group)
        for phase in range(IDLING):
            first = state.lines[group * LINES + phase].first
            if first >= 0:
                due = min(due, state.nodes[first].due)
    return due


@kernel
def _surplus(state: State, index: int, idle: int) -> int:
    """How many more nodes than it must keep a group has, counting so many as idle."""
    group, census = state.groups[index], state.census[index * TIERS :]
    in_use = census[ON_IN_USE] + census[COMING_IN_USE]
    return idle - max(group.spare_nodes, group.min_nodes - in_use)


@kernel
def _switch_off_idle(state: State, group: int) -> float:
    """Switch off a group's surplus nodes that have timed out. Return when the next one will."""
    line, rate = state.lines[group * LINES + IDLING], state.rates[SUSPEND]
    for _ in range(_surplus(state, group, state.census[group * TIERS + ON_IDLE])):
        if line.first < 0:
            break
        node = state.nodes[line.first]
        due = max(node.due + state.groups[group].idle_time, next_slot(rate, state.now, 0))
        if due > state.now:
            return due
        book_slot(rate, state.now)
        shut_down(state, node)
    return math.inf


@kernel
def _wake_missing(state: State, index: int) -> None:
    group, census = state.groups[index], state.census[index * TIERS :]
    missing = -_surplus(state, index, census[ON_IDLE] + census[COMING_IDLE])
    for _ in range(min(missing, census[ASLEEP] + census[FALLING_ASLEEP])):
        key = order_key(state, ASLEEP if census[ASLEEP] else FALLING_ASLEEP, group.cores, group.first_node)
        node = state.nodes[group.first_node + following(state.free_nodes, state.free_levels, key) - key]
        wake(state, node)
        refresh(state, node)


@kernel
def allow_sleep(state: State, index: int, sleeps: bool) -> None:
    """Let power saving switch a node off, or exclude it."""
    state.nodes[index].sleeps = sleeps
    refresh(state, state.nodes[index])


@kernel
def switch(state: State, index: int, on: bool) -> None:
    """Switch on a node that is off or shutting down, or switch off one that is on and idle."""
    node = state.nodes[index]
    if on and (node.tier == ASLEEP or node.tier == FALLING_ASLEEP):
        wake(state, node)
        refresh(state, node)
    elif not on and node.tier == ON_IDLE:
        shut_down(state, node)
