"""Columns as CSV text, or as a DataFrame."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlcli.io.numbers import is_number
from mlcli.io.table import Cells, Column

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Tabs and line breaks are a cell's own.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def cell_text(text: str) -> str:
    """Quoted where needed, and never something that a spreadsheet would run as a formula."""
    if text[:1] in tuple("=+-@\t\r") and text.strip("+-=@") and not is_number(text):
        text = "'" + text
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',"\r\n') else text


def header_line(names: Iterable[str]) -> str:
    return ",".join(map(cell_text, names)) + "\n"


def csv_rows(columns: Mapping[str, Column], digits: Mapping[str, int]) -> str:
    """`digits` limits the significant digits of some columns; the rest are exact."""
    formats, values = [], []
    for name, column in columns.items():
        if isinstance(column, Cells):
            blank = '""' if len(columns) == 1 else ""
            column = np.array([*map(cell_text, column.values), blank], object)[column.codes]
        formats.append(f"%.{digits[name]}g" if name in digits else "%s")
        values.append(column.tolist())
    line = ",".join(formats) + "\n"
    return "".join([line % row for row in zip(*values, strict=True)])


def _plain(columns: Mapping[str, Column]) -> dict[str, Any]:
    return {name: c.texts() if isinstance(c, Cells) else c for name, c in columns.items()}


def records_of(columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    values = [column.tolist() for column in _plain(columns).values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def frame_of(columns: Mapping[str, Column], like: Any) -> pd.DataFrame:
    """With the index of `like`, where there is an output row for each of its rows."""
    frame = pd.DataFrame(_plain(columns))
    for name, column in columns.items():
        # Labels that pandas would read as integers or booleans come back as those.
        if isinstance(column, Cells) and column.codes.min() >= 0:
            if all(_INTEGER.fullmatch(text) for text in column.values):
                frame[name] = frame[name].astype("int64")
            elif set(column.values) == {"True", "False"}:
                frame[name] = frame[name] == "True"
    return frame.set_index(like.index) if len(frame) == len(like) else frame
