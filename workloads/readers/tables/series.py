"""A table of a value over time, such as a price list, as it was typed or downloaded.

Its columns are told by their cells: the first that holds times, and the one that holds numbers.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.tables._series_cells import TIME_OF_DAY, read_table, time_texts
from batchcast.workloads.readers.tables._spelling import plain_numbers
from batchcast.workloads.readers.tables.series_choice import Wanted, _choose, _varying_labels
from batchcast.workloads.readers.text.files import LogFile
from batchcast.workloads.readers.text.times import TimeReader, are_day_numbers
from batchcast.workloads.readers.text.values import durations, numbers
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY

# The names of each zone's winter and summer time. Downloads say "CET" for local time all the year.
_ZONES = {
    "Europe/Berlin": ("CET|MEZ|Elspot", "CEST|MESZ"),
    "Europe/Helsinki": ("EET", "EEST"),
    "Europe/Lisbon": ("WET", "WEST"),
    "Europe/London": ("GMT/BST", "BST"),
    "UTC": ("UTC|GMT", "UTC"),
}
_WINTER = "|".join(winter for winter, _ in _ZONES.values())
_SUMMER = "|".join(summer for _, summer in _ZONES.values())
_ZONE_MARK = rf" ?\([A-Z]+\)$| (?:{_WINTER}|{_SUMMER})$"


@dataclass(frozen=True)
class TimeSeries:
    """Values, each of which holds from its time until the next one's."""

    times: np.ndarray  # seconds from the log's first submission, in order
    values: np.ndarray
    title: str  # of the values' column
    time_title: str  # in capitals
    context: str  # the lines above the titles, and the words in the first row; they may name a unit
    repeats: bool  # its times are times of day, so it never ends
    missing_s: float  # of the window, in rows without a value; the one before them holds on
    remarks: list[str]


def read_series(file: LogFile, workload: Workload, window: tuple[float, float], wanted: Wanted) -> TimeSeries:
    """The wanted series in a file."""

    def refuse(values: pd.Series, wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            raise InputError(f"{file.where(wrong.idxmax())}: {values[wrong.idxmax()][:60]!r} {cause}")

    table = read_table(file)
    time_column, texts = time_texts(table)
    choice = _choose(str(file), table, time_column, wanted)
    cells = choice.rows[choice.column]
    amounts = cells.str.replace("[€$£]", "", regex=True).str.replace("\u2212", "-").str.strip()
    amounts = plain_numbers(amounts, table.commas, False, lambda *why: refuse(cells, *why))
    values = numbers(amounts)
    if not amounts.count():
        raise InputError(f"{file}: the rows that {wanted.key} names have no values")
    refuse(cells, values.isna() & amounts.notna(), "is not a number")
    refuse(cells, texts[cells.index].isna() & values.notna(), "has no time")
    texts = texts[cells.index].dropna()

    time_title = " ".join(re.split("_|(?<=[a-z])(?=[A-Z])", table.titles[time_column])).upper()
    words = choice.rows.drop(columns=choice.column).loc[values.first_valid_index()].dropna()
    context = " ".join([table.heading, *words])
    marks = texts[texts.str.contains(_ZONE_MARK)].str.slice(-6).unique()[:10]
    around = re.sub(r"\bWEST\b|_WEST", "", context)  # there it is a region, as in ERCOT's HB_WEST
    timezone = _zone(" ".join(marks)) or _zone(time_title) or _zone(around) or workload.timezone
    repeats = bool(texts[values.notna()].str.fullmatch(TIME_OF_DAY).all())
    if repeats:
        times = _every_day(texts[values.notna()], timezone, workload, window)
    else:
        times = _moments(file, texts, time_title, timezone, workload)

    points = pd.DataFrame({"time": times, "value": values[times.index]})
    known = points.dropna(subset="value").drop_duplicates()
    refuse(texts, known["time"].isna(), "is not a date, a time of day or a duration")
    if not repeats and known["time"].duplicated().any():
        areas = _varying_labels(choice.rows)
        remedy = f"name one of {areas} in {wanted.key}" if areas else "keep one region's rows"
        refuse(texts, known["time"].duplicated(), f"comes again with another value; {remedy}")
    known = known.sort_values("time", kind="stable")
    return TimeSeries(
        known["time"].to_numpy(),
        known["value"].to_numpy(),
        table.titles[choice.column],
        time_title,
        context,
        repeats,
        _missing_seconds(points, window),
        choice.remarks,
    )


def _zone(text: str) -> str | None:
    """The time zone that a text names."""
    for zone, names in _ZONES.items():
        if re.search(rf"(?<![A-Za-z])({'|'.join(names)})(?![A-Za-z]| ?[-+] ?\d)", text):
            return zone
    if fixed := re.search(r"(?:UTC|GMT) ?([-+]) ?(1[0-2]|0?\d)(?::?00)?(?![:.\d])", text):
        return f"Etc/GMT{-int(fixed[1] + fixed[2]):+d}"  # these names have the opposite sign
    return None


def _missing_seconds(points: pd.DataFrame, window: tuple[float, float]) -> float:
    values = points.groupby("time")["value"].first()
    seconds = np.diff(np.clip([*values.index, np.inf], *window))
    return float(seconds[values.isna()].sum())


def _moments(file: LogFile, marked: pd.Series, title: str, timezone: str, workload: Workload) -> pd.Series:
    """Seconds from the first submission, for dates, Unix times, and durations into the log's period."""
    texts = marked.str.replace(_ZONE_MARK, "", regex=True)
    if are_day_numbers(numbers(texts).dropna()):
        raise InputError(f"{file}: the times look like a spreadsheet's day numbers; save dates as text")
    offsets = durations(texts.mask(texts.str.contains(r"\d[-/.]\d+[-/.]\d")))  # dates would be slow to try
    offsets = offsets.where(offsets.between(0, limits.MAX_SPAN_S / 3))
    dates = texts[offsets.isna()]
    times = workload.period[0] + offsets
    if dates.empty:
        return times
    time_reader = TimeReader(
        ReadOptions(timezone=timezone), Facts(where=file.where), "write them like 2024-03-01"
    )
    if "MTU" in title:  # ENTSO-E's market time unit
        time_reader.day_first = True
    early, late = time_reader.readings(dates, {"times": dates})
    if workload.origin is None and early.notna().any():
        raise InputError(f'{file}: {workload.name} has no dates; give durations like "30d", or times of day')
    # In autumn an hour comes twice. Marks or the order tell which is which; a list may run backwards.
    is_second = dates.duplicated(keep="last" if early.iloc[0] > early.iloc[-1] else "first")
    in_summer = marked[dates.index].str.contains(rf"\b(?:{_SUMMER})\)?$")
    if in_summer.any():
        is_second = (is_second | (marked[dates.index] != dates)) & ~in_summer
    return times.fillna(early.mask(is_second, late) - (workload.origin or 0))


def _every_day(texts: pd.Series, timezone: str, workload: Workload, window: tuple[float, float]) -> pd.Series:
    """The seconds at which each time of day falls, on every day around the window, under its row's place."""
    origin = workload.origin or 0.0
    days = np.arange((origin + window[0]) // DAY - 2, (origin + window[1]) // DAY + 2) * DAY
    seconds = durations(texts.where(texts.str.count(":") == 2, texts + ":00"))
    local = pd.to_datetime(np.add.outer(seconds.to_numpy(), days).ravel(), unit="s")
    zoned = local.tz_localize(timezone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")
    return pd.Series(zoned.as_unit("s").asi8 - origin, texts.index.repeat(len(days)))
