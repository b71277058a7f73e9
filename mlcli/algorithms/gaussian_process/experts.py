"""The posterior mean of a Gaussian process. A long table has a local expert for each region."""

from dataclasses import dataclass

import numpy as np

from mlcli.algorithms.gaussian_process.covariance import Covariance, Observations, invert_cholesky
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import map_blocks, parallel_stream
from mlcli.engines.distances import compute_squared_distances

# This share of an expert's rows are in its own region, and the others just outside it.
_OWN_SHARE = 0.7
_BLOCK_ROWS, _PREDICTED_ROWS = 2048, 128
# An expert that the time limit leaves no time for has this many rows.
_FEWEST_ROWS = 32


@dataclass(frozen=True, eq=False)
class GaussianProcessModel(Predictor):
    """Predicts Σ k(x, point)·coefficient over the points of the expert with the nearest centre."""

    covariance: Covariance
    points: Array
    centers: Array
    # For each expert: the indices of its points, and their coefficients for each output.
    members: Array
    coefficients: Array

    def predict(self, x: Array) -> Array:
        return np.concatenate(map_blocks(lambda rows: self._predict(x[rows]), len(x), _BLOCK_ROWS))

    def _predict(self, x: Array) -> Array:
        nearest = _measure_to_centers(x, self.centers, self.covariance).argmin(axis=1)
        outputs = np.empty((len(x), self.coefficients.shape[2]))
        for expert in np.unique(nearest):
            points, own = self.points[self.members[expert]], np.flatnonzero(nearest == expert)
            for rows in np.split(own, range(_PREDICTED_ROWS, len(own), _PREDICTED_ROWS)):
                outputs[rows] = self.covariance.compute(x[rows], points) @ self.coefficients[expert]
        return outputs


def fit_experts(
    seen: Observations, covariance: Covariance, size: int, fold_ids: Array | None, monitor: Monitor
) -> tuple[GaussianProcessModel, Array]:
    """Fit experts of at most `size` rows. Also predict each row without it, or without its fold."""
    size = min(size, len(seen.x))
    most = size if size == len(seen.x) else max(1, int(_OWN_SHARE * size))
    scaled = seen.x / covariance.length_scales
    centers = np.array(_find_centers(scaled, -(-len(scaled) // most))) * covariance.length_scales
    distances = _measure_to_centers(seen.x, centers, covariance)
    nearest, margins = distances.argmin(axis=1), distances - distances.min(axis=1, keepdims=True)
    members = np.argsort(margins.T, axis=1, kind="stable")[:, :size].astype(np.int32)
    coefficients, held_out = (
        np.zeros((*members.shape, seen.y.shape[1])),
        np.full_like(seen.y, np.nan),
    )

    def fit_expert(expert: int) -> None:
        rows = members[expert, : size if monitor.has_time() else _FEWEST_ROWS]
        own = seen.take(rows)
        factor = invert_cholesky(own.add_noise(covariance.compute(own.x, own.x), covariance))
        alpha = coefficients[expert, : len(rows)] = factor.T @ (factor @ own.y)
        errors = _compute_held_out_errors(
            factor, alpha, None if fold_ids is None else fold_ids[rows]
        )
        held_out[rows[nearest[rows] == expert]] = (own.y - errors)[nearest[rows] == expert]

    for done, _ in enumerate(parallel_stream(fit_expert, range(len(centers))), 1):
        monitor.advance(done, len(centers))
    points = seen.x.astype(np.float32)
    return GaussianProcessModel(covariance, points, centers, members, coefficients), held_out


def _compute_held_out_errors(factor: Array, alpha: Array, fold_ids: Array | None) -> Array:
    """Without the rows B, their errors are ((K⁻¹)_BB)⁻¹·α_B, where K⁻¹ = factorᵀ·factor."""
    if fold_ids is None:
        return np.asarray(alpha / np.einsum("ij,ij->j", factor, factor)[:, None])
    errors = np.empty_like(alpha)
    for rows in (fold_ids == fold for fold in np.unique(fold_ids)):
        errors[rows] = np.linalg.solve(factor[:, rows].T @ factor[:, rows], alpha[rows])
    return errors


def _measure_to_centers(x: Array, centers: Array, covariance: Covariance) -> Array:
    scales = covariance.length_scales
    return compute_squared_distances(x / scales, centers / scales)


def _find_centers(x: Array, count: int) -> list[Array]:
    """Cut the rows across their first principal axis, again and again, into equal regions."""
    center = x.mean(axis=0)
    if count == 1:
        return [center]
    centered = x - center
    axis = centered.std(axis=0)
    for _ in range(5):
        axis = centered.T @ (centered @ axis)
        axis /= np.linalg.norm(axis) or 1.0
    first, second = np.split(np.argsort(centered @ axis), [len(x) * (count // 2) // count])
    return _find_centers(x[first], count // 2) + _find_centers(x[second], count - count // 2)
