"""The bias and variance diagnosis: whether a model overfits or underfits.

Errors are squared errors, which for classes is the Brier score: unlike the error rate it sees
through imbalance, and unlike log loss no single row can decide it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from mlcli.core.findings import Diagnosis
from mlcli.core.fitting import History
from mlcli.core.formatting import format_number, join_limited, quote
from mlcli.core.matrix import Array
from mlcli.inspection.data_checks import SMALL_DEV
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_metric
from mlcli.metrics.uncertainty import Estimate

# A model falls short when its dev error exceeds the attainable by this share of the signal (the
# baseline's error less the attainable), or by this share of the attainable error itself.
_OF_SIGNAL = 0.25
_OF_ATTAINABLE = 0.5
# Less than this share of the signal never matters.
_NEGLIGIBLE = 0.03
# A correlation with the target below this is no signal, however many rows confirm it.
_FAINTEST = 0.065
# An excess of this many standard errors is taken as real; the other tests guard against noise too.
_CLEAR = 1.2
_AMPLE_DEV = 3000
# The metric whose costs are squared errors, for classes too.
_SQUARED = "rmse"


@dataclass(frozen=True)
class Evidence:
    """The scores and the training history that a verdict rests on."""

    train: Predictions
    dev: Predictions
    baseline: Predictions
    # Other models' outputs on the same dev rows, by algorithm.
    references: dict[str, Predictions]
    curve: History
    # The reference fits' predictions of train rows that they did not see; costly, so on demand.
    cross_validated: Callable[[], list[Predictions]]
    leaks: Sequence[str] = ()
    goal: tuple[str, float] | None = None

    def closest_reference(self) -> str | None:
        errors = {name: _mean_error(scored) for name, scored in self.references.items()}
        return min(errors, key=errors.__getitem__, default=None)


@dataclass(frozen=True)
class _Errors:
    baseline: float
    attainable: float
    train: float
    dev: float
    # The standard error of dev − attainable.
    noise: float

    @property
    def signal(self) -> float:
        return self.baseline - self.attainable

    @property
    def excess(self) -> float:
        return self.dev - self.attainable

    @property
    def bias(self) -> float:
        return max(self.train - self.attainable, 0)

    @property
    def variance(self) -> float:
        return max(self.dev - self.train, 0)

    @property
    def is_large(self) -> bool:
        beyond_signal = (
            self.excess > _OF_SIGNAL * self.signal and self.excess > 0.05 * self.attainable
        )
        beyond_noise = self.excess > _OF_ATTAINABLE * self.attainable
        return beyond_signal or (beyond_noise and self.excess > _NEGLIGIBLE * self.signal)


def _costs(scored: Predictions, measure: str) -> Array:
    return np.asarray(scored.row_costs(measure))


def _mean_error(scored: Predictions, measure: str = _SQUARED) -> float:
    return Estimate.of(_costs(scored, measure), scored.weights).mean


def _difference(worse: Predictions, better: Predictions, measure: str = _SQUARED) -> Estimate:
    return Estimate.of(_costs(worse, measure) - _costs(better, measure), worse.weights)


def _errors_against(best: Predictions, evidence: Evidence, measure: str) -> _Errors:
    parts = (evidence.baseline, best, evidence.train, evidence.dev)
    baseline, attainable, train, dev = (_mean_error(part, measure) for part in parts)
    # Train rows have a scale of their own.
    train *= (evidence.train.in_units(1.0) / evidence.dev.in_units(1.0)) ** 2
    return _Errors(baseline, attainable, train, dev, _difference(evidence.dev, best, measure).error)


def _measured(evidence: Evidence, best: Predictions) -> tuple[str, _Errors, _Errors, bool]:
    """The measure to judge by, its errors as computed and as shown, and whether they fall short."""
    if evidence.goal is not None:
        measure, errors = _against_goal(evidence, *evidence.goal)
        return measure, errors, errors, errors.excess > _NEGLIGIBLE * errors.signal
    dev, errors = evidence.dev, _errors_against(best, evidence, _SQUARED)
    if not errors.is_large and (logged := _overconfidence(evidence)):
        return "log loss", logged, logged, True
    shown = _Errors(*map(dev.in_units, astuple(errors)))
    return "Brier score" if dev.target.classes else "rmse", errors, shown, errors.is_large


def diagnose_fit(evidence: Evidence) -> Diagnosis:
    dev = evidence.dev
    best = min([dev, *evidence.references.values()], key=_mean_error)
    measure, errors, shown, falls_short = _measured(evidence, best)
    verdict, sentence = _decide(evidence, errors, shown, _has_signal(evidence, best), falls_short)
    if len(dev) < SMALL_DEV and "too small" not in sentence:
        sentence += f" With {len(dev)} rows, dev is too small to be sure."
    names = ("baseline", "attainable", "train", "dev", "bias", "variance")
    return Diagnosis(verdict, sentence, (), {name: getattr(shown, name) for name in names}, measure)


def _overconfidence(evidence: Evidence) -> _Errors | None:
    """The log losses, if it is certain where it is wrong. The Brier score barely sees that."""
    if not (evidence.dev.target.classes and evidence.references):
        return None
    best = min(evidence.references.values(), key=lambda scored: _mean_error(scored, "log_loss"))
    errors = _errors_against(best, evidence, "log_loss")
    least = max(_OF_ATTAINABLE * errors.attainable, 0.1 * errors.signal, _CLEAR * errors.noise)
    return errors if errors.train <= 0.25 * errors.dev and errors.excess > least else None


def _has_signal(evidence: Evidence, best: Predictions) -> bool:
    gain, baseline = _difference(evidence.baseline, best), _mean_error(evidence.baseline)
    if gain.exceeds(1) and gain.mean > _OF_SIGNAL * baseline:
        return True
    if gain.exceeds(2.5) and gain.mean > _FAINTEST**2 * baseline:
        return True
    # A few dev rows can hide a real signal, which cross-validation on train rows will show.
    on_dev = max(map(_association, [evidence.dev, *evidence.references.values()]))
    if len(best) > _AMPLE_DEV:
        return on_dev > _FAINTEST
    crossed = evidence.cross_validated()
    rows = len(best) + len(crossed[0])
    pooled = (on_dev * len(best) + max(map(_association, crossed)) * len(crossed[0])) / rows
    outputs = max(1, best.outputs.shape[1] - 1)
    return bool(pooled > max(3.2 / math.sqrt(rows * outputs), _FAINTEST))


def _association(scored: Predictions) -> float:
    """The correlation of outputs with the truth, which sees a signal before it lowers the error."""
    truth = scored.y[:, None]
    if scored.target.classes:
        truth = 1.0 * (truth == np.arange(len(scored.target.classes)))
    units = []
    for values in (scored.outputs, truth):
        centered = values - values.mean(axis=0)
        centered /= np.abs(centered).max() or 1.0
        units.append(centered / (np.linalg.norm(centered) or 1.0))
    return float(np.vdot(*units))


def _against_goal(evidence: Evidence, metric: str, goal: float) -> tuple[str, _Errors]:
    error = get_metric(metric).to_error
    dev = evidence.dev
    baseline, train, on_dev = (
        error(part.metrics()[metric]) for part in (evidence.baseline, evidence.train, dev)
    )
    costs = dev.row_costs(metric)
    spread = Estimate.of(dev.compute_squared_errors() if costs is None else costs, dev.weights)
    noise = on_dev * spread.error / (spread.mean or 1) / (2 if metric == "rmse" else 1)
    measure = f"1 - {metric}" if get_metric(metric).greater_is_better else metric
    return measure, _Errors(baseline, error(goal), train, on_dev, noise)


def _decide(
    evidence: Evidence, errors: _Errors, shown: _Errors, has_signal: bool, falls_short: bool
) -> tuple[str, str]:
    dev, train, attainable = (
        format_number(shown.dev),
        format_number(shown.train),
        format_number(shown.attainable),
    )
    if evidence.leaks and errors.dev < 0.25 * errors.baseline:
        names = join_limited([quote(name) for name in evidence.leaks])
        return "too_good", f"Dev error is only {dev}, because the target can be read from {names}."
    if not has_signal:
        return "no_signal", (
            f"Neither this model ({dev}) nor a reference fit beats the baseline's dev error "
            f"({format_number(shown.baseline)}) by more than chance."
        )
    is_clear = errors.excess > errors.noise * (2 if len(evidence.dev) < SMALL_DEV else _CLEAR)
    lags = is_clear and errors.excess > 2 * _NEGLIGIBLE * errors.signal
    curve = evidence.curve
    if _is_falling(curve, lags):
        return "not_converged", (
            f"The cost was still falling when training stopped at {curve.unit} {curve.step[-1]:,}."
        )
    if falls_short and is_clear and errors.variance > errors.bias and _has_gap(evidence, errors):
        return "overfitting", (
            f"Error is {train} on train but {dev} on dev, where {attainable} is attainable."
        )
    if falls_short and is_clear:
        return (
            "underfitting",
            f"Error is {train} on train and {dev} on dev, where {attainable} is attainable.",
        )
    sentence = f"Dev error ({dev}) is near the attainable ({attainable})."
    if falls_short:
        sentence = (
            f"Dev error is {dev} and {attainable} may be attainable, but dev is too small to tell."
        )
    elif errors.excess <= 0:
        rival = "meets the goal" if evidence.goal else "is as low as any reference fit's"
        sentence = f"Dev error ({dev}) {rival}."
    if not falls_short and errors.variance > max(0.4 * errors.dev, _NEGLIGIBLE * errors.signal):
        sentence += " The gap to train is harmless: it costs little on dev."
    return "good_fit", sentence


def _has_gap(evidence: Evidence, errors: _Errors) -> bool:
    """Whether dev error is above train error by more than harder rows would explain."""
    parts = (
        Estimate.of(part.compute_squared_errors(), part.weights)
        for part in (evidence.train, evidence.dev)
    )
    noise = math.hypot(
        *(
            e.error / (e.mean or 1) * level
            for e, level in zip(parts, (errors.train, errors.dev), strict=True)
        )
    )
    return errors.variance > 1.8 * noise or errors.train < 0.5 * errors.dev


def _is_falling(curve: History, lags: bool) -> bool:
    """Whether more steps would help: the end of the curve still descends, on dev too."""
    if curve.converged or len(curve.step) < 2:
        return False

    def drop(costs: list[float], share: float) -> float:
        return float(np.interp((1 - share) * curve.step[-1], curve.step, costs)) - costs[-1]

    dev = curve.dev or curve.train
    if lags:
        descends = drop(curve.train, 0.5) > 0.1 * (curve.train[0] - curve.train[-1]) >= 0
        return descends and drop(dev, 0.25) > 0
    return drop(dev, 0.25) > 0.04 * dev[0] and dev[-1] > 0.1 * dev[0]
