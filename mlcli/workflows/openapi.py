"""The OpenAPI description of a model's requests and answers."""

from collections.abc import Mapping
from typing import Any

from mlcli.inspection.drift.summary import DECILES
from mlcli.io.encoders import CategoryEncoder, ColumnEncoder, DateEncoder, NumberEncoder
from mlcli.tasks.fitted_model import FittedModel

_MAX_LEVELS = 50
_JSON_TYPES = {str: "string", int: "integer", float: "number"}
_TEXT = {"type": "string"}


def make_example_row(fitted: FittedModel) -> dict[str, Any]:
    """Make up a row of typical values."""
    encoder, medians = fitted.require_schema().encoder, {}
    if summary := fitted.training_summary:
        values = summary.quantiles[:, DECILES[1]].tolist()
        medians = {
            encoder.features[i].name: float(f"{value:.12g}")
            for i, value in zip(summary.places, values, strict=True)
            if i < len(encoder.features)
        }
    row: dict[str, Any] = {}
    for own in encoder.encoders:
        row[own.column] = medians.get(own.column, 0) if isinstance(own, NumberEncoder) else ""
        if isinstance(own, CategoryEncoder):
            row[own.column] = next(iter(own.levels.names), "")
        elif isinstance(own, DateEncoder):
            row[own.column] = "2024-01-31"
    return row


def describe_prediction(fitted: FittedModel, prediction: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the operation that predicts. `prediction` is one row's, or empty if unknown."""
    row: dict[str, Any] = {"type": "object"}
    if fitted.schema:
        columns = {own.column: _describe_column(own) for own in fitted.schema.encoder.encoders}
        row = _describe_object(columns) | {"examples": [make_example_row(fitted)]}
    outputs = {name: {"type": _JSON_TYPES[type(value)]} for name, value in prediction.items()}
    finding = {"code": _TEXT, "message": _TEXT, "column": {"type": ["string", "null"]}}
    answer = {
        "predictions": {"type": "array", "items": _describe_object(outputs)},
        "findings": {"type": "array", "items": _describe_object(finding)},
    }
    rows = _describe_json({"type": "array", "items": row}) | {"text/csv": {"schema": _TEXT}}
    return {
        "requestBody": {"required": True, "content": rows},
        "responses": {
            "200": {
                "description": "A prediction for each row, in order.",
                "content": _describe_json(_describe_object(answer)),
            },
            "413": {"description": "The request is too large."},
            "422": {
                "description": "A row cannot be read. The message names the column.",
                "content": _describe_json(_describe_object({"detail": _TEXT})),
            },
        },
    }


def _describe_column(encoder: ColumnEncoder) -> dict[str, Any]:
    if isinstance(encoder, NumberEncoder):
        return {"type": ["number", "null"]}
    text: dict[str, Any] = {"type": ["string", "null"]}
    if isinstance(encoder, CategoryEncoder):
        # Not an enum, as an unseen level is accepted with a finding.
        return text | {"examples": list(encoder.levels.names[:_MAX_LEVELS])}
    if isinstance(encoder, DateEncoder):
        return text | {"description": "A date or time, in ISO 8601 or as in training."}
    return text


def _describe_object(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _describe_json(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
