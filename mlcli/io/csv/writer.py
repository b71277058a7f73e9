"""Columns as CSV text."""

import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.io.numbers import is_number
from mlcli.io.table import Column, StringColumn

_PROBABILITY_DIGITS = 9
# Tabs and line breaks are a cell's own.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def guard_cell(text: str) -> str:
    """Change text that a spreadsheet would run as a formula, or a terminal as a control code."""
    bare = text.strip(" ")
    if bare[:1] in tuple("=+-@\t\r") and bare.strip("+-=@") and not is_number(bare):
        text = "'" + text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_cell(text: str, exact: bool = False, separator: str = ",") -> str:
    """Quote a cell where needed, and guard it unless it is to be `exact`."""
    text = text if exact else guard_cell(text)
    # Some readers skip the spaces before a cell that has no quotes.
    needs_quotes = text[:1] == " " or any(c in text for c in f'{separator}"\r\n')
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def format_line(names: Iterable[str], exact: bool = False, separator: str = ",") -> str:
    return separator.join(escape_cell(name, exact, separator) for name in names) + "\n"


def format_rows(
    columns: Mapping[str, Column],
    digits: Mapping[str, int],
    exact: bool = False,
    separator: str = ",",
) -> str:
    """`digits` limits the significant digits of some columns; the rest are exact."""
    formats, values = [], []
    for name, column in columns.items():
        if isinstance(column, StringColumn):
            blank = '""' if len(columns) == 1 else ""
            cells = [escape_cell(text, exact, separator) for text in column.values]
            column = np.array([*cells, blank], object)[column.codes]
        formats.append(f"%.{digits[name]}g" if name in digits else "%s")
        values.append(column.tolist())
    line = separator.join(formats) + "\n"
    return "".join([line % row for row in zip(*values, strict=True)])


def write_csv(
    batches: Iterable[Mapping[str, Column]],
    write: Callable[[bytes], object],
    exact: bool,
    findings: list[Finding],
    separator: str = ",",
) -> int:
    """Write the batches, add a finding for each column that the guard changed, and count rows."""
    rows, guarded = 0, dict[str, str]()
    for number, columns in enumerate(batches):
        if not number:
            write(format_line(columns, exact, separator).encode())
        probabilities = (
            n for n, c in columns.items() if n.startswith("p_") and not isinstance(c, StringColumn)
        )
        digits = dict.fromkeys(probabilities, _PROBABILITY_DIGITS)
        write(format_rows(columns, digits, exact, separator).encode())
        rows += len(next(iter(columns.values())))
        for name, column in columns.items():
            if not exact and name not in guarded and (text := _find_guarded_text(name, column)):
                guarded[name] = text
    findings += [
        Finding(
            "guarded_cells",
            f"In {quote(name)}, text such as {quote(text)} is written as {guard_cell(text)[:60]}, "
            "so that a spreadsheet or terminal won't run it. --exact writes it unchanged.",
            name,
        )
        for name, text in guarded.items()
    ]
    return rows


def _find_guarded_text(name: str, column: Column) -> str | None:
    """Find a cell, or else the heading, that the formula guard changes."""
    if isinstance(column, StringColumn):
        for code, text in enumerate(column.values):
            if guard_cell(text) != text and code in column.codes:
                return text
    return name if guard_cell(name) != name else None
