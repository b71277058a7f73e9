"""Fitting a saved run again, with fewer rows or other settings."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry, splitters
from mlcli.core.errors import UserError, unknown
from mlcli.engines.mutual_information import strata_of
from mlcli.metrics.predictions import as_cost, metric_names
from mlcli.metrics.uncertainty import is_tied
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Chart, Finding, Series, Table
from mlcli.tasks.base import Opened, Part
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.task import Supervised
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import with_settings
from mlcli.workflows.train import fit_run


class Refitter:
    """A saved run's data, for fitting again with other rows or settings."""

    def __init__(self, opened: Opened, parts: list[Part], session: Session) -> None:
        saved, now = opened.saved, opened.options
        self.algorithm, self.config, self._session = (
            saved.algorithm,
            opened.config.with_short_paths(),
            session,
        )
        names = metric_names(opened.schema.targets[0])
        self.metric = (
            now.metric or self.config.metric or ("log_loss" if "log_loss" in names else "rmse")
        )
        if self.metric not in names:
            raise unknown("metric", self.metric, names)
        self.train = parts[0].tasks[0]
        config = replace(self.config, threads=now.threads, time_limit=now.time_limit)
        self._experiment = Experiment(
            config, saved.task, {}, schema=opened.schema, dev=parts[1].tasks
        )
        strata = strata_of(self.train.y, self.train.classes > 0)
        self._order = splitters.shuffled_order(strata, None, np.random.default_rng(config.seed))[0]
        self._runs: dict[str, Run | None] = {}
        self.findings: list[Finding] = []

    def fit(
        self, rows: int, algorithm: str, changes: Mapping[str, Any], base: Config | None = None
    ) -> Run | None:
        """On the first `rows` of a stratified order. None if that fails, or time is up."""
        config = with_settings(base or self.config, algorithm, changes)
        key = f"{rows} {replace(config, params=dict(sorted(config.params.items())))}"
        if key not in self._runs:
            self._runs[key] = None
            if time.monotonic() > self._session.deadline(self._experiment.config):
                self.findings.append(Finding("time_limit", "The time limit left some fits undone."))
                return None
            limits = self._experiment.config
            experiment = replace(
                self._experiment,
                config=replace(config, threads=limits.threads, time_limit=limits.time_limit),
                train=[self.train.take(np.sort(self._order[:rows]))],
            )
            with suppress(UserError):
                run = fit_run(
                    Supervised(),
                    experiment,
                    registry.create(algorithm, config.params),
                    self._session,
                )
                self._runs[key] = (
                    run if run.model is not None and not run.context.timed_out else None
                )
        return self._runs[key]

    def cost(self, run: Run) -> float:
        return float(
            np.nan_to_num(as_cost(self.metric, run.metrics["dev"][self.metric]), nan=np.inf)
        )

    def is_better(self, run: Run, other: Run) -> bool:
        """By more than chance."""
        return not is_tied(run.scored["dev"][0], other.scored["dev"][0], self.metric)

    def curve(
        self, title: str, label: str, runs: Mapping[str, Run], places: list[float]
    ) -> tuple[dict[str, Any], Chart]:
        scores = {
            part: [run.metrics[part][self.metric] for run in runs.values()]
            for part in ("train", "dev")
        }
        table = Table("", [label, *scores], list(zip(runs, *scores.values(), strict=True)))
        series = [
            Series(part, places or range(len(runs)), values) for part, values in scores.items()
        ]
        return scores, Chart(title, label, series, table=table, ticks=[] if places else list(runs))
