"""Turn usage and shares into a factor from 0 to 1, by Fair Tree or by one of Slurm's two older formulas."""

import math

from batchcast.policies.scheduling.priority._usage import Association, ShareTree, add_up
from batchcast.sim.compiled.intrinsics import two_to_the
from batchcast.sim.compiled.kernel import kernel

ALGORITHMS = ("tree", "classic", "depth-oblivious")
FAIR_TREE, CLASSIC, DEPTH_OBLIVIOUS = range(3)

_ABSENT = -1.0  # the level of an association that isn't present, which sorts it last
_PARENT_PULL = 5.0  # depth-oblivious: how fast a parent's imbalance outweighs that of its child


@kernel
def renew_factors(tree: ShareTree, algorithm: int, dampening: float, now: float) -> None:
    """Set the factor of every user's association."""
    add_up(tree, now)
    if algorithm == FAIR_TREE:
        _rank_users(tree, _sort_siblings(tree))
    else:
        _classic_factors(tree, algorithm, dampening)


@kernel
def _sort_siblings(tree: ShareTree) -> int:
    """Put each account's children in order, the least served first. Return the number of users."""
    users = 0
    for index in range(len(tree.associations)):
        association = tree.associations[index]
        association.level = _level(association)
        users += association.is_user and association.present
    for index in range(len(tree.associations)):
        account = tree.associations[index]
        # An insertion sort, since the order hardly changes from one tick to the next.
        for position in range(account.first_child + 1, account.first_child + account.child_count):
            child = tree.children[position]
            place = position
            while place > account.first_child and _goes_before(tree, child, tree.children[place - 1]):
                tree.children[place] = tree.children[place - 1]
                place -= 1
            tree.children[place] = child
    return users


@kernel
def _level(association: Association) -> float:
    """sshare's LevelFS, but for a scale that all siblings have in common."""
    if not association.present:
        return _ABSENT
    if association.uses_parent:
        return math.inf
    if association.shares == 0:
        return 0.0
    return association.shares / association.usage if association.usage else math.inf


@kernel
def _goes_before(tree: ShareTree, first: int, second: int) -> bool:
    one = tree.associations[first]
    other = tree.associations[second]
    if one.level != other.level:
        return one.level > other.level
    return one.is_user if one.is_user != other.is_user else first < second


@kernel
def _rank_users(tree: ShareTree, users: int) -> None:
    """Walk the tree depth first, and give each user their rank over the number of users. Ties share one."""
    rank = users
    unranked = users
    tied = False  # an account's first child inherits this from the account
    current = 0
    tree.associations[current].visited = 0
    while current >= 0:
        account = tree.associations[current]
        if account.visited == account.child_count:
            current = account.parent
            continue
        position = account.first_child + account.visited
        child = tree.associations[tree.children[position]]
        if account.visited:
            tied = child.level == tree.associations[tree.children[position - 1]].level
        account.visited += 1
        if not child.is_user:
            child.visited = 0
            current = tree.children[position]
        elif child.present:
            if not tied:
                rank = unranked
            child.factor = rank / users
            unranked -= 1


@kernel
def _classic_factors(tree: ShareTree, algorithm: int, dampening: float) -> None:
    """2 ** -(effective usage / normalised shares), from the root down."""
    tree.associations[0].normal_shares = 1.0
    for index in range(len(tree.associations)):
        tree.associations[index].child_shares = 0.0
        tree.associations[index].child_usage = 0.0
    for index in range(1, len(tree.associations)):
        child = tree.associations[index]
        if child.present and not child.uses_parent:
            tree.associations[child.parent].child_shares += child.shares
            tree.associations[child.parent].child_usage += child.usage
    for index in range(1, len(tree.associations)):
        child = tree.associations[index]
        _normalise(tree, child, algorithm)
        if child.normal_shares > 0:
            child.factor = two_to_the(-child.effective_usage / child.normal_shares / dampening)
        else:
            child.factor = 0.0


@kernel
def _normalise(tree: ShareTree, child: Association, algorithm: int) -> None:
    parent = tree.associations[child.parent]
    total = tree.associations[0].usage
    used = child.usage / total if total else 0.0
    if child.uses_parent:
        child.normal_shares = parent.normal_shares
        child.effective_usage = parent.effective_usage if child.parent else used
        return
    part = child.shares / parent.child_shares if parent.child_shares else 0.0
    child.normal_shares = parent.normal_shares * part
    if child.parent == 0:
        child.effective_usage = used
    elif algorithm == CLASSIC:
        child.effective_usage = used + (parent.effective_usage - used) * part
    elif used and part and parent.child_usage and parent.normal_shares and parent.effective_usage:
        parent_ratio = parent.effective_usage / parent.normal_shares
        own_ratio = child.usage / parent.child_usage / part
        child.effective_usage = _oblivious_ratio(parent_ratio, own_ratio) * child.normal_shares
    else:
        child.effective_usage = used


@kernel
def _oblivious_ratio(parent_ratio: float, own_ratio: float) -> float:
    """Usage over shares. A child's own ratio counts for less where it leans against that of its parent."""
    if math.log(parent_ratio) * math.log(own_ratio) >= 0:
        return parent_ratio * own_ratio
    pull = _PARENT_PULL * math.log(parent_ratio)
    return parent_ratio * own_ratio ** (1 / (1 + pull * pull))
