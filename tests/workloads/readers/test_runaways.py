"""Jobs that Slurm's accounts show as running, with no time limit of their own to judge that by."""

import pytest

from batchcast.workloads.readers import read

DAY = 86_400
NOW = 1_750_000_000


def snapshot(folder, limit, days, max_time, node_state):
    start = NOW - days * DAY
    files = {
        "snapshot.txt": [f"Format=1\nSince={NOW - 10 * DAY}\nUntil={NOW}"],
        "partitions.txt": [f"PartitionName=main MaxTime={max_time} Nodes=n[1-2] State=UP"],
        "nodes.txt": [f"NodeName=n{n} CPUTot=8 RealMemory=1000 State={node_state}" for n in (1, 2)],
        "jobs/day.txt": [
            "JobID|Partition|Submit|Start|ElapsedRaw|TimelimitRaw|State|NCPUS|NodeList",
            f"1|main|{NOW - 9 * DAY}|{NOW - 9 * DAY}|{2 * DAY}|2880|COMPLETED|8|n1",
            f"2|main|{start}|{start}|{days * DAY}|{limit}|RUNNING|8|n[1-2]",
        ],
    }
    (folder / "jobs").mkdir()
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def verdict(workload):
    if any(line.startswith("Perhaps runaway: 1 job ") for line in workload.assumptions):
        assert len(workload.jobs) == 2
        return "unknown"
    return "runaway" if workload.dropped.get("no end recorded") else "running"


@pytest.mark.parametrize(
    ("limit", "days", "max_time", "node_state", "expected"),
    [
        ("Partition_Limit", 310, "8-00:00:00", "ALLOCATED", "runaway"),
        ("Partition_Limit", 7, "8-00:00:00", "ALLOCATED", "running"),
        ("Partition_Limit", 310, "UNLIMITED", "ALLOCATED", "unknown"),
        ("UNLIMITED", 310, "8-00:00:00", "IDLE+DRAIN", "runaway"),
        ("UNLIMITED", 310, "8-00:00:00", "MIXED", "unknown"),  # an admin may have lifted its limit
        ("UNLIMITED", 1, "8-00:00:00", "IDLE", "running"),  # it may have ended during the collection
        (20_160, 9, "8-00:00:00", "ALLOCATED", "running"),
    ],
)
def test_a_snapshot_may_show_a_runaway(tmp_path, limit, days, max_time, node_state, expected):
    assert verdict(read(snapshot(tmp_path, limit, days, max_time, node_state))) == expected


@pytest.mark.parametrize("limit", ["Partition_Limit", "UNLIMITED"])
def test_a_dump_alone_cannot(tmp_path, load, limit):
    dump = (snapshot(tmp_path, limit, 310, "8-0", "IDLE") / "jobs/day.txt").read_text()
    assert verdict(load(dump)) == "unknown"


def test_the_period_still_ends_when_the_snapshot_was_taken(tmp_path):
    workload = read(snapshot(tmp_path, "Partition_Limit", 310, "8-0", "IDLE"))
    assert workload.origin + workload.period[1] == NOW
