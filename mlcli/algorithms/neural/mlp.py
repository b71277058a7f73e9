"""Multilayer perceptron."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from mlcli.algorithms.cost_learner import FlexibleCostLearner
from mlcli.algorithms.neural.embedding import EMBEDDING_WIDTH, draw_embedding
from mlcli.algorithms.neural.epochs import Examples, run_epochs
from mlcli.algorithms.neural.heads import MultitaskLoss, fit_heads
from mlcli.algorithms.neural.network import OPTIMIZERS, NetworkTrainer
from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.early_stopping import CrossFittedStop
from mlcli.preprocessing.piecewise_linear import fit_piecewise_linear

_SMALL = 1000
_LARGE = 5000
# A run this short cannot overfit, and is asked for to be quick.
_FEW_EPOCHS = 20
_MAX_SEGMENTS, _MAX_EMBEDDED = 400, 100
_MAX_SEGMENT_CELLS = 100_000_000
_ROUNDING = 1e-3


@dataclass(frozen=True)
class NeuralNetwork(FlexibleCostLearner[Predictor]):
    """Neural network (multilayer perceptron) with ReLU layers, for one target or several."""

    is_multi_output: ClassVar = True

    hidden: tuple[int, ...] | None = setting(
        None,
        "Units in each hidden layer. auto is [128,128], or [256,128] from 5,000 rows.",
        low=1,
        high=16_384,
        tune=((32,), (256,), (128, 128), (256, 128), (256, 256, 256)),
    )
    learning_rate: float | None = setting(
        None,
        "Step size. auto is 0.005 or 0.008 for adam, and 0.03 for sgd.",
        above=0,
        high=1e6,
        tune=(0.001, 0.003, 0.008, 0.02),
    )
    l2: float | None = setting(
        None,
        "Weight decay: a step shrinks the weights by learning_rate × l2. auto falls with the rows.",
        low=0,
        tune=(1.0, 0.3, 0.1, 0.01),
    )
    dropout: float | None = setting(
        None,
        "Share of the units left out of each step. auto is 0.1, or 0 if epochs is 20 or fewer.",
        low=0,
        high=0.9,
        tune=(0.4, 0.2, 0.1, 0.0),
    )
    bins: int | None = setting(
        None,
        "Piecewise-linear encoding: extra inputs per number; 1 adds none. auto is up to "
        "12, or 1 for small tables, or if epochs is 20 or fewer.",
        low=1,
        high=256,
        tune=(1, 4, 12, 32),
    )
    frequencies: int | None = setting(
        None,
        "Learned frequencies in each number's periodic embedding; 0 has no embedding. auto is 8, "
        "or 0 for sgd, over 100 numbers, or 20 epochs or fewer.",
        low=0,
        high=256,
        tune=(0, 8, 16),
    )
    epochs: int | None = setting(
        None, "Maximum passes over the rows. auto is 10 to 200.", low=1, high=10**6
    )
    batch_size: int | None = setting(None, "Maximum rows in a step. auto is 32 to 512.", low=1)
    optimizer: str = setting("adam", "sgd has a momentum of 0.9.", choices=OPTIMIZERS)
    early_stopping: bool = setting(True, "Keep the epoch that is best on dev.")

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping

    @property
    def keeps_fold_models(self) -> bool:
        return self.early_stopping

    def resolve_params(self, data: Dataset) -> Self:
        rows, numbers = len(data), max(1, len(data.find_columns("number")))
        is_brief = self.epochs is not None and self.epochs <= _FEW_EPOCHS
        is_embedded = not (is_brief or self.optimizer == "sgd" or numbers > _MAX_EMBEDDED)
        segments = min(_MAX_SEGMENTS, _MAX_SEGMENT_CELLS // rows)
        rate = 0.005 if rows < _LARGE else 0.008
        decay = float(np.clip(1500 / rows, 0.01, 0.3))
        if self.optimizer == "sgd":
            rate, decay = 0.03, decay / 30
        automatic: dict[str, Any] = {
            "hidden": (128, 128) if rows < _LARGE else (256, 128),
            "learning_rate": rate,
            "l2": float(f"{decay:.1g}"),
            "dropout": 0.0 if is_brief else 0.1,
            "bins": 1
            if is_brief or (is_embedded and rows < _SMALL)
            else int(np.clip(segments // numbers, 1, 12)),
            "frequencies": 8 * is_embedded,
            "epochs": 60 if rows < _SMALL else int(np.clip(3e6 / rows, 10, 200)),
            "batch_size": 512 if rows >= 50_000 else int(np.clip(rows / 10, 32, 256)),
        }
        return self._with_defaults(automatic)

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        tasks = data.split_by_target()
        assert self.bins and self.epochs and self.batch_size and self.learning_rate
        encoder, (heads, start) = (
            fit_piecewise_linear(tasks[0], self.bins, monitor.rng),
            fit_heads(tasks, lambda task: self._fit_loss(task, _ROUNDING, monitor.rng)),
        )
        # Label smoothing keeps the logits bounded on separable data.
        cost = MultitaskLoss(heads, tasks, smoothing=min(0.005, 50 / len(tasks[0])))
        train = Examples(encoder.transform(tasks[0].x), cost)
        held, stop = None, None
        if valid:
            held_cost = MultitaskLoss(heads, valid.split_by_target())
            held = Examples(encoder.transform(valid.x), held_cost)
            if self.early_stopping:
                stop = CrossFittedStop(valid)
                held = replace(
                    held, observe=lambda s: stop.update(s, held_cost.compute_row_costs(s))
                )
        inputs, embedding = train.x.shape[1], None
        if self.frequencies:
            numbers = tasks[0].find_columns("number")
            embedding = draw_embedding(inputs, numbers, self.frequencies, monitor.rng)
        trainer = NetworkTrainer(
            (embedding.width if embedding else inputs, *(self.hidden or ()), len(start)),
            monitor.rng,
            self.learning_rate,
            self.optimizer,
            self.l2 or 0.0,
            self.dropout or 0.0,
            embedding=embedding,
        )
        # Training starts from the baseline.
        last = trainer.network.layers[-1]
        last.weights[:], last.bias[:] = last.weights / 10, start
        patience = int(np.clip(self.epochs / 10, 8, 20)) * self.early_stopping
        monitor.begin(cost.name, "epoch", self.epochs, patience)
        usual = replace(self, learning_rate=None).resolve_params(tasks[0]).learning_rate or 0.0
        monitor.safe_params["learning_rate"] = min(usual, self.learning_rate / 10)
        monitor.details["weights"] = len(trainer.parameters)
        network, kept = run_epochs(trainer, train, held, self.epochs, self.batch_size, monitor)
        if self.early_stopping:
            # Left automatic, these would change with the number of epochs.
            held_fixed = {key: getattr(self, key) for key in ("bins", "dropout", "frequencies")}
            monitor.best_params.update(epochs=kept, early_stopping=False, **held_fixed)
        if stop and stop.scores is not None:
            monitor.oof_predictions = heads.transform(stop.scores)
        centers = np.add(heads.centers, self._choose_shifts(valid, monitor))
        return chain_models(encoder, network, replace(heads, centers=tuple(centers.tolist())))

    def estimate_fit_time(self, data: Dataset) -> float:
        full = self.resolve_params(data)
        inputs = data.n_features * ((full.bins or 1) + EMBEDDING_WIDTH * bool(full.frequencies))
        sizes = (inputs, *(full.hidden or ()), max(1, data.n_classes))
        weights = sum(inputs * units for inputs, units in pairwise(sizes))
        epochs = min(full.epochs or 1, 40 if self.early_stopping else np.inf)
        return epochs * len(data) * (1e-6 + 7e-11 * weights)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        pace: dict[str, object] = dict.fromkeys(("learning_rate", "epochs", "batch_size"))
        pace |= {"optimizer": "adam", "early_stopping": True}
        usual = pace | dict.fromkeys(("hidden", "l2", "dropout", "bins", "frequencies"))
        default = NeuralNetwork(cost=self.cost, quantile=self.quantile, power=self.power)
        if self.resolve_params(data) != default.resolve_params(data):
            return [pace, usual] if verdict == "not_converged" else [usual]
        if verdict == "not_converged":
            return [{"epochs": 4 * (self.resolve_params(data).epochs or 1)}]
        if verdict == "overfitting":
            return [{"dropout": 0.3, "l2": 1.0}]
        return [{"hidden": (256, 256, 256), "dropout": 0.0}]
