"""The two things that every family of algorithms hands back: prepared data, and a scored fit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from mlcli.core import registry
from mlcli.core.dataset import Array
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.metrics.predictions import Scored
from mlcli.render.blocks import Advice, Block, Finding
from mlcli.storage.model_file import Schema
from mlcli.workflows.config import Config


def part_sizes(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {part}" for part, count in rows.items() if count)


def split_fact(rows: Mapping[str, int]) -> str:
    return part_sizes(rows) + " (held back)" * bool(rows["test"])


@dataclass
class Prepared:
    config: Config
    task: str
    rows: dict[str, int]
    findings: list[Finding] = field(default_factory=list)
    # The lines that open a report: the data, the target and the split.
    facts: list[tuple[str, str]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    schema: Schema | None = None
    parts: Array | None = None
    # Work that several runs on this data share.
    cache: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    # With its automatic settings filled in.
    learner: Learner[Model]
    context: FitContext
    # None if the fit diverged.
    model: Model | None = None
    # By part, then by metric.
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    baseline: dict[str, Any] = field(default_factory=dict)
    # By part, then by target; only supervised runs have it.
    scored: dict[str, list[Scored]] = field(default_factory=dict)
    advice: Advice = field(default_factory=lambda: Advice(None, ""))
    threshold: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    # What this family adds to the report and to its JSON.
    blocks: list[Block] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def algorithm(self) -> str:
        return registry.name_of(self.learner)

    @property
    def params(self) -> dict[str, Any]:
        return asdict(self.learner)

    @property
    def judged_metrics(self) -> dict[str, Any]:
        """On dev rows where there are any."""
        return self.metrics.get("dev") or self.metrics.get("train", {})
