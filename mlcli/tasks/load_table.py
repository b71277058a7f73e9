"""Reading, splitting, encoding and checking an ordinary table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset, find_domain
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import DEV, PARTS, TEST, TRAIN
from mlcli.core.timing import measure_time
from mlcli.engines.costs import check_target_values
from mlcli.engines.rates import convert_to_rates
from mlcli.inspection.data_checks import (
    DRIFT_ROWS,
    check_class_balance,
    check_distribution_shift,
    check_overlap,
    check_split_sizes,
    check_target_leakage,
)
from mlcli.io.frame import attach_label_type, get_class_order
from mlcli.io.infer import report_missing_numbers
from mlcli.io.schema import Schema
from mlcli.io.table import Column, StringColumn, Table, to_strings
from mlcli.io.target import Target, find_default_target, fit_target, infer_task, parse_target
from mlcli.metrics.registry import check_metric_suits
from mlcli.tasks.final_fit import list_learned_parts
from mlcli.tasks.reading import NewDataReader, read_training_table
from mlcli.tasks.structure import detect_structure
from mlcli.tasks.table_splits import TableSplits, TableSummary
from mlcli.tasks.typed_table import TypedTable, split_typed_rows, type_table
from mlcli.tasks.validation import Structure

_SHORT_ROWS = 20_000


def load_table(spec: RunSpec, learners: Sequence[Learner[Any]], task: str | None) -> TableSplits:
    """Make the splits of `spec.data`. `task` is None where the target decides it."""
    seconds: dict[str, float] = {}
    _check_regression_options(spec, task)
    with measure_time(seconds, "read"):
        table, fingerprint = read_training_table(spec)
    with measure_time(seconds, "prepare"):
        supervised = task is None or task in SUPERVISED
        names = [table.require(name) for name in spec.target]
        if supervised and not names:
            names = [find_default_target(table)]
        spec = replace(spec, target=tuple(dict.fromkeys(names)))
        kinds = {
            name: task if task in SUPERVISED else _infer_task(table, name, spec)
            for name in spec.target
        }
        targets = {name: parse_target(table, name, kind or "") for name, kind in kinds.items()}
        keeps_unlabelled = not supervised or any(learner.uses_unlabelled for learner in learners)
        typed = type_table(table, targets, spec, supervised)
        for name, values in typed.targets.items():
            if spec.cost and not isinstance(values, StringColumn):
                check_target_values(spec.cost, values, name, table.locate)
        structure = _choose_structure(typed, spec)
        spec = replace(spec, group=structure.group, order_by=structure.order_by)
        typed, split_ids = split_typed_rows(
            typed, spec, keeps_unlabelled, structure.metric is not None
        )
        splits = _encode(typed, split_ids, spec, task, seconds)
        fingerprints = splits.fingerprints | {"data": fingerprint.result()}
        return replace(splits, fingerprints=fingerprints, structure=structure)


def _check_regression_options(spec: RunSpec, task: str | None) -> None:
    if task == "classification" and (spec.cost or spec.exposure):
        option = f"The {spec.cost.name} cost" if spec.cost else "--exposure"
        raise UserError(f"{option} is for regression, not classification.", "Leave it out.")
    if spec.log_target and spec.cost and spec.cost.has_log_link:
        raise UserError(
            f"The {spec.cost.name} cost fits a logarithm already.", "Leave out --log-target."
        )


def _choose_structure(typed: TypedTable, spec: RunSpec) -> Structure:
    """Take the groups and time that the user named, or else detect them."""
    group, order_by = (
        name and typed.table.require(name) for name in (spec.group_column, spec.time_column)
    )
    if group or order_by or spec.dev or not typed.supervised:
        return Structure(group=group, order_by=order_by)
    if spec.exposure:
        # A column with a type is no candidate for the groups.
        spec = replace(spec, types=spec.types | {spec.exposure: "number"})
    return detect_structure(typed, spec)


def _infer_task(table: Table, name: str, spec: RunSpec) -> str:
    if spec.cost or spec.exposure:
        return "regression"
    forced = {table.require(column): kind for column, kind in spec.types.items()}.get(name)
    if forced or (spec.order and len(spec.target) == 1):
        return "regression" if forced == "number" else "classification"
    return infer_task(table, name)


def _fit_targets(typed: TypedTable, train: Array, spec: RunSpec) -> list[Target]:
    table, targets = typed.table, []
    positive, order = (spec.positive, spec.order) if len(typed.targets) == 1 else (None, ())
    for name, values in typed.targets.items():
        labels = (
            values[train] if typed.supervised else _read_reference_labels(name, values[train], spec)
        )
        target = fit_target(
            name, labels, positive, order or get_class_order(table, name), table.findings
        )
        if typed.supervised and not isinstance(values, StringColumn):
            target = replace(target, cost=spec.cost or Cost(), domain=find_domain(values))
            check_metric_suits(spec.metric, target.info)
        targets.append(attach_label_type(target, table))
    return targets


def _read_reference_labels(name: str, train: Column, spec: RunSpec) -> Column:
    """A detector may be trained on normal rows alone, and scored on a dev file with both kinds."""
    if not (spec.dev and isinstance(train, StringColumn) and np.count_nonzero(train.counts) < 2):
        return train
    table = read_training_table(replace(spec, data=spec.dev))[0]
    return parse_target(table, table.require(name), "classification")


def _encode(
    typed: TypedTable, split_ids: Array, spec: RunSpec, task: str | None, seconds: dict[str, float]
) -> TableSplits:
    table, findings = typed.table, typed.table.findings
    train, dev, test = (np.flatnonzero(split_ids == part) for part in (TRAIN, DEV, TEST))
    learned = list_learned_parts(spec, split_ids, typed.supervised)
    # The saved model must know every class that it will learn.
    labelled = np.flatnonzero(split_ids <= PARTS.index(learned[-1])) if typed.supervised else train
    schema = typed.fit_schema(train, _fit_targets(typed, labelled, spec), spec, findings)
    keeps_typed = spec.n_folds > 1 or len(learned) > 1 or table.rows <= _SHORT_ROWS
    dev_columns, positions = None, {"data": table.list_positions()}
    used = {
        encoder.column: typed.features[encoder.column].kind for encoder in schema.encoder.encoders
    }
    findings += report_missing_numbers({name: typed.features[name] for name in used})
    rows = {"train": len(train), "dev": len(dev), "test": len(test)}
    parts, fingerprints, has_structure = {}, {}, bool(spec.order_by or spec.group)
    if len(dev):
        parts["dev"] = typed.encode(schema, dev)
        for target, single in zip(schema.targets, parts["dev"].split_by_target(), strict=False):
            target.report_unseen(typed.targets[target.column][dev], single.y, "dev", findings)
    # Parts that were drawn at random come from one distribution by construction.
    if len(test) and has_structure:
        parts["test"] = typed.encode(schema, test[:: 1 + len(test) // DRIFT_ROWS])
    parts["train"] = typed.encode(schema, train, release=not keeps_typed)
    for part, name in (("dev", spec.dev), ("test", spec.test)):
        if name:
            parts[part], fingerprints[part], ready = _read_ready_part(name, schema, spec, table)
            if part == "dev" and part in learned:
                dev_columns = schema.encoder.parse(ready)
            rows[part], positions[part] = len(parts[part]), ready.list_positions()
        if name or (part == "dev" and len(dev) and has_structure):
            findings += check_overlap(
                parts["train"].split_by_target()[0], parts[part].split_by_target()[0], part
            )
    with measure_time(seconds, "audit"):
        if spec.dev or spec.test or has_structure:
            dates = [name for name, kind in used.items() if kind == "date" and spec.order_by]
            findings += _check_shift(parts, spec, dates)
        findings += check_split_sizes(rows, typed.supervised)
        for single in parts["train"].split_by_target() if typed.supervised else ():
            findings += check_class_balance(single, single.targets[0])
            # A target is meant to follow its exposure.
            rates = convert_to_rates(single, single.targets[0].cost)
            findings += check_target_leakage(rates, single.targets[0])
    targets, is_inferred = parts["train"].targets, not (task or spec.cost or spec.exposure)
    return TableSplits(
        spec=replace(spec, sources={}),
        task="multitask" if typed.supervised and len(targets) > 1 else task or targets[0].task,
        rows=rows,
        summary=TableSummary(table.source, table.rows, len(used), targets, is_inferred),
        findings=findings,
        seconds=seconds,
        fingerprints=fingerprints,
        schema=schema,
        split_ids=split_ids,
        positions=positions,
        train=parts["train"],
        dev=parts.get("dev"),
        typed=replace(typed, table=table.drop_rows()) if keeps_typed else None,
        dev_columns=dev_columns,
        learned_parts=learned,
    )


def _read_ready_part(
    name: str, schema: Schema, spec: RunSpec, training: Table
) -> tuple[Dataset, str, Table]:
    """Read a dev or test table. Its findings join those of `training`."""
    reader = NewDataReader(schema, spec)
    table, fingerprint = reader.read(name)
    if spec.group and table.find(spec.group):
        own, other = (
            to_strings(t.columns[t.require(spec.group)]).values for t in (training, table)
        )
        if both := sorted(set(own) & set(other)):
            shared = join_limited([*map(quote, both)], 3)
            raise UserError(
                f"These groups are in both {training.source} and {table.source}: {shared}."
            )
    data = reader.encode(table)
    if data.groups is not None:
        # No code of a training group is this high.
        data = replace(data, groups=data.groups + 2 * training.rows)
    training.findings.extend(table.findings)
    return data, fingerprint.result(), replace(table, findings=[])


def _check_shift(parts: dict[str, Dataset], spec: RunSpec, dates: list[str]) -> list[Finding]:
    """Compare each part with the next, apart from the columns that the split is ordered by."""
    columns = {feature.column for feature in parts["train"].features}
    ignored = dates + [
        name for name in columns if name.casefold() == (spec.order_by or "").casefold()
    ]
    present = [(name, parts[name].split_by_target()[0]) for name in PARTS if name in parts]
    target = spec.target[0] if spec.target else ""
    return [
        finding
        for (first_name, first), (second_name, second) in pairwise(present)
        for finding in check_distribution_shift(
            first, second, (first_name, second_name), target, ignored
        )
    ]
