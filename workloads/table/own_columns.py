"""A log's own columns, such as `deadline`: what they are called in the job table, and who may see them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from batchcast.workloads.table.workload import COLUMNS, Workload

# What a result's jobs have besides the job table's columns.
RESULT_COLUMNS = (
    *("end", "wait", "outcome", "attempts", "boot_wait", "oom_kills", "saved_s", "lost_s", "energy_kwh"),
    *("over_limit", "application", "submit_date", "timezone"),  # or a route, a condition or our CSV uses
)
_PREFIX = "recorded_"
# Batchcast adds these itself. In a result that is read as a log, they are about another log.
_ADDED = {_PREFIX + name for name in ("submit", "eligible", "start", "state", "lost_s", "speed")}
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas saves them

# Titles of what is known only once a job has run: by any one word, and by the whole without separators.
_WORD_OF_HINDSIGHT = re.compile(
    r"recorded|used|usage|consumed|measured|actual|elapsed|exit|eff|efficiency|utili[sz]ation|util|rss"
    r"|slowdown|stretch|turnaround|ended|finished|completed|started|failed|killed|suspended"
)
_TITLE_OF_HINDSIGHT = re.compile(
    r"(job|total|avg|ave|average|mean)?(start|end|finish|completion|wait|waiting|queuewait|run|execution"
    r"|duration|state|status|outcome|result|success|energy|power|attempts|restarts|returncode|nodelist"
    r"|(cpu|core|node|gpu)(time|hours?|seconds)|(node|cpu|gpu|mem)(power|energy)\w*)"
    r"(time|date|timestamp)?(raw|s|sec|seconds|min|minutes|h|hours|j|joules|wh|kwh|w|watts|kw)?"
    r"|(total|user|system)cpu|(ave|max|min)(rss|vmsize|disk|pages)\w*|\w*exitcode|consumedenergy\w*"
    r"|(peak|max)mem\w*|mem\w*peak\w*"
)


def own_columns(jobs: pd.DataFrame) -> list[str]:
    """The columns that a job table has from its log, besides those that every job table has."""
    ours = {*COLUMNS, *RESULT_COLUMNS, *_ADDED}
    return [name for name in jobs.columns if name not in ours]


def policy_columns(jobs: pd.DataFrame) -> list[str]:
    """The own columns that a policy may see: all but those whose titles tell how a job went."""
    return [name for name in own_columns(jobs) if not _is_hindsight(name)]


def _is_hindsight(title: str) -> bool:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    return any(map(_WORD_OF_HINDSIGHT.fullmatch, words)) or bool(
        _TITLE_OF_HINDSIGHT.fullmatch("".join(words))
    )


def own_names(titles: Mapping[int, str]) -> dict[int, str]:
    """By position, the name under which each of a table's other columns is kept, if it is.

    A title that batchcast uses gets "recorded_" before it. Of two with one name, the later gets a number.
    """
    names: dict[int, str] = {}
    for position, title in titles.items():
        name = title.strip()
        if name in COLUMNS or name in RESULT_COLUMNS:
            name = _PREFIX + name
        if name not in _ADDED and not _ROW_NUMBERS.fullmatch(name):
            names[position] = _unused_name(name, names.values())
    return names


def _unused_name(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def moved_times(workload: Workload, seconds: Any) -> dict[str, pd.Series]:
    """All the columns that hold moments, later by so many seconds: one figure, or one for each job."""
    names = ("submit", "eligible", "start", *workload.time_columns)
    return {name: workload.jobs[name] + seconds for name in names}
