"""Output that waits in a temporary file, as a column's type is known only after its last row."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from mlcli.io.cell_types import CELL_TYPES, find_types, to_python
from mlcli.io.table import Column


class Spool:
    """Batches of columns, and the type of each column: int, float, bool or str."""

    def __init__(self, batches: Iterable[Mapping[str, Column]], file: IO[bytes]) -> None:
        self._file, self._count, self.rows = file, 0, 0
        possible: dict[str, tuple[type, ...]] = {}
        for columns in batches:
            if not self._count:
                self.first = columns
            for name, column in columns.items():
                possible[name] = find_types(column, possible.get(name, CELL_TYPES))
            pickle.dump(columns, file)
            self._count += 1
            self.rows += len(next(iter(columns.values())))
        self.types = {name: types[0] for name, types in possible.items()}

    def read_columns(self) -> Iterator[Mapping[str, Column]]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)

    def read_values(self) -> Iterator[dict[str, list[Any]]]:
        """Yield each batch as Python values, with None for a blank."""
        for columns in self.read_columns():
            yield {name: to_python(column, self.types[name]) for name, column in columns.items()}
