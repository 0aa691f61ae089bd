"""The shapes of sacct's text: delimited or fixed in width, with a header or without."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from batchcast.workloads.readers.slurm._free_text import FREE_TEXT, Splitter, fits
from batchcast.workloads.readers.text.fields import Fields
from batchcast.workloads.readers.text.files import LogFile, blocks

USED = """jobid jobidraw cluster user uid account partition jobname state submit eligible start end elapsed
    elapsedraw suspended timelimit timelimitraw ncpus alloccpus reqcpus nnodes allocnodes reqnodes ntasks
    nodelist reqmem reqtres alloctres allocgres maxrss averss maxvmsize avevmsize tresusageintot
    qos constraints reservation submitline consumedenergy consumedenergyraw
    """.split()  # noqa: SIM905
_XDMOD = """jobid jobidraw cluster partition qos account group gid user uid submit eligible start end elapsed
    exitcode state nnodes ncpus reqcpus reqmem reqtres alloctres timelimit nodelist jobname""".split()  # noqa: SIM905

_UNUSED = re.compile(
    r"(ave|max|min)(cpu|disk|pages|rss|vmsize)\w*|tresusage\w+|reqcpufreq\w*|consumedenergy\w*|cputime(raw)?"
    r"|(total|user|system)cpu|(derived)?exitcode|qos\w*|gid|group|priority|reason|reserv\w+|resvcpu\w*|flags"
    r"|planned\w*|wckey\w*|associd|blockid|container|dbindex|layout|mcslabel|reqgres|licenses|sluid"
)
_SEPARATOR = "\x1f"


def _key(name: str) -> str:
    """A column's name as we know it, without the width in "JobName%30"."""
    return re.sub(r"%.*|[\s\"]", "", name.lower())


def are_sacct_names(names: list[str]) -> bool:
    """Whether these are the titles of a sacct dump, rather than of some other table."""
    keys = [_key(name) for name in names if _key(name)]
    known = [name for name in keys if name in USED or _UNUSED.fullmatch(name) or FREE_TEXT.fullmatch(name)]
    return len(known) >= max(2, 0.75 * len(keys)) and not {"runtime", "cores"} & set(keys)


@dataclass
class _Layout:
    """How one file's lines split into named columns."""

    names: list[str]
    delimiter: str = _SEPARATOR
    header: tuple[str, ...] = ()  # lines that come again where dumps were joined
    first_line: int = 1
    spans: tuple[tuple[int, int], ...] = ()  # of a fixed-width dump, in bytes

    def rows(self, file: LogFile) -> Iterator[pd.DataFrame]:
        """The columns that we use, as text. A row that can't be split has no `jobid`."""
        for lines in blocks(file, start=self.first_line):
            lines = lines[~lines.isin(self.header) & ~lines.str.startswith(("sacct: ", "#"))]
            fields = Fields(self._cut(lines) if self.spans else lines, self.delimiter)
            odd = fields.counts != len(self.names)
            # Slurm never quotes, but a spreadsheet that saved its output may have.
            if self.delimiter in (",", ";", "\t") or '"' in "".join(self.header):
                odd |= lines.str.contains('"', regex=False).to_numpy()
            if odd.any():
                fields = Fields(self._repair(lines, odd), _SEPARATOR)
            columns = {name: fields[at].str.strip() for at, name in enumerate(self.names) if name in USED}
            rows = pd.DataFrame(columns)
            yield rows[(rows != "").any(axis=1)]

    def _cut(self, lines: pd.Series) -> pd.Series:
        if lines.str.isascii().all():
            first, *rest = (lines.str[start:end] for start, end in self.spans)
            return sum((_SEPARATOR + column for column in rest), first)
        cut = (b"\x1f".join(raw[start:end] for start, end in self.spans) for raw in lines.str.encode("utf-8"))
        return pd.Series([raw.decode(errors="ignore") for raw in cut], lines.index, "str")

    def _repair(self, lines: pd.Series, odd: np.ndarray) -> pd.Series:
        """Lines with a separator of our own, and with rows that a line break had split joined up again."""
        mended = lines.str.replace(self.delimiter, _SEPARATOR, regex=False).tolist()
        rows = self._odd_rows(lines.tolist(), odd)
        splitter = Splitter(self.names, self.delimiter, lines[~odd])
        for row, parts in rows.items():
            mended[row] = _SEPARATOR.join(splitter.split("\n".join(parts)))
            mended[row + 1 : row + len(parts)] = [None] * (len(parts) - 1)
        return pd.Series(mended, lines.index, "str").dropna()

    def _odd_rows(self, lines: list[str], odd: np.ndarray) -> dict[int, list[str]]:
        """The lines of each row that has an odd one, by the position of its first."""
        width = len(self.names)
        ends_in_text = bool(FREE_TEXT.fullmatch(self.names[-1]))
        rows: dict[int, list[str]] = {}
        first = -1  # of the latest row
        fields = 0  # that it has so far
        for at in np.flatnonzero(odd).tolist():
            more = lines[at].count(self.delimiter)
            follows = first in rows and at == first + len(rows[first])
            fills_it = follows and fields < width and (fields + more <= width or fields > 1)
            ends_its_text = ends_in_text and not more and at > 0
            if fills_it or (follows and ends_its_text):
                rows[first].append(lines[at])
                fields += more
            elif ends_its_text:  # of a row that looked whole
                first = at - 1
                rows[first] = lines[first : at + 1]
                fields = width
            else:
                first = at
                rows[first] = [lines[at]]
                fields = more + 1
        return rows


def _find_layout(head: str, columns: list[str] | None = None) -> _Layout | None:
    """The layout that a file's opening lines show, or else the one that `columns` names."""
    lines = [line.rstrip(" ")[:20_000] for line in head.split("\n", 50)[:50]]
    for number, (line, following) in enumerate(pairwise([*lines, ""]), start=1):
        if re.fullmatch(r"-+( -+)+", following):
            spans = tuple(dashes.span() for dashes in re.finditer("-+", following))
            names = [re.sub("^timelimitr$", "timelimitraw", _key(line[start:end])) for start, end in spans]
            if are_sacct_names(names):
                return _Layout(names, header=(line, following), first_line=number + 2, spans=spans)
        for delimiter, _ in Counter(re.findall(r'[^\w" ]+', line) or " ").most_common(1):
            if are_sacct_names(names := line.split(delimiter)):
                return _Layout([_key(name) for name in names], delimiter, (line,), number + 1)
    rows = [line for line in lines if line.strip()]
    if columns:
        return _headerless([_key(name) for name in columns], rows)
    for names in (_XDMOD, [name for name in _XDMOD if name != "qos"]):
        fields = (rows or [""])[0].split("|")
        if len(fields) >= len(names) and all(map(fits, names, fields)):
            return _headerless(names, rows)
    return None


def _headerless(names: list[str], rows: list[str]) -> _Layout:
    """The delimiter is the run of punctuation that gives the right number of fields."""
    text = "\n".join(rows)
    runs = sorted(set(re.findall(r"[^\w\n:.=/()\[\] -]{1,4}", text)), key=lambda run: (-len(run), run))
    wanted = len(names) - 1
    exact = [
        run for run in runs if any(row.count(run) in (wanted, wanted + row.endswith(run)) for row in rows)
    ]
    delimiter = next(iter(exact), "|")
    closed = all(row.endswith(delimiter) and row.count(delimiter) > wanted for row in rows[:3])
    return _Layout([*names, ""] if closed else names, delimiter)
