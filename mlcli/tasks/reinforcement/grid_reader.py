"""A grid world, drawn as a CSV file with a symbol in each cell and no header."""

import re

from mlcli.core.errors import UserError
from mlcli.core.formatting import pluralize, quote
from mlcli.io.content import Content, decode_text, display_name
from mlcli.io.csv.dialect import read_records
from mlcli.tasks.reinforcement.envs.grid import FLOOR, LEGEND, START, SYMBOLS, GridWorld

_MAX_BYTES = 1 << 16
# A spreadsheet leaves cells empty, and FrozenLake's maps say F.
_ALSO = {"": FLOOR, "F": FLOOR}
_HINT = f"A grid has no header, and one symbol a cell: {LEGEND}."


def is_grid(content: Content) -> bool:
    """Whether the file's start is mostly a grid's symbols, where a table's has names."""
    marks = re.findall(r'[^\s,;|"]', content[:200].decode(errors="ignore").upper())
    return 2 * sum(_ALSO.get(mark, mark) in SYMBOLS for mark in marks) > len(marks)


def read_grid(content: Content, source: str, separator: str | None) -> GridWorld:
    name = display_name(source)
    if len(content) > _MAX_BYTES:
        raise UserError(f"{name} is too large for a grid: the limit is {_MAX_BYTES >> 10} KiB.")
    text = decode_text(bytes(content), source).removeprefix("\ufeff")
    separator = separator if separator and len(separator) == 1 else max(",;\t|", key=text.count)
    rows: list[str] = []
    for line, _, cells in read_records(text, separator):
        cells = [*cells[0].strip()] if len(cells) == 1 else [cell.strip() for cell in cells]
        symbols = [_ALSO.get(cell.upper(), cell.upper()) for cell in cells]
        for cell, symbol in zip(cells, symbols, strict=True):
            if symbol not in SYMBOLS:
                raise UserError(f"Line {line} of the grid {name} has {quote(cell)}.", _HINT)
        if rows and symbols and len(symbols) != len(rows[0]):
            raise UserError(
                f"Line {line} of the grid {name} has {pluralize(len(symbols), 'cell')}, "
                f"but the first has {len(rows[0])}."
            )
        if symbols:
            rows.append("".join(symbols))
    if not any(START in row for row in rows):
        raise UserError(f"The grid {name} has no start.", _HINT)
    environment = GridWorld(tuple(rows))
    if not environment.is_solvable():
        raise UserError(f"In the grid {name}, no path leads from a start to a goal.", _HINT)
    return environment
