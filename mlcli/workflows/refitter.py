"""Fitting a saved run again, with fewer rows or other settings."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.splitters import shuffle_stratified
from mlcli.engines.mutual_information import make_strata
from mlcli.metrics.registry import get_cost_metric, list_metrics
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.session import Session
from mlcli.tasks.parts import Part
from mlcli.tasks.run import DataSummary, Run
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.fitting import fit_run
from mlcli.workflows.trained_model import TrainedModel


class Refitter:
    """Holds a saved run's data, and remembers each fit to it."""

    def __init__(
        self, model: TrainedModel, parts: list[Part], metric: str | None, session: Session
    ) -> None:
        self.config, self._session = model.get_training_config(), session
        self.algorithm, self.train = model.algorithm, parts[0].data
        names = list_metrics(self.train.targets[0])
        self.metric = metric or self.config.metric or get_cost_metric(self.train.targets[0])
        if self.metric not in names:
            raise unknown_name_error("metric", self.metric, names)
        self._splits = TableSplits(
            spec=self.config,
            task=model.task,
            rows=model.require_record().rows,
            summary=DataSummary(parts[0].table.source),
            train=self.train,
            dev=parts[1].data,
        )
        strata = make_strata(self.train.y, self.train.n_classes > 0)
        self._order = shuffle_stratified(strata, None, np.random.default_rng(self.config.seed))[0]
        self._runs: dict[str, Run | None] = {}
        self.findings: list[Finding] = []

    def fit(
        self, rows: int, algorithm: str, changes: Mapping[str, Any], **options: Any
    ) -> Run | None:
        """Fit to the first `rows` of a stratified order. None if that fails, or time is up."""
        config = replace(self.config, **options).with_algorithm(algorithm, changes)
        key = repr((rows, algorithm, sorted(config.params.items()), options))
        if key not in self._runs:
            self._runs[key] = None
            if self._session.seconds_left < 0:
                self.findings.append(Finding("time_limit", "The time limit left some fits undone."))
                return None
            splits = replace(
                self._splits, spec=config, train=self.train.take(np.sort(self._order[:rows]))
            )
            with suppress(UserError):
                run = fit_run(registry.create(algorithm, config.params), splits, self._session)
                self._runs[key] = None if run.fit.timed_out else run
        return self._runs[key]

    def get_cost(self, run: Run) -> float:
        return run.get_cost(self.metric)

    def is_better(self, run: Run, other: Run) -> bool:
        """Say whether `run` beats `other` by more than chance."""
        return not is_tied(run.predictions["dev"][0], other.predictions["dev"][0], self.metric)

    def collect_scores(self, runs: Collection[Run]) -> dict[str, list[float]]:
        return {part: [run.metrics[part][self.metric] for run in runs] for part in ("train", "dev")}
