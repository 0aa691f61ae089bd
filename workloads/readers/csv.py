"""Delimited tables with a row for each job."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.facts import UNREADABLE, Facts
from batchcast.workloads.readers.files import LogFile
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.table_cells import Cells
from batchcast.workloads.readers.table_names import check_columns, match_columns

_DELIMITERS = ",;\t| "
_BATCH = 50_000


class Header(NamedTuple):
    known: int  # how many of the titles we know
    line: int
    delimiter: str
    titles: list[str]


def recognises(head: str) -> bool:
    header = _find_header(head, {})
    return header.known >= (3 if header.delimiter == " " else 2)


def read(files: list[LogFile], options: ReadOptions, facts: Facts) -> Iterator[pd.DataFrame]:
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    mapping = options.columns if isinstance(options.columns, dict) else {}
    for file in files:
        header = _find_header(file.head, mapping)
        if isinstance(options.columns, list):
            header = Header(0, 0, max(_DELIMITERS[:-1], key=file.head.count), options.columns)
        columns = check_columns(str(file), header.titles, mapping)
        cells = Cells(columns, options, facts, commas=header.delimiter != ";")
        rows = _rows(file, header, 1 + max(column.position for column in columns.values()), facts)
        while batch := list(islice(rows, _BATCH)):
            yield pd.DataFrame({"skip": UNREADABLE}, [place for place, row in batch if not row], dtype="str")
            if whole := [entry for entry in batch if entry[1]]:
                texts = {name: [row[at] for _, row in whole] for name, (at, *_) in columns.items()}
                yield cells.records(pd.DataFrame(texts, [place for place, _ in whole], dtype="str"))


def _find_header(head: str, mapping: dict[str, str]) -> Header:
    """The line, and the delimiter, that give the most columns that we know."""
    candidates = [Header(-1, 0, ",", [])]
    for number, line in enumerate(islice(io.StringIO(head), 50), start=1):
        for delimiter in _DELIMITERS:
            if delimiter in line and not line.lstrip('"').startswith(tuple("0123456789")):
                titles = next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True))
                titles = [title.strip() for title in titles]
                candidates.append(Header(len(match_columns(titles, mapping)), number, delimiter, titles))
    return max(candidates, key=lambda header: (header.known, header.delimiter != " "))


def _rows(file: LogFile, header: Header, needed: int, facts: Facts) -> Iterator[tuple[int, list[str]]]:
    """Each row after the header with its place. A row with too few cells has none."""
    lines = (line + "\n" for run, _ in file.lines() for line in run.to_pylist())
    reader = csv.reader(
        islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    width, place = len(header.titles), file.first_place + header.line
    try:
        for row in reader:
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(f"{facts.where(place)}: {len(row)} cells under {width} column names")
            if len(row) >= needed and row != header.titles and "".join(row).strip(" \t-=_"):
                yield place, row
            elif len(row) < needed and "".join(row).strip(" \t-=_") and not row[0].startswith("#"):
                yield place, []
            place = file.first_place + header.line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{facts.where(place)}: a quote is not closed, or the file is truncated ({error})"
        ) from None
