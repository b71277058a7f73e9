"""Converting between DataFrames and tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.limits import MAX_COLUMNS
from mlcli.core.matrix import Array
from mlcli.io.categories import PANDAS_NA_VALUES
from mlcli.io.cell_types import find_types, is_int64, to_python
from mlcli.io.csv.dialect import normalize_text
from mlcli.io.labels import LabelColumn, LabelType
from mlcli.io.numbers import is_plain
from mlcli.io.table import Column, StringColumn, Table, to_strings
from mlcli.io.target import Target
from mlcli.io.verbatim import CopiedColumn, SeriesColumn

_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
# Larger integers, which are IDs, would collide as floats.
MAX_EXACT = 2**53


def read_frame(frame: pd.DataFrame, source: str) -> Table:
    """Convert a DataFrame. Its dtypes are trusted, and only strings are read as in a file."""
    if frame.empty:
        raise UserError(f"{source[:1].upper()}{source[1:]} is empty.")
    if frame.shape[1] > MAX_COLUMNS:
        raise UserError(f"{frame.shape[1]:,} columns are more than the limit, {MAX_COLUMNS:,}.")
    series = {normalize_text(str(name)): values for name, values in frame.items()}
    if len(series) < frame.shape[1]:
        raise UserError(f"Two columns of {source} have the same name.", "Rename or drop one.")
    columns, kinds, with_nulls, keeps_na_text = {}, {}, set(), False
    for name, values in series.items():
        numbers = _to_numbers(values)
        if numbers is not None:
            columns[name] = numbers
            # A category column that pandas has emptied, or left with only its numeric codes.
            if values.dtype.kind == "f" and np.isnan(numbers).any():
                with_nulls.add(name)
            continue
        codes, texts = _factorize(values)
        columns[name] = StringColumn.of(codes, texts)
        if kind := _find_declared_kind(values, texts):
            kinds[name] = kind
        if codes.min() < 0:
            with_nulls.add(name)
        keeps_na_text = keeps_na_text or not PANDAS_NA_VALUES.isdisjoint(texts)
    return Table(
        source,
        columns,
        len(frame),
        lambda row: f"row {row}",
        has_header=not frame.columns.equals(pd.RangeIndex(len(series))),
        kinds=kinds,
        null_columns=frozenset(with_nulls),
        # One surviving "NA" or "" shows that whatever made the frame left such text alone.
        lossy_columns=frozenset(() if keeps_na_text else with_nulls),
        get_series=series.__getitem__,
    )


def _to_numbers(series: "pd.Series[Any]") -> Any:
    """Convert a numeric column to floats. None for any other column."""
    kind = series.dtype.kind
    if kind == "c":
        raise UserError(f"Column {quote(str(series.name))} holds complex numbers.")
    if kind == "m":
        return series.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if kind not in "iuf" and not (
        series.dtype == object and pd.api.types.infer_dtype(series) in _NUMERIC_OBJECTS
    ):
        return None
    numbers = series.to_numpy(float, na_value=np.nan)
    return None if kind in "iu" and np.fmax.reduce(np.abs(numbers)) >= MAX_EXACT else numbers


def _factorize(series: "pd.Series[Any]") -> tuple[Array, list[str]]:
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise UserError(f"Column {quote(str(series.name))} holds lists or other objects.") from None
    # A time with a zone keeps its offset, as in a file.
    if isinstance(values, pd.DatetimeIndex) and values.tz is None:
        return codes, np.datetime_as_string(values.to_numpy(), "auto").tolist()
    return codes, [*map(str, values.tolist())]


def _find_declared_kind(series: "pd.Series[Any]", texts: list[str]) -> str | None:
    if series.dtype.kind == "M":
        return "date"
    if series.dtype.kind == "b" or isinstance(series.dtype, pd.CategoricalDtype):
        return "category"
    # pandas would have read these as numbers, so they are strings on purpose.
    are_codes = series.dtype.kind == "O" and texts and all(map(is_plain, texts))
    return "category" if are_codes else None


def get_ordered_categories(values: object) -> list[Any]:
    """Get the categories of an ordered categorical, lowest first. Empty for anything else."""
    dtype = getattr(values, "dtype", None)
    return (
        list(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else []
    )


def get_class_order(table: Table, name: str) -> tuple[str, ...]:
    return tuple(map(str, get_ordered_categories(table.get_series and table.get_series(name))))


def has_non_numeric_columns(data: object) -> bool:
    return isinstance(data, pd.DataFrame) and any(dtype.kind not in "biuf" for dtype in data.dtypes)


def make_named_frame(data: Any, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(data).set_axis(list(names), axis=1)


def attach_label_type(target: Target, table: Table) -> Target:
    """Remember the original value of each class, if the table came from a DataFrame."""
    if target.levels is None or table.get_series is None or not table.find(target.column):
        return target
    if not isinstance(series := table.get_series(target.column), pd.Series):
        return target
    column = to_strings(table.columns[target.column])
    codes, rows = np.unique(column.codes, return_index=True)
    first_rows = {
        column.values[code]: row for code, row in zip(codes, rows, strict=True) if code >= 0
    }
    if not first_rows.keys() >= set(target.classes):
        return target
    labels = series.iloc[[first_rows[name] for name in target.classes]]
    return replace(target, label_type=LabelType.from_labels(labels))


def make_records(columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    values = [(c.texts() if isinstance(c, StringColumn) else c).tolist() for c in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def make_frame(columns: Mapping[str, Column]) -> pd.DataFrame:
    return pd.DataFrame({name: _to_values(column) for name, column in columns.items()})


def _to_values(column: Column) -> Any:
    if not isinstance(column, StringColumn):
        return column
    if isinstance(column, LabelColumn) and column.label_type is not None:
        return column.label_type.restore(column.codes)
    if isinstance(column, SeriesColumn):
        return column.series.reset_index(drop=True)
    if isinstance(column, CopiedColumn):
        kind = find_types(column)[0]
        # Beside a blank, pandas would round a long integer to a float.
        return pd.Series(
            to_python(column, kind),
            dtype="Int64" if kind is int and column.codes.min() < 0 else None,
        )
    # Labels from a file that pandas would read as integers or booleans come back as those.
    if column.codes.min() >= 0 and all(map(is_int64, column.values)):
        return np.array(column.values, np.int64)[column.codes]
    if column.codes.min() >= 0 and set(column.values) == {"True", "False"}:
        return column.texts() == "True"
    return column.texts()


def join_frames(frames: Sequence[pd.DataFrame], like: object) -> pd.DataFrame:
    """Stack `frames`, with the index of `like` if that is a DataFrame with as many rows."""
    frame = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    if isinstance(like, pd.DataFrame) and len(like) == len(frame):
        frame.index = like.index
    return frame


def make_frame_of_rows(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows))
