"""Lay out a site's accounts and users as the tree of shares."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from batchcast.policies.scheduling.priority._usage import ShareTree
from batchcast.sim.kernels.queue import Kinds
from batchcast.sim.site import ROOT_ACCOUNT, Account, Site, User

# An account's name and a user's. For the account itself the user is None.
Key = tuple[str, str | None]

_OTHERS = ""  # the user who stands for an account's past usage that is no listed user's. It is never present.
_UNKNOWN = "(unknown)"  # the user of all jobs that have none
_LN_2 = 0.693  # as Slurm rounds it


class Associations:
    """A site's associations, as records in a `ShareTree`.

    Those that the site lists are present from the start. Any other is marked as present when its first job
    arrives, so that nobody's share depends on users who are yet to come.
    """

    def __init__(self, site: Site, half_life: float, period: float) -> None:
        self._site = site
        self._indices: dict[Key, int] = {}
        kept = max(1 - _LN_2 / half_life, 0.0) if half_life else 1.0
        self.tree = ShareTree(period=period, kept_each_second=kept, kept_each_period=kept**period)

        listed: list[Key] = [(ROOT_ACCOUNT, None)]
        for name, account in site.accounts.items():
            listed += [(name, user) for user in (None, *account.users)]
        self.indices(listed)
        self.tree.associations["present"] = True
        self._keep_unlisted_usage()

    def indices(self, keys: Iterable[Key]) -> list[int]:
        """Where these associations are in the tree. Those that are new are added, with their accounts."""
        known = len(self._indices)
        indices = [self._index(key) for key in keys]
        self.tree.resize(associations=len(self._indices))
        associations = self.tree.associations
        for key, index in list(self._indices.items())[known:]:
            _describe(associations[index], self._site, key)
            associations["parent"][index] = self._indices.get(_parent(self._site, key), -1)
        counts = np.bincount(associations["parent"][1:], minlength=len(associations))
        associations["child_count"] = counts
        associations["first_child"] = np.cumsum(counts) - counts
        self.tree.children = np.argsort(associations["parent"], kind="stable")[1:]
        return indices

    def _index(self, key: Key) -> int:
        if key not in self._indices:
            for account in reversed(self._site.lineage(key[0])):
                self._indices.setdefault((account, None), len(self._indices))
        return self._indices.setdefault(key, len(self._indices))

    def _keep_unlisted_usage(self) -> None:
        """Where an account's usage is more than the sum of what is under it, give the rest to `_OTHERS`."""
        site = self._site
        below: dict[str, float] = defaultdict(float)
        rest = {}
        for name in sorted(site.accounts, key=lambda name: -len(site.lineage(name))):
            account = site.accounts[name]
            listed = below[name] + sum(user.usage for user in account.users.values())
            if account.usage > listed:
                rest[name, _OTHERS] = account.usage - listed
            for parent in site.lineage(name)[1:2]:
                below[parent] += max(account.usage, listed)
        indices = self.indices(rest)
        self.tree.associations["usage"][indices] = list(rest.values())


def _association_keys(site: Site, kinds: Kinds) -> list[Key]:
    """The association of each kind of job. Where the site lists no accounts, all users are under the root."""
    accounts = kinds["account"].tolist() if site.accounts else [None] * len(kinds["user"])
    return [
        (account or ROOT_ACCOUNT, user or _UNKNOWN)
        for account, user in zip(accounts, kinds["user"].tolist(), strict=True)
    ]


def _parent(site: Site, key: Key) -> Any:
    """The nearest account above that has shares of its own."""
    account, user = key
    above = site.lineage(account)[0 if user is not None else 1 :]
    for name in above:
        if name == ROOT_ACCOUNT or site.accounts.get(name, Account()).shares != "parent":
            return name, None
    return None


def _describe(record: Any, site: Site, key: Key) -> None:
    """Fill in shares, priority and usage. Of the tables that could state one, the most particular wins."""
    name, user = key
    account = site.accounts.get(name, Account())
    own: list[User] = [account]
    if user is not None:
        own = [table for table in (account.users.get(user), site.users.get(user)) if table is not None]
    inherited = [site.accounts[each] for each in site.lineage(name) if each in site.accounts]

    shares = next((table.shares for table in own if table.shares is not None), 1)
    record["is_user"] = user is not None
    record["uses_parent"] = shares == "parent"
    record["shares"] = 0 if shares == "parent" else shares
    record["priority"] = next((table.priority for table in own + inherited if table.priority is not None), 0)
    if user in account.users:
        record["usage"] = account.users[user].usage
