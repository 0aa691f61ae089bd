"""What lives in Slurm's database, and so takes sacctmgr: QOS, accounts, users, and most limits."""

import math
from collections import defaultdict

from batchcast.experiments.scenarios.slurm import keys
from batchcast.experiments.sweeps.slurm import partitions
from batchcast.experiments.sweeps.slurm.draft import Draft, Tables
from batchcast.sim.site import ROOT_ACCOUNT, Account, Limits, Partition, Qos
from batchcast.workloads.slurm.conf import enforces_limits
from batchcast.workloads.units import MINUTE

_OTHER_FIELDS = {
    "priority": "Priority",
    "shares": "Fairshare",
    "parent": "Parent",
    "usage_factor": "UsageFactor",
    "grace_time": "GraceTime",
    "preempt": "Preempt",
    "preempt_mode": "PreemptMode",
}
_CLEARED = "-1"
_DEFAULT_QOS = "normal"  # every site has it


def add_changes(draft: Draft) -> None:
    for name in draft.changed("qos"):
        _add_qos(draft, name)
    for name in draft.changed("accounts"):
        _add_account(draft, name)
    for name in draft.changed("users"):
        changed = draft.changed("users", name)
        _modify(draft, f"users.{name}", changed, keys.ASSOCIATION_LIMITS, "user", *_where(draft, name))
        draft.caution("A limit on a user holds in each of the user's accounts separately.")
    for name in draft.changed("partitions"):
        _add_partition_qos(draft, name)
    _add_site_limits(draft)


def _add_qos(draft: Draft, name: str) -> None:
    if name not in draft.after.get("qos", {}):
        draft.caution(f"The QOS {name} is gone. Delete it once no job or association has it.")
        return
    changed = draft.changed("qos", name, defaults=Qos())
    _modify(draft, f"qos.{name}", changed, keys.QOS_LIMITS, "qos", "where", f"name={name}")
    if name not in (_DEFAULT_QOS, *draft.before.get("qos", {})):
        draft.caution(f"If {name} is new, first run `sacctmgr add qos {name}`, and give it to its users.")
    if changed.get("preempt") and not draft.in_force("PreemptType").endswith("qos"):
        draft.caution("Preemption needs PreemptType=preempt/qos and PreemptMode=REQUEUE in slurm.conf.")


def _add_account(draft: Draft, name: str) -> None:
    changed = draft.changed("accounts", name, defaults=Account())
    if "parent" in changed:
        changed["parent"] = changed["parent"] or ROOT_ACCOUNT
    users = draft.changed("accounts", name, "users") if changed.pop("users", None) is not None else {}
    _modify(draft, f"accounts.{name}", changed, keys.ASSOCIATION_LIMITS, "account", *_where(draft, name))
    for user in users:
        own = draft.changed("accounts", name, "users", user)
        where = (*_where(draft, user), f"account={name}")
        _modify(draft, f"accounts.{name}.users.{user}", own, keys.ASSOCIATION_LIMITS, "user", *where)


def _add_partition_qos(draft: Draft, name: str) -> None:
    changed = draft.changed("partitions", name, defaults=Partition())
    changed = {key: value for key, value in changed.items() if key not in partitions.OWN_KEYS}
    if not changed:
        return
    qos = draft.in_force("QOS", name)
    if not qos:
        qos = f"partition_{name}".lower()
        draft.sacctmgr("add", "qos", qos)
        if draft.conf:
            draft.set("QOS", qos, name)
            draft.caution(
                "Run the commands before you change slurm.conf: slurmctld won't start without the QOS."
            )
        else:
            draft.caution(f"Then give the partition {name} QOS={qos}. If it has a QOS, change that instead.")
    elif draft.conf and sum(line.peek("QOS") == qos for line in draft.conf.partitions.values()) > 1:
        draft.caution(f"Other partitions have the QOS {qos} too, so this changes their limits as well.")
    _modify(draft, f"partitions.{name}", changed, keys.QOS_LIMITS, "qos", "where", f"name={qos}")


def _add_site_limits(draft: Draft) -> None:
    """Totals go on the root account. The rest go on every QOS, since only a QOS has limits for each user."""
    changed = {key: value for key, value in draft.changed("scheduler").items() if key in Limits.model_fields}
    totals = {key: changed.pop(key) for key in keys.LIMITS_IN_TOTAL if key in changed}
    _modify(draft, "scheduler", totals, keys.LIMITS_IN_TOTAL, "account", *_where(draft, ROOT_ACCOUNT))
    all_qos = draft.after.get("qos") or {_DEFAULT_QOS: {}}
    for name, table in all_qos.items():
        tighter = {key: _least(value, table.get(key)) for key, value in changed.items()}
        differing = {key: value for key, value in tighter.items() if value is None or value != table.get(key)}
        _modify(draft, "scheduler", differing, keys.QOS_LIMITS, "qos", "where", f"name={name}")
    if changed and (len(all_qos) > 1 or not draft.after.get("qos")):
        draft.caution(
            "Slurm counts a user's jobs in each QOS separately. The simulation counted them together."
        )


def _least(*limits: float | None) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)


def _where(draft: Draft, name: str) -> tuple[str, ...]:
    """Several clusters may share the database, and without `cluster` a change reaches them all."""
    cluster = draft.in_force("ClusterName")
    return ("where", f"name={name}", *([f"cluster={cluster}"] if cluster else []))


def _modify(draft: Draft, table: str, changed: Tables, limits: dict[str, keys.Limit], *subject: str) -> None:
    values = defaultdict(list)
    for key, value in changed.items():
        if key in limits:
            limit = limits[key]
            values[limit.field].append(f"{limit.resource}={_amount(key, value)}".removeprefix("="))
            _check_enforcement(draft)
        elif key in _OTHER_FIELDS:
            values[_OTHER_FIELDS[key]].append(_spelled(value))
        elif key != "usage":
            draft.caution(f"Slurm has no setting for {table}.{key}. A QOS can hold such a limit.")
    if values:
        draft.sacctmgr(
            "modify", *subject, "set", *(f"{name}={','.join(items)}" for name, items in values.items())
        )


def _amount(key: str, value: float | None) -> str:
    """Times are in minutes, and memory is in MiB."""
    if value is None:
        return _CLEARED
    scale = {"max_time": 1 / MINUTE, "max_core_hours": 60}.get(key, 1)
    return str(math.ceil(round(value * scale, 6)))


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(value)
    return _CLEARED if value is None else str(value).removesuffix(".0")


def _check_enforcement(draft: Draft) -> None:
    """That setting is never edited: it would also refuse the jobs of every user who has no association."""
    if not draft.conf:
        draft.caution("Slurm enforces these limits only if AccountingStorageEnforce has `limits`.")
    elif not enforces_limits(draft.conf):
        draft.caution(
            "These limits do nothing until AccountingStorageEnforce has `limits`. Check before you add it:",
            "it also wakes every other limit, and refuses the jobs of users without an association.",
        )
