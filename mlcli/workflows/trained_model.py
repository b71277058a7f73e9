"""A trained model as Python users hold it, and opening one from a file."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize, quote
from mlcli.core.learner import PREDICTIVE
from mlcli.core.parallel import limit_threads
from mlcli.inspection.shap.background import Background, summarize_background
from mlcli.io.frame import join_frames, make_frame
from mlcli.io.table import Column
from mlcli.io.verbatim import copy_column
from mlcli.storage.atomic import check_output
from mlcli.storage.model_file import is_replaceable, read_model_file, write_model_file
from mlcli.storage.run_store import RunStore
from mlcli.storage.table_paths import list_table_paths, locate_tables
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import FittedModel, LoadedModel, RunRecord
from mlcli.tasks.parts import load_parts
from mlcli.tasks.supervised.ranges import make_range_columns, require_conformal
from mlcli.workflows.config import DEFAULT_RUNS_FOLDER, Config
from mlcli.workflows.extras import EXPLAINED_OUTPUT, NO_EXTRAS, Extras
from mlcli.workflows.keywords import PREDICT_KEYS, make_config
from mlcli.workflows.submission import choose_submission, find_id_column, make_submission

if TYPE_CHECKING:
    import pandas as pd

    from mlcli.workflows.reasons import ModelExplainer

_MORE = " Later rows have more."


@dataclass(frozen=True, repr=False, eq=False)
class TrainedModel:
    """A trained model, from `mlcli.train` or `mlcli.load`. Many threads may use one at once."""

    fitted: FittedModel
    record: RunRecord | None
    # The file that it is in, if any.
    path: str | None = None
    # The DataFrames that it was trained from, so that `evaluate` can find their parts.
    sources: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<TrainedModel {self.algorithm}, {self.task}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out the training data, as a model file does."""
        return TrainedModel, (self.fitted, self.record, self.path)

    @property
    def algorithm(self) -> str:
        return self.fitted.algorithm

    @property
    def task(self) -> str:
        return self.fitted.task

    @property
    def config(self) -> dict[str, Any]:
        """The options of the run that made it."""
        return self.require_record().config

    def predict(
        self,
        data: "pd.DataFrame | str | os.PathLike[str]",
        *,
        keep: str | Sequence[str] = (),
        submission: bool = False,
        probability: bool = False,
        interval: float | None = None,
        explain: bool = False,
        reasons: int | None = None,
        explained_class: object = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """Predict every row of a DataFrame or a file.

        Parameters
        ----------
        data : DataFrame or path
            The rows. Columns are matched by name, and further ones are ignored.
        keep : str or list of str, optional
            Input columns to copy.
        submission : bool, default=False
            Give only an ID column, or those of `keep`, and the prediction under the target's name.
        probability : bool, default=False
            As `submission`, but with probabilities in place of classes.
        interval : float, optional
            Add `lower` and `upper`, or for classes `set`, which hold the truth for this share of
            new rows.
        explain : bool, default=False
            Add the Shapley values `shap_base` and `shap_COLUMN`. Unless they add up to the
            prediction, the result's `attrs["explained_output"]` says what they add up to.
        reasons : int, optional
            Add this many columns `reason_1`, `reason_2`, ..., with the largest values in words.
        explained_class : label, optional
            The class to explain. By default it is the positive one of two. Of more, the values
            are about the first class, and the reasons about each row's predicted class.
        **options
            `threshold`, `error_costs`, `threads`, and the reading options `header`, `sep`,
            `encoding`, `decimal`, `dates`, `sheet` and `query`.

        Returns
        -------
        DataFrame
            The columns that `mlcli predict` writes, with the index of `data`. Each finding, such
            as an unseen category, is a warning.
        """
        config, findings = (
            make_config({"data": data, **options}, PREDICT_KEYS, "predict"),
            list[Finding](),
        )
        kept = [keep] if isinstance(keep, str) else keep
        form = choose_submission(submission, probability)
        extras = Extras(explain, reasons, explained_class, interval)
        with limit_threads(config.threads):
            batches = self.predict_batches(config, kept, findings, submission=form, extras=extras)
            frame = join_frames([*map(make_frame, batches)], data)
        for finding in findings:
            if finding.code == EXPLAINED_OUTPUT:
                frame.attrs.setdefault(finding.code, {})[finding.column] = finding.message
            else:
                warnings.warn(finding.message, stacklevel=2)
        return frame

    @cached_property
    def background(self) -> Background:
        """What predictions are explained against. An earlier model needs its training table."""
        if self.fitted.background:
            return self.fitted.background
        try:
            return summarize_background(load_parts(self.bind(Config()), ["train"])[0].data)
        except UserError as refusal:
            raise UserError(
                "This model is from an earlier mlcli, and needs its training data to be explained. "
                + refusal.problem,
                "Train it again, and its file alone will do.",
            ) from None

    @cached_property
    def explainer(self) -> "ModelExplainer":
        if self.task not in PREDICTIVE:
            raise UserError(
                f"--explain and --reasons need a model of a target, and {self.algorithm} has none.",
                "`mlcli explain --row N` explains a row's cluster, component or anomaly score.",
            )
        # It loads the code of every kind of model.
        from mlcli.workflows.reasons import ModelExplainer

        return ModelExplainer(self.fitted, self.background)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a `.mlcli` file. A file that is no model is never overwritten."""
        check_model_output(os.fspath(path), self.list_input_files())
        write_model_file(os.fspath(path), self.fitted, self.record)

    def predict_batches(
        self,
        config: Config,
        kept: Sequence[str],
        findings: list[Finding],
        input_names: set[str] | None = None,
        submission: str | None = None,
        extras: Extras = NO_EXTRAS,
    ) -> Iterator[dict[str, Column]]:
        """Yield the columns `kept` and the predictions for each batch of `config.data`.

        Each kind of finding is added to `findings` once, and each column's name to `input_names`.
        """
        task, spec, rows = get_task(self.task), self.fitted.adapt_spec(config.to_run_spec()), 0
        spec.refuse_for_task(self.task, task.title)
        if submission and extras != NO_EXTRAS:
            raise UserError(
                "A submission holds only the predictions.",
                "Ask for other columns in a second call.",
            )
        if extras.interval is not None:
            require_conformal(self.fitted, extras.interval)
        explainer = self.explainer if extras.needs_shapley_values else None
        if submission and not kept:
            kept = [find_id_column(self.fitted, self.record)]
        for table in task.read_batches(self.fitted, spec, kept):
            if input_names is not None:
                input_names.update(table.columns)
            copied = {name: copy_column(table, name) for name in map(table.require, kept)}
            if table.rows:
                columns = task.predict(self.fitted, table, spec)
                if extras.interval is not None:
                    columns |= make_range_columns(self.fitted, table, columns, extras.interval)
                if explainer:
                    columns |= explainer.make_columns(table, columns, extras)
                if submission:
                    columns = make_submission(self.fitted, columns, submission)
                if clash := copied.keys() & columns.keys():
                    raise UserError(
                        f"--keep {quote(clash.pop())} has the name of an output column."
                    )
                yield copied | columns
            rows += table.rows
            _merge_findings(findings, table.findings)
        if not rows:
            raise UserError(f"{config.data} has no rows.")

    def list_input_files(self) -> list[str]:
        return list(list_table_paths(self.record).values()) if self.record else []

    def require_record(self) -> RunRecord:
        if self.record is None:
            raise UserError(f"{self.path} lacks the record of its run, so it can only predict.")
        return self.record

    def get_training_config(self) -> Config:
        config = Config().update(self.config, f" in {self.path}").with_short_paths()
        return replace(config, sources=self.sources)

    def bind(self, request: Config) -> LoadedModel:
        """Pair the model with the options of the call that uses its record."""
        spec = self.get_training_config().to_run_spec()
        return LoadedModel(self.fitted, self.require_record(), spec, request.to_run_spec())


def _merge_findings(known: list[Finding], new: Iterable[Finding]) -> None:
    places = {(finding.code, finding.column): i for i, finding in enumerate(known)}
    for finding in new:
        i = places.setdefault((finding.code, finding.column), len(known))
        if i == len(known):
            known.append(finding)
        elif (before := known[i].rows) and finding.rows:
            total = before + finding.rows
            message = known[i].message.replace(pluralize(before, "row"), pluralize(total, "row"), 1)
            known[i] = replace(known[i], message=message, rows=total)
        elif finding.code != EXPLAINED_OUTPUT and not known[i].message.endswith(_MORE):
            known[i] = replace(known[i], message=known[i].message + _MORE)


def check_model_output(path: str, inputs: Iterable[str | None]) -> None:
    check_output(path, inputs)
    if Path(path).is_file() and not is_replaceable(path):
        raise UserError(f"{path} exists and is not a model.", "Name another file.")


def open_model(name: str | None, config: Config) -> TrainedModel:
    """Open a model by its file or its run's id, or with None the newest run's."""
    store = RunStore(config.runs_folder)
    path, run_id = store.find_model(name)
    fitted, record = read_model_file(path)
    if run_id not in (None, record and record.id):
        raise UserError(f"The model of run {run_id}, {path}, has been replaced by a later run's.")
    return TrainedModel(fitted, record and _locate_tables(record, path, store), path)


def _locate_tables(record: RunRecord, path: str, store: RunStore) -> RunRecord:
    """A model holds no absolute path, but a run store that knows the run does."""
    folder = Path(path).resolve().parent
    stores = (RunStore(folder), store, RunStore(folder / DEFAULT_RUNS_FOLDER))
    configs = (one.read_config(record.id or "") for one in stores)
    return locate_tables(record, folder, next(filter(None, configs), {}))
