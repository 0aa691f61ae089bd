"""What a snapshot records of a site's past: reservations, outages, nodes that came and went, and runs."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.nodes import Hardware
from batchcast.workloads.slurm.settings import Settings
from batchcast.workloads.slurm.snapshot import JOB_DELIMITER, Snapshot
from batchcast.workloads.table.intervals import most_at_once
from batchcast.workloads.units import MINUTE

# Slurm also records an event when it powers a node down. That is the power policy's doing, not an outage.
_IN_SERVICE = re.compile(r"IDLE|ALLOC|MIX|COMP|POW|CLOUD|PLND|RESV", re.IGNORECASE)
_RUN_COLUMNS = [
    *("jobid", "account", "user", "qos", "partition", "reservation"),
    *("eligible", "start", "end", "timelimitraw", "nodelist", "alloctres"),
]
_CLEAN_UP_S = 60  # from a job's end to that of its epilog
_LATEST_TIME = 2**32  # the year 2106


@dataclass(frozen=True)
class ReservedPeriod:
    """One period of a reservation. Slurm starts a new one whenever it repeats or is changed."""

    name: str
    start: int
    end: int
    hosts: list[str]
    cores: int
    flags: set[str]
    associations: list[str]  # their ids


class Stay(NamedTuple):
    """A period in which Slurm had a node. An end is None where the records don't reach it."""

    start: int | None
    end: int | None


def reservations(recorded: list[Settings], snapshot: Snapshot) -> list[ReservedPeriod]:
    """Those in Slurm's database, and those that are yet to begin, which it doesn't list."""
    found = [_reservation(row, "Name", "Start", "End", "NodeNames") for row in recorded]
    for record in snapshot.records("reservations-now"):
        row = Settings.of(snapshot.spelled(record), str(snapshot.file("reservations-now")))
        current = _reservation(row, "ReservationName", "StartTime", "EndTime", "Nodes")
        if not any(other.name == current.name and other.end > current.start for other in found):
            found.append(current)
    return [reservation for reservation in found if reservation.start < reservation.end]


def _reservation(row: Settings, name: str, start: str, end: str, nodes: str) -> ReservedPeriod:
    return ReservedPeriod(
        row.text(name),
        _time(row, start),
        _time(row, end),
        _hosts(row, nodes),
        row.options("TRES").number("cpu"),
        set(row.names("Flags")),
        row.names("Associations"),
    )


def announcement(reservation: ReservedPeriod, runs: pd.DataFrame) -> int | None:
    """When a reservation was made, if the runs show that Slurm didn't know of it all along.

    Once it knows, Slurm starts no other job on its nodes that could run into it. Without IGNORE_JOBS, it
    also refuses to make it while such a job runs. So it was made after the last of those starts, or ends.
    Take the middle between that and the next job's arrival or end, the first that it can have held back.
    """
    reaches_in = (runs["start"] < reservation.start) & (runs["deadline"] > reservation.start)
    unaware = runs[reaches_in]
    unaware = unaware[unaware["reservation"] == ""]
    hosts = set(reservation.hosts)
    on_its_nodes = [names for names in unaware["nodelist"].unique() if not hosts.isdisjoint(expand(names))]
    unaware = unaware[unaware["nodelist"].isin(on_its_nodes)]
    if unaware.empty:
        return None
    earliest = unaware["start"].max()
    if "IGNORE_JOBS" not in reservation.flags and unaware["end"].max() <= reservation.start:
        earliest = unaware["end"].max()
    moments = runs[["eligible", "end"]].to_numpy()
    latest = moments[moments > earliest].min(initial=reservation.start)
    return math.ceil((earliest + latest) / 2)


def stays(events: list[Settings]) -> dict[str, list[Stay]]:
    """By host. Slurm records all of a cluster's nodes whenever they change."""
    lists = [row for row in events if row.word("Event") == "cluster" and row.text("ClusterNodes")]
    lists.sort(key=lambda row: _time(row, "Start"))
    found: defaultdict[str, list[Stay]] = defaultdict(list)
    present: set[str] = set()
    for row in lists:
        moment = None if row is lists[0] else _time(row, "Start")
        hosts = _hosts(row, "ClusterNodes")
        for host in present.difference(hosts):
            found[host][-1] = Stay(found[host][-1].start, moment)
        for host in itertools.filterfalse(present.__contains__, hosts):
            found[host].append(Stay(moment, None))
        present = set(hosts)
    return found


def outages(events: list[Settings], runs: pd.DataFrame, still_open: int) -> dict[str, list[tuple[int, int]]]:
    """When each host took no jobs. Events that touch, as a drain and the repair after it, are joined."""
    rows = [row for row in events if row.word("Event") == "node" and not _IN_SERVICE.match(row.text("State"))]
    drained = {row.text("NodeName") for row in rows if row.word("State").startswith("dr")}
    runs_on = dict(iter(_placed(runs, drained).groupby("host")))
    periods = defaultdict(list)
    for row in rows:
        host = row.text("NodeName")
        start = _time(row, "Start")
        if host in runs_on and row.word("State").startswith("dr"):
            start = _start_of_drain(runs_on[host], start)
        periods[host].append((start, _time(row, "End", still_open)))
    for host, times in stays(events).items():
        periods[host] += [(before.end or 0, after.start or 0) for before, after in itertools.pairwise(times)]

    joined: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for host, unordered in periods.items():
        for start, end in sorted(unordered):
            if joined[host] and start <= joined[host][-1][1]:
                earlier_start, earlier_end = joined[host][-1]
                joined[host][-1] = (earlier_start, max(earlier_end, end))
            elif start < end:
                joined[host].append((start, end))
    return joined


def _start_of_drain(runs: pd.DataFrame, recorded: int) -> int:
    """Slurm records a drain only when the node's last job has ended, though it took no new ones before that.

    The order came after the last start on the node, and on a busy cluster before the next end. Take the
    middle of those.
    """
    earlier = runs[runs["start"] <= recorded]
    if earlier.empty or not 0 <= recorded - earlier["end"].max() <= _CLEAN_UP_S:
        return recorded
    last_start = earlier["start"].max()
    next_end = earlier["end"][earlier["end"] >= last_start].min()
    return int((last_start + next_end) // 2)


def _placed(runs: pd.DataFrame, hosts: set[str]) -> pd.DataFrame:
    """A row for each run on each of these hosts, with its `host`."""
    if not hosts:
        runs = runs.iloc[:0]  # so that no host list is expanded in vain
    among = {names: list(hosts.intersection(expand(names))) for names in runs["nodelist"].unique()}
    placed = runs[["start", "end", "partition", "cores", "nodes", "gpus"]]
    placed = placed.assign(host=runs["nodelist"].map(among)).explode("host", ignore_index=True)
    return placed.dropna(subset="host")


def recorded_runs(snapshot: Snapshot) -> pd.DataFrame:
    """Each run of a job, with its owners, times, hosts and billing. One that goes on ends with the snapshot.

    The job table won't do here. It has no billing, and leaves out jobs that had not ended.
    """
    rows = {}
    for file in snapshot.job_files:
        with file.open(encoding="utf-8-sig", errors="backslashreplace") as lines:
            titles = next(lines, "").strip().lower().split(JOB_DELIMITER)
            for line in lines:
                if "." not in line[: line.find(JOB_DELIMITER)]:  # a step's id has a dot
                    row = dict(zip(titles, line.split(JOB_DELIMITER), strict=False))
                    rows[row.get("jobidraw"), row.get("start")] = [row.get(name, "") for name in _RUN_COLUMNS]
    runs = pd.DataFrame(list(rows.values()), columns=_RUN_COLUMNS, dtype="str")
    runs["eligible"] = pd.to_numeric(runs["eligible"], errors="coerce")
    runs["start"] = pd.to_numeric(runs["start"], errors="coerce")
    minutes = pd.to_numeric(runs.pop("timelimitraw").replace("UNLIMITED", "inf"), errors="coerce")
    runs["deadline"] = runs["start"] + minutes * MINUTE
    runs["end"] = pd.to_numeric(runs["end"], errors="coerce").fillna(snapshot.until)
    for name, resource in (("cores", "cpu"), ("nodes", "node"), ("gpus", "gres/gpu"), ("billing", "billing")):
        runs[name] = runs["alloctres"].str.extract(rf"(?:^|,){resource}=(\d+)", expand=False).astype(float)
    runs["billing"] = runs["billing"].fillna(runs["cores"])
    return runs.dropna(subset=["start", "cores"])


def seen_on_hosts(
    runs: pd.DataFrame, hosts: list[str], family: Callable[[str], str]
) -> dict[str, tuple[Hardware, tuple[str, ...]]]:
    """For the hosts whose family ran jobs: the most that one of them held at once, and their partitions."""
    placed = _placed(runs.fillna({"gpus": 0, "nodes": 1}), set(hosts))
    shares = {name: placed[name] // placed["nodes"] for name in ("cores", "gpus")}
    most = most_at_once(placed["host"].to_numpy(str), placed["start"], placed["end"], **shares)
    seen = {}
    for name, own in placed.groupby(placed["host"].map(family)):
        cores, gpus = map(int, most.loc[own["host"].unique()].max())
        hardware = Hardware(max(cores, 1), gpus=(("", gpus),) if gpus else ())
        seen[name] = (hardware, tuple(sorted(own["partition"].unique())))
    return {host: seen[family(host)] for host in hosts if family(host) in seen}


def _time(row: Settings, key: str, unknown: int = 0) -> int:
    if row.word(key, "unknown") in ("unknown", "none"):
        return unknown
    return min(row.number(key), _LATEST_TIME)


def _hosts(row: Settings, key: str) -> list[str]:
    try:
        return expand(row.text(key).removeprefix("(null)"))
    except InputError:
        raise row.error(key, "a host list") from None
