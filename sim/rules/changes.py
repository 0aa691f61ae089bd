"""What happens to the cluster at set times: failures, outages, new and retired nodes, and new limits."""

import math
from collections.abc import Iterator

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Struct, struct
from batchcast.sim.machine.blocks import block_of
from batchcast.sim.machine.closures import drop_ended
from batchcast.sim.machine.power import note_outage, set_down, set_presence
from batchcast.sim.queue.limits.charges import counter_value
from batchcast.sim.queue.limits.counting import set_timed_limit
from batchcast.sim.running.attempts import lose_node
from batchcast.sim.running.holders import holder_at, holds_node, recount_drained
from batchcast.sim.running.passes import change_at, first_change_at, pass_again
from batchcast.sim.running.reservation import note_upset
from batchcast.sim.running.state import State
from batchcast.sim.spec import Failures, Rules
from batchcast.workloads.errors import InputError

_MAX_FAILURES = 2_000_000

# In the order in which they apply at one time. A change to nodes is for `value` of them from `target` on.
_CLOSURE_ENDS, _DRAIN_BEGINS, _REPAIR, _FAIL, _ADD, _LEAVE_OUT, _RETIRE, _LIMIT = range(8)

_Row = tuple[float, int, int, int]


class _Change:
    """Something that happens at a time."""

    time: float
    kind: int
    target: int
    value: int


@struct
class Changes(Struct):
    """The changes in order of time, and what they have left standing."""

    changes: Array[_Change]
    done: int
    faults: Array[int]  # by node: how many outages it is in


def install(state: State, rules: Rules, failures_end: float, seed: int) -> Changes:
    """Plan all that the rules lay down. The hook is compiled only if there is something."""
    nodes = len(state.machine.blocks)
    rows = sorted([*_planned(rules), *_failures(rules.failures, nodes, failures_end, seed)])
    changes = Changes(changes=rows)
    changes.resize(faults=nodes)
    if rows:
        first_change_at(state, rows[0][0])
        state.on_change_due.add(_apply_due, state, changes)
    return changes


def _planned(rules: Rules) -> Iterator[_Row]:
    for closure in rules.closures:
        for start, end in closure.periods:
            if end < math.inf:
                yield end, _CLOSURE_ENDS, 0, 0
            if not closure.announced:
                yield start, _DRAIN_BEGINS, 0, 0
    for outage in rules.outages:
        for start, end in outage.periods:
            for nodes in outage.nodes:
                yield start, _FAIL, nodes.start, len(nodes)
                yield end, _REPAIR, nodes.start, len(nodes)
    for group, (added, retired) in rules.lifetimes.items():
        if added > 0:
            yield 0.0, _LEAVE_OUT, group, 0
            yield added, _ADD, group, 0
        if retired < math.inf:
            yield retired, _RETIRE, group, 0
    for number, limit in enumerate(rules.timed_limits):
        for time, most in limit.steps:
            yield time, _LIMIT, number, counter_value(most)


def _failures(failures: Failures, nodes: int, until: float, seed: int) -> Iterator[_Row]:
    """Random failures and their repairs. A later `until` leaves the earlier ones as they are."""
    if not failures.mtbf:
        return
    expected = until * nodes / failures.mtbf
    if expected > _MAX_FAILURES:
        raise InputError(
            f"events.failures.mtbf: gives {expected:,.0f} failures; the limit is {_MAX_FAILURES:,}"
        )
    draws = np.random.default_rng([seed, 1]).random((int(expected + 6 * expected**0.5 + 10), 2))
    times = np.ceil(np.cumsum(-np.log1p(-draws[:, 0])) * failures.mtbf / nodes)
    struck = (draws[:, 1] * nodes).astype(int)
    repaired = [-1.0] * nodes
    for time, node in zip(times[times < until].tolist(), struck.tolist(), strict=False):
        if time > repaired[node]:
            repaired[node] = time + failures.repair_time
            yield time, _FAIL, node, 1
            yield repaired[node], _REPAIR, node, 1


@kernel
def _apply_due(state: State, changes: Changes, _: int) -> int:
    while changes.done < len(changes.changes) and changes.changes[changes.done].time <= state.now:
        _apply(state, changes, changes.changes[changes.done])
        changes.done += 1
    if changes.done < len(changes.changes):
        change_at(state, changes.changes[changes.done].time)
    return 0


@inlined
def _apply(state: State, changes: Changes, change: _Change) -> None:
    machine = state.machine
    if change.kind == _CLOSURE_ENDS:
        drop_ended(machine)
        recount_drained(state)
    elif change.kind == _DRAIN_BEGINS:
        _note_outage(state)
        recount_drained(state)
    elif change.kind == _LIMIT:
        set_timed_limit(state.queue, change.target, change.value)
    elif change.kind == _FAIL or change.kind == _REPAIR:
        for node in range(change.target, change.target + change.value):
            set_failed(state, changes, node, change.kind == _FAIL)
    else:
        group = machine.groups[change.target]
        set_presence(machine, change.target, change.kind != _ADD, change.kind == _RETIRE)
        for node in range(group.first_node, group.first_node + group.count):
            _count_fault(state, changes, node, group.absent)


@kernel
def set_failed(state: State, changes: Changes, node: int, fails: bool) -> None:
    """Begin or end an outage of one node. It is down while it is in any."""
    if fails:
        _note_outage(state)
    _count_fault(state, changes, node, fails)
    pass_again(state)


@inlined
def _note_outage(state: State) -> None:
    note_outage(state.machine)
    note_upset(state)


@kernel
def _count_fault(state: State, changes: Changes, node: int, fails: bool) -> None:
    changes.faults[node] += 1 if fails else -1
    position = state.running.count
    while block_of(state.machine, node).attempts:
        position -= 1
        job = holder_at(state, position)
        if holds_node(state.running, job, node):
            lose_node(state, job)
    set_down(state.machine, node, changes.faults[node] > 0)
