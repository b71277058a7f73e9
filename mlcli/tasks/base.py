"""What the commands need from a family of algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import PREDICTIVE, Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.splitters import PARTS
from mlcli.io.table import Column, RawTable
from mlcli.render.blocks import Advice, Finding, Result
from mlcli.storage.model_file import SavedModel, Schema
from mlcli.tasks.reading import NewData
from mlcli.tasks.run import Prepared, Run
from mlcli.tasks.table_splits import Experiment, prepare_table
from mlcli.workflows.config import Config

P = TypeVar("P", bound=Prepared)

_STEP_CELLS = 8_000_000
# With one row, arrays of the wrong shape could still broadcast.
_PROBES = 3


@dataclass(frozen=True)
class Opened:
    """A saved model, with the options of the command that opened it."""

    saved: SavedModel
    path: str
    # Its training config, and the options given now; `options.data` is a file to use.
    config: Config
    options: Config

    @property
    def schema(self) -> Schema:
        assert self.saved.schema is not None
        return self.saved.schema

    def source_of(self, part: str) -> tuple[str, str]:
        """The config key of the file that holds a part, and where that file is."""
        if not self.saved.training["rows"][part]:
            raise UserError(
                f"This model was trained without a {part} part.",
                "Train with one, or give `evaluate` another file or --on train.",
            )
        key = part if part in self.saved.digests else "data"
        source = self.options.data or getattr(self.config.with_short_paths(), key)
        if source == "-" and not self.options.data:
            raise UserError(
                "This model was trained from standard input.",
                f"Train from a file, or pipe the same data to: mlcli evaluate MODEL - --on {part}",
            )
        return key, source

    def new_file_config(self) -> Config:
        """A new file is read as it is, except that no header and an odd separator carry over."""
        trained, now = self.config, self.options
        header = False if now.header is None and trained.header is False else now.header
        usual = trained.sep in (None, ",", ";", "|", "\t", "\\t", "tab")
        sep = now.sep or (None if usual else trained.sep)
        return replace(now, header=header, sep=sep, weight=trained.weight)


class Family(ABC, Generic[P]):
    @abstractmethod
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> P: ...

    @abstractmethod
    def fit(self, prepared: P, learner: Learner[Model], context: FitContext) -> Run:
        """Fit and score, timing each in `Run.seconds`. May raise Diverged."""

    @abstractmethod
    def advise(self, prepared: P, run: Run, rivals: Sequence[Run], model_path: str) -> Advice:
        """`rivals` are other fits to the same rows."""

    @abstractmethod
    def metrics(self, prepared: P) -> Sequence[str]:
        """What runs can be ranked by, the default first."""

    @abstractmethod
    def check(self, opened: Opened) -> None:
        """Try the model on made-up rows. Arrays that don't fit each other raise an error."""

    @abstractmethod
    def evaluate(self, opened: Opened, on: str | None) -> Result:
        """Its document has `on`, `rows` and `metrics`."""

    @abstractmethod
    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        """The output columns for the rows of `table`."""

    def batches(self, opened: Opened, source: str, kept: Sequence[str]) -> Iterator[RawTable]:
        """A file to predict, a piece at a time, with the columns `kept` as they are spelled."""
        return NewData(opened.schema, opened.new_file_config(), kept).batches(source)

    def suits(self, prepared: P, learner: Learner[Model]) -> bool:
        """Whether `compare` should run `learner` unasked."""
        return prepared.task in learner.tasks

    def forecast(self, prepared: P, learner: Learner[Model]) -> float:
        """Roughly how many seconds `fit` will take."""
        return 0.0

    def finish(self, prepared: P, run: Run, context: FitContext) -> Model:
        """The model to save, of the run that was chosen."""
        assert run.model is not None
        return run.model


class TableFamily(Family[Experiment]):
    """A family that learns from the features of an ordinary table."""

    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        return prepare_table(config, learners, task)

    def forecast(self, prepared: Experiment, learner: Learner[Model]) -> float:
        return sum(learner.seconds(task) for task in prepared.train)

    def check(self, opened: Opened) -> None:
        rows = np.zeros((_PROBES, len(opened.schema.encoder.features)))
        outputs, targets = opened.saved.model.predict(rows), opened.schema.targets
        is_supervised = opened.saved.task in PREDICTIVE
        width = sum(len(t.classes) or 1 for t in targets) if is_supervised else outputs.shape[1]
        if outputs.shape != (_PROBES, width or 1):
            raise ValueError("the outputs do not match the targets")

    def outputs(self, opened: Opened, table: RawTable) -> Array:
        """The model's outputs for a new table, which is encoded a bounded piece at a time."""
        encoder = opened.schema.encoder
        columns, step = encoder.parse(table), max(1, _STEP_CELLS // len(encoder.features))
        pieces = [slice(at, at + step) for at in range(0, table.rows, step)]
        return np.vstack(
            [opened.saved.model.predict(encoder.encode(dict(columns), rows)) for rows in pieces]
        )


@dataclass(frozen=True)
class Part:
    """The rows that a saved model is asked about, as a dataset per target."""

    name: str
    tasks: list[Dataset]
    table: RawTable
    # Where they are in `table`.
    rows: Array
    findings: list[Finding]


def load_part(opened: Opened, on: str | None) -> Part:
    """A new file, or a part of the training data. With `on`, a file stands in for a moved one."""
    given = opened.options.data
    if not given or on is not None:
        return load_parts(opened, [on or "dev"])[0]
    reader = NewData(opened.schema, opened.new_file_config())
    table, digest = reader.table(given)
    if digest.result() == opened.saved.digests["data"]:
        message = f"{table.source} is the training file, so these scores include train rows."
        table.findings.append(Finding("training_rows", message))
    return Part(given, reader.tasks(table), table, np.arange(table.rows), table.findings)


def load_parts(opened: Opened, names: Sequence[str]) -> list[Part]:
    """Parts of the training data, reading each file once."""
    saved = opened.saved
    reader = NewData(opened.schema, replace(opened.config, threads=opened.options.threads))
    tables: dict[str, RawTable] = {}
    parts = []
    for name in names:
        key, source = opened.source_of(name)
        if key not in tables:
            tables[key] = reader.table(source, must_be=saved.digests[key])[0]
        table, rows = tables[key], np.arange(tables[key].rows)
        if key == "data":
            rows = np.flatnonzero(saved.parts == np.uint8(PARTS.index(name)))
        tasks = reader.tasks(table, rows)
        # The training file's own findings were given at training.
        findings = [f for f in table.findings if key != "data" or f.code == "unseen_label"]
        parts.append(Part(name, tasks, table, rows, findings))
    return parts
