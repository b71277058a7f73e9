"""A file or standard input as bytes, and text as UTF-8 bytes."""

import codecs
import errno
import gzip
import hashlib
import io
import mmap
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias, cast

from mlcli.core.errors import UserError, missing_file_error
from mlcli.core.formatting import quote
from mlcli.core.limits import FEWER_ROWS, require_memory

Content: TypeAlias = bytes | mmap.mmap

STANDARD_INPUT = "-"

_MAPPED_FROM = 5 << 20
_BLOCK_BYTES = 8 << 20
_START_BYTES = 4096
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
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
    with _open_bytes(source) as stream:
        return stream.read()


def read_content(source: str, encoding: str | None, preloaded: bytes | None = None) -> Content:
    """All of the text. A large file that needs no conversion is mapped, not copied."""
    with _open_text(source, preloaded) as stream:
        is_file = source != STANDARD_INPUT and preloaded is None
        plain = is_file and isinstance(stream, io.BufferedReader) and not encoding
        if plain and Path(source).is_file() and Path(source).stat().st_size >= _MAPPED_FROM:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        content = io.BytesIO()
        for block in _as_utf8(stream, source, encoding, _BLOCK_BYTES):
            content.write(block)
            require_memory(content.tell(), f"The text of {display_name(source)}", FEWER_ROWS)
        return content.getvalue()


def read_blocks(
    source: str, encoding: str | None, size: int, preloaded: bytes | None = None
) -> Iterator[bytes]:
    with _open_text(source, preloaded) as stream:
        yield from _as_utf8(stream, source, encoding, size)


def read_start(source: str) -> bytes:
    """Read the first bytes, unpacked and without using them up. A named pipe gives none."""
    if source != STANDARD_INPUT and not os.path.isfile(source):  # noqa: PTH113  (it never raises)
        return b""
    with suppress(UserError, zlib.error), _open_bytes(source) as file:
        start = file.peek(_START_BYTES)
        if start.startswith(_GZIP):
            start = zlib.decompressobj(wbits=31).decompress(start, _START_BYTES)
        return start
    return b""


@contextmanager
def open_seekable(source: str, preloaded: bytes | None) -> Iterator[io.BufferedIOBase]:
    """Open a binary file. One that is piped or gzipped is first read into memory."""
    with _open_unpacked(source, preloaded) as file:
        is_plain = source != STANDARD_INPUT and isinstance(file, io.BufferedReader)
        yield file if is_plain and file.seekable() else io.BytesIO(file.read())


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
def _open_text(source: str, preloaded: bytes | None) -> Iterator[io.BufferedIOBase]:
    with _open_unpacked(source, preloaded) as file:
        start = file.peek(16)
        for signature, kind in _NOT_TEXT.items():
            if start.startswith(signature):
                hint = "Save it as a CSV, Parquet, xlsx, JSON Lines or SQLite file first."
                raise UserError(f"{display_name(source)} is {kind}, not a CSV file.", hint)
        yield file


@contextmanager
def _open_unpacked(
    source: str, preloaded: bytes | None
) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    with ExitStack() as stack:
        if preloaded is None:
            file = stack.enter_context(_open_bytes(source))
        else:
            file = cast(io.BufferedReader, io.BufferedReader(io.BytesIO(preloaded)))
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        except (gzip.BadGzipFile, EOFError, zlib.error):
            name = display_name(source)
            raise UserError(f"{name} is a damaged or incomplete gzip file.") from None


@contextmanager
def _open_bytes(source: str) -> Iterator[io.BufferedReader]:
    try:
        if source != STANDARD_INPUT:
            with Path(source).open("rb") as file:
                yield file
        elif sys.stdin.isatty():
            raise UserError("Nothing is piped to standard input.", "Name a file instead of -.")
        else:
            assert isinstance(sys.stdin.buffer, io.BufferedReader)
            yield sys.stdin.buffer
    except FileNotFoundError:
        raise missing_file_error(source) from None
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise UserError(f"Cannot read {display_name(source)}: {error.strerror}.") from None
