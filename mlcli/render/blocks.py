"""What a workflow returns: a JSON document, and a few kinds of block that show it to a person."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias


@dataclass(frozen=True)
class Histogram:
    """A few bars, small enough for a cell of a table."""

    counts: tuple[float, ...]


Cell: TypeAlias = str | int | float | Histogram | None


# The gravest first.
VERDICTS = (
    "diverged",
    "too_good",
    "not_converged",
    "overfitting",
    "underfitting",
    "no_signal",
    "good_fit",
)


@dataclass(frozen=True)
class Finding:
    """Something about the data or the run that the user should know."""

    code: str
    message: str
    column: str | None = None


@dataclass(frozen=True)
class Facts:
    """Labelled lines of text."""

    lines: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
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


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    series: Sequence[Series]
    kind: Literal["line", "scatter", "bars"] = "line"
    # A few of the figures, shown beside the chart.
    table: Table | None = None
    # Names for the places 0, 1, 2... along x, where those are not amounts.
    ticks: Sequence[str] = ()
    y_label: str = ""


@dataclass(frozen=True)
class Advice:
    """A verdict, its evidence, and the commands to try next."""

    verdict: str | None
    evidence: str
    next: Sequence[str] = ()
    # The figures behind the verdict, and what they measure.
    figures: dict[str, float] = field(default_factory=dict)
    measure: str = ""

    @property
    def table(self) -> Table:
        return Table("", ["", *self.figures], [[self.measure, *self.figures.values()]])


@dataclass(frozen=True)
class Verbatim:
    """Text that must not be wrapped or restyled."""

    text: str
    title: str = ""


Block: TypeAlias = Facts | Table | Chart | Advice | Verbatim


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Result:
    document: Any
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = field(default_factory=list)
    exit_status: int = 0
    # Charts for a page or an image, which a terminal does without.
    plots: Sequence[Chart] = ()

    @property
    def json(self) -> Any:
        """The document, with the findings if it is a mapping."""
        if not isinstance(self.document, dict):
            return plain_json(self.document)
        return plain_json(self.document | {"findings": [*map(vars, self.findings)]})

    @property
    def charts(self) -> list[Chart]:
        return [block for block in (*self.blocks, *self.plots) if isinstance(block, Chart)]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 2]}.."


def figure(value: float) -> str:
    """A number to about four significant digits, without an exponent where that is readable."""
    size = abs(value)
    if size and not 1e-3 <= size < 1e12:
        return f"{value:.3g}"
    decimals = 4 if size < 1 else 3 if size < 10 else 2 if size < 100 else 1 if size < 1e3 else 0
    return f"{value:,.{decimals}f}"


def plain_json(value: Any) -> Any:
    """With only JSON's own types, and null for a number that is not finite."""
    if isinstance(value, dict):
        return {str(key): plain_json(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
