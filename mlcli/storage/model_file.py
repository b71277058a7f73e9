"""The `.mlcli` file: a zip of the model, the record of its run, and their checksums."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlcli import __version__
from mlcli.core.errors import UserError, missing_file_error
from mlcli.core.limits import MAX_MODEL_BYTES, require_memory
from mlcli.core.stored import InvalidModel
from mlcli.storage.atomic import atomic_write
from mlcli.storage.migrations import migrate_format_1
from mlcli.storage.privacy import redact_record
from mlcli.storage.serialization import read_object, write_object
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import FittedModel, RunRecord

FORMAT = 2
_MODEL, _RUN, _CHECKSUMS = "model.json", "run.json", "checksums.json"
# What zipfile and json raise for bytes that are no archive or no JSON.
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    KeyError,
    ValueError,
)


def write_model_file(path: str | Path, fitted: FittedModel, record: RunRecord | None) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        written: dict[int, str] = {}
        model = {
            "format": FORMAT,
            "version": __version__,
            "model": write_object(archive, fitted, "arrays", written),
        }
        _write_json(archive, _MODEL, model)
        if record is not None:
            record = redact_record(record, fitted, Path(path).resolve().parent)
            _write_json(archive, _RUN, write_object(archive, record, "run", written))
        _write_json(archive, _CHECKSUMS, _list_checksums(archive))


def _write_json(archive: zipfile.ZipFile, name: str, document: Any) -> None:
    archive.writestr(zipfile.ZipInfo(name), json.dumps(document), zipfile.ZIP_DEFLATED, 1)


def _list_checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """Zip checks each entry against these, but a tool that edits one puts its checksum right."""
    entries = archive.infolist()
    return {e.filename: e.CRC for e in entries if e.filename != _CHECKSUMS and not e.is_dir()}


def is_replaceable(path: str) -> bool:
    """Say whether the file at `path` is a model or empty, so that no other work would be lost."""
    if Path(path).suffix == ".mlcli" or not Path(path).stat().st_size:
        return True
    return zipfile.is_zipfile(path) and zipfile.Path(path, _MODEL).exists()


def read_run_id(path: str | Path) -> str | None:
    """Read the id of the run that a model is from, without building it. None if it has none."""
    try:
        with zipfile.ZipFile(path) as archive:
            if _RUN in archive.namelist():
                return str(json.loads(archive.read(_RUN))["fields"]["id"])
            return str(
                json.loads(archive.read(_MODEL))["saved"]["fields"]["training"]["json"]["id"]
            )
    except (*_UNREADABLE, TypeError):
        return None


def read_model_file(path: str | Path) -> tuple[FittedModel, RunRecord | None]:
    """Read a model of this or an earlier format, and try it on made-up rows."""
    with _reading(path):
        archive = zipfile.ZipFile(path)

    def read_entry(name: str) -> bytes:
        with _reading(path):
            return archive.read(name)

    def read_json(name: str) -> Any:
        with _reading(path):
            return json.loads(read_entry(name))

    with archive:
        _check_size(archive, path)
        names, document = archive.namelist(), read_json(_MODEL)
        _check_format(document, path)
        if _CHECKSUMS in names:
            _verify_checksums(archive, read_json(_CHECKSUMS), path)
        with _building(path, is_verified=_CHECKSUMS in names), np.errstate(all="ignore"):
            if document["format"] == 1:
                model, run = migrate_format_1(document)
            else:
                model, run = document["model"], read_json(_RUN) if _RUN in names else None
            fitted, record = read_object(model, read_entry), read_object(run, read_entry)
            if not (isinstance(fitted, FittedModel) and isinstance(record, RunRecord | None)):
                raise InvalidModel("it holds no model")
            get_task(fitted.task).probe(fitted)
    return fitted, record


def _check_size(archive: zipfile.ZipFile, path: str | Path) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_MODEL_BYTES:
        raise UserError(f"{path} unpacks to over {MAX_MODEL_BYTES >> 30} GiB, the limit.")
    require_memory(size, f"Opening {path}", "Use a machine with more.")


def _check_format(document: Any, path: str | Path) -> None:
    number = document.get("format") if isinstance(document, dict) else None
    if not isinstance(number, int) or number < 1:
        raise _make_damage_error(path)
    if number > FORMAT:
        raise UserError(
            f"{path} is in model format {number}, from a newer mlcli.",
            f"This one reads formats up to {FORMAT}. Upgrade it.",
        )


def _verify_checksums(archive: zipfile.ZipFile, expected: Any, path: str | Path) -> None:
    """The entries of the run record may have been deleted, as prediction doesn't need them."""
    found = _list_checksums(archive)
    if isinstance(expected, dict) and _RUN not in found:
        expected = {k: v for k, v in expected.items() if k in found or not k.startswith("run")}
    if found != expected:
        raise _make_damage_error(path, "has been edited, or is damaged")


def _make_damage_error(
    path: str | Path, state: str = "is not an mlcli model, or is damaged"
) -> UserError:
    return UserError(f"{path} {state}.", "Restore it, or train it again.")


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    """Surround a call of zipfile or json, whose failure can only be the file's fault."""
    try:
        yield
    except FileNotFoundError:
        raise missing_file_error(str(path)) from None
    except (PermissionError, IsADirectoryError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except _UNREADABLE:
        raise _make_damage_error(path) from None


@contextmanager
def _building(path: str | Path, is_verified: bool) -> Iterator[None]:
    """Surround our own code. If it fails on a file that is as it was written, that is our bug."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except InvalidModel as error:
        if not is_verified:
            raise _make_damage_error(path, f"is damaged: {error}") from None
        raise UserError(
            f"{path} matches its checksums, but this mlcli cannot use it: {error}.",
            "If a newer mlcli wrote it, upgrade. Otherwise this is a bug in mlcli.",
        ) from None
    except Exception as error:
        if is_verified:
            raise
        raise UserError(
            f"{path} cannot be opened ({type(error).__name__}: {str(error)[:200]}).",
            "It has no checksums to show whether it is damaged or this is a bug in mlcli.",
        ) from error
