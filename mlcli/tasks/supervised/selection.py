"""The score of choosing the best of several runs, without the luck of the winner."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.core.splitters import list_choice_folds
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_metric
from mlcli.model_selection.cross_validation import CVResult
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.runs import make_run, with_validation_outputs
from mlcli.tasks.table_splits import TableSplits

_FOLDS = 10


def cross_fit_selection(each: Sequence[Predictions], metric: str) -> Predictions:
    """Predict each fold of the validation rows by the run that is best on the other folds."""
    costs = [own.row_costs(metric) for own in each]
    outputs, decisions = each[0].outputs.copy(), each[0].predicted.copy()
    for others, rows in list_choice_folds(each[0].to_dataset(), _FOLDS):
        totals = [
            get_metric(metric).to_cost(own.take(others).metrics().get(metric, math.nan))
            if cost is None
            else cost[others] @ own.weights[others]
            for own, cost in zip(each, costs, strict=True)
        ]
        best = each[int(np.argmin(np.nan_to_num(totals, nan=np.inf)))]
        outputs[rows], decisions[rows] = best.outputs[rows], best.predicted[rows]
    return replace(each[0], outputs=outputs, decisions=decisions)


def score_selection(
    splits: TableSplits, winner: Run, rivals: Sequence[Predictions], metric: str
) -> Run:
    """Give the winner of a search the validation scores of the search itself."""
    outputs = cross_fit_selection([winner.predictions["dev"][0], *rivals], metric).outputs
    result = CVResult((winner.fit,), winner.predictions, winner.baselines, winner.seconds)
    scored = make_run(splits, winner.learner, with_validation_outputs(splits, result, outputs))
    return replace(
        winner,
        fit=replace(winner.fit, oof_predictions=scored.fit.oof_predictions),
        predictions=scored.predictions,
        metrics=scored.metrics,
    )
