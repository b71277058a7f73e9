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

FORMAT = 1
_SHAPE = {"algorithm": str, "status": str, "params": dict, "metrics": dict, "config": dict}
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{10}")


def make_run_id() -> str:
    """Sorts by time, to the millisecond; the random end keeps parallel runs apart."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{secrets.token_hex(4)[:7]}"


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
        """None if the record is damaged."""
        try:
            record = json.loads(self.record_path(run_id).read_bytes())
        except (OSError, ValueError, RecursionError):
            return None
        if not isinstance(record, dict) or record.get("id") != run_id:
            return None
        if not all(isinstance(record.get(key), kind) for key, kind in _SHAPE.items()):
            return None
        if self.model_path(run_id).exists():
            record["model"] = str(self.model_path(run_id))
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
            record = next((run for run in self.newest_first() if run.get("model")), None)
            if record is None:
                raise UserError(
                    f"There is no run in {self.folder}.", "Train first, or name a model."
                )
        else:
            record = self.read(self.resolve(name))
            if record is None or not record.get("model"):
                raise UserError(f"Run {name} has no model.")
        return shorten_path(record["model"]), record["id"]
