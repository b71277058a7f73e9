from dataclasses import dataclass, replace
from typing import Self

from mlcli.core.dataset import Dataset
from mlcli.core.learner import Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.ensemble.base import FEW_MEMBERS, MOST_MEMBERS, MetaLearner
from mlcli.ensemble.bootstrap import bag

_USUAL_TREES = 50


@dataclass(frozen=True)
class Bagging(MetaLearner):
    """The mean of many fits of one algorithm, each to a resample of the rows."""

    trees: int | None = setting(
        None,
        "Members to fit. auto is 50 trees, down to 10 on large tables, and 10 of any other base.",
        low=1,
        high=MOST_MEMBERS,
        tune=(10, 25, 50, 100),
    )

    def fits(self, data: Dataset) -> int:
        return self.trees or self._affordable(data, FEW_MEMBERS, _USUAL_TREES)

    def adapted(self, data: Dataset) -> Self:
        return replace(super().adapted(data), trees=self.fits(data))

    def fit(self, data: Dataset, context: FitContext) -> Model:
        refit, each = self._refitter(data, context), self.member.seconds(data)
        return bag(refit, self.fits(data), each, "member", data, context)

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.fits(data) < FEW_MEMBERS and verdict != "underfitting":
            return [{"trees": None}]
        return self._base_remedies(verdict, data)
