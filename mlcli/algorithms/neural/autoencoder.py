"""Autoencoder."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.anomaly.base import AnomalyDetector
from mlcli.algorithms.neural.epochs import Examples, run_epochs, to_float32
from mlcli.algorithms.neural.network import Network, NetworkTrainer
from mlcli.algorithms.reducer import Reducer, mean_row, require_components
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import AnomalyScorer
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting

_PATIENCE = 10
# Automatic epochs show the network about this many rows, if that is from 3 to 100 passes.
_ROWS_SEEN = 1_000_000


@dataclass(frozen=True, eq=False)
class AutoencoderModel(Reducer, AnomalyScorer):
    """A fitted autoencoder: it transforms rows to codes, and scores their reconstruction error."""

    # The networks work in this unit, so that one learning rate suits any scaling.
    unit: float
    encoder: Network
    decoder: Network
    # The range of each code over the rows that were learned.
    low: Array
    high: Array

    @property
    def components(self) -> int:
        return len(self.encoder.layers[-1].bias)

    def encode(self, centered: Array) -> Array:
        return self.encoder.predict(centered / self.unit)

    def decode(self, codes: Array) -> Array:
        return self.unit * self.decoder.predict(codes)

    def score_samples(self, x: Array) -> Array:
        """Score each row by its mean squared reconstruction error."""

        def measure(centered: Array) -> Array:
            # A network extrapolates, and could rebuild a row that is far out along its own curve.
            rebuilt = self.decode(np.clip(self.encode(centered), self.low, self.high))
            return np.asarray(np.mean((centered - rebuilt) ** 2, axis=1, keepdims=True))

        return self._in_blocks(measure, x)[:, 0]


@dataclass(frozen=True)
class Autoencoder(AnomalyDetector[AutoencoderModel]):
    """Autoencoder: a network that compresses rows. Those it cannot reconstruct are anomalous."""

    tasks: ClassVar = ("anomaly", "reduction")

    components: int | None = setting(
        None, "Codes for each row. auto is √features.", low=1, tune=(1, 2, 4, 8, 16)
    )
    hidden: tuple[int, ...] = setting(
        (64,),
        "Units in each layer before the codes, mirrored after them.",
        low=1,
        high=16_384,
        tune=((16,), (64,), (128, 64)),
    )
    epochs: int | None = setting(
        None, "Maximum passes over the rows. auto is 3 to 100, by their number.", low=1, high=10**6
    )
    batch_size: int | None = setting(None, "Rows per step. auto is 32 to 256.", low=1)
    early_stopping: bool = setting(True, "Keep the epoch that is best on dev.")
    learning_rate: float | None = setting(
        None, "Step size. auto is 0.01, and less for many features.", above=0, high=1000
    )
    trim: bool | None = setting(
        None, "Don't learn to rebuild rows far from the mean. auto is on for the task anomaly."
    )

    def for_task(self, task: str) -> Self:
        return replace(self, trim=task == "anomaly") if self.trim is None else self

    def resolve_params(self, data: Dataset) -> Self:
        widest = max((data.n_features, *self.hidden))
        return replace(
            self,
            components=self.components or round(math.sqrt(data.n_features)),
            epochs=self.epochs or int(np.clip(_ROWS_SEEN // len(data), 3, 100)),
            batch_size=self.batch_size or int(np.clip(len(data) // 4, 32, 256)),
            learning_rate=self.learning_rate or round(0.01 * min(1, math.sqrt(64 / widest)), 5),
        )

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> AutoencoderModel:
        assert self.components and self.epochs and self.batch_size and self.learning_rate
        require_components(self.components, data)
        center, dev = mean_row(data), valid
        distances = _distances(data, center)
        if self.trim:
            # Tukey's fence. Anomalies have the largest errors, so they would be learned first.
            lower, upper = np.quantile(
                distances, [0.25, 0.75], weights=data.weight, method="inverted_cdf"
            )
            fence = upper + 1.5 * (upper - lower)
            data = data.take(np.flatnonzero(near := distances <= fence))
            dev = dev and dev.take(np.flatnonzero(_distances(dev, center) <= fence))
            distances, monitor.details["rows_trimmed"] = distances[near], int((~near).sum())
        unit = math.sqrt(np.average(distances, weights=data.weight)) or 1.0

        depth = len(self.hidden) + 1
        trainer = NetworkTrainer(
            self._sizes(data), monitor.rng, self.learning_rate, linear=[depth - 1]
        )
        monitor.safe_params["learning_rate"] = min(self.learning_rate / 10, 0.003)
        monitor.begin("mean squared error", "epoch", self.epochs, _PATIENCE * self.early_stopping)
        train, held = _examples(data, center, unit), _examples(dev, center, unit) if dev else None
        layers = run_epochs(trainer, train, held, self.epochs, self.batch_size, monitor)[0].layers
        if monitor.history.kept:
            monitor.best_params.update(epochs=monitor.history.kept, early_stopping=False)
        encoder, decoder = Network(layers[:depth]), Network(layers[depth:])
        codes = encoder.predict(train.x)[data.weights > 0]
        return AutoencoderModel(
            center, unit, encoder, decoder, codes.min(axis=0), codes.max(axis=0)
        )

    def _sizes(self, data: Dataset) -> tuple[int, ...]:
        return (
            data.n_features,
            *self.hidden,
            self.components or 1,
            *reversed(self.hidden),
            data.n_features,
        )

    def estimate_fit_time(self, data: Dataset) -> float:
        filled = self.resolve_params(data)
        weights = sum(inputs * units for inputs, units in pairwise(filled._sizes(data)))
        return (filled.epochs or 1) * len(data) * (1e-6 + 2e-10 * weights)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "not_converged":
            return [{"epochs": max(50, 5 * (self.epochs or 1))}]
        if verdict == "overfitting":
            return [
                {"early_stopping": True},
                {"hidden": (max(4, min(self.hidden, default=0) // 4),)},
            ]
        wider = tuple(2 * units for units in self.hidden) or (64,)
        return [{"components": min(2 * (self.components or 1), data.n_features)}, {"hidden": wider}]


def _distances(data: Dataset, center: Array) -> Array:
    return np.asarray(np.mean((data.x - center) ** 2, axis=1))


def _examples(data: Dataset, center: Array, unit: float) -> Examples:
    """The network's outputs should be its inputs. The cost is reported in the table's unit."""
    x, weights = to_float32((data.x - center) / unit), to_float32(data.weights / data.n_features)

    def cost(outputs: Array, rows: Array) -> tuple[float, Array]:
        gaps = outputs - x.take(rows, axis=0)
        gradient = gaps * (weights[rows, None] * (2 / len(rows)))
        return 0.5 * unit * unit * float(np.vdot(gaps, gradient)), gradient

    return Examples(x, cost)
