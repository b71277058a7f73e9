"""Parsing one cell as an amount: a number with its signs, units and bounds, or a duration."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from mlcli.io.numbers import simplify_digits, to_number
from mlcli.io.units import CURRENCY, LONG_CLOCK, SHORT_CLOCK, normalize_currency

_MAX_LENGTH = 60
_PUNCTUATION = str.maketrans("−‐‑‒—’′”″⁄", "-----''\"\"/")
_UNCERTAINTY = re.compile(r"(?<=\d) ?(?:±|\+/-) ?\d[\d.,]*")
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_POWER_OF_TEN = re.compile(r"(?<=\d) ?[x×*] ?10(?:\^([+-]?\d+)|([⁻⁺]?[⁰¹²³⁴-⁹]+))")
_DIGITS = r"(?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?(?:[eE][+-]?\d+)?"
_SINGLE = re.compile(rf"(\D*?)({_DIGITS})(.*)")
# Denominators that measures have. 4/5 and 7/10 are scores, whose unit is /5 or /10.
_FRACTION = re.compile(r"(\D*?)(?:(\d+)[ -])?([1-9]\d?)/(2|3|4|8|16|32|64)(?![\d/])(\D*)")
_RANGE = re.compile(r"(.*?\d[^\d-]*?)( ?– ?| to | ?- ?)(\D{0,4}\d.*)")
_TERM = re.compile(r"(\d+(?:[.,]\d+)?) ?([^\W\d]+\.?|''|['\"])(?:,? and |,? ?)")
_CLOCK = re.compile(
    r"(-)?(?:(\d+)(?: ?(?:days?|d),? |[.:-](?=\d+:\d\d:)))?"
    r"(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)"
    r"(?: ?(?:(h|hrs?|hours?)|mins?|(?:min)?/(?:km|mi)))?"
)
_ISO_DURATION = re.compile(
    r"P(?=.*\d)(?:(\d+)W(?=\d|T))?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
_PREFIX = re.compile(
    r"(?:(?P<below><=?|≤|less than|under|below|up to)|(?P<above>>=?|≥|more than|over|above|from)"
    r"|[~≈]|about|approx\.?|(?-i:ca\.?|c\.)|circa)?(?P<signs>[ (+–-]*)",
    re.IGNORECASE,
)
_SUFFIX = re.compile(
    r"(?:[.,/][-–=]+|(?:st|nd|rd|th)$|\.(?= |$))?(?P<inner>[ )]*\)|\+)?"
    r"(?P<unit> *(?:[^\W\d_]|[°/'\"‰]).{0,24}?)??(?: ago)?"
    r"(?:(?P<above>\+| or more| and over)|(?P<below> or less| and under))?"
    r"(?P<signs>[ )+–-]*)(?:[*†‡]+|(?:\[\w{1,3}\])+|\((?:est\.?|estimated?|approx\.?|p)\))?"
)
_UNDETECTED = re.compile(
    r"< ?(?:lod|loq|lloq|dl|mdl|rl)|bdl|bld|blq|bql|not detected|non-?detect|undetect(?:ed|able)"
    r"|below (?:lod|loq|detection(?: limit)?)",
    re.IGNORECASE,
)


class Amount(NamedTuple):
    """What a cell says, before its column settles what the units mean."""

    # Each number with its suffix as written. They add up, unless they are the ends of a range.
    terms: tuple[tuple[float, str], ...]
    # A currency or percent sign.
    currency: str = ""
    # "<" or ">" where the number is only a bound.
    bound: str = ""
    is_range: bool = False
    # Whether it has the brackets or the dash of accounting format.
    is_accounting: bool = False


def parse_amount(text: str, decimal: str = ".") -> Amount | None:
    if len(text) > _MAX_LENGTH:
        return None
    if not text.isascii() or "^" in text or "+/-" in text:
        text = _POWER_OF_TEN.sub(r"e\1\2", _VULGAR_FRACTION.sub(" ", text))
        text = unicodedata.normalize("NFKC", _UNCERTAINTY.sub("", simplify_digits(text)))
        text = text.translate(_PUNCTUATION).strip()
    if ":" in text:
        return _parse_clock(text)
    if text[:1] == "P" and (iso := _ISO_DURATION.fullmatch(text)):
        terms = zip(iso.groups(), ("week", "day", "h", "min", "s"), strict=True)
        return Amount(((0.0, "s"), *((float(n), unit) for n, unit in terms if n)))
    single = _SINGLE.fullmatch(text)
    if single is None:
        return _parse_zero(text)
    if any(map(str.isdigit, single[3])) or "'" in single[2]:
        several = _parse_fraction(text) or _parse_range(text, decimal) or _parse_sum(text)
        if several:
            return several
    number = to_number(single[2], decimal)
    return None if number is None else _attach_affixes(single[1], number, single[3])


def find_amount(text: str) -> Amount | None:
    """Parse an amount with either decimal mark."""
    return parse_amount(text, ".") or parse_amount(text, ",")


def _attach_affixes(prefix: str, number: float, suffix: str) -> Amount | None:
    affixes = _parse_affixes(prefix, suffix)
    if affixes is None:
        return None
    ((sign, unit),) = affixes.terms
    return Amount(((sign * number, unit),), *affixes[1:])


@lru_cache(4096)
def _parse_affixes(prefix: str, suffix: str) -> Amount | None:
    """Parse what surrounds a number, as the amount that it would make of 1."""
    found = CURRENCY.search(prefix) or CURRENCY.search(suffix)
    before = _PREFIX.fullmatch(CURRENCY.sub("", prefix, 1).strip())
    after = _SUFFIX.fullmatch(CURRENCY.sub("", suffix, 1).rstrip())
    if not (before and after):
        return None
    signs = before["signs"] + (after["inner"] or "") + after["signs"]
    minuses, unit = signs.count("-") + signs.count("–"), after["unit"] or ""
    if signs.count("(") != signs.count(")") or minuses > 1:
        return None
    is_above = before["above"] or after["above"] or after["inner"] == "+"
    return Amount(
        ((-1.0 if minuses or "(" in signs else 1.0, unit),),
        normalize_currency(found[0]) if found else "",
        "<" if before["below"] or after["below"] else ">" if is_above else "",
        is_accounting="(" in signs,
    )


def _parse_zero(text: str) -> Amount | None:
    """Parse the cells without digits that mean nothing is there: `$ -`, and `<LOD`."""
    if _UNDETECTED.fullmatch(text):
        return Amount(((0.0, ""),), bound="<")
    currency = CURRENCY.search(text)
    if currency and currency[0] != "%" and CURRENCY.sub("", text, 1).strip() in ("-", "–"):
        return Amount(((0.0, ""),), normalize_currency(currency[0]), is_accounting=True)
    return None


def _parse_clock(text: str) -> Amount | None:
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    sign, days, hours, minutes, seconds, in_hours = match.groups()
    total = 60 * int(minutes) + float(seconds.replace(",", "."))
    # After days or before h, two parts are hours and minutes.
    is_long = hours or days or in_hours
    total = 3600 * int(hours) + total if hours else 60 * total if is_long else total
    total += 86_400 * int(days or 0)
    return Amount(((-total if sign else total, LONG_CLOCK if is_long else SHORT_CLOCK),))


def _parse_fraction(text: str) -> Amount | None:
    match = _FRACTION.fullmatch(text)
    if match is None or int(match[3]) >= int(match[4]):
        return None
    return _attach_affixes(match[1], int(match[2] or 0) + int(match[3]) / int(match[4]), match[5])


def _parse_range(text: str, decimal: str) -> Amount | None:
    match = _RANGE.fullmatch(text)
    if match is None:
        return None
    low, high = parse_amount(match[1], decimal), parse_amount(match[3], decimal)
    if not (low and high) or len(low.terms + high.terms) > 2:
        return None
    (start, own_unit), (end, unit) = low.terms + high.terms
    currency = low.currency or high.currency
    # A bare 2-1 or 555-1234 is as likely a result or a code.
    if not (unit or currency or match[2].strip() != "-") or (start > end and not own_unit):
        return None
    # In `50k-70k a year`, the end of the second suffix serves both numbers.
    first_unit = unit if unit.startswith(own_unit) else own_unit
    return Amount(((start, first_unit), (end, unit)), currency, is_range=True)


def _parse_sum(text: str) -> Amount | None:
    """Parse several measures that add up, as in `1h 30m`, `7 lb 3 oz` or `5'11"`."""
    if re.fullmatch(r"\d ?' ?\d\d?|\d+ ?h ?[0-5]\d", text):
        text += '"' if "'" in text else "min"
    # With 12 inches or more, these are minutes and seconds.
    if re.search(r"' ?(?:1[2-9]|[2-9]\d)", text):
        return None
    terms = _TERM.findall(text)
    if len(terms) < 2 or _TERM.sub("", text) or len({unit for _, unit in terms}) < len(terms):
        return None
    return Amount(tuple((float(number.replace(",", ".")), unit) for number, unit in terms))
