"""Predictions as a competition wants them: an ID, and a column under each target's own name."""

from collections.abc import Mapping

from mlcli.core.errors import UserError
from mlcli.io.table import Column
from mlcli.io.target import Target
from mlcli.tasks.fitted_model import FittedModel, RunRecord


def choose_submission(submission: bool, probability: bool) -> str | None:
    """Name what a submission holds, or None for the ordinary columns."""
    return "probability" if probability else "prediction" if submission else None


def find_id_column(fitted: FittedModel, record: RunRecord | None) -> str:
    """Find the first column that training left out as an ID."""
    findings = record.findings if record else ()
    ids = {finding.column for finding in findings if finding.code == "id_column"}
    for name in fitted.schema.columns if fitted.schema else ():
        if name in ids:
            return name
    raise UserError("Training found no ID column for a submission.", "Name one with --keep COL.")


def make_submission(
    fitted: FittedModel, columns: Mapping[str, Column], holds: str
) -> dict[str, Column]:
    """Choose and rename the output columns of a supervised model."""
    targets, chosen = fitted.schema.targets if fitted.schema else (), dict[str, Column]()
    suffixes = [f"_{target.column}" if len(targets) > 1 else "" for target in targets]
    if not targets or f"prediction{suffixes[0]}" not in columns:
        raise UserError("A submission needs a model that predicts a target.", "Train one with -t.")
    if holds == "probability" and not any(target.classes for target in targets):
        raise UserError("--probability is for classes, and this model predicts numbers.")
    for target, suffix in zip(targets, suffixes, strict=True):
        if holds == "probability" and target.classes:
            names = _name_probabilities(target, len(targets) > 1)
            chosen |= {name: columns[f"p{suffix}_{label}"] for name, label in names.items()}
        else:
            chosen[target.column] = columns[f"prediction{suffix}"]
    return chosen


def _name_probabilities(target: Target, is_one_of_several: bool) -> dict[str, str]:
    """Give the class behind each column: the positive one of two, or else each."""
    if len(target.classes) == 2:
        return {target.column: target.classes[1 if target.positive is None else target.positive]}
    prefix = f"{target.column}_" if is_one_of_several else ""
    return {f"{prefix}{label}": label for label in target.classes}
