"""The converters of the predictors that are matrix arithmetic."""

import math

import numpy as np

from mlcli.algorithms import naive_bayes, neighbors
from mlcli.algorithms.gaussian_process.experts import GaussianProcessModel
from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.neural.embedding import PeriodicEmbedding
from mlcli.algorithms.neural.network import DenseLayer, Network
from mlcli.algorithms.svm.solver import SVMDecisionFunction
from mlcli.engines.losses import safe_log
from mlcli.onnx_export.converter import convert
from mlcli.onnx_export.graph import Operand, Tensor, concatenate


@convert.register
def _convert_linear(model: LinearModel, x: Tensor) -> Tensor:
    return convert(model.loss, convert(model.terms, x) @ model.parameters[1:] + model.parameters[0])


@convert.register
def _convert_network(network: Network, x: Tensor) -> Tensor:
    x = convert(network.embedding, x) if network.embedding else x
    for layer in network.layers:
        x = convert(layer, x)
    return x


@convert.register
def _convert_layer(layer: DenseLayer, x: Tensor) -> Tensor:
    outputs = x @ layer.weights + layer.bias
    return outputs.maximum(0) if layer.rectified else outputs


@convert.register
def _convert_embedding(step: PeriodicEmbedding, x: Tensor) -> Tensor:
    numbers, width = step.weights.shape[:2]
    if not numbers:
        return x * step.scales
    # The axes are numbers, rows and frequencies. More runtimes have a sine than a cosine in double.
    values = x[step.numbers].reshape(0, numbers, 1).apply("Transpose", perm=[1, 0, 2])
    waves = (values * step.frequencies.mT + step.phases.mT + np.pi / 2).apply("Sin")
    embedded = (waves @ step.weights.mT).apply("Transpose", perm=[1, 0, 2])
    return concatenate([x * step.scales, embedded.reshape(0, numbers * width)])


@convert.register
def _convert_naive_bayes(model: naive_bayes.NaiveBayesModel, x: Tensor) -> Tensor:
    total = x.graph.to_tensor(safe_log(model.prior))
    if len(model.numbers):
        values, precision = (x[model.numbers] - model.center) / model.size, 1 / model.variances
        present = (~values.is_nan()).cast()
        values = values.fill_nan(0).clip(-naive_bayes.FARTHEST, naive_bayes.FARTHEST)
        constants = model.means**2 * precision + np.log(model.variances)
        total += values @ (model.means * precision) - (values * values) @ (precision / 2)
        total -= present @ (constants / 2)
    for i, table in zip(model.categories, model.level_tables, strict=True):
        levels = (x[i] < len(table)).choose(x[i], len(table))
        total += levels.look_up_rows(np.pad(table, ((0, 1), (0, 0))))
    return total.softmax()


def _compute_squared_distances(row: Tensor, points: Operand, count: int) -> Tensor:
    gaps = row - points
    return (gaps * gaps).sum().reshape(1, count)


@convert.register
def _convert_neighbors(model: neighbors.NeighborsModel, x: Tensor) -> Tensor:
    def vote(row: Tensor) -> Tensor:
        squares = _compute_squared_distances(row, model.points, len(model.points))
        distances, found = squares.sqrt().find_smallest(model.k)
        votes = found.look_up(model.weights)
        if model.by_distance:
            # Exact matches outvote everything else.
            votes *= distances.equals(0).choose(1, distances[0] / distances)
        votes, targets = votes / votes.sum(), found.look_up(model.y)
        if not model.classes:
            return (votes * targets).sum()
        votes += neighbors.TIE_BREAK * 0.5 ** np.arange(model.k)
        indicators = targets.reshape(model.k, 1).equals(np.arange(model.classes)).cast()
        shares = votes @ indicators + 0.25 / (model.k * model.classes)
        return shares / shares.sum()

    return x.graph.map_rows(vote, x)


@convert.register
def _convert_svm(model: SVMDecisionFunction, x: Tensor) -> Tensor:
    kernel, centered = model.kernel, x - model.center
    if kernel.name == "linear" or not len(model.vectors):
        return centered @ (model.vectors.T @ model.coefficients) + model.bias

    def sum_kernel(row: Tensor) -> Tensor:
        if kernel.name == "polynomial":
            values = (row @ model.vectors.T * kernel.gamma + 1).apply("Pow", kernel.degree)
        else:
            squares = _compute_squared_distances(row, model.vectors, len(model.vectors))
            # Subnormal results are slow.
            values = (squares * -kernel.gamma).maximum(-40).exp()
        return values @ model.coefficients

    return x.graph.map_rows(sum_kernel, centered) + model.bias


@convert.register
def _convert_gaussian_process(model: GaussianProcessModel, x: Tensor) -> Tensor:
    covariance, size = model.covariance, model.members.shape[1]
    scales = math.sqrt(3) / covariance.length_scales
    points = x.graph.to_tensor(model.points) * scales
    # The linear term of the kernel sums to one linear model for each expert.
    factor, experts = (
        covariance.linear / x.width,
        zip(model.members, model.coefficients, strict=True),
    )
    slopes = np.array([(model.points[own].T * factor) @ weights for own, weights in experts])

    def predict_row(row: Tensor) -> Tensor:
        scaled = row * scales
        squares = _compute_squared_distances(scaled, model.centers * scales, len(model.centers))
        expert = squares.apply("ArgMin", axis=1, width=1).reshape(1)
        own = expert.look_up(model.members).reshape(size).look_up(points)
        distances = _compute_squared_distances(scaled, own, size).sqrt()
        matern = (distances + 1) * (math.log(covariance.signal) - distances).exp()
        outputs = matern @ expert.look_up(model.coefficients) + row @ expert.look_up(slopes)
        return outputs.reshape(1, outputs.width)

    return x.graph.map_rows(predict_row, x)
