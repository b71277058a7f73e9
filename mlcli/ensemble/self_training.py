"""Self-training."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mlcli.core.composition import PredictorUnion, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.base import MetaLearner, fit_member
from mlcli.ensemble.blend_weights import WeightedAverage
from mlcli.ensemble.monitor import EnsembleMonitor

_DEFAULT_TRUST = 0.5
# A few labels say little about how common a class is, so each class is given this many more.
_PRIOR_ROWS = 10


@dataclass(frozen=True)
class SelfTraining(MetaLearner):
    """Self-training: a classifier that also learns from its most confident pseudo-labels.

    Yarowsky, "Unsupervised Word Sense Disambiguation Rivaling Supervised Methods", 1995.
    """

    tasks: ClassVar = ("classification",)
    is_semi_supervised: ClassVar = True

    base: str = setting("logistic-regression", "The classifier that is fitted in each round.")
    share: float = setting(
        0.8,
        "Most of the unlabelled rows that the last round labels.",
        above=0,
        high=1,
        tune=(0.2, 0.5, 0.8, 1.0),
    )
    rounds: int = setting(5, "Equal steps by which that share is reached.", low=1, high=1000)
    trust: float | None = setting(
        None,
        "Weight of the last model beside the one fitted to labelled rows alone. "
        "auto is 0.5, unless 0 or 1 is clearly better on dev.",
        low=0,
        high=1,
    )

    @property
    def needs_validation(self) -> bool:
        return self.trust is None or super().needs_validation

    def count_fits(self, data: Dataset) -> int:
        return 1 + self.rounds

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        labelled = data.drop_unlabelled()
        member = self._tune_member(labelled, valid, monitor)
        first = last = fit_member(member, labelled, None, monitor.context.spawn(), monitor).model
        pool = np.flatnonzero(np.isnan(data.y) & (data.weights > 0))
        if not len(pool) or self.trust == 0:
            return first

        unlabelled, watched = (
            data.take(pool),
            EnsembleMonitor(labelled, valid, monitor, self.rounds),
        )
        before = watched.outputs(first)
        monitor.begin("squared error", "round", self.rounds, can_diverge=False)
        watched.record(0, watched.row_errors(before))
        for step in range(1, self.rounds + 1):
            # Every round labels afresh, so that an early mistake can be undone.
            count = self.share * len(pool) * step / self.rounds
            guessed = _surest(unlabelled, last.predict(unlabelled.x), count, labelled)
            last = fit_member(
                member, labelled.concatenate(guessed), None, monitor.context.spawn(), monitor
            ).model
            after = watched.outputs(last)
            if not watched.record(step, watched.row_errors(after)):
                break
        monitor.history.converged = True

        trust = _trust(watched, before, after) if self.trust is None else self.trust
        monitor.best_params.update(trust=trust)
        monitor.details.update(rows_guessed=len(guessed), trust=f"{trust:.0%}")
        if trust == 0:
            message = "The guessed labels made dev clearly worse, so the model does without them."
            monitor.findings.append(Finding("unlabelled_unused", message))
            return first
        mixture = WeightedAverage(np.array([1 - trust, trust]), None)
        return last if trust == 1 else chain_models(PredictorUnion((first, last)), mixture)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return self._suggest_base_params(verdict, data.drop_unlabelled())


def _surest(unlabelled: Dataset, probabilities: Array, count: float, labelled: Dataset) -> Dataset:
    """Up to `count` rows with guessed labels. Quotas keep an easy class from taking over."""
    sizes = np.bincount(labelled.labels, None, labelled.n_classes)
    quotas = np.ceil(count * (sizes + _PRIOR_ROWS) / (sizes + _PRIOR_ROWS).sum()).astype(int)
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    guesses = probabilities.argmax(axis=1)
    ranked = guesses[order]
    rows = np.concatenate([order[ranked == label][:quota] for label, quota in enumerate(quotas)])
    guessed = replace(unlabelled, y=guesses.astype(float)).take(np.sort(rows))
    if labelled.weight is None:
        return guessed
    # Class weights could not reach rows that had no class.
    scale = _mean_weights(labelled) / np.maximum(_mean_weights(guessed), 1e-300)
    return replace(guessed, weight=guessed.weights * scale[guessed.labels])


def _mean_weights(data: Dataset) -> Array:
    totals, sizes = (np.bincount(data.labels, w, data.n_classes) for w in (data.weights, None))
    return np.asarray(totals / np.maximum(sizes, 1))


def _trust(watched: EnsembleMonitor, before: Array, after: Array) -> float:
    errors = {
        trust: watched.row_errors((1 - trust) * before + trust * after)
        for trust in (0.0, _DEFAULT_TRUST, 1.0)
    }
    better = (t for t in errors if watched.is_clearly_worse(errors[_DEFAULT_TRUST], errors[t]))
    return next(better, _DEFAULT_TRUST)
