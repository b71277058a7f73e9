"""Finding the line of a fault in a CSV file. Clean files never need it."""

import io
from collections.abc import Iterator

from mlcli.core.errors import UserError
from mlcli.core.formatting import pluralize, quote
from mlcli.io.content import display_name
from mlcli.io.csv.dialect import Dialect, read_records
from mlcli.io.numbers import is_marker, is_number


def rows_with_lines(body: str, layout: Dialect) -> Iterator[tuple[int, int, list[str]]]:
    """The records that pandas makes rows of. A blank line is one only in a single column."""
    for first, last, fields in read_records(body, layout.separator, layout.quoted):
        if len(fields) > 1 or (fields and fields[0].strip()) or layout.width == 1:
            yield first, last, fields or [""]


def widest_row(body: str, layout: Dialect, source: str) -> int:
    """The most fields in a row, counting empty ones at its end. Refuses a row that is broken."""
    named = [i for i, name in enumerate(layout.names, 1) if name]
    least = named[-1] if layout.has_header and named else len(layout.names)
    lines = io.StringIO(body, newline="").readlines()
    widest = layout.width
    for first, last, fields in rows_with_lines(body, layout):
        where = f"Line {layout.first_line + first - 1} of {display_name(source)}"
        count = len(fields)
        # Where rows end in a separator, an empty last field is not one of the row's own.
        if layout.usual_width > least and count == least and not fields[-1].strip():
            count -= 1
        is_short = count < least and any(field.strip() for field in fields)
        is_long = count > len(layout.names) and any(f.strip() for f in fields[len(layout.names) :])
        spanned = lines[first - 1 : last]
        unclosed = last == len(lines) and _ends_open(spanned, layout)
        if unclosed or (last > first and (is_short or is_long or _swallows_rows(spanned, layout))):
            raise UserError(
                f"{where} opens a quote that would swallow the rows after it.",
                'Close the quote or remove it. Inside a quoted cell, write a quote as "".',
            )
        if is_short or is_long:
            hint = "Leave a missing value empty, but keep its separator."
            if is_long:
                hint = f"Put quotes around a value that holds {quote(layout.separator)}."
            shown = quote(spanned[0].strip())
            raise UserError(f"{where} has {pluralize(count, 'field')}, not {least}: {shown}.", hint)
        widest = max(widest, len(fields))
    return widest


def _ends_open(lines: list[str], layout: Dialect) -> bool:
    """Whether the file ends inside a quote, so that one more line would join this record."""
    return len(list(read_records("".join([*lines, "\nx"]), layout.separator, layout.quoted))) == 1


def _swallows_rows(lines: list[str], layout: Dialect) -> bool:
    """Whether the later lines of one record would pass for rows, were it not for the quote."""
    rows = [line.rstrip("\r\n").split(layout.separator) for line in lines if line.strip()]
    if any(len(row) < len(layout.names) for row in rows) or len(layout.names) == 1:
        return False
    informative = [
        (i, texts, all(is_number(text) or is_marker(text) for text in texts))
        for i, texts in enumerate(layout.samples[: len(layout.names)])
    ]

    def fits(row: list[str]) -> bool:
        cells = [cell.strip(' "') for cell in row]
        found = sum(
            is_number(cells[i]) if numeric else cells[i] in texts
            for i, texts, numeric in informative
        )
        return 2 * found >= len(informative) - 1 and found > 0

    return 2 * sum(map(fits, rows[1:])) >= len(rows) - 1
