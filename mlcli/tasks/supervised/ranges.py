"""The columns of `predict --interval`: bounds for numbers, and sets for classes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.errors import UserError
from mlcli.core.learner import PREDICTIVE
from mlcli.core.matrix import Array
from mlcli.inspection.conformal import Conformal, ConformalIntervals
from mlcli.io.encoders import TableEncoder
from mlcli.io.table import Column, Table, renumber_by_appearance
from mlcli.io.verbatim import CopiedColumn
from mlcli.tasks.fitted_model import FittedModel
from mlcli.tasks.supervised.scored_rows import make_suffix

_SEPARATOR = "|"


def require_conformal(fitted: FittedModel, level: float) -> tuple[Conformal, ...]:
    """Get the calibration of each target, or refuse a level that the model cannot give."""
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise UserError(f"--interval must be above 0 and under 1, such as 0.9, not {level!r}.")
    if fitted.task not in PREDICTIVE:
        raise UserError(f"--interval needs a model of a target, and {fitted.algorithm} has none.")
    if fitted.calibration is None:
        raise UserError(
            "This model is from an earlier mlcli, which kept nothing to make intervals from.",
            "Train it again.",
        )
    if not fitted.calibration.conformal:
        raise UserError(
            "Intervals come from held-out rows, and this model was trained without any.",
            "Train with a dev part, or with --cv 5.",
        )
    for own in fitted.calibration.conformal:
        own.scores.require(level)
    return fitted.calibration.conformal


def make_range_columns(
    fitted: FittedModel, table: Table, predicted: Mapping[str, Column], level: float
) -> dict[str, Column]:
    """Make each target's range, given the columns that were `predicted` for `table`."""
    schema, columns = fitted.require_schema(), dict[str, Column]()
    for target, conformal in zip(schema.targets, require_conformal(fitted, level), strict=True):
        suffix = make_suffix(target, schema.targets)
        names = [f"p{suffix}_{label}" for label in target.classes] or [f"prediction{suffix}"]
        outputs = np.column_stack([np.asarray(predicted[name]) for name in names])
        if isinstance(conformal, ConformalIntervals):
            inputs = _encode_inputs(conformal, schema.encoder, table)
            lower, upper = conformal.predict(level, outputs, *inputs).T
            columns |= {f"lower{suffix}": lower, f"upper{suffix}": upper}
        else:
            columns[f"set{suffix}"] = _spell_sets(conformal.predict(level, outputs), target.classes)
    return columns


def _encode_inputs(
    conformal: ConformalIntervals, encoder: TableEncoder, table: Table
) -> tuple[Array, Sequence[Feature]]:
    """Encode only the few columns that the widths depend on."""
    names = {term.feature for term in conformal.scale.terms}
    used = TableEncoder(
        tuple(own for own in encoder.encoders if any(f.name in names for f in own.features()))
    )
    if not used.encoders:
        return np.empty((table.rows, 0)), ()
    # Predicting has already made the findings.
    return used.encode(used.parse(replace(table, findings=[])), slice(None)), used.features


def _spell_sets(is_member: Array, classes: Sequence[str]) -> Column:
    """Join each row's classes. Where a label holds the separator, sets are JSON lists."""
    packed = np.ascontiguousarray(np.packbits(is_member, axis=1))
    codes = renumber_by_appearance(packed.view(f"V{packed.shape[1]}")[:, 0].astype(object))
    members = [
        [classes[i] for i in np.flatnonzero(is_member[row]).tolist()]
        for row in np.unique(codes, return_index=True)[1]
    ]
    is_ambiguous = any(_SEPARATOR in label for label in classes)
    texts = [json.dumps(own) if is_ambiguous else _SEPARATOR.join(own) for own in members]
    return CopiedColumn(codes, texts, is_text=True)
