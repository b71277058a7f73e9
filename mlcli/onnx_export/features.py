"""The converters of the transformers that make features."""

import numpy as np

from mlcli.algorithms.pca import PCAModel
from mlcli.algorithms.tree.linear_start import LogTransform
from mlcli.core.matrix import Array
from mlcli.onnx_export.converter import convert
from mlcli.onnx_export.graph import Tensor, concatenate
from mlcli.preprocessing import interactions, numeric, piecewise_linear, quantile, ridge_feature
from mlcli.preprocessing.polynomial import PolynomialFeatures
from mlcli.preprocessing.target_encoder import TargetEncoder


@convert.register
def _convert_numeric(step: numeric.NumericPreprocessor, x: Tensor) -> Tensor:
    blocks = []
    if len(step.numbers):
        scaled = (x[step.numbers].fill_nan(step.fill) - step.center) / step.scale
        blocks.append(scaled.clip(-numeric.FARTHEST, numeric.FARTHEST))
    if len(step.flagged):
        # No feature is infinite.
        values = np.where(np.isnan(step.flag_values), np.inf, step.flag_values)
        blocks.append(x.fill_nan(np.inf)[step.flagged].equals(values).cast())
    return concatenate(blocks)


@convert.register
def _convert_polynomial(step: PolynomialFeatures, x: Tensor) -> Tensor:
    if not len(step.factors):
        return x
    clipped = x.clip(-1e6, 1e6)
    products = clipped[step.factors[:, 0]]
    for factors in step.factors.T[1:]:
        products *= x.graph.to_tensor(factors >= 0).choose(clipped[factors], 1)
    return concatenate([x, (products - step.center) / step.scale])


def _clip_softly(x: Tensor, reach: Array | float) -> Tensor:
    ratio = x / reach
    return x / (1 + ratio * ratio).sqrt()


@convert.register
def _convert_segments(step: piecewise_linear.PiecewiseLinearEncoder, x: Tensor) -> Tensor:
    plain = _clip_softly(x - step.center, step.reach) * step.gain
    if not len(step.sources):
        return plain
    slopes = piecewise_linear.SEGMENT_HEIGHT / (step.highs - step.lows)
    along = x[step.sources].clip(step.lows, step.highs)
    return concatenate([plain, (along - step.middles) * slopes])


@convert.register
def _convert_quantiles(step: quantile.QuantileEncoder, x: Tensor) -> Tensor:
    if not len(step.numbers):
        return x
    standard = _clip_softly((x[step.numbers] - step.center) / step.scale, quantile.REACH)
    knots = zip(step.numbers, step.quantiles, step.ranks, strict=True)
    ranks = [_interpolate(x[column], points, values) for column, points, values in knots]
    return concatenate([x.replace_columns(step.numbers, standard), *ranks])


def _interpolate(x: Tensor, points: Array, values: Array) -> Tensor:
    """Interpolate as np.interp does, where equal points have equal values."""
    gaps = np.diff(points)
    slopes = np.diff(values) / np.where(gaps > 0, gaps, 1)
    return (x.clip(points[:-1], points[1:]) - points[:-1]) @ slopes[:, None] + float(values[0])


@convert.register
def _convert_target_encoder(step: TargetEncoder, x: Tensor) -> Tensor:
    codes = x[step.feature] + 1
    return (codes < len(step.means)).choose(codes, 0).look_up_rows(step.means)


@convert.register
def _convert_cross(step: interactions.CategoryCross, x: Tensor) -> Tensor:
    first, second = ((x[i] + 1).fill_nan(0) for i in (step.first, step.second))
    return first * (step.levels + 1) + second


@convert.register
def _convert_pairs(step: interactions.PairFeatures, x: Tensor) -> Tensor:
    a, b = ((x[step.columns[i]] - step.centers[i]) / step.scales[i] for i in range(2))
    is_sum, is_product = (
        x.graph.to_tensor(step.operations == code)
        for code in (interactions.SUM, interactions.PRODUCT)
    )
    values = is_sum.choose(a + b, is_product.choose(a * b, a / b))
    return (values.apply("Abs") < interactions.LARGEST).choose(values, np.nan)


@convert.register
def _convert_ridge(step: ridge_feature.RidgeFeature, x: Tensor) -> Tensor:
    clipped = convert(step.design, x).clip(-ridge_feature.FARTHEST, ridge_feature.FARTHEST)
    return (clipped - step.center) @ step.directions


@convert.register
def _convert_logarithm(step: LogTransform, x: Tensor) -> Tensor:
    if not len(step.columns):
        return x
    # Runtimes differ in whether Max keeps a NaN.
    values = x[step.columns]
    return x.replace_columns(step.columns, (values < step.floors).choose(step.floors, values).log())


@convert.register
def _convert_components(step: PCAModel, x: Tensor) -> Tensor:
    return (x - step.center) @ step.axes
