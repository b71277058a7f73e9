"""A linear model as the start of boosting. It sums many weak effects, and it extrapolates."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.composition import TransformerChain
from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.costs import ScaledLoss, compute_quantile
from mlcli.engines.losses import compute_target_scale, get_default_loss
from mlcli.preprocessing.ridge_feature import fit_ridge_feature
from mlcli.preprocessing.robust_ridge import fit_robust_ridge
from mlcli.preprocessing.target_encoder import center_targets, list_encoded_classes

# A log link must lower the linear model's squared error to this share.
_WORTH_A_LOG_LINK = 0.94
_MIN_SKEWNESS = 0.5
# Factors from a regression on class indicators to log odds.
_FACTORS = (2, 3, 4, 6, 9, 14, 20, 30, 45)
# Trees cannot undo a start that is too sure of a class, so it is shrunk by this factor.
_CLASS_SHRINKAGE = 0.5
# With more rows than this, trees learn classes as well from a constant start.
_ROWS_PER_COEFFICIENT = 60
_MAX_CELLS = 50_000
# Factors on a slope through a log link, and the farthest score that reweighted least squares takes.
_LOG_FACTORS, _MAX_LOG_SCORE = np.linspace(0, 1.5, 16), 5


@dataclass(frozen=True, eq=False)
class LogTransform(Transformer):
    """Takes the logarithm of some columns, in which no value counts as less than its floor."""

    columns: Array
    floors: Array

    def transform(self, x: Array) -> Array:
        x = x.copy(order="F")
        x[:, self.columns] = np.log(np.maximum(x[:, self.columns], self.floors))
        return x


@dataclass(frozen=True, eq=False)
class LinearStart:
    """Boosting starts from the scores intercept + features · slopes."""

    # Makes the features, which are the predictions of a ridge regression.
    step: Transformer
    # Their held-out values for the training rows.
    train: Array
    intercept: Array
    slopes: Array
    # Whether the scores are the logarithm of the target over its mean, unlike the first series'.
    has_log_link: bool = False


def fit_linear_start(data: Dataset, log_link: bool | None, rng: np.random.Generator) -> LinearStart:
    """`log_link` None takes one where the target is skewed, and a linear model gains by it."""
    outputs, (center, scale) = center_targets(data), compute_target_scale(data)
    step, values = fit_ridge_feature(data, outputs, rng)
    intercept = get_default_loss(data).fit_intercept((data.prior - center) / scale)
    if data.n_classes:
        return LinearStart(step, values, intercept, _fit_class_slopes(data, values, intercept))
    plain = LinearStart(step, values, intercept, np.ones((1, 1)))
    is_wanted = np.mean(outputs**3) > _MIN_SKEWNESS if log_link is None else log_link
    if not is_wanted or data.y.min() < 0 or not center:
        return plain
    logarithmic = _fit_log_start(data, rng)
    means = center * np.exp(logarithmic.intercept + logarithmic.train @ logarithmic.slopes)
    errors = (((means - center) / scale - outputs) ** 2, (values - outputs) ** 2)
    with_log, without = (float(data.weights @ own[:, 0]) for own in errors)
    return logarithmic if log_link or with_log < _WORTH_A_LOG_LINK * without else plain


def fit_start_for_cost(
    data: Dataset, cost: Cost, scaled: ScaledLoss, rng: np.random.Generator
) -> LinearStart:
    """Fit the start for a cost other than the squared error."""
    if cost.power is not None:
        return _fit_deviance_start(data, cost.power, scaled, rng)
    assert cost.quantile is not None
    step, values, _, scale = fit_robust_ridge(data, rng)
    slopes = np.array([[scale / scaled.scale]])
    residuals = scaled.standardize(data.y) - (values @ slopes)[:, 0]
    intercept = compute_quantile(residuals, cost.quantile, data.weight)
    return LinearStart(step, values, np.array([intercept]), slopes)


def _fit_deviance_start(
    data: Dataset, power: float, scaled: ScaledLoss, rng: np.random.Generator
) -> LinearStart:
    """Take one step of reweighted least squares from a regression of the logarithm."""
    y = scaled.standardize(data.y)

    def calibrate(start: LinearStart) -> LinearStart:
        """Choose the slope and the intercept by the deviance of the held-out values."""
        candidates, along = [], (start.train @ start.slopes)[:, 0]
        for factor in _LOG_FACTORS:
            means = np.exp(np.clip(factor * along, -4 * _MAX_LOG_SCORE, 4 * _MAX_LOG_SCORE))
            weights = data.weights * means ** (1 - power)
            intercept = np.log([weights @ y / (weights @ means)])
            costs = scaled.loss.evaluate(intercept + factor * along[:, None], y)[0]
            candidates.append((float(costs @ data.weights), factor, intercept))
        _, factor, intercept = min(candidates, key=lambda candidate: candidate[0])
        return LinearStart(start.step, start.train, intercept, factor * start.slopes)

    rough = calibrate(_fit_log_start(data, rng))
    scores = np.clip(rough.intercept + rough.train @ rough.slopes, -_MAX_LOG_SCORE, _MAX_LOG_SCORE)
    means, logarithm = np.exp(scores[:, 0]), _fit_log_transform(data)
    working = replace(data, x=logarithm.transform(data.x), y=scores[:, 0] + y / means - 1)
    working = working.with_weight(data.weights * means ** (2 - power))
    step, values = fit_ridge_feature(working, center_targets(working), rng)
    slopes = np.array([[compute_target_scale(working)[1]]])
    return calibrate(LinearStart(TransformerChain((logarithm, step)), values, np.zeros(1), slopes))


def _fit_log_transform(data: Dataset) -> LogTransform:
    """Choose the skewed positive numbers."""
    columns, floors = [], []
    for i in data.find_columns("number"):
        known = data.x[~np.isnan(data.x[:, i]), i]
        if len(known) and known.min() > 0 and known.mean() > 1.05 * np.median(known):
            columns.append(i)
            floors.append(known.min() / 2)
    return LogTransform(np.array(columns, np.intp), np.array(floors))


def _fit_log_start(data: Dataset, rng: np.random.Generator) -> LinearStart:
    """Regress the logarithm of the target on those of the skewed positive numbers, and the rest."""
    logarithm, ratios = _fit_log_transform(data), data.y / data.prior[0]
    shift = 0.0 if ratios.min() else ratios[ratios > 0].min()
    logged = replace(data, x=logarithm.transform(data.x), y=np.log(ratios + shift))
    step, values = fit_ridge_feature(logged, center_targets(logged), rng)
    slope = compute_target_scale(logged)[1]
    intercept = -np.log(np.average(np.exp(slope * values), axis=0, weights=data.weight))
    return LinearStart(
        TransformerChain((logarithm, step)), values, intercept, np.array([[slope]]), True
    )


def _fit_class_slopes(data: Dataset, values: Array, intercept: Array) -> Array:
    directions = np.eye(data.n_classes)[list_encoded_classes(data)]
    directions = np.diff(directions) if data.n_classes == 2 else directions
    coefficients = sum(len(feature.levels) or 1 for feature in data.features) * len(directions)
    # The score of a text is on the scale of log odds already.
    has_score = any(feature.is_score for feature in data.features)
    if len(data) > _ROWS_PER_COEFFICIENT * coefficients and not has_score:
        return np.zeros_like(directions)
    rows = slice(None, None, 1 + values.size // _MAX_CELLS)
    loss, scores = get_default_loss(data), values[rows] @ directions

    def compute_cost(factor: float) -> float:
        return float(
            loss.evaluate(intercept + factor * scores, data.y[rows])[0] @ data.weights[rows]
        )

    shrinkage = 1.0 if has_score else _CLASS_SHRINKAGE
    return np.asarray(shrinkage * min(_FACTORS, key=compute_cost) * directions)
