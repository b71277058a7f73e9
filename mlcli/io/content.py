"""A file or standard input as UTF-8 bytes."""

import codecs
import errno
import gzip
import hashlib
import io
import mmap
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

from mlcli.core.errors import UserError, missing_file_error
from mlcli.core.formatting import quote
from mlcli.core.limits import FEWER_ROWS, require_memory

Content: TypeAlias = bytes | mmap.mmap

STANDARD_INPUT = "-"

_MAPPED_FROM = 5 << 20
_BLOCK_BYTES = 8 << 20
_NOT_TABLES = {
    b"PK\x03\x04": "an Excel workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"ARROW1": "an Arrow file",
    b"%PDF-": "a PDF",
    b"SQLite format 3": "an SQLite database",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x93NUMPY": "a NumPy array",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
}


def display_name(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source


def raw_bytes(source: str) -> bytes:
    with _opened(source) as stream:
        return stream.read()


def read_content(source: str, encoding: str | None, preloaded: bytes | None = None) -> Content:
    """All of the text. A large file that needs no conversion is mapped, not copied."""
    with _opened(source) if preloaded is None else io.BytesIO(preloaded) as stream:
        plain = source != STANDARD_INPUT and isinstance(stream, io.BufferedReader) and not encoding
        if plain and Path(source).is_file() and Path(source).stat().st_size >= _MAPPED_FROM:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        content = io.BytesIO()
        for block in _as_utf8(stream, source, encoding, _BLOCK_BYTES):
            content.write(block)
            require_memory(content.tell(), f"The text of {display_name(source)}", FEWER_ROWS)
        return content.getvalue()


def read_blocks(source: str, encoding: str | None, size: int) -> Iterator[bytes]:
    with _opened(source) as stream:
        yield from _as_utf8(stream, source, encoding, size)


@contextmanager
def view_bytes(content: Content, start: int, stop: int) -> Iterator[memoryview]:
    """Some bytes, whose pages a mapped file gives back afterwards."""
    yield memoryview(content)[start:stop]
    if sys.platform != "win32" and isinstance(content, mmap.mmap) and start < len(content):
        first = start - start % mmap.PAGESIZE
        content.madvise(mmap.MADV_DONTNEED, first, stop - first)


def compute_digest(content: Content) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(content), _BLOCK_BYTES):
        with view_bytes(content, start, start + _BLOCK_BYTES) as view:
            digest.update(view)
    return digest.hexdigest()


def decode_text(content: bytes, source: str, first_line: int = 1) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = first_line + content.count(b"\n", 0, error.start)
        raise not_text(source, "UTF-8", f" (line {line})") from None


def not_text(source: str, encoding: str, where: str = "") -> UserError:
    return UserError(
        f"{display_name(source)} is not {encoding} text{where}.",
        "Save it as UTF-8 CSV, or name its encoding: --encoding cp1252, --encoding utf-16.",
    )


def _as_utf8(
    stream: io.BufferedIOBase, source: str, encoding: str | None, size: int
) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(size), b"")
    try:
        if encoding:
            "".encode(encoding)
            blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
        yield from blocks
    except LookupError:
        raise UserError(f"Unknown encoding {quote(encoding or '')}.", "Try cp1252.") from None
    except UnicodeError:
        raise not_text(source, encoding or "") from None


@contextmanager
def _opened(source: str) -> Iterator[io.BufferedIOBase]:
    name = display_name(source)
    try:
        with ExitStack() as stack:
            if source == STANDARD_INPUT and sys.stdin.isatty():
                raise UserError("Nothing is piped to standard input.", "Name a file instead of -.")
            file = (
                sys.stdin.buffer
                if source == STANDARD_INPUT
                else stack.enter_context(Path(source).open("rb"))
            )
            assert isinstance(file, io.BufferedReader)
            start = file.peek(16)
            for signature, kind in _NOT_TABLES.items():
                if start.startswith(signature):
                    raise UserError(f"{name} is {kind}, not a CSV file.", "Save it as CSV first.")
            yield gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
    except FileNotFoundError:
        raise missing_file_error(source) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{name} is a damaged or incomplete gzip file.") from None
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
