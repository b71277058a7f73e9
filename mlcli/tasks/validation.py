"""The record of how a run was validated, and of the rows that its saved model learned from."""

from dataclasses import dataclass

from mlcli.core.stored import Stored


@dataclass(frozen=True, kw_only=True)
class Validation(Stored):
    """How the dev scores of a run were made."""

    # The number of folds behind them. A holdout is one.
    folds: int = 1
