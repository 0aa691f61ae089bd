"""The whole state of a replay, by owner: the machine, the queue, and the parts that this folder writes."""

from batchcast.sim.compiled.heap import Entry
from batchcast.sim.compiled.hooks import Hooks
from batchcast.sim.compiled.struct import Array, Int8, Int32, Struct, struct
from batchcast.sim.machine.allocations import Allocation, Request
from batchcast.sim.machine.node_sets import NodeSet
from batchcast.sim.machine.records import Machine, Share
from batchcast.sim.queue.records import Queue

OUTCOMES = ("finished", "out_of_memory", "timed_out", "node_failed", "rejected", "preempted")
FINISHED, OUT_OF_MEMORY, TIMED_OUT, NODE_FAILED, REJECTED, PREEMPTED = range(6)

RUNS_ON, SPLITS, FAILS = range(3)  # what becomes of a job that reaches its time limit

FITTING, OUTLASTING = range(2)  # a screen asks if a job may start, or may run past the reservation's deadline


class Holder:
    """A job that holds nodes."""

    expected_end: float
    job: Int32
    held_cores: Int32  # on the nodes that are not drained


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
class Barrier(Struct):
    """A stretch of time in which closures leave some jobs too few nodes to start on, even empty ones.

    Nodes that retire meanwhile never come back, so they can't end it.
    """

    since: float
    until: float
    lane: int
    estimate: float
    core_memory: int
    closures_over: int  # when it was found; a drain that has ended since may have been a part of it


@struct
class Reservation(Struct):
    """When the job at the head of the queue is expected to fit, and what may start before it."""

    row: int  # of that job
    attempts: int  # that it had made when it got the reservation
    handovers: int  # how often the reservation has changed hands
    made_at: float
    shadow: float
    short: bool  # the job lacks nodes even when all others have ended, since some are away
    released: int  # so many of the holders are counted as ended by then
    released_cores: int  # theirs, and those of the holders that yield
    yielding: int  # so many of the holders would be preempted for it, and count as ended at any time
    cores: int  # that backfilled jobs must leave it
    deadline: float  # a backfilled job that ends by then needn't leave it anything
    beside: Request  # the terms for one that doesn't: it leaves the room, and the kept nodes are barred

    # For a job that the counts above don't describe: it has other parts, or a limit on its nodes.
    fits_at: float
    parts_short: bool  # its parts won't fit together while nodes are away

    # What keeps it from being put off again and again: see reservation.py.
    held_since: float
    not_before: float  # the end of the closures that are in its way
    upset: bool
    short_since: float
    lent_until: float  # jobs that end by the deadline may keep it at a limit until then

    # Room to work in.
    barrier: Barrier
    closed: NodeSet
    request: Request
    allocation: Allocation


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
    cores: Array[Int32]
    gpus: Array[float]  # that it keeps busy
    frequencies: Array[float]
    watts: Array[float]
    metered_watts: Array[float]  # the part of those that was measured
    saved_s: Array[float]  # how much of an attempt that didn't finish led to a checkpoint
    checkpoint_s: Array[float]  # of that, or of one that finished: the time to restart and to write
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
    powers_w: Array[float]
    metered_nodes: Array[float]
    lanes: Array[Int32]
    users: Array[Int32]
    over_limits: Array[Int8]  # a row beyond its end follows Settings.over_limit
    speed_rows: Array[Int32]  # in `speeds`
    speeds: Array[float]  # a row has the speed on each group; it is empty if every speed is 1

    order: Array[Int32]  # the rows in order of arrival
    arrived: int
    put_off: Array[Entry]  # a heap of the rows that a rule has given a later time of arrival
    put_off_count: int
    next_arrival: float
    user_numbers: Array[Int32]
    user_count: int
    unfinished: int

    events: Array[Entry]  # see endings.py
    event_count: int
    power_due: float  # the next transition or idle timeout
    change_due: float  # the next time at which a rule changes something


@struct
class Settings(Struct):
    """The fields of `Rules` that compiled code needs."""

    over_limit: int
    kill_at: float
    retry: int
    saves_work: bool  # there are checkpoints, or jobs that are split
    checkpoint_interval: float  # infinite without one
    write_time: float
    restart_time: float
    requeue_delay: float
    last_sure_start: float  # a later start might only fit because events have stopped repeating
    failure_requeues: int  # the most requeues of a job that loses nodes, and saves no work between


@struct
class PreemptionHooks(Struct):
    """What a site with preemption adds. Each but the last gets a job's handle."""

    make_room: Hooks  # also gets a request and an allocation, and returns whether the job fits now
    claim: Hooks  # has victims given notice for a job, behind one that waits for a grace time
    has_claimed: Hooks  # returns whether a job has claimed room in this instant
    keep_claims: Hooks  # starts the jobs whose victims have gone, before a pass in Python


@struct
class State(Struct):
    """One replay. Each hook gets a job's handle, or 0 if there is no job to name, unless more is said."""

    now: float
    machine: Machine
    queue: Queue
    running: Running
    reservation: Reservation
    history: History
    future: Future
    settings: Settings
    any_nodes: Request  # it never changes

    scheduler: Hooks  # makes a pass; there is none if the scheduler is written in Python
    rules: Hooks  # given a request and an allocation, each may select anew, and returns a reason or READY
    closures_first: bool  # the first of them keeps jobs off closed nodes
    has_placement: bool  # one of them is a placement policy,
    placement_first: bool  # and it is the first
    # Given a job's handle, and FITTING or OUTLASTING, each returns the reason of a rule that is sure to
    # refuse the job on any nodes, or 0.
    screens: Hooks
    holds_back: Hooks  # given the row of a job that is due, returns 1 to keep it out until `arrive_at`
    admissible: Hooks  # returns why a job can never run, or 0
    preemption: PreemptionHooks
    on_reserve: Hooks  # a job is about to get the reservation
    on_shadow: Hooks  # also given what `check` says of it now; may put its shadow time off
    on_outlast: Hooks  # a job was just checked, and would run past the deadline; returns 1 to refuse it
    on_start: Hooks
    on_begin: Hooks  # its nodes are on, and it begins to run
    on_stop: Hooks  # its nodes are free again, and its shares can still be read
    on_done: Hooks  # given the row of a job that has just got its outcome
    on_peak: Hooks
    on_change_due: Hooks
    on_settled: Hooks  # all that happens at this instant has happened

    # The loop: see instants.py.
    step: int
    due: float
    changed: bool  # jobs or nodes came or went since the last pass
    next_pass: float  # the scheduler has asked for a pass then, even if nothing happens
    follows_power: bool  # a node that has booted or shut down is a change too
    instants: int
    python_admits: bool
    python_manages: bool
    interrupted: bool  # a Python hook has failed
