"""Dependencies from recorded starts, on a schedule worked out on paper."""

import pandas as pd

from batchcast.workloads.records import from_frame
from batchcast.workloads.transforms import Transforms

JOBS = pd.DataFrame(
    [
        ("full", 0, 0, 50, 8, "bob"),
        ("first", 100, 100, 100, 2, "ann"),
        ("second", 101, 205, 100, 2, "ann"),  # released by the first
        ("blocker", 300, 300, 200, 6, "bob"),
        ("third", 102, 500, 100, 4, "ann"),  # follows in the series, though it also waited for room
        ("other", 700, 700, 100, 8, "ann"),
        ("crowded", 701, 800, 100, 8, "ann"),  # had no room before
        ("his", 1_000, 1_000, 100, 1, "bob"),
        ("his next", 1_001, 1_100, 100, 1, "bob"),
    ],
    columns=["job_id", "submit", "start", "runtime", "cores", "user"],
)


def links(jobs, **keys):
    workload = Transforms(chains=keys).apply(from_frame(jobs))
    return workload.jobs.set_index("job_id")["depends_on"].dropna().to_dict(), workload.assumptions[-1]


def test_only_the_named_users_jobs_that_had_room_are_linked():
    assert links(JOBS, users=["ann"])[0] == {"second": "first", "third": "second"}
    assert links(JOBS, users=["ann", "bob"], within=2)[0] == {"his next": "his"}


def test_a_stated_dependency_stays():
    stated = JOBS.assign(depends_on=JOBS["job_id"].map({"second": "full"}))
    assert links(stated, users=["ann"])[0] == {"second": "full", "third": "second"}


def test_a_log_without_starts_gets_none_and_says_so():
    found, note = links(JOBS.drop(columns="start"), users=["ann"])
    assert not found and "no recorded starts" in note
