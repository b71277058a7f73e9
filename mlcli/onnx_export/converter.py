"""The conversion of a model to nodes, and the converters of the models that hold others."""

from functools import singledispatch

import numpy as np

from mlcli.core.composition import (
    ColumnSelector,
    FeatureUnion,
    PipelineModel,
    PredictorUnion,
    TransformerChain,
    WeightedSum,
)
from mlcli.core.stored import Stored
from mlcli.ensemble import blend_weights
from mlcli.ensemble.averaging import HardVote, WeightedMedian
from mlcli.onnx_export.graph import Tensor, concatenate
from mlcli.preprocessing.exposure import ExposureModel
from mlcli.preprocessing.trend import TrendModel


@singledispatch
def convert(part: Stored, x: Tensor) -> Tensor:
    """Add the nodes of a part's `predict` or `transform`, or of a loss's `inverse_link`."""
    raise NotImplementedError(type(part).__name__)


@convert.register
def _convert_chain(chain: PipelineModel | TransformerChain, x: Tensor) -> Tensor:
    for step in chain.steps:
        x = convert(step, x)
    return x


@convert.register
def _convert_union(union: FeatureUnion | PredictorUnion, x: Tensor) -> Tensor:
    return concatenate([convert(model, x) for model in union.models])


@convert.register
def _convert_selector(selector: ColumnSelector, x: Tensor) -> Tensor:
    return x[selector.kept]


@convert.register
def _convert_trend(trend: TrendModel, x: Tensor) -> Tensor:
    return convert(trend.residual, x) + trend.slope * (x[trend.feature] - trend.origin).fill_nan(0)


@convert.register
def _convert_exposure(model: ExposureModel, x: Tensor) -> Tensor:
    exposure = x[model.feature]
    return convert(model.rate, x) * exposure.require(exposure > 0, "An exposure must be above 0")


@convert.register
def _convert_sum(model: WeightedSum, x: Tensor) -> Tensor:
    pairs = zip(model.members, model.weights, strict=True)
    first, *others = (convert(member, x) * float(weight) for member, weight in pairs)
    return sum(others, first)


@convert.register
def _convert_average(average: blend_weights.WeightedAverage, x: Tensor) -> Tensor:
    weights = np.kron(average.weights[:, None], np.eye(x.width // len(average.weights)))
    if average.sharpness is None:
        return x @ weights
    scores = x.maximum(blend_weights.MIN_PROBABILITY).log()
    return (scores @ weights * average.sharpness).softmax()


@convert.register
def _convert_median(median: WeightedMedian, x: Tensor) -> Tensor:
    values, order = convert(median.members, x).find_smallest(len(median.weights))
    totals = order.look_up(median.weights).apply("CumSum", x.graph.add_integers(1))
    middle = (totals >= median.weights.sum() / 2).cast().argmax()
    return values.apply("GatherElements", middle, axis=1, width=1)


@convert.register
def _convert_vote(_: HardVote, x: Tensor) -> Tensor:
    return x.argmax().cast().equals(np.arange(x.width)).cast()
