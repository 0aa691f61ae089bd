"""What lives in Slurm's database, and so takes sacctmgr: QOS, accounts, users, and most limits."""

from collections import defaultdict

from batchcast.experiments.scenarios.dotted import Tables, lineage, table_at
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm._database import DEFAULT_QOS, association
from batchcast.experiments.slurm.changes import amounts
from batchcast.experiments.slurm.changes._draft import Draft, differences
from batchcast.experiments.slurm.changes.holders import _place_limits, _Records
from batchcast.sim.queue.limits.scopes import is_total
from batchcast.sim.site import ROOT_ACCOUNT, Account, Association, Qos
from batchcast.workloads.slurm.conf import enforces_limits
from batchcast.workloads.slurm.versions import is_before

_WHOLE_NUMBERS = {"priority": "Priority", "shares": "Fairshare"}
_OTHER_FIELDS = {"parent": "Parent", "usage_factor": "UsageFactor", "limit_factor": "LimitFactor"}
_NOT_HERE = ("usage", "users", "flags", "preempt", "preempt_mode", "grace_time")
_CLEARED = "-1"


def add_changes(draft: Draft) -> None:
    records = _place_limits(draft)
    for name in differences(records.old["qos"], records.new["qos"]):
        _change_qos(draft, records, name)
    changed_accounts = differences(records.old["accounts"], records.new["accounts"])
    for name in changed_accounts:
        _change_account(draft, records, name)
    _change_associations(draft, records, list(changed_accounts))
    for user, table in records.new.get("users", {}).items():
        changed = differences(records.old["users"][user], table)
        fields = _fields(draft, f"users.{user}", changed, _keys.ASSOCIATION_LIMITS)
        draft.modify("user", _where(draft, user), fields)


def _change_qos(draft: Draft, records: _Records, name: str) -> None:
    if name not in records.new["qos"] and name in draft.before.get("qos", {}):
        draft.remark(f"The QOS {name} is gone. Delete it once no job or association has it.")
        return
    if name in records.added_qos:
        draft.sacctmgr("add", "qos", name)
    elif draft.database.is_known and name not in draft.database.qos:
        draft.sacctmgr("add", "qos", name)
        draft.remark(f"Give the QOS {name} to the users who should have it.")
    elif name not in (DEFAULT_QOS, *records.old["qos"]) and not _is_a_partitions(draft, name):
        draft.caution(f"If {name} is new, first run `sacctmgr add qos {name}`, and give it to its users.")
    old = table_at(records.old, ("qos", name))
    changed = differences(old, table_at(records.new, ("qos", name)), Qos())
    fields = _fields(draft, f"qos.{name}", _in_percent(draft, name, changed), _keys.QOS_LIMITS)
    draft.modify("qos", [f"name={name}"], fields)
    if "flags" in changed:  # one command can't both add and remove flags
        before = set(old.get("flags", ()))
        for sign, flags in (("+", set(changed["flags"]) - before), ("-", before - set(changed["flags"]))):
            if spelled := ",".join(_keys.QOS_FLAGS[flag] for flag in sorted(flags)):
                draft.modify("qos", [f"name={name}"], [f"Flags{sign}={spelled}"])


def _is_a_partitions(draft: Draft, qos: str) -> bool:
    return any(line.peek("QOS").lower() == qos for line in draft.partitions.values())


class _Percent(int):
    """A limit of a relative QOS, which is in Slurm's unit already."""


def _in_percent(draft: Draft, qos: str, changed: Tables) -> Tables:
    """The changes of a QOS as it takes them. Those that a relative one can't take are left out."""
    taken = dict(changed)
    for key, value in changed.items():
        if key not in _keys.QOS_LIMITS or value is None:
            continue
        values = amounts._settable(draft, qos, key)
        if value in values:
            taken[key] = _Percent(values.index(value))
            draft.remark(f"The QOS {qos} is Relative, so {key}={value:,.10g} is given as {taken[key]}%.")
        elif values:
            del taken[key]
            below = max(percent for percent in range(101) if values[percent] < value)
            nearest = [f"{values[at]:.10g} ({at}%)" for at in (below, below + 1) if at <= 100]
            draft.caution(
                f"No command gives the QOS {qos} {key}={value:.10g}: being Relative, it takes percentages.",
                f"Simulate {key} at {' or '.join(nearest)}.",
            )
    return taken


def _change_account(draft: Draft, records: _Records, name: str) -> None:
    place = ("accounts", name)
    changed = differences(table_at(records.old, place), table_at(records.new, place), Account())
    if "parent" in changed:
        changed["parent"] = changed["parent"] or ROOT_ACCOUNT
        parents = (table_at(records.old, place).get("parent") or ROOT_ACCOUNT, changed["parent"])
        if any(len({_shown(draft, one, "", key) for one in parents}) > 1 for key in _keys.ASSOCIATION_LIMITS):
            del changed["parent"]
            draft.caution(
                f"No command moves the account {name}: it would inherit other limits than were simulated."
            )
    for key in [key for key in changed if _has_heirs(draft, records, name, key)]:
        del changed[key]
        draft.caution(
            f"No command is given for accounts.{name}.{key}: Slurm would pass it on to the account's users.",
            "In the simulation they kept today's, which the scenario lists for each. Change theirs too.",
        )
    fields = _fields(draft, f"accounts.{name}", changed, _keys.ASSOCIATION_LIMITS)
    if fields and _exists(draft, name, ""):
        draft.modify("account", _where(draft, name), fields)


def _has_heirs(draft: Draft, records: _Records, account: str, key: str) -> bool:
    """Whether users inherit today's limit from an account, and yet kept it in the simulation."""
    shown = _shown(draft, account, "", key)
    if not shown:
        return False
    for name, table in records.new["accounts"].items():
        if account not in lineage(records.new["accounts"], name):
            continue
        for user, own in table.get("users", {}).items():
            today = table_at(records.old, ("accounts", name, "users", user)).get(key)
            if today is not None and own.get(key) == today and _shown(draft, name, user, key) == shown:
                return True
    return False


def _shown(draft: Draft, account: str, user: str, key: str) -> str:
    """What sacctmgr showed for a limit that associations inherit."""
    return "" if is_total(key) else draft.database.shown(association(account, user), key)


def _change_associations(draft: Draft, records: _Records, accounts: list[str]) -> None:
    """Users who get the same change share a command."""
    alike = defaultdict(list)
    for account in accounts:
        old, new = (table_at(one, ("accounts", account, "users")) for one in (records.old, records.new))
        for user in differences(old, new):
            changed = differences(old.get(user, {}), new.get(user, {}), Association())
            _keep_inherited(draft, account, user, changed)
            fields = _fields(draft, f"accounts.{account}.users.{user}", changed, _keys.ASSOCIATION_LIMITS)
            if fields and _exists(draft, account, user):
                has_no_other = draft.database.association_counts[user] == 1
                alike[tuple(fields), "" if has_no_other else account].append((account, user))
    for (words, _), associations in alike.items():
        where = _where(draft, ",".join(user for _, user in associations))
        if len({account for account, _ in associations}) == 1:
            where.append(f"account={associations[0][0]}")
        draft.modify("user", where, list(words))


def _keep_inherited(draft: Draft, account: str, user: str, changed: Tables) -> None:
    """Take out the lifting of a limit that the user would then inherit, unlike in the simulation."""
    of_account = table_at(draft.after, ("accounts", account))
    for key in [key for key, value in changed.items() if value is None]:
        if _shown(draft, account, "", key) and key not in of_account:
            del changed[key]
            draft.caution(
                f"No command lifts {key} for {user}, who would inherit that of the account {account}."
            )


def _exists(draft: Draft, account: str, user: str) -> bool:
    if not draft.database.is_known or association(account, user) in draft.database.rows:
        return True
    what = f"user {user} in the account {account}" if user else f"account {account}"
    draft.caution(f"Slurm has no {what}, so no command is given for it.")
    return False


def _where(draft: Draft, name: str) -> list[str]:
    """Several clusters may share the database, and without `cluster` a change reaches them all."""
    if cluster := draft.in_force("ClusterName"):
        return [f"name={name}", f"cluster={cluster}"]
    return [f"name={name}"]


def _fields(draft: Draft, table: str, changed: Tables, limits: dict[str, _keys.LimitField]) -> list[str]:
    """The changes of one table as sacctmgr takes them, such as "GrpTRES=cpu=8,node=2"."""
    values = defaultdict(list)
    for key, value in changed.items():
        name = f"{table}.{key}"
        if key in limits and _is_supported(draft, name, limits[key]):
            limit = limits[key]
            amount = _amount(draft, name, limit, value)
            values[limit.field].append(f"{limit.resource}={amount}" if limit.resource else amount)
            _check_enforcement(draft, limit)
        elif key in _WHOLE_NUMBERS and isinstance(value, float) and not (value >= 0 and value.is_integer()):
            draft.caution(f"No command gives {name}={value:g}: Slurm takes whole numbers from 0 up.")
        elif field := (_WHOLE_NUMBERS | _OTHER_FIELDS).get(key):
            values[field].append(_CLEARED if value is None else str(value).removesuffix(".0"))
        elif key not in (*limits, *_NOT_HERE):
            draft.caution(f"Slurm has no setting for {name}. A QOS can hold such a limit.")
    return [f"{field}={','.join(items)}" for field, items in values.items()]


def _is_supported(draft: Draft, name: str, limit: _keys.LimitField) -> bool:
    if limit.field.startswith("MaxTRESRunMins") and is_before(draft.conf, (24, 5)):
        draft.caution(f"Slurm has no setting for {name} before 24.05.")
        return False
    return True


def _amount(draft: Draft, name: str, limit: _keys.LimitField, value: float | None) -> str:
    if value is None:
        return _CLEARED
    if isinstance(value, _Percent):
        return str(int(value))
    return str(draft.whole(name, value * limit.scale))


def _check_enforcement(draft: Draft, limit: _keys.LimitField) -> None:
    """AccountingStorageEnforce is never edited: it would refuse the jobs of users without an association."""
    if not draft.conf:
        draft.caution("Slurm enforces these limits only if AccountingStorageEnforce has `limits`.")
    elif not enforces_limits(draft.conf):
        draft.caution(
            "These limits do nothing until AccountingStorageEnforce has `limits`. Check before you add it:",
            "it also wakes every other limit, and refuses the jobs of users without an association.",
        )
    if limit.resource == "gres/gpu" and not draft.lists("AccountingStorageTRES", "gres/gpu"):
        draft.caution("A limit on GPUs needs gres/gpu in AccountingStorageTRES, and a restart of slurmctld.")
    if limit.resource and limit.field.endswith(("User", "Account")) and not draft.database.is_known:
        draft.remark("A QOS with the flag Relative takes percentages instead.")
