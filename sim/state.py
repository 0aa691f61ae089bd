"""What the scheduler's side of the cluster knows, as arrays of records.

Times are seconds. Memory is bytes unless its name says otherwise. An index of -1 means none.
"""

import numpy as np

from batchcast.sim.struct import Array, Int8, Int32, Struct, struct

POWER_STATES = ("on", "shutting_down", "off", "booting", "down")
ON, SHUTTING_DOWN, OFF, BOOTING, DOWN = range(5)
# Energy is metered by power state. Nodes that are on and run jobs have a meter of their own.
METERS = ("idle", *POWER_STATES[1:], "busy")
BUSY = 5

# Placement takes nodes tier by tier. A node that is coming is booting, or about to.
ON_IN_USE, ON_IDLE, COMING_IN_USE, COMING_IDLE, ASLEEP, FALLING_ASLEEP, FAILED = range(7)
TIERS = 7

# Each group keeps the nodes that wait for something in lines, in order of when it is due.
STOPPING, WAKING, STARTING, IDLING = range(4)
LINES = 4

FUTURE, WAITING, RUNNING, DONE = range(4)

OUTCOMES = ("finished", "out_of_memory", "timed_out", "node_failed", "rejected")
FINISHED, OUT_OF_MEMORY, TIMED_OUT, NODE_FAILED, REJECTED = range(5)

MIB = 2**20
UNLIMITED_MEMORY = 2**62


class Group:
    """Like nodes, numbered consecutively."""

    first_node: int
    count: int
    cores: int
    memory: int
    gpus: int
    boot_time: float
    shutdown_time: float
    first_level: int  # in State.levels: one for each power state, then one for each number of running cores
    free_cores: int
    idle_time: float  # power saving switches off nodes that have been idle this long,
    spare_nodes: int  # but keeps or wakes this many idle ones,
    min_nodes: int  # and this many in all
    exclusive: bool
    open: bool  # to the job that is being placed
    guarded: bool  # open to the job that holds the reservation


class Node:
    free_memory: int
    freed_memory: int  # by the attempts that the reservation counts on
    key: int  # in State.free_nodes
    due: float  # when its transition ends; for an idle node, when it fell idle
    boot_at: float
    index: Int32
    group: Int32
    free_cores: Int32
    free_gpus: Int32
    freed_cores: Int32
    freed_gpus: Int32
    room: Int32  # for the job that holds the reservation, at its shadow time
    running_cores: Int32
    attempts: Int32
    newest_share: Int32
    level: Int32
    line: Int32
    previous: Int32
    next: Int32
    big_room: Int8
    power: Int8
    tier: Int8
    wanted: bool  # it is booting, or will at boot_at
    sleeps: bool  # power saving may switch it off


class Line:
    first: int
    last: int


class Level:
    meter: int
    nanowatts: int  # whole numbers, so that sums never drift


class Meter:
    nodes: int
    nanowatts: int
    node_s: float
    joules: float
    boots: int


class Job:
    arrival: float
    time_limit: float  # infinite if it has none
    estimate: float
    requested_mib: float  # NaN if it has none, like reserved_mib
    reserved_mib: float
    core_memory: int  # reserved for each core
    index: Int32  # its row in the job table
    place: Int32  # in order of arrival
    cores: Int32
    user: Int32
    lane: Int32
    slot: Int32  # in its lane
    attempts: Int32
    status: Int8
    outcome: Int8


class Lane:
    """The part of the queue for jobs of one shape.

    A job without a node count needs `need` cores anywhere. One with a node count needs `need` nodes with the
    least cores and GPUs free, and `big_need` of those take what remains of an uneven division.
    """

    cores: int
    nodes: int
    partition: int
    user: int  # if lanes are split by user
    need: int
    big_need: int
    least_cores: int
    odd_cores: int
    least_gpus: int
    odd_gpus: int
    plain: bool  # its jobs may spread over any nodes
    first_member: int  # in State.members
    root: int  # its tree is State.bounds[root + 1 : root + 2 * width]
    width: int
    waiting: int
    position: int  # in State.active_lanes
    first: int  # its earliest waiting job, or -1 until someone asks
    shortest: int  # likewise
    refusal: int


class Bound:
    """The least estimate and memory among the waiting jobs under a node of a lane's tree."""

    estimate: float
    core_memory: float


class Refusal:
    """Jobs of a lane that can't start in this pass: those longer than this, with at least this memory."""

    longer_than: float
    core_memory: float
    next: int


class Attempt:
    job: Int32
    number: Int32
    allocated: float
    start: float
    expected_end: float
    end: float  # NaN until it has ended
    reserved_mib: float
    saved_s: float  # of a killed attempt's work, by checkpoints
    first_share: Int32
    held_cores: Int32
    extensions: Int8
    outcome: Int8
    running: bool


class Share:
    """An attempt's part of one node."""

    node: Int32
    cores: Int32
    held_cores: Int32  # all of an exclusive node's
    gpus: Int32
    attempt: Int32
    next: Int32  # of the attempt
    older: Int32  # on the node, if State.lists_shares
    newer: Int32


class Running:
    expected_end: float
    attempt: Int32
    held_cores: Int32


class User:
    jobs: int
    cores: int
    max_jobs: int
    max_cores: int
    usage: float  # decayed core-seconds, as of `updated`
    updated: float
    seen: bool


class Window:
    """Maintenance on one group."""

    group: int
    start: float
    end: float


class Rate:
    """A limit on nodes a minute, and the bookings of the latest minute."""

    limit: int
    minute: float
    booked: int


class NodeChange:
    time: float
    node: Int32
    power: Int8


class Sample:
    power: Int8
    running_cores: Int32


@struct
class State(Struct):
    now: float
    total_cores: int
    free_cores: int
    needs_care: bool  # asks the Python side to grow or drain arrays

    groups: Array[Group]
    nodes: Array[Node]
    census: Array[int]  # nodes by group and tier
    lines: Array[Line]
    partitions: Array[bool]  # by partition and group
    windows: Array[Window]
    rates: Array[Rate]  # for switching off and on
    free_nodes: Array[np.uint64]  # a bit set, in order of tier, free cores and index
    free_levels: Array[int]
    node_bits: int
    tier_width: int

    jobs: Array[Job]
    users: Array[User]  # the last stands for everyone
    users_seen: int
    usage_half_life: float

    waiting: int
    lanes: Array[Lane]
    members: Array[Int32]
    bounds: Array[Bound]
    active_lanes: Array[Int32]
    active_count: int
    refusals: Array[Refusal]
    refusal_count: int
    queue_log: Array[Int32]  # each job that entered or left the queue
    queue_changes: int

    attempts: Array[Attempt]
    attempt_count: int
    shares: Array[Share]
    share_count: int
    spare_share: int
    lists_shares: bool  # only where a node can fail or run out of memory
    picks: Array[Share]
    pick_count: int
    refused_beyond: float  # the last job that didn't fit might have, with an estimate no longer than this
    running: Array[Running]  # in order of expected end
    running_count: int

    flat: bool  # free cores alone have decided what fits, so far
    light_memory: int  # a job with no more than this a core can't be short of memory before cores
    reserved_job: int
    reserved_memory: int
    reserved_at: float
    shadow: float
    released: int  # so many of `running` are counted as ended
    released_cores: int
    room: int
    big_room: int

    levels: Array[Level]
    meters: Array[Meter]
    marks: Array[float]  # the edges of the timeline's rows
    mark: int
    readings: Array[Meter]  # by mark and meter
    sampled_nodes: Array[Int32]
    marks_per_sample: int
    samples: Array[Sample]

    detail: bool
    placements: Array[Share]
    placement_count: int
    node_changes: Array[NodeChange]
    node_change_count: int
