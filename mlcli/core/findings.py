"""What a run tells the user besides its scores: findings, a diagnosis and suggestions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mlcli.core.stored import Stored

# The gravest first.
VERDICTS = (
    "diverged",
    "too_good",
    "not_converged",
    "overfitting",
    "underfitting",
    "no_signal",
    "inconclusive",
    "good_fit",
)


@dataclass(frozen=True)
class Finding(Stored):
    """A note about the data or the run, with a stable `code` for scripts."""

    code: str
    message: str
    column: str | None = None
    # The number of rows that the message begins by stating, where batches should add it up.
    rows: int | None = None


@dataclass(frozen=True)
class Suggestion(Stored):
    """A step to try next: a command, and its options by config key.

    A task gives only the options that change. A workflow completes them from the run's config.
    """

    command: str
    options: dict[str, Any] = field(default_factory=dict)
    # Command-line words, for a suggestion that a model file holds only as text.
    arguments: tuple[str, ...] = ()

    @property
    def algorithm(self) -> str | None:
        return self.options.get("algorithm")

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.options.get("params", {}))


def suggest_training(
    algorithm: str, params: Mapping[str, Any] | None = None, **options: Any
) -> Suggestion:
    """Suggest a `train` run of `algorithm`, with these settings and options changed."""
    return Suggestion("train", {"algorithm": algorithm, "params": dict(params or {}), **options})


def suggest_evaluation(has_test: bool) -> Suggestion:
    return Suggestion("evaluate", {"on": "test"} if has_test else {})


@dataclass(frozen=True)
class Diagnosis(Stored):
    """The verdict on a fit, the evidence for it, and the steps to try next."""

    verdict: str | None
    evidence: str
    next: tuple[Suggestion, ...] = ()
    # The figures behind the verdict, and the metric that they are in.
    figures: dict[str, float] = field(default_factory=dict)
    measure: str = ""
    # The table that it judges, where that is a new one and not a part of the training run.
    table: str | None = None

    def with_suggestions(self, suggestions: Iterable[Suggestion]) -> "Diagnosis":
        return replace(self, next=tuple(suggestions))
