"""Saving a run: its model file, its record in the run store, and the config of a tuned winner."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mlcli import __version__
from mlcli.core import registry
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.plain_json import to_plain_json
from mlcli.core.specs import FRAME_NAMES
from mlcli.storage.atomic import atomic_write, check_output, make_relative
from mlcli.storage.model_file import write_model_file
from mlcli.storage.run_store import RunStore, make_run_id
from mlcli.workflows.config import TABLE_KEYS, Config, is_path
from mlcli.workflows.results import Leaderboard, TrainResult, TuneResult
from mlcli.workflows.trained_model import check_model_output

ResultT = TypeVar("ResultT", bound=TrainResult)

_CONFIG_MARK = "# The winner of mlcli tune."


class RunDestination:
    """Where a run will be saved. It is checked on construction, before any work is done."""

    def __init__(self, config: Config, keeps_record: bool = True) -> None:
        self.store, self.id, self._out = RunStore(config.runs_folder), make_run_id(), config.out
        self.path, self._keeps_record = (
            config.out or str(self.store.model_path(self.id)),
            keeps_record,
        )
        # A call from Python may ask for nothing but the predictions.
        self._keeps_model = keeps_record or bool(config.out)
        tables = [config.data, config.dev, config.test]
        if self._keeps_model:
            check_model_output(self.path, tables)
        self._predictions = None
        if config.predictions:
            from mlcli.workflows.predictions_file import PredictionsFile

            self._predictions = PredictionsFile(config.predictions, [*tables, self.path])

    def save(self, result: ResultT, **more: Any) -> ResultT:
        """Write the model, its record with `more` added, and any held-out predictions."""
        if self._keeps_model:
            result = self._save_model(result, more)
        if self._predictions and result.held_out:
            findings = self._predictions.write(result.held_out)
            result = replace(result, findings=(*result.findings, *findings))
        return result

    def _save_model(self, result: ResultT, more: dict[str, Any]) -> ResultT:
        result = replace(result, id=self.id)
        if result.trained is not None:
            trained = replace(result.trained, record=result.to_record(), path=self.path)
            write_model_file(self.path, trained.fitted, trained.record)
            result = replace(result, trained=trained)
        names = ("task", "algorithm", "params", "rows", "metrics", "seconds", "config")
        outcome = {
            "data_sha256": result.fingerprints.get("data"),
            "status": "ok" if result.trained else "failed",
            "verdict": result.diagnosis.verdict,
            # A model in the store is found by its id, wherever the store is moved to.
            "model": str(Path(self._out).absolute()) if self._out and result.trained else None,
        }
        self._add_record({name: getattr(result, name) for name in names} | outcome | more)
        return result

    def save_leaderboard(self, leaderboard: Leaderboard) -> Leaderboard:
        return replace(leaderboard, winner=self.save(leaderboard.winner))

    def save_failure(self, config: Config, error: UserError, **more: Any) -> None:
        """Write the record of a run that has no result."""
        self._add_record(
            {
                **dict.fromkeys(("task", "data_sha256", "verdict", "model")),
                **{name: {} for name in ("rows", "metrics", "seconds")},
                "algorithm": config.algorithm,
                "params": vars(registry.create(config.chosen_algorithm, config.params)),
                "config": config.to_record(),
                "status": "timeout" if isinstance(error, TimedOut) else "failed",
                "error": str(error),
                **more,
            }
        )

    def _add_record(self, record: dict[str, Any]) -> None:
        if self._keeps_record:
            finished = datetime.now(UTC).isoformat(timespec="seconds")
            stamp = {
                "id": self.id,
                "seed": record["config"]["seed"],
                "version": __version__,
                "finished": finished,
            }
            self.store.add(to_plain_json(record | stamp), required=self._out is None)


class TuneDestination(RunDestination):
    """Also writes the winner's config, beside its model."""

    def __init__(self, config: Config, keeps_record: bool = True) -> None:
        super().__init__(config, keeps_record)
        path = self._config_path = Path(self.path).with_suffix(".yaml")
        if path == Path(self.path):
            raise UserError(
                f"-o names the model, and {path} is the name that its config would get."
            )
        if not self._keeps_model:
            return
        if path.exists() and not path.read_bytes().startswith(_CONFIG_MARK.encode()):
            # The obvious name is the user's own file.
            self._config_path = self.store.model_path(self.id).with_suffix(".yaml")
        check_output(self._config_path, [config.data, config.dev, config.test])

    def save_tuned(self, result: TuneResult) -> TuneResult:
        from mlcli.workflows.config_file import to_yaml

        result, options = self.save(result), dict(result.winner_options)
        if not self._keeps_model:
            return result
        for key in TABLE_KEYS:
            if is_path(options.get(key)):
                options[key] = make_relative(self._config_path.parent, options[key])
            elif options.get(key) in FRAME_NAMES.values():
                del options[key]
        with atomic_write(self._config_path) as file:
            file.write(f"{_CONFIG_MARK}\n{to_yaml(options)}".encode())
        return replace(result, config_file=str(self._config_path))
