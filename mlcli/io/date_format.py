"""How the dates of one column are written: chosen in training, and kept for later files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, TypeAlias

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io import dates, numbers
from mlcli.io.date_spellings import respell_date, split_zone
from mlcli.io.table import Column, StringColumn, Table

# What a cell of digits alone may be. 20231219 is always read.
Numbering: TypeAlias = Literal["", "digits", "month", "serial", "seconds", "milliseconds"]

_DAY, _HOUR, _YEAR = 86_400, 3600, 31_557_600
_DATE_NAME = re.compile(
    r"(?i:(^|[^a-z])(date|datetime|datum|fecha|dob|(time)?stamp|epoch)($|[^a-z])|birthda|_at$)"
    r"|[a-z](Date|Timestamp)"
)
# Such as sales_to_date and days_since_start_date.
_AMOUNT_NAME = re.compile(r"[a-z][ _]?to[ _]?date|since|until|diff|(?<![a-z])days", re.IGNORECASE)
_MONTH_NAME = re.compile(r"month|period|yyyymm", re.IGNORECASE)
_BIRTH_NAME = re.compile(r"birth|born|(^|[^a-z])dob($|[^a-z])|geburt|naiss|nacim", re.IGNORECASE)
# For each count of time: its usual range, the seconds in one step, and its value in 1970.
NUMBERINGS: dict[Numbering, tuple[float, float, float, float]] = {
    "serial": (10_000, 60_000, _DAY, 25_569),
    "seconds": (3e8, 2.5e9, 1, 0),
    "milliseconds": (3e11, 2.5e12, 1e-3, 0),
}
# What databases and spreadsheets write for no date, in days since 1970.
_PLACEHOLDER_DAYS = (
    "0001-01-01 1753-01-01 1899-12-30 1899-12-31 1900-01-01 1970-01-01 2099-12-31 2999-12-31 "
    "9999-01-01 9999-12-31"
)
_PLACEHOLDERS = np.array(_PLACEHOLDER_DAYS.split(), "datetime64[D]").astype(float)
NO_DATE = re.compile(r"0000-00-00.*|00[/.]00[/.]0+|0")
_FOUR_DIGITS = re.compile(r"\d{4}")
_ZONE_MARK = re.compile(r"[+A-Z)\]-]")


@dataclass(frozen=True)
class DateFormat(Stored):
    """What a column's dates mean where one cell alone cannot show it. Times are local."""

    numbering: Numbering = ""
    # A year of two digits is this one or one of the 99 before it.
    last_year: int = dates.LAST_YEAR
    # Whether a date that cannot be in the column's order is read in the other.
    has_mixed_order: bool = False
    # The offset from UTC in seconds, if every time had the same.
    offset: float | None = None
    # The days that stand for no date.
    placeholders: tuple[float, ...] = ()
    # Words that recur in place of a date.
    missing_words: tuple[str, ...] = ()

    def read(self, texts: Sequence[str], order: str) -> tuple[Array, Array]:
        """Read the local time of each text in seconds since 1970, and its offset. Else NaN."""
        offsets = np.full(len(texts), np.nan)
        if any(map(_ZONE_MARK.search, {text[11:][-6:] for text in texts})) or any(
            len(text) > 26 for text in texts[:100]
        ):
            pairs = [split_zone(text) for text in texts]
            texts, offsets = [text for text, _ in pairs], np.array([own for _, own in pairs], float)
        seconds = self._read_local(texts, order)
        if self.has_mixed_order:
            rest = np.flatnonzero(np.isnan(seconds)).tolist()
            seconds[rest] = self._read_local([texts[i] for i in rest], dates.swap_order(order))
        if self.offset is not None:
            # One export in UTC and one in local time are of one place. Summer time is an hour.
            moves = (np.abs(offsets - self.offset) > _HOUR) & (offsets * self.offset == 0)
            seconds[moves] += self.offset - offsets[moves]
            offsets[moves] = self.offset
        return seconds, offsets

    @property
    def is_count(self) -> bool:
        return self.numbering in NUMBERINGS

    def convert_counts(self, counts: Array) -> Array:
        """Convert serial days or Unix times to seconds. NaN for those that are far out of range."""
        low, high, step, origin = NUMBERINGS[self.numbering]
        counts = np.where((low / 10 <= counts) & (counts <= 2 * high), counts, np.nan)
        return np.round((counts - origin) * step, 3)

    def _read_local(self, texts: Sequence[str], order: str) -> Array:
        seconds = np.full(len(texts), np.nan)
        if self.is_count:
            counts = numbers.to_numbers([text.replace(",", ".") for text in texts], ".")[0]
            seconds = self.convert_counts(counts)
        for respell in (self._add_separators, respell_date):
            rest = np.flatnonzero(np.isnan(seconds))
            respelled = [respell(texts[i]) for i in rest.tolist()]
            seconds[rest] = dates.to_seconds(respelled, order, self.last_year)
        return seconds

    def _add_separators(self, text: str) -> str:
        if not text.isdigit():
            return text
        if self.numbering == "digits" and 5 <= len(text) <= 8:
            # A spreadsheet drops the zero of 01122023.
            text = text.zfill(len(text) + len(text) % 2)
            return f"{text[:2]}/{text[2:4]}/{text[4:]}"
        if len(text) in (8, 12, 14) or (self.numbering == "month" and len(text) == 6):
            day, time = f"{text[:4]}-{text[4:6]}-{text[6:8] or '01'}", text[8:].ljust(6, "0")
            return f"{day} {time[:2]}:{time[2:4]}:{time[4:]}"
        return text


def is_blank_date(text: str) -> bool:
    return numbers.is_marker(text) or bool(NO_DATE.fullmatch(text))


def looks_like_date(text: str) -> bool:
    if dates.looks_like_date(text):
        return True
    has_digits = len(text) < 70 and any(map(str.isdigit, text)) and not numbers.is_plain(text)
    return has_digits and dates.looks_like_date(respell_date(split_zone(text)[0]))


def find_numbering(name: str, column: Column, is_date: bool) -> Numbering | None:
    """Find how a column of plain numbers holds dates. None if it does not.

    Only 20231219 and its like show it unaided. Other ways need a date's name, or `is_date`.
    """
    is_named = is_date or bool(_DATE_NAME.search(name))
    if isinstance(column, StringColumn):
        sample = numbers.to_numbers(column.sample_values(), ".")[0]
    elif not (is_named or np.fmax.reduce(column[:20]) > 10_000 or np.isnan(column[0])):
        return None
    else:
        sample = column[:: 1 + len(column) // 200]
    found = np.unique(sample[(sample > 0) & (sample < np.inf)])
    if not len(found) or np.mean(sample < 0) > 0.1 or (len(found) < 5 and not is_named):
        return None

    def fits(numbering: Numbering) -> bool:
        own, texts = DateFormat(numbering), [f"{value:.0f}" for value in found.tolist()]
        orders = dates.ORDERS if numbering == "digits" else dates.ORDERS[:1]
        read = max(np.mean(~np.isnan(own.read(texts, order)[0])) for order in orders)
        return bool(read >= 0.95)

    middle, are_whole = float(np.median(found)), not np.any(found % 1)
    is_compact = are_whole and any(1.9e7 < middle / unit < 2.1e7 for unit in (1, 1e4, 1e6))
    # Consecutive serial numbers such as 20230101 to 20230125 could pass for one month.
    if is_compact and (is_named or len(np.unique(found // 100)) > 1) and fits(""):
        return ""
    is_month = is_named or _MONTH_NAME.search(name)
    if are_whole and is_month and 190_000 < middle < 210_000 and fits("month"):
        return "month"
    if not is_named or (_AMOUNT_NAME.search(name) and not is_date):
        return None
    if are_whole and 60_000 < found[-1] < 4e7 and fits("digits"):
        return "digits"
    counts = (
        n for n, (low, high, *_) in NUMBERINGS.items() if low <= found[0] <= found[-1] <= high
    )
    return next(counts, None)


def choose_date_format(
    table: Table, name: str, cells: StringColumn, numbering: Numbering
) -> tuple[DateFormat, str | None, Array, Array]:
    """Choose a column's format and order, and read its distinct values and their offsets."""
    chosen = DateFormat(numbering)
    order, is_mixed, seconds, offsets = settle_order(table, name, cells, chosen)
    chosen = replace(chosen, has_mixed_order=is_mixed)
    if not chosen.is_count and not _are_year_first(cells.values, numbering):
        chosen = replace(chosen, last_year=_choose_last_year(name, cells.values, seconds))
        if chosen.last_year != dates.LAST_YEAR:
            seconds = chosen.read(cells.values, order or dates.ORDERS[0])[0]
    own = offsets[~np.isnan(seconds)]
    if len(own) and np.all(own == own[0]):
        chosen = replace(chosen, offset=float(own[0]))
    real = seconds[~np.isnan(seconds) & ~np.isin(seconds // _DAY, _PLACEHOLDERS)]
    if len(real):
        gaps = np.maximum(real.min() - _PLACEHOLDERS * _DAY, _PLACEHOLDERS * _DAY - real.max())
        far = _PLACEHOLDERS[gaps > max(np.ptp(real) / 4, 10 * _YEAR)]
        chosen = replace(chosen, placeholders=tuple(far.tolist()))
    return chosen, order, seconds, offsets


def _are_year_first(texts: Sequence[str], numbering: Numbering) -> bool:
    are_compact = numbering != "digits"
    return all(t[4:5] == "-" or (are_compact and t.isdigit()) or is_blank_date(t) for t in texts)


def settle_order(
    table: Table, name: str, cells: StringColumn, own: DateFormat | None
) -> tuple[str | None, bool, Array, Array]:
    """Find the one order that reads the most dates, or None if the order makes no difference.

    Also returns whether the column mixes two orders, and the times and offsets of its values.
    """
    given = table.dates
    are_year_first = _are_year_first(cells.values, own.numbering if own else "")
    probes = [] if given or are_year_first else cells.sample_values()
    fitting = [
        o for o in dates.ORDERS if probes and not np.isnan(read_dates(probes, o, own)[0]).any()
    ]
    tried = given or (fitting or dates.ORDERS)[0]
    seconds, offsets = read_dates(cells.values, tried, own)
    if are_year_first:
        return given, False, seconds, offsets
    unread = (cells.values[i] for i in np.flatnonzero(np.isnan(seconds)))
    if (given or len(fitting) == 1) and all(map(numbers.is_marker, unread)):
        return tried, False, seconds, offsets
    readings = {
        order: seconds if order == tried else read_dates(cells.values, order, own)[0]
        for order in dates.ORDERS
    }
    counts = {order: np.count_nonzero(~np.isnan(times)) for order, times in readings.items()}
    first, *others = (order for order, count in counts.items() if count == max(counts.values()))
    may_be_mixed = own and "year-first" not in (first, given)
    if own and may_be_mixed and (mixed := _describe_mixture(table, cells, readings)):
        if not given:
            raise UserError(
                f"Column {quote(name)} has dates in two orders: {mixed}.",
                "Write them all one way. Or say how to read those that could be either, with "
                "--dates day-first or --dates month-first.",
            )
        message = f"{quote(name)} has dates in two orders: {mixed}. Those that could be either "
        table.findings.append(Finding("mixed_dates", f"{message}are read {given}.", name))
        return given, True, *replace(own, has_mixed_order=True).read(cells.values, given)
    if given:
        return given, False, seconds, offsets
    seconds = readings[first]
    for other in others:
        differing = np.flatnonzero(np.abs(seconds - readings[other]) > 0)
        # Nearly any 25/12/23 could have its year first, which matters only where that is likelier.
        is_idle = other == "year-first" and 3 * _span(readings[other]) >= _span(seconds)
        if len(differing) and not is_idle:
            raise UserError(
                f"In column {quote(name)}, {_locate(table, cells, differing[0])} is "
                f"ambiguous: {first}, or {other}?",
                f"Add --dates {first} or --dates {other}.",
            )
    is_moot = others and all(np.array_equal(seconds, readings[o], equal_nan=True) for o in others)
    return None if is_moot else first, False, seconds, offsets


def read_dates(texts: Sequence[str], order: str, own: DateFormat | None) -> tuple[Array, Array]:
    """Read times and offsets. Without a format, only the usual spellings are read, and in UTC."""
    if own is None:
        return dates.to_seconds(texts, order), np.full(len(texts), np.nan)
    return own.read(texts, order)


def _describe_mixture(table: Table, cells: StringColumn, readings: dict[str, Array]) -> str | None:
    """Name a date of each order, unless one of the orders is so rare as to be a slip."""
    day, month = (~np.isnan(readings[order]) for order in dates.ORDERS[:2])
    only = [day & ~month, month & ~day]
    rarer = min(cells.counts[own].sum() for own in only)
    if rarer < 3 and rarer <= 0.01 * len(cells):
        return None
    first, second = (_locate(table, cells, int(own.argmax())) for own in only)
    return f"{first} is day-first, and {second} is month-first"


def _locate(table: Table, cells: StringColumn, code: int) -> str:
    return f"{quote(cells.values[code])} on {table.locate(int(np.argmax(cells.codes == code)))}"


def _span(seconds: Array) -> float:
    return float(np.fmax.reduce(seconds) - np.fmin.reduce(seconds))


def _choose_last_year(name: str, texts: Sequence[str], seconds: Array) -> int:
    """Put the turn of the century in the longest run of two-digit years that have no date."""
    is_short = [
        len(text) in (5, 6) if text.isdigit() else not _FOUR_DIGITS.search(text) for text in texts
    ]
    # A time of day has no year.
    short = seconds[np.array(is_short, bool) & ((seconds < 0) | (seconds >= _DAY))]
    if not len(short):
        return dates.LAST_YEAR
    years = np.unique(short.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970)
    gaps = np.diff(years, append=years[0] + 100)
    gap, latest = int(gaps.max()), int(years[gaps.argmax()])
    is_birth, this_year = bool(_BIRTH_NAME.search(name)), date.today().year
    if gap <= 2:
        return this_year if is_birth else dates.LAST_YEAR
    # The middle of the years lies in the usual century, and births lie in the past.
    middle = latest - (100 - gap) // 2
    latest += 100 * ((dates.LAST_YEAR - middle) // 100)
    if is_birth and latest > this_year:
        return this_year if latest - (100 - gap) <= this_year - 30 else latest - 100 + gap // 2
    return latest + gap // 2
