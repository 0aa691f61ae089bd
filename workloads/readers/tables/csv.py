"""Delimited tables with a row for each job."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.tables._cells import Cells
from batchcast.workloads.readers.tables._names import match_columns
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.records.facts import UNREADABLE, Facts

_DELIMITERS = ",;\t| "
_BATCH = 50_000
_TOTAL = re.compile(r"(Grand )?(Totals?|TOTAL|Sum|SUM):?")  # begins the last row of many a spreadsheet


class _Header(NamedTuple):
    known: int  # how many of the titles we know
    line: int
    delimiter: str
    titles: list[str]


def recognises(head: str) -> bool:
    """Whether a file's opening text has a line with several titles that we know."""
    header = _find_header(head, {})
    if header.delimiter == " ":
        return header.known >= 3  # any sentence may have two such words
    return header.known >= 2


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    """A record for each row. Each file has a header of its own."""
    facts.record = "a cell under each column title"
    mapping = options.columns if isinstance(options.columns, dict) else {}
    for file in files:
        header = _find_header(file.head, mapping)
        if isinstance(options.columns, list):
            header = _Header(0, 0, max(_DELIMITERS[:-1], key=file.head.count), options.columns)
        cells = Cells(str(file), header.titles, options, facts, commas=header.delimiter != ";")
        width = 1 + cells.positions[-1]
        for flat, places, short in _batches(file, header, width, cells.width):
            yield pd.DataFrame({"skip": UNREADABLE}, short, dtype="str")
            if places and _TOTAL.fullmatch(flat[-width].strip()):
                yield pd.DataFrame({"skip": "row of totals"}, [places.pop()], dtype="str")
                del flat[-width:]
            if places:
                texts = {position: flat[position::width] for position in cells.positions}
                yield cells.records(pd.DataFrame(texts, places, dtype="str"))


def _find_header(head: str, mapping: dict[str, str]) -> _Header:
    """The line, and the delimiter, that give the most columns that we know."""
    candidates = [_Header(-1, 0, ",", [])]
    for number, line in enumerate(head.split("\n", 50)[:50], start=1):
        for delimiter in _DELIMITERS:
            if delimiter in line and not line.lstrip('"').startswith(tuple("0123456789")):
                titles = _split_line(line, delimiter)
                candidates.append(_Header(len(match_columns(titles, mapping)), number, delimiter, titles))
    return max(candidates, key=lambda header: (header.known, header.delimiter != " "))


def _split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line, or of the start of a very long one."""
    reader = csv.reader([line[:20_000].replace("\n", " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _rows(file: LogFile, delimiter: str, skipped_lines: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The place and the cells of each row that is neither empty nor a ruled line."""
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    lines = (line + "\n" for run, _ in file.lines() for line in run.to_pylist())
    reader = csv.reader(
        islice(lines, skipped_lines, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    place = first = file.first_place + skipped_lines
    try:
        for row in reader:
            if "".join(row).strip(" \t-=_"):
                yield place, row
            place = first + reader.line_num
    except csv.Error as error:
        cause = f"a quote is not closed, or the file is truncated ({error})"
        raise InputError(f"{file.where(place)}: {cause}") from None


def _batches(
    file: LogFile, header: _Header, width: int, needed: int
) -> Iterator[tuple[list[str], list[int], list[int]]]:
    """Batches of rows: `width` cells of each in one list, their places, and those of too short rows."""
    flat: list[str] = []
    places: list[int] = []
    short: list[int] = []
    for place, row in _rows(file, header.delimiter, header.line):
        if len(row) > len(header.titles) and "".join(row[len(header.titles) :]).strip():
            raise InputError(f"{file.where(place)}: {len(row)} cells under {len(header.titles)} titles")
        if row == header.titles:
            continue
        if len(row) >= needed:
            flat += row[:width]
            if len(row) < width:
                flat += [""] * (width - len(row))
            places.append(place)
        elif not row[0].startswith("#"):
            short.append(place)
        if len(places) + len(short) == _BATCH:
            yield flat, places, short
            flat = []
            places = []
            short = []
    yield flat, places, short
