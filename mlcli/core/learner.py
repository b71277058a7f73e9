"""Learners: immutable settings whose `fit` returns a model."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeAlias

import numpy as np

from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.deadline import get_cutoff, run_with_cutoff
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.model import ModelT, Predictor
from mlcli.core.monitor import Monitor, run_monitored
from mlcli.core.params import get_settings, validate_settings
from mlcli.core.splitters import StratifiedHoldout

SUPERVISED = ("classification", "regression")
# The tasks that predict one target or several.
PREDICTIVE = (*SUPERVISED, "multitask")

# An algorithm that was not asked for by name is left out if it would take longer than this.
PATIENCE_SECONDS = 120

# Fits a model to a fixed dataset, given a weight per row.
Refit: TypeAlias = Callable[[Array, np.random.Generator], Predictor]

_TOPICS, _REDUCED_TOPICS = 12, 100
_HOLDOUT_FRACTION, _MAX_HOLDOUT_ROWS = 0.2, 20_000
# Past this size or this forecast, one library call of a fit may outlast a time limit.
_LONG_CELLS, _LONG_SECONDS = 200_000, 0.05


class BaseLearner(ABC, Generic[ModelT]):
    """Anything that can be fitted: an algorithm, or a pipeline around one."""

    @property
    def uses_unlabelled(self) -> bool:
        """Whether it learns from rows with a blank target too."""
        return False

    def fit(
        self, train: Dataset, valid: Dataset | None = None, context: FitContext | None = None
    ) -> FitResult[ModelT]:
        """Fit to `train`. `valid` may guide choices such as early stopping."""
        fit = partial(self._fit_any_rows, train, valid, context or FitContext())
        return run_with_cutoff(fit) if train.x.size > _LONG_CELLS else fit()

    def _fit_any_rows(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[ModelT]:
        if len(train.targets) != 1:
            return self._fit_labelled(train, valid, context)
        train = train if self.uses_unlabelled else train.drop_unlabelled()
        labelled = None if valid is None else valid.drop_unlabelled() or None
        result = self._fit_labelled(train, labelled, context)
        if result.oof_predictions is None or valid is None or labelled is valid:
            return result
        outputs = chain_models(result.model).predict(valid.x)
        outputs[valid.is_labelled] = result.oof_predictions
        return replace(result, oof_predictions=outputs)

    @abstractmethod
    def _fit_labelled(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[ModelT]: ...


@dataclass(frozen=True)
class Learner(BaseLearner[ModelT]):
    """An algorithm. Its fields, declared with `setting`, are validated on construction."""

    tasks: ClassVar[tuple[str, ...]] = SUPERVISED
    is_semi_supervised: ClassVar[bool] = False
    # Whether one model can learn several targets.
    is_multi_output: ClassVar[bool] = False
    # Whether the classes must come in a meaningful order.
    needs_order: ClassVar[bool] = False
    # Train scores are measured on a sample of at most this many rows.
    max_eval_rows: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        vars(self).update(validate_settings(type(self), vars(self), "setting"))

    @property
    def uses_unlabelled(self) -> bool:
        return self.is_semi_supervised

    @property
    def scaling(self) -> str | None:
        """The default scaling of numbers, which comes with imputation and one-hot encoding.

        None for a learner that takes missing values and categories as they are.
        """
        return "standard"

    @property
    def accepts_sparse(self) -> bool:
        """Whether it works on a `FeatureMatrix` without making it dense."""
        return False

    @property
    def reads_blocks(self) -> bool:
        """Whether it takes only some rows of `x` at a time, so that none need be held scaled."""
        return False

    @property
    def needs_validation(self) -> bool:
        """Whether fitting needs a validation set, for example for early stopping.

        If none is given, one is split from the training data, keeping groups and time order.
        """
        return False

    @property
    def keeps_fold_models(self) -> bool:
        """Whether the mean of its cross-validation models beats one more fit to all their rows.

        Such a learner stops each fold on that fold's own rows, and cross-fits that choice.
        """
        return False

    @property
    def main_setting(self) -> str | None:
        """The setting that most decides the model's capacity."""
        return next(
            (name for name, rule in get_settings(type(self)).items() if rule.setting.tune), None
        )

    def preload(self, data: Dataset) -> None:
        """Import what fitting would import midway, so that a timed fit is only its own work."""

    def for_task(self, task: str) -> Self:
        """Fill in the automatic settings that depend on the task."""
        return self

    def resolve_params(self, data: Dataset) -> Self:
        """Fill in the automatic settings that depend on the data."""
        return self

    def convert_penalty(self, data: Dataset) -> Self:
        """Take its penalty to be for a standardized target, and convert it to its own units."""
        return self

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Copy it with settings that a fit has chosen, which the bounds for users don't bind."""
        changed = copy.copy(self)
        vars(changed).update(params)
        return changed

    def _with_defaults(self, automatic: Mapping[str, Any]) -> Self:
        return self.with_params({k: v for k, v in automatic.items() if getattr(self, k) is None})

    def estimate_fit_time(self, data: Dataset) -> float:
        """Estimate the seconds to fit and score, by which `compare` skips slow work."""
        return 1e-7 * data.x.size

    def count_models(self, data: Dataset) -> int:
        """Count the trees or other members that one fit makes, at most."""
        return 1

    def count_topics(self, data: Dataset) -> int:
        """Count the topics that stand for a text, if the algorithm learns without a target."""
        return min(_REDUCED_TOPICS if "reduction" in self.tasks else _TOPICS, len(data) // 5 + 2)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        """Suggest changes of settings that should cure `verdict`, the most promising first."""
        return []

    def check_targets(self, targets: Sequence[TargetInfo]) -> None:
        """Refuse targets that a supervised algorithm cannot learn."""
        if not set(self.tasks) <= set(SUPERVISED):
            return
        if not targets:
            raise UserError("This algorithm needs a target, and the data has none.")
        for target in targets:
            if target.task not in self.tasks:
                raise UserError(
                    f"This algorithm does not do {target.task}, which {quote(target.column)} needs."
                )
            if self.needs_order and target.kind == "multiclass":
                raise UserError(
                    f"The classes of {quote(target.column)} have no known order.",
                    "List them from lowest to highest: --order low,medium,high",
                )

    def fit_once(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[ModelT]:
        """Fit to rows that are ready for it, without checking them or splitting off a holdout."""
        learner = self.resolve_params(train)
        scored_rows = min(len(train), self.max_eval_rows) + (0 if valid is None else len(valid))
        monitor = Monitor(context, valid, scored_rows)
        fit = partial(run_monitored, partial(learner._fit, train, valid), asdict(learner), monitor)
        is_long = get_cutoff() < math.inf and (
            learner.estimate_fit_time(train.split_by_target()[0]) > _LONG_SECONDS
        )
        return run_with_cutoff(fit) if is_long else fit()

    def _fit_labelled(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[ModelT]:
        self.check_targets(train.targets)
        if not self._can_take(train):
            raise UserError(
                "This algorithm cannot take these categories, missing values, sparse columns or "
                "targets as they are.",
                "Wrap it in mlcli.preprocessing.pipeline.Pipeline, which encodes them.",
            )
        return fit_with_validation(self, Learner.fit_once, train, valid, context)

    def _can_take(self, data: Dataset) -> bool:
        if len(data.targets) > 1 and not self.is_multi_output:
            return False
        if is_sparse(data.x):
            return self.accepts_sparse
        return self.scaling is None or not (data.is_category.any() or np.isnan(data.x).any())

    @abstractmethod
    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> ModelT:
        """Fit with resolved settings, and record the history and any choice in `monitor`."""


class Refittable(ABC):
    """A learner that can prepare a dataset once for many weighted fits."""

    @abstractmethod
    def make_refit(self, data: Dataset) -> Refit: ...


def fit_with_validation(
    learner: Learner[Any],
    fit: Callable[[Learner[Any], Dataset, Dataset | None, FitContext], FitResult[ModelT]],
    train: Dataset,
    valid: Dataset | None,
    context: FitContext,
) -> FitResult[ModelT]:
    """Call `fit`. A learner that lacks the validation set it needs is first tuned on a holdout."""
    learner = learner.resolve_params(train.split_by_target()[0])
    best_params, timed_out = {}, False
    if valid is None and learner.needs_validation:
        holdout = StratifiedHoldout(min(_HOLDOUT_FRACTION, _MAX_HOLDOUT_ROWS / len(train)))
        for rest, held in holdout.split_dataset(train, context.rng):
            # The last fit repeats the trial's steps on more rows, and needs the larger share.
            trial_context = replace(context.spawn(0.4), on_progress=context.on_progress)
            trial = fit(learner, rest, held, trial_context)
            best_params, timed_out = trial.best_params, trial.timed_out
    result = fit(learner.with_params(best_params), train, valid, context)
    return replace(
        result,
        params=asdict(learner),
        best_params=best_params | result.best_params,
        timed_out=timed_out or result.timed_out,
    )
