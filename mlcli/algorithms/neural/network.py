"""Dense layers in float32, and the gradient steps that train them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mlcli.algorithms.neural.embedding import PeriodicEmbedding
from mlcli.core.deadline import run_with_cutoff
from mlcli.core.errors import UserError
from mlcli.core.limits import MAX_LAYERS, MAX_WEIGHTS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor, Transformer
from mlcli.core.parallel import map_blocks

OPTIMIZERS = ("adam", "sgd")

_MOMENTUM = 0.9
_SQUARES_MEMORY = 0.99
# With Adam, an embedding's scales, frequencies and phases learn this many times as fast.
_EMBEDDING_RATE = 6
_BLOCK_ROWS = 1024
# With more, a single block may outlast a time limit.
_MANY_WEIGHTS = 5_000_000
# Subnormal numbers are a hundred times slower, so fading values are zeroed before they get there.
_NEGLIGIBLE = 1e-20
_STEPS_PER_FLUSH = 128


@dataclass(frozen=True, eq=False)
class DenseLayer(Transformer):
    """A dense layer: x·weights + bias, followed by ReLU if it is rectified."""

    weights: Array
    bias: Array
    rectified: bool

    def transform(self, x: Array) -> Array:
        out: Array = x @ self.weights
        out += self.bias
        if self.rectified:
            # NumPy compares with a row of zeros three times as fast as with a scalar.
            np.maximum(out, np.zeros(len(self.bias), out.dtype), out=out)
        return out


@dataclass(frozen=True)
class Network(Predictor):
    """A feed-forward network."""

    layers: tuple[DenseLayer, ...]
    embedding: PeriodicEmbedding | None = None

    def forward(self, x: Array) -> Array:
        """The outputs for one float32 row, or for a batch of them."""
        x = self.embedding.transform(x) if self.embedding else x
        for layer in self.layers:
            x = layer.transform(x)
        return x

    def predict(self, x: Array) -> Array:
        def map_rows() -> list[Array]:
            return map_blocks(
                lambda rows: self.forward(x[rows].astype(np.float32, copy=False)),
                len(x),
                _BLOCK_ROWS,
            )

        is_wide = sum(layer.weights.size for layer in self.layers) > _MANY_WEIGHTS
        blocks = run_with_cutoff(map_rows) if is_wide else map_rows()
        return np.concatenate(blocks, dtype=float)


class NetworkTrainer:
    """A network in training: call `forward`, and then `step` with the gradient of the cost.

    `sizes` runs from the inputs to the outputs. The last layer is linear, as are those in `linear`,
    counted from 0. An `embedding` makes the inputs of the first layer, and is trained too.
    All parameters lie in one vector, so that a step is a few long operations.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator,
        learning_rate: float,
        optimizer: str = "adam",
        l2: float = 0.0,
        dropout: float = 0.0,
        linear: Collection[int] = (),
        embedding: PeriodicEmbedding | None = None,
    ) -> None:
        self.learning_rate, self.steps = learning_rate, 0
        self._rng, self._optimizer, self._l2, self._dropout = rng, optimizer, l2, dropout
        self._shapes = list(pairwise(sizes))
        self._linear = {*linear, len(self._shapes) - 1}
        self._weight_count = sum(inputs * units for inputs, units in self._shapes)
        self._embedding, own = embedding, embedding.parameters if embedding else ()
        count = self._weight_count + sum(sizes[1:]) + sum(array.size for array in own)
        self._fast = slice(count - sum(array.size for array in own[1:]), count)
        if count > MAX_WEIGHTS or len(self._shapes) > MAX_LAYERS:
            raise UserError(
                f"The network has {count:,} weights in {len(self._shapes):,} layers; the limits "
                f"are {MAX_WEIGHTS:,} and {MAX_LAYERS}.",
                "Set fewer or smaller layers, such as hidden=[256,128].",
            )
        require_memory(32 * count, f"A network of {count:,} weights", "Use smaller layers.")
        self.parameters, self.gradient, self._velocity, self._squares, self._change = (
            np.zeros(count, np.float32) for _ in range(5)
        )
        # Both are views: `network` changes with every step.
        self.network, self._slopes = self.laid_out(self.parameters), self.laid_out(self.gradient)
        self._inputs: list[Array] = []
        for layer in self.network.layers:
            reach = (1 / len(layer.weights)) ** 0.5
            layer.weights[:] = rng.uniform(-reach, reach, layer.weights.shape)
            layer.bias[:] = rng.uniform(-reach, reach, layer.bias.shape) * layer.rectified
        if self.network.embedding:
            for view, start in zip(self.network.embedding.parameters, own, strict=True):
                view[:] = start

    def laid_out(self, vector: Array) -> Network:
        """The network whose arrays are views of `vector`: weights, biases, then the embedding."""
        lengths = [a * b for a, b in self._shapes] + [units for _, units in self._shapes]
        parts, depth = np.split(vector, np.cumsum(lengths)), len(self._shapes)
        layers = (
            DenseLayer(parts[i].reshape(shape), parts[depth + i], i not in self._linear)
            for i, shape in enumerate(self._shapes)
        )
        if self._embedding is None:
            return Network(tuple(layers))
        own = self._embedding.parameters
        pieces = np.split(parts[-1], np.cumsum([array.size for array in own])[:-1])
        views = (piece.reshape(array.shape) for piece, array in zip(pieces, own, strict=True))
        return Network(tuple(layers), PeriodicEmbedding(self._embedding.numbers, *views))

    def snapshot(self) -> Network:
        """The network as it is now, which later steps leave alone."""
        return self.laid_out(self.parameters.copy())

    def forward(self, x: Array) -> Array:
        """The outputs for a float32 batch, with dropout."""
        self._batch = x
        self._inputs.clear()
        x = self.network.embedding.transform(x) if self.network.embedding else x
        for layer in self.network.layers:
            self._inputs.append(x)
            x = layer.transform(x)
            if self._dropout and layer.rectified:
                # Each 64-bit draw serves four units.
                draws = self._rng.bit_generator.random_raw(x.size // 4 + 1).view(np.uint16)
                x *= draws[: x.size].reshape(x.shape) >= int(self._dropout * 2**16)
                x *= 1 / (1 - self._dropout)
        return x

    def backward(self, gradient: Array) -> None:
        """Fill `self.gradient`, given the cost's gradient in the outputs of the last `forward`."""
        layers, gradient = self.network.layers, gradient.astype(np.float32, copy=False)
        ones = np.ones(len(gradient), np.float32)
        for i in reversed(range(len(layers))):
            inputs, slopes = self._inputs[i], self._slopes.layers[i]
            np.dot(inputs.T, gradient, out=slopes.weights)
            np.dot(ones, gradient, out=slopes.bias)
            if i:
                gradient = np.dot(gradient, layers[i].weights.T)
                if layers[i - 1].rectified:
                    # A unit that was dropped is 0 too, so one mask serves for both.
                    gradient *= inputs > 0
                    if self._dropout:
                        gradient *= 1 / (1 - self._dropout)
        if self.network.embedding and self._slopes.embedding:
            gradient = np.dot(gradient, layers[0].weights.T)
            self.network.embedding.differentiate(self._batch, gradient, self._slopes.embedding)

    def step(self, gradient: Array) -> None:
        """Move the parameters against the gradient, which is given as for `backward`."""
        self.backward(gradient)
        self.steps += 1
        self._velocity *= _MOMENTUM
        self._velocity += self.gradient
        if self._l2:
            self.parameters[: self._weight_count] *= max(0, 1 - self.learning_rate * self._l2)
        if self._optimizer == "adam":
            self.parameters -= self._adam_change()
        else:
            self.parameters -= np.multiply(self._velocity, self.learning_rate, out=self._change)
        if self.steps % _STEPS_PER_FLUSH == 0:
            for vector in (self.parameters, self._velocity, self._squares):
                vector *= np.abs(vector) > _NEGLIGIBLE

    def _adam_change(self) -> Array:
        """rate × mean(g) / (√mean(g²) + ε), where each mean is a fading sum over its count."""
        count = (1 - _MOMENTUM**self.steps) / (1 - _MOMENTUM)
        root_count = ((1 - _SQUARES_MEMORY**self.steps) / (1 - _SQUARES_MEMORY)) ** 0.5
        change = self._change
        self._squares *= _SQUARES_MEMORY
        self._squares += np.square(self.gradient, out=change)
        np.sqrt(self._squares, out=change)
        change += 1e-8 * root_count
        np.divide(self._velocity, change, out=change)
        change *= self.learning_rate * root_count / count
        change[self._fast] *= _EMBEDDING_RATE
        return change
