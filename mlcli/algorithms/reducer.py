"""Models that turn a row into a few numbers, from which it can nearly be rebuilt."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, counted
from mlcli.core.learner import Model
from mlcli.core.parallel import map_blocks

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Reducer(Model, ABC):
    """Its outputs end with the components."""

    # The mean train row.
    centre: Array

    @property
    @abstractmethod
    def components(self) -> int: ...

    @abstractmethod
    def encode(self, centred: Array) -> Array: ...

    @abstractmethod
    def decode(self, codes: Array) -> Array: ...

    def outputs(self, centred: Array) -> Array:
        return self.encode(centred)

    def predict(self, x: Array) -> Array:
        return self._in_blocks(self.outputs, x)

    def errors(self, x: Array) -> Array:
        """Each row's mean squared error when rebuilt, and beside it when taken for the mean row."""

        def measure(centred: Array) -> Array:
            gaps = centred - self.decode(self.encode(centred))
            return np.column_stack([np.einsum("ij,ij->i", part, part) for part in (gaps, centred)])

        return np.asarray(self._in_blocks(measure, x) / x.shape[1])

    def _in_blocks(self, work: Callable[[Array], Array], x: Array) -> Array:
        block = max(256, _BLOCK_CELLS // x.shape[1])
        return np.vstack(map_blocks(lambda rows: work(x[rows] - self.centre), len(x), block))


@dataclass(frozen=True)
class Subspace(Reducer):
    """Projects rows onto orthonormal axes, which are the columns of `axes`."""

    axes: Array
    # Each axis's share of the train variance, and then those of the axes that were not kept.
    shares: Array

    @property
    def components(self) -> int:
        return int(self.axes.shape[1])

    def encode(self, centred: Array) -> Array:
        return np.asarray(centred @ self.axes)

    def decode(self, codes: Array) -> Array:
        return np.asarray(codes @ self.axes.T)


def mean_row(data: Dataset) -> Array:
    return np.asarray(data.weights @ data.x / len(data))


def require_components(count: float, data: Dataset) -> None:
    if count > data.width:
        raise UserError(
            f"{count:,.0f} components cannot be made from {counted(data.width, 'feature')}.",
            f"Ask for at most {data.width:,}.",
        )
