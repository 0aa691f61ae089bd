"""What only the engine knows: how each job really behaves, and what is going to happen."""

from batchcast.sim.heap import Entry
from batchcast.sim.struct import Array, Int32, Struct, struct

# The events of an attempt, in the order in which they apply at one instant.
END, BEGIN, PEAK = range(3)

RETRY_RULES = ("request", "double", "node")
RETRY_REQUEST, RETRY_DOUBLE, RETRY_NODE = range(3)


class Behaviour:
    """A job's true needs, and the course of its current attempt."""

    runtime: float
    peak_mib: float  # NaN if it was not measured
    saved_s: float  # by checkpoints
    peak_at: float
    core_peak: int  # bytes a core that the attempt is counted with on its nodes
    fate: Int32  # the outcome at its END event
    node_failures: Int32
    overruns: bool  # it has no limit, and uses more than it reserved
    watched: bool  # a PEAK event awaits its peak_at


class Outage:
    """A node fails or is repaired. With a node of -1, maintenance ends."""

    time: float
    node: int
    fails: bool


@struct
class Truth(Struct):
    jobs: Array[Behaviour]
    arrivals: Array[Int32]
    arrived: int
    admits: bool  # no policy sets estimates or reservations, so compiled code admits the arrivals
    next_arrival: float
    unfinished: int
    events: Array[Entry]  # by time, kind and attempt
    event_count: int
    planned: int  # attempts whose events are in the heap
    ended: Array[Int32]
    ended_count: int
    kills: int
    outages: Array[Outage]
    outage: int
    node_peaks: Array[int]  # empty where nodes can't run out of memory
    power_due: float
    instants: int

    kill_at: float
    retry: int
    checkpoint: float
    enforce_limits: bool
    failure_requeues: int  # the most times that a job is requeued after losing a node
