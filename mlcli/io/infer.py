"""Type inference: what kind of values each column holds, decided over the whole column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array
from mlcli.io import codes, date_format, numbers, tags
from mlcli.io.amounts import find_amount, parse_amount
from mlcli.io.booleans import are_booleans
from mlcli.io.date_format import DateFormat, Numbering
from mlcli.io.lookalikes import FEW_VALUES, report_lookalike
from mlcli.io.missing_codes import find_code_limits
from mlcli.io.number_format import NumberFormat
from mlcli.io.parsing import (
    ParsedColumn,
    drop_missing_codes,
    find_signs,
    fit_dates,
    parse_numbers,
    report_reading,
    require_parsed,
)
from mlcli.io.percentages import fit_share_format
from mlcli.io.table import Column, StringColumn, Table, find_blanks, to_strings
from mlcli.io.units import LONG_CLOCK, SHORT_CLOCK, is_known_unit, normalize_unit
from mlcli.io.words import tokenize

# Bands such as 25-29 years are categories, up to this many.
_FEW_RANGES = 30
# Numbers with more different suffixes than this are IDs or prose.
_MAX_UNITS = 20
# A word in place of a date or of varied numbers is a missing one, if this share of rows has one.
_MIN_READ, _MAX_MISSING_WORDS = 0.3, 5
_DURATION_NAME = re.compile(
    r"duration|elapsed|run_? ?time|length|(?<![a-z])(lap|pace|wait)|spent|taken", re.IGNORECASE
)
_PRICE_NAME = re.compile(
    r"price|preis|prix|precio|msrp|(?<![a-z])(cost|fee|fare|rent)s?(?![a-z])", re.IGNORECASE
)
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[^a-z]*|24:00(?::00)?")


@dataclass(frozen=True, eq=False)
class TypedColumn:
    """A column with its type, and how it was read. Numbers and dates (in seconds) are floats."""

    kind: str
    values: Column
    number_format: NumberFormat | None = None
    signs: tuple[str, ...] = ()
    date_format: DateFormat | None = None
    date_order: str | None = None
    # Each time's offset from UTC in seconds, if any has one.
    offsets: Array | None = None
    # What stands between tags.
    separator: str = ""
    # Whether it names subjects, such as patients, of which a later file may have only new ones.
    is_subject: bool = False
    is_exposure: bool = False


def type_column(table: Table, name: str, kind: str | None = None) -> TypedColumn:
    """The column as `kind`, or as the kind that its values show."""
    column, keeps_codes, kind = table.columns[name], kind == "number", kind or table.kinds.get(name)
    if kind in ("category", "text", "tags"):
        cells = to_strings(column)
        separator = tags.choose_separator(cells) if kind == "tags" else ""
        return TypedColumn(kind, cells, separator=separator)
    if kind == "number":
        return type_numbers(table, name, parse_numbers(table, name), keeps_codes)
    if dated := _type_dates(table, name, kind == "date"):
        return dated
    if _are_choices(table, name):
        return TypedColumn("tags", column, separator=",")
    if codes.are_codes(name, column):
        return _type_codes(table, name)
    if parsed := find_numbers(table, name):
        return type_numbers(table, name, parsed, keeps_codes=False)
    cells = to_strings(column)
    if tags.are_tag_lists(cells):
        return TypedColumn("tags", cells, separator=tags.choose_separator(cells))
    probes = cells.sample_values()
    is_prose = probes and np.mean([len(tokenize(text)) for text in probes]) >= 2.5
    is_varied = len(cells.values) > max(10, min(0.3 * cells.counts.sum(), 2000))
    kind = "text" if is_prose and is_varied else "category"
    report_lookalike(table, name, cells, "text" if kind == "text" else "categories")
    return TypedColumn(kind, cells)


def type_numbers(table: Table, name: str, parsed: ParsedColumn, keeps_codes: bool) -> TypedColumn:
    """Type a column that was parsed as numbers, and say what its reading took for granted."""
    own, values = parsed.number_format, require_parsed(parsed, table, name, "number")
    assert own is not None
    signs = find_signs(table.columns[name])
    if set(signs) >= {"", "%"}:
        message = f"{quote(name)} has numbers with and without %. 12% is read as 12, not 0.12."
        table.findings.append(Finding("mixed_units", message, name))
    elif len(currencies := [sign for sign in signs if sign]) > 1:
        message = f"{quote(name)} has amounts in {join_limited(currencies)}, read as if in one."
        table.findings.append(Finding("mixed_units", message, name))
    report_reading(table, name, parsed)
    values, own = fit_missing_codes(table, name, values, own, keeps_codes)
    return TypedColumn("number", values, own, signs)


def fit_missing_codes(
    table: Table, name: str, values: Array, own: NumberFormat, keeps_codes: bool
) -> tuple[Array, NumberFormat]:
    """Blank the codes for a missing value, and add to `own` what later files may hold."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    is_boolean = (low, high) == (0, 1) and not _has_fractions(values)
    own = replace(own, is_boolean=is_boolean)
    own = fit_share_format(own, values, max(high, -low), find_signs(table.columns[name]))
    if keeps_codes:
        return values, own
    limits = find_code_limits(values, low, high, own.has_currency or bool(_PRICE_NAME.search(name)))
    own = replace(own, code_limits=limits)
    if own.code_limits[0] < low and high < own.code_limits[1]:
        return values, own
    return drop_missing_codes(table, name, values, own, "number"), own


def _has_fractions(values: Array) -> bool:
    return bool(np.any(np.abs(np.modf(values[:1000])[0]) > 0))


def _type_codes(table: Table, name: str) -> TypedColumn:
    cells = to_strings(table.columns[name])
    if len(cells.values) > FEW_VALUES:
        padded = (text for text in cells.values if text[0] == "0" and text[1:2].isdigit())
        message = (
            f"{quote(name)} holds codes such as {quote(next(padded, cells.values[0]))}, and is "
            f"read as categories. --type {quote(f'{name}=number', 200)} reads amounts."
        )
        table.findings.append(Finding("code_column", message, name))
    return TypedColumn("category", cells)


def _type_dates(table: Table, name: str, is_date: bool) -> TypedColumn | None:
    column = table.columns[name]
    numbering: Numbering | None = date_format.find_numbering(name, column, is_date)
    if numbering is None and not is_date:
        if not isinstance(column, StringColumn) or _are_durations(name, column):
            return None
        if not _are_mostly(date_format.looks_like_date, column):
            return None
    parsed = fit_dates(table, name, numbering or "")
    if not parsed.is_mostly_read and (found := _take_words_as_missing(table, name, parsed)):
        assert parsed.date_format is not None
        parsed = replace(found[0], date_format=replace(parsed.date_format, missing_words=found[1]))
    if not (is_date or parsed.is_mostly_read):
        return None
    return TypedColumn(
        "date",
        require_parsed(parsed, table, name, "date"),
        date_format=parsed.date_format,
        date_order=parsed.date_order,
        offsets=parsed.offsets,
    )


def _are_mostly(is_kind: Callable[[str], object], cells: StringColumn) -> bool:
    """Say whether over half of the distinct values are of a kind. A glance rules out most."""
    probes = cells.sample_values()
    if not any(map(is_kind, probes[:: 1 + len(probes) // 16])):
        return False
    return 2 * sum(map(bool, map(is_kind, probes))) > len(probes)


def _is_clock(text: str) -> bool:
    amount = ":" in text and parse_amount(text)
    return bool(amount and amount.terms[0][1] in (SHORT_CLOCK, LONG_CLOCK))


def _are_durations(name: str, cells: StringColumn) -> bool:
    """Say whether cells such as 10:15:00 are elapsed times, and not times of day."""
    if not _are_mostly(_is_clock, cells):
        return False
    beyond = (text for text in cells.values if not _TIME_OF_DAY.fullmatch(text))
    return bool(_DURATION_NAME.search(name)) or any(map(_is_clock, beyond))


def _are_choices(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if not isinstance(cells, StringColumn) or table.given_decimal == ",":
        return False

    def has_points() -> bool:
        return any(
            numbers.detect_decimal_mark(own.sample_values()) == "."
            if isinstance(own, StringColumn)
            else (table.decimal != "," or table.separator == ",") and _has_fractions(own)
            for other, own in table.columns.items()
            if other != name
        )

    return tags.are_numbered_choices(cells, has_points)


def find_numbers(table: Table, name: str, is_target: bool = False) -> ParsedColumn | None:
    """Parse a column if it holds amounts: not words, codes, bands or several currencies."""
    column = table.columns[name]
    if is_target and (codes.are_codes(name, column) or _are_choices(table, name)):
        return None
    if not isinstance(column, StringColumn):
        return parse_numbers(table, name)
    if not column.sample_values():
        # NA, None and null with no number among them are three categories.
        return parse_numbers(table, name) if len(column.values) < 2 else None
    if are_booleans(column.values) and not all(map(numbers.is_number, column.sample_values())):
        return None
    if not _are_mostly(find_amount, column):
        return None
    amounts = [own for own in map(find_amount, column.sample_values()) if own]
    suffixes = {normalize_unit(own.terms[-1][1]) for own in amounts}
    if len({own.currency for own in amounts} - {""}) > 1 or len(suffixes) > _MAX_UNITS:
        return None
    parsed = parse_numbers(table, name, keeps_bounds=not is_target)
    if codes.are_lettered_codes(name, parsed.values, parsed.stray) or _are_bands(column):
        return None
    if not parsed.stray.any():
        return parsed
    distinct = len(np.unique(parsed.values))
    if parsed.is_mostly_read:
        # Among a few distinct numbers, as in 2, 3, 4, 5more, a recurring word is a category.
        return parsed if is_target or parsed.stray.mean() < 0.02 or distinct > FEW_VALUES else None
    if distinct <= max(20, min(0.2 * np.count_nonzero(~np.isnan(parsed.values)), 200)):
        return None
    found = _take_words_as_missing(
        replace(table, findings=[]) if is_target else table, name, parsed
    )
    assert parsed.number_format is not None
    return found and replace(
        found[0], number_format=replace(parsed.number_format, missing_words=found[1])
    )


def _are_bands(cells: StringColumn) -> bool:
    """A few recurring values, such as 1 star, 5+ or 20-29 years, serve better as categories."""
    if len(cells.values) > min(_FEW_RANGES, cells.counts.sum() / 1.5):
        return False
    amounts = [*map(find_amount, cells.values)]
    if len(cells.values) > FEW_VALUES:
        marks = [bool(own and own.is_range) for own in amounts]
        return bool(cells.counts[marks].sum() > 0.5 * cells.counts.sum())
    marks = [
        bool(own and (own.bound or own.is_range or not is_known_unit(own.terms[-1][1])))
        for own in amounts
    ]
    return bool(cells.counts[marks].sum() >= 0.02 * len(cells))


def _take_words_as_missing(
    table: Table, name: str, parsed: ParsedColumn
) -> tuple[ParsedColumn, tuple[str, ...]] | None:
    """Take a few recurring words, such as `refused`, as missing, if little else is then stray."""
    cells = to_strings(table.columns[name])
    recurring = [cells.values[i] for i in np.flatnonzero(cells[parsed.stray].counts > 2)]
    words = sorted({text.casefold() for text in recurring if not re.search(r"\d", text)})
    if parsed.share_read < _MIN_READ or len(words) > _MAX_MISSING_WORDS:
        return None
    is_word = cells.mapped([text.casefold() in words for text in cells.values], 0) > 0
    rest = replace(parsed, stray=parsed.stray & ~is_word)
    if not rest.is_mostly_read:
        return None
    message = (
        f"{quote(name)} has a word in place of a value in {np.count_nonzero(is_word):,} cells, "
        f"taken as missing: {replace(parsed, stray=is_word).example(table, name)}."
    )
    table.findings.append(Finding("stray_text", message, name))
    return rest, tuple(words)


def report_missing_numbers(columns: dict[str, TypedColumn]) -> list[Finding]:
    counts = {
        name: int(find_blanks(typed.values).sum())
        for name, typed in columns.items()
        if typed.kind == "number"
    }
    names = [name for name, count in counts.items() if count]
    if not names:
        return []
    each = join_limited([f"{quote(name)} ({counts[name]:,})" for name in names], 4)
    column = names[0] if len(names) == 1 else None
    return [Finding("missing_values", f"Blank or marked as missing among numbers: {each}.", column)]


def sort_column_names(names: Sequence[str]) -> list[str]:
    """An order that is the same whatever the order and letter case of the file's header."""

    def key(name: str) -> tuple[list[str], str]:
        return [
            part.zfill(12) if part.isdigit() else part
            for part in re.split(r"(\d+)", name.casefold())
        ], name

    return sorted(names, key=key)
