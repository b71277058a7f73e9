"""The cache by which the runs of a batch share a table and its splits."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mlcli.core.errors import RunFailed, UserError
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import KeepsText
from mlcli.io.source import FileSource, Source, open_source
from mlcli.io.table import Table
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.reading import make_read_options
from mlcli.tasks.run import DataSplits
from mlcli.workflows.config import TABLE_KEYS, Config
from mlcli.workflows.load_data import choose_task, load_splits

# By file name, and the options that decide which cells it gives.
_Digests = dict[tuple[str | None, ...], str]


class DataChanged(RunFailed):
    """A file no longer has the content that a batch was planned for."""


def _make_change_error(name: str) -> DataChanged:
    return DataChanged(
        f"{name} changed while the batch was running.",
        "Runs on its earlier content are kept. Run the batch again.",
    )


@dataclass
class _CachedSource(Source):
    """Remembers the last table that it read."""

    name: str
    source: Source
    latest: tuple[object, Table, Future[str]] | None = None

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        return self.source.read_batches(options, keeps_text)

    def compute_fingerprint(self, options: ReadOptions) -> str:
        return self.source.compute_fingerprint(options)

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        key, latest = (options, keeps_text, fingerprint), self.latest
        if latest is None or latest[0] != key:
            latest = self.latest = None
            latest = self.latest = (key, *self.source.read(options, keeps_text, fingerprint))
        _, table, found = latest
        return replace(table, columns=dict(table.columns), findings=list(table.findings)), found


class SplitCache:
    """Keeps only the latest table and splits, since runs on the same rows come together."""

    def __init__(
        self, preloaded: Mapping[str, FileSource], digests: _Digests | None = None
    ) -> None:
        """`preloaded` holds the files that workers cannot read for themselves."""
        self._preloaded, self._digests = preloaded, digests or {}
        self._source: tuple[object, _CachedSource] | None = None
        self._splits: tuple[object, DataSplits] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitCache, (self._preloaded, self._digests)

    def pin_tables(self, config: Config) -> dict[str, str]:
        """Return the SHA-256 of each table by its option, as it was when first asked for."""
        names = {key: name for key in TABLE_KEYS if (name := getattr(config, key))}
        for name in names.values():
            if (table := _identify_table(config, name)) not in self._digests:
                self._digests[table] = self._compute_fingerprint(config, name)
        return {key: self._digests[_identify_table(config, name)] for key, name in names.items()}

    def _compute_fingerprint(self, config: Config, name: str) -> str:
        source = open_source(replace(config, sources=self._preloaded), name)
        return source.compute_fingerprint(make_read_options(config))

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
            latest = self._splits = key, self._load_pinned(config, learners, session)
        return latest[1]

    def _load_pinned(
        self, config: Config, learners: Sequence[Learner[Any]], session: Session
    ) -> DataSplits:
        """Load the splits, and refuse any content but that which the batch was planned for."""
        digests, sources = self.pin_tables(config), dict[str, Source](self._preloaded)
        task = get_task(choose_task(config, learners) or SUPERVISED[0])
        if config.data and isinstance(task, TableTask):
            table = _identify_table(config, config.data)
            if self._source is None or self._source[0] != table:
                source = open_source(replace(config, sources=self._preloaded), config.data)
                self._source = table, _CachedSource(config.data, source)
            sources[config.data] = self._source[1]
        try:
            splits = load_splits(replace(config, sources=sources), learners, session)
        except RunFailed:
            raise
        except UserError:
            self._require_pinned(config, digests, {})
            raise
        self._require_pinned(config, digests, splits.fingerprints)
        return splits

    def _require_pinned(
        self, config: Config, digests: Mapping[str, str], found: Mapping[str, str]
    ) -> None:
        for key, digest in digests.items():
            name = getattr(config, key)
            # It could be read when the batch was planned.
            with suppress(UserError):
                if digest == (found.get(key) or self._compute_fingerprint(config, name)):
                    continue
            self._source = None
            raise _make_change_error(name)


def _identify_table(config: Config, name: str) -> tuple[str | None, ...]:
    return name, config.encoding, config.sheet, config.query, config.decimal
