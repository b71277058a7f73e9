"""Blending the runs of a comparison, without fitting their models again."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core.composition import chain_models
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import Learner
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor, run_monitored
from mlcli.core.timing import measure_time
from mlcli.ensemble.blending import blend_models
from mlcli.model_selection.cross_validation import score_fold
from mlcli.preprocessing.target import ClipProbabilities
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.task import make_run
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import cross_fit_threshold


def blend_runs(
    splits: TableSplits, learner: Learner[Any], runs: Sequence[Run], context: FitContext
) -> Run:
    """Blend fitted candidates into a weighted ensemble, with weights fitted on dev predictions."""
    seconds: dict[str, float] = {}
    with measure_time(seconds, "fit"):
        fit = _fit_blend(splits, learner, runs, context)
    if splits.dev is not None and not splits.dev.has_target.all():
        outputs = fit.model.predict(splits.dev.x)
        outputs[splits.dev.has_target] = fit.oof_predictions
        fit = replace(fit, oof_predictions=outputs)
    with measure_time(seconds, "score"):
        result = score_fold(fit, splits.holdout, learner.max_eval_rows, splits.spec.seed)
    return make_run(splits, learner, replace(result, seconds=seconds))


def blend_out_of_fold(
    splits: TableSplits, blend: Run, runs: Sequence[Run], context: FitContext
) -> Run:
    """Give `blend` the scores of a blend of the out-of-fold predictions in `runs`."""
    outputs = _fit_blend(splits, blend.learner, runs, context).oof_predictions
    assert outputs is not None
    dev = replace(
        runs[0].predictions["dev"][0], outputs=outputs, threshold=blend.threshold, decisions=None
    )
    if metric := blend.validation.threshold_metric:
        dev = cross_fit_threshold(dev, metric)
    metrics = {"train": blend.metrics["train"], "dev": dev.metrics()}
    return replace(
        blend,
        predictions={"dev": [dev]},
        metrics=metrics,
        baseline=runs[0].baseline,
        baselines=runs[0].baselines,
        validation=replace(blend.validation, folds=runs[0].validation.folds),
    )


def _fit_blend(
    splits: TableSplits, learner: Learner[Any], runs: Sequence[Run], context: FitContext
) -> FitResult[Predictor]:
    """Its out-of-fold predictions cover the validation rows that have a target."""
    truth = runs[0].predictions["dev"][0].to_dataset()
    outputs, known = (
        np.stack([run.predictions["dev"][0].outputs for run in runs], axis=1),
        truth.is_labelled,
    )
    truth = replace(truth.drop_unlabelled(), weight=truth.weights[known])
    models = {run.algorithm: run.fit.model for run in runs}
    fit = run_monitored(
        partial(blend_models, models, outputs[known], truth), asdict(learner), Monitor(context)
    )
    # A row of an unseen class is wrong for every member, so any of their predictions serves.
    oof = outputs[:, 0].copy()
    oof[known] = fit.oof_predictions
    return replace(
        fit,
        model=chain_models(fit.model, ClipProbabilities((truth.n_classes,))),
        oof_predictions=oof,
    )
