"""Writing a file so that it is whole or absent, and never over an input."""

import os
import secrets
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mlcli.core.errors import RunFailed, UserError

_PARTIAL_PATTERN = f".{'[0-9a-f]' * 16}.partial"
# A younger one may belong to a process that is still writing, perhaps on another host.
_STALE_SECONDS = 86_400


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
    try:
        target = Path(path)
        if target.is_dir():
            raise UserError(f"{path} is a folder.", "Name a file.")
        if target.is_file():
            if any(_is_same_file(target, source) for source in inputs if source):
                raise UserError(f"Writing {path} would overwrite an input.", "Name another file.")
            _refuse_read_only(target)
        elif target.exists():
            return
        folder = next(parent for parent in target.resolve().parents if parent.exists())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        # Only trying tells: permissions say nothing of a network share's rules, or to root.
        probe = _name_partial(folder)
        probe.touch()
        probe.unlink()
    except OSError:
        raise UserError(f"Cannot write {path}: {folder} is not a writable folder.") from None
    _remove_stale_partials(folder)


def _is_same_file(target: Path, source: str | Path) -> bool:
    try:
        found = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
    except (OSError, ValueError):
        return False
    return os.path.samestat(target.stat(), found)


def _refuse_read_only(file: Path) -> None:
    """Renaming over a file needs no permission to write it, so the system would not refuse."""
    if not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
        raise UserError(f"{file} is read-only.", "Name another file, or make it writable.")


def _name_partial(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.partial"


def _remove_stale_partials(folder: Path) -> None:
    """Remove the unfinished files of processes that were killed."""
    for partial in folder.glob(_PARTIAL_PATTERN):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _STALE_SECONDS:
                partial.unlink()


def _create_like(partial: Path, target: Path) -> BinaryIO:
    """Create a file with the mode and owner of `target`, if that exists."""
    if not target.exists():
        return partial.open("xb")
    _refuse_read_only(target)
    old = target.stat()
    # It is private until it has the right group.
    partial.touch(0o600, exist_ok=False)
    file = partial.open("wb")
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(partial, owner, group)
    # Some file systems have no modes.
    with suppress(OSError):
        partial.chmod(stat.S_IMODE(old.st_mode))
    return file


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
        partial = _name_partial(target.parent)
        try:
            with _create_like(partial, target) as new:
                yield new
                new.flush()
                os.fsync(new.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunFailed(f"Cannot write {path}: {error.strerror}.") from None
