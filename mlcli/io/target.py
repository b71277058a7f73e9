"""The column to predict: its task, its classes and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.dataset import Domain, TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.limits import LARGEST_TARGET, MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io import infer, numbers, parsing, tags
from mlcli.io.booleans import to_boolean
from mlcli.io.categories import UNSEEN, Levels, fit_levels
from mlcli.io.counts import is_count
from mlcli.io.labels import LabelType
from mlcli.io.lookalikes import report_lookalike
from mlcli.io.missing_codes import NO_LIMITS, find_code_limits, mark_codes
from mlcli.io.number_format import NumberFormat
from mlcli.io.table import BLANK, Column, StringColumn, Table, find_blanks, to_strings

DEFAULT_NAMES = ("target", "label", "class", "y")
# Whole numbers with more distinct values than this are amounts, unless the name says otherwise.
MAX_NUMBERED_CLASSES = 20
_CLASS_NAME = re.compile(r"(^|[^a-z])(class|label|category|digit|cluster|species)", re.IGNORECASE)
_AFFIRMATIVE = ("+1", "+", "positive", "pos")


@dataclass(frozen=True)
class Target(Stored):
    """A target column, with its classes if it has any."""

    column: str
    # None for numbers.
    levels: Levels | None = None
    # Of two classes, the one that precision and recall are about.
    positive: int | None = None
    # Whether the classes are in a meaningful order.
    ordered: bool = False
    # For a target that came from a DataFrame, how to give its labels back.
    label_type: LabelType | None = None
    # How its numbers are written. Of classes, only the codes for missing matter.
    format: NumberFormat | None = None
    # For a number, the cost that it is scored by, and the values that it takes.
    cost: Cost = field(default_factory=Cost)
    domain: Domain = "real"

    @cached_property
    def info(self) -> TargetInfo:
        match = self.levels.place_of if self.levels else None
        return TargetInfo(
            self.column, self.classes, self.positive, self.ordered, match, self.cost, self.domain
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.levels is None else self.levels.names

    @property
    def task(self) -> str:
        return "regression" if self.levels is None else "classification"

    def encode(self, values: Column) -> Array:
        """Numbers or class indices, NaN for a blank. An unseen label is one past the last class."""
        if self.levels is None:
            assert not isinstance(values, StringColumn)
            return values
        codes = self.levels.match(to_strings(values))
        return np.where(codes == BLANK, np.nan, np.where(codes == UNSEEN, len(self.classes), codes))

    def parse(self, table: Table, rows: Array | slice) -> Array:
        """The target of a file other than the training one."""
        name = table.require(self.column)
        if self.levels is None:
            return parsing.read_later_numbers(table, name, self.format, is_target=True)[rows]
        self.levels.refuse_lost_levels(table, name)
        labels = _parse_labels(table, name)
        values = (_drop_coded_labels(table, name, labels, self.format) if self.format else labels)[
            rows
        ]
        y = self.encode(values)
        self.report_unseen(values, y, table.source, table.findings)
        return y

    def report_unseen(self, values: Column, y: Array, where: str, findings: list[Finding]) -> None:
        is_unseen = y == len(self.classes)
        if self.levels is None or not is_unseen.any():
            return
        unseen = self.levels.unseen(to_strings(values), np.where(is_unseen, UNSEEN, 0))
        message = (
            f"{quote(self.column)} has labels in {where} that were unseen in training: {unseen}."
        )
        if not (y < len(self.classes)).any():
            known = join_limited([quote(name) for name in self.classes])
            raise UserError(message, f"No row can be scored. Spell the labels as {known}.")
        findings.append(Finding("unseen_label", f"{message} They count as mistakes.", self.column))


def find_default_target(table: Table) -> str:
    named = [name for usual in DEFAULT_NAMES if (name := table.find(usual))]
    if len(named) == 1:
        return named[0]
    likely = join_limited([quote(name) for name in named or list_likely_targets(table)])
    raise UserError("Say which column to predict, with --target.", f"Likely columns: {likely}.")


def list_likely_targets(table: Table) -> list[str]:
    """Columns with a usual name, then the last, then those with few values."""
    names = list(table.columns)
    usual = [name for name in names if name.casefold() in DEFAULT_NAMES]
    distinct = {
        name: len(to_strings(table.columns[name][:1000]).counts.nonzero()[0])
        for name in names[:200]
    }
    few = [name for name, count in distinct.items() if 2 <= count <= MAX_NUMBERED_CLASSES]
    varied = [name for name in names if distinct.get(name) != 1] or names
    return list(dict.fromkeys([*usual, varied[-1], *few, varied[0]]))


def infer_task(table: Table, name: str) -> str:
    column = table.columns[name]
    if table.kinds.get(name) == "category":
        return "classification"
    if isinstance(column, StringColumn) and len(column.values) < 3:
        return "classification"
    parsed = infer.find_numbers(table, name, is_target=True)
    if parsed is None:
        return "classification"
    present = parsed.values[np.isfinite(parsed.values)]
    present = present[~mark_codes(present, _find_limits(present))]
    distinct = np.unique(present)
    if len(distinct) <= 2:
        return "classification"
    most = MAX_CLASSES if _CLASS_NAME.search(name) else MAX_NUMBERED_CLASSES
    are_codes = len(distinct) <= min(most, len(present) / 3) and not np.any(distinct % 1)
    is_class = are_codes and (bool(_CLASS_NAME.search(name)) or not is_count(name, present))
    return "classification" if is_class else "regression"


def parse_target(table: Table, name: str, task: str) -> Column:
    """Read a training target as numbers or labels. `type_target` then finds its missing codes."""
    if task != "regression":
        return _parse_labels(table, name)
    signs = [sign for sign in parsing.find_signs(table.columns[name]) if sign]
    if len(signs) > 1:
        raise UserError(
            f"The target {quote(name)} has amounts in {join_limited(signs)}.",
            "Convert them to one currency.",
        )
    parsed = parsing.parse_numbers(table, name, keeps_bounds=False)
    parsing.refuse_stray_targets(table, name, parsed)
    parsing.report_reading(table, name, parsed)
    return parsing.require_parsed(parsed, table, name, "number")


def type_target(table: Table, name: str, values: Column, kind: str | None) -> infer.TypedColumn:
    """Add its format to a parsed target. A `kind` that the user gave keeps codes such as -999."""
    if not isinstance(values, StringColumn):
        own = parsing.find_number_format(table, name)
        values, own = infer.fit_missing_codes(table, name, values, own, keeps_codes=bool(kind))
        return infer.TypedColumn("number", values, own)
    if kind:
        return infer.TypedColumn("category", values)
    if tags.are_tag_lists(values):
        message = (
            f"The target {quote(name)} holds lists, and each combination is taken as one class. "
            "To predict each item, give it a column of its own, and repeat --target."
        )
        table.findings.append(Finding("list_target", message, name))
    elif len(values.values) > MAX_NUMBERED_CLASSES:
        report_lookalike(table, name, values, "classes")
    found, stray = numbers.to_numbers(values.values, ".")
    below = NO_LIMITS[0] if stray.any() else _find_limits(values.mapped(found))[0]
    # Among classes, a code such as 99 may well mean "other".
    own = NumberFormat(code_limits=(min(below, -99), NO_LIMITS[1]))
    return infer.TypedColumn(
        "category", _drop_coded_labels(table, name, values, own, "category"), own
    )


def _find_limits(values: Array) -> tuple[float, float]:
    if np.isnan(values).all():
        return NO_LIMITS
    return find_code_limits(values, float(np.nanmin(values)), float(np.nanmax(values)))


def _drop_coded_labels(
    table: Table, name: str, labels: StringColumn, own: NumberFormat, kind: str | None = None
) -> StringColumn:
    found = numbers.to_numbers(labels.values, ".")[0]
    if not mark_codes(found, own.code_limits).any():
        return labels
    values = labels.mapped(np.nan_to_num(found))
    kept = parsing.drop_missing_codes(table, name, values, own, kind)
    return StringColumn(np.where(np.isnan(kept), BLANK, labels.codes), labels.values)


def _parse_labels(table: Table, name: str) -> StringColumn:
    cells = to_strings(table.columns[name])
    marked = np.array([numbers.is_marker(text) for text in cells.values], bool)
    labels = [text for text, is_marked in zip(cells.values, marked, strict=True) if not is_marked]
    if marked.any() and len(labels) > 1 and all(map(numbers.is_number, labels)):
        return StringColumn(np.where(cells.mapped(marked, 1) > 0, BLANK, cells.codes), cells.values)
    return cells


def fit_target(
    name: str, values: Column, positive: str | None, order: Sequence[str], findings: list[Finding]
) -> Target:
    """`values` are the train rows'."""
    if find_blanks(values).all():
        raise UserError(f"The target {quote(name)} is blank in every train row.")
    if not isinstance(values, StringColumn):
        if not np.fmin.reduce(values) < np.fmax.reduce(values):
            raise UserError(f"The target {quote(name)} has only one value: nothing to learn.")
        if not 1 / LARGEST_TARGET < np.fmax.reduce(np.abs(values)) < LARGEST_TARGET:
            hint = f"Rescale it to between {1 / LARGEST_TARGET:g} and {LARGEST_TARGET:g}."
            raise UserError(f"The target {quote(name)} is in too extreme a unit.", hint)
        return Target(name)
    levels = fit_levels(values, name, findings)
    count, rows = len(levels.names), int(values.counts.sum())
    if count < 2:
        raise UserError(
            f"The target {quote(name)} has only one class, and so nothing to learn: "
            f"{join_limited([*map(quote, levels.names)])}."
        )
    if count > MAX_CLASSES or (count > MAX_NUMBERED_CLASSES and count > 0.7 * rows):
        raise UserError(
            f"The target {quote(name)} has {count:,} classes in {rows:,} training rows.",
            f"Classes must recur, and the limit is {MAX_CLASSES:,}. Amounts such as "
            f"{quote(levels.names[-1])} need regression, and one unit and usual spelling."
            if any(map(str.isdigit, levels.names[-1]))
            else f"Classes must recur, and the limit is {MAX_CLASSES:,}.",
        )
    if len(markers := [*filter(numbers.is_marker, levels.names)]) == 1:
        message = f"{quote(markers[0])} is a class of {quote(name)}. Empty its cells if unknown."
        findings.append(Finding("marker_class", message, name))
    are_numbers = all(numbers.to_number(text) is not None for text in levels.names)
    names = sorted(
        levels.names, key=lambda text: (numbers.to_number(text) if are_numbers else 0, text)
    )
    if order:
        places = levels.match(StringColumn.of(np.arange(len(order)), order))
        names = list(dict.fromkeys(levels.names[i] for i in places if i >= 0))
        if missing := [quote(text) for text in levels.names if text not in names]:
            raise UserError(
                f"--order lacks these classes of {quote(name)}: {join_limited(missing)}."
            )
    target = Target(name, replace(levels, names=tuple(names)), None, bool(order) or are_numbers)
    if count == 2:
        affirmative = [
            text for text in names if to_boolean(text) or text.casefold() in _AFFIRMATIVE
        ]
        default = names[1] if target.ordered else (affirmative or levels.names)[-1]
        return with_positive(target, positive or default)
    return with_positive(target, positive) if positive else target


def with_positive(target: Target, label: str) -> Target:
    if len(target.classes) != 2:
        raise UserError(
            f"--positive needs two classes, which {quote(target.column)} does not have."
        )
    return replace(target, positive=target.info.find_class(label))
