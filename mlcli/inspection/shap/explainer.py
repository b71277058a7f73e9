"""The explainer of a model, composed as the model is. What has no exact rule is sampled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.svm.platt import MatrixScaling, PlattScaling, expand_to_classes
from mlcli.algorithms.svm.solver import SVMDecisionFunction
from mlcli.algorithms.tree.series import BoostedModel
from mlcli.core.composition import PipelineModel, PredictorUnion, WeightedSum, chain_models
from mlcli.core.matrix import Array
from mlcli.core.model import Model, Predictor, Transformer
from mlcli.engines.calibration import TemperatureScaling
from mlcli.engines.losses import Logistic, Loss, Softmax, safe_log, softmax
from mlcli.engines.trees import Trees
from mlcli.ensemble.blend_weights import WeightedAverage, compute_log_probabilities
from mlcli.inspection.shap.attribution import Attribution, Explainer, Function, sum_attributions
from mlcli.inspection.shap.derived import SharingExplainer, prepend_step, trace_features
from mlcli.inspection.shap.linear_shap import make_linear_explainer
from mlcli.inspection.shap.reference import Reference
from mlcli.inspection.shap.sampling import SamplingExplainer
from mlcli.inspection.shap.tree_shap import TreeExplainer
from mlcli.preprocessing.exposure import ExposureModel
from mlcli.preprocessing.target import ClipProbabilities, InverseLogTarget
from mlcli.preprocessing.tfidf import TfidfScaler
from mlcli.preprocessing.trend import TrendModel

_Rule: TypeAlias = Callable[[Attribution], Attribution]


class _LogProbabilities(Transformer):
    """What a blend of classifiers makes of each member's predictions."""

    def transform(self, x: Array) -> Array:
        return compute_log_probabilities(x)


def make_explainer(model: Predictor, reference: Reference) -> Explainer:
    steps = chain_models(model).steps
    return _explain_steps(steps, reference, True) or _sample(steps, reference)


def _sample(steps: Sequence[Model], reference: Reference) -> Explainer:
    return SamplingExplainer(PipelineModel(tuple(steps)).predict, reference)


def _explain_steps(
    steps: Sequence[Model], reference: Reference, may_sample: bool
) -> Explainer | None:
    """Return None where the caller should sample. That is as late as keeps the players apart."""
    step, *rest = steps
    if not isinstance(step, Transformer):
        return _explain_final(step, rest, reference)
    if not (trace := trace_features(step, reference)):
        return None
    after, may_sample = trace.number_players(), may_sample and not trace.sources
    # Its sparse columns belong to no dense one, so that sampling could not mix them.
    if isinstance(step, TfidfScaler):
        if _get_linear_parameters(rest[0]) is None:
            return None
        may_sample = False
    inner = _explain_steps(rest, after, may_sample)
    if inner is None and not may_sample:
        return None
    inner = prepend_step(step.transform, inner or _sample(rest, after))
    return SharingExplainer(inner, trace.sources, reference) if trace.sources else inner


def _explain_final(final: Model, after: Sequence[Model], reference: Reference) -> Explainer | None:
    """Explain a final model, and the transformers of its outputs."""
    rules = list[_Rule | None]()
    if isinstance(final, PredictorUnion) and after and isinstance(after[0], WeightedAverage):
        first: Explainer | None = _explain_blend(final.models, after[0], reference)
        is_number, after = after[0].sharpness is None, after[1:]
    elif first := _explain_scores(final, reference):
        is_number = chain_models(final).predict(reference.rows[:1]).shape[1] == 1
        if isinstance(final, LinearModel | BoostedModel):
            rules.append(partial(_add_loss_link, final.loss))
    rules += [_find_output_rule(step, is_number) for step in after] if first else []
    if first is None or not all(rules):
        return None
    return lambda x: reduce(lambda found, rule: rule(found), filter(None, rules), first(x))


def _get_linear_parameters(model: Model) -> tuple[Array, Array] | None:
    """Get the weights and the intercept of a model whose scores are linear in its features."""
    if isinstance(model, LinearModel) and not len(model.terms.factors):
        return model.parameters[1:], model.parameters[0]
    if isinstance(model, SVMDecisionFunction) and model.kernel.name == "linear":
        weights = model.vectors.T @ model.coefficients
        # Sparse rows have no centre.
        return weights, model.bias - model.center @ weights[: len(model.center)]
    return None


def _explain_scores(model: Model, reference: Reference) -> Explainer | None:
    """Explain the raw scores of a model that has them, and else its predictions."""
    if parameters := _get_linear_parameters(model):
        return make_linear_explainer(*parameters, reference)
    match model:
        case LinearModel():
            return SamplingExplainer(model.decision_function, reference)
        case Trees() if model.covers is not None:
            return TreeExplainer(model, reference.players, reference.n_players)
        case BoostedModel() if model.trees.covers is not None:
            weights = np.zeros((len(reference.players), len(model.start)))
            if model.slopes is not None:
                weights[-len(model.slopes) :] = model.slopes
            linear = make_linear_explainer(weights, model.start, reference)
            return _add_explainers([make_explainer(model.trees, reference), linear], np.ones(2))
        case BoostedModel():
            return SamplingExplainer(model.decision_function, reference)
        case WeightedSum(members, weights):
            return _add_explainers([make_explainer(own, reference) for own in members], weights)
        case ExposureModel():
            return _explain_exposure(model, reference)
        case TrendModel():
            return _add_explainers(
                [make_explainer(model.residual, reference), _explain_trend(model, reference)],
                np.ones(2),
            )
    return None


def _explain_trend(model: TrendModel, reference: Reference) -> Explainer:
    """The trend is linear in the time, where a blank one is the origin."""
    base = model.compute_trend(reference.means[None])

    def explain(x: Array) -> Attribution:
        values = np.zeros((len(x), reference.n_players, 1))
        values[:, reference.players[model.feature], 0] = model.compute_trend(x) - base
        return Attribution(base, values)

    return explain


def _explain_exposure(model: ExposureModel, reference: Reference) -> Explainer:
    """The exposure adds to the logarithm of a rate that has a log link, and multiplies another."""
    explain_rate, usual = make_explainer(model.rate, reference), reference.means[model.feature]
    player = reference.players[model.feature]

    def explain(x: Array) -> Attribution:
        rate, exposures = explain_rate(x), x[:, [model.feature]]
        if len(rate.links) == 1:
            logs = _rescale(safe_log, rate)
            logs.values[:, player] += np.log(exposures / usual)
            return Attribution(logs.base + np.log(usual), logs.values, (np.exp,))
        rate = rate.apply_links()
        values = rate.values * (exposures + usual)[..., None] / 2
        values[:, player] += (exposures - usual) * (rate.scores + rate.base) / 2
        return Attribution(rate.base * usual, values)

    return explain


def _add_explainers(explainers: Sequence[Explainer], weights: Array) -> Explainer:
    return lambda x: sum_attributions((explain(x) for explain in explainers), weights)


def _explain_blend(
    members: Sequence[Predictor], average: WeightedAverage, reference: Reference
) -> Explainer:
    if average.sharpness is None:
        return _add_explainers([make_explainer(own, reference) for own in members], average.weights)
    logs = [make_explainer(chain_models(own, _LogProbabilities()), reference) for own in members]
    explain = _add_explainers(logs, average.sharpness * average.weights)
    return lambda x: explain(x).add_link(softmax)


def _add_loss_link(loss: Loss, found: Attribution) -> Attribution:
    if isinstance(loss, Logistic | Softmax):
        return _add_softmax(found)
    is_identity = type(loss).inverse_link is Loss.inverse_link
    return found if is_identity else found.add_link(loss.inverse_link)


def _add_softmax(found: Attribution, slope: float = 1.0, offsets: Array | float = 0) -> Attribution:
    matrix = slope * expand_to_classes(np.eye(len(found.base)))
    return found.map_linearly(matrix, offsets).add_link(softmax)


def _find_output_rule(step: Model, is_number: bool) -> _Rule | None:
    match step:
        case PlattScaling(slope, offsets):
            return partial(_add_softmax, slope=slope, offsets=offsets)
        case MatrixScaling(matrix):
            return lambda found: found.map_linearly(matrix)
        case TemperatureScaling(floor, sharpness):
            # A forest has no raw score, so its values are those of its calibrated probabilities.
            rescale = partial(_rescale, lambda shares: sharpness * np.log(shares + floor))
            return lambda found: rescale(found).add_link(softmax).apply_links()
        case InverseLogTarget(_, factor, ceiling):
            rescale = partial(_rescale, lambda logs: np.minimum(logs + np.log(factor), ceiling))
            inverse = replace(step, factor=1.0)
            return lambda found: rescale(found).add_link(inverse.transform)
        case _LogProbabilities():
            return partial(_rescale, step.transform)
        case Transformer() if is_number or isinstance(step, ClipProbabilities):
            # Raw scores stay raw.
            return lambda found: (
                found.add_link(step.transform) if found.links else _rescale(step.transform, found)
            )
    return None


def _rescale(function: Function, found: Attribution) -> Attribution:
    return found.add_link(function).apply_links()
