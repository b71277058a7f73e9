"""Summaries of the models that can be read directly: coefficients, tree rules, class statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.linear.ordinal import ProportionalOdds
from mlcli.algorithms.naive_bayes import NaiveBayesModel
from mlcli.core.composition import ColumnSelector, chain_models
from mlcli.core.dataset import Dataset, Feature, TargetInfo
from mlcli.core.matrix import Array
from mlcli.core.model import Model
from mlcli.engines.linear import compute_scores
from mlcli.engines.losses import Logistic, Pinball, Squared, Tweedie
from mlcli.engines.rates import convert_to_rates
from mlcli.engines.trees import Trees
from mlcli.inspection.equation import Equation, make_equation
from mlcli.inspection.tree_rules import TreeRule, extract_rules
from mlcli.preprocessing.exposure import ExposureModel
from mlcli.preprocessing.numeric import NumericPreprocessor
from mlcli.preprocessing.target import ClipProbabilities, InverseLogTarget, PredictionFloor
from mlcli.preprocessing.text import DenseTextFeatures
from mlcli.preprocessing.tfidf import TfidfScaler

_MAX_SAMPLE_ROWS = 5000
_MAX_ERROR_CELLS = 50_000_000
_TOP_WORDS, _MAX_TERMS = 10, 2000


@dataclass(frozen=True, eq=False)
class LinearSummary:
    """The coefficients of a linear model, in the table's own units."""

    target: TargetInfo
    # What is predicted, such as price or log(price).
    response: str
    # The intercept comes first.
    terms: list[str]
    # Terms × scores. There is a score per class for a multinomial model, and otherwise one.
    coefficients: Array
    standard_errors: Array | None
    # How far each term moves the score from row to row.
    strengths: Array
    # The level of each category that the others are compared with.
    references: list[str]
    # The thresholds between ordered classes.
    cuts: Array | None
    # The weaker terms of texts, and their n-grams, which have no names.
    n_unlisted: int = 0
    has_log_link: bool = False
    # Pearson's estimate of the variance over mean^power, where a deviance has standard errors.
    dispersion: float | None = None


@dataclass(frozen=True)
class TreeSummary:
    response: str
    rules: list[TreeRule]


@dataclass(frozen=True)
class ClassStatistics:
    """What naive Bayes knows of one class."""

    frequency: float
    # The mean and standard deviation of each number.
    numbers: dict[str, tuple[float, float]]
    # The frequency of each level of each category.
    categories: dict[str, dict[str, float]]
    words: list[str]


@dataclass(frozen=True)
class NaiveBayesSummary:
    classes: dict[str, ClassStatistics]


class ComponentSummary:
    """Marks a model that could be read, if it did not work on principal components."""


ModelSummary: TypeAlias = LinearSummary | TreeSummary | NaiveBayesSummary | ComponentSummary


def summarize_model(
    model: Model,
    features: Sequence[Feature],
    target: TargetInfo,
    params: dict[str, Any],
    train: Dataset | None,
    threshold: float | None,
) -> ModelSummary | None:
    """Summarize a supervised model. `train` holds the rows that it was fitted to, where known."""
    steps, response = list(chain_models(model).steps), target.column
    is_weighted, exposure = train is not None and train.weight is not None, None
    if isinstance(outer := steps[0], ExposureModel):
        steps = list(chain_models(outer.rate).steps[1:])
        response = f"{response} / {features[outer.feature].column}"
        features = [feature for feature in features if not feature.is_exposure]
        if train is not None:
            exposure, train = train.exposure, convert_to_rates(train, target.cost)
    steps = [step for step in steps if not isinstance(step, ClipProbabilities | PredictionFloor)]
    x = None if train is None else train.x
    while isinstance(first := steps[0], ColumnSelector | DenseTextFeatures):
        if isinstance(first, ColumnSelector):
            features = [features[i] for i in first.kept]
        else:
            features = first.describe(tuple(features))
        x, steps = None if x is None else first.transform(x), steps[1:]
    shift = None
    if isinstance(last := steps[-1], InverseLogTarget):
        shift, steps = last.shift, steps[:-1]
        response = f"log({response} + {shift:g})" if shift else f"log({response})"
    match steps:
        case [NumericPreprocessor() as design, LinearModel() as linear]:
            equation, errors, dispersion = make_equation(design, linear, features), None, None
            # Penalties, weights, selection and an unfinished solver all break the usual formula.
            is_plain = not (params.get("l1") or params.get("l2")) and params.get("solver") == "auto"
            if is_plain and train is not None and x is train.x and not is_weighted:
                y = train.y if shift is None else np.log(train.y + shift)
                errors, dispersion = _estimate_errors(
                    equation, linear, design.transform(train.x), y, exposure
                )
            sample = None if x is None else design.transform(x[:: 1 + len(x) // _MAX_SAMPLE_ROWS])
            summary = _summarize_linear(equation, linear, errors, sample, target, response)
            return replace(summary, dispersion=dispersion)
        case [TfidfScaler() as scaler, LinearModel() as linear]:
            n_dense = 1 + len(scaler.dense.describe(tuple(features)))
            dense = replace(linear, parameters=linear.parameters[:n_dense])
            equation = make_equation(scaler.dense, dense, features)
            rows = None if x is None else scaler.transform(x[:: 1 + len(x) // _MAX_SAMPLE_ROWS])
            summary = _summarize_linear(
                equation, dense, None, rows and rows.dense, target, response
            )
            texts = [features[i] for i in scaler.texts]
            return _add_terms(summary, linear.parameters[n_dense:], texts, rows and rows.sparse)
        case [Trees() as tree] if len(tree.roots) == 1:
            return TreeSummary(response, extract_rules(tree, features, target, x, threshold))
        case [NaiveBayesModel() as bayes]:
            return NaiveBayesSummary(
                {
                    label: _summarize_class(bayes, features, i)
                    for i, label in enumerate(target.classes)
                }
            )
    is_readable = isinstance(steps[-1], LinearModel | Trees)
    return ComponentSummary() if is_readable and len(steps) > 2 else None


def _estimate_errors(
    equation: Equation, model: LinearModel, x: Array, y: Array, exposure: Array | None
) -> tuple[Array | None, float | None]:
    """Estimate the standard errors, and a deviance's dispersion. `y` is per unit of exposure."""
    loss = model.loss
    if (
        not isinstance(loss, Squared | Logistic | Tweedie)
        or len(x) * len(model.parameters) > _MAX_ERROR_CELLS
    ):
        return None, None
    terms = model.terms.transform(x)
    rows = np.column_stack([np.ones(len(x)), terms])
    scores = compute_scores(terms, model.parameters)
    if isinstance(loss, Logistic):
        return equation.standard_errors(
            rows * np.sqrt(loss.hessian(loss.evaluate(scores, y)[1]))
        ), None
    freedom = len(x) - np.linalg.matrix_rank(rows, rtol=1e-11)
    if freedom < 1:
        return None, None
    means, sizes = loss.inverse_link(scores), 1.0 if exposure is None else exposure[:, None]
    # The roots of the weights of iteratively reweighted least squares, and Pearson's residuals.
    roots, residuals = np.sqrt(sizes), y[:, None] - means
    if isinstance(loss, Tweedie):
        roots, residuals = (means * sizes) ** (1 - loss.power / 2), residuals / means
    deviation = float(np.linalg.norm(roots * residuals) / np.sqrt(freedom))
    errors = equation.standard_errors(rows * roots)
    if not isinstance(loss, Tweedie):
        return errors * deviation, None
    # The Poisson distribution fixes its dispersion at 1.
    return errors if loss.power == 1 else errors * deviation, deviation**2


def _summarize_linear(
    equation: Equation,
    model: LinearModel,
    errors: Array | None,
    sample: Array | None,
    target: TargetInfo,
    response: str,
) -> LinearSummary:
    """`sample` holds some rows as the model takes them."""
    values = equation.coefficients(model.parameters)
    # The model's score speaks for the later class, which need not be the positive one.
    if target.positive == 0:
        values = -values
    scales = np.ones(len(model.parameters))
    if sample is not None:
        scales[1 : 1 + sample.shape[1]] = sample.std(axis=0)
    cuts = model.loss.cuts if isinstance(model.loss, ProportionalOdds) else None
    strengths = equation.strengths(values, scales)
    summary = LinearSummary(
        target, response, equation.names, values, errors, strengths, equation.references, cuts
    )
    if isinstance(model.loss, Tweedie):
        return replace(summary, response=f"log(mean of {response})", has_log_link=True)
    if isinstance(model.loss, Pinball):
        return replace(summary, response=f"The {model.loss.level:g} quantile of {response}")
    return summary


def _add_terms(
    summary: LinearSummary, weights: Array, texts: Sequence[Feature], sample: Any
) -> LinearSummary:
    """Add the strongest words and pairs. Each coefficient is for the term's tf-idf weight."""
    strengths = np.abs(weights).max(axis=1)
    if sample is not None:
        strengths *= np.sqrt(sample.power(2).mean(axis=0))
    best, names = _find_top_terms(strengths, texts, _MAX_TERMS)
    values = weights[best] * (-1 if summary.target.positive == 0 else 1)
    return replace(
        summary,
        terms=[*summary.terms, *(f"{column}: {term}" for column, term in names)],
        coefficients=np.vstack([summary.coefficients, values]),
        strengths=np.append(summary.strengths, strengths[best]),
        n_unlisted=len(weights) - len(best),
    )


def _find_top_terms(
    worth: Array, texts: Sequence[Feature], count: int
) -> tuple[Array, list[tuple[str, str]]]:
    """Find the sparse columns of most worth that have a name, with their text's and their own."""
    vocabularies = [text.require_vocabulary() for text in texts]
    owners = np.repeat(np.arange(len(texts)), [own.n_named for own in vocabularies])
    terms = np.concatenate([np.arange(own.n_named) for own in vocabularies])
    columns = np.cumsum([0, *(own.size for own in vocabularies)])[owners] + terms
    best = np.argsort(-worth[columns], kind="stable")[:count]
    names = [(texts[owners[i]].column, vocabularies[owners[i]].get_name(terms[i])) for i in best]
    return columns[best], names


def _summarize_class(
    model: NaiveBayesModel, features: Sequence[Feature], label: int
) -> ClassStatistics:
    means = model.center + model.size * model.means[:, label]
    deviations = model.size * np.sqrt(model.variances[:, label])
    numbers = {
        features[i].name: (mean, sd)
        for i, mean, sd in zip(model.numbers, means, deviations, strict=True)
    }
    categories = {
        features[i].name: dict(zip(features[i].levels, np.exp(table[:, label]), strict=True))
        for i, table in zip(model.categories, model.level_tables, strict=True)
    }
    lift = model.word_table[:, label] - model.word_table.mean(axis=1)
    if texts := [feature for feature in features if feature.kind == "text"]:
        words = [term for _, term in _find_top_terms(lift, texts, _TOP_WORDS)[1]]
    else:
        top = model.words[np.argsort(-lift, kind="stable")[:_TOP_WORDS]]
        words = [features[i].name.rpartition(": ")[2] for i in top]
    return ClassStatistics(model.prior[label], numbers, categories, words)
