"""The base class of dimensionality reduction models."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.formatting import pluralize
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.parallel import map_blocks

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Reducer(Transformer):
    """A transformer to a few components, from which a row can nearly be reconstructed."""

    # The mean train row.
    center: Array

    @property
    @abstractmethod
    def components(self) -> int: ...

    @abstractmethod
    def encode(self, centered: Array) -> Array: ...

    @abstractmethod
    def decode(self, codes: Array) -> Array: ...

    def transform(self, x: Array) -> Array:
        return self._in_blocks(self.encode, x)

    def reconstruction_errors(self, x: Array) -> Array:
        """Each row's mean squared error when rebuilt, and beside it when taken for the mean row."""

        def measure(centered: Array) -> Array:
            gaps = centered - self.decode(self.encode(centered))
            return np.column_stack([np.einsum("ij,ij->i", part, part) for part in (gaps, centered)])

        return np.asarray(self._in_blocks(measure, x) / x.shape[1])

    def _in_blocks(self, work: Callable[[Array], Array], x: Array) -> Array:
        block = max(256, _BLOCK_CELLS // x.shape[1])
        return np.vstack(map_blocks(lambda rows: work(x[rows] - self.center), len(x), block))


def mean_row(data: Dataset) -> Array:
    return np.asarray(data.weights @ data.x / len(data))


def require_components(count: float, data: Dataset) -> None:
    if count > data.n_features:
        raise UserError(
            f"{count:,.0f} components cannot be made from {pluralize(data.n_features, 'feature')}.",
            f"Ask for at most {data.n_features:,}.",
        )
