"""A table read, split and encoded, ready for any number of fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from mlcli.core import splitters
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.core.learner import PREDICTIVE, SUPERVISED, Learner, Model
from mlcli.inspection import data_checks
from mlcli.io import infer
from mlcli.io.table import Cells, Column, RawTable, as_cells
from mlcli.io.target import Target, default_target, fit_target, infer_task, target_values
from mlcli.model_selection.session import timed
from mlcli.storage.model_file import Schema
from mlcli.tasks.reading import NewData, read_training_table
from mlcli.tasks.run import Prepared, split_fact
from mlcli.tasks.typed_table import Rows, divide, is_labelled
from mlcli.workflows.config import Config


@dataclass
class Experiment(Prepared):
    """`train` and `dev` hold a dataset per target; `dev` is empty without dev rows."""

    train: list[Dataset] = field(default_factory=list)
    dev: list[Dataset] = field(default_factory=list)
    # Kept only where folds may be asked for, as it doubles the memory.
    source_rows: Rows | None = None

    @property
    def table_schema(self) -> Schema:
        assert self.schema is not None
        return self.schema

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.table_schema.targets

    def fold_numbers(self, count: int) -> Array:
        """The fold in which each row is predicted, or −1."""
        rows, parts = self.source_rows, self.parts
        assert rows is not None and parts is not None
        pool = np.flatnonzero((parts <= splitters.DEV) & is_labelled(rows.targets, len(parts)))
        units = None if rows.units is None else np.unique(rows.units[pool], return_inverse=True)[1]
        fold = np.full(len(parts), -1)
        if rows.times is None:
            rng = np.random.default_rng(self.config.seed)
            fold[pool] = splitters.folds(rows.strata[pool], units, count, rng)
        else:
            order, sizes, units = splitters.time_order(rows.times[pool], units)
            stretches = splitters.cut(
                order, sizes, [1 / (count + 1)] * (count + 1), "distinct time"
            )
            fold[pool] = stretches[units].astype(int) - 1
        return fold

    def folds(self, count: int) -> Iterator["Experiment"]:
        """Train+dev divided anew, each time with an encoding fitted on that fold's train rows."""
        rows, parts, fold = self.source_rows, self.parts, self.fold_numbers(count)
        assert rows is not None and parts is not None
        for number in range(count):
            # Ordered rows are predicted from earlier ones only.
            others = fold != number if rows.times is None else fold < number
            train, dev = (
                np.flatnonzero((parts <= splitters.DEV) & others),
                np.flatnonzero(fold == number),
            )
            saved = rows.fit_schema(train, self.targets, self.config, [])
            yield replace(
                self,
                schema=saved,
                train=rows.encoded(saved, train),
                dev=rows.encoded(saved, dev),
                cache={},
            )


def prepare_table(
    config: Config, learners: Sequence[Learner[Model]], task: str | None
) -> Experiment:
    """`task` is None for supervised work whose kind the target decides."""
    seconds: dict[str, float] = {}
    with timed(seconds, "read"):
        table, digest = read_training_table(config)
    with timed(seconds, "prepare"):
        supervised = task is None or task in SUPERVISED
        names = [table.require(name) for name in config.target]
        if supervised and not names:
            names = [default_target(table)]
        config = replace(config, target=tuple(dict.fromkeys(names)))
        kinds = {
            name: task if task in SUPERVISED else _task_of(table, name, config)
            for name in config.target
        }
        targets = {name: target_values(table, name, kind or "") for name, kind in kinds.items()}
        keeps_unlabelled = not supervised or any(learner.uses_unlabelled for learner in learners)
        rows, parts = divide(table, targets, config, supervised, keeps_unlabelled)
        experiment = _encode(rows, parts, config, supervised, seconds)
        experiment.digests["data"], experiment.seconds = digest.result(), seconds
        experiment.task = task or experiment.targets[0].task
        if supervised and len(kinds) > 1:
            experiment.task = "multitask"
        experiment.facts = _facts(experiment, table, inferred=task is None)
    return experiment


def _task_of(table: RawTable, name: str, config: Config) -> str:
    forced = {table.require(column): kind for column, kind in config.types.items()}.get(name)
    if forced or (config.order and len(config.target) == 1):
        return "regression" if forced == "number" else "classification"
    return infer_task(table, name)


def _encode(
    rows: Rows, parts: Array, config: Config, supervised: bool, seconds: dict[str, float]
) -> Experiment:
    findings = rows.table.findings
    train, dev, test = (np.flatnonzero(parts == part) for part in range(3))
    single = len(rows.targets) == 1
    targets = [
        fit_target(
            name,
            values[train] if supervised else _reference_labels(name, values[train], config),
            config.positive if single else None,
            config.order * single,
            findings,
        )
        for name, values in rows.targets.items()
    ]
    saved = rows.fit_schema(train, targets, config, findings)
    used = [coder.column for coder in saved.encoder.coders]
    findings += infer.missing_numbers({name: rows.features[name] for name in used})
    dates = [name for name in used if rows.features[name].kind == "date"]
    counts = {"train": len(train), "dev": len(dev), "test": len(test)}
    experiment = Experiment(config, "", counts, findings, schema=saved, parts=parts)
    experiment.dev = rows.encoded(saved, dev) if len(dev) else []
    for target, data in zip(targets, experiment.dev, strict=False):
        target.report_unseen(rows.targets[target.column][dev], data.y, "dev", findings)
    # Parts that were drawn at random come from one distribution by construction.
    tested: list[Dataset] = []
    if len(test) and (config.order_by or config.group):
        tested = rows.encoded(saved, test[:: 1 + len(test) // data_checks.DRIFT_ROWS])
    experiment.train = rows.encoded(saved, train, is_last=not config.cv)
    if config.cv:
        experiment.source_rows = rows
    if len(dev) and (config.order_by or config.group):
        findings += data_checks.audit_overlap(experiment.train[0], experiment.dev[0], "dev")
    if config.dev:
        experiment.dev = _ready_part(experiment, rows.table, "dev", config.dev)
    if config.test:
        tested = _ready_part(experiment, rows.table, "test", config.test)
    with timed(seconds, "audit"):
        if config.dev or config.test or config.order_by or config.group:
            _audit_drift(experiment, tested, dates if config.order_by else [])
        findings += data_checks.audit_sizes(counts, supervised)
        for target, data in zip(targets * supervised, experiment.train, strict=False):
            findings += data_checks.audit_classes(data, target) + data_checks.audit_leaks(
                data, target
            )
    return experiment


def _reference_labels(name: str, train: Column, config: Config) -> Column:
    """A detector may be trained on normal rows alone, and scored on a dev file with both kinds."""
    if not (config.dev and isinstance(train, Cells) and np.count_nonzero(train.counts) < 2):
        return train
    table = read_training_table(replace(config, data=config.dev))[0]
    return target_values(table, table.require(name), "classification")


def _ready_part(
    experiment: Experiment, training: RawTable, part: str, source: str
) -> list[Dataset]:
    group = experiment.config.group
    reader = NewData(experiment.table_schema, experiment.config, [group] if group else [])
    table, digest = reader.table(source)
    experiment.digests[part] = digest.result()
    if group and table.find(group):
        own, other = (
            as_cells(file.columns[file.require(group)]).values for file in (training, table)
        )
        if both := sorted(set(own) & set(other)):
            shared = listing([*map(quoted, both)], 3)
            raise UserError(
                f"These groups are in both {training.source} and {table.source}: {shared}."
            )
    tasks = reader.tasks(table)
    experiment.rows[part] = len(tasks[0])
    experiment.findings += table.findings
    experiment.findings += data_checks.audit_overlap(experiment.train[0], tasks[0], part)
    return tasks


def _audit_drift(experiment: Experiment, test: list[Dataset], ignored: list[str]) -> None:
    config = experiment.config
    ignored += [
        name
        for name in experiment.table_schema.columns
        if name.casefold() == (config.order_by or "").casefold()
    ]
    named = {"train": experiment.train, "dev": experiment.dev, "test": test}
    present = [(name, tasks[0]) for name, tasks in named.items() if tasks]
    target = config.target[0] if config.target else ""
    for (first_name, first), (second_name, second) in pairwise(present):
        experiment.findings += data_checks.audit_drift(
            first, second, (first_name, second_name), target, ignored
        )


def _facts(experiment: Experiment, table: RawTable, inferred: bool) -> list[tuple[str, str]]:
    columns = len(experiment.table_schema.encoder.coders)
    facts = [
        (
            "Data",
            f"{table.source}: {counted(table.rows, 'row')}, {counted(columns, 'feature column')}",
        )
    ]
    for target in experiment.targets:
        about = target.task + " (inferred)" * inferred
        if experiment.task not in PREDICTIVE:
            about = "only scored against, never trained on"
        elif target.positive is not None:
            about += f", positive class {quoted(target.classes[target.positive])}"
        elif target.classes:
            about += f", {len(target.classes)} classes"
        facts.append(("Target", f"{target.column}: {about}"))
    return [*facts, ("Split", split_fact(experiment.rows))]
