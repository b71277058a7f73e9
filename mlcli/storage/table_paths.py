"""The paths of a model's tables: stored without the user's folders, and found again."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.specs import FRAME_NAMES
from mlcli.io.content import STANDARD_INPUT
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.source import open_file
from mlcli.storage.atomic import make_relative, shorten_path
from mlcli.tasks.fitted_model import RunRecord


def list_table_paths(record: RunRecord) -> dict[str, str]:
    """List the files that a run read, by their option."""
    return _list_paths(record.config)


def _list_paths(options: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: path
        for key, frame_name in FRAME_NAMES.items()
        if isinstance(path := options.get(key), str) and path not in (STANDARD_INPUT, frame_name)
    }


def with_table_paths(record: RunRecord, paths: Mapping[str, str]) -> RunRecord:
    """Put `paths` in the record's config and suggestions."""

    def convert(options: dict[str, Any]) -> dict[str, Any]:
        return options | {
            key: shorten_path(paths[key]) for key in _list_paths(options) if key in paths
        }

    suggestions = (replace(one, options=convert(one.options)) for one in record.diagnosis.next)
    return replace(
        record,
        config=record.config | dict(paths),
        diagnosis=record.diagnosis.with_suggestions(suggestions),
    )


def make_portable(path: str, folder: Path) -> str:
    """Make a path relative to `folder`, else to the working folder, else a bare name.

    A relative path that leads through the root or into a home folder reveals as much as an
    absolute one.
    """
    if not Path(path).is_absolute():
        return path
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111  (it never raises)
    # A link keeps its own name, as its target may change.
    parent, name = Path(path).parent.resolve(), Path(path).name
    for start in (folder.resolve(), Path.cwd()):
        shared = next((p for p in (start, *start.parents) if parent.is_relative_to(p)), None)
        if shared is None or shared in home.parents or shared == shared.parent:
            continue
        if home.name not in parent.relative_to(shared).parts:
            return Path(make_relative(start, parent), name).as_posix()
    return name


def locate_tables(record: RunRecord, folder: Path, recorded: Mapping[str, Any]) -> RunRecord:
    """Give absolute paths to the record of a model in `folder`.

    `recorded` is the run's config from the run store, if that has it.
    """
    found, known = {}, _list_paths(recorded)
    for key, path in list_table_paths(record).items():
        places = [Path(known[key])] if key in known else []
        places += [
            Path(os.path.normpath(start / relative))
            for relative in (path, Path(path).name)
            for start in (folder.resolve(), Path.cwd())
        ]
        found[key] = str(_choose_file(places, record, key) or places[0])
    return with_table_paths(record, found)


def _choose_file(places: Iterable[Path], record: RunRecord, key: str) -> Path | None:
    """Choose by content where several files exist. Whoever reads the file checks it anyway."""
    files: dict[str, Path] = {}
    for place in filter(os.path.isfile, places):
        files.setdefault(os.path.realpath(place), place)
    if len(files) > 1:
        selection: dict[str, Any] = {k: record.config.get(k) for k in ("sheet", "query", "decimal")}
        options = ReadOptions(encoding=record.config.get("encoding"))
        for file in files.values():
            with suppress(UserError):
                source = replace(open_file(str(file)), **selection, is_alone=False)
                if source.compute_fingerprint(options) == record.fingerprints.get(key):
                    return file
    return next(iter(files.values()), None)
