"""Bagging."""

from dataclasses import dataclass, replace
from typing import Self

from mlcli.core.dataset import Dataset
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.base import FEW_MEMBERS, MAX_MEMBERS, MetaLearner
from mlcli.ensemble.bootstrap import bag

_DEFAULT_TREES = 50


@dataclass(frozen=True)
class Bagging(MetaLearner):
    """Bagging: the mean of many fits of one algorithm, each to a bootstrap sample.

    Breiman, "Bagging Predictors", 1996.
    """

    trees: int | None = setting(
        None,
        "Members to fit. auto is 50 trees, down to 10 on large tables, and 10 of any other base.",
        low=1,
        high=MAX_MEMBERS,
        tune=(10, 25, 50, 100),
    )

    def count_fits(self, data: Dataset) -> int:
        return self.trees or self._choose_member_count(data, FEW_MEMBERS, _DEFAULT_TREES)

    def resolve_params(self, data: Dataset) -> Self:
        return replace(super().resolve_params(data), trees=self.count_fits(data))

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        refit, each = self._make_refit(data, valid, monitor), self.member.estimate_fit_time(data)
        return bag(refit, self.count_fits(data), each, "member", data, valid, monitor)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.count_fits(data) < FEW_MEMBERS and verdict != "underfitting":
            return [{"trees": None}]
        return self._suggest_base_params(verdict, data)
