"""Writing a table in the format that its file's suffix names."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, cast

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.io.content import read_blocks
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.writer import write_csv
from mlcli.io.source import CsvSource, open_file
from mlcli.io.table import Column

if TYPE_CHECKING:
    from mlcli.io.formats.spool import Spool

Batches: TypeAlias = Iterable[Mapping[str, Column]]

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".out", ".dat", ".tmp")
# What follows a dot in a name such as `run.2024` or `tmp.Xq3vTk9aBc` names no format.
_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,6}")
_MAX_HEADER_BYTES = 1 << 22


def make_writer(
    path: str, exact: bool, findings: list[Finding]
) -> Callable[[Batches, BinaryIO], int]:
    """Make the function that writes this file and counts its rows, or refuse its suffix."""
    suffix, is_gzipped = _split_suffix(path)
    write: Callable[[Batches, BinaryIO], int]
    if suffix in (".jsonl", ".ndjson"):
        from mlcli.io.formats.json_lines import write_json_lines

        write = partial(_write_typed, write_json_lines)
    elif suffix in (".parquet", ".pq") and not is_gzipped:
        from mlcli.io.formats.parquet import write_parquet

        write = partial(_write_typed, write_parquet)
    elif suffix == ".xlsx" and not is_gzipped:
        from mlcli.io.formats.workbook_writer import write_workbook

        write = partial(_write_typed, write_workbook)
    elif suffix in _TEXT_SUFFIXES or not _SUFFIX.fullmatch(suffix):

        def write(batches: Batches, file: BinaryIO) -> int:
            return write_csv(batches, file.write, exact, findings, _choose_separator(suffix))

    else:
        raise UserError(
            f"Cannot write {path}: its suffix names a format that mlcli does not write.",
            "End it in .csv, .tsv, .jsonl, .parquet or .xlsx. The first three may add .gz.",
        )
    return partial(_write_gzipped, write) if is_gzipped else write


def _split_suffix(path: str) -> tuple[str, bool]:
    name = Path(path).name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def _choose_separator(suffix: str) -> str:
    return "\t" if suffix == ".tsv" else ","


def _write_typed(
    write: Callable[["Spool", BinaryIO], None], batches: Batches, file: BinaryIO
) -> int:
    from mlcli.io.formats.spool import Spool

    with TemporaryFile() as waiting:
        spool = Spool(batches, waiting)
        write(spool, file)
    return spool.rows


def _write_gzipped(
    write: Callable[[Batches, BinaryIO], int], batches: Batches, file: BinaryIO
) -> int:
    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        return write(batches, cast(BinaryIO, packed))


def read_column_names(path: str) -> list[str]:
    """Read the header of a file that holds just one table. Any other file has no names."""
    source = open_file(path)
    try:
        if type(source) is CsvSource:
            head = next(read_blocks(path, None, _MAX_HEADER_BYTES), b"")
            lines = io.StringIO(head.decode("utf-8-sig", "replace"), newline="")
            return next(csv.reader(lines, delimiter=_choose_separator(_split_suffix(path)[0])), [])
        if source.holds_other_tables():
            return []
        for table in source.read_batches(ReadOptions(header=True), lambda name, sample: True):
            return [] if table.findings else list(table.columns)
    except (UserError, csv.Error):
        pass
    return []
