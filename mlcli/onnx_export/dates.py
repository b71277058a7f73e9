"""Reading the usual spellings of dates, and the calendar, as arithmetic.

The conversions between days and dates follow Hinnant, "chrono-Compatible Low-Level Date
Algorithms": a year starts in March, and the calendar repeats every 400 years.
"""

from collections.abc import Callable

import numpy as np

from mlcli.core.formatting import quote
from mlcli.io import date_format, date_spellings
from mlcli.io.date_format import DateFormat
from mlcli.io.encoders import DateEncoder
from mlcli.onnx_export.graph import Tensor
from mlcli.onnx_export.strings import make_pattern, map_patterns, match, replace_with_spaces, split

_DAY, _HOUR = 86_400, 3600
# The days in 400 years, and from 1 March of the year 0 to 1970.
_ERA, _EPOCH = 146_097, 719_468
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_NAME = "[A-Za-z]{3,9}"
_YEAR_FIRST = r"\d{4}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
_BY_ORDER = r"\d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.)(?:\d\d|\d{4})"
_NAMED = rf"\d\d?[ /-]{_NAME}[ /-](?:\d\d|\d{{4}})|{_NAME} \d\d?,? \d{{4}}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_TIME = f"{_CLOCK}(?: [AaPp][Mm])?"
_ZONE = r"Z| UTC| ?[+-]\d\d(?::?\d\d)?"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:{_ZONE})?"


def convert_counts(own: DateFormat, counts: Tensor) -> Tensor:
    """Convert serial days or Unix times to seconds."""
    low, high, step, origin = date_format.NUMBERINGS[own.numbering]
    seconds = ((counts - origin) * step * 1000).apply("Round") / 1000
    return ((counts >= low / 10) & (counts <= 2 * high)).choose(seconds, np.nan)


def read_dates(encoder: DateEncoder, text: Tensor) -> Tensor:
    """Read seconds since 1970. Another spelling stops the run, as a blank would mislead."""
    own = encoder.format or DateFormat()
    words = "".join(f"|{make_pattern(word, True)}" for word in own.missing_words)
    is_blank = match(text, rf"\s*(?:\D*|#.*|{date_format.NO_DATE.pattern}{words})\s*")
    digits = {"digits": r"\d{5,8}", "month": r"\d{6}|\d{8}"}.get(own.numbering, r"\d{8}")
    day = rf"(?:{_YEAR_FIRST}|{_BY_ORDER}|{_NAMED})(?:,? {_TIME})?|{_ISO}"
    is_known = match(text, rf" *(?:{day}|\d{{4}}-\d\d|(?:{digits})(?:\.0)?|{_TIME}) *")
    text = (is_known & ~is_blank).choose(text, "1970-01-01")
    text = match(text, f" *{_TIME} *").choose(
        text.graph.apply("StringConcat", "1970-01-01 ", text), text
    )
    fields = _split_fields(text)
    days, is_day = _read_day(encoder, text, fields)
    seconds, is_time = _read_time(encoder, text, fields, days)
    for placeholder in own.placeholders:
        is_blank |= (seconds // _DAY).equals(placeholder)
    message = f"{quote(encoder.column)} has a date that is impossible, or not written as 2024-03-31"
    seconds = seconds.require(is_blank | (is_known & is_day & is_time), message)
    return is_blank.choose(np.nan, seconds)


def _split_fields(text: Tensor) -> Tensor:
    """Split a date into three fields, and then those of the time and the zone, as numbers."""
    # A later point begins the fraction of a second.
    pieces = split(text, 4, ".")
    undotted = pieces[0].append(" ").append(pieces[1]).append(" ").append(pieces[2])
    text = match(text, r" *\d+\.\d+\..*:.*\..*").choose(
        undotted.append(".").append(pieces[3]),
        match(text, r" *\d+\.\d+\..*").choose(undotted, text),
    )
    for mark in "TZ":
        # A month's name may have these letters too.
        is_marked = match(text, rf"[^A-Za-z]*\d{mark}.*")
        text = is_marked.choose(replace_with_spaces(text, mark, 2), text)
    for mark, most in {"-": 3, "/": 2, ":": 3, ",": 2, "+": 1}.items():
        text = replace_with_spaces(text, mark, most)
    words, months = split(text, 8), _MONTHS.split()
    names = [(f"(?i:{name})", months.index(own) + 1) for name, own in date_spellings.MONTHS.items()]
    return match(words, r"[\d.]+").choose(words, "0").cast() + map_patterns(words, names)


def _read_day(encoder: DateEncoder, text: Tensor, fields: Tensor) -> tuple[Tensor, Tensor]:
    """Read the days since 1970, and whether there is such a day."""
    own = encoder.format or DateFormat()
    is_compact, number = match(text, r" *\d+(?:\.0)? *"), fields[0]
    if own.numbering == "month":
        number = (number < 1e6).choose(number * 100 + 1, number)
    # The last field of 31122023 is the year, and that of 311223 or 20231231 has two digits.
    unit = (number >= 1e6).choose(1e4, 100) if own.numbering == "digits" else 100
    first = is_compact.choose(number // unit // 100, fields[0])
    second = is_compact.choose(number // unit % 100, fields[1])
    third = is_compact.choose(number % unit, match(text, r" *\d+-\d+ *").choose(1, fields[2]))
    has_full_year = match(text, r" *\d{4}\D.*") | (is_compact & (first > 99))
    by_order = ~has_full_year & ~match(text, rf" *(?:{_NAMED}).*")
    is_year_first, is_month_first = has_full_year, match(text, f" *{_NAME}.*")
    if encoder.order == "year-first":
        is_year_first |= by_order
    elif encoder.order == "month-first":
        is_month_first |= by_order
    year, month = is_year_first.choose(first, third), is_month_first.choose(first, second)
    day = is_year_first.choose(third, is_month_first.choose(second, first))
    if own.has_mixed_order:
        swaps = by_order & (month > 12)
        month, day = swaps.choose(day, month), swaps.choose(month, day)
    is_short = ~has_full_year & (year < 100) & ~match(text, r" *\w+\W+\w+\W+\d{4}.*")
    year = is_short.choose(own.last_year - (own.last_year - year) % 100, year)
    days = _count_days(year, month, day)
    found_month, found_day = _find_month_and_day(days)
    is_day = found_month.equals(month) & found_day.equals(day)
    # Without an order from training, 03/04/2024 is ambiguous.
    return days, is_day if encoder.order else is_day & (~by_order | month.equals(day))


def _read_time(
    encoder: DateEncoder, text: Tensor, fields: Tensor, days: Tensor
) -> tuple[Tensor, Tensor]:
    """Read the seconds since 1970, and whether there is such a time of day."""
    has_seconds = match(text, r"[^:]*:\d\d:.*")
    hours, minutes, seconds = fields[3], fields[4], has_seconds.choose(fields[5], 0)
    has_half, is_afternoon = match(text, "(?i).*[ap]m *"), match(text, "(?i).*pm *")
    is_time = (hours < has_half.choose(13, 24)) & (minutes < 60) & (seconds < 60)
    hours = has_half.choose(hours % 12 + is_afternoon.choose(12, 0), hours)
    whole = days * _DAY + hours * _HOUR + minutes * 60
    local = (whole * 1e6 + (seconds * 1e6).apply("Round")) / 1e6
    zone = has_seconds.choose(fields[6:8], fields[5:7])
    clock = match(text, r".*:.*[+-]\d{4} *").choose(zone[0], zone[0] * 100 + zone[1])
    offset = (clock // 100 * _HOUR + clock % 100 * 60) * match(text, ".*:.*-.*").choose(-1, 1)
    if encoder.format is None:
        return local - offset, is_time
    if (usual := encoder.format.offset) is None:
        return local, is_time
    moves = ((offset - usual).apply("Abs") > _HOUR) & (offset * usual).equals(0)
    moves &= match(text, rf".*:\d\d(?:\.\d+)?(?:{_ZONE}) *")
    return moves.choose(local + (usual - offset), local), is_time


def _count_days(year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    year -= (month < 3).cast()
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + ((month + 9) % 12 * 153 + 2) // 5 + day - (_EPOCH + 1)


def _find_month_and_day(days: Tensor) -> tuple[Tensor, Tensor]:
    days = (days + _EPOCH) % _ERA
    year = (days - days // 1460 + days // 36_524 - days // (_ERA - 1)) // 365
    days -= year * 365 + year // 4 - year // 100
    month = (days * 5 + 2) // 153
    return (month + 2) % 12 + 1, days - (month * 153 + 2) // 5 + 1


DATE_PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "days": lambda seconds: seconds / _DAY,
    "month": lambda seconds: _find_month_and_day(seconds // _DAY)[0],
    "day": lambda seconds: _find_month_and_day(seconds // _DAY)[1],
    "weekday": lambda seconds: (seconds // _DAY + 3) % 7,
    "hour": lambda seconds: seconds % _DAY / _HOUR,
}
