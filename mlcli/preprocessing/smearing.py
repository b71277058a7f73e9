"""The smearing factor, which corrects the bias of a model that was fitted to a logarithm."""

from collections.abc import Callable

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset
from mlcli.core.errors import RunFailed
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.matrix import Array
from mlcli.core.splitters import KFold

_FOLDS = 4
# Folds are fitted until this many rows are predicted.
_ENOUGH_ROWS = 20_000


def estimate_smearing_factor(
    fit: FitResult[PipelineModel],
    refit: Callable[[Dataset], FitResult[PipelineModel]],
    train: Dataset,
    context: FitContext,
) -> float:
    """Σ exp(y) / Σ exp(prediction), by which the predicted total becomes the true one.

    A flexible model's residuals on its own rows are too small, so the predictions are out of fold.
    They are of train rows, so that dev scores stay unbiased. Only where no fold can be fitted, for
    lack of rows or time, do the model's own rows stand in.
    """
    pairs = [] if fit.timed_out else _predict_folds(refit, train, context)
    if not pairs:
        sample = train.drop_unlabelled().sample(_ENOUGH_ROWS, context.rng)
        pairs = [(sample, fit.model.predict(sample.x)[:, 0])]
    low, high = np.nanmin(train.y), np.nanmax(train.y)
    # One wild extrapolation must not decide the total.
    predicted = sum(rows.weights @ np.exp(np.clip(logs, low, high) - high) for rows, logs in pairs)
    true = sum(rows.weights @ np.exp(rows.y - high) for rows, _ in pairs)
    return float(true / predicted) if true > 0 and predicted > 0 else 1.0


def _predict_folds(
    refit: Callable[[Dataset], FitResult[PipelineModel]], train: Dataset, context: FitContext
) -> list[tuple[Dataset, Array]]:
    pairs: list[tuple[Dataset, Array]] = []
    for rest, held in KFold(_FOLDS).split_dataset(train, context.spawn().rng):
        try:
            fit = refit(rest)
        except RunFailed:
            continue
        if fit.timed_out:
            break
        if len(held := held.drop_unlabelled()):
            logs = fit.model.predict(held.x)[:, 0]
            if train.time is not None:
                # A later period's change of level is no bias of the logarithm.
                logs = logs + np.average(held.y - logs, weights=held.weights + 1e-300)
            pairs.append((held, logs))
        if sum(len(rows) for rows, _ in pairs) >= _ENOUGH_ROWS:
            break
    return pairs
