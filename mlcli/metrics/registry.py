"""One record for each metric: its direction, the targets that it suits, and its per-row loss."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mlcli.core.cost import find_cost_name
from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.formatting import quote

_CLASSES = ("binary", "multiclass", "ordinal")
_NUMBERS = ("continuous",)


@dataclass(frozen=True)
class Metric:
    """A metric: its name, direction, and the targets that it suits."""

    name: str
    greater_is_better: bool
    # The kinds of supervised target that it scores.
    kinds: tuple[str, ...] = ()
    # From `Predictions` to per-row losses, whose mean ranks models as the metric does.
    row_loss: Callable[[Any], Any] | None = None
    # Runs are ranked by their metric of lowest `default_rank`, unless the user names one.
    default_rank: float = math.inf
    # Whether a decision threshold can be chosen by it.
    tunes_threshold: bool = False
    # The domains of numeric target for which it is defined; empty for all.
    domains: tuple[str, ...] = ()
    # Whether it scores only a target whose cost it matches.
    needs_cost: bool = False

    def to_cost(self, value: float) -> float:
        """Orient a value so that lower is better."""
        return -value if self.greater_is_better else value

    def to_error(self, value: float) -> float:
        """Convert a value to its distance from a perfect score, or back."""
        return 1 - value if self.greater_is_better else value


_zero_one = operator.methodcaller("compute_zero_one_losses")
_absolute = operator.methodcaller("compute_absolute_errors")
_squared = operator.methodcaller("compute_squared_errors")
_squared_log = operator.methodcaller("compute_squared_log_errors")
_relative = operator.methodcaller("compute_relative_errors")
_deviance = operator.methodcaller("compute_deviances")
_pinball = operator.methodcaller("compute_pinball_losses")

METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", True, _CLASSES, _zero_one, tunes_threshold=True),
        Metric("balanced_accuracy", True, _CLASSES, tunes_threshold=True),
        Metric("precision", True, _CLASSES),
        Metric("recall", True, _CLASSES),
        Metric("f1", True, _CLASSES, tunes_threshold=True),
        Metric("roc_auc", True, _CLASSES, default_rank=2),
        Metric("average_precision", True, _CLASSES),
        Metric("log_loss", False, _CLASSES, operator.methodcaller("compute_log_losses"), 1),
        # Only where the errors have costs.
        Metric("expected_cost", False, (), operator.methodcaller("compute_error_costs")),
        Metric("rank_mae", False, ("ordinal",), _absolute),
        Metric("quadratic_kappa", True, ("ordinal",)),
        Metric("poisson_deviance", False, _NUMBERS, _deviance, 0, needs_cost=True),
        Metric("gamma_deviance", False, _NUMBERS, _deviance, 0, needs_cost=True),
        Metric("tweedie_deviance", False, _NUMBERS, _deviance, 0, needs_cost=True),
        Metric("pinball_loss", False, _NUMBERS, _pinball, 0, needs_cost=True),
        Metric("rmse", False, _NUMBERS, _squared, 1),
        Metric("mae", False, _NUMBERS, _absolute),
        Metric("r2", True, _NUMBERS, _squared),
        Metric("rmsle", False, _NUMBERS, _squared_log, domains=("nonnegative", "positive")),
        Metric("mape", False, _NUMBERS, _relative, domains=("positive",)),
        # Several targets.
        Metric("relative_cost", False, default_rank=1),
        # Clustering.
        Metric("silhouette", True, default_rank=1),
        Metric("inertia", False),
        Metric("adjusted_rand", True),
        Metric("log_likelihood", True),
        Metric("bic", False),
        # Reduction and anomaly detection.
        Metric("explained_variance", True, default_rank=4),
        Metric("reconstruction_error", False),
        Metric("synthetic_auc", True, default_rank=3),
        Metric("flagged", False),
        # Association rules.
        Metric("hit_rate", True, default_rank=1),
        Metric("coverage", True),
        Metric("confidence", True),
        Metric("lift", True),
        Metric("rules", True),
        # Reinforcement learning.
        Metric("mean_return", True, default_rank=1),
        Metric("cut_off", False),
        Metric("win", True),
        Metric("draw", True),
        Metric("loss", False),
    )
}
THRESHOLD_METRICS = tuple(name for name, metric in METRICS.items() if metric.tunes_threshold)


def get_metric(name: str) -> Metric:
    """Get a metric by its name, which may have a TARGET. before it or a _vs_OPPONENT after it."""
    bare = name.rpartition(".")[2].partition("_vs_")[0]
    if bare not in METRICS:
        raise unknown_name_error("metric", name, METRICS)
    return METRICS[bare]


def list_metrics(target: TargetInfo) -> tuple[str, ...]:
    return tuple(
        name
        for name, metric in METRICS.items()
        if target.kind in metric.kinds
        and (not metric.domains or target.domain in metric.domains)
        and (not metric.needs_cost or name == target.cost.metric)
    )


def check_metric_suits(name: str | None, target: TargetInfo) -> None:
    """Refuse a metric of numbers that needs other values or another cost than this target's."""
    metric = METRICS.get(name or "")
    if metric is None or target.kind not in metric.kinds or name in list_metrics(target):
        return
    if metric.needs_cost:
        raise UserError(f"{name} needs its own cost.", f"Set cost={find_cost_name(metric.name)}.")
    needed = "of 0 or more" if "nonnegative" in metric.domains else "above 0"
    raise UserError(
        f"{name} needs a target {needed} in every row, which {quote(target.column)} is not.",
        "Choose another metric, such as mae.",
    )


def get_cost_metric(target: TargetInfo) -> str:
    """Get the metric that matches what a model of this target minimizes."""
    return "log_loss" if target.classes else target.cost.metric


def choose_default_metric(names: Iterable[str]) -> str:
    """Choose the metric to rank by among `names`, or "" if none is known."""
    known = (name for name in names if name in METRICS)
    return min(known, key=lambda name: METRICS[name].default_rank, default="")
