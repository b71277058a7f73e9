"""The record of runs: ID.json for each, beside ID.mlcli unless its model went elsewhere."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlcli.core.errors import RunFailed, UserError, missing_file_error
from mlcli.core.formatting import join_limited, quote
from mlcli.storage.atomic import atomic_write, shorten_path
from mlcli.storage.model_file import read_run_id

FORMAT = 1
_SHAPE = {"algorithm": str, "status": str, "params": dict, "metrics": dict, "config": dict}
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{10}")


def make_run_id() -> str:
    """Sorts by time, to the millisecond; the random end keeps parallel runs apart."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{secrets.token_hex(4)[:7]}"


def describe_lost_model(record: dict[str, Any]) -> str:
    path = record["lost_model"]
    if not Path(path).exists():
        fate = "has been moved or removed"
    else:
        fate = "has been replaced by another run's" if read_run_id(path) else "is damaged or edited"
    return f"The model of run {record['id']}, {shorten_path(path)}, {fate}."


@dataclass(frozen=True)
class RunStore:
    """A folder of run records and their models."""

    folder: Path

    def model_path(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.mlcli"

    def record_path(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.json"

    def add(self, record: dict[str, Any], required: bool = True) -> None:
        """A model saved elsewhere is not lost just because this folder is read-only."""
        with (
            nullcontext() if required else suppress(RunFailed),
            atomic_write(self.record_path(record["id"])) as file,
        ):
            file.write(json.dumps({"format": FORMAT, **record}, allow_nan=False).encode())

    def ids(self) -> list[str]:
        """Oldest first."""
        return sorted(path.stem for path in self.folder.glob("*.json") if _ID.fullmatch(path.stem))

    def read(self, run_id: str) -> dict[str, Any] | None:
        """Read a record, or return None if it is damaged.

        Its `model` is always its own. A path that no longer holds that is under `lost_model`.
        """
        record = self._read_as_written(run_id)
        if record is None:
            return None
        own = self.model_path(run_id)
        with suppress(OSError):
            # Opening every model would slow a listing, and one older than its record is intact.
            if own.stat().st_ctime_ns <= self.record_path(run_id).stat().st_ctime_ns:
                return record | {"model": str(own)}
        path = str(own) if own.exists() else record.get("model")
        if path and read_run_id(str(path)) != run_id:
            return record | {"model": None, "lost_model": str(path)}
        return record | {"model": path}

    def read_config(self, run_id: str) -> dict[str, Any]:
        """Read a run's options, of which there are none if it is not in this store."""
        record = self._read_as_written(run_id) if _ID.fullmatch(run_id) else None
        return record["config"] if record else {}

    def update_config(self, run_id: str, changes: dict[str, Any]) -> None:
        if record := self._read_as_written(run_id):
            self.add(record | {"config": record["config"] | changes})

    def _read_as_written(self, run_id: str) -> dict[str, Any] | None:
        try:
            record = json.loads(self.record_path(run_id).read_bytes())
        except (OSError, ValueError, RecursionError):
            return None
        if not isinstance(record, dict) or record.get("id") != run_id:
            return None
        if not all(isinstance(record.get(key), kind) for key, kind in _SHAPE.items()):
            return None
        return record

    def remove(self, run_id: str, model_only: bool = False) -> None:
        """Only files of the store's own naming; a model saved elsewhere stays."""
        try:
            self.model_path(run_id).unlink(missing_ok=True)
            if not model_only:
                for suffix in (".yaml", ".json"):
                    self.model_path(run_id).with_suffix(suffix).unlink(missing_ok=True)
        except OSError as error:
            raise RunFailed(f"Cannot remove run {run_id}: {error.strerror}.") from None

    def newest_first(self) -> Iterator[dict[str, Any]]:
        return filter(None, map(self.read, reversed(self.ids())))

    def resolve(self, name: str) -> str:
        """The id that is, starts with or ends with `name`."""
        matches = [
            run for run in self.ids() if name and (run.startswith(name) or run.endswith(name))
        ]
        if len(matches) > 1:
            raise UserError(f"{quote(name)} matches several runs: {join_limited(matches, 3)}.")
        if not matches:
            hint = missing_file_error(name).hint
            raise UserError(
                f"{quote(name, 200)} is neither a file nor a run in {self.folder}.", hint
            )
        return matches[0]

    def find_model(self, name: str | None) -> tuple[str, str | None]:
        """The path of a model given as a file, as a run's id, or not at all; and the run's id."""
        if name is not None and Path(name).exists():
            return name, None
        if name is None:
            saved = (run for run in self.newest_first() if run["model"] or "lost_model" in run)
            record = next(saved, None)
            if record is None:
                raise UserError(
                    f"There is no run in {self.folder}.", "Train first, or name a model."
                )
        else:
            record = self.read(self.resolve(name))
            if record is None or not (record["model"] or "lost_model" in record):
                raise UserError(f"Run {name} has no model.")
        if "lost_model" in record:
            raise UserError(describe_lost_model(record), "Train it again, or name another model.")
        return shorten_path(record["model"]), record["id"]
