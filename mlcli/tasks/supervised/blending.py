"""Blending the runs of a comparison, without fitting their models again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor, run_monitored
from mlcli.core.timing import measure_time
from mlcli.ensemble.blend_weights import fit_blend_weights, make_blend_prior
from mlcli.ensemble.blending import blend_models
from mlcli.model_selection.cross_validation import CVResult, Fold, score_fold
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.runs import make_run, with_validation_outputs
from mlcli.tasks.table_splits import TableSplits


def blend_runs(
    splits: TableSplits, learner: Learner[Any], runs: Mapping[str, Run], context: FitContext
) -> Run:
    """Blend scored runs, by member name, with weights that fit their validation predictions."""
    seconds, first = dict[str, float](), next(iter(runs.values()))
    outputs, truth, is_known = _stack_predictions(runs)

    def blend(monitor: Monitor) -> Predictor:
        models = {name: run.fit.model for name, run in runs.items()}
        return blend_models(models, outputs[is_known], truth, monitor)

    with measure_time(seconds, "fit"):
        fit = run_monitored(blend, asdict(learner), Monitor(context))
    # A row of an unseen class is wrong for every member, so any of their predictions serves.
    held_out = outputs[:, 0].copy()
    held_out[is_known] = fit.oof_predictions
    with measure_time(seconds, "score"):
        on_train = score_fold(
            fit, Fold(splits.train, None), learner.max_eval_rows, splits.spec.seed
        )
        result = CVResult(
            (replace(fit, oof_predictions=None),),
            first.predictions | on_train.predictions,
            first.baselines | on_train.baselines,
            seconds,
        )
        result = with_validation_outputs(splits, result, held_out)
    members = tuple(runs[name] for name in fit.best_params["members"])
    return replace(make_run(splits, learner, result), members=members)


def estimate_blend_weights(runs: Mapping[str, Run]) -> dict[str, float]:
    """Estimate how much each run would add to a blend."""
    outputs, truth, is_known = _stack_predictions(runs)
    average = fit_blend_weights(outputs[is_known], truth, make_blend_prior(runs))
    return dict(zip(runs, average.weights.tolist(), strict=True))


def _stack_predictions(runs: Mapping[str, Run]) -> tuple[Array, Dataset, Array]:
    """Return rows × runs × outputs, the targets of the rows of known classes, and their mask."""
    each = [run.predictions["dev"][0] for run in runs.values()]
    truth = each[0].to_dataset()
    return (
        np.stack([own.outputs for own in each], axis=1),
        truth.drop_unlabelled(),
        truth.is_labelled,
    )
