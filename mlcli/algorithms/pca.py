"""Principal component analysis."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.reducer import Reducer, require_components
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import is_past, read_clock
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.learner import Learner
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.column_stats import compute_moments
from mlcli.engines.linear import (
    can_factorize,
    eigenpairs,
    estimate_factorization_time,
    principal_axes,
)
from mlcli.engines.subspace import iterate_leading_axes

_ENOUGH = 0.95
_ROUNDING = 1e-12
_MAX_OF_SQUARE = 0.99
# An approximation takes a sample of this size for each second that is left.
_CELLS_A_SECOND, _LEAST_SECONDS = 5e6, 0.2


@dataclass(frozen=True, eq=False)
class PCAModel(Reducer):
    """A fitted PCA, which projects rows onto the orthonormal columns of `axes`."""

    axes: Array
    # Each axis's share of the train variance, and then those of the axes that were not kept.
    shares: Array

    @property
    def components(self) -> int:
        return int(self.axes.shape[1])

    def encode(self, centered: Array) -> Array:
        return np.asarray(centered @ self.axes)

    def decode(self, codes: Array) -> Array:
        return np.asarray(codes @ self.axes.T)


@dataclass(frozen=True)
class PrincipalComponents(Learner[PCAModel]):
    """Principal component analysis (PCA): the uncorrelated directions of most variance."""

    tasks: ClassVar = ("reduction",)

    components: float = setting(
        _ENOUGH,
        "How many to keep or, under 1, the share of the variance that they must explain.",
        above=0,
        tune=(0.5, 0.8, 0.9, 0.95, 0.99),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.components > 1 and self.components % 1:
            raise UserError(
                f"components must be a whole number or a share under 1, not {self.components:g}."
            )

    def count_topics(self, data: Dataset) -> int:
        return max(int(self.components), super().count_topics(data))

    @property
    def reads_blocks(self) -> bool:
        return True

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> PCAModel:
        require_components(self.components, data)
        require_memory(
            8 * data.x.size + 32 * min(data.x.shape) ** 2, "PCA", "Use fewer rows or columns."
        )
        if can_factorize(data.x, monitor.deadline):
            center, sums, axes = _spectrum(data)
            total = sums.sum()
        else:
            center, sums, axes, total = self._approximate_spectrum(data, monitor)
        if not len(sums):
            raise UserError("The train rows do not vary, so they have no components.")
        shares = sums / total
        count = int(self.components) or 1 + int(
            np.searchsorted(np.cumsum(shares), self.components - _ROUNDING)
        )
        if count > len(sums) and not monitor.timed_out:
            message = f"Kept {len(sums):,} of {count:,} components: they hold all of the variance."
            monitor.findings.append(Finding("fewer_components", message))
        axes = axes[:, :count]
        # An axis has no sign of its own, so its largest loading is made positive.
        signs = np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(axes.shape[1])])
        return PCAModel(center, axes * signs, shares)

    def _approximate_spectrum(
        self, data: Dataset, monitor: Monitor
    ) -> tuple[Array, Array, Array, float]:
        """As `_spectrum` for the leading axes that there is time for, with the total variance."""
        monitor.timed_out = True
        seconds = max(monitor.deadline - read_clock(), _LEAST_SECONDS)
        data = data.sample(max(2, int(_CELLS_A_SECOND * seconds / data.n_features)), monitor.rng)
        x, shares = data.x[:], data.weights / data.weights.sum()
        center = shares @ x
        centered = (x - center) * np.sqrt(shares)[:, None]
        total = float(np.einsum("ij,ij->", centered, centered))
        for sums, axes in iterate_leading_axes(centered, monitor.rng):  # noqa: B007
            # Scoring encodes and decodes each row.
            monitor.reserve_scoring_time(data.n_features * (1e-8 + 1e-10 * len(sums)))
            found = len(sums) if self.components >= 1 else sums.sum() / total
            if found >= self.components or is_past(monitor.deadline):
                break
        message = (
            f"The time limit was too short for exact PCA, so the components are approximate, from "
            f"{pluralize(len(data), 'row')}, and may be fewer than were asked for."
        )
        monitor.findings.append(Finding("pca_approximated", message))
        return center, sums, axes, total

    def estimate_fit_time(self, data: Dataset) -> float:
        return 2e-8 * data.x.size + estimate_factorization_time(*data.x.shape)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return [{"components": _ENOUGH}] if verdict == "underfitting" else []


def _spectrum(data: Dataset) -> tuple[Array, Array, Array]:
    """The mean row, and the variance along each axis of the rows about it."""
    if data.n_features <= len(data):
        moments = compute_moments(data.x, data.weight)
        center, squares = moments[0, 1:], np.diag(moments)[1:]
        # Scaled numbers are near their mean, so that taking it off afterwards loses few digits.
        if np.all(center**2 <= _MAX_OF_SQUARE * squares):
            return center, *eigenpairs(moments[1:, 1:] - np.outer(center, center))
    x = data.x[:]
    center = data.weights @ x / len(x)
    return center, *principal_axes((x - center) * np.sqrt(data.weights)[:, None])
