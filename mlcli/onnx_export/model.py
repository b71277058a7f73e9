"""A whole model as ONNX, from its columns to its decisions."""

import json

import numpy as np
import onnx

from mlcli.core.dataset import TargetInfo, split_outputs
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.io.schema import Schema
from mlcli.metrics.predictions import split_class_weights

# Importing these registers their converters.
from mlcli.onnx_export import features, links, predictors, trees  # noqa: F401
from mlcli.onnx_export.columns import convert_column
from mlcli.onnx_export.converter import convert
from mlcli.onnx_export.graph import DOUBLE, STRING, Graph, Tensor, concatenate
from mlcli.storage import privacy
from mlcli.tasks.fitted_model import FittedModel

_OUTPUTS = ("prediction", "probabilities")


def list_text_columns(schema: Schema) -> list[str]:
    """List the columns that have no ONNX form, which are those of free text."""
    encoders = schema.encoder.encoders
    return [own.column for own in encoders if type(own) not in convert_column.registry]


def list_clashing_columns(schema: Schema) -> list[str]:
    """List the columns that are named as an output is. In ONNX no two values share a name."""
    taken = {name for names in _list_output_names(schema) for name in names} or _OUTPUTS
    return [own.column for own in schema.encoder.encoders if own.column in taken]


def find_unconverted(fitted: FittedModel) -> Predictor | None:
    """Find a predictor with no ONNX form: the model's own, or a base or member of it."""
    parts = (
        part for part in privacy.list_stored_parts(fitted.model) if isinstance(part, Predictor)
    )
    return next((part for part in parts if type(part) not in convert.registry), None)


def _list_output_names(schema: Schema) -> list[list[str]]:
    """Name each target's prediction and, if it has classes, its probabilities."""
    names = []
    for target in schema.targets:
        suffix = f"_{target.column}" if len(schema.targets) > 1 else ""
        kinds = _OUTPUTS if target.classes else _OUTPUTS[:1]
        names.append([kind + suffix for kind in kinds])
    return names


def convert_model(fitted: FittedModel, threshold: float | None) -> onnx.ModelProto:
    """Convert a classifier or a regressor."""
    schema = fitted.require_schema()
    encoders, names = schema.encoder.encoders, _list_output_names(schema)
    graph, metadata = Graph({encoder.column for encoder in encoders}), {"task": fitted.task}
    x = concatenate([convert_column(encoder, graph) for encoder in encoders])
    outputs, targets = convert(fitted.model, x), [target.info for target in schema.targets]
    columns = split_outputs(np.arange(outputs.width)[None], targets)
    class_weights = split_class_weights(fitted.class_weights, targets)
    for target, own, (places,), weights in zip(targets, names, columns, class_weights, strict=True):
        values = outputs[places]
        if not target.classes:
            graph.add_output(own[0], DOUBLE, values, f"the value of {quote(target.column)}")
            continue
        classes = _choose_classes(values, target, threshold, weights)
        labels = classes.look_up(np.array(target.classes, object))
        graph.add_output(own[0], STRING, labels, f"the class of {quote(target.column)}")
        listed = join_limited([*map(quote, target.classes)])
        graph.add_output(own[1], DOUBLE, values, f"a column for each of {listed}")
        metadata[own[1]] = json.dumps(target.classes)
    return graph.make_model(fitted.algorithm, metadata)


def _choose_classes(
    probabilities: Tensor, target: TargetInfo, threshold: float | None, weights: Array | None
) -> Tensor:
    if threshold is None or target.positive is None:
        return (probabilities if weights is None else probabilities * weights).argmax()
    is_positive = probabilities[target.positive] >= threshold
    return is_positive.choose(target.positive, 1 - target.positive)
