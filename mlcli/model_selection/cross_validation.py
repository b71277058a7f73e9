"""Cross-validation. A holdout is the case of one fold, so every supervised score is made here."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import TimedOut
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import BaseLearner
from mlcli.core.matrix import Array
from mlcli.core.splitters import list_choice_folds
from mlcli.core.timing import measure_time
from mlcli.metrics.baseline import fit_baseline
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.scoring import compute_metrics, pair_with_targets, pool_predictions
from mlcli.preprocessing.pipeline import predict_validation


@dataclass(frozen=True, eq=False)
class Fold:
    """The training and validation rows of one fold."""

    train: Dataset
    valid: Dataset | None
    # Whether `valid` is a dev set, which may guide the fit. If not, a learner that stops early
    # does so on a holdout of `train`.
    may_tune: bool = False


@dataclass(frozen=True, eq=False)
class CVResult:
    """The fit of each fold, and their pooled predictions."""

    fits: tuple[FitResult[Any], ...]
    # By part (train, dev), and then by target. The dev predictions are out of fold.
    predictions: dict[str, list[Predictions]]
    # The same rows, predicted with the mean or the class frequencies of their fold's training rows.
    baselines: dict[str, list[Predictions]]
    seconds: dict[str, float]

    def with_decision_rule(
        self, threshold: float | None, class_weights: Sequence[Array | None]
    ) -> "CVResult":
        """Set how probabilities become classes. `class_weights` has an entry for each target."""
        predictions = {
            part: [
                replace(p, threshold=threshold, class_weights=weights, decisions=None)
                for p, weights in zip(own, class_weights, strict=True)
            ]
            for part, own in self.predictions.items()
        }
        return replace(self, predictions=predictions)

    def compute_metrics(self) -> dict[str, dict[str, Any]]:
        return {
            part: compute_metrics(own, self.baselines[part])
            for part, own in self.predictions.items()
        }

    def compute_baseline(self) -> dict[str, Any]:
        """Compute the baseline's metrics, on the validation rows if there are any."""
        baselines = self.baselines.get("dev") or self.baselines["train"]
        return compute_metrics(baselines, baselines)


def cross_validate(
    learner: BaseLearner[Any],
    folds: Iterable[Fold],
    make_context: Callable[[int], FitContext],
    max_train_rows: int = 0,
    seed: int = 0,
) -> CVResult:
    """Fit `learner` to each fold, and pool the predictions.

    `make_context` is given the fold's number, from 1. Train predictions are made for a sample of
    at most `max_train_rows` rows a fold, which `seed` fixes.
    """
    results, seconds = [], dict[str, float]()
    for number, fold in enumerate(folds, 1):
        context = make_context(number)
        with measure_time(seconds, "fit"):
            fit = learner.fit(fold.train, fold.valid if fold.may_tune else None, context)
        with measure_time(seconds, "score"):
            results.append(score_fold(fit, fold, max_train_rows, seed))
    return replace(pool_results(results), seconds=seconds)


def pool_results(results: Sequence[CVResult]) -> CVResult:
    keys = {key for result in results for key in result.seconds}
    return CVResult(
        tuple(fit for result in results for fit in result.fits),
        _pool([result.predictions for result in results]),
        _pool([result.baselines for result in results]),
        {key: sum(result.seconds.get(key, 0.0) for result in results) for key in keys},
    )


def score_fold(fit: FitResult[Any], fold: Fold, max_train_rows: int, seed: int) -> CVResult:
    """Predict the rows of one fold with its fit."""
    predictions, baseline = {}, fit_baseline(fold.train)
    if max_train_rows:
        sample = _sample_labelled(fold.train, max_train_rows, seed)
        predictions["train"] = pair_with_targets(fit.model.predict(sample.x), sample)
    if fold.valid is not None:
        predictions["dev"] = pair_with_targets(predict_validation(fit, fold.valid), fold.valid)
    baselines = {part: baseline.predict_like(own) for part, own in predictions.items()}
    return CVResult((fit,), predictions, baselines, {})


def _sample_labelled(data: Dataset, max_rows: int, seed: int) -> Dataset:
    rows = np.flatnonzero(data.has_target)
    if len(rows) > max_rows:
        rows = np.sort(np.random.default_rng(seed).choice(rows, max_rows, replace=False))
    return data if len(rows) == len(data) else data.take(rows)


def _pool(folds: Sequence[dict[str, list[Predictions]]]) -> dict[str, list[Predictions]]:
    return {
        part: [*map(pool_predictions, zip(*(fold[part] for fold in folds), strict=True))]
        for part in folds[0]
    }


def cross_fit_choices(
    learner: BaseLearner[Any], fold: Fold, fit: FitResult[Any], context: FitContext
) -> FitResult[Any]:
    """Predict each half of a dev set by a fit that made its choices on the other half."""
    assert fold.valid is not None
    outputs = fit.model.predict(fold.valid.x)
    for others, own in list_choice_folds(fold.valid, 2):
        same = replace(context, rng=copy.deepcopy(context.rng))
        try:
            again = learner.fit(fold.train, fold.valid.take(others), same)
            outputs[own] = again.model.predict(fold.valid.take(own).x)
        except TimedOut:
            return fit
        if again.timed_out:
            return fit
    return replace(fit, oof_predictions=outputs)
