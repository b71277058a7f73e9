"""A finished run as a JSON document, a model file and a record."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlcli import __version__
from mlcli.core.errors import UserError
from mlcli.model_selection.session import Session
from mlcli.render.blocks import plain_json
from mlcli.storage import model_file
from mlcli.storage.atomic import check_output
from mlcli.storage.model_file import SavedModel
from mlcli.storage.run_store import RunStore, new_id
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared, Run
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import with_settings

_RECORDED = ("task", "algorithm", "params", "rows", "metrics", "seconds", "config", "data_sha256")


class Destination:
    """Where a run will be kept, checked before any work is done."""

    def __init__(self, config: Config) -> None:
        self.store, self.id, self._out = RunStore(config.runs_folder), new_id(), config.out
        self.path = config.out or str(self.store.model_path(self.id))
        check_output(self.path, [config.data, config.dev, config.test])
        if config.out and Path(config.out).is_file() and not model_file.is_replaceable(config.out):
            raise UserError(f"{config.out} exists and is not a model.", "Name another file.")

    def keep(
        self, document: dict[str, Any], saved: SavedModel | None, **more: Any
    ) -> dict[str, Any]:
        """Save the model, then the record, to which `more` is added. Returns the document."""
        document = document | {"id": self.id}
        if saved is not None:
            # A list of rules only repeats the model, at many times its size.
            model_file.save(
                replace(saved, training={k: v for k, v in document.items() if k != "rules"}),
                self.path,
            )
        record = {key: document[key] for key in _RECORDED} | {
            "id": self.id,
            "status": "failed" if saved is None else "ok",
            "verdict": document["diagnosis"]["verdict"],
            "seed": document["config"]["seed"],
            "version": __version__,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            # A model in the store is found by its id, wherever the store is moved to.
            "model": str(Path(self._out).absolute()) if self._out and saved else None,
        }
        self.store.add(record | more, required=self._out is None)
        return document | {"model": None if saved is None else self.path}


def recorded(config: Config) -> dict[str, Any]:
    found: dict[str, Any] = plain_json(asdict(replace(config.with_absolute_paths(), runs_dir=None)))
    return found


def package(
    family: Family[Any], prepared: Prepared, run: Run, session: Session
) -> tuple[dict[str, Any], SavedModel | None]:
    config = with_settings(prepared.config, run.algorithm, {})
    config = replace(config, task=prepared.task if prepared.task != "multitask" else config.task)
    saved = None
    if run.model is not None:
        saved = SavedModel(
            algorithm=run.algorithm,
            task=prepared.task,
            model=family.finish(
                prepared, run, session.context(replace(config, refit=False), "Refitting")
            ),
            config=recorded(config),
            training={},
            digests=prepared.digests,
            schema=prepared.schema,
            parts=prepared.parts,
            threshold=run.threshold,
            held_out=run.context.held_out,
        )
    document = {
        "task": prepared.task,
        "algorithm": run.algorithm,
        "params": run.params,
        "rows": prepared.rows,
        "metrics": run.metrics,
        "baseline": run.baseline,
        "curve": vars(run.context.curve),
        "diagnosis": vars(run.advice),
        "details": run.context.details | run.context.chosen,
        "findings": [vars(finding) for finding in prepared.findings + run.context.findings],
        "seconds": prepared.seconds | run.seconds,
        "config": recorded(config),
        "data_sha256": prepared.digests.get("data"),
    }
    return plain_json(document | run.extra), saved
