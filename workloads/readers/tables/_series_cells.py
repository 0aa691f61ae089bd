"""The cells of a table of values over time, and which of them hold the times."""

import re
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.tables import csv
from batchcast.workloads.readers.tables._spelling import present
from batchcast.workloads.readers.tables._units import title_words
from batchcast.workloads.readers.text.files import LogFile

TIME_OF_DAY = r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d)?"

_MOST_ROWS = 2_000_000
_AMOUNT = "[€$£]? ?[-+\u2212]?[€$£]?[0-9.,'\u00a0\u202f ]*[0-9](?:[eE][-+]?[0-9]+)? ?[€$£]?"
_DATE = r"\d[-/.]\d\d?[-/.]\d|\d[- ][A-Za-z]{3,9}[- ,]+\d|[A-Za-z]{3} \d\d?,? \d{4}"
_FIGURE = re.compile(rf"[-+.€$£\u2212 ]*\d|{_DATE}")
_TOTAL = re.compile(r"(?i)(min|max|minimum|maximum|average|mean|sum|total):?")
_END_OF_RANGE = "(:\\d\\d(?: ?\\(?[A-Z]+\\)?)?) ?[-\u2013] \\d.*|^(\\d\\d?:\\d\\d)[-\u2013]\\d.*"
_END_WORDS = {"end", "to", "until", "bis"}
_BLANK = "(?:[ \u00a0]|\\\\x..)?"  # or a byte that isn't UTF-8, as LogFile spells it
_RANGE_OF_HOURS = f"^(\\d\\d){_BLANK}[-\u2013]{_BLANK}\\d\\d$"


@dataclass(frozen=True)
class SeriesTable:
    """A file's rows that have figures, under their places."""

    cells: pd.DataFrame  # with numbered columns
    titles: list[str]
    heading: str  # the lines above the titles
    commas: bool  # may stand between the cells, so that numbers have decimal points


def read_table(file: LogFile) -> SeriesTable:
    """The table that begins with the first row that has a time and a number."""
    delimiter = _delimiter(file.head)
    above: list[list[str]] = []
    rows: dict[int, list[str]] = {}
    for place, row in islice(csv._rows(file, delimiter), _MOST_ROWS + 1):
        if len(row) == 1 and '"' in row[0]:  # a spreadsheet took the line for one cell, and saved it so
            row = csv._split_line(row[0], delimiter)
        row = [cell.strip() for cell in row]
        if not rows and _is_title(row, above):
            above.append(row if len(row) > 1 or not row[0].startswith("#") else [])
        elif any(map(_FIGURE.match, row)) and not _TOTAL.fullmatch(row[0]):  # nor a footnote, or titles again
            rows[place] = row
    if not rows:
        raise InputError(f"{file}: no row has a time and a number")
    if len(rows) + len(above) > _MOST_ROWS:
        raise InputError(f"{file}: more than the limit of {_MOST_ROWS:,} rows")
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype="str").apply(present)
    titles = above.pop() if above and len(above[-1]) > 1 else []
    titles += [""] * len(cells.columns)
    heading = " ".join(" ".join(row) for row in above)
    return SeriesTable(cells, titles[: len(cells.columns)], heading, commas=delimiter != ";")


def _delimiter(head: str) -> str:
    """The mark that cuts numbers out of the lines. Others may stand inside cells, as in "BZN|NL" or "0,5"."""

    def has_number(cells: list[str]) -> bool:
        return len(cells) > 1 and any(re.fullmatch(_AMOUNT, cell) for cell in cells)

    lines = head.splitlines()[:1_000]
    counts = {mark: sum(has_number(csv._split_line(line, mark)) for line in lines) for mark in ";\t|,"}
    return next((mark for mark, count in counts.items() if 0 < max(counts.values()) <= 2 * count), ",")


def _is_title(row: list[str], above: list[list[str]]) -> bool:
    figures = list(filter(_FIGURE.match, row))
    has_titles = bool(above) and len(list(filter(None, above[-1]))) > 1
    if has_titles and len(row) > 1 and figures == row[:1]:
        return False  # a time whose value is missing
    return all(re.search("[A-Za-z]{4}", cell) for cell in figures[1:])


def time_texts(table: SeriesTable) -> tuple[int, pd.Series]:
    """Which column has the times, and its cells. Of "00:00 - 01:00" or "00 - 01" the start counts."""
    cells = table.cells
    first = {column: _starts(cells[column].iloc[:50]) for column in cells}
    dated = [column for column in cells if first[column].str.contains(_DATE).any()]
    clocks = [column for column in cells if first[column].str.fullmatch(TIME_OF_DAY).any()]
    titled = [column for column in cells if re.search("time|date", table.titles[column], re.IGNORECASE)]
    ends = [column for column in cells if _END_WORDS.intersection(title_words(table.titles[column]))]
    dated = [column for column in dated if column not in ends] or dated
    clocks = [column for column in clocks if column not in ends] or clocks
    in_utc = [column for column in dated if "UTC" in table.titles[column].upper()]
    filled = [column for column in cells if cells[column].count()]
    column = next(iter(in_utc + dated + clocks + titled + filled))
    texts = _starts(cells[column])
    if dated and clocks and not texts.str.contains(":").any():
        return column, texts + " " + _starts(cells[clocks[0]])
    return column, texts


def _starts(texts: pd.Series) -> pd.Series:
    texts = texts.str.replace(_END_OF_RANGE, r"\1\2", regex=True)
    return texts.str.replace(_RANGE_OF_HOURS, r"\1:00", regex=True)


def holds_numbers(texts: pd.Series) -> bool:
    """Whether most of a column's cells that aren't empty are amounts."""
    texts = texts.dropna()
    return 2 * (texts.str.fullmatch(_AMOUNT) & ~texts.str.contains(_DATE)).sum() >= max(len(texts), 1)


def holds_labels(texts: pd.Series) -> bool:
    """Whether a column has words, such as areas, rather than figures."""
    return bool(texts.dropna().iloc[:50].str.match("[A-Za-z]|\\d+[A-Z]").any()) and not holds_numbers(texts)
