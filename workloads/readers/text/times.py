"""Timestamps as logs spell them, turned into Unix times."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.text.values import numbers
from batchcast.workloads.records.facts import Facts

_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"
_SET_DATE_FORMAT = 'set date_format, such as "%d/%m/%Y %H:%M:%S"'
_IMPOSSIBLE_S = 1e9  # counts against a reading in which a job ends before it starts
EARLIEST_UNIX_TIME = 3e8  # in 1979; smaller numbers count from the log's own start


def unix_seconds(times: pd.Series) -> pd.Series:
    """Seconds from Unix times in seconds, milli-, micro- or nanoseconds, told apart by their size."""
    return times / np.select([times > 3e17, times > 3e14, times > 3e11], [1e9, 1e6, 1e3], 1)


class TimeReader:
    """Reads the time columns of one file."""

    def __init__(self, options: ReadOptions, facts: Facts, remedy: str = _SET_DATE_FORMAT) -> None:
        self.options = options
        self.facts = facts
        self.remedy = remedy  # for dates in which the day can't be told from the month
        self.day_first: bool | None = None
        self.units: dict[str, float] = {}  # the seconds in a bare 1, for the columns that name a unit

    def read(self, columns: dict[str, pd.Series], elapsed: pd.Series | None = None) -> dict[str, pd.Series]:
        """Seconds for `submit`, `eligible`, `start` and `end`, with NaN for words such as "Unknown".

        In the hour that repeats in autumn, the reading that agrees with the elapsed time wins.
        """
        early = {}
        late = {}
        for name, values in columns.items():
            early[name], late[name] = self.readings(values, columns, self.units.get(name, 1))
        if elapsed is not None and any((late[name] > early[name]).any() for name in columns):
            _choose_readings(early, late, elapsed.fillna(0))
        return early

    def readings(
        self, values: pd.Series, columns: dict[str, pd.Series], unit: float = 1
    ) -> tuple[pd.Series, pd.Series]:
        """The earliest and the latest moment that each value may mean. `columns` show the order of dates."""
        if values.dtype.kind == "M":
            return self._localise(values)
        bare = values.astype(float) if values.dtype.kind in "iuf" else numbers(values)
        if self.options.date_format not in (None, "%s") and values.dtype.kind == "O":
            bare = bare.where(bare < 0)
        if (
            self.options.date_format is None
            and values is columns.get("submit")
            and are_day_numbers(bare.dropna())
        ):
            place = bare.first_valid_index()
            raise InputError(
                f"{self.facts.where(place)}: {bare[place]} looks like a spreadsheet's day number; "
                'save dates as text, or set date_format = "%s"'
            )
        bare = bare * unit
        early = late = unix_seconds(bare)
        if bare.max() > EARLIEST_UNIX_TIME:
            self.facts.epoch = 0
            early = late = early.where(bare > 0)
        texts = values[bare.isna() & values.notna()].astype("str")
        texts = texts[texts.str.contains(r"\d")]
        zoned = texts.str.contains(_OFFSET)
        for group, utc in ((texts[zoned], True), (texts[~zoned], False)):
            if len(group):
                first, last = self._localise(self._dates(group, utc, columns))
                early = early.fillna(first)
                late = late.fillna(last)
        return early, late

    def _dates(self, texts: pd.Series, utc: bool, columns: dict[str, pd.Series]) -> pd.Series:
        layout = self.options.date_format
        day_first = False
        if layout is None and texts.iloc[:100].str.match(r"\d{4}[-/]\d").any():
            layout = "ISO8601"
            texts = texts.str.replace(" ?(UTC|GMT)$", "Z", regex=True) if utc else texts
        if layout is None:
            day_first = self._is_day_first(columns)
        with warnings.catch_warnings(action="ignore"):
            try:
                if layout is None:
                    layout = guess_datetime_format(texts.iloc[0][:60], dayfirst=day_first)
                    if layout is None or layout.startswith("%d") != day_first:
                        layout = "mixed"
                dates = pd.to_datetime(
                    texts.str[:60], format=layout, errors="coerce", utc=utc, dayfirst=day_first
                )
            except (ValueError, OverflowError, re.error) as error:
                raise InputError(
                    f"{self.facts.where(texts.index[0])}: {str(error).splitlines()[0]}"
                ) from None
        return dates.where(dates.dt.year.between(1970, 2200))

    def _is_day_first(self, columns: dict[str, pd.Series]) -> bool:
        if self.day_first is None:
            texts = pd.concat([values.astype("str") for values in columns.values()])
            parts = texts.str.extract(_DAY_AND_MONTH, flags=re.ASCII).dropna()
            first = parts[0].astype(int)
            second = parts[2].astype(int)
            day_first = (first > 12).any() or (parts[1] == ".").any()
            month_first = (second > 12).any()
            if day_first == month_first and (first != second).any():
                raise InputError(
                    f"{self.facts.where(parts.index[0])}: can't tell the day from the month in dates like "
                    f"{texts.dropna().iloc[0]!r}; {self.remedy}"
                )
            self.day_first = bool(day_first) if day_first != month_first else None
        return bool(self.day_first)

    def _localise(self, dates: pd.Series) -> tuple[pd.Series, pd.Series]:
        self.facts.epoch = 0
        if dates.dt.tz is not None:
            return (_seconds(dates),) * 2
        if self.options.timezone is None:
            self.facts.assume(
                "The log's dates name no time zone, so they are read as UTC; timezone changes that."
            )
            return (_seconds(dates.dt.tz_localize("UTC")),) * 2
        summer, winter = (
            _seconds(dates.dt.tz_localize(self.options.timezone, np.full(len(dates), dst), "shift_forward"))
            for dst in (True, False)
        )
        return np.minimum(summer, winter), np.maximum(summer, winter)


def _choose_readings(early: dict[str, pd.Series], late: dict[str, pd.Series], elapsed: pd.Series) -> None:
    """Put a time's later reading into `early` where that fits the job's other times better."""
    spans = [ends["end"] - starts["start"] for starts in (early, late) for ends in (early, late)]
    errors = [(span - elapsed).abs().fillna(0) for span in spans]
    errors = [error.mask(span < 0, error + _IMPOSSIBLE_S) for error, span in zip(errors, spans, strict=True)]
    starts_late, ends_late = np.divmod(np.argmin(errors, axis=0), 2)
    early["start"] = early["start"].mask(starts_late == 1, late["start"])
    early["end"] = early["end"].mask(ends_late == 1, late["end"])
    for name in ("submit", "eligible"):
        early[name] = late[name].where(late[name] <= early["start"], early[name])


def are_day_numbers(times: pd.Series) -> bool:
    """Spreadsheets count days from 1900, with the time of day as a fraction."""
    return bool(times.between(30_000, 60_000).all() and (times % 1).any())


def _seconds(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
