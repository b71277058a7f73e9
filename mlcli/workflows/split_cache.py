"""The cache by which the runs of a batch share a table and its splits."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from mlcli.core.errors import RunFailed, UserError
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.io.content import Content, compute_digest
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import KeepsText
from mlcli.io.source import CsvSource
from mlcli.io.table import Table
from mlcli.model_selection.session import Session
from mlcli.tasks.run import DataSplits
from mlcli.workflows.config import TABLE_KEYS, Config
from mlcli.workflows.load_data import choose_task, load_splits

# By file name and encoding.
_Digests = dict[tuple[str, str | None], str]


class DataChanged(RunFailed):
    """A file no longer has the content that a batch was planned for."""


def _make_change_error(name: str) -> DataChanged:
    return DataChanged(
        f"{name} changed while the batch was running.",
        "Runs on its earlier content are kept. Run the batch again.",
    )


@dataclass
class _PinnedSource(CsvSource):
    """Refuses any content but that which the batch was planned for."""

    digest: str = field(kw_only=True)

    def read_content(self, encoding: str | None) -> Content:
        try:
            content = super().read_content(encoding)
        except UserError:
            # It could be read when the batch was planned.
            raise _make_change_error(self.name) from None
        if compute_digest(content) != self.digest:
            raise _make_change_error(self.name)
        return content


@dataclass
class _CachedSource(_PinnedSource):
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

    def __init__(self, preloaded: Mapping[str, CsvSource], digests: _Digests | None = None) -> None:
        """`preloaded` holds the files that workers cannot read for themselves."""
        self._preloaded, self._digests = preloaded, digests or {}
        self._source: _CachedSource | None = None
        self._splits: tuple[object, DataSplits] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitCache, (self._preloaded, self._digests)

    def pin_tables(self, config: Config) -> dict[str, str]:
        """Return the SHA-256 of each table by its option, as it was when first asked for."""
        names = {key: name for key in TABLE_KEYS if (name := getattr(config, key))}
        for name in names.values():
            if (name, config.encoding) not in self._digests:
                content = self._get_source(name).read_content(config.encoding)
                self._digests[name, config.encoding] = compute_digest(content)
        return {key: self._digests[name, config.encoding] for key, name in names.items()}

    def _get_source(self, name: str) -> CsvSource:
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
            latest = self._splits = key, self._load_pinned(config, learners, session)
        return latest[1]

    def _load_pinned(
        self, config: Config, learners: Sequence[Learner[Any]], session: Session
    ) -> DataSplits:
        digests, sources = self.pin_tables(config), dict[str, CsvSource]()
        for key, digest in digests.items():
            name = getattr(config, key)
            preloaded = self._get_source(name).preloaded
            if key != "data":
                sources.setdefault(name, _PinnedSource(name, preloaded, digest=digest))
                continue
            source = self._source
            if source is None or (source.name, source.digest) != (name, digest):
                source = self._source = _CachedSource(name, preloaded, digest=digest)
            sources[name] = source
        splits = load_splits(replace(config, sources=sources), learners, session)
        # A large file is mapped, and so may change even while it is parsed.
        for key, digest in digests.items():
            if splits.fingerprints.get(key, digest) != digest:
                raise _make_change_error(getattr(config, key))
        return splits
