"""The score of choosing the best of several runs, without the luck of the winner."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.core.splitters import list_choice_folds
from mlcli.metrics.registry import get_metric
from mlcli.tasks.run import Run

_FOLDS = 10


def cross_fit_selection(runs: Sequence[Run], metric: str) -> dict[str, float]:
    """Score each fold of the validation rows by the run that is best on the other folds.

    `runs` has the best first. The result is empty unless they predict one target.
    """
    if any(len(run.predictions.get("dev", ())) != 1 for run in runs):
        return {}
    each = [run.predictions["dev"][0] for run in runs]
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
    return replace(each[0], outputs=outputs, decisions=decisions).metrics()
