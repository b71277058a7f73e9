"""Type inference: what kind of values each column holds, decided over the whole column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io import dates, numbers
from mlcli.io.table import Column, StringColumn, Table, find_blanks, to_strings
from mlcli.io.words import tokenize

# A column is numbers or dates if at least this share of its filled cells are.
_MOSTLY = 0.9
# A column that must be numbers or dates is refused if under this share are.
_RETYPED = 0.7
_PROBES = 200
_CODE_NAME = re.compile(r"(?i:(^|[ _.-])(code|id|no|sku)\.?$)|[a-z](Code|Id|ID|No)$")


@dataclass(frozen=True, eq=False)
class TypedColumn:
    """A column with its type. Numbers and dates (in seconds) are floats."""

    kind: str
    values: Column
    date_order: str | None = None
    unit: str = ""
    signs: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column read as numbers or dates, and which rows held something else."""

    values: Array
    stray: Array
    date_order: str | None = None

    def example(self, table: Table, name: str) -> str:
        row = int(self.stray.argmax())
        cells = to_strings(table.columns[name])
        return f"{quote(cells.values[cells.codes[row]])} on {table.locate(row)}"

    @property
    def share_read(self) -> float:
        stray = np.count_nonzero(self.stray)
        read = stray and np.count_nonzero(~np.isnan(self.values))
        return float(read / (read + stray)) if stray else 1.0

    @property
    def is_mostly_read(self) -> bool:
        return self.share_read >= _MOSTLY


def parse_numbers(table: Table, name: str, unit: str = "") -> ParsedColumn:
    column = table.columns[name]
    if not isinstance(column, StringColumn):
        return ParsedColumn(column, np.zeros(len(column), bool))
    if unit:
        column = StringColumn(
            column.codes, [text.removesuffix(unit).strip() for text in column.values]
        )
    decimal = numbers.detect_decimal_mark(column.values) or table.decimal
    values, stray = numbers.to_numbers(column.values, decimal or ".")
    parsed = ParsedColumn(column.mapped(values), column.mapped(stray, 0) > 0)
    if decimal is None and table.separator != "," and parsed.is_mostly_read:
        commas = (text for text in column.values if "," in text and numbers.is_number(text))
        doubtful = next(commas, None) or numbers.doubtful_point(column.values)
        if doubtful:
            raise UserError(
                f"In column {quote(name)} of {table.source}, {quote(doubtful)} may hold a "
                "decimal mark or a thousands separator.",
                "Say which mark is the decimal one: --decimal , or --decimal .",
            )
    return parsed


def parse_dates(table: Table, name: str, order: str | None = None) -> ParsedColumn:
    cells = to_strings(table.columns[name])
    order = table.dates or order
    seconds = dates.to_seconds(cells.values, order or dates.ORDERS[0])
    if order is None and any(text[4:5] != "-" for text in cells.values):
        order, seconds = _settle_order(table, name, cells)
    stray = np.isnan(seconds) & ~np.array([numbers.is_marker(text) for text in cells.values], bool)
    return ParsedColumn(cells.mapped(seconds), cells.mapped(stray, 0) > 0, order)


def _settle_order(table: Table, name: str, cells: StringColumn) -> tuple[str | None, Array]:
    """The one order that reads the most dates, or None if the order makes no difference."""
    readings = {order: dates.to_seconds(cells.values, order) for order in dates.ORDERS}
    counts = {order: np.count_nonzero(~np.isnan(times)) for order, times in readings.items()}
    first, *others = (order for order, count in counts.items() if count == max(counts.values()))
    seconds = readings[first]
    for other in others:
        differing = np.flatnonzero(np.abs(seconds - readings[other]) > 0)
        # Nearly any 25/12/23 could have its year first, which matters only where that is likelier.
        is_idle = other == "year-first" and 3 * _span(readings[other]) >= _span(seconds)
        if len(differing) and not is_idle:
            where = table.locate(int(np.argmax(cells.codes == differing[0])))
            raise UserError(
                f"In column {quote(name)}, {quote(cells.values[differing[0]])} on {where} is "
                f"ambiguous: {first}, or {other}?",
                f"Add --dates {first} or --dates {other}.",
            )
    is_moot = others and all(np.array_equal(seconds, readings[o], equal_nan=True) for o in others)
    return None if is_moot else first, seconds


def _span(seconds: Array) -> float:
    return float(np.fmax.reduce(seconds) - np.fmin.reduce(seconds))


def require_parsed(parsed: ParsedColumn, table: Table, name: str, kind: str) -> Array:
    """The values, with anything unreadable or infinite as missing, and said to be."""
    if parsed.share_read < _RETYPED:
        raise UserError(
            f"Column {quote(name)} of {table.source} must hold {kind}s, but has "
            f"{parsed.example(table, name)}."
        )
    if parsed.stray.any():
        count = pluralize(int(parsed.stray.sum()), "cell")
        message = f"{quote(name)} has {count} of other text among its {kind}s, taken as missing: "
        table.findings.append(
            Finding("stray_text", f"{message}{parsed.example(table, name)}.", name)
        )
    infinite = np.isinf(parsed.values)
    if not infinite.any():
        return parsed.values
    count = pluralize(int(infinite.sum()), "infinite value")
    table.findings.append(
        Finding("infinite", f"{quote(name)} has {count}, taken as missing.", name)
    )
    return np.where(infinite, np.nan, parsed.values)


def type_column(table: Table, name: str, kind: str | None = None) -> TypedColumn:
    """The column as `kind`, or as the kind that its values show."""
    column, kind = table.columns[name], kind or table.kinds.get(name)
    if kind in ("category", "text"):
        return TypedColumn(kind, to_strings(column))
    unit = numbers.shared_unit(_probes(column)) if isinstance(column, StringColumn) else ""
    if kind == "number" or (kind is None and (unit or may_be_numbers(column))):
        parsed = parse_numbers(table, name, unit)
        if not kind and _are_codes(name, parsed):
            return TypedColumn("category", to_strings(column))
        if kind or _is_convincing(parsed):
            if set(signs := find_signs(column)) >= {"", "%"}:
                message = (
                    f"{quote(name)} has numbers with and without %. 12% is read as 12, not 0.12."
                )
                table.findings.append(Finding("mixed_units", message, name))
            return TypedColumn(
                "number", require_parsed(parsed, table, name, "number"), unit=unit, signs=signs
            )
        if parsed.stray.mean() < 0.25 and len(np.unique(parsed.values)) > 20:
            message = f"{quote(name)} is mostly numbers, but is read as categories because of "
            message += f"text such as {parsed.example(table, name)}. --type can force numbers."
            table.findings.append(Finding("mixed_column", message, name))
    cells = to_strings(column)
    probes = _probes(cells)
    if kind == "date" or 2 * sum(map(dates.looks_like_date, probes)) > len(probes):
        parsed = parse_dates(table, name)
        if kind or parsed.is_mostly_read:
            return TypedColumn(
                "date", require_parsed(parsed, table, name, "date"), parsed.date_order
            )
    is_prose = probes and np.mean([len(tokenize(text)) for text in probes]) >= 2.5
    is_varied = len(cells.values) > max(10, min(0.3 * cells.counts.sum(), 2000))
    return TypedColumn("text" if is_prose and is_varied else "category", cells)


def _probes(cells: StringColumn) -> list[str]:
    values = cells.values[:: 1 + len(cells.values) // _PROBES]
    return [text for text in values if not numbers.is_marker(text)]


def may_be_numbers(column: Column) -> bool:
    """False for words, for codes with leading zeros, and for amounts in several currencies."""
    if not isinstance(column, StringColumn):
        return True
    probes = _probes(column)
    if 2 * sum(map(numbers.is_number, probes)) < len(probes):
        return False
    # NA, None and null with no number among them are three categories.
    if not probes and len(column.values) > 1:
        return False
    return not numbers.are_codes(column.values) and len(numbers.signs_in(probes) - {""}) < 2


def find_signs(column: Column) -> tuple[str, ...]:
    return (
        tuple(sorted(numbers.signs_in(_probes(column))))
        if isinstance(column, StringColumn)
        else ("",)
    )


def _are_codes(name: str, parsed: ParsedColumn) -> bool:
    """A StockCode of 85123 or 85123A is no amount, and its letters are no slip."""
    is_named = bool(_CODE_NAME.search(name)) and bool(parsed.stray.any())
    return is_named and not np.any(np.modf(parsed.values)[0] > 0)


def _is_convincing(parsed: ParsedColumn) -> bool:
    """Among a few distinct numbers, as in 2, 3, 4, 5more, a recurring word is a category."""
    if not parsed.is_mostly_read:
        return False
    return bool(parsed.stray.mean() < 0.02 or len(np.unique(parsed.values)) > 10)


def refuse_units_row(table: Table) -> None:
    """A second header row, of units or descriptions, would otherwise be trained on."""
    stray = read = 0
    for column in table.columns.values():
        if not isinstance(column, StringColumn):
            read += not np.isnan(column[0])
        elif column.codes[0] >= 0 and len(column.values) > 2 and may_be_numbers(column):
            first = column.values[column.codes[0]]
            read += numbers.is_number(first)
            stray += not (numbers.is_number(first) or numbers.is_marker(first))
    if stray > 1 and not read:
        raise UserError(
            f"The first row of {table.source}, on {table.locate(0)}, has text where the other rows "
            "have numbers, as a row of units or a second header does.",
            "Remove that row, or join it with the header.",
        )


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
