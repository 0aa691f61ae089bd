"""What each association has used, decayed as Slurm decays it.

An association is an account, or a user in an account. Slurm adds up usage at a tick every `calc_period`. Here
an association is brought up to date only when it is looked at, so ticks at which nobody looks cost nothing.
"""

import math

from batchcast.sim.compiled.kernel import kernel
from batchcast.sim.compiled.struct import Array, Struct, struct


class Association:
    """A record in the tree of shares. Parents come before their children, and the root is first."""

    parent: int
    first_child: int  # in `ShareTree.children`
    child_count: int
    is_user: bool
    shares: float
    uses_parent: bool  # Slurm's Fairshare=parent
    present: bool  # the site lists it, or it has had a job
    priority: float

    tick: int  # the last one that `usage` includes
    usage: float  # an account's is that of all under it
    accruing: float  # what the next tick will add
    billing: float  # of its running jobs, for each second
    running: int

    factor: float  # from 0 for a heavy user to 1 for a light one
    child_shares: float  # of the children that have shares of their own, like the next
    child_usage: float
    normal_shares: float  # its part of the whole machine
    effective_usage: float  # its part of all usage, as the classic factors count it
    level: float  # Fair Tree's shares over usage
    visited: int  # children that Fair Tree's walk has been to


@struct
class ShareTree(Struct):
    """The associations, and how their usage is counted."""

    associations: Array[Association]
    children: Array[int]
    period: float
    kept_each_second: float
    kept_each_period: float
    resets: Array[int]  # the ticks at which usage is cleared
    resets_done: int


@kernel
def last_tick(tree: ShareTree, now: float) -> int:
    """The number of the latest tick."""
    return math.floor(now / tree.period)


@kernel
def charge_start(tree: ShareTree, user: Association, billing: float, now: float) -> None:
    """Count a job that starts now."""
    _apply_resets(tree, now)
    _catch_up(tree, user, last_tick(tree, now))
    user.running += 1
    user.billing += billing
    user.accruing += billing * _decayed(tree, (user.tick + 1) * tree.period - now)


@kernel
def charge_end(tree: ShareTree, user: Association, billing: float, start: float, now: float) -> None:
    """Count a job that ends now, in place of the rest of the period that it was expected to run."""
    _apply_resets(tree, now)
    _catch_up(tree, user, last_tick(tree, now))
    since = max(start, user.tick * tree.period)
    expected = _decayed(tree, (user.tick + 1) * tree.period - since)
    used = _decayed(tree, now - since) * tree.kept_each_period
    user.accruing = max(user.accruing + billing * (used - expected), 0.0)
    user.running -= 1
    user.billing = user.billing - billing if user.running else 0.0


@kernel
def add_up(tree: ShareTree, now: float) -> None:
    """Give every association its usage as of the latest tick."""
    _apply_resets(tree, now)
    tick = last_tick(tree, now)
    for index in range(len(tree.associations)):
        association = tree.associations[index]
        if association.is_user:
            _catch_up(tree, association, tick)
        else:
            association.usage = 0.0
    for index in range(len(tree.associations) - 1, 0, -1):
        association = tree.associations[index]
        tree.associations[association.parent].usage += association.usage


@kernel
def _decayed(tree: ShareTree, seconds: float) -> float:
    """Slurm decays a stretch of running as if all of it lay at its beginning."""
    return seconds * tree.kept_each_second**seconds


@kernel
def _catch_up(tree: ShareTree, user: Association, tick: int) -> None:
    if tick <= user.tick:
        return
    user.usage = user.usage * tree.kept_each_period + user.accruing
    user.accruing = user.billing * tree.period * tree.kept_each_period
    further = tick - user.tick - 1
    user.tick = tick
    if further:
        kept = _power(tree.kept_each_period, further)
        periods = further if tree.kept_each_period == 1 else (1 - kept) / (1 - tree.kept_each_period)
        user.usage = user.usage * kept + user.accruing * periods


@kernel
def _power(base: float, exponent: int) -> float:
    """Numba's `base ** exponent`, spelt out because Python's differs in the last bits."""
    if exponent > 0x10000:
        return base ** float(exponent)
    power = 1.0
    while exponent:
        if exponent & 1:
            power *= base
        exponent >>= 1
        base *= base
    return power


@kernel
def _apply_resets(tree: ShareTree, now: float) -> None:
    while tree.resets_done < len(tree.resets) and tree.resets[tree.resets_done] <= last_tick(tree, now):
        for index in range(len(tree.associations)):
            association = tree.associations[index]
            _catch_up(tree, association, tree.resets[tree.resets_done])
            association.usage = 0.0
        tree.resets_done += 1
