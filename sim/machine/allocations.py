"""The question and the answer of `check`: a request for nodes, and the allocation that was found.

Whoever asks has a request and an allocation of their own, so no answer is overwritten by another's question.
"""

import numpy as np

from batchcast.sim.compiled.kernel import inlined, kernel
from batchcast.sim.compiled.struct import Array, Int32, Struct, struct
from batchcast.sim.machine.node_sets import NodeSet, copy_set
from batchcast.sim.machine.records import Machine, Share

ANY_NODES = -1  # as Request.named_count


@struct
class Request(Struct):
    """The terms on which nodes are chosen for a job. A new one sets none."""

    barred: NodeSet
    named: Array[Int32]  # the only nodes to take, in order
    named_count: int
    leaves_room: bool  # for the job that has the reservation
    skips_placement: bool  # no placement policy is asked
    asks_when: bool  # a placement policy that refuses is to work out Allocation.fits_at
    by_own_plan: bool  # the scheduler keeps nodes for other jobs itself, so the engine must not plan ahead


@struct
class Allocation(Struct):
    """The nodes that were found for a job, or what is known about its refusal."""

    job: int  # its handle, or -1 if the allocation is not one to start a job with
    lane: int  # the job's own, or that of another partition which it may use
    version: int  # of the machine; the allocation is void once that changes
    shares: Array[Share]
    count: int
    held_cores: int
    ready: float  # when all its nodes will be on
    woken: int  # how many of them it has to wake

    estimate: float  # the job's
    longest: float  # a job like the refused one might pass with an estimate up to this
    late_ready: float  # when its nodes would have been on, if that is what a closure ruled out
    fits_at: float  # the placement policy expects to find nodes by then

    terms: Request  # the request, as the site's rules have narrowed it
    need: int  # what is still to be found, in the units of Shape
    extra_need: int
    slack: int  # how much room it may still take from the reservation
    extra_slack: int


def new_node_set(machine: Machine) -> NodeSet:
    """An empty set with room for every node."""
    return NodeSet(words=np.zeros(len(machine.block_starts), np.uint64))


def new_request(machine: Machine, **terms: bool) -> Request:
    """A request for any nodes, on these terms."""
    request = Request(barred=new_node_set(machine), named_count=ANY_NODES, **terms)
    request.resize(named=len(machine.blocks))
    return request


def new_allocation(machine: Machine) -> Allocation:
    """An empty allocation. The parts of a heterogeneous job may each have a share of one node."""
    allocation = Allocation(terms=new_request(machine), job=-1)
    allocation.resize(shares=machine.total_cores + 1)
    return allocation


def name_nodes(request: Request, numbers: np.ndarray) -> None:
    """Ask for only these nodes, in this order."""
    request.named[: len(numbers)] = numbers
    request.named_count = len(numbers)


@inlined
def begin_naming(allocation: Allocation) -> None:
    """Begin a list of the only nodes to select from."""
    allocation.terms.named_count = 0


@inlined
def name_range(allocation: Allocation, first: int, end: int) -> None:
    """Add the nodes from `first` up to `end` to that list."""
    terms = allocation.terms
    for node in range(first, end):
        terms.named[terms.named_count] = node
        terms.named_count += 1


@inlined
def allow_any_nodes(allocation: Allocation) -> None:
    """Select from any nodes that are not barred."""
    allocation.terms.named_count = ANY_NODES


@inlined
def is_narrow(request: Request) -> bool:
    """Whether a request rules nodes out, so that a refusal doesn't show that the job lacks room."""
    return request.by_own_plan or request.barred.used or request.named_count != ANY_NODES


@inlined
def copy_request(request: Request, other: Request) -> None:
    """Make a request the same as another."""
    copy_set(request.barred, other.barred)
    request.named_count = other.named_count
    for position in range(other.named_count):
        request.named[position] = other.named[position]
    request.leaves_room = other.leaves_room
    request.skips_placement = other.skips_placement
    request.asks_when = other.asks_when
    request.by_own_plan = other.by_own_plan


@inlined
def open_allocation(allocation: Allocation, handle: int, estimate: float) -> None:
    """Begin to look for nodes for a job."""
    allocation.job = handle
    allocation.estimate = estimate
    allocation.longest = -1.0
    allocation.fits_at = 0.0


@inlined
def set_terms(machine: Machine, allocation: Allocation, lane: int, request: Request) -> None:
    """Select in this lane on the terms of a request, and forget how any rule has narrowed them."""
    allocation.lane = lane
    copy_request(allocation.terms, request)
    allocation.terms.leaves_room &= machine.kept_room.counts  # otherwise free cores alone decide


@kernel
def hand_over(source: Allocation, target: Allocation) -> None:
    """Let another allocation go on with the same job and terms. It has yet to select nodes."""
    open_allocation(target, source.job, source.estimate)
    target.lane = source.lane
    target.longest = source.longest
    target.fits_at = source.fits_at
    copy_request(target.terms, source.terms)


@inlined
def make_void(allocation: Allocation) -> None:
    """Keep any job from starting with an allocation."""
    allocation.job = -1


@inlined
def just_below(seconds: float) -> float:
    """A bound that a job of this length exceeds, and a shorter one doesn't."""
    return seconds * (1 - 1e-15)


@inlined
def note_longest(allocation: Allocation, seconds: float) -> None:
    """Note that a shorter job might pass, if it took at most this long."""
    allocation.longest = max(allocation.longest, min(seconds, just_below(allocation.estimate)))


@inlined
def note_late_ready(allocation: Allocation, time: float) -> None:
    """Note the start, after booting, that the closures are being tested against."""
    allocation.late_ready = time


@inlined
def note_fits_at(allocation: Allocation, time: float) -> None:
    """Note when a placement policy expects to find nodes."""
    allocation.fits_at = max(allocation.fits_at, time)
