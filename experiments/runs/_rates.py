"""What a kWh costs and emits: a number in the scenario, or a series from a file."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from batchcast.experiments.runs import _rate_units as units
from batchcast.experiments.scenarios.sections import EnergySection
from batchcast.sim import Cluster
from batchcast.sim.api.rates import announce_rates
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import DAY, format_duration

if TYPE_CHECKING:
    from batchcast.workloads.readers.tables.series import TimeSeries

_Window = tuple[float, float]

_KINDS = {"cost": "price", "co2_kg": "co2"}  # what policies call the rate behind each metric
_MOST_UNCOVERED = 0.05  # the share of the window for which the last value may hold on
_MOST_MISSING = 0.25  # the share for which values may be missing in between, if that is over a day
_BACKLOG_S = 90 * DAY  # for which times of day repeat after the last submission
_TOO_CHEAP = 1 / 3_000  # of the highest price that is believed: such figures are probably per kWh already
_NORD_POOL = re.compile(r"DELIVERY START \(\w+\)")  # its titles leave out that prices are per MWh

# The last series of each kind, with all that it was read from. A sweep's replays would each read it again.
_last_read: dict[bool, tuple[tuple, "TimeSeries"]] = {}


class Rate(NamedTuple):
    """What a kWh costs or emits."""

    times: np.ndarray
    values: np.ndarray  # each holds from its time on
    note: str = ""  # how a file was read


def read_rates(section: EnergySection, workload: Workload, window: _Window) -> dict[str, Rate]:
    """The rate for each of the metrics "cost" and "co2_kg" that the scenario gives one for."""
    rates = {}
    if section.price_per_kwh is not None:
        rates["cost"] = _price(section, section.price_per_kwh, workload, window)
    if section.co2_kg_per_kwh is not None:
        rates["co2_kg"] = _co2(section, section.co2_kg_per_kwh, workload, window)
    return rates


def show_rates(rates: dict[str, Rate], section: EnergySection, cluster: Cluster) -> None:
    """Let the policies read the rates, as far ahead as they are known."""
    series = {_KINDS[metric]: (rate.times, rate.values) for metric, rate in rates.items()}
    announce_rates(cluster, series, section.known_ahead)


def rate_notes(rates: dict[str, Rate]) -> list[str]:
    """Sentences that say which column of each file was read, and in which unit."""
    return [rate.note for rate in rates.values() if rate.note]


def _price(section: EnergySection, given: float | str, workload: Workload, window: _Window) -> Rate:
    stated = section.price_unit
    if stated and not units.names_energy([stated]):
        raise InputError(f'energy.price_unit: {stated!r} is not a unit like "EUR/MWh" or "ct/kWh"')
    currency = units.currency_in([section.currency])
    if not isinstance(given, str):
        if not stated and given > units.most_price(currency):
            raise InputError(
                f"energy.price_per_kwh: {given:g} is a lot for a kWh. "
                f"If it is for a MWh, write {given / 1_000:g}. "
                'If it is right, set energy.currency, or energy.price_unit = "per kWh"'
            )
        return _constant("energy.price_per_kwh", given, units.price_unit([stated]))

    file = Path(given)
    series = _series(file, False, section, workload, window)
    texts = [stated] if stated else [series.title, series.context]
    own_currency = units.currency_in([stated, series.title])
    if units.are_different(own_currency, currency):
        raise InputError(
            f"{file}: the prices are in {own_currency}, but energy.currency is {section.currency}"
        )
    is_nord_pool = not units.names_energy(texts) and bool(_NORD_POOL.fullmatch(series.time_title))
    unit = units.price_unit([*texts, "per MWh"] if is_nord_pool else texts)
    typical = np.abs(series.values).mean()
    most = units.most_price(own_currency or currency or units.currency_in(texts))
    is_converted = is_nord_pool and typical * unit.factor < most * _TOO_CHEAP  # perhaps by the user
    if not stated and (typical * unit.factor > most or is_converted):
        raise InputError(
            f"{file}: a mean of {typical:.4g} is implausible as {unit.name}; "
            'state the unit, as in energy.price_unit = "EUR/MWh", "ct/kWh" or "EUR/kWh"'
        )
    return _rate(file, series, unit, window, "")


def _co2(section: EnergySection, given: float | str, workload: Workload, window: _Window) -> Rate:
    stated = section.co2_unit
    if stated and not (units.names_mass([stated]) and units.names_energy([stated])):
        raise InputError(f'energy.co2_unit: {stated!r} is not a unit like "g/kWh" or "t/MWh"')
    if not isinstance(given, str):
        if not stated and given > units.MOST_CO2_KG:
            raise InputError(
                f"energy.co2_kg_per_kwh: {given:g} kg per kWh is too much CO2. If it is in grams, write "
                f'{given / 1_000:g}. If it is right, set energy.co2_unit = "kg/kWh"'
            )
        return _constant("energy.co2_kg_per_kwh", given, units.co2_unit([stated]))

    file = Path(given)
    series = _series(file, True, section, workload, window)
    unit = units.co2_unit([stated] if stated else [series.title, series.context])
    typical = series.values.mean()
    if not stated and typical * unit.factor > units.MOST_CO2_KG:
        raise InputError(
            f"{file}: {typical:.4g} {unit.name} is too much CO2; "
            'state the unit, as in energy.co2_unit = "g/kWh"'
        )
    return _rate(file, series, unit, window, " kg")


def _constant(key: str, value: float, unit: units.Unit) -> Rate:
    """A number is in its key's unit, as reports show it. A stated unit can only confirm that."""
    if unit.factor != 1:
        raise InputError(f"{key}: a number can't be {unit.name}; write {value * unit.factor:g}, with no unit")
    return Rate(np.zeros(1), np.array([value]))


def _series(
    file: Path, is_co2: bool, section: EnergySection, workload: Workload, window: _Window
) -> "TimeSeries":
    from batchcast.workloads.readers.text.files import LogFile

    if not file.is_file():
        raise InputError(f"energy: a rate is a number or a CSV file, but there is no file {file}")
    text = [hashlib.sha256(chunk.encode()).digest() for chunk in LogFile(file).chunks()]
    source = (text, file, section, workload.origin, workload.timezone, workload.period, window)
    if is_co2 not in _last_read or _last_read[is_co2][0] != source:
        _last_read[is_co2] = source, _read_series(file, is_co2, section, workload, window)
    return _last_read[is_co2][1]


def _read_series(
    file: Path, is_co2: bool, section: EnergySection, workload: Workload, window: _Window
) -> "TimeSeries":
    from batchcast.workloads.readers.tables.series import read_series
    from batchcast.workloads.readers.tables.series_choice import Wanted
    from batchcast.workloads.readers.text.files import LogFile

    if is_co2:
        wanted = Wanted(_is_co2, section.co2_column, "energy.co2_column")
    else:
        wanted = Wanted(_is_price, section.price_column, "energy.price_column")
    series = read_series(LogFile(file), workload, window, wanted)
    _check_coverage(file, series, window)
    if series.repeats:  # policies act outside the window too, and look ahead from there
        end = max(window[1], workload.period[1]) + section.known_ahead + _BACKLOG_S
        return read_series(LogFile(file), workload, (0.0, end), wanted)
    return series


def _is_co2(title: str) -> bool:
    title = units.plain(title)
    return bool(re.search("co2|carbon|emission|intensity", title)) and not re.search("%|percent", title)


def _is_price(title: str) -> bool:
    return bool(re.search(r"pri[cxs]|preis|tariff|cost|(/|per )[km]wh", title.lower())) and not _is_co2(title)


def _rate(file: Path, series: "TimeSeries", unit: units.Unit, window: _Window, whole_unit: str) -> Rate:
    values = series.values * unit.factor
    column = f"{series.title} of {file.name}" if series.title else f"of numbers in {file.name}"
    mean = np.average(values, weights=np.diff(np.clip([*series.times, np.inf], *window)))
    notes = [f"Column {column} is read as {unit.name}; the mean is {mean:.3g}{whole_unit} for a kWh."]
    if series.missing_s:
        notes.append(f"It has no value for {format_duration(series.missing_s)}, so the one before holds on.")
    return Rate(series.times, values, " ".join([*notes, *series.remarks]))


def _check_coverage(file: Path, series: "TimeSeries", window: _Window) -> None:
    """A series must begin by the window's start. Its last value holds for one more step, and a little."""
    if series.times[0] > window[0]:
        late = format_duration(series.times[0] - window[0])
        raise InputError(
            f"{file}: begins {late} after the measured window does; add earlier values, or set measure.from"
        )
    if series.missing_s > max(DAY, _MOST_MISSING * (window[1] - window[0])):
        raise InputError(
            f"{file}: has no value for {format_duration(series.missing_s)} of the measured window; "
            "fill the gaps, or set measure.from and measure.to"
        )
    steps = np.diff(series.times)
    if series.repeats or not len(steps):
        return
    uncovered = window[1] - series.times[-1]
    if uncovered - max(np.median(steps), steps[-1]) > _MOST_UNCOVERED * (window[1] - window[0]):
        raise InputError(
            f"{file}: ends {format_duration(uncovered)} before the measured window does; "
            "add rows, or set measure.to"
        )
