from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.reducer import Subspace, require_components
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner
from mlcli.core.limits import require_memory
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.engines.column_stats import products
from mlcli.engines.linear import eigenpairs, principal_axes
from mlcli.render.blocks import Finding

_ENOUGH = 0.95
_ROUNDING = 1e-12
_MOST_OF_SQUARE = 0.99


@dataclass(frozen=True)
class PrincipalComponents(Learner[Subspace]):
    """The directions in which the rows vary most, as new columns that are uncorrelated."""

    tasks: ClassVar = ("reduction",)

    components: float = setting(
        _ENOUGH,
        "How many to keep or, under 1, the share of the variance that they must explain.",
        above=0,
        tune=(0.5, 0.8, 0.9, 0.95, 0.99),
    )

    def __post_init__(self) -> None:
        if self.components > 1 and self.components % 1:
            raise UserError(
                f"components must be a whole number or a share under 1, not {self.components:g}."
            )

    @property
    def reads_blocks(self) -> bool:
        return True

    def fit(self, data: Dataset, context: FitContext) -> Subspace:
        require_components(self.components, data)
        require_memory(
            8 * data.x.size + 32 * min(data.x.shape) ** 2, "PCA", "Use fewer rows or columns."
        )
        centre, sums, axes = _spectrum(data)
        if not len(sums):
            raise UserError("The train rows do not vary, so they have no components.")
        shares = sums / sums.sum()
        count = int(self.components) or 1 + int(
            np.searchsorted(np.cumsum(shares), self.components - _ROUNDING)
        )
        if count > len(sums):
            message = f"Kept {len(sums):,} of {count:,} components: they hold all of the variance."
            context.findings.append(Finding("fewer_components", message))
        axes = axes[:, :count]
        # An axis has no sign of its own, so its largest loading is made positive.
        signs = np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(axes.shape[1])])
        return Subspace(centre, axes * signs, shares)

    def seconds(self, data: Dataset) -> float:
        side = min(len(data), data.width)
        return 2e-8 * data.x.size + 3e-11 * side * data.x.size + 2e-10 * side**3

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return [{"components": _ENOUGH}] if verdict == "underfitting" else []


def _spectrum(data: Dataset) -> tuple[Array, Array, Array]:
    """The mean row, and the variance along each axis of the rows about it."""
    if data.width <= len(data):
        moments = products(data.x, data.weight)
        centre, squares = moments[0, 1:], np.diag(moments)[1:]
        # Scaled numbers are near their mean, so that taking it off afterwards loses few digits.
        if np.all(centre**2 <= _MOST_OF_SQUARE * squares):
            return centre, *eigenpairs(moments[1:, 1:] - np.outer(centre, centre))
    x = data.x[:]
    centre = data.weights @ x / len(x)
    return centre, *principal_axes((x - centre) * np.sqrt(data.weights)[:, None])
