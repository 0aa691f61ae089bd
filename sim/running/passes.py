"""Ask the loop over time for a scheduling pass, for an instant, or for turns in Python."""

from batchcast.sim.compiled.kernel import inlined
from batchcast.sim.running.state import State


@inlined
def pass_again(state: State) -> None:
    """Ask for a pass at this same time, since jobs or nodes have changed."""
    state.changed = True


@inlined
def pass_at(state: State, time: float) -> None:
    """Ask for a pass at this time even if nothing happens, in place of any that was asked for before."""
    state.next_pass = time


@inlined
def change_at(state: State, time: float) -> None:
    """Have the hooks `on_change_due` called at this time. Once they are, each must ask anew."""
    state.future.change_due = min(state.future.change_due, max(time, state.now))


def first_change_at(state: State, time: float) -> None:
    """The same from Python, before the replay. A kernel would have to be compiled for it."""
    change_at.__wrapped__(state, time)  # type: ignore[attr-defined]


def follow_power(state: State) -> None:
    """Ask for a pass whenever a node has booted or shut down."""
    state.follows_power = True


def involve_python(state: State, *, admits: bool, manages: bool, hears_endings: bool) -> None:
    """Have the loop return to Python for each arrival, after each pass, or when attempts have ended."""
    state.python_admits = admits
    state.python_manages = manages
    state.history.lists_endings = hears_endings


def forget_endings(state: State) -> None:
    """Note that Python has heard of the attempts that ended."""
    state.history.ending_count = 0


def interrupt(state: State) -> None:
    """Have the loop return soon, since a Python hook has failed and can't raise."""
    state.interrupted = True
