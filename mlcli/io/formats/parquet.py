"""Parquet, through pyarrow."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.limits import FEWER_ROWS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.io.content import display_name, open_seekable
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.formats.spool import Spool
from mlcli.io.formats.typed import (
    BATCH_CELLS,
    Batch,
    TypedSource,
    convert_values,
    is_kept,
    spell_value,
)
from mlcli.io.frame import MAX_EXACT
from mlcli.io.table import BLANK, Column, StringColumn
from mlcli.io.verbatim import CopiedColumn

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
except ImportError:
    raise UserError(
        "Parquet files need pyarrow.",
        "Install the extra mlcli[parquet]: pip install '.[parquet]', or pip install pyarrow",
    ) from None

_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}
_BUFFER_BYTES = 1 << 18

_Converted = list[tuple[str, Array | CopiedColumn]]


@dataclass
class ParquetSource(TypedSource):
    """A Parquet file."""

    def compute_fingerprint(self, options: ReadOptions) -> str:
        with open_seekable(self.name, self.preloaded) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def read_cells(self, options: ReadOptions, is_whole: bool) -> Iterator[Batch]:
        source = self.make_rereadable()
        with source._open() as file:
            rows, width = file.metadata.num_rows, file.metadata.num_columns
            if is_whole:
                require_memory(8 * rows * width, "The table", FEWER_ROWS)
            if is_whole or not rows:
                # A column at a time, so that the table is held once.
                batch = _make_batch(file.schema_arrow, partial(_read_column, file), options, 0)
                yield replace(batch, fingerprint=partial(source.compute_fingerprint, options))
                return
            start = 0
            for part in file.iter_batches(1 + 2 * BATCH_CELLS // width):
                yield _make_batch(file.schema_arrow, part.column, options, start)
                start += part.num_rows

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with open_seekable(self.name, self.preloaded) as file:
            try:
                yield pq.ParquetFile(
                    file,
                    pre_buffer=False,
                    buffer_size=_BUFFER_BYTES,
                    page_checksum_verification=True,
                )
            except MemoryError:
                raise
            except (pa.ArrowException, OSError, ValueError) as error:
                raise UserError(
                    f"{display_name(self.name)} is damaged, or not a Parquet file.",
                    str(error).partition("\n")[0],
                ) from None


def _read_column(file: Any, name: str) -> Any:
    return file.read([name]).column(name)


def _make_batch(schema: Any, get_column: Any, options: ReadOptions, start: int) -> Batch:
    if len(set(schema.names)) < len(schema.names):
        raise UserError("Two columns of the Parquet file have the same name.", "Rename one.")
    pandas = schema.pandas_metadata or {}
    index = [name for name in pandas.get("index_columns", ()) if name in schema.names]
    # An index without a name only numbers the rows.
    names = [
        n for n in dict.fromkeys([*index, *schema.names]) if not n.startswith("__index_level_")
    ]
    columns, ordered, rows = _Converted(), {}, 0
    for name in names:
        cells = get_column(name)
        columns += _convert(name, cells, options)
        rows = len(cells)
        if pa.types.is_dictionary(cells.type) and cells.type.ordered:
            ordered[name] = cells.to_pandas().array[:0]
    # pandas stores an index of evenly spaced numbers as its range alone.
    for one in pandas.get("index_columns", ()):
        if isinstance(one, dict) and one.get("name") not in (None, *names):
            numbers = one["start"] + one["step"] * np.arange(start, start + rows)
            columns[:0] = _convert(str(one["name"]), pa.array(numbers), options)
    categories = {
        one.get("field_name")
        for one in pandas.get("columns", ())
        if one.get("pandas_type") == "categorical"
    }
    return Batch(columns, rows, lambda row: f"row {start + row + 1}", categories, ordered)


def _convert(name: str, cells: Any, options: ReadOptions) -> _Converted:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _convert(name, cells.cast(kind.value_type), options)
    if pa.types.is_struct(kind):
        return [
            column
            for field, own in zip(kind, cells.flatten(), strict=True)
            for column in _convert(f"{name}.{field.name}", own, options)
        ]
    if pa.types.is_floating(kind):
        return [(name, _to_floats(cells))]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        numbers = _to_floats(cells)
        is_whole = pa.types.is_integer(kind) or kind.scale <= 0
        if not (is_whole and (is_kept(name, options) or np.any(np.abs(numbers) >= MAX_EXACT))):
            return [(name, numbers)]
    elif (
        pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType)
    ):
        return [*convert_values(name, cells.to_pylist(maps_as_pydicts="lossy"), options)]
    return [(name, _to_text(cells))]


def _to_floats(cells: Any) -> Array:
    if cells.type not in (pa.float32(), pa.float16()) and not pa.types.is_decimal(cells.type):
        return np.array(cells.to_numpy(zero_copy_only=False), float)
    # By way of their shortest digits, so that 0.1 is the 0.1 of any other format.
    numbers = np.empty(len(cells))

    def convert(rows: slice) -> None:
        digits = cells[rows].cast(pa.string())
        numbers[rows] = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)

    map_blocks(convert, len(cells), 100_000)
    return numbers


def _to_text(cells: Any) -> CopiedColumn:
    distinct, kind = pc.unique(cells).drop_null(), cells.type
    codes = pc.index_in(cells, value_set=distinct).fill_null(BLANK).to_numpy()
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        # As pandas writes them to CSV: in local time, with its offset.
        texts = distinct.to_pandas().astype(str).tolist()
    elif pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        texts = distinct.cast(pa.string()).to_pylist()
    else:
        texts = distinct.to_pylist() if is_text else [*map(spell_value, distinct.to_pylist())]
    return CopiedColumn(codes, texts, is_text, kind)


def write_parquet(spool: Spool, file: BinaryIO) -> None:
    schema = pa.schema(
        (name, _choose_type(spool.first[name], kind)) for name, kind in spool.types.items()
    )
    with pq.ParquetWriter(file, schema) as writer:
        for columns in spool.read_columns():
            arrays = [_to_arrow(columns[field.name], field.type) for field in schema]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _choose_type(column: Column, kind: type) -> Any:
    """A column that is copied from Parquet keeps its type, where its text gives that back."""
    own = column.arrow_type if isinstance(column, CopiedColumn) else None
    checks = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp)
    if own is not None and any(check(own) for check in checks):
        return own
    return _ARROW_TYPES[kind]


def _to_arrow(column: Column, kind: Any) -> Any:
    if not isinstance(column, StringColumn):
        return pa.array(column, kind, from_pandas=True)
    values = pa.array([text or None for text in column.values], pa.string()).cast(kind)
    return values.take(pa.array(column.codes, mask=column.codes == BLANK))
