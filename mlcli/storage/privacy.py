"""What a model file reveals of its training data, and the removal of what it needn't."""

import re
from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

from mlcli.core.formatting import quote
from mlcli.core.stored import Stored
from mlcli.storage.table_paths import list_table_paths, make_portable, with_table_paths
from mlcli.storage.type_tags import get_tag
from mlcli.tasks.fitted_model import FittedModel, RunRecord


def holds_training_rows(fitted: FittedModel) -> bool:
    """Say whether the model, or any base or member of it, predicts from stored training rows."""
    return any(map(_stores_rows, list_stored_parts(fitted.model)))


def _stores_rows(part: Any) -> bool:
    # By tag, so that no algorithm is imported. A linear SVM keeps only its weights.
    tag = get_tag(part)
    return tag in ("neighbors", "gaussian_process") or (
        tag == "svm" and part.kernel.name != "linear"
    )


def list_stored_parts(value: object) -> Iterator[Stored]:
    if isinstance(value, Stored):
        yield value
        value = tuple(getattr(value, item.name) for item in fields(cast(Any, value)))
    if isinstance(value, tuple):
        for item in value:
            yield from list_stored_parts(item)


def redact_record(record: RunRecord, fitted: FittedModel, folder: Path) -> RunRecord:
    """Remove absolute paths and quoted cells from the record for a model file in `folder`."""
    paths, names = list_table_paths(record), set[str]()
    if schema := fitted.schema:
        names.update(schema.columns, (feature.name for feature in schema.encoder.features))
        names.update(label for target in schema.targets for label in target.classes)
    findings = tuple(
        replace(
            finding,
            message=_remove_cells(
                _remove_folders(finding.message, paths.values()), names | {finding.column or ""}
            ),
        )
        for finding in record.findings
    )
    suggestions = (
        replace(
            suggestion,
            options={key: value for key, value in suggestion.options.items() if key != "runs_dir"},
            arguments=tuple(_remove_folders(word, paths.values()) for word in suggestion.arguments),
        )
        for suggestion in record.diagnosis.next
    )
    record = replace(
        record,
        findings=findings,
        diagnosis=record.diagnosis.with_suggestions(suggestions),
        config=record.config | {"out": None},
        # Format 1 kept whole reports, such as the most anomalous rows.
        extra={},
    )
    return with_table_paths(record, {key: make_portable(p, folder) for key, p in paths.items()})


def _remove_folders(text: str, paths: Collection[str]) -> str:
    """Reduce each of `paths` to its name, whether it was typed as absolute or relative."""
    for path in paths:
        name = Path(path).name
        text = re.sub(rf"\S*[/\\](?={re.escape(name)})", "", text.replace(path, name))
    return text


def _remove_cells(message: str, names: Collection[str]) -> str:
    """Messages quote both names and cells. A cell may hold a quote, so the last one ends it."""
    kept = [quoted for quoted in map(quote, names) if quoted in message]
    pattern = "|".join([*map(re.escape, kept), r"(?<!\w)'.*'"])
    return re.sub(pattern, lambda m: m[0] if m[0] in kept else "'...'", message, flags=re.DOTALL)
