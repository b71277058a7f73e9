"""Columns as CSV text."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from mlcli.io.numbers import is_number
from mlcli.io.table import Column, StringColumn

# Tabs and line breaks are a cell's own.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def escape_cell(text: str) -> str:
    """Quoted where needed, and never something that a spreadsheet would run as a formula."""
    if text[:1] in tuple("=+-@\t\r") and text.strip("+-=@") and not is_number(text):
        text = "'" + text
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',"\r\n') else text


def format_line(names: Iterable[str]) -> str:
    return ",".join(map(escape_cell, names)) + "\n"


def format_rows(columns: Mapping[str, Column], digits: Mapping[str, int]) -> str:
    """`digits` limits the significant digits of some columns; the rest are exact."""
    formats, values = [], []
    for name, column in columns.items():
        if isinstance(column, StringColumn):
            blank = '""' if len(columns) == 1 else ""
            column = np.array([*map(escape_cell, column.values), blank], object)[column.codes]
        formats.append(f"%.{digits[name]}g" if name in digits else "%s")
        values.append(column.tolist())
    line = ",".join(formats) + "\n"
    return "".join([line % row for row in zip(*values, strict=True)])
