"""Reading again the parts that a model was trained with, or a new table to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array
from mlcli.core.splitters import PARTS
from mlcli.io.table import Table
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.reading import NewDataReader


@dataclass(frozen=True)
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


def report_training_rows(table: Table, fingerprint: str, model: LoadedModel) -> None:
    if fingerprint == model.record.fingerprints.get("data"):
        message = f"{table.source} is the training file, so these scores include train rows."
        table.findings.append(Finding("training_rows", message))


def load_part(model: LoadedModel, on: str | None) -> Part:
    """Load a new table, or with `on` a part of the training data, which may have been moved."""
    given = model.request.data
    if not given or on is not None:
        return load_parts(model, [on or "dev"])[0]
    reader = NewDataReader(model.schema, model.new_data_spec)
    table, fingerprint = reader.read(given)
    report_training_rows(table, fingerprint.result(), model)
    return Part(given, reader.encode(table), table, np.arange(table.rows), table.findings)


def load_parts(model: LoadedModel, names: Sequence[str]) -> list[Part]:
    """Load parts of the training data, reading each table once."""
    tables: dict[str, Table] = {}
    parts = []
    for name in names:
        key, spec = model.locate_part(name)
        reader = NewDataReader(model.schema, spec)
        if key not in tables:
            tables[key] = reader.read(spec.data or "", model.record.fingerprints[key])[0]
        table, rows = tables[key], np.arange(tables[key].rows)
        if key == "data":
            rows = np.flatnonzero(model.record.split_ids == np.uint8(PARTS.index(name)))
        data = reader.encode(table, rows, with_structure=key == "data")
        # The training table's own findings were given at training.
        findings = [f for f in table.findings if key != "data" or f.code == "unseen_label"]
        parts.append(Part(name, data, table, rows, findings, name == "dev"))
    return parts


def load_fitted_parts(model: LoadedModel) -> list[Part]:
    """Load train, and dev if there is one."""
    names = [name for name in ("train", "dev") if model.record.rows[name]]
    return load_parts(replace(model, request=replace(model.request, data=None)), names)
