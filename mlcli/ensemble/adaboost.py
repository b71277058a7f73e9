"""SAMME for classes (Zhu et al., 2009) and AdaBoost.R2 for numbers (Drucker, 1997)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.learner import Refit, Refittable
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.calibration import TemperatureScaling, fit_temperature_scaling
from mlcli.ensemble.averaging import (
    make_hard_voter,
    make_weighted_mean,
    make_weighted_median,
    median_by_row,
    require_room,
)
from mlcli.ensemble.base import MAX_MEMBERS, MetaLearner
from mlcli.ensemble.monitor import EnsembleMonitor

_PATIENCE = 50


@dataclass(frozen=True)
class AdaBoost(MetaLearner):
    """AdaBoost: a weighted vote of models, each fitted with more weight on earlier errors."""

    trees: int | None = setting(
        None,
        "Maximum members. auto is 100 trees, down to 30 on large tables, and 10 of any other base.",
        low=1,
        high=MAX_MEMBERS,
        tune=(25, 50, 100, 300),
    )
    learning_rate: float | None = setting(
        None,
        "Shrinks each member's weight, and each update of the row weights. auto is 0.15 to 1.",
        above=0,
        high=10,
        tune=(0.03, 0.1, 0.3, 1.0),
    )
    resample: bool | None = setting(
        None, "Fit to rows drawn by their weights. auto is true, except for stumps."
    )
    early_stopping: bool = setting(True, "Drop the last members if dev is clearly better without.")
    sharpness: float | None = setting(
        None, "Inverse temperature that calibrates the probabilities. auto picks on dev.", above=0
    )

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping or self.sharpness is None or super().needs_validation

    def count_fits(self, data: Dataset) -> int:
        return self.trees or self._with_depth(data)._choose_member_count(data, 30, 100)

    def _with_depth(self, data: Dataset) -> Self:
        """A tree without a limit would leave no errors to learn from."""
        if not isinstance(self.member, Refittable):
            return self
        return replace(self, base_params={"max_depth": _usual_depth(data)} | self.base_params)

    def resolve_params(self, data: Dataset) -> Self:
        typed, trees = super().resolve_params(data)._with_depth(data), self.count_fits(data)
        is_stump = typed.base_params.get("max_depth") == 1
        # Members that are few or very weak need long steps.
        rate = 1.0 if is_stump else round(float(np.clip(15 / trees, 0.15, 1)), 2)
        return replace(
            typed,
            trees=trees,
            learning_rate=self.learning_rate or rate,
            resample=not is_stump if self.resample is None else self.resample,
            sharpness=self.sharpness if data.n_classes else 1.0,
        )

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        most = self.count_fits(data)
        refit, watched = (
            self._make_refit(data, valid, monitor),
            EnsembleMonitor(data, valid, monitor, most),
        )
        tally = (
            _WeightedVote(watched, self.sharpness) if data.n_classes else _WeightedMedians(watched)
        )
        monitor.begin(
            "squared error", "member", most, _PATIENCE * self.early_stopping, can_diverge=False
        )
        for count, (member, estimator_weight) in enumerate(
            islice(self._rounds(refit, data, monitor), most), 1
        ):
            if count == 1:
                require_room(member, most)
            tally.add(member, estimator_weight)
            if count in watched.steps:
                tally.record()
            if monitor.history.converged or not monitor.advance(count, most):
                break
        if count not in watched.steps:
            tally.record()
        monitor.history.converged |= count < most and not monitor.timed_out
        if monitor.history.kept is not None:
            count = monitor.history.kept = tally.last_as_good_as(monitor.history.kept)
        monitor.details["members"] = count
        if self.early_stopping:
            monitor.best_params.update(trees=count, early_stopping=False)
        if isinstance(tally, _WeightedVote) and self.sharpness is None:
            monitor.best_params.update(sharpness=tally.calibrations[count].sharpness)
        return tally.model(count)

    def _rounds(
        self, refit: Refit, data: Dataset, monitor: Monitor
    ) -> Iterator[tuple[Predictor, float]]:
        """Members and their say, until one is no better than chance or the rest would repeat it."""
        assert self.learning_rate
        weights, rng = data.weights / len(data), monitor.rng
        rivals, is_first = max(data.n_classes - 1, 1), True
        while True:
            drawn = rng.multinomial(len(data), weights) if self.resample else weights * len(data)
            try:
                member = refit(drawn.astype(float), rng)
            except UserError as refusal:
                if is_first:
                    raise
                # The weight may have gathered on too few rows for the base.
                message = f"Stopped at a member that could not be fitted: {refusal.problem}"
                monitor.findings.append(Finding("weak_base", message))
                return
            member = make_hard_voter(member) if data.n_classes else member
            losses = _losses(member.predict(data.x), data, weights)
            error = float(np.sum(weights * losses))
            if error >= rivals / (rivals + 1):
                if is_first:
                    message = f"The first {self.base} is no better than chance, so it stands alone."
                    monitor.findings.append(Finding("weak_base", message))
                    yield member, 1.0
                return
            # α = rate × (log((1 − e)/e) + log(classes − 1)), and w ← w × exp(−α(1 − loss)).
            estimator_weight = self.learning_rate * math.log(
                rivals * (1 - error) / max(error, 0.1 / len(data))
            )
            yield member, estimator_weight
            if not (error or self.resample):
                return
            weights, is_first = weights * np.exp(estimator_weight * (losses - 1)), False
            weights /= weights.sum()

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        longer: dict[str, object] = {"trees": min(max(4 * self.count_fits(data), 100), MAX_MEMBERS)}
        if verdict == "not_converged":
            return [longer | {"learning_rate": max(self.learning_rate or 0, 0.5)}]
        of_base = self._suggest_base_params(verdict, data)
        if depth := self.resolve_params(data).base_params.get("max_depth"):
            deeper = max(2 * depth, _usual_depth(data))
            of_base = [{"base.max_depth": deeper if verdict == "underfitting" else -(-depth // 2)}]
        if verdict == "underfitting":
            return [*of_base, longer]
        return [{"early_stopping": True}, *of_base]


def _usual_depth(data: Dataset) -> int:
    """A tree must be right more often than chance, which takes more leaves for more outcomes."""
    rows_per_leaf = 4 if not data.n_classes else 64 if data.n_classes == 2 else 32 / data.n_classes
    return int(np.clip(round(math.log2(len(data) / rows_per_leaf)), 3, 14))


def _losses(outputs: Array, data: Dataset, weights: Array) -> Array:
    """From 0 to 1: whether a vote is wrong, or a residual as a share of the largest."""
    if data.n_classes:
        return np.asarray(1 - outputs.ravel()[np.arange(len(data)) * data.n_classes + data.labels])
    residuals = np.abs(outputs[:, 0] - data.y) * (weights > 0)
    return np.asarray(residuals / (residuals.max() or 1.0))


class _MemberAggregate(ABC):
    """The members so far, and what they make of the watched rows."""

    def __init__(self, watched: EnsembleMonitor) -> None:
        self._watched = watched
        self._members: list[Predictor] = []
        self._estimator_weights: list[float] = []
        self._errors: dict[int, Array] = {}

    def add(self, member: Predictor, estimator_weight: float) -> None:
        self._members.append(member)
        self._estimator_weights.append(estimator_weight)

    def record(self) -> None:
        count = len(self._members)
        self._errors[count] = self._watched.row_errors(self._outputs())
        self._watched.record(count, self._errors[count])

    def last_as_good_as(self, best: int) -> int:
        return max(
            count
            for count, errors in self._errors.items()
            if not self._watched.is_clearly_worse(errors, self._errors[best])
        )

    @abstractmethod
    def _outputs(self) -> Array: ...

    @abstractmethod
    def model(self, count: int) -> Predictor:
        """Of the first `count` members."""


class _WeightedVote(_MemberAggregate):
    """A weighted vote, made into probabilities by the power that suits dev."""

    def __init__(self, watched: EnsembleMonitor, sharpness: float | None) -> None:
        super().__init__(watched)
        self._sharpness = sharpness
        self._votes = np.zeros((len(watched), watched.train.n_classes))
        self.calibrations: dict[int, TemperatureScaling] = {}

    def add(self, member: Predictor, estimator_weight: float) -> None:
        super().add(member, estimator_weight)
        self._votes += estimator_weight * self._watched.outputs(member)

    def _outputs(self) -> Array:
        shares, dev, count = (
            self._votes / sum(self._estimator_weights),
            self._watched.dev,
            len(self._estimator_weights),
        )
        calibration = TemperatureScaling(1 / (count * shares.shape[1]), self._sharpness or 1.0)
        if self._sharpness is None and dev is not None:
            calibration = fit_temperature_scaling(shares[-len(dev) :], dev, calibration.floor)
        self.calibrations[count] = calibration
        return calibration.transform(shares)

    def model(self, count: int) -> Predictor:
        vote = make_weighted_mean(self._members[:count], np.array(self._estimator_weights[:count]))
        return chain_models(vote, self.calibrations[count])


class _WeightedMedians(_MemberAggregate):
    def __init__(self, watched: EnsembleMonitor) -> None:
        super().__init__(watched)
        self._columns: list[Array] = []

    def add(self, member: Predictor, estimator_weight: float) -> None:
        super().add(member, estimator_weight)
        self._columns.append(self._watched.outputs(member))

    def _outputs(self) -> Array:
        return median_by_row(np.hstack(self._columns), np.array(self._estimator_weights))

    def model(self, count: int) -> Predictor:
        return make_weighted_median(
            self._members[:count], np.array(self._estimator_weights[:count])
        )
