"""Rates as they are typed or downloaded. The usual window is four hours from 1 March 2024, in Berlin."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.runs._rates import rate_notes, read_rates
from batchcast.experiments.scenarios.sections import EnergySection
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame

HOURS = 4


def total(rates, hours=HOURS):
    """What the one rate makes of a steady kilowatt."""
    [rate] = rates.values()
    return np.diff(np.clip([*rate.times, np.inf], 0, hours * 3_600)) @ rate.values / 3_600


@pytest.fixture
def rates(tmp_path):
    def call(text, key="price_per_kwh", day="2024-03-01", hours=HOURS, **keys):
        given = text
        if isinstance(text, str | bytes):
            given = str(tmp_path / "rate.csv")
            (tmp_path / "rate.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        jobs = pd.DataFrame({"submit": [pd.Timestamp(day)], "runtime": 60, "cores": 1})
        log = from_frame(jobs, timezone="Europe/Berlin")
        return read_rates(EnergySection(**{key: given}, **keys), log, (0, hours * 3_600))

    return call


@pytest.mark.parametrize(
    "text",
    [
        "0,0.1\n2h,0.3\n",
        "00:00-02:00,0.1\n02:00-24:00,0.3\n",
        "Date,Day-ahead price (EUR/MWh)\n2024-03-01 00:00,100\n2024-03-01 02:00,300.0\n",
        "Prices of 2024 in EUR per MWh\n\ntime,price\n2024-03-01T02:00+01:00,300\n2024-02-29T23:00Z,100\n",
        "\ufeffDatum;von;bis;Preis in ct/kWh\r\n"
        "01.03.2024;00:00;02:00;10,0\r\n01.03.2024;02:00;04:00;30\r\n;;;\r\n",
        '"MTU (UTC)","Price [EUR/MWh]","Currency"\n"29.02.2024 23:00 - 01.03.2024 01:00","100.00","EUR"\n'
        '"01.03.2024 00:30 - 01.03.2024 01:00","n/e","EUR"\n'
        '"01.03.2024 01:00 - 01.03.2024 03:00","300.00","EUR"\n',
        "zone\ttime\tprice_eur_per_mwh\tco2\n" + "DE\t1709247600\t100\t7\nDE\t1709254800\t300\t8\n",
        "time,value,unit\n2/29/2024 12:00 PM,$100,USD/MWh\n3/1/2024 2:00 AM,$300,USD/MWh\n"
        "Source: an exchange\n",
        "time,price\n2024-02-29 22:00,n/e\n2024-03-01 00:00,0.1\n2024-03-01 02:00,0.3\nAverage:,0.2\n",
        "time,price\n2024-03-01 01:00 EET,0.1\n2024-03-01 03:00 EET,0.3\n",
        "time,hub,price\n2024-03-01 00:00,HB_WEST,0.1\n2024-03-01 02:00,HB_WEST,0.3\n",
        "time,zone,price\n2024-03-01 00:00,WEST,0.1\n2024-03-01 02:00,WEST,0.3\n",
        "time (UTC),local,price\n2024-02-29 23:00,2024-03-01 00:00 CET,0.1\n"
        "2024-03-01 01:00,2024-03-01 02:00 CET,0.3\n",
        "HourUTC,market,price\n2024-02-29 23:00,Elspot,0.1\n2024-03-01 01:00,Elspot,0.3\n",
        "time (UTC+3),price\n2024-03-01 02:00,0.1\n2024-03-01 04:00,0.3\n",
        "end_utc,start_utc,price\n2024-03-01 01:00,2024-02-29 23:00,0.1\n"
        "2024-03-01 03:00,2024-03-01 01:00,0.3\n",
        "2024-03-01 00:00|0,1\n2024-03-01 02:00|0,3\n",
        "time,source,price\n2024-03-01 00:00,a; b,0.1\n2024-03-01 02:00,a; b,0.3\n",
        '"MTU (CET),""Price [EUR/MWh]"""\n"01.03.2024 00:00 - 01.03.2024 02:00,""100"""\n'
        '"01.03.2024 02:00 - 01.03.2024 04:00,""300"""\n',
    ],
)
def test_spellings_of_one_price_list(rates, text):
    assert total(rates(text)) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("title", "value"),
    [
        ("kg", 0.4),
        ("Carbon intensity gCO₂eq/kWh", 400),
        ("CO2 (g/kWh)", 400),
        ("kg CO2 per MWh", 400),
        ("co2_t_per_mwh", 0.4),
    ],
)
def test_units_of_co2(rates, title, value):
    read = rates(f"time,{title}\n0,{value}\n", "co2_kg_per_kwh")
    assert total(read) == pytest.approx(HOURS * 0.4)
    assert rate_notes(read)[0].endswith("the mean is 0.4 kg for a kWh.")


def test_the_hour_that_repeats_in_autumn_has_two_prices(rates):
    text = "".join(f"2024-10-27 0{hour}:00,{price}\n" for hour, price in ((0, 1), (1, 2), (2, 4), (2, -8)))
    assert total(rates(text, day="2024-10-27", price_unit="per kWh")) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0.1\n30min,0.2\n", "ends 3.5 h before the measured window"),
        ("1h,0.1\n4h,0.2\n", "begins 60 min after"),
        (
            "time,DE,FR\n0,1,2\n",
            r"several columns could hold the values \(DE, FR\); name one in energy.price_column",
        ),
        ("0,1\n0,2\n4h,1\n", "line 2: '0' comes again"),
        ("0,1\n2h,2\n4h,3 or 4\n", "line 3: '3 or 4' is not a number"),
        ("0,1\n2 moons,2\n", "line 2: '2 moons' is not a date"),
        ("01/03/2024,1\n", "can't tell the day from the month .* write them like"),
        ("", "no row has a time and a number"),
    ],
)
def test_unclear_or_short_series_are_refused(rates, text, message):
    with pytest.raises(InputError, match=message):
        rates(text)


def test_grams_without_their_unit_are_refused(rates):
    with pytest.raises(InputError, match="400 kg per kWh is too much CO2"):
        rates("time,co2\n0,400\n", "co2_kg_per_kwh")


def periods(day, minutes):
    """Two days' periods in local time, with a price for each that has decimals and may be negative."""
    start = pd.Timestamp(day, tz="Europe/Berlin")
    edges = pd.date_range(start, start + pd.Timedelta(hours=48), freq=f"{minutes}min")
    prices = np.random.default_rng(0).integers(-5_000, 30_000, len(edges) - 1) / 100
    return list(zip(edges[:-1], edges[1:], prices, strict=True))


def entsoe_old(rows):
    yield '"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"'
    for start, end, price in rows:
        clock_end = start.tz_localize(None) + (end - start)
        yield f'"{start:%d.%m.%Y %H:%M} - {clock_end:%d.%m.%Y %H:%M}","{price:.2f}","EUR"'
        if end.utcoffset() > start.utcoffset():
            yield f'"{start:%d.%m.%Y} 02:00 - {start:%d.%m.%Y} 03:00","",""'


def entsoe_new(rows, labels=("BZN|NL,Without sequence",)):
    def spelled(time):
        hour = pd.Timedelta(hours=1)
        is_near_change = (time - hour).utcoffset() != (time + hour).utcoffset()
        return f"{time:%d/%m/%Y %H:%M:%S}" + (f" ({time:%Z})" if is_near_change else "")

    intraday = "Intraday Period (CET/CEST),Intraday Price (EUR/MWh)"
    yield f"MTU (CET/CEST),Area,Sequence,Day-ahead Price (EUR/MWh),{intraday}"
    for start, end, price in rows:
        for extra, label in enumerate(labels):
            yield f"{spelled(start)} - {spelled(end)},{label},{price + 10 * extra:.2f},,7"


def entsoe_auctions(rows):
    return entsoe_new(rows, ("BZN|AT,Sequence Sequence 1", "BZN|AT,Sequence Sequence 2"))


def entsoe_areas(rows):
    return entsoe_new(rows, ("BZN|NO1,Without sequence", "BZN|NO2,Without sequence"))


def nord_pool(rows, areas=("SE3",)):
    yield "Delivery Start (CET);Delivery End (CET);" + ";".join(f"{area} Price (EUR)" for area in areas)
    for start, end, price in rows:
        prices = ";".join(f"{price + 10 * extra:.2f}" for extra in range(len(areas)))
        yield f"{start:%d.%m.%Y %H:%M:%S};{end:%d.%m.%Y %H:%M:%S};{prices}"


def nord_pool_areas(rows):
    return nord_pool(rows, ("DK1", "DK2"))


def nord_pool_old(rows):
    yield from ("Elspot Prices in DKK/MWh;;;", "Data was last updated 31-12-2025;;;", ";Hours;SYS;Oslo")
    for start, end, price in rows:
        yield f"{start:%d-%m-%Y};{start:%H}\u00a0-\u00a0{end:%H};{price:.2f};{price + 10:.2f}".replace(
            ".", ","
        )


@pytest.mark.parametrize("day", ["2025-03-29", "2025-10-25"])
@pytest.mark.parametrize(
    ("layout", "minutes", "column", "extra"),
    [
        (entsoe_old, 60, [], 0),
        (entsoe_old, 15, [], 0),
        (entsoe_new, 60, [], 0),
        (entsoe_new, 15, [], 0),
        (entsoe_auctions, 15, [], 0),
        (entsoe_auctions, 15, "sequence 2", 10),
        (entsoe_areas, 15, "NO2", 10),
        (entsoe_areas, 60, ["BZN|NO1", "day-ahead"], 0),
        (nord_pool, 15, [], 0),
        (nord_pool_areas, 60, "dk2", 10),
        (nord_pool_areas, 60, "column 3", 0),
        (nord_pool_old, 60, "Oslo", 10),
    ],
)
def test_downloads_over_both_clock_changes(rates, day, layout, minutes, column, extra):
    rows = periods(day, minutes)
    [rate] = rates("\n".join(layout(rows)), day=day, hours=48, price_column=column).values()
    assert rate.times.tolist() == list(range(0, 48 * 3_600, 60 * minutes))
    assert rate.values == pytest.approx([(price + extra) / 1_000 for _, _, price in rows])
    assert "no value" not in rate.note


def test_nord_pools_old_files_are_not_in_utf8(rates):
    text = "\n".join(nord_pool_old(periods("2025-03-20", 60)))
    as_saved = rates(text.encode("latin-1"), day="2025-03-20", price_column="SYS")
    assert total(as_saved) == total(rates(text, day="2025-03-20", price_column="SYS"))


def test_entsoe_puts_the_day_first(rates):
    rows = periods("2025-02-03", 60)
    read = rates("\n".join(entsoe_new(rows)), day="2025-02-03")
    assert total(read) == pytest.approx(sum(price for _, _, price in rows[:HOURS]) / 1_000)


@pytest.mark.parametrize(
    ("layout", "column", "message"),
    [
        (
            entsoe_areas,
            [],
            r"line 3: .* comes again .* name one of BZN\|NO1, BZN\|NO2 in energy.price_column",
        ),
        (nord_pool_areas, [], r"several columns .*DK1 Price \(EUR\), DK2 Price \(EUR\)\); name one in"),
        (entsoe_areas, "NO3", r"no column or area is called 'NO3'; it has Day-ahead.* for BZN\|NO1, BZN"),
    ],
)
def test_one_of_several_areas_must_be_named(rates, layout, column, message):
    with pytest.raises(InputError, match=message):
        rates("\n".join(layout(periods("2024-03-01", 60))), price_column=column)


@pytest.mark.parametrize("life_cycle", ["LCA", "Life cycle"])
def test_electricity_maps(rates, life_cycle):
    title = "Carbon intensity gCO₂eq/kWh"
    text = (
        f"Datetime (UTC),Zone id,{title} (direct),{title} ({life_cycle}),Carbon-free percentage (CFE%),"
        "Data source\n2024-02-29 23:00:00,SE,2,30,99,a; b\n2024-03-01T02:00:00,SE,0,10,100,a; b\n"
    )
    usual = rates(text, "co2_kg_per_kwh")
    assert total(usual) == pytest.approx(0.1)
    assert f"({life_cycle}) of rate.csv is read as g per kWh" in rate_notes(usual)[0]
    assert "(direct) instead, set energy.co2_column" in rate_notes(usual)[0]
    assert total(rates(text, "co2_kg_per_kwh", co2_column="direct")) == pytest.approx(0.006)


def test_missing_values_are_pointed_out_and_too_many_refused(rates):
    text = "time,price\n0,0.1\n1h,n/e\n{},0.2\n4d,0.2\n"
    assert "no value for 2 h, so the one before holds" in rate_notes(rates(text.format("3h")))[0]
    with pytest.raises(InputError, match="has no value for 47 h of the measured window"):
        rates(text.format("2d"), hours=96)


@pytest.mark.parametrize(
    ("given", "keys", "value"),
    [
        ("time,price\n0,85\n", {"price_unit": "EUR/MWh"}, 0.085),
        ("time,price\n0,25\n", {"price_unit": "ct/kWh"}, 0.25),
        ("time,price per MWh\n0,85\n", {"price_unit": "per kWh"}, 85),
        ("time,SEK/kWh\n0,4.5\n", {}, 4.5),
        ("time,öre/kWh\n0,450\n", {}, 4.5),
        ("time,Ft/kWh\n0,70\n", {}, 70),
        ("time,price\n0,25\n", {"currency": "JPY"}, 25),
        ("time,Price (HUF/MWh)\n0,42000\n", {}, 42),
        ("Delivery Start (CET);NO4 Price (NOK)\n01.03.2024 00:00:00;9.5\n", {}, 0.0095),
        (25, {"currency": "¥"}, 25),
        (3.5, {"price_unit": "per kWh"}, 3.5),
        ("time,co2\n0,400\n", {"key": "co2_kg_per_kwh", "co2_unit": "g/kWh"}, 0.4),
    ],
)
def test_stated_or_plausible_units(rates, given, keys, value):
    assert total(rates(given, **keys)) == pytest.approx(HOURS * value)


@pytest.mark.parametrize(
    ("given", "keys", "message"),
    [
        ("time,Price (EUR)\n0,45\n", {}, "a mean of 45 is implausible as a price per kWh; state the unit"),
        ("time,price_per_kwh\n0,85\n", {}, "implausible"),
        ("time,price\n0,0\n1h,0\n2h,0\n3h,-40\n", {}, "implausible"),
        ("time,SpotPriceDKK\n0,60\n", {}, "implausible"),
        ("time,price\n0,40\n", {"currency": "SEK"}, "implausible"),
        ("time,price (HUF)\n0,42000\n", {}, "implausible"),
        ("time,price\n0,12000\n", {"currency": "JPY"}, "implausible"),
        (
            "Delivery Start (CET);Price (EUR)\n01.03.2024 00:00:00;0.09\n",
            {},
            "implausible as a price per MWh",
        ),
        ("time,SEK/MWh\n0,450\n", {"currency": "€"}, "the prices are in SEK, but energy.currency is €"),
        ("time,price\n0,85\n", {"price_unit": "EUR"}, "energy.price_unit: 'EUR' is not a unit like"),
        (85, {}, r"energy.price_per_kwh: 85 is a lot for a kWh. If it is for a MWh, write 0.085"),
        (85, {"price_unit": "EUR/MWh"}, "a number can't be a price per MWh; write 0.085"),
        (400, {"key": "co2_kg_per_kwh"}, "400 kg per kWh is too much CO2. If it is in grams, write 0.4"),
        (0.4, {"key": "co2_kg_per_kwh", "co2_unit": "g"}, "energy.co2_unit: 'g' is not a unit like"),
    ],
)
def test_implausible_rates_ask_for_their_unit(rates, given, keys, message):
    with pytest.raises(InputError, match=message):
        rates(given, **keys)


def test_a_file_is_read_again_only_if_it_or_its_meaning_has_changed(rates):
    first = rates("00:00,0.1\n02:00,0.3\n")
    assert rates("00:00,0.1\n02:00,0.3\n")["cost"].times is first["cost"].times
    assert total(rates("00:00,0.2\n02:00,0.3\n")) == pytest.approx(1.0)
    assert total(rates("00:00,0.2\n02:00,0.3\n", day="2024-03-01 01:00")) == pytest.approx(1.1)
