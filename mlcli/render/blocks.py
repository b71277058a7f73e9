"""Display blocks, and the view that holds those of one result beside its JSON document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.plain_json import to_plain_json


@dataclass(frozen=True)
class Histogram:
    """A few bars, small enough for a cell of a table."""

    counts: tuple[float, ...]


Cell: TypeAlias = str | int | float | Histogram | None


@dataclass(frozen=True)
class Facts:
    """Labelled lines of text."""

    lines: Sequence[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class TableBlock:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], int | float) for row in self.rows)


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x_label: str
    series: Sequence[Series]
    kind: Literal["line", "scatter", "bars"] = "line"
    # A few of the figures, shown beside the chart.
    table: TableBlock | None = None
    # Names for the places 0, 1, 2... along x, where those are not amounts.
    ticks: Sequence[str] = ()
    y_label: str = ""


@dataclass(frozen=True)
class DiagnosisBlock:
    diagnosis: Diagnosis
    # The model that its suggestions are about.
    model_path: str | None = None

    @property
    def table(self) -> TableBlock:
        figures = self.diagnosis.figures
        return TableBlock("", ["", *figures], [[self.diagnosis.measure, *figures.values()]])


@dataclass(frozen=True)
class Verbatim:
    """Text that must not be wrapped or restyled."""

    text: str
    title: str = ""


Block: TypeAlias = Facts | TableBlock | Chart | DiagnosisBlock | Verbatim


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, eq=False)
class View:
    document: Any
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = field(default_factory=list)
    exit_status: int = 0
    # Charts for a page or an image, which a terminal does without.
    plots: Sequence[Chart] = ()

    def extend(self, other: "View") -> "View":
        """Add the keys, blocks and plots of `other`."""
        blocks, plots = [*self.blocks, *other.blocks], [*self.plots, *other.plots]
        return replace(self, document=self.document | other.document, blocks=blocks, plots=plots)

    @property
    def json(self) -> Any:
        """The document, with the findings if it is a mapping."""
        if not isinstance(self.document, dict):
            return to_plain_json(self.document)
        return to_plain_json(self.document | {"findings": [*map(vars, self.findings)]})

    @property
    def charts(self) -> list[Chart]:
        return [block for block in (*self.blocks, *self.plots) if isinstance(block, Chart)]


def make_bar_chart(title: str, measure: str, given: Mapping[str, float | None]) -> Chart:
    values = {name: value for name, value in given.items() if value is not None}
    series = Series(measure, range(len(values)), list(values.values()))
    return Chart(title, measure, [series], "bars", ticks=list(values))
