"""Reading again the parts that a model was trained with, or a new table to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS
from mlcli.io.source import open_source
from mlcli.io.table import Table
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.learned_rows import find_learned_rows
from mlcli.tasks.reading import NewDataReader


@dataclass(frozen=True, eq=False)
class Part:
    """The rows that a fitted model is asked about."""

    name: str
    data: Dataset
    table: Table
    # Where they are in `table`.
    rows: Array
    findings: list[Finding]
    # Whether they are the dev rows of the run.
    is_dev: bool = False
    # Whether they are a new table that still has rows which the model learned from.
    has_learned_rows: bool = False


def report_training_rows(table: Table, fingerprint: str, model: LoadedModel) -> None:
    if fingerprint == model.record.fingerprints.get("data"):
        message = f"{table.source} is the training file, so these scores include train rows."
        table.findings.append(Finding("training_rows", message))


def select_fit(model: LoadedModel, on: str | None) -> tuple[LoadedModel, str | None]:
    """Choose the fit that may be scored on what was asked for, and name the part if it is one.

    A part that the saved model learned from is scored by a fit from before that.
    """
    if on is None and (name := model.request.data):
        if "dev" not in model.record.fingerprints:
            return model, None
        # The table is read once to recognise it, and again to score it.
        sources = {name: open_source(model.request, name).make_rereadable()}
        model = replace(model, request=replace(model.request, sources=sources))
        found = NewDataReader(model.schema, model.new_data_spec).compute_fingerprint(name)
        if found != model.record.fingerprints["dev"]:
            return model, None
    on = on or "dev"
    earlier = model.record.validation.get_fit_for(on)
    if earlier is None:
        return model, on
    fitted = replace(
        model.fitted,
        model=earlier.model,
        schema=earlier.schema,
        threshold=earlier.threshold,
        feature_statistics=earlier.feature_statistics,
        training_summary=None,
        background=None,
    )
    validation = replace(model.record.validation, baseline=earlier.baseline)
    return replace(model, fitted=fitted, record=replace(model.record, validation=validation)), on


def _with_structure(spec: RunSpec, model: LoadedModel) -> RunSpec:
    structure = model.record.validation.structure
    return replace(
        spec,
        group=structure.group or model.spec.group_column,
        order_by=structure.order_by or model.spec.time_column,
    )


def load_part(model: LoadedModel, on: str | None, kept: Sequence[str] = ()) -> Part:
    """Load a new table, or with `on` a part of the training data, which may have been moved.

    Rows of a new table that the model learned from are left out, unless it has no others. The
    columns `kept` keep their spelling.
    """
    given = model.request.data
    if not given or on is not None:
        return load_parts(model, [on or "dev"], kept)[0]
    reader = NewDataReader(model.schema, _with_structure(model.new_data_spec, model), kept)
    table, fingerprint = reader.read(given)
    part = Part(given, reader.encode(table), table, np.arange(table.rows), table.findings)
    record = model.record
    if record.validation.row_hashes is None:
        report_training_rows(table, fingerprint.result(), model)
        return replace(
            part, has_learned_rows=fingerprint.result() == record.fingerprints.get("data")
        )
    if fingerprint.result() == record.fingerprints.get("data") and record.split_ids is not None:
        parts = [PARTS.index(name) for name in record.validation.learned_parts]
        return _drop_learned(part, np.isin(record.split_ids, parts))
    return _drop_learned(part, find_learned_rows(part.data, record.validation.row_hashes))


def _drop_learned(part: Part, is_learned: Array) -> Part:
    if not is_learned.any():
        return part
    unseen = ~is_learned & part.data.has_target if part.data.targets else ~is_learned
    if not unseen.any():
        message = (
            f"The model learned from every row of {part.table.source}, so these are training "
            "scores. For new rows, evaluate --on test or another file."
        )
        findings = [*part.findings, Finding("training_rows", message)]
        return replace(part, findings=findings, has_learned_rows=True)
    rows = np.flatnonzero(~is_learned)
    message = f"Left out {pluralize(int(is_learned.sum()), 'row')} that the model learned from."
    findings = [*part.findings, Finding("training_rows", message)]
    return replace(part, data=part.data.take(rows), rows=rows, findings=findings)


def load_parts(model: LoadedModel, names: Sequence[str], kept: Sequence[str] = ()) -> list[Part]:
    """Load parts of the training data, reading each table once."""
    tables: dict[str, Table] = {}
    parts = []
    for name in names:
        key, spec = model.locate_part(name)
        reader = NewDataReader(model.schema, _with_structure(spec, model), kept)
        if key not in tables:
            tables[key] = reader.read(spec.data or "", model.record.fingerprints[key])[0]
        table, rows = tables[key], np.arange(tables[key].rows)
        if key == "data":
            rows = np.flatnonzero(model.record.split_ids == np.uint8(PARTS.index(name)))
        data = reader.encode(table, rows)
        # The training table's own findings were given at training.
        findings = [f for f in table.findings if key != "data" or f.code == "unseen_label"]
        parts.append(Part(name, data, table, rows, findings, name == "dev"))
    return parts


def load_fitted_parts(model: LoadedModel) -> list[Part]:
    """Load train, and dev if there is one."""
    names = [name for name in ("train", "dev") if model.record.rows[name]]
    return load_parts(replace(model, request=replace(model.request, data=None)), names)
