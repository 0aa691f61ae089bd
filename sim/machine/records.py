"""The machine's state. Only the modules of this folder write it.

Times are seconds. Memory is bytes. Power is whole nanowatts, so that sums never drift. An index of -1
means none.
"""

import numpy as np

from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct
from batchcast.sim.machine.node_sets import NodeSet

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

SUSPEND, RESUME = range(2)  # in Machine.rates

MIB = 2**20
UNLIMITED_MEMORY = 2**62
NO_CAP = 2**62


class Group:
    """Like nodes, numbered consecutively."""

    first_node: int
    count: int
    cores: int  # of each node, like the next two
    memory: int
    gpus: int
    boot_time: float
    shutdown_time: float
    first_level: int  # in Machine.levels
    idle_core_nanowatts: float  # a core's part of an idle node's draw,
    busy_core_nanowatts: float  # and of what a full one draws more
    busy_gpu_nanowatts: int  # what a GPU draws more when it runs a job
    metered_idle_nanowatts: int  # the part of a node's reading in the log that it would have drawn idle
    gpus_per_core: float  # that a job's cores keep busy; 0 unless the GPUs follow the cores
    free_cores: int
    idle_time: float  # power saving switches off nodes that have been idle this long,
    spare_nodes: int  # but keeps or wakes this many idle ones,
    min_nodes: int  # and this many in all
    kept_on: bool  # but all of them for now, since a waiting job has no time for a boot
    exclusive: bool
    use_meters: bool  # its jobs draw what was measured of them
    absent: bool  # not added yet, or retired: its nodes are down and draw nothing
    retired: bool
    used: bool  # by any job so far


class Block:
    """Consecutive nodes of one group that are in the same state and hold the same jobs.

    A wide job touches a few blocks instead of thousands of nodes. The fields describe each one of the nodes.
    A block's record is the one at its first node's number.
    """

    free_memory: int
    key: int  # in Machine.free_blocks
    due: float  # when its transition ends; for an idle node, when it fell idle
    boot_at: float
    nanowatts: int
    freed_memory: int  # by the attempts that the reservation counts on, like freed_cores and freed_gpus
    first: Int32
    count: Int32
    group: Int32
    free_cores: Int32
    free_gpus: Int32
    claimed_cores: Int32  # that jobs run on, or will once their nodes have booted
    running_cores: Int32
    running_gpus: Int32
    attempts: Int32
    line: Int32
    previous: Int32  # in its line
    next: Int32
    freed_cores: Int32
    freed_gpus: Int32
    room: Int32  # for the job that holds the reservation, at its shadow time
    extra_room: Int8  # 1 if it could also take one of that job's extra cores or GPUs
    power: Int8
    tier: Int8
    meter: Int8
    wanted: bool  # it is booting, or will at boot_at
    backwards: bool  # in its line, its last node comes first: a job frees its nodes in reverse
    sleeps: bool  # power saving may switch it off


class Shape:
    """What a kind of job needs of nodes, apart from its amount of memory.

    A job without a node count needs `need` cores anywhere. One with a node count needs `need` nodes with the
    least cores and GPUs free. If they don't divide evenly, `extra_need` of those nodes take one extra each.
    """

    index: Int32
    groups: Int32  # its row in Machine.allowed
    cores: Int32
    nodes: Int32
    need: Int32
    extra_need: Int32
    least_cores: Int32
    extra_cores: Int32
    least_gpus: Int32
    extra_gpus: Int32
    memory_cores: Int32  # the cores that its memory is divided over
    extra_core_has_memory: bool  # its memory was asked for per core, not per node
    exclusive: bool
    plain: bool  # it may spread over any nodes


class Share:
    """What an attempt has on each of some consecutive nodes."""

    first: Int32
    count: Int32
    cores: Int32
    held_cores: Int32  # all of a node's, if it is exclusive
    memory_cores: Int32  # it holds the job's memory a core times this
    gpus: Int32
    owner: Int32  # a job while it is being placed, and an attempt in the log of placements
    next: Int32  # of the same attempt


class Line:
    """A list of blocks, linked through their `previous` and `next`."""

    first: int
    last: int


class Meter:
    """The nodes in one power state now, and their totals since the last reading."""

    nodes: int
    nanowatts: int
    node_s: float
    joules: float
    boots: int


class Closure:
    """A period in which some nodes take no jobs, or only those of one audience."""

    start: float
    end: float
    mask: int  # where its nodes begin in Machine.closure_masks
    audience: int  # its column in Machine.welcome
    for_nobody: bool  # that audience is empty
    announced: bool  # the scheduler knows of it beforehand,
    known_from: float  # from this time on


class Rate:
    """A limit on nodes a minute, and the bookings of the latest minute."""

    limit: int
    minute: float
    booked: int


class PowerChange:
    """A row in the log of power states."""

    time: float
    first: Int32
    count: Int32
    power: Int8


class Sample:
    """One node at one time, for pictures."""

    power: Int8
    running_cores: Int32


@struct
class KeptRoom(Struct):
    """The room that the job with the reservation will have at its shadow time, counted block by block."""

    counts: bool  # if not, free cores alone decide what fits, and the rest is not kept up
    shape: int
    core_memory: int
    barred: NodeSet  # closed to that job
    room: int
    extra_room: int
    need: int  # the room that backfilled jobs must leave
    extra_need: int


@struct
class Machine(Struct):
    """All the nodes."""

    now: float  # how far the meters have run
    total_cores: int
    free_cores: int
    down_nodes: int
    version: int
    light_memory: int  # a job with no more than this a core can't be short of memory before cores

    groups: Array[Group]
    blocks: Array[Block]
    block_starts: Array[np.uint64]
    census: Array[int]  # nodes by group and tier
    lines: Array[Line]
    rates: Array[Rate]
    switches: bool  # some node has been, or may be, switched off

    # The blocks with free cores, as a bit set in the order of placement: tier, weight, free cores, number.
    free_blocks: Array[np.uint64]
    free_levels: Array[int]
    word_memory: Array[int]  # for each 64 keys, at least the most free memory among their blocks
    first_keys: Array[int]  # by group and tier
    node_bits: int
    most_cores: int  # on any node

    shapes: Array[Shape]
    allowed: Array[bool]  # by a shape's row, and group
    spare_shape: Array[Shape]  # one, for asking what would fit
    no_nodes: NodeSet  # it stays empty
    kept_room: KeptRoom

    closures: Array[Closure]  # those that are over, then the others in order of start
    closures_over: int
    closure_masks: Array[np.uint64]
    welcome: Array[bool]  # by shape and audience
    audiences: int
    last_outage: float  # when the latest one began
    drained: NodeSet  # closed to every job now, until nobody knows when
    drained_cores: int  # the free ones of those nodes
    clear_until: float  # a job that ends by then meets no closure but those drains

    on_refile: Hooks  # given the first node of a block that has changed
    on_split: Hooks  # given the first node of a block, and of the one that was split off it
    keeps_asleep: Hooks  # given a block's first node and how many nodes power saving wants: how many may not

    levels: Array[int]  # a node's draw in each power state, then with each number of running cores
    meters: Array[Meter]
    peak: int  # the most that all nodes have drawn since the last reading
    cap: int  # the most that they should draw now
    marks: Array[float]  # the edges of the timeline's rows
    mark: int
    readings: Array[Meter]  # by mark and meter
    peaks: Array[int]  # by mark
    over_cap_s: Array[float]  # by mark: how long the nodes drew more than the cap,
    over_cap_peaks: Array[int]  # and by how much at most
    energy_marks: Array[float]  # other moments at which to read the energy, such as changes of its price
    energy_mark: int
    energy_readings: Array[float]  # by energy mark, the joules since its row of the timeline began
    sampled_nodes: Array[Int32]
    marks_per_sample: int
    samples: Array[Sample]

    detail: bool
    power_changes: Array[PowerChange]
    power_change_count: int
