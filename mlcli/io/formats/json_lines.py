"""JSON Lines: an object a line."""

import codecs
import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from mlcli.core.errors import UserError
from mlcli.io.content import decode_text, display_name, read_blocks
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.formats.spool import Spool
from mlcli.io.formats.typed import Batch, TypedSource, convert_values, list_keys, require_room

_BLOCK_BYTES = 16 << 20
_HINT = "JSON Lines has one whole object a line. `jq -c '.[]'` makes that of a list."


@dataclass
class JsonLinesSource(TypedSource):
    """A file of JSON Lines, plain or gzipped."""

    def compute_fingerprint(self, options: ReadOptions) -> str:
        digest = hashlib.sha256()
        for block in self._read_blocks(options):
            digest.update(block)
        return digest.hexdigest()

    def read_cells(self, options: ReadOptions, is_whole: bool) -> Iterator[Batch]:
        digest, objects, lines = hashlib.sha256(), list[dict[str, Any]](), list[int]()
        # A key that a whole batch lacks is still a column.
        names: dict[str, None] = {}
        first, cells = 1, 0
        for block in self._read_blocks(options):
            digest.update(block)
            text = decode_text(block.removeprefix(codecs.BOM_UTF8), self.name, first)
            filled = {i: line for i, line in enumerate(text.split("\n"), first) if line.strip()}
            objects += self._parse_lines(filled)
            lines += filled
            first += block.count(b"\n")
            if is_whole:
                require_room(cells := cells + block.count(b":"), self.name)
            elif objects:
                yield self._make_batch(objects, lines, names, options)
                objects, lines = [], []
        if is_whole:
            batch = self._make_batch(objects, lines, names, options)
            yield replace(batch, fingerprint=digest.hexdigest)

    def _read_blocks(self, options: ReadOptions) -> Iterator[bytes]:
        """Yield whole lines."""
        pending = b""
        for block in read_blocks(self.name, options.encoding, _BLOCK_BYTES, self.preloaded):
            if len(pending) >= _BLOCK_BYTES and (end := pending.rfind(b"\n") + 1):
                yield pending[:end]
                pending = pending[end:]
            pending += block
        yield pending

    def _parse_lines(self, lines: dict[int, str]) -> list[dict[str, Any]]:
        # One call is faster, and its objects share their keys. Only a fault needs its line.
        with suppress(ValueError, RecursionError):
            objects = json.loads(f"[{','.join(lines.values())}]")
            if len(objects) == len(lines) and all(type(one) is dict for one in objects):
                return list(objects)
        return [self._parse(line, number) for number, line in lines.items()]

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = f": {error.msg}" if isinstance(error, json.JSONDecodeError) else ""
        else:
            if isinstance(value, dict):
                return value
            cause = ""
        problem = f"Line {number} of {display_name(self.name)} is not a JSON object{cause}."
        raise UserError(problem, _HINT)

    def _make_batch(
        self,
        objects: list[dict[str, Any]],
        lines: list[int],
        names: dict[str, None],
        options: ReadOptions,
    ) -> Batch:
        keys = list_keys(objects)
        require_room(len(keys) * len(objects) // 4, self.name)
        columns = [
            column
            for key in keys
            for column in convert_values(key, [one.get(key) for one in objects], options)
        ]
        found = {name: None for name, _ in columns}
        columns += [(name, np.full(len(objects), np.nan)) for name in names if name not in found]
        names |= found
        return Batch(columns, len(objects), lambda row: f"line {lines[row]}")


def write_json_lines(spool: Spool, file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for columns in spool.read_values():
        # JSON has no infinity.
        finite = ([None if v in (math.inf, -math.inf) else v for v in c] for c in columns.values())
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*finite, strict=True))
        file.write("".join(f"{encode(row)}\n" for row in rows).encode())
