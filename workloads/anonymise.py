"""Replace the names in a workload by pseudonyms."""

import hashlib
import re
import secrets
import string
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial

import pandas as pd

from batchcast.workloads.table.dependencies import NamedIds
from batchcast.workloads.table.own_columns import KEPT_NOTE, LEFT_OUT_NOTE
from batchcast.workloads.table.workload import COLUMNS, Workload, null_column

_WORD = re.compile(r"[0-9]+|[^0-9_.\-/ ]+")
_WORD_IN_ID = re.compile(r"[^0-9_.+#\[\]-]+")
_NAME_IN_LIST = re.compile(r"[^,]+")
_FEATURE = re.compile(r"(?<![^&|,()\[\]])[^&|,()\[\]*]+")  # but not the count in "ib*2"
# The end of a sentence about what was left out, which names a file or quotes an error.
_DETAILS = re.compile(r", the first .*|^(Left out[^(]*) \(.*", re.DOTALL)
_USER = r"user-[a-z]{10}"
_OWN_LEFT_OUT = "The log's own columns are left out, since they may hold names."
_NAME = "anonymised"
# Long enough that two words never get the same pseudonym in practice.
_LETTERS = 10
_DIGITS = 15


Pseudonyms = Callable[[str, str], str]  # from a kind of name, such as "user", and a name of that kind


def pseudonyms() -> Pseudonyms:
    """Pseudonyms under a new random key, which is never stored. One of a "word" of digits is digits too."""
    key = secrets.token_bytes(32)

    @cache
    def pseudonym(kind: str, word: str) -> str:
        number = int.from_bytes(hashlib.blake2b(f"{kind}:{word}".encode(), key=key, digest_size=16).digest())
        if kind == "word" and word.isascii() and word.isdigit():
            return str(number % 10**_DIGITS)
        letters = "".join(string.ascii_lowercase[number // 26**place % 26] for place in range(_LETTERS))
        return letters if kind == "word" else f"{kind}-{letters}"

    return pseudonym


def rename_words(text: str, pseudonym: Pseudonyms) -> str:
    """A job's name replaced word by word, so that "align_1" and "align_2" stay alike."""
    return _WORD.sub(lambda word: pseudonym("word", word[0]), text)


def anonymise(workload: Workload) -> Workload:
    """Replace all names by pseudonyms, and remove hosts, paths and own columns. Dates and sizes stay.

    Each call has a new random key, so pseudonyms from two calls don't match.

    Args:
        workload: It stays as it is.

    Examples:
        >>> from batchcast.workloads.synthetic import generate
        >>> anonymise(generate(days=2)).jobs["user"].iloc[0]
        'user-...'
    """
    pseudonym = pseudonyms()

    def words(pattern: re.Pattern[str], kind: str = "word") -> Callable[[str], str]:
        return lambda text: pattern.sub(lambda word: pseudonym(kind, word[0]), text)

    jobs = workload.jobs[list(COLUMNS)]  # nothing tells what a log's own columns hold
    for kind in ("user", "account", "qos", "reservation"):
        jobs[kind] = _rename(jobs[kind], partial(pseudonym, kind))
    jobs["partition"] = _rename(jobs["partition"], words(_NAME_IN_LIST, "partition"))
    jobs["features"] = _rename(jobs["features"], words(_FEATURE, "feature"))
    jobs["name"] = _rename(jobs["name"], partial(rename_words, pseudonym=pseudonym))
    for column in ("het_job", "array_job"):
        jobs[column] = _rename(jobs[column], words(_WORD_IN_ID))
    jobs["hosts"] = null_column("category", len(jobs))
    named = NamedIds(jobs["depends_on"])
    jobs["depends_on"] = named.column(named.ids.map(words(_WORD_IN_ID)))
    worded = jobs["job_id"].str.contains(_WORD_IN_ID.pattern)
    jobs.loc[worded, "job_id"] = jobs["job_id"][worded].map(words(_WORD_IN_ID))
    machine = tuple(
        replace(
            shape,
            name=f"group-{number}",
            partitions=tuple(sorted(pseudonym("partition", name) for name in shape.partitions)),
        )
        for number, shape in enumerate(workload.machine, start=1)
    )
    assumptions = tuple(
        _OWN_LEFT_OUT
        if text.startswith((KEPT_NOTE, LEFT_OUT_NOTE))
        else without_details(text, workload.inputs)
        for text in workload.assumptions
    )
    return replace(
        workload, jobs=jobs, name=_NAME, machine=machine, assumptions=assumptions, inputs={}, time_columns=()
    )


def _is_anonymised(workload: Workload) -> bool:
    """Whether it came from `anonymise`. A CSV file keeps no name, so there the users tell."""
    users = workload.jobs["user"].cat.categories
    return workload.name == _NAME or (len(users) > 0 and bool(users.str.fullmatch(_USER).all()))


def without_details(sentence: str, files: Iterable[str] = ()) -> str:
    """A note on a log without the paths and Slurm's messages in it, which may hold names."""
    sentence = re.sub(r"(?<=^Left out of the snapshot: )the file .*", "a part of slurm.conf.", sentence)
    sentence = _DETAILS.sub(r"\1.", sentence)
    for file in files:
        sentence = sentence.replace(file, "the log")
    return sentence


def _rename(names: pd.Series, pseudonym: Callable[[str], str]) -> pd.Series:
    """Sorted anew, because the order of the categories would give the real names' order away."""
    names = names.astype("category")
    renamed = pd.Index([pseudonym(name) for name in names.cat.categories], "str")
    return pd.Series(renamed.array.take(names.cat.codes.to_numpy(), allow_fill=True), names.index).astype(
        "category"
    )
