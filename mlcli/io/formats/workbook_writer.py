"""Writing a workbook, in which text is never a formula, a link or a number."""

import math
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import xlsxwriter

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.io.formats.spool import Spool

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_575, 16_384, 32_767
# A spreadsheet keeps 15 digits of a number.
_MAX_INTEGER = 10**15
_HINT = "Write .csv or .parquet instead."


def write_workbook(spool: Spool, file: BinaryIO) -> None:
    if spool.rows > _MAX_ROWS or len(spool.types) > _MAX_COLUMNS:
        raise UserError(
            f"A sheet holds {_MAX_ROWS:,} rows of {_MAX_COLUMNS:,} columns, "
            f"and there are {spool.rows:,} of {len(spool.types):,}.",
            _HINT,
        )
    with TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with xlsxwriter.Workbook(file, options) as book:
            sheet, row = book.add_worksheet("predictions"), 0
            sheet.freeze_panes(1, 0)
            for column, name in enumerate(spool.types):
                _write_cell(sheet, 0, column, name)
            for columns in spool.read_values():
                for values in zip(*columns.values(), strict=True):
                    row += 1
                    for column, value in enumerate(values):
                        _write_cell(sheet, row, column, value)


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, float | int) and abs(value) < (
        _MAX_INTEGER if isinstance(value, int) else math.inf
    ):
        sheet.write_number(row, column, value)
    elif value is not None:
        text = str(value)
        if len(text) > _MAX_CHARACTERS:
            raise UserError(
                f"{quote(text)} is over a cell's {_MAX_CHARACTERS:,} characters.", _HINT
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # xlsxwriter would take it for its own markup.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
