"""The `.mlcli` file: a zip of one JSON document and plain arrays. Reading it runs no code."""

import json
import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlcli import __version__
from mlcli.core import registry
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, no_such_file
from mlcli.core.learner import Model
from mlcli.core.limits import MOST_MODEL_BYTES, require_memory
from mlcli.core.stored import Stored
from mlcli.io.encoders import Encoder
from mlcli.io.target import Target
from mlcli.storage.atomic import replacing

FORMAT = 1
_DOCUMENT, _CHECKSUMS = "model.json", "checksums.json"
_REPORTED = ("params", "rows", "metrics", "baseline", "curve", "diagnosis")
# Larger arrays are mostly noise to a compressor, which would take longer than the fit.
_MOST_COMPRESSED = 1 << 18
_WRITTEN_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Schema(Stored):
    """How to read a table for a model."""

    encoder: Encoder
    targets: tuple[Target, ...]
    # The training file's columns in order, by which a file without a header is matched.
    columns: tuple[str, ...]
    separator: str
    decimal: str | None

    def datasets(self, x: Array, labels: Sequence[Array], weight: Array | None) -> list[Dataset]:
        """A dataset per target, sharing `x`; or one without labels if there is no target."""
        if weight is not None and not weight.any():
            raise UserError(
                "Every row of one part of the data has the weight 0.", "Drop those rows."
            )
        blank = Dataset(x, self.encoder.features, np.full(len(x), np.nan)).weighted(weight)
        pairs = zip(self.targets, labels, strict=True)
        return [replace(blank, y=y, classes=len(target.classes)) for target, y in pairs] or [blank]

    def by_target(self, outputs: Array) -> list[Array]:
        widths = [max(len(target.classes), 1) for target in self.targets]
        return np.split(outputs, np.cumsum(widths)[:-1], axis=1)


@dataclass(frozen=True)
class SavedModel(Stored):
    algorithm: str
    task: str
    model: Model
    # The effective config and the result of training, as JSON.
    config: dict[str, Any]
    training: dict[str, Any]
    # The SHA-256 of each file that was used, by its config key.
    digests: dict[str, str]
    schema: Schema | None = None
    # The part of each row of the data file.
    parts: Array | None = None
    threshold: float | None = None
    # Dev outputs to score in place of the model's, where the model has learned from dev rows.
    held_out: Array | None = None

    def check(self) -> None:
        if not all(isinstance(self.training[key], dict) for key in _REPORTED):
            raise ValueError("the result of training is incomplete")


def save(saved: SavedModel, path: str | Path) -> None:
    arrays: list[Array] = []
    document = {"format": FORMAT, "version": __version__, "saved": _to_json(saved, arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document), zipfile.ZIP_DEFLATED, 1)
        for number, array in enumerate(arrays):
            _write_array(archive, zipfile.ZipInfo(f"arrays/{number}"), array)
        archive.writestr(zipfile.ZipInfo(_CHECKSUMS), json.dumps(_checksums(archive)))


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """Zip checks each entry against these, but a tool that edits one puts its checksum right."""
    return {
        entry.filename: entry.CRC
        for entry in archive.infolist()
        if entry.filename != _CHECKSUMS and not entry.is_dir()
    }


def _write_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, array: Array) -> None:
    """By row and little-endian. A large one is converted in pieces, and so never held twice."""
    kind = array.dtype.newbyteorder("<")
    if array.nbytes <= _MOST_COMPRESSED or array.dtype == np.uint8:
        archive.writestr(entry, array.astype(kind).tobytes(), zipfile.ZIP_DEFLATED, 1)
        return
    entry.file_size = array.nbytes
    with archive.open(entry, "w") as member:
        for piece in np.array_split(array, 1 + array.nbytes // _WRITTEN_AT_ONCE):
            member.write(piece.astype(kind, copy=False).tobytes())


def is_replaceable(path: str) -> bool:
    """Whether the file at `path` is a model or empty, so that no other work would be lost."""
    if Path(path).suffix == ".mlcli" or not Path(path).stat().st_size:
        return True
    return zipfile.is_zipfile(path) and zipfile.Path(path, _DOCUMENT).exists()


def _to_json(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1, "dtype": value.dtype.name, "shape": value.shape}
    if isinstance(value, Stored):
        owner: Any = value
        named = {item.name: _to_json(getattr(value, item.name), arrays) for item in fields(owner)}
        return {"type": type(value).__name__, "fields": named}
    if isinstance(value, tuple | list):
        return [_to_json(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"json": value}
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def load(path: str | Path) -> SavedModel:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            if size > MOST_MODEL_BYTES:
                raise UserError(f"{path} unpacks to over {MOST_MODEL_BYTES >> 30} GiB, the limit.")
            require_memory(size, f"Opening {path}", "Use a machine with more.")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT:
                raise UserError(
                    f"{path} is in model format {document['format']}, from a newer mlcli.",
                    f"This one reads formats up to {FORMAT}. Upgrade it.",
                )
            if _CHECKSUMS in archive.namelist() and json.loads(
                archive.read(_CHECKSUMS)
            ) != _checksums(archive):
                raise damaged(path, "has been edited, or is damaged")
            registry.learner_type(document["saved"]["fields"]["algorithm"])
            saved = _from_json(document["saved"], archive)
        if not isinstance(saved, SavedModel) or not isinstance(saved.model, Model):
            raise TypeError
    except FileNotFoundError:
        raise no_such_file(str(path)) from None
    except (PermissionError, IsADirectoryError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except DAMAGE:
        raise damaged(path) from None
    return saved


DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError),
)


def damaged(path: str | Path, state: str = "is not an mlcli model, or is damaged") -> UserError:
    return UserError(f"{path} {state}.", "Restore it, or train it again.")


def _from_json(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "json" in value:
        return dict(value["json"])
    if "float" in value:
        return float(value["float"])
    if "array" in value:
        dtype = np.dtype(value["dtype"])
        if dtype.kind not in "biuf":
            raise TypeError
        content = archive.read(f"arrays/{value['array']}")
        return np.frombuffer(content, dtype.newbyteorder("<")).reshape(value["shape"]).astype(dtype)
    # A model may hold those of other algorithms, whose modules are loaded only if it does.
    for name in registry.ALGORITHMS:
        if value["type"] not in Stored.types:
            registry.learner_type(name)
    named = {name: _from_json(item, archive) for name, item in value["fields"].items()}
    stored = Stored.types[value["type"]](**named)
    stored.check_types()
    stored.check()
    return stored
