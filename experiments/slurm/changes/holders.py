"""Find QOS or associations to hold the limits that a scenario puts on the site, a partition or a user.

Slurm's database has limits only on QOS and associations. A partition's QOS overrides the job's, and both
override the association. So a limit in the wrong place counts other jobs than the simulation did, or lifts a
tighter one. If no place is right, the advice says so.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

from batchcast.experiments.scenarios.dotted import Tables, table_at
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm._database import DEFAULT_QOS
from batchcast.experiments.slurm.changes import _partitions
from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.experiments.slurm.changes.amounts import _can_hold
from batchcast.sim.queue.limits.scopes import Place, is_per_job, is_total, resource_of
from batchcast.sim.site import ROOT_ACCOUNT, Limits, Partition

_COMMON_QOS = "all_partitions"


@dataclass
class _Records:
    """The tables `qos`, `accounts` and `users`, as the database has them and as it should have them."""

    old: Tables
    new: Tables
    added_qos: list[str]


@dataclass(frozen=True)
class _Holders:
    """Where a limit goes, and under which key."""

    places: list[Place]
    key: str


def _place_limits(draft: Draft) -> _Records:
    """Users are left in `users` only if their accounts are not known."""
    records = _Records(_in_database(draft.before), _in_database(draft.after), [])
    for name in draft.changed("partitions"):
        _place_partition(draft, records, name)
    for key in filter(Limits.model_fields.__contains__, draft.changed("scheduler")):
        _place(draft, records, ("scheduler",), key)
    for user in draft.changed("users"):
        _place_user(draft, records, user)
    return records


def _in_database(scenario: Tables) -> Tables:
    return {name: deepcopy(scenario.get(name, {})) for name in ("qos", "accounts")}


def job_qos(draft: Draft) -> list[str]:
    """The QOS that jobs may have. A partition's is taken to be for that alone, unless it is a default."""
    of_partitions = set(_partition_qos(draft).values()) - draft.database.default_qos
    return [name for name in draft.after.get("qos") or [DEFAULT_QOS] if name not in of_partitions]


def _partition_qos(draft: Draft) -> dict[str, str]:
    """The QOS of each partition that takes jobs. It is empty for one that has none."""
    tables = draft.after.get("partitions", {})
    found = {}
    for name in draft.partitions | tables:
        table = tables.get(name, {})
        if not table.get("closed"):
            found[name] = draft.in_force("QOS", name).lower() or table.get("qos") or ""
    return found


def _place_partition(draft: Draft, records: _Records, name: str) -> None:
    changed = draft.changed("partitions", name, defaults=Partition())
    changed = {key: value for key, value in changed.items() if key not in _partitions.OWN_KEYS}
    if not changed:
        return
    of_partitions = _partition_qos(draft)
    qos = of_partitions.pop(name, "")
    if qos and of_partitions and qos in {*of_partitions.values(), *draft.database.default_qos}:
        draft.caution(
            f"No command gives the partition {name} these limits alone, since other jobs have its QOS too.",
            f"Simulate them under qos.{qos}, or with a QOS of its own in partitions.{name}.qos.",
        )
        return
    if not qos:
        qos = _add_qos(draft, records, f"partition_{name}".lower(), [name])
    for key, value in changed.items():
        if (before := table_at(draft.before, ("partitions", name)).get(key)) is not None:
            _table(records.old, ("qos", qos))[key] = before
        if value is not None:
            _table(records.new, ("qos", qos))[key] = value


def _add_qos(draft: Draft, records: _Records, qos: str, partition_names: list[str]) -> str:
    while qos in records.new["qos"]:
        qos += "_"
    records.added_qos.append(qos)
    records.new["qos"][qos] = {}
    for name in partition_names:
        if draft.conf:
            draft.set("QOS", qos, name)
        else:
            draft.remark(f"Then give the partition {name} QOS={qos}. If it has a QOS, change that instead.")
    return qos


def _place_user(draft: Draft, records: _Records, user: str) -> None:
    for key, value in draft.changed("users", user).items():
        if not draft.database.is_known:
            total = key if key in _keys.ASSOCIATION_LIMITS else key.removesuffix("_per_user")
            _table(records.old, ("users", user))[total] = table_at(draft.before, ("users", user)).get(key)
            _table(records.new, ("users", user))[total] = value
            draft.caution("A limit on a user holds in each of the user's accounts separately.")
        elif key in Limits.model_fields:
            _place(draft, records, ("users", user), key)
        elif value is not None:
            for place in _associations(records, user):
                if key not in _stated(records, place):  # an association's own goes first
                    _table(records.new, place)[key] = value


def _place(draft: Draft, records: _Records, owner: Place, key: str) -> None:
    """A limit of the site or a user holds besides all others, so it only ever tightens a holder's."""
    before = table_at(draft.before, owner).get(key)
    value = table_at(draft.after, owner).get(key)
    name = ".".join([*owner, key])
    if draft.database.is_known and before is not None and (value is None or value > before):
        draft.caution(
            f"Today's {name} is in no QOS or association. Change it wherever your site enforces it."
        )
        return
    if left_out := _left_out(draft, records, owner, key):
        draft.caution(
            f"No command is given for {name}. It could lift a limit of {'.'.join(left_out)},",
            "which Slurm has and the scenario leaves out. Add that to the scenario, and simulate again.",
        )
        return
    if owner == ("scheduler",):
        holders = _holders_for_site(draft, records, key, value or 0)
    else:
        holders = _holders_for_user(draft, records, key, owner[1])
    if holders is None:
        draft.caution(*_why_not(draft, owner, key))
        return
    if draft.database.is_known:
        before = None  # the tables show what the database has
    for place in holders.places:
        _tighten(_table(records.old, place), holders.key, before)
        _tighten(_table(records.new, place), holders.key, value)
    if draft.database.is_known:
        return
    if holders.places[0][0] == "qos":
        draft.caution(
            "Slurm counts a user's jobs in each QOS separately. The simulation counted them together."
        )
    draft.caution(
        "A partition's QOS overrides a job's, and both override an association: lift no tighter limit."
    )


def _left_out(draft: Draft, records: _Records, owner: Place, key: str) -> Place | None:
    """A QOS or association with a limit like this one, of which the simulation knew nothing."""
    for place in _places(records):
        if _is_association(place) and owner[0] == "users" and place[2:] != owner:
            continue
        if is_left_out(draft, place, key) or is_left_out(draft, place, key.removesuffix("_per_user")):
            return place
    return None


def is_left_out(draft: Draft, place: Place, key: str) -> bool:
    """Whether Slurm has a limit that the scenario lacks, as when the log's jobs ran beyond it."""
    is_on_its_users = place[0] == "accounts" and not _is_association(place) and not is_total(key)
    is_stated = table_at(draft.before, place).get(key) is not None
    return bool(draft.database.shown(place, key)) and not (is_stated or is_on_its_users)


def _why_not(draft: Draft, owner: Place, key: str) -> list[str]:
    name = ".".join([*owner, key])
    if table_at(draft.before, owner).get(key) is not None:
        return [f"Slurm has no one setting for {name}. Change it wherever your site enforces today's."]
    qos, *_ = job_qos(draft) or [DEFAULT_QOS]
    return [
        f"No command gives {name} as it was simulated: over all QOS and accounts, and besides their limits.",
        "On a QOS or association, it would count other jobs, or override a limit, or be overridden.",
        f"Simulate it where Slurm can hold it, such as qos.{qos}.{key}.",
    ]


def _holders_for_site(draft: Draft, records: _Records, key: str, value: float) -> _Holders | None:
    root = ("accounts", ROOT_ACCOUNT)
    if is_total(key):
        return _Holders([root], key) if _associations_decide(draft, records, key) else None
    if is_per_job(key):
        # All associations inherit the root's. Whatever has a limit of its own overrides that.
        own = [place for place in _places(records) if _limit(records, place, key) > value]
        own = [place for place in own if key in _stated(records, place)]
        fits = all(_can_hold(draft, place[1], key, value) for place in own if place[0] == "qos")
        if not fits or _is_scaled(records, key):
            return None
        if draft.database.shown(root, key):  # then it is among them, unless its own is tighter
            return _Holders(own, key)
        return _Holders([root, *own], key)
    if draft.database.is_known and any(key in table for table in draft.after.get("users", {}).values()):
        return None  # these users are exempt
    return (
        _the_only_qos(draft, records, key, value)
        or _a_qos_of_all_partitions(draft, records, key, value)
        or _every_user(draft, records, key)
    )


def _the_only_qos(draft: Draft, records: _Records, key: str, value: float) -> _Holders | None:
    names = job_qos(draft)
    if len(names) != 1 or not _suits(draft, records, names[0], key, value):
        return None
    others = [("qos", name) for name in _partition_qos(draft).values() if name != names[0]]
    if _partitions_set(draft, key) or any(key in _stated(records, place) for place in others):
        return None
    return _Holders([("qos", names[0])], key)


def _a_qos_of_all_partitions(draft: Draft, records: _Records, key: str, value: float) -> _Holders | None:
    """A QOS that all partitions share counts all jobs together, but it overrides the jobs' own."""
    of_partitions = _partition_qos(draft)
    if not (draft.conf and draft.database.is_known) or len(set(of_partitions.values())) != 1:
        return None
    (qos,) = set(of_partitions.values())
    if _partitions_set(draft, key) or not _suits(draft, records, qos, key, value):
        return None
    overrides_already = key in _stated(records, ("qos", qos))
    for name in job_qos(draft):
        own = _stated(records, ("qos", name))
        if name == qos or key not in own:
            continue
        if "over_part_qos" in own.get("flags", ()) or (own[key] < value and not overrides_already):
            return None
    return _Holders([("qos", qos or _add_qos(draft, records, _COMMON_QOS, list(of_partitions)))], key)


def _every_user(draft: Draft, records: _Records, key: str) -> _Holders | None:
    """A total on an association is one on its user, if the user has no other."""
    total = key.removesuffix("_per_user")
    counts = draft.database.association_counts
    if total == key or set(counts.values()) != {1} or not _associations_decide(draft, records, total):
        return None
    draft.remark("Give each new user the same limit, and no second association.")
    return _Holders([place for place in _places(records) if _is_association(place)], total)


def _holders_for_user(draft: Draft, records: _Records, key: str, user: str) -> _Holders | None:
    key = key.removesuffix("_per_user")
    count = draft.database.association_counts[user]
    if not (is_total(key) and count == 1) and not (is_per_job(key) and count):
        return None
    return _Holders(_associations(records, user), key) if _associations_decide(draft, records, key) else None


def _suits(draft: Draft, records: _Records, qos: str, key: str, value: float) -> bool:
    """Whether a QOS can take a limit without lifting an association's MaxJobs."""
    if not _can_hold(draft, qos, key, value):
        return False
    own = _stated(records, ("qos", qos))
    if resource_of(key) != "jobs" or own.keys() & {"max_jobs_per_user", "max_jobs_per_account"}:
        return True
    accounts = [place for place in _places(records) if place[0] == "accounts"]
    return all(_limit(records, place, "max_jobs_per_user") >= value for place in accounts)


def _associations_decide(draft: Draft, records: _Records, key: str) -> bool:
    """Whether no QOS overrides or scales an association's limit."""
    overridden = any(key in _stated(records, ("qos", name)) for name in records.new["qos"])
    return not (overridden or _partitions_set(draft, key) or _is_scaled(records, key))


def _is_scaled(records: _Records, key: str) -> bool:
    has_factor = any(table.get("limit_factor") not in (None, 1) for table in records.new["qos"].values())
    return has_factor and resource_of(key) in _keys.RESOURCES


def _partitions_set(draft: Draft, key: str) -> bool:
    """Whether a partition's table has a limit that in Slurm is its QOS's."""
    tables = draft.after.get("partitions", {}).values()
    return key not in _partitions.OWN_KEYS and any(table.get(key) is not None for table in tables)


def _places(records: _Records) -> Iterator[Place]:
    yield from (("qos", name) for name in records.new["qos"])
    for name, account in records.new["accounts"].items():
        yield ("accounts", name)
        yield from (("accounts", name, "users", user) for user in account.get("users", {}))


def _is_association(place: Place) -> bool:
    """Whether it is that of a user in an account."""
    return place[2:3] == ("users",)


def _associations(records: _Records, user: str) -> list[Place]:
    return [place for place in _places(records) if place[2:] == ("users", user)]


def _stated(records: _Records, place: Place) -> Tables:
    return {key: value for key, value in table_at(records.new, place).items() if value is not None}


def _limit(records: _Records, place: Place, key: str) -> float:
    return _stated(records, place).get(key, float("inf"))


def _table(tables: Tables, place: Place) -> Tables:
    """The table at a place, which is made if need be."""
    for name in place:
        tables = tables.setdefault(name, {})
    return tables


def _tighten(table: Tables, key: str, value: float | None) -> None:
    if value is not None and (table.get(key) is None or value < table[key]):
        table[key] = value
