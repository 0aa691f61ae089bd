"""Slurm's host lists, such as "c[001-064,070],r[0-3]_n[0-7]"."""

import itertools
import re
from collections.abc import Iterable

from batchcast.workloads.errors import InputError
from batchcast.workloads.limits import MAX_NODES

# A quick check for many lists. One that passes may still have a range that runs backwards, or is too long.
WELL_FORMED = r"(?:[^\[\]]|\[[0-9]{1,18}(?:-[0-9]{1,18})?(?:, ?[0-9]{1,18}(?:-[0-9]{1,18})?)*\])*"

_TERM = re.compile(r"(?:[^,\s\[]|\[[^\[\]]*\]?)+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")


def terms(text: str) -> list[str]:
    """A host list, split at the commas outside brackets."""
    return _TERM.findall(text)


def expand(text: str) -> list[str]:
    """Every name in a host list, in order."""
    hosts: list[str] = []
    for term in terms(text):
        first, *rest = _BRACKETS.split(term)
        names = [first]
        for spans, suffix in zip(rest[::2], rest[1::2], strict=True):
            numbers = _numbers(spans, room=(MAX_NODES - len(hosts)) // len(names))
            names = [name + number + suffix for name in names for number in numbers]
        if "[" in names[0] or "]" in names[0]:
            raise InputError(f"unbalanced brackets in the host list {term[:80]!r}")
        hosts += names
    return hosts


def compress(hosts: Iterable[str]) -> str:
    """The host list of these names, in their order: "n[1-3,7],login"."""
    parts = []
    for stem, runs in itertools.groupby(_runs(hosts), key=lambda run: run[0]):
        parts += _terms_of(stem, [numbers for _, numbers in runs])
    return ",".join(parts)


def ranges(hosts: Iterable[str]) -> list[str]:
    """The same, as terms that have no comma inside: "n[1-3]", "n7" and "login"."""
    return [term for stem, numbers in _runs(hosts) for term in _terms_of(stem, [numbers])]


def _runs(hosts: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Each run of names that count up by one, as their stem and their numbers, if they have any."""
    runs: list[tuple[str, list[str]]] = []
    following = None
    for host in hosts:
        numbered = _NUMBERED.fullmatch(host)
        if not numbered:
            runs.append((host, []))
            following = None
            continue
        stem, number = numbered.groups()
        if host != following:
            runs.append((stem, []))
        runs[-1][1].append(number)
        following = stem + str(int(number) + 1).zfill(len(number))
    return runs


def _terms_of(stem: str, runs: list[list[str]]) -> list[str]:
    spans = [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs if run]
    bare = [stem] if [] in runs else []
    if not spans:
        return bare
    numbers = ",".join(spans)
    return [*bare, stem + numbers if numbers.isdecimal() else f"{stem}[{numbers}]"]


def _numbers(spans: str, room: int) -> list[str]:
    """The numbers in "001-064,070", padded as they are written."""
    numbers: list[str] = []
    for part in spans.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"[{part[:40]}] is not a range of hosts")
        low = int(match[1])
        high = int(match[2] or low)
        if len(numbers) + high - low >= room:
            raise InputError(f"the host list names more than the limit of {MAX_NODES:,} nodes")
        numbers += [str(number).zfill(len(match[1])) for number in range(low, high + 1)]
    return numbers
