"""Reading a column of a table as numbers or dates, and reporting the cells that are neither."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io import dates, numbers
from mlcli.io.amounts import find_amount, parse_amount
from mlcli.io.date_format import (
    DateFormat,
    Numbering,
    choose_date_format,
    find_numbering,
    is_blank_date,
    read_dates,
    settle_order,
)
from mlcli.io.missing_codes import mark_codes
from mlcli.io.number_format import (
    DASHES,
    NumberFormat,
    choose_decimal_marks,
    choose_number_format,
    count_shapes,
    pack_bounds,
)
from mlcli.io.percentages import find_share_factor
from mlcli.io.table import Column, StringColumn, Table, to_strings
from mlcli.io.units import LONG_CLOCK, SHORT_CLOCK, normalize_unit

# A column is numbers or dates if at least this share of its filled cells are.
_MOSTLY = 0.9
# A column that must be numbers or dates is refused if under this share are.
_RETYPED = 0.7
_PLAIN_FORMAT = NumberFormat()


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column read as numbers or dates, how that was done, and which rows held something else."""

    values: Array
    stray: Array
    number_format: NumberFormat | None = None
    # The rows that hold only a bound, such as <0.5.
    bounded: Array | None = None
    # A sample of each way in which the numbers are written.
    samples: tuple[str, ...] = ()
    date_format: DateFormat | None = None
    date_order: str | None = None
    offsets: Array | None = None

    def example(self, table: Table, name: str) -> str:
        return _describe_first(table, name, self.stray)

    @property
    def share_read(self) -> float:
        stray = np.count_nonzero(self.stray)
        read = stray and np.count_nonzero(~np.isnan(self.values))
        return float(read / (read + stray)) if stray else 1.0

    @property
    def is_mostly_read(self) -> bool:
        return self.share_read >= _MOSTLY


def _describe_first(table: Table, name: str, rows: Array) -> str:
    row = int(rows.argmax())
    return (
        f"{quote(to_strings(table.columns[name][row : row + 1]).texts()[0])} on {table.locate(row)}"
    )


def parse_numbers(
    table: Table, name: str, own: NumberFormat | None = None, keeps_bounds: bool = True
) -> ParsedColumn:
    """Parse a column in the format `own`, or in the one that it shows.

    With `keeps_bounds`, the values are packed by `pack_bounds` if the format has bounds.
    """
    column = table.columns[name]
    if not isinstance(column, StringColumn):
        if own and own.bounds and keeps_bounds:
            column = pack_bounds(column, np.zeros(len(column)))
        return ParsedColumn(column, np.zeros(len(column), bool), own or _PLAIN_FORMAT)
    shapes = count_shapes(column.values)
    known = own.decimal if own else None
    marks, doubtful = choose_decimal_marks(table, column.values, shapes, known)
    own = own or choose_number_format(shapes, marks, table.decimal)
    if not own.is_dash_zero and any(dash in shapes for dash in DASHES):
        own = replace(own, is_dash_zero=choose_number_format(shapes, marks, None).is_dash_zero)
    values, sides, stray = own.read(column.values, marks)
    if own.bounds and keeps_bounds:
        values = pack_bounds(values, sides)
    bounded = column.mapped(sides, 0) != 0 if sides.any() else None
    parsed = ParsedColumn(
        column.mapped(values), column.mapped(stray, 0) > 0, own, bounded, (*shapes,)
    )
    if doubtful and parsed.is_mostly_read:
        raise _make_mark_error(table, name, doubtful)
    return parsed


def find_number_format(table: Table, name: str) -> NumberFormat:
    """Find the format that `parse_numbers` would, without reading the values."""
    column = table.columns[name]
    if not isinstance(column, StringColumn):
        return _PLAIN_FORMAT
    shapes = count_shapes(column.values)
    marks = choose_decimal_marks(table, column.values, shapes)[0]
    return choose_number_format(shapes, marks, table.decimal)


def _make_mark_error(table: Table, name: str, text: str) -> UserError:
    return UserError(
        f"In column {quote(name)} of {table.source}, {quote(text)} may hold a "
        "decimal mark or a thousands separator.",
        "Say which mark is the decimal one: --decimal , or --decimal .",
    )


def _parse_simple_numbers(table: Table, name: str, unit: str) -> ParsedColumn:
    """Parse numbers with at most a currency or `unit`, for a model that stores no format."""
    column = table.columns[name]
    if not isinstance(column, StringColumn):
        return parse_numbers(table, name)
    texts = [text.removesuffix(unit).strip() for text in column.values]
    decimal = numbers.detect_decimal_mark(texts) or table.decimal
    values, stray = numbers.to_numbers(texts, decimal or ".")
    parsed = ParsedColumn(column.mapped(values), column.mapped(stray, 0) > 0)
    if decimal is None and table.separator != "," and parsed.is_mostly_read:
        commas = (text for text in texts if "," in text and numbers.is_number(text))
        if doubtful := next(commas, None) or numbers.doubtful_point(texts):
            raise _make_mark_error(table, name, doubtful)
    return parsed


def read_later_numbers(
    table: Table, name: str, own: NumberFormat | None, unit: str = "", is_target: bool = False
) -> Array:
    """Read a column of numbers as it was read in training. `unit` serves where `own` is None."""
    if own is None:
        parsed = _parse_simple_numbers(table, name, unit)
    else:
        parsed = parse_numbers(table, name, own, keeps_bounds=not is_target)
    if is_target:
        refuse_stray_targets(table, name, parsed)
    values = require_parsed(parsed, table, name, "number")
    if own is None:
        return values
    if not own.bounds:
        _report_bounds(table, name, parsed)
    return _convert_shares(table, name, drop_missing_codes(table, name, values, own), own)


def _convert_shares(table: Table, name: str, values: Array, own: NumberFormat) -> Array:
    if not (own.holds_fractions or own.largest_fraction):
        return values
    factor = find_share_factor(own, values, find_signs(table.columns[name]))
    if factor == 1:
        return values
    example = "0.12 is read as 12%" if factor > 1 else "12% is read as 0.12"
    message = f"In {quote(name)} of {table.source}, {example}, to match training."
    table.findings.append(Finding("converted", message, name))
    # 0.07 is 7%, and not 7.000000000000001%.
    return np.round(values * factor, 12)


def refuse_stray_targets(table: Table, name: str, parsed: ParsedColumn) -> None:
    if parsed.stray.any():
        raise UserError(
            f"The target {quote(name)} must hold numbers, but has {parsed.example(table, name)}.",
            "Mend or empty that cell. To predict classes, use an algorithm for classification.",
        )


def drop_missing_codes(
    table: Table, name: str, values: Array, own: NumberFormat, kind: str | None = None
) -> Array:
    """Blank codes such as -999. In training, `kind` is the type that would keep them."""
    marks = mark_codes(values, own.code_limits)
    if not marks.any():
        return values
    found = join_limited([f"{code:.10g}" for code in np.unique(values[marks])])
    message = (
        f"{quote(name)} has {found} in {pluralize(int(marks.sum()), 'row')}, far from its other "
        "values, and that is taken as a code for missing."
    )
    if kind:
        message += f" --type {quote(f'{name}={kind}', 200)} keeps it as a value."
    table.findings.append(Finding("missing_code", message, name))
    return np.where(marks, np.nan, values)


def report_reading(table: Table, name: str, parsed: ParsedColumn) -> None:
    """Show by an example each reading that is more than dropping signs and separators."""
    own = parsed.number_format
    assert own is not None
    _report_bounds(table, name, parsed)
    cells, shown = table.columns[name], dict[str, str]()
    for text in parsed.samples:
        if reason := _explain_reading(text, own):
            shown.setdefault(reason, text)
    for reason, text in shown.items():
        assert isinstance(cells, StringColumn)
        value = parsed.values[np.argmax(cells.codes == cells.values.index(text))]
        if not np.isnan(value):
            read = quote(f"{value:.10g} {own.unit}".strip())
            message = f"In {quote(name)}, {reason}: {quote(text)} is read as {read}."
            table.findings.append(Finding("converted", message, name))


def _explain_reading(text: str, own: NumberFormat) -> str | None:
    if numbers.is_plain(text) and own.decimal != ",":
        return None
    amount = parse_amount(text, own.decimal or ".") or parse_amount(text, ",")
    if amount is None:
        return "a dash is zero" if own.is_dash_zero and text in DASHES else None
    if amount.is_range:
        return "a range counts as its midpoint"
    suffixes = {normalize_unit(unit) for _, unit in amount.terms} - {"", own.unit}
    if own.negative_mark and own.negative_mark in map(str.lower, suffixes):
        return f"{own.negative_mark.upper()} marks a negative amount"
    if suffixes & {SHORT_CLOCK, LONG_CLOCK} or (
        suffixes and own.evaluate(amount) != amount.terms[0][0]
    ):
        return "units are converted"
    is_grouped = own.decimal == "," and "." in text and "," not in text
    return "the point separates thousands" if is_grouped and parse_amount(text, ",") else None


def _report_bounds(table: Table, name: str, parsed: ParsedColumn) -> None:
    if parsed.bounded is not None:
        message = (
            f"{quote(name)} has only a bound in {pluralize(int(parsed.bounded.sum()), 'cell')}, "
            f"such as {_describe_first(table, name, parsed.bounded)}. "
            "The bound is taken as the value."
        )
        table.findings.append(Finding("bounds", message, name))


def find_signs(column: Column) -> tuple[str, ...]:
    """List the currency and percent signs of a column's numbers, with "" if some have none."""
    if not isinstance(column, StringColumn):
        return ("",)
    amounts = map(find_amount, column.sample_values())
    return tuple(sorted({amount.currency for amount in amounts if amount}))


def fit_dates(table: Table, name: str, numbering: Numbering) -> ParsedColumn:
    """Parse a column of dates in the format that it shows."""
    column = table.columns[name]
    if DateFormat(numbering).is_count and not isinstance(column, StringColumn):
        return _parse_counts(column, DateFormat(numbering))
    cells = to_strings(column)
    return _collect_dates(table, name, cells, *choose_date_format(table, name, cells, numbering))


def parse_dates(table: Table, name: str, order: str | None, own: DateFormat | None) -> ParsedColumn:
    """Parse a column of dates as in training, where they had this order and format."""
    column, order = table.columns[name], table.dates or order
    if own and not own.is_count:
        # pandas writes the dates of JSON as Unix times.
        counted = replace(own, numbering=find_numbering(name, column, is_date=True) or "")
        if counted.is_count:
            own, unit = counted, "serial days" if counted.numbering == "serial" else "Unix times"
            message = f"{quote(name)} had dates in training, so its numbers are read as {unit}."
            table.findings.append(Finding("converted", message, name))
    if own and own.is_count and not isinstance(column, StringColumn):
        return _parse_counts(column, own)
    cells = to_strings(column)
    if order:
        seconds, offsets = read_dates(cells.values, order, own)
    else:
        order, _, seconds, offsets = settle_order(table, name, cells, own)
    parsed = _collect_dates(table, name, cells, own, order, seconds, offsets)
    if order and parsed.stray.any():
        other, texts = dates.swap_order(order), cells[parsed.stray].texts()[:100]
        if not np.isnan(read_dates(list(texts), other, own)[0]).all():
            raise UserError(
                f"Column {quote(name)} is read {order}, but has {parsed.example(table, name)}.",
                f"If this file is {other}, add --dates {other}.",
            )
    return parsed


def _parse_counts(counts: Array, own: DateFormat) -> ParsedColumn:
    seconds = own.convert_counts(counts)
    return ParsedColumn(seconds, np.isnan(seconds) & (np.abs(counts) > 0), date_format=own)


def _collect_dates(
    table: Table,
    name: str,
    cells: StringColumn,
    own: DateFormat | None,
    order: str | None,
    seconds: Array,
    offsets: Array,
) -> ParsedColumn:
    """Spread the times of the distinct values over the rows, without the placeholders."""
    stray = np.isnan(seconds)
    unread, words = (
        (cells.values[i] for i in np.flatnonzero(stray)),
        own.missing_words if own else (),
    )
    stray[stray] = [not (is_blank_date(text) or text.casefold() in words) for text in unread]
    parsed = ParsedColumn(
        cells.mapped(seconds),
        cells.mapped(stray, 0) > 0,
        date_format=own,
        date_order=order,
        offsets=None if np.isnan(offsets).all() else cells.mapped(np.nan_to_num(offsets), 0),
    )
    marks = np.isin(seconds // 86_400, own.placeholders if own else ())
    if not marks.any() or not parsed.is_mostly_read:
        return parsed
    rows = cells.mapped(marks, 0) > 0
    message = (
        f"{quote(name)} has a placeholder for no date in {pluralize(int(rows.sum()), 'row')}, "
        f"taken as missing: {_describe_first(table, name, rows)}."
    )
    table.findings.append(Finding("missing_code", message, name))
    return replace(parsed, values=np.where(rows, np.nan, parsed.values))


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
