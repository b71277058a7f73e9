"""What algorithms that fit another algorithm many times have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from mlcli.core import registry
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import Diverged, UserError
from mlcli.core.learner import SUPERVISED, Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import checked, flattened, setting

MOST_MEMBERS = 100_000
FEW_MEMBERS = 10
_USUAL_SECONDS = 3.0

# Fits a model to a fixed table, given a weight per row.
Refit: TypeAlias = Callable[[Array, np.random.Generator], Model]


class Refittable(ABC):
    """A learner that can prepare a table once for many fits."""

    @abstractmethod
    def refitter(self, data: Dataset) -> Refit: ...


@dataclass(frozen=True)
class MetaLearner(Learner[Model]):
    """It asks for the encoding that its base needs, so the table is encoded once for all fits."""

    base: str = setting("decision-tree", "The algorithm that is fitted many times.")
    base_params: dict[str, Any] = setting({}, "Settings of the base, each given as base.KEY=VALUE.")

    def __post_init__(self) -> None:
        member = self.member
        if isinstance(member, MetaLearner) and isinstance(member.member, MetaLearner):
            raise UserError(
                f"{registry.name_of(self)} of {self.base} of {member.base} is nested too deeply.",
                "Each level multiplies the fits; leave one out.",
            )
        if not set(member.tasks) & set(SUPERVISED):
            raise UserError(
                f"{self.base} cannot be a base: it predicts neither classes nor numbers.",
                "`mlcli algorithms` lists what does.",
            )

    @property
    def member(self) -> Learner[Model]:
        return registry.create(self.base, self.base_params)

    @property
    def scaling(self) -> str | None:
        return self.member.scaling

    @property
    def needs_dev(self) -> bool:
        return self.member.needs_dev

    @property
    def needs_order(self) -> bool:  # type: ignore[override]
        return self.member.needs_order

    @property
    def most_scored(self) -> int:  # type: ignore[override]
        return self.member.most_scored

    @abstractmethod
    def fits(self, data: Dataset) -> int:
        """The most times that the base is fitted."""

    def adapted(self, data: Dataset) -> Self:
        typed = flattened(checked(type(self.member), self.base_params, "setting"))
        return replace(self, base=registry.canonical(self.base), base_params=typed)

    def seconds(self, data: Dataset) -> float:
        return self.fits(data) * self.adapted(data).member.seconds(data)

    def _affordable(self, data: Dataset, fewest: int, most: int) -> int:
        """A default number of members: many only where they share their preparation."""
        if not isinstance(self.member, Refittable):
            return FEW_MEMBERS
        return int(np.clip(_USUAL_SECONDS / self.member.seconds(data), fewest, most))

    def _settled_member(self, data: Dataset, context: FitContext) -> Learner[Model]:
        """The base, after one trial fit has made its choices on dev for all the fits to come."""
        member, task = self.member, "classification" if data.classes else "regression"
        if task not in member.tasks:
            raise UserError(
                f"The base {self.base} cannot do {task}.",
                "Name another with -s base=NAME; `mlcli algorithms` lists what each can do.",
            )
        if (count := _models_in(self, data)) > MOST_MEMBERS:
            raise UserError(
                f"{registry.name_of(self)} of {self.base} would fit {count:,} models; "
                f"the limit is {MOST_MEMBERS:,}.",
                "Lower trees or base.trees, or use a simpler base.",
            )
        if context.dev is None or not member.adapted(data).needs_dev:
            return member
        member, trial = member.adapted(data), context.child(context.dev)
        fit_member(member, data, trial, context)
        member = replace(member, **trial.chosen)
        context.choose(base_params=flattened(asdict(member)))
        return member

    def _refitter(self, data: Dataset, context: FitContext) -> Refit:
        member = self._settled_member(data, context)
        if isinstance(member, Refittable):
            return member.refitter(data)

        def refit(weights: Array, rng: np.random.Generator) -> Model:
            rows = data.weighted(weights).take(np.flatnonzero(weights))
            return fit_member(member, rows, FitContext(rng, None, context.deadline), context)

        return refit

    def _base_remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        return [*map(_of_base, self.member.adapted(data).remedies(verdict, data))]


def fit_member(member: Learner[Model], data: Dataset, own: FitContext, whole: FitContext) -> Model:
    """Fit to rows that are already encoded, and pass on what the user should hear of it."""
    try:
        model = member.adapted(data).fit(data, own)
    except Diverged:
        whole.safe_settings = _of_base(own.safe_settings)
        raise
    whole.timed_out |= own.timed_out
    known = {finding.code for finding in whole.findings}
    whole.findings += [finding for finding in own.findings if finding.code not in known]
    return model


def _of_base(settings: Mapping[str, Any]) -> dict[str, Any]:
    return flattened({"base_params": settings})


def _models_in(learner: Learner[Model], data: Dataset) -> int:
    if isinstance(learner, MetaLearner):
        return learner.fits(data) * _models_in(learner.member, data)
    return getattr(learner, "trees", None) or 1
