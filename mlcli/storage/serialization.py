"""Stored objects as JSON and plain arrays. Reading them runs no code from the file."""

import math
import zipfile
from collections.abc import Callable
from dataclasses import fields
from typing import Any, cast

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.plain_json import to_plain_json
from mlcli.core.stored import InvalidModel, Stored
from mlcli.storage.type_tags import get_tag, import_stored_type

# Larger arrays are mostly noise to a compressor, which would take longer than the fit.
_MAX_COMPRESSED = 1 << 18
_WRITTEN_AT_ONCE = 1 << 20


def write_object(archive: zipfile.ZipFile, value: Any, folder: str, written: dict[int, str]) -> Any:
    """Return the JSON of `value`, and write its arrays into `folder` of the archive.

    `written` has the entry of each array by its id, so that one that is held twice is stored once.
    """
    if isinstance(value, np.ndarray):
        if id(value) not in written:
            written[id(value)] = f"{folder}/{len(archive.filelist)}"
            _write_array(archive, zipfile.ZipInfo(written[id(value)]), value)
        return {"array": written[id(value)], "dtype": value.dtype.name, "shape": value.shape}
    if isinstance(value, Stored):
        items = fields(cast(Any, value))
        named = {
            item.name: write_object(archive, getattr(value, item.name), folder, written)
            for item in items
        }
        return {"type": get_tag(value), "fields": named}
    if isinstance(value, tuple):
        return [write_object(archive, item, folder, written) for item in value]
    if isinstance(value, dict | list):
        return {"json": to_plain_json(value)}
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _write_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, array: Array) -> None:
    """By row and little-endian. A large one is converted in pieces, and so never held twice."""
    kind = array.dtype.newbyteorder("<")
    if array.nbytes <= _MAX_COMPRESSED or array.dtype == np.uint8:
        archive.writestr(entry, array.astype(kind).tobytes(), zipfile.ZIP_DEFLATED, 1)
        return
    entry.file_size = array.nbytes
    with archive.open(entry, "w") as member:
        for piece in np.array_split(array, 1 + array.nbytes // _WRITTEN_AT_ONCE):
            member.write(piece.astype(kind, copy=False).tobytes())


def read_object(value: Any, read_entry: Callable[[str], bytes]) -> Any:
    """Build the object that `value` describes, and check it."""
    if isinstance(value, list):
        return tuple(read_object(item, read_entry) for item in value)
    if not isinstance(value, dict):
        return value
    if "json" in value:
        return value["json"]
    if "float" in value:
        return float(value["float"])
    if "array" in value:
        dtype = np.dtype(value["dtype"])
        if dtype.kind not in "biuf":
            raise InvalidModel("an array holds no numbers")
        flat = np.frombuffer(read_entry(value["array"]), dtype.newbyteorder("<"))
        return flat.reshape(value["shape"]).astype(dtype)
    kind = import_stored_type(value["type"])
    stored = kind(**{name: read_object(item, read_entry) for name, item in value["fields"].items()})
    stored.check_types()
    stored.check()
    return stored
