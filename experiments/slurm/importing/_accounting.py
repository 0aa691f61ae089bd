"""A site's [qos] and [accounts], from the tables of Slurm's database in a snapshot."""

import math
from collections import defaultdict

from batchcast.experiments.files.toml_text import exact_duration, exact_size
from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm._database import is_relative, relative_amounts
from batchcast.experiments.slurm.importing import preemption
from batchcast.experiments.slurm.importing.source import NEEDS_DATABASE, Gap, Source, Table, stated
from batchcast.sim.queue.limits.scopes import is_per_job, resource_of
from batchcast.sim.site import ROOT_ACCOUNT
from batchcast.workloads.slurm.conf import enforces_limits
from batchcast.workloads.slurm.settings import Settings

_LIMIT_FIELDS = r"(Grp|Max|Min).*|LimitFactor"
_PARENTS_SHARES = ("parent", str(2**31 - 1))  # as sacctmgr prints it, and as the database has it


def qos_tables(source: Source) -> Table:
    _add_notes(source)
    tables: Table = {}
    for name, row in source.database.qos.items():
        tables[name] = {"priority": row.number("Priority")}
        if row.real("UsageFactor", 1) != 1:
            tables[name]["usage_factor"] = row.real("UsageFactor")
        tables[name] |= _enforced(source, row, _keys.QOS_LIMITS, is_relative(row))
        flags = [ours for ours, theirs in _keys.QOS_FLAGS.items() if row.options("Flags").has(theirs)]
        tables[name] |= stated({"flags": flags, "limit_factor": _limit_factor(row)})
        if row.options("Flags").has("UsageFactorSafe") and "usage_factor" in tables[name]:
            reason = "time limits are not multiplied by the UsageFactor before they are checked"
            source.gaps.append(Gap("Flags", "UsageFactorSafe", f"QOS {name}", reason))
    if preemption._preempts_by(source) == "qos":
        _add_preemption(source, tables)
    for row in source.database.qos.values():
        row.ignore("Preempt|PreemptMode|GraceTime")
    return tables


def account_tables(source: Source) -> Table:
    """sacctmgr shows the limits that a user inherits in the user's row, so only totals go to an account."""
    accounts: Table = {}
    rows_of_users = defaultdict(list)
    for row in source.database.associations:
        account = accounts.setdefault(row.text("Account"), {})
        if row.text("User"):
            rows_of_users[row.text("Account"), row.text("User")].append(row)
            continue
        parent = row.text("ParentName", ROOT_ACCOUNT)
        if parent != ROOT_ACCOUNT:
            account["parent"] = parent
        account |= _shares_and_priority(row) | _enforced(source, row, _keys.LIMITS_IN_TOTAL)
        row.ignore("Max.*|MinPrioThreshold")
    for (name, user), rows in rows_of_users.items():
        used = source.logged_partitions_of.get((name, user), set())
        accounts[name].setdefault("users", {})[user] = _user_table(source, rows, used)
    # With PrivateData, a user may see an account but not the one above it.
    for parent in [table["parent"] for table in accounts.values() if "parent" in table]:
        accounts.setdefault(parent, {})
    return accounts


def _user_table(source: Source, rows: list[Settings], used: set[str]) -> Table:
    """A user's one association in an account, although Slurm may have one for each partition.

    Where the user's jobs were in several, each counted its own, so only the limits on single jobs remain.
    """
    by_partition = {row.text("Partition"): row for row in rows}
    names = {name if name in by_partition else "" for name in used} & by_partition.keys()
    chosen = [by_partition[name] for name in sorted(names or by_partition)]
    for row in rows:
        if row not in chosen:
            row.ignore(".*")
    tables = [_enforced(source, row, _keys.ASSOCIATION_LIMITS) for row in chosen]
    shares_and_priority = [_shares_and_priority(row) for row in chosen]
    if len(chosen) == 1:
        return shares_and_priority[0] | tables[0]
    reason = "a user's associations in an account become one, with only the limits per job that all have"
    source.add_gap(chosen[-1], "Partition", reason, association_name(chosen[-1]))
    shared = [key for key in tables[0] if all(table.get(key) == tables[0][key] for table in tables)]
    return shares_and_priority[0] | {key: tables[0][key] for key in shared if is_per_job(key)}


def association_name(row: Settings) -> str:
    account = f"account {row.peek('Account')}"
    return f"user {row.peek('User')} in {account}" if row.peek("User") else account


def _enforced(
    source: Source, row: Settings, fields: dict[str, _keys.LimitField], in_percent: bool = False
) -> Table:
    """The scenario's keys for the limits in a row of sacctmgr."""
    if not enforces_limits(source.conf):
        row.ignore(_LIMIT_FIELDS)
        return {}
    table: Table = {}
    for key, limit in fields.items():
        amount = limit.read(row)
        if math.isinf(amount):
            continue
        value = limit.in_our_unit(amount)
        if in_percent and limit.resource:
            value = relative_amounts(source.conf, row, limit)[int(min(amount, 100))]
        table[key] = _written(resource_of(key), value)
        if resource_of(key) == "core_hours":
            owner = f"QOS {row.peek('Name')}" if "Name" in row else association_name(row)
            reason = "a running job counts with all of its time limit, where Slurm counts what is left of it"
            source.add_gap(row, limit.field, reason, owner)
    return table


def _written(resource: str, amount: float) -> str | float:
    if resource == "time":
        return exact_duration(max(amount, 1))
    if resource == "memory":
        return exact_size(max(amount, 1))
    return amount


def _limit_factor(row: Settings) -> float:
    """0 if it has none. Slurm ignores one that isn't positive."""
    return 0 if row.text("LimitFactor").startswith("-") else row.real("LimitFactor")


def _shares_and_priority(row: Settings) -> Table:
    table: Table = {"shares": "parent"}
    if row.word("Share") not in _PARENTS_SHARES:
        table["shares"] = row.number("Share", 1)
    if "Priority" in row:
        table["priority"] = row.number("Priority")
    return table


def _add_preemption(source: Source, tables: Table) -> None:
    rows = source.database.qos
    for name, row in rows.items():
        preemption._add_other_modes(source, row, f"QOS {name}")
        for victim in filter(rows.__contains__, row.names("Preempt")):
            grace_time = rows[victim].seconds("GraceTime", 0)
            table = preemption._victim_table(source, rows[victim], f"QOS {victim}", grace_time)
            if table and victim != name:
                tables[name].setdefault("preempt", []).append(victim)
                tables[victim] |= table


def _add_notes(source: Source) -> None:
    settings = source.conf.settings
    if enforces_limits(source.conf) and not source.database.is_known:
        source.add_gap(settings, "AccountingStorageEnforce", NEEDS_DATABASE)
    if preemption._preempts_by(source) == "qos" and not source.database.qos:
        source.add_gap(settings, "PreemptType", NEEDS_DATABASE)
        source.add_gap(settings, "PreemptMode", NEEDS_DATABASE)
    rows = [*source.database.qos.values(), *source.database.associations]
    has_limits = any(setting.name.startswith(("Grp", "Max")) for row in rows for setting in row)
    if has_limits and not enforces_limits(source.conf):
        source.notes.append(
            "The limits of QOS and associations are left out, since AccountingStorageEnforce lacks `limits`."
        )
