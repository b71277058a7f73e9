"""The column to predict: its task, its classes and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, listing, quoted
from mlcli.core.limits import LARGEST_TARGET, MOST_CLASSES
from mlcli.core.stored import Stored
from mlcli.io import infer, numbers
from mlcli.io.categories import UNSEEN, Levels, fit_levels
from mlcli.io.table import BLANK, Cells, Column, RawTable, as_cells, blanks_in
from mlcli.render.blocks import Finding

USUAL_NAMES = ("target", "label", "class", "y")
# Whole numbers with more distinct values than this are amounts, unless the name says otherwise.
MOST_NUMBERED_CLASSES = 20
_CLASS_NAME = re.compile(r"(^|[^a-z])(class|label|category|digit|cluster|species)", re.IGNORECASE)
_AFFIRMATIVE = ("1", "+1", "+", "true", "yes", "y", "t", "positive", "pos")


@dataclass(frozen=True)
class Target(Stored):
    column: str
    # None for numbers.
    levels: Levels | None = None
    # Of two classes, the one that precision and recall are about.
    positive: int | None = None
    # Whether the classes are in a meaningful order.
    ordered: bool = False

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.levels is None else self.levels.names

    @property
    def task(self) -> str:
        return "regression" if self.levels is None else "classification"

    def encode(self, values: Column) -> Array:
        """Numbers or class indices, NaN for a blank. An unseen label is one past the last class."""
        if self.levels is None:
            assert not isinstance(values, Cells)
            return values
        codes = self.levels.match(as_cells(values))
        return np.where(codes == BLANK, np.nan, np.where(codes == UNSEEN, len(self.classes), codes))

    def parse(self, table: RawTable, rows: Array | slice) -> Array:
        """The target of a file other than the training one."""
        name = table.require(self.column)
        values = target_values(table, name, self.task)[rows]
        y = self.encode(values)
        self.report_unseen(values, y, table.source, table.findings)
        return y

    def report_unseen(self, values: Column, y: Array, where: str, findings: list[Finding]) -> None:
        is_unseen = y == len(self.classes)
        if self.levels is None or not is_unseen.any():
            return
        unseen = self.levels.unseen(as_cells(values), np.where(is_unseen, UNSEEN, 0))
        message = (
            f"{quoted(self.column)} has labels in {where} that were unseen in training: {unseen}."
        )
        if not (y < len(self.classes)).any():
            known = listing([quoted(name) for name in self.classes])
            raise UserError(message, f"No row can be scored. Spell the labels as {known}.")
        findings.append(Finding("unseen_label", f"{message} They count as mistakes.", self.column))


def default_target(table: RawTable) -> str:
    named = [name for usual in USUAL_NAMES if (name := table.find(usual))]
    if len(named) == 1:
        return named[0]
    likely = listing([quoted(name) for name in named or likely_targets(table)])
    raise UserError("Say which column to predict, with --target.", f"Likely columns: {likely}.")


def likely_targets(table: RawTable) -> list[str]:
    """Columns with a usual name, then the last, then those with few values."""
    names = list(table.columns)
    usual = [name for name in names if name.casefold() in USUAL_NAMES]
    distinct = {
        name: len(as_cells(table.columns[name][:1000]).counts.nonzero()[0]) for name in names[:200]
    }
    few = [name for name, count in distinct.items() if 2 <= count <= MOST_NUMBERED_CLASSES]
    varied = [name for name in names if distinct.get(name) != 1] or names
    return list(dict.fromkeys([*usual, varied[-1], *few, varied[0]]))


def infer_task(table: RawTable, name: str) -> str:
    column = table.columns[name]
    if not infer.may_be_numbers(column) or (isinstance(column, Cells) and len(column.values) < 3):
        return "classification"
    parsed = infer.parse_numbers(table, name)
    present = parsed.values[np.isfinite(parsed.values)]
    distinct = np.unique(present)
    if not parsed.is_mostly_read or len(distinct) <= 2:
        return "classification"
    most = MOST_CLASSES if _CLASS_NAME.search(name) else MOST_NUMBERED_CLASSES
    are_codes = len(distinct) <= min(most, len(present) / 3) and not np.any(distinct % 1)
    return "classification" if are_codes else "regression"


def target_values(table: RawTable, name: str, task: str) -> Column:
    column = table.columns[name]
    if task == "regression":
        parsed = infer.parse_numbers(table, name)
        if parsed.stray.any():
            raise UserError(
                f"The target {quoted(name)} must hold numbers, "
                f"but has {parsed.example(table, name)}.",
                "Mend or empty that cell. To predict classes, use an algorithm for classification.",
            )
        return infer.accept(parsed, table, name, "number")
    cells = as_cells(column)
    marked = np.array([numbers.is_marker(text) for text in cells.values], bool)
    labels = [text for text, is_marked in zip(cells.values, marked, strict=True) if not is_marked]
    if marked.any() and len(labels) > 1 and all(map(numbers.is_number, labels)):
        return Cells(np.where(cells.mapped(marked, 1) > 0, BLANK, cells.codes), cells.values)
    return cells


def fit_target(
    name: str, values: Column, positive: str | None, order: Sequence[str], findings: list[Finding]
) -> Target:
    """`values` are the train rows'."""
    if blanks_in(values).all():
        raise UserError(f"The target {quoted(name)} is blank in every train row.")
    if not isinstance(values, Cells):
        if not np.fmin.reduce(values) < np.fmax.reduce(values):
            raise UserError(f"The target {quoted(name)} has only one value: nothing to learn.")
        if not 1 / LARGEST_TARGET < np.fmax.reduce(np.abs(values)) < LARGEST_TARGET:
            hint = f"Rescale it to between {1 / LARGEST_TARGET:g} and {LARGEST_TARGET:g}."
            raise UserError(f"The target {quoted(name)} is in too extreme a unit.", hint)
        return Target(name)
    levels = fit_levels(values, name, findings)
    count, rows = len(levels.names), int(values.counts.sum())
    if count < 2:
        raise UserError(
            f"The target {quoted(name)} has only one class, and so nothing to learn: "
            f"{listing([*map(quoted, levels.names)])}."
        )
    if count > MOST_CLASSES or (count > MOST_NUMBERED_CLASSES and count > 0.7 * rows):
        raise UserError(
            f"The target {quoted(name)} has {count:,} classes in {rows:,} training rows.",
            f"Classes must recur, and the limit is {MOST_CLASSES:,}. Amounts need regression.",
        )
    if len(markers := [*filter(numbers.is_marker, levels.names)]) == 1:
        message = f"{quoted(markers[0])} is a class of {quoted(name)}. Empty its cells if unknown."
        findings.append(Finding("marker_class", message, name))
    are_numbers = all(numbers.to_number(text) is not None for text in levels.names)
    names = sorted(
        levels.names, key=lambda text: (numbers.to_number(text) if are_numbers else 0, text)
    )
    if order:
        places = levels.match(Cells.of(np.arange(len(order)), order))
        names = list(dict.fromkeys(levels.names[at] for at in places if at >= 0))
        if missing := [quoted(text) for text in levels.names if text not in names]:
            raise UserError(f"--order lacks these classes of {quoted(name)}: {listing(missing)}.")
    target = Target(name, replace(levels, names=tuple(names)), None, bool(order) or are_numbers)
    if count == 2:
        affirmative = [text for text in names if text.casefold() in _AFFIRMATIVE]
        default = names[1] if target.ordered else (affirmative or levels.names)[-1]
        return with_positive(target, positive or default)
    return with_positive(target, positive) if positive else target


def with_positive(target: Target, label: str) -> Target:
    if target.levels is None or len(target.classes) != 2:
        raise UserError(
            f"--positive needs two classes, which {quoted(target.column)} does not have."
        )
    return replace(target, positive=target.levels.place_of(label))
