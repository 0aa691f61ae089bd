"""What readers report besides the jobs: facts about the log, and why a record is left out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from batchcast.workloads.records.machine import NodeShapes, StatedSize

# A log holds the jobs that were submitted in a period, or those that ended in one. A table may be either.
Coverage = Literal["submitted", "ended", "unknown"]

# A record's place is one number: its file's position times this, plus its line number.
LINES_PER_FILE = 2**40

# Why a record is left out.
NEVER_RAN = "never ran"
UNFINISHED = "still waiting"
HELD = "still held"
LOST_END = "no end recorded"
NO_CORES = "no cores"
UNREADABLE = "unreadable"
IMPOSSIBLE = "impossible times"
DUPLICATE = "duplicate"


class Style(NamedTuple):
    """How a table spells its values."""

    commas: bool  # stand between the cells, so that numbers have decimal points
    day_first: bool | None
    unit: float  # the seconds in a bare 1 of its submit times


@dataclass
class Facts:
    """What is known of a log besides its records. Readers fill it in as they go."""

    name: str = "jobs"
    where: Callable[[int], str] = lambda row: f"row {row}"
    epoch: float | None = None  # the Unix time that the records' times count from, if the log is dated
    record: str = ""  # what a readable record has, for error messages
    timezone: str = "UTC"
    synthetic: bool = False
    coverage: Coverage = "submitted"
    period: tuple[float, float] | None = None  # if the log states it
    since: float | None = None  # the Unix time from which the log is complete, if that is known
    until: float | None = None  # and the one up to which it is
    max_times: dict[str, float] = field(default_factory=dict)  # by partition, if the site states them
    idle_hosts: frozenset[str] = frozenset()  # those known to have had no job when the log was written
    counts_asked_cores: bool = False  # so a job with whole nodes held more cores than its record says
    logs_releases: bool = False  # a job's eligible time is when its dependencies were met
    has_unknown_states: bool = False  # so the user has been told of one
    has_moved_jobs: bool = False  # by a replay or a transform, so their hosts show nothing of the cluster
    time_columns: set[str] = field(default_factory=set)  # those of the log's own that hold moments
    styles: set[Style] = field(default_factory=set)  # those of its tables
    has_several_files: bool = False
    stated: StatedSize | None = None
    machine: NodeShapes = ()  # if the log is one of our own files, which has it whole
    stored: list[dict[str, Any]] = field(default_factory=list)  # the Workload's fields, from our own files
    dropped: Counter[str] = field(default_factory=Counter)
    assumptions: list[str] = field(default_factory=list)

    def assume(self, sentence: str) -> None:
        """Tell the user, once, of something that the log couldn't say."""
        if sentence not in self.assumptions:
            self.assumptions.append(sentence)
