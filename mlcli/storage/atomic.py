"""Writing a file so that it is whole or absent, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mlcli.core.errors import RunFailed, UserError


def shorten_path(path: str) -> str:
    """Relative to the working folder, if it is inside that."""
    here = Path.cwd()
    return str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path


def make_relative(folder: str | Path, path: str | Path) -> str:
    """As a config in `folder` would name it. Windows has no relative path to another drive."""
    try:
        return Path(os.path.relpath(Path(path).resolve(), Path(folder).resolve())).as_posix()
    except ValueError:
        return Path(path).resolve().as_posix()


def check_output(path: str | Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    target = Path(path)
    if target.is_dir():
        raise UserError(f"{path} is a folder.", "Name a file.")
    for source in inputs:
        if source and target.is_file() and Path(source).exists() and target.samefile(source):
            raise UserError(f"Writing {path} would overwrite an input.", "Name another file.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not target.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"Cannot write {path}: {folder} is not a writable folder.")


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe, such as /dev/null, must stay what it is.
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunFailed(f"Cannot write {path}: {error.strerror}.") from None
