from dataclasses import dataclass

from mlcli.core.context import FitContext
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Learner, Model
from mlcli.core.settings import setting
from mlcli.engines.epochs import Examples, as_inputs, run_epochs
from mlcli.engines.losses import Loss, target_scale, usual_loss
from mlcli.engines.network import OPTIMIZERS, Network, Trainer


@dataclass(frozen=True)
class NetworkModel(Model):
    network: Network
    loss: Loss
    centre: float
    spread: float

    def predict(self, x: Array) -> Array:
        return self.loss.outputs(self.centre + self.spread * self.network.predict(x))


@dataclass(frozen=True)
class NeuralNetwork(Learner[Model]):
    """Layers of rectified units, trained by gradient steps on small batches of rows."""

    hidden: tuple[int, ...] = setting((128, 128), "Units in each hidden layer.", low=1)
    epochs: int = setting(100, "Most passes over the rows.", low=1, high=10**6)
    batch_size: int = setting(128, "Rows per step.", low=1)
    early_stopping: bool = setting(True, "Keep the epoch that is best on dev.")
    learning_rate: float = setting(0.003, "Step size.", above=0)
    optimizer: str = setting("adam", "sgd has a momentum of 0.9.", choices=OPTIMIZERS)
    l2: float = setting(0.01, "Weight decay.", low=0)
    dropout: float = setting(0.0, "Share of the units left out of a step.", low=0, high=0.9)

    @property
    def needs_dev(self) -> bool:
        return self.early_stopping

    def fit(self, data: Dataset, context: FitContext) -> Model:
        loss, (centre, spread) = usual_loss(data), target_scale(data)

        def examples(part: Dataset) -> Examples:
            y, weights = as_inputs((part.y - centre) / spread), as_inputs(part.weights)

            def cost(outputs: Array, rows: Array) -> tuple[float, Array]:
                costs, gradients = loss.evaluate(outputs, y[rows])
                shares = weights[rows] / len(rows)
                return float(costs @ shares) * spread * spread, gradients * shares[:, None]

            return Examples(as_inputs(part.x), cost)

        sizes = (data.width, *self.hidden, loss.width)
        trainer = Trainer(
            sizes, context.rng, self.learning_rate, self.optimizer, self.l2, self.dropout
        )
        context.begin(loss.name, "epoch", self.epochs, 16 * self.early_stopping)
        dev = examples(context.dev) if context.dev else None
        network, kept = run_epochs(
            trainer, examples(data), dev, self.epochs, self.batch_size, context
        )
        if self.early_stopping:
            context.choose(epochs=kept, early_stopping=False)
        return NetworkModel(network, loss, centre, spread)
