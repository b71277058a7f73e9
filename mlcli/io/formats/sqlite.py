"""A table of an SQLite database, or the result of a query. The database is never changed."""

import hashlib
import marshal
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mlcli.core.errors import UserError
from mlcli.core.formatting import join_limited, quote
from mlcli.io.content import display_name, open_seekable
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.formats.typed import BATCH_CELLS, Batch, TypedSource, convert_values, require_room

_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
# The header's versions for writing and reading, which are 2 in WAL mode.
_JOURNAL_BYTES = slice(18, 20)

_Rows = list[tuple[Any, ...]]


@dataclass
class SqliteSource(TypedSource):
    """Its fingerprint is that of the rows, so other changes to the database don't matter."""

    option = "query"
    restore_hint = "Restore it, or train again with an ORDER BY if the order of its rows varies."

    def preload(self) -> Self:
        if self.preloaded is not None or not Path(self.name).is_file():
            return super().preload()
        # In WAL mode the file itself lacks the latest rows.
        with self._connect() as connection:
            return replace(self, preloaded=connection.serialize())

    def holds_other_tables(self) -> bool:
        return True

    def compute_fingerprint(self, options: ReadOptions) -> str:
        digest = hashlib.sha256()
        for names, rows in self._fetch():
            digest.update(_to_bytes(names, rows))
        return digest.hexdigest()

    def read_cells(self, options: ReadOptions, is_whole: bool) -> Iterator[Batch]:
        digest, start, held = hashlib.sha256(), 0, _Rows()
        for names, rows in self._fetch():
            if is_whole:
                digest.update(_to_bytes(names, rows))
                held += rows
                require_room(len(held) * len(names), self.name)
            else:
                yield self._make_batch(names, rows, start, options)
                start += len(rows)
        if is_whole:
            yield replace(self._make_batch(names, held, 0, options), fingerprint=digest.hexdigest)

    def _make_batch(
        self, names: Sequence[str], rows: _Rows, start: int, options: ReadOptions
    ) -> Batch:
        values: dict[str, list[Any]] = {}
        for i, name in enumerate(names):
            cells = [row[i] for row in rows]
            # A join repeats its key, with NULL where the other table has no match.
            earlier = values.setdefault(name, cells)
            if earlier is not cells and any(
                b is not None and a != b for a, b in zip(earlier, cells, strict=True)
            ):
                raise UserError(
                    f"The query gives two different columns named {quote(name)}.",
                    "Rename one with AS, or leave it out.",
                )
        columns = [
            column
            for name, cells in values.items()
            for column in convert_values(name, cells, options)
        ]
        return Batch(columns, len(rows), lambda row: f"row {start + row + 1}")

    def _fetch(self) -> Iterator[tuple[list[str], _Rows]]:
        """Yield the names with each batch of rows, and with none if there are no rows."""
        with self._connect() as connection:
            tables = _list_tables(connection)
            query = self._choose_query(tables)
            # A read-only connection could still write elsewhere, by ATTACH or VACUUM INTO.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            connection.set_authorizer(_authorize)
            try:
                cursor = connection.execute(query)
            except (sqlite3.Error, ValueError) as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT:
                    raise
                raise UserError(
                    f"Cannot query {display_name(self.name)}: {str(error).rstrip('.')}.",
                    f"--query takes one SELECT, and never writes. {_describe_tables(tables)}",
                ) from None
            if cursor.description is None:
                raise UserError("The query gives no columns.", _describe_tables(tables))
            names = [column[0] for column in cursor.description]
            size = 1 + BATCH_CELLS // len(names)
            yield names, cursor.fetchmany(size)
            while rows := cursor.fetchmany(size):
                yield names, rows

    def _choose_query(self, tables: dict[str, str]) -> str:
        """`tables` has the type of each: table or view."""
        wanted = (self.query or "").strip().casefold()
        names = [name for name in tables if wanted in ("", name.casefold())]
        if len(names) == 1:
            # An index that covers the table would otherwise decide the order of its rows.
            order = " NOT INDEXED" if tables[names[0]] == "table" else ""
            return 'SELECT * FROM "{}"{}'.format(names[0].replace('"', '""'), order)
        if self.query and wanted:
            return self.query
        if not tables:
            raise UserError(f"{display_name(self.name)} has no tables.")
        raise UserError(
            f"{display_name(self.name)} has several tables. {_describe_tables(tables)}",
            "Choose one with --query NAME, or give --query 'SELECT ...'.",
        )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        is_file = self.preloaded is None and Path(self.name).is_file()
        address = f"{Path(self.name).resolve().as_uri()}?mode=ro" if is_file else ":memory:"
        try:
            with closing(sqlite3.connect(address, uri=True)) as connection:
                if not is_file:
                    with open_seekable(self.name, self.preloaded) as file:
                        content = bytearray(file.read())
                    content[_JOURNAL_BYTES] = b"\1\1"
                    connection.deserialize(content)
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise UserError(f"Cannot read {display_name(self.name)}: {error}.") from None


def _to_bytes(names: list[str], rows: _Rows) -> bytes:
    # Later versions of the format also record which objects are shared, which may vary.
    return marshal.dumps((names, rows), 2)


def _list_tables(connection: sqlite3.Connection) -> dict[str, str]:
    query = (
        "SELECT name, type FROM sqlite_master "
        r"WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
    )
    return dict(connection.execute(query))


def _describe_tables(tables: dict[str, str]) -> str:
    return f"It has {join_limited([*map(quote, tables)], 30) or 'no tables'}."


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    # Opening a virtual table, such as json_each, asks to update the schema, and never does.
    opens_virtual_table = (action, table) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    return sqlite3.SQLITE_OK if action in _READING or opens_virtual_table else sqlite3.SQLITE_DENY
