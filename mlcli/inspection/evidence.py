"""What a verdict rests on: costs with their standard errors, and the classes that a model misses.

A cost is the log loss for classes, and for numbers the loss of their metric: by default the
squared error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.fitting import History
from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_cost_metric
from mlcli.metrics.uncertainty import Estimate

# A class with a recall under this is not found: the odd hit would make the verdict a coin toss.
_MIN_RECALL = 0.05
# Among several classes, one with fewer rows than this is too rare to judge by.
_MIN_CLASS_ROWS = 3


@dataclass(frozen=True, eq=False)
class Evidence:
    """The scores and the training history that a verdict rests on."""

    train: Predictions
    dev: Predictions
    baseline: Predictions
    # The dev rows on which models are compared.
    rows: Array
    # Other models' outputs on those rows, by algorithm.
    references: dict[str, Predictions]
    curve: History
    # The reference fits' predictions of train rows that they did not see; costly, so on demand.
    cross_validated: Callable[[], list[Predictions]]
    leaks: Sequence[str] = ()
    goal: tuple[str, float] | None = None
    timed_out: bool = False
    # A sentence on a class that the model's decisions miss.
    missed_class: str | None = None

    def find_best_reference(self) -> str | None:
        costs = {name: estimate_cost(scored).mean for name, scored in self.references.items()}
        return min(costs, key=costs.__getitem__, default=None)


def compute_costs(scored: Predictions) -> Array:
    return np.asarray(scored.row_costs(get_cost_metric(scored.target)))


def convert_to_score(scored: Predictions, cost: float) -> float:
    """Convert a mean cost to the value of its metric."""
    return scored.in_units(cost) if scored.target.cost.is_squared else cost


def estimate_mean(values: Array, scored: Predictions) -> Estimate:
    """Estimate the mean of a value for each row, heeding the rows' weights, groups and time."""
    return Estimate.of(values, scored.weights, scored.groups, scored.time)


def estimate_cost(scored: Predictions) -> Estimate:
    return estimate_mean(compute_costs(scored), scored)


def estimate_excess(worse: Predictions, better: Predictions) -> Estimate:
    """Estimate the paired difference of two models' costs on the same rows."""
    return estimate_mean(compute_costs(worse) - compute_costs(better), worse)


def compute_score(scored: Predictions) -> float:
    """Compute the metric of the cost, such as the log loss or the RMSE."""
    return convert_to_score(scored, estimate_cost(scored).mean)


def describe_missed_class(scored: Predictions) -> str | None:
    """Describe the largest class that the decisions all but never find, if there is one."""
    classes = scored.target.classes
    if not classes:
        return None
    confusion = scored.confusion()[: len(classes)]
    hits, counts = np.diag(confusion), confusion.sum(axis=1)
    fewest = 1 if len(classes) == 2 else _MIN_CLASS_ROWS
    missed = np.flatnonzero((counts >= fewest) & (hits < _MIN_RECALL * counts))
    if len(missed):
        label = missed[counts[missed].argmax()]
        rows = pluralize(int(counts[label]), "row")
        return f"It finds {hits[label] or 'none'} of the {rows} of class {quote(classes[label])}."
    if len(classes) == 2 and not counts.all():
        return f"No row of class {quote(classes[counts.argmin()])} was scored."
    return None
