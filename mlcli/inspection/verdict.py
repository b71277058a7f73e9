"""The bias and variance diagnosis: whether a model overfits, underfits, or has shown neither."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import registry
from mlcli.core.findings import Diagnosis
from mlcli.core.fitting import History
from mlcli.core.formatting import format_number, join_limited, pluralize, quote
from mlcli.inspection.data_checks import SMALL_DEV
from mlcli.inspection.evidence import (
    Evidence,
    compute_score,
    convert_to_score,
    estimate_cost,
    estimate_excess,
    estimate_mean,
)
from mlcli.inspection.signal import has_signal
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_cost_metric, get_metric
from mlcli.metrics.uncertainty import Estimate

# A model falls short when its cost is this many times the attainable,
_SHORT_RATIO = 1.25
# or when its excess is these shares of the signal and of the attainable cost.
_OF_SIGNAL, _OF_ATTAINABLE = 0.33, 0.12
# As shares of the signal: an excess that leaves no doubt, that is no fault, and that more steps
# should remove.
_NIL, _NEGLIGIBLE, _LAGGING = 0.005, 0.025, 0.06
# A good fit rules out a log loss or RMSE of this many times the default algorithm's.
_WEAK_RATIO = 1.25
# An excess of this many standard errors is taken as real; the other tests guard against noise too.
_CLEAR = 1.2
# The log losses must differ by this in sum too, as a dev part without mistakes understates noise.
_MIN_LOG_LIKELIHOOD_RATIO = 5.0
_CUT_SHORT = "The time limit stopped training before the cost had levelled off."


@dataclass(frozen=True)
class _Errors:
    baseline: float
    attainable: float
    train: float
    dev: float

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


@dataclass(frozen=True)
class _Shortfall:
    """How a model compares with the attainable."""

    measure: str
    # As they are tested, and as they are shown.
    errors: _Errors
    shown: _Errors
    is_large: bool
    # Whether the excess is more than noise.
    is_clear: bool


def diagnose_fit(evidence: Evidence) -> Diagnosis:
    shortfall = _compare_with_goal(evidence) if evidence.goal else _compare_with_best(evidence)
    verdict, sentence = _find_fault(evidence, shortfall) or _judge_faultless(evidence, shortfall)
    if len(evidence.dev) < SMALL_DEV:
        sentence += f" With {pluralize(len(evidence.dev), 'row')}, dev is too small to be sure."
    names = ("baseline", "attainable", "train", "dev", "bias", "variance")
    figures = {name: getattr(shortfall.shown, name) for name in names}
    return Diagnosis(verdict, sentence, (), figures, shortfall.measure)


def diagnose_without_references(curve: History, timed_out: bool) -> Diagnosis:
    """Give the verdict on a fit whose time limit left no time for the reference fits."""
    if timed_out and _may_improve(curve):
        return Diagnosis("not_converged", _CUT_SHORT)
    return Diagnosis("inconclusive", "The time limit left no time for the reference fits.")


def _compare_with_best(evidence: Evidence) -> _Shortfall:
    dev, baseline = evidence.dev.take(evidence.rows), evidence.baseline.take(evidence.rows)
    best = min([dev, baseline, *evidence.references.values()], key=compute_score)
    # The figures are those of all dev rows, as in the table of scores.
    on_dev, on_sample = compute_score(evidence.dev), compute_score(dev)
    shown = _Errors(
        compute_score(evidence.baseline),
        on_dev * (compute_score(best) / on_sample) if on_sample else 0.0,
        compute_score(evidence.train),
        on_dev,
    )
    # Train rows have a scale of their own.
    scale = (convert_to_score(evidence.train, 1.0) / convert_to_score(dev, 1.0)) ** 2
    errors = _Errors(
        estimate_cost(baseline).mean,
        estimate_cost(best).mean,
        estimate_cost(evidence.train).mean * scale,
        estimate_cost(dev).mean,
    )
    is_large = errors.excess > _NEGLIGIBLE * errors.signal and (
        errors.dev > _SHORT_RATIO * errors.attainable
        or errors.excess > max(_OF_SIGNAL * errors.signal, _OF_ATTAINABLE * errors.attainable)
    )
    is_clear = _is_clear(estimate_excess(dev, best), dev) and (
        not dev.target.classes or errors.excess * len(dev) > _MIN_LOG_LIKELIHOOD_RATIO
    )
    return _Shortfall(get_cost_metric(dev.target), errors, shown, is_large, is_clear)


def _compare_with_goal(evidence: Evidence) -> _Shortfall:
    assert evidence.goal is not None
    (name, goal), dev = evidence.goal, evidence.dev
    metric = get_metric(name)
    baseline, train, on_dev = (
        metric.to_error(part.metrics()[name]) for part in (evidence.baseline, evidence.train, dev)
    )
    errors = _Errors(baseline, metric.to_error(goal), train, on_dev)
    costs = dev.row_costs(name)
    spread = estimate_mean(dev.compute_squared_errors() if costs is None else costs, dev)
    noise = on_dev * spread.error / (spread.mean or 1) / (2 if name in ("rmse", "rmsle") else 1)
    return _Shortfall(
        f"1 - {name}" if metric.greater_is_better else name,
        errors,
        errors,
        errors.excess > max(_NEGLIGIBLE * errors.signal, 0),
        _is_clear(replace(spread, mean=errors.excess, error=noise), dev),
    )


def _is_clear(excess: Estimate, dev: Predictions) -> bool:
    return excess.exceeds(2 if len(dev) < SMALL_DEV else _CLEAR)


def _find_fault(evidence: Evidence, shortfall: _Shortfall) -> tuple[str, str] | None:
    """Find the gravest fault that the evidence shows, as a verdict and its sentence."""
    errors, shown, curve, rows = shortfall.errors, shortfall.shown, evidence.curve, evidence.rows
    dev, train, attainable = map(format_number, (shown.dev, shown.train, shown.attainable))
    if evidence.leaks and errors.dev < 0.25 * errors.baseline:
        names = join_limited([quote(name) for name in evidence.leaks])
        return "too_good", f"Dev error is only {dev}, because the target can be read from {names}."
    models = [evidence.dev.take(rows), *evidence.references.values()]
    if not has_signal(models, evidence.baseline.take(rows), evidence.cross_validated):
        return "no_signal", (
            f"Neither this model ({dev}) nor a reference fit beats the baseline's dev error "
            f"({format_number(shown.baseline)}) by more than chance."
        )
    if evidence.timed_out and _may_improve(curve):
        return "not_converged", _CUT_SHORT
    if _is_falling(curve, lags=shortfall.is_clear and errors.excess > _LAGGING * errors.signal):
        return "not_converged", (
            f"The cost was still falling when training stopped at {curve.unit} {curve.step[-1]:,}."
        )
    if not (shortfall.is_large and shortfall.is_clear):
        return None
    if errors.variance > 2 * errors.bias and _has_gap(evidence, errors):
        return "overfitting", (
            f"Error is {train} on train but {dev} on dev, where {attainable} is attainable."
        )
    return "underfitting", (
        f"Error is {train} on train and {dev} on dev, where {attainable} is attainable."
    )


def _judge_faultless(evidence: Evidence, shortfall: _Shortfall) -> tuple[str, str]:
    """Decide whether a model with no proven fault has shown itself to be good."""
    errors, shown = shortfall.errors, shortfall.shown
    dev, attainable = format_number(shown.dev), format_number(shown.attainable)
    if evidence.missed_class:
        return "inconclusive", (
            f"{evidence.missed_class} Dev error is {dev}, and the baseline's is "
            f"{format_number(shown.baseline)}."
        )
    if not estimate_excess(evidence.baseline, evidence.dev).exceeds(1):
        return "inconclusive", (
            f"The features carry some signal, but dev error ({dev}) is not clearly under the "
            f"baseline's ({format_number(shown.baseline)})."
        )
    if shortfall.is_large or (not evidence.goal and _may_be_weak(evidence, errors)):
        return "inconclusive", (
            f"Dev error is {dev} and {attainable} may be attainable. These dev rows cannot show "
            "whether that gap matters."
        )
    sentence = f"Dev error ({dev}) is near the attainable ({attainable})."
    if errors.excess <= 0:
        rival = "meets the goal" if evidence.goal else "is as low as any reference fit's"
        sentence = f"Dev error ({dev}) {rival}."
    if len(evidence.dev) < SMALL_DEV:
        return "inconclusive", sentence
    if errors.variance > max(0.4 * errors.dev, _NEGLIGIBLE * errors.signal):
        sentence += " The gap to train is harmless: it costs little on dev."
    return "good_fit", sentence


def _may_be_weak(evidence: Evidence, errors: _Errors) -> bool:
    """Whether a model that trails the default algorithm fails a non-inferiority test against it."""
    default = evidence.references.get(registry.DEFAULT)
    if default is None:
        return False
    excess = estimate_excess(evidence.dev.take(evidence.rows), default)
    most = excess.mean + excess.compute_margin(1)
    # Where both are all but perfect, their ratio says nothing.
    if excess.mean <= 0 or most < _NIL * errors.signal:
        return False
    highest = convert_to_score(default, estimate_cost(default).mean + most)
    return highest > _WEAK_RATIO * compute_score(default)


def _has_gap(evidence: Evidence, errors: _Errors) -> bool:
    """Whether dev error is above train error by more than harder rows would explain."""
    parts = (estimate_cost(evidence.train), estimate_cost(evidence.dev))
    noise = math.hypot(
        *(
            part.error / (part.mean or 1) * level
            for part, level in zip(parts, (errors.train, errors.dev), strict=True)
        )
    )
    return errors.variance > 1.8 * noise or errors.train < 0.5 * errors.dev


def _compute_drop(curve: History, costs: list[float], share: float) -> float:
    """Compute the fall in `costs` over the last `share` of the steps."""
    return float(np.interp((1 - share) * curve.step[-1], curve.step, costs)) - costs[-1]


def _may_improve(curve: History) -> bool:
    """Whether nothing shows that a fit which was cut short had stopped improving."""
    if len(curve.step) < 3:
        return True
    return _compute_drop(curve, curve.dev or curve.train, 0.25) > 0


def _is_falling(curve: History, lags: bool) -> bool:
    """Whether more steps would help: the end of the curve still descends, on dev too."""
    if curve.converged or len(curve.step) < 2:
        return False
    dev = curve.dev or curve.train
    if lags:
        whole = curve.train[0] - curve.train[-1]
        descends = _compute_drop(curve, curve.train, 0.5) > 0.1 * whole >= 0
        return descends and _compute_drop(curve, dev, 0.25) > 0
    return _compute_drop(curve, dev, 0.25) > 0.04 * dev[0] and dev[-1] > 0.1 * dev[0]
