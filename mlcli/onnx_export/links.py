"""The converters of inverse links and calibrations, which turn scores into predictions."""

import numpy as np

from mlcli.algorithms.gaussian_process import link
from mlcli.algorithms.linear.ordinal import ProportionalOdds
from mlcli.algorithms.neural.heads import OutputHeads
from mlcli.algorithms.svm.platt import MatrixScaling, PlattScaling, expand_to_classes
from mlcli.engines import losses
from mlcli.engines.calibration import TemperatureScaling
from mlcli.onnx_export.converter import convert
from mlcli.onnx_export.graph import Tensor, concatenate
from mlcli.preprocessing import target


@convert.register
def _convert_identity(
    _: losses.Squared | losses.Absolute | losses.Pinball | losses.Huber, x: Tensor
) -> Tensor:
    return x


@convert.register
def _convert_log_link(loss: losses.Tweedie, x: Tensor) -> Tensor:
    return x.clip(-losses.MAX_LOGARITHM, loss.ceiling).exp()


@convert.register
def _convert_logistic(_: losses.Logistic, x: Tensor) -> Tensor:
    odds = x.clip(-losses.SAFE_EXPONENT, losses.SAFE_EXPONENT).exp()
    total = 1 + odds
    return concatenate([1 / total, odds / total])


@convert.register
def _convert_softmax(_: losses.Softmax, x: Tensor) -> Tensor:
    return x.softmax()


@convert.register
def _convert_proportional_odds(loss: ProportionalOdds, x: Tensor) -> Tensor:
    """σ(b) − σ(a) = σ(b)·σ(−a)·(1 − exp(a − b))."""
    edges = np.concatenate([[-np.inf], loss.cuts, [np.inf]])
    above, below = 1 + (x - edges[1:]).exp(), 1 + 1 / (x - edges[:-1]).exp()
    return x.graph.to_tensor(-np.expm1(-np.diff(edges))) / (above * below)


@convert.register
def _convert_heads(heads: OutputHeads, x: Tensor) -> Tensor:
    each = zip(heads.losses, heads.centers, heads.scales, heads.columns, strict=True)
    return concatenate(
        [convert(loss, x[own] * scale + center) for loss, center, scale, own in each]
    )


@convert.register
def _convert_clip(step: target.ClipProbabilities, x: Tensor) -> Tensor:
    counts, least = np.repeat(step.classes, np.maximum(step.classes, 1)), target.MIN_PROBABILITY
    return x * np.asarray(1 - least * counts) + np.where(counts > 0, least, 0)


@convert.register
def _convert_floor(step: target.PredictionFloor, x: Tensor) -> Tensor:
    return x.maximum(np.array(step.floors))


@convert.register
def _convert_rescaling(step: target.InverseTargetScaler, x: Tensor) -> Tensor:
    return x * step.scale + step.center


@convert.register
def _convert_exponential(step: target.InverseLogTarget, x: Tensor) -> Tensor:
    return (x + float(np.log(step.factor))).minimum(step.ceiling).exp() - step.shift


@convert.register
def _convert_temperature(step: TemperatureScaling, x: Tensor) -> Tensor:
    return ((x + step.floor).log() * step.sharpness).softmax()


@convert.register
def _convert_platt(step: PlattScaling, x: Tensor) -> Tensor:
    return (x * (step.slope * expand_to_classes(np.ones((1, x.width)))) + step.offsets).softmax()


@convert.register
def _convert_matrix_scaling(step: MatrixScaling, x: Tensor) -> Tensor:
    return x @ step.matrix


@convert.register
def _convert_indicator_link(step: link.IndicatorLink, x: Tensor) -> Tensor:
    shares = (x * np.array([-1, 1]) if x.width == 1 else x) * step.scale + step.prior
    positive = (shares + (shares * shares + (2 * link.SOFTNESS * step.prior) ** 2).sqrt()) / 2
    a, b, c = map(float, step.coefficients)
    logarithms = positive.maximum(np.exp(losses.safe_log(np.zeros(1)))).log()
    return (shares * a + logarithms * b + c * losses.safe_log(step.prior)).softmax()
