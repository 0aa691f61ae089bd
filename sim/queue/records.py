"""The jobs that are in the system, and the queue's state.

A job has a record only from its arrival until its outcome, so nothing here tells of the future. Its number
among the records, its handle, is then given to a later job. An index of -1 means none.
"""

from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct

# A job is HELD between its arrival and its admission, and for a while after some kills.
# It is ON_HOLD while a policy keeps it out of the queue.
HELD, WAITING, RUNNING, DONE, ON_HOLD = range(5)

RECENT_CHANGES = 4_096


class Queued:
    """The fields of a job that this folder writes."""

    estimate: float
    core_memory: int  # bytes reserved for each core
    least_estimate: float  # in its branch of its lane's tree, like least_memory
    least_memory: int
    place: int  # among the jobs of its rank: see `set_rank`. Without ranks, it is the order of arrival.
    left: Int32
    right: Int32
    parent: Int32
    rank: Int32  # 0 unless a policy orders the queue
    handle: Int32
    row: Int32  # in the job table
    lane: Int32
    cores: Int32
    arrival: float
    time_limit: float  # infinite if it has none
    requested_mib: float  # NaN if it has none, like reserved_mib
    reserved_mib: float
    user: Int32  # users are numbered from 1 as they first appear; 0 is unknown
    status: Int8
    scattered: bool  # enough cores were free for it, but on more nodes than a limit allows


class Attempted:
    """The fields of a job that sim/running writes. Those from `attempt` on describe its latest attempt."""

    saved_work: float  # by checkpoints, in seconds of its recorded run
    frequency: float  # as a share of the nominal one
    time_factor: float  # on its run time, for the width and frequency that a policy chose
    power_factor: float  # the same, on what its cores draw
    attempts: Int32
    node_failures: Int8

    attempt: Int32  # in the history
    running_lane: Int32  # differs from `lane` if it runs in a partition other than its first choice
    first_share: Int32
    held_cores: Int32
    allocated: float
    start: float  # later than `allocated` if its nodes have to boot
    expected_end: float
    speed: float  # against its recorded run
    extra_nanowatts: int  # that it draws beyond the nodes' model
    extensions: Int8
    begun: bool  # its nodes are on, and it runs
    yields: bool  # the job with the reservation may preempt it
    aside: bool  # its nodes count as free for a moment, to see what would fit then


class Job(Attempted, Queued):
    """A job that has arrived."""


class Lane:
    """The part of the queue for jobs that differ only in their arrival, estimate and memory.

    Its shape is the one with the same index in Machine.shapes.
    """

    index: Int32
    cores: Int32
    root: Int32  # of its tree
    waiting: Int32
    first: Int32  # of its waiting jobs, by rank and place
    shortest: Int32  # or -1 until someone asks
    position: Int32  # in Queue.active
    refusal: Int32
    first_charge: Int32  # its charges are Queue.charges[first_charge:last_charge]
    last_charge: Int32
    last_counted: Int32  # the charges from last_charge up to this are counted, but hold no job back
    fallback: Int32  # the lane of the next partition that its jobs may use
    next_part: Int32  # the lane of the next part of its heterogeneous job, in a ring; or else itself
    precedence: Int32  # jobs with a higher one come first in every order
    preempts: bool
    requeues: bool  # after being preempted
    rejected: bool  # its jobs break a limit by themselves, or their partition is closed
    declined: bool  # the placement plug-in found no nodes at the last try


class ActiveLane:
    """A lane in which jobs wait, with what a pass looks at first."""

    lane: Int32
    cores: Int32
    place: int  # of its first job


class Refusal:
    """Jobs of a lane that can't start in this pass: those longer than this, with at least this memory."""

    longer_than: float
    core_memory: int
    next: int


class Counter:
    """How much of something a set of running jobs holds, and may hold."""

    used: int
    most: int
    reason: int  # why a job waits when this holds it back
    timed_limit: int  # if `most` changes over time, which of Rules.timed_limits it follows; else -1
    node_set: int  # for a limit on nodes, which set of them counts; else -1


class Charge:
    """What each running job of a lane counts towards a limit."""

    limit: int
    amount: int


@struct
class Queue(Struct):
    """Every job in the system, and the lanes in which some of them wait."""

    jobs: Array[Job]  # by handle
    job_count: int  # of the records that were ever used
    spare_job: int  # the first of the free records, which are linked through `parent`
    handles: Array[Int32]  # by row: 1 more than its handle, 0 before it arrives, and -1 once it is done
    arrived: int
    heavy_jobs: int  # waiting or running, with more memory a core than Machine.light_memory

    waiting: int
    lanes: Array[Lane]
    active: Array[ActiveLane]
    active_count: int
    refusals: Array[Refusal]
    refusal_count: int
    limits: Array[Counter]
    charges: Array[Charge]
    out_of_nodes: Hooks  # of the queue; given a lane and a limit on nodes, says whether that holds it
    ranked: bool  # a policy gives the order
    arrival_decides: bool  # it doesn't, and no lane has a limit or a precedence
    on_hold: int  # so many jobs are kept out by a policy

    changes: int  # how often a job has entered or left the queue
    recent: Array[Int32]  # the rows of the latest RECENT_CHANGES of those, in a ring
    on_enqueue: Hooks
    on_hold_begun: Hooks  # a waiting job has been put on hold
