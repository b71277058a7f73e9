"""Gaussian process."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.gaussian_process.covariance import (
    Covariance,
    Observations,
    maximize_likelihood,
)
from mlcli.algorithms.gaussian_process.experts import fit_experts
from mlcli.algorithms.gaussian_process.link import fit_link
from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.learner import Learner
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor, Transformer
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import limit_blas_to_one_thread
from mlcli.core.params import setting
from mlcli.core.splitters import KFold
from mlcli.engines.losses import compute_target_scale
from mlcli.preprocessing.quantile import fit_quantile_encoder
from mlcli.preprocessing.target import InverseTargetScaler

_MAX_ROWS = 100_000
_FOLDS, _MIN_GROUPS = 5, 30


@dataclass(frozen=True)
class GaussianProcess(Learner[Predictor]):
    """Gaussian process: a smooth fit, with a learned length scale for each column.

    Classes are regressed as indicators, and calibrated on leave-one-out predictions.

    Rasmussen and Williams, "Gaussian Processes for Machine Learning", 2006.
    """

    max_eval_rows: ClassVar = 3000

    iterations: int = setting(
        30,
        "Steps that fit the length scales and variances to the marginal likelihood.",
        low=0,
        high=10_000,
        tune=(10, 30, 80),
    )
    batch_size: int | None = setting(
        None,
        "Rows in each of those steps. auto is 320, or 200 under 1,000 rows.",
        low=2,
        high=5000,
        tune=(200, 320, 600),
    )
    length_scale: float | None = setting(
        None, "The starting length scale. auto is the square root of the inputs.", above=0, high=1e6
    )
    noise: float = setting(
        0.2, "The starting variance of the noise, as a share of the target's.", low=1e-5, high=100
    )
    linear: float = setting(
        0.3, "The starting variance of the linear term; 0 leaves it out.", low=0, high=1000
    )
    ranks: bool = setting(True, "Clip outliers softly, and add each number's rank as an input.")
    expert_rows: int | None = setting(
        None,
        "Rows in one exact fit. A longer table has a fit for each region. auto is 600 to 2,000.",
        low=2,
        high=20_000,
        tune=(600, 1500, 3000),
    )

    def resolve_params(self, data: Dataset) -> Self:
        inputs = len({feature.column for feature in data.features})
        automatic = {
            "batch_size": 200 if len(data) < 1000 else 320,
            "length_scale": round((inputs * (1 + self.ranks)) ** 0.5, 2),
            "expert_rows": 2000
            if len(data) <= 2000
            else int(np.clip(1e5 / len(data) ** 0.5, 600, 1400)),
        }
        return self._with_defaults(automatic)

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        assert self.length_scale and self.expert_rows and self.batch_size
        data = _drop_duplicates(data, monitor.rng).sample(_MAX_ROWS, monitor.rng)
        size = min(len(data), max(self.expert_rows, self.batch_size))
        require_memory(48 * size**2, "A Gaussian process", "Lower expert_rows.")
        # The inputs of a category or a text share one length scale.
        names = [f.name if f.kind == "number" else f"{f.column}:" for f in data.features]
        columns, x, before = np.unique(names, return_inverse=True)[1], data.x, list[Transformer]()
        if self.ranks:
            before.append(encoder := fit_quantile_encoder(data, monitor.rng))
            x = encoder.transform(x)
            columns = np.append(columns, columns.max() + 1 + np.arange(len(encoder.numbers)))
        y, center, scale = _standardize_targets(data)
        # The model keeps its points in float32.
        x = np.ascontiguousarray(x, np.float32).astype(float)
        seen, groups = Observations(x, y, data.weights), None
        if data.groups is not None:
            groups = np.unique(data.groups, return_inverse=True)[1]
        covariance = self._fit_covariance(seen, groups, columns, monitor)
        if groups is not None:
            seen = replace(seen, weights=seen.weights / _estimate_design_effects(y, groups))
        monitor.details["noise share"] = min(covariance.noise, 1.0)
        monitor.reserve_scoring_time(size * (1e-8 + 2e-10 * x.shape[1]))
        has_folds = data.has_structure and data.n_classes
        fold_ids = KFold(_FOLDS).assign_all(data, monitor.rng) if has_folds else None
        model, held_out = fit_experts(seen, covariance, self.expert_rows, fold_ids, monitor)
        if data.n_classes:
            return chain_models(*before, model, fit_link(held_out, data, scale))
        return chain_models(*before, model, InverseTargetScaler(center, scale))

    def _fit_covariance(
        self, seen: Observations, groups: Array | None, columns: Array, monitor: Monitor
    ) -> Covariance:
        assert self.batch_size
        size, scales = self.batch_size, np.full(len(columns), self.length_scale)
        covariance = Covariance(scales, 1.0, self.linear, self.noise)

        def draw_batches() -> Iterator[Observations]:
            """Nearby rows show the short-range detail that a sparse sample of rows would hide."""
            while True:
                rows = monitor.rng.permutation(len(seen.x))
                if groups is not None and groups.max() >= _MIN_GROUPS:
                    # Two rows of one group would teach it to recognize groups.
                    rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
                rows = rows[: 10 * size]
                if len(rows) > size:
                    gaps = (seen.x[rows] - seen.x[rows[0]]) / covariance.length_scales
                    far = size // 2
                    order = far + np.argsort(np.einsum("ij,ij->i", gaps, gaps)[far:])
                    rows = np.append(rows[:far], rows[order[: size - far]])
                yield seen.take(rows)

        monitor.begin("negative log likelihood", "step", self.iterations, can_diverge=False)
        steps = maximize_likelihood(covariance, draw_batches(), columns, self.iterations)
        with limit_blas_to_one_thread():
            for step, (fitted, cost) in enumerate(steps, 1):
                covariance = fitted
                if not monitor.record(step, cost):
                    break
        monitor.history.converged = not monitor.timed_out
        return covariance

    def estimate_fit_time(self, data: Dataset) -> float:
        rows, inputs = min(len(data), _MAX_ROWS), 2 * data.n_features
        full = self.resolve_params(data)
        size, batch = (min(rows, count or 1) for count in (full.expert_rows, full.batch_size))
        step = batch**2 * (3e-8 + 6e-11 * batch + 2e-10 * inputs)
        return self.iterations * step + 1.4 * rows * size * (2e-8 + 3e-11 * size + 2e-10 * inputs)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return [{"iterations": 30, "ranks": True, "expert_rows": None}]


def _drop_duplicates(data: Dataset, rng: np.random.Generator) -> Dataset:
    """Copies of a row would pass for proof that there is no noise, unless they are the norm."""
    keys = data.x @ rng.random(data.n_features) + data.y
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    rows = firsts if len(firsts) > 0.7 * len(data) else np.arange(len(data))
    return data.take(rows[data.weights[rows] > 0])


def _estimate_design_effects(y: Array, groups: Array) -> Array:
    """For each row 1 + (m − 1)·ρ, by which its group of m rows is worth less than m other rows."""
    sizes = np.bincount(groups)
    means = np.column_stack([np.bincount(groups, column) for column in y.T]) / sizes[:, None]
    # The targets have variance 1, so the intraclass correlation ρ is 1 less that within groups.
    within = np.sum((y - means[groups]) ** 2) / (y.shape[1] * max(len(y) - len(sizes), 1))
    return np.asarray(1 + (sizes[groups] - 1) * max(1 - within, 0))


def _standardize_targets(data: Dataset) -> tuple[Array, float, float]:
    """Return the numbers or class indicators with mean 0 and variance 1, their centre and scale."""
    if not data.n_classes:
        center, scale = compute_target_scale(data)
        return (data.outputs - center) / scale, center, scale
    indicators = (data.outputs - data.prior)[:, -1 if data.n_classes == 2 else 0 :]
    scale = float(np.sqrt(np.mean(indicators**2))) or 1.0
    return indicators / scale, 0.0, scale
