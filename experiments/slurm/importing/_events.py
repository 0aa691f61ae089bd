"""A site's [events]: the reservations and outages that Slurm recorded."""

from collections import defaultdict

from batchcast.experiments.slurm.importing._cluster import Group
from batchcast.experiments.slurm.importing.source import MOST_NAMED, Gap, Source, Table, stated
from batchcast.workloads.slurm import history
from batchcast.workloads.slurm.history import ReservedPeriod
from batchcast.workloads.slurm.hostlist import compress
from batchcast.workloads.units import DAY, WEEK, some

_MAX_OUTAGES = 20_000  # keeps the scenario well under the largest that loads
_HORIZON = 4 * WEEK  # reservations that begin later than this after the log can't have held its jobs back
_FLAG_GAPS = {
    "FLEX": "its jobs stay within it",
    "ANY_NODES": "its jobs stay within it",
    "TIME_FLOAT": "it is left out, since it moves ahead of the clock and never begins",
}


def event_tables(source: Source, groups: list[Group]) -> Table:
    if not source.log_is_recorded:
        if source.snapshot:
            source.notes.append("The snapshot's reservations and outages are left out: the log is another.")
        return {}
    cores = {host: group.table["cores"] for group in groups for host in group.hosts}
    return stated({"reservations": _reservations(source, cores), "outages": _outages(source, list(cores))})


def _reservations(source: Source, cores: dict[str, int]) -> list[Table]:
    """Maintenance is one too, for no job. Unlike [[events.maintenance]], it lets the log be cut short."""
    assert source.snapshot and source.workload.origin is not None
    first = source.workload.origin + source.workload.period[0]
    found = history.reservations(source.rows("reservations"), source.snapshot)
    found = [one for one in found if one.end > first and one.start <= source.snapshot.until + _HORIZON]
    tables = []
    for reservation in found:
        for flag in sorted(_FLAG_GAPS.keys() & reservation.flags):
            source.gaps.append(Gap("Flags", flag, f"reservation {reservation.name}", _FLAG_GAPS[flag]))
        hosts = _reserved_hosts(source, reservation, cores)
        if not hosts or "TIME_FLOAT" in reservation.flags:
            continue
        table = {"name": reservation.name} | _period(source, reservation.start, reservation.end, hosts)
        # Other jobs may always share the nodes of which it has only some cores, so they show nothing.
        if reservation.cores == 0 or reservation.cores >= sum(
            cores.get(host, 0) for host in reservation.hosts
        ):
            announced = history.announcement(reservation, source.runs)
            if announced is not None and announced > first:
                table["announced"] = source.date(announced)
        tables.append(table | _audience(source, reservation, found))
    if late := list(dict.fromkeys(table["name"] for table in tables if "announced" in table)):
        source.notes.append(
            "Jobs that could have run into these reservations started on their nodes, so they were made at "
            f"short notice, and `announced` is an estimate of when: {some(late, MOST_NAMED)}."
        )
    return tables


def _reserved_hosts(source: Source, reservation: ReservedPeriod, cores: dict[str, int]) -> list[str]:
    """A reservation of some cores on each node becomes one of the nearest number of whole nodes."""
    owner = f"reservation {reservation.name}"
    hosts = [host for host in reservation.hosts if host in cores]
    if not hosts:
        source.gaps.append(Gap("Nodes", compress(reservation.hosts), owner, "it has no node of the scenario"))
        return []
    share = reservation.cores / sum(cores[host] for host in hosts)
    if 0 < share < 1:
        source.gaps.append(Gap("TRES", f"cpu={reservation.cores}", owner, "whole nodes stand for its cores"))
        return hosts[: round(share * len(hosts))]
    return hosts


def _audience(source: Source, reservation: ReservedPeriod, others: list[ReservedPeriod]) -> Table:
    """Only jobs that name a reservation run in it, unless it is magnetic or shares its nodes with another."""
    users, accounts = set(), set()
    if "MAGNETIC" in reservation.flags:
        rows = [row for row in source.database.associations if row.peek("ID") in reservation.associations]
        users = {row.peek("User") for row in rows} - {""}
        accounts = {row.peek("Account") for row in rows if not row.peek("User")}
    sharing = {other.name for other in others if _shares_nodes(reservation, other)}
    if sharing and (guests := set(source.runs["user"][source.runs["reservation"].isin(sharing)])):
        users |= guests
        reason = "it is open to all jobs of the users who ran in a reservation that overlaps it"
        source.gaps.append(Gap("Flags", "OVERLAP", f"reservation {reservation.name}", reason))
    return stated({"users": sorted(users), "accounts": sorted(accounts)})


def _shares_nodes(reservation: ReservedPeriod, other: ReservedPeriod) -> bool:
    """Whether the other's jobs may use nodes of this one."""
    may_overlap = "MAINT" in other.flags or ("OVERLAP" in other.flags and "MAINT" not in reservation.flags)
    at_once = other.start < reservation.end and reservation.start < other.end
    if other.name == reservation.name or not (may_overlap and at_once):
        return False
    return not set(reservation.hosts).isdisjoint(other.hosts)


def _outages(source: Source, hosts: list[str]) -> list[Table]:
    """None kills jobs, because the runs that a failure cut short are in the log as such."""
    assert source.snapshot and source.workload.origin is not None
    if not source.snapshot.has("events"):
        source.notes.append("The snapshot has no node events, so every node is always up.")
    still_open = source.snapshot.until + DAY
    by_host = history.outages(source.rows("events"), source.runs, still_open)
    periods = defaultdict(list)
    for host in hosts:
        for start, end in by_host.get(host, ()):
            if end > source.workload.origin:
                periods[start, end].append(host)
    largest_first = sorted(periods, key=lambda ends: (ends[0] - ends[1]) * len(periods[ends]))
    if len(periods) > _MAX_OUTAGES:
        source.notes.append(f"Of {len(periods):,} outages, only the {_MAX_OUTAGES:,} largest are kept.")
    return [_period(source, *ends, periods[ends]) for ends in sorted(largest_first[:_MAX_OUTAGES])]


def _period(source: Source, start: int, end: int, hosts: list[str]) -> Table:
    return {"from": source.date(start), "to": source.date(end), "nodes": compress(hosts)}
