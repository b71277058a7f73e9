"""Currencies, units of measure, and suffixes for thousands and millions."""

import re
from functools import lru_cache

_CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|JPY|INR|CNY|RMB|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|BRL|MXN"
    "|ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|ILS|PKR|BDT|LKR|IDR|MYR|SGD|HKD|TWD|THB|VND|KRW|PHP"
)
# A percent sign stands where a currency does. R12 is a code, and R 12 is an amount in rand.
CURRENCY = re.compile(
    r"(?:US|AU|CA|NZ|HK|MX|NT|[ACRS])?\$|[%£¥฿₠-₿円元원]"
    rf"|(?<![^\W\d])(?:(?:{_CURRENCY_CODES}|[kK]r|Rs|Rp|S?Fr|zł|Kč|TL|lei|руб|(?i:euros?|dollars?))"
    r"(?![^\W\d])\.?|RM?(?= $))"
)
_SAME_CURRENCY = {"usd": "$", "us$": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£"}
_SAME_CURRENCY |= {"inr": "₹", "r": "R", "rs": "₹", "jpy": "¥", "pln": "zł", "czk": "Kč"}


def _expand(sizes: dict[str, float]) -> dict[str, tuple[str, float]]:
    """Map each spelling to the first of its kind, and to its size."""
    return {
        spelling: (spellings.partition("|")[0], size)
        for spellings, size in sizes.items()
        for spelling in spellings.split("|")
    }


MAGNITUDES = _expand(
    {"k|thousand|tsd": 1e3, "万": 1e4, "lakh|lac": 1e5, "m|mm|mn|mil|mio|mln|million": 1e6}
    | {"cr|crore": 1e7, "億|亿": 1e8, "b|bn|mrd|billion": 1e9, "t|tn|trillion": 1e12}
)
TIME = _expand(
    {"ms|msec|millisecond": 1e-3, "s|sec|second": 1, "min|m|mn|minute": 60, "h|hr|hrs|hour": 3600}
    | {"day|d": 86_400, "week|w|wk|wks": 604_800, "month|mo|mos|mth": 2_629_800}
    | {"year|y|yr|yrs|annum": 31_557_600}
)
_LENGTH = _expand(
    {"mm": 1e-3, "cm": 0.01, "m|meter|metre": 1, "km|kms|kilometer|kilometre": 1e3}
    | {"in|inch|inche|\"|''": 0.0254, "ft|foot|feet|'": 0.3048, "yd|yard": 0.9144}
    | {"mi|mile": 1609.344}
)
_MASS = _expand(
    {"μg|ug|mcg": 1e-6, "mg": 1e-3, "g|gr|gm|gram": 1, "kg|kgs|kilo|kilogram": 1e3, "t|tonne": 1e6}
    | {"oz|ounce": 28.349523125, "lb|lbs|pound": 453.59237, "st|stone": 6350.29318}
)
_AREA = _expand(
    {"m2|sqm|sq m": 1, "sq ft|sqft|ft2": 0.09290304, "sq yd|sq yard": 0.83612736}
    | {"acre|ac": 4046.8564224, "ha|hectare": 1e4, "km2|sq km": 1e6}
)
_VOLUME = _expand({"ml|cc|cm3": 1e-3, "cl": 0.01, "dl": 0.1, "l|ltr|liter|litre": 1, "m3": 1e3})
_BYTES = _expand(
    {"byte|b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
)
# A lone m is a length, so length comes before time.
DIMENSIONS = (_LENGTH, TIME, _MASS, _AREA, _VOLUME, _BYTES)
# The units of m:ss and of h:mm:ss, whose numbers are in seconds.
SHORT_CLOCK, LONG_CLOCK = ":", "::"
_RATE = re.compile(r"^(?:per |an? |/ ?)")


def normalize_currency(sign: str) -> str:
    name = sign.rstrip(".")
    folded = name.casefold()
    return _SAME_CURRENCY.get(folded.removesuffix("s") if len(name) > 3 else folded, name)


@lru_cache(4096)
def normalize_unit(unit: str) -> str:
    """Drop stops, plurals and letter case, which a short unknown unit such as mW keeps."""
    unit = " ".join(unit.replace(".", " ").split())
    if rate := _RATE.match(unit.lower()):
        period = normalize_unit(unit[rate.end() :])
        return "/" + (TIME[period][0] if period in TIME and period != "m" else period)
    folded = unit.lower()
    if len(unit) > 3:
        return folded.removesuffix("s")
    return folded if any(folded in dimension for dimension in DIMENSIONS) else unit


def is_known_unit(unit: str) -> bool:
    """Say whether a suffix is a measure or a magnitude of this module, a rate, or nothing."""
    name = normalize_unit(unit)
    is_listed = any(name.lower() in sizes for sizes in (*DIMENSIONS, MAGNITUDES))
    return is_listed or name in ("", SHORT_CLOCK, LONG_CLOCK) or name[0] in "/°"


def convert_unit(unit: str, to: str) -> float | None:
    """Find how many of `to` make one `unit`. None if they don't measure the same thing."""
    if unit == to:
        return 1.0
    sizes = next((dimension for dimension in DIMENSIONS if to in dimension), {})
    return sizes[unit][1] / sizes[to][1] if unit in sizes else None


def _get_first_word(unit: str) -> str:
    return re.split(r"[ /]", unit.strip())[0]


def split_magnitude(unit: str) -> tuple[float, str]:
    """Split a suffix such as `k miles` into 1000 and the unit. The factor is 1 if it has none."""
    first = _get_first_word(unit)
    found = MAGNITUDES.get(normalize_unit(first).lower())
    return (found[1], unit.strip()[len(first) :]) if found else (1.0, unit)


def is_certain_magnitude(unit: str) -> bool:
    """Say whether a suffix multiplies, as in 5k or 2 million, and is no unit, as in 5 m or 9 K."""
    first = _get_first_word(unit).rstrip(".")
    is_word = first.lower() not in ("k", "m", "mm", "mn", "mil", "b", "t", "cr")
    return split_magnitude(first)[0] > 1 and (is_word or first == "k" or unit[0] in "KM")
