"""The state of the `slurm` policy. Times are seconds, and -1 means none."""

import numpy as np

from batchcast.policies.scheduling.priority.multifactor import Priorities
from batchcast.sim.compiled.heap import Entry
from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.masks import Mask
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
    # The job of this lane that a look ahead met last. It can't start, and nor can one that asks for as much.
    seen_in: int
    seen_estimate: float
    seen_memory: int
    seen_counts: bool  # for certain


@struct
class Cursors(Struct):
    """A place in the queue: see _queue.py."""

    heap: Array[Entry]
    count: int


@struct
class Prospect(Struct):
    """The first job that might start in the rest of a backfill pass, as a look ahead has found it."""

    job: int
    lane: int
    in_doubt: bool  # free nodes have been booked since
    next_look: int  # none is made until so many jobs are tested
    looks: int
    cursors: Cursors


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
    """Whole nodes that backfill keeps for waiting jobs. Slurm calls it a backfill reservation."""

    start: float
    end: float
    word_count: int  # so many words of its mask have a node


@struct
class Plan(Struct):
    """The bookings of one backfill pass. Jobs with the same start and end share one."""

    bookings: Array[Booking]
    count: int
    masks: Mask  # one for each booking
    used_words: Array[Int32]  # laid out alike. Most jobs take a small part of a large machine.
    took_free_nodes: bool  # the job that was looked at last booked some nodes that have a free core now


class Release:
    """What is free on each of some like, consecutive nodes from a time on. They lie in one word of a mask."""

    time: float
    memory: int
    bits: np.uint64
    first: Int32
    count: Int32
    weight: Int32  # only its order counts
    group: Int32
    cores: Int32
    gpus: Int32
    previous: Int32  # the release before this one on the same nodes
    room: Int32  # for the job that is being planned, in the units of its shape
    extra_room: Int32


class Gain:
    """How much more a release gives on each of some of its nodes. It is small, to be quick to scan."""

    bits: np.uint64
    word: Int32
    release: Int32
    room: Int32
    extra_room: Int32
    cores: Int32
    weight: Int32


@struct
class Releases(Struct):
    """When running jobs will free their nodes. It is written only as far ahead as someone looks."""

    records: Array[Release]  # in order of time, beginning with what is free now
    count: int  # -1 once the machine has changed
    free_count: int  # so many of them are of what is free now
    holders: int  # so many of the running jobs are in it
    free_now: NodeSet  # the nodes with a free core
    listed: NodeSet  # the nodes of all the releases
    firsts: NodeSet  # the first nodes of the releases
    latest: Array[Int32]  # by a release's first node
    weights: Array[int]  # by group, numbered from 0
    group_steps: NodeSet  # the first nodes of the groups that differ in weight from the one before
    weight_steps: NodeSet  # those, and the nodes whose power state makes them differ

    # For the job that is being planned. Much of it is kept for the next, which is often alike.
    shape: int
    core_memory: int
    gains: Array[Gain]  # by release
    rated: int  # so many releases have their room and gain
    barred: NodeSet
    open_gains: Array[Gain]  # the gains on the nodes that aren't barred
    has_barred: bool  # some of their nodes may have been barred since
    open_count: int
    sifted: int  # so many of the gains were looked at for those
    siftings: int  # how often that began anew, since some node was no longer barred or had other room
    counted: int  # so many of the open gains come by the time at which the job fits


class Run:
    """Consecutive nodes of one weight that have room for the job that is being planned."""

    room: int  # 0 once it is taken
    cores: int
    weight: int
    node: int  # any one of them


@struct
class Choice(Struct):
    """The nodes that were chosen for a job, and what it takes to choose them."""

    nodes: NodeSet
    # The runs that are left. They serve the next job too, if only the chosen nodes have been barred since.
    sifting: int  # of the releases, when the runs were listed; like the next
    counted: int
    offered: NodeSet  # their nodes
    run_starts: Mask
    runs_before: Array[int]  # by word
    runs: Array[Run]  # in order of their nodes
    run_count: int
    ranks: Array[int]  # a tournament among the runs: see `_rank_runs`
    most_cores: int  # on a node
    core_bits: int  # that a run's cores take in its rank
    run_bits: int  # and its number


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
    cursors: Cursors
    prospect: Prospect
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
    choice: Choice
    barred: NodeSet  # from the job that is being planned
    request: Request  # for the job that is being started: it bars the nodes that are kept for others
    chosen: Request  # the same, narrowed to the nodes that Slurm would choose
    parts: Request  # for planning a heterogeneous job
    allocation: Allocation

    jams: Array[Jam]  # by group
    longest_jam: float
    jammed_row: int  # the job for which nodes were kept in that one,
    jamming_row: int  # and one of those that kept starting ahead of it
