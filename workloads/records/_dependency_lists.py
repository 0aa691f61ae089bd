"""Read a list of dependencies, as Slurm, PBS or a person writes it: "afterok:7:8,singleton", or "7; 8"."""

import re
from collections.abc import Iterator

import pandas as pd

# What an entry asks for.
AFTER_END = "after end"
AFTER_ANY_END = "after any end"  # of these entries, one is enough
AFTER_SAME_TASK = "after same task"
AFTER_NAMESAKES = "after namesakes"  # the user's earlier jobs of the same name
BEFORE = "before"  # the named job waits for this one's end
UNMODELLED = "unmodelled"
_COUNT = "count"  # PBS's "on:2" says how many jobs will name this one with `before`

_KINDS = {
    **dict.fromkeys(("afterok", "afterany", "afternotok", "afterburstbuffer"), AFTER_END),
    **dict.fromkeys(("afterokarray", "afteranyarray", "afternotokarray"), AFTER_END),
    **dict.fromkeys(("beforeok", "beforeany", "beforenotok"), BEFORE),
    **dict.fromkeys(("beforeokarray", "beforeanyarray", "beforenotokarray"), BEFORE),
    "aftercorr": AFTER_SAME_TASK,
    "on": _COUNT,
}
_ENTRY = re.compile(r"[^\s,;|?'\"]+")
_REMARK = re.compile(r"\((?:unfulfilled|failed|null)\)|\\:\d+")  # squeue's, and the port of a PBS server
_SOME_TASKS = re.compile(r"\[\]\[\d+\]")  # Torque's "7[][3]": any three tasks of the array
_SPELLINGS = {
    r"^(\d[\d_\[\]*-]*)(?:\.0+|[.@][A-Za-z].*)$": r"\1",  # a spreadsheet's decimals, or a server
    r"(?:\[\]|_\*)$": "",  # a whole array
    r"^(\d+)\[(\d+)\]$": r"\1_\2",
    r"^0+(\d)": r"\1",
}


def entries(text: str) -> Iterator[tuple[str, str]]:
    """The kind and the id of each entry in a list. An entry without an id has "" for it."""
    text = _REMARK.sub("", text)
    if text.startswith(("[", "{", "(")):  # as Python or SQL prints a list
        text = text[1:-1]
    kind = AFTER_END
    for entry in _ENTRY.findall(text):
        ids = entry.split(":")
        word = ids[0].lower()
        if word == "singleton":
            yield (UNMODELLED if "?" in text else AFTER_NAMESAKES), ""
            continue
        if len(ids) > 1 and word.isalpha():
            kind = _KINDS.get(word, UNMODELLED)
            del ids[0]
        if kind != _COUNT:
            yield from (_entry(kind, job_id, "?" in text) for job_id in ids if job_id)


def _entry(kind: str, job_id: str, is_alternative: bool) -> tuple[str, str]:
    if kind == UNMODELLED or _SOME_TASKS.search(job_id):
        return UNMODELLED, ""
    if is_alternative:
        return (AFTER_ANY_END, job_id) if kind == AFTER_END else (UNMODELLED, "")
    return kind, job_id


def plain_ids(ids: pd.Series) -> pd.Series:
    """Ids in one spelling, for comparing: "7" for "7.0", "007", "7.server" and "7[]"."""
    for pattern, plain in _SPELLINGS.items():
        ids = ids.str.replace(pattern, plain, regex=True)
    return ids
