"""Choose one series in a table that has several, side by side in columns or under labels in its rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.tables._series_cells import SeriesTable, holds_labels, holds_numbers

# Of several columns, the one that most users want: the day-ahead price, and all the CO2 that a kWh causes.
_USUAL = re.compile(r"(?i)day.?ahead|life.?cycle|\bLCA\b")
_OTHER_AUCTION = r"(?i).*sequence [2-9]"  # ENTSO-E has the main one as sequence 1


@dataclass(frozen=True)
class Wanted:
    """Which series to read."""

    has_title: Callable[[str], bool]  # tells prices from CO2, and both from other numbers
    names: Sequence[str]  # from the user: words of its column's title, or of its rows' labels
    key: str  # the setting for those


@dataclass(frozen=True)
class _Choice:
    """Where a series is."""

    column: int
    rows: pd.DataFrame
    remarks: list[str]  # sentences on what was passed over


def _choose(file: str, table: SeriesTable, time_column: int, wanted: Wanted) -> _Choice:
    """The column and the rows that the user names, or else the usual ones."""
    rows = table.cells.drop(columns=time_column)
    titles = {
        column: table.titles[column] or f"column {column + 1}"
        for column in rows
        if holds_numbers(rows[column])
    }
    if not titles:
        raise InputError(f"{file}: no column of numbers stands beside the times")
    labels = [column for column in rows if holds_labels(rows[column])]
    for name in wanted.names:
        numbered = {column: title for column, title in titles.items() if name == f"column {column + 1}"}
        if matching := numbered or _matching(name, titles):
            titles = matching
        else:
            rows = _rows_called(name, rows, labels)
        if rows.empty:
            raise InputError(
                f"{file}: {wanted.key}: no column or area is called {name!r}; {_offer(table, titles)}"
            )

    remarks = []
    titles = {column: title for column, title in titles.items() if wanted.has_title(title)} or titles
    usual = {column: title for column, title in titles.items() if _USUAL.search(title)}
    if len(titles) > 1 and len(usual) != 1:
        raise InputError(
            f"{file}: several columns could hold the values ({_listed(titles)}); name one in {wanted.key}"
        )
    column = next(iter(usual or titles))
    if others := {other: title for other, title in titles.items() if other != column}:
        remarks.append(f"To read {_listed(others)} instead, set {wanted.key}.")
    for label in labels:
        is_other = rows[label].str.fullmatch(_OTHER_AUCTION)
        if is_other.any() and not is_other.all():
            rows = rows[~is_other]
            remarks.append(f"Only the main auction, sequence 1, is read; {wanted.key} can name another.")
    return _Choice(column, rows, remarks)


def _matching(name: str, texts: dict[int, str]) -> dict[int, str]:
    """The texts that are this name, or else those that have it among their words."""

    def words(text: str) -> str:
        return " " + " ".join(re.findall(r"[^\W_]+", text.lower().replace("₂", "2"))) + " "

    same = {key: text for key, text in texts.items() if words(name) == words(text)}
    return same or {key: text for key, text in texts.items() if words(name) in words(text)}


def _rows_called(name: str, rows: pd.DataFrame, labels: list[int]) -> pd.DataFrame:
    texts = [text for label in labels for text in rows[label].dropna().unique()]
    matching = _matching(name, dict(enumerate(texts))).values()
    return rows[rows[labels].isin(list(matching)).any(axis=1)]


def _listed(titles: dict[int, str]) -> str:
    """The titles, with their columns' numbers where they are alike."""
    if len(set(titles.values())) < len(titles):
        titles = {column: f"column {column + 1}" for column in titles}
    return ", ".join(title[:60] for title in list(titles.values())[:25])


def _offer(table: SeriesTable, titles: dict[int, str]) -> str:
    labels = _varying_labels(table.cells)
    return f"it has {_listed(titles)}" + (f", for {labels}" if labels else "")


def _varying_labels(rows: pd.DataFrame) -> str:
    """The labels in the first column that tells rows apart, such as their areas."""
    for column in rows:
        if holds_labels(rows[column]) and rows[column].nunique() > 1:
            return _listed(dict(enumerate(rows[column].dropna().unique())))
    return ""
