"""The base class of meta-learners, which fit another algorithm many times."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from mlcli.core import registry
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.fitting import Diverged, FitContext, FitResult
from mlcli.core.learner import SUPERVISED, Learner, Refit, Refittable
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import flatten_settings, setting, validate_settings

MAX_MEMBERS = 100_000
FEW_MEMBERS = 10
_DEFAULT_SECONDS = 3.0


@dataclass(frozen=True)
class MetaLearner(Learner[Predictor]):
    """A meta-learner. It asks for its base's encoding, so the table is encoded only once."""

    base: str = setting("decision-tree", "The algorithm that is fitted many times.")
    base_params: dict[str, Any] = setting({}, "Settings of the base, each given as base.KEY=VALUE.")

    def __post_init__(self) -> None:
        super().__post_init__()
        member = self.member
        if isinstance(member, MetaLearner) and isinstance(member.member, MetaLearner):
            raise UserError(
                f"{registry.get_name(self)} of {self.base} of {member.base} is nested too deeply.",
                "Each level multiplies the fits; leave one out.",
            )
        if not set(member.tasks) & set(SUPERVISED):
            raise UserError(
                f"{self.base} cannot be a base: it predicts neither classes nor numbers.",
                "`mlcli algorithms` lists what does.",
            )

    @property
    def member(self) -> Learner[Any]:
        return registry.create(self.base, self.base_params)

    @property
    def scaling(self) -> str | None:
        return self.member.scaling

    @property
    def accepts_sparse(self) -> bool:
        return self.member.accepts_sparse

    @property
    def needs_validation(self) -> bool:
        return self.member.needs_validation

    @property
    def needs_order(self) -> bool:  # type: ignore[override]
        return self.member.needs_order

    @property
    def max_eval_rows(self) -> int:  # type: ignore[override]
        return self.member.max_eval_rows

    @abstractmethod
    def count_fits(self, data: Dataset) -> int:
        """The most times that the base is fitted."""

    def resolve_params(self, data: Dataset) -> Self:
        typed = flatten_settings(validate_settings(type(self.member), self.base_params, "setting"))
        return replace(self, base=registry.normalize_name(self.base), base_params=typed)

    def count_models(self, data: Dataset) -> int:
        return self.count_fits(data) * self.member.count_models(data)

    def estimate_fit_time(self, data: Dataset) -> float:
        return self.count_fits(data) * self.resolve_params(data).member.estimate_fit_time(data)

    def _choose_member_count(self, data: Dataset, fewest: int, most: int) -> int:
        """A default number of members: many only where they share their preparation."""
        if not isinstance(self.member, Refittable):
            return FEW_MEMBERS
        return int(np.clip(_DEFAULT_SECONDS / self.member.estimate_fit_time(data), fewest, most))

    def _tune_member(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Learner[Any]:
        """The base, after one trial fit has made its choices on dev for all the fits to come."""
        member, task = self.member, "classification" if data.n_classes else "regression"
        if task not in member.tasks:
            raise UserError(
                f"The base {self.base} cannot do {task}.",
                "Name another with -s base=NAME; `mlcli algorithms` lists what each can do.",
            )
        if (count := self.count_models(data)) > MAX_MEMBERS:
            raise UserError(
                f"{registry.get_name(self)} of {self.base} would fit {count:,} models; "
                f"the limit is {MAX_MEMBERS:,}.",
                "Lower trees or base.trees, or use a simpler base.",
            )
        if valid is None or not member.resolve_params(data).needs_validation:
            return member
        trial = fit_member(member, data, valid, monitor.context.spawn(0.4), monitor)
        member = member.with_params(trial.params | trial.best_params)
        monitor.best_params.update(base_params=flatten_settings(asdict(member)))
        return member

    def _make_refit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Refit:
        member = self._tune_member(data, valid, monitor)
        if isinstance(member, Refittable):
            return member.make_refit(data)

        def refit(weights: Array, rng: np.random.Generator) -> Predictor:
            rows = data.with_weight(weights).take(np.flatnonzero(weights))
            return fit_member(member, rows, None, FitContext(rng, monitor.deadline), monitor).model

        return refit

    def _suggest_base_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return [*map(_of_base, self.member.resolve_params(data).suggest_params(verdict, data))]


def fit_member(
    member: Learner[Any],
    data: Dataset,
    valid: Dataset | None,
    context: FitContext,
    monitor: Monitor,
) -> FitResult[Predictor]:
    """Fit a member to rows that are already encoded, and pass its findings on to `monitor`."""
    try:
        result = member.fit_once(data, valid, context)
    except Diverged as error:
        error.safe_params = _of_base(error.safe_params)
        raise
    monitor.absorb(result)
    return result


def _of_base(settings: Mapping[str, Any]) -> dict[str, Any]:
    return flatten_settings({"base_params": settings})
