"""A log's own columns, such as `deadline`: what they are called in the job table, and who may see them."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from batchcast.workloads.errors import InputError, suggest
from batchcast.workloads.limits import MAX_OWN_COLUMNS
from batchcast.workloads.table.workload import COLUMNS, Workload
from batchcast.workloads.units import some

KEPT_NOTE = "Other columns kept"  # how the notes on them begin
LEFT_OUT_NOTE = "Other columns left out"
_MOST_LISTED = 60

# What a result's jobs have besides the job table's columns.
RESULT_COLUMNS = (
    *("end", "wait", "outcome", "attempts", "boot_wait", "oom_kills", "saved_s", "lost_s", "energy_kwh"),
    *("over_limit", "application", "submit_date", "timezone"),  # or a route, a condition or our CSV uses
)
_PREFIX = "recorded_"
# Batchcast adds these itself. In a result that is read as a log, they are about another log.
_ADDED = {_PREFIX + name for name in ("submit", "eligible", "start", "state", "lost_s", "speed")}
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas saves them
# Results copy the columns that are kept, and are passed on. A command line may hold a password.
_MAY_HOLD_SECRETS = re.compile(
    r"(?i)submit.?line|command|cmd|(?<![a-z])(job|batch)?script|environ|(?<![a-z])(env|args)(?![a-z])"
    r"|passw|secret|token(?!s)|api.?key|credential|mail|variable.?list|submit.?arguments"
)

# Titles of what is known only once a job has run: by any one word, and by the whole without separators.
_WORD_OF_HINDSIGHT = re.compile(
    r"recorded|used|usage|consumed|measured|actual|elapsed|exit|eff|efficiency|utili[sz]ation|util|rss"
    r"|slowdown|stretch|turnaround|ended|finished|completed|started|failed|killed|suspended"
    r"|ru|rusage|charged"
)
_TITLE_OF_HINDSIGHT = re.compile(
    r"(job|total|avg|ave|average|mean)?(start|end|finish|completion|wait|waiting|queuewait|run|execution"
    r"|duration|state|status|outcome|result|success|energy|power|attempts|restarts|returncode|nodelist"
    r"|(cpu|core|node|gpu)(time|hours?|seconds)|(node|cpu|gpu|mem)(power|energy)\w*)"
    r"(time|date|timestamp)?(raw|s|sec|seconds|min|minutes|h|hours|j|joules|wh|kwh|w|watts|kw)?"
    r"|(total|user|system)cpu|(ave|max|min)(rss|vmsize|disk|pages)\w*|\w*exitcode|consumedenergy\w*"
    r"|(peak|max)mem\w*|mem\w*peak\w*"
    r"|(time|date)(start|end)|queue(time|delay)|wall(clock|time)(time|s|sec|seconds|h|hours)?|wallduration"
    r"|final(state|status)|mem(ory)?max"
    # Slurm's, then those of PBS, Grid Engine and LSF.
    r"|planned(cpu)?(raw)?|reserved|resvcpu(raw)?|tresusage\w*|(ave|min)cpu\w*|derived(ec|es)|alloctres"
    r"|tresalloc|(state)?reason(prev)?|flags|admincomment|systemcomment|killrequid|modtime|(sys|user|tot)cpu\w*"
    r"|cput|cpupercent|exec(host|vnode)s?|runcount|obittime|[ms]time|substate|session(id)?|eligibletime"
    r"|(max|avg)(vmem|pss)|cpu|mem|io|iow|ioops|hostname|grantedpe|deletedby"
    r"|(max|avg)r?(mem|swap)|swap|[ie]?pendtime|timeleft|n(um)?ex(ec)?hosts?|firsthost|termreason"
    r"|terminfo|jstatus|stat|utime|[psu]?susptime|cpupeak\w*|idlefactor"
)


def own_columns(jobs: pd.DataFrame) -> list[str]:
    """The columns that a job table has from its log, besides those that every job table has."""
    ours = {*COLUMNS, *RESULT_COLUMNS, *_ADDED}
    return [name for name in jobs.columns if name not in ours]


def policy_columns(jobs: pd.DataFrame) -> list[str]:
    """The own columns that a policy may see: all but those whose titles tell how a job went."""
    return [name for name in own_columns(jobs) if not _is_hindsight(name)]


def title_words(title: str) -> list[str]:
    """The words in "MaxRSS" or "cpu_time", in lower case."""
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())


def _is_hindsight(title: str) -> bool:
    words = title_words(title)
    return any(map(_WORD_OF_HINDSIGHT.fullmatch, words)) or bool(
        _TITLE_OF_HINDSIGHT.fullmatch("".join(words))
    )


def choose_own(source: str, titles: Mapping[int, str], wanted: list[str] | None) -> dict[int, str]:
    """Of the columns with these positions and titles, those to keep, with their names in the job table."""
    names = _own_names(titles)
    if wanted is None:
        harmless = [at for at, name in names.items() if not _MAY_HOLD_SECRETS.search(name)]
        return {position: names[position] for position in harmless[:MAX_OWN_COLUMNS]}
    choices = [titles[position] for position in names]
    for title in wanted:
        if title not in choices and _PREFIX + title not in choices:
            raise InputError(
                f"{source}: other_columns: there is no other column {title!r}; {suggest(title, choices)}"
            )
    return {
        at: name for at, name in names.items() if titles[at] in wanted or name.removeprefix(_PREFIX) in wanted
    }


def with_own_columns(workload: Workload, wanted: list[str] | None) -> Workload:
    """A workload that is already read, with only the wanted ones of its own columns. None keeps them all."""
    own = own_columns(workload.jobs)
    if wanted is None or not own:
        return workload
    kept = list(choose_own(workload.name, dict(enumerate(own)), wanted).values())
    if kept == own:
        return workload
    jobs = workload.jobs.drop(columns=[name for name in own if name not in kept])
    times = tuple(name for name in workload.time_columns if name in kept)
    notes = [note for note in workload.assumptions if not note.startswith(KEPT_NOTE)]
    return replace(
        workload, jobs=jobs, time_columns=times, assumptions=(*notes, *describe_own(jobs[kept], times))
    )


def describe_own(columns: pd.DataFrame, time_columns: Collection[str]) -> list[str]:
    """A sentence that says which were kept, and as what, if any were."""
    kinds = {"category": "text", "boolean": "true or false"}
    listed = [
        f"{name[:40]} ({'times' if name in time_columns else kinds.get(str(values.dtype), 'numbers')})"
        for name, values in columns.items()
    ]
    return [f"{KEPT_NOTE}: {some(listed, _MOST_LISTED)}."] if listed else []


def describe_left_out(titles: Mapping[int, str], kept: Collection[int]) -> list[str]:
    """A sentence that names the other columns that were not kept, if there are any."""
    names = [name[:40] for position, name in _own_names(titles).items() if position not in kept]
    return [f"{LEFT_OUT_NOTE}: {some(names, _MOST_LISTED)}; see other_columns."] if names else []


def _own_names(titles: Mapping[int, str]) -> dict[int, str]:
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
