"""Output that waits in a temporary file, as a column's type is known only after its last row."""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from mlcli.io.table import Column, StringColumn
from mlcli.io.verbatim import CopiedColumn

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
# The narrowest first.
_TYPES = (int, float, bool, str)


class Spool:
    """Batches of columns, and the type of each column: int, float, bool or str."""

    def __init__(self, batches: Iterable[Mapping[str, Column]], file: IO[bytes]) -> None:
        self._file, self._count, self.rows = file, 0, 0
        possible: dict[str, set[type]] = {}
        for columns in batches:
            if not self._count:
                self.first = columns
            for name, column in columns.items():
                possible[name] = _find_types(column, possible.get(name, set(_TYPES)))
            pickle.dump(columns, file)
            self._count += 1
            self.rows += len(next(iter(columns.values())))
        self.types = {name: min(types, key=_TYPES.index) for name, types in possible.items()}

    def read_columns(self) -> Iterator[Mapping[str, Column]]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)

    def read_values(self) -> Iterator[dict[str, list[Any]]]:
        """Yield each batch as Python values, with None for a blank."""
        for columns in self.read_columns():
            yield {name: _to_values(column, self.types[name]) for name, column in columns.items()}


def _find_types(column: Column, possible: set[type]) -> set[type]:
    """Keep those of `possible` from which every cell would be spelled again as it is."""
    if not isinstance(column, StringColumn):
        return {int} if column.dtype.kind in "iu" else {float}
    if isinstance(column, CopiedColumn) and column.is_text:
        return {str}
    texts = [text for text in column.values if text]
    return {kind for kind in possible if all(_is_spelling_of(kind, text) for text in texts)}


def _is_spelling_of(kind: type, text: str) -> bool:
    if kind is int:
        return bool(_INTEGER.fullmatch(text))
    if kind is float:
        return bool(_FRACTION.fullmatch(text)) and repr(float(text)) in (text, f"{text}.0")
    return kind is str or text in ("True", "False")


def _to_values(column: Column, kind: type) -> list[Any]:
    if isinstance(column, StringColumn):
        parse = "True".__eq__ if kind is bool else kind
        values = [parse(text) if text else None for text in column.values]
        return list(np.array([*values, None], object)[column.codes])
    return list(np.where(np.isnan(column), np.array(None), column))
