"""Columns as CSV text."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from mlcli.io.numbers import is_number
from mlcli.io.table import Column, StringColumn

# Tabs and line breaks are a cell's own.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def guard_cell(text: str) -> str:
    """Change text that a spreadsheet would run as a formula, or a terminal as a control code."""
    if text[:1] in tuple("=+-@\t\r") and text.strip("+-=@") and not is_number(text):
        text = "'" + text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_cell(text: str, exact: bool = False) -> str:
    """Quote a cell where needed, and guard it unless it is to be `exact`."""
    text = text if exact else guard_cell(text)
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',"\r\n') else text


def format_line(names: Iterable[str], exact: bool = False) -> str:
    return ",".join(escape_cell(name, exact) for name in names) + "\n"


def format_rows(
    columns: Mapping[str, Column], digits: Mapping[str, int], exact: bool = False
) -> str:
    """`digits` limits the significant digits of some columns; the rest are exact."""
    formats, values = [], []
    for name, column in columns.items():
        if isinstance(column, StringColumn):
            blank = '""' if len(columns) == 1 else ""
            cells = [escape_cell(text, exact) for text in column.values]
            column = np.array([*cells, blank], object)[column.codes]
        formats.append(f"%.{digits[name]}g" if name in digits else "%s")
        values.append(column.tolist())
    line = ",".join(formats) + "\n"
    return "".join([line % row for row in zip(*values, strict=True)])
