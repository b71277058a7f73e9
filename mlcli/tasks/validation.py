"""The record of how a run was validated, and of the rows that its saved model learned from."""

from dataclasses import dataclass, field

from mlcli.core.matrix import Array
from mlcli.core.model import Model
from mlcli.core.stored import Stored
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.io.schema import Schema
from mlcli.metrics.baseline import Baseline


@dataclass(frozen=True, kw_only=True)
class Structure(Stored):
    """The columns that the rows were split by."""

    group: str | None = None
    order_by: str | None = None
    # If one was detected: a quick model's `metric` under a random split, and under this one.
    metric: str | None = None
    random_score: float | None = None
    score: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ValidatedFit(Stored):
    """A fit from before the refit, which is scored on rows that the saved model has learned."""

    model: Model
    schema: Schema | None
    threshold: float | None = None
    feature_statistics: FeatureStatistics | None = None
    baseline: Baseline | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Validation(Stored):
    """How the scores of a run were made, and what its saved model learned from."""

    # The number of folds behind the dev scores. A holdout is one.
    folds: int = 1
    structure: Structure = field(default_factory=Structure)
    # The metric by which the threshold was chosen on dev.
    threshold_metric: str | None = None
    # The parts that the saved model learned from, a hash of each such row, and their baseline.
    learned_parts: tuple[str, ...] = ("train",)
    row_hashes: Array | None = None
    baseline: Baseline | None = None
    # The fit to train, and the fit to train and dev, where the saved model went further.
    before_dev: ValidatedFit | None = None
    before_test: ValidatedFit | None = None

    def get_fit_for(self, part: str) -> ValidatedFit | None:
        """Get the fit that scores a part, or None if that is the saved model."""
        if part != "test":
            return self.before_dev
        return (self.before_test or self.before_dev) if part in self.learned_parts else None
