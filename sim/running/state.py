"""The whole state of a replay, by owner: the machine, the queue, and the parts that this folder writes."""

import numpy as np

from batchcast.sim.compiled.heap import Entry
from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct
from batchcast.sim.machine.records import Allocation, Machine, Share
from batchcast.sim.queue.records import Queue

OUTCOMES = ("finished", "out_of_memory", "timed_out", "node_failed", "rejected", "preempted")
FINISHED, OUT_OF_MEMORY, TIMED_OUT, NODE_FAILED, REJECTED, PREEMPTED = range(6)


class Holder:
    """A job that holds nodes."""

    expected_end: float
    job: Int32
    held_cores: Int32


class Ending:
    """An attempt that Python policies have yet to hear of."""

    attempt: int
    expected_end: float


@struct
class Running(Struct):
    """The jobs that hold nodes, and their shares."""

    holders: Array[Holder]  # in order of expected end, and then of start
    count: int
    shares: Array[Share]
    share_count: int
    spare_share: int  # the first of the free shares, which are linked through `next`


@struct
class Reservation(Struct):
    """When the job at the head of the queue is expected to fit, and what may start before it."""

    holder: int  # that job, and which of its attempts
    made_at: float
    shadow: float
    released: int  # so many of the holders are counted as ended by then
    released_cores: int  # theirs, and those of the holders that yield
    yielding: int  # so many of the holders would be preempted for it, and count as ended at any time
    cores: int  # that backfilled jobs must leave it
    spare_nanowatts: int  # that they may take, under a power cap
    deadline: float  # a backfilled job that ends by then needn't leave it anything

    # For a job that the counts above don't describe: it has other parts, or a limit on its nodes.
    fits_at: float
    parts_short: bool  # its parts won't fit together while nodes are away
    keeps_nodes: bool
    kept: Array[np.uint64]  # the nodes that only jobs which end by the deadline may take

    # What keeps it from being put off again and again: see reservation.py.
    held_since: float
    not_before: float  # the end of the closures that are in its way
    upset: bool
    met_cap: bool  # the power cap has refused it, so estimates of spare watts are no longer trusted
    short_since: float
    lent_until: float  # jobs that end by the deadline may keep it at a limit until then


@struct
class History(Struct):
    """Every attempt so far, as columns, and each job's outcome."""

    count: int
    rows: Array[Int32]  # of their jobs in the job table
    numbers: Array[int]
    allocated: Array[float]
    starts: Array[float]
    ends: Array[float]  # NaN until it has ended
    reserved_mib: Array[float]
    saved_s: Array[float]  # of a killed attempt's work, by checkpoints
    outcomes: Array[Int8]  # -1 until it has ended
    job_outcomes: Array[Int8]  # by row
    rejected_for: Array[Int8]  # by row: why it could never run, or never again

    separated: int  # heterogeneous jobs whose parts could never start together

    lists_endings: bool
    endings: Array[Ending]
    ending_count: int
    placements: Array[Share]  # with detail
    placement_count: int


@struct
class Future(Struct):
    """What only the engine knows: the jobs to come, how each really behaves, and the pending events."""

    # Columns of the job table.
    arrivals: Array[float]
    runtimes: Array[float]
    time_limits: Array[float]
    requests_mib: Array[float]
    peaks_mib: Array[float]
    lanes: Array[Int32]
    users: Array[Int32]

    order: Array[Int32]  # the rows in order of arrival
    arrived: int
    next_arrival: float
    user_numbers: Array[Int32]
    user_count: int
    unfinished: int

    events: Array[Entry]  # see endings.py
    event_count: int
    power_due: float  # the next transition or idle timeout
    change_due: float  # the next outage, or change of a limit


@struct
class Settings(Struct):
    """The fields of `Rules` that compiled code needs."""

    enforce_limits: bool
    kill_at: float
    retry: int
    checkpoint: float
    requeue_delay: float
    last_sure_start: float  # a later start might only fit because events have stopped repeating
    failure_requeues: int  # the most times that a job is requeued after losing a node


@struct
class State(Struct):
    """One replay. Each hook gets a job's handle, or 0 if there is no job to name."""

    now: float
    machine: Machine
    queue: Queue
    running: Running
    reservation: Reservation
    history: History
    future: Future
    settings: Settings
    allocation: Allocation  # where `check` puts the nodes that it found

    scheduler: Hooks  # makes a pass; there is none if the scheduler is written in Python
    next_pass: float  # a scheduler sets this to get a pass even if nothing happens
    rules: Hooks  # each looks at the allocation, may select anew, and returns a reason or READY
    preempt: Hooks  # makes room for a job, and returns whether it fits now
    claim: Hooks  # has victims given notice for a job, behind one that waits for a grace time
    keep_claims: Hooks  # starts the jobs whose victims have gone, before a pass in Python
    on_reserve: Hooks  # a job is about to get the reservation
    admissible: Hooks  # returns why a job can never run, or 0
    on_start: Hooks
    on_begin: Hooks  # its nodes are on, and it begins to run
    on_stop: Hooks  # its nodes are free again, and its shares can still be read
    on_peak: Hooks
    on_change_due: Hooks
    on_settled: Hooks  # all that happens at this instant has happened

    # The loop: see instants.py.
    step: int
    due: float
    changed: bool  # jobs or nodes came or went since the last pass
    instants: int
    python_admits: bool
    python_manages: bool
    interrupted: bool  # a Python hook has failed
