"""The rows that the saved model learns from, once its scores have been made."""

from dataclasses import replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS
from mlcli.io.schema import Schema
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.validation import ValidatedFit

# Dev rows that add less than this share to train are not worth a second fit.
_MIN_GAIN = 0.02


def list_learned_parts(spec: RunSpec, split_ids: Array, is_supervised: bool) -> tuple[str, ...]:
    """List the parts that the saved model learns from. `spec` has its structure resolved."""
    train, dev, test = np.bincount(split_ids, minlength=len(PARTS))[: len(PARTS)]
    has_dev = bool(dev or (spec.dev and is_supervised))
    is_worthwhile = bool(spec.dev or spec.order_by or dev >= _MIN_GAIN * train or not dev)
    refit = is_worthwhile if spec.refit is None else spec.refit
    final = (
        (refit and bool(spec.order_by or not is_supervised)) if spec.final is None else spec.final
    )
    if final and spec.refit is False:
        raise UserError("--final fits the saved model again, which --no-refit forbids.")
    wanted = {"train": True, "dev": has_dev and (refit or final), "test": test and final}
    return tuple(part for part in PARTS if wanted[part])


def make_validated_fit(run: Run, schema: Schema | None) -> ValidatedFit:
    return ValidatedFit(
        model=run.fit.model,
        schema=schema,
        threshold=run.threshold,
        feature_statistics=run.feature_statistics,
        baseline=run.validation.baseline,
    )


def adopt_refit(splits: DataSplits, run: Run, refit: Run, parts: tuple[str, ...]) -> Run:
    """Give `run` the model of `refit`, which learned from `parts`, and keep its own scores."""
    validation = replace(
        run.validation,
        learned_parts=parts,
        baseline=refit.validation.baseline,
        before_dev=make_validated_fit(run, splits.schema),
    )
    return replace(
        run,
        fit=replace(run.fit, model=refit.fit.model),
        schema=refit.schema,
        report=refit.report,
        threshold=refit.threshold,
        feature_statistics=refit.feature_statistics,
        validation=validation,
    )
