"""The state of the `slurm` policy. Times are seconds, and -1 means none."""

import numpy as np

from batchcast.policies.scheduling.priority.multifactor import Priorities
from batchcast.sim.compiled.heap import Entry
from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.kernels import Allocation, Request
from batchcast.sim.kernels.nodes import NodeSet

NO_LIMIT = 2**62


class LaneNotes:
    """What the schedulers know of a lane of like jobs, beyond what the engine does."""

    partition: int
    reservation: int  # the audience of the advance reservation that its jobs name
    one_node: bool  # its jobs fit on one, so they always count towards bf_max_job_test

    ruled_out_in: int  # the latest pass in which none of its jobs could start
    # The job of this lane that was planned last. One that asks for as much can't be planned any sooner.
    planned_in: int
    planned_estimate: float
    planned_memory: int
    planned_from: float
    planned_counts: bool  # towards bf_max_job_test


class Tally:
    """How many jobs of one user, partition or the like a pass has looked at."""

    counted_in: int  # the pass
    count: int
    most: int


class Jam:
    """The job that last blocked a group of nodes."""

    row: int
    handle: int
    since: float  # when a job that a limit let go first put it off


class Booking:
    """Whole nodes that backfill keeps for a waiting job. Slurm calls it a backfill reservation."""

    start: float
    end: float
    first_word: int  # its nodes are Plan.words[first_word:last_word]
    last_word: int


class Word:
    """A word of a mask that isn't empty."""

    position: int
    bits: np.uint64


@struct
class Plan(Struct):
    """The bookings of one backfill pass."""

    bookings: Array[Booking]
    count: int
    words: Array[Word]
    word_count: int


class Release:
    """What is free on each of some like, consecutive nodes from a time on. They lie in one word of a mask."""

    time: float
    memory: int
    weight: int
    first: Int32
    count: Int32
    group: Int32
    cores: Int32
    gpus: Int32
    previous: Int32  # the release before this one on the same nodes
    room: Int32  # for the job that is being planned, in the units of its shape
    extra_room: Int32


class Gain:
    """How much more room a release gives on each of some of its nodes. It is small, to be quick to scan."""

    bits: np.uint64
    word: Int32
    release: Int32
    room: Int32
    extra_room: Int32


class Stretch:
    """Consecutive nodes with the same room for the job that is being planned."""

    first: int
    count: int
    room: int
    cores: int


class Run:
    """Consecutive stretches of one weight."""

    first_stretch: int
    last_stretch: int
    weight: int
    room: int
    cores: int


@struct
class Releases(Struct):
    """When running jobs will free their nodes. It is written only as far ahead as someone looks."""

    records: Array[Release]  # in order of time, beginning with what is free now
    count: int  # -1 once the machine has changed
    holders: int  # so many of the running jobs are in it
    free_now: NodeSet  # the nodes with a free core
    latest: Array[Int32]  # by a release's first node

    # For the job that is being planned. Much of it is kept for the next, which is often alike.
    shape: int
    core_memory: int
    gains: Array[Gain]  # by release
    rated: int  # so many releases have their room and gain
    barred: NodeSet
    open_gains: Array[Gain]  # the gains on the nodes that aren't barred
    open_count: int
    sifted: int  # so many of the gains were looked at for those
    counted: int  # so many of the open gains come by the time at which the job fits

    offered: NodeSet  # the first nodes of the releases among those
    offers: Array[Int32]  # the latest of those releases, by first node
    stretches: Array[Stretch]
    runs: Array[Run]
    best_runs: Array[Entry]
    weights: Array[int]  # by group
    chosen: NodeSet


@struct
class Clock(Struct):
    """When each scheduler ran, and when it is to run next."""

    batch_sched_delay: float
    sched_interval: float
    bf_interval: float  # infinite without backfill
    main_ran: float
    main_due: float
    full_due: float  # a pass of the main scheduler over the whole queue
    backfill_ran: float
    backfill_due: float
    backfill_idle: bool  # its last pass found nothing waiting, so the next follows the first change
    next_change: float  # an advance reservation that some job waits for begins or ends
    wake: float  # the time for which a pass was asked


@struct
class Controller(Struct):
    """All of it. The fields named as in slurm.conf are the policy's parameters."""

    default_queue_depth: int
    bf_window: float
    bf_resolution: float
    bf_max_job_test: int
    bf_max_job_start: int
    bf_min_age_reserve: float
    bf_min_prio_reserve: float

    clock: Clock
    multifactor: bool
    priorities: Priorities
    lanes: Array[LaneNotes]
    tested_first: Array[bool]  # by reason: the limit is on jobs or their time, not on resources
    foreign_nodes: Array[np.uint64]  # masks by a shape's row: the nodes that its jobs can't use
    partition_groups: Array[bool]  # by partition and group

    passes: int
    cursors: Array[Entry]  # see _queue.py
    cursor_count: int
    tallies: Array[Tally]  # those of partition_job_depth come first, by partition
    lane_tallies: Array[int]  # by lane, one for each bf_max_job_* limit that is set
    quota_count: int

    blocked_groups: Array[bool]  # in a pass of the main scheduler
    blocked_nodes: NodeSet
    blocked_partitions: Array[int]  # the latest pass in which each was blocked
    blocked_reservations: Array[int]

    plan: Plan
    needed_at: Array[float]  # by group: a job of this pass waits for watts or maintenance until then
    watts_awaited: bool  # by some job of this pass
    plan_parts: Hooks  # books a heterogeneous job; other sites needn't compile that
    releases: Releases
    barred: NodeSet  # from the job that is being planned
    request: Request  # for the job that is being started: it bars the nodes that are kept for others
    chosen: Request  # the same, narrowed to the nodes that Slurm would choose
    parts: Request  # for planning a heterogeneous job
    allocation: Allocation

    jams: Array[Jam]  # by group
    longest_jam: float
    jammed_row: int  # the job for which nodes were kept in that one,
    jamming_row: int  # and one of those that kept starting ahead of it
