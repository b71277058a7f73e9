"""The cache by which the runs of a batch share a table and its splits."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from mlcli.core.learner import SUPERVISED, Learner
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import KeepsText
from mlcli.io.source import CsvSource
from mlcli.io.table import Table
from mlcli.model_selection.session import Session
from mlcli.tasks.run import DataSplits
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import choose_task, load_splits


@dataclass
class _CachedSource(CsvSource):
    """Remembers the last table that it read."""

    latest: tuple[object, Table, Future[str]] | None = None

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        key, latest = (options, keeps_text, fingerprint), self.latest
        if latest is None or latest[0] != key:
            latest = self.latest = None
            latest = self.latest = (key, *super().read(options, keeps_text, fingerprint))
        _, table, found = latest
        return replace(table, columns=dict(table.columns), findings=list(table.findings)), found


class SplitCache:
    """Keeps only the latest table and splits, since runs on the same rows come together."""

    def __init__(self, preloaded: Mapping[str, CsvSource]) -> None:
        """`preloaded` holds the files that workers cannot read for themselves."""
        self._preloaded = preloaded
        self._source: _CachedSource | None = None
        self._splits: tuple[object, DataSplits] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitCache, (self._preloaded,)

    def get_source(self, name: str) -> CsvSource:
        return self._preloaded.get(name) or CsvSource(name)

    def load(
        self, config: Config, learners: Sequence[Learner[Any]], session: Session
    ) -> DataSplits:
        task, latest = choose_task(config, learners), self._splits
        # Supervised algorithms see the same rows, but for those without a label.
        needs = (
            any(learner.uses_unlabelled for learner in learners)
            if task in (None, *SUPERVISED)
            else learners
        )
        key = (config.to_run_spec(), task, needs)
        if latest is None or latest[0] != key:
            latest = self._splits = None
            config = replace(config, sources={**self._preloaded, **self._cache_source(config.data)})
            latest = self._splits = key, load_splits(config, learners, session)
        return latest[1]

    def _cache_source(self, name: str | None) -> dict[str, CsvSource]:
        if name is None:
            return {}
        source = self._source
        if source is None or source.name != name:
            source = self._source = _CachedSource(name, self.get_source(name).preloaded)
        return {name: source}
