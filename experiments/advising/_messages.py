"""The messages that an admin can send to users, and the options as those users type them."""

import hashlib
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from batchcast.experiments.files.text import printable
from batchcast.experiments.reporting.words.amounts import MAX_NAME, shortened
from batchcast.experiments.runs.memory_advice import spelled_option
from batchcast.experiments.runs.suggestions import MEMORY, Resource, Waste
from batchcast.workloads.units import DAY, HOUR, MINUTE, counted, format_duration, format_size

FOLDER = "messages"
SLURM_TERMS = "Settings and options are spelled as in Slurm; under another scheduler, use its own."
MOST_SUGGESTIONS = 5  # of each resource, in one message

Suggestion = dict[Any, Any]  # a row of Waste.suggestions

_NOTABLE_SHARE = 0.02  # of all unused memory: such a user hears of it even without a suggestion
_OFTEN = 0.05  # a user with more than this share of jobs out of memory is asked for less only with a figure
_WIDTH = 76
_LONGEST_FILE_NAME = 60
_WHY = {
    "memory": "Memory that a job asks for is kept from other jobs, whether or not it is used.",
    "time": "A job with a shorter time limit fits into more gaps, so it often starts sooner.",
}


def option(suggestion: Suggestion, resource: Resource, column: str) -> str:
    """What the jobs "asked" for or are "suggested", such as --mem=4G or --time=02:00:00."""
    if resource is MEMORY:
        return spelled_option(suggestion[column] / suggestion["divisor"], suggestion["per_core"])
    days, rest = divmod(math.ceil(suggestion[column]), DAY)
    clock = f"{rest // HOUR:02}:{rest % HOUR // MINUTE:02}:{rest % MINUTE:02}"
    return f"--time={days}-{clock}" if days else f"--time={clock}"


def which_jobs(suggestion: Suggestion) -> str:
    """Such as '12 jobs named "run#" on 8 cores'."""
    application = suggestion["application"]
    text = counted(suggestion["jobs"] + suggestion["exceptions"], "job")
    if suggestion["exceptions"]:
        text = f"{suggestion['jobs']:,} of {text}"
    if isinstance(application, str):
        text += (
            f' named "{printable(shortened(application, MAX_NAME))}"' if application else " without a name"
        )
    text += f" on {counted(suggestion['cores'], 'core')}"
    return f"{text} over {suggestion['nodes']:,} nodes" if suggestion["nodes"] > 1 else text


def most_used(suggestion: Suggestion, resource: Resource) -> str:
    """The most that any of the jobs used, in the terms of its option."""
    if resource is not MEMORY:
        return format_duration(suggestion["most"])
    each = " a core" if suggestion["per_core"] else " a node"
    divisor = suggestion["divisor"]
    return format_size(suggestion["most"] / divisor) + (each if divisor > 1 else "")


def messages(wastes: Sequence[Waste], span: float, knows_slurm: bool = True) -> dict[str, str]:
    """A text for each user who could ask for less, by its path in the output folder."""
    paragraphs: dict[str, list[str]] = {}
    for waste in wastes:
        for user, lines in _paragraphs(waste):
            paragraphs.setdefault(user, []).extend(lines)
    opening = f"We looked at what your jobs asked for and used over {format_duration(span)}."
    closing = (
        "These figures cover the jobs that we saw, with a margin. Larger inputs may need more. Thank you!"
    )
    if not knows_slurm:
        closing = f"{SLURM_TERMS} {closing}"
    return {
        f"{FOLDER}/{name}.txt": "\n\n".join(
            [f"Hello {printable(user)},", opening, *paragraphs[user], textwrap.fill(closing, _WIDTH)]
        )
        + "\n"
        for user, name in _file_names(list(paragraphs)).items()
    }


def _paragraphs(waste: Waste) -> Iterator[tuple[str, list[str]]]:
    resource = waste.resource
    by_user: dict[str, list[Suggestion]] = {}
    for row in waste.suggestions.groupby("user", observed=True).head(MOST_SUGGESTIONS).to_dict("records"):
        by_user.setdefault(row["user"], []).append(row)
    notable = _NOTABLE_SHARE * waste.users["unused"].sum()
    for user, totals in waste.users.to_dict("index").items():
        unused = totals["unused"] / totals["requested"]
        stands_out = resource is MEMORY and totals["unused"] > notable and unused > 0.5
        often_runs_out = totals["ran_out"] > _OFTEN * totals["jobs"]
        if not user or not (user in by_user or (stands_out and not often_runs_out)):
            continue
        text = (
            f"{_counted_jobs(totals, resource)} left {min(unused, 0.99):.0%} of the {resource.name} that "
            f"they asked for unused. {_WHY[resource.name]}"
        )
        if user not in by_user:
            text += " The log shows no safe figure, so please ask for less where you can."
            if totals["ran_out"]:
                text += f" But {counted(totals['ran_out'], 'job')} ran out of memory, and needed more."
        lines = [_request_line(row, resource) for row in by_user.get(str(user), [])]
        yield str(user), [textwrap.fill(text, _WIDTH), *lines]


def _counted_jobs(totals: dict[Any, Any], resource: Resource) -> str:
    """The jobs that the unused share is of. A suggestion also covers others, such as those that failed."""
    if totals["jobs"] == totals["all_jobs"]:
        return f"Your {counted(totals['jobs'], 'job')}"
    return (
        f"For {totals['jobs']:,} of your {totals['all_jobs']:,} jobs, the log shows how much {resource.name} "
        "was needed. Those"
    )


def _request_line(suggestion: Suggestion, resource: Resource) -> str:
    asked, suggested = (option(suggestion, resource, column) for column in ("asked", "suggested"))
    lines = [
        f"  {which_jobs(suggestion)} used at most {most_used(suggestion, resource)}.",
        f"    Instead of {asked}, please try {suggested}",
    ]
    others = suggestion["exceptions"]
    if suggestion["ran_out"]:
        lines.append(f"    That is not for inputs like those of the other {others:,}.")
        lines.append(
            f"    {counted(suggestion['ran_out'], 'job')} ran out of memory, and needed more than {asked}."
        )
    elif others:
        lines.append(f"    Keep {asked} for inputs like those of the other {others:,}.")
    return "\n".join(lines)


def _file_names(users: list[str]) -> dict[str, str]:
    """A user's own name if that is safe on any disk and in any shell, and else a plain one with a hash."""
    names = {}
    taken = set()
    for user in sorted(users):
        name = re.sub(r"[^A-Za-z0-9_.-]+", "_", user).strip("._-")[:_LONGEST_FILE_NAME] or "user"
        if name != user or name.lower() in taken:
            name += "+" + hashlib.sha256(user.encode(errors="replace")).hexdigest()[:8]
        taken.add(name.lower())
        names[user] = name
    return names
