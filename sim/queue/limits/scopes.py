"""Which of a site's limits apply to a job, in Slurm's order of precedence.

Where the job's partition, the partition's QOS, the job's QOS and its association set the same key, the first
of them wins. Only a partition's own `max_time` and `max_nodes_per_job` hold as well as the others'. A limit
in total is checked at every account from the job's own up to the root. Any other is inherited from the
nearest account that sets it. The limits of the whole site and of a user always apply.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from batchcast.sim.site import Limits, Partition, Qos, Site

Place = tuple[str, ...]  # of a table in a scenario, such as ("accounts", "physics", "users", "ada")

# The limits that Slurm keeps on a partition itself, each with the flag by which a QOS is free of it.
_PARTITIONS_OWN = {"max_time": "partition_time_limit", "max_nodes_per_job": "partition_max_nodes"}
_SCALED_BY_LIMIT_FACTOR = ("cores", "nodes", "gpus", "memory")
_PLAIN_PARTITION = Partition()
_PLAIN_QOS = Qos()


class Owner(NamedTuple):
    """Whose a job is. Each is None if it is unknown, or makes no difference."""

    user: str | None
    account: str | None
    qos: str | None
    partition: str | None
    array_job: str | None
    array_throttle: int


class Applied(NamedTuple):
    """One limit on one set of jobs."""

    place: Place
    key: str
    holder: tuple[str | float | None, ...]  # tells the sets of jobs apart, such as the QOS and the user
    most: float
    binds: bool = True  # if another limit overrides it, the jobs still count towards it, as in Slurm

    @property
    def table(self) -> str:
        """The kind of table that states it, such as "qos"."""
        return self.place[0]


class Scopes:
    """Looks up the limits of a site."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._stated = cache(lambda *place: _limits_at(site, place).stated_limits())
        self._limit_factors = sorted({1.0, *(qos.limit_factor or 1.0 for qos in site.qos.values())})

    def limits_of(self, owner: Owner) -> Iterator[Applied]:
        """Every limit on this owner's jobs."""
        for applied in self._applied_to(owner):
            each = _holder_column(applied.key)
            if each is None:
                yield applied
            elif (name := getattr(owner, each)) is not None:
                yield applied._replace(holder=(*applied.holder, name))

    def default_time(self, user: str | None, account: str | None, qos: str | None, partition: str) -> float:
        """The time limit of a job that asks for none: its partition's default, or the longest allowed."""
        if default := self._site.partitions[partition].default_time:
            return default
        limits = self._by_precedence(Owner(user, account, qos, partition, None, 0))
        return min((one.most for one in limits if one.binds and one.key == "max_time"), default=math.nan)

    def _applied_to(self, owner: Owner) -> Iterator[Applied]:
        own = self._stated("users", owner.user)
        for key, most in own.items():
            yield Applied(("users", str(owner.user)), key, (owner.user,), most)
        for key, most in self._stated("scheduler").items():
            is_replaced = key in own or key.removesuffix("_per_user") in own
            if is_total(key) or not is_replaced:
                yield Applied(("scheduler",), key, (), most)
        if owner.array_job is not None and owner.array_throttle:
            yield Applied(("array",), "max_jobs", (owner.array_job,), owner.array_throttle)
        yield from self._by_precedence(owner)

    def _by_precedence(self, owner: Owner) -> Iterator[Applied]:
        flags = self._qos(owner.qos).flags
        settled: set[str] = set()
        limit_factor = None
        for table, name in self._in_order(owner):
            for key, most in self._stated(table, name).items():
                if table == "partitions" and key in _PARTITIONS_OWN:
                    yield Applied((table, name), key, (name,), most, _PARTITIONS_OWN[key] not in flags)
                else:
                    yield Applied((table, name), key, (name,), most, key not in settled)
                    settled.add(key)
            if table == "qos":
                limit_factor = limit_factor or self._qos(name).limit_factor
        if "max_jobs_per_account" in settled:
            settled.add("max_jobs_per_user")  # either one overrides an association's MaxJobs
        for applied in self._of_accounts(owner):
            yield from self._scaled(applied._replace(binds=applied.key not in settled), limit_factor or 1.0)

    def _in_order(self, owner: Owner) -> list[tuple[str, str]]:
        """The tables that go before the accounts. A QOS that job and partition share comes once."""
        partition = self._site.partitions.get(str(owner.partition), _PLAIN_PARTITION)
        of_partition = [("partitions", owner.partition), ("qos", partition.qos)]
        of_job = [("qos", owner.qos)]
        if "over_part_qos" in self._qos(owner.qos).flags:
            tables = of_job + of_partition
        else:
            tables = of_partition + of_job
        return [(table, name) for table, name in dict.fromkeys(tables) if name is not None]

    def _of_accounts(self, owner: Owner) -> Iterator[Applied]:
        if not self._site.accounts:
            return
        lineage = self._site.lineage(owner.account)
        association = ("accounts", lineage[0], "users", str(owner.user))
        inherited: set[str] = set()
        for place in (association, *(("accounts", account) for account in lineage)):
            for key, most in self._stated(*place).items():
                if is_total(key):
                    yield Applied(place, key, place[1:], most)
                elif key not in inherited:
                    inherited.add(key)
                    yield Applied(place, key, (lineage[0],), most)

    def _scaled(self, applied: Applied, own_factor: float) -> Iterator[Applied]:
        """An account's limit for each limit_factor. A job counts towards all, and is bound by its own."""
        if len(self._limit_factors) == 1 or resource_of(applied.key) not in _SCALED_BY_LIMIT_FACTOR:
            yield applied
            return
        for factor in self._limit_factors:
            yield applied._replace(
                holder=(*applied.holder, factor),
                most=math.floor(applied.most * factor),
                binds=applied.binds and factor == own_factor,
            )

    def _qos(self, name: str | None) -> Qos:
        return self._site.qos.get(str(name), _PLAIN_QOS)


def resource_of(key: str) -> str:
    """What a key limits: "cores" for max_cores_per_user."""
    return key.removeprefix("max_").partition("_per_")[0]


def _holder_column(key: str) -> str | None:
    """The column of the job table for each of whose values a key holds: "user" for max_cores_per_user."""
    each = key.partition("_per_")[2]
    return each if each in ("user", "account") else None


def is_total(key: str) -> bool:
    """Whether a key limits all the jobs of its holder together."""
    return not is_per_job(key) and _holder_column(key) is None


def is_per_job(key: str) -> bool:
    """Whether a key limits each job by itself."""
    return key.endswith("_per_job") or key == "max_time"


def _limits_at(site: Site, place: Place) -> Limits:
    if place == ("scheduler",):
        return site.limits
    limits: Any = site
    for table, name in zip(place[::2], place[1::2], strict=True):
        limits = getattr(limits, table).get(name)
        if limits is None:
            return Limits()
    return limits
