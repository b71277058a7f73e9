"""Learners hold settings; fitting one returns a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from mlcli.core.dataset import Array, Dataset
from mlcli.core.monitor import FitContext
from mlcli.core.params import declared
from mlcli.core.stored import Stored

SUPERVISED = ("classification", "regression")
# The tasks that predict one target or several.
PREDICTIVE = (*SUPERVISED, "multitask")
# An algorithm that was not asked for by name is left out if it would take longer than this.
PATIENCE_SECONDS = 120


class Model(Stored, ABC):
    @abstractmethod
    def predict(self, x: Array) -> Array:
        """One row of outputs per row of `x`.

        For classes that is a probability per class, and for numbers a single column.
        """


ModelT = TypeVar("ModelT", bound=Model, covariant=True)


@dataclass(frozen=True)
class Learner(ABC, Generic[ModelT]):
    """An algorithm. Its fields, declared with `setting`, are its settings."""

    tasks: ClassVar[tuple[str, ...]] = SUPERVISED
    # Whether rows with a blank target reach `fit`.
    uses_unlabelled: ClassVar[bool] = False
    # Whether the classes must come in a meaningful order.
    needs_order: ClassVar[bool] = False
    # Train scores are measured on a sample of at most this many rows.
    most_scored: ClassVar[int] = 100_000

    @abstractmethod
    def fit(self, data: Dataset, context: FitContext) -> ModelT: ...

    @property
    def scaling(self) -> str | None:
        """How numbers are scaled by default, with blanks filled and categories as flags.

        None leaves the features as they are.
        """
        return "standard"

    @property
    def reads_blocks(self) -> bool:
        """Whether `fit` takes only some rows of `x` at a time, so that none need be held scaled."""
        return False

    @property
    def main_setting(self) -> str | None:
        """The one that most decides how closely it fits."""
        return next(
            (name for name, rule in declared(type(self)).items() if rule.setting.tune), None
        )

    @property
    def needs_dev(self) -> bool:
        """Whether `fit` makes a choice on dev rows, which it then gives to `context.choose`."""
        return False

    def import_libraries(self, data: Dataset) -> None:
        """Those that `fit` would import midway, so that its time is that of its own work."""
        return

    def for_task(self, task: str) -> "Learner[Model]":
        """The learner that serves `task`, for an algorithm whose outputs depend on it."""
        return self

    def adapted(self, data: Dataset) -> "Learner[ModelT]":
        """This learner with the automatic settings that follow from the data filled in."""
        return self

    def _filled(self, automatic: Mapping[str, Any]) -> Self:
        """With these values for the settings that were left automatic."""
        return replace(self, **{k: v for k, v in automatic.items() if getattr(self, k) is None})

    def seconds(self, data: Dataset) -> float:
        """A rough forecast of the time to fit and score, by which `compare` skips slow work."""
        return 1e-7 * data.x.size

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        """Changes of settings likely to cure `verdict`, the most promising first."""
        return []


class MultitaskLearner(ABC):
    """A learner that can fit several targets in one model."""

    @abstractmethod
    def fit_tasks(
        self, tasks: Sequence[Dataset], dev: Sequence[Dataset], context: FitContext
    ) -> Model:
        """`tasks` share their rows. The model's outputs are theirs, side by side."""
