"""Lay out the arrays of the `slurm` policy for a cluster and its kinds of job."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from batchcast.policies.scheduling.priority.points import least_nodes, partition_groups
from batchcast.policies.scheduling.slurm._records import NO_LIMIT, Choice, Controller, Plan, Releases
from batchcast.sim.compiled.masks import from_flags
from batchcast.sim.kernels import Engine, new_allocation, new_request
from batchcast.sim.kernels.nodes import NodeSet, new_node_set
from batchcast.sim.kernels.queue import LIMIT, SCHEDULER, Kinds, distinct

_Quotas = Mapping[tuple[str, ...], int]  # the most jobs to test with the same values in some columns

_MOST_BOOKINGS = 100_000
_MOST_BOOKED_WORDS = 10_000_000


def new_controller(engine: Engine, bookings: int, partition_job_depth: int, quotas: _Quotas) -> Controller:
    """A controller whose arrays follow the engine's lanes, with room for so many bookings in a pass."""
    machine = engine.state.machine
    words = len(machine.block_starts)

    plan = Plan()
    bookings = min(bookings, _MOST_BOOKINGS, _MOST_BOOKED_WORDS // words) + 1
    plan.resize(bookings=bookings, masks=bookings * words, used_words=bookings * words)

    controller = Controller(
        plan=plan,
        releases=_new_releases(engine),
        choice=_new_choice(engine),
        quota_count=len(quotas),
        blocked_nodes=new_node_set(machine),
        barred=new_node_set(machine),
        request=new_request(machine, by_own_plan=True),
        chosen=new_request(machine, by_own_plan=True),
        parts=new_request(machine),
        allocation=new_allocation(machine),
    )
    controller.resize(blocked_groups=len(engine.groups), needed_at=len(engine.groups))
    controller.jams = [(-1, -1, -1.0)] * len(engine.groups)
    controller.resize(blocked_reservations=len(engine.rules.audiences()))
    engine.lanes.watch(partial(_describe_lanes, controller, engine))
    engine.lanes.watch(partial(_set_tallies, controller, partition_job_depth, quotas))
    return controller


def _new_releases(engine: Engine) -> Releases:
    machine = engine.state.machine
    nodes = len(machine.blocks)
    _, weights = np.unique([group.weight for group in engine.groups], return_inverse=True)
    steps = np.diff(weights.repeat(machine.groups["count"]), prepend=0) != 0
    releases = Releases(weights=weights, group_steps=NodeSet(words=from_flags(steps), used=True))
    most = nodes + machine.total_cores + 1
    releases.resize(records=most, gains=most, open_gains=most, latest=nodes)
    for name in ("free_now", "listed", "firsts", "weight_steps", "barred"):
        setattr(releases, name, new_node_set(machine))
    return releases


def _new_choice(engine: Engine) -> Choice:
    machine = engine.state.machine
    nodes = len(machine.blocks)
    words = len(machine.block_starts)
    choice = Choice(nodes=new_node_set(machine), offered=new_node_set(machine))
    choice.resize(run_starts=words, runs_before=words, runs=nodes, ranks=2 * nodes)
    choice.most_cores = machine.most_cores
    choice.core_bits = machine.total_cores.bit_length()
    choice.run_bits = nodes.bit_length()
    return choice


def _describe_lanes(controller: Controller, engine: Engine, kinds: Kinds) -> None:
    machine = engine.state.machine
    lanes = len(kinds["cores"])
    longest_list = _most_partitions(engine.state.queue.lanes["fallback"])
    controller.resize(lanes=lanes)
    for cursors in (controller.cursors, controller.prospect.cursors):
        cursors.resize(heap=lanes * longest_list + 1)

    partitions = list(distinct(kinds, ["partition"]))
    for number, (_, members) in enumerate(partitions):
        controller.lanes["partition"][members] = number
    controller.partition_groups = np.ravel(
        [partition_groups(engine.groups, name) for (name,), _ in partitions]
    )
    controller.resize(blocked_partitions=len(partitions))

    audiences = list(enumerate(engine.rules.audiences()))
    named = {name: number for number, audience in reversed(audiences) for name in audience.reservations}
    controller.lanes["reservation"] = [named.get(name, -1) for name in kinds["reservation"].tolist()]
    controller.lanes["one_node"] = least_nodes(kinds) == 1

    rows = machine.allowed.reshape(-1, len(engine.groups))
    controller.foreign_nodes = np.concatenate(
        [from_flags(~row.repeat(machine.groups["count"])) for row in rows]
    )
    # A pause is a limit whose reason is SCHEDULER.
    tested_first = [reason == SCHEDULER for reason in range(LIMIT)]
    tested_first += ["max_jobs" in label or "max_time" in label for label in engine.lanes.counters.labels]
    controller.tested_first = tested_first


def _most_partitions(fallbacks: np.ndarray) -> int:
    count = 1
    following = fallbacks[fallbacks >= 0]
    while len(following):
        count += 1
        following = fallbacks[following]
        following = following[following >= 0]
    return count


def _set_tallies(controller: Controller, partition_job_depth: int, quotas: _Quotas, kinds: Kinds) -> None:
    limits = [partition_job_depth or NO_LIMIT] * len(controller.blocked_partitions)
    lane_tallies = np.zeros((len(kinds["cores"]), len(quotas)), np.int64)
    for column, (holders, most) in enumerate(quotas.items()):
        for _, members in distinct(kinds, holders):
            lane_tallies[members, column] = len(limits)
            limits.append(most)
    controller.resize(tallies=len(limits))
    controller.tallies["most"] = limits
    controller.lane_tallies = lane_tallies.ravel()
