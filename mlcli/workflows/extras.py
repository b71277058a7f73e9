"""The columns that `predict` is asked for beside its predictions."""

from dataclasses import dataclass

from mlcli.core.errors import UserError

# The code of the finding that says what Shapley values add up to.
EXPLAINED_OUTPUT = "explained_output"
_MAX_REASONS = 100


@dataclass(frozen=True)
class Extras:
    explain: bool = False
    reasons: int | None = None
    # The class that is explained, if not the usual one.
    explained_class: object = None
    # The share of rows whose range is to hold the truth.
    interval: float | None = None

    def __post_init__(self) -> None:
        if self.reasons is not None and self.reasons not in range(1, _MAX_REASONS + 1):
            raise UserError(f"--reasons must be from 1 to {_MAX_REASONS}, not {self.reasons!r}.")
        if self.explained_class is not None and not self.needs_shapley_values:
            raise UserError("--class says which class to explain.", "Add --explain or --reasons 3.")

    @property
    def label(self) -> str | None:
        return None if self.explained_class is None else str(self.explained_class)

    @property
    def needs_shapley_values(self) -> bool:
        return bool(self.explain or self.reasons)


NO_EXTRAS = Extras()
