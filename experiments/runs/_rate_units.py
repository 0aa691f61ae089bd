"""The units of prices and CO2 rates, and whether figures are plausible in them."""

import re
from typing import NamedTuple

_KWH = {"w": 0.001, "kw": 1, "mw": 1_000, "gw": 1_000_000}  # in an hour of each
_KILOGRAMS = {"g": 0.001, "gram": 0.001, "kg": 1, "kilogram": 1, "t": 1_000, "tonne": 1_000, "lb": 0.45359237}
_PER_ENERGY = re.compile(r"(?:/|(?<![a-z])p(?:er|ro)|_)[ _]*\(?([kmg]?w)h|(?<![a-z])([kmg]w)h")
_MASS = re.compile(rf"(?<![a-z])({'|'.join(_KILOGRAMS)})s?(?:co2\w*?)?(?![a-z])")
_HUNDREDTHS = re.compile(r"(?<![a-z])(c|ct|cts|(?:euro)?cents?|snt|p|pence|öre|øre|ore|rp|rappen)(?![a-z])|¢")

# Roughly how much of each currency a euro buys. It only has to tell a price from one 100 times as high.
_CURRENCIES = {
    1: "EUR USD GBP CHF $ euro euros",
    2: "AUD CAD NZD SGD BGN BAM",
    5: "PLN RON BRL ILS MYR SAR AED QAR zł lei",
    10: "DKK NOK SEK CNY rmb HKD kr öre øre",
    25: "CZK MXN ZAR kč",
    50: "TRY TWD THB UAH PHP EGP MKD",
    150: "JPY INR ISK RUB RSD KES ¥ 円 yen ₹",
    400: "HUF ft PKR KZT",
    1_500: "KRW CLP ARS NGN ₩",
    25_000: "COP IDR VND",
}
_PER_EURO = {name: amount for amount, names in _CURRENCIES.items() for name in names.split()}
_MOST_EUROS = 1.5  # for a kWh, on average; the dearest months on the exchanges came to under half of that
MOST_CO2_KG = 2  # for a kWh; lignite gives about 1.2


class Unit(NamedTuple):
    """The unit of a rate's figures."""

    factor: float  # gives whole currency, or kg, for a kWh
    name: str


def plain(title: str) -> str:
    """A title in the spelling that the patterns here have."""
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z]{3})", " ", title).lower().replace("₂", "2")


def names_energy(texts: list[str]) -> bool:
    """Whether one of the texts says for how much energy the figures are."""
    return bool(_first(_PER_ENERGY, texts))


def names_mass(texts: list[str]) -> bool:
    """Whether one of the texts has a unit of mass."""
    return bool(_first(_MASS, texts))


def _first(pattern: re.Pattern[str], texts: list[str]) -> str | None:
    """What a pattern finds in the column's own title, or else in the texts that follow it."""
    found = next(filter(None, map(pattern.search, map(plain, texts))), None)
    return found and found[found.lastindex or 0]


def _per_energy(texts: list[str]) -> Unit:
    unit = _first(_PER_ENERGY, texts) or "kw"
    return Unit(1 / _KWH[unit], f"per {unit.upper().replace('K', 'k')}h")


def price_unit(texts: list[str]) -> Unit:
    """The unit that the texts name, the first of them before the others; by default, currency per kWh."""
    per = _per_energy(texts)
    # A lone letter elsewhere may be anything, so cents count only next to the unit of energy.
    beside = [
        text[max(found.start() - 12, 0) : found.end()]
        for text in map(plain, texts)
        if (found := _PER_ENERGY.search(text))
    ]
    if _first(_HUNDREDTHS, beside[:1] or texts[:1]):
        return Unit(per.factor / 100, f"cents {per.name}")
    return Unit(per.factor, f"a price {per.name}")


def co2_unit(texts: list[str]) -> Unit:
    """The unit that the texts name, the first of them before the others; by default, kg per kWh."""
    per = _per_energy(texts)
    mass = _first(_MASS, texts) or "kg"
    return Unit(per.factor * _KILOGRAMS[mass], f"{mass} {per.name}")


def currency_in(texts: list[str]) -> str | None:
    """The first currency that the texts name: its code, or else a word or sign that may mean several."""
    for word in re.findall(
        r"[^\W\d_]+|\S", plain(" ".join(texts)).replace("€", " eur ").replace("£", " gbp ")
    ):
        if word.upper() in _PER_EURO:
            return word.upper()
        if word in _PER_EURO:
            return word
    return None


def are_different(currency: str | None, other: str | None) -> bool:
    """Whether two currencies are both known by their codes, and are not the same."""
    return currency != other and all(name and name.isupper() for name in (currency, other))


def most_price(currency: str | None) -> float:
    """The highest mean price of a kWh that is believed. An unknown currency gets some leeway."""
    return _MOST_EUROS * _PER_EURO.get(currency or "", 2)
